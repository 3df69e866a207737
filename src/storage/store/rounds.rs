//! Commit rounds: whatever arrived during one round is made durable by the next.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use super::Store;
use crate::runtime::sync::Event;
use crate::runtime::time;
use crate::storage::commitlog::{self, RoundBuilder, round_bytes};
use crate::storage::error::Result;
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
    end: Cell<u64>,
}

impl Rounds {
    pub fn new(start: u64) -> Self {
        Self {
            queue: RefCell::default(),
            arrived_bytes: Cell::new(0),
            changed: Event::default(),
            end: Cell::new(start),
        }
    }

    pub fn end(&self) -> u64 {
        self.end.get()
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
    let mut last_start = time::now();
    loop {
        let turn = wait_for_turn(&store, &commit_log, last_start);
        if store.unless_stopping(turn).await.is_none() {
            return Ok(());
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
        commit_log
            .commit(round, store.checkpoints.replay_from())
            .await?;
        store.rounds.end.set(commit_log.end());
        for (log, end) in members.iter().zip(ends) {
            log.advance_durable(end);
            store.write_behind.consider(log, &store.options);
        }
        store.checkpoints.consider(&store);
    }
}

/// A quiet shard starts a round at once. If batches arrived during the last one, the load is
/// sustained, and spacing small rounds apart saves most of their cost.
async fn wait_for_turn(store: &Store, commit_log: &commitlog::Writer, last_start: Instant) {
    let rounds = &store.rounds;
    if rounds.has_work() {
        let interval = time::sleep_until(last_start + store.options.round_interval);
        futures_lite::future::or(rounds.changed.until(|| rounds.is_worthwhile()), interval).await;
    }
    rounds.changed.until(|| rounds.has_work()).await;
    // Holding back acknowledgements is what slows producers down to the speed of the disk.
    store
        .write_behind
        .make_room(&store.resources.unwritten)
        .await;
    store.checkpoints.make_room(commit_log).await;
}

/// Gives the offset up to which the round will make the log durable.
fn add_pending(round: &mut RoundBuilder, log: &Log) -> Offset {
    for batch in log.tail().take_pending() {
        round.add(log.id(), batch);
    }
    log.end_offset()
}
