//! What there is to know of groups, and moving their offsets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::position::{self, Wanted};
use crate::client::groups::{self, Group, Member, TopicPartition};
use crate::client::{Client, ClientError, Start};
use crate::protocol::{ErrorCode, ListOffsetsPartition, ListedGroup};
use crate::types::{Offset, PartitionIndex, TopicName};

pub struct GroupReport {
    pub id: String,
    pub group: Group,
    /// Those that have an offset or a member.
    pub partitions: BTreeMap<TopicPartition, Progress>,
}

#[derive(Default)]
pub struct Progress {
    pub committed: Option<Offset>,
    /// `None` if the partition is not serving.
    pub end: Option<Offset>,
    /// A place among the group's members.
    member: Option<usize>,
}

/// A group in a list.
pub struct Summary {
    pub listed: ListedGroup,
    /// `None` if its offsets, or the end of one of their partitions, cannot be had.
    pub lag: Option<i64>,
}

/// New offsets for a group that has no members.
pub struct Reset {
    old: BTreeMap<TopicPartition, Offset>,
    pub new: BTreeMap<TopicPartition, Offset>,
}

#[derive(Debug, thiserror::Error)]
pub enum GroupFault {
    #[error("{0}")]
    Client(#[from] ClientError),
    #[error("there is no group {0:?}")]
    Missing(String),
    #[error("group {0:?} has {1} member(s); stop them first")]
    Busy(String, usize),
    #[error("group {0:?} has no offsets, so a topic must be named")]
    NoOffsets(String),
    #[error("group {0:?} has no offsets there to move")]
    NothingToShift(String),
}

/// Every group, in the order of their ids. Each topic's ends are asked for once.
pub fn summaries(client: &mut Client) -> Result<Vec<Summary>, ClientError> {
    let all = groups::list_with_offsets(client)?;
    let read = BTreeSet::from_iter(
        all.iter()
            .flat_map(|(_, it)| it.iter().flat_map(BTreeMap::keys)),
    );
    let mut ends = BTreeMap::new();
    for (topic, indexes) in groups::by_topic(read.into_iter()) {
        let found = end_offsets(client, &topic, indexes)?.into_iter();
        ends.extend(found.map(|(index, end)| ((topic.clone(), index), end)));
    }
    let lag_of = |offsets: BTreeMap<TopicPartition, Offset>| {
        offsets.iter().try_fold(0_i64, |sum, (partition, &offset)| {
            Some(sum.saturating_add((*ends.get(partition)? - offset).max(0)))
        })
    };
    let summaries = all.into_iter().map(|(listed, offsets)| Summary {
        listed,
        lag: offsets.and_then(lag_of),
    });
    Ok(summaries.collect())
}

/// Whether the group exists. Having members is an error.
pub fn exists_idle(client: &mut Client, id: &str) -> Result<bool, GroupFault> {
    match groups::describe(client, id)?.map(|it| it.members.len()) {
        Some(size @ 1..) => Err(GroupFault::Busy(id.into(), size)),
        size => Ok(size.is_some()),
    }
}

impl Summary {
    pub fn to_json(&self) -> Value {
        json!({
            "id": self.listed.group_id,
            "type": self.listed.group_type.to_ascii_lowercase(),
            "protocol_type": self.listed.protocol_type,
            "state": self.listed.group_state,
            "lag": self.lag,
        })
    }
}

impl Reset {
    /// Without `topics`, for the partitions in which the group has offsets. With them, a group that
    /// does not exist yet can be given its offsets ahead of its first member.
    pub fn plan(
        client: &mut Client,
        id: &str,
        topics: &[TopicName],
        indexes: &[PartitionIndex],
        to: Start,
    ) -> Result<Self, GroupFault> {
        let exists = exists_idle(client, id)?;
        let old = groups::offsets(client, id)?;
        let wanted = match topics {
            [] if !exists => return Err(GroupFault::Missing(id.into())),
            [] if old.is_empty() => return Err(GroupFault::NoOffsets(id.into())),
            [] => {
                let read = groups::by_topic(old.keys()).into_iter();
                Wanted::from_iter(read.filter_map(|(name, it)| Some((name.parse().ok()?, it))))
            }
            _ => Wanted::from_iter(topics.iter().map(|name| (name.clone(), indexes.to_vec()))),
        };
        let new = position::locate(client, wanted, to)?;
        Ok(Self { old, new })
    }

