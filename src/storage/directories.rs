//! The data directories, and the `meta.properties` by which each says whose it is.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;

use super::checkpoint::NodeCheckpoint;
use super::error::{Result, StorageError};
use super::layout::META_PROPERTIES;
use super::places::{Move, Places};
use crate::config::Config;
use crate::runtime::{self, disk};
use crate::types::{NodeId, Uuid};

/// The version of the layout as a whole.
pub(super) const VERSION: u32 = 1;
pub(super) const VERSION_KEY: &str = "corelane.version";
pub(super) const DIRECTORIES_KEY: &str = "corelane.directories";

/// All of a node's data directories, checked to belong together.
#[derive(Clone, Debug)]
pub struct Directories {
    cluster_id: Uuid,
    id: Uuid,
    paths: Arc<[PathBuf]>,
    /// Folders that are named like logs, and are none.
    others: Arc<[PathBuf]>,
    places: Arc<Places>,
    was_aborted: bool,
}

#[derive(Clone, PartialEq)]
struct Meta {
    cluster_id: Uuid,
    node_id: NodeId,
    directory_id: Uuid,
    /// The node's directories, with the one that holds the metadata first.
    all_ids: Vec<Uuid>,
}

impl Directories {
    /// Checks the existing directories at `paths`, and labels those that are new. When this
    /// returns, all that can be read in them is durable.
    pub async fn open(config: &Config) -> Result<Self> {
        let (paths, node_id) = (&config.log_dirs, config.node_id);
        let mut found = Vec::new();
        for path in paths {
            found.push(Meta::read(path).await?);
        }
        let new_id = || Uuid::generate(runtime::random);
        let stored_cluster_id = found.iter().flatten().next().map(|meta| meta.cluster_id);
        let cluster_id = config
            .cluster_id
            .or(stored_cluster_id)
            .unwrap_or_else(new_id);
        let id_of = |meta: &Option<Meta>| meta.as_ref().map_or_else(new_id, |m| m.directory_id);
        let all_ids: Vec<Uuid> = found.iter().map(id_of).collect();
        let wanted = |index: usize, listed: usize| Meta {
            cluster_id,
            node_id,
            directory_id: all_ids[index],
            all_ids: all_ids[..listed].to_vec(),
        };
        for (index, meta) in found.iter().enumerate() {
            if let Some(cause) = meta.as_ref().and_then(|m| {
                m.conflict(&wanted(index, paths.len()), config.log_dirs_abandon_missing)
            }) {
                return Err(StorageError::unusable(&paths[index], cause));
            }
        }
        let change = Move::plan(config, all_ids[0], found[0].is_none()).await?;
        if change.was_aborted {
            tracing::warn!("the last run did not stop cleanly; recovering");
            // After a kill, its last writes, cuts and renames can be seen but may not be durable.
            let directories = config.locked_directories();
            let of_checkpoint = config.checkpoint_file.as_deref().and_then(Path::parent);
            for path in directories.iter().map(AsRef::as_ref).chain(of_checkpoint) {
                disk::sync_file_system(path).await?;
            }
        }
        // Needs no sync: if a power cut takes it, that has also taken all that was unsynced.
        disk::File::open_or_create(&change.to.abort).await?;
        // A directory is listed in another only once it has its own label, so that a crash here
        // cannot make it look missing.
        for (index, meta) in found.iter_mut().enumerate().filter(|(_, m)| m.is_none()) {
            meta.insert(wanted(index, 1)).write(&paths[index]).await?;
        }
        for (index, meta) in found.iter().enumerate() {
            let wanted = wanted(index, paths.len());
            if meta.as_ref() != Some(&wanted) {
                wanted.write(&paths[index]).await?;
            }
        }
        change.make().await?;
        let checkpoint = NodeCheckpoint::read(&change.to.checkpoint).await?;
        let was_running = checkpoint.is_some_and(|it| it.has_open_run());
        Ok(Self {
            cluster_id,
            id: all_ids[0],
            paths: paths.as_slice().into(),
            others: Arc::default(),
            was_aborted: change.was_aborted || was_running,
            places: Arc::new(change.to),
        })
    }

