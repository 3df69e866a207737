//! Ids, offsets, epochs and limits: the vocabulary that every other module shares.
//!
//! Nothing here does I/O or knows a wire format.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod name;
mod number;
#[cfg(test)]
pub mod seed;
mod uuid;

pub use name::{InvalidTopicName, TopicName};
pub use number::{
    Incarnation, LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerEpoch, ProducerId, Sequence,
    ShardId, Timestamp,
};
pub use uuid::Uuid;

/// Names one incarnation of a topic: a topic that is deleted and created again gets a new id.
pub type TopicId = Uuid;

/// Names one partition of one incarnation of a topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: PartitionIndex,
}

/// How the records of a batch are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// Whose clock a record's timestamp comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// Whether a reader is kept from the records of open and aborted transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted = 0,
    ReadCommitted = 1,
}

impl Isolation {
    pub fn of_level(level: i8) -> Self {
        match level == Self::ReadCommitted as i8 {
            true => Self::ReadCommitted,
            false => Self::ReadUncommitted,
        }
    }
}

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// The most that the records of one compressed batch may inflate to.
pub const INFLATED_BATCH_BYTES_MAX: usize = 128 * MIB;
