//! Logs that something else wrote: how to tell them, what they hold, and how they become ours.
//!
//! | left by Kafka                            | meaning                          | action           |
//! | ---------------------------------------- | -------------------------------- | ---------------- |
//! | `.cleaned`, and a `.swap` at or after it | an unfinished compaction         | remove           |
//! | any other `.log.swap`                    | a finished one, not yet in place | put it in place  |
//! | `.deleted`                               | on its way out                   | remove           |
//! | indexes, snapshots, leader epochs        | perhaps preallocated or stale    | remove; rebuilt  |
//! | bad bytes that end the last segment      | a torn write                     | keep aside, cut  |
//! | a last segment that is a link            | shared with the original         | copy it          |
//! | any other bad bytes                      | damage                           | leave for repair |

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::repair::keep_aside;
use super::scan::{Found, Scanner};
use crate::record::BatchHeader;
use crate::runtime;
use crate::runtime::disk::{self, DiskError};
use crate::storage::checkpoint::NodeCheckpoint;
use crate::storage::error::Result;
use crate::storage::layout::{self, LogName, SEGMENT};
use crate::storage::log::Folder;
use crate::storage::log::partition_metadata::{self, read_topic_id};
use crate::types::{LeaderEpoch, Offset, ProducerId, TopicId};

const KAFKA_METADATA_TOPIC: &str = "__cluster_metadata";
/// Is in a folder while a start adopts it.
const ADOPTION_MARK: &str = "adopting";

/// The folders that are named like logs, each kind in the order of their names.
#[derive(Default)]
pub struct Listed {
    /// With a `replica` file.
    pub ours: Vec<(LogName, PathBuf)>,
    /// Without one, but with a segment.
    pub copied: Vec<(LogName, PathBuf)>,
    /// With neither, or Kafka's metadata log.
    pub left_alone: Vec<(LogName, PathBuf)>,
}

/// A folder that has been read, and not changed.
pub struct CopiedLog {
    pub name: LogName,
    pub path: PathBuf,
    /// As `partition.metadata` has it.
    pub topic_id: Option<TopicId>,
    pub contents: Contents,
    /// The file that counts for each base offset.
    segments: BTreeMap<Offset, PathBuf>,
    /// In an order that is safe to remove them in.
    leftovers: Vec<PathBuf>,
    /// What to cut from the last segment, and whether it is more than zeros.
    torn: Option<(Range<u64>, bool)>,
    must_seal: bool,
}

#[derive(Default)]
pub struct Contents {
    pub offsets: Range<Offset>,
    pub size_bytes: u64,
    pub highest_epoch: Option<LeaderEpoch>,
    pub highest_producer: Option<ProducerId>,
    /// The records of each producer's unfinished transaction.
    pub open_transactions: BTreeMap<ProducerId, u64>,
    /// The first reason why the partition will be offline.
    pub damage: Option<String>,
}

/// Costs one `stat` for each log of ours.
pub fn find_logs(directories: &[PathBuf]) -> Result<Listed> {
    let mut listed = Listed::default();
    for directory in directories {
        for name in names(directory)? {
            let (path, Some(name)) = (directory.join(&name), LogName::parse(&name)) else {
                continue;
            };
            let is_segment = |name: &String| {
                matches!(
                    layout::parse_offset_file(name),
                    Some((_, SEGMENT | "log.swap"))
                )
            };
            let kind = if path.join(layout::REPLICA).exists() {
                &mut listed.ours
            } else if !path.is_dir() {
                continue;
            } else if name.topic.as_str() != KAFKA_METADATA_TOPIC
                && names(&path)?.iter().any(is_segment)
            {
                &mut listed.copied
            } else {
                &mut listed.left_alone
            };
            kind.push((name, path));
        }
    }
    for kind in [&mut listed.ours, &mut listed.copied, &mut listed.left_alone] {
        kind.sort();
    }
    Ok(listed)
}

fn names(folder: &Path) -> Result<Vec<String>> {
    let name = |entry: std::io::Result<fs::DirEntry>| {
        Ok(entry?.file_name().to_string_lossy().into_owned())
    };
    let names = fs::read_dir(folder).and_then(|entries| entries.map(name).collect());
    Ok(names.map_err(DiskError::during("list", folder))?)
}

/// By the node's checkpoint at `path`; `None` if there has been no run.
pub async fn last_run_crashed(path: &Path) -> Result<Option<bool>> {
    let checkpoint = NodeCheckpoint::read(path).await?;
    Ok(checkpoint.map(|checkpoint| checkpoint.has_open_run()))
}

