//! Why an operation on one partition fails.

use super::{SequenceError, TransactionError};
use crate::record::BatchError;
use crate::storage::StorageError;
use crate::types::{LeaderEpoch, NodeId, Offset, TopicName};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PartitionError {
    #[error("there is no such topic or partition")]
    Unknown,
    #[error("there is no topic with this id")]
    UnknownTopicId,
    #[error("the ACLs do not allow this on the topic")]
    Forbidden,
    #[error("this broker does not lead the partition")]
    NotLeader,
    #[error("this leader is new, and has yet to learn how far the partition is committed")]
    CatchingUp,
    #[error(
        "the batch is appended, but fewer than min.insync.replicas are left in sync to sync it"
    )]
    ReplicasLost,
    #[error("the in-sync replicas did not all sync the batch within the request's timeout")]
    TimedOut,
    #[error("only the broker writes to an internal topic")]
    InternalTopic,
    #[error("the topic is a read-only view of {0}; its records are written and deleted there")]
    View(TopicName),
    #[error("the view's source is still being searched for a match; ask again")]
    StillSearching,
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    #[error("the request has a transactional batch, and no transactional id")]
    NoTransactionalId,
    #[error("the ACLs do not allow writing with this transactional id")]
    ForbiddenTransaction,
    #[error("acks must be -1, 0 or 1, not {0}")]
    InvalidAcks(i16),
    #[error("{in_sync} replicas are in sync, and min.insync.replicas is {needed}")]
    NotEnoughReplicas { in_sync: usize, needed: usize },
    #[error("{cause}")]
    Sequence {
        cause: SequenceError,
        start_offset: Offset,
    },
    #[error("node {replica} is not a follower of this partition")]
    NotFollower {
        replica: NodeId,
        believed: LeaderEpoch,
    },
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
    #[error(
        "the partition is offline, because its files are damaged; the broker's log has the details"
    )]
    Offline,
    #[error("the broker's disk is full")]
    DiskFull,
    #[error("those records have just been removed")]
    Removed,
    #[error("records cannot be deleted from a topic whose cleanup.policy is only compact")]
    CompactedOnly,
    #[error("records cannot be deleted from a delay topic, where they may be waiting")]
    MayBeWaiting,
    #[error("the producer is new here, and the broker's producers have reached state.max.bytes")]
    TooManyProducers,
    #[error("its batches are slow to inflate, and too many such requests are waiting")]
    TooSlowToValidate,
    #[error("the producer ids of delayed delivery are for that, and for nothing else")]
    DelayProducerId,
}

impl PartitionError {
    /// A client that believes in `NONE` passes.
    pub fn check_epoch(believed: LeaderEpoch, current: LeaderEpoch) -> Result<(), Self> {
        if believed == LeaderEpoch::NONE || believed == current {
            Ok(())
        } else if believed < current {
            Err(Self::FencedLeaderEpoch { believed, current })
        } else {
            Err(Self::UnknownLeaderEpoch { believed, current })
        }
    }

    /// Whether the client is told of no such partition, as opposed to one that refuses.
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown | Self::UnknownTopicId | Self::Forbidden)
    }
}

impl From<StorageError> for PartitionError {
    /// Paths and positions are for the operator, so they go to the log and not to the client.
    fn from(error: StorageError) -> Self {
        let answer = match error {
            StorageError::Deleted => return Self::Unknown,
            StorageError::Offline => return Self::Offline,
            StorageError::Trimmed => return Self::Removed,
            _ if error.is_disk_full() => return Self::DiskFull,
            StorageError::Corrupt { .. } => Self::Damaged,
            _ => Self::Unreadable,
        };
        tracing::error!("{error}");
        answer
    }
}
