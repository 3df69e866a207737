//! One shard's log manager: it decides when each batch is written, and where.
//!
//! An appended batch becomes durable in a commit round ([`rounds`]) or, with enough others of its
//! log, by a direct write to its segment ([`direct`]). Those of the rounds reach their segments
//! later ([`write_behind`]), and a checkpoint then frees the commit log ([`checkpoints`]).
//!
//! A log's batches go to a round only when all before them are durable or in an earlier round.
//! Recovery relies on this: an entry that does not join its log proves that synced data is gone.

mod annex;
mod checkpoints;
mod cleaner;
mod cuts;
mod direct;
mod folders;
mod indexer;
mod placement;
mod purge;
mod rounds;
mod space;
mod write_behind;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join;

pub use self::annex::Annex;
use self::checkpoints::Checkpoints;
use self::direct::DirectWrites;
use self::folders::{FolderState, Folders};
pub use self::placement::Placement;
use self::rounds::Rounds;
use self::space::Space;
pub use self::space::release_reserve_if_short;
use self::write_behind::WriteBehind;
use super::checkpoint::LogCheckpoints;
use super::commitlog;
use super::error::{Result, StorageError, halt_on_failure};
use super::layout::{LogId, LogName};
use super::log::cut::Cut;
use super::log::{ClosedLog, Folder, Log, Phase, Resources, trim};
use super::options::StoreOptions;
use super::recovery::Run;
use crate::record::BatchHeader;
use crate::runtime::sync::{Budget, Latch};
use crate::runtime::{self, time};
use crate::types::{Offset, ProducerId, ShardId, Timestamp, TopicId};

/// How often idle logs write their tails and give back their memory.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// While there is no room for more producers. By then a client has long stopped retrying.
const CROWDED_PRODUCER_EXPIRY: Duration = Duration::from_secs(15 * 60);

pub struct Store {
    options: StoreOptions,
    resources: Rc<Resources>,
    /// Every log that has, or is about to have, a folder.
    logs: RefCell<BTreeMap<LogId, Rc<Log>>>,
    rounds: Rounds,
    direct: DirectWrites,
    write_behind: WriteBehind,
    checkpoints: Checkpoints,
    folders: Folders,
    space: Space,
    /// The producer ids of the delay partitions that exist; `None` until that is known.
    delay_producers: RefCell<Option<BTreeSet<ProducerId>>>,
    stopping: Latch,
    /// Counts the tasks that a stop must wait for.
    tasks: Budget,
}

/// Which of the store's queues and tasks a log is in.
#[derive(Default)]
pub struct Schedule {
    folder: Cell<FolderState>,
    is_being_cleaned: Cell<bool>,
    /// Cleanup gives way to a cut.
    is_being_cut: Cell<bool>,
    /// Compaction has met damage, and is not tried again until the next start.
    is_uncompactable: Cell<bool>,
    in_round_queue: Cell<bool>,
    in_write_behind: Cell<bool>,
    /// How many are running. Meanwhile the log joins no round.
    direct_writes: Cell<u8>,
    end_at_last_sweep: Cell<Offset>,
    /// The offset after the last batch or marker of a transaction, or batch of a delay topic.
    must_sync_before: Cell<Offset>,
}

impl Store {
    /// Starts a shard's part of `run`, with the logs that recovery gave it.
    pub async fn start(
        run: &Run,
        shard: ShardId,
        logs: Vec<ClosedLog>,
        options: StoreOptions,
    ) -> Result<Rc<Self>> {
        let (place, start) = run.commit_log(shard);
        let resources = Resources::new(&options);
        let open = |log| Log::open(log, &resources);
        let logs: BTreeMap<_, _> = logs
            .into_iter()
            .map(open)
            .map(|log| (log.id(), log))
            .collect();
        let store = Rc::new(Self {
            rounds: Rounds::new(start),
            direct: DirectWrites::default(),
            write_behind: WriteBehind::default(),
            checkpoints: Checkpoints::new(&place, start),
            folders: Folders::new(run.placement(), logs.values()),
            space: Space::new(run.directories(), run.shard_count(), shard == ShardId(0)),
            logs: RefCell::new(logs),
            resources,
            options,
            delay_producers: RefCell::default(),
            stopping: Latch::default(),
            tasks: Budget::unlimited(),
        });
        let commit_log =
            commitlog::Writer::open(place, start, store.options.commit_log_bytes).await?;
        store.space.measure(|| 0).await?;
        store.spawn(space::run(store.clone()));
        store.spawn_background(cleaner::run_retention(store.clone()));
        store.spawn_background(cleaner::run_compaction(store.clone()));
        store.spawn(rounds::run(store.clone(), commit_log));
        store.spawn_background(write_behind::run(store.clone()));
        store.spawn_background(checkpoints::run(store.clone()));
        store.spawn_background(folders::run(store.clone()));
        let upkeep = try_join(store.clone().sweep(), indexer::run(store.clone()));
        store.spawn_background(async { upkeep.await.map(drop) });
        for scratch in run.scratch_folders(shard) {
            store.folders.purge(scratch.clone());
        }
        runtime::spawn_background(folders::run_purges(store.clone()));
        Ok(store)
    }

