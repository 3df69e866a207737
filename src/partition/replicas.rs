//! A leader's ties to its followers: it wakes their streams, and moves the high watermark on their
//! word. Those ties, and every acknowledgement that waits on them, end with the leader epoch.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{InSync, PartitionError, Result};
use crate::controller::InSyncChange;
use crate::metadata;
use crate::metrics::{self, Counter};
use crate::runtime::sync::Event;
use crate::runtime::time;
use crate::storage::Log;
use crate::types::{Incarnation, NodeId, Offset};

/// More than a follower is silent for, and less than it takes to replace a silent leader.
const CONFIRMATION_AGE_MAX: Duration = Duration::from_secs(2);

pub struct Replicas {
    log: Rc<Log>,
    in_sync: RefCell<InSync>,
    subscriptions: RefCell<Vec<Rc<Subscription>>>,
    /// As the followers' streams were last woken for them.
    announced: Cell<Marks>,
    /// Where the leader's own log was synced at the last tick.
    synced_at_last_tick: Cell<Offset>,
    /// For how many ticks it has had more to sync, and stayed there.
    ticks_without_sync: Cell<u32>,
    /// Since the disk began to refuse appends; `None` while it takes them.
    ticks_without_room: Cell<Option<u32>>,
    /// Appends are refused, so that the followers catch up before a handover.
    is_closing: Cell<bool>,
    /// The high watermark when the epoch ended. The log's own goes on under other leaders.
    last_high_watermark: Cell<Option<Offset>>,
}

/// What followers are told beside the batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub start: Offset,
    pub high_watermark: Offset,
    /// See [`InSync::seen_by_all`].
    pub seen_by_all: Offset,
}

/// The partitions of one stream that have news, in the order in which they got it.
#[derive(Default)]
pub struct Backlog {
    pub slots: RefCell<VecDeque<u32>>,
    pub changed: Event,
    /// When the follower last spoke on this stream.
    pub heard_at: Cell<Option<Instant>>,
}

/// One follower's place in a stream.
pub struct Subscription {
    pub follower: NodeId,
    pub slot: u32,
    pub backlog: Rc<Backlog>,
    /// The stream clears this when it takes the slot from its backlog.
    pub is_queued: Cell<bool>,
}

impl Subscription {
    pub fn wake(&self) {
        if !self.is_queued.replace(true) {
            self.backlog.slots.borrow_mut().push_back(self.slot);
            self.backlog.changed.notify();
        }
    }
}

fn count_changes(before: &[NodeId], after: &[NodeId]) {
    let kept = before.iter().filter(|id| after.contains(id)).count();
    metrics::add(Counter::InSyncShrinks, before.len() - kept);
    metrics::add(Counter::InSyncExpansions, after.len() - kept);
}

impl Replicas {
    pub(super) fn new(log: Rc<Log>, state: &metadata::Partition, min_replicas: usize) -> Self {
        let in_sync = InSync::new(log.partition(), state, min_replicas, log.end_offset());
        let this = Self {
            log,
            in_sync: RefCell::new(in_sync),
            subscriptions: RefCell::default(),
            announced: Cell::default(),
            synced_at_last_tick: Cell::default(),
            ticks_without_sync: Cell::new(0),
            ticks_without_room: Cell::new(None),
            is_closing: Cell::new(false),
            last_high_watermark: Cell::new(None),
        };
        this.update(|_| ());
        this
    }

    pub(super) fn follow(&self, state: &metadata::Partition, min_replicas: usize) {
        count_changes(self.in_sync.borrow().members(), &state.isr);
        self.update(|in_sync| in_sync.follow(state, min_replicas));
        let is_kept = |it: &Rc<Subscription>| state.replicas.contains(&it.follower);
        let mut subscriptions = self.subscriptions.borrow_mut();
        (subscriptions.extract_if(.., |it| !is_kept(it))).for_each(|former| former.wake());
        self.log.changed().notify();
    }

