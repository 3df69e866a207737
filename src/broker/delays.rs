//! Runs a driver for each replica of a delay partition that the shard holds, and takes due records
//! to the leaders of their target.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_lite::future::{or, zip};
use futures_util::future::join_all;

use super::route::{Owned, Results};
use super::{Acks, Broker, TopicEntry, Topics, produce};
use crate::delay::{self, Delivery, Driver, Site, Target};
use crate::metadata::Image;
use crate::partition::{Appended, Partition, PartitionError};
use crate::record::{self, DelayRules, Rules};
use crate::runtime::sync::Budget;
use crate::runtime::{self, time};
use crate::storage::{Log, Store};
use crate::types::{NodeId, PartitionId, PartitionIndex, TimestampType, TopicId, TopicName};

/// How long a delivery waits for the followers of the target's partition.
const COMMIT_PATIENCE: Duration = Duration::from_secs(1);
/// The longest that an acknowledgement waits for the scan.
const HOLD_MAX: Duration = Duration::from_secs(2);

pub struct Delays {
    /// The image that was last followed, and its delay topics with their targets.
    known: RefCell<(Image, BTreeMap<TopicId, TopicName>)>,
    drivers: RefCell<BTreeMap<PartitionId, Rc<Driver>>>,
    running: Budget,
}

struct HeldReplica {
    broker: Rc<Broker>,
    id: PartitionId,
    target: TopicName,
}

impl Default for Delays {
    fn default() -> Self {
        Self {
            known: RefCell::default(),
            drivers: RefCell::default(),
            running: Budget::unlimited(),
        }
    }
}

impl Delays {
    /// The shard's partitions must be at `image` already.
    pub fn follow(&self, broker: &Rc<Broker>, image: &Image) {
        let (before, targets) = &mut *self.known.borrow_mut();
        let changes = image.changes_since(before);
        let mut is_concerned = before.version() == Image::default().version();
        *before = image.clone();
        for topic in changes.deleted {
            is_concerned |= targets.remove(&topic.id).is_some();
        }
        for topic in changes.changed {
            let target = topic.overrides.get("delay.target");
            if let Some(target) = target.and_then(|name| name.trim().parse().ok()) {
                targets.insert(topic.id, target);
                is_concerned = true;
            }
        }
        if is_concerned {
            self.arrange(broker, image, targets);
        }
        self.drivers
            .borrow()
            .values()
            .for_each(|it| it.note_roles());
    }

    fn arrange(&self, broker: &Rc<Broker>, image: &Image, targets: &BTreeMap<TopicId, TopicName>) {
        let is_held = |id| broker.partitions.log(id).is_some();
        let (mut drivers, mut producers) = (self.drivers.borrow_mut(), BTreeSet::new());
        (drivers.extract_if(.., |&id, _| !is_held(id))).for_each(|(_, driver)| driver.stop());
        for (&topic, target) in targets {
            for id in (image.topic_by_id(topic).iter()).flat_map(|it| it.partition_ids()) {
                producers.insert(delay::producer_of(id));
                if is_held(id) && !broker.draining.is_set() {
                    (drivers.entry(id)).or_insert_with(|| self.start(broker, id, target));
                }
            }
        }
        broker.store.keep_delay_producers(producers);
    }

    fn start(&self, broker: &Rc<Broker>, id: PartitionId, target: &TopicName) -> Rc<Driver> {
        let (broker, target) = (broker.clone(), target.clone());
        let (site, driver) = (HeldReplica { broker, id, target }, Rc::<Driver>::default());
        let (for_task, running) = (driver.clone(), self.running.charge(1));
        runtime::spawn(async move {
            for_task.run(&site, &site.broker.memory.delay).await;
            drop(running);
        });
        driver
    }

    /// How many records wait in the partitions that the shard leads.
    pub fn waiting_count(&self) -> u64 {
        let drivers = self.drivers.borrow();
        drivers.values().map(|it| it.led_waiting_count()).sum()
    }

    /// How many offsets the shard's replicas have yet to scan.
    pub fn scan_lag(&self, broker: &Broker) -> u64 {
        let lag =
            |(&id, driver): (_, &Rc<Driver>)| Some(driver.pace.lag(&*broker.partitions.log(id)?));
        self.drivers.borrow().iter().filter_map(lag).sum()
    }

    /// What the acknowledgement of `appended` has to await last, so that producers do not outrun
    /// the scans of delay partitions. `None` if it concerns none.
    pub(super) fn hold(
        &self,
        appended: &[Owned<Appended>],
        acks: Acks,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let drivers = self.drivers.borrow();
        let with_driver = |(partition, appended): &(Rc<Partition>, Appended)| {
            let driver = drivers.get(&partition.log().partition())?;
            Some((driver.clone(), partition.clone(), appended.next_offset))
        };
        let held = Vec::from_iter(appended.iter().flatten().filter_map(with_driver));
        if held.is_empty() {
            return None;
        }
        let deadline = time::now()
            + match acks {
                Acks::All(patience) => HOLD_MAX.min(patience / 2),
                Acks::Leader => HOLD_MAX,
            };
        let scans = async move {
            for (driver, partition, end) in held {
                let committed = end.min(partition.high_watermark());
                driver.pace.until_near(committed).await;
            }
        };
        Some(Box::pin(async move {
            or(scans, time::sleep_until(deadline)).await;
        }))
    }

