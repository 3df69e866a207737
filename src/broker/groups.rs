//! Takes a group's operations to the shard that coordinates it, and lends each coordinator its log.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use super::Broker;
use super::route::{self, Owned, Target};
use crate::coordinator::{self, Commit, FetchedOffsets, GroupError, OFFSETS_TOPIC, Outcomes};
use crate::metadata::Image;
use crate::partition::{Partition, PartitionError, ServiceLog};
use crate::record::{self, Rules};
use crate::runtime::{self, sync::Budget};
use crate::storage::{Fetched, ReadLimit, Store};
use crate::types::{KIB, Offset, PartitionId, PartitionIndex, Timestamp};

const READ_LIMIT: ReadLimit = ReadLimit {
    bytes: 256 * KIB,
    at_least_one: true,
};

type Coordinator = coordinator::Coordinator<OwnedLog>;

/// One for each partition of the offsets topic that the shard owns.
pub struct Coordinators {
    owned: RefCell<BTreeMap<PartitionId, Rc<Coordinator>>>,
    /// The offsets topic's, shared with its logs.
    rules: Rc<Cell<Rules>>,
    image: RefCell<Image>,
    running: Budget,
}

struct OwnedLog {
    store: Rc<Store>,
    partition: Rc<Partition>,
    rules: Rc<Cell<Rules>>,
}

/// The first commit creates the offsets topic.
pub async fn commit_offsets(broker: &Rc<Broker>, commit: Commit) -> Result<Outcomes, GroupError> {
    let target = match locate(broker, &commit.group) {
        Some(target) => target,
        None => {
            create_offsets_topic(broker).await;
            locate(broker, &commit.group).ok_or(GroupError::NoOffsetsTopic)?
        }
    };
    let work = async |coordinator: Rc<Coordinator>| coordinator.commit(commit).await;
    on_coordinator(broker, target, work).await
}

/// What the group has for the `wanted` partitions, or for all.
pub async fn fetch_offsets(
    broker: &Rc<Broker>,
    group: String,
    wanted: Option<Vec<PartitionId>>,
) -> Result<FetchedOffsets, GroupError> {
    let Some(target) = locate(broker, &group) else {
        return Ok(FetchedOffsets::new());
    };
    let work = |coordinator: Rc<Coordinator>| async move {
        coordinator.fetch(&group, wanted.as_deref()).await
    };
    on_coordinator(broker, target, work).await
}

/// `None` while there is no offsets topic.
fn locate(broker: &Broker, group: &str) -> Option<Target> {
    let topics = broker.topics();
    let view = topics.find_by_name(OFFSETS_TOPIC).ok()?;
    let index = coordinator::partition_of(group, view.topic.partitions.len());
    view.target(index, broker.shard_count()).ok()
}

async fn create_offsets_topic(broker: &Broker) {
    let broker_count = broker.topics().image().brokers().len();
    let topic = coordinator::offsets_topic(broker.config(), broker_count);
    let results = broker.create_topics(vec![topic], false).await;
    // Another commit may have been first.
    if broker.topics().find_by_name(OFFSETS_TOPIC).is_err()
        && let Ok([Err(error)]) = results.as_deref()
    {
        tracing::warn!("cannot create {OFFSETS_TOPIC}: {error}");
    }
}

fn on_coordinator<T, F>(
    broker: &Rc<Broker>,
    target: Target,
    work: impl FnOnce(Rc<Coordinator>) -> F + Send + 'static,
) -> impl Future<Output = Result<T, GroupError>>
where
    T: Send + 'static,
    F: Future<Output = Result<T, GroupError>> + 'static,
{
    let start = async move |owner: Rc<Broker>, _: Vec<Owned<()>>| {
        work(owner.coordinators.get(target.partition)?).await
    };
    route::on_owner(broker, target.shard, Vec::new(), start)
}

impl Coordinators {
    pub fn new() -> Self {
        Self {
            owned: RefCell::default(),
            rules: Rc::default(),
            image: RefCell::default(),
            running: Budget::unlimited(),
        }
    }

    fn get(&self, id: PartitionId) -> Result<Rc<Coordinator>, PartitionError> {
        let owned = self.owned.borrow();
        owned.get(&id).cloned().ok_or(PartitionError::Unknown)
    }

    /// The shard's partitions must be at `image` already.
    pub fn follow(&self, broker: &Broker, image: &Image) {
        let changes = image.changes_since(&self.image.replace(image.clone()));
        let mut owned = self.owned.borrow_mut();
        owned.retain(|id, coordinator| {
            let exists = image.topic_by_id(id.topic).is_some();
            match exists {
                true => coordinator.follow(image.clone(), &changes.deleted),
                false => coordinator.stop(),
            }
            exists
        });
        let mut changed = changes.changed.iter();
        let Some(topic) = changed.find(|topic| topic.name.as_str() == OFFSETS_TOPIC) else {
            return;
        };
        let config = broker.config().topic_defaults.resolve(&topic.overrides);
        self.rules.set(Rules::from(&config));
        for index in (0..topic.partitions.len() as i32).map(PartitionIndex) {
            let topic = topic.id;
            let id = PartitionId { topic, index };
            if let Ok(partition) = broker.partitions.get(id) {
                let start = || self.start(broker, index, partition);
                owned.entry(id).or_insert_with(start);
            }
        }
    }

    /// When this returns, no coordinator appends unless a request asks it to.
    pub async fn stop(&self) {
        for coordinator in self.owned.borrow().values() {
            coordinator.stop();
        }
        self.running.drained().await;
    }

    fn start(
        &self,
        broker: &Broker,
        index: PartitionIndex,
        partition: Rc<Partition>,
    ) -> Rc<Coordinator> {
        let log = OwnedLog {
            store: broker.store.clone(),
            partition,
            rules: self.rules.clone(),
        };
        let (config, image) = (broker.node.config.clone(), self.image.borrow().clone());
        let coordinator = Rc::new(Coordinator::new(index, log, config, image));
        let (for_task, running) = (coordinator.clone(), self.running.charge(1));
        runtime::spawn_background(async move {
            for_task.run().await;
            drop(running);
        });
        coordinator
    }
}

impl OwnedLog {
    /// A coordinator can be in the middle of its work when its topic is deleted.
    fn partition(&self) -> Result<&Partition, PartitionError> {
        match self.partition.log().is_deleted() {
            true => Err(PartitionError::Unknown),
            false => Ok(&self.partition),
        }
    }
}

impl ServiceLog for OwnedLog {
    fn offsets(&self) -> Range<Offset> {
        let log = self.partition.log();
        log.start_offset()..log.end_offset()
    }

    fn batch_bytes_max(&self) -> usize {
        let rules = self.rules.get();
        rules.batch_bytes_max.min(rules.segment_bytes)
    }

    fn append(&self, batch: Bytes, now: Timestamp) -> Result<Offset, PartitionError> {
        // The builder's buffer has room to spare, which the log's tail must not keep alive.
        let batch = record::validate(batch, usize::MAX, &self.rules.get(), now)?;
        let appended = self.partition()?.append(&self.store, batch, true, now)?;
        Ok(appended.base_offset)
    }

    async fn read(&self, offset: Offset) -> Result<Fetched, PartitionError> {
        Ok(self.partition()?.log().read(offset, READ_LIMIT).await?)
    }

    async fn committed(&self, end: Offset) -> Result<(), PartitionError> {
        Ok(self.partition()?.log().wait_durable(end).await?)
    }
}
