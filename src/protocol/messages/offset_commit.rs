//! OffsetCommit: stores a group's offsets.
//!
//! - v1: the member and its generation, and a timestamp for each offset. Kafka 4 serves v2 and
//!   later.
//! - v2 to v4: a retention time replaces the timestamps. From v5 the broker's setting decides.
//! - v6: each offset has its leader epoch.
//! - v7: static members.
//! - v9: the new consumer protocol. The client knows `STALE_MEMBER_EPOCH` and `GROUP_ID_NOT_FOUND`.
//! - v10: topics are named by id, and may be answered with `UNKNOWN_TOPIC_ID`.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, Timestamp, TopicId};

impl Request for OffsetCommitRequest {
    const KEY: ApiKey = ApiKey::OFFSET_COMMIT;
    const VERSIONS: RangeInclusive<i16> = 0..=10;
    const FIRST_FLEXIBLE_VERSION: i16 = 8;
    type Response = OffsetCommitResponse;
}

message! {
    pub struct OffsetCommitRequest {
        group_id: String,
        /// -1 from a consumer that assigns itself its partitions.
        generation_id_or_member_epoch: i32 [1..] = -1,
        member_id: String [1..],
        group_instance_id: Option<String> [7..],
        retention_time_ms: i64 [2..=4] = -1,
        topics: Vec<OffsetCommitTopic>,
    }

    pub struct OffsetCommitTopic {
        name: String [0..=9],
        topic_id: TopicId [10..],
        partitions: Vec<OffsetCommitPartition>,
    }

    pub struct OffsetCommitPartition {
        partition_index: PartitionIndex,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [6..] = LeaderEpoch::NONE,
        commit_timestamp: Timestamp [1] = Timestamp::NONE,
        committed_metadata: Option<String> = Some(String::new()),
    }

    pub struct OffsetCommitResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<OffsetCommitTopicResponse>,
    }

    pub struct OffsetCommitTopicResponse {
        name: String [0..=9],
        topic_id: TopicId [10..],
        partitions: Vec<OffsetCommitPartitionResponse>,
    }

    pub struct OffsetCommitPartitionResponse {
        partition_index: PartitionIndex,
        error_code: ErrorCode,
    }
}
