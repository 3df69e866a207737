//! DescribeUserScramCredentials and AlterUserScramCredentials: the users in the metadata.

use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::protocol::{ApiKey, ErrorCode, Request, message};

impl Request for DescribeUserScramCredentialsRequest {
    const KEY: ApiKey = ApiKey::DESCRIBE_USER_SCRAM_CREDENTIALS;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FIRST_FLEXIBLE_VERSION: i16 = 0;
    type Response = DescribeUserScramCredentialsResponse;
}

impl Request for AlterUserScramCredentialsRequest {
    const KEY: ApiKey = ApiKey::ALTER_USER_SCRAM_CREDENTIALS;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FIRST_FLEXIBLE_VERSION: i16 = 0;
    type Response = AlterUserScramCredentialsResponse;
}

message! {
    pub struct DescribeUserScramCredentialsRequest {
        /// Null or empty for all.
        users: Option<Vec<UserName>> = Some(Vec::new()),
    }

    pub struct UserName {
        name: String,
    }

    pub struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        results: Vec<DescribedUser>,
    }

    pub struct DescribedUser {
        user: String,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        credential_infos: Vec<CredentialInfo>,
    }

    pub struct CredentialInfo {
        mechanism: i8,
        iterations: i32,
    }

    pub struct AlterUserScramCredentialsRequest {
        deletions: Vec<ScramCredentialDeletion>,
        upsertions: Vec<ScramCredentialUpsertion>,
    }

    pub struct ScramCredentialDeletion {
        name: String,
        mechanism: i8,
    }

    pub struct ScramCredentialUpsertion {
        name: String,
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        salted_password: Bytes,
    }

    pub struct AlterUserScramCredentialsResponse {
        throttle_time_ms: i32,
        results: Vec<AlteredUser>,
    }

    pub struct AlteredUser {
        user: String,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
    }
}
