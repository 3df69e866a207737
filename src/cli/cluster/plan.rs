//! Decides where replicas should be. It knows nothing of topics, sizes or requests.
//!
//! Racks come first: no step puts a partition on fewer racks than it could have. Then come even
//! numbers of replicas, with as few copies as that takes. Last come even numbers of preferred leaders,
//! which need only another order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::types::NodeId;

/// The brokers that may be given replicas, and their racks.
pub type Racks = BTreeMap<NodeId, Option<String>>;

/// Each partition's replicas, with its preferred leader first.
pub type Assignment = Vec<Vec<NodeId>>;

/// The partition at this place needs more brokers than there are.
#[derive(Debug, PartialEq)]
pub struct TooFewBrokers(pub usize);

struct Plan<'a> {
    racks: &'a Racks,
    replicas: Assignment,
    /// The places of each broker's partitions, shuffled, so that no topic moves as a whole.
    held: BTreeMap<NodeId, BTreeSet<(u32, usize)>>,
}

/// Evens out replicas and leaders, and replaces the replicas on brokers that are not in `racks`.
pub fn rebalance(racks: &Racks, present: &Assignment) -> Result<Assignment, TooFewBrokers> {
    let mut plan = Plan::new(racks, present);
    plan.replace_all(|id| !racks.contains_key(&id))?;
    (0..present.len()).for_each(|place| plan.spread_over_racks(place));
    while let Some((place, from, to)) = plan.next_evening_move() {
        plan.replace(place, from, to);
    }
    plan.balance_leaders(|_, _| true);
    Ok(plan.replicas)
}

/// Replaces the replicas on `leaving`, which are not in `racks`, and no others.
pub fn drain(
    racks: &Racks,
    present: &Assignment,
    leaving: &[NodeId],
) -> Result<Assignment, TooFewBrokers> {
    let mut plan = Plan::new(racks, present);
    plan.replace_all(|id| leaving.contains(&id))?;
    plan.balance_leaders(|place, replicas| replicas != present[place]);
    Ok(plan.replicas)
}

/// Gives the partitions at `places` this many replicas. `is_whole` says which are best kept.
pub fn resize(
    racks: &Racks,
    present: &Assignment,
    places: &[usize],
    count: usize,
    is_whole: impl Fn(usize, NodeId) -> bool,
) -> Result<Assignment, TooFewBrokers> {
    let mut plan = Plan::new(racks, present);
    for &place in places {
        while plan.replicas[place].len() < count {
            let id = plan.best_newcomer(place, NodeId::NONE)?;
            plan.replicas[place].push(id);
            plan.held.entry(id).or_default().insert(shuffled(place));
        }
        while plan.replicas[place].len() > count {
            let spareness = |&id: &NodeId| {
                (
                    !is_whole(place, id),
                    plan.rack_mates(place, id, id),
                    plan.load(id),
                )
            };
            let spare = plan.replicas[place].iter().copied().max_by_key(spareness);
            let spare = spare.expect("there are too many");
            plan.replicas[place].retain(|&id| id != spare);
            plan.held.entry(spare).or_default().remove(&shuffled(place));
        }
    }
    plan.balance_leaders(|place, replicas| replicas != present[place]);
    Ok(plan.replicas)
}

/// A key that orders places as if at random, and the same way each time.
fn shuffled(place: usize) -> (u32, usize) {
    ((place as u32).wrapping_mul(0x9e37_79b9), place)
}

impl<'a> Plan<'a> {
    fn new(racks: &'a Racks, present: &Assignment) -> Self {
        let mut held = BTreeMap::from_iter(racks.keys().map(|&id| (id, BTreeSet::new())));
        for (place, replicas) in present.iter().enumerate() {
            for &id in replicas {
                held.entry(id).or_default().insert(shuffled(place));
            }
        }
        Self {
            racks,
            replicas: present.clone(),
            held,
        }
    }

    fn load(&self, id: NodeId) -> usize {
        self.held[&id].len()
    }

    /// How many of the partition's replicas, apart from `without`, are on the rack of `id`.
    fn rack_mates(&self, place: usize, id: NodeId, without: NodeId) -> usize {
        let rack = |id| self.racks.get(&id).and_then(Option::as_ref);
        let others = self.replicas[place].iter().filter(|&&it| it != without);
        (others.filter(|&&it| rack(it).is_some() && rack(it) == rack(id))).count()
    }

    fn best_newcomer(&self, place: usize, replaced: NodeId) -> Result<NodeId, TooFewBrokers> {
        let free = (self.racks.keys().copied()).filter(|id| !self.replicas[place].contains(id));
        let best = free.min_by_key(|&id| (self.rack_mates(place, id, replaced), self.load(id)));
        best.ok_or(TooFewBrokers(place))
    }

