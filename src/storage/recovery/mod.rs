//! From what the last process left to a new run, and from a run to a clean stop.
//!
//! Recovery never asks the metadata, and may itself be cut short at any point: until the node's
//! checkpoint names the new run, the old commit logs are untouched and replaying them again is
//! harmless. The work is divided into parts, one per former shard, since a commit log holds
//! entries only for the logs of its shard. Any thread may recover a part.

mod part;
mod replay;
mod unreplayed;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::part::{Part, Recovered, Report};
use super::checkpoint::{LogCheckpoints, NodeCheckpoint, RunId};
use super::commitlog::{self, Place, Salt};
use super::directories::Directories;
use super::error::{Result, StorageError};
use super::layout::{self, LogName};
use super::log::ClosedLog;
use super::store::Placement;
use crate::runtime::{self, disk};
use crate::types::{PartitionId, ShardId};

/// A recovery whose parts are being worked on.
pub struct Recovery {
    directories: Directories,
    shard_count: usize,
    scratch_folders: Vec<PathBuf>,
    recovered: Recovered,
}

/// One life of the process, from the end of recovery.
#[derive(Clone)]
pub struct Run {
    id: RunId,
    directories: Directories,
    commit_file_bytes: u64,
    commit_log_starts: Arc<[u64]>,
    scratch_folders: Arc<[PathBuf]>,
    placement: Placement,
}

impl Recovery {
    /// Finds the logs, for a run that will have `shard_count` shards.
    pub async fn begin(directories: Directories, shard_count: usize) -> Result<(Self, Vec<Part>)> {
        let checkpoint_path = directories.checkpoint();
        let checkpoint = NodeCheckpoint::read(checkpoint_path).await?;
        let (mut folders, mut scratch_folders) = (Vec::new(), Vec::new());
        for directory in directories.all() {
            for entry in disk::list(directory)
                .await?
                .iter()
                .filter(|entry| entry.is_folder)
            {
                if layout::is_scratch_folder(&entry.name) {
                    scratch_folders.push(directory.join(&entry.name));
                } else if let Some(name) = LogName::parse(&entry.name) {
                    folders.push((name, directory.join(&entry.name)));
                }
            }
        }
        folders.retain(|(_, path)| !directories.leaves_alone(path));
        folders.sort();
        if let Some([(_, first), (_, second)]) = folders.windows(2).find(|w| w[0].0 == w[1].0) {
            let cause = format!("{} is the same partition; move one away", second.display());
            return Err(StorageError::unusable(first, cause));
        }
        if let (None, Some((_, folder))) = (&checkpoint, folders.first()) {
            let cause = format!(
                "it is missing, so it is unknown what the commit logs hold for {}; restore it, or \
                 move the partitions' folders away",
                folder.display()
            );
            return Err(StorageError::unusable(checkpoint_path, cause));
        }

        let former = Arc::new(checkpoint.unwrap_or_default());
        let part_count = match former.commit_log_starts.len() {
            0 => shard_count,
            former_shard_count => former_shard_count,
        };
        let new_part = |index| {
            Part::new(
                ShardId(index as u16),
                directories.commit_logs(),
                former.clone(),
            )
        };
        let mut parts: Vec<Part> = (0..part_count).map(new_part).collect();
        for (name, path) in folders {
            let owner = LogName::owner(&name.topic, name.index, part_count);
            parts[owner.index()].add_folder(name, path);
        }
        let recovered = Recovered {
            checkpointed: former.logs.clone(),
            ..Recovered::default()
        };
        let recovery = Self {
            directories,
            shard_count,
            scratch_folders,
            recovered,
        };
        Ok((recovery, parts))
    }

    pub fn add(&mut self, part: Recovered) {
        self.recovered.logs.extend(part.logs);
        self.recovered.unclaimed.extend(part.unclaimed);
        self.recovered.checkpointed.merge(part.checkpointed);
        self.recovered.report.add(part.report);
    }

    /// The logs of the parts added so far.
    pub fn logs(&self) -> &[ClosedLog] {
        &self.recovered.logs
    }

    /// Whether `log` has been part of this node until now, and was not put back from a backup.
    pub fn has_held(&self, log: &ClosedLog) -> bool {
        log.is_empty() || self.recovered.checkpointed.0.contains_key(&log.id())
    }

    /// The partitions that a checkpoint names, and that have no folder. Only
    /// the metadata can tell whether they were deleted or are lost.
    pub fn vanished_partitions(&self) -> BTreeSet<PartitionId> {
        let present: BTreeSet<PartitionId> = self.logs().iter().map(ClosedLog::partition).collect();
        let known = self.recovered.checkpointed.0.values();
        known
            .map(|log| log.partition)
            .filter(|id| !present.contains(id))
            .collect()
    }

