//! Rebuilds a log's state from its folder.
//!
//! | found                                                 | meaning    | action                  |
//! | ----------------------------------------------------- | ---------- | ----------------------- |
//! | an index is missing, or not what was saved            | harmless   | rebuild it              |
//! | the snapshot or the epochs are missing or unreadable  | harmless   | rescan from the start   |
//! | a transaction index is missing, or not what was saved | harmless   | rescan from the start   |
//! | an index of tags or keys reaches past the log's end   | stale      | trim it, durably        |
//! | bad bytes in the last segment, past the checkpoint    | torn write | cut them at next write  |
//! | bad bytes below the checkpoint, or in an earlier one  | corruption | report, cut nothing     |
//! | the segments end before the checkpoint, or have a gap | corruption | report, cut nothing     |

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use super::aborts::{self, AbortIndex, Aborts, IndexState};
use super::derived::Saved;
use super::epochs::Epochs;
use super::hashed::{self, Kind};
use super::index::{Entries, Indexes};
use super::producers::Producers;
use super::scan::Scan;
use super::state::{LogState, Segment};
use super::writer::ActiveFile;
use super::{ClosedLog, Folder, Mark, Policy, RescanPoint, compaction, cut, reindex};
use crate::runtime::disk::{self, BLOCK_BYTES, File};
use crate::runtime::{self, time};
use crate::storage::checkpoint::LogCheckpoint;
use crate::storage::error::{Result, StorageError};
use crate::storage::layout::{
    self, ABORT_INDEX, ABORT_SUM, OFFSET_INDEX, SEGMENT, SNAPSHOT, TIME_INDEX, UNREPLAYED,
};
use crate::types::{MIB, Offset};

const SCAN_BYTES: usize = 2 * MIB;
/// A long rescan writes out its aborted transactions this often, so that they do not fill memory.
const SPILL_INTERVAL_BYTES: u64 = 16 * MIB as u64;

/// What loading found and did.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub rescanned_bytes: u64,
    pub torn_bytes: u64,
    /// The derived files were not what the checkpoint promised.
    pub rebuilt: bool,
    /// The offsets that name files of batches which an earlier recovery could not replay.
    pub unreplayed: Vec<Offset>,
}

/// Why a log is loaded, which decides what can be assumed of its files.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Start,
    /// A start, for a folder that another program or a repair has written.
    Adoption,
    /// While the shard serves, so what can be read need not be durable.
    Cut,
}

