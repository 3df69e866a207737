//! Takes each command to its group, writes what the group decides, and expires what nobody uses.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::classic::{ClassicGroup, Identity, Join, JoinResponder, Phase, Save};
use super::classic::{Member, StoredGroup, Sync, SyncResponder};
use super::consumer::upkeep::{self, Upkeep};
use super::consumer::{self, classic_members};
use super::offsets::{self, Names, Offsets};
use super::orphans::{self, Orphans};
use super::records::storable;
use super::table::{Group, Table, id_after};
use super::{Commit, Description, Fetch, FetchedOffsets, Filter, GroupError};
use super::{MemberDescription, Outcomes, Record, STEP_ITEMS, Summary};
use crate::config::Config;
use crate::controller::NewTopic;
use crate::coordinator::{self, Deadlines, Machine, Marker, Origin, Room, Turn};
use crate::metadata::Changes;
use crate::metrics::{self, Counter};
use crate::protocol::DecodeError;
use crate::types::{PartitionId, ProducerId};

type Result<T> = std::result::Result<T, GroupError>;

#[derive(Debug, Default)]
pub struct Groups {
    pub(super) table: Table,
    /// Every group that has any is in the table.
    pub(super) offsets: Offsets,
    pub(super) orphans: Orphans,
    pub(super) upkeep: Upkeep,
    /// Counts what has been replayed.
    revision: u64,
    /// By the group that the next step of the sweep for expired offsets begins with.
    sweep: Deadlines<Rc<str>>,
}

impl Groups {
    pub fn join(&mut self, turn: &mut Turn<'_>, id: &str, join: Join, responder: JoinResponder) {
        if let Err(error) = self.prepare_join(turn, id, &join) {
            return responder.answer(Err(error));
        }
        match self.table.get_mut(id) {
            Some(Group::Classic(group)) => {
                let save = group.join(turn, join, responder);
                self.settle(turn, id, save);
            }
            Some(Group::Consumer(_)) => {
                responder.answer(classic_members::join(self, turn, id, join));
            }
            None => responder.answer(Err(GroupError::UnknownMember)),
        }
    }

    pub fn sync(&mut self, turn: &mut Turn<'_>, id: &str, sync: Sync, responder: SyncResponder) {
        match self.table.get_mut(id) {
            Some(Group::Classic(group)) => {
                // Each generation's assignments replace the last, so small ones cannot add up.
                let assigned_bytes: usize = sync.assignments.values().map(|it| it.len()).sum();
                if let Err(error) = turn.check_room(Room::ToGrow)
                    && assigned_bytes > group.size_bytes()
                {
                    return responder.answer(Err(error.into()));
                }
                let save = group.sync(sync, responder);
                self.settle(turn, id, save);
            }
            Some(Group::Consumer(_)) => {
                responder.answer(classic_members::sync(self, turn, id, &sync));
            }
            None => responder.answer(Err(GroupError::UnknownMember)),
        }
    }

