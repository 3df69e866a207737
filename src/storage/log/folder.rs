//! A log's folder: its identity, and how it comes and goes.
//!
//! A folder gets its name by one rename, when it is complete, and loses it by another. So a folder
//! named like a log always has a whole `replica` file, and a scratch folder can always be removed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::{Buf, BufMut};

use crate::runtime::{self, disk, time};
use crate::storage::envelope::Format;
use crate::storage::error::Result;
use crate::storage::layout::{self, LogId, LogName};
use crate::types::{MIB, PartitionId, TopicId, Uuid};

const REPLICA: Format = Format {
    name: "replica",
    tag: *b"CLRP",
    version: 1,
};

/// Freeing a large file's blocks all at once stalls every sync on its file system.
const SHRINK_STEP_BYTES: u64 = 16 * MIB as u64;
const SHRINK_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Debug)]
pub struct Folder {
    pub id: LogId,
    pub topic_id: TopicId,
    pub name: LogName,
    pub path: PathBuf,
}

impl Folder {
    /// Describes a folder that does not exist yet.
    pub fn plan(directory: &Path, name: LogName, topic_id: TopicId) -> Self {
        Self {
            id: LogId(runtime::random()),
            topic_id,
            path: directory.join(name.to_string()),
            name,
        }
    }

    /// `None` if the folder has no `replica` file, and so is not one of ours.
    pub async fn read(path: PathBuf, name: LogName) -> Result<Option<Self>> {
        let decode = |body: &mut &[u8]| Ok((body.try_get_u64()?, body.try_get_u128()?));
        let ids = REPLICA.read(&path.join(layout::REPLICA), decode).await?;
        Ok(ids.map(|(id, topic_id)| Self {
            id: LogId(id),
            topic_id: Uuid(topic_id.to_be_bytes()),
            name,
            path,
        }))
    }

    pub fn partition(&self) -> PartitionId {
        PartitionId {
            topic: self.topic_id,
            index: self.name.index,
        }
    }

    pub fn directory(&self) -> &Path {
        self.path.parent().expect("a folder is in a directory")
    }

    pub fn scratch_path(&self) -> PathBuf {
        layout::scratch_folder(self.directory(), self.id)
    }

    /// The folder is durable once the caller has synced its directory.
    pub async fn create(&self) -> Result<()> {
        let scratch = self.scratch_path();
        disk::create_folder(&scratch).await?;
        let replica = REPLICA.seal(|body| {
            body.put_u64(self.id.0);
            body.put_slice(&self.topic_id.0);
        });
        disk::write_synced(&scratch.join(layout::REPLICA), 0, replica).await?;
        let for_kafka = format!("version: 0\ntopic_id: {}\n", self.topic_id).into();
        disk::write_synced(&scratch.join(layout::PARTITION_METADATA), 0, for_kafka).await?;
        disk::sync_folder(&scratch).await?;
        Ok(disk::rename(&scratch, &self.path).await?)
    }

    /// The log is gone for good once the caller has synced its directory.
    pub async fn retire(&self) -> Result<()> {
        Ok(disk::rename(&self.path, &self.scratch_path()).await?)
    }
}

/// Removes a scratch folder, gently.
pub async fn purge(scratch: &Path) -> Result<()> {
    for entry in disk::list(scratch).await? {
        let path = scratch.join(&entry.name);
        let mut size_bytes = entry.size_bytes;
        while size_bytes > SHRINK_STEP_BYTES {
            size_bytes -= SHRINK_STEP_BYTES;
            disk::truncate(&path, size_bytes).await?;
            time::sleep(SHRINK_PAUSE).await;
        }
        disk::remove(&path).await?;
    }
    Ok(disk::remove(scratch).await?)
}
