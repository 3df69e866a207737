//! The text files in which Kafka describes one of its data directories.

use std::collections::BTreeMap;
use std::path::Path;

use super::{ImportError, refuse};
use crate::runtime::disk;
use crate::types::{NodeId, Offset, Uuid};

/// What `meta.properties` says.
pub struct Label {
    pub cluster_id: Uuid,
    pub node_id: NodeId,
    pub is_ours: bool,
}

async fn read_text(path: &Path) -> Result<Option<String>, ImportError> {
    let file = disk::read_file(path).await?;
    Ok(file.map(|file| String::from_utf8_lossy(&file).into_owned()))
}

pub async fn read_label(directory: &Path) -> Result<Label, ImportError> {
    let Some(text) = read_text(&directory.join("meta.properties")).await? else {
        return Err(refuse(
            directory,
            "it has no meta.properties, so it is not one of Kafka's log.dirs",
        ));
    };
    let value = |key: &str| {
        text.lines()
            .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.trim()))
    };
    if value("version") == Some("0") || value("node.id").is_none() && value("broker.id").is_some() {
        return Err(refuse(
            directory,
            "its Kafka ran with ZooKeeper, which holds the topics' settings. Migrate that to KRaft \
             first, or copy the partitions' folders into a Corelane directory, which adopts them",
        ));
    }
    let invalid = |key| refuse(directory, format!("its meta.properties has no valid {key}"));
    let cluster_id = value("cluster.id").and_then(|id| id.parse().ok());
    let node_id = value("node.id").and_then(|id| id.parse().ok());
    Ok(Label {
        cluster_id: cluster_id.ok_or_else(|| invalid("cluster.id of 22 characters"))?,
        node_id: NodeId(node_id.ok_or_else(|| invalid("node.id"))?),
        is_ours: value("corelane.version").is_some(),
    })
}

/// By the name of the partition's folder. Kafka lists only those that begin within a segment.
pub async fn read_start_offsets(directory: &Path) -> Result<BTreeMap<String, Offset>, ImportError> {
    let path = directory.join("log-start-offset-checkpoint");
    let text = read_text(&path).await?.unwrap_or_default();
    let entry = |line: &str| {
        let (partition, offset) = line.rsplit_once(' ')?;
        Some((partition.replace(' ', "-"), Offset(offset.parse().ok()?)))
    };
    let parse = || {
        let mut lines = text.strip_prefix("0")?.lines().skip(1);
        let count: usize = lines.next()?.parse().ok()?;
        let offsets: BTreeMap<_, _> = lines.map(entry).collect::<Option<_>>()?;
        (offsets.len() == count).then_some(offsets)
    };
    match text.is_empty() {
        true => Ok(BTreeMap::new()),
        false => parse().ok_or_else(|| {
            refuse(
                &path,
                "it is damaged; without it, deleted records may come back",
            )
        }),
    }
}
