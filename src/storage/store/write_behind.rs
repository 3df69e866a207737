//! Writes tails to their segments when they are large or idle, or when memory is short. The others
//! wait for the next checkpoint.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::rc::Rc;

use super::Store;
use crate::runtime::sync::{Budget, Event, Share};
use crate::storage::error::Result;
use crate::storage::log::{Log, Phase};
use crate::storage::options::StoreOptions;
use crate::types::MIB;

/// Background writes are few and modest, so that a round's write does not queue behind them.
pub const PIECE_BYTES: usize = MIB;
pub const IN_FLIGHT_MAX: usize = 4;

#[derive(Default)]
pub struct WriteBehind {
    queue: RefCell<VecDeque<Rc<Log>>>,
    short_of_memory: Cell<bool>,
    changed: Event,
}

impl WriteBehind {
    pub fn consider(&self, log: &Rc<Log>, options: &StoreOptions) {
        if log.tail().unwritten_bytes() >= options.write_behind_bytes {
            self.enqueue(log);
        }
    }

    /// Starts freeing memory if most of it is used.
    pub fn note_usage(&self, unwritten: &Budget) {
        if is_mostly_used(unwritten) {
            self.short_of_memory.set(true);
            self.changed.notify();
        }
    }

    /// Waits while all memory for unwritten batches is used.
    pub async fn make_room(&self, unwritten: &Budget) {
        let has_room = || {
            self.note_usage(unwritten);
            unwritten.available() > 0
        };
        unwritten.until(has_room).await;
    }

    pub fn enqueue(&self, log: &Rc<Log>) {
        if !log.schedule.in_write_behind.replace(true) {
            self.queue.borrow_mut().push_back(log.clone());
            self.changed.notify();
        }
    }

    /// Queues the largest tails, a quarter of what is unwritten, which keeps the writes large.
    fn enqueue_largest(&self, store: &Store) {
        let mut logs = store.logs();
        logs.retain(|log| log.phase() == Phase::Open && log.tail().unwritten_bytes() > 0);
        logs.sort_by_cached_key(|log| Reverse(log.tail().unwritten_bytes()));
        let mut wanted_bytes = store.resources.unwritten.used() / 4;
        for log in logs {
            self.enqueue(&log);
            match wanted_bytes.checked_sub(log.tail().unwritten_bytes()) {
                Some(rest) => wanted_bytes = rest,
                None => break,
            }
        }
    }
}

pub async fn run(store: Rc<Store>) -> Result<()> {
    let this = &store.write_behind;
    let slots = Budget::new(IN_FLIGHT_MAX);
    let has_work = || this.short_of_memory.get() || !this.queue.borrow().is_empty();
    while store
        .unless_stopping(this.changed.until(has_work))
        .await
        .is_some()
    {
        let slot = slots.take(1).await;
        let Some(log) = this.queue.borrow_mut().pop_front() else {
            this.short_of_memory.set(false);
            if is_mostly_used(&store.resources.unwritten) {
                this.enqueue_largest(&store);
            }
            continue;
        };
        store.spawn_background(write(store.clone(), log, slot));
    }
    Ok(())
}

async fn write(store: Rc<Store>, log: Rc<Log>, _slot: Share) -> Result<()> {
    store
        .space
        .insist(async || log.write(PIECE_BYTES).await)
        .await?;
    log.schedule.in_write_behind.set(false);
    store.write_behind.consider(&log, &store.options);
    store.write_behind.note_usage(&store.resources.unwritten);
    Ok(())
}

/// Whether three quarters of `budget` are in use.
fn is_mostly_used(budget: &Budget) -> bool {
    budget.used() / 3 >= budget.available()
}
