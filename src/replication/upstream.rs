//! The follower's end of the streams: one to each shard of another broker that leads partitions of
//! this shard, kept open for as long as it does.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::or;

use super::follower::CopyError;
use super::message::{Ending, Follow, FromFollower, FromLeader, StreamRequest, Synced};
use super::{Follower, KEEP_ALIVE, TERMS};
use crate::client::{Channel, Dialer};
use crate::config::Address;
use crate::protocol::{self, Request, RequestHeader};
use crate::runtime::sync::{Event, Turns};
use crate::runtime::{self, time};
use crate::storage::{Log, StorageError};
use crate::types::{Incarnation, NodeId, Offset};

const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
/// A leader learns of its epoch at about the time that its followers do, so the first try after a
/// refusal comes soon.
const RETRY_DELAY_MIN: Duration = Duration::from_millis(5);
const RETRY_DELAY_MAX: Duration = Duration::from_millis(500);
/// Logs that are cut or trimmed at once.
const DISK_TURNS: usize = 4;

/// A shard of one process of another broker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub leader: NodeId,
    pub incarnation: Incarnation,
    pub address: Address,
    pub shard: u16,
}

pub struct Upstreams {
    /// Its shard is filled in for each stream.
    request: StreamRequest,
    dialer: Dialer,
    open: RefCell<BTreeMap<Source, Rc<Upstream>>>,
    disk_turns: Turns,
}

struct Upstream {
    source: Source,
    disk_turns: Turns,
    follower_count: Cell<usize>,
    /// Each follower is in one of these three, or is being mended. The first two may hold former ones.
    ready: RefCell<Vec<Rc<Follower>>>,
    refused: RefCell<Vec<Rc<Follower>>>,
    slots: RefCell<BTreeMap<u32, Rc<Follower>>>,
    last_slot: Cell<u32>,
    retry_delay: Cell<Duration>,
    receipts: RefCell<VecDeque<Receipt>>,
    outgoing: RefCell<FromFollower>,
    changed: Event,
}

/// What to tell the leader once these logs are durable up to these offsets.
#[derive(Default)]
struct Receipt {
    ends: Vec<(u32, Rc<Log>, Offset)>,
    bytes: usize,
}

impl Upstreams {
    pub fn new(request: StreamRequest, dialer: Dialer) -> Self {
        Self {
            request,
            dialer,
            open: RefCell::default(),
            disk_turns: Turns::new(DISK_TURNS),
        }
    }

    pub fn add(&self, source: &Source, follower: &Rc<Follower>) {
        let mut open = self.open.borrow_mut();
        let upstream = open.entry(source.clone()).or_insert_with(|| {
            let upstream = Rc::new(Upstream::new(source.clone(), self.disk_turns.clone()));
            let request = StreamRequest {
                shard: source.shard,
                ..self.request
            };
            runtime::spawn(upstream.clone().run(request, self.dialer.clone()));
            upstream
        });
        upstream.follower_count.update(|count| count + 1);
        upstream.retry_delay.set(RETRY_DELAY_MIN);
        upstream.offer(follower.clone());
    }

    /// The follower takes nothing more from its leader, and acknowledges nothing more.
    pub fn remove(&self, source: &Source, follower: &Follower) {
        follower.retire();
        let mut open = self.open.borrow_mut();
        let upstream = open.get(source).expect("the follower was added").clone();
        upstream.drop_slot(follower);
        upstream.follower_count.update(|count| count - 1);
        if upstream.follower_count.get() == 0 {
            open.remove(source);
        }
        upstream.changed.notify();
    }
}

impl Upstream {
    fn new(source: Source, disk_turns: Turns) -> Self {
        Self {
            source,
            disk_turns,
            follower_count: Cell::new(0),
            ready: RefCell::default(),
            refused: RefCell::default(),
            slots: RefCell::default(),
            last_slot: Cell::new(0),
            retry_delay: Cell::new(RETRY_DELAY_MIN),
            receipts: RefCell::default(),
            outgoing: RefCell::default(),
            changed: Event::default(),
        }
    }

    fn offer(&self, follower: Rc<Follower>) {
        self.ready.borrow_mut().push(follower);
        self.changed.notify();
    }

    fn put_off(&self, follower: Rc<Follower>) {
        self.refused.borrow_mut().push(follower);
        self.changed.notify();
    }

    fn drop_slot(&self, follower: &Follower) {
        if let Some(slot) = follower.slot.take() {
            self.slots.borrow_mut().remove(&slot);
            self.outgoing.borrow_mut().dropped.push(slot);
        }
    }

    async fn run(self: Rc<Self>, request: StreamRequest, dialer: Dialer) {
        let mut has_told = false;
        while self.follower_count.get() > 0 {
            let began = time::now();
            let Err(error) = self.converse(request, &dialer).await;
            // Once for each outage.
            has_told &= time::now() - began < TERMS.silence_max;
            let followers = self.slots.take().into_values();
            (self.ready.borrow_mut()).extend(followers.inspect(|it| it.slot.set(None)));
            drop((self.receipts.take(), self.outgoing.take()));
            if self.follower_count.get() > 0 && !std::mem::replace(&mut has_told, true) {
                let Source {
                    leader, address, ..
                } = &self.source;
                tracing::info!("cannot replicate from broker {leader} at {address}: {error}");
            }
            self.pause().await;
        }
    }

    async fn pause(&self) {
        let delay = self.retry_delay.get();
        self.retry_delay.set(RETRY_DELAY_MAX.min(2 * delay));
        time::sleep(delay).await;
    }

