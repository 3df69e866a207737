//! The groups' offsets: those that are committed, and those that wait in open transactions.
//!
//! This part does not know who may commit, or which topics a group reads.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::rc::Rc;

use super::records::{CommittedOffset, NamedPartition, OffsetRecord, STRING_BYTES_MAX};
use super::{Commit, Fetch, FetchedOffsets, GroupError, NewOffset, Outcomes, Record};
use crate::coordinator::{Marker, Origin, Turn};
use crate::metadata::{Image, Topic};
use crate::types::{Offset, PartitionId, ProducerId, Timestamp, TopicId};

/// What an offset takes in memory, besides its topic's name and its metadata.
const ENTRY_BYTES: usize = 256;
/// An undecided offset has trees of its own on top of that, and a copy of its group's id.
const UNDECIDED_BYTES: usize = 1024;

#[derive(Debug, Default, PartialEq)]
pub struct Offsets {
    /// Only the groups that have any.
    groups: BTreeMap<Rc<str>, BTreeMap<NamedPartition, Slot>>,
    /// Where each open transaction has an offset.
    transactions: BTreeMap<ProducerId, BTreeSet<(Rc<str>, NamedPartition)>>,
    size_bytes: usize,
}

/// What one group has for one partition. It is never empty.
#[derive(Debug, Default, PartialEq)]
pub struct Slot {
    committed: Option<Entry>,
    undecided: BTreeMap<ProducerId, Entry>,
}

#[derive(Debug, PartialEq)]
struct Entry {
    value: CommittedOffset,
    /// Where its record is in the log. The last record wins, and not the last marker, since that
    /// is the one which compaction keeps.
    recorded_at: Offset,
}

/// The records of the offsets of `commit` that can be stored, and an outcome for each.
pub fn records_of(commit: Commit, turn: &Turn<'_>) -> (Vec<Record>, Outcomes) {
    let group: Rc<str> = commit.group.into();
    // A time before the epoch could be taken for none.
    let expiry = |retention_ms| Timestamp(turn.now.0.saturating_add(retention_ms).max(0));
    let expires_at = commit.retention_ms.map_or(Timestamp::NONE, expiry);
    let mut records = Vec::with_capacity(commit.offsets.len());
    let mut names = Names::of(turn.image);
    let accept = |new: NewOffset| {
        let partition = names.find(new.partition);
        let partition = partition.ok_or(GroupError::UnknownPartition)?;
        // Whatever the setting's name says, Kafka counts Java's characters.
        if new.metadata.encode_utf16().count() > turn.config.offset_metadata_max_bytes
            || new.metadata.len() > STRING_BYTES_MAX
        {
            return Err(GroupError::MetadataTooLarge);
        }
        records.push(Record::Offset(OffsetRecord {
            group: group.clone(),
            partition,
            value: Some(CommittedOffset {
                offset: new.offset,
                leader_epoch: new.leader_epoch,
                metadata: new.metadata,
                committed_at: turn.now,
                expires_at,
                topic_id: new.partition.topic,
            }),
        }));
        Ok(())
    };
    let outcomes = commit.offsets.into_iter().map(accept).collect();
    (records, outcomes)
}

