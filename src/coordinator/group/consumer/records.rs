//! The records of a consumer group, and their bytes in Kafka's formats.

use std::collections::BTreeSet;
use std::rc::Rc;

use bytes::Bytes;

use super::assignor::Partitions;
use super::member::{ClassicProfile, Epoch, Held, Holding, Profile, Progress, Subscription};
use super::topics::{by_topic, from_wire, to_wire};
use crate::coordinator::framing::{self, KEY_VERSION};
use crate::coordinator::group::classic::Protocol;
use crate::protocol::{
    DecodeError, Decoder, Encoder, Malformed, PartitionsOfTopic, Version, Wire, message,
};
use crate::types::{PartitionId, PartitionIndex, Timestamp, TopicId};

const GROUP_TYPE: i16 = 3;
const TOPIC_SIZES_TYPE: i16 = 4;
const PROFILE_TYPE: i16 = 5;
const ASSIGNED_TYPE: i16 = 6;
const TARGET_TYPE: i16 = 7;
const HOLDING_TYPE: i16 = 8;
const PATTERN_TYPE: i16 = 16;

const VALUE_VERSION: Version = Version::flexible(0);

#[derive(Clone, Debug, PartialEq)]
pub struct ConsumerRecord {
    pub group: Rc<str>,
    pub change: Change,
}

/// `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Its tombstone ends the group.
    Group(Option<GroupEpoch>),
    /// A tombstone for the record that Kafka 4.0 has in place of [`GroupEpoch::topics_hash`].
    NoTopicSizes,
    /// Follows the targets that it vouches for.
    Assigned(Option<Assigned>),
    /// Its tombstone ends the member.
    Profile(Rc<str>, Option<Rc<Profile>>),
    Target(Rc<str>, Option<Rc<Partitions>>),
    Holding(Rc<str>, Option<Rc<Holding>>),
    Pattern(Rc<str>, Option<Rc<Matches>>),
}

/// The topics that a regular expression matched in one version of the metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matches {
    pub names: BTreeSet<String>,
    pub image_version: i64,
    pub at: Timestamp,
}

message! {
    #[derive(Copy)]
    pub struct GroupEpoch {
        epoch: Epoch = Epoch::FIRST,
        /// Tells when the subscribed topics have changed. Kafka hashes them differently, so a group
        /// that it wrote gets one more epoch.
        topics_hash: i64 [0.., tag 0],
    }

    #[derive(Copy)]
    pub struct Assigned {
        epoch: Epoch = Epoch::FIRST,
        /// 0 if the next target need not wait.
        at: Timestamp [0.., tag 0],
    }

    struct StoredProfile {
        instance_id: Option<String>,
        rack_id: Option<String>,
        client_id: String,
        client_host: String,
        names: Vec<String>,
        pattern: Option<String>,
        rebalance_timeout_ms: i32,
        assignor: Option<String>,
        /// Kafka writes a null out, and leaves out only an empty value, which is never stored.
        classic: Option<StoredClassicProfile> [0.., tag 0] = Some(Default::default()),
    }

    struct StoredClassicProfile {
        session_timeout_ms: i32,
        protocols: Vec<StoredProtocol>,
    }

    struct StoredProtocol {
        name: String,
        metadata: Bytes,
    }

    struct StoredTarget {
        topics: Vec<PartitionsOfTopic>,
    }

    struct StoredHolding {
        epoch: Epoch,
        previous_epoch: Epoch,
        progress: i8,
        assigned: Vec<StoredHeld>,
        revoking: Vec<StoredHeld>,
    }

    struct StoredHeld {
        topic: TopicId,
        indexes: Vec<PartitionIndex>,
        /// One for each index. Older releases of Kafka leave them out.
        epochs: Option<Vec<Epoch>> [0.., tag 0],
    }

    struct StoredMatches {
        names: Vec<String>,
        image_version: i64,
        at: Timestamp,
    }
}

