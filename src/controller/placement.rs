//! Which brokers hold the replicas of new partitions.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::election::Electorate;
use super::error::AssignmentFault;
use super::{TopicError, repeated};
use crate::metadata::{Broker, Image, Partition};
use crate::types::{NodeId, PartitionIndex};

/// Leaders go round the active brokers from a random one, so that small topics do not all land on the
/// first. A follower goes to an active broker if it can, then to the rack that the partition has least
/// of, then to the broker that has least of these partitions. A leader's second replicas take turns.
pub fn spread(
    image: &Image,
    partitions: usize,
    replicas: i16,
    rng: &mut Rng,
) -> Result<Vec<Partition>, TopicError> {
    let ring = alternating_racks(image);
    let (replica_count, brokers) = (usize::from(replicas.unsigned_abs()), ring.len());
    let leaders = Vec::from_iter((0..brokers).filter(|&place| ring[place].is_active()));
    if replica_count > brokers {
        return Err(TopicError::TooFewBrokers { replicas, brokers });
    } else if leaders.is_empty() {
        return Err(TopicError::NoLiveBroker);
    }
    let (first, mut followed) = (rng.usize(..leaders.len()), vec![0; brokers]);
    // So that a leader's partitions do not all fail over to the same broker.
    let mut successions = BTreeMap::<_, usize>::new();
    let place = |number: usize| {
        let leader = leaders[(first + number) % leaders.len()];
        let mut chosen = vec![leader];
        while chosen.len() < replica_count {
            let others = (1..brokers).map(|step| (leader + step) % brokers);
            let cost = |&place: &usize| {
                let same_rack = chosen
                    .iter()
                    .filter(|&&it| ring[it].rack == ring[place].rack);
                (
                    !ring[place].is_active(),
                    same_rack.count(),
                    (chosen.len() == 1).then(|| successions.get(&(leader, place))),
                    followed[place] / replica_count,
                )
            };
            let best = others.filter(|it| !chosen.contains(it)).min_by_key(cost);
            let best = best.expect("there are enough brokers");
            chosen.push(best);
            followed[best] += 1;
        }
        if let Some(&second) = chosen.get(1) {
            *successions.entry((leader, second)).or_default() += 1;
        }
        let replicas = Vec::from_iter(chosen.iter().map(|&place| ring[place].id));
        new_partition(image, replicas).expect("its leader is active")
    };
    Ok((0..partitions).map(place).collect())
}

/// Up to `count` active brokers that lack the partition, in racks that lack it if there are any.
pub fn further_replicas(
    electorate: &Electorate<'_>,
    partition: &Partition,
    count: usize,
) -> Vec<NodeId> {
    let mut replicas = partition.replicas.clone();
    for _ in 0..count {
        let others = electorate.active().filter(|id| !replicas.contains(id));
        let cost = |&id: &NodeId| {
            let rack = electorate.rack(id);
            let same_rack = replicas.iter().filter(|&&it| electorate.rack(it) == rack);
            (same_rack.count(), id < partition.replicas[0])
        };
        replicas.extend(others.min_by_key(cost));
    }
    replicas.split_off(partition.replicas.len())
}

/// The first broker of each rack, then the second of each, and so on.
fn alternating_racks(image: &Image) -> Vec<&Broker> {
    let mut counts = BTreeMap::new();
    let mut ranked = Vec::from_iter(image.brokers().map(|broker| {
        let count = counts.entry(&broker.rack).or_insert(0);
        *count += 1;
        (*count, &**broker)
    }));
    ranked.sort_by_key(|&(rank, broker)| (rank, &broker.rack));
    ranked.into_iter().map(|(_, broker)| broker).collect()
}

/// Checks a client's own assignment, whose partitions may come in any order.
pub fn as_assigned(
    image: &Image,
    assignments: &[(PartitionIndex, Vec<NodeId>)],
) -> Result<Vec<Partition>, TopicError> {
    let mut partitions = vec![None; assignments.len()];
    for (index, replicas) in assignments {
        let refuse = |fault| TopicError::Assignment(*index, fault);
        let place = usize::try_from(index.0)
            .ok()
            .and_then(|index| partitions.get_mut(index));
        let place = place.ok_or_else(|| refuse(AssignmentFault::OutOfPlace))?;
        if place.is_some() {
            return Err(refuse(AssignmentFault::Repeated));
        }
        check_replicas(image, replicas, assignments[0].1.len()).map_err(refuse)?;
        *place = Some(new_partition(image, replicas.clone()).map_err(refuse)?);
    }
    Ok(partitions.into_iter().flatten().collect())
}

/// Checks a client's own assignment for the partitions from `first` on, of a topic whose
/// partitions have `replica_count` replicas.
pub fn as_appended(
    image: &Image,
    first: usize,
    replica_count: usize,
    assignments: &[Vec<NodeId>],
) -> Result<Vec<Partition>, TopicError> {
    let place = |(replicas, index): (&Vec<NodeId>, i32)| {
        check_replicas(image, replicas, replica_count)
            .and_then(|()| new_partition(image, replicas.clone()))
            .map_err(|fault| TopicError::Assignment(PartitionIndex(index), fault))
    };
    assignments.iter().zip(first as i32..).map(place).collect()
}

pub fn check_replicas(
    image: &Image,
    replicas: &[NodeId],
    count: usize,
) -> Result<(), AssignmentFault> {
    if let Some(&unknown) = replicas.iter().find(|&&id| image.broker(id).is_none()) {
        return Err(AssignmentFault::UnknownBroker(unknown));
    }
    if let Some(&&twice) = repeated(replicas.iter()).first() {
        return Err(AssignmentFault::RepeatedBroker(twice));
    }
    match replicas.len() {
        0 => Err(AssignmentFault::Empty),
        length if length != count => Err(AssignmentFault::Uneven),
        _ => Ok(()),
    }
}

/// The replicas on brokers that are away join once they are back.
fn new_partition(image: &Image, replicas: Vec<NodeId>) -> Result<Partition, AssignmentFault> {
    let mut partition = Partition::on(replicas);
    (partition.isr).retain(|&id| image.broker(id).is_some_and(|broker| broker.is_active()));
    partition.leader = *partition.isr.first().ok_or(AssignmentFault::NoLiveBroker)?;
    Ok(partition)
}
