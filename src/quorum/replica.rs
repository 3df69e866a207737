//! This node's copy of the metadata log: drives the `raft` crate, and replays what it commits.
//!
//! It does no I/O. Messages go out through an outbox, and what must be stored as one [`Write`] at
//! a time; raft goes on meanwhile, so a slow disk does not silence a leader.

use bytes::Bytes;
use fastrand::Rng;
use raft::eraftpb::{
    ConfChange, ConfChangeType, Entry, EntryType, HardState, Message, MessageType,
};
use raft::{RawNode, SnapshotStatus, StateRole};

use super::format::records_of;
use super::memory::{AppliedLog, MemoryLog};
use super::timing::{Ticks, Timing};
use crate::metadata::{FormatError, Image, Record};
use crate::types::MIB;

const HEARTBEAT_TICKS: usize = 2;
const MESSAGE_BYTES_MAX: u64 = MIB as u64;
const MESSAGES_IN_FLIGHT_MAX: usize = 16;
/// A snapshot that has had no answer for this long is taken as lost.
const SNAPSHOT_PATIENCE_TICKS: Ticks = 40;

/// What an entry counts for at least, so that those without records lead to a snapshot too.
const ENTRY_BYTES_MIN: u64 = 64;

/// Why a log cannot be replayed.
#[derive(Clone, Debug)]
pub enum Unreadable {
    Newer(i16),
    Damaged(String),
}

/// To be made durable before [`Replica::written`] is called.
pub enum Write {
    Append(Vec<Entry>, HardState),
    Replace(MemoryLog),
}

pub struct Replica {
    node: RawNode<AppliedLog>,
    timing: Timing,
    election_ticks: usize,
    /// The committed image and all that has been proposed since, in the term given. It exists on a
    /// leader that has applied all that its predecessors wrote.
    proposed: Option<(u64, Image)>,
    unsaved: Unsaved,
    being_saved: Option<Unsaved>,
    outbox: Vec<Message>,
    /// The raft ids of those who have been sent a snapshot, and how long ago.
    snapshots_sent: Vec<(u64, Ticks)>,
    /// Of the entries replayed since the last snapshot.
    replayed_bytes: u64,
}

/// What raft has handed over for the disk, and what waits until that is durable.
#[derive(Default)]
struct Unsaved {
    entries: Vec<Entry>,
    has_snapshot: bool,
    needs_sync: bool,
    /// Votes and acknowledgements, which must not leave before what they promise is durable.
    messages: Vec<Message>,
    /// The number of the last of raft's `Ready`s that this includes.
    last_ready: Option<u64>,
}

impl Replica {
    /// The log's committed part is replayed, and the rest checked, so that a log which this release
    /// cannot read is refused before anything is written to it.
    pub fn new(raft_id: u64, log: MemoryLog, timing: Timing) -> Result<Self, Unreadable> {
        let mut latest = Image::default();
        replay(&mut latest, log.snapshot_index(), &log.snapshot.data)?;
        let mut image = latest.clone();
        for entry in &log.entries {
            replay(&mut latest, entry.index, records_of(entry))?;
            if entry.index == log.hard_state.commit {
                image = latest.clone();
            }
        }
        let replayed_bytes = log.entries.iter().map(weight_bytes).sum();
        let config = raft::Config {
            id: raft_id,
            applied: image.version(),
            election_tick: timing.election as usize,
            heartbeat_tick: HEARTBEAT_TICKS,
            max_size_per_msg: MESSAGE_BYTES_MAX,
            max_inflight_msgs: MESSAGES_IN_FLIGHT_MAX,
            check_quorum: true,
            pre_vote: true,
            ..raft::Config::default()
        };
        let silent = slog::Logger::root(slog::Discard, slog::o!());
        let node = RawNode::new(&config, AppliedLog { log, image }, &silent);
        Ok(Self {
            node: node.expect("the settings are valid"),
            timing,
            election_ticks: config.election_tick,
            proposed: None,
            unsaved: Unsaved::default(),
            being_saved: None,
            outbox: Vec::new(),
            snapshots_sent: Vec::new(),
            replayed_bytes,
        })
    }

    /// Begins a new quorum. Nobody hears from it before its log is stored.
    pub fn found(raft_id: u64, image: &Image, term: u64, timing: Timing) -> Self {
        let founded = Self::new(raft_id, MemoryLog::founding(image, term), timing);
        let mut founded = founded.expect("an image can be stored and read");
        (founded.unsaved.has_snapshot, founded.unsaved.needs_sync) = (true, true);
        founded
    }

    pub fn committed(&self) -> &Image {
        &self.node.store().image
    }

    /// What the next command must be decided against, if this node may decide it.
    pub fn proposed(&self) -> Option<&Image> {
        let (term, image) = self.proposed.as_ref()?;
        (self.is_leader() && *term == self.term()).then_some(image)
    }

    pub fn term(&self) -> u64 {
        self.node.raft.term
    }

