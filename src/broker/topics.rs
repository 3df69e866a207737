//! A shard's copy of the metadata, indexed for the requests that it routes.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Broker;
use super::route::Target;
use crate::config::{LiveConfig, ThrottledReplicas};
use crate::metadata::{Image, Topic};
use crate::partition::PartitionError;
use crate::record::Rules;
use crate::storage::LogName;
use crate::types::{LeaderEpoch, PartitionId, PartitionIndex, TopicId, TopicName};

/// How a request names a topic.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TopicKey {
    Name(Rc<str>),
    Id(TopicId),
}

pub struct TopicEntry {
    pub topic: Arc<Topic>,
    /// The topic whose partitions it has: itself, unless it is a view.
    pub source: Arc<Topic>,
    pub rules: Rules,
    pub delay_target: Option<TopicName>,
    pub min_insync_replicas: usize,
    pub leader_throttled: ThrottledReplicas,
    pub follower_throttled: ThrottledReplicas,
}

#[derive(Clone, Default)]
pub struct Topics {
    image: Image,
    entries: FxHashMap<TopicId, Rc<TopicEntry>>,
}

impl Topics {
    pub fn image(&self) -> &Image {
        &self.image
    }

    pub fn find_by_name(&self, name: &str) -> Result<&TopicEntry, PartitionError> {
        let topic = self.image.topic_by_name(name);
        self.find_by_id(topic.ok_or(PartitionError::Unknown)?.id)
    }

    pub fn find_by_id(&self, id: TopicId) -> Result<&TopicEntry, PartitionError> {
        self.entries
            .get(&id)
            .map(Rc::as_ref)
            .ok_or(PartitionError::UnknownTopicId)
    }

    pub(super) fn follow(&mut self, config: &LiveConfig, image: Image) {
        let changes = image.changes_since(&self.image);
        for topic in changes.deleted {
            self.entries.remove(&topic.id);
            crate::metrics::forget_topic(topic.id);
        }
        for topic in changes.changed {
            let config = config.topic_defaults.resolve(&topic.overrides);
            let entry = TopicEntry {
                source: image.find_source(&topic).unwrap_or(&topic).clone(),
                topic,
                rules: Rules::from(&config),
                delay_target: config.delay_target.clone(),
                min_insync_replicas: config.min_insync_replicas,
                leader_throttled: config.leader_throttled,
                follower_throttled: config.follower_throttled,
            };
            self.entries.insert(entry.topic.id, Rc::new(entry));
        }
        self.image = image;
    }
}

impl TopicEntry {
    /// Its id, if it is a view.
    pub fn view(&self) -> Option<TopicId> {
        (self.source.id != self.topic.id).then_some(self.topic.id)
    }

    /// Like [`Self::read_target`], for a client that believes in a leader epoch. A follower judges that
    /// as the leader would, which tells the client whose metadata is behind.
    pub fn target_in_epoch(
        &self,
        index: PartitionIndex,
        believed: LeaderEpoch,
        broker: &Broker,
    ) -> Result<Target, PartitionError> {
        let own_id = broker.config().node_id;
        if let Some(state) = self.source.partition(index)
            && state.leader != own_id
            && state.replicas.contains(&own_id)
        {
            PartitionError::check_epoch(believed, state.leader_epoch)?;
        }
        self.read_target(index, broker.shard_count())
    }

    /// Where the partition `index` is stored. A view has no such place.
    pub fn target(
        &self,
        index: PartitionIndex,
        shard_count: usize,
    ) -> Result<Target, PartitionError> {
        match self.view() {
            Some(_) => Err(PartitionError::View(self.source.name.clone())),
            None => self.read_target(index, shard_count),
        }
    }

    /// Where the partition `index` is read: for a view, at its source.
    pub fn read_target(
        &self,
        index: PartitionIndex,
        shard_count: usize,
    ) -> Result<Target, PartitionError> {
        let topic = &self.source;
        if !usize::try_from(index.0).is_ok_and(|index| index < topic.partitions.len()) {
            return Err(PartitionError::Unknown);
        }
        Ok(Target {
            shard: LogName::owner(&topic.name, index, shard_count),
            partition: PartitionId {
                topic: topic.id,
                index,
            },
        })
    }
}
