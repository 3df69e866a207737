//! One partition's log: its state and tail in memory, and its folder on disk.
//!
//! A log does what it is told. When its batches are written and synced is for the store to decide.

pub mod aborts;
mod access;
mod closed;
mod commits;
pub mod compaction;
pub mod cut;
mod derived;
mod epochs;
mod folder;
pub mod hashed;
mod index;
mod load;
mod lookup;
#[cfg(feature = "microbenchmarks")]
mod microbenchmarks;
mod operations;
pub mod partition_metadata;
mod policy;
mod producer_count;
mod producers;
mod read_ahead;
mod reader;
mod reindex;
mod resources;
mod scan;
mod stability;
mod stable_read;
mod state;
mod tail;
mod time_search;
pub mod trim;
mod writer;

use std::cell::{Cell, Ref, RefCell};
use std::ops::Range;
use std::rc::Rc;

use futures_util::lock::Mutex;

pub use self::access::Phase;
use self::access::{Access, Editing};
pub use self::closed::ClosedLog;
use self::commits::Commits;
use self::derived::DerivedFiles;
pub use self::epochs::Epochs;
pub use self::folder::{Folder, Replica};
pub use self::hashed::Candidates;
use self::hashed::{HashIndexes, Kind};
pub use self::index::{EntryCount, IndexProgress, decode_offset_entry, decode_time_entry};
pub use self::load::{Findings, load, reload};
pub use self::policy::Policy;
#[cfg(test)]
pub use self::policy::{Compaction, RelaxedFlush, Retention, SegmentPolicy};
pub use self::producer_count::producer_state_bytes;
pub use self::producers::{AbortedTransaction, ProducedBatch, Producer, Producers};
use self::read_ahead::Cursors;
pub use self::reader::{Fetched, ReadLimit};
pub use self::resources::Resources;
use self::scan::Scan;
pub use self::stable_read::Decided;
use self::state::LogState;
pub use self::state::{Mark, RescanPoint};
pub use self::tail::{Amount, Tail, TailBatch};
use self::writer::Writer;
use super::checkpoint::LogCheckpoint;
use super::error::{Result, StorageError};
use super::layout::LogName;
use crate::record::{BatchHeader, Inflater};
use crate::runtime::disk::File;
use crate::runtime::sync::Event;
use crate::types::{Offset, PartitionId, ProducerId, Timestamp};

pub struct Log {
    folder: Folder,
    resources: Rc<Resources>,
    access: Access,
    /// Held while the `replica` file is replaced.
    replica_turn: Mutex<()>,
    /// Held while a transaction index is checked or rebuilt.
    abort_check_turn: Mutex<()>,
    policy: Cell<Policy>,
    /// A read has met damage since the start.
    found_damage: Cell<bool>,
    state: RefCell<LogState>,
    tail: RefCell<Tail>,
    /// Everything below this survives a power cut or, with relaxed flushing, a kill.
    durable_offset: Cell<Offset>,
    commits: Commits,
    /// Follows changes of `durable_offset`, of the high watermark and of the phase.
    changed: Event,
    writer: Writer,
    derived: DerivedFiles,
    pub(super) hashed: HashIndexes,
    cursors: Cursors,
    sifting: compaction::Sifting,
    checkpoint: Cell<LogCheckpoint>,
    /// The segment at which the checkpoint that is on disk starts its rescan.
    settled_before: Cell<Offset>,
    /// The segment of that checkpoint's fallback, whose positions must stay true.
    rewritable_before: Cell<Offset>,
    /// The store's own notes.
    pub(super) schedule: super::store::Schedule,
}

/// What the owner of a partition sees.
impl Log {
    pub fn name(&self) -> &LogName {
        &self.folder.name
    }

    pub fn partition(&self) -> PartitionId {
        self.folder.partition()
    }

    pub fn start_offset(&self) -> Offset {
        let first = self.state.borrow().segments[0].base;
        first.max(self.folder.replica.get().start_offset)
    }

    /// The data directory that holds its folder.
    pub fn directory(&self) -> &std::path::Path {
        self.folder.directory()
    }

    /// Of all its batches, those that are not in their segment's file yet included.
    pub fn size_bytes(&self) -> u64 {
        let state = self.state.borrow();
        state
            .segments
            .iter()
            .map(|segment| segment.size_bytes)
            .sum()
    }

    /// Internal topics always sync.
    pub fn set_policy(&self, mut policy: Policy) {
        policy
            .relaxed_flush
            .take_if(|_| self.name().topic.is_internal());
        self.policy.set(policy);
        self.hashed.follow_policy(self);
    }