    pub fn heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        id: &str,
        identity: &Identity,
        generation: i32,
    ) -> Result<()> {
        let outcome = match self.table.get_mut(id) {
            Some(Group::Classic(group)) => group.heartbeat(turn, identity, generation),
            Some(Group::Consumer(_)) => {
                classic_members::heartbeat(self, turn, id, identity, generation)
            }
            None => Err(GroupError::UnknownMember),
        };
        self.table.rearm(id);
        outcome
    }

    pub fn leave(
        &mut self,
        turn: &mut Turn<'_>,
        id: &str,
        leaving: &[Identity],
    ) -> Result<Outcomes> {
        match self.table.get_mut(id) {
            Some(Group::Classic(group)) => {
                let (outcomes, save) = group.leave(turn, leaving);
                self.settle(turn, id, save);
                Ok(outcomes)
            }
            Some(Group::Consumer(_)) => classic_members::leave(self, turn, id, leaving),
            None => Err(GroupError::UnknownMember),
        }
    }

    /// The offsets that are accepted become durable together.
    pub fn commit(&mut self, turn: &mut Turn<'_>, commit: Commit) -> Result<Outcomes> {
        let (records, outcomes) = self.accept(turn, commit, false)?;
        let count = records.len();
        turn.write(self, records)?;
        metrics::add(Counter::CommittedOffsets, count);
        Ok(outcomes)
    }

    /// Checks a commit that is part of a transaction, and gives the records to be written in it.
    pub fn accept_transactional(
        &mut self,
        turn: &mut Turn<'_>,
        commit: Commit,
    ) -> Result<(Vec<Record>, Outcomes)> {
        match commit.group.is_empty() {
            true => Err(GroupError::InvalidGroupId),
            false => self.accept(turn, commit, true),
        }
    }

    pub fn fetch(&self, turn: &Turn<'_>, fetch: &Fetch) -> Result<FetchedOffsets> {
        if let Some((member_id, epoch)) = &fetch.member
            && let Some(group) = self.table.consumer(&fetch.group)
        {
            group.admit_fetch(member_id, *epoch)?;
        }
        let mut found = self.offsets.fetch(fetch, turn.image);
        if self.orphans.deadline().is_some() {
            found.retain(|id, _| {
                let topic = turn.image.topic_by_id(id.topic);
                !topic.is_some_and(|it| self.orphans.has(&fetch.group, it.name.as_str()))
            });
        }
        Ok(found)
    }

    pub fn delete_offsets(
        &mut self,
        turn: &mut Turn<'_>,
        id: &str,
        partitions: &[PartitionId],
    ) -> Result<Outcomes> {
        let group = self.table.get(id).ok_or(GroupError::UnknownGroup)?;
        group.admit_offset_deletion()?;
        let (id, mut names) = (Rc::<str>::from(id), Names::of(turn.image));
        let mut doomed = BTreeSet::new();
        let delete = |partition: &PartitionId| {
            let partition = names.find(*partition).ok_or(GroupError::UnknownPartition)?;
            if group.subscribes_to(&partition.topic) {
                return Err(GroupError::Subscribed);
            }
            if self.offsets.has(&id, &partition) {
                doomed.insert(partition);
            }
            Ok(())
        };
        let outcomes = partitions.iter().map(delete).collect();
        let tombstone = |partition| Record::offset_tombstone(id.clone(), partition);
        let tombstones = doomed.into_iter().map(tombstone).collect();
        (turn.write_in_parts(self, tombstones)).map_err(GroupError::unstored)?;
        Ok(outcomes)
    }

    /// The group goes after its offsets, so that a deletion which is cut short can be repeated.
    pub fn delete(&mut self, turn: &mut Turn<'_>, id: &str) -> Result<()> {
        let group = self.table.get(id).ok_or(GroupError::UnknownGroup)?;
        if !group.is_empty() {
            return Err(GroupError::NotEmpty);
        }
        let id = Rc::from(id);
        let mut tombstones = self.offsets.tombstones(&id, |_, _| true);
        tombstones.extend(group.tombstones(&id));
        (turn.write_in_parts(self, tombstones)).map_err(GroupError::unstored)
    }

    /// Some groups from `first` on, and the id that the next step begins with.
    pub fn list(&self, filter: &Filter, first: &str) -> (Vec<Summary>, Option<Rc<str>>) {
        let summarize = |(id, group): (&Rc<str>, &Group)| {
            let (state, kind) = (group.state(), group.kind());
            filter.admits(state, kind).then(|| Summary {
                id: id.to_string(),
                protocol_type: group.protocol_type().into(),
                state,
                kind,
            })
        };
        let mut rest = self.table.starting_at(first);
        let listed = rest
            .by_ref()
            .take(STEP_ITEMS)
            .filter_map(summarize)
            .collect();
        (listed, rest.next().map(|(id, _)| id.clone()))
    }

    /// A group of another kind is unknown here.
    pub fn describe_classic(&self, id: &str) -> Result<Description> {
        let group = self.table.classic(id).ok_or(GroupError::UnknownGroup)?;
        let protocol = Some(group.protocol()).filter(|_| group.phase() == Phase::Stable);
        let describe = |(id, member): (&String, &Member)| MemberDescription {
            identity: member.identity(id),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            metadata: (protocol.and_then(|name| member.metadata(name).cloned()))
                .unwrap_or_default(),
            assignment: member.assignment.clone(),
        };
        Ok(Description {
            state: group.phase().name(),
            protocol_type: group.protocol_type().into(),
            protocol: protocol.unwrap_or_default().into(),
            members: group.roster().iter().map(describe).collect(),
        })
    }

    /// Stays the same for as long as nothing that is stored changes.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The number of groups, and of their members.
    pub fn census(&self) -> (usize, usize) {
        let total = self.table.total();
        (total.groups, total.members)
    }

    /// Checks what does not depend on the group, and creates it for a member that is new, also in
    /// the place of an empty consumer group.
    fn prepare_join(&mut self, turn: &mut Turn<'_>, id: &str, join: &Join) -> Result<()> {
        let config = turn.config;
        let timeouts_ms = config.group_min_session_timeout_ms..=config.group_max_session_timeout_ms;
        if !timeouts_ms.contains(&join.session_timeout_ms) {
            return Err(GroupError::InvalidSessionTimeout);
        }
        let mut records = match self.table.get(id) {
            Some(group @ Group::Consumer(_)) if group.is_empty() => group.tombstones(&id.into()),
            Some(Group::Classic(group)) if group.grows_by(join) => {
                return Ok(turn.check_room(Room::ToGrow)?);
            }
            Some(_) => return Ok(()),
            None => Vec::new(),
        };
        if !join.identity.member_id.is_empty() {
            return Err(GroupError::UnknownMember);
        }
        turn.check_room(match records.is_empty() {
            true => Room::ForNewIds,
            false => Room::ToGrow,
        })?;
        let empty = StoredGroup {
            since: turn.now,
            ..StoredGroup::default()
        };
        records.push(Record::Classic(storable(id)?.into(), Some(empty)));
        (turn.write(self, records)).map_err(GroupError::unstored)?;
        Ok(())
    }

    /// Ends every turn of a classic group: stores what it asks for, and notes its next deadline.
    pub(super) fn settle(&mut self, turn: &mut Turn<'_>, id: &str, mut next: Option<Save>) {
        const STAYS: &str = "a classic group outlives its own record";
        while let Some(save) = next {
            let stored = self.table.classic(id).expect(STAYS).record(&save, turn.now);
            let written = turn.write(self, vec![Record::Classic(id.into(), Some(stored))]);
            next = (self.table.classic_mut(id).expect(STAYS)).saved(turn, save, written);
        }
        self.table.rearm(id);
    }

    fn accept(
        &mut self,
        turn: &mut Turn<'_>,
        commit: Commit,
        is_transactional: bool,
    ) -> Result<(Vec<Record>, Outcomes)> {
        match self.table.get_mut(storable(&commit.group)?) {
            Some(group) => group.admit_commit(turn, &commit, is_transactional)?,
            None if commit.generation >= 0 => return Err(GroupError::UnknownGroup),
            None => turn.check_room(Room::ForNewIds)?,
        }
        self.table.rearm(&commit.group);
        orphans::remove(self, turn, &commit.group)?;
        let (records, outcomes) = offsets::records_of(commit, turn);
        let is_growth =
            |it: &Record| matches!(it, Record::Offset(it) if self.offsets.would_grow_by(it));
        match turn.check_room(Room::ToGrow) {
            Err(error) if is_transactional || records.iter().any(is_growth) => Err(error.into()),
            _ => Ok((records, outcomes)),
        }
    }

    /// Offsets imply their group.
    fn ensure_group(&mut self, id: &Rc<str>) {
        if self.table.get(id).is_none() {
            let group = Group::Classic(ClassicGroup::new(id.clone()));
            self.table.insert(id.clone(), group);
        }
    }

    fn replay_classic(&mut self, id: Rc<str>, stored: Option<StoredGroup>) {
        match (self.table.classic_mut(&id), stored) {
            (Some(group), Some(stored)) => {
                group.replay(stored);
                self.table.recount(&id);
            }
            (None, Some(stored)) => {
                let mut group = ClassicGroup::new(id.clone());
                group.replay(stored);
                self.table.insert(id, Group::Classic(group));
            }
            (Some(group), None) => {
                group.dissolve();
                self.table.remove(&id);
            }
            (None, None) => {}
        }
    }

    fn plan_sweep(&mut self, turn: &Turn<'_>) {
        let interval = Duration::from_millis(turn.config.offsets_retention_check_interval_ms);
        self.sweep.set("".into(), turn.clock + interval);
    }

    /// Removes the expired offsets of some groups, from `first` on, and the groups that this leaves
    /// with nothing.
    fn sweep(&mut self, turn: &mut Turn<'_>, first: &str) {
        let (mut tombstones, mut seen, mut next) = (Vec::new(), 0, None);
        for (id, group) in self.table.starting_at(first) {
            if seen >= STEP_ITEMS {
                next = Some(id.clone());
                break;
            }
            let (count, aging_from) = (self.offsets.count_of(id), group.offsets_age_from());
            let expired = self.offsets.tombstones(id, |partition, slot| {
                aging_from.is_some_and(|from| slot.has_expired(turn, from))
                    && !group.subscribes_to(&partition.topic)
            });
            let is_over = expired.len() == count && group.is_abandoned();
            tombstones.extend(expired);
            if is_over {
                tombstones.extend(group.tombstones(id));
            }
            seen += 1 + count;
        }
        self.remove(turn, tombstones);
        match next {
            Some(next) => self.sweep.set(next, turn.clock),
            None => self.plan_sweep(turn),
        }
    }

    fn remove(&mut self, turn: &mut Turn<'_>, tombstones: Vec<Record>) {
        if let Err(error) = turn.write_in_parts(self, tombstones) {
            tracing::warn!("cannot remove offsets from {}: {error}", Self::TOPIC);
        }
    }
}

