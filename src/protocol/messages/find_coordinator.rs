//! FindCoordinator: which broker coordinates a group or a transactional id.
//!
//! - v1: keys have a type; in v0 the key is a group.
//! - v4: many keys are asked for at once, and answered in `coordinators`.
//! - v5: the client knows `TRANSACTION_ABORTABLE`.
//! - v6: share groups, whose keys are `group:topic id:partition`.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::NodeId;

impl Request for FindCoordinatorRequest {
    const KEY: ApiKey = ApiKey::FIND_COORDINATOR;
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const FIRST_FLEXIBLE_VERSION: i16 = 3;
    type Response = FindCoordinatorResponse;
}

message! {
    pub struct FindCoordinatorRequest {
        key: String [0..=3],
        /// 0: group; 1: transaction; 2: share group.
        key_type: i8 [1..],
        coordinator_keys: Vec<String> [4..],
    }

    pub struct FindCoordinatorResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [0..=3],
        error_message: Option<String> [1..=3] = Some(String::new()),
        node_id: NodeId [0..=3],
        host: String [0..=3],
        port: i32 [0..=3],
        coordinators: Vec<FoundCoordinator> [4..],
    }

    pub struct FoundCoordinator {
        key: String,
        node_id: NodeId,
        host: String,
        port: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
    }
}
