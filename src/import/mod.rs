//! Takes over the data directories of a stopped single-node Kafka, in place.
//!
//! A [`Plan`] is made by reading only. Carrying it out writes our metadata, adopts the folders and
//! labels the directories, the first of them last. Until then `serve` refuses them as Kafka's, and
//! since Kafka's own metadata is never changed, an import that was cut short begins again from it.

mod cluster;
mod directory;
mod folders;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

use self::cluster::{Cluster, KafkaTopic};
use self::folders::Folders;
use self::settings::Settings;
use crate::config::{Config, ConfigError};
use crate::controller::{self, FoundLog};
use crate::metadata::{Acls, Image, Record, Topic, User};
use crate::quorum::{self, Quorum, QuorumError};
use crate::runtime;
use crate::runtime::disk::{self, DiskError};
use crate::security::sasl::scram;
use crate::storage::inspect::{self, CopiedLog};
use crate::storage::{Directories, LogName, StorageError};
use crate::types::{Incarnation, NodeId, Offset, TopicId, TopicName, Uuid};

const KAFKA_METADATA: &str = "__cluster_metadata-0";

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot import {}: {cause}", path.display())]
    Refused { path: PathBuf, cause: String },
}

fn refuse(path: &Path, cause: impl ToString) -> ImportError {
    let (path, cause) = (path.to_owned(), cause.to_string());
    ImportError::Refused { path, cause }
}

/// Whose directories these are.
#[derive(Clone, Copy)]
pub struct Identity {
    pub cluster_id: Uuid,
    pub node_id: NodeId,
    pub is_imported: bool,
}

pub struct Plan {
    pub image: Image,
    /// What cannot be taken over.
    pub losses: Vec<String>,
    /// The topics that are kept for ever because their retention or cleanup policy is unknown.
    pub kept_for_ever: Vec<String>,
    /// A doubt about Kafka's settings file.
    pub warning: Option<String>,
    identity: Identity,
    directories: Vec<PathBuf>,
    /// Each with its topic and its start offset.
    logs: Vec<(CopiedLog, TopicId, Offset)>,
    /// Folders of topics that Kafka had deleted.
    strays: Vec<PathBuf>,
}

/// What the controller needs to know of a log.
pub fn found_log(log: &CopiedLog) -> FoundLog {
    FoundLog {
        index: log.name.index,
        topic_id: log.topic_id,
        highest_epoch: log.contents.highest_epoch,
        highest_producer: log.contents.highest_producer,
    }
}

impl Identity {
    pub async fn read(directories: &[PathBuf]) -> Result<Self, ImportError> {
        let first = directory::read_label(&directories[0]).await?;
        for (index, path) in directories.iter().enumerate() {
            let label = directory::read_label(path).await?;
            let cause = if (label.cluster_id, label.node_id) != (first.cluster_id, first.node_id) {
                "it belongs to another cluster or node than the first directory"
            } else if index > 0 && Quorum::missing_folder(path).is_none() {
                "an earlier import began with this directory; name it first"
            } else if first.is_ours && !label.is_ours {
                "the first directory is Corelane's already, and this one was not imported with it"
            } else if !first.is_ours && path.join("commitlog").exists() {
                "Corelane has served from it, and its meta.properties has been replaced"
            } else {
                continue;
            };
            return Err(refuse(path, cause));
        }
        Ok(Self {
            cluster_id: first.cluster_id,
            node_id: first.node_id,
            is_imported: first.is_ours,
        })
    }
}