/// Gives a store that has never run the checkpoint without which a start refuses its logs.
pub async fn begin_checkpoints(path: &Path) -> Result<()> {
    Ok(disk::replace_file(path, NodeCheckpoint::default().encode()).await?)
}

/// Whether loading a log can make this file again.
pub fn is_derived(name: &str) -> bool {
    let is_kind = |kind| {
        [layout::SNAPSHOT, layout::TAG_INDEX, layout::KEY_INDEX].contains(&kind)
            || layout::INDEXES.contains(&kind)
    };
    name == layout::LEADER_EPOCHS
        || layout::parse_offset_file(name).is_some_and(|file| is_kind(file.1))
}

pub async fn remove_derived(folder: &Path) -> Result<()> {
    for name in names(folder)?.iter().filter(|name| is_derived(name)) {
        disk::remove(&folder.join(name)).await?;
    }
    Ok(())
}

impl CopiedLog {
    /// Reads every batch, and tells `progress` of the bytes.
    pub async fn read(name: LogName, path: PathBuf, progress: &dyn Fn(u64)) -> Result<Self> {
        let mut log = Self {
            topic_id: read_topic_id(&path).await?,
            contents: Contents::default(),
            segments: BTreeMap::new(),
            leftovers: Vec::new(),
            torn: None,
            must_seal: false,
            name,
            path,
        };
        log.choose_segments()?;
        let segments = Vec::from_iter(log.segments.clone());
        log.contents.offsets.start = segments.first().map_or(Offset(0), |first| first.0);
        for (index, (base, path)) in segments.iter().enumerate() {
            log.scan(
                path,
                *base,
                segments.get(index + 1).map(|next| next.0),
                progress,
            )?;
        }
        Ok(log)
    }

    fn choose_segments(&mut self) -> Result<()> {
        let mut names = names(&self.path)?;
        names.sort();
        let files = Vec::from_iter(names.iter().filter_map(|name| {
            let (base, kind) = layout::parse_offset_file(name)?;
            Some((base, kind, self.path.join(name)))
        }));
        let ending = |suffix| files.iter().filter(move |file| file.1.ends_with(suffix));
        let segments = files.iter().filter(|file| file.1 == SEGMENT);
        self.segments = segments.map(|file| (file.0, file.2.clone())).collect();
        let unfinished_from = ending(".cleaned").next().map(|file| file.0);
        for (base, kind, path) in ending(".swap") {
            let has_original = self.segments.range(..=base).next().is_some();
            if *kind != "log.swap"
                || has_original && unfinished_from.is_some_and(|from| from <= *base)
            {
                self.leftovers.push(path.clone());
                continue;
            }
            let (mut scanner, mut end) = (Scanner::open(path, *base, None)?, *base);
            let mut is_sound = true;
            while let Some((_, found)) = scanner.advance()? {
                match found {
                    Found::Batch(header, _) => end = header.next_offset(),
                    _ => is_sound = false,
                }
            }
            // Kafka removes the originals in order, so with the first they are all still there.
            if !is_sound && self.segments.contains_key(base) {
                self.leftovers.push(path.clone());
                continue;
            }
            // The rename replaces the one at `base` itself.
            let replaced = self
                .segments
                .extract_if(*base..end, |other, _| other != base);
            self.leftovers.extend(replaced.map(|(_, path)| path));
            self.segments.insert(*base, path.clone());
        }
        let rest = ending(".cleaned").chain(ending(".deleted"));
        self.leftovers.extend(rest.map(|file| file.2.clone()));
        Ok(())
    }

    fn scan(
        &mut self,
        path: &Path,
        base: Offset,
        next: Option<Offset>,
        progress: &dyn Fn(u64),
    ) -> Result<()> {
        let mut scanner = Scanner::open(path, base, next)?;
        let (contents, size_bytes) = (&mut self.contents, scanner.size_bytes());
        contents.offsets.end = base;
        contents.size_bytes += size_bytes;
        while let Some((bytes, found)) = scanner.advance()? {
            progress(bytes.end - bytes.start);
            match found {
                Found::Batch(header, _) => contents.add(header),
                Found::Zeros | Found::Damage(_) if next.is_none() && bytes.end == size_bytes => {
                    self.torn = Some((bytes, matches!(found, Found::Damage(_))));
                }
                _ => {
                    let (file, cause) = (path.display(), found.fault().unwrap_or_default());
                    contents
                        .damage
                        .get_or_insert(format!("at byte {} of {file}, {cause}", bytes.start));
                    self.must_seal |= next.is_none();
                    if let Found::OldFormat(end) = found {
                        contents.offsets.end = end;
                    }
                }
            }
        }
        Ok(())
    }

