//! Runs a coordinator for each partition of an internal topic that the shard leads, lends it its
//! log, and takes operations to the shard that has the right one.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use super::route::{self, Owned, Target};
use super::{Broker, Node};
use crate::coordinator::group::Groups;
use crate::coordinator::transaction::Transactions;
use crate::coordinator::{self, Allowance, CoordinatorError, Machine};
use crate::metadata::Image;
use crate::partition::{EndMarker, Guard, Partition, PartitionError, ServiceLog};
use crate::record::{self, Rules};
use crate::runtime::{self, sync::Budget};
use crate::storage::{Fetched, ReadLimit, Store};
use crate::types::{KIB, LeaderEpoch, NodeId, Offset, PartitionId, PartitionIndex, Timestamp};

const READ_LIMIT: ReadLimit = ReadLimit {
    bytes: 256 * KIB,
    at_least_one: true,
};

pub type Coordinator<M> = coordinator::Coordinator<M, OwnedLog>;

/// A machine that shards have a [`Host`] for.
pub trait Hosted: Machine {
    fn host(coordinators: &Coordinators) -> &Host<Self>;

    fn allowance(node: &Node) -> &Allowance;

    /// Whatever must go on beside the coordinator. It must end when the coordinator stops.
    async fn serve(_broker: Rc<Broker>, _coordinator: Rc<Coordinator<Self>>) {}
}

#[derive(Default)]
pub struct Coordinators {
    pub(super) groups: Host<Groups>,
    pub(super) transactions: Host<Transactions>,
}

/// A shard's coordinators of one kind.
pub struct Host<M> {
    led: RefCell<BTreeMap<PartitionId, Rc<Coordinator<M>>>>,
    /// The topic's, shared with its logs.
    rules: Rc<Cell<Rules>>,
    running: Budget,
}

pub struct OwnedLog {
    store: Rc<Store>,
    partition: Rc<Partition>,
    rules: Rc<Cell<Rules>>,
}

/// The partition that coordinates `key`, and its leader. `None` while this broker knows no such
/// topic.
pub fn place<M: Machine>(broker: &Broker, key: &str) -> Option<(Target, NodeId)> {
    let topics = broker.topics();
    let entry = topics.find_by_name(M::TOPIC).ok()?;
    let index = coordinator::partition_of(key, entry.topic.partitions.len());
    let target = entry.target(index, broker.shard_count()).ok()?;
    Some((target, entry.topic.partition(index)?.leader))
}

/// The partition that coordinates `key`, which this broker must lead. `None` if there is no such
/// topic, of which only a node on its own can be sure.
pub fn locate<M: Machine>(broker: &Broker, key: &str) -> Result<Option<Target>, CoordinatorError> {
    match place::<M>(broker, key) {
        Some((target, leader)) if leader == broker.config().node_id => Ok(Some(target)),
        None if broker.topics().image().members().len() <= 1 => Ok(None),
        _ => Err(CoordinatorError::NotCoordinator),
    }
}

/// Like [`locate`], and creates the topic if need be.
pub async fn locate_or_create<M: Machine>(
    broker: &Broker,
    key: &str,
) -> Result<Target, CoordinatorError> {
    create_topic::<M>(broker).await?;
    locate::<M>(broker, key)?.ok_or(CoordinatorError::NoTopic(M::TOPIC))
}

/// The broker that coordinates each of `keys`, or `NONE`. Creates the topic if need be.
pub async fn find_coordinators<M: Machine>(broker: &Broker, keys: &[String]) -> Vec<NodeId> {
    let mut leaders = vec![NodeId::NONE; keys.len()];
    if !keys.is_empty() && create_topic::<M>(broker).await.is_ok() {
        for (key, leader) in keys.iter().zip(&mut leaders) {
            *leader = place::<M>(broker, key).map_or(NodeId::NONE, |(_, leader)| leader);
            runtime::yield_if_needed().await;
        }
    }
    leaders
}

/// Does nothing if the topic exists.
pub async fn create_topic<M: Machine>(broker: &Broker) -> Result<(), CoordinatorError> {
    let exists = || broker.topics().find_by_name(M::TOPIC).is_ok();
    if exists() {
        return Ok(());
    }
    let broker_count = broker.topics().image().brokers().len();
    let topic = M::topic(broker.config(), broker_count);
    let results = broker.create_topics(vec![topic], false).await;
    // Another request may have been first.
    exists().then_some(()).ok_or_else(|| {
        if let Ok([Err(error)]) = results.as_deref() {
            tracing::warn!("cannot create {}: {error}", M::TOPIC);
        }
        CoordinatorError::NoTopic(M::TOPIC)
    })
}

