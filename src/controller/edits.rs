//! Collects changes to partitions, and keeps their epochs right.

use std::collections::BTreeMap;

use super::Refusal;
use crate::metadata::{Image, Partition, PartitionChanges, Record, Topic};
use crate::types::{LeaderEpoch, PartitionId, PartitionIndex, TopicId};

pub struct Edits<'a> {
    image: &'a Image,
    changed: BTreeMap<TopicId, BTreeMap<PartitionIndex, Partition>>,
}

impl<'a> Edits<'a> {
    pub fn new(image: &'a Image) -> Self {
        let changed = BTreeMap::new();
        Self { image, changed }
    }

    /// `None` if there is no such partition. To start a new epoch although nothing else calls for
    /// one, `change` raises that epoch itself.
    pub fn edit<T>(
        &mut self,
        id: PartitionId,
        change: impl FnOnce(&Topic, &mut Partition) -> T,
    ) -> Option<T> {
        let topic = self.image.topic_by_id(id.topic)?;
        let edited = (self.changed.get(&id.topic)).and_then(|changed| changed.get(&id.index));
        let before = edited.or(topic.partition(id.index))?;
        let mut after = before.clone();
        let result = change(topic, &mut after);
        if after != *before {
            let changed = self.changed.entry(id.topic).or_default();
            changed.insert(id.index, after);
        }
        Some(result)
    }

    /// Like [`Self::edit`], for a client that is told if there is no such partition. What `change`
    /// does before it refuses is kept.
    pub fn edit_or_refuse(
        &mut self,
        id: PartitionId,
        change: impl FnOnce(&Topic, &mut Partition) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let result = self.edit(id, change);
        result.unwrap_or_else(|| Err(Refusal::unknown_partition(self.image, id)))
    }

    pub fn edit_all(&mut self, mut change: impl FnMut(&Topic, &mut Partition)) {
        for id in self.image.topics().flat_map(|topic| topic.partition_ids()) {
            self.edit(id, &mut change);
        }
    }

    pub fn into_records(self) -> Vec<Record> {
        let image = self.image;
        let of_topic = |(topic, changed): (TopicId, BTreeMap<PartitionIndex, Partition>)| {
            let mut partitions = Vec::from_iter(changed);
            for (index, after) in &mut partitions {
                let before = image.partition(PartitionId {
                    topic,
                    index: *index,
                });
                let before = before.expect("only what exists is edited");
                after.partition_epoch = before.partition_epoch + 1;
                // A broker deletes a replica when it learns of its removal, however late. If the
                // replica is given back meanwhile, what it copies before that must not count.
                let has_shrunk = (before.replicas.iter()).any(|id| !after.replicas.contains(id));
                if has_shrunk
                    || (after.leader, after.leader_epoch) != (before.leader, before.leader_epoch)
                {
                    after.leader_epoch = LeaderEpoch(before.leader_epoch.0 + 1);
                }
            }
            Record::Partitions(PartitionChanges { topic, partitions })
        };
        self.changed.into_iter().map(of_topic).collect()
    }
}
