//! A command's "no", in the form in which it travels back to the node that asked.

use std::fmt;

use crate::metadata::Image;
use crate::protocol::{ErrorCode, message};
use crate::types::PartitionId;

message! {
    /// Why a command, or one item of it, is refused: Kafka's code for that, and the cause in words.
    #[derive(Eq)]
    pub struct Refusal {
        code: ErrorCode,
        message: String,
    }
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        let message = message.to_string();
        Self { code, message }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    /// A result's `error_code` and `error_message`.
    pub fn into_fields(self) -> (ErrorCode, Option<String>) {
        (self.code, Some(self.message))
    }

    pub fn repeated_user() -> Self {
        let cause = "a request may name a user only once";
        Self::new(ErrorCode::DUPLICATE_RESOURCE, cause)
    }

    pub fn unknown_partition(image: &Image, id: PartitionId) -> Self {
        if let Some(source) = image.topic_by_id(id.topic).and_then(|it| it.view_source()) {
            let cause = format!("a view has the replicas and the leaders of its source, {source}");
            return Self::new(ErrorCode::INVALID_TOPIC_EXCEPTION, cause);
        }
        let cause = "there is no such topic or partition";
        Self::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, cause)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// Turns the typed errors of a decision into what can be sent.
pub fn in_words<T>(results: Vec<Result<T, impl Into<Refusal>>>) -> Vec<Result<T, Refusal>> {
    (results.into_iter().map(|it| it.map_err(Into::into))).collect()
}
