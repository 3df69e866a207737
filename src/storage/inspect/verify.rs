//! Checks a node's data directories: the checkpoints, the commit logs and every partition.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::copied::{Listed, find_logs};
use super::folder::{self, LogReport};
use super::rounds::{Rounds, Step};
use crate::runtime::disk;
use crate::storage::checkpoint::{LogCheckpoints, NodeCheckpoint, ShardCheckpoint};
use crate::storage::commitlog::{self, Salt};
use crate::storage::directories::{DIRECTORIES_KEY, property};
use crate::storage::error::{Result, StorageError};
use crate::storage::layout::{self, LogName};
use crate::storage::log::Folder;
use crate::storage::log::partition_metadata::read_topic_id;
use crate::storage::places::Places;
use crate::types::{PartitionId, ShardId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Nothing that was synced has changed.
    Note,
    Damage,
}

pub struct Finding {
    pub severity: Severity,
    pub(super) path: PathBuf,
    position: u64,
    what: String,
}

pub struct Verifier {
    /// About the node's own files.
    pub findings: Vec<Finding>,
    pub logs: Vec<(LogName, PathBuf)>,
    /// What checking all the logs will read.
    pub total_bytes: u64,
    /// Why the logs must not be repaired.
    pub obstacle: Option<&'static str>,
    /// The directory that must hold the metadata, if the whole of a node that has run is named.
    pub metadata_holder: Option<PathBuf>,
    checkpoints: LogCheckpoints,
}

impl Finding {
    pub fn new(severity: Severity, path: &Path, position: u64, what: impl ToString) -> Self {
        let (path, what) = (path.to_owned(), what.to_string());
        Self {
            severity,
            path,
            position,
            what,
        }
    }

