//! Moves replicas between brokers. The new ones are added first, and the old ones go only once all of
//! those are in sync.

use super::edits::Edits;
use super::election::Electorate;
use super::{Command, Context, Decision, Refusal, placement};
use crate::config::Config;
use crate::metadata::{Image, Partition, Topic};
use crate::protocol::{ErrorCode, message};
use crate::types::{NodeId, PartitionId};

message! {
    pub struct Reassign {
        /// The replicas that each partition is to have, or `None` to call its move off.
        targets: Vec<(PartitionId, Option<Vec<NodeId>>)>,
        may_change_replica_count: bool,
    }
}

impl Command for Reassign {
    type Reply = Vec<Result<(), Refusal>>;

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<Self::Reply> {
        let (electorate, mut edits) = (Electorate::new(image, config), Edits::new(image));
        let each = |(id, target): &(PartitionId, Option<Vec<NodeId>>)| {
            let change = |topic: &Topic, partition: &mut Partition| {
                match target {
                    Some(target) => {
                        self.check(image, partition, target)?;
                        aim_at(partition, target.clone());
                    }
                    None => call_off(partition)?,
                }
                electorate.settle(topic, partition);
                Ok(())
            };
            edits.edit_or_refuse(*id, change)
        };
        let reply = self.targets.iter().map(each).collect();
        let records = edits.into_records();
        Decision { records, reply }
    }
}

impl Reassign {
    fn check(&self, image: &Image, partition: &Partition, to: &[NodeId]) -> Result<(), Refusal> {
        placement::check_replicas(image, to, to.len()).map_err(|fault| {
            let cause = format!("the assignment {fault}");
            Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, cause)
        })?;
        let (present, wanted) = (partition.lasting_replicas().len(), to.len());
        if present != wanted && !self.may_change_replica_count {
            let cause = format!("the partition has {present} replicas, and this gives it {wanted}");
            return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, cause));
        }
        Ok(())
    }
}

/// An internal topic may be created before all brokers are there, and gains replicas as they come.
/// A move that only adds replicas is extended, since brokers often join together.
pub fn widen_internal(
    config: &Config,
    electorate: &Electorate<'_>,
    topic: &Topic,
    partition: &mut Partition,
) {
    if !topic.name.is_internal() {
        return;
    }
    let staying = match partition.target.len() {
        0 => &partition.replicas,
        count if count == partition.replicas.len() => &partition.target,
        _ => return,
    };
    let missing =
        (config.internal_replicas(topic.name.as_str())).saturating_sub(partition.replicas.len());
    let added = placement::further_replicas(electorate, partition, missing);
    if !added.is_empty() {
        let target = [staying.clone(), added].concat();
        aim_at(partition, target);
    }
}

/// What an earlier move has added stays for now: it may be all that is in sync.
fn aim_at(partition: &mut Partition, target: Vec<NodeId>) {
    let is_idle = |id: &NodeId| !target.contains(id) && partition.candidates().all(|it| it != *id);
    let idle = Vec::from_iter(partition.adding.iter().copied().filter(is_idle));
    partition.replicas.retain(|id| !idle.contains(id));
    partition.adding.retain(|id| !idle.contains(id));
    for &id in &target {
        if !partition.replicas.contains(&id) {
            partition.replicas.push(id);
            partition.adding.push(id);
        }
    }
    partition.target = target;
}

fn call_off(partition: &mut Partition) -> Result<(), Refusal> {
    if partition.target.is_empty() {
        let cause = "the partition is not being moved";
        return Err(Refusal::new(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS, cause));
    }
    let is_former = |id: &NodeId| !partition.adding.contains(id);
    if partition.candidates().next().is_some() && !partition.candidates().any(|id| is_former(&id)) {
        let cause = "only the new replicas hold all records, so they cannot be given up";
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, cause));
    }
    let former = partition
        .replicas
        .iter()
        .copied()
        .filter(is_former)
        .collect();
    (partition.target, partition.adding) = (Vec::new(), Vec::new());
    partition.keep_only(former);
    Ok(())
}
