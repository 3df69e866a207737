//! Runs the groups' state machine over its log: loading, appending, waiting and the timer.
//!
//! Records are replayed as they are appended, and every reply waits until the log is committed as
//! far as it went when the reply was decided. So commits overlap and share their syncs, and nobody
//! learns what a crash could take back.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::lock::Mutex;

use super::groups::{Commit, FetchedOffsets, Groups, Outcomes};
use super::records::{CommittedOffset, NamedPartition, OffsetRecord};
use super::{GroupError, OFFSETS_TOPIC, load};
use crate::config::Config;
use crate::metadata::{Image, Topic};
use crate::partition::{PartitionError, ServiceLog};
use crate::record::BatchBuilder;
use crate::runtime::sync::Event;
use crate::runtime::{self, time};
use crate::types::{Compression, PartitionId, PartitionIndex, Timestamp, TopicName};

type Result<T> = std::result::Result<T, GroupError>;

/// Coordinates the groups of one partition of the offsets topic.
pub struct Coordinator<L> {
    index: PartitionIndex,
    log: Rc<L>,
    config: Arc<Config>,
    /// `None` until the first use. The lock is held across a wait only to load and to sweep.
    groups: Mutex<Option<Result<Groups>>>,
    image: RefCell<Image>,
    /// Deleted topics whose offsets are still to be removed, before anything else is decided.
    /// Not every record has a topic id that would tell it from a successor's.
    deleted_topics: RefCell<BTreeSet<TopicName>>,
    has_new_deletions: Cell<bool>,
    is_stopping: Cell<bool>,
    changed: Event,
}

impl<L: ServiceLog> Coordinator<L> {
    pub fn new(index: PartitionIndex, log: L, config: Arc<Config>, image: Image) -> Self {
        Self {
            index,
            log: Rc::new(log),
            config,
            groups: Mutex::default(),
            image: RefCell::new(image),
            deleted_topics: RefCell::default(),
            has_new_deletions: Cell::new(false),
            is_stopping: Cell::new(false),
            changed: Event::default(),
        }
    }

    /// `deleted` are the topics that the last image had, and this one does not.
    pub fn follow(&self, image: Image, deleted: &[Arc<Topic>]) {
        self.image.replace(image);
        if !deleted.is_empty() {
            let names = deleted.iter().map(|topic| topic.name.clone());
            self.deleted_topics.borrow_mut().extend(names);
            self.has_new_deletions.set(true);
            self.changed.notify();
        }
    }

    /// The offsets that are accepted become durable together.
    pub async fn commit(&self, commit: Commit) -> Result<Outcomes> {
        self.decide(|groups| {
            let (now, length_max) = (time::wall_clock(), self.config.offset_metadata_max_bytes);
            let (records, outcomes) =
                groups.commit(commit, &self.image.borrow(), length_max, now)?;
            if !records.is_empty() {
                let (batch, count) = self.fill_batch(&records, now);
                if count < records.len() {
                    return Err(GroupError::BatchTooLarge);
                }
                self.append(groups, batch, records.into_iter(), now)?;
            }
            Ok(outcomes)
        })
        .await
    }

    /// What the group has for the `wanted` partitions, or for all.
    pub async fn fetch(
        &self,
        group: &str,
        wanted: Option<&[PartitionId]>,
    ) -> Result<FetchedOffsets> {
        self.decide(|groups| Ok(groups.fetch(group, wanted, &self.image.borrow())))
            .await
    }

    /// Removes expired offsets and those of deleted topics, until [`Self::stop`].
    pub async fn run(&self) {
        let interval = Duration::from_millis(self.config.offsets_retention_check_interval_ms);
        let mut next_expiry = time::now() + interval;
        loop {
            let has_work = || self.has_new_deletions.get() || self.is_stopping.get();
            let left = next_expiry.saturating_duration_since(time::now());
            time::timeout(left, self.changed.until(has_work)).await;
            let result = if self.has_new_deletions.take() {
                self.decide(|_| Ok(())).await
            } else if self.is_stopping.get() {
                return;
            } else {
                let expired = self.expire().await;
                next_expiry = time::now() + interval;
                expired
            };
            if let Err(error) = result
                && error != GroupError::Log(PartitionError::Unknown)
            {
                let index = self.index;
                tracing::warn!("cannot remove offsets from {OFFSETS_TOPIC}-{index}: {error}");
            }
        }
    }

