//! For tests of machines: a log in memory, and a bench that runs one without any runtime.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;

use super::{Machine, Room, Turn, load};
use crate::config::Config;
use crate::metadata::Image;
use crate::partition::{EndMarker, Guard, PartitionError, ServiceLog};
use crate::record::{self, BatchHeader, MarkerRecord};
use crate::runtime::sync::Event;
use crate::storage::Fetched;
use crate::types::{KIB, LeaderEpoch, MIB, Offset, Timestamp, TimestampType};

pub struct MemoryLog {
    pub batches: RefCell<Vec<Bytes>>,
    pub end: Cell<Offset>,
    pub epoch: Cell<LeaderEpoch>,
    pub batch_bytes_max: Cell<usize>,
    /// What every append fails with.
    pub refusal: RefCell<Option<PartitionError>>,
    /// Nothing from here on is committed.
    pub stalled_at: Cell<Option<Offset>>,
    pub resumed: Event,
}

/// A simulation must hold a reply back until the log is committed as far as it went after the
/// turn, as the driver does, or else never lose records in a crash.
pub struct Bench<M> {
    pub machine: M,
    pub log: Rc<MemoryLog>,
    pub config: Config,
    pub image: Image,
    pub now: Timestamp,
    pub clock: Instant,
    pub room: Room,
    rng: Rng,
}

impl Default for MemoryLog {
    fn default() -> Self {
        Self {
            batches: RefCell::default(),
            end: Cell::default(),
            epoch: Cell::default(),
            batch_bytes_max: Cell::new(4 * KIB),
            refusal: RefCell::default(),
            stalled_at: Cell::default(),
            resumed: Event::default(),
        }
    }
}

impl ServiceLog for Rc<MemoryLog> {
    fn epoch(&self) -> LeaderEpoch {
        self.epoch.get()
    }

    fn offsets(&self) -> Range<Offset> {
        Offset(0)..self.end.get()
    }

    fn batch_bytes_max(&self) -> usize {
        self.batch_bytes_max.get()
    }

    fn append(
        &self,
        batch: Bytes,
        _: Option<Guard>,
        _: Timestamp,
    ) -> Result<Offset, PartitionError> {
        assert!(batch.len() <= self.batch_bytes_max());
        self.refusal.borrow().clone().map_or(Ok(()), Err)?;
        let (mut batch, base_offset) = (batch.to_vec(), self.end.get());
        record::set_placement(&mut batch, base_offset, self.epoch.get());
        self.end.set(next_offset(&batch));
        self.batches.borrow_mut().push(batch.into());
        Ok(base_offset)
    }

    fn append_marker(&self, end: EndMarker, now: Timestamp) -> Result<(), PartitionError> {
        let record = MarkerRecord {
            marker: end.marker,
            coordinator_epoch: end.coordinator_epoch,
        };
        let batch = record.into_batch(end.producer, end.epoch, TimestampType::CreateTime, now);
        let batch = batch.assign(self.end.get(), self.epoch.get(), now);
        self.append(batch, None, now).map(drop)
    }

    async fn read(&self, offset: Offset) -> Result<Fetched, PartitionError> {
        let batches = self.batches.borrow();
        let first = batches.iter().find(|batch| next_offset(batch) > offset);
        Ok(Fetched {
            next_offset: first.map_or(offset, |batch| next_offset(batch)),
            chunks: first.into_iter().cloned().collect(),
        })
    }

    async fn committed(&self, end: Offset) -> Result<(), PartitionError> {
        let is_committed = || self.stalled_at.get().is_none_or(|stalled| end <= stalled);
        self.resumed.until(is_committed).await;
        Ok(())
    }
}

impl<M: Machine> Bench<M> {
    pub fn new(seed: u64, config: Config, image: Image) -> Self {
        let mut bench = Self {
            machine: M::default(),
            log: Rc::default(),
            config,
            image,
            now: Timestamp(1_700_000_000_000),
            clock: Instant::now(),
            room: Room::ForNewIds,
            rng: Rng::with_seed(seed),
        };
        bench.log.batch_bytes_max.set(MIB);
        bench.start();
        bench
    }

    fn start(&mut self) {
        let mut first = Rc::from("");
        while let Some(next) = self.run(|machine, turn| machine.start(turn, &first)) {
            first = next;
        }
    }

    pub fn run<T>(&mut self, command: impl FnOnce(&mut M, &mut Turn<'_>) -> T) -> T {
        let mut turn = Turn {
            now: self.now,
            clock: self.clock,
            image: &self.image,
            config: &self.config,
            rng: &mut self.rng,
            epoch: self.log.epoch(),
            room: self.room,
            journal: &self.log,
        };
        command(&mut self.machine, &mut turn)
    }

    /// Lets time pass, serving each timer when it is due.
    pub fn advance(&mut self, duration: Duration) {
        let (start, start_now, end) = (self.clock, self.now, self.clock + duration);
        loop {
            let due = self.machine.deadline().filter(|&due| due <= end);
            self.clock = due.unwrap_or(end).max(self.clock);
            self.now = Timestamp(start_now.0 + (self.clock - start).as_millis() as i64);
            match due {
                Some(_) => self.run(M::expire),
                None => return,
            }
        }
    }

    pub fn follow(&mut self, image: Image) {
        let changes = image.changes_since(&self.image);
        self.image = image;
        self.run(|machine, turn| machine.follow(turn, &changes));
    }

    /// What a successor would load now.
    pub fn loaded(&self) -> M {
        let mut machine = M::default();
        for batch in self.log.batches.borrow().iter() {
            load::replay(&mut machine, BatchHeader::parse(batch).unwrap(), batch).unwrap();
        }
        machine
    }

    /// Loses the batches that end after `kept`, and starts a successor.
    pub fn crash(&mut self, kept: Offset) {
        let mut batches = self.log.batches.take();
        batches.retain(|batch| next_offset(batch) <= kept);
        let end = batches.last().map(|batch| next_offset(batch));
        self.log.end.set(end.unwrap_or_default());
        self.log.batches.replace(batches);
        self.log.epoch.set(LeaderEpoch(self.log.epoch().0 + 1));
        self.machine = self.loaded();
        self.start();
    }

    /// Drops the batches of which every record has a later one with its key, as compaction would.
    /// Transactional batches stay.
    pub fn compact(&mut self) {
        let keys = |batch: &Bytes| -> Vec<Vec<u8>> {
            let records = record::Records::of(batch).unwrap();
            let key = |record: Result<record::Record<'_>, _>| record.unwrap().key.unwrap().to_vec();
            records.iter().map(key).collect()
        };
        let is_plain = |batch: &Bytes| !BatchHeader::parse(batch).unwrap().is_transactional();
        let mut batches = self.log.batches.borrow_mut();
        let mut last = BTreeMap::new();
        for batch in batches.iter().filter(|batch| is_plain(batch)) {
            last.extend(keys(batch).into_iter().map(|key| (key, next_offset(batch))));
        }
        batches.retain(|batch| {
            !is_plain(batch)
                || keys(batch)
                    .iter()
                    .any(|key| last[key] == next_offset(batch))
        });
    }
}

fn next_offset(batch: &[u8]) -> Offset {
    BatchHeader::parse(batch).unwrap().next_offset()
}
