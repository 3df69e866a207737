//! Whole requests and responses: the length, the header, and which messages belong together.
//!
//! A frame given to this file has lost its four-byte length, which the reader of the socket
//! needed; a frame made here starts with it.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::{ApiKey, Chunks, DecodeError, Decoder, Encoder, Malformed, Version, Wire, message};

/// Ties a request to its API and its response.
pub trait Request: Wire {
    const KEY: ApiKey;
    /// The versions that the codec knows. A broker may serve fewer.
    const VERSIONS: RangeInclusive<i16>;
    const FIRST_FLEXIBLE_VERSION: i16;
    type Response: Wire;

    /// The layout of this API's request and response in version `number`.
    fn version(number: i16) -> Version {
        Version {
            number,
            flexible: number >= Self::FIRST_FLEXIBLE_VERSION,
        }
    }
}

/// These fields look the same in every request, so that a broker can read the header of one that
/// is newer than itself. A flexible request follows them with tagged fields.
const REQUEST_HEADER_VERSION: Version = Version {
    number: 1,
    flexible: false,
};

message! {
    pub struct RequestHeader {
        api_key: ApiKey,
        api_version: i16,
        correlation_id: i32,
        client_id: Option<String>,
    }
}

/// A request of which only the header has been read. It keeps the frame alive.
#[derive(Debug)]
pub struct RequestFrame {
    pub header: RequestHeader,
    rest: Bytes,
}

impl RequestFrame {
    /// Reads the header, whatever API and version it names.
    pub fn parse(frame: &Bytes) -> Result<Self, DecodeError> {
        let mut decoder = Decoder::new(frame, REQUEST_HEADER_VERSION);
        let header = RequestHeader::decode(&mut decoder)?;
        let rest = decoder.into_rest();
        Ok(Self { header, rest })
    }

    /// Reads the body as the request that the header names, and ignores spare bytes after it.
    pub fn body<R: Request>(&self) -> Result<R, DecodeError> {
        assert_eq!(self.header.api_key, R::KEY);
        let mut decoder =
            Decoder::of_request(&self.rest, known_version::<R>(self.header.api_version)?);
        decoder.tagged_fields(|_, _| Ok(()))?;
        R::decode(&mut decoder)
    }
}

/// A message of our own, with no header.
pub fn encode_frame(message: &impl Wire, version: Version) -> Chunks {
    Encoder::frame(version, |encoder| message.encode(encoder))
}

pub fn encode_request<R: Request>(header: &RequestHeader, request: &R) -> Chunks {
    assert_eq!(header.api_key, R::KEY);
    assert!(R::VERSIONS.contains(&header.api_version));
    Encoder::frame(R::version(header.api_version), |encoder| {
        encoder.in_version(REQUEST_HEADER_VERSION, header);
        encoder.tagged_field_count(0);
        request.encode(encoder);
    })
}

/// Also counts the response's errors: this is the one place that sees them all, whatever its shape.
pub fn encode_response<R: Request>(
    correlation_id: i32,
    version: i16,
    response: &R::Response,
) -> Chunks {
    assert!(R::VERSIONS.contains(&version));
    Encoder::frame(R::version(version), |encoder| {
        correlation_id.encode(encoder);
        if response_header_has_tags::<R>() {
            encoder.tagged_field_count(0);
        }
        response.encode(encoder);
        for code in &encoder.errors {
            crate::metrics::count_error(R::KEY.0, code.0);
        }
    })
}

/// Returns the correlation id and the response.
pub fn decode_response<R: Request>(
    frame: &Bytes,
    version: i16,
) -> Result<(i32, R::Response), DecodeError> {
    let mut decoder = Decoder::new(frame, known_version::<R>(version)?);
    let correlation_id = i32::decode(&mut decoder)?;
    if response_header_has_tags::<R>() {
        decoder.tagged_fields(|_, _| Ok(()))?;
    }
    Ok((correlation_id, R::Response::decode(&mut decoder)?))
}

fn known_version<R: Request>(number: i16) -> Result<Version, Malformed> {
    if R::VERSIONS.contains(&number) {
        Ok(R::version(number))
    } else {
        Err(Malformed::Version(number))
    }
}

/// A client must find ApiVersions' error code before it knows the version of the answer.
fn response_header_has_tags<R: Request>() -> bool {
    R::KEY != ApiKey::API_VERSIONS
}
