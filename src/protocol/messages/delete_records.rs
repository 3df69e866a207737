//! DeleteRecords: moves the start offsets of partitions forward.
//!
//! The versions differ only in their encoding.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{Offset, PartitionIndex};

impl Request for DeleteRecordsRequest {
    const KEY: ApiKey = ApiKey::DELETE_RECORDS;
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const FIRST_FLEXIBLE_VERSION: i16 = 2;
    type Response = DeleteRecordsResponse;
}

message! {
    pub struct DeleteRecordsRequest {
        topics: Vec<DeleteRecordsTopic>,
        timeout_ms: i32,
    }

    pub struct DeleteRecordsTopic {
        name: String,
        partitions: Vec<DeleteRecordsPartition>,
    }

    pub struct DeleteRecordsPartition {
        partition_index: PartitionIndex,
        /// The first offset to keep; `NONE` stands for the high watermark.
        offset: Offset,
    }

    pub struct DeleteRecordsResponse {
        throttle_time_ms: i32,
        topics: Vec<DeleteRecordsTopicResult>,
    }

    pub struct DeleteRecordsTopicResult {
        name: String,
        partitions: Vec<DeleteRecordsPartitionResult>,
    }

    pub struct DeleteRecordsPartitionResult {
        partition_index: PartitionIndex,
        /// The partition's start offset afterwards.
        low_watermark: Offset,
        error_code: ErrorCode,
    }
}