/// The sizes of the folder's files that are named by an offset.
struct Listing(BTreeMap<(&'static str, Offset), u64>);

struct Loader<'a> {
    folder: &'a Folder,
    listing: Listing,
    findings: Findings,
}

/// All that can be read in the folder must be durable. A log has no `checkpoint` if it was created
/// or adopted just now.
pub async fn load(
    folder: &Folder,
    checkpoint: Option<LogCheckpoint>,
) -> Result<(ClosedLog, Findings)> {
    cut::finish(folder, drop).await?;
    let is_foreign = checkpoint.is_none() && folder.replica.get().contiguous_from > Offset(0);
    let listing = Listing::tidy(folder, is_foreign).await?;
    let origin = if is_foreign {
        Origin::Adoption
    } else {
        Origin::Start
    };
    load_listed(folder, listing, checkpoint.unwrap_or_default(), origin).await
}

/// For a log that has just been cut. Its folder's garbage is left to be purged gently.
pub async fn reload(folder: &Folder, checkpoint: LogCheckpoint) -> Result<ClosedLog> {
    let listing = Listing::of(&disk::list(&folder.path).await?);
    Ok(load_listed(folder, listing, checkpoint, Origin::Cut)
        .await?
        .0)
}

async fn load_listed(
    folder: &Folder,
    listing: Listing,
    mut checkpoint: LogCheckpoint,
    origin: Origin,
) -> Result<(ClosedLog, Findings)> {
    let contiguous_from = folder.replica.get().contiguous_from;
    let mut loader = Loader {
        listing,
        findings: Findings::default(),
        folder,
    };
    let mut state = match loader.restore(checkpoint.rescan).await? {
        Some(state) => state,
        None => {
            // Only a checkpoint lets retention move the first segment.
            let may_have_moved =
                checkpoint.rescan.mark.segment > Offset(0) || contiguous_from > Offset(0);
            let first = loader
                .listing
                .of_kind(SEGMENT)
                .next()
                .filter(|_| may_have_moved);
            LogState::empty(first.map_or(Offset(0), |(base, _)| base))
        }
    };
    checkpoint.rescan = state.rescan_point();
    if checkpoint.fallback.mark > checkpoint.rescan.mark {
        checkpoint.fallback = checkpoint.rescan;
    }
    if checkpoint.high_watermark < state.end_offset {
        (state.producers.stability).assume_open(checkpoint.stable_offset, state.end_offset);
    }
    let derived = Saved {
        snapshots: loader.listing.offsets_of(SNAPSHOT),
        epoch_count: state.epochs.count(),
    };
    let active_file = loader
        .rescan(&mut state, checkpoint.durable, origin == Origin::Adoption)
        .await?;
    if state.end_offset < checkpoint.durable.offset {
        return Err(ends_early(
            &folder.path,
            state.end(),
            checkpoint.durable.offset,
        ));
    }
    loader.findings.unreplayed = loader.listing.offsets_of(UNREPLAYED);
    let log = ClosedLog {
        folder: folder.clone(),
        hashed: loader.hash_indexes(&state, origin).await?,
        state,
        active_file,
        checkpoint,
        derived,
        is_offline: false,
        has_lost_records: folder.replica.get().has_lost_records,
    };
    Ok((log, loader.findings))
}

pub fn ends_early(folder: &Path, end: Mark, synced: Offset) -> StorageError {
    let cause = format!(
        "the log ends at offset {}, and was synced up to {synced}",
        end.offset
    );
    StorageError::corrupt(
        &layout::offset_file(folder, end.segment, SEGMENT),
        end.position,
        cause,
    )
}

impl Loader<'_> {
    /// The state as of `point`, from the derived files; `None` if the whole log must be read.
    async fn restore(&mut self, point: RescanPoint) -> Result<Option<LogState>> {
        let (path, mark) = (&self.folder.path, point.mark);
        if mark.offset == Offset(0) {
            return Ok(None);
        }
        let producers = match point.has_snapshot {
            false => Some(Producers::default()),
            true => self
                .read(SNAPSHOT, mark.offset)
                .await?
                .and_then(|file| Producers::decode(&file)),
        };
        let epochs = disk::read_file(&path.join(layout::LEADER_EPOCHS)).await?;
        let epochs = epochs.and_then(|file| Epochs::decode(&file, mark.offset));
        let first = self.listing.of_kind(SEGMENT).next().map(|(base, _)| base);
        // A log that has nothing before the point needs no epochs, and has no file of them.
        let is_bare = mark.position == 0 && first == Some(mark.segment);
        let epochs = epochs.or_else(|| is_bare.then(Epochs::default));
        let has_segment = self
            .listing
            .size_of(SEGMENT, mark.segment)
            .is_some_and(|size| size >= mark.position);
        let aborts = self.aborts(point).await?;
        let (Some(producers), Some(aborts), Some(epochs), true) =
            (producers, aborts, epochs, has_segment)
        else {
            tracing::warn!(
                "reading all of {} to rebuild its producer state",
                path.display()
            );
            self.findings.rebuilt = true;
            return Ok(None);
        };
        let mut segments = Vec::new();
        for (base, size_bytes) in Vec::from_iter(self.listing.of_kind(SEGMENT)) {
            if base < mark.segment {
                segments.push(self.sealed_segment(base, size_bytes).await?);
            }
        }
        segments.push(self.active_segment(point).await?);
        Ok(Some(LogState {
            is_searchable_by_time: false,
            segments,
            end_offset: mark.offset,
            producers,
            aborts,
            epochs,
        }))
    }

    /// The files that index tags and keys, of which none then tells of offsets past the log's end.
    async fn hash_indexes(&self, state: &LogState, origin: Origin) -> Result<Vec<hashed::Name>> {
        let (active, mut names) = (state.active().base, Vec::new());
        for kind in Kind::ALL {
            let bases = self.listing.offsets_of(kind.extension());
            names.extend(bases.into_iter().map(|base| (base, kind)));
            if let Some(size_bytes) = self.listing.size_of(kind.extension(), active) {
                // Only at a start is all that can be read sure to be durable.
                let size_bytes = Some(size_bytes).filter(|_| origin != Origin::Cut);
                let offsets = active..state.end_offset;
                hashed::files::trim(&self.folder.path, kind, offsets, size_bytes).await?;
            }
        }
        Ok(names)
    }

    /// `None` if a file is missing, or the active segment's is wrong. The others are not read.
    async fn aborts(&self, point: RescanPoint) -> Result<Option<Aborts>> {
        let (active, mut indexes) = (point.mark.segment, BTreeMap::new());
        let size_of = |kind, base| self.listing.size_of(kind, base);
        for (base, size_bytes) in self.listing.of_kind(SEGMENT).filter(|it| it.0 < active) {
            let entries = match (size_of(ABORT_INDEX, base), size_of(ABORT_SUM, base)) {
                (Some(index_bytes), Some(_)) => Entries::of_sealed(index_bytes),
                // They may have gone together with the other indexes.
                (None, None) if self.has_lost_markers(base, size_bytes).await? => None,
                (None, None) => continue,
                _ => None,
            };
            let Some(entries) = entries else {
                return Ok(None);
            };
            let state = IndexState::Unchecked;
            indexes.insert(base, AbortIndex { entries, state });
        }
        let saved = point.abort_entries;
        if !aborts::file::begins_with(&self.folder.path, active, saved).await? {
            return Ok(None);
        }
        if let Some(index_bytes) = size_of(ABORT_INDEX, active) {
            let is_exact = index_bytes == saved.count * aborts::file::ENTRY_BYTES as u64;
            indexes.entry(active).or_default().entries = Entries::of_saved(saved, is_exact);
        }
        Ok(Some(Aborts::saved_before(point.mark.offset, indexes)))
    }

    /// Whether the segment has markers, and no index at all.
    async fn has_lost_markers(&self, base: Offset, size_bytes: u64) -> Result<bool> {
        let path = layout::offset_file(&self.folder.path, base, SEGMENT);
        Ok(self.listing.size_of(OFFSET_INDEX, base).is_none()
            && (reindex::scan(self.folder, &path, base, size_bytes).await?).has_markers)
    }

    async fn spill(&self, aborts: &mut Aborts) -> Result<()> {
        for (&base, index) in &mut aborts.indexes {
            if let Some(addition) = index.entries.addition() {
                let path = layout::offset_file(&self.folder.path, base, ABORT_INDEX);
                aborts::file::write(&path, addition.position, addition.bytes.clone()).await?;
                index.entries.mark_saved(&addition);
            }
        }
        Ok(())
    }

    /// Its indexes are not read; what they say is checked when it is used.
    async fn sealed_segment(&mut self, base: Offset, size_bytes: u64) -> Result<Segment> {
        let offsets = self
            .listing
            .size_of(OFFSET_INDEX, base)
            .and_then(Entries::of_sealed);
        let times = self
            .listing
            .size_of(TIME_INDEX, base)
            .and_then(Entries::of_sealed);
        let (Some(offsets), Some(times)) = (offsets, times) else {
            return self.rebuild(base, size_bytes).await;
        };
        let indexes = Indexes {
            offsets,
            times,
            ..Indexes::default()
        };
        Ok(Segment {
            is_timed: false,
            ..Segment::new(base, size_bytes, indexes)
        })
    }

    async fn active_segment(&mut self, point: RescanPoint) -> Result<Segment> {
        let Mark {
            segment: base,
            position,
            ..
        } = point.mark;
        let offsets =
            Entries::of_active(point.offset_entries, self.read(OFFSET_INDEX, base).await?);
        let times = Entries::of_active(point.time_entries, self.read(TIME_INDEX, base).await?);
        let (Some(offsets), Some(times)) = (offsets, times) else {
            let mut segment = self.rebuild(base, position).await?;
            segment.indexes.progress.first_timestamp = point.progress.first_timestamp;
            return Ok(segment);
        };
        Ok(Segment::new(
            base,
            position,
            Indexes {
                offsets,
                times,
                progress: point.progress,
                ..Indexes::default()
            },
        ))
    }

    async fn rebuild(&mut self, base: Offset, size_bytes: u64) -> Result<Segment> {
        self.findings.rebuilt = true;
        Ok(Segment::new(
            base,
            size_bytes,
            reindex::rebuild(self.folder, base, size_bytes).await?,
        ))
    }

    async fn read(&self, kind: &'static str, offset: Offset) -> Result<Option<bytes::Bytes>> {
        Ok(match self.listing.size_of(kind, offset) {
            None => None,
            Some(0) => Some(bytes::Bytes::new()),
            Some(_) => {
                disk::read_file(&layout::offset_file(&self.folder.path, offset, kind)).await?
            }
        })
    }

    /// Adds the batches that follow the state's end. Nothing is known about how a foreign log was
    /// written, so none of its bad bytes count as a torn write.
    async fn rescan(
        &mut self,
        state: &mut LogState,
        durable: Mark,
        is_foreign: bool,
    ) -> Result<ActiveFile> {
        let (first, now) = (state.active().base, time::wall_clock());
        let contiguous_from = self.folder.replica.get().contiguous_from;
        let interval_bytes = Policy::KEEP_EVERYTHING.segments.index_interval_bytes;
        let mut segments = self
            .listing
            .of_kind(SEGMENT)
            .filter(|(base, _)| *base >= first)
            .peekable();
        let (mut active_file, mut spill_at) = (ActiveFile::Missing, SPILL_INTERVAL_BYTES);
        while let Some((base, size_bytes)) = segments.next() {
            let path = layout::offset_file(&self.folder.path, base, SEGMENT);
            if base != first {
                if !state.end().may_be_followed_by(base, contiguous_from) {
                    let cause =
                        format!("the segments before it end at offset {}", state.end_offset);
                    return Err(StorageError::corrupt(&path, 0, cause));
                }
                state.end_offset = base;
                state.roll();
            }
            // What is in these may be of batches that were lost, and is to be written over.
            let has_file = |kind| self.listing.size_of(kind, base).is_some();
            if has_file(ABORT_INDEX) || has_file(ABORT_SUM) {
                state.aborts.indexes.entry(base).or_default();
            }
            active_file = ActiveFile::Exact;
            if state.end().position == size_bytes {
                continue;
            }
            let file = Rc::new(File::open(&path).await?);
            let mut scan = Scan::new(file, state.end(), size_bytes, contiguous_from, SCAN_BYTES);
            let error = loop {
                match scan.next_batch().await {
                    Ok(Some((_, batch))) => {
                        state.add(batch, interval_bytes, now);
                        self.findings.rescanned_bytes += batch.len() as u64;
                        if self.findings.rescanned_bytes >= spill_at {
                            spill_at += SPILL_INTERVAL_BYTES;
                            self.spill(&mut state.aborts).await?;
                        }
                        runtime::yield_if_needed().await;
                    }
                    Ok(None) => break None,
                    Err(error @ StorageError::Corrupt { .. }) => break Some(error),
                    Err(error) => return Err(error),
                }
            };
            let Some(error) = error else { continue };
            let (rest_bytes, is_zeros) = (
                size_bytes - state.end().position,
                scan.rest_is_zeros().await?,
            );
            if segments.peek().is_some() || state.end() < durable || (is_foreign && !is_zeros) {
                return Err(error);
            }
            if is_zeros && rest_bytes < BLOCK_BYTES as u64 {
                return Ok(ActiveFile::Padded);
            }
            self.findings.torn_bytes = rest_bytes;
            return Ok(ActiveFile::Torn);
        }
        Ok(active_file)
    }
}