/// Runs `work` on the shard of the coordinator of `target`. The message is sent before this returns.
pub fn on_coordinator<M, T, E, F, W>(
    broker: &Rc<Broker>,
    target: Target,
    work: W,
) -> impl Future<Output = Result<T, E>> + use<M, T, E, F, W>
where
    M: Hosted,
    T: Send + 'static,
    E: From<CoordinatorError> + Send + 'static,
    F: Future<Output = Result<T, E>> + 'static,
    W: FnOnce(Rc<Coordinator<M>>) -> F + Send + 'static,
{
    let start = async move |owner: Rc<Broker>, _: Vec<Owned<()>>| {
        work(M::host(&owner.coordinators).get(target.partition)?).await
    };
    route::on_owner(broker, target.shard, Vec::new(), start)
}

impl Coordinators {
    /// The shard's partitions must be at `image` already.
    pub fn follow(&self, broker: &Rc<Broker>, image: &Image) {
        self.groups.follow(broker, image);
        self.transactions.follow(broker, image);
    }

    /// When this returns, no coordinator appends any more.
    pub async fn stop(&self) {
        self.transactions.stop().await;
        self.groups.stop().await;
    }
}

impl<M> Default for Host<M> {
    fn default() -> Self {
        Self {
            led: RefCell::default(),
            rules: Rc::default(),
            running: Budget::unlimited(),
        }
    }
}

impl<M: Hosted> Host<M> {
    pub fn all(&self) -> Vec<Rc<Coordinator<M>>> {
        self.led.borrow().values().cloned().collect()
    }

    pub fn get(&self, id: PartitionId) -> Result<Rc<Coordinator<M>>, CoordinatorError> {
        let found = self.led.borrow().get(&id).cloned();
        found.ok_or(CoordinatorError::NotCoordinator)
    }

    fn follow(&self, broker: &Rc<Broker>, image: &Image) {
        self.led.borrow_mut().retain(|id, coordinator| {
            let led = broker.partitions.get(*id);
            let goes_on =
                led.is_ok_and(|partition| partition.leader_epoch() == coordinator.epoch());
            if !goes_on {
                coordinator.stop();
            }
            goes_on
        });
        let Some(topic) = image.topic_by_name(M::TOPIC) else {
            return;
        };
        let config = broker
            .node
            .live_config()
            .topic_defaults
            .resolve(&topic.overrides);
        self.rules.set(Rules::from(&config));
        for coordinator in self.all() {
            coordinator.follow(image.clone());
        }
        for id in topic.partition_ids() {
            if let Ok(partition) = broker.partitions.get(id) {
                let log = OwnedLog {
                    store: broker.store.clone(),
                    partition,
                    rules: self.rules.clone(),
                };
                let start = || self.start(broker, id.index, log, image);
                self.led.borrow_mut().entry(id).or_insert_with(start);
            }
        }
    }

    fn start(
        &self,
        broker: &Rc<Broker>,
        index: PartitionIndex,
        log: OwnedLog,
        image: &Image,
    ) -> Rc<Coordinator<M>> {
        let config = broker.node.config.clone();
        let allowance = M::allowance(&broker.node).clone();
        let coordinator = Rc::new(Coordinator::new(
            index,
            log,
            config,
            image.clone(),
            allowance,
        ));
        let (for_task, running) = (coordinator.clone(), self.running.charge(1));
        runtime::spawn_background(async move {
            for_task.run().await;
            drop(running);
        });
        let service = M::serve(broker.clone(), coordinator.clone());
        let running = self.running.charge(1);
        runtime::spawn(async move {
            service.await;
            drop(running);
        });
        coordinator
    }

    async fn stop(&self) {
        for coordinator in self.led.take().into_values() {
            coordinator.stop();
        }
        self.running.drained().await;
    }
}

impl OwnedLog {
    /// A coordinator can be in the middle of its work when its epoch ends.
    fn partition(&self) -> Result<&Partition, PartitionError> {
        self.partition.replicas().check_leads()?;
        Ok(&self.partition)
    }
}

impl ServiceLog for OwnedLog {
    fn epoch(&self) -> LeaderEpoch {
        self.partition.leader_epoch()
    }

    fn offsets(&self) -> Range<Offset> {
        let log = self.partition.log();
        log.start_offset()..log.end_offset()
    }

    fn batch_bytes_max(&self) -> usize {
        let rules = self.rules.get();
        rules.batch_bytes_max.min(rules.segment_bytes)
    }

    fn append(
        &self,
        batch: Bytes,
        guard: Option<Guard>,
        now: Timestamp,
    ) -> Result<Offset, PartitionError> {
        // The builder's buffer has room to spare, which the log's tail must not keep alive.
        let batch = record::validate(batch, usize::MAX, &self.rules.get(), now)?;
        let appended = self
            .partition()?
            .append(&self.store, batch, guard, true, now)?;
        Ok(appended.base_offset)
    }

    fn append_marker(&self, end: EndMarker, now: Timestamp) -> Result<(), PartitionError> {
        self.partition()?.append_marker(&self.store, end, now)?;
        Ok(())
    }

    async fn read(&self, offset: Offset) -> Result<Fetched, PartitionError> {
        Ok(self.partition()?.log().read(offset, READ_LIMIT).await?)
    }

    async fn committed(&self, end: Offset) -> Result<(), PartitionError> {
        self.partition()?.replicas().committed(end).await
    }
}
