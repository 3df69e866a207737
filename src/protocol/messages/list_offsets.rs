//! ListOffsets: finds a partition's first offset, its end, or the offset for a time.
//!
//! - v0 answers with a list, `old_style_offsets`; Kafka 4 serves v1 and later, which answer with
//!   one offset and its timestamp.
//! - v2: isolation levels.
//! - v4: the client's leader epoch is checked, and the answer has the offset's epoch.
//! - v5: the client knows `OFFSET_NOT_AVAILABLE`.
//! - v7, v8, v9 and v11 each allow one more special timestamp: see [`ListOffsetsPartition`].
//! - v10: a timeout for lookups in remote storage.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionIndex, Timestamp};

impl Request for ListOffsetsRequest {
    const KEY: ApiKey = ApiKey::LIST_OFFSETS;
    const VERSIONS: RangeInclusive<i16> = 0..=11;
    const FIRST_FLEXIBLE_VERSION: i16 = 6;
    type Response = ListOffsetsResponse;
}

message! {
    pub struct ListOffsetsRequest {
        /// `NONE` for a consumer, which the default is not.
        replica_id: NodeId,
        /// 0: read uncommitted; 1: read committed.
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic>,
        timeout_ms: i32 [10..],
    }

    pub struct ListOffsetsTopic {
        name: String,
        partitions: Vec<ListOffsetsPartition>,
    }

    pub struct ListOffsetsPartition {
        partition_index: PartitionIndex,
        current_leader_epoch: LeaderEpoch [4..] = LeaderEpoch::NONE,
        timestamp: Timestamp,
        max_num_offsets: i32 [0] = 1,
    }

    pub struct ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ListOffsetsTopicResponse>,
    }

    pub struct ListOffsetsTopicResponse {
        name: String,
        partitions: Vec<ListOffsetsPartitionResponse>,
    }

    pub struct ListOffsetsPartitionResponse {
        partition_index: PartitionIndex,
        error_code: ErrorCode,
        old_style_offsets: Vec<Offset> [0],
        timestamp: Timestamp [1..] = Timestamp::NONE,
        offset: Offset [1..] = Offset::NONE,
        leader_epoch: LeaderEpoch [4..] = LeaderEpoch::NONE,
    }
}

/// The timestamps that ask for something other than a time.
impl ListOffsetsPartition {
    /// The end of what the client may read.
    pub const LATEST: Timestamp = Timestamp(-1);
    /// The log start offset.
    pub const EARLIEST: Timestamp = Timestamp(-2);
    /// From v7: the record with the highest timestamp.
    pub const MAX_TIMESTAMP: Timestamp = Timestamp(-3);
    /// From v8: the first offset that is on the broker's own disk.
    pub const EARLIEST_LOCAL: Timestamp = Timestamp(-4);
    /// From v9: the last offset that is in remote storage.
    pub const LATEST_TIERED: Timestamp = Timestamp(-5);
    /// From v11: the first offset that is not yet in remote storage.
    pub const EARLIEST_PENDING_UPLOAD: Timestamp = Timestamp(-6);
}
