//! What is stored of one consumer group, with the indexes that keep a heartbeat's cost its own.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::hash::Hasher;
use std::rc::Rc;

use imbl::OrdMap;
use siphasher::sip::SipHasher13;

use super::assignor::{Partitions, TopicSize};
use super::member::{Epoch, Holding, Member, Profile, Subscription};
use super::records::{Assigned, Change, GroupEpoch, Matches};
use crate::config::{Assignor, Config};
use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::{Commit, GroupError, NewOffset};
use crate::metadata::Image;
use crate::types::PartitionId;

/// What a partition takes in a target, and twice that in a holding and its index.
const PARTITION_BYTES: usize = 64;

/// A clone costs a few reference counts, which is what lets a command work on a draft.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConsumerGroup {
    pub(super) current: GroupEpoch,
    pub(super) assigned: Assigned,
    pub(super) members: OrdMap<Rc<str>, Member>,
    pub(super) targets: OrdMap<Rc<str>, Rc<Partitions>>,
    pub(super) matches: OrdMap<Rc<str>, Rc<Matches>>,
    /// The version of the metadata that the epoch is known to reflect. Only this is not stored.
    pub(super) examined: Option<u64>,
    /// The member id of each instance id.
    instances: OrdMap<String, Rc<str>>,
    /// Counts, and not owners, since a compacted log can give a partition to its next owner before
    /// it takes it from the last.
    holders: Counts<PartitionId>,
    /// Members with equal subscriptions share the one that is here.
    subscriptions: Counts<Rc<Subscription>>,
    /// Of the distinct subscriptions.
    names: Counts<String>,
    patterns: Counts<String>,
    assignors: Counts<String>,
    classic_protocols: Counts<String>,
    classic_count: usize,
    /// An estimate of the memory for all but the holdings.
    size_bytes: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct Counts<K: Ord + Clone>(OrdMap<K, usize>);

