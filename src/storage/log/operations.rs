//! What the store and recovery do with a log: open, append, write, checkpoint and close it.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use bytes::Bytes;
use futures_util::lock::Mutex;

use super::access::Access;
use super::commits::Commits;
use super::derived::DerivedFiles;
use super::hashed::HashIndexes;
use super::read_ahead::Cursors;
use super::writer::Writer;
use super::{
    ClosedLog, Folder, Log, Phase, Policy, Replica, Resources, Tail, TailBatch, derived, header_of,
    load,
};
use crate::runtime::sync::{Event, Share};
use crate::storage::checkpoint::LogCheckpoint;
use crate::storage::error::{Result, StorageError};
use crate::storage::layout::LogId;
use crate::types::{Offset, ProducerId, Timestamp};

impl Log {
    pub(in crate::storage) fn create(folder: Folder, resources: &Rc<Resources>) -> Rc<Self> {
        let log = Self::open(ClosedLog::empty(folder), resources);
        log.access.phase.set(Phase::Creating);
        log
    }

    pub(in crate::storage) fn open(log: ClosedLog, resources: &Rc<Resources>) -> Rc<Self> {
        let partition = log.folder.partition();
        Rc::new(Self {
            folder: log.folder,
            resources: resources.clone(),
            access: Access::new(if log.is_offline {
                Phase::Offline
            } else {
                Phase::Open
            }),
            replica_turn: Mutex::new(()),
            abort_check_turn: Mutex::new(()),
            policy: Cell::new(Policy::KEEP_EVERYTHING),
            found_damage: Cell::new(false),
            settled_before: Cell::new(log.checkpoint.rescan.mark.segment),
            rewritable_before: Cell::new(log.checkpoint.fallback.mark.segment),
            commits: Commits::new(log.checkpoint.high_watermark),
            tail: RefCell::new(Tail::new(&resources.unwritten, &resources.cache)),
            durable_offset: Cell::new(log.state.end_offset),
            changed: Event::default(),
            writer: Writer::new(log.state.end(), log.active_file),
            state: RefCell::new(log.state),
            derived: DerivedFiles::new(log.derived),
            hashed: HashIndexes::new(log.hashed, &resources.backlog),
            cursors: Cursors::default(),
            sifting: Default::default(),
            checkpoint: Cell::new(LogCheckpoint {
                partition,
                ..log.checkpoint
            }),
            schedule: Default::default(),
        })
    }

    /// For a log that has just been checkpointed, and that nobody else holds.
    pub(in crate::storage) fn close(self: Rc<Self>) -> ClosedLog {
        let log = Rc::into_inner(self).expect("nobody else holds the log");
        if log.is_offline() {
            return ClosedLog::offline(log.folder, log.checkpoint.get());
        }
        assert_eq!(log.writer.synced().offset, log.end_offset());
        ClosedLog {
            checkpoint: log.last_checkpoint(),
            has_lost_records: log.folder.replica.get().has_lost_records,
            folder: log.folder,
            state: log.state.into_inner(),
            active_file: log.writer.into_active_file(),
            derived: log.derived.into_saved(),
            hashed: log.hashed.into_files(),
            is_offline: false,
        }
    }

    pub(in crate::storage) fn id(&self) -> LogId {
        self.folder.id
    }

    pub(in crate::storage) fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Keeps the folder where it is while the share is held.
    pub(in crate::storage) fn enter(&self) -> Result<Share> {
        self.access.enter()
    }

    pub(in crate::storage) fn phase(&self) -> Phase {
        self.access.phase.get()
    }

    pub(in crate::storage) fn set_phase(&self, phase: Phase) {
        self.access.phase.set(phase);
        self.changed.notify();
    }