    /// Like [`Reset::plan`], but moves each offset that the group has, within its partition.
    pub fn shift(
        client: &mut Client,
        id: &str,
        topics: &[TopicName],
        indexes: &[PartitionIndex],
        by_offsets: i64,
    ) -> Result<Self, GroupFault> {
        let starts = Self::plan(client, id, topics, indexes, Start::Earliest)?.new;
        let Self { old, new: ends } = Self::plan(client, id, topics, indexes, Start::Latest)?;
        let shifted = ends.into_iter().filter_map(|(partition, end)| {
            let moved = Offset(old.get(&partition)?.0.saturating_add(by_offsets));
            let start = *starts.get(&partition)?;
            Some((partition, moved.min(end).max(start)))
        });
        let new = BTreeMap::from_iter(shifted);
        match new.is_empty() {
            true => Err(GroupFault::NothingToShift(id.into())),
            false => Ok(Self { old, new }),
        }
    }

    /// Each partition with its old offset and its new one.
    pub fn changes(&self) -> impl Iterator<Item = (&TopicPartition, Option<Offset>, Offset)> {
        (self.new.iter()).map(|(key, &new)| (key, self.old.get(key).copied(), new))
    }

    pub fn objects(&self) -> impl Iterator<Item = Value> {
        self.changes().map(|((topic, index), old, new)| {
            json!({
                "topic": topic,
                "partition": index.0,
                "old_offset": old.map(|offset| offset.0),
                "new_offset": new.0,
            })
        })
    }
}

impl GroupReport {
    /// `None` if there is no such group. Ends are read last, so that no lag comes out too small.
    pub fn read(client: &mut Client, id: &str) -> Result<Option<Self>, ClientError> {
        let Some(mut group) = groups::describe(client, id)? else {
            return Ok(None);
        };
        group.members.sort_by(|left, right| left.id.cmp(&right.id));
        let mut partitions = BTreeMap::<_, Progress>::new();
        for (place, member) in group.members.iter().enumerate() {
            for partition in &member.partitions {
                partitions.entry(partition.clone()).or_default().member = Some(place);
            }
        }
        for (partition, offset) in groups::offsets(client, id)? {
            partitions.entry(partition).or_default().committed = Some(offset);
        }
        for (topic, indexes) in groups::by_topic(partitions.keys()) {
            for (index, end) in end_offsets(client, &topic, indexes)? {
                let progress = partitions.entry((topic.clone(), index));
                progress.and_modify(|progress| progress.end = Some(end));
            }
        }
        Ok(Some(Self {
            id: id.into(),
            group,
            partitions,
        }))
    }

    pub fn to_json(&self) -> Value {
        let members = self.group.members.iter().map(|member| {
            json!({
                "member_id": member.id,
                "instance_id": member.instance_id,
                "client_id": member.client_id,
                "client_host": member.client_host,
                "partition_count": member.partitions.len(),
            })
        });
        let partitions = self.partitions.iter().map(|((topic, index), progress)| {
            json!({
                "topic": topic,
                "partition": index.0,
                "committed_offset": progress.committed.map(|offset| offset.0),
                "end_offset": progress.end.map(|offset| offset.0),
                "lag": progress.lag(),
                "member_id": self.member(progress).map(|member| &member.id),
            })
        });
        json!({
            "id": self.id,
            "type": self.group.kind,
            "state": self.group.state,
            "assignor": self.group.assignor,
            "lag": self.lag(),
            "members": Value::from_iter(members),
            "partitions": Value::from_iter(partitions),
        })
    }

    pub fn member(&self, progress: &Progress) -> Option<&Member> {
        Some(&self.group.members[progress.member?])
    }

    /// `None` if the end of a partition with a committed offset is not known.
    pub fn lag(&self) -> Option<i64> {
        let mut read = self.partitions.values().filter(|it| it.committed.is_some());
        read.try_fold(0_i64, |sum, it| Some(sum.saturating_add(it.lag()?.max(0))))
    }
}

impl Progress {
    /// Negative if the offset lies past the end.
    pub fn lag(&self) -> Option<i64> {
        Some(self.end? - self.committed?)
    }
}

/// Leaves out the partitions that are gone or not serving.
pub fn end_offsets(
    client: &mut Client,
    topic: &str,
    indexes: Vec<PartitionIndex>,
) -> Result<Vec<(PartitionIndex, Offset)>, ClientError> {
    let is_gone = |error: &ClientError| error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let layout = match topic.parse().map(|name| client.layout(&name)) {
        Ok(Ok(layout)) => layout,
        Ok(Err(error)) if !is_gone(&error) => return Err(error),
        _ => return Ok(Vec::new()),
    };
    let led = layout.select(indexes.into_iter().filter(|&it| layout.leader(it).is_ok()))?;
    let answers = client.offset_answers(&led, ListOffsetsPartition::LATEST)?;
    let found = answers.iter().filter(|it| !it.error_code.is_error());
    Ok(found.map(|it| (it.partition_index, it.offset)).collect())
}