    /// Whether no directory of `log.dirs` has a label, its `meta.properties`, yet.
    pub async fn are_new(config: &Config) -> Result<bool> {
        for path in &config.log_dirs {
            if Meta::read(path).await?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The `directory.id` of the first directory.
    pub fn id(&self) -> Uuid {
        self.id
    }

    /// Gives another program's directories new labels, the first directory last.
    pub async fn take_over(paths: &[PathBuf], cluster_id: Uuid, node_id: NodeId) -> Result<()> {
        let all_ids = Vec::from_iter(paths.iter().map(|_| Uuid::generate(runtime::random)));
        for (path, &directory_id) in paths.iter().zip(&all_ids).rev() {
            let all_ids = all_ids.clone();
            let meta = Meta {
                cluster_id,
                node_id,
                directory_id,
                all_ids,
            };
            meta.write(path).await?;
        }
        Ok(())
    }

    /// Has recovery pass over these folders.
    pub fn without(mut self, mut folders: Vec<PathBuf>) -> Self {
        folders.sort();
        self.others = folders.into();
        self
    }

    pub(super) fn leaves_alone(&self, folder: &PathBuf) -> bool {
        self.others.binary_search(folder).is_ok()
    }

    /// Records a clean stop. Everything in the directories must be durable by now.
    pub async fn close(&self) -> Result<()> {
        Ok(disk::remove(&self.places.abort).await?)
    }

    /// Whether the last run did not stop cleanly, even if a power cut has taken its abort file.
    pub fn was_aborted(&self) -> bool {
        self.was_aborted
    }

    pub fn cluster_id(&self) -> Uuid {
        self.cluster_id
    }

    /// The directory that also holds what exists once per node.
    pub fn first(&self) -> &Path {
        &self.paths[0]
    }

    /// The directory with a folder for each shard's commit log.
    pub fn commit_logs(&self) -> &Path {
        &self.places.commit_log
    }

    /// The node's checkpoint file.
    pub fn checkpoint(&self) -> &Path {
        &self.places.checkpoint
    }

    pub(super) fn all(&self) -> &[PathBuf] {
        &self.paths
    }
}

impl Meta {
    async fn read(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(META_PROPERTIES);
        let Some(file) = disk::read_file(&path).await? else {
            return Ok(None);
        };
        let text = String::from_utf8_lossy(&file);
        let invalid = |key| StorageError::corrupt(&path, 0, format!("it has no valid {key}"));
        let Some(found) = property::<u32>(&text, VERSION_KEY) else {
            let cause = format!(
                "its {META_PROPERTIES} has no {VERSION_KEY}, so it belongs to Kafka or another \
                 program; give log.dirs a directory of its own"
            );
            return Err(StorageError::unusable(directory, cause));
        };
        if found > VERSION {
            return Err(StorageError::NewerFormat {
                path,
                format: "data directory",
                found,
                supported: VERSION,
            });
        }
        let all_ids = property::<String>(&text, DIRECTORIES_KEY)
            .and_then(|ids| ids.split(',').map(|id| id.trim().parse().ok()).collect());
        Ok(Some(Self {
            cluster_id: property(&text, "cluster.id").ok_or(invalid("cluster.id"))?,
            node_id: NodeId(property(&text, "node.id").ok_or(invalid("node.id"))?),
            directory_id: property(&text, "directory.id").ok_or(invalid("directory.id"))?,
            all_ids: all_ids.ok_or(invalid(DIRECTORIES_KEY))?,
        }))
    }

    async fn write(&self, directory: &Path) -> Result<()> {
        let all_ids: Vec<String> = self.all_ids.iter().map(Uuid::to_string).collect();
        let text = format!(
            "version=1\ncluster.id={}\nnode.id={}\ndirectory.id={}\n{VERSION_KEY}={VERSION}\n\
             {DIRECTORIES_KEY}={}\n",
            self.cluster_id,
            self.node_id,
            self.directory_id,
            all_ids.join(",")
        );
        store(&directory.join(META_PROPERTIES), text.into()).await
    }

    /// Why a directory labelled `self` cannot be the one that `wanted` describes.
    fn conflict(&self, wanted: &Self, abandon_missing: bool) -> Option<String> {
        let missing = self.all_ids.iter().find(|id| !wanted.all_ids.contains(id));
        let copies = wanted.all_ids.iter().filter(|&&id| id == self.directory_id);
        Some(if self.cluster_id != wanted.cluster_id {
            format!(
                "it belongs to cluster {}, not {}; correct cluster.id or log.dirs",
                self.cluster_id, wanted.cluster_id
            )
        } else if self.node_id != wanted.node_id {
            format!(
                "it belongs to node {}, not {}; correct node.id or log.dirs",
                self.node_id, wanted.node_id
            )
        } else if copies.count() > 1 {
            "log.dirs names it twice, or names a copy of it; remove one of the two".into()
        } else if self.all_ids[0] != wanted.all_ids[0] {
            format!(
                "the directory with id {} holds this node's metadata; mount it and \
                 name it first in log.dirs",
                self.all_ids[0]
            )
        } else {
            format!(
                "the node's directory with id {} is missing; mount it and name it in log.dirs. To \
                 give up its partitions for good, start once with log.dirs.abandon.missing=true",
                missing.filter(|_| !abandon_missing)?
            )
        })
    }
}

/// Durably replaces one of the small files that say what is where.
pub(super) async fn store(path: &Path, contents: Bytes) -> Result<()> {
    Ok(disk::replace_file(path, contents).await?)
}

pub(super) fn property<T: FromStr>(text: &str, key: &str) -> Option<T> {
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    value?.trim().parse().ok()
}
