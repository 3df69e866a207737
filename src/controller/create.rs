//! Creates topics. The checks run in Kafka's order, so several faults get Kafka's answer.

use std::sync::Arc;

use fastrand::Rng;

use super::refusal::in_words;
use super::{Command, Context, Decision, TopicError, TopicResults, links, placement, repeated};
use crate::config::{Config, Overrides, PARTITIONS_MAX, PARTITIONS_PER_REQUEST_MAX};
use crate::metadata::{Image, Partition, Record, Topic, VIEW_SOURCE};
use crate::protocol::message;
use crate::types::{NodeId, PartitionIndex, TopicId, TopicName};

/// In place of a count, asks for the broker's default or leaves it to the assignments.
const UNSET: i16 = -1;
/// Kafka's tools take a topic of this name for the metadata log.
const RESERVED_NAME: &str = "__cluster_metadata";

message! {
    pub struct CreateTopics {
        topics: Vec<NewTopic>,
        validate_only: bool,
    }

    /// A topic as a client asked for it, not yet checked.
    pub struct NewTopic {
        name: String,
        num_partitions: i32,
        replication_factor: i16,
        /// Each partition's replicas, the leader first; empty to leave that to the controller.
        assignments: Vec<(PartitionIndex, Vec<NodeId>)>,
        configs: Vec<(String, Option<String>)>,
    }
}

impl NewTopic {
    /// A topic with the broker's defaults.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            num_partitions: UNSET.into(),
            replication_factor: UNSET,
            assignments: Vec::new(),
            configs: Vec::new(),
        }
    }

    /// Zero if the count is invalid.
    fn partition_count(&self, config: &Config) -> usize {
        let count = match self.num_partitions {
            _ if !self.assignments.is_empty() => return self.assignments.len(),
            count if count == i32::from(UNSET) => config.partition_count_of(&self.name),
            count => count,
        };
        count.try_into().unwrap_or(0)
    }
}

impl Command for CreateTopics {
    type Reply = TopicResults;

    fn decide(self, context: Context<'_>) -> Decision<TopicResults> {
        let (image, config, rng) = (context.image, context.config, context.rng);
        create_topics(image, config, &self.topics, self.validate_only, rng).map(in_words)
    }
}

/// Each topic succeeds or fails alone, unless the request as a whole is too large. With
/// `validate_only` the reply is the same, and there are no records.
pub fn create_topics(
    image: &Image,
    config: &Config,
    topics: &[NewTopic],
    validate_only: bool,
    rng: &mut Rng,
) -> Decision<TopicResults<TopicError>> {
    let repeated = repeated(topics.iter().map(|topic| &topic.name));
    let partitions: usize = topics
        .iter()
        .map(|topic| topic.partition_count(config))
        .sum();
    // Includes the topics accepted so far: they may collide with later ones, and count as well.
    let mut image = image.clone();
    let mut records = Vec::new();
    let create = |new: &NewTopic| {
        if repeated.contains(&new.name) {
            return Err(TopicError::Repeated);
        }
        if partitions > PARTITIONS_PER_REQUEST_MAX {
            return Err(TopicError::RequestTooLarge(partitions));
        }
        let topic = Arc::new(check(&image, config, new, rng)?);
        let record = [Record::Topic(topic.clone())];
        image
            .replay(image.version(), &record)
            .expect("the name is free");
        if !validate_only {
            records.extend(record);
        }
        Ok(topic)
    };
    let reply = topics.iter().map(create).collect();
    Decision { records, reply }
}

fn check(
    image: &Image,
    config: &Config,
    new: &NewTopic,
    rng: &mut Rng,
) -> Result<Topic, TopicError> {
    let name = check_name(image, &new.name)?;
    let overrides = check_configs(image, config, new)?;
    let mut topic = Topic {
        id: TopicId::generate(|| rng.u64(..)),
        name,
        overrides,
        partitions: Vec::new(),
    };
    links::check(image, &mut topic)?;
    // The broker makes an internal topic when it first needs one.
    let is_needed = topic.name.is_internal();
    if !is_needed && !image.has_room_for_settings(&Overrides::new(), &topic.overrides) {
        return Err(TopicError::SettingsFull);
    }
    match image.find_source(&topic) {
        Some(source) => check_view_counts(new, source)?,
        None => topic.partitions = place(image, config, new, rng)?,
    }
    match image.partition_count() + image.partitions_due_to(&topic) {
        total if total > PARTITIONS_MAX => Err(TopicError::ClusterFull(total)),
        _ => Ok(topic),
    }
}

/// Some clients cannot send -1, so the source's own counts pass too.
fn check_view_counts(new: &NewTopic, source: &Topic) -> Result<(), TopicError> {
    let replicas = source.partitions[0].lasting_replicas().len() as i16;
    if ![UNSET.into(), source.partitions.len() as i32].contains(&new.num_partitions) {
        Err(TopicError::ViewPartitions(source.name.to_string()))
    } else if ![UNSET, replicas].contains(&new.replication_factor) || !new.assignments.is_empty() {
        Err(TopicError::ViewReplicas(source.name.to_string()))
    } else {
        Ok(())
    }
}

fn check_name(image: &Image, name: &str) -> Result<TopicName, TopicError> {
    if name == RESERVED_NAME {
        return Err(TopicError::Reserved);
    }
    let name = name.parse()?;
    match image.colliding_name(&name) {
        None => Ok(name),
        Some(existing) if *existing == name => Err(TopicError::Exists(name)),
        Some(existing) => Err(TopicError::Collides(existing.clone())),
    }
}

fn check_configs(image: &Image, config: &Config, new: &NewTopic) -> Result<Overrides, TopicError> {
    let mut overrides = match new.configs.iter().any(|(name, _)| name == VIEW_SOURCE) {
        true => Overrides::new(),
        false => config.preset_overrides(&new.name),
    };
    for (name, value) in &new.configs {
        let value = value
            .clone()
            .ok_or_else(|| TopicError::NullConfig(name.clone()))?;
        overrides.insert(name.clone(), value);
    }
    image
        .live_config(config)
        .topic_defaults
        .validate(&overrides)?;
    Ok(overrides)
}

fn place(
    image: &Image,
    config: &Config,
    new: &NewTopic,
    rng: &mut Rng,
) -> Result<Vec<Partition>, TopicError> {
    if !new.assignments.is_empty() {
        if new.replication_factor != UNSET || new.num_partitions != i32::from(UNSET) {
            return Err(TopicError::CountsWithAssignment);
        }
        return placement::as_assigned(image, &new.assignments);
    }
    let mut replicas = match new.replication_factor {
        UNSET => config.default_replication_factor,
        replicas @ 1.. => replicas,
        invalid => return Err(TopicError::ReplicationFactor(invalid)),
    };
    // The broker that asks may not have heard of all the others yet.
    if (new.name.parse::<TopicName>()).is_ok_and(|name| name.is_internal()) {
        let possible = image
            .brokers()
            .len()
            .min(config.internal_replicas(&new.name));
        replicas = replicas.max(possible as i16);
    }
    match new.partition_count(config) {
        0 => Err(TopicError::Partitions(new.num_partitions)),
        partitions => placement::spread(image, partitions, replicas, rng),
    }
}