    /// Its raft id.
    pub fn leader(&self) -> Option<u64> {
        Some(self.node.raft.leader_id).filter(|&id| id != raft::INVALID_ID)
    }

    /// On the leader: the last index that a member is known to have stored.
    pub fn matched(&self, raft_id: u64) -> u64 {
        let progress = self.node.raft.prs().get(raft_id);
        progress.map_or(0, |progress| progress.matched)
    }

    pub fn is_sole_voter(&self) -> bool {
        let voters = self.committed().members().filter(|member| member.is_voter);
        voters.map(|voter| voter.raft_id).eq([self.node.raft.id])
    }

    /// Whether raft would take a change of members now: it allows one at a time.
    pub fn may_change_members(&self) -> bool {
        !self.node.raft.has_pending_conf()
    }

    pub fn is_handing_over(&self) -> bool {
        self.node.raft.lead_transferee.is_some()
    }

    pub fn is_saved(&self) -> bool {
        self.being_saved.is_none() && !self.unsaved.needs_sync
    }

    /// Whether `other` is the same log as this one, up to `index`.
    pub fn agrees_with(&self, other: &MemoryLog, index: u64) -> bool {
        let own = self.node.store().log.term(index);
        own.is_ok() && own == other.term(index)
    }

    pub fn tick(&mut self, rng: &mut Rng) {
        // The crate would draw its timeout from a source that no simulation can repeat.
        if self.node.raft.election_elapsed == 0 {
            self.election_ticks = rng.u64(self.timing.election..2 * self.timing.election) as usize;
        }
        let raft = &mut self.node.raft;
        raft.set_randomized_election_timeout(self.election_ticks);
        if self.is_leader() || self.may_campaign() {
            self.node.tick();
        }
        self.snapshots_sent.retain_mut(|(member, age)| {
            *age += 1;
            if *age == SNAPSHOT_PATIENCE_TICKS {
                self.node.report_snapshot(*member, SnapshotStatus::Failure);
            }
            *age < SNAPSHOT_PATIENCE_TICKS
        });
    }

    pub fn step(&mut self, message: Message) {
        if message.msg_type == MessageType::MsgTimeoutNow && !self.may_campaign() {
            return;
        }
        // It refuses only what comes from a node that is no member.
        let _refused = self.node.step(message);
    }

    /// The only voter has nobody to wait for.
    pub fn lead_if_sole_voter(&mut self) {
        if !self.is_leader() && self.is_sole_voter() && self.may_campaign() {
            self.node.campaign().expect("a voter can campaign");
        }
    }

    pub fn hand_over(&mut self, raft_id: u64) {
        self.node.transfer_leader(raft_id);
    }

    /// Appends `records`, which were decided against [`Self::proposed`], as one entry. At most one
    /// of them is about a member, and then [`Self::may_change_members`] must hold.
    pub fn propose(&mut self, records: &[Record]) {
        if !records.is_empty() {
            self.append(records);
        }
    }

    /// Appends an entry that changes nothing. Its commit shows that this node still led when it did.
    pub fn confirm_leadership(&mut self) {
        if !self.is_sole_voter() {
            self.append(&[]);
        }
    }

    fn append(&mut self, records: &[Record]) {
        let (_, image) = self.proposed.as_mut().expect("only a leader proposes");
        let encoded = Record::encode_all(records, image.cluster().format).into();
        let proposal = match change_of_members(records, image) {
            Some(change) => self.node.propose_conf_change(encoded, change),
            None => self.node.propose(Vec::new(), encoded),
        };
        proposal.expect("a leader that is not handing over takes every proposal");
        let replayed = image.replay(self.node.raft.raft_log.last_index(), records);
        replayed.expect("a decision fits the image that it saw");
    }

    /// Takes in all that raft has to say.
    pub fn advance(&mut self) -> Result<(), Unreadable> {
        while self.node.has_ready() {
            let mut ready = self.node.ready();
            self.outbox.extend(ready.take_messages());
            if !ready.snapshot().is_empty() {
                let store = self.node.mut_store();
                (store.log.snapshot, store.log.entries) = (ready.snapshot().clone(), Vec::new());
                store.image = Image::default();
                let log = &store.log;
                replay(&mut store.image, log.snapshot_index(), &log.snapshot.data)?;
                (self.unsaved.has_snapshot, self.replayed_bytes) = (true, 0);
            }
            let log = &mut self.node.mut_store().log;
            log.hard_state = ready.hs().unwrap_or(&log.hard_state).clone();
            for entry in ready.take_entries() {
                log.append(entry.clone());
                self.unsaved.entries.push(entry);
            }
            // The commit index alone needs none: it is stored with the next entries.
            self.unsaved.needs_sync |= ready.must_sync();
            (self.unsaved.messages).extend(ready.take_persisted_messages());
            self.unsaved.last_ready = Some(ready.number());
            let committed = ready.take_committed_entries();
            self.node.advance_append_async(ready);
            for entry in &committed {
                self.apply(entry)?;
            }
            self.release_if_saved();
        }
        let (version, raft) = (self.committed().version(), &self.node.raft);
        if self.is_leader() && version == raft.raft_log.last_index() {
            // If it was equal already, the two now share their memory.
            self.proposed = Some((self.term(), self.committed().clone()));
        }
        Ok(())
    }