    pub fn high_watermark(&self) -> Offset {
        (self.last_high_watermark.get()).unwrap_or_else(|| self.log.high_watermark())
    }

    /// Until then, readers may already have seen more under an earlier leader.
    pub fn has_caught_up(&self) -> bool {
        self.high_watermark() >= self.in_sync.borrow().epoch_start()
    }

    /// Whether every replica that could have taken its place still follows it. A leader that is cut
    /// off does not learn that it has been replaced.
    pub fn is_confirmed(&self) -> bool {
        let subscriptions = self.subscriptions.borrow();
        let is_recent = |heard_at| time::now() - heard_at < CONFIRMATION_AGE_MAX;
        self.in_sync.borrow().possible_successors().all(|id| {
            let subscription = subscriptions.iter().find(|it| it.follower == id);
            subscription.is_some_and(|it| it.backlog.heard_at.get().is_some_and(is_recent))
        })
    }

    pub fn has_followers(&self) -> bool {
        self.in_sync.borrow().has_followers()
    }

    pub fn is_in_sync(&self, follower: NodeId) -> bool {
        self.in_sync.borrow().is_in_sync(follower)
    }

    pub fn marks(&self) -> Marks {
        Marks {
            start: self.log.start_offset(),
            high_watermark: self.high_watermark(),
            seen_by_all: (self.in_sync.borrow().seen_by_all()).min(self.high_watermark()),
        }
    }

    /// Refuses further appends, ahead of a handover.
    pub fn close(&self) {
        self.is_closing.set(true);
    }

    /// Ends the leader epoch. Whoever waits for what is not yet committed gets an error.
    pub fn retire(&self) {
        self.last_high_watermark.set(Some(self.high_watermark()));
        self.log.limit_commits(Offset::NONE, Offset::NONE);
        self.subscriptions.take().iter().for_each(|it| it.wake());
        self.log.changed().notify();
    }

    pub fn check_leads(&self) -> Result<()> {
        match self.last_high_watermark.get() {
            _ if self.log.is_deleted() => Err(PartitionError::Unknown),
            Some(_) => Err(PartitionError::NotLeader),
            None => Ok(()),
        }
    }

    pub(super) fn check_takes_appends(&self, needs_all: bool) -> Result<()> {
        self.check_leads()?;
        match self.in_sync.borrow().shortage() {
            _ if self.is_closing.get() => Err(PartitionError::NotLeader),
            Some((in_sync, needed)) if needs_all => {
                Err(PartitionError::NotEnoughReplicas { in_sync, needed })
            }
            _ => Ok(()),
        }
    }

    /// Wakes every follower's stream.
    pub(super) fn announce(&self) {
        self.subscriptions.borrow().iter().for_each(|it| it.wake());
    }

    /// Waits until this leader has synced the records before `end`.
    pub async fn synced(&self, end: Offset) -> Result<()> {
        let is_synced = || self.check_leads().is_ok() && self.log.durable_offset() >= end;
        self.until(|| self.high_watermark() >= end || is_synced())
            .await
    }

    /// Waits until every in-sync replica has, for as long as that takes.
    pub async fn committed(&self, end: Offset) -> Result<()> {
        self.until(|| self.high_watermark() >= end).await
    }

    /// Like [`Self::committed`], but gives up once too few replicas are in sync.
    pub async fn committed_unless_short(&self, end: Offset) -> Result<()> {
        let is_committed = || self.high_watermark() >= end;
        let is_short = || self.in_sync.borrow().shortage().is_some();
        self.until(|| is_committed() || is_short()).await?;
        is_committed()
            .then_some(())
            .ok_or(PartitionError::ReplicasLost)
    }

    /// Waits until every in-sync follower has deleted the records before `start`.
    pub(super) async fn started_at(&self, start: Offset) -> Result<()> {
        self.announce();
        (self.until(|| self.in_sync.borrow().common_start() >= start)).await
    }