impl Offsets {
    /// In the order of their ids.
    pub fn groups_from(&self, first: &str) -> impl Iterator<Item = &Rc<str>> + use<'_> {
        let range = (Bound::Included(first), Bound::Unbounded);
        self.groups.range::<str, _>(range).map(|(id, _)| id)
    }

    /// An estimate of their memory.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Whether `record` adds a committed offset, or gives one longer metadata.
    pub fn would_grow_by(&self, record: &OffsetRecord) -> bool {
        let slot = (self.groups.get(&record.group)).and_then(|slots| slots.get(&record.partition));
        let length = |offset: Option<&CommittedOffset>| offset.map(|it| it.metadata.len());
        length(record.value.as_ref()) > length(slot.and_then(Slot::committed))
    }

    pub fn of(&self, group: &str) -> impl Iterator<Item = (&NamedPartition, &Slot)> + use<'_> {
        self.groups.get(group).into_iter().flatten()
    }

    pub fn count_of(&self, group: &str) -> usize {
        self.groups.get(group).map_or(0, BTreeMap::len)
    }

    pub fn has(&self, group: &str, partition: &NamedPartition) -> bool {
        (self.groups.get(group)).is_some_and(|slots| slots.contains_key(partition))
    }

    /// Leaves out what was committed for an earlier topic of the same name.
    pub fn fetch(&self, fetch: &Fetch, image: &Image) -> FetchedOffsets {
        let Some(slots) = self.groups.get(&*fetch.group) else {
            return FetchedOffsets::new();
        };
        let read = |(partition, slot): (&NamedPartition, &Slot)| {
            let (topic, index) = (image.topic_by_name(&partition.topic)?.id, partition.index);
            let id = PartitionId { topic, index };
            if fetch.require_stable && slot.is_undecided() {
                return Some((id, Err(GroupError::UnstableOffset)));
            }
            let is_current = |it: &&CommittedOffset| [topic, TopicId::ZERO].contains(&it.topic_id);
            Some((id, Ok(slot.committed().filter(is_current)?.clone())))
        };
        let mut names = Names::of(image);
        let find = |id: &PartitionId| read(slots.get_key_value(&names.find(*id)?)?);
        match &fetch.wanted {
            Some(wanted) => wanted.iter().filter_map(find).collect(),
            None => {
                let committed = slots.iter().filter(|(_, slot)| slot.committed.is_some());
                committed.filter_map(read).collect()
            }
        }
    }

    /// The records that remove some of a group's offsets, from open transactions too.
    pub fn tombstones(
        &self,
        group: &Rc<str>,
        is_obsolete: impl Fn(&NamedPartition, &Slot) -> bool,
    ) -> Vec<Record> {
        let slots = self.of(group);
        let obsolete = slots.filter(|(partition, slot)| is_obsolete(partition, slot));
        let tombstone = |(partition, _): (&NamedPartition, _)| {
            Record::offset_tombstone(group.clone(), partition.clone())
        };
        obsolete.map(tombstone).collect()
    }

    pub fn replay(&mut self, record: OffsetRecord, origin: Origin) {
        let (group, partition) = (record.group, record.partition);
        let Some(value) = record.value else {
            return self.remove(&(group, partition));
        };
        let recorded_at = origin.offset;
        let entry = Entry { value, recorded_at };
        if let Some(producer) = origin.transaction {
            let keys = self.transactions.entry(producer).or_default();
            keys.insert((group.clone(), partition.clone()));
        }
        let key = (group, partition);
        let slots = self.groups.entry(key.0.clone()).or_default();
        let slot = slots.entry(key.1.clone()).or_default();
        self.size_bytes -= slot.size_bytes(&key);
        match origin.transaction {
            Some(producer) => drop(slot.undecided.insert(producer, entry)),
            None => slot.committed = Some(entry),
        }
        self.size_bytes += slot.size_bytes(&key);
    }

    pub fn replay_marker(&mut self, producer: ProducerId, marker: Marker) {
        for key in self.transactions.remove(&producer).unwrap_or_default() {
            let slot = (self.groups.get_mut(&key.0)).and_then(|slots| slots.get_mut(&key.1));
            let slot = slot.expect("a tombstone takes its offset out of every transaction");
            self.size_bytes -= slot.size_bytes(&key);
            let entry = slot.undecided.remove(&producer);
            let place = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.recorded_at);
            if marker == Marker::Commit && place(&entry) > place(&slot.committed) {
                slot.committed = entry;
            }
            self.size_bytes += slot.size_bytes(&key);
            if slot.committed.is_none() && !slot.is_undecided() {
                self.remove(&key);
            }
        }
    }

    fn remove(&mut self, key: &(Rc<str>, NamedPartition)) {
        let (group, partition) = key;
        let Some(slots) = self.groups.get_mut(group) else {
            return;
        };
        let slot = slots.remove(partition).unwrap_or_default();
        self.size_bytes -= slot.size_bytes(key);
        if slots.is_empty() {
            self.groups.remove(group);
        }
        for producer in slot.undecided.keys() {
            if let Some(keys) = self.transactions.get_mut(producer)
                && keys.remove(key)
                && keys.is_empty()
            {
                self.transactions.remove(producer);
            }
        }
    }
}

impl Slot {
    pub fn committed(&self) -> Option<&CommittedOffset> {
        self.committed.as_ref().map(|entry| &entry.value)
    }

    /// An offset ages from its commit, or from `not_before` if that is later.
    pub fn has_expired(&self, turn: &Turn<'_>, not_before: Timestamp) -> bool {
        let retention_ms = turn.config.offsets_retention_minutes * 60_000;
        let expiry = |offset: &CommittedOffset| match offset.expires_at {
            Timestamp::NONE => (offset.committed_at.max(not_before).0).saturating_add(retention_ms),
            expires_at => expires_at.0,
        };
        !self.is_undecided() && self.committed().is_some_and(|it| expiry(it) <= turn.now.0)
    }

    fn size_bytes(&self, (group, partition): &(Rc<str>, NamedPartition)) -> usize {
        let size_of =
            |entry: &Entry| ENTRY_BYTES + partition.topic.len() + entry.value.metadata.len();
        let entries = self.committed.iter().chain(self.undecided.values());
        entries.map(size_of).sum::<usize>() + self.undecided.len() * (UNDECIDED_BYTES + group.len())
    }

    fn is_undecided(&self) -> bool {
        !self.undecided.is_empty()
    }
}

/// Names partitions, and looks a topic up only once for a run of its partitions.
pub struct Names<'a> {
    image: &'a Image,
    last: Option<(&'a Topic, Rc<str>)>,
}

impl<'a> Names<'a> {
    pub fn of(image: &'a Image) -> Self {
        Self { image, last: None }
    }

    /// `None` unless the partition exists.
    pub fn find(&mut self, id: PartitionId) -> Option<NamedPartition> {
        let (topic, name) = match &mut self.last {
            Some(last) if last.0.id == id.topic => last,
            stale => {
                let topic: &Topic = self.image.topic_by_id(id.topic)?;
                stale.insert((topic, topic.name.as_str().into()))
            }
        };
        self.image.source_of(topic).partition(id.index)?;
        Some(NamedPartition {
            topic: name.clone(),
            index: id.index,
        })
    }
}
