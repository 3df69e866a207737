//! Checkpoints: they bound what recovery must read, and free the commit log's files for reuse.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::lock::Mutex;
use futures_util::{StreamExt, stream};
use rustc_hash::FxHashSet;

use super::Store;
use super::folders::FolderState;
use super::write_behind::{IN_FLIGHT_MAX, PIECE_BYTES};
use crate::runtime::sync::Event;
use crate::runtime::{disk, time};
use crate::storage::checkpoint::{LogCheckpoint, LogCheckpoints, RunId, ShardCheckpoint};
use crate::storage::commitlog::{self, Place};
use crate::storage::error::{Result, StorageError};
use crate::storage::layout::{self, LogId};
use crate::storage::log::{Log, Phase};
use crate::storage::pace::Pace;

/// At a stop there is no latency left to protect.
const IN_FLIGHT_AT_STOP: usize = 32;
/// How many logs one checkpoint saves the derived files of, at four syncs each. Logs that grow alike
/// are all due at once, and the commit log would fill before thousands were done.
const SAVES_MAX: usize = 1000;

/// The longest that a round waits for a checkpoint to gain ground.
const THROTTLE_TIME: Duration = Duration::from_millis(200);

pub struct Checkpoints {
    path: PathBuf,
    run: RunId,
    /// As the durable checkpoint has it.
    replay_from: Cell<u64>,
    /// Written past the commit log since the last checkpoint began; recovery reads that too.
    direct_bytes: Cell<u64>,
    wanted: Cell<bool>,
    progress: Cell<Option<Progress>>,
    /// The logs that cuts are about to leave.
    expected: RefCell<LogCheckpoints>,
    /// Held while logs are checkpointed, and while the file is replaced.
    turn: Mutex<()>,
    file_turn: Mutex<()>,
    changed: Event,
}

/// How far a checkpoint has come, and how far the rounds may therefore go.
#[derive(Clone, Copy)]
struct Progress {
    /// The end of the commit log when it began, and the room after that.
    start: u64,
    room_bytes: u64,
    steps_done: u64,
    steps: u64,
}

/// Of the steps for one log, this many are for writing and syncing it, and one for tidying up.
const STEPS_TO_ADVANCE: u64 = 3;

impl Progress {
    /// The rounds get an eighth of the room as a head start, and the rest as the work gets done.
    fn allows(self, end: u64) -> bool {
        let done = self.steps_done as f64 / self.steps.max(1) as f64;
        (end - self.start) as f64 <= self.room_bytes as f64 * (1.0 + 7.0 * done) / 8.0
    }
}

impl Checkpoints {
    pub fn new(place: &Place, start: u64) -> Self {
        Self {
            path: place.folder.join(layout::CHECKPOINT),
            run: place.salt.run,
            replay_from: Cell::new(start),
            direct_bytes: Cell::new(0),
            wanted: Cell::new(false),
            progress: Cell::new(None),
            expected: RefCell::default(),
            turn: Mutex::new(()),
            file_turn: Mutex::new(()),
            changed: Event::default(),
        }
    }

    pub fn replay_from(&self) -> u64 {
        self.replay_from.get()
    }

    /// Keeps every log's checkpoint, and the files that it names, as they are.
    pub async fn pause(&self) -> impl Sized {
        self.turn.lock().await
    }

    pub fn expect(&self, id: LogId, checkpoint: LogCheckpoint) {
        self.expected.borrow_mut().0.insert(id, checkpoint);
    }

    pub fn stop_expecting(&self, id: LogId) {
        self.expected.borrow_mut().0.remove(&id);
    }

    pub fn note_direct_write(&self, store: &Store, bytes: usize) {
        self.direct_bytes
            .set(self.direct_bytes.get() + bytes as u64);
        self.consider(store);
    }

    /// A checkpoint starts when the commit log is half full, so that rounds go on in the other.
    pub fn consider(&self, store: &Store) {
        if self.is_half_full(store) {
            self.changed.notify();
        }
    }

