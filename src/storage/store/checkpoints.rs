//! Checkpoints: they bound what recovery must read, and free the commit log's files for reuse.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Store;
use super::write_behind::{IN_FLIGHT_MAX, PIECE_BYTES};
use crate::runtime::sync::Event;
use crate::runtime::{disk, time};
use crate::storage::checkpoint::{LogCheckpoints, RunId, ShardCheckpoint};
use crate::storage::commitlog::{self, Place};
use crate::storage::error::{Result, StorageError};
use crate::storage::layout;
use crate::storage::log::{Log, Phase};

/// At a stop there is no latency left to protect.
const IN_FLIGHT_AT_STOP: usize = 32;

pub struct Checkpoints {
    path: PathBuf,
    run: RunId,
    /// As the durable checkpoint has it.
    replay_from: Cell<u64>,
    /// Written past the commit log since the last checkpoint began; recovery reads that too.
    direct_bytes: Cell<u64>,
    wanted: Cell<bool>,
    changed: Event,
}

impl Checkpoints {
    pub fn new(place: &Place, start: u64) -> Self {
        Self {
            path: place.folder.join(layout::CHECKPOINT),
            run: place.salt.run,
            replay_from: Cell::new(start),
            direct_bytes: Cell::new(0),
            wanted: Cell::new(false),
            changed: Event::default(),
        }
    }

    pub fn replay_from(&self) -> u64 {
        self.replay_from.get()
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

    fn is_half_full(&self, store: &Store) -> bool {
        let used = store.rounds.end() - self.replay_from() + self.direct_bytes.get();
        used >= store.options.commit_log_bytes / 2
    }
}

pub async fn run(store: Rc<Store>) -> Result<()> {
    let this = &store.checkpoints;
    let is_due = || {
        this.is_half_full(&store) || (this.wanted.get() && store.rounds.end() > this.replay_from())
    };
    loop {
        let due = time::timeout(
            store.options.checkpoint_interval,
            this.changed.until(is_due),
        );
        if store.unless_stopping(due).await.is_none() {
            return Ok(());
        }
        checkpoint(&store).await?;
    }
}

async fn checkpoint(store: &Store) -> Result<()> {
    let this = &store.checkpoints;
    // Every entry before this position is of a batch that the logs below already hold.
    let replay_from = store.rounds.end();
    this.direct_bytes.set(0);
    let mut changed = store.logs();
    changed.retain(|log| log.phase() != Phase::Creating && log.is_ahead_of_checkpoint());
    if changed.is_empty() && replay_from == this.replay_from() {
        return Ok(());
    }
    let rescan_bytes_max = store.options.rescan_bytes_max;
    let advance = async |log: &Log| log.checkpoint(PIECE_BYTES, rescan_bytes_max).await;
    for_each(&changed, IN_FLIGHT_MAX, advance).await?;

    let (run, logs) = (this.run, collect(store));
    let checkpoint = ShardCheckpoint {
        run,
        replay_from,
        logs,
    };
    disk::replace_file(&this.path, checkpoint.encode()).await?;
    this.replay_from.set(replay_from);
    crate::metrics::add(crate::metrics::Counter::Checkpoints, 1);
    this.changed.notify();
    for_each(&changed, 1, Log::remove_obsolete_files).await
}

/// Completes every log's files for a clean stop. The caller stores the result.
pub async fn finish(store: &Store) -> Result<LogCheckpoints> {
    let finish = async |log: &Log| log.finish(PIECE_BYTES).await;
    for_each(&store.logs(), IN_FLIGHT_AT_STOP, finish).await?;
    Ok(collect(store))
}

fn collect(store: &Store) -> LogCheckpoints {
    let logs = store.logs.borrow();
    let entry = |log: &Rc<Log>| (log.id(), log.last_checkpoint());
    LogCheckpoints(logs.values().map(entry).collect())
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
    stream::iter(logs)
        .map(Ok)
        .try_for_each_concurrent(in_flight_max, &one)
        .await
}
