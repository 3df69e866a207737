//! Which brokers hold the replicas of new partitions.

use fastrand::Rng;

use super::error::AssignmentFault;
use super::{TopicError, repeated};
use crate::metadata::{Image, Partition};
use crate::types::{LeaderEpoch, NodeId, PartitionIndex};

/// Goes round the brokers from a random one, so that small topics do not all land on the first.
pub fn spread(
    image: &Image,
    partitions: usize,
    replicas: i16,
    rng: &mut Rng,
) -> Result<Vec<Partition>, TopicError> {
    let ids = Vec::from_iter(image.brokers().map(|broker| broker.id));
    let (replica_count, brokers) = (usize::from(replicas.unsigned_abs()), ids.len());
    if replica_count > brokers {
        return Err(TopicError::TooFewBrokers { replicas, brokers });
    }
    let starting_at = |first| {
        let places = first..first + replica_count;
        new_partition(places.map(|place: usize| ids[place % brokers]).collect())
    };
    Ok((rng.usize(..brokers)..)
        .take(partitions)
        .map(starting_at)
        .collect())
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
        *place = Some(new_partition(replicas.clone()));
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
            .map_err(|fault| TopicError::Assignment(PartitionIndex(index), fault))?;
        Ok(new_partition(replicas.clone()))
    };
    assignments.iter().zip(first as i32..).map(place).collect()
}

fn check_replicas(image: &Image, replicas: &[NodeId], count: usize) -> Result<(), AssignmentFault> {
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

fn new_partition(replicas: Vec<NodeId>) -> Partition {
    Partition {
        leader: replicas[0],
        leader_epoch: LeaderEpoch(0),
        isr: replicas.clone(),
        replicas,
    }
}
