//! How Kafka frames the records of its internal topics: a key opens with its record's type, and a
//! value with its version, in two bytes each. What follows is up to each machine.

use bytes::Bytes;

use crate::protocol::{Malformed, Version, Wire};

/// Keys have no versions, and are never flexible.
pub const KEY_VERSION: Version = Version {
    number: 0,
    flexible: false,
};

pub fn key(kind: i16, body: &impl Wire) -> Vec<u8> {
    [&kind.to_be_bytes(), &*body.to_bytes(KEY_VERSION)].concat()
}

pub fn value(version: Version, body: &impl Wire) -> Vec<u8> {
    [&version.number.to_be_bytes(), &*body.to_bytes(version)].concat()
}

/// A key's type or a value's version, and the rest. That is a copy, so that what is decoded from it
/// does not keep its whole batch in memory.
pub fn split(bytes: &[u8]) -> Result<(i16, Bytes), Malformed> {
    let (prefix, body) = bytes.split_first_chunk().ok_or(Malformed::Truncated)?;
    Ok((i16::from_be_bytes(*prefix), Bytes::copy_from_slice(body)))
}
