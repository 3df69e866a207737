//! Where the commit logs, the node's checkpoint and the abort file are, and how they move.
//!
//! Each can be put outside the first data directory. That directory then records where the last
//! run had them, so that a start can tell a setting that changed from a disk that is missing.
//!
//! A commit log outside has a label, whose id changes at every start. So of a data directory and
//! its copies, only the one that ran last can use it.

use std::path::{Path, PathBuf};

use super::checkpoint::NodeCheckpoint;
use super::directories::{VERSION, VERSION_KEY, property, store};
use super::error::{Result, StorageError};
use super::layout::{self, ABORT, CHECKPOINT, COMMIT_LOG, META_PROPERTIES, PLACES};
use crate::config::Config;
use crate::runtime::{self, disk};
use crate::types::{ShardId, Uuid};

const OWNER_KEY: &str = "corelane.commitlog.of";
const ID_KEY: &str = "corelane.commitlog.id";
const NEXT_ID_KEY: &str = "corelane.commitlog.next.id";

#[derive(Clone, Debug, PartialEq)]
pub struct Places {
    /// Holds a folder for each shard.
    pub commit_log: PathBuf,
    pub checkpoint: PathBuf,
    pub abort: PathBuf,
    /// What the commit log's label says. It has one only if a setting names its directory.
    commit_log_id: Option<Uuid>,
    /// What the label says instead, if a start was cut short after changing it.
    next_id: Option<Uuid>,
}

/// The way from the last run's places to this run's. It has been checked, and can be cut short
/// and taken again at any point.
pub(super) struct Move {
    first: PathBuf,
    /// The id of the first directory.
    owner: Uuid,
    from: Places,
    pub to: Places,
    /// The id in the label that is in the new commit log directory now.
    found_id: Option<Uuid>,
    /// How many shards' commit logs are given up.
    abandoned: usize,
    pub was_aborted: bool,
}

impl Places {
    /// Where the last run had them, given the first data directory.
    pub async fn recorded(first: &Path) -> Result<Self> {
        let file = disk::read_file(&first.join(PLACES)).await?;
        let text = String::from_utf8_lossy(file.as_deref().unwrap_or_default());
        let path = |name: &str| first.join(property(&text, name).unwrap_or(name.to_owned()));
        Ok(Self {
            commit_log: path(COMMIT_LOG),
            checkpoint: path(CHECKPOINT),
            abort: path(ABORT),
            commit_log_id: property(&text, ID_KEY),
            next_id: property(&text, NEXT_ID_KEY),
        })
    }

    fn accepts(&self, label: Option<Uuid>) -> bool {
        label.is_some() && [self.commit_log_id, self.next_id].contains(&label)
    }

    /// Paths within `first` are relative, so that a copy of it never points into the original.
    async fn record(&self, first: &Path) -> Result<()> {
        let line = |name: &str, path: &Path| {
            let path = path.strip_prefix(first).unwrap_or(path);
            format!("{name}={}\n", path.display())
        };
        let mut text = line(COMMIT_LOG, &self.commit_log)
            + &line(CHECKPOINT, &self.checkpoint)
            + &line(ABORT, &self.abort);
        text.extend(self.commit_log_id.map(|id| format!("{ID_KEY}={id}\n")));
        text.extend(self.next_id.map(|id| format!("{NEXT_ID_KEY}={id}\n")));
        store(&first.join(PLACES), text.into()).await
    }
}

impl Move {
    /// Changes nothing. `owner` is the id of the first directory, which `is_new` if it has no
    /// label yet.
    pub async fn plan(config: &Config, owner: Uuid, is_new: bool) -> Result<Self> {
        let first = config.log_dirs[0].clone();
        let path = |given: &Option<PathBuf>, name| given.clone().unwrap_or(first.join(name));
        let from = Places::recorded(&first).await?;
        let to = Places {
            commit_log: path(&config.commitlog_dir, COMMIT_LOG),
            checkpoint: path(&config.checkpoint_file, CHECKPOINT),
            abort: path(&config.abort_file, ABORT),
            commit_log_id: None,
            next_id: None,
        };
        let mut this = Self {
            found_id: read_label(&to.commit_log, owner).await?,
            was_aborted: check_abort_files(&from, &to).await?,
            abandoned: 0,
            first,
            owner,
            from,
            to,
        };
        this.check_checkpoint(is_new).await?;
        this.plan_commit_log(config).await?;
        Ok(this)
    }

