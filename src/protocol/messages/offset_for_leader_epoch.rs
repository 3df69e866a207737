//! OffsetForLeaderEpoch: where a leader epoch ends, by which a reader detects truncation.
//!
//! - v1: the answer names the epoch that was found. Kafka 4 serves v2 and later.
//! - v2: the client's leader epoch is checked.
//! - v3: the client says whether it is a follower or a consumer.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionIndex};

impl Request for OffsetForLeaderEpochRequest {
    const KEY: ApiKey = ApiKey::OFFSET_FOR_LEADER_EPOCH;
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const FIRST_FLEXIBLE_VERSION: i16 = 4;
    type Response = OffsetForLeaderEpochResponse;
}

message! {
    pub struct OffsetForLeaderEpochRequest {
        /// `NONE` for a consumer; the default may see offsets beyond the high watermark.
        replica_id: NodeId [3..] = NodeId(-2),
        topics: Vec<OffsetForLeaderEpochTopic>,
    }

    pub struct OffsetForLeaderEpochTopic {
        topic: String,
        partitions: Vec<OffsetForLeaderEpochPartition>,
    }

    pub struct OffsetForLeaderEpochPartition {
        partition: PartitionIndex,
        current_leader_epoch: LeaderEpoch [2..] = LeaderEpoch::NONE,
        /// The epoch whose end is asked for.
        leader_epoch: LeaderEpoch,
    }

    pub struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<OffsetForLeaderEpochTopicResponse>,
    }

    pub struct OffsetForLeaderEpochTopicResponse {
        topic: String,
        partitions: Vec<OffsetForLeaderEpochPartitionResponse>,
    }

    pub struct OffsetForLeaderEpochPartitionResponse {
        error_code: ErrorCode,
        partition: PartitionIndex,
        leader_epoch: LeaderEpoch [1..] = LeaderEpoch::NONE,
        end_offset: Offset = Offset::NONE,
    }
}