    /// The store's memory, by what it is for.
    pub fn budgets(&self) -> [(&'static str, &Budget); 4] {
        [
            ("unwritten", &self.resources.unwritten),
            ("cache", &self.resources.cache),
            ("read_ahead", &self.resources.read_ahead),
            ("index", &self.resources.backlog.memory),
        ]
    }

    /// How many offsets the indexes of tags, and of keys, have yet to cover.
    pub fn index_lag(&self) -> [u64; 2] {
        let add = |[tags, keys]: [u64; 2], lag: [u64; 2]| [tags + lag[0], keys + lag[1]];
        let logs = self.logs.borrow();
        logs.values()
            .map(|log| log.hashed.lag(log))
            .fold([0; 2], add)
    }

    /// How many logs wait for the next round.
    pub fn queue_length(&self) -> usize {
        self.rounds.queue_length()
    }

    pub fn logs(&self) -> Vec<Rc<Log>> {
        self.logs.borrow().values().cloned().collect()
    }

    /// Gives an empty log that takes appends at once; its folder is made in the background. Any
    /// earlier log of this name must have been deleted.
    pub fn create(&self, name: LogName, topic_id: TopicId) -> Rc<Log> {
        let folder = Folder::plan(
            &self
                .folders
                .placement
                .claim(|directory| self.space.has_room(directory)),
            name,
            topic_id,
        );
        let log = Log::create(folder, &self.resources);
        self.logs.borrow_mut().insert(log.id(), log.clone());
        self.folders.create(&log);
        log
    }

    /// Fails the log's waiters and readers now, and removes its folder in the background.
    pub fn delete(&self, log: &Rc<Log>) {
        self.folders.delete(log);
    }

    /// Sets disk space aside for a batch that is about to be appended.
    pub fn admit(&self, log: &Log, batch_bytes: usize) -> Result<()> {
        self.space
            .admit(log, batch_bytes, log.name().topic.is_internal())
            .then_some(())
            .ok_or(StorageError::Full)
    }

    /// Like [`Store::admit`], but also on a disk that refuses records: readers wait for a marker.
    pub fn admit_marker(&self, log: &Log, batch_bytes: usize) -> Result<()> {
        self.space
            .admit(log, batch_bytes, true)
            .then_some(())
            .ok_or(StorageError::Full)
    }

    /// Hides the records before `offset`, which is not past the durable offset, durably.
    pub async fn delete_records(&self, log: &Log, offset: Offset) -> Result<()> {
        cuts::halt_if_in_doubt(trim::advance_start(log, offset, write_behind::PIECE_BYTES).await)
    }

    /// Durably raises [`Log::gaps_before`] to `offset`.
    pub async fn allow_gaps(&self, log: &Rc<Log>, offset: Offset) -> Result<()> {
        cuts::wait_for_folder(self, log).await?;
        // A task of its own, since a write is never cancelled.
        let (log, running) = (log.clone(), self.tasks.charge(1));
        runtime::spawn(async move {
            let _running = running;
            cuts::halt_if_in_doubt(log.allow_gaps(offset).await)
        })
        .await
    }

    /// From now on, work that finds the disk full fails instead of waiting for space.
    pub fn stop_insisting(&self) {
        self.space.stop_insisting();
    }

    /// Durably drops the batches that end after `offset`. If that is all of them, the log starts
    /// anew. The log that this gives takes the place of `log`, whose waiters and readers fail,
    /// and needs its policy set. After an error `log` is as it was.
    ///
    /// Meanwhile `log` must not be appended to, cut or deleted.
    pub async fn truncate(self: &Rc<Self>, log: &Rc<Log>, offset: Offset) -> Result<Rc<Log>> {
        match offset < log.end_offset() || log.is_offline() {
            true => cuts::replace(self, log, Cut::BackTo(offset)).await,
            false => Ok(log.clone()),
        }
    }

    /// Like [`Store::truncate`], but leaves an empty log at `offset`, even of an offline one.
    pub async fn restart(self: &Rc<Self>, log: &Rc<Log>, offset: Offset) -> Result<Rc<Log>> {
        cuts::replace(self, log, Cut::Restart(offset)).await
    }

    /// For a log that leads: what a repair has left of it is now all there is.
    pub fn accept_holes(self: &Rc<Self>, log: &Rc<Log>) {
        if log.has_holes() && !log.is_offline() {
            let (store, log) = (self.clone(), log.clone());
            self.spawn_background(async move {
                store.space.insist(async || log.accept_holes().await).await
            });
        }
    }

    /// These producers never expire, since a delay partition may repeat a delivery after any time.
    pub fn keep_delay_producers(&self, ids: BTreeSet<ProducerId>) {
        self.delay_producers.replace(Some(ids));
    }

    pub fn offline_count(&self) -> usize {
        self.logs
            .borrow()
            .values()
            .filter(|log| log.is_offline())
            .count()
    }

    /// Adds a valid batch whose base offset is the log's end offset, or lies between that and
    /// [`Log::gaps_before`]. [`Log::wait_durable`] tells when it may be acknowledged.
    pub fn append(self: &Rc<Self>, log: &Rc<Log>, batch: Bytes, now: Timestamp) {
        assert!(!log.is_deleted() && !self.stopping.is_set());
        assert!(!log.schedule.is_being_cut.get());
        if log.phase() == Phase::Creating && log.end_offset() == log.start_offset() {
            self.folders.hurry(log);
        }
        let roll = log.needs_roll(&batch, now);
        self.rounds.note_arrival(batch.len());
        let must_sync = BatchHeader::parse(&batch)
            .is_ok_and(|it| it.is_transactional() || it.producer_id().is_of_delay());
        log.append(batch, roll, now);
        if must_sync {
            log.schedule.must_sync_before.set(log.end_offset());
        }
        self.schedule(log);
    }

    /// Makes everything durable in its segment and stops. Nothing may be appended meanwhile.
    pub async fn close(&self) -> Result<LogCheckpoints> {
        self.space.stop_insisting();
        self.folders.settle().await;
        for log in self.logs() {
            log.wait_durable(log.end_offset()).await?;
        }
        self.stopping.set();
        self.tasks.drained().await;
        checkpoints::finish(self).await
    }

    /// Sends a log's pending batches on their way.
    fn schedule(self: &Rc<Self>, log: &Rc<Log>) {
        let pending = log.tail().pending();
        if pending.count == 0 || log.phase() != Phase::Open {
            return;
        }
        if commitlog::round_bytes(pending) >= self.options.direct_bytes_min {
            direct::start(self, log);
        } else if log.schedule.direct_writes.get() == 0 {
            self.rounds.enqueue(log);
        }
    }

    pub fn has_room_for_producers(&self) -> bool {
        super::producer_state_bytes() < self.options.producer_bytes_max
    }

    async fn sweep(self: Rc<Self>) -> Result<()> {
        while self
            .unless_stopping(time::sleep(SWEEP_INTERVAL))
            .await
            .is_some()
        {
            let expiry = match self.has_room_for_producers() {
                true => self.options.producer_expiry,
                false => self.options.producer_expiry.min(CROWDED_PRODUCER_EXPIRY),
            };
            let expiry_ms = expiry.as_millis() as i64;
            let oldest_producer = Timestamp(time::wall_clock().0.saturating_sub(expiry_ms));
            for log in self.logs() {
                log.sweep(oldest_producer, |id| {
                    let kept = self.delay_producers.borrow();
                    id.is_of_delay() && kept.as_ref().is_none_or(|kept| kept.contains(&id))
                });
                let end = log.end_offset();
                let is_idle = log.schedule.end_at_last_sweep.replace(end) == end;
                if is_idle && log.phase() == Phase::Open && log.tail().unwritten_bytes() > 0 {
                    self.write_behind.enqueue(&log);
                }
                runtime::yield_if_needed().await;
            }
        }
        Ok(())
    }

    /// The result of `wait`, or `None` once the store is stopping.
    async fn unless_stopping<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        let stopping = async {
            self.stopping.wait().await;
            None
        };
        futures_lite::future::or(stopping, async { Some(wait.await) }).await
    }

    fn spawn(&self, work: impl Future<Output = Result<()>> + 'static) {
        runtime::spawn(self.supervise(work));
    }

    fn spawn_background(&self, work: impl Future<Output = Result<()>> + 'static) {
        runtime::spawn_background(self.supervise(work));
    }

    fn supervise<F: Future<Output = Result<()>>>(
        &self,
        work: F,
    ) -> impl Future<Output = ()> + use<F> {
        let running = self.tasks.charge(1);
        async move {
            halt_on_failure(work.await);
            drop(running);
        }
    }
}
