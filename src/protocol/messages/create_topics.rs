//! CreateTopics: creates topics.
//!
//! - v1: `validate_only`, and error messages. Kafka 4 serves v2 and later.
//! - v4: the counts may be -1, for the broker's defaults, also without assignments.
//! - v5: the response has the topic's counts and settings.
//! - v6: the client knows `THROTTLING_QUOTA_EXCEEDED`.
//! - v7: the response has the topic's id.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{NodeId, PartitionIndex, TopicId};

impl Request for CreateTopicsRequest {
    const KEY: ApiKey = ApiKey::CREATE_TOPICS;
    const VERSIONS: RangeInclusive<i16> = 0..=7;
    const FIRST_FLEXIBLE_VERSION: i16 = 5;
    type Response = CreateTopicsResponse;
}

message! {
    pub struct CreateTopicsRequest {
        topics: Vec<CreatableTopic>,
        timeout_ms: i32 = 60_000,
        validate_only: bool [1..],
    }

    pub struct CreatableTopic {
        name: String,
        num_partitions: i32,
        replication_factor: i16,
        /// If there are any, both counts are -1.
        assignments: Vec<CreatableReplicaAssignment>,
        configs: Vec<CreatableTopicConfig>,
    }

    pub struct CreatableReplicaAssignment {
        partition_index: PartitionIndex,
        broker_ids: Vec<NodeId>,
    }

    pub struct CreatableTopicConfig {
        name: String,
        value: Option<String> = Some(String::new()),
    }

    pub struct CreateTopicsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<CreatableTopicResult>,
    }

    pub struct CreatableTopicResult {
        name: String,
        topic_id: TopicId [7..],
        error_code: ErrorCode,
        /// Kafka sends null on success, which the default is not.
        error_message: Option<String> [1..] = Some(String::new()),
        /// Why `configs` is missing, if it is.
        topic_config_error_code: ErrorCode [5.., tag 0],
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatedTopicConfig>> [5..] = Some(Vec::new()),
    }

    pub struct CreatedTopicConfig {
        name: String,
        value: Option<String> = Some(String::new()),
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