impl Change {
    pub fn is_tombstone(&self) -> bool {
        match self {
            Self::Group(value) => value.is_none(),
            Self::NoTopicSizes => true,
            Self::Assigned(value) => value.is_none(),
            Self::Profile(_, value) => value.is_none(),
            Self::Target(_, value) => value.is_none(),
            Self::Holding(_, value) => value.is_none(),
            Self::Pattern(_, value) => value.is_none(),
        }
    }
}

impl ConsumerRecord {
    pub fn encode(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        let (kind, name, value) = match &self.change {
            Change::Group(value) => (GROUP_TYPE, None, value.map(pack)),
            Change::NoTopicSizes => (TOPIC_SIZES_TYPE, None, None),
            Change::Assigned(value) => (ASSIGNED_TYPE, None, value.map(pack)),
            Change::Profile(id, value) => {
                (PROFILE_TYPE, Some(id), pack_as::<StoredProfile, _>(value))
            }
            Change::Target(id, value) => (TARGET_TYPE, Some(id), pack_as::<StoredTarget, _>(value)),
            Change::Holding(id, value) => {
                (HOLDING_TYPE, Some(id), pack_as::<StoredHolding, _>(value))
            }
            Change::Pattern(text, value) => {
                (PATTERN_TYPE, Some(text), pack_as::<StoredMatches, _>(value))
            }
        };
        let mut key = Encoder::new(KEY_VERSION);
        kind.encode(&mut key);
        for text in [&self.group].into_iter().chain(name) {
            text.to_string().encode(&mut key);
        }
        (key.finish().into_bytes().into(), value)
    }

    /// `None` for a record that is not about a consumer group, or says nothing that is needed.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, DecodeError> {
        let key = Bytes::copy_from_slice(key);
        let key = &mut Decoder::new(&key, KEY_VERSION);
        let kind @ (GROUP_TYPE | PROFILE_TYPE..=HOLDING_TYPE | PATTERN_TYPE) = i16::decode(key)?
        else {
            return Ok(None);
        };
        let mut text = || String::decode(key).map(Rc::from);
        let group = text()?;
        let change = match kind {
            GROUP_TYPE => Change::Group(value.map(unpack).transpose()?),
            ASSIGNED_TYPE => Change::Assigned(value.map(unpack).transpose()?),
            PROFILE_TYPE => Change::Profile(text()?, unpack_as::<StoredProfile, _>(value)?),
            TARGET_TYPE => Change::Target(text()?, unpack_as::<StoredTarget, _>(value)?),
            HOLDING_TYPE => Change::Holding(text()?, unpack_as::<StoredHolding, _>(value)?),
            _ => Change::Pattern(text()?, unpack_as::<StoredMatches, _>(value)?),
        };
        Ok(Some(Self { group, change }))
    }
}

/// The stored form of a `T`.
trait Stored<T>: Wire {
    fn store(value: &T) -> Self;

    fn restore(self) -> T;
}

fn pack(value: impl Wire) -> Vec<u8> {
    framing::value(VALUE_VERSION, &value)
}

fn unpack<S: Wire>(value: &[u8]) -> Result<S, DecodeError> {
    let value = Bytes::copy_from_slice(value);
    let decoder = &mut Decoder::new(&value, VALUE_VERSION);
    match i16::decode(decoder)? {
        0 => S::decode(decoder),
        number => Err(Malformed::Version(number).into()),
    }
}

fn pack_as<S: Stored<T>, T>(value: &Option<Rc<T>>) -> Option<Vec<u8>> {
    value.as_deref().map(S::store).map(pack)
}

fn unpack_as<S: Stored<T>, T>(value: Option<&[u8]>) -> Result<Option<Rc<T>>, DecodeError> {
    let stored = value.map(unpack::<S>).transpose()?;
    Ok(stored.map(S::restore).map(Rc::new))
}

impl Stored<Profile> for StoredProfile {
    fn store(profile: &Profile) -> Self {
        let profile = profile.clone();
        let protocol = |Protocol { name, metadata }| StoredProtocol { name, metadata };
        Self {
            instance_id: profile.instance_id,
            rack_id: profile.rack_id,
            client_id: profile.client_id,
            client_host: profile.client_host,
            names: profile.subscription.names.iter().cloned().collect(),
            pattern: Some(profile.subscription.pattern.clone()),
            rebalance_timeout_ms: profile.rebalance_timeout_ms,
            assignor: profile.assignor,
            classic: profile.classic.map(|classic| StoredClassicProfile {
                session_timeout_ms: classic.session_timeout_ms,
                protocols: classic.protocols.into_iter().map(protocol).collect(),
            }),
        }
    }

