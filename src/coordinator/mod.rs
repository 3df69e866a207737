//! The group coordinator, which so far keeps the committed offsets of groups without members.
//!
//! Each partition of `__consumer_offsets` has a [`Coordinator`], which drives a pure state machine
//! over that partition's log. This module knows neither requests nor shards.

mod driver;
mod groups;
mod load;
mod records;
#[cfg(test)]
mod tests;

pub use self::driver::Coordinator;
pub use self::groups::{Commit, FetchedOffsets, NewOffset, Outcomes};
pub use self::records::CommittedOffset;
use crate::config::Config;
use crate::controller::NewTopic;
use crate::partition::PartitionError;
use crate::types::{Offset, PartitionIndex};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
const REPLICAS_MAX: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GroupError {
    #[error("the group id is too long to be stored")]
    InvalidGroupId,
    #[error("the commit names a generation of a group that does not exist")]
    UnknownGroup,
    #[error("the commit names a generation, and the group has no members")]
    UnknownMember,
    #[error("there is no such topic or partition")]
    UnknownPartition,
    #[error("the metadata is longer than offset.metadata.max.bytes")]
    MetadataTooLarge,
    #[error("the records do not fit one batch of {OFFSETS_TOPIC}")]
    BatchTooLarge,
    #[error("{OFFSETS_TOPIC} cannot be created")]
    NoOffsetsTopic,
    #[error("the batch at offset {offset} cannot be decoded: {cause}")]
    Undecodable { offset: Offset, cause: String },
    #[error(transparent)]
    Log(#[from] PartitionError),
}

/// The offsets topic as Kafka creates it, except that no default can relax its syncing.
pub fn offsets_topic(config: &Config, broker_count: usize) -> NewTopic {
    let settings = [
        ("cleanup.policy", "compact".into()),
        ("compression.type", "producer".into()),
        ("flush.messages", "1".into()),
        (
            "segment.bytes",
            config.offsets_topic_segment_bytes.to_string(),
        ),
    ];
    NewTopic {
        num_partitions: config.offsets_topic_num_partitions,
        replication_factor: broker_count.min(REPLICAS_MAX) as i16,
        configs: Vec::from(settings.map(|(name, value)| (name.into(), Some(value)))),
        ..NewTopic::named(OFFSETS_TOPIC)
    }
}

/// Where Kafka keeps `group`: by the magnitude of Java's string hash, taken as 0 if it overflows.
pub fn partition_of(group: &str, partition_count: usize) -> PartitionIndex {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = group.encode_utf16().fold(0, step);
    PartitionIndex(hash.checked_abs().unwrap_or(0) % partition_count as i32)
}
