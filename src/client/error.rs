//! What can go wrong, in words that a command can print as they are.

use std::io;
use std::time::Duration;

use crate::protocol::{ApiKey, DecodeError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: io::Error },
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
}

fn in_brackets(message: Option<&str>) -> String {
    message.map(|text| format!(" ({text})")).unwrap_or_default()
}