    /// For a delay topic: tells retention which of the expired records must stay.
    pub fn set_sieve(&self, sieve: Rc<dyn compaction::Sieve>) {
        self.sifting.set_sieve(sieve);
    }

    pub fn is_offline(&self) -> bool {
        self.access.phase.get() == Phase::Offline
    }

    /// Whether records are known to be missing from it, and not only from its end.
    pub fn has_holes(&self) -> bool {
        self.is_offline() || self.folder.replica.get().has_lost_records
    }

    pub fn has_unreadable_records(&self) -> bool {
        self.found_damage.get()
    }

    /// The offset that the next record will get.
    pub fn end_offset(&self) -> Offset {
        self.state.borrow().end_offset
    }

    pub fn durable_offset(&self) -> Offset {
        self.durable_offset.get()
    }

    /// Every replica that may lead has the records before this. It never falls.
    pub fn high_watermark(&self) -> Offset {
        let reached = self.commits.high_watermark().max(self.start_offset());
        // In recovery, the stored one may lie ahead.
        reached.min(self.durable_offset())
    }

    /// Has the high watermark follow the durable offset up to `limit`. No replica, in sync or not,
    /// lacks a record before `seen_by_all`. A log opens with `Offset::NONE` for both.
    pub fn limit_commits(&self, limit: Offset, seen_by_all: Offset) {
        self.commits.set_limits(limit, seen_by_all);
        if self.commits.advance(self.durable_offset()) {
            self.changed.notify();
        }
    }

    /// Only a batch that begins at or before this may follow a gap.
    pub fn gaps_before(&self) -> Offset {
        self.folder.replica.get().contiguous_from
    }

    /// Also true once a cut has put another log in its place.
    pub fn is_deleted(&self) -> bool {
        matches!(self.access.phase.get(), Phase::Deleting | Phase::Deleted)
    }

    /// Notified when the durable offset or the high watermark moves, and when the log is deleted.
    pub fn changed(&self) -> &Event {
        &self.changed
    }

    /// Waits until everything below `offset` survives a power cut or, with relaxed flushing, a kill.
    pub async fn wait_durable(&self, offset: Offset) -> Result<()> {
        let is_durable = || self.durable_offset() >= offset;
        self.changed
            .until(|| is_durable() || self.is_deleted())
            .await;
        is_durable().then_some(()).ok_or(StorageError::Deleted)
    }

