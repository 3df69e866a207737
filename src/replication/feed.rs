//! The leader's end of a stream: sends each partition's batches from where its follower's log ends.
//!
//! Partitions with news take turns. Those that must be read from the disk are read on the side, so
//! that a follower catching up on one holds up no other. One that the throttle holds back leaves the
//! line for a while.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::or;
use rustc_hash::FxHashMap;

use super::message::{Ending, Follow, FromFollower, FromLeader, StreamRequest, Update};
use super::throttle::{Grant, Throttle};
use super::{KEEP_ALIVE, TERMS, agreement};
use crate::client::{Channel, Stream};
use crate::config::ReplicationRates;
use crate::metrics::{self, Counter};
use crate::partition::{Backlog, Marks, Partition, PartitionError, Subscription};
use crate::protocol::Chunks;
use crate::record;
use crate::runtime::net::Socket;
use crate::runtime::sync::{Event, Turn, Turns};
use crate::runtime::{self, time};
use crate::storage::{Fetched, ReadLimit};
use crate::types::{MIB, Offset, PartitionId};

/// How much may be sent that the follower has not synced.
const WINDOW_BYTES: usize = 8 * MIB;
const MESSAGE_BYTES: usize = MIB;
const READ_BYTES: usize = MIB;
const DISK_READS_MAX: usize = 4;

const THROTTLE_PAUSE: Duration = Duration::from_millis(50);

struct Feed<'a> {
    request: StreamRequest,
    slots: RefCell<FxHashMap<u32, Rc<Slot>>>,
    backlog: Rc<Backlog>,
    ended: RefCell<Vec<(u32, Ending)>>,
    unreleased_bytes: Cell<usize>,
    disk_reads: Turns,
    throttle: &'a Throttle,
    rates: &'a dyn Fn(PartitionId) -> Option<ReplicationRates>,
    /// The slots that wait for the throttle, each once, in the order in which they came to wait.
    held_back: RefCell<Vec<Rc<Slot>>>,
    holding: Event,
}

struct Slot {
    partition: Rc<Partition>,
    subscription: Rc<Subscription>,
    /// Where the follower's log will end once it has all that was sent.
    sent_end: Cell<Offset>,
    sent_marks: Cell<Option<Marks>>,
    disk_read: RefCell<DiskRead>,
    /// For the read that is under way, if that is throttled.
    grant: RefCell<Option<Grant>>,
    is_held_back: Cell<bool>,
}

enum DiskRead {
    None,
    Running,
    Done(
        Result<Fetched, Ending>,
        #[expect(dead_code, reason = "held until sent")] Turn,
    ),
}

/// Serves the stream until it fails. `find` gives the partitions that this shard leads, and
/// `rates` what limits each while its follower is not in sync.
pub async fn feed(
    socket: Socket,
    request: StreamRequest,
    find: impl Fn(PartitionId) -> Result<Rc<Partition>, PartitionError>,
    throttle: &Throttle,
    rates: &dyn Fn(PartitionId) -> Option<ReplicationRates>,
) -> io::Result<Infallible> {
    let channel = Channel::open(Stream::new(socket, TERMS.silence_max), &TERMS).await?;
    let feed = Feed {
        request,
        slots: RefCell::default(),
        backlog: Rc::default(),
        ended: RefCell::default(),
        unreleased_bytes: Cell::new(0),
        disk_reads: Turns::new(DISK_READS_MAX),
        throttle,
        rates,
        held_back: RefCell::default(),
        holding: Event::default(),
    };
    let send = or(feed.send(&channel), feed.retry_held_back());
    or(feed.listen(&channel, find), send).await
}

