//! Between requests that name partitions by topic and index, and commands that name them by id.

use crate::metadata::Image;
use crate::types::{PartitionId, PartitionIndex, TopicId};

/// An unknown topic gets an id that no topic has, so the controller refuses it like the rest.
pub fn id_of(image: &Image, topic: &str, index: PartitionIndex) -> PartitionId {
    let topic = (image.topic_by_name(topic)).map_or(TopicId::ZERO, |topic| topic.id);
    PartitionId { topic, index }
}