    pub fn producer(&self, id: ProducerId) -> Option<Ref<'_, Producer>> {
        Ref::filter_map(self.state.borrow(), |state| state.producers.get(id)).ok()
    }

    /// Brings what an append needs into the CPU's cache. With many partitions it is not there, and
    /// in a loop that does nothing else, the CPU waits for that of several at once.
    pub fn prefetch(&self, id: ProducerId) {
        let state = self.state.borrow();
        let batches = state.producers.get(id).map(|it| {
            (
                it.epoch,
                it.batches.first().copied(),
                it.batches.last().copied(),
            )
        });
        let active = state.active();
        std::hint::black_box((
            batches,
            active.size_bytes,
            active.indexes.progress,
            state.epochs.epoch_at(state.end_offset),
        ));
    }

    pub fn producers(&self) -> Ref<'_, Producers> {
        Ref::map(self.state.borrow(), |state| &state.producers)
    }

    /// Every transaction with a record before this has its marker before `high_watermark`. As in
    /// Kafka, an open one does not keep its records from being deleted on request.
    pub fn stable_offset(&self, high_watermark: Offset) -> Offset {
        let stable = self.producers().stability.stable_offset(high_watermark);
        stable.max(self.start_offset()).min(high_watermark)
    }

    /// Promises that [`Log::stable_offset`] will not be asked about a lower high watermark.
    pub fn forget_markers_before(&self, high_watermark: Offset) {
        let producers = &mut self.state.borrow_mut().producers;
        producers.stability.forget_before(high_watermark);
    }

    pub fn epochs(&self) -> Ref<'_, Epochs> {
        Ref::map(self.state.borrow(), |state| &state.epochs)
    }

    /// The shard's, for all that derives something from the records of its logs.
    pub fn inflater(&self) -> &Inflater {
        &self.resources.inflater
    }

    /// Durable batches, from the one that holds `offset`, which lies within the log.
    pub async fn read(self: &Rc<Self>, offset: Offset, limit: ReadLimit) -> Result<Fetched> {
        self.read_range(offset..Offset::MAX, limit).await
    }

    /// Like [`Log::read`], but only batches that begin before the end of `offsets`.
    pub async fn read_range(
        self: &Rc<Self>,
        offsets: Range<Offset>,
        limit: ReadLimit,
    ) -> Result<Fetched> {
        match self.read_from_memory(offsets.clone(), limit) {
            Some(fetched) => Ok(fetched),
            None => reader::read_from_disk(self, offsets, limit)
                .await
                .inspect_err(|error| {
                    self.found_damage.update(|found| found || error.is_damage());
                }),
        }
    }

    /// Like [`Log::read_range`], or `None` if that would have to wait for the disk.
    pub fn read_from_memory(&self, offsets: Range<Offset>, limit: ReadLimit) -> Option<Fetched> {
        self.read_tail(offsets.start, offsets.end.min(self.durable_offset()), limit)
    }

    /// For followers: batches up to the log's end, durable or not. `None` if they are not in memory.
    pub fn read_unsynced(&self, offset: Offset, limit: ReadLimit) -> Option<Fetched> {
        self.read_tail(offset, self.end_offset(), limit)
    }

    fn read_tail(&self, offset: Offset, end: Offset, limit: ReadLimit) -> Option<Fetched> {
        self.cursors.note_reader();
        if offset >= end {
            return Some(Fetched::nothing_at(offset));
        }
        let tail = self.tail.borrow();
        tail.holds(offset).then(|| {
            let (chunks, next_offset) = tail.read(offset, end, limit);
            Fetched {
                chunks,
                next_offset,
            }
        })
    }

    /// Like [`Log::read_range`] up to a stable offset, with the transactions that were aborted.
    pub async fn read_stable(
        self: &Rc<Self>,
        offsets: Range<Offset>,
        limit: ReadLimit,
    ) -> Result<Decided> {
        stable_read::read(self, offsets, limit).await
    }

    /// Like [`Log::read_stable`], or `None` if that would have to wait for the disk.
    pub fn read_stable_from_memory(
        &self,
        offsets: Range<Offset>,
        limit: ReadLimit,
    ) -> Option<Decided> {
        stable_read::read_from_memory(self, offsets, limit)
    }

    /// Where records with one of `tags` may be, from the start of `offsets` on. The work of one call
    /// is bounded, so it may not reach their end.
    pub async fn tag_candidates(
        self: &Rc<Self>,
        tags: &[Box<[u8]>],
        offsets: Range<Offset>,
    ) -> Candidates {
        hashed::candidates(self, Kind::Tags, tags.iter().map(|tag| &**tag), offsets).await
    }

    /// Like [`Log::tag_candidates`], for the records with `key`.
    pub async fn key_candidates(&self, key: &[u8], offsets: Range<Offset>) -> Candidates {
        hashed::candidates(self, Kind::Keys, std::iter::once(key), offsets).await
    }

    /// The first durable record whose timestamp is `timestamp` or later.
    pub async fn find_time(
        self: &Rc<Self>,
        timestamp: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>> {
        time_search::first_at_or_after(self, timestamp).await
    }

    /// The first record with the log's largest timestamp.
    pub async fn find_max_time(self: &Rc<Self>) -> Result<Option<(Offset, Timestamp)>> {
        time_search::first_with_max_timestamp(self).await
    }
}

/// What the parts of a log share.
impl Log {
    /// Cleanup leaves everything from here on alone.
    fn decided_before(&self) -> Offset {
        self.stable_offset(self.high_watermark())
    }

    /// Also forgets where readers were, since their positions will be wrong.
    async fn enter_editing(&self) -> Result<Editing<'_>> {
        let editing = self.access.enter_editing().await?;
        self.cursors.clear();
        Ok(editing)
    }

    async fn update_replica(&self, change: impl FnOnce(&mut Replica)) -> Result<()> {
        let _turn = self.replica_turn.lock().await;
        let (_user, mut replica) = (self.access.enter()?, self.folder.replica.get());
        change(&mut replica);
        self.folder.store(replica).await
    }

    /// How much of a segment is in its file.
    fn written_bytes(&self, segment: Offset) -> u64 {
        match self.writer.written() {
            written if written.segment == segment => written.position,
            _ => self.state.borrow().segment(segment).size_bytes,
        }
    }

    async fn scan(&self, segment: Offset, read_bytes: usize) -> Result<Scan> {
        let (file, start) = (self.segment_file(segment).await?, Mark::start_of(segment));
        let contiguous_from = self.folder.replica.get().contiguous_from;
        Ok(Scan::new(
            file,
            start,
            self.written_bytes(segment),
            contiguous_from,
            read_bytes,
        ))
    }

    async fn segment_file(&self, segment: Offset) -> Result<Rc<File>> {
        let files = &self.resources.files;
        files.open(self.id(), &self.folder.path, segment).await
    }
}

fn header_of(batch: &[u8]) -> BatchHeader<'_> {
    BatchHeader::parse(batch).expect("only valid batches are appended")
}
