//! ApiVersions: what this broker serves.

use super::{Access, Call, Handler, Reply, Response, Whole};
use crate::metadata::{FORMAT, Image};
use crate::protocol::{
    self, ApiKey, ApiVersionsRequest, ApiVersionsResponse, ErrorCode, FORMAT_FEATURE,
    FinalizedFeature, RequestHeader, SupportedFeature,
};
use crate::types::NodeId;

const FIRST_WITH_SOFTWARE: i16 = 3;

/// Each has one level, which cannot be changed. Clients choose their protocols by them.
pub const FIXED_FEATURES: [(&str, i16); 2] = [("group.version", 1), ("transaction.version", 2)];

impl Handler for ApiVersionsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        Ok(access.anyone())
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        call.answer::<Self>(&match check(&self, call) {
            ErrorCode::NONE => describe(call.broker.topics().image()),
            error_code => ApiVersionsResponse {
                error_code,
                ..Default::default()
            },
        })
    }
}

fn describe(image: &Image) -> ApiVersionsResponse {
    let supported = |(name, min_version, max_version): (&str, i16, i16)| SupportedFeature {
        name: name.into(),
        min_version,
        max_version,
    };
    let finalized = |(name, level): (&str, i16)| FinalizedFeature {
        name: name.into(),
        max_version_level: level,
        min_version_level: level,
    };
    let ranges = FIXED_FEATURES.map(|(name, level)| (name, level, level));
    let ranges = ranges.into_iter().chain([(FORMAT_FEATURE, 1, FORMAT)]);
    let levels = (FIXED_FEATURES.into_iter()).chain([(FORMAT_FEATURE, image.cluster().format)]);
    ApiVersionsResponse {
        api_keys: super::advertised(),
        supported_features: ranges.map(supported).collect(),
        finalized_features_epoch: image.version() as i64,
        finalized_features: levels.map(finalized).collect(),
        ..Default::default()
    }
}

/// A client that is newer than the broker learns, in version 0, which version to ask in.
pub fn answer_if_too_new(header: &RequestHeader) -> Option<Reply> {
    let is_served = ApiVersionsRequest::SERVED.contains(&header.api_version);
    (header.api_key == ApiKey::API_VERSIONS && !is_served).then(|| {
        let response = ApiVersionsResponse {
            error_code: ErrorCode::UNSUPPORTED_VERSION,
            api_keys: vec![super::advertise::<ApiVersionsRequest>()],
            ..Default::default()
        };
        let chunks =
            protocol::encode_response::<ApiVersionsRequest>(header.correlation_id, 0, &response);
        Reply::Ready(Response {
            chunks,
            _memory: None,
        })
    })
}

fn check(request: &ApiVersionsRequest, call: Call<'_>) -> ErrorCode {
    let software = [
        &request.client_software_name,
        &request.client_software_version,
    ];
    if call.version >= FIRST_WITH_SOFTWARE
        && !software.into_iter().all(|text| is_software_word(text))
    {
        return ErrorCode::INVALID_REQUEST;
    }
    let node = &call.broker.node;
    match (&request.cluster_id, request.node_id) {
        (None, NodeId::NONE) => ErrorCode::NONE,
        (None, _) | (_, NodeId::NONE) => ErrorCode::INVALID_REQUEST,
        (Some(cluster_id), node_id)
            if cluster_id.parse() == Ok(node.cluster_id) && node_id == node.config.node_id =>
        {
            ErrorCode::NONE
        }
        _ => ErrorCode::REBOOTSTRAP_REQUIRED,
    }
}

fn is_software_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}
