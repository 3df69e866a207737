//! The metadata at one point of its log.

use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet, Vector};

use super::{
    Acls, Broker, Cluster, Member, Partition, PartitionChanges, Quotas, Record, Settings, Topic,
    Users,
};
use crate::config::{
    Config, LiveConfig, Overrides, SETTINGS_BYTES_MAX, TopicConfig, TopicDefaults,
};
use crate::types::{NodeId, PartitionId, ProducerId, TopicId, TopicName};

/// Far more than can be deleted while a broker has yet to act on the first of them.
const DELETED_TOPICS_MAX: usize = 2 * crate::config::PARTITIONS_MAX;

/// A clone costs a few reference counts, and never sees later changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    version: u64,
    cluster: Cluster,
    members: OrdMap<NodeId, Member>,
    brokers: OrdMap<NodeId, Arc<Broker>>,
    topics_by_id: OrdMap<TopicId, Arc<Topic>>,
    topics_by_name: OrdMap<TopicName, Arc<Topic>>,
    names_by_collision_key: OrdMap<String, TopicName>,
    /// By the name of their source, which in a snapshot may come after them; each with whether it
    /// selects by tag.
    views: OrdMap<String, OrdMap<TopicId, bool>>,
    /// The ids of the topics deleted last, and the same oldest first.
    deleted: OrdSet<TopicId>,
    deleted_in_order: Vector<TopicId>,
    partition_count: usize,
    /// Of all topics, groups and brokers.
    settings_bytes: usize,
    quotas: Quotas,
    next_producer_id: ProducerId,
    settings: Settings,
    acls: Acls,
    users: Users,
}

/// How the topics of two images differ, in the order of their ids.
///
/// A topic that was deleted and created again is in both lists, under its two ids.
#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    /// Created or changed, as they are now. Topics inherit from the settings of brokers, so when
    /// those change, all topics count as changed. A view changes with its source, and a source with
    /// its views.
    pub changed: Vec<Arc<Topic>>,
    /// As they were.
    pub deleted: Vec<Arc<Topic>>,
    /// Whether the ACLs may differ, and so who sees which topics.
    pub affects_acls: bool,
}

/// A record that cannot follow those before it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    #[error("a record adds the topic {0}, whose name is taken")]
    NameTaken(TopicName),
    #[error("a record names the topic with id {0}, or a partition of it, which does not exist")]
    NoSuchTopic(TopicId),
    #[error("a record hands out the producer ids from {0} for a second time")]
    ProducerIdsRepeat(ProducerId),
}

