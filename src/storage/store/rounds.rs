//! Commit rounds: whatever arrived during one round is made durable by the next.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use futures_lite::future::or;
use rustc_hash::FxHashMap;

use super::Store;
use crate::runtime::sync::Event;
use crate::runtime::time;
use crate::storage::commitlog::{self, RoundBuilder, round_bytes};
use crate::storage::error::Result;
use crate::storage::layout::LogId;
use crate::storage::log::{Amount, Log, Phase};
use crate::types::{KIB, Offset};

/// A round of this size pays for its own sync, so it does not wait for more.
const WORTHWHILE_BYTES: usize = 128 * KIB;

pub struct Rounds {
    /// Logs with pending batches, in order of arrival.
    queue: RefCell<VecDeque<Rc<Log>>>,
    /// Appended since the last round began.
    arrived_bytes: Cell<usize>,
    changed: Event,
    /// Where the last synced round ended.
    synced_end: Cell<u64>,
}

impl Rounds {
    pub fn new(start: u64) -> Self {
        Self {
            queue: RefCell::default(),
            arrived_bytes: Cell::new(0),
            changed: Event::default(),
            synced_end: Cell::new(start),
        }
    }

    pub fn synced_end(&self) -> u64 {
        self.synced_end.get()
    }

    pub fn note_arrival(&self, bytes: usize) {
        let before = self.arrived_bytes.replace(self.arrived_bytes.get() + bytes);
        if before < WORTHWHILE_BYTES && self.is_worthwhile() {
            self.changed.notify();
        }
    }

    pub fn enqueue(&self, log: &Rc<Log>) {
        if !log.schedule.in_round_queue.replace(true) {
            if !self.has_work() {
                self.changed.notify();
            }
            self.queue.borrow_mut().push_back(log.clone());
        }
    }

    pub fn queue_length(&self) -> usize {
        self.queue.borrow().len()
    }

    fn has_work(&self) -> bool {
        !self.queue.borrow().is_empty()
    }

    fn is_worthwhile(&self) -> bool {
        self.arrived_bytes.get() >= WORTHWHILE_BYTES
    }

    /// Takes logs from the queue until the round is full. Those that have since been deleted, or
    /// begun a direct write, are left out.
    fn take_members(&self, bytes_max: usize) -> (Vec<Rc<Log>>, Amount) {
        let mut queue = self.queue.borrow_mut();
        let (mut members, mut total) = (Vec::with_capacity(queue.len()), Amount::default());
        while let Some(log) = queue.pop_front() {
            let pending = log.tail().pending();
            if log.phase() == Phase::Open
                && log.schedule.direct_writes.get() == 0
                && pending.count > 0
            {
                if !members.is_empty() && round_bytes(total + pending) > bytes_max {
                    queue.push_front(log);
                    return (members, total);
                }
                total = total + pending;
                members.push(log.clone());
            }
            log.schedule.in_round_queue.set(false);
        }
        self.arrived_bytes.set(0);
        (members, total)
    }
}

pub async fn run(store: Rc<Store>, mut commit_log: commitlog::Writer) -> Result<()> {
    let (mut last_start, mut unsynced) = (time::now(), Unsynced::default());
    loop {
        let turn = async {
            wait_for_turn(&store, last_start).await;
            true
        };
        let flush_timer = async {
            unsynced.due().await;
            false
        };
        let Some(has_turn) = store.unless_stopping(or(flush_timer, turn)).await else {
            return Ok(());
        };
        if !has_turn || !commit_log.has_room(store.checkpoints.replay_from()) {
            unsynced.sync(&store, &mut commit_log).await?;
            if has_turn {
                store.resources.pace.hurry();
            }
            store
                .unless_stopping(store.checkpoints.make_room(&commit_log))
                .await;
            continue;
        }
        last_start = time::now();
        let (members, total) = store.rounds.take_members(store.options.round_bytes_max);
        if members.is_empty() {
            continue;
        }
        let mut round = commit_log.begin_round(total);
        let ends: Vec<Offset> = members
            .iter()
            .map(|log| add_pending(&mut round, log))
            .collect();
        let needs_sync = members.iter().any(|log| unsynced.add(log));
        let round = round.finish();
        store.resources.pace.note_round();
        store
            .space
            .insist(async || {
                commit_log
                    .write(&round, store.checkpoints.replay_from(), needs_sync)
                    .await
            })
            .await?;
        if needs_sync {
            unsynced.sync(&store, &mut commit_log).await?;
        }
        store.resources.pace.note_round_end(total.bytes);
        store.rounds.synced_end.set(commit_log.synced_end());
        for (log, end) in members.iter().zip(ends) {
            log.advance_durable(end);
            store.write_behind.consider(log, &store.options);
        }
        store.checkpoints.consider(&store);
    }
}

/// The flush timer: what has been acknowledged since the last sync, under relaxed flushing.
#[derive(Default)]
struct Unsynced {
    /// The offset of each log's first such record.
    starts: FxHashMap<LogId, Offset>,
    deadline: Option<Instant>,
}

impl Unsynced {
    /// For a log whose batches have just joined a round: says whether that round must be synced.
    fn add(&mut self, log: &Log) -> bool {
        // A transaction would commit without the records that it has lost, and stay open for ever
        // without its marker. A delay topic does not deliver again what was acknowledged.
        let must_sync = log.schedule.must_sync_before.get() > log.durable_offset();
        let Some(relaxed) = log.policy().relaxed_flush.filter(|_| !must_sync) else {
            return true;
        };
        let due = relaxed
            .interval
            .and_then(|interval| time::now().checked_add(interval));
        self.deadline = self.deadline.into_iter().chain(due).min();
        log.end_offset() - *self.starts.entry(log.id()).or_insert(log.durable_offset())
            >= relaxed.records
    }

    async fn due(&self) {
        match self.deadline {
            Some(deadline) => time::sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }

    async fn sync(&mut self, store: &Store, commit_log: &mut commitlog::Writer) -> Result<()> {
        commit_log.sync().await?;
        *self = Self::default();
        store.rounds.synced_end.set(commit_log.synced_end());
        Ok(())
    }
}

/// A quiet shard starts a round at once. If batches arrived during the last one, the load is
/// sustained, and spacing small rounds apart saves most of their cost.
async fn wait_for_turn(store: &Store, last_start: Instant) {
    let rounds = &store.rounds;
    if rounds.has_work() {
        let interval = time::sleep_until(last_start + store.options.round_interval);
        or(rounds.changed.until(|| rounds.is_worthwhile()), interval).await;
    }
    rounds.changed.until(|| rounds.has_work()).await;
    let pace = &store.resources.pace;
    store.checkpoints.throttle(rounds.synced_end(), pace).await;
    if store.resources.unwritten.available() == 0 {
        pace.hurry();
    }
    // Holding back acknowledgements is what slows producers down to the speed of the disk.
    store
        .write_behind
        .make_room(&store.resources.unwritten)
        .await;
}

/// Gives the offset up to which the round will make the log durable.
fn add_pending(round: &mut RoundBuilder, log: &Log) -> Offset {
    for batch in log.tail().take_pending() {
        round.add(log.id(), batch);
    }
    log.end_offset()
}