impl Feed<'_> {
    async fn listen(
        &self,
        channel: &Channel,
        find: impl Fn(PartitionId) -> Result<Rc<Partition>, PartitionError>,
    ) -> io::Result<Infallible> {
        loop {
            let message: FromFollower = channel.receive().await?;
            self.backlog.heard_at.set(Some(time::now()));
            for follow in message.follow {
                let partition = find(follow.partition).or(Err(Ending::Unavailable));
                if let Err(ending) = partition.and_then(|it| self.begin(it, &follow)) {
                    self.ended.borrow_mut().push((follow.slot, ending));
                }
                runtime::yield_if_needed().await;
            }
            for synced in message.synced {
                if let Some(slot) = self.slots.borrow().get(&synced.slot) {
                    let end = synced.end.min(slot.sent_end.get());
                    (slot.partition.replicas()).note_synced(&slot.subscription, end, synced.start);
                }
            }
            message.dropped.into_iter().for_each(|slot| self.end(slot));
            let released_bytes = message.released_bytes as usize;
            (self.unreleased_bytes).update(|bytes| bytes.saturating_sub(released_bytes));
            self.backlog.changed.notify();
        }
    }

    fn begin(&self, partition: Rc<Partition>, follow: &Follow) -> Result<(), Ending> {
        if partition.leader_epoch() != follow.leader_epoch {
            return Err(Ending::Unavailable);
        }
        let log = partition.log();
        let offsets = log.start_offset()..log.end_offset();
        agreement::judge(&log.epochs(), offsets, follow.position).map_or(Ok(()), Err)?;
        self.end(follow.slot);
        let subscription = Rc::new(Subscription {
            follower: self.request.follower,
            slot: follow.slot,
            backlog: self.backlog.clone(),
            is_queued: Cell::new(false),
        });
        (partition
            .replicas()
            .subscribe(&subscription, self.request.incarnation))
        .or(Err(Ending::Unavailable))?;
        let slot = Slot {
            partition,
            subscription,
            sent_end: Cell::new(follow.position.end),
            sent_marks: Cell::new(None),
            disk_read: RefCell::new(DiskRead::None),
            grant: RefCell::default(),
            is_held_back: Cell::new(false),
        };
        self.slots.borrow_mut().insert(follow.slot, Rc::new(slot));
        Ok(())
    }

    fn end(&self, slot: u32) {
        if let Some(slot) = self.slots.borrow_mut().remove(&slot) {
            slot.partition.replicas().unsubscribe(&slot.subscription);
        }
    }

    async fn send(&self, channel: &Channel) -> io::Result<Infallible> {
        let mut last_sent = time::now();
        loop {
            let has_news = || {
                let has_room = self.unreleased_bytes.get() < WINDOW_BYTES;
                has_room && !self.backlog.slots.borrow().is_empty()
                    || !self.ended.borrow().is_empty()
            };
            let due = last_sent + KEEP_ALIVE;
            or(self.backlog.changed.until(has_news), time::sleep_until(due)).await;
            let message = FromLeader {
                updates: self.gather(),
                ended: self.ended.take(),
            };
            if message != FromLeader::default() || time::now() >= due {
                channel.send(&message).await?;
                last_sent = time::now();
            }
            runtime::yield_if_needed().await;
        }
    }

    fn gather(&self) -> Vec<Update> {
        let room_bytes =
            MESSAGE_BYTES.min(WINDOW_BYTES.saturating_sub(self.unreleased_bytes.get()));
        let (mut updates, mut total_bytes) = (Vec::new(), 0);
        let next = || self.backlog.slots.borrow_mut().pop_front();
        while total_bytes < room_bytes
            && let Some(number) = next()
        {
            let Some(slot) = self.slots.borrow().get(&number).cloned() else {
                continue;
            };
            slot.subscription.is_queued.set(false);
            if !self.admit(&slot) {
                continue;
            }
            let update = slot.next_update(&self.disk_reads);
            if let Some(grant) = slot.grant.borrow_mut().take_if(|_| !slot.is_reading()) {
                let sent = update.iter().flatten().map(|it| it.batches.total_bytes());
                self.throttle.settle(grant, sent.sum());
            }
            match update {
                Ok(None) => {}
                Ok(Some(update)) => {
                    total_bytes += update.batches.total_bytes();
                    updates.push(update);
                }
                Err(ending) => {
                    self.end(number);
                    self.ended.borrow_mut().push((number, ending));
                }
            }
        }
        self.unreleased_bytes.update(|bytes| bytes + total_bytes);
        metrics::add(Counter::ReplicatedBytes, total_bytes);
        updates
    }

    /// False if the slot is held back.
    fn admit(&self, slot: &Rc<Slot>) -> bool {
        let (log, replicas) = (slot.partition.log(), slot.partition.replicas());
        let follower = self.request.follower;
        let is_subject = !replicas.is_in_sync(follower)
            && !slot.is_reading()
            && slot.sent_end.get() < log.end_offset()
            && replicas.is_subscribed(&slot.subscription);
        let Some(rates) = is_subject.then(|| (self.rates)(log.partition())).flatten() else {
            return true;
        };
        let grant = self
            .throttle
            .grant(follower, rates, READ_BYTES, time::now());
        let is_admitted = grant.is_some();
        slot.grant.replace(grant);
        if !is_admitted && !slot.is_held_back.replace(true) {
            self.held_back.borrow_mut().push(slot.clone());
            self.holding.notify();
        }
        is_admitted
    }

    async fn retry_held_back(&self) -> io::Result<Infallible> {
        loop {
            self.holding
                .until(|| !self.held_back.borrow().is_empty())
                .await;
            time::sleep(THROTTLE_PAUSE).await;
            for slot in self.held_back.take() {
                slot.is_held_back.set(false);
                slot.subscription.wake();
            }
        }
    }
}

