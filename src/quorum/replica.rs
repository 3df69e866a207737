//! This node's copy of the metadata log: drives the `raft` crate, and replays what it commits.

use std::path::PathBuf;

use bytes::Bytes;
use raft::eraftpb::{Entry, HardState};
use raft::{RawNode, StateRole, Storage};

use super::QuorumError;
use super::format::StoredSnapshot;
use super::memory::MemoryLog;
use super::store::{Store, damaged};
use crate::metadata::{FormatError, Image, Record};

pub struct Replica {
    node: RawNode<MemoryLog>,
    store: Store,
    committed: Image,
    /// The leader's view: `committed` and all that it has proposed since.
    proposed: Image,
    snapshot_interval_bytes: u64,
    /// Of the entries replayed since a snapshot was last tried.
    replayed_bytes: u64,
}

impl Replica {
    pub async fn open(folder: PathBuf, snapshot_interval_bytes: u64) -> Result<Self, QuorumError> {
        let (mut store, stored) = Store::open(folder).await?;
        let log = match stored {
            Some(log) => log,
            None => {
                let log = first_log(store.raft_id());
                store.replace(&log).await?;
                log
            }
        };
        let mut committed = Image::default();
        replay(
            &mut committed,
            log.snapshot_index(),
            &log.snapshot.data,
            &store,
        )?;
        // A new leader commits all that it has. Replaying that now also means that a log which
        // this release cannot read is refused before anything is written to it.
        let mut proposed = committed.clone();
        for entry in &log.entries {
            replay(&mut proposed, entry.index, &entry.data, &store)?;
        }

        let mut replica = Self {
            node: follower(store.raft_id(), log, committed.version()),
            store,
            committed,
            proposed,
            snapshot_interval_bytes,
            replayed_bytes: 0,
        };
        replica.lead();
        replica.commit().await?;
        replica.store.remove_other_generations().await?;
        Ok(replica)
    }

    pub fn committed(&self) -> &Image {
        &self.committed
    }

    /// What the next command must be decided against.
    pub fn proposed(&self) -> &Image {
        &self.proposed
    }

    /// Appends `records`, which were decided against [`Self::proposed`], as one entry.
    pub fn propose(&mut self, records: &[Record]) {
        if records.is_empty() {
            return;
        }
        self.lead();
        let proposal = self
            .node
            .propose(Vec::new(), Record::encode_all(records).into());
        proposal.expect("a leader takes every proposal");
        let index = self.node.raft.raft_log.last_index();
        self.proposed
            .replay(index, records)
            .expect("a decision fits the image that it saw");
    }

    /// Makes all that was proposed durable and committed. If the disk is full, all of it is
    /// forgotten instead, and the replica can go on; after any other error it cannot.
    pub async fn commit(&mut self) -> Result<(), QuorumError> {
        while self.node.has_ready() {
            let mut ready = self.node.ready();
            let hard_state = ready.hs().unwrap_or(&self.node.store().hard_state).clone();
            if ready.must_sync()
                && let Err(error) = self.store.append(ready.entries(), &hard_state).await
            {
                self.step_down();
                return Err(error);
            }
            let log = self.node.mut_store();
            log.hard_state = hard_state;
            for entry in ready.take_entries() {
                log.append(entry);
            }
            self.apply(&ready.take_committed_entries())?;

            let mut after_sync = self.node.advance(ready);
            // The commit index goes to the disk with the next entries; an election finds it again.
            if let Some(commit) = after_sync.commit_index() {
                self.node.mut_store().hard_state.commit = commit;
            }
            self.apply(&after_sync.take_committed_entries())?;
            self.node.advance_apply();
        }
        // Equal already, but from here on they share their memory.
        self.proposed = self.committed.clone();
        Ok(())
    }

    /// Replaces the log by a snapshot if it has grown enough. After a failure the next try comes
    /// when the log has grown as much again.
    pub async fn snapshot_if_due(&mut self) -> Result<(), QuorumError> {
        if self.replayed_bytes < self.snapshot_interval_bytes {
            return Ok(());
        }
        self.replayed_bytes = 0;
        let (log, index) = (self.node.store(), self.committed.version());
        let snapshot = StoredSnapshot {
            index,
            term: log.term(index).expect("a committed entry is in the log"),
            records: Record::encode_all(&self.committed.to_records()),
            ..StoredSnapshot::from(&log.snapshot)
        };
        let compacted = log.compacted(snapshot.into());
        self.store.replace(&compacted).await?;
        *self.node.mut_store() = compacted;
        Ok(())
    }

    fn apply(&mut self, entries: &[Entry]) -> Result<(), QuorumError> {
        for entry in entries {
            replay(&mut self.committed, entry.index, &entry.data, &self.store)?;
            self.replayed_bytes += entry.data.len() as u64;
        }
        Ok(())
    }

    fn lead(&mut self) {
        if self.node.raft.state != StateRole::Leader {
            self.node.campaign().expect("a voter can campaign");
            assert_eq!(
                self.node.raft.state,
                StateRole::Leader,
                "the only voter wins at once"
            );
        }
    }

    /// Drops all that is not stored, as a restart would.
    fn step_down(&mut self) {
        let log = std::mem::take(self.node.mut_store());
        self.node = follower(self.store.raft_id(), log, self.committed.version());
        self.proposed = self.committed.clone();
    }
}

/// The log of a new quorum. It starts with a snapshot, which is what names the members.
fn first_log(raft_id: u64) -> MemoryLog {
    let (index, term) = (1, 1);
    let snapshot = StoredSnapshot {
        index,
        term,
        voters: vec![raft_id],
        records: Record::encode_all(&[]),
    };
    MemoryLog {
        hard_state: HardState {
            term,
            commit: index,
            ..HardState::default()
        },
        snapshot: snapshot.into(),
        entries: Vec::new(),
    }
}

fn follower(id: u64, log: MemoryLog, applied: u64) -> RawNode<MemoryLog> {
    let config = raft::Config {
        id,
        applied,
        ..raft::Config::default()
    };
    let silent = slog::Logger::root(slog::Discard, slog::o!());
    RawNode::new(&config, log, &silent).expect("the id is valid, and is a voter")
}

fn replay(image: &mut Image, index: u64, data: &Bytes, store: &Store) -> Result<(), QuorumError> {
    let unusable = |cause: &dyn std::fmt::Display| {
        damaged(&store.log_path(), format!("in entry {index}, {cause}"))
    };
    let records = match Record::decode_all(data) {
        _ if data.is_empty() => Vec::new(),
        Ok(records) => records,
        Err(FormatError::Newer(format)) => {
            let path = store.log_path();
            return Err(QuorumError::NewerFormat { path, format });
        }
        Err(error) => return Err(unusable(&error)),
    };
    image
        .replay(index, &records)
        .map_err(|error| unusable(&error))
}
