//! A leader's rules: who may append what, when that may be acknowledged, and what a reader may see.
//!
//! A reader sees only what is below the high watermark, which every in-sync replica has synced; a
//! `read_committed` one, only what is below the last stable offset. A [`Partition`] lives for one
//! leader epoch. This module knows neither wire messages nor other shards.

mod error;
mod in_sync;
mod replicas;
mod sequence;
mod service_log;
#[cfg(test)]
mod tests;
mod transaction;
mod verification;

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

pub use self::error::PartitionError;
pub use self::in_sync::InSync;
pub use self::replicas::{Backlog, Marks, Replicas, Subscription};
pub use self::sequence::SequenceError;
use self::sequence::Verdict;
pub use self::service_log::ServiceLog;
pub use self::transaction::{EndMarker, EpochRule, TransactionError};
use self::verification::Verifications;
pub use self::verification::{Claim, Guard};
use crate::config::TopicConfig;
use crate::metadata;
use crate::metrics;
use crate::record::{self, BatchHeader, MarkerRecord, ValidBatch};
use crate::runtime::time;
use crate::storage::{Decided, Log, ReadLimit, Store};
use crate::types::{Isolation, LeaderEpoch, Offset, Timestamp, TimestampType};

type Result<T> = std::result::Result<T, PartitionError>;

pub struct Partition {
    log: Rc<Log>,
    leader_epoch: LeaderEpoch,
    replicas: Replicas,
    terms: Cell<Terms>,
    verifications: Rc<Verifications>,
    /// Of a round of delayed delivery that is far behind, which is logged once an epoch.
    has_warned_of_round: Cell<bool>,
}

/// What the topic's settings say.
#[derive(Clone, Copy)]
struct Terms {
    timestamp_type: TimestampType,
    allows_deleting: bool,
    is_delay: bool,
}

/// Where a batch is. Nobody may be told before the high watermark has reached `next_offset`.
#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub base_offset: Offset,
    pub next_offset: Offset,
    /// `NONE` unless the topic stamps its batches.
    pub log_append_time: Timestamp,
    pub start_offset: Offset,
}

/// Where a reader stands, and what it believes about the partition.
#[derive(Clone, Copy, Debug)]
pub struct ReadPosition {
    pub offset: Offset,
    pub current_leader_epoch: LeaderEpoch,
    /// The epoch of the last batch that it read.
    pub last_fetched_epoch: LeaderEpoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochEnd {
    pub epoch: LeaderEpoch,
    pub end_offset: Offset,
}

#[derive(Clone, Copy, Debug)]
pub enum OffsetQuery {
    Start,
    End,
    AtOrAfter(Timestamp),
    MaxTimestamp,
    /// The last offset in tiered storage, or the first that is not, of which there is neither.
    Tiered,
}

#[derive(Clone, Copy, Debug)]
pub struct FoundOffset {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub leader_epoch: LeaderEpoch,
}

impl From<&TopicConfig> for Terms {
    fn from(config: &TopicConfig) -> Self {
        Self {
            timestamp_type: config.message_timestamp_type,
            allows_deleting: config.is_deleting() || !config.is_compacted(),
            is_delay: config.delay_target.is_some(),
        }
    }
}

impl Partition {
    pub fn new(log: Rc<Log>, state: &metadata::Partition, config: &TopicConfig) -> Self {
        log.set_policy(config.into());
        Self {
            leader_epoch: state.leader_epoch,
            replicas: Replicas::new(log.clone(), state, config.min_insync_replicas),
            log,
            terms: Cell::new(config.into()),
            verifications: Rc::default(),
            has_warned_of_round: Cell::new(false),
        }
    }

    /// `state` is of the same leader epoch.
    pub fn follow(&self, state: &metadata::Partition, config: &TopicConfig) {
        self.log.set_policy(config.into());
        self.terms.set(config.into());
        self.replicas.follow(state, config.min_insync_replicas);
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.leader_epoch
    }

    pub fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    pub fn log(&self) -> &Rc<Log> {
        &self.log
    }

    pub fn high_watermark(&self) -> Offset {
        self.replicas.high_watermark()
    }