impl ConsumerGroup {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes + 2 * PARTITION_BYTES * self.holders.0.len()
    }

    /// By Kafka's name for it.
    pub fn state(&self) -> &'static str {
        match self.is_empty() {
            true => "Empty",
            false if self.current.epoch > self.assigned.epoch => "Assigning",
            false if self.is_settled() => "Stable",
            false => "Reconciling",
        }
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.names.of(topic) > 0 || self.matches.values().any(|it| it.names.contains(topic))
    }

    pub(super) fn is_settled(&self) -> bool {
        let mut members = self.members.values();
        members.all(|member| member.holding.has_reached(self.current.epoch))
    }

    pub(super) fn id_of_instance(&self, instance_id: &str) -> Option<&Rc<str>> {
        self.instances.get(instance_id)
    }

    /// The member that a request comes from, with its id.
    pub(super) fn verify(
        &self,
        member_id: &str,
        instance_id: Option<&str>,
    ) -> Result<(Rc<str>, Member), GroupError> {
        if let Some(instance_id) = instance_id {
            let owner = self.id_of_instance(instance_id);
            if **owner.ok_or(GroupError::UnknownMember)? != *member_id {
                return Err(GroupError::FencedInstance);
            }
        }
        let found = self.members.get_key_value(member_id);
        let (id, member) = found.ok_or(GroupError::UnknownMember)?;
        Ok((id.clone(), member.clone()))
    }

    pub(super) fn target(&self, member_id: &str) -> &Partitions {
        const NOTHING: &Partitions = &Partitions::new();
        self.targets.get(member_id).map_or(NOTHING, |it| it)
    }

    pub(super) fn holder_count(&self, partition: &PartitionId) -> usize {
        self.holders.of(partition)
    }

    pub(super) fn has_pattern(&self, pattern: &str) -> bool {
        self.patterns.of(pattern) > 0
    }

    pub(super) fn classic_count(&self) -> usize {
        self.classic_count
    }

    pub(super) fn all_classic_members_support(&self, protocol: &str) -> bool {
        self.classic_protocols.of(protocol) == self.classic_count
    }

    /// The one that most members ask for. Ties and silence go to the first that is configured.
    pub(super) fn assignor(&self, config: &Config) -> Assignor {
        let offered = config.group_consumer_assignors.iter().rev();
        let winner = offered.max_by_key(|assignor| self.assignors.of(assignor.name()));
        *winner.expect("at least one assignor is configured")
    }

    pub(super) fn subscriptions(&self) -> impl Iterator<Item = &Rc<Subscription>> {
        self.subscriptions.0.keys()
    }

    /// A name may come twice.
    pub(super) fn names_in<'a>(
        &'a self,
        subscription: &'a Subscription,
    ) -> impl Iterator<Item = &'a String> {
        let matches = self.matches.get(&*subscription.pattern);
        let matched = matches.into_iter().flat_map(|it| &it.names);
        subscription.names.iter().chain(matched)
    }

    pub(super) fn includes(&self, subscription: &Subscription, topic: &str) -> bool {
        let matches = self.matches.get(&*subscription.pattern);
        subscription.names.contains(topic) || matches.is_some_and(|it| it.names.contains(topic))
    }

    /// Those that exist, and that any member subscribes to.
    pub(super) fn topics(&self, image: &Image) -> BTreeSet<TopicSize> {
        let matched = self.matches.values().flat_map(|it| &it.names);
        let names = self.names.0.keys().chain(matched);
        let topics = names.filter_map(|name| image.topic_by_name(name));
        BTreeSet::from_iter(topics.map(|topic| TopicSize {
            id: topic.id,
            partition_count: image.source_of(topic).partitions.len(),
        }))
    }

    /// Changes when a subscribed topic comes, goes or grows. 0 if there are none.
    pub(super) fn topics_hash(&self, image: &Image) -> i64 {
        let hashes = self.topics(image).into_iter().map(|topic| {
            let mut hasher = SipHasher13::new();
            hasher.write(&topic.id.0);
            hasher.write(&(topic.partition_count as u64).to_be_bytes());
            hasher.finish() as i64
        });
        hashes.fold(0, i64::wrapping_add)
    }

    pub(super) fn replay(&mut self, change: Change) {
        match change {
            Change::Group(Some(current)) => self.current = current,
            Change::Group(None) => self.current = GroupEpoch::default(),
            Change::NoTopicSizes => {}
            Change::Assigned(assigned) => self.assigned = assigned.unwrap_or_default(),
            Change::Profile(id, Some(profile)) => self.put_profile(id, profile),
            Change::Profile(id, None) => self.remove(&id),
            Change::Target(id, target) => {
                let size_of = |it: &Rc<Partitions>| PARTITION_BYTES * it.len();
                put(&mut self.targets, id, target, &mut self.size_bytes, size_of);
            }
            Change::Holding(id, None) if !self.members.contains_key(&id) => {}
            Change::Holding(id, holding) => self.put_holding(id, holding.unwrap_or_default()),
            Change::Pattern(text, matches) => {
                let size_of = |it: &Rc<Matches>| names_bytes(&it.names);
                put(
                    &mut self.matches,
                    text,
                    matches,
                    &mut self.size_bytes,
                    size_of,
                );
            }
        }
    }

    fn put_profile(&mut self, id: Rc<str>, mut profile: Rc<Profile>) {
        let old = self.members.get(&id).cloned();
        if let Some(old) = &old {
            self.count(&id, &old.profile, -1);
        }
        if let Some((shared, _)) = self.subscriptions.0.get_key_value(&profile.subscription)
            && !Rc::ptr_eq(shared, &profile.subscription)
        {
            Rc::make_mut(&mut profile).subscription = shared.clone();
        }
        self.count(&id, &profile, 1);
        let holding = old.map(|old| old.holding).unwrap_or_default();
        self.members.insert(id, Member { profile, holding });
    }

    fn put_holding(&mut self, id: Rc<str>, holding: Rc<Holding>) {
        if !self.members.contains_key(&id) {
            self.put_profile(id.clone(), Rc::default());
        }
        let old = std::mem::replace(&mut self.members[&id].holding, holding.clone());
        for (from, to, step) in [(&old, &holding, -1), (&holding, &old, 1)] {
            let distinct = from.assigned.keys();
            let revoking = from.revoking.keys();
            let distinct = distinct.chain(revoking.filter(|it| !from.assigned.contains_key(it)));
            for partition in distinct.filter(|it| to.held_since(it).is_none()) {
                self.holders.add(partition, step);
            }
        }
    }

    fn remove(&mut self, id: &Rc<str>) {
        if let Some(member) = self.members.get(id).cloned() {
            self.put_holding(id.clone(), Rc::default());
            self.count(id, &member.profile, -1);
            self.members.remove(id);
        }
    }

    /// Enters a profile in the indexes with a `step` of 1, or takes it out with -1.
    fn count(&mut self, id: &Rc<str>, profile: &Profile, step: isize) {
        if let Some(instance_id) = &profile.instance_id {
            if step > 0 {
                self.instances.insert(instance_id.clone(), id.clone());
            } else if self.id_of_instance(instance_id) == Some(id) {
                self.instances.remove(instance_id);
            }
        }
        let subscription = &profile.subscription;
        let mut bytes = profile.size_bytes(id);
        if self.subscriptions.add(subscription, step) {
            bytes += 2 * (names_bytes(&subscription.names) + subscription.pattern.len());
            for name in &subscription.names {
                self.names.add(name, step);
            }
            if !subscription.pattern.is_empty() {
                self.patterns.add(&subscription.pattern, step);
            }
        }
        self.size_bytes = self.size_bytes.strict_add_signed(step * bytes as isize);
        if let Some(assignor) = &profile.assignor {
            self.assignors.add(assignor, step);
        }
        if let Some(classic) = &profile.classic {
            self.classic_count = self.classic_count.strict_add_signed(step);
            for protocol in &classic.protocols {
                self.classic_protocols.add(&protocol.name, step);
            }
        }
    }

    pub fn admit_commit(&self, commit: &Commit, is_transactional: bool) -> Result<(), GroupError> {
        let epoch = Epoch(commit.generation);
        // Producers before KIP-447 do not say whose offsets they commit.
        let is_anonymous = is_transactional && commit.identity == Identity::default();
        if (epoch.0 < 0 && self.is_empty()) || (epoch.0 == -1 && is_anonymous) {
            return Ok(());
        }
        let (_, member) = self.verify(&commit.identity.member_id, None)?;
        if commit.predates_epochs && member.profile.classic.is_none() {
            return Err(GroupError::CommitVersionTooOld);
        }
        // A commit can cross the heartbeat that raises the epoch. That does no harm to a partition
        // which the member has had all along.
        let has_had = |offset: &NewOffset| {
            let since = member.holding.held_since(&offset.partition);
            since.is_some_and(|since| since <= epoch)
        };
        let own = member.holding.epoch;
        match epoch == own || (epoch < own && commit.offsets.iter().all(has_had)) {
            true => Ok(()),
            false => Err(stale(&member)),
        }
    }

    /// For a fetch of offsets that names its sender.
    pub fn admit_fetch(&self, member_id: &str, epoch: i32) -> Result<(), GroupError> {
        let (_, member) = self.verify(member_id, None)?;
        match member.holding.epoch == Epoch(epoch) {
            true => Ok(()),
            false => Err(stale(&member)),
        }
    }
}