    /// Notes durably that the metadata may come to know this folder before it has a `replica` file.
    pub async fn mark(&self) -> Result<()> {
        disk::write_synced(&self.path.join(ADOPTION_MARK), 0, Bytes::new()).await?;
        Ok(disk::sync_folder(&self.path).await?)
    }

    /// The topic that an unmarked folder says it belongs to.
    pub async fn claimed_topic(folder: &Path) -> Result<Option<TopicId>> {
        match folder.join(ADOPTION_MARK).exists() {
            true => Ok(None),
            false => read_topic_id(folder).await,
        }
    }

    /// Makes the folder durably a log of the topic, without the records before `start_offset`.
    /// After a crash, the folder can be read and adopted again.
    pub async fn adopt(self, topic_id: TopicId, start_offset: Offset) -> Result<()> {
        let folder = &self.path;
        remove_derived(folder).await?;
        // What is left decides what the rest means, so no removal may overtake another.
        for path in &self.leftovers {
            disk::remove(path).await?;
            disk::sync_folder(folder).await?;
        }
        let segment = |base| layout::offset_file(folder, base, SEGMENT);
        for (&base, path) in &self.segments {
            if *path != segment(base) {
                disk::rename(path, &segment(base)).await?;
            }
        }
        if let Some(&last) = self.segments.keys().last() {
            // The next attempt removes a file of this name, should a crash leave it.
            let (path, copy) = (
                segment(last),
                layout::offset_file(folder, last, "copy.deleted"),
            );
            runtime::offload(move || {
                unshare(&path, &copy).map_err(DiskError::during("copy", &path))
            })
            .await?;
        }
        if let (Some((bytes, is_kept)), Some(&last)) = (&self.torn, self.segments.keys().last()) {
            if *is_kept {
                let copy = keep_aside(&segment(last), bytes.clone())?;
                disk::sync_folder(folder).await?;
                tracing::warn!("moved a torn write to {}", copy.display());
            }
            disk::truncate(&segment(last), bytes.start).await?;
        }
        // An empty last segment fixes the end offset, and no damage before it can pass for a tear.
        let Range { start, end } = self.contents.offsets;
        if self.must_seal || start_offset > end {
            disk::write_synced(&segment(end.max(start_offset)), 0, Bytes::new()).await?;
        }
        // Neither a copy nor Kafka syncs what it writes.
        for name in names(folder)?.iter().filter(|name| name.ends_with(".log")) {
            let path = folder.join(name);
            let sync = move || {
                let synced = fs::File::open(&path).and_then(|file| file.sync_data());
                synced.map_err(DiskError::during("sync", &path))
            };
            runtime::offload(sync).await?;
        }
        if self.topic_id != Some(topic_id) {
            let text = partition_metadata::encode(topic_id);
            disk::replace_file(&folder.join(layout::PARTITION_METADATA), text).await?;
        }
        disk::sync_folder(folder).await?;
        disk::sync_folder(folder.parent().unwrap_or(folder)).await?;
        Folder::adopt(
            folder.clone(),
            self.name,
            topic_id,
            start_offset.max(start),
            false,
        )
        .await?;
        Ok(disk::remove_if_present(&folder.join(ADOPTION_MARK)).await?)
    }
}

/// Replaces a link by a file of its own, so that appends and cuts never reach the original.
fn unshare(path: &Path, copy: &Path) -> std::io::Result<()> {
    let found = fs::symlink_metadata(path)?;
    if !found.is_symlink() && found.nlink() == 1 {
        return Ok(());
    }
    let (mut original, mut file) = (fs::File::open(path)?, fs::File::create_new(copy)?);
    std::io::copy(&mut original, &mut file)?;
    file.set_modified(original.metadata()?.modified()?)?;
    file.sync_all()?;
    fs::rename(copy, path)
}

impl Contents {
    fn add(&mut self, header: BatchHeader<'_>) {
        let producer = header.producer_id();
        self.offsets.end = header.next_offset();
        self.highest_epoch = self.highest_epoch.max(Some(header.leader_epoch()));
        self.highest_producer = self.highest_producer.max(Some(producer));
        if header.is_control() {
            self.open_transactions.remove(&producer);
        } else if header.is_transactional() && header.record_count() > 0 {
            *self.open_transactions.entry(producer).or_default() += header.record_count() as u64;
        }
    }
}
