//! DescribeClientQuotas and AlterClientQuotas.
//!
//! - v1: flexible.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};

impl Request for DescribeClientQuotasRequest {
    const KEY: ApiKey = ApiKey::DESCRIBE_CLIENT_QUOTAS;
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FIRST_FLEXIBLE_VERSION: i16 = 1;
    type Response = DescribeClientQuotasResponse;
}

impl Request for AlterClientQuotasRequest {
    const KEY: ApiKey = ApiKey::ALTER_CLIENT_QUOTAS;
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FIRST_FLEXIBLE_VERSION: i16 = 1;
    type Response = AlterClientQuotasResponse;
}

message! {
    pub struct DescribeClientQuotasRequest {
        components: Vec<QuotaFilter>,
        /// Leaves out the entities that have a type which no component names.
        strict: bool,
    }

    pub struct QuotaFilter {
        entity_type: String,
        match_type: i8,
        _match: Option<String> = Some(String::new()),
    }

    pub struct DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        entries: Option<Vec<DescribedQuotas>> = Some(Vec::new()),
    }

    pub struct DescribedQuotas {
        entity: Vec<QuotaEntityPart>,
        values: Vec<QuotaValue>,
    }

    pub struct QuotaEntityPart {
        entity_type: String,
        /// Null for the default.
        entity_name: Option<String> = Some(String::new()),
    }

    pub struct QuotaValue {
        key: String,
        value: f64,
    }

    pub struct AlterClientQuotasRequest {
        entries: Vec<QuotaAlteration>,
        validate_only: bool,
    }

    pub struct QuotaAlteration {
        entity: Vec<QuotaEntityPart>,
        ops: Vec<QuotaOperation>,
    }

    pub struct QuotaOperation {
        key: String,
        value: f64,
        remove: bool,
    }

    pub struct AlterClientQuotasResponse {
        throttle_time_ms: i32,
        entries: Vec<AlteredQuotas>,
    }

    pub struct AlteredQuotas {
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        entity: Vec<QuotaEntityPart>,
    }
}

impl QuotaFilter {
    pub const EXACT: i8 = 0;
    pub const DEFAULT: i8 = 1;
    /// Any name, or the default.
    pub const SPECIFIED: i8 = 2;
}

impl QuotaEntityPart {
    pub const USER: &str = "user";
    pub const CLIENT_ID: &str = "client-id";
    pub const IP: &str = "ip";
}

impl QuotaValue {
    pub const PRODUCE: &str = "producer_byte_rate";
    pub const FETCH: &str = "consumer_byte_rate";
}