/// Sets or removes an entry, and keeps `total_bytes` in step.
fn put<T: Clone>(
    map: &mut OrdMap<Rc<str>, T>,
    key: Rc<str>,
    value: Option<T>,
    total_bytes: &mut usize,
    size_of: impl Fn(&T) -> usize,
) {
    *total_bytes += value.as_ref().map_or(0, &size_of);
    let old = match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    *total_bytes -= old.as_ref().map_or(0, size_of);
}

fn names_bytes(names: &BTreeSet<String>) -> usize {
    names.iter().map(|name| 48 + name.len()).sum()
}

fn stale(member: &Member) -> GroupError {
    match member.profile.classic {
        Some(_) => GroupError::IllegalGeneration,
        None => GroupError::StaleEpoch,
    }
}

impl<K: Ord + Clone> Default for Counts<K> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Ord + Clone> Counts<K> {
    fn of<Q: Ord + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    /// Returns whether the key has come or gone.
    fn add(&mut self, key: &K, step: isize) -> bool {
        let before = self.of(key);
        let after = before.strict_add_signed(step);
        match (before, after) {
            (_, 0) => drop(self.0.remove(key)),
            (0, _) => drop(self.0.insert(key.clone(), after)),
            _ => self.0[key] = after,
        }
        before == 0 || after == 0
    }
}