impl Machine for Groups {
    type Record = Record;

    const TOPIC: &'static str = "__consumer_offsets";

    fn topic(config: &Config, broker_count: usize) -> NewTopic {
        coordinator::internal_topic(
            Self::TOPIC,
            config.offsets_topic_num_partitions,
            config.offsets_topic_segment_bytes,
            broker_count.min(config.internal_replicas(Self::TOPIC)),
        )
    }

    fn encode(record: &Record) -> (Vec<u8>, Option<Vec<u8>>) {
        record.encode()
    }

    fn decode(
        key: &[u8],
        value: Option<&[u8]>,
    ) -> std::result::Result<Option<Record>, DecodeError> {
        Record::decode(key, value)
    }

    fn replay(&mut self, record: Record, origin: Origin) {
        self.revision += 1;
        match record {
            Record::Offset(record) => {
                if record.value.is_some() {
                    self.ensure_group(&record.group);
                }
                self.offsets.replay(record, origin);
            }
            Record::Classic(id, stored) => self.replay_classic(id, stored),
            Record::Consumer(record) => consumer::store::replay(self, record),
        }
    }

    fn replay_marker(&mut self, producer: ProducerId, marker: Marker) {
        self.revision += 1;
        self.offsets.replay_marker(producer, marker);
    }

