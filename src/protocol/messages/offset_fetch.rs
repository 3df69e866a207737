//! OffsetFetch: reads a group's committed offsets.
//!
//! - v0 read offsets kept in ZooKeeper; Kafka 4 serves v1 and later.
//! - v2: null topics ask for all, and the group's error has a field of its own.
//! - v7: with `require_stable`, an offset that a transaction may yet change is answered with
//!   `UNSTABLE_OFFSET_COMMIT`.
//! - v8: many groups are asked for at once, and answered in `groups`.
//! - v9: a member of the new consumer protocol names itself, and may get `UNKNOWN_MEMBER_ID` or
//!   `STALE_MEMBER_EPOCH`.
//! - v10: topics are named by id, and may be answered with `UNKNOWN_TOPIC_ID`.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, TopicId};

impl Request for OffsetFetchRequest {
    const KEY: ApiKey = ApiKey::OFFSET_FETCH;
    const VERSIONS: RangeInclusive<i16> = 0..=10;
    const FIRST_FLEXIBLE_VERSION: i16 = 6;
    type Response = OffsetFetchResponse;
}

message! {
    pub struct OffsetFetchRequest {
        group_id: String [0..=7],
        topics: Option<Vec<OffsetFetchTopic>> [0..=7, nullable 2..=7] = Some(Vec::new()),
        groups: Vec<OffsetFetchGroup> [8..],
        require_stable: bool [7..],
    }

    pub struct OffsetFetchTopic {
        name: String [0..=9],
        topic_id: TopicId [10..],
        partition_indexes: Vec<PartitionIndex>,
    }

    pub struct OffsetFetchGroup {
        group_id: String,
        member_id: Option<String> [9..],
        member_epoch: i32 [9..] = -1,
        topics: Option<Vec<OffsetFetchTopic>> = Some(Vec::new()),
    }

    pub struct OffsetFetchResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<OffsetFetchTopicResponse> [0..=7],
        error_code: ErrorCode [2..=7],
        groups: Vec<OffsetFetchGroupResponse> [8..],
    }

    pub struct OffsetFetchTopicResponse {
        name: String [0..=9],
        topic_id: TopicId [10..],
        partitions: Vec<OffsetFetchPartitionResponse>,
    }

    pub struct OffsetFetchPartitionResponse {
        partition_index: PartitionIndex,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [5..] = LeaderEpoch::NONE,
        metadata: Option<String> = Some(String::new()),
        error_code: ErrorCode,
    }

    pub struct OffsetFetchGroupResponse {
        group_id: String,
        topics: Vec<OffsetFetchTopicResponse>,
        error_code: ErrorCode,
    }
}
