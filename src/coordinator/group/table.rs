//! The groups by id, the next deadline of each, and what all kinds of group can be asked.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;
use std::time::Instant;

use super::classic::{CONSUMER_PROTOCOL_TYPE, ClassicGroup, Phase};
use super::consumer::{self, ConsumerGroup};
use super::{Commit, GroupError, Record};
use crate::coordinator::{Deadlines, Turn};
use crate::types::Timestamp;

/// What any group takes, with the nodes of the trees that hold it and its offsets.
const GROUP_BYTES: usize = 2048;

#[derive(Debug)]
pub enum Group {
    /// Also a group that only has offsets.
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

#[derive(Debug, Default)]
pub struct Table {
    /// Each with what it adds to `total`.
    groups: BTreeMap<Rc<str>, (Group, Census)>,
    total: Census,
    deadlines: Deadlines<Rc<str>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub groups: usize,
    pub members: usize,
    pub bytes: usize,
}

/// The least id that sorts after `id`.
pub fn id_after(id: &str) -> Rc<str> {
    format!("{id}\0").into()
}

impl Group {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Classic(_) => "classic",
            Self::Consumer(_) => "consumer",
        }
    }

    pub fn state(&self) -> &'static str {
        match self {
            Self::Classic(group) => group.phase().name(),
            Self::Consumer(group) => group.state(),
        }
    }

    pub fn protocol_type(&self) -> &str {
        match self {
            Self::Classic(group) => group.protocol_type(),
            Self::Consumer(_) => CONSUMER_PROTOCOL_TYPE,
        }
    }

    pub fn member_count(&self) -> usize {
        match self {
            Self::Classic(group) => group.roster().len(),
            Self::Consumer(group) => group.member_count(),
        }
    }

    /// An estimate of its memory, without its id and its offsets.
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Classic(group) => group.size_bytes(),
            Self::Consumer(group) => group.size_bytes(),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.phase() == Phase::Empty,
            Self::Consumer(group) => group.is_empty(),
        }
    }

    /// Whether it may expire once it has no offsets.
    pub fn is_abandoned(&self) -> bool {
        match self {
            Self::Classic(group) => self.is_empty() && !group.has_invitations(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    /// Consumers whose subscriptions are not known may be reading any topic.
    pub fn subscribes_to(&self, topic: &str) -> bool {
        match self {
            Self::Classic(group) => match group.topics() {
                Some(topics) => topics.contains(topic),
                None => group.has_consumers(),
            },
            Self::Consumer(group) => group.is_subscribed_to(topic),
        }
    }

    /// An offset of a topic that is not subscribed to ages from its commit or from this time,
    /// whichever is later. With `None`, no offset expires.
    pub fn offsets_age_from(&self) -> Option<Timestamp> {
        match self {
            Self::Classic(group) => match group.phase() {
                Phase::Empty if !group.protocol_type().is_empty() => Some(group.since()),
                Phase::Empty => Some(Timestamp::NONE),
                Phase::Stable if group.topics().is_some() => Some(Timestamp::NONE),
                _ => None,
            },
            Self::Consumer(_) => Some(Timestamp::NONE),
        }
    }

    pub fn admit_commit(
        &mut self,
        turn: &Turn<'_>,
        commit: &Commit,
        is_transactional: bool,
    ) -> Result<(), GroupError> {
        match self {
            Self::Classic(group) => {
                group.admit_commit(turn, &commit.identity, commit.generation, is_transactional)
            }
            Self::Consumer(group) => group.admit_commit(commit, is_transactional),
        }
    }

    /// Nobody knows which offsets the members use, unless they are consumers.
    pub fn admit_offset_deletion(&self) -> Result<(), GroupError> {
        match self {
            Self::Classic(group) if self.is_empty() || group.has_consumers() => Ok(()),
            Self::Classic(_) => Err(GroupError::NotEmpty),
            Self::Consumer(_) => Ok(()),
        }
    }

    /// The records that delete an empty group, but not its offsets.
    pub fn tombstones(&self, id: &Rc<str>) -> Vec<Record> {
        match self {
            Self::Classic(_) => vec![Record::Classic(id.clone(), None)],
            Self::Consumer(group) => consumer::store::tombstones(id, group),
        }
    }

    /// The timers of consumer groups are in [`consumer::upkeep::Upkeep`].
    fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Classic(group) => group.deadline(),
            Self::Consumer(_) => None,
        }
    }
}

impl Table {
    pub fn get(&self, id: &str) -> Option<&Group> {
        Some(&self.groups.get(id)?.0)
    }

    /// [`Self::rearm`] must follow a change, or [`Self::recount`] if no timer can have changed.
    pub fn get_mut(&mut self, id: &str) -> Option<&mut Group> {
        Some(&mut self.groups.get_mut(id)?.0)
    }

    pub fn classic(&self, id: &str) -> Option<&ClassicGroup> {
        match self.get(id)? {
            Group::Classic(group) => Some(group),
            Group::Consumer(_) => None,
        }
    }

    pub fn classic_mut(&mut self, id: &str) -> Option<&mut ClassicGroup> {
        match self.get_mut(id)? {
            Group::Classic(group) => Some(group),
            Group::Consumer(_) => None,
        }
    }

    pub fn consumer(&self, id: &str) -> Option<&ConsumerGroup> {
        match self.get(id)? {
            Group::Consumer(group) => Some(group),
            Group::Classic(_) => None,
        }
    }

    /// In the order of their ids.
    pub fn starting_at(&self, first: &str) -> impl Iterator<Item = (&Rc<str>, &Group)> + use<'_> {
        let range = (Bound::Included(first), Bound::Unbounded);
        (self.groups.range::<str, _>(range)).map(|(id, (group, _))| (id, group))
    }

    pub fn insert(&mut self, id: Rc<str>, group: Group) {
        if let Some((_, counted)) = self.groups.insert(id.clone(), (group, Census::default())) {
            self.total.replace(counted, Census::default());
        }
        self.recount(&id);
    }

    pub fn remove(&mut self, id: &Rc<str>) {
        if let Some((_, counted)) = self.groups.remove(id) {
            self.total.replace(counted, Census::default());
        }
        self.deadlines.cancel(id);
    }

    pub fn total(&self) -> Census {
        self.total
    }

    pub fn recount(&mut self, id: &str) {
        if let Some((group, counted)) = self.groups.get_mut(id) {
            let census = Census {
                groups: 1,
                members: group.member_count(),
                bytes: GROUP_BYTES + 2 * id.len() + group.size_bytes(),
            };
            self.total
                .replace(std::mem::replace(counted, census), census);
        }
    }

    /// Notes the group's size, and when it next has a timer due.
    pub fn rearm(&mut self, id: &str) {
        self.recount(id);
        if let Some((id, (group, _))) = self.groups.get_key_value(id) {
            match group.deadline() {
                Some(deadline) => self.deadlines.set(id.clone(), deadline),
                None => self.deadlines.cancel(id),
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadlines.first()
    }

    pub fn pop_due(&mut self, clock: Instant) -> Option<Rc<str>> {
        self.deadlines.pop_due(clock)
    }
}

impl Census {
    fn replace(&mut self, old: Self, new: Self) {
        self.groups = self.groups + new.groups - old.groups;
        self.members = self.members + new.members - old.members;
        self.bytes = self.bytes + new.bytes - old.bytes;
    }
}
