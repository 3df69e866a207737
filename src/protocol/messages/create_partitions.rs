//! CreatePartitions: raises the partition counts of topics.
//!
//! - v3: the client knows `THROTTLING_QUOTA_EXCEEDED`.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::NodeId;

impl Request for CreatePartitionsRequest {
    const KEY: ApiKey = ApiKey::CREATE_PARTITIONS;
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const FIRST_FLEXIBLE_VERSION: i16 = 2;
    type Response = CreatePartitionsResponse;
}

message! {
    pub struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    pub struct CreatePartitionsTopic {
        name: String,
        /// The new total.
        count: i32,
        /// One for each new partition; null, which the default is not, leaves it to the broker.
        assignments: Option<Vec<CreatePartitionsAssignment>> = Some(Vec::new()),
    }

    pub struct CreatePartitionsAssignment {
        broker_ids: Vec<NodeId>,
    }

    pub struct CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<CreatePartitionsResult>,
    }

    pub struct CreatePartitionsResult {
        name: String,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
