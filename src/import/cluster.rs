//! Replays a KRaft metadata log, as far as an import needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::{ImportError, refuse};
use crate::config::{Overrides, ScramHash};
use crate::metadata::{Acl, Credential, Hidden, Operation, PatternType, Permission, ResourceType};
use crate::protocol::{DecodeError, TOPIC_RESOURCE, Version, Wire, message};
use crate::record::Records;
use crate::runtime::disk;
use crate::storage::inspect::{Found, Scanner};
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerId, TopicId, Uuid};

const FRAME_VERSION: u8 = 1;
const LEADER_UNCHANGED: NodeId = NodeId(-2);

/// Kafka's numbers for the kinds of record.
mod kind {
    pub const REGISTER_BROKER: u8 = 0;
    pub const UNREGISTER_BROKER: u8 = 1;
    pub const TOPIC: u8 = 2;
    pub const PARTITION: u8 = 3;
    pub const CONFIG: u8 = 4;
    pub const PARTITION_CHANGE: u8 = 5;
    pub const REMOVE_TOPIC: u8 = 9;
    pub const DELEGATION_TOKEN: u8 = 10;
    pub const SCRAM_CREDENTIAL: u8 = 11;
    pub const CLIENT_QUOTA: u8 = 14;
    pub const PRODUCER_IDS: u8 = 15;
    pub const ACL: u8 = 18;
    pub const REMOVE_ACL: u8 = 19;
    pub const REMOVE_SCRAM_CREDENTIAL: u8 = 22;
    pub const BEGIN_TRANSACTION: u8 = 23;
    pub const END_TRANSACTION: u8 = 24;
    pub const ABORT_TRANSACTION: u8 = 25;
    pub const REGISTER_CONTROLLER: u8 = 27;
    pub const UNREGISTER_CONTROLLER: u8 = 29;
    /// In Kafka 4.4.
    pub const LAST_KNOWN: u8 = 29;
}

message! {
    struct TopicRecord {
        name: String,
        id: TopicId,
    }

    struct PartitionRecord {
        index: PartitionIndex,
        topic: TopicId,
        replicas: Vec<NodeId>,
        isr: Vec<NodeId>,
        removing: Vec<NodeId>,
        adding: Vec<NodeId>,
        leader: NodeId,
        leader_epoch: LeaderEpoch,
        partition_epoch: i32,
        directories: Vec<Uuid> [1..],
    }

    struct PartitionChangeRecord {
        index: PartitionIndex,
        topic: TopicId,
        leader: NodeId [0.., tag 1] = LEADER_UNCHANGED,
        replicas: Option<Vec<NodeId>> [0.., tag 2],
    }

    struct ConfigRecord {
        resource_type: i8,
        resource: String,
        name: String,
        value: Option<String>,
    }

    struct ProducerIdsRecord {
        broker: NodeId,
        broker_epoch: i64,
        next: ProducerId,
    }

    struct ScramRecord {
        name: String,
        hash: ScramHash = ScramHash::Sha256,
        salt: Hidden,
        stored_key: Hidden,
        server_key: Hidden,
        iterations: u32,
    }

    struct AclRecord {
        id: Uuid,
        resource_type: ResourceType = ResourceType::Topic,
        name: String,
        pattern_type: PatternType = PatternType::Literal,
        principal: String,
        host: String,
        operation: Operation = Operation::All,
        permission: Permission = Permission::Deny,
    }

    struct ClientQuotaRecord {
        entity: Vec<QuotaEntity>,
        key: String,
        value_bits: u64,
        remove: bool,
    }

    struct QuotaEntity {
        kind: String,
        name: Option<String>,
    }
}

#[derive(Default)]
pub struct Cluster {
    pub brokers: BTreeSet<NodeId>,
    pub controllers: BTreeSet<NodeId>,
    pub topics: BTreeMap<TopicId, KafkaTopic>,
    /// By the type and the name of the resource. The cluster's defaults are the broker "".
    pub settings: BTreeMap<(i8, String), Overrides>,
    pub next_producer_id: ProducerId,
    pub acls: BTreeMap<Uuid, Arc<Acl>>,
    /// A user that has been deleted has no credentials.
    pub users: BTreeMap<String, BTreeMap<ScramHash, Credential>>,
    pub quotas: BTreeSet<String>,
    pub has_delegation_tokens: bool,
    pub unknown_kinds: BTreeSet<u8>,
    /// The records of a transaction, which count only once it has ended.
    transaction: Option<Vec<Bytes>>,
}

