//! Cuts a log's folder back to an offset, or empties it.
//!
//! What is left is a new log with a new id, so that no entry of the commit log brings back what was
//! cut. Replacing the `replica` file decides: it gives the id and says where the log ends. Whoever
//! finds that, this process or the next, removes the rest and then clears the note.

use std::cell::Cell;
use std::path::PathBuf;

use super::{Epochs, Folder, Log, Mark, Replica, RescanPoint, hashed, lookup, trim};
use crate::runtime::{self, disk};
use crate::storage::checkpoint::LogCheckpoint;
use crate::storage::error::Result;
use crate::storage::layout::{self, ABORT_SUM, LogId, SEGMENT, SNAPSHOT, UNREPLAYED};
use crate::types::Offset;

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    /// Keeps the batches that lie wholly before the offset.
    BackTo(Offset),
    /// Keeps nothing, and goes on at the offset.
    Restart(Offset),
}

/// The log that a cut leaves.
pub struct Successor {
    pub folder: Folder,
    pub checkpoint: LogCheckpoint,
}

impl Successor {
    /// Changes nothing. Until the cut is decided or given up, the caller keeps appends, cleanup and
    /// checkpoints away from `log`, and holds [`freeze`]. What is to be kept must be synced.
    pub async fn plan(log: &Log, cut: Cut) -> Result<Self> {
        let offset = match cut {
            Cut::BackTo(offset) if offset > log.start_offset() => offset,
            Cut::BackTo(offset) | Cut::Restart(offset) => return Ok(Self::empty(log, offset)),
        };
        let _reading = log.access.enter_reading().await?;
        let segment = log.state.borrow().segment(offset).base;
        let end = lookup::end_before(log, segment, offset).await?;
        Ok(match end.offset > log.start_offset() {
            true => Self::ending_at(log, end),
            false => Self::empty(log, end.offset),
        })
    }

    /// Once this succeeds, no start finds the former log. If it fails for a full disk, nothing has
    /// changed.
    pub async fn decide(&self) -> Result<()> {
        self.folder.store(self.folder.replica.get()).await
    }

    fn ending_at(log: &Log, end: Mark) -> Self {
        let (former, first) = (log.last_checkpoint(), log.state.borrow().segments[0].base);
        let last_usable = |points: &[RescanPoint]| {
            let is_usable = |point: &&RescanPoint| point.mark.segment >= first && point.mark <= end;
            let found = points.iter().rfind(is_usable);
            found.copied().unwrap_or(RescanPoint::start_of(first))
        };
        let checkpoint = LogCheckpoint {
            partition: former.partition,
            durable: end,
            rescan: last_usable(&[former.fallback, former.rescan]),
            fallback: last_usable(&[former.fallback]),
            high_watermark: former.high_watermark.min(end.offset),
            stable_offset: former.stable_offset.min(end.offset),
        };
        let mut replica = log.folder.replica.get();
        replica.compacted_before = replica.compacted_before.min(end.offset);
        Self::new(log, replica, checkpoint)
    }

    fn empty(log: &Log, offset: Offset) -> Self {
        let offset = offset.max(Offset(0));
        let point = RescanPoint::start_of(offset);
        let checkpoint = LogCheckpoint {
            partition: log.partition(),
            durable: point.mark,
            rescan: point,
            fallback: point,
            high_watermark: offset,
            stable_offset: offset,
        };
        let replica = Replica {
            start_offset: offset,
            ..Replica::NEW
        };
        Self::new(log, replica, checkpoint)
    }

    fn new(log: &Log, mut replica: Replica, checkpoint: LogCheckpoint) -> Self {
        replica.cut = Some(checkpoint.durable);
        let folder = Folder {
            id: LogId(runtime::random()),
            replica: Cell::new(replica),
            ..log.folder.clone()
        };
        Self { folder, checkpoint }
    }
}

/// Keeps the log's `replica` file as it is, and its folder from being deleted.
pub async fn freeze(log: &Log) -> Result<impl Sized> {
    let turn = log.replica_turn.lock().await;
    let user = (!log.is_offline()).then(|| log.access.enter());
    Ok((turn, user.transpose()?))
}

/// Completes the cut that `replica` notes, if any. It can be cut short and taken again.
pub async fn finish(folder: &Folder, purge: impl Fn(PathBuf)) -> Result<()> {
    let mut replica = folder.replica.get();
    let Some(end) = replica.cut.take() else {
        return Ok(());
    };
    let keeps_nothing = end.offset <= replica.start_offset;
    let mut last_bytes = 0;
    for entry in disk::list(&folder.path).await? {
        let Some((base, kind)) = layout::parse_offset_file(&entry.name) else {
            continue;
        };
        let is_cut_off = keeps_nothing || base > end.segment;
        let is_stale = match kind {
            SEGMENT if is_cut_off => {
                purge(trim::retire_segment(folder, base).await?);
                continue;
            }
            SEGMENT if base == end.segment => {
                last_bytes = entry.size_bytes;
                continue;
            }
            SNAPSHOT => keeps_nothing || base > end.offset,
            ABORT_SUM => is_cut_off || base == end.segment,
            UNREPLAYED => true,
            _ if layout::INDEXES.contains(&kind) => is_cut_off,
            // Loading trims those of the last segment.
            _ if hashed::Kind::of_extension(kind).is_some() => is_cut_off,
            // Only an offline log has a swap that is not finished.
            _ => layout::parse_compacted_file(&entry.name).is_some(),
        };
        if is_stale {
            disk::remove(&folder.path.join(&entry.name)).await?;
        }
    }
    if end > Mark::default() {
        // One that is too short is damaged, and zeros must not hide that.
        let last = layout::offset_file(&folder.path, end.segment, SEGMENT);
        disk::truncate_synced(&last, end.position.min(last_bytes)).await?;
    }
    let epochs = folder.path.join(layout::LEADER_EPOCHS);
    let file = disk::read_file(&epochs).await?.filter(|_| !keeps_nothing);
    // Either way the folder is synced, so the files are gone for good before the note is.
    match file.and_then(|file| Epochs::decode(&file, end.offset)) {
        Some(kept) => kept.store(&folder.path).await?,
        None => {
            disk::remove_if_present(&epochs).await?;
            disk::sync_folder(&folder.path).await?;
        }
    }
    folder.store(replica).await
}