    /// When this returns, no driver appends any more.
    pub async fn stop(&self) {
        self.drivers.take().values().for_each(|it| it.stop());
        self.running.drained().await;
    }
}

/// What all the topics further down the chain demand; `None` unless `entry` is a delay topic.
pub(super) fn rules(broker: &Broker, entry: &TopicEntry) -> Option<DelayRules> {
    let (first, topics) = (entry.delay_target.as_ref()?, broker.topics());
    let find = |name: &TopicName| topics.find_by_name(name.as_str()).ok();
    let chain = std::iter::successors(find(first), |it| find(it.delay_target.as_ref()?));
    let mut rules = DelayRules {
        batch_bytes_max: usize::MAX,
        keys_required: false,
    };
    for target in chain.take(topics.image().topics().len()) {
        rules.batch_bytes_max = rules.batch_bytes_max.min(batch_bytes_max(target));
        rules.keys_required |= target.rules.keys_required;
    }
    Some(rules)
}

fn batch_bytes_max(entry: &TopicEntry) -> usize {
    entry.rules.batch_bytes_max.min(entry.rules.segment_bytes)
}

/// Appends due records to partitions that this broker leads, and waits until they are committed.
///
/// They were held against the target's limits when they were acknowledged, so a limit that has
/// been tightened since does not keep them out.
pub async fn accept_deliveries(
    broker: &Rc<Broker>,
    deliveries: Vec<Delivery>,
) -> Results<Appended> {
    let (topics, mut batches) = (broker.topics(), Vec::new());
    let route = |topics: &Topics, delivery: Delivery| {
        let entry = topics.find_by_id(delivery.topic)?;
        let target = entry.target(delivery.index, broker.shard_count())?;
        let rules = Rules {
            batch_bytes_max: usize::MAX,
            segment_bytes: usize::MAX,
            keys_required: false,
            timestamp_type: TimestampType::LogAppendTime,
            ..entry.rules
        };
        let batch = delivery.batch.unwrap_or_default();
        let batch = record::validate(batch, usize::MAX, &rules, time::wall_clock())?;
        match batch.header() {
            _ if entry.topic.name.is_internal() => Err(PartitionError::InternalTopic),
            it if it.producer_id().is_of_delay() && !it.is_transactional() => Ok((target, batch)),
            _ => Err(PartitionError::DelayProducerId),
        }
    };
    for delivery in deliveries {
        batches.push(route(&topics, delivery));
        runtime::yield_if_needed().await;
    }
    produce(broker, batches, Acks::All(COMMIT_PATIENCE)).await
}

impl Site for HeldReplica {
    fn store(&self) -> &Rc<Store> {
        &self.broker.store
    }

    fn log(&self) -> Option<Rc<Log>> {
        self.broker.partitions.log(self.id)
    }

    fn partition(&self) -> Option<Rc<Partition>> {
        self.broker.partitions.get(self.id).ok()
    }

    fn target(&self) -> Option<Target> {
        let topics = self.broker.topics();
        let entry = topics.find_by_name(self.target.as_str()).ok()?;
        Some(Target {
            partition_count: entry.topic.partitions.len() as u32,
            batch_bytes_max: batch_bytes_max(entry),
        })
    }

    async fn send(
        &self,
        batches: Vec<(PartitionIndex, Bytes)>,
        note_served: &dyn Fn(PartitionIndex),
    ) -> Result<(), String> {
        let (broker, name, topics) = (&self.broker, &self.target, self.broker.topics());
        // Once its source is deleted, the name may come to mean another topic.
        let source = topics.image().topic_by_id(self.id.topic);
        let topic = source.and(topics.image().topic_by_name(name.as_str()));
        let topic = topic.ok_or("its target is not known")?;
        let (mut local, mut remote) = (Vec::new(), Vec::new());
        for (index, batch) in batches {
            let delivery = Delivery {
                topic: topic.id,
                index,
                batch: Some(batch),
            };
            let leader = topic.partition(index).map_or(NodeId::NONE, |it| it.leader);
            if leader == broker.config().node_id {
                local.push(delivery);
                continue;
            }
            let peer = broker.peers.for_deliveries(topics.image(), leader);
            remote.push(async move {
                let peer = peer.ok_or_else(|| format!("{name}-{index} has no leader"))?;
                match peer.send(delivery).await {
                    Ok(obstacle) if obstacle.is_empty() => {
                        note_served(index);
                        Ok(())
                    }
                    Ok(obstacle) => Err(format!("{name}-{index}: {obstacle}")),
                    Err(error) => Err(error.to_string()),
                }
            });
        }
        let indexes = Vec::from_iter(local.iter().map(|delivery| delivery.index));
        let local = async {
            let results = indexes
                .into_iter()
                .zip(accept_deliveries(broker, local).await);
            Vec::from_iter(results.map(|(index, result)| {
                let served = result.map(|_| note_served(index));
                served.map_err(|error| format!("{name}-{index}: {error}"))
            }))
        };
        let (remote, local) = zip(join_all(remote), local).await;
        remote.into_iter().chain(local).collect()
    }
}
