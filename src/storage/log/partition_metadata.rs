//! Kafka's `partition.metadata`, which gives the id of a folder's topic.
//!
//! Our own record of that is `replica`. This file is read where that is missing or damaged.

use std::path::Path;

use bytes::Bytes;

use crate::runtime::disk;
use crate::storage::error::Result;
use crate::storage::layout;
use crate::types::TopicId;

pub fn encode(topic_id: TopicId) -> Bytes {
    format!("version: 0\ntopic_id: {topic_id}\n").into()
}

/// `None` if the file is missing, or names no topic.
pub async fn read_topic_id(folder: &Path) -> Result<Option<TopicId>> {
    let file = disk::read_file(&folder.join(layout::PARTITION_METADATA)).await?;
    let text = String::from_utf8_lossy(file.as_deref().unwrap_or_default());
    let id = text
        .lines()
        .find_map(|line| line.strip_prefix("topic_id:")?.trim().parse().ok());
    Ok(id.filter(|&id| id != TopicId::ZERO))
}
