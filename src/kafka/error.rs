//! The code that Kafka's protocol has for each of the broker's errors.

use crate::partition::PartitionError;
use crate::protocol::ErrorCode;
use crate::quorum::CommandError;
use crate::record::BatchErrorKind;

pub fn code_of(error: &PartitionError) -> ErrorCode {
    match error {
        PartitionError::Unknown => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        PartitionError::UnknownTopicId => ErrorCode::UNKNOWN_TOPIC_ID,
        PartitionError::InternalTopic => ErrorCode::INVALID_TOPIC_EXCEPTION,
        PartitionError::Batch(error) => match error.kind() {
            BatchErrorKind::Corrupt => ErrorCode::CORRUPT_MESSAGE,
            BatchErrorKind::InvalidRecord => ErrorCode::INVALID_RECORD,
            BatchErrorKind::InvalidTimestamp => ErrorCode::INVALID_TIMESTAMP,
            BatchErrorKind::TooLarge => ErrorCode::MESSAGE_TOO_LARGE,
            BatchErrorKind::LargerThanSegment => ErrorCode::RECORD_LIST_TOO_LARGE,
            BatchErrorKind::UnsupportedCompression => ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
        },
        PartitionError::Transactional => ErrorCode::INVALID_TXN_STATE,
        PartitionError::NotEnoughReplicas { .. } => ErrorCode::NOT_ENOUGH_REPLICAS,
        PartitionError::FencedProducer { .. } => ErrorCode::INVALID_PRODUCER_EPOCH,
        PartitionError::OutOfSequence { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        PartitionError::FencedLeaderEpoch { .. } => ErrorCode::FENCED_LEADER_EPOCH,
        PartitionError::UnknownLeaderEpoch { .. } => ErrorCode::UNKNOWN_LEADER_EPOCH,
        PartitionError::OffsetOutOfRange { .. } => ErrorCode::OFFSET_OUT_OF_RANGE,
        PartitionError::Damaged => ErrorCode::CORRUPT_MESSAGE,
        PartitionError::Unreadable => ErrorCode::KAFKA_STORAGE_ERROR,
    }
}

/// Clients retry both.
pub fn code_of_command(error: CommandError) -> ErrorCode {
    match error {
        CommandError::DiskFull => ErrorCode::KAFKA_STORAGE_ERROR,
        CommandError::Stopped => ErrorCode::NOT_CONTROLLER,
    }
}
