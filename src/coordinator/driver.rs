//! Runs a machine over its log: loading, commands, waiting for commits, and the timer.
//!
//! Records are replayed as they are appended, and every reply waits until the log is committed as
//! far as it went when the reply was decided. So commands overlap and share their syncs, and nobody
//! learns what a crash or a change of leader could take back. A reply that has waited for
//! `offsets.commit.timeout.ms` becomes an error, though its records may yet be committed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use futures_lite::future::or;

use super::allowance::Portion;
use super::machine::Journal;
use super::{Allowance, CoordinatorError, Machine, Responder, Turn, load};
use crate::config::Config;
use crate::metadata::Image;
use crate::partition::{EndMarker, Guard, PartitionError, ServiceLog};
use crate::runtime::sync::Event;
use crate::runtime::{self, time};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, Timestamp};

type Result<T, E = CoordinatorError> = std::result::Result<T, E>;

const LOAD_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Coordinates for one partition of `M`'s topic, in one leader epoch.
pub struct Coordinator<M, L> {
    index: PartitionIndex,
    log: L,
    config: Arc<Config>,
    image: RefCell<Image>,
    rng: RefCell<Rng>,
    state: RefCell<State<M>>,
    memory: Portion,
    /// Follows every turn, and every change of `state`.
    turned: Event,
    /// The deadline that the timer is waiting for.
    armed_for: Cell<Option<Instant>>,
    /// Tells the timer of an earlier deadline, or of the end.
    rescheduled: Event,
}

enum State<M> {
    Loading,
    Serving(M),
    Refusing(CoordinatorError),
    Stopped,
}

impl<M: Machine, L: ServiceLog> Coordinator<M, L> {
    /// Commands wait until [`Self::run`] has loaded the log.
    pub fn new(
        index: PartitionIndex,
        log: L,
        config: Arc<Config>,
        image: Image,
        allowance: Allowance,
    ) -> Self {
        Self {
            index,
            log,
            config,
            image: RefCell::new(image),
            rng: RefCell::new(Rng::with_seed(runtime::random())),
            state: RefCell::new(State::Loading),
            memory: allowance.portion(),
            turned: Event::default(),
            armed_for: Cell::new(None),
            rescheduled: Event::default(),
        }
    }

    /// Loads the log, and then serves the machine's timers until [`Self::stop`].
    pub async fn run(&self) {
        let work = async {
            if self.load().await {
                self.serve_timers().await;
            }
        };
        or(self.rescheduled.until(|| self.is_stopped()), work).await;
    }

    /// Drops the state. Parked requests and later commands are sent to look for a successor.
    pub fn stop(&self) {
        self.enter(State::Stopped);
        self.rescheduled.notify();
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.log.epoch()
    }

    /// Has every topic that this coordinator or an earlier one has accepted, unless it is deleted.
    pub fn image(&self) -> Image {
        self.image.borrow().clone()
    }

    pub fn follow(&self, image: Image) {
        let changes = image.changes_since(&self.image.replace(image.clone()));
        let _unless_serving = self.take_turn(|machine, turn| machine.follow(turn, &changes));
    }