    /// Turns corruption into a finding, so that the check can go on.
    pub(super) fn unless_corrupt<T>(
        result: Result<T>,
        findings: &mut Vec<Self>,
    ) -> Result<Option<T>> {
        match result {
            Err(StorageError::Corrupt {
                path,
                position,
                cause,
            }) => {
                findings.push(Self::new(Severity::Damage, &path, position, cause));
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.severity {
            Severity::Note => "note",
            Severity::Damage => "damage",
        };
        write!(formatter, "{label}: {}", self.path.display())?;
        if self.path.is_file() {
            write!(formatter, " at byte {}", self.position)?;
        }
        write!(formatter, ": {}", self.what)
    }
}

impl Verifier {
    /// Checks the node's own files, and finds the logs. The caller holds the directories' locks.
    pub async fn open(directories: &[PathBuf]) -> Result<Self> {
        let Listed { ours, copied, .. } = find_logs(directories)?;
        let mut verifier = Self {
            findings: Vec::new(),
            logs: [ours.as_slice(), &copied].concat(),
            total_bytes: 0,
            obstacle: None,
            metadata_holder: None,
            checkpoints: LogCheckpoints::default(),
        };
        let holding = |name| directories.iter().find(|path| path.join(name).exists());
        if verifier.logs.is_empty() && holding(layout::META_PROPERTIES).is_none() {
            let cause = "it is not a data directory; name those of log.dirs";
            return Err(StorageError::unusable(&directories[0], cause));
        }
        for (_, folder) in &verifier.logs {
            let is_read = |entry: &&disk::Entry| {
                entry.name.ends_with(".log") || entry.name.ends_with(".unreplayed")
            };
            let entries = disk::list(folder).await?;
            verifier.total_bytes += entries
                .iter()
                .filter(is_read)
                .map(|entry| entry.size_bytes)
                .sum::<u64>();
        }

        let first_of_all = first_if_all_are_named(directories).await?;
        let first = first_of_all
            .or(holding(layout::PLACES))
            .or(holding(layout::CHECKPOINT));
        let places = Places::recorded(first.unwrap_or(&directories[0])).await?;
        let path = &places.checkpoint;
        match Finding::unless_corrupt(NodeCheckpoint::read(path).await, &mut verifier.findings)? {
            Some(Some(node)) => {
                verifier.checkpoints = node.logs.clone();
                if node.has_open_run() {
                    verifier.obstacle = Some(
                        "the broker did not stop cleanly, so its commit logs still hold batches; \
                         start it and stop it once",
                    );
                    verifier.commit_logs(&places.commit_log, &node).await?;
                }
                if let Some(first) = first_of_all {
                    verifier.metadata_holder = Some(first.clone());
                    verifier.missing_folders(first, &node).await?;
                }
            }
            Some(None) if ours.is_empty() => {}
            Some(None) if first_of_all.is_some() => {
                let cause = "the node's checkpoint is missing";
                verifier
                    .findings
                    .push(Finding::new(Severity::Damage, path, 0, cause));
                verifier.obstacle = Some(cause);
            }
            _ => {
                let cause = "without the node's checkpoint it is unknown what was synced; name the \
                             first of log.dirs too";
                verifier
                    .findings
                    .push(Finding::new(Severity::Note, path, 0, cause));
                verifier.obstacle = Some(cause);
            }
        }
        Ok(verifier)
    }

    /// Tells `progress` of the bytes as it reads them.
    pub async fn check(
        &self,
        (name, path): &(LogName, PathBuf),
        progress: &dyn Fn(u64),
    ) -> Result<LogReport> {
        let crashed = self.obstacle.is_some();
        folder::check(
            name.clone(),
            path.clone(),
            &self.checkpoints,
            crashed,
            progress,
        )
        .await
    }

    async fn missing_folders(&mut self, first: &Path, node: &NodeCheckpoint) -> Result<()> {
        let mut missing = BTreeSet::from_iter(self.checkpoints.0.values().map(|log| log.partition));
        for (name, path) in &self.logs {
            let topic = match Folder::read(path.clone(), name.clone()).await {
                Ok(Some(folder)) => Some(folder.topic_id),
                _ => read_topic_id(path).await?,
            };
            if let Some(topic) = topic {
                missing.remove(&PartitionId {
                    topic,
                    index: name.index,
                });
            }
        }
        // Only a clean stop leaves a checkpoint that is sure to name no deleted topic.
        let (severity, doubt) = match node.has_open_run() {
            false => (Severity::Damage, ""),
            true => (
                Severity::Note,
                ", which is damage unless the topic was deleted",
            ),
        };
        for PartitionId { topic, index } in missing {
            let what = format!(
                "the folder of partition {index} of the topic with id {topic} is missing{doubt}"
            );
            self.findings.push(Finding::new(severity, first, 0, what));
        }
        Ok(())
    }

    async fn commit_logs(&mut self, directory: &Path, node: &NodeCheckpoint) -> Result<()> {
        for (shard, &first) in (0..).map(ShardId).zip(&node.commit_log_starts) {
            let folder = layout::commit_log_folder(directory, shard);
            if !folder.is_dir() {
                self.findings
                    .push(Finding::new(Severity::Damage, &folder, 0, "it is missing"));
                continue;
            }
            let read = ShardCheckpoint::read(&folder.join(layout::CHECKPOINT)).await;
            let Some(checkpoint) = Finding::unless_corrupt(read, &mut self.findings)? else {
                continue;
            };
            let mut from = first;
            if let Some(checkpoint) = checkpoint.filter(|checkpoint| checkpoint.run == node.run) {
                from = checkpoint.replay_from;
                self.checkpoints.merge(checkpoint.logs);
            }
            let salt = Salt {
                run: node.run,
                shard,
            };
            let mut rounds = Rounds {
                salt,
                from,
                whole_to: Some(from),
            };
            let finding = |severity, position: u64, what| {
                let within = position.checked_rem(node.commit_file_bytes).unwrap_or(0);
                Finding::new(
                    severity,
                    &layout::commit_log_file(&folder, position - within),
                    within,
                    what,
                )
            };
            let mut torn_at = None;
            for (start, _) in commitlog::list_files(&folder).await? {
                rounds.walk(
                    &layout::commit_log_file(&folder, start),
                    start,
                    |step| -> Result<()> {
                        match step {
                            Step::Unreadable(position) => torn_at = Some(position),
                            Step::Lost(position) => {
                                torn_at = None;
                                let what = "a round that had been synced is missing or unreadable";
                                self.findings
                                    .push(finding(Severity::Damage, position, what));
                            }
                            Step::Round(..) | Step::Entry(..) => {}
                        }
                        Ok(())
                    },
                )?;
            }
            let torn = |position| finding(Severity::Note, position, "the last round was torn");
            self.findings.extend(torn_at.map(torn));
        }
        Ok(())
    }
}

/// The node's first directory, if by their labels none of the others is left out.
async fn first_if_all_are_named(directories: &[PathBuf]) -> Result<Option<&PathBuf>> {
    let (mut named, mut listed) = (Vec::new(), String::new());
    for path in directories {
        let file = disk::read_file(&path.join(layout::META_PROPERTIES)).await?;
        let text = String::from_utf8_lossy(file.as_deref().unwrap_or_default());
        named.extend(property::<String>(&text, "directory.id").map(|id| (id, path)));
        listed = property(&text, DIRECTORIES_KEY).unwrap_or(listed);
    }
    let find = |id| Some(named.iter().find(|(other, _)| other == id)?.1);
    let all: Option<Vec<_>> = listed.split(',').map(find).collect();
    Ok(all.map(|all| all[0]))
}
