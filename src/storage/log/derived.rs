//! Saves the files that can be rebuilt from a log's batches: indexes, producers and epochs.
//!
//! They are saved rarely, because each costs a sync. What they lack after a crash is made up by
//! reading the segments from the checkpoint's [`RescanPoint`].

use std::cell::RefMut;

use bytes::Bytes;
use futures_util::lock::Mutex;

use super::aborts::{self, IndexState};
use super::epochs::Epochs;
use super::index::{Entries, Indexes};
use super::state::LogState;
use super::{Log, RescanPoint};
use crate::runtime::disk;
use crate::storage::error::Result;
use crate::storage::layout;
use crate::types::Offset;

/// What is known of the files in the folder.
#[derive(Default)]
pub struct Saved {
    /// The offsets that name producer snapshots.
    pub snapshots: Vec<Offset>,
    /// How many of the log's epochs are in their file.
    pub epoch_count: usize,
}

/// A log's state at one moment, to be saved once the segments are durable up to there.
pub struct Capture {
    point: RescanPoint,
    snapshot: Option<Bytes>,
    epochs: Epochs,
}

pub struct DerivedFiles(Mutex<Saved>);

impl Capture {
    pub fn of(state: &LogState) -> Self {
        let point = state.rescan_point();
        Self {
            point,
            snapshot: point.has_snapshot.then(|| state.producers.encode()),
            epochs: state.epochs.clone(),
        }
    }
}

impl DerivedFiles {
    pub fn new(saved: Saved) -> Self {
        Self(Mutex::new(saved))
    }

    pub fn into_saved(self) -> Saved {
        self.0.into_inner()
    }

    /// Keeps others from writing the derived files.
    pub async fn lock(&self) -> impl Sized {
        self.0.lock().await
    }

    /// Completes a segment's index files. Their names are durable once [`Self::save`] has run.
    pub async fn save_indexes(&self, log: &Log, segment: Offset) -> Result<()> {
        let _turn = self.0.lock().await;
        save_aborts(log, segment).await?;
        save_index(log, segment, layout::OFFSET_INDEX, |all| &mut all.offsets).await?;
        save_index(log, segment, layout::TIME_INDEX, |all| &mut all.times).await
    }

    /// When this returns, recovery can start from the point that it gives.
    pub async fn save(&self, log: &Log, capture: Capture) -> Result<RescanPoint> {
        let _user = log.access.enter()?;
        let (folder, mark) = (&log.folder.path, capture.point.mark);
        let previous = log.last_checkpoint().rescan;
        let bases: Vec<Offset> = log
            .state
            .borrow()
            .segments
            .iter()
            .rev()
            .map(|segment| segment.base)
            .skip_while(|&base| base > mark.segment)
            .take_while(|&base| base >= previous.mark.segment)
            .collect();
        // The sealed ones are complete already, unless recovery has rebuilt their entries.
        for segment in bases {
            self.save_indexes(log, segment).await?;
        }
        let mut has_new_names = previous.mark.position == 0
            || previous.mark.segment != mark.segment
            || (previous.abort_entries.count == 0 && capture.point.abort_entries.count > 0);
        // The snapshot that the durable checkpoint names is never written over.
        let is_in_use = previous.has_snapshot && previous.mark.offset == mark.offset;
        let mut saved = self.0.lock().await;
        if let Some(snapshot) = capture.snapshot.filter(|_| !is_in_use) {
            let path = layout::offset_file(folder, mark.offset, layout::SNAPSHOT);
            disk::write_synced(&path, 0, snapshot).await?;
            saved.snapshots.retain(|&offset| offset != mark.offset);
            saved.snapshots.push(mark.offset);
            has_new_names = true;
        }
        if saved.epoch_count != capture.epochs.count() {
            capture.epochs.store(folder).await?;
            saved.epoch_count = capture.epochs.count();
        } else if has_new_names {
            disk::sync_folder(folder).await?;
        }
        Ok(capture.point)
    }

    /// Removes the snapshots that the last checkpoint does not name. That must be on disk.
    pub async fn remove_obsolete(&self, log: &Log) -> Result<()> {
        let checkpoint = log.last_checkpoint();
        let in_use = [checkpoint.rescan, checkpoint.fallback]
            .map(|point| point.has_snapshot.then_some(point.mark.offset));
        let mut saved = self.0.lock().await;
        while let Some(index) = saved
            .snapshots
            .iter()
            .position(|&offset| !in_use.contains(&Some(offset)))
        {
            let _user = log.access.enter()?;
            let offset = saved.snapshots.swap_remove(index);
            let path = layout::offset_file(&log.folder.path, offset, layout::SNAPSHOT);
            disk::remove_if_present(&path).await?;
        }
        Ok(())
    }
}

async fn save_aborts(log: &Log, segment: Offset) -> Result<()> {
    let index = || {
        RefMut::filter_map(log.state.borrow_mut(), |state| {
            let index = state.aborts.indexes.get_mut(&segment);
            index.filter(|index| index.state == IndexState::Growing)
        })
        .ok()
    };
    let (folder, is_final) = (&log.folder.path, log.state.borrow().active().base > segment);
    let Some((addition, sum)) =
        index().map(|index| (index.entries.addition(), index.entries.count_and_checksum()))
    else {
        return Ok(());
    };
    if let Some(addition) = addition {
        let path = layout::offset_file(folder, segment, layout::ABORT_INDEX);
        aborts::file::write(&path, addition.position, addition.bytes.clone()).await?;
        if let Some(mut index) = index() {
            index.entries.mark_saved(&addition);
        }
    }
    if is_final {
        aborts::file::write_sum(folder, segment, sum).await?;
        if let Some(mut index) = index() {
            index.state = IndexState::Sealed;
        }
    }
    Ok(())
}

async fn save_index<const N: usize>(
    log: &Log,
    segment: Offset,
    extension: &str,
    select: impl Fn(&mut Indexes) -> &mut Entries<N>,
) -> Result<()> {
    let entries = || {
        let state = log.state.borrow_mut();
        RefMut::map(state, |state| {
            select(&mut state.segment_mut(segment).indexes)
        })
    };
    let addition = entries().addition();
    if let Some(addition) = addition {
        let path = layout::offset_file(&log.folder.path, segment, extension);
        disk::write_synced(&path, addition.position, addition.bytes.clone()).await?;
        entries().mark_saved(&addition);
    }
    Ok(())
}
