//! A log's folder: its identity, and how it comes and goes.
//!
//! A folder gets its name by one rename, when it is complete, and loses it by another. So a folder
//! named like a log always has a whole `replica` file, and a scratch folder can always be removed.

use std::cell::Cell;
use std::io::ErrorKind::{DirectoryNotEmpty, NotADirectory};
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut, Bytes};

use super::{Mark, partition_metadata};
use crate::runtime::{self, disk};
use crate::storage::checkpoint::{get_mark, put_mark};
use crate::storage::envelope::Format;
use crate::storage::error::Result;
use crate::storage::layout::{self, LogId, LogName};
use crate::types::{Offset, PartitionId, Timestamp, TopicId, Uuid};

const REPLICA: Format = Format {
    name: "replica",
    tag: *b"CLRP",
    version: 1,
};

#[derive(Clone, Debug)]
pub struct Folder {
    pub id: LogId,
    pub topic_id: TopicId,
    pub name: LogName,
    pub path: PathBuf,
    pub replica: Cell<Replica>,
}

/// What the `replica` file says beyond the ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replica {
    /// The records before this have been deleted on request.
    pub start_offset: Offset,
    /// Only before this may offsets have gaps, which compaction leaves.
    pub contiguous_from: Offset,
    /// Compaction has compared the keys of all records before this.
    pub compacted_before: Offset,
    /// When the first of the tombstones that compaction has kept may go.
    pub next_horizon: Timestamp,
    /// A repair has taken records out, and the log has neither led nor been copied anew since.
    pub has_lost_records: bool,
    /// The log ends here, and what its files hold beyond that is still to be removed.
    pub cut: Option<Mark>,
}

impl Replica {
    pub const NO_HORIZON: Timestamp = Timestamp(i64::MAX);
    pub(super) const NEW: Self = Self {
        start_offset: Offset(0),
        contiguous_from: Offset(0),
        compacted_before: Offset(0),
        next_horizon: Self::NO_HORIZON,
        has_lost_records: false,
        cut: None,
    };
}

impl Folder {
    /// Describes a folder that does not exist yet.
    pub fn plan(directory: &Path, name: LogName, topic_id: TopicId) -> Self {
        Self {
            id: LogId(runtime::random()),
            topic_id,
            path: directory.join(name.to_string()),
            replica: Cell::new(Replica::NEW),
            name,
        }
    }

    /// `None` if the folder has no `replica` file, and so is not one of ours.
    pub async fn read(path: PathBuf, name: LogName) -> Result<Option<Self>> {
        let decode = |body: &mut &[u8]| {
            Ok(Self {
                id: LogId(body.try_get_u64()?),
                topic_id: Uuid(body.try_get_u128()?.to_be_bytes()),
                replica: Cell::new(Replica {
                    start_offset: Offset(body.try_get_i64()?),
                    contiguous_from: Offset(body.try_get_i64()?),
                    compacted_before: Offset(body.try_get_i64()?),
                    next_horizon: Timestamp(body.try_get_i64()?),
                    has_lost_records: body.try_get_u8()? != 0,
                    cut: match body.try_get_u8()? {
                        0 => None,
                        _ => Some(get_mark(body)?),
                    },
                }),
                name,
                path: path.clone(),
            })
        };
        REPLICA.read(&path.join(layout::REPLICA), decode).await
    }

    /// Stands in for a folder whose `replica` file is damaged, if `find_id` knows its partition.
    pub async fn guess(
        path: PathBuf,
        name: LogName,
        find_id: impl Fn(PartitionId) -> Option<LogId>,
    ) -> Result<Option<Self>> {
        let topic_id = partition_metadata::read_topic_id(&path).await?;
        Ok(topic_id.and_then(|topic_id| {
            let folder = Self {
                path,
                ..Self::plan(Path::new(""), name, topic_id)
            };
            Some(Self {
                id: find_id(folder.partition())?,
                ..folder
            })
        }))
    }

    /// Durably makes an existing folder of segments a new log, which the next start reads whole.
    pub async fn adopt(
        path: PathBuf,
        name: LogName,
        topic_id: TopicId,
        start_offset: Offset,
        has_lost_records: bool,
    ) -> Result<()> {
        let folder = Self {
            path,
            ..Self::plan(Path::new(""), name, topic_id)
        };
        let contiguous_from = Offset::MAX;
        folder
            .store(Replica {
                start_offset,
                contiguous_from,
                has_lost_records,
                ..Replica::NEW
            })
            .await
    }

    /// `replica` takes effect once it is durable.
    pub async fn store(&self, replica: Replica) -> Result<()> {
        disk::replace_file(&self.path.join(layout::REPLICA), self.encode(replica)).await?;
        self.replica.set(replica);
        Ok(())
    }

    fn encode(&self, replica: Replica) -> Bytes {
        REPLICA.seal(|body| {
            body.put_u64(self.id.0);
            body.put_slice(&self.topic_id.0);
            body.put_i64(replica.start_offset.0);
            body.put_i64(replica.contiguous_from.0);
            body.put_i64(replica.compacted_before.0);
            body.put_i64(replica.next_horizon.0);
            body.put_u8(u8::from(replica.has_lost_records));
            body.put_u8(u8::from(replica.cut.is_some()));
            replica.cut.inspect(|mark| put_mark(body, mark));
        })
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
        let replica = self.encode(Replica::NEW);
        disk::write_synced(&scratch.join(layout::REPLICA), 0, replica).await?;
        let for_kafka = partition_metadata::encode(self.topic_id);
        disk::write_synced(&scratch.join(layout::PARTITION_METADATA), 0, for_kafka).await?;
        disk::sync_folder(&scratch).await?;
        match disk::rename(&scratch, &self.path).await {
            // Something that is not a log, and so was left alone at the start, has the name.
            Err(error) if matches!(error.source.kind(), DirectoryNotEmpty | NotADirectory) => {
                let aside = self.directory().join(format!("{:016x}-stray", self.id.0));
                tracing::warn!(
                    "moving {} to {}, to make way for a partition",
                    self.path.display(),
                    aside.display()
                );
                disk::rename(&self.path, &aside).await?;
                Ok(disk::rename(&scratch, &self.path).await?)
            }
            renamed => Ok(renamed?),
        }
    }

    /// The log is gone for good once the caller has synced its directory.
    pub async fn retire(&self) -> Result<()> {
        Ok(disk::rename(&self.path, &self.scratch_path()).await?)
    }
}
