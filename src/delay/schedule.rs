//! The waiting records of one replica, in the order of delivery: the newest in memory, the others
//! in runs. All of it is derived from the committed part of the log.

use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;

use super::Memory;
use super::manifest::Manifest;
use super::merges::{Merged, Merges};
use super::progress::{Delivered, Logged, Place};
use super::run::{Entry, Run, RunId, RunWriter};
use crate::runtime;
use crate::runtime::sync::{Event, Share};
use crate::storage::{Annex, Log, StorageError};
use crate::types::Offset;

type Result<T> = std::result::Result<T, StorageError>;

/// What a record costs in the map, beyond its contents.
const ENTRY_OVERHEAD_BYTES: usize = 96;
/// Long loops offer to yield after this many records.
pub const YIELD_RECORDS: usize = 128;

pub struct Schedule {
    annex: Annex,
    memory: Rc<Memory>,
    fresh: BTreeMap<Place, Bytes>,
    fresh_share: Share,
    runs: Vec<Run>,
    /// Of no more use, but the stored manifest may name them.
    obsolete: Vec<RunId>,
    merges: Merges,
    /// Its entry in the shard's count of schedules.
    _counted: Share,
}

impl Schedule {
    /// `changed` is notified when [`Self::has_merged`] becomes true.
    pub fn new(annex: Annex, memory: Rc<Memory>, runs: Vec<Run>, changed: Rc<Event>) -> Self {
        Self {
            fresh: BTreeMap::new(),
            fresh_share: memory.fresh.charge(0),
            runs,
            obsolete: Vec::new(),
            merges: Merges::new(annex.clone(), memory.clone(), changed),
            _counted: memory.schedules.charge(1),
            annex,
            memory,
        }
    }

    pub fn waiting_count(&self) -> u64 {
        self.fresh.len() as u64 + self.runs.iter().map(|run| run.left_count).sum::<u64>()
    }

    pub fn first(&self) -> Option<Place> {
        let fresh = self.fresh.keys().next().copied();
        self.runs.iter().filter_map(Run::head).chain(fresh).min()
    }

    pub fn must_spill(&self) -> bool {
        self.memory.must_spill(self.fresh_share.units())
    }

    pub fn has_merged(&self) -> bool {
        self.merges.has_finished()
    }

    pub fn has_obsolete_runs(&self) -> bool {
        !self.obsolete.is_empty()
    }

    pub fn insert(&mut self, place: Place, contents: &[u8]) {
        self.fresh.insert(place, Bytes::copy_from_slice(contents));
        let bytes = self.fresh_share.units() + ENTRY_OVERHEAD_BYTES + contents.len();
        self.fresh_share.resize(bytes);
    }

    /// Shows `take` the records up to `last`, in order, until it says no. Gives whether it has
    /// taken them all. They stay in the schedule, and may include some that have been delivered.
    pub async fn visit(&self, last: Place, mut take: impl FnMut(&Entry) -> bool) -> Result<bool> {
        let is_due = |run: &&Run| run.head().is_some_and(|head| head <= last);
        let mut stored = Merged::new(self.runs.iter().filter(is_due).cloned().collect());
        let mut fresh = self.fresh.range(..=last).peekable();
        loop {
            for _ in 0..YIELD_RECORDS {
                let head = stored.head().filter(|&head| head <= last);
                let entry = match fresh.next_if(|it| head.is_none_or(|head| *it.0 < head)) {
                    Some((&place, contents)) => Entry {
                        place,
                        contents: contents.clone(),
                    },
                    None if head.is_some() => stored.pop(&self.annex, &self.memory.heads).await?,
                    None => return Ok(true),
                };
                if !take(&entry) {
                    return Ok(false);
                }
            }
            runtime::yield_if_needed().await;
        }
    }

    /// Drops records up to the first that has not been delivered.
    pub async fn discard(&mut self, delivered: &Delivered) -> Result<()> {
        self.merges.note_delivered(delivered);
        let mut bytes = self.fresh_share.units();
        while let Some(first) = (self.fresh.first_entry()).filter(|it| delivered.covers(*it.key()))
        {
            bytes -= ENTRY_OVERHEAD_BYTES + first.remove().len();
            if self.fresh.len().is_multiple_of(YIELD_RECORDS) {
                runtime::yield_if_needed().await;
            }
        }
        self.fresh_share.resize(bytes);
        for run in &mut self.runs {
            run.skip(delivered, &self.annex, &self.memory.heads).await?;
            if self.memory.heads.available() == 0 {
                run.forget_block();
            }
        }
        let is_over = |run: &mut Run| run.head().is_none() && !self.merges.is_reading(run.id);
        (self.obsolete).extend(self.runs.extract_if(.., is_over).map(|run| run.id));
        Ok(())
    }

    /// Puts finished merges in the place of their runs, and starts the next ones.
    pub fn tend_merges(&mut self) -> Result<()> {
        while let Some(finished) = self.merges.take_finished() {
            self.runs.extend(finished.output?);
            self.runs.retain(|run| !finished.inputs.contains(&run.id));
            self.obsolete.extend(finished.inputs);
        }
        self.merges.review(&self.runs);
        Ok(())
    }

    /// Writes the records in memory to a run. After a full disk, they are still there.
    pub async fn spill(&mut self) -> Result<()> {
        let fill = async |writer: &mut RunWriter<'_>| {
            for (&place, contents) in &self.fresh {
                writer.add(place, contents).await?;
            }
            Ok(())
        };
        self.runs.extend(RunWriter::write(&self.annex, fill).await?);
        self.fresh.clear();
        self.fresh_share.resize(0);
        Ok(())
    }

    /// When this returns, a restart goes on from `scanned`.
    pub async fn save(&mut self, log: &Log, scanned: Offset, logged: &Logged) -> Result<()> {
        self.spill().await?;
        let manifest = Manifest {
            scanned,
            logged: logged.clone(),
            runs: self.runs.clone(),
        };
        manifest.store(&self.annex, log).await?;
        while let Some(id) = self.obsolete.last() {
            self.annex.discard(&id.file()).await?;
            self.obsolete.pop();
        }
        Ok(())
    }

    /// When this returns, nothing of the schedule uses the folder.
    pub async fn close(self) {
        self.merges.cancel().await;
    }
}
