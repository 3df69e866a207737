//! Why an operation on one partition fails.

use crate::record::BatchError;
use crate::storage::StorageError;
use crate::types::{LeaderEpoch, Offset, ProducerEpoch, Sequence};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PartitionError {
    #[error("there is no such topic or partition")]
    Unknown,
    #[error("there is no topic with this id")]
    UnknownTopicId,
    #[error("only the broker writes to an internal topic")]
    InternalTopic,
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("this broker has no transactions yet")]
    Transactional,
    #[error("{in_sync} replicas are in sync, and min.insync.replicas is {needed}")]
    NotEnoughReplicas { in_sync: usize, needed: usize },
    #[error("the batch has producer epoch {found}, and the producer has moved on to {current}")]
    FencedProducer {
        found: ProducerEpoch,
        current: ProducerEpoch,
    },
    #[error("the batch starts at sequence {found}, and {expected} comes next")]
    OutOfSequence { found: Sequence, expected: Sequence },
    #[error("leader epoch {believed} is over; the current one is {current}")]
    FencedLeaderEpoch {
        believed: LeaderEpoch,
        current: LeaderEpoch,
    },
    #[error("leader epoch {believed} has not begun; the current one is {current}")]
    UnknownLeaderEpoch {
        believed: LeaderEpoch,
        current: LeaderEpoch,
    },
    #[error("offset {offset} is outside the partition's range, {start} to {end}")]
    OffsetOutOfRange {
        offset: Offset,
        start: Offset,
        end: Offset,
    },
    #[error("the partition's files are damaged here; the broker's log has the details")]
    Damaged,
    #[error("the partition's files cannot be read; the broker's log has the details")]
    Unreadable,
}

impl From<StorageError> for PartitionError {
    /// Paths and positions are for the operator, so they go to the log and not to the client.
    fn from(error: StorageError) -> Self {
        let answer = match error {
            StorageError::Deleted => return Self::Unknown,
            StorageError::Corrupt { .. } => Self::Damaged,
            _ => Self::Unreadable,
        };
        tracing::error!("{error}");
        answer
    }
}
