//! One member: what it has said of itself, what it holds, and its next step towards its target.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::assignor::Partitions;
use crate::coordinator::group::classic::Protocol;
use crate::types::PartitionId;

/// A group's epoch rises with every change that needs a new target. A member's is that of the last
/// target for which it has nothing left to give up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub i32);

impl Epoch {
    pub const JOINING: Self = Self(0);
    pub const LEAVING: Self = Self(-1);
    /// A static member has left, and its partitions wait for its return.
    pub const AWAY: Self = Self(-2);
    /// That of a new group, since a member that was told 0 would take it for a call to join.
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub profile: Rc<Profile>,
    pub holding: Rc<Holding>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub subscription: Rc<Subscription>,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<String>,
    /// Only a member that speaks the classic protocol has this.
    pub classic: Option<ClassicProfile>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subscription {
    pub names: BTreeSet<String>,
    /// A regular expression, or empty.
    pub pattern: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClassicProfile {
    pub session_timeout_ms: i32,
    /// The favourite first.
    pub protocols: Vec<Protocol>,
}

/// Each partition with the epoch in which the member got it.
pub type Held = BTreeMap<PartitionId, Epoch>;

#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub epoch: Epoch,
    /// What the member still believes if the last answer was lost.
    pub previous_epoch: Epoch,
    pub progress: Progress,
    pub assigned: Held,
    /// Nobody else gets these until the member reports that it has given them up.
    pub revoking: Held,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has the whole target of its epoch.
    Settled,
    Revoking,
    /// Others have yet to give up a part of its target.
    Waiting,
}

/// What a member's next step depends on.
pub struct Goal<'a> {
    pub epoch: Epoch,
    /// Without the topics that the member has unsubscribed from since the target was made.
    pub target: &'a Partitions,
    /// What the member says that it owns, if it says.
    pub owned: Option<&'a Partitions>,
    pub holder_count: &'a dyn Fn(&PartitionId) -> usize,
}

impl Profile {
    /// An estimate of a member's memory, without its subscription and its partitions.
    pub fn size_bytes(&self, id: &str) -> usize {
        let names = [&self.instance_id, &self.rack_id].into_iter().flatten();
        let names_bytes: usize = names.chain([&self.client_id]).map(String::len).sum();
        let protocols = self.classic.as_ref().map_or(&[][..], |it| &it.protocols);
        1024 + id.len() + 2 * names_bytes + Protocol::size_bytes(protocols)
    }
}

impl Default for Holding {
    fn default() -> Self {
        Self {
            epoch: Epoch::JOINING,
            previous_epoch: Epoch(-1),
            progress: Progress::Settled,
            assigned: Held::new(),
            revoking: Held::new(),
        }
    }
}

impl Holding {
    pub fn has_reached(&self, epoch: Epoch) -> bool {
        self.progress == Progress::Settled && self.epoch == epoch
    }

    /// Both what is assigned and what is being revoked.
    pub fn partitions(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub fn held_since(&self, partition: &PartitionId) -> Option<Epoch> {
        let since = self.assigned.get(partition);
        since.or_else(|| self.revoking.get(partition)).copied()
    }

    pub fn is_still_revoking(&self, owned: Option<&Partitions>) -> bool {
        self.progress == Progress::Revoking && may_own(owned, &self.revoking)
    }

    /// A member gives up all that it must before it gets anything, or a new epoch.
    pub fn step(&self, goal: &Goal<'_>) -> Self {
        let assigned = self.assigned.clone().into_iter();
        let (mut assigned, revoking): (Held, Held) =
            assigned.partition(|(partition, _)| goal.target.contains(partition));
        let (mut epoch, mut progress) = (self.epoch, Progress::Revoking);
        let must_revoke = !revoking.is_empty() && may_own(goal.owned, &revoking);
        if !must_revoke {
            (epoch, progress) = (goal.epoch, Progress::Settled);
            for partition in goal.target {
                let own_count = usize::from(self.revoking.contains_key(partition));
                if (goal.holder_count)(partition) == own_count {
                    assigned.insert(*partition, epoch);
                } else if !assigned.contains_key(partition) {
                    progress = Progress::Waiting;
                }
            }
        }
        Self {
            epoch,
            previous_epoch: self.epoch,
            progress,
            assigned,
            revoking: if must_revoke { revoking } else { Held::new() },
        }
    }

    /// Adds to a revocation that is under way.
    pub fn revoke_also(&self, is_unwanted: impl Fn(&PartitionId) -> bool) -> Self {
        let mut next = self.clone();
        let unwanted = next.assigned.extract_if(.., |it, _| is_unwanted(it));
        next.revoking.extend(unwanted);
        next
    }
}

fn may_own(owned: Option<&Partitions>, partitions: &Held) -> bool {
    owned.is_none_or(|owned| partitions.keys().any(|it| owned.contains(it)))
}
