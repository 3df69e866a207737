//! Produce: appends record batches.
//!
//! - v0 to v2 carry the old message formats. Kafka 4 refuses them but still advertises them, since
//!   librdkafka picks its features by them.
//! - v3: record batches (format 2) and transactions.
//! - v4: the client knows `KAFKA_STORAGE_ERROR`.
//! - v7: batches may be compressed with zstd.
//! - v8: the response can name the records for which a batch was refused.
//! - v10: `NOT_LEADER_OR_FOLLOWER` may come with the current leader and its address.
//! - v11: the client knows `TRANSACTION_ABORTABLE`.
//! - v12: under the second transaction protocol, producing also adds the partition to the
//!   transaction.
//! - v13: topics are named by id, and may be answered with `UNKNOWN_TOPIC_ID`.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::{LeaderIdAndEpoch, NodeEndpoint};
use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{Offset, PartitionIndex, Timestamp, TopicId};

impl Request for ProduceRequest {
    const KEY: ApiKey = ApiKey::PRODUCE;
    const VERSIONS: RangeInclusive<i16> = 0..=13;
    const FIRST_FLEXIBLE_VERSION: i16 = 9;
    type Response = ProduceResponse;
}

message! {
    pub struct ProduceRequest {
        transactional_id: Option<String> [3..],
        /// 0: no response is sent; 1: the leader has the batch; -1: all in-sync replicas have.
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<ProduceTopic>,
    }

    pub struct ProduceTopic {
        name: String [0..=12],
        topic_id: TopicId [13..],
        partition_data: Vec<ProducePartition>,
    }

    pub struct ProducePartition {
        index: PartitionIndex,
        /// A slice of the frame, which it keeps alive.
        records: Option<Bytes>,
    }

    pub struct ProduceResponse {
        responses: Vec<ProduceTopicResponse>,
        throttle_time_ms: i32 [1..],
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0],
    }

    pub struct ProduceTopicResponse {
        name: String [0..=12],
        topic_id: TopicId [13..],
        partition_responses: Vec<ProducePartitionResponse>,
    }

    pub struct ProducePartitionResponse {
        index: PartitionIndex,
        error_code: ErrorCode,
        base_offset: Offset,
        /// `NONE` unless the topic uses `LogAppendTime`.
        log_append_time_ms: Timestamp [2..] = Timestamp::NONE,
        log_start_offset: Offset [5..] = Offset::NONE,
        record_errors: Vec<ProduceRecordError> [8..],
        error_message: Option<String> [8..],
        current_leader: LeaderIdAndEpoch [10.., tag 0],
    }

    pub struct ProduceRecordError {
        batch_index: i32,
        batch_index_error_message: Option<String>,
    }
}
