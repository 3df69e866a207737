//! The runtime's seeded twin: one thread, a clock that jumps, and a disk that can lose power.
//!
//! A [`Simulation`] is a machine. Each [`Simulation::run`] is one life of a process on it, which
//! ends as if by `kill -9`: tasks vanish, and what they wrote stays, synced or not. The same seed
//! always gives the same history.

mod disk;
mod media;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use futures_channel::oneshot;

pub(super) use self::disk::OpenFile;
pub use self::disk::SimulatedDisk;
use super::time;
use crate::types::Timestamp;

/// A process that does no disk operation for this long, and has not finished, is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(24 * 3600);
const WALL_CLOCK_START: Timestamp = Timestamp(1_700_000_000_000);

thread_local! {
    static CURRENT: RefCell<Option<Rc<World>>> = const { RefCell::new(None) };
}

#[derive(Clone)]
pub struct Simulation(Rc<World>);

type TaskId = u64;

pub(super) struct World {
    rng: RefCell<fastrand::Rng>,
    origin: Instant,
    now: Cell<Instant>,
    tasks: RefCell<BTreeMap<TaskId, SimulatedTask>>,
    next_task: Cell<TaskId>,
    ready: Arc<Mutex<BTreeSet<TaskId>>>,
    disk: Rc<SimulatedDisk>,
}

struct SimulatedTask {
    future: Pin<Box<dyn Future<Output = ()>>>,
    waker: Waker,
}

struct MarkReady(TaskId, Arc<Mutex<BTreeSet<TaskId>>>);

pub(super) fn current() -> Option<Rc<World>> {
    CURRENT.with_borrow(Clone::clone)
}

impl Simulation {
    /// A machine whose disk holds only the folder `/`.
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let origin = Instant::now();
        Self(Rc::new(World {
            disk: Rc::new(SimulatedDisk::new(rng.fork())),
            rng: RefCell::new(rng),
            origin,
            now: Cell::new(origin),
            tasks: RefCell::default(),
            next_task: Cell::new(0),
            ready: Arc::default(),
        }))
    }

    pub fn disk(&self) -> &Rc<SimulatedDisk> {
        &self.0.disk
    }

    /// Runs a process until `main` returns.
    pub fn run<T: 'static>(&self, main: impl Future<Output = T> + 'static) -> T {
        let result = self.run_for(u64::MAX, main);
        result.expect("a process is killed only when asked")
    }

    /// Runs a process until `main` returns, or kills it once `steps` disk operations have begun or
    /// ended, and then gives `None`.
    pub fn run_for<T: 'static>(
        &self,
        steps: u64,
        main: impl Future<Output = T> + 'static,
    ) -> Option<T> {
        let world = &self.0;
        CURRENT.set(Some(world.clone()));
        let _process = Process(world);
        let last_step = world.disk.steps().saturating_add(steps);
        let mut main = world.spawn(main);
        let mut progress = (world.disk.steps(), world.now());
        while world.disk.steps() < last_step {
            if let Ok(Some(result)) = main.try_recv() {
                return Some(result);
            }
            if !world.poll_one_task() {
                let deadline = time::next_deadline().expect("all tasks wait for each other");
                world.now.set(deadline.max(world.now()));
                time::wake_due_sleepers();
            }
            if world.disk.steps() > progress.0 {
                progress = (world.disk.steps(), world.now());
            }
            assert!(
                world.now() - progress.1 < STUCK_AFTER,
                "the process is stuck"
            );
        }
        None
    }
}

/// Ends the process, also when a test's assertion unwinds through it.
struct Process<'a>(&'a World);

impl Drop for Process<'_> {
    fn drop(&mut self) {
        while !self.0.tasks.borrow().is_empty() {
            drop(self.0.tasks.take());
        }
        self.0.disk.settle_writes_in_flight();
        CURRENT.set(None);
    }
}

impl World {
    pub fn random(&self) -> u64 {
        self.rng.borrow_mut().u64(..)
    }

    pub fn now(&self) -> Instant {
        self.now.get()
    }

    pub fn wall_clock(&self) -> Timestamp {
        Timestamp(WALL_CLOCK_START.0 + (self.now() - self.origin).as_millis() as i64)
    }

    pub fn disk(&self) -> &Rc<SimulatedDisk> {
        &self.disk
    }

    pub fn spawn<T: 'static>(
        &self,
        future: impl Future<Output = T> + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, receiver) = oneshot::channel();
        let id = self.next_task.replace(self.next_task.get() + 1);
        let waker = Waker::from(Arc::new(MarkReady(id, self.ready.clone())));
        waker.wake_by_ref();
        let future = Box::pin(async move { drop(sender.send(future.await)) });
        let task = SimulatedTask { future, waker };
        self.tasks.borrow_mut().insert(id, task);
        receiver
    }

    /// Polls a ready task chosen at random; false if none is ready.
    fn poll_one_task(&self) -> bool {
        let id = {
            let mut ready = self.ready.lock().unwrap();
            let Some(id) = self.rng.borrow_mut().choice(ready.iter().copied()) else {
                return false;
            };
            ready.remove(&id);
            id
        };
        let task = self.tasks.borrow_mut().remove(&id);
        if let Some(mut task) = task {
            let mut context = Context::from_waker(&task.waker);
            if task.future.as_mut().poll(&mut context).is_pending() {
                self.tasks.borrow_mut().insert(id, task);
            }
        }
        true
    }
}

impl Wake for MarkReady {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().insert(self.0);
    }
}