    /// Where a `read_committed` reader must stop. A transaction counts as open until the high
    /// watermark has passed its marker.
    pub fn last_stable_offset(&self) -> Offset {
        let high_watermark = self.high_watermark();
        self.log.forget_markers_before(high_watermark);
        self.log.stable_offset(high_watermark)
    }

    pub fn visible_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark(),
            Isolation::ReadCommitted => self.last_stable_offset(),
        }
    }

    /// Visible batches, from the one that holds the start of `offsets`, which lies within the log.
    /// Only a `read_committed` reader is told of aborted transactions.
    pub async fn read_range(
        &self,
        offsets: Range<Offset>,
        limit: ReadLimit,
        isolation: Isolation,
    ) -> Result<Decided> {
        let offsets = offsets.start..offsets.end.min(self.visible_end(isolation));
        Ok(match isolation {
            Isolation::ReadUncommitted => self.log.read_range(offsets, limit).await?.into(),
            Isolation::ReadCommitted => self.log.read_stable(offsets, limit).await?,
        })
    }

    /// Like [`Self::read_range`], up to the visible end.
    pub async fn read(
        &self,
        offset: Offset,
        limit: ReadLimit,
        isolation: Isolation,
    ) -> Result<Decided> {
        self.read_range(offset..Offset::MAX, limit, isolation).await
    }

    /// Like [`Self::read`], or `None` if that would have to wait for the disk.
    pub fn read_from_memory(
        &self,
        offset: Offset,
        limit: ReadLimit,
        isolation: Isolation,
    ) -> Option<Decided> {
        let offsets = offset..self.visible_end(isolation);
        match isolation {
            Isolation::ReadUncommitted => self.log.read_from_memory(offsets, limit).map(Into::into),
            Isolation::ReadCommitted => self.log.read_stable_from_memory(offsets, limit),
        }
    }

    /// The guard to append with once the coordinator has confirmed that this partition is in the
    /// producer's transaction. `None` if that is open here already, so that nobody need be asked.
    pub fn verification(&self, claim: Claim) -> Result<Option<Guard>> {
        let is_open =
            transaction::is_open(self.log.producer(claim.producer).as_deref(), claim.epoch)?;
        Ok((!is_open).then(|| self.verifications.begin(claim)))
    }

    /// Gives the batch its offsets and appends it. A batch that an idempotent producer sends again
    /// is not appended, and gets the offsets that it got the first time.
    ///
    /// `guard` is what [`Self::verification`] gave for a transactional batch.
    pub fn append(
        &self,
        store: &Rc<Store>,
        batch: ValidBatch,
        guard: Option<Guard>,
        needs_all_replicas: bool,
        now: Timestamp,
    ) -> Result<Appended> {
        self.replicas.check_takes_appends(needs_all_replicas)?;
        let header = batch.header();
        match self.judge(header, guard)? {
            Verdict::Duplicate(first) => {
                let next_offset = first.last_offset + 1;
                let base_offset = next_offset + -i64::from(header.record_count());
                Ok(self.appended(base_offset..next_offset, first.appended_at))
            }
            Verdict::New if !store.has_room_for_producers() && self.is_of_new_client(header) => {
                Err(PartitionError::TooManyProducers)
            }
            Verdict::New => {
                let admitted = store.admit(&self.log, batch.len());
                self.replicas.note_admission(admitted.is_ok());
                admitted?;
                if header.is_transactional() {
                    self.verifications.note_batch(header.producer_id());
                }
                Ok(self.put(store, batch, now))
            }
        }
    }

    /// Ends the producer's transaction. As in Kafka, the marker is written even if there is none,
    /// since it also fences the producer's earlier epochs.
    pub fn append_marker(
        &self,
        store: &Rc<Store>,
        end: EndMarker,
        now: Timestamp,
    ) -> Result<Appended> {
        self.replicas.check_takes_appends(true)?;
        transaction::check_marker(self.log.producer(end.producer).as_deref(), end)?;
        let record = MarkerRecord {
            marker: end.marker,
            coordinator_epoch: end.coordinator_epoch,
        };
        let batch = record.into_batch(
            end.producer,
            end.epoch,
            self.terms.get().timestamp_type,
            now,
        );
        store.admit_marker(&self.log, batch.len())?;
        self.verifications.note_marker(end);
        self.log.forget_markers_before(self.high_watermark());
        Ok(self.put(store, batch, now))
    }

    /// Appends a control record of our own, which like a marker may use the disk's last space.
    pub fn append_note(
        &self,
        store: &Rc<Store>,
        key: &[u8],
        value: &[u8],
        now: Timestamp,
    ) -> Result<Appended> {
        self.replicas.check_takes_appends(true)?;
        let batch = record::note_batch(key, value, now);
        store.admit_marker(&self.log, batch.len())?;
        Ok(self.put(store, batch, now))
    }

    fn is_of_new_client(&self, batch: BatchHeader<'_>) -> bool {
        batch.has_producer_id()
            && !batch.producer_id().is_of_delay()
            && !self.log.name().topic.is_internal()
            && self.log.producer(batch.producer_id()).is_none()
    }

    /// The checks are in Kafka's order, so that a batch with several faults gets Kafka's answer.
    fn judge(&self, batch: BatchHeader<'_>, guard: Option<Guard>) -> Result<Verdict> {
        let producer = self.log.producer(batch.producer_id());
        let producer = producer.as_deref();
        // Only coordinators write to these, and they do not number their batches.
        let is_numbered = !self.log.name().topic.is_internal();
        let mut verdict = match is_numbered {
            true => sequence::check(producer, batch),
            false => Ok(Verdict::New),
        };
        if let Ok(duplicate @ Verdict::Duplicate(_)) = verdict {
            if sequence::is_round_far_behind(producer, batch)
                && !self.has_warned_of_round.replace(true)
            {
                tracing::warn!(
                    "{} drops delayed records as duplicates, though their round is far below the \
                     last of producer {}; a delay partition may have lost its newest records and \
                     had its clock set back, or a client may have sent a Deliver request",
                    self.log.name(),
                    batch.producer_id()
                );
            }
            return Ok(duplicate);
        }
        if batch.is_transactional() {
            let pending = self.verifications.get(batch.producer_id());
            transaction::check_guard(producer, batch, pending, guard)?;
            if let Some(pending) = pending.filter(|_| is_numbered) {
                verdict =
                    transaction::check_first_sequence(producer, batch.base_sequence(), pending)
                        .and(verdict);
            }
        }
        let verdict = verdict.map_err(|cause| PartitionError::Sequence {
            cause,
            start_offset: self.log.start_offset(),
        })?;
        if !batch.is_transactional() && producer.is_some_and(|p| p.transaction_start.is_some()) {
            return Err(TransactionError::Ongoing.into());
        }
        Ok(verdict)
    }

    fn put(&self, store: &Rc<Store>, batch: ValidBatch, now: Timestamp) -> Appended {
        let (header, base_offset) = (batch.header(), self.log.end_offset());
        let topic = self.log.partition().topic;
        metrics::count_append(topic, batch.len(), header.record_count() as usize);
        let bytes = batch.assign(base_offset, self.leader_epoch, now);
        store.append(&self.log, bytes, now);
        self.replicas.announce();
        self.appended(base_offset..self.log.end_offset(), now)
    }

    fn appended(&self, offsets: Range<Offset>, at: Timestamp) -> Appended {
        Appended {
            base_offset: offsets.start,
            next_offset: offsets.end,
            log_append_time: match self.terms.get().timestamp_type {
                TimestampType::LogAppendTime => at,
                TimestampType::CreateTime => Timestamp::NONE,
            },
            start_offset: self.log.start_offset(),
        }
    }

    /// Waits until every in-sync replica has synced `appended`.
    pub async fn committed(&self, appended: Appended) -> Result<Appended> {
        self.replicas
            .committed_unless_short(appended.next_offset)
            .await?;
        Ok(appended)
    }

    /// Deletes the records before `offset`, or all with `None`. Gives the new start offset, which
    /// is durable on every in-sync replica. The followers have until `deadline`.
    pub async fn delete_records(
        &self,
        store: &Store,
        offset: Option<Offset>,
        deadline: Instant,
    ) -> Result<Offset> {
        if self.terms.get().is_delay {
            return Err(PartitionError::MayBeWaiting);
        }
        if !self.terms.get().allows_deleting {
            return Err(PartitionError::CompactedOnly);
        }
        let (start, end) = (self.log.start_offset(), self.high_watermark());
        let offset = offset.unwrap_or(end);
        if !(Offset(0)..=end).contains(&offset) {
            return Err(PartitionError::OffsetOutOfRange { offset, start, end });
        }
        store.delete_records(&self.log, offset).await?;
        let left = deadline.saturating_duration_since(time::now());
        let started = time::timeout(left, self.replicas.started_at(offset)).await;
        started.ok_or(PartitionError::TimedOut)??;
        Ok(self.log.start_offset())
    }

    /// Checks that a reader may read at `position`. If what it read last is not in this log, this
    /// gives the place where the two part.
    pub fn check_position(&self, position: ReadPosition) -> Result<Option<EpochEnd>> {
        self.check_epoch(position.current_leader_epoch)?;
        let (start, end) = (self.log.start_offset(), self.log.end_offset());
        let offset = position.offset;
        let out_of_range = || PartitionError::OffsetOutOfRange { offset, start, end };
        if offset < start {
            return Err(out_of_range());
        }
        // The reader may come from a successor, and would start anew if it were called wrong.
        let is_ahead = offset > end || position.last_fetched_epoch > self.leader_epoch;
        if is_ahead && !self.replicas.is_confirmed() {
            return Err(PartitionError::NotLeader);
        }
        if position.last_fetched_epoch > LeaderEpoch::NONE {
            let found = self
                .end_of_epoch(position.last_fetched_epoch)
                .ok_or_else(out_of_range)?;
            if found.epoch < position.last_fetched_epoch || found.end_offset < offset {
                return Ok(Some(found));
            }
        }
        if offset > end {
            return Err(out_of_range());
        }
        Ok(None)
    }

    pub fn check_epoch(&self, believed: LeaderEpoch) -> Result<()> {
        PartitionError::check_epoch(believed, self.leader_epoch)
    }

    /// Where the last epoch that is not above `epoch` ends; `None` for one that has not begun.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<EpochEnd> {
        let current = self.leader_epoch;
        let (last_with_records, next_start) = self.log.epochs().around(epoch);
        (LeaderEpoch(0)..=current)
            .contains(&epoch)
            .then(|| EpochEnd {
                epoch: last_with_records
                    .filter(|_| epoch < current)
                    .unwrap_or(epoch),
                end_offset: next_start.unwrap_or(self.log.end_offset()),
            })
    }

    pub async fn find_offset(
        &self,
        query: OffsetQuery,
        isolation: Isolation,
    ) -> Result<Option<FoundOffset>> {
        if !matches!(query, OffsetQuery::Start) && !self.replicas.has_caught_up() {
            return Err(PartitionError::CatchingUp);
        }
        let is_visible = |found: &(Offset, _)| found.0 < self.visible_end(isolation);
        let found = match query {
            OffsetQuery::Start => Some((self.log.start_offset(), Timestamp::NONE)),
            OffsetQuery::End => {
                return Ok(Some(FoundOffset {
                    offset: self.visible_end(isolation),
                    timestamp: Timestamp::NONE,
                    leader_epoch: self.leader_epoch,
                }));
            }
            OffsetQuery::AtOrAfter(time) => self.log.find_time(time).await?.filter(is_visible),
            OffsetQuery::MaxTimestamp => self.log.find_max_time().await?.filter(is_visible),
            OffsetQuery::Tiered => None,
        };
        Ok(found.map(|(offset, timestamp)| FoundOffset {
            offset,
            timestamp,
            leader_epoch: self.epoch_at(offset),
        }))
    }

    /// At the end of the log, that is the epoch which the next record will have.
    fn epoch_at(&self, offset: Offset) -> LeaderEpoch {
        match offset < self.log.end_offset() {
            true => self
                .log
                .epochs()
                .epoch_at(offset)
                .unwrap_or(LeaderEpoch::NONE),
            false => self.leader_epoch,
        }
    }
}
