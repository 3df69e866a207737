//! What a leader knows of its followers, as a state machine without I/O: how far the high watermark
//! may go, and who should be in the in-sync set.
//!
//! Only the metadata changes that set. From the moment that a change is proposed until the metadata
//! shows a later epoch of the partition, the high watermark waits for the replicas of both sets.

use crate::controller::InSyncChange;
use crate::metadata;
use crate::types::{Incarnation, NodeId, Offset, PartitionId};

/// A follower that falls this many reviews behind while it is joining no longer holds others up.
const JOINING_LAG_MAX: u32 = 2;

/// Lives for one leader epoch.
pub struct InSync {
    id: PartitionId,
    state: metadata::Partition,
    min_replicas: usize,
    /// Where the log ended when the epoch began. All that earlier leaders acknowledged is before it.
    epoch_start: Offset,
    followers: Vec<Progress>,
    proposal: Option<InSyncChange>,
}

struct Progress {
    id: NodeId,
    /// The process that is following now.
    incarnation: Option<Incarnation>,
    /// It has the leader's records before this, durably.
    synced: Offset,
    start: Offset,
    /// Where the leader's log ended at the last review at which it had reached its former goal.
    goal: Offset,
    /// The reviews since then. They are counted, and not timed, so that a leader which was itself
    /// stalled does not blame its followers.
    lag: u32,
    /// At the last review it was less than one review behind.
    kept_up: bool,
    /// It keeps up, so the high watermark waits for it, or it might never be quite there.
    is_joining: bool,
}

impl InSync {
    pub fn new(
        id: PartitionId,
        state: &metadata::Partition,
        min_replicas: usize,
        end: Offset,
    ) -> Self {
        let mut this = Self {
            id,
            state: metadata::Partition::default(),
            min_replicas: 0,
            epoch_start: end,
            followers: Vec::new(),
            proposal: None,
        };
        this.follow(state, min_replicas);
        this
    }

    /// `state` is of the same leader epoch.
    pub fn follow(&mut self, state: &metadata::Partition, min_replicas: usize) {
        (self.proposal).take_if(|proposal| proposal.partition_epoch != state.partition_epoch);
        self.followers.retain(|it| state.replicas.contains(&it.id));
        for &id in state.replicas.iter().filter(|&&id| id != state.leader) {
            match self.followers.iter_mut().find(|it| it.id == id) {
                Some(follower) => follower.is_joining &= !state.isr.contains(&id),
                None => self.followers.push(Progress::new(id, self.epoch_start)),
            }
        }
        // As in Kafka, a partition is never asked for more replicas than it has.
        self.min_replicas = min_replicas.min(state.lasting_replicas().len());
        self.state = state.clone();
    }

    pub fn epoch_start(&self) -> Offset {
        self.epoch_start
    }

    /// As the metadata last gave them.
    pub fn members(&self) -> &[NodeId] {
        &self.state.isr
    }

    pub fn has_followers(&self) -> bool {
        !self.followers.is_empty()
    }

    pub fn is_in_sync(&self, follower: NodeId) -> bool {
        self.awaited().any(|it| it.id == follower)
    }

    pub fn possible_successors(&self) -> impl Iterator<Item = NodeId> {
        let awaited = self.awaited().map(|follower| follower.id);
        awaited.chain(self.state.eligible.iter().copied())
    }

    /// How many replicas are in sync, and how many must be, if they are too few.
    pub fn shortage(&self) -> Option<(usize, usize)> {
        let in_sync = self.state.isr.len();
        (in_sync < self.min_replicas).then_some((in_sync, self.min_replicas))
    }

    /// The high watermark is the lesser of this and what the leader has synced, and never falls.
    pub fn commit_limit(&self) -> Offset {
        if self.shortage().is_some() || !self.state.eligible.is_empty() {
            return Offset::NONE;
        }
        least(self.awaited().map(|follower| follower.synced))
    }

    /// No follower, in sync or not, lacks a record before this.
    pub fn seen_by_all(&self) -> Offset {
        least(self.followers.iter().map(|follower| follower.synced))
    }

    /// No in-sync follower starts before this. One that is merely eligible may.
    pub fn common_start(&self) -> Offset {
        least(self.awaited().map(|follower| follower.start))
    }