    fn replace(&mut self, place: usize, from: NodeId, to: NodeId) {
        let replicas = self.replicas[place].iter_mut();
        replicas.filter(|id| **id == from).for_each(|id| *id = to);
        self.held.entry(from).or_default().remove(&shuffled(place));
        self.held.entry(to).or_default().insert(shuffled(place));
    }

    fn replace_all(&mut self, must_go: impl Fn(NodeId) -> bool) -> Result<(), TooFewBrokers> {
        for place in 0..self.replicas.len() {
            while let Some(&from) = self.replicas[place].iter().find(|&&id| must_go(id)) {
                self.replace(place, from, self.best_newcomer(place, from)?);
            }
        }
        Ok(())
    }

    fn spread_over_racks(&mut self, place: usize) {
        loop {
            let crowding = |id| self.rack_mates(place, id, id);
            let replicas = self.replicas[place].iter().copied();
            let from = replicas.max_by_key(|&id| (crowding(id), self.load(id)));
            let from = from.expect("a partition has a replica");
            match self.best_newcomer(place, from) {
                Ok(to) if self.rack_mates(place, to, from) < crowding(from) => {
                    self.replace(place, from, to);
                }
                _ => return,
            }
        }
    }

    /// From the fullest broker to the emptiest, so that no replica has to move twice.
    fn next_evening_move(&self) -> Option<(usize, NodeId, NodeId)> {
        let mut brokers = Vec::from_iter(self.racks.keys().copied());
        brokers.sort_by_key(|&id| self.load(id));
        for &from in brokers.iter().rev() {
            for &to in brokers
                .iter()
                .filter(|&&to| self.load(to) + 1 < self.load(from))
            {
                let may_move = |&place: &usize| {
                    !self.replicas[place].contains(&to)
                        && self.rack_mates(place, to, from) <= self.rack_mates(place, from, from)
                };
                if let Some(place) = self.held[&from].iter().map(|it| it.1).find(may_move) {
                    return Some((place, from, to));
                }
            }
        }
        None
    }

    fn balance_leaders(&mut self, may_reorder: impl Fn(usize, &[NodeId]) -> bool) {
        let mut leaders = Leaders::default();
        for (place, replicas) in self.replicas.iter().enumerate() {
            *leaders.counts.entry(replicas[0]).or_default() += 1;
            if may_reorder(place, replicas) {
                leaders.offer(place, replicas, self.racks);
            }
        }
        while let Some(chain) = leaders.next_chain() {
            for (place, to) in chain {
                let replicas = &mut self.replicas[place];
                leaders.withdraw(place, replicas);
                *leaders.counts.entry(replicas[0]).or_default() -= 1;
                *leaders.counts.entry(to).or_default() += 1;
                replicas.sort_by_key(|&id| id != to);
                leaders.offer(place, replicas, self.racks);
            }
        }
    }
}

#[derive(Default)]
struct Leaders {
    counts: BTreeMap<NodeId, usize>,
    /// The partitions that one broker leads, and that another could.
    offers: BTreeMap<NodeId, BTreeMap<NodeId, BTreeSet<(u32, usize)>>>,
}

impl Leaders {
    fn offer(&mut self, place: usize, replicas: &[NodeId], racks: &Racks) {
        let offers = self.offers.entry(replicas[0]).or_default();
        for &id in replicas[1..].iter().filter(|id| racks.contains_key(id)) {
            offers.entry(id).or_default().insert(shuffled(place));
        }
    }

    fn withdraw(&mut self, place: usize, replicas: &[NodeId]) {
        for places in self.offers.entry(replicas[0]).or_default().values_mut() {
            places.remove(&shuffled(place));
        }
    }

    /// Handovers, each to the broker that makes the next, from a broker to one that leads at least
    /// two fewer. Those two need not share a partition.
    fn next_chain(&self) -> Option<Vec<(usize, NodeId)>> {
        let count = |id: NodeId| self.counts.get(&id).copied().unwrap_or(0);
        let mut givers = Vec::from_iter(self.offers.keys().copied());
        givers.sort_by_key(|&id| Reverse(count(id)));
        givers.into_iter().find_map(|giver| {
            let mut seen = BTreeSet::from([giver]);
            let mut reached = VecDeque::from([(giver, Vec::new())]);
            while let Some((last, chain)) = reached.pop_front() {
                if count(last) + 1 < count(giver) {
                    return Some(chain);
                }
                for (&next, places) in self.offers.get(&last).into_iter().flatten() {
                    if let Some(&(_, place)) = places.first().filter(|_| !seen.contains(&next)) {
                        seen.insert(next);
                        reached.push_back((next, [&chain[..], &[(place, next)]].concat()));
                    }
                }
            }
            None
        })
    }
}