    fn restore(self) -> Profile {
        let protocol = |StoredProtocol { name, metadata }| Protocol { name, metadata };
        let classic = self.classic.filter(|it| !it.protocols.is_empty());
        Profile {
            instance_id: self.instance_id,
            rack_id: self.rack_id,
            client_id: self.client_id,
            client_host: self.client_host,
            subscription: Rc::new(Subscription {
                names: self.names.into_iter().collect(),
                pattern: self.pattern.unwrap_or_default(),
            }),
            rebalance_timeout_ms: self.rebalance_timeout_ms,
            assignor: self.assignor,
            classic: classic.map(|classic| ClassicProfile {
                session_timeout_ms: classic.session_timeout_ms,
                protocols: classic.protocols.into_iter().map(protocol).collect(),
            }),
        }
    }
}

impl Stored<Partitions> for StoredTarget {
    fn store(target: &Partitions) -> Self {
        Self {
            topics: to_wire(target),
        }
    }

    fn restore(self) -> Partitions {
        from_wire(&self.topics).collect()
    }
}

impl Stored<Holding> for StoredHolding {
    fn store(holding: &Holding) -> Self {
        let store = |held: &Held| {
            let mut epochs = held.values().copied();
            Vec::from_iter(by_topic(held.keys()).map(|(topic, indexes)| StoredHeld {
                topic,
                epochs: Some(epochs.by_ref().take(indexes.len()).collect()),
                indexes,
            }))
        };
        Self {
            epoch: holding.epoch,
            previous_epoch: holding.previous_epoch,
            progress: match holding.progress {
                Progress::Settled => 0,
                Progress::Revoking => 1,
                Progress::Waiting => 2,
            },
            assigned: store(&holding.assigned),
            revoking: store(&holding.revoking),
        }
    }

    fn restore(self) -> Holding {
        let restore = |topics: Vec<StoredHeld>| {
            Held::from_iter(topics.into_iter().flat_map(|held| {
                let (topic, epochs) = (held.topic, held.epochs.unwrap_or_default());
                let unsaid = std::iter::repeat(self.epoch.max(Epoch::JOINING));
                let partitions = held.indexes.into_iter();
                let partitions = partitions.map(move |index| PartitionId { topic, index });
                partitions.zip(epochs.into_iter().chain(unsaid))
            }))
        };
        Holding {
            epoch: self.epoch,
            previous_epoch: self.previous_epoch,
            progress: match self.progress {
                0 => Progress::Settled,
                2 => Progress::Waiting,
                // Safe for a state of a later Kafka too: nothing moves until the member reports.
                _ => Progress::Revoking,
            },
            assigned: restore(self.assigned),
            revoking: restore(self.revoking),
        }
    }
}

impl Stored<Matches> for StoredMatches {
    fn store(matches: &Matches) -> Self {
        Self {
            names: matches.names.iter().cloned().collect(),
            image_version: matches.image_version,
            at: matches.at,
        }
    }

    fn restore(self) -> Matches {
        Matches {
            names: self.names.into_iter().collect(),
            image_version: self.image_version,
            at: self.at,
        }
    }
}

impl Wire for Epoch {
    fn encode(&self, encoder: &mut Encoder) {
        self.0.encode(encoder);
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Wire::decode(decoder).map(Self)
    }
}

/// Within its tagged field, it follows a byte that is 0 for null.
impl Wire for Option<StoredClassicProfile> {
    fn encode(&self, encoder: &mut Encoder) {
        self.is_some().encode(encoder);
        if let Some(classic) = self {
            classic.encode(encoder);
        }
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let is_present = i8::decode(decoder)? > 0;
        is_present.then(|| Wire::decode(decoder)).transpose()
    }
}
