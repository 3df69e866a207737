//! Copies of the groups and their offsets, taken in short steps, that can leave the shard.

use std::collections::BTreeMap;

use super::{Fetch, Groups, STEP_ITEMS};
use crate::metadata::Image;
use crate::types::{Offset, PartitionIndex, TopicName};

#[derive(Clone, Debug, PartialEq)]
pub struct GroupSnapshot {
    pub id: String,
    pub kind: &'static str,
    pub protocol_type: String,
    pub offsets: BTreeMap<TopicName, Vec<(PartitionIndex, Offset)>>,
}

impl GroupSnapshot {
    /// Some groups from `first` on, and the id that the next step begins with.
    pub fn take(groups: &Groups, first: &str, image: &Image) -> (Vec<Self>, Option<String>) {
        let (mut taken, mut item_count) = (Vec::new(), 0);
        for (id, group) in groups.table.starting_at(first) {
            if item_count >= STEP_ITEMS {
                return (taken, Some(id.to_string()));
            }
            let all = Fetch {
                group: id.to_string(),
                ..Fetch::default()
            };
            let mut offsets = BTreeMap::<_, Vec<_>>::new();
            for (partition, found) in groups.offsets.fetch(&all, image) {
                if let (Some(topic), Ok(found)) = (image.topic_by_id(partition.topic), found) {
                    let of_topic = offsets.entry(topic.name.clone()).or_default();
                    of_topic.push((partition.index, found.offset));
                }
            }
            item_count += 1 + groups.offsets.count_of(id);
            taken.push(Self {
                id: all.group,
                kind: group.kind(),
                protocol_type: group.protocol_type().into(),
                offsets,
            });
        }
        (taken, None)
    }
}
