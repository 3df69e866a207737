//! The bytes of the quorum's files. Each is a row of frames:
//!
//! ```text
//! CRC-32 of the rest (4) | length of the message (8) | format (2) | message
//! ```
//!
//! The messages are ours, so that protobuf never parses what was read from a disk.

use bytes::{Buf, BufMut, Bytes};
use raft::eraftpb::{ConfState, Entry, EntryType, Snapshot};

use crate::protocol::{DecodeError, Version, Wire, message};

const FORMAT: i16 = 1;
const CHECKSUM_BYTES: usize = 4;
const FRAME_HEADER_BYTES: usize = CHECKSUM_BYTES + 8 + 2;

message! {
    /// Has a fixed size well within a sector, so it is overwritten whole or not at all.
    pub struct State {
        /// Random, and never the node id: a node that lost this folder has forgotten its votes,
        /// and must not be taken for the same voter.
        raft_id: u64,
        term: u64,
        vote: u64,
        commit: u64,
        /// Names the log file. 0 until the first is complete.
        generation: u64,
        /// How much of the log file is synced, and counts.
        log_bytes: u64,
    }

    /// Opens a log file.
    pub struct LogHead {
        raft_id: u64,
        snapshot: StoredSnapshot,
    }

    pub struct StoredSnapshot {
        index: u64,
        term: u64,
        voters: Vec<u64>,
        learners: Vec<u64>,
        records: Bytes,
    }

    pub struct StoredEntry {
        index: u64,
        term: u64,
        changes_members: bool,
        /// Empty in the entry that a new leader starts its term with.
        records: Bytes,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("is cut short")]
    Short,
    #[error("does not match its checksum")]
    Checksum,
    #[error("has the newer format {0}")]
    Newer(i16),
    #[error("is malformed: {0}")]
    Malformed(#[from] DecodeError),
}

pub fn put_frame(out: &mut Vec<u8>, message: &impl Wire) {
    let message = message.to_bytes(Version::flexible(FORMAT));
    let start = out.len();
    out.put_bytes(0, CHECKSUM_BYTES);
    out.put_u64(message.len() as u64);
    out.put_i16(FORMAT);
    out.put_slice(&message);
    let (checksum, covered) = out[start..].split_at_mut(CHECKSUM_BYTES);
    checksum.copy_from_slice(&crc32fast::hash(covered).to_be_bytes());
}

/// Takes a frame from the front of `bytes`, which stay as they were if that fails.
pub fn take_frame<T: Wire>(bytes: &mut Bytes) -> Result<T, FrameError> {
    let mut header = bytes.get(..FRAME_HEADER_BYTES).ok_or(FrameError::Short)?;
    let (checksum, length, format) = (header.get_u32(), header.get_u64(), header.get_i16());
    if length > (bytes.len() - FRAME_HEADER_BYTES) as u64 {
        return Err(FrameError::Short);
    }
    let end = FRAME_HEADER_BYTES + length as usize;
    if checksum != crc32fast::hash(&bytes[CHECKSUM_BYTES..end]) {
        return Err(FrameError::Checksum);
    }
    if format > FORMAT {
        return Err(FrameError::Newer(format));
    }
    let message = T::from_bytes(
        &bytes.slice(FRAME_HEADER_BYTES..end),
        Version::flexible(format),
    )?;
    bytes.advance(end);
    Ok(message)
}

/// In a change of members raft takes `data` for its own description of the change, which we never
/// read, so the records are in `context`.
pub fn records_of(entry: &Entry) -> &Bytes {
    match entry.entry_type {
        EntryType::EntryNormal => &entry.data,
        _ => &entry.context,
    }
}

impl From<&Entry> for StoredEntry {
    fn from(entry: &Entry) -> Self {
        Self {
            index: entry.index,
            term: entry.term,
            changes_members: entry.entry_type != EntryType::EntryNormal,
            records: records_of(entry).clone(),
        }
    }
}

impl From<StoredEntry> for Entry {
    fn from(stored: StoredEntry) -> Self {
        let mut entry = Self {
            index: stored.index,
            term: stored.term,
            ..Self::default()
        };
        match stored.changes_members {
            true => {
                (entry.entry_type, entry.context) = (EntryType::EntryConfChange, stored.records)
            }
            false => entry.data = stored.records,
        }
        entry
    }
}

impl From<&Snapshot> for StoredSnapshot {
    fn from(snapshot: &Snapshot) -> Self {
        let place = snapshot.get_metadata();
        Self {
            index: place.index,
            term: place.term,
            voters: place.get_conf_state().voters.clone(),
            learners: place.get_conf_state().learners.clone(),
            records: snapshot.data.clone(),
        }
    }
}

impl From<StoredSnapshot> for Snapshot {
    fn from(stored: StoredSnapshot) -> Self {
        let mut snapshot = Self {
            data: stored.records,
            ..Self::default()
        };
        let place = snapshot.mut_metadata();
        (place.index, place.term) = (stored.index, stored.term);
        place.set_conf_state(ConfState::from((stored.voters, stored.learners)));
        snapshot
    }
}