impl Image {
    /// The index of the last entry of the metadata log that this image includes.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn cluster(&self) -> Cluster {
        self.cluster
    }

    /// Every node is in the quorum, as a voter or a learner.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.members.values()
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.members.get(&id)
    }

    /// In the order of their ids, whether or not they are active.
    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &Arc<Broker>> {
        self.brokers.values()
    }

    pub fn broker(&self, id: NodeId) -> Option<&Arc<Broker>> {
        self.brokers.get(&id)
    }

    /// In the order of their names.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.topics_by_name.values()
    }

    pub fn topic_by_name(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics_by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics_by_id.get(&id)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// The topic whose partitions `topic` has: itself, unless it is a view.
    pub fn source_of<'a>(&'a self, topic: &'a Topic) -> &'a Topic {
        self.find_source(topic).map_or(topic, Arc::as_ref)
    }

    pub fn find_source(&self, view: &Topic) -> Option<&Arc<Topic>> {
        self.topic_by_name(view.view_source()?)
    }

    pub fn views_of(&self, source: &Topic) -> impl Iterator<Item = &Arc<Topic>> + use<'_> {
        let ids = self.views.get(source.name.as_str()).into_iter().flatten();
        ids.filter_map(|(&id, _)| self.topic_by_id(id))
    }

    /// The settings that have been given to `topic`, or to its source.
    pub fn overrides_of(&self, topic: &Topic) -> Overrides {
        topic.overrides_with(self.find_source(topic).map(Arc::as_ref))
    }

    /// The settings for the replicas of `topic`.
    pub fn topic_config(&self, topic: &Topic, defaults: &TopicDefaults) -> TopicConfig {
        let mut config = defaults.resolve(&topic.overrides);
        let mut views = self.views.get(topic.name.as_str()).into_iter().flatten();
        (config.index_tags).get_or_insert_with(|| views.any(|(_, &selects_by_tag)| selects_by_tag));
        config
    }

    /// The topic whose name equals `name` once '.' and '_' count as one, as they do in the names
    /// of Kafka's metrics.
    pub fn colliding_name(&self, name: &TopicName) -> Option<&TopicName> {
        self.names_by_collision_key.get(&collision_key(name))
    }

    /// Only this permits removing a folder. That a topic is unknown may instead mean that the
    /// metadata is older than the folder, or another cluster's.
    pub fn was_deleted(&self, id: TopicId) -> bool {
        self.deleted.contains(&id)
    }

    /// Over all topics, views included.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// Whether settings may be replaced. Those that do not grow always may.
    pub fn has_room_for_settings(&self, old: &Overrides, new: &Overrides) -> bool {
        let added_bytes = text_bytes(new).saturating_sub(text_bytes(old));
        added_bytes == 0 || self.settings_bytes + added_bytes <= SETTINGS_BYTES_MAX
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    /// Where the next block of producer ids starts.
    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    pub fn users(&self) -> &Users {
        &self.users
    }

    /// What is in effect on the broker that was started with `config`.
    pub fn live_config(&self, config: &Config) -> LiveConfig {
        LiveConfig::new(config, self.settings.of_broker(config.node_id))
    }

    /// Skips what the images share, so if this one grew from `older` the cost follows the changes.
    pub fn changes_since(&self, older: &Self) -> Changes {
        let mut changes = Changes {
            affects_acls: !self.acls.is_same(&older.acls),
            ..Changes::default()
        };
        for difference in older.topics_by_id.diff(&self.topics_by_id) {
            match difference {
                DiffItem::Add(_, topic)
                | DiffItem::Update {
                    new: (_, topic), ..
                } => {
                    changes.changed.push(topic.clone());
                }
                DiffItem::Remove(_, topic) => changes.deleted.push(topic.clone()),
            }
        }
        if !self.settings.is_same_for_brokers(&older.settings) {
            changes.changed = self.topics_by_id.values().cloned().collect();
        } else {
            let touched = changes.changed.iter().chain(&changes.deleted);
            let linked = touched.flat_map(|it| self.views_of(it).chain(self.find_source(it)));
            changes.changed.extend(Vec::from_iter(linked.cloned()));
            changes.changed.sort_by_key(|topic| topic.id);
            changes.changed.dedup_by_key(|topic| topic.id);
        }
        changes
    }

    /// Records that, replayed on an empty image, give this one.
    pub fn to_records(&self) -> Vec<Record> {
        let brokers = self.brokers().cloned().map(Record::Broker);
        let topics = self.topics().cloned().map(Record::Topic);
        let producer_ids = Record::NextProducerId(self.next_producer_id);
        let deleted = self
            .deleted_in_order
            .iter()
            .copied()
            .map(Record::DeletedTopic);
        [Record::Cluster(self.cluster)]
            .into_iter()
            .chain(self.members().cloned().map(Record::Member))
            .chain(brokers)
            .chain(topics)
            .chain(deleted)
            .chain(self.quotas.to_records())
            .chain(self.settings.to_records())
            .chain(self.acls.iter().cloned().map(Record::Acl))
            .chain(self.users.to_records())
            .chain([producer_ids])
            .collect()
    }

    /// Applies the records of the log's entry `version`. After an error the image must be dropped.
    pub fn replay(&mut self, version: u64, records: &[Record]) -> Result<(), ReplayError> {
        for record in records {
            match record {
                Record::Broker(broker) => drop(self.brokers.insert(broker.id, broker.clone())),
                Record::RemoveBroker(id) => drop(self.brokers.remove(id)),
                Record::Acl(acl) => self.acls.insert(acl),
                Record::RemoveAcl(acl) => self.acls.remove(acl),
                Record::Cluster(cluster) => self.cluster = *cluster,
                Record::Member(member) => drop(self.members.insert(member.node_id, member.clone())),
                Record::RemoveMember(id) => drop(self.members.remove(id)),
                Record::Partitions(changes) => (self.change_partitions(changes))
                    .ok_or(ReplayError::NoSuchTopic(changes.topic))?,
                Record::Topic(topic) => self.put_topic(topic.clone())?,
                Record::RemoveTopic(id) => {
                    self.remove_topic(*id)
                        .ok_or(ReplayError::NoSuchTopic(*id))?;
                    self.remember_deleted(*id);
                }
                Record::Quota((entity, rates)) => self.quotas.replace(entity, *rates),
                Record::DeletedTopic(id) => self.remember_deleted(*id),
                Record::NextProducerId(next) if *next < self.next_producer_id => {
                    return Err(ReplayError::ProducerIdsRepeat(*next));
                }
                Record::NextProducerId(next) => self.next_producer_id = *next,
                Record::User(user) => self.users.replace(user),
                Record::DecoyKey(key) => self.users.set_decoy_key(key),
                Record::Settings((scope, values)) => {
                    self.settings_bytes += text_bytes(values);
                    self.settings_bytes -= text_bytes(self.settings.get(scope));
                    self.settings.replace(scope, values);
                }
            }
        }
        self.version = version;
        Ok(())
    }

    fn change_partitions(&mut self, changes: &PartitionChanges) -> Option<()> {
        let mut topic = Topic::clone(self.topic_by_id(changes.topic)?);
        for (index, partition) in &changes.partitions {
            let index = usize::try_from(index.0).ok()?;
            topic.partitions.get_mut(index)?.clone_from(partition);
        }
        self.index_topic(Arc::new(topic));
        Some(())
    }

    fn remember_deleted(&mut self, id: TopicId) {
        self.deleted.insert(id);
        self.deleted_in_order.push_back(id);
        if self.deleted_in_order.len() > DELETED_TOPICS_MAX
            && let Some(oldest) = self.deleted_in_order.pop_front()
        {
            self.deleted.remove(&oldest);
        }
    }

    fn put_topic(&mut self, topic: Arc<Topic>) -> Result<(), ReplayError> {
        self.remove_topic(topic.id);
        let key = collision_key(&topic.name);
        if self
            .names_by_collision_key
            .insert(key, topic.name.clone())
            .is_some()
        {
            return Err(ReplayError::NameTaken(topic.name.clone()));
        }
        self.partition_count += self.partitions_due_to(&topic);
        self.settings_bytes += text_bytes(&topic.overrides);
        if let Some(source) = topic.view_source() {
            let selects_by_tag = topic.filter().is_ok_and(|filter| filter.tags().is_some());
            let views = self.views.entry(source.into()).or_default();
            views.insert(topic.id, selects_by_tag);
        }
        self.index_topic(topic);
        Ok(())
    }

    fn index_topic(&mut self, topic: Arc<Topic>) {
        self.topics_by_name
            .insert(topic.name.clone(), topic.clone());
        self.topics_by_id.insert(topic.id, topic);
    }

    fn remove_topic(&mut self, id: TopicId) -> Option<Arc<Topic>> {
        let topic = self.topics_by_id.remove(&id)?;
        self.topics_by_name.remove(&topic.name);
        self.names_by_collision_key
            .remove(&collision_key(&topic.name));
        self.partition_count -= self.partitions_due_to(&topic);
        self.settings_bytes -= text_bytes(&topic.overrides);
        if let Some(source) = topic.view_source() {
            let others =
                |ids: Option<OrdMap<_, _>>| Some(ids?.without(&id)).filter(|it| !it.is_empty());
            self.views = self.views.alter(others, source.into());
        }
        Some(topic)
    }

    /// How many partitions come and go with `topic`, given the other topics.
    pub fn partitions_due_to(&self, topic: &Topic) -> usize {
        self.source_of(topic).partitions.len() * (1 + self.views_of(topic).count())
    }
}

fn text_bytes(settings: &Overrides) -> usize {
    (settings.iter().map(|(name, it)| name.len() + it.len())).sum()
}

fn collision_key(name: &TopicName) -> String {
    name.as_str().replace('.', "_")
}
