//! What consumers put into the opaque fields of JoinGroup and SyncGroup.
//!
//! Each opens with its version. A later version only adds fields, so it is read as the newest.

use bytes::Bytes;

use super::{DecodeError, Malformed, Version, Wire, message};
use crate::types::PartitionIndex;

const NEWEST_VERSION: i16 = 3;

message! {
    pub struct EmbeddedSubscription {
        topics: Vec<String>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<EmbeddedTopic> [1..],
        generation_id: i32 [2..] = -1,
        rack_id: Option<String> [3..],
    }

    pub struct EmbeddedAssignment {
        assigned_partitions: Vec<EmbeddedTopic>,
        user_data: Option<Bytes>,
    }

    pub struct EmbeddedTopic {
        topic: String,
        partitions: Vec<PartitionIndex>,
    }
}

pub trait Embedded: Wire {
    /// The value, and the version that it was read as.
    fn unpack(bytes: &Bytes) -> Result<(Self, i16), DecodeError> {
        match i16::from_bytes(bytes, plain(0))?.min(NEWEST_VERSION) {
            number @ ..0 => Err(Malformed::Version(number).into()),
            number => Ok((Self::from_bytes(&bytes.slice(2..), plain(number))?, number)),
        }
    }

    fn pack(&self, version: i16) -> Bytes {
        let body = self.to_bytes(plain(version));
        [&version.to_be_bytes(), &*body].concat().into()
    }
}

impl Embedded for EmbeddedSubscription {}

impl Embedded for EmbeddedAssignment {}

fn plain(number: i16) -> Version {
    Version {
        number,
        flexible: false,
    }
}