    async fn converse(
        self: &Rc<Self>,
        request: StreamRequest,
        dialer: &Dialer,
    ) -> io::Result<Infallible> {
        let address = &self.source.address;
        let header = RequestHeader {
            api_key: StreamRequest::KEY,
            ..RequestHeader::default()
        };
        let opening = protocol::encode_request(&header, &request);
        let stream = dialer.stream(address, CONNECT_PATIENCE, &TERMS).await?;
        let channel = Channel::open_after(&opening, stream, &TERMS).await?;
        let unneeded = async {
            self.changed.until(|| self.follower_count.get() == 0).await;
            Err(ErrorKind::ConnectionAborted.into())
        };
        let talk = or(self.receive(&channel), self.send(&channel));
        or(or(talk, unneeded), or(self.acknowledge(), self.retry())).await
    }

    async fn retry(&self) -> io::Result<Infallible> {
        loop {
            self.changed
                .until(|| !self.refused.borrow().is_empty())
                .await;
            self.pause().await;
            self.ready.borrow_mut().extend(self.refused.take());
            self.changed.notify();
        }
    }

    async fn send(self: &Rc<Self>, channel: &Channel) -> io::Result<Infallible> {
        loop {
            let has_news = || {
                !self.ready.borrow().is_empty()
                    || *self.outgoing.borrow() != FromFollower::default()
            };
            time::timeout(KEEP_ALIVE, self.changed.until(has_news)).await;
            let (mut message, mut receipt) = (self.outgoing.take(), Receipt::default());
            for follower in self.ready.take().into_iter().filter(|it| !it.is_retired()) {
                let log = follower.log();
                if follower.is_unsound() {
                    // Its leader is there, or this stream would not be.
                    self.mend(follower, Ending::Restart(Offset(0)));
                    continue;
                }
                let slot = self.last_slot.replace(self.last_slot.get().wrapping_add(1));
                message.follow.push(Follow {
                    slot,
                    partition: follower.partition,
                    leader_epoch: follower.leader_epoch,
                    position: follower.position(),
                });
                receipt.ends.push((slot, log.clone(), log.end_offset()));
                follower.slot.set(Some(slot));
                self.slots.borrow_mut().insert(slot, follower);
            }
            self.queue_receipt(receipt);
            channel.send(&message).await?;
        }
    }

    async fn receive(self: &Rc<Self>, channel: &Channel) -> io::Result<Infallible> {
        loop {
            let FromLeader { updates, ended } = channel.receive().await?;
            let mut receipt = Receipt::default();
            for update in updates {
                receipt.bytes += update.batches.total_bytes();
                let Some(follower) = self.slots.borrow().get(&update.slot).cloned() else {
                    continue;
                };
                let log = follower.log();
                // A leader that has deleted records waits to hear where this log starts.
                let is_news =
                    !update.batches.0.is_empty() || update.start > follower.leaders_start();
                match follower.copy(&update).await {
                    Ok(()) if !is_news => {}
                    Ok(()) => receipt
                        .ends
                        .push((update.slot, log.clone(), log.end_offset())),
                    Err(error) => {
                        // The store has its own warning for that.
                        if !matches!(error, CopyError::Storage(StorageError::Full)) {
                            tracing::warn!("cannot replicate {}: {error}", log.name());
                        }
                        self.drop_slot(&follower);
                        self.put_off(follower.clone());
                    }
                }
                if follower.needs_trim() && !follower.is_trimming.replace(true) {
                    runtime::spawn_background(self.clone().trim(follower));
                }
                runtime::yield_if_needed().await;
            }
            self.queue_receipt(receipt);
            for (slot, ending) in ended {
                if let Some(follower) = self.slots.borrow_mut().remove(&slot) {
                    follower.slot.set(None);
                    match ending {
                        Ending::Unavailable => self.put_off(follower),
                        _ => self.mend(follower, ending),
                    }
                }
            }
        }
    }

    fn queue_receipt(&self, receipt: Receipt) {
        if !receipt.ends.is_empty() || receipt.bytes > 0 {
            self.receipts.borrow_mut().push_back(receipt);
            self.changed.notify();
        }
    }

    /// Reports each receipt to the leader, in order, and never before its logs are durable.
    async fn acknowledge(&self) -> io::Result<Infallible> {
        loop {
            self.changed
                .until(|| !self.receipts.borrow().is_empty())
                .await;
            let receipt = self.receipts.borrow_mut().pop_front().unwrap_or_default();
            for (slot, log, end) in receipt.ends {
                if log.wait_durable(end).await.is_ok() && self.slots.borrow().contains_key(&slot) {
                    let start = log.start_offset();
                    self.outgoing
                        .borrow_mut()
                        .synced
                        .push(Synced { slot, end, start });
                }
            }
            self.outgoing.borrow_mut().released_bytes += receipt.bytes as u64;
            self.changed.notify();
        }
    }

    fn mend(self: &Rc<Self>, follower: Rc<Follower>, ending: Ending) {
        let this = self.clone();
        runtime::spawn(async move {
            match follower.mend(ending, &this.disk_turns).await {
                Ok(()) => this.offer(follower),
                Err(error) => {
                    tracing::warn!("cannot replicate {}: {error}", follower.log().name());
                    this.put_off(follower);
                }
            }
        });
    }

    async fn trim(self: Rc<Self>, follower: Rc<Follower>) {
        let trimmed = follower.trim(&self.disk_turns).await;
        follower.is_trimming.set(false);
        if let (Ok(()), Some(slot)) = (trimmed, follower.slot.get()) {
            let log = follower.log();
            let ends = vec![(slot, log.clone(), log.end_offset())];
            self.queue_receipt(Receipt { ends, bytes: 0 });
        }
    }
}
