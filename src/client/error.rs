//! What can go wrong, in words that a command can print as they are.

use std::io;
use std::time::Duration;

use crate::config::Mechanism;
use crate::protocol::{ApiKey, DecodeError, ErrorCode};
use crate::record::BatchError;
use crate::types::{Offset, PartitionIndex, TopicName};

/// What a cluster answers while a new topic, leader or broker has not yet taken up its work.
const UNSETTLED: [ErrorCode; 9] = [
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::UNKNOWN_TOPIC_ID,
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::REPLICA_NOT_AVAILABLE,
    ErrorCode::OFFSET_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
];

/// What it answers while it is in trouble that may end.
const TROUBLED: [ErrorCode; 8] = [
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::NETWORK_EXCEPTION,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode::NOT_CONTROLLER,
    ErrorCode::KAFKA_STORAGE_ERROR,
    ErrorCode::FENCED_LEADER_EPOCH,
    ErrorCode::UNKNOWN_LEADER_EPOCH,
];

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: io::Error },
    #[error("TLS with {address} has failed: {cause}")]
    Tls { address: String, cause: io::Error },
    #[error("cannot log in to {address} by {mechanism}: {cause}")]
    Login {
        address: String,
        mechanism: Mechanism,
        cause: String,
    },
    #[error("{api} to {address}: {cause}")]
    Exchange {
        address: String,
        api: ApiKey,
        cause: Failure,
    },
    #[error("{subject}: {code}{}", in_brackets(.message.as_deref()))]
    Refused {
        subject: String,
        code: ErrorCode,
        message: Option<String>,
    },
    #[error("the broker's answer leaves out {0}")]
    Incomplete(String),
    #[error("topic {topic} has no partition {index}; its last is {}", .count - 1)]
    NoPartition {
        topic: TopicName,
        index: PartitionIndex,
        count: usize,
    },
    #[error("topic {0} was deleted")]
    Deleted(TopicName),
    #[error("{partition} has an unreadable batch at offset {offset}: {cause}")]
    Unreadable {
        partition: String,
        offset: Offset,
        cause: BatchError,
    },
}

/// Why a request got no answer.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the broker serves no version that this client knows")]
    Unsupported,
    #[error("the broker was silent for {0:?}")]
    TimedOut(Duration),
    #[error("the broker closed the connection")]
    Closed,
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error("the answer claims to be {0} bytes long; is this a plaintext Kafka listener?")]
    Length(u32),
    #[error("the listener speaks TLS")]
    Tls,
    #[error("the answer is to request {received}, not {expected}")]
    Correlation { expected: i32, received: i32 },
    #[error("the answer is malformed: {0}")]
    Malformed(#[from] DecodeError),
}

impl ClientError {
    /// Turns an error code into an error about `subject`.
    pub fn check(
        code: ErrorCode,
        message: Option<&str>,
        subject: impl FnOnce() -> String,
    ) -> Result<(), Self> {
        if !code.is_error() {
            return Ok(());
        }
        Err(Self::Refused {
            subject: subject(),
            code,
            message: message.filter(|text| !text.is_empty()).map(str::to_owned),
        })
    }

    /// The broker's error code, if it answered with one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(super) fn is_unsettled(&self) -> bool {
        self.code().is_some_and(|code| UNSETTLED.contains(&code))
    }

    /// Whether the broker could not be reached, or was lost before it answered.
    pub fn is_lost_connection(&self) -> bool {
        match self {
            Self::Connect { .. } => true,
            Self::Exchange { cause, .. } => {
                matches!(
                    cause,
                    Failure::TimedOut(_) | Failure::Closed | Failure::Socket(_)
                )
            }
            _ => false,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_retriable(&self) -> bool {
        let is_troubled = self.code().is_some_and(|code| TROUBLED.contains(&code));
        self.is_lost_connection() || self.is_unsettled() || is_troubled
    }
}

fn in_brackets(message: Option<&str>) -> String {
    message.map(|text| format!(" ({text})")).unwrap_or_default()
}