impl Listing {
    fn of(entries: &[disk::Entry]) -> Self {
        let known = entries.iter().filter_map(|entry| {
            let (offset, extension) = layout::parse_offset_file(&entry.name)?;
            let mut kinds = [SEGMENT, SNAPSHOT, UNREPLAYED]
                .into_iter()
                .chain(layout::INDEXES)
                .chain(Kind::ALL.map(Kind::extension));
            Some((
                (kinds.find(|&kind| kind == extension)?, offset),
                entry.size_bytes,
            ))
        });
        Self(known.collect())
    }

    /// Also clears away what a crash has left of compaction and retention.
    async fn tidy(folder: &Folder, is_foreign: bool) -> Result<Self> {
        let mut entries = disk::list(&folder.path).await?;
        if compaction::finish_interrupted(folder, &entries).await? {
            entries = disk::list(&folder.path).await?;
        }
        let mut listing = Self::of(&entries);
        for entry in &entries {
            let Some((offset, extension)) = layout::parse_offset_file(&entry.name) else {
                continue;
            };
            let is_orphan =
                layout::INDEXES.contains(&extension) && listing.size_of(SEGMENT, offset).is_none();
            // Retention leaves these only before the first segment, and compaction none.
            if is_orphan
                && !is_foreign
                && listing
                    .of_kind(SEGMENT)
                    .next()
                    .is_some_and(|first| first.0 < offset)
            {
                let segment = layout::offset_file(&folder.path, offset, SEGMENT);
                return Err(StorageError::corrupt(&segment, 0, "the file is missing"));
            }
            // Another program may have changed the records of a folder that is adopted.
            let unfounded = Kind::of_extension(extension)
                .filter(|_| is_foreign || listing.size_of(SEGMENT, offset).is_none());
            if let Some(kind) = unfounded {
                listing.0.remove(&(kind.extension(), offset));
            }
            if is_orphan
                || unfounded.is_some()
                || extension == layout::COMPACTING
                || extension.ends_with(layout::REMOVED)
            {
                disk::remove(&folder.path.join(&entry.name)).await?;
            }
        }
        Ok(listing)
    }

    fn size_of(&self, kind: &'static str, offset: Offset) -> Option<u64> {
        self.0.get(&(kind, offset)).copied()
    }

    fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = (Offset, u64)> {
        let files = self.0.range((kind, Offset(0))..=(kind, Offset::MAX));
        files.map(|(&(_, offset), &size_bytes)| (offset, size_bytes))
    }

    fn offsets_of(&self, kind: &'static str) -> Vec<Offset> {
        self.of_kind(kind).map(|(offset, _)| offset).collect()
    }
}