    /// Runs `command`, and gives its result once the state that it saw and left is committed.
    pub async fn decide<T, E: From<CoordinatorError>>(
        &self,
        command: impl FnOnce(&mut M, &mut Turn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.loaded_in_time().await?;
        let reply = self.take_turn(command)?;
        self.committed_in_time().await?;
        reply
    }

    /// Like [`Self::decide`], for a command that a later turn may answer.
    pub async fn decide_later<T, E: From<CoordinatorError>>(
        &self,
        command: impl FnOnce(&mut M, &mut Turn<'_>, Responder<Result<T, E>>),
    ) -> Result<T, E> {
        self.loaded_in_time().await?;
        let (responder, reply) = Responder::new();
        self.take_turn(|machine, turn| command(machine, turn, responder))?;
        let reply = reply.await.or(Err(CoordinatorError::NotCoordinator))?;
        self.committed_in_time().await?;
        reply
    }

    /// Asks `find` now and after each turn, until it finds something, which is given once the state
    /// that it saw is committed, however long that takes. Fails only when the epoch is over.
    pub async fn until<T>(&self, mut find: impl FnMut(&mut M) -> Option<T>) -> Result<T> {
        let mut found = None;
        let is_over = || match &mut *self.state.borrow_mut() {
            State::Serving(machine) => {
                found = find(machine);
                found.is_some()
            }
            state => matches!(state, State::Stopped),
        };
        self.turned.until(is_over).await;
        let found = found.ok_or(CoordinatorError::NotCoordinator)?;
        self.committed().await?;
        Ok(found)
    }

    /// Looks at the state at once, committed or not: for figures, never for a reply. `None` unless
    /// it is loaded.
    pub fn peek<T>(&self, look: impl FnOnce(&M) -> T) -> Option<T> {
        match &*self.state.borrow() {
            State::Serving(machine) => Some(look(machine)),
            _ => None,
        }
    }

    /// Tells this coordinator from every other of its topic.
    pub fn term(&self) -> (PartitionIndex, LeaderEpoch) {
        (self.index, self.log.epoch())
    }

    fn is_loading(&self) -> bool {
        matches!(*self.state.borrow(), State::Loading)
    }

    fn is_stopped(&self) -> bool {
        matches!(*self.state.borrow(), State::Stopped)
    }

    fn enter(&self, state: State<M>) {
        self.state.replace(state);
        self.memory.resize(self.peek(M::size_bytes).unwrap_or(0));
        self.turned.notify();
    }

    fn patience(&self) -> Duration {
        Duration::from_millis(self.config.offsets_commit_timeout_ms)
    }

    async fn loaded_in_time(&self) -> Result<()> {
        if !self.is_loading() {
            return Ok(());
        }
        let loaded = self.turned.until(|| !self.is_loading());
        (time::timeout(self.patience(), loaded).await).ok_or(CoordinatorError::Loading)
    }

    async fn committed(&self) -> Result<()> {
        Ok(self.log.committed(self.log.offsets().end).await?)
    }

    async fn committed_in_time(&self) -> Result<()> {
        let committed = time::timeout(self.patience(), self.committed()).await;
        committed.unwrap_or(Err(PartitionError::TimedOut.into()))
    }

    fn with_turn<T>(&self, work: impl FnOnce(&mut Turn<'_>) -> T) -> T {
        work(&mut Turn {
            now: time::wall_clock(),
            clock: time::now(),
            image: &self.image.borrow(),
            config: &self.config,
            rng: &mut self.rng.borrow_mut(),
            epoch: self.log.epoch(),
            room: self.memory.room(),
            journal: &self.log,
        })
    }

    fn take_turn<T>(&self, work: impl FnOnce(&mut M, &mut Turn<'_>) -> T) -> Result<T> {
        let mut state = self.state.borrow_mut();
        let machine = match &mut *state {
            State::Serving(machine) => machine,
            State::Refusing(error) => return Err(error.clone()),
            State::Loading | State::Stopped => return Err(CoordinatorError::NotCoordinator),
        };
        let result = self.with_turn(|turn| work(machine, turn));
        self.memory.resize(machine.size_bytes());
        if let Some(deadline) = machine.deadline()
            && self.armed_for.get().is_none_or(|armed| deadline < armed)
        {
            self.armed_for.set(Some(deadline));
            self.rescheduled.notify();
        }
        self.turned.notify();
        Ok(result)
    }

    /// Returns whether the machine now serves. Only a failed read is tried again: damage is final,
    /// so that the log is not read over and over.
    async fn load(&self) -> bool {
        let image_before = self.image.borrow().clone();
        let mut machine = loop {
            let error = match load::load::<M>(&self.log).await {
                Ok(machine) => break machine,
                Err(CoordinatorError::Log(PartitionError::NotLeader)) => {
                    self.enter(State::Refusing(CoordinatorError::NotCoordinator));
                    return false;
                }
                Err(error) => error,
            };
            tracing::error!("cannot load {}-{}: {error}", M::TOPIC, self.index);
            let is_transient = error == PartitionError::Unreadable.into();
            self.enter(State::Refusing(error));
            if !is_transient {
                return false;
            }
            time::sleep(LOAD_RETRY_DELAY).await;
        };
        let mut first = Rc::from("");
        while let Some(next) = self.with_turn(|turn| machine.start(turn, &first)) {
            first = next;
            runtime::yield_if_needed().await;
        }
        self.enter(State::Serving(machine));
        let catch_up = |machine: &mut M, turn: &mut Turn<'_>| {
            let changes = turn.image.changes_since(&image_before);
            machine.follow(turn, &changes);
        };
        self.take_turn(catch_up).is_ok()
    }

    async fn serve_timers(&self) {
        while let Some(deadline) = self.peek(M::deadline) {
            self.armed_for.set(deadline);
            let rescheduled = self.rescheduled.until(|| self.armed_for.get() != deadline);
            match deadline {
                None => rescheduled.await,
                Some(due) if due > time::now() => or(rescheduled, time::sleep_until(due)).await,
                Some(_) => {
                    if self.take_turn(M::expire).is_err() {
                        return;
                    }
                    // However much is due, few records wait in memory. Yet parked requests must
                    // expire even while nothing can be committed.
                    match self.committed_in_time().await {
                        Ok(()) | Err(CoordinatorError::Log(PartitionError::TimedOut)) => {}
                        Err(_) => return,
                    }
                    runtime::yield_if_needed().await;
                }
            }
        }
    }
}

impl<L: ServiceLog> Journal for L {
    fn batch_bytes_max(&self) -> usize {
        ServiceLog::batch_bytes_max(self)
    }

    fn append(&self, batch: Bytes, guard: Option<Guard>, now: Timestamp) -> Result<Offset> {
        Ok(ServiceLog::append(self, batch, guard, now)?)
    }

    fn append_marker(&self, end: EndMarker, now: Timestamp) -> Result<()> {
        Ok(ServiceLog::append_marker(self, end, now)?)
    }
}
