//! IncrementalAlterConfigs: changes some settings of a resource, and leaves the others.
//!
//! The versions differ only in their encoding.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};

impl Request for IncrementalAlterConfigsRequest {
    const KEY: ApiKey = ApiKey::INCREMENTAL_ALTER_CONFIGS;
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FIRST_FLEXIBLE_VERSION: i16 = 1;
    type Response = IncrementalAlterConfigsResponse;
}

message! {
    pub struct IncrementalAlterConfigsRequest {
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    }

    pub struct AlterConfigsResource {
        resource_type: i8,
        resource_name: String,
        configs: Vec<AlterableConfig>,
    }

    pub struct AlterableConfig {
        name: String,
        config_operation: i8,
        value: Option<String> = Some(String::new()),
    }

    pub struct IncrementalAlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResult>,
    }

    pub struct AlterConfigsResult {
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        resource_type: i8,
        resource_name: String,
    }
}

/// The values of `config_operation`. The last two are for settings that are lists.
impl AlterableConfig {
    pub const SET: i8 = 0;
    pub const DELETE: i8 = 1;
    pub const APPEND: i8 = 2;
    pub const SUBTRACT: i8 = 3;
}
