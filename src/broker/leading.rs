//! A shard's duties to the followers of the partitions that it leads: feeding them, keeping the
//! in-sync sets up to date, and handing over.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::or;

use super::Broker;
use crate::config::{ReplicationRates, ThrottledReplicas};
use crate::controller::{Abdicate, ChangeInSyncSets, InSyncChange};
use crate::partition::Partition;
use crate::replication::{self, StreamRequest};
use crate::runtime::net::Detached;
use crate::runtime::sync::Event;
use crate::runtime::{self, time};
use crate::types::{NodeId, PartitionId};

const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// How long a stop waits for the followers to get what has been appended.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Leading {
    has_news: Cell<bool>,
    is_proposing: Cell<bool>,
    is_stuck: Cell<bool>,
    changed: Event,
}

impl Leading {
    /// Whether the shard's disk holds up a replicated partition for as long as a follower may.
    pub fn is_stuck(&self) -> bool {
        self.is_stuck.get()
    }

    /// Has the in-sync sets reviewed at once: a new leader cannot commit before it has done that.
    pub fn note_metadata(&self) {
        self.has_news.set(true);
        self.changed.notify();
    }
}

/// Serves a follower's stream on this shard, which is the one that it asked for.
pub fn feed(stream: Detached, request: StreamRequest) {
    let broker = Broker::current();
    runtime::spawn(async move {
        let find = |id| broker.partitions.get(id);
        let rates = |id| rates(&broker, id, request.follower);
        let throttle = &broker.node.throttle;
        let Err(error) =
            async { replication::feed(stream.attach()?, request, find, throttle, &rates).await }
                .await;
        tracing::debug!(
            "the stream to broker {} has ended: {error}",
            request.follower
        );
    });
}

/// What limits the copying of a partition to `follower`, if either replica is listed as throttled.
fn rates(broker: &Broker, id: PartitionId, follower: NodeId) -> Option<ReplicationRates> {
    let (topics, config) = (broker.topics(), broker.config());
    let entry = topics.find_by_id(id.topic).ok()?;
    let of = |node, listed: &ThrottledReplicas| {
        let given = topics.image().settings().of_broker(node);
        (listed.contains(id.index, node)).then(|| ReplicationRates::new(config, given))
    };
    let leader = of(config.node_id, &entry.leader_throttled);
    let follower = of(follower, &entry.follower_throttled);
    leader.or(follower).map(|_| ReplicationRates {
        leader_bytes: leader.map_or(ReplicationRates::UNLIMITED, |it| it.leader_bytes),
        follower_bytes: follower.map_or(ReplicationRates::UNLIMITED, |it| it.follower_bytes),
    })
}

/// Runs for as long as the shard does, and sleeps while it leads nothing that has followers.
pub async fn review_in_sync_sets(broker: Rc<Broker>) {
    let (this, config) = (&broker.leading, broker.config());
    let lag_ticks_max =
        (config.replica_lag_time_max_ms / REVIEW_INTERVAL.as_millis() as u64) as u32;
    let (mut next_tick, mut partitions) = (time::now(), Vec::new());
    loop {
        let news = this.changed.until(|| this.has_news.get());
        match partitions.is_empty() {
            true => news.await,
            false => or(news, time::sleep_until(next_tick)).await,
        }
        if this.has_news.take() {
            partitions = broker.partitions.with_followers();
        }
        let is_tick = time::now() >= next_tick;
        if is_tick {
            next_tick = time::now() + REVIEW_INTERVAL;
        }
        let (topics, mut changes) = (broker.topics(), Vec::new());
        let is_live = |id, incarnation| {
            let registered = topics.image().broker(id);
            registered.is_some_and(|it| it.is_active() && it.incarnation == incarnation)
        };
        for replicas in partitions.iter().map(|partition| partition.replicas()) {
            if is_tick {
                replicas.tick();
            }
            changes.extend(replicas.review(lag_ticks_max.max(1), is_live));
            runtime::yield_if_needed().await;
        }
        let is_stuck = |it: &Rc<Partition>| it.replicas().own_lag() > lag_ticks_max;
        if !this.is_stuck.replace(partitions.iter().any(is_stuck)) && this.is_stuck() {
            tracing::error!("the disk has stopped syncing; giving up this broker's leaderships");
        }
        let abdication = is_tick
            .then(|| abdication(&broker, &partitions, lag_ticks_max))
            .flatten();
        if (abdication.is_some() || !changes.is_empty()) && !this.is_proposing.replace(true) {
            runtime::spawn(propose(broker.clone(), changes, abdication));
        }
    }
}

/// Asks for the partitions to be led by others in sync, where this broker cannot serve them.
fn abdication(
    broker: &Broker,
    partitions: &[Rc<Partition>],
    lag_ticks_max: u32,
) -> Option<Abdicate> {
    let topics = broker.topics();
    let those = |is_unfit: &dyn Fn(&Partition) -> bool, others_min: usize| {
        let unfit = partitions.iter().filter(|partition| is_unfit(partition));
        let has_others = |id: &PartitionId| {
            (topics.image().partition(*id)).is_some_and(|state| state.isr.len() > others_min)
        };
        Vec::from_iter(unfit.map(|it| it.log().partition()).filter(has_others))
    };
    let abdication = Abdicate {
        node: broker.config().node_id,
        damaged: those(
            &|it| it.log().has_unreadable_records(),
            Abdicate::OTHERS_MIN,
        ),
        full: those(&|it| it.replicas().time_without_room() > lag_ticks_max, 1),
    };
    (!abdication.damaged.is_empty() || !abdication.full.is_empty()).then_some(abdication)
}

/// The answer is the metadata itself. If there is none, the next review asks again.
async fn propose(broker: Rc<Broker>, changes: Vec<InSyncChange>, abdication: Option<Abdicate>) {
    let (leader, quorum) = (broker.config().node_id, &broker.node.quorum);
    let mut outcome = quorum.submit(ChangeInSyncSets { leader, changes }).await;
    if let Some(abdication) = abdication {
        outcome = quorum.submit(abdication).await;
    }
    broker.leading.is_proposing.set(false);
    if outcome.is_ok() {
        broker.leading.note_metadata();
    }
}

/// Refuses further appends where there are followers, and waits for those to catch up, so that a
/// planned handover loses not even what was written with `acks=1`.
pub async fn prepare_handover(broker: &Broker) {
    let partitions = broker.partitions.with_followers();
    partitions.iter().for_each(|it| it.replicas().close());
    let catch_up = async {
        for partition in &partitions {
            let end = partition.log().end_offset();
            drop(partition.replicas().committed_unless_short(end).await);
        }
    };
    time::timeout(CATCH_UP_PATIENCE, catch_up).await;
}