    /// Replaces the follower's earlier subscription. Its log must agree with this one.
    pub fn subscribe(&self, subscription: &Rc<Subscription>, process: Incarnation) -> Result<()> {
        let (replica, end) = (subscription.follower, self.log.end_offset());
        self.check_leads()?;
        if !self.update(|in_sync| in_sync.connect(replica, process, end)) {
            return Err(PartitionError::NotLeader);
        }
        let mut subscriptions = self.subscriptions.borrow_mut();
        (subscriptions.extract_if(.., |it| it.follower == replica)).for_each(|it| it.wake());
        subscriptions.push(subscription.clone());
        subscription.wake();
        Ok(())
    }

    pub fn is_subscribed(&self, subscription: &Rc<Subscription>) -> bool {
        (self.subscriptions.borrow().iter()).any(|it| Rc::ptr_eq(it, subscription))
    }

    pub fn unsubscribe(&self, subscription: &Rc<Subscription>) {
        if self.is_subscribed(subscription) {
            (self.subscriptions.borrow_mut()).retain(|it| !Rc::ptr_eq(it, subscription));
            self.update(|in_sync| in_sync.disconnect(subscription.follower));
        }
    }

    pub fn note_synced(&self, subscription: &Rc<Subscription>, synced: Offset, start: Offset) {
        if self.is_subscribed(subscription) {
            let before = self.in_sync.borrow().common_start();
            self.update(|in_sync| in_sync.note_synced(subscription.follower, synced, start));
            if self.in_sync.borrow().common_start() > before {
                self.log.changed().notify();
            }
        }
    }

    /// See [`InSync::tick`]. The marks travel with batches; this sends those that found none.
    pub fn tick(&self) {
        self.in_sync.borrow_mut().tick(self.log.end_offset());
        let synced = self.log.durable_offset();
        let before = self.synced_at_last_tick.replace(synced);
        let is_stuck = synced == before && synced < self.log.end_offset();
        self.ticks_without_sync
            .update(|ticks| if is_stuck { ticks + 1 } else { 0 });
        self.ticks_without_room
            .update(|ticks| ticks.map(|ticks| ticks.saturating_add(1)));
        if self.announced.replace(self.marks()) != self.marks() {
            self.announce();
        }
    }

    /// For how many ticks the leader's own disk has synced nothing of what waits for it.
    pub fn own_lag(&self) -> u32 {
        self.ticks_without_sync.get()
    }

    pub(super) fn note_admission(&self, has_room: bool) {
        (self.ticks_without_room).update(|ticks| ticks.or(Some(0)).filter(|_| !has_room));
    }

    /// For how many ticks the leader has had no room for appends.
    pub fn time_without_room(&self) -> u32 {
        self.ticks_without_room.get().unwrap_or(0)
    }

    /// See [`InSync::review`].
    pub fn review(
        &self,
        lag_max: u32,
        is_live: impl Fn(NodeId, Incarnation) -> bool,
    ) -> Option<InSyncChange> {
        self.check_leads().ok()?;
        let high_watermark = self.high_watermark();
        self.update(|in_sync| in_sync.review(high_watermark, lag_max, is_live).cloned())
    }

    fn update<T>(&self, change: impl FnOnce(&mut InSync) -> T) -> T {
        let mut in_sync = self.in_sync.borrow_mut();
        let result = change(&mut in_sync);
        if self.last_high_watermark.get().is_none() {
            (self.log).limit_commits(in_sync.commit_limit(), in_sync.seen_by_all());
        }
        result
    }

    async fn until(&self, condition: impl Fn() -> bool) -> Result<()> {
        let is_over = || condition() || self.check_leads().is_err();
        self.log.changed().until(is_over).await;
        match condition() {
            true => Ok(()),
            false => self.check_leads(),
        }
    }
}