    pub fn stop(&self) {
        self.is_stopping.set(true);
        self.changed.notify();
    }

    /// Runs `command` on the current state, and gives its reply once that state is committed.
    async fn decide<T>(&self, command: impl FnOnce(&mut Groups) -> Result<T>) -> Result<T> {
        let reply = {
            let mut slot = self.groups.lock().await;
            let groups = self.loaded(&mut slot).await?;
            self.forget_deleted_topics(groups).await?;
            command(groups)
        };
        self.log.committed(self.log.offsets().end).await?;
        reply
    }

    /// Damage is remembered, so that retrying clients do not have the log read over and over.
    async fn loaded<'a>(&self, slot: &'a mut Option<Result<Groups>>) -> Result<&'a mut Groups> {
        let groups = match slot {
            Some(groups) => groups,
            None => {
                let log = self.log.clone();
                let loaded = runtime::spawn_background(async move { load::load(&*log).await });
                slot.insert(match loaded.await {
                    Ok(groups) => Ok(groups),
                    Err(GroupError::Log(error)) if error != PartitionError::Damaged => {
                        return Err(error.into());
                    }
                    Err(damage) => {
                        let index = self.index;
                        tracing::error!("cannot load {OFFSETS_TOPIC}-{index}: {damage}");
                        Err(damage)
                    }
                })
            }
        };
        groups.as_mut().map_err(|error| error.clone())
    }

    async fn forget_deleted_topics(&self, groups: &mut Groups) -> Result<()> {
        loop {
            let names = self.deleted_topics.borrow().clone();
            if names.is_empty() {
                return Ok(());
            }
            self.sweep(groups, |partition, _| names.contains(&*partition.topic))
                .await?;
            let mut deleted = self.deleted_topics.borrow_mut();
            deleted.retain(|name| !names.contains(name));
        }
    }

    /// Groups that are not loaded take no memory, and wait for their first use.
    async fn expire(&self) -> Result<()> {
        let Some(Ok(groups)) = &mut *self.groups.lock().await else {
            return Ok(());
        };
        let now = time::wall_clock();
        let retention_ms = self.config.offsets_retention_minutes * 60_000;
        self.sweep(groups, |_, offset| offset.has_expired(now, retention_ms))
            .await
    }

    async fn sweep(
        &self,
        groups: &mut Groups,
        is_obsolete: impl Fn(&NamedPartition, &CommittedOffset) -> bool,
    ) -> Result<()> {
        let mut next = Some(Rc::from(""));
        while let Some(first) = next {
            let step = groups.sweep(&first, &is_obsolete);
            let mut tombstones = step.tombstones.into_iter();
            while tombstones.len() > 0 {
                let now = time::wall_clock();
                let (batch, count @ 1..) = self.fill_batch(tombstones.as_slice(), now) else {
                    return Err(GroupError::BatchTooLarge);
                };
                self.append(groups, batch, tombstones.by_ref().take(count), now)?;
                // However many there are, only one batch waits in memory.
                self.log.committed(self.log.offsets().end).await?;
            }
            next = step.next;
            runtime::yield_if_needed().await;
        }
        Ok(())
    }

    /// A batch of as many of `records` as are sure to fit, and their number.
    fn fill_batch(&self, records: &[OffsetRecord], now: Timestamp) -> (BatchBuilder, usize) {
        /// Bounds what a batch adds to a record's key and value.
        const FRAMING_BYTES_MAX: usize = 24;
        let mut batch = BatchBuilder::new(Compression::None);
        for (count, record) in records.iter().enumerate() {
            let (key, value) = record.encode();
            let record_bytes = key.len() + value.as_ref().map_or(0, Vec::len) + FRAMING_BYTES_MAX;
            if batch.size_bytes() + record_bytes > self.log.batch_bytes_max() {
                return (batch, count);
            }
            batch.push(now, Some(&key), value.as_deref(), &[]);
        }
        (batch, records.len())
    }

    /// `records` are those of `batch`.
    fn append(
        &self,
        groups: &mut Groups,
        batch: BatchBuilder,
        records: impl Iterator<Item = OffsetRecord>,
        now: Timestamp,
    ) -> Result<()> {
        let base_offset = self.log.append(batch.finish().freeze(), now)?;
        for (record, delta) in records.zip(0..) {
            groups.replay(record, base_offset + delta, None);
        }
        Ok(())
    }
}