    /// Once every part has been added: begins the new run, and gives each of its shards its logs.
    pub async fn finish(
        mut self,
        commit_file_bytes: u64,
    ) -> Result<(Run, Vec<Vec<ClosedLog>>, Report)> {
        let Recovered {
            logs,
            unclaimed,
            report,
            ..
        } = std::mem::take(&mut self.recovered);
        if let Some(log) = logs.iter().find(|log| unclaimed.contains(&log.id())) {
            let cause = "it was renamed before its records were recovered; give it its old name";
            return Err(StorageError::unusable(log.path(), cause));
        }
        let checkpoints = LogCheckpoints(logs.iter().map(ClosedLog::checkpoint_entry).collect());
        let checkpoint = NodeCheckpoint {
            run: RunId(runtime::random()),
            commit_file_bytes,
            commit_log_starts: self.prepare_commit_logs(commit_file_bytes).await?,
            logs: checkpoints,
        };
        let path = self.directories.checkpoint();
        disk::replace_file(path, checkpoint.encode()).await?;

        let mut by_shard: Vec<Vec<ClosedLog>> = (0..self.shard_count).map(|_| Vec::new()).collect();
        for log in logs {
            let LogName { topic, index } = log.name();
            by_shard[LogName::owner(topic, *index, self.shard_count).index()].push(log);
        }
        let run = Run {
            id: checkpoint.run,
            commit_file_bytes,
            commit_log_starts: checkpoint.commit_log_starts.into(),
            scratch_folders: self.with_idle_commit_logs().await?.into(),
            placement: Placement::new(self.directories.all()),
            directories: self.directories,
        };
        Ok((run, by_shard, report))
    }

    /// Makes each shard's folder, and picks a start past its old files. They are never appended
    /// to under their old names, where a stale entry behind a hole could come back to life.
    async fn prepare_commit_logs(&self, file_bytes: u64) -> Result<Vec<u64>> {
        let parent = self.directories.commit_logs();
        disk::create_folder(parent).await?;
        let mut starts = Vec::new();
        for shard in 0..self.shard_count {
            let folder =
                layout::commit_log_folder(self.directories.commit_logs(), ShardId(shard as u16));
            disk::create_folder(&folder).await?;
            let last = commitlog::list_files(&folder).await?.pop();
            let end = last.map_or(0, |(start, size_bytes)| start + size_bytes.max(1));
            let start = end.next_multiple_of(file_bytes);
            // So that a commit log which has lost its files cannot pass for an empty one.
            disk::File::open_or_create(&layout::commit_log_file(&folder, start)).await?;
            disk::sync_folder(&folder).await?;
            starts.push(start);
        }
        disk::sync_folder(parent).await?;
        disk::sync_folder(self.directories.first()).await?;
        Ok(starts)
    }

    /// The scratch folders, and the commit logs of shards that the new run does not have.
    async fn with_idle_commit_logs(&self) -> Result<Vec<PathBuf>> {
        let parent = self.directories.commit_logs();
        let mut folders = self.scratch_folders.clone();
        for entry in disk::list(parent).await? {
            if entry
                .name
                .parse()
                .is_ok_and(|shard: usize| shard >= self.shard_count)
            {
                folders.push(parent.join(entry.name));
            }
        }
        Ok(folders)
    }
}

impl Run {
    /// Ends the run, given what every shard's store returned when it closed. The next start will
    /// read neither a commit log nor a segment.
    pub async fn finish(&self, logs: LogCheckpoints) -> Result<()> {
        let checkpoint = NodeCheckpoint {
            logs,
            ..NodeCheckpoint::default()
        };
        let path = self.directories.checkpoint();
        disk::replace_file(path, checkpoint.encode()).await?;
        self.directories.close().await
    }

    pub(super) fn placement(&self) -> Placement {
        self.placement.clone()
    }

    pub(super) fn shard_count(&self) -> usize {
        self.commit_log_starts.len()
    }

    pub(super) fn directories(&self) -> &Directories {
        &self.directories
    }

    /// A shard's commit log, and the position of its first round.
    pub(super) fn commit_log(&self, shard: ShardId) -> (Place, u64) {
        let place = Place {
            folder: layout::commit_log_folder(self.directories.commit_logs(), shard),
            salt: Salt {
                run: self.id,
                shard,
            },
            file_bytes: self.commit_file_bytes,
        };
        (place, self.commit_log_starts[shard.index()])
    }

    /// A shard's part of the folders that are left to remove.
    pub(super) fn scratch_folders(&self, shard: ShardId) -> impl Iterator<Item = &PathBuf> {
        let folders = self.scratch_folders.iter().skip(shard.index());
        folders.step_by(self.commit_log_starts.len())
    }
}