    /// A process begins to follow, with a log that agrees with the leader's, which ends at `end`.
    /// False if that node has no replica.
    pub fn connect(&mut self, id: NodeId, incarnation: Incarnation, end: Offset) -> bool {
        let Some(follower) = self.follower(id) else {
            return false;
        };
        *follower = Progress {
            incarnation: Some(incarnation),
            lag: follower.lag,
            ..Progress::new(id, end)
        };
        true
    }

    pub fn disconnect(&mut self, id: NodeId) {
        if let Some(follower) = self.follower(id) {
            (follower.incarnation, follower.is_joining) = (None, false);
        }
    }

    /// The word of the process that has connected last.
    pub fn note_synced(&mut self, id: NodeId, synced: Offset, start: Offset) {
        if let Some(follower) = self.follower(id) {
            (follower.synced, follower.start) = (synced, start);
        }
    }

    /// Counts one review's time against the followers that are behind. The leader's log ends at `end`.
    pub fn tick(&mut self, end: Offset) {
        for follower in &mut self.followers {
            follower.kept_up =
                follower.synced >= follower.goal && follower.lag == 0 || follower.synced >= end;
            match follower.synced >= follower.goal {
                true => (follower.goal, follower.lag) = (end, 0),
                false => follower.lag = follower.lag.saturating_add(1),
            }
        }
    }

    /// The change to ask the controller for. It stays the same until the metadata has answered it.
    /// `is_live` says whether a process is the active broker with that id.
    pub fn review(
        &mut self,
        high_watermark: Offset,
        lag_max: u32,
        is_live: impl Fn(NodeId, Incarnation) -> bool,
    ) -> Option<&InSyncChange> {
        if self.proposal.is_some() {
            return self.proposal.as_ref();
        }
        let (mut joining, mut leaving) = (Vec::new(), Vec::new());
        for follower in &mut self.followers {
            let id = follower.id;
            if self.state.isr.contains(&id) {
                leaving.extend((follower.lag > lag_max).then_some(id));
                continue;
            }
            let incarnation = follower.incarnation.filter(|&it| is_live(id, it));
            let keeps_up = match follower.is_joining {
                true => follower.lag < JOINING_LAG_MAX,
                false => follower.kept_up && follower.synced >= self.epoch_start,
            };
            follower.is_joining = keeps_up && incarnation.is_some();
            if follower.is_joining && follower.synced >= high_watermark {
                joining.extend(incarnation.map(|incarnation| (id, incarnation)));
            }
        }
        let count = self.state.isr.len() + joining.len() - leaving.len();
        let keeps_eligible = count < self.min_replicas;
        let may_go_on = !keeps_eligible && !self.state.eligible.is_empty();
        if may_go_on || !joining.is_empty() || !leaving.is_empty() {
            let staying = self.state.isr.iter().filter(|id| !leaving.contains(id));
            self.proposal = Some(InSyncChange {
                partition: self.id,
                partition_epoch: self.state.partition_epoch,
                isr: (staying.copied().chain(joining.iter().map(|it| it.0))).collect(),
                joining,
                keeps_eligible,
            });
        }
        self.proposal.as_ref()
    }

    /// The followers that the high watermark waits for.
    fn awaited(&self) -> impl Iterator<Item = &Progress> {
        self.followers.iter().filter(|follower| {
            let proposed = self.proposal.as_ref().map_or(&[][..], |it| &it.isr);
            let id = &follower.id;
            follower.is_joining || self.state.isr.contains(id) || proposed.contains(id)
        })
    }

    fn follower(&mut self, id: NodeId) -> Option<&mut Progress> {
        self.followers.iter_mut().find(|it| it.id == id)
    }
}

impl Progress {
    fn new(id: NodeId, goal: Offset) -> Self {
        Self {
            id,
            incarnation: None,
            synced: Offset::NONE,
            start: Offset::NONE,
            goal,
            lag: 0,
            kept_up: false,
            is_joining: false,
        }
    }
}

fn least(offsets: impl Iterator<Item = Offset>) -> Offset {
    offsets.min().unwrap_or(Offset::MAX)
}