pub struct KafkaTopic {
    pub name: String,
    /// Each partition's leader epoch and replicas.
    pub partitions: BTreeMap<PartitionIndex, (LeaderEpoch, Vec<NodeId>)>,
}

impl Cluster {
    /// Reads the newest snapshot in `folder`, and the records after it.
    pub async fn read(folder: &Path) -> Result<Self, ImportError> {
        let entries = disk::list(folder).await?;
        let ending = |suffix: &'static str| {
            entries.iter().filter_map(move |entry| {
                let offset = entry.name.strip_suffix(suffix)?.get(..20)?.parse().ok()?;
                Some((Offset(offset), folder.join(&entry.name)))
            })
        };
        let (mut cluster, mut next) = (Self::default(), Offset(0));
        if let Some((end, snapshot)) = ending(".checkpoint").next_back() {
            cluster.replay_file(&snapshot, Offset(0), false)?;
            next = end;
        }
        let segments = Vec::from_iter(ending(".log"));
        let first = segments.iter().rposition(|segment| segment.0 <= next);
        for (index, (_, path)) in segments.iter().enumerate().skip(first.unwrap_or(0)) {
            next = cluster.replay_file(path, next, index + 1 == segments.len())?;
        }
        Ok(cluster)
    }

    /// Applies the records from `next` on, and gives the offset after them.
    fn replay_file(
        &mut self,
        path: &Path,
        mut next: Offset,
        may_be_torn: bool,
    ) -> Result<Offset, ImportError> {
        let mut scanner = Scanner::open(path, Offset(0), None)?;
        let size_bytes = scanner.size_bytes();
        while let Some((bytes, found)) = scanner.advance()? {
            let damaged = |cause: &dyn std::fmt::Display| {
                refuse(
                    path,
                    format!(
                        "Kafka's metadata is damaged at byte {}: {cause}",
                        bytes.start
                    ),
                )
            };
            let Found::Batch(header, batch) = found else {
                if may_be_torn && bytes.end == size_bytes {
                    break;
                }
                return Err(damaged(&found.fault().unwrap_or_default()));
            };
            if header.base_offset() > next {
                return Err(damaged(&format!(
                    "the records from offset {next} are missing"
                )));
            }
            let records = Records::of(batch).map_err(|error| damaged(&error))?;
            for record in records.iter().filter(|_| !header.is_control()) {
                let record = record.map_err(|error| damaged(&error))?;
                if record.offset >= next {
                    let value = Bytes::copy_from_slice(record.value.unwrap_or_default());
                    self.replay(value).map_err(|error| damaged(&error))?;
                }
            }
            next = next.max(header.next_offset());
        }
        Ok(next)
    }

    /// A value is three varints, each of one byte so far, and then a message.
    pub(super) fn replay(&mut self, value: Bytes) -> Result<(), String> {
        let &[FRAME_VERSION, kind @ ..0x80, version @ ..0x80, ..] = &value[..] else {
            return Err("a record has an unknown frame".into());
        };
        match (kind, &mut self.transaction) {
            (kind::BEGIN_TRANSACTION, open) => *open = Some(Vec::new()),
            (kind::ABORT_TRANSACTION, open) => *open = None,
            (kind::END_TRANSACTION, open) => {
                for value in open.take().unwrap_or_default() {
                    self.replay(value)?;
                }
            }
            (_, Some(open)) => open.push(value),
            (_, None) => {
                let version_max = match kind {
                    kind::PARTITION | kind::PARTITION_CHANGE => 2,
                    kind::ACL
                    | kind::TOPIC
                    | kind::CONFIG
                    | kind::SCRAM_CREDENTIAL
                    | kind::REMOVE_TOPIC
                    | kind::PRODUCER_IDS => 0,
                    _ => u8::MAX,
                };
                if version > version_max {
                    return Err(format!(
                        "a record of kind {kind} has version {version}, from a Kafka newer than 4.4"
                    ));
                }
                self.apply(kind, &value.slice(3..), Version::flexible(version.into()))
                    .map_err(|error| format!("a record of kind {kind} is malformed: {error}"))?;
            }
        }
        Ok(())
    }

    /// Of most kinds only the first field matters, and only that is decoded.
    fn apply(&mut self, kind: u8, body: &Bytes, version: Version) -> Result<(), DecodeError> {
        let node = || NodeId::from_bytes(body, version);
        let id = || Uuid::from_bytes(body, version);
        match kind {
            kind::REGISTER_BROKER => _ = self.brokers.insert(node()?),
            kind::UNREGISTER_BROKER => _ = self.brokers.remove(&node()?),
            kind::REGISTER_CONTROLLER => _ = self.controllers.insert(node()?),
            kind::UNREGISTER_CONTROLLER => _ = self.controllers.remove(&node()?),
            kind::TOPIC => {
                let TopicRecord { name, id } = Wire::from_bytes(body, version)?;
                let partitions = BTreeMap::new();
                self.topics.insert(id, KafkaTopic { name, partitions });
            }
            kind::REMOVE_TOPIC => {
                if let Some(topic) = self.topics.remove(&id()?) {
                    self.settings.remove(&(TOPIC_RESOURCE, topic.name));
                }
            }
            kind::PARTITION => {
                let record = PartitionRecord::from_bytes(body, version)?;
                if let Some(topic) = self.topics.get_mut(&record.topic) {
                    topic
                        .partitions
                        .insert(record.index, (record.leader_epoch, record.replicas));
                }
            }
            kind::PARTITION_CHANGE => {
                let change = PartitionChangeRecord::from_bytes(body, version)?;
                let topic = self.topics.get_mut(&change.topic);
                if let Some((epoch, replicas)) =
                    topic.and_then(|it| it.partitions.get_mut(&change.index))
                {
                    epoch.0 = epoch
                        .0
                        .saturating_add((change.leader != LEADER_UNCHANGED).into());
                    if let Some(changed) = change.replicas {
                        *replicas = changed;
                    }
                }
            }
            kind::CONFIG => {
                let record = ConfigRecord::from_bytes(body, version)?;
                let settings = self
                    .settings
                    .entry((record.resource_type, record.resource))
                    .or_default();
                match record.value {
                    Some(value) => settings.insert(record.name, value),
                    None => settings.remove(&record.name),
                };
            }
            kind::PRODUCER_IDS => {
                self.next_producer_id = ProducerIdsRecord::from_bytes(body, version)?.next;
            }
            kind::ACL => {
                let record = AclRecord::from_bytes(body, version)?;
                let acl = Acl {
                    principal: record.principal,
                    resource_type: record.resource_type,
                    name: record.name,
                    pattern_type: record.pattern_type,
                    host: record.host,
                    operation: record.operation,
                    permission: record.permission,
                };
                self.acls.insert(record.id, Arc::new(acl));
            }
            kind::REMOVE_ACL => _ = self.acls.remove(&id()?),
            kind::SCRAM_CREDENTIAL => {
                let record = ScramRecord::from_bytes(body, version)?;
                let credential = Credential {
                    salt: record.salt,
                    iterations: record.iterations,
                    stored_key: record.stored_key,
                    server_key: record.server_key,
                };
                let credentials = self.users.entry(record.name).or_default();
                credentials.insert(record.hash, credential);
            }
            kind::REMOVE_SCRAM_CREDENTIAL => {
                let (name, hash) = <(String, ScramHash)>::from_bytes(body, version)?;
                self.users.entry(name).or_default().remove(&hash);
            }
            kind::CLIENT_QUOTA => {
                let mut record = ClientQuotaRecord::from_bytes(body, version)?;
                record.entity.sort_by(|a, b| a.kind.cmp(&b.kind));
                let quota = format!("{:?} {}", record.entity, record.key);
                match record.remove {
                    true => self.quotas.remove(&quota),
                    false => self.quotas.insert(quota),
                };
            }
            kind::DELEGATION_TOKEN => self.has_delegation_tokens = true,
            _ if kind > kind::LAST_KNOWN => _ = self.unknown_kinds.insert(kind),
            _ => {}
        }
        Ok(())
    }
}