impl Drop for Feed<'_> {
    fn drop(&mut self) {
        for slot in self.slots.take().into_values() {
            slot.partition.replicas().unsubscribe(&slot.subscription);
        }
    }
}

impl Slot {
    fn is_reading(&self) -> bool {
        !matches!(*self.disk_read.borrow(), DiskRead::None)
    }

    fn read_limit(&self) -> ReadLimit {
        ReadLimit {
            bytes: self
                .grant
                .borrow()
                .as_ref()
                .map_or(READ_BYTES, |it| it.bytes),
            at_least_one: true,
        }
    }

    fn next_update(self: &Rc<Self>, disk_reads: &Turns) -> Result<Option<Update>, Ending> {
        let (log, replicas) = (self.partition.log(), self.partition.replicas());
        if !replicas.is_subscribed(&self.subscription) {
            return Err(Ending::Unavailable);
        }
        let from = self.sent_end.get();
        let fetched = match self.disk_read.replace(DiskRead::None) {
            DiskRead::Done(fetched, _) => fetched?,
            DiskRead::None
                if from >= log.start_offset()
                    && let Some(fetched) = log.read_unsynced(from, self.read_limit()) =>
            {
                fetched
            }
            state => {
                if matches!(state, DiskRead::None) {
                    runtime::spawn_background(self.clone().read_from_disk(disk_reads.clone()));
                }
                self.disk_read.replace(DiskRead::Running);
                return Ok(None);
            }
        };
        self.sent_end.set(fetched.next_offset);
        if fetched.next_offset < log.end_offset() {
            self.subscription.wake();
        }
        let marks = replicas.marks();
        let is_news = self.sent_marks.replace(Some(marks)) != Some(marks);
        Ok((is_news || !fetched.chunks.is_empty()).then(|| Update {
            slot: self.subscription.slot,
            start: marks.start,
            high_watermark: marks.high_watermark,
            seen_by_all: marks.seen_by_all,
            gaps_before: log.gaps_before(),
            batches: Chunks(fetched.chunks),
        }))
    }

    async fn read_from_disk(self: Rc<Self>, disk_reads: Turns) {
        let turn = disk_reads.take().await;
        let fetched = self.read_on().await;
        self.disk_read.replace(DiskRead::Done(fetched, turn));
        self.subscription.wake();
    }

    async fn read_on(&self) -> Result<Fetched, Ending> {
        let (log, sent_end) = (self.partition.log(), self.sent_end.get());
        if !self.partition.replicas().is_subscribed(&self.subscription) {
            return Err(Ending::Unavailable);
        }
        let from = sent_end.max(log.start_offset());
        let read = async {
            log.wait_durable((from + 1).min(log.end_offset())).await?;
            log.read(from, self.read_limit()).await
        };
        let fetched = (read.await.map_err(PartitionError::from)).or(Err(Ending::Unavailable))?;
        // A log may start within a batch, and a copy of it must then begin with that batch.
        let first = (fetched.chunks.first()).and_then(|chunk| record::batches(chunk).next()?.ok());
        let base = first.map_or(from, |(header, _)| header.base_offset().min(from));
        match base == sent_end {
            true => Ok(fetched),
            false => Err(Ending::Restart(base)),
        }
    }
}
