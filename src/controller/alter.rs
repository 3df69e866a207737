//! Changes topics that exist: their settings, and their number of partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;

use super::{Decision, TopicError, TopicResults, placement, repeated};
use crate::config::{
    Config, Description, Kind, Overrides, PARTITIONS_MAX, PARTITIONS_PER_REQUEST_MAX,
};
use crate::metadata::{Image, Record, Topic};
use crate::types::{NodeId, TopicName};

/// The longest string that a message or a metadata record can hold.
const VALUE_BYTES_MAX: usize = i16::MAX as usize;

/// Changes to one topic's settings, by the name of the setting, not yet checked.
#[derive(Clone, Debug)]
pub struct NewSettings {
    pub topic: String,
    pub edits: Vec<(String, Edit)>,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Set(String),
    /// Goes back to the broker's default.
    Delete,
    /// Adds these items, with commas between them, to a list that lacks them.
    Append(String),
    Subtract(String),
}

/// More partitions for one topic, not yet checked.
#[derive(Clone, Debug)]
pub struct NewPartitions {
    pub topic: String,
    pub total: i32,
    /// Each new partition's replicas, the leader first; `None` to leave that to the controller.
    pub assignments: Option<Vec<Vec<NodeId>>>,
}

/// Each topic gets all of its edits or none. With `validate_only` there are no records.
pub fn alter_settings(
    image: &Image,
    config: &Config,
    topics: &[NewSettings],
    validate_only: bool,
) -> Decision<TopicResults> {
    let repeated = repeated(topics.iter().map(|new| &new.topic));
    let alter = |new: &NewSettings| {
        if repeated.contains(&new.topic) {
            return Err(TopicError::Repeated);
        }
        let name: TopicName = new.topic.parse()?;
        let mut topic = find(image, name.as_str())?;
        topic.overrides = edited(config, topic.overrides, &new.edits)?;
        Ok(Arc::new(topic))
    };
    replace(image, topics.iter().map(alter).collect(), validate_only)
}

/// Each topic succeeds or fails alone. With `validate_only` there are no records.
pub fn create_partitions(
    image: &Image,
    topics: &[NewPartitions],
    validate_only: bool,
    rng: &mut Rng,
) -> Decision<TopicResults> {
    let repeated = repeated(topics.iter().map(|new| &new.topic));
    let mut accepted = 0;
    let grow = |new: &NewPartitions| {
        if repeated.contains(&new.topic) {
            return Err(TopicError::Repeated);
        }
        let mut topic = find(image, &new.topic)?;
        if topic.name.is_internal() {
            return Err(TopicError::FixedPartitions);
        }
        let (present, total) = (topic.partitions.len(), new.total);
        let added = usize::try_from(total).unwrap_or(0).saturating_sub(present);
        let in_cluster = image.partition_count() + accepted + added;
        if added == 0 {
            return Err(TopicError::NoIncrease { present, total });
        } else if accepted + added > PARTITIONS_PER_REQUEST_MAX {
            return Err(TopicError::RequestTooLarge(accepted + added));
        } else if in_cluster > PARTITIONS_MAX {
            return Err(TopicError::ClusterFull(in_cluster));
        }
        let replicas = topic.partitions[0].replicas.len();
        topic.partitions.extend(match &new.assignments {
            None => placement::spread(image, added, replicas as i16, rng)?,
            Some(assigned) if assigned.len() != added => {
                let assigned = assigned.len();
                return Err(TopicError::AssignmentCount { added, assigned });
            }
            Some(assigned) => placement::as_appended(image, present, replicas, assigned)?,
        });
        accepted += added;
        Ok(Arc::new(topic))
    };
    replace(image, topics.iter().map(grow).collect(), validate_only)
}

fn find(image: &Image, name: &str) -> Result<Topic, TopicError> {
    let topic = image.topic_by_name(name).ok_or(TopicError::UnknownName)?;
    Ok(Topic::clone(topic))
}

/// A topic that stays as it is gets no record: tools apply the same settings again and again.
fn replace(image: &Image, reply: TopicResults, validate_only: bool) -> Decision<TopicResults> {
    let topics = reply.iter().flatten();
    let changed = topics.filter(|&new| !validate_only && image.topic_by_id(new.id) != Some(new));
    let records = changed.cloned().map(Record::Topic).collect();
    Decision { records, reply }
}

fn edited(
    config: &Config,
    mut overrides: Overrides,
    edits: &[(String, Edit)],
) -> Result<Overrides, TopicError> {
    if let Some(&name) = repeated(edits.iter().map(|(name, _)| name)).first() {
        return Err(TopicError::RepeatedConfig(name.clone()));
    }
    let before = Description::of_topic(&config.topic_defaults, &overrides);
    let list = |name: &str| {
        let setting = before.iter().find(|setting| setting.name == name);
        let list = setting.filter(|setting| setting.kind == Kind::List);
        let text = list.and_then(Description::value);
        text.ok_or_else(|| TopicError::NotAList(name.into()))
    };
    for (name, edit) in edits {
        let value = match edit {
            Edit::Delete => {
                overrides.remove(name);
                continue;
            }
            Edit::Set(value) => value.clone(),
            Edit::Append(more) => distinct(items(list(name)?).chain(items(more))),
            Edit::Subtract(unwanted) => {
                let unwanted = BTreeSet::from_iter(items(unwanted));
                distinct(items(list(name)?).filter(|item| !unwanted.contains(item)))
            }
        };
        if value.len() > VALUE_BYTES_MAX {
            return Err(TopicError::LongConfig(name.clone()));
        }
        overrides.insert(name.clone(), value);
    }
    config.topic_defaults.validate(&overrides)?;
    Ok(overrides)
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    let items = list.split(',').map(str::trim);
    items.filter(|item| !item.is_empty())
}

/// A list with the first mention of each item.
fn distinct<'a>(items: impl Iterator<Item = &'a str>) -> String {
    let mut seen = BTreeSet::new();
    Vec::from_iter(items.filter(|&item| seen.insert(item))).join(",")
}
