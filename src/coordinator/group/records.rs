//! The records of `__consumer_offsets`, in Kafka's formats.

use std::rc::Rc;

use super::GroupError;
use super::classic::StoredGroup;
use super::consumer::ConsumerRecord;
use crate::coordinator::framing::{self, KEY_VERSION};
use crate::protocol::{DecodeError, Malformed, Version, Wire, message};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, Timestamp, TopicId};

/// The longest group id or metadata that a record can hold.
pub const STRING_BYTES_MAX: usize = i16::MAX as usize;

/// Has the same key as `OFFSET_TYPE`, and only version 0 of its value.
const LEGACY_OFFSET_TYPE: i16 = 0;
const OFFSET_TYPE: i16 = 1;
const CLASSIC_TYPE: i16 = 2;
/// The only version of an offset's value that has an expiry time.
const VALUE_WITH_EXPIRY: i16 = 1;
/// The version of a classic group's value that Kafka writes.
const CLASSIC_VALUE: i16 = 3;
/// The values of offsets and of classic groups agree in these two versions.
const VALUE_NEWEST: i16 = 4;
const FIRST_FLEXIBLE_VALUE: i16 = 4;

message! {
    struct StoredKey {
        group: String,
        topic: String,
        index: PartitionIndex,
    }

    pub struct CommittedOffset {
        offset: Offset = Offset::NONE,
        leader_epoch: LeaderEpoch [3..] = LeaderEpoch::NONE,
        metadata: String,
        committed_at: Timestamp,
        /// Replaces the broker's retention time, unless it is `NONE`.
        expires_at: Timestamp [1] = Timestamp::NONE,
        /// Zero if the record does not say.
        topic_id: TopicId [4.., tag 0],
    }
}

/// Offsets are keyed by a topic's name, so a topic shares its keys with its successors.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedPartition {
    pub topic: Rc<str>,
    pub index: PartitionIndex,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OffsetRecord {
    pub group: Rc<str>,
    pub partition: NamedPartition,
    /// `None` in a tombstone.
    pub value: Option<CommittedOffset>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Offset(OffsetRecord),
    /// With `None`, a tombstone.
    Classic(Rc<str>, Option<StoredGroup>),
    Consumer(ConsumerRecord),
}

impl Record {
    pub(super) fn offset_tombstone(group: Rc<str>, partition: NamedPartition) -> Self {
        Self::Offset(OffsetRecord {
            group,
            partition,
            value: None,
        })
    }

    pub(super) fn encode(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        match self {
            Self::Offset(record) => record.encode(),
            Self::Consumer(record) => record.encode(),
            Self::Classic(id, stored) => {
                let value = stored.as_ref().map(|it| encode_value(CLASSIC_VALUE, it));
                (key_of(CLASSIC_TYPE, &[id]), value)
            }
        }
    }

    /// `None` for a record of another type, such as those of share groups.
    pub(super) fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, DecodeError> {
        let whole_key = key;
        let (kind, key) = framing::split(key)?;
        Ok(Some(match kind {
            LEGACY_OFFSET_TYPE | OFFSET_TYPE => {
                let key = StoredKey::from_bytes(&key, KEY_VERSION)?;
                Self::Offset(OffsetRecord {
                    group: key.group.into(),
                    partition: NamedPartition {
                        topic: key.topic.into(),
                        index: key.index,
                    },
                    value: value.map(decode_value).transpose()?,
                })
            }
            CLASSIC_TYPE => {
                let id = String::from_bytes(&key, KEY_VERSION)?;
                Self::Classic(id.into(), value.map(decode_value).transpose()?)
            }
            _ => return Ok(ConsumerRecord::decode(whole_key, value)?.map(Self::Consumer)),
        }))
    }
}

impl OffsetRecord {
    fn encode(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        let mut key = key_of(OFFSET_TYPE, &[&self.group, &self.partition.topic]);
        key.extend(self.partition.index.0.to_be_bytes());
        let value = self.value.as_ref().map(|value| match value.expires_at {
            Timestamp::NONE => encode_value(VALUE_NEWEST, value),
            _ => encode_value(VALUE_WITH_EXPIRY, value),
        });
        (key, value)
    }
}

/// Every way of creating a group must check its id. One that fitted its request can still be too
/// long, since each byte that is not UTF-8 has become three.
pub fn storable(id: &str) -> Result<&str, GroupError> {
    match id.len() {
        ..=STRING_BYTES_MAX => Ok(id),
        _ => Err(GroupError::InvalidGroupId),
    }
}

/// With room for a partition's index. No name is over [`STRING_BYTES_MAX`].
fn key_of(kind: i16, names: &[&str]) -> Vec<u8> {
    let mut key = Vec::with_capacity(names.iter().map(|name| 2 + name.len()).sum::<usize>() + 6);
    key.extend(kind.to_be_bytes());
    for name in names {
        let length = i16::try_from(name.len()).expect("a name that is stored has been checked");
        key.extend(length.to_be_bytes());
        key.extend(name.as_bytes());
    }
    key
}

fn encode_value(number: i16, value: &impl Wire) -> Vec<u8> {
    framing::value(value_version(number), value)
}

fn decode_value<T: Wire>(value: &[u8]) -> Result<T, DecodeError> {
    match framing::split(value)? {
        (number @ 0..=VALUE_NEWEST, body) => T::from_bytes(&body, value_version(number)),
        (number, _) => Err(Malformed::Version(number).into()),
    }
}

fn value_version(number: i16) -> Version {
    Version {
        number,
        flexible: number >= FIRST_FLEXIBLE_VALUE,
    }
}
