//! The partitions' folders in Kafka's data directories, until each is claimed by its topic.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::cluster::Cluster;
use super::{ImportError, directory, refuse};
use crate::storage::LogName;
use crate::storage::inspect::{self, CopiedLog, Listed};
use crate::types::Offset;

pub struct Folders {
    logs: BTreeMap<LogName, CopiedLog>,
    /// By data directory, and then by the name of the folder.
    start_offsets: BTreeMap<PathBuf, BTreeMap<String, Offset>>,
}

impl Folders {
    /// Reads every batch, and tells `progress` of the bytes. It changes nothing.
    pub async fn read(
        directories: &[PathBuf],
        cluster: &Cluster,
        progress: &dyn Fn(u64),
    ) -> Result<Self, ImportError> {
        let Listed {
            ours,
            copied,
            mut left_alone,
        } = inspect::find_logs(directories)?;
        // A folder without a segment is an empty partition, if Kafka has its topic.
        left_alone.retain(|(name, _)| {
            let mut topics = cluster.topics.values();
            topics.any(|it| it.name == name.topic.as_str())
        });
        let mut logs = BTreeMap::new();
        for (name, path) in [ours, copied, left_alone].concat() {
            let log = CopiedLog::read(name.clone(), path.clone(), progress).await?;
            if let Some(twin) = logs.insert(name, log) {
                let twin = twin.path.display();
                let cause = format!("{twin} is the same partition; move one away");
                return Err(refuse(&path, cause));
            }
        }
        let mut start_offsets = BTreeMap::new();
        for path in directories {
            start_offsets.insert(path.clone(), directory::read_start_offsets(path).await?);
        }
        Ok(Self {
            logs,
            start_offsets,
        })
    }

    /// The log, with the start offset that Kafka lists for it, or else 0.
    pub fn take(&mut self, name: &LogName) -> Option<(CopiedLog, Offset)> {
        let log = self.logs.remove(name)?;
        let listed = (log.path.parent()).and_then(|directory| self.start_offsets.get(directory));
        let start_offset = listed.and_then(|offsets| offsets.get(&name.to_string()));
        Some((log, start_offset.copied().unwrap_or_default()))
    }

    /// Those that were not taken, and have records or a topic's id.
    pub fn into_strays(self) -> impl Iterator<Item = CopiedLog> {
        let logs = self.logs.into_values();
        logs.filter(|log| log.contents.size_bytes > 0 || log.topic_id.is_some())
    }
}