impl Plan {
    /// Reads every batch, and tells `progress` of the bytes. `properties` is Kafka's settings file.
    pub async fn make(
        identity: Identity,
        directories: Vec<PathBuf>,
        properties: Option<&Path>,
        progress: &dyn Fn(u64),
    ) -> Result<Self, ImportError> {
        let warning = match properties {
            Some(file) => settings::check_file(file, identity.node_id, &directories)?,
            None => None,
        };
        let cluster = read_cluster(&directories, identity.node_id).await?;
        let mut settings = Settings::new(&cluster, identity.node_id, properties)?;
        let mut plan = Self {
            image: Image::default(),
            losses: Vec::new(),
            kept_for_ever: Vec::new(),
            warning,
            identity,
            directories,
            logs: Vec::new(),
            strays: Vec::new(),
        };
        let mut folders = Folders::read(&plan.directories, &cluster, progress).await?;
        plan.replay(&[Record::NextProducerId(cluster.next_producer_id)])?;
        plan.add_acls(&cluster)?;
        plan.add_users(&cluster)?;
        for (&id, topic) in &cluster.topics {
            let name = topic.name.parse::<TopicName>();
            let name = name.map_err(|error| refuse(&plan.directories[0], error))?;
            let found = plan.claim_logs(&mut folders, id, &name, topic)?;
            let topic = Topic {
                id,
                name,
                overrides: settings.of_topic(&cluster, &topic.name),
                partitions: Vec::new(),
            };
            plan.add_topic(topic, &found)?;
        }
        for log in folders.into_strays() {
            let path = log.path.display();
            plan.losses.push(format!(
                "{path}, which Kafka's metadata does not have; it is renamed to end in -stray"
            ));
            plan.strays.push(log.path);
        }
        plan.losses.splice(..0, settings.losses);
        plan.kept_for_ever = settings.kept_for_ever;
        plan.kept_for_ever.sort();
        Ok(plan)
    }

    pub fn size_bytes(&self) -> u64 {
        self.logs
            .iter()
            .map(|(log, ..)| log.contents.size_bytes)
            .sum()
    }

    fn replay(&mut self, records: &[Record]) -> Result<(), ImportError> {
        (self.image.replay(0, records)).map_err(|error| refuse(&self.directories[0], error))
    }

    fn add_users(&mut self, cluster: &Cluster) -> Result<(), ImportError> {
        let users = cluster.users.clone().into_iter();
        let users =
            users.map(|(name, credentials)| Record::User(User { name, credentials }.into()));
        let key = (!cluster.users.is_empty()).then(|| Record::DecoyKey(scram::random_key().into()));
        self.replay(&Vec::from_iter(users.chain(key)))
    }

    /// All or none, since the one left out might be one that denies.
    fn add_acls(&mut self, cluster: &Cluster) -> Result<(), ImportError> {
        let mut acls = Acls::default();
        for acl in cluster.acls.values() {
            controller::admit_acl(&mut acls, acl).map_err(|cause| {
                let cause = format!("the ACL {acl}: {cause}; remove it with kafka-acls");
                refuse(&self.directories[0], cause)
            })?;
        }
        self.replay(&Vec::from_iter(acls.iter().cloned().map(Record::Acl)))
    }

    /// Takes the folder of each of the topic's partitions, to be adopted.
    fn claim_logs(
        &mut self,
        folders: &mut Folders,
        topic_id: TopicId,
        topic_name: &TopicName,
        topic: &KafkaTopic,
    ) -> Result<Vec<FoundLog>, ImportError> {
        let mut found = Vec::new();
        for (&index, &(epoch, _)) in &topic.partitions {
            let name = LogName {
                topic: topic_name.clone(),
                index,
            };
            let Some((log, start_offset)) = folders.take(&name) else {
                let cause = format!(
                    "the folder of partition {name} is in none of these directories. Name all \
                     of Kafka's log.dirs or, to begin that partition empty, create the folder"
                );
                return Err(refuse(&self.directories[0], cause));
            };
            if log.topic_id.is_some_and(|claimed| claimed != topic_id) {
                let cause = "it belongs to an earlier topic of that name; start and stop Kafka \
                             once, which replaces it";
                return Err(refuse(&log.path, cause));
            }
            let mut facts = found_log(&log);
            facts.highest_epoch = facts.highest_epoch.max(Some(epoch));
            found.push(facts);
            self.note_losses(&log);
            self.logs.push((log, topic_id, start_offset));
        }
        Ok(found)
    }