    pub(in crate::storage) fn tail(&self) -> RefMut<'_, Tail> {
        self.tail.borrow_mut()
    }

    pub(in crate::storage) fn needs_roll(&self, batch: &[u8], now: Timestamp) -> bool {
        let state = self.state.borrow();
        state.needs_roll(header_of(batch), &self.policy().segments, self.id(), now)
    }

    /// Adds a valid batch that begins at the end offset or, where gaps are allowed, after it.
    pub(in crate::storage) fn append(&self, bytes: Bytes, roll: bool, now: Timestamp) {
        let header = header_of(&bytes);
        let mut state = self.state.borrow_mut();
        // The new segment may be there already, empty, after a crash or a cleanup.
        if roll && state.active().size_bytes > 0 {
            state.roll();
        }
        let previous_end = state.end_offset;
        assert!((state.end()).may_be_followed_by(header.base_offset(), self.gaps_before()));
        if !state.active().can_index(header) {
            // After so wide a gap, the segment takes its name from the batch.
            state.end_offset = header.base_offset();
            state.roll();
        }
        let starts_segment = state.active().size_bytes == 0;
        state.add(&bytes, self.policy().segments.index_interval_bytes, now);
        self.hashed.note_append(self, bytes.len());
        self.tail().push(TailBatch {
            previous_end,
            base_offset: header.base_offset(),
            next_offset: header.next_offset(),
            bytes,
            starts_segment,
        });
    }

    pub(in crate::storage) fn advance_durable(&self, offset: Offset) {
        if offset > self.durable_offset() {
            self.durable_offset.set(offset);
            self.commits.advance(offset);
            self.changed.notify();
        }
    }

    /// Writes what is unwritten now to the segments, at most about `piece_bytes` at a time.
    pub(in crate::storage) async fn write(&self, piece_bytes: usize) -> Result<()> {
        let end = self.state.borrow().end();
        loop {
            let wanted_bytes = self.tail().unwritten_bytes().clamp(1, piece_bytes);
            // The writer is left free meanwhile, since a direct write may want it.
            let bytes = self.resources.pace.permit_write(wanted_bytes).await;
            // Any mark past what is written makes the writer write one piece, and then return.
            let one_piece = |log: &Self| {
                let mut mark = log.writer.written();
                mark.position += 1;
                mark.min(end)
            };
            let piece_bytes = if bytes < wanted_bytes {
                bytes
            } else {
                piece_bytes
            };
            self.writer.write(self, piece_bytes, one_piece).await?;
            if self.writer.written() >= end {
                return Ok(());
            }
        }
    }

    /// Like [`Log::write`], but at once, and takes whatever is pending when its turn comes, adding
    /// its size to `taken_bytes`. The caller must make that durable with [`Log::sync`].
    pub(in crate::storage) async fn write_pending(
        &self,
        piece_bytes: usize,
        taken_bytes: &mut usize,
    ) -> Result<()> {
        let take_pending = |log: &Self| {
            *taken_bytes += log
                .tail()
                .take_pending()
                .map(|batch| batch.bytes.len())
                .sum::<usize>();
            log.state.borrow().end()
        };
        self.writer.write(self, piece_bytes, take_pending).await
    }

    /// Makes what has been written durable.
    pub(in crate::storage) async fn sync(&self) -> Result<()> {
        self.writer.sync(self).await
    }

    /// What [`Log::checkpoint`] last reached, with the present high watermark and stable offset.
    pub(in crate::storage) fn last_checkpoint(&self) -> LogCheckpoint {
        let mut checkpoint = self.checkpoint.get();
        if !self.is_offline() {
            checkpoint.high_watermark = self.high_watermark();
            checkpoint.stable_offset = self.decided_before();
        }
        checkpoint
    }

    /// Makes the segments durable up to the present end, and the derived files too if a rescan
    /// would otherwise read `rescan_bytes_max` or more.
    pub(in crate::storage) async fn checkpoint(
        &self,
        piece_bytes: usize,
        rescan_bytes_max: u64,
    ) -> Result<()> {
        let mut checkpoint = self.checkpoint.get();
        let is_due = self.rescan_bytes() >= rescan_bytes_max;
        let capture = is_due.then(|| derived::Capture::of(&self.state.borrow()));
        self.write(piece_bytes).await?;
        self.sync().await?;
        checkpoint.durable = self.writer.synced();
        checkpoint.advance_fallback(self.high_watermark());
        if let Some(capture) = capture {
            checkpoint.rescan = self.derived.save(self, capture).await?;
            checkpoint.advance_fallback(self.high_watermark());
        }
        self.checkpoint.set(checkpoint);
        Ok(())
    }

    /// What recovery would read of it. A roll counts as more than any limit.
    pub(in crate::storage) fn rescan_bytes(&self) -> u64 {
        let (end, rescan) = (self.state.borrow().end(), self.checkpoint.get().rescan.mark);
        match end.segment == rescan.segment {
            true => end.position - rescan.position,
            false => u64::MAX,
        }
    }

    /// The last checkpoint before a clean stop, which leaves the folder as Kafka would.
    pub(in crate::storage) async fn finish(&self, piece_bytes: usize) -> Result<()> {
        self.state.borrow_mut().active_mut().finish_time_index();
        self.write(piece_bytes).await?;
        self.writer.trim(self).await?;
        if !self
            .state
            .borrow()
            .is_saved_by(self.checkpoint.get().rescan)
        {
            self.checkpoint(piece_bytes, 0).await?;
        }
        Ok(())
    }

    pub(in crate::storage) fn is_ahead_of_checkpoint(&self) -> bool {
        self.checkpoint.get().durable.offset < self.end_offset()
    }

    pub(in crate::storage) fn policy(&self) -> Policy {
        self.policy.get()
    }

    /// The segments before this are sealed, and no recovery reads them.
    pub(in crate::storage) fn settled_before(&self) -> Offset {
        self.settled_before.get()
    }

    pub(in crate::storage) fn has_unsettled_segments(&self) -> bool {
        self.state.borrow().active().base > self.rewritable_before.get()
    }

    /// For when the last checkpoint is on disk: lets go of what only earlier ones need.
    pub(in crate::storage) async fn settle(&self) -> Result<()> {
        let checkpoint = self.checkpoint.get();
        self.settled_before.set(checkpoint.rescan.mark.segment);
        self.rewritable_before.set(checkpoint.fallback.mark.segment);
        self.derived.remove_obsolete(self).await
    }

    /// Whether a reader has come by since the sweep before last.
    pub(in crate::storage) fn has_readers(&self) -> bool {
        self.cursors.has_readers()
    }

    /// Gives back what has not been used since the last sweep.
    pub(in crate::storage) fn sweep(
        &self,
        oldest_producer: Timestamp,
        lasts: impl Fn(ProducerId) -> bool,
    ) {
        self.state
            .borrow_mut()
            .producers
            .expire(oldest_producer, lasts);
        self.cursors.sweep();
        self.hashed.sweep(self);
        if self.writer.sweep() || !(self.has_readers() || self.hashed.is_queued()) {
            self.tail().shrink_cache(0);
        }
    }

    /// For a log that is being deleted or replaced: waits until its files are unused, and lets go
    /// of them.
    pub(in crate::storage) async fn release(&self) {
        assert!(self.is_deleted());
        self.access.until_unused().await;
        self.tail().clear();
        self.cursors.clear();
        self.hashed.clear();
        for segment in &self.state.borrow().segments {
            self.resources.files.close(self.id(), segment.base);
        }
    }

    /// An adopted log may have gaps anywhere until it has been read; what follows has none.
    pub(in crate::storage) async fn end_adoption(&self) -> Result<()> {
        let end = self.end_offset();
        match self.folder.replica.get().contiguous_from > end {
            true => {
                self.update_replica(|replica| replica.contiguous_from = end)
                    .await
            }
            false => Ok(()),
        }
    }

    /// Durably forgets that a repair has taken records out.
    pub(in crate::storage) async fn accept_holes(&self) -> Result<()> {
        self.update_replica(|it| it.has_lost_records = false).await
    }

    /// Durably raises [`Log::gaps_before`] to `before`. It never lowers it: compaction and a
    /// follower each ask for their own gaps, at any time.
    pub(in crate::storage) async fn allow_gaps(&self, before: Offset) -> Result<()> {
        let raise = |it: &mut Replica| it.contiguous_from = it.contiguous_from.max(before);
        match before > self.gaps_before() {
            true => self.update_replica(raise).await,
            false => Ok(()),
        }
    }

    /// The error for a log that is known to have been durable up to `offset`, and ends earlier.
    pub(in crate::storage) fn lost_records_before(&self, offset: Offset) -> StorageError {
        load::ends_early(&self.folder.path, self.state.borrow().end(), offset)
    }
}