    /// The first directory must have its label.
    pub async fn make(&self) -> Result<()> {
        let Self { from, to, .. } = self;
        if from.checkpoint != to.checkpoint
            && let Some(checkpoint) = disk::read_file(&from.checkpoint).await?
        {
            store(&to.checkpoint, checkpoint).await?;
        }
        for shard in 0..self.abandoned {
            disk::create_folder(&to.commit_log).await?;
            let folder = layout::commit_log_folder(&to.commit_log, ShardId(shard as u16));
            disk::create_folder(&folder).await?;
        }
        if let Some(id) = to.commit_log_id {
            // Announced first, so that a crash leaves a label that is accepted either way.
            if from.accepts(self.found_id) {
                let between = Places {
                    commit_log_id: self.found_id,
                    next_id: Some(id),
                    ..from.clone()
                };
                between.record(&self.first).await?;
            }
            let owner = self.owner;
            let label = format!("{VERSION_KEY}={VERSION}\n{OWNER_KEY}={owner}\n{ID_KEY}={id}\n");
            store(&to.commit_log.join(META_PROPERTIES), label.into()).await?;
        }
        if from != to {
            to.record(&self.first).await?;
        }
        // What lies outside may still be in use by the directory that this one is a copy of.
        for (old, new) in [(&from.checkpoint, &to.checkpoint), (&from.abort, &to.abort)] {
            if old != new && old.starts_with(&self.first) && disk::read_file(old).await?.is_some() {
                disk::remove(old).await?;
            }
        }
        Ok(())
    }

    /// Makes sure that the checkpoint replaces no other file.
    async fn check_checkpoint(&self, is_new: bool) -> Result<()> {
        let (old, new) = (&self.from.checkpoint, &self.to.checkpoint);
        if old == new {
            return Ok(());
        }
        let is_taken = match (disk::read_file(old).await?, disk::read_file(new).await?) {
            (_, None) => false,
            (None, Some(_)) => is_new,
            (Some(ours), Some(found)) => ours != found,
        };
        let cause =
            "it is not this node's current checkpoint; remove it, or change storeCheckpoint";
        match is_taken {
            true => Err(StorageError::unusable(new, cause)),
            false => Ok(()),
        }
    }

    async fn plan_commit_log(&mut self, config: &Config) -> Result<()> {
        let (old, new) = (&self.from.commit_log, &self.to.commit_log);
        let is_the_same = match self.from.commit_log_id {
            Some(_) => self.from.accepts(self.found_id),
            None => old == new,
        };
        let shards_to_replay = match is_the_same && old == new {
            true => None,
            false => Some(self.shards_to_replay().await?),
        };
        match shards_to_replay {
            None => {}
            Some(_) if is_the_same => {}
            Some(0) if old != new => {}
            Some(shards) if config.log_dirs_abandon_missing => {
                tracing::warn!("giving up the commit log that was in {}", old.display());
                self.abandoned = shards;
            }
            Some(_) if old == new && self.found_id.is_some() => {
                let cause = format!(
                    "this node's commit log is missing from it: it was last used with another copy \
                     of {}, whose acknowledged records it may hold. Start that copy or, if this \
                     one stopped cleanly, give it an empty commitlog.dir of its own",
                    self.first.display()
                );
                return Err(StorageError::unusable(new, cause));
            }
            Some(0) => {
                let cause = "this node's commit log is missing from it; mount its disk. It held \
                             nothing that is needed, so to begin a new one here, start once with \
                             log.dirs.abandon.missing=true";
                return Err(StorageError::unusable(new, cause));
            }
            Some(_) => {
                let cause = format!(
                    "this node's commit log is missing from it, and the last run did not stop \
                     cleanly. Mount the one that was in {} and name it in commitlog.dir; it can \
                     move after a clean stop. To give up the acknowledged records in it, start \
                     once with log.dirs.abandon.missing=true",
                    old.display()
                );
                return Err(StorageError::unusable(new, cause));
            }
        }
        // With a new id, the directory that is left behind can never pass for the current one.
        let id = || Uuid::generate(runtime::random);
        self.to.commit_log_id = config.commitlog_dir.is_some().then(id);
        Ok(())
    }

    /// The abort file cannot tell: a power cut may have taken it.
    async fn shards_to_replay(&self) -> Result<usize> {
        for path in [&self.from.checkpoint, &self.to.checkpoint] {
            if let Some(checkpoint) = NodeCheckpoint::read(path).await? {
                return Ok(checkpoint.commit_log_starts.len());
            }
        }
        Ok(0)
    }
}

/// The id of the commit log in `directory`, if it has a label.
async fn read_label(directory: &Path, owner: Uuid) -> Result<Option<Uuid>> {
    let Some(file) = disk::read_file(&directory.join(META_PROPERTIES)).await? else {
        return Ok(None);
    };
    let text = String::from_utf8_lossy(&file);
    let cause = match (property::<Uuid>(&text, OWNER_KEY), property(&text, ID_KEY)) {
        (Some(found), Some(id)) if found == owner => return Ok(Some(id)),
        (Some(found), Some(_)) => format!(
            "it holds the commit log of another node, whose first data directory has the id \
             {found}; correct commitlog.dir or log.dirs"
        ),
        _ => "it is not labelled as a commit log; give commitlog.dir a directory of its own".into(),
    };
    Err(StorageError::unusable(directory, cause))
}

/// Whether there is an abort file. Ours is empty, and a clean stop must remove no other file.
async fn check_abort_files(from: &Places, to: &Places) -> Result<bool> {
    let found = disk::read_file(&to.abort).await?;
    if to.abort == to.checkpoint || found.as_ref().is_some_and(|file| !file.is_empty()) {
        let cause = "it is in use for something else; change abortFile";
        return Err(StorageError::unusable(&to.abort, cause));
    }
    Ok(found.is_some() || from.abort != to.abort && disk::read_file(&from.abort).await?.is_some())
}
