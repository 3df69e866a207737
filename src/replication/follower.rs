//! One replica that follows one leader, in one epoch: what it does to its log on the leader's word.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;

use super::agreement::{self, Ending, Position};
use super::message::Update;
use crate::record::{self, BatchError};
use crate::runtime::sync::{Event, Turns};
use crate::runtime::time;
use crate::storage::{Log, Policy, StorageError, Store};
use crate::types::{LeaderEpoch, Offset, PartitionId};

pub struct Follower {
    pub(super) partition: PartitionId,
    pub(super) leader_epoch: LeaderEpoch,
    store: Rc<Store>,
    /// A cut or a restart replaces it.
    log: RefCell<Rc<Log>>,
    policy: Cell<Policy>,
    /// In the stream that is open now.
    pub(super) slot: Cell<Option<u32>>,
    /// As the leader last gave it.
    leaders_start: Cell<Offset>,
    pub(super) is_trimming: Cell<bool>,
    /// Nothing in its log can be relied on, so it begins anew.
    is_unsound: Cell<bool>,
    is_retired: Cell<bool>,
    is_being_mended: Cell<bool>,
    mended: Event,
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("a batch from its leader is damaged: {0}")]
    Batch(#[from] BatchError),
    #[error("its leader sent a batch at offset {found}, and the log ends at {end}")]
    Misplaced { found: Offset, end: Offset },
    #[error(transparent)]
    Storage(#[from] StorageError),
}

impl Follower {
    pub fn new(store: Rc<Store>, log: Rc<Log>, leader_epoch: LeaderEpoch, policy: Policy) -> Self {
        log.set_policy(policy);
        Self {
            partition: log.partition(),
            is_unsound: Cell::new(log.has_holes()),
            leader_epoch,
            store,
            log: RefCell::new(log),
            policy: Cell::new(policy),
            slot: Cell::new(None),
            leaders_start: Cell::new(Offset(0)),
            is_trimming: Cell::new(false),
            is_retired: Cell::new(false),
            is_being_mended: Cell::new(false),
            mended: Event::default(),
        }
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.leader_epoch
    }

    pub fn log(&self) -> Rc<Log> {
        self.log.borrow().clone()
    }

    pub fn set_policy(&self, policy: Policy) {
        self.policy.set(policy);
        self.log.borrow().set_policy(policy);
    }

    /// Has the log copied anew, once its leader is reached.
    pub fn distrust(&self) {
        self.is_unsound.set(true);
    }

    pub(super) fn is_unsound(&self) -> bool {
        self.is_unsound.get()
    }

    /// From now on it begins no change to its log.
    pub(super) fn retire(&self) {
        self.is_retired.set(true);
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.get()
    }

    /// For one that has been retired: its log, once that is no longer being changed.
    pub async fn release(&self) -> Rc<Log> {
        self.mended.until(|| !self.is_being_mended.get()).await;
        self.log().limit_commits(Offset::NONE, Offset::NONE);
        self.log()
    }

    pub(super) fn position(&self) -> Position {
        let log = self.log.borrow();
        agreement::position(&log.epochs(), log.start_offset()..log.end_offset())
    }

    /// Appends the update's batches, unless it is retired meanwhile.
    pub(super) async fn copy(&self, update: &Update) -> Result<(), CopyError> {
        let (log, now) = (self.log(), time::wall_clock());
        for batch in update.batches.0.iter().flat_map(|it| record::batches(it)) {
            let (header, batch) = batch?;
            record::verify_checksum(batch)?;
            let (found, end) = (header.base_offset(), log.end_offset());
            if found < end || header.last_offset_delta() < 0 || found > end.max(update.gaps_before)
            {
                // After an unclean election, an empty log may end within one of the leader's batches.
                self.is_unsound.set(log.start_offset() == end);
                return Err(CopyError::Misplaced { found, end });
            }
            if found > end && found > log.gaps_before() {
                self.store.allow_gaps(&log, update.gaps_before).await?;
            }
            if self.is_retired() {
                return Ok(());
            }
            match header.is_control() {
                true => self.store.admit_marker(&log, batch.len())?,
                false => self.store.admit(&log, batch.len())?,
            }
            // The tail must not keep the whole message alive.
            self.store.append(&log, Bytes::copy_from_slice(batch), now);
        }
        // What lies past the end now is not known to be the leader's.
        let limit = update.high_watermark.min(log.end_offset());
        log.limit_commits(limit, update.seen_by_all);
        log.forget_markers_before(log.high_watermark());
        self.leaders_start.set(update.start);
        Ok(())
    }

    pub(super) fn leaders_start(&self) -> Offset {
        self.leaders_start.get()
    }

    pub(super) fn needs_trim(&self) -> bool {
        !self.is_retired() && self.trim_offset() > self.log.borrow().start_offset()
    }

    /// Deletes what the leader has deleted.
    pub(super) async fn trim(&self, turns: &Turns) -> Result<(), StorageError> {
        let _turn = turns.take().await;
        while self.needs_trim() {
            let (log, offset) = (self.log(), self.trim_offset());
            log.wait_durable(offset).await?;
            self.store.delete_records(&log, offset).await?;
        }
        Ok(())
    }

    /// Makes the log one that the leader can continue.
    pub(super) async fn mend(&self, ending: Ending, turns: &Turns) -> Result<(), StorageError> {
        let _turn = turns.take().await;
        if self.is_retired() {
            return Ok(());
        }
        self.is_being_mended.set(true);
        let mended = self.mended_log(self.log(), ending).await;
        let result = mended.map(|log| {
            log.set_policy(self.policy.get());
            self.log.replace(log);
            self.leaders_start.set(Offset(0));
            self.is_unsound.set(false);
        });
        self.is_being_mended.set(false);
        self.mended.notify();
        result
    }

    async fn mended_log(&self, log: Rc<Log>, ending: Ending) -> Result<Rc<Log>, StorageError> {
        let (name, end) = (log.name(), log.end_offset());
        match ending {
            Ending::Unavailable => Ok(log),
            Ending::Restart(offset) => {
                tracing::info!("copying {name} anew from its leader, from offset {offset}");
                self.store.restart(&log, offset).await
            }
            Ending::Diverged(verdict) => {
                let cut = agreement::cut(&log.epochs(), end, verdict);
                match cut < log.high_watermark() {
                    true => tracing::warn!(
                        "cutting {name} at offset {cut}, although records up to {} were \
                         acknowledged: its leader, elected uncleanly, lacks them",
                        log.high_watermark()
                    ),
                    false => tracing::info!("cutting {name} from offset {end} back to {cut}"),
                }
                self.store.truncate(&log, cut).await
            }
        }
    }

    fn trim_offset(&self) -> Offset {
        self.leaders_start.get().min(self.log.borrow().end_offset())
    }
}