    /// Adds a topic that has no partitions yet, and then adopts its logs into it.
    fn add_topic(&mut self, topic: Topic, logs: &[FoundLog]) -> Result<(), ImportError> {
        let (name, mut rng) = (topic.name.clone(), Rng::with_seed(runtime::random()));
        self.replay(&[Record::Topic(Arc::new(topic))])?;
        let decision = controller::adopt_logs(
            &self.image,
            self.identity.node_id,
            &name,
            logs,
            None,
            &mut rng,
        )
        .map_err(|cause| refuse(&self.directories[0], format!("the topic {name}: {cause}")))?;
        self.replay(&decision.records)
    }

    fn note_losses(&mut self, log: &CopiedLog) {
        let (name, contents) = (&log.name, &log.contents);
        if let Some(damage) = &contents.damage {
            self.losses.push(format!(
                "part of {name}, which is offline until `corelane verify --repair` cuts it: {damage}"
            ));
        }
    }

    /// The caller holds the directories' locks. `progress` is told of each log's bytes.
    pub async fn carry_out(self, progress: &dyn Fn(u64)) -> Result<(), ImportError> {
        let first = &self.directories[0];
        // Kafka refuses a directory with a folder that it does not know, so from here on it stays out.
        let node_id = format!("node.id={}", self.identity.node_id);
        let (config, _) = Config::load(None, &[node_id]).expect("a node id is a valid setting");
        let identity = quorum::Identity {
            incarnation: Incarnation(runtime::random()),
            cluster_id: self.identity.cluster_id,
            has_records: false,
        };
        let mut quorum = Quorum::open(first, Arc::new(config), identity).await?;
        let earlier = quorum.image();
        let outdated = earlier
            .topics()
            .filter(|topic| self.image.topic_by_id(topic.id).is_none());
        let mut records = Vec::from_iter(outdated.map(|topic| Record::RemoveTopic(topic.id)));
        records.extend(self.image.topics().cloned().map(Record::Topic));
        records.extend(earlier.acls().iter().cloned().map(Record::RemoveAcl));
        records.extend(self.image.acls().iter().cloned().map(Record::Acl));
        records.extend(earlier.users().removals());
        records.extend(self.image.users().to_records());
        records.push(Record::NextProducerId(
            self.image
                .next_producer_id()
                .max(earlier.next_producer_id()),
        ));
        quorum.commit(&records).await?;

        for path in &self.strays {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let stray = format!("{name:.200}.{:032x}-stray", runtime::random());
            disk::rename(path, &path.with_file_name(stray)).await?;
            disk::sync_folder(path.parent().unwrap_or(path)).await?;
        }
        for (log, topic_id, start_offset) in self.logs {
            let size_bytes = log.contents.size_bytes;
            log.adopt(topic_id, start_offset).await?;
            progress(size_bytes);
        }
        inspect::begin_checkpoints(&first.join("checkpoint")).await?;
        let Identity {
            cluster_id,
            node_id,
            ..
        } = self.identity;
        Ok(Directories::take_over(&self.directories, cluster_id, node_id).await?)
    }
}

async fn read_cluster(directories: &[PathBuf], node: NodeId) -> Result<Cluster, ImportError> {
    let mut folders = directories.iter().map(|path| path.join(KAFKA_METADATA));
    let Some(folder) = folders.find(|folder| folder.is_dir()) else {
        let cause = format!(
            "there is no {KAFKA_METADATA}; name all of Kafka's log.dirs, and its metadata.log.dir"
        );
        return Err(refuse(&directories[0], cause));
    };
    let cluster = Cluster::read(&folder).await?;
    let partitions = cluster
        .topics
        .values()
        .flat_map(|topic| topic.partitions.values());
    let replicas = partitions.flat_map(|(_, replicas)| replicas);
    let mut nodes = cluster
        .brokers
        .iter()
        .chain(&cluster.controllers)
        .chain(replicas);
    if let Some(other) = nodes.find(|&&other| other != node) {
        let cause = format!(
            "this is node {node} of a cluster that also has node {other}, and only a single node \
             can be taken over"
        );
        return Err(refuse(&folder, cause));
    }
    if cluster.brokers.is_empty() {
        return Err(refuse(
            &folder,
            "it is empty, or no broker has ever run with it",
        ));
    }
    Ok(cluster)
}