    /// Waits until a round can be written.
    pub async fn make_room(&self, commit_log: &commitlog::Writer) {
        let has_room = || commit_log.has_room(self.replay_from());
        if !has_room() {
            self.wanted.set(true);
            self.changed.notify();
            self.changed.until(has_room).await;
            self.wanted.set(false);
        }
    }

    /// Holds a round back a little if the commit log is filling faster than a checkpoint frees it.
    /// Otherwise it would fill up, and all producers would wait for the rest of the checkpoint.
    pub async fn throttle(&self, end: u64, pace: &Pace) {
        let is_allowed = || self.progress.get().is_none_or(|it| it.allows(end));
        if !is_allowed() {
            pace.hurry();
            time::timeout(THROTTLE_TIME, self.changed.until(is_allowed)).await;
        }
    }

    fn note_steps(&self, steps: u64) {
        if let Some(mut progress) = self.progress.get() {
            progress.steps_done += steps;
            self.progress.set(Some(progress));
            self.changed.notify();
        }
    }

    fn is_half_full(&self, store: &Store) -> bool {
        let used = store.rounds.synced_end() - self.replay_from() + self.direct_bytes.get();
        used >= store.options.commit_log_bytes / 2
    }
}

pub async fn run(store: Rc<Store>) -> Result<()> {
    let this = &store.checkpoints;
    let is_due = || {
        this.is_half_full(&store)
            || (this.wanted.get() && store.rounds.synced_end() > this.replay_from())
    };
    loop {
        let due = time::timeout(
            store.options.checkpoint_interval,
            this.changed.until(is_due),
        );
        if store.unless_stopping(due).await.is_none() {
            return Ok(());
        }
        store
            .space
            .insist(async || checkpoint(&store).await)
            .await?;
    }
}

async fn checkpoint(store: &Store) -> Result<()> {
    let this = &store.checkpoints;
    let _turn = this.turn.lock().await;
    // Every entry before this position is of a batch that the logs below already hold.
    let replay_from = store.rounds.synced_end();
    this.direct_bytes.set(0);
    let mut changed = store.logs();
    changed.retain(|log| log.phase() != Phase::Creating && log.is_ahead_of_checkpoint());
    if changed.is_empty() && replay_from == this.replay_from() {
        return Ok(());
    }
    // The file in which replay starts, and the one being written, may be mostly unused.
    let file_bytes = store.options.commit_file_bytes;
    let taken_bytes = replay_from - this.replay_from() + 2 * file_bytes;
    this.progress.set(Some(Progress {
        start: replay_from,
        room_bytes: (store.options.commit_log_bytes.saturating_sub(taken_bytes)).max(file_bytes),
        steps_done: 0,
        steps: changed.len() as u64 * (STEPS_TO_ADVANCE + 1),
    }));
    let result = advance_to(store, &changed, Some(replay_from)).await;
    this.progress.set(None);
    this.changed.notify();
    result
}

/// Checkpoints only `logs`, which leaves the commit log as it is.
pub async fn advance(store: &Store, logs: &[Rc<Log>]) -> Result<()> {
    let _turn = store.checkpoints.turn.lock().await;
    advance_to(store, logs, None).await
}

async fn advance_to(store: &Store, logs: &[Rc<Log>], replay_from: Option<u64>) -> Result<()> {
    let sizes = logs.iter().map(|log| (log.rescan_bytes(), log.id()));
    let (due_bytes, first) = (store.options.rescan_bytes_max, furthest_behind(sizes));
    let advance = async |log: &Log| {
        // A log whose turn has not come is saved all the same once it is twice as far behind.
        let leeway = if first.contains(&log.id()) { 1 } else { 2 };
        let result = log.checkpoint(PIECE_BYTES, leeway * due_bytes).await;
        store.checkpoints.note_steps(STEPS_TO_ADVANCE);
        result
    };
    for_each(logs, IN_FLIGHT_MAX, advance).await?;
    write_file_from(store, replay_from).await?;
    let settle = async |log: &Log| {
        store.checkpoints.note_steps(1);
        log.settle().await
    };
    for_each(logs, 1, settle).await
}

