//! Who is in a classic group, who leads it, and which protocols they all support.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Identity, Join, Protocol, StoredMember};
use crate::coordinator::group::GroupError;
use crate::coordinator::group::records::STRING_BYTES_MAX;

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
    /// It has not been part of a generation yet.
    pub is_new: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Roster {
    members: BTreeMap<String, Member>,
    /// The member id of each instance id.
    instances: BTreeMap<String, String>,
    /// How many members support each protocol.
    support: BTreeMap<String, usize>,
    /// A member, unless there is none.
    leader: Option<String>,
    size_bytes: usize,
}

/// As Kafka makes them: the instance id or else the client id, and a random UUID.
pub fn new_member_id(join: &Join, random: &mut fastrand::Rng) -> String {
    const VERSION_AND_VARIANT_BITS: u128 = 0xf << 76 | 0b11 << 62;
    const RANDOM_UUID: u128 = 4 << 76 | 0b10 << 62;
    let uuid = random.u128(..) & !VERSION_AND_VARIANT_BITS | RANDOM_UUID;
    let mut suffix = format!("{uuid:032x}");
    for position in [20, 16, 12, 8, 0] {
        suffix.insert(position, '-');
    }
    let name = join.identity.instance_id.as_ref();
    let name = name.unwrap_or(&join.client_id);
    let name = &name[..name.floor_char_boundary(STRING_BYTES_MAX - suffix.len())];
    format!("{name}{suffix}")
}

impl Member {
    pub fn joining(join: Join) -> Self {
        Self {
            instance_id: join.identity.instance_id,
            client_id: join.client_id,
            client_host: join.client_host,
            session_timeout_ms: join.session_timeout_ms,
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            protocols: join.protocols,
            assignment: Bytes::new(),
            is_new: true,
        }
    }

    /// This member after it has joined again.
    pub fn rejoining(&self, join: Join) -> Self {
        Self {
            instance_id: self.instance_id.clone(),
            assignment: self.assignment.clone(),
            is_new: self.is_new,
            ..Self::joining(join)
        }
    }

    /// A record has only the protocol that was chosen.
    pub fn restored(stored: StoredMember, protocol: &str) -> Self {
        Self {
            instance_id: stored.instance_id,
            client_id: stored.client_id,
            client_host: stored.client_host,
            session_timeout_ms: stored.session_timeout_ms,
            rebalance_timeout_ms: match stored.rebalance_timeout_ms {
                -1 => stored.session_timeout_ms,
                timeout_ms => timeout_ms,
            },
            protocols: vec![Protocol {
                name: protocol.into(),
                metadata: stored.subscription,
            }],
            assignment: stored.assignment,
            is_new: false,
        }
    }

    pub fn stored(&self, id: &str, protocol: &str) -> StoredMember {
        StoredMember {
            member_id: id.into(),
            instance_id: self.instance_id.clone(),
            client_id: self.client_id.clone(),
            client_host: self.client_host.clone(),
            rebalance_timeout_ms: self.rebalance_timeout_ms,
            session_timeout_ms: self.session_timeout_ms,
            subscription: self.metadata(protocol).cloned().unwrap_or_default(),
            assignment: self.assignment.clone(),
        }
    }

    pub fn identity(&self, id: &str) -> Identity {
        Identity {
            member_id: id.into(),
            instance_id: self.instance_id.clone(),
        }
    }

    /// An estimate of its memory, with its timers and the copies of its `id` in them.
    fn size_bytes(&self, id: &str) -> usize {
        let names_bytes = self.instance_id.as_ref().map_or(0, String::len) + self.client_id.len();
        let protocols_bytes = Protocol::size_bytes(&self.protocols);
        1024 + 5 * id.len() + 2 * names_bytes + protocols_bytes + self.assignment.len()
    }

    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        let found = self.protocols.iter().find(|own| own.name == protocol)?;
        Some(&found.metadata)
    }
}

impl Roster {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn id_of_instance(&self, instance_id: &str) -> Option<&String> {
        self.instances.get(instance_id)
    }

    pub fn leader(&self) -> Option<&str> {
        self.leader.as_deref()
    }

    pub fn is_leader(&self, id: &str) -> bool {
        self.leader() == Some(id)
    }

    pub fn verify(&self, identity: &Identity) -> Result<&Member, GroupError> {
        if let Some(instance_id) = &identity.instance_id {
            let owner = self.id_of_instance(instance_id);
            if *owner.ok_or(GroupError::UnknownMember)? != identity.member_id {
                return Err(GroupError::FencedInstance);
            }
        }
        self.get(&identity.member_id)
            .ok_or(GroupError::UnknownMember)
    }

    /// The longest that any member may take to join or to sync.
    pub fn rebalance_timeout_ms(&self) -> i32 {
        let timeouts = self.members.values().map(|it| it.rebalance_timeout_ms);
        timeouts.fold(0, i32::max)
    }

    pub fn all_support(&self, protocol: &str) -> bool {
        self.support.get(protocol).copied().unwrap_or(0) == self.len()
    }

    /// Each member votes for its favourite among those that all support. Of several with the most
    /// votes, the first by name wins.
    pub fn vote(&self) -> Option<&str> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for member in self.members.values() {
            let mut names = member.protocols.iter().map(|protocol| &*protocol.name);
            let favourite = names.find(|name| self.all_support(name))?;
            *votes.entry(favourite).or_default() += 1;
        }
        let (winner, _) = votes.into_iter().rev().max_by_key(|&(_, count)| count)?;
        Some(winner)
    }

    /// The vote as it would be with `member` in the place of `id`.
    pub fn vote_with(&self, id: &str, member: &Member) -> Option<String> {
        let mut changed = self.clone();
        changed.put(id, member.clone());
        changed.vote().map(String::from)
    }

    /// Adds or replaces a member. The first becomes the leader.
    pub fn put(&mut self, id: &str, member: Member) {
        self.take(id);
        for protocol in &member.protocols {
            *self.support.entry(protocol.name.clone()).or_default() += 1;
        }
        if let Some(instance_id) = &member.instance_id {
            self.instances.insert(instance_id.clone(), id.into());
        }
        self.size_bytes += member.size_bytes(id);
        self.members.insert(id.into(), member);
        self.leader.get_or_insert_with(|| id.into());
    }

    pub fn remove(&mut self, id: &str) {
        self.take(id);
        if self.is_leader(id) {
            self.leader = self.members.keys().next().cloned();
        }
    }

    /// Puts `member` in the place of `old_id`, as the leader if that was.
    pub fn replace(&mut self, old_id: &str, new_id: &str, member: Member) {
        self.take(old_id);
        self.put(new_id, member);
        if self.is_leader(old_id) {
            self.elect(new_id);
        }
    }

    /// Does nothing unless `id` is a member.
    pub fn elect(&mut self, id: &str) {
        if self.members.contains_key(id) {
            self.leader = Some(id.into());
        }
    }

    pub fn begin_generation(&mut self) {
        for member in self.members.values_mut() {
            self.size_bytes -= member.assignment.len();
            (member.is_new, member.assignment) = (false, Bytes::new());
        }
    }

    fn take(&mut self, id: &str) {
        let Some(member) = self.members.remove(id) else {
            return;
        };
        self.size_bytes -= member.size_bytes(id);
        if let Some(instance_id) = &member.instance_id {
            self.instances.remove(instance_id);
        }
        for Protocol { name, .. } in &member.protocols {
            match self.support.get_mut(name) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.support.remove(name)),
            }
        }
    }
}
