//! DeleteTopics: deletes topics.
//!
//! - Kafka 4 serves v1 and later.
//! - v3: the client knows `TOPIC_DELETION_DISABLED`.
//! - v5: error messages; the client knows `THROTTLING_QUOTA_EXCEEDED`.
//! - v6: `topics` replaces `topic_names`, and each is given by name or by id. An unknown id is
//!   answered with `UNKNOWN_TOPIC_ID`.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::TopicId;

impl Request for DeleteTopicsRequest {
    const KEY: ApiKey = ApiKey::DELETE_TOPICS;
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const FIRST_FLEXIBLE_VERSION: i16 = 4;
    type Response = DeleteTopicsResponse;
}

message! {
    pub struct DeleteTopicsRequest {
        topics: Vec<DeletableTopic> [6..],
        topic_names: Vec<String> [0..=5],
        timeout_ms: i32,
    }

    pub struct DeletableTopic {
        name: Option<String>,
        topic_id: TopicId,
    }

    pub struct DeleteTopicsResponse {
        throttle_time_ms: i32 [1..],
        responses: Vec<DeletableTopicResult>,
    }

    pub struct DeletableTopicResult {
        name: Option<String> [0.., nullable 6..] = Some(String::new()),
        topic_id: TopicId [6..],
        error_code: ErrorCode,
        error_message: Option<String> [5..],
    }
}