/// The logs whose turn it is to be saved, if they are due.
fn furthest_behind(rescan_bytes: impl Iterator<Item = (u64, LogId)>) -> FxHashSet<LogId> {
    let mut all = Vec::from_iter(rescan_bytes.map(Reverse));
    if all.len() > SAVES_MAX {
        all.select_nth_unstable(SAVES_MAX);
        all.truncate(SAVES_MAX);
    }
    all.into_iter().map(|Reverse((_, id))| id).collect()
}

/// Durably stores every log's last checkpoint, and leaves the start of replay where it is.
pub async fn write_file(store: &Store) -> Result<()> {
    write_file_from(store, None).await
}

/// Like [`write_file`], but also moves the start of replay forward to `replay_from`, if given.
async fn write_file_from(store: &Store, replay_from: Option<u64>) -> Result<()> {
    let this = &store.checkpoints;
    let _turn = this.file_turn.lock().await;
    let replay_from = replay_from.unwrap_or(0).max(this.replay_from());
    let checkpoint = ShardCheckpoint {
        run: this.run,
        replay_from,
        logs: collect(store),
    };
    disk::replace_file(&this.path, checkpoint.encode()).await?;
    this.replay_from.set(replay_from);
    crate::metrics::add(crate::metrics::Counter::Checkpoints, 1);
    this.changed.notify();
    Ok(())
}

/// Completes every log's files for a clean stop. The caller stores the result.
pub async fn finish(store: &Store) -> Result<LogCheckpoints> {
    let finish = async |log: &Log| log.finish(PIECE_BYTES).await;
    let mut logs = store.logs();
    logs.retain(|log| log.phase() == Phase::Open);
    store
        .space
        .insist(async || for_each(&logs, IN_FLIGHT_AT_STOP, &finish).await)
        .await?;
    Ok(collect(store))
}

fn collect(store: &Store) -> LogCheckpoints {
    let logs = store.logs.borrow();
    let entry = |log: &Rc<Log>| (log.id(), log.last_checkpoint());
    LogCheckpoints(
        logs.values()
            .filter(|log| log.schedule.folder.get() == FolderState::Durable)
            .map(entry)
            .chain(store.checkpoints.expected.borrow().0.clone())
            .collect(),
    )
}

/// A log that is deleted meanwhile counts as done only once its folder cannot come back: until
/// then recovery needs its entries in the commit log.
async fn for_each(
    logs: &[Rc<Log>],
    in_flight_max: usize,
    work: impl AsyncFn(&Log) -> Result<()>,
) -> Result<()> {
    let one = async |log: &Rc<Log>| match work(log).await {
        Err(StorageError::Deleted) => {
            log.changed().until(|| log.phase() == Phase::Deleted).await;
            Ok(())
        }
        result => result,
    };
    // All run to their end even if one fails, since a write is never cancelled.
    let outcomes = stream::iter(logs).map(&one).buffer_unordered(in_flight_max);
    outcomes
        .fold(Ok(()), async |so_far, outcome| so_far.and(outcome))
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_get_the_room_as_a_checkpoint_earns_it() {
        let after = |steps_done| Progress {
            start: 1000,
            room_bytes: 800,
            steps_done,
            steps: 10,
        };
        for (steps_done, end) in [(0, 1100), (5, 1450), (10, 1800)] {
            assert!(after(steps_done).allows(end) && !after(steps_done).allows(end + 1));
        }
    }

    #[test]
    fn logs_that_are_due_at_once_are_saved_in_turns() {
        let mut sizes = [1; 3 * SAVES_MAX];
        for _ in 0..3 {
            let turn = furthest_behind(sizes.iter().zip(0..).map(|(&size, id)| (size, LogId(id))));
            assert_eq!(turn.len(), SAVES_MAX);
            turn.iter().for_each(|id| sizes[id.0 as usize] = 0);
        }
        assert!(sizes.iter().all(|&size| size == 0));
    }
}
