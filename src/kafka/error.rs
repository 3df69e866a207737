//! The code that Kafka's protocol has for each of the broker's errors.

use crate::controller::{Refusal, TopicResults};
use crate::coordinator::CoordinatorError;
use crate::coordinator::group::GroupError;
use crate::coordinator::transaction::TransactionRefusal;
use crate::metadata::Topic;
use crate::partition::{PartitionError, SequenceError, TransactionError};
use crate::protocol::ErrorCode;
use crate::quorum::CommandError;
use crate::record::BatchErrorKind;
use crate::types::LeaderEpoch;

pub fn code_of(error: &PartitionError) -> ErrorCode {
    match error {
        PartitionError::Unknown => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        PartitionError::Forbidden => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        PartitionError::NotLeader => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        PartitionError::CatchingUp | PartitionError::StillSearching => {
            ErrorCode::OFFSET_NOT_AVAILABLE
        }
        PartitionError::ReplicasLost => ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        PartitionError::TimedOut => ErrorCode::REQUEST_TIMED_OUT,
        PartitionError::UnknownTopicId => ErrorCode::UNKNOWN_TOPIC_ID,
        PartitionError::InternalTopic | PartitionError::View(_) => {
            ErrorCode::INVALID_TOPIC_EXCEPTION
        }
        PartitionError::Batch(error) => match error.kind() {
            BatchErrorKind::Corrupt => ErrorCode::CORRUPT_MESSAGE,
            BatchErrorKind::InvalidRecord => ErrorCode::INVALID_RECORD,
            BatchErrorKind::InvalidTimestamp => ErrorCode::INVALID_TIMESTAMP,
            BatchErrorKind::TooLarge => ErrorCode::MESSAGE_TOO_LARGE,
            BatchErrorKind::LargerThanSegment => ErrorCode::RECORD_LIST_TOO_LARGE,
            BatchErrorKind::UnsupportedCompression => ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
        },
        PartitionError::Transaction(error) => match error {
            TransactionError::NotOngoing | TransactionError::Ongoing => {
                ErrorCode::INVALID_TXN_STATE
            }
            TransactionError::ProducerFenced { .. } => ErrorCode::INVALID_PRODUCER_EPOCH,
            TransactionError::CoordinatorFenced { .. } => ErrorCode::TRANSACTION_COORDINATOR_FENCED,
        },
        PartitionError::NoTransactionalId | PartitionError::ForbiddenTransaction => {
            ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        }
        PartitionError::InvalidAcks(_) => ErrorCode::INVALID_REQUIRED_ACKS,
        PartitionError::NotEnoughReplicas { .. } => ErrorCode::NOT_ENOUGH_REPLICAS,
        PartitionError::Sequence { cause, .. } => match cause {
            SequenceError::Fenced { .. } => ErrorCode::INVALID_PRODUCER_EPOCH,
            SequenceError::OutOfOrder { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        },
        // A follower that names an epoch may know of an assignment that this broker has yet to see.
        PartitionError::NotFollower { believed, .. } => match *believed {
            LeaderEpoch::NONE => ErrorCode::NOT_LEADER_OR_FOLLOWER,
            _ => ErrorCode::UNKNOWN_LEADER_EPOCH,
        },
        PartitionError::FencedLeaderEpoch { .. } => ErrorCode::FENCED_LEADER_EPOCH,
        PartitionError::UnknownLeaderEpoch { .. } => ErrorCode::UNKNOWN_LEADER_EPOCH,
        PartitionError::OffsetOutOfRange { .. } => ErrorCode::OFFSET_OUT_OF_RANGE,
        PartitionError::Damaged => ErrorCode::CORRUPT_MESSAGE,
        PartitionError::Unreadable | PartitionError::Offline | PartitionError::DiskFull => {
            ErrorCode::KAFKA_STORAGE_ERROR
        }
        PartitionError::Removed => ErrorCode::OFFSET_OUT_OF_RANGE,
        PartitionError::DelayProducerId => ErrorCode::INVALID_RECORD,
        PartitionError::TooManyProducers => ErrorCode::POLICY_VIOLATION,
        PartitionError::TooSlowToValidate => ErrorCode::REQUEST_TIMED_OUT,
        PartitionError::MayBeWaiting => ErrorCode::POLICY_VIOLATION,
        PartitionError::CompactedOnly => ErrorCode::POLICY_VIOLATION,
    }
}

pub fn code_of_group(error: &GroupError) -> ErrorCode {
    match error {
        GroupError::InvalidGroupId => ErrorCode::INVALID_GROUP_ID,
        GroupError::UnknownGroup => ErrorCode::GROUP_ID_NOT_FOUND,
        GroupError::NotEmpty => ErrorCode::NON_EMPTY_GROUP,
        GroupError::GroupFull => ErrorCode::GROUP_MAX_SIZE_REACHED,
        GroupError::UnknownMember | GroupError::RemovedMember => ErrorCode::UNKNOWN_MEMBER_ID,
        GroupError::MemberIdRequired(_) => ErrorCode::MEMBER_ID_REQUIRED,
        GroupError::FencedInstance => ErrorCode::FENCED_INSTANCE_ID,
        GroupError::IllegalGeneration => ErrorCode::ILLEGAL_GENERATION,
        GroupError::Rebalancing => ErrorCode::REBALANCE_IN_PROGRESS,
        GroupError::InconsistentProtocol => ErrorCode::INCONSISTENT_GROUP_PROTOCOL,
        GroupError::InvalidSessionTimeout => ErrorCode::INVALID_SESSION_TIMEOUT,
        GroupError::GroupTooLarge => ErrorCode::UNKNOWN_SERVER_ERROR,
        GroupError::InvalidHeartbeat(_) => ErrorCode::INVALID_REQUEST,
        GroupError::UnsupportedAssignor(_) => ErrorCode::UNSUPPORTED_ASSIGNOR,
        GroupError::InvalidPattern(_) => ErrorCode::INVALID_REGULAR_EXPRESSION,
        GroupError::NoConsumerGroup | GroupError::NoUpgrade(_) => ErrorCode::GROUP_ID_NOT_FOUND,
        GroupError::UnreleasedInstance => ErrorCode::UNRELEASED_INSTANCE_ID,
        GroupError::FencedEpoch => ErrorCode::FENCED_MEMBER_EPOCH,
        GroupError::StaleEpoch => ErrorCode::STALE_MEMBER_EPOCH,
        GroupError::CommitVersionTooOld => ErrorCode::UNSUPPORTED_VERSION,
        GroupError::UnstableOffset => ErrorCode::UNSTABLE_OFFSET_COMMIT,
        GroupError::Subscribed => ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
        GroupError::UnknownPartition => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        GroupError::MetadataTooLarge => ErrorCode::OFFSET_METADATA_TOO_LARGE,
        GroupError::Coordinator(CoordinatorError::BatchTooLarge) => {
            ErrorCode::INVALID_COMMIT_OFFSET_SIZE
        }
        GroupError::Coordinator(error) => code_of_coordinator(error),
    }
}

pub fn code_of_outcome<T>(outcome: &Result<T, GroupError>) -> ErrorCode {
    (outcome.as_ref()).map_or_else(code_of_group, |_| ErrorCode::NONE)
}

pub fn code_of_coordinator(error: &CoordinatorError) -> ErrorCode {
    match error {
        CoordinatorError::NotCoordinator | CoordinatorError::Log(PartitionError::NotLeader) => {
            ErrorCode::NOT_COORDINATOR
        }
        CoordinatorError::Log(error @ PartitionError::Transaction(_)) => code_of(error),
        CoordinatorError::BatchTooLarge => ErrorCode::UNKNOWN_SERVER_ERROR,
        CoordinatorError::Full => ErrorCode::POLICY_VIOLATION,
        CoordinatorError::Loading => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        CoordinatorError::NoTopic(_)
        | CoordinatorError::Unavailable(_)
        | CoordinatorError::Undecodable { .. }
        | CoordinatorError::Log(_) => ErrorCode::COORDINATOR_NOT_AVAILABLE,
    }
}

/// `knows_fenced` says whether the request's version has `PRODUCER_FENCED`.
pub fn code_of_transaction(refusal: &TransactionRefusal, knows_fenced: bool) -> ErrorCode {
    match refusal {
        TransactionRefusal::EmptyId => ErrorCode::INVALID_REQUEST,
        TransactionRefusal::InvalidTimeout => ErrorCode::INVALID_TRANSACTION_TIMEOUT,
        TransactionRefusal::WrongProducerId => ErrorCode::INVALID_PRODUCER_ID_MAPPING,
        TransactionRefusal::Fenced if knows_fenced => ErrorCode::PRODUCER_FENCED,
        TransactionRefusal::Fenced => ErrorCode::INVALID_PRODUCER_EPOCH,
        TransactionRefusal::WrongPhase => ErrorCode::INVALID_TXN_STATE,
        TransactionRefusal::NotAdded => ErrorCode::TRANSACTION_ABORTABLE,
        TransactionRefusal::StillEnding => ErrorCode::CONCURRENT_TRANSACTIONS,
        TransactionRefusal::NeedsProducerId => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        TransactionRefusal::Partition(error) => code_of(error),
        TransactionRefusal::Coordinator(error) => code_of_coordinator(error),
    }
}

fn code_of_command(error: CommandError) -> ErrorCode {
    match error {
        CommandError::DiskFull => ErrorCode::KAFKA_STORAGE_ERROR,
        CommandError::Stopped => ErrorCode::NOT_CONTROLLER,
        CommandError::NoQuorum | CommandError::Uncertain => ErrorCode::REQUEST_TIMED_OUT,
        CommandError::Unknown => ErrorCode::UNSUPPORTED_VERSION,
    }
}

impl From<CommandError> for Refusal {
    fn from(error: CommandError) -> Self {
        Self::new(code_of_command(error), error)
    }
}

/// A result's `error_code` and `error_message`.
pub fn fields<T>(outcome: Result<T, Refusal>) -> (ErrorCode, Option<String>) {
    (outcome.err()).map_or((ErrorCode::NONE, None), Refusal::into_fields)
}

/// What became of each topic of a command. If the whole command failed, that repeats without end.
pub fn outcomes(
    results: &Result<TopicResults, CommandError>,
) -> impl Iterator<Item = Result<&Topic, Refusal>> {
    (0..).map_while(move |index: usize| match results {
        Ok(results) => (results.get(index)).map(|result| result.as_deref().map_err(Refusal::clone)),
        Err(error) => Some(Err((*error).into())),
    })
}
