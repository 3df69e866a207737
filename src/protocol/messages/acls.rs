//! DescribeAcls, CreateAcls and DeleteAcls: who may do what to which resource.
//!
//! Kafka 4 removed v0, which had no pattern types. The others differ only in their encoding.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};

/// The pattern type that matches one name.
const LITERAL: i8 = 3;
/// In a filter, selects every value of its field.
pub const ACL_ANY: i8 = 1;

impl Request for DescribeAclsRequest {
    const KEY: ApiKey = ApiKey::DESCRIBE_ACLS;
    const VERSIONS: RangeInclusive<i16> = 1..=3;
    const FIRST_FLEXIBLE_VERSION: i16 = 2;
    type Response = DescribeAclsResponse;
}

impl Request for CreateAclsRequest {
    const KEY: ApiKey = ApiKey::CREATE_ACLS;
    const VERSIONS: RangeInclusive<i16> = 1..=3;
    const FIRST_FLEXIBLE_VERSION: i16 = 2;
    type Response = CreateAclsResponse;
}

impl Request for DeleteAclsRequest {
    const KEY: ApiKey = ApiKey::DELETE_ACLS;
    const VERSIONS: RangeInclusive<i16> = 1..=3;
    const FIRST_FLEXIBLE_VERSION: i16 = 2;
    type Response = DeleteAclsResponse;
}

message! {
    pub struct DescribeAclsRequest {
        resource_type_filter: i8,
        resource_name_filter: Option<String> = Some(String::new()),
        pattern_type_filter: i8 = LITERAL,
        principal_filter: Option<String> = Some(String::new()),
        host_filter: Option<String> = Some(String::new()),
        operation: i8,
        permission_type: i8,
    }

    pub struct DescribeAclsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        resources: Vec<DescribeAclsResource>,
    }

    pub struct DescribeAclsResource {
        resource_type: i8,
        resource_name: String,
        pattern_type: i8 = LITERAL,
        acls: Vec<AclDescription>,
    }

    pub struct AclDescription {
        principal: String,
        host: String,
        operation: i8,
        permission_type: i8,
    }

    pub struct CreateAclsRequest {
        creations: Vec<AclCreation>,
    }

    pub struct AclCreation {
        resource_type: i8,
        resource_name: String,
        resource_pattern_type: i8 = LITERAL,
        principal: String,
        host: String,
        operation: i8,
        permission_type: i8,
    }

    pub struct CreateAclsResponse {
        throttle_time_ms: i32,
        results: Vec<AclCreationResult>,
    }

    pub struct AclCreationResult {
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
    }

    pub struct DeleteAclsRequest {
        filters: Vec<DeleteAclsFilter>,
    }

    pub struct DeleteAclsFilter {
        resource_type_filter: i8,
        resource_name_filter: Option<String> = Some(String::new()),
        pattern_type_filter: i8 = LITERAL,
        principal_filter: Option<String> = Some(String::new()),
        host_filter: Option<String> = Some(String::new()),
        operation: i8,
        permission_type: i8,
    }

    pub struct DeleteAclsResponse {
        throttle_time_ms: i32,
        filter_results: Vec<DeleteAclsFilterResult>,
    }

    pub struct DeleteAclsFilterResult {
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        matching_acls: Vec<DeletedAcl>,
    }

    pub struct DeletedAcl {
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        resource_type: i8,
        resource_name: String,
        pattern_type: i8 = LITERAL,
        principal: String,
        host: String,
        operation: i8,
        permission_type: i8,
    }
}
