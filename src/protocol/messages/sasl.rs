//! SaslHandshake chooses a mechanism, and SaslAuthenticate carries its tokens.

use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::protocol::{ApiKey, ErrorCode, Request, message};

/// A handshake of v0 is followed by tokens in frames with no header, and one of v1 by
/// SaslAuthenticate.
impl Request for SaslHandshakeRequest {
    const KEY: ApiKey = ApiKey::SASL_HANDSHAKE;
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FIRST_FLEXIBLE_VERSION: i16 = i16::MAX;
    type Response = SaslHandshakeResponse;
}

impl Request for SaslAuthenticateRequest {
    const KEY: ApiKey = ApiKey::SASL_AUTHENTICATE;
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const FIRST_FLEXIBLE_VERSION: i16 = 2;
    type Response = SaslAuthenticateResponse;
}

message! {
    pub struct SaslHandshakeRequest {
        mechanism: String,
    }

    pub struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<String>,
    }

    pub struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    pub struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        auth_bytes: Bytes,
        /// After this long the broker closes the connection at its next request; 0 for never.
        session_lifetime_ms: i64 [1..],
    }
}