    fn start(&mut self, turn: &mut Turn<'_>, first: &str) -> Option<Rc<str>> {
        let (mut first, mut seen) = (Rc::<str>::from(first), 0);
        while seen < STEP_ITEMS {
            let in_table = self.table.starting_at(&first).next().map(|(id, _)| id);
            let with_offsets = self.offsets.groups_from(&first).next();
            let Some(id) = in_table.into_iter().chain(with_offsets).min().cloned() else {
                self.plan_sweep(turn);
                return None;
            };
            // In Kafka's log, a group's successor can be of a kind whose records are skipped.
            self.ensure_group(&id);
            seen += 1 + self.table.get(&id).map_or(0, Group::member_count);
            match self.table.get_mut(&id) {
                Some(Group::Classic(group)) => {
                    let save = group.start(turn);
                    self.settle(turn, &id, save);
                }
                Some(Group::Consumer(group)) => self.upkeep.start(turn, &id, group),
                None => {}
            }
            first = id_after(&id);
        }
        Some(first)
    }

    fn size_bytes(&self) -> usize {
        self.table.total().bytes + self.offsets.size_bytes()
    }

    /// Not every record has a topic id that would tell a deleted topic from its successor.
    fn follow(&mut self, turn: &mut Turn<'_>, changes: &Changes) {
        if !changes.changed.is_empty() || !changes.deleted.is_empty() || changes.affects_acls {
            self.upkeep.topics_changed(turn);
        }
        if !changes.deleted.is_empty() {
            let names = changes
                .deleted
                .iter()
                .map(|topic| topic.name.as_str().into());
            orphans::remove_topics(self, turn, names.collect());
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.table
            .deadline()
            .into_iter()
            .chain(self.upkeep.deadline())
            .chain(self.orphans.deadline())
            .chain(self.sweep.first())
            .min()
    }

    fn expire(&mut self, turn: &mut Turn<'_>) {
        if let Some(id) = self.table.pop_due(turn.clock) {
            if let Some(group) = self.table.classic_mut(&id) {
                let save = group.expire(turn);
                self.settle(turn, &id, save);
            }
        } else if self.upkeep.deadline().is_some_and(|due| due <= turn.clock) {
            upkeep::expire(self, turn);
        } else if self.orphans.deadline().is_some_and(|due| due <= turn.clock) {
            orphans::expire(self, turn);
        } else if let Some(first) = self.sweep.pop_due(turn.clock) {
            self.sweep(turn, &first);
        }
    }
}