    pub fn take_messages(&mut self) -> Vec<Message> {
        let is_snapshot = |message: &&Message| message.msg_type == MessageType::MsgSnapshot;
        for message in self.outbox.iter().filter(is_snapshot) {
            self.snapshots_sent.retain(|sent| sent.0 != message.to);
            self.snapshots_sent.push((message.to, 0));
        }
        std::mem::take(&mut self.outbox)
    }

    /// `None` if there is nothing to store, or the last write has not ended. The log is replaced by
    /// a snapshot whenever it has grown by `snapshot_interval_bytes`.
    pub fn take_write(&mut self, snapshot_interval_bytes: u64) -> Option<Write> {
        if self.being_saved.is_some() || !self.unsaved.needs_sync {
            return None;
        }
        let store = self.node.mut_store();
        if self.replayed_bytes >= snapshot_interval_bytes {
            store.compact();
            (self.unsaved.has_snapshot, self.replayed_bytes) = (true, 0);
        }
        let unsaved = self.being_saved.insert(std::mem::take(&mut self.unsaved));
        let entries = std::mem::take(&mut unsaved.entries);
        Some(match unsaved.has_snapshot {
            true => Write::Replace(store.log.clone()),
            false => Write::Append(entries, store.log.hard_state.clone()),
        })
    }

    pub fn written(&mut self) {
        let saved = self.being_saved.take().expect("a write was in flight");
        self.release(saved);
        self.release_if_saved();
    }

    /// For a disk that had no room for the last write, which small entries may still find.
    pub fn put_off_snapshot(&mut self) {
        self.replayed_bytes = 0;
    }

    fn is_leader(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }

    /// The crate panics if an election begins while a snapshot is being stored, or is won while
    /// entries are. Only a sole voter wins without waiting for its disk.
    fn may_campaign(&self) -> bool {
        let log = &self.node.raft.raft_log;
        log.applied >= self.node.store().log.snapshot_index()
            && (log.persisted == log.last_index() || !self.is_sole_voter())
    }

    fn release_if_saved(&mut self) {
        if self.is_saved() {
            let unsaved = std::mem::take(&mut self.unsaved);
            self.release(unsaved);
        }
    }

    fn release(&mut self, saved: Unsaved) {
        self.outbox.extend(saved.messages);
        if let Some(number) = saved.last_ready {
            self.node.on_persist_ready(number);
        }
        // A snapshot counts as applied only once it is stored.
        let version = self.committed().version();
        if version <= self.node.raft.raft_log.persisted {
            self.node.advance_apply_to(version);
        }
    }

    fn apply(&mut self, entry: &Entry) -> Result<(), Unreadable> {
        let before = self.committed().clone();
        let image = &mut self.node.mut_store().image;
        let records = replay(image, entry.index, records_of(entry))?;
        self.replayed_bytes += weight_bytes(entry);
        if entry.entry_type == EntryType::EntryConfChange
            && let Some(change) = change_of_members(&records, &before)
        {
            let changed = self.node.apply_conf_change(&change);
            changed.map_err(|error| Unreadable::Damaged(error.to_string()))?;
            // After a restart it must not count on the votes of former members.
            self.unsaved.needs_sync = true;
        }
        self.node.advance_apply_to(entry.index);
        Ok(())
    }
}

fn weight_bytes(entry: &Entry) -> u64 {
    ENTRY_BYTES_MIN.max(records_of(entry).len() as u64)
}

/// What raft must be told of `records`, which follow `image`.
fn change_of_members(records: &[Record], image: &Image) -> Option<ConfChange> {
    let (change_type, node_id) = records.iter().find_map(|record| match record {
        Record::Member(member) if member.is_voter => {
            Some((ConfChangeType::AddNode, member.raft_id))
        }
        Record::Member(member) => Some((ConfChangeType::AddLearnerNode, member.raft_id)),
        Record::RemoveMember(id) => Some((ConfChangeType::RemoveNode, image.member(*id)?.raft_id)),
        _ => None,
    })?;
    Some(ConfChange {
        change_type,
        node_id,
        ..ConfChange::default()
    })
}

/// Applies the encoded records of the entry or snapshot at `index`, and gives them.
pub fn replay(image: &mut Image, index: u64, data: &Bytes) -> Result<Vec<Record>, Unreadable> {
    let damaged =
        |cause: &dyn std::fmt::Display| Unreadable::Damaged(format!("in entry {index}, {cause}"));
    let records = match Record::decode_all(data) {
        _ if data.is_empty() => Vec::new(),
        Ok(records) => records,
        Err(FormatError::Newer(format)) => return Err(Unreadable::Newer(format)),
        Err(error) => return Err(damaged(&error)),
    };
    (image.replay(index, &records)).map_err(|error| damaged(&error))?;
    Ok(records)
}
