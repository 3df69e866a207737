//! The changes that metadata can undergo, and the bytes that they are stored as.

use std::sync::Arc;

use bytes::Bytes;

use super::{Acl, Broker, Cluster, Hidden, Member, Partition, QuotaEntity, QuotaRates, User};
use crate::config::Overrides;
use crate::protocol::{DecodeError, Decoder, Encoder, Malformed, Version, Wire, choice, message};
use crate::types::{NodeId, PartitionId, PartitionIndex, ProducerId, TopicId, TopicName};

/// The newest format that this release knows. It rises with any change that an earlier release could
/// not safely ignore, a new kind of record included. Other changes are tagged fields.
pub const FORMAT: i16 = 1;

choice! {
    pub enum Record {
        /// Adds a broker, or replaces its registration.
        1 => Broker(Arc<Broker>),
        2 => RemoveBroker(NodeId),
        /// Adds a topic, or replaces the one with its id.
        3 => Topic(Arc<Topic>),
        4 => RemoveTopic(TopicId),
        /// Every producer id below this one has been handed out.
        5 => NextProducerId(ProducerId),
        /// In a snapshot: a topic with this id has been removed.
        6 => DeletedTopic(TopicId),
        /// Replaces all settings of this scope.
        7 => Settings((Scope, Arc<Overrides>)),
        8 => Partitions(PartitionChanges),
        9 => Cluster(Cluster),
        /// Adds a member of the quorum, or replaces the one with its node id.
        10 => Member(Member),
        11 => RemoveMember(NodeId),
        /// Replaces all credentials of a user. With none, it removes the user.
        12 => User(Arc<User>),
        /// See [`super::Users::decoy_key`].
        13 => DecoyKey(Arc<Hidden>),
        14 => Acl(Arc<Acl>),
        15 => RemoveAcl(Arc<Acl>),
        /// Replaces the rates of this entity.
        16 => Quota((QuotaEntity, QuotaRates)),
    }

    /// What has settings in the metadata, apart from topics.
    #[derive(Eq, PartialOrd, Ord)]
    pub enum Scope {
        1 => AllBrokers,
        2 => Broker(NodeId),
        3 => Group(String),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: TopicName,
    /// The settings given for this topic, by name.
    pub overrides: Overrides,
    /// By partition index. A view has none: see [`super::Image::source_of`].
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error(
        "the metadata has format {0}, from a newer release of Corelane; this one reads up to \
         format {FORMAT}"
    )]
    Newer(i16),
    #[error("a metadata record is malformed: {0}")]
    Malformed(#[from] DecodeError),
}

message! {
    /// Replaces some partitions of one topic.
    pub struct PartitionChanges {
        topic: TopicId,
        partitions: Vec<(PartitionIndex, Partition)>,
    }

    /// Each record is a message of its own, so that the decoder's budget limits a record and not a
    /// snapshot.
    struct StoredRecords {
        format: i16,
        records: Vec<Bytes>,
    }

    struct StoredTopic {
        id: TopicId,
        name: String,
        overrides: Overrides,
        partitions: Vec<Partition>,
    }
}

impl Topic {
    pub fn partition(&self, index: PartitionIndex) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index.0).ok()?)
    }

    pub fn partition_ids(&self) -> impl Iterator<Item = PartitionId> + use<> {
        let (topic, indexes) = (self.id, 0..self.partitions.len() as i32);
        (indexes.map(PartitionIndex)).map(move |index| PartitionId { topic, index })
    }
}

impl Record {
    /// `format` is the cluster's, which every node can read.
    pub fn encode_all(records: &[Self], format: i16) -> Bytes {
        let version = Version::flexible(format);
        let records = records.iter().map(|it| it.to_bytes(version)).collect();
        StoredRecords { format, records }.to_bytes(version)
    }

    pub fn decode_all(bytes: &Bytes) -> Result<Vec<Self>, FormatError> {
        let format = i16::from_bytes(bytes, Version::flexible(FORMAT))?;
        if format > FORMAT {
            return Err(FormatError::Newer(format));
        }
        let version = Version::flexible(format);
        let stored = StoredRecords::from_bytes(bytes, version)?.records;
        (stored.iter().map(|it| Ok(Self::from_bytes(it, version)?))).collect()
    }
}

impl Wire for Topic {
    fn encode(&self, encoder: &mut Encoder) {
        let stored = StoredTopic {
            id: self.id,
            name: self.name.to_string(),
            overrides: self.overrides.clone(),
            partitions: self.partitions.clone(),
        };
        stored.encode(encoder);
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let stored = StoredTopic::decode(decoder)?;
        Ok(Self {
            id: stored.id,
            name: stored.name.parse().map_err(|_| Malformed::Value)?,
            overrides: stored.overrides,
            partitions: stored.partitions,
        })
    }
}
