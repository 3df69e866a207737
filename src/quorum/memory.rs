//! The stored log as the `raft` crate reads it: all in memory, since snapshots keep it short.

use raft::eraftpb::{Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, Storage, StorageError};

#[derive(Clone, Debug, Default)]
pub struct MemoryLog {
    pub hard_state: HardState,
    pub snapshot: Snapshot,
    /// Those after the snapshot, without a gap.
    pub entries: Vec<Entry>,
}

impl MemoryLog {
    pub fn snapshot_index(&self) -> u64 {
        self.snapshot.get_metadata().index
    }

    pub fn end_index(&self) -> u64 {
        self.snapshot_index() + self.entries.len() as u64 + 1
    }

    pub fn can_append_at(&self, index: u64) -> bool {
        (self.snapshot_index() + 1..=self.end_index()).contains(&index)
    }

    /// An entry replaces any at its index or later, as a new leader's entries do.
    pub fn append(&mut self, entry: Entry) {
        assert!(self.can_append_at(entry.index), "the log has no gap");
        self.entries.truncate(self.place_of(entry.index));
        self.entries.push(entry);
    }

    /// This log with its entries up to the snapshot's index replaced by the snapshot.
    pub fn compacted(&self, snapshot: Snapshot) -> Self {
        Self {
            hard_state: self.hard_state.clone(),
            entries: self.entries[self.place_of(snapshot.get_metadata().index + 1)..].to_vec(),
            snapshot,
        }
    }

    fn place_of(&self, index: u64) -> usize {
        (index - self.snapshot_index() - 1) as usize
    }
}

impl Storage for MemoryLog {
    fn initial_state(&self) -> raft::Result<RaftState> {
        let members = self.snapshot.get_metadata().get_conf_state();
        Ok(RaftState::new(self.hard_state.clone(), members.clone()))
    }

    fn entries(
        &self,
        start: u64,
        end: u64,
        bytes_max: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if start <= self.snapshot_index() {
            return Err(StorageError::Compacted.into());
        }
        let entries = self.entries.get(self.place_of(start)..self.place_of(end));
        let mut entries = entries.ok_or(StorageError::Unavailable)?.to_vec();
        raft::util::limit_size(&mut entries, bytes_max.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        if index < self.snapshot_index() {
            return Err(StorageError::Compacted.into());
        }
        if index == self.snapshot_index() {
            return Ok(self.snapshot.get_metadata().term);
        }
        let entry = self.entries.get(self.place_of(index));
        Ok(entry.ok_or(StorageError::Unavailable)?.term)
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.snapshot_index() + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.end_index() - 1)
    }

    fn snapshot(&self, index_min: u64, _peer: u64) -> raft::Result<Snapshot> {
        if self.snapshot_index() < index_min {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        Ok(self.snapshot.clone())
    }
}
