//! Ways for the tasks of one thread to wait for each other.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use futures_channel::oneshot;
use slab::Slab;

/// Tells waiting tasks that some state has changed, so that they check their conditions again.
#[derive(Default)]
pub struct Event {
    subscribers: RefCell<Slab<Waker>>,
}

struct Subscription<'a> {
    event: &'a Event,
    key: usize,
}

impl Event {
    pub fn notify(&self) {
        for (_, waker) in self.subscribers.borrow().iter() {
            waker.wake_by_ref();
        }
    }

    /// Waits until `condition` holds, checking now and after each notification.
    pub async fn until(&self, condition: impl FnMut() -> bool) {
        Self::any_until([self], condition).await;
    }

    /// Like [`Event::until`], for a condition that depends on the state behind many events.
    pub async fn any_until<'a>(
        events: impl IntoIterator<Item = &'a Self> + Clone,
        mut condition: impl FnMut() -> bool,
    ) {
        let mut subscribed: Option<Waker> = None;
        let mut subscriptions = smallvec::SmallVec::<[Subscription<'a>; 1]>::new();
        poll_fn(|context| {
            if condition() {
                return Poll::Ready(());
            }
            let waker = context.waker();
            if !subscribed.as_ref().is_some_and(|old| old.will_wake(waker)) {
                subscribed = Some(waker.clone());
                subscriptions.clear();
                subscriptions.extend(events.clone().into_iter().map(|event| Subscription {
                    event,
                    key: event.subscribers.borrow_mut().insert(waker.clone()),
                }));
            }
            Poll::Pending
        })
        .await;
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let _waker = self.event.subscribers.borrow_mut().remove(self.key);
    }
}

/// A condition that becomes true once and stays so.
#[derive(Default)]
pub struct Latch {
    set: Cell<bool>,
    changed: Event,
}

impl Latch {
    pub fn set(&self) {
        self.set.set(true);
        self.changed.notify();
    }

    pub fn is_set(&self) -> bool {
        self.set.get()
    }

    pub async fn wait(&self) {
        self.changed.until(|| self.is_set()).await;
    }
}

/// Counts units of something scarce (bytes, operations in flight) that tasks hold as [`Share`]s.
#[derive(Clone)]
pub struct Budget(Rc<Account>);

struct Account {
    limit: usize,
    used: Cell<usize>,
    released: Event,
    /// It counts all that this does.
    whole: Option<Budget>,
}

/// Units of a [`Budget`], given back when this is dropped.
#[must_use]
pub struct Share {
    budget: Budget,
    units: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self::within(None, limit)
    }

    /// A budget whose shares count against this one too.
    pub fn part(&self, limit: usize) -> Self {
        Self::within(Some(self.clone()), limit)
    }

    fn within(whole: Option<Self>, limit: usize) -> Self {
        Self(Rc::new(Account {
            limit,
            used: Cell::new(0),
            released: Event::default(),
            whole,
        }))
    }

    /// A budget that only counts, for knowing when all of some work has ended.
    pub fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    pub fn used(&self) -> usize {
        self.0.used.get()
    }

    pub fn limit(&self) -> usize {
        self.0.limit
    }

    pub fn available(&self) -> usize {
        self.0.limit.saturating_sub(self.used())
    }

    /// Takes `units` even if that overdraws the budget.
    pub fn charge(&self, units: usize) -> Share {
        self.exchange(0, units);
        Share {
            budget: self.clone(),
            units,
        }
    }

    pub fn try_take(&self, units: usize) -> Option<Share> {
        (units <= self.available()).then(|| self.charge(units))
    }

    /// Waits until anything is left, then takes `units`. The last taker may overdraw the budget,
    /// so that a large request is never starved by small ones.
    pub async fn take(&self, units: usize) -> Share {
        self.until(|| self.available() > 0).await;
        self.charge(units)
    }

    /// Waits until `condition` holds, checking whenever a share is given back.
    pub async fn until(&self, condition: impl FnMut() -> bool) {
        self.0.released.until(condition).await;
    }

    /// Waits until every share has been given back.
    pub async fn drained(&self) {
        self.until(|| self.used() == 0).await;
    }

    fn exchange(&self, given_back: usize, taken: usize) {
        for budget in std::iter::successors(Some(self), |it| it.0.whole.as_ref()) {
            budget.0.used.set(budget.used() - given_back + taken);
            if given_back > taken {
                budget.0.released.notify();
            }
        }
    }
}

impl Share {
    pub fn units(&self) -> usize {
        self.units
    }

    /// Whether its budget is spent.
    pub fn is_scarce(&self) -> bool {
        self.budget.available() == 0
    }

    /// Changes the share to `units`, overdrawing the budget if need be.
    pub fn resize(&mut self, units: usize) {
        let before = std::mem::replace(&mut self.units, units);
        self.budget.exchange(before, units);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// Lets a few tasks work at a time, in the order in which they asked. Unlike a [`Budget`] it wakes
/// only the next one, so thousands may wait.
#[derive(Clone)]
pub struct Turns(Rc<Line>);

struct Line {
    free: Cell<usize>,
    waiting: RefCell<VecDeque<oneshot::Sender<Turn>>>,
}

/// Passes on when it is dropped.
#[must_use]
pub struct Turn(Rc<Line>);

impl Turns {
    pub fn new(count: usize) -> Self {
        let (free, waiting) = (Cell::new(count), RefCell::default());
        Self(Rc::new(Line { free, waiting }))
    }

    pub async fn take(&self) -> Turn {
        if let Some(free) = self.0.free.get().checked_sub(1) {
            self.0.free.set(free);
            return Turn(self.0.clone());
        }
        let (sender, turn) = oneshot::channel();
        self.0.join(sender);
        turn.await.expect("the line outlives those in it")
    }
}

impl Line {
    /// Those who have given up are cleared out before the line grows.
    fn join(&self, waiter: oneshot::Sender<Turn>) {
        let mut waiting = self.waiting.borrow_mut();
        if waiting.len() == waiting.capacity() {
            waiting.retain(|waiter| !waiter.is_canceled());
            let count = waiting.len();
            waiting.reserve(count);
        }
        waiting.push_back(waiter);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut waiting = std::iter::from_fn(|| self.0.waiting.borrow_mut().pop_front());
        match waiting.find(|waiter| !waiter.is_canceled()) {
            Some(next) => drop(next.send(Self(self.0.clone()))),
            None => self.0.free.update(|free| free + 1),
        }
    }
}
