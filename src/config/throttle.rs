//! The settings that slow the copying to replicas which are not in sync.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::syntax::{LONG_MAX, Whole};
use super::table::settings;
use super::{Config, Dynamic};
use crate::types::{NodeId, PartitionIndex};

settings! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct ReplicationRates from SETTINGS {
        /// The most bytes a second that a broker sends from the replicas in
        /// `leader.replication.throttled.replicas`.
        leader_bytes: u64 = "leader.replication.throttled.rate",
            default "9223372036854775807", Whole(1, LONG_MAX);

        /// The most bytes a second that each leader sends to a broker's replicas in
        /// `follower.replication.throttled.replicas`. The leader applies it, so in a properties
        /// file it stands for all followers.
        follower_bytes: u64 = "follower.replication.throttled.rate",
            default "9223372036854775807", Whole(1, LONG_MAX);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ThrottledReplicas {
    All,
    Listed(Arc<BTreeSet<(PartitionIndex, NodeId)>>),
}

impl ReplicationRates {
    pub const UNLIMITED: u64 = LONG_MAX as u64;

    /// Of the broker that has been given `dynamic`.
    pub fn new(config: &Config, dynamic: Dynamic<'_>) -> Self {
        Self::read(|setting| dynamic.in_effect(config, setting))
    }
}

impl ThrottledReplicas {
    /// As in Kafka, a number that is too large to name anything is accepted.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self::All);
        }
        let is_number = |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit());
        let mut listed = BTreeSet::new();
        for item in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let (index, node) =
                (item.split_once(':')).filter(|it| is_number(it.0) && is_number(it.1))?;
            if let (Ok(index), Ok(node)) = (index.parse(), node.parse()) {
                listed.insert((PartitionIndex(index), NodeId(node)));
            }
        }
        Some(Self::Listed(listed.into()))
    }

    pub fn contains(&self, index: PartitionIndex, node: NodeId) -> bool {
        match self {
            Self::All => true,
            Self::Listed(listed) => listed.contains(&(index, node)),
        }
    }
}
