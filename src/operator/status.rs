//! The health of a cluster: its quorum, its brokers, and the partitions that need attention.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::client::overview::{self, Overview, PartitionView};
use crate::client::{Client, ClientError, steering};
use crate::protocol::{QuorumPartition, QuorumReplica};
use crate::types::NodeId;

pub struct Status {
    pub quorum: Result<QuorumPartition, ClientError>,
    pub format: Option<i16>,
    pub overview: Overview,
}

impl Status {
    pub fn read(client: &mut Client) -> Result<Self, ClientError> {
        Ok(Self {
            quorum: overview::quorum(client),
            format: steering::formats(client)?.map(|(present, _)| present),
            overview: Overview::read(client)?,
        })
    }

    /// The first reason not to stop another node now.
    pub fn trouble(&self) -> Option<String> {
        let Ok(quorum) = &self.quorum else {
            return Some("the quorum has no leader".into());
        };
        let down = self.overview.brokers.iter().filter(|(_, it)| !it.is_up);
        let gone = self.members().filter(|(it, _)| !is_up(it));
        let mut absent = (down.map(|(&id, _)| id)).chain(gone.map(|(it, _)| it.replica_id));
        if let Some(id) = absent.next() {
            return Some(format!("node {id} is down"));
        }
        if let Some(voter) = quorum.current_voters.iter().find(|it| lag(quorum, it) > 0) {
            return Some(format!("node {} lacks some metadata", voter.replica_id));
        }
        let (_, what, partitions) = self.lists().into_iter().find(|it| !it.2.is_empty())?;
        Some(format!("{} partition(s) are {what}", partitions.len()))
    }

    /// Each with whether it votes.
    pub fn members(&self) -> impl Iterator<Item = (&QuorumReplica, bool)> {
        self.quorum.iter().flat_map(|quorum| {
            let voters = quorum.current_voters.iter().map(|it| (it, true));
            voters.chain(quorum.observers.iter().map(|it| (it, false)))
        })
    }

    /// Each with its key in JSON, and its name. Internal topics, with their many partitions, come last.
    pub fn lists(&self) -> [(&'static str, &'static str, Vec<&PartitionView>); 3] {
        let those = |holds: fn(&PartitionView) -> bool| {
            let mut those = Vec::from_iter(self.overview.partitions.iter().filter(|it| holds(it)));
            those.sort_by_key(|it| it.topic.starts_with("__"));
            those
        };
        let is_short: fn(&PartitionView) -> bool =
            |it| it.leader.is_some() && it.is_under_replicated();
        [
            (
                "leaderless",
                "without a leader",
                those(|it| it.leader.is_none()),
            ),
            ("under_replicated", "under-replicated", those(is_short)),
            ("moving", "moving", those(|it| it.target.is_some())),
        ]
    }

    pub fn topics_with_one_replica(&self) -> Vec<&str> {
        let lone = (self.overview.partitions.iter()).filter(|it| it.replicas.len() == 1);
        Vec::from_iter(BTreeSet::from_iter(lone.map(|it| it.topic.as_str())))
    }

    /// How many replicas a broker has, and how many of them lead.
    pub fn load(&self, id: NodeId) -> (usize, usize) {
        let partitions = || self.overview.partitions.iter();
        let held = partitions().filter(|it| it.replicas.contains(&id)).count();
        (
            held,
            partitions().filter(|it| it.leader == Some(id)).count(),
        )
    }

    pub fn to_json(&self) -> Value {
        let quorum = self.quorum.as_ref().ok().map(|quorum| {
            let members = self.members().map(|(it, is_voter)| {
                json!({"id": it.replica_id.0, "voter": is_voter, "up": is_up(it), "lag": lag(quorum, it)})
            });
            json!({
                "leader": quorum.leader_id.0,
                "term": quorum.leader_epoch,
                "version": quorum.high_watermark,
                "members": Value::from_iter(members),
            })
        });
        let brokers = self.overview.brokers.iter().map(|(&id, broker)| {
            let (replicas, leaders) = self.load(id);
            json!({
                "id": id.0,
                "address": broker.address,
                "rack": broker.rack,
                "up": broker.is_up,
                "replicas": replicas,
                "leaders": leaders,
            })
        });
        let mut object = json!({
            "cluster_id": self.overview.cluster_id,
            "format": self.format,
            "in_sync": self.trouble().is_none(),
            "trouble": self.trouble(),
            "quorum": quorum,
            "brokers": Value::from_iter(brokers),
            "topics_with_one_replica": self.topics_with_one_replica(),
        });
        for (key, _, partitions) in self.lists() {
            object[key] = Value::from_iter(partitions.iter().map(|it| {
                json!({
                    "topic": it.topic,
                    "partition": it.index.0,
                    "leader": it.leader.map(|id| id.0),
                    "replicas": numbers(&it.replicas),
                    "in_sync_replicas": numbers(&it.in_sync),
                    "target": it.target.as_deref().map(numbers),
                })
            }));
        }
        object
    }
}

pub fn is_up(member: &QuorumReplica) -> bool {
    member.last_fetch_timestamp >= 0
}

pub fn lag(quorum: &QuorumPartition, member: &QuorumReplica) -> i64 {
    (quorum.high_watermark - member.log_end_offset).max(0)
}

pub fn numbers(ids: &[NodeId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}
