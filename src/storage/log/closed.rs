//! A log at rest, between recovery and the shard that will serve it.

use super::state::LogState;
use super::writer::ActiveFile;
use super::{Folder, derived, hashed};
use crate::storage::checkpoint::LogCheckpoint;
use crate::storage::layout::{LogId, LogName};
use crate::types::{Offset, PartitionId};

/// A log that is wholly in its synced segments, in a form that can move to the shard that will
/// own it.
pub struct ClosedLog {
    pub(super) folder: Folder,
    pub(super) state: LogState,
    pub(super) active_file: ActiveFile,
    pub(super) checkpoint: LogCheckpoint,
    pub(super) derived: derived::Saved,
    /// Its files that index tags and keys.
    pub(super) hashed: Vec<hashed::Name>,
    pub(super) is_offline: bool,
    pub(super) has_lost_records: bool,
}

impl ClosedLog {
    pub(super) fn empty(folder: Folder) -> Self {
        Self {
            folder,
            state: LogState::empty(Offset(0)),
            active_file: ActiveFile::Missing,
            checkpoint: LogCheckpoint::default(),
            derived: derived::Saved::default(),
            hashed: Vec::new(),
            is_offline: false,
            has_lost_records: false,
        }
    }

    /// It keeps its `checkpoint`, by which the next start will find the same damage.
    pub(in crate::storage) fn offline(folder: Folder, checkpoint: LogCheckpoint) -> Self {
        Self {
            checkpoint,
            is_offline: true,
            ..Self::empty(folder)
        }
    }

    pub(in crate::storage) fn is_empty(&self) -> bool {
        !self.is_offline && self.state.end_offset == Offset(0)
    }

    /// Whether it has all that it had synced when it last served.
    pub fn is_whole(&self) -> bool {
        !self.is_offline && !self.has_lost_records
    }

    pub(in crate::storage) fn note_loss(&mut self) {
        self.has_lost_records = true;
    }

    pub(in crate::storage) fn id(&self) -> LogId {
        self.folder.id
    }

    pub fn name(&self) -> &LogName {
        &self.folder.name
    }

    pub fn partition(&self) -> PartitionId {
        self.folder.partition()
    }

    pub fn path(&self) -> &std::path::Path {
        &self.folder.path
    }

    pub(in crate::storage) fn checkpoint_entry(&self) -> (LogId, LogCheckpoint) {
        (self.folder.id, self.checkpoint)
    }
}
