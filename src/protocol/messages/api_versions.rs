//! ApiVersions: which versions of which APIs a broker serves.
//!
//! - A request newer than the broker is answered in v0, with `UNSUPPORTED_VERSION` and the broker's
//!   range for this API. The response's header never has tagged fields.
//! - v3: the client names its software; the broker lists its features.
//! - v4: a supported feature may start at version 0. Older responses leave such features out.
//! - v5: the client may name the cluster and node it meant to reach, both or neither, and gets
//!   `REBOOTSTRAP_REQUIRED` if it reached another.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::NodeId;

impl Request for ApiVersionsRequest {
    const KEY: ApiKey = ApiKey::API_VERSIONS;
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const FIRST_FLEXIBLE_VERSION: i16 = 3;
    type Response = ApiVersionsResponse;
}

message! {
    pub struct ApiVersionsRequest {
        client_software_name: String [3..],
        client_software_version: String [3..],
        cluster_id: Option<String> [5..],
        node_id: NodeId [5..] = NodeId::NONE,
    }

    pub struct ApiVersionsResponse {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersionRange>,
        throttle_time_ms: i32 [1..],
        supported_features: Vec<SupportedFeature> [3.., tag 0],
        finalized_features_epoch: i64 [3.., tag 1] = -1,
        finalized_features: Vec<FinalizedFeature> [3.., tag 2],
        zk_migration_ready: bool [3.., tag 3],
    }

    pub struct ApiVersionRange {
        api_key: ApiKey,
        min_version: i16,
        max_version: i16,
    }

    pub struct SupportedFeature {
        name: String,
        min_version: i16,
        max_version: i16,
    }

    pub struct FinalizedFeature {
        name: String,
        max_version_level: i16,
        min_version_level: i16,
    }
}
