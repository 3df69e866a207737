//! Lets a write into a transaction only if its coordinator will send the partition a marker, since
//! it would otherwise hold up `read_committed` readers for ever (KIP-890).
//!
//! The partition gives a guard, the coordinator adds the partition or confirms that the client has,
//! and the append shows the guard, which a marker in between would have voided. Once the
//! transaction is open in a partition, the coordinator is not asked again.

use std::rc::Rc;
use std::time::Duration;

use crate::broker::produce::GuardedBatch;
use crate::broker::route::{self, Owned, Routed};
use crate::broker::{Broker, coordinators};
use crate::coordinator::group::Groups;
use crate::coordinator::transaction::{
    Action, Command, PartitionSet, Producer, TransactionRefusal, Transactions,
};
use crate::coordinator::{Admitted, CoordinatorError};
use crate::partition::{Claim, EpochRule, Guard, PartitionError, TransactionError};
use crate::record::ValidBatch;
use crate::runtime::time;
use crate::types::{PartitionId, Sequence};

/// For a coordinator on another broker. Well below the request timeouts of clients.
const REMOTE_PATIENCE: Duration = Duration::from_secs(10);

type Admission = Result<Option<Guard>, TransactionRefusal>;

/// Gives the batches, ready to be appended, and for each why the coordinator turned it away, if it
/// did. Those that are not transactional pass.
pub async fn admit_batches(
    broker: &Rc<Broker>,
    id: String,
    rule: EpochRule,
    batches: Vec<Routed<ValidBatch>>,
) -> (Vec<Routed<GuardedBatch>>, Vec<Option<TransactionRefusal>>) {
    let claims = (batches.iter().flatten())
        .filter(|(_, batch)| batch.header().is_transactional())
        .map(|(target, batch)| (*target, Claim::of(batch.header(), rule)));
    let mut admissions = admit(broker, id, claims.collect()).await.into_iter();
    let guard = |routed: Routed<ValidBatch>| {
        let (target, batch) = match routed {
            Ok(routed) if routed.1.header().is_transactional() => routed,
            other => return (other.map(|(target, batch)| (target, batch.into())), None),
        };
        match admissions.next().expect("each claim has an answer") {
            Ok(guard) => (Ok((target, GuardedBatch { batch, guard })), None),
            Err(TransactionRefusal::Partition(error)) => (Err(error), None),
            Err(refusal) => (Err(TransactionError::NotOngoing.into()), Some(refusal)),
        }
    };
    batches.into_iter().map(guard).unzip()
}

/// Gives permission to write offsets of `group` in the producer's transaction.
pub async fn admit_offsets(
    broker: &Rc<Broker>,
    id: String,
    producer: Producer,
    rule: EpochRule,
    group: &str,
) -> Result<Admitted, TransactionRefusal> {
    let target = coordinators::locate_or_create::<Groups>(broker, group).await?;
    let claim = Claim {
        producer: producer.id,
        epoch: producer.epoch,
        sequence: Sequence(0),
        rule,
    };
    let guard = match admit(broker, id, vec![(target, claim)]).await.remove(0) {
        Err(TransactionRefusal::Partition(PartitionError::NotLeader)) => {
            return Err(CoordinatorError::NotCoordinator.into());
        }
        admission => admission?,
    };
    Ok(Admitted {
        producer: producer.id,
        epoch: producer.epoch,
        guard,
    })
}

/// The claims have one rule, and must be of one producer.
async fn admit(
    broker: &Rc<Broker>,
    id: String,
    claims: Vec<(route::Target, Claim)>,
) -> Vec<Admission> {
    let producer_of = |claim: &Claim| Producer {
        id: claim.producer,
        epoch: claim.epoch,
    };
    let Some(&(_, first)) = claims.first() else {
        return Vec::new();
    };
    let producer = producer_of(&first);
    if (claims.iter()).any(|(_, claim)| producer_of(claim) != producer) {
        return vec![Err(TransactionRefusal::WrongProducerId); claims.len()];
    }
    let take_guards = |_, claims: Vec<Owned<Claim>>| {
        let take = |part: Owned<Claim>| part.and_then(|(to, claim)| to.verification(claim));
        std::future::ready(claims.into_iter().map(take).collect())
    };
    let routed = claims.iter().copied().map(Ok).collect();
    let guards = route::scatter(broker, routed, take_guards).await;

    let topics = broker.topics();
    let name_of = |partition: PartitionId| {
        let topic = topics.image().topic_by_id(partition.topic);
        Some((topic?.name.as_str(), partition.index))
    };
    let parts = || claims.iter().map(|(to, _)| to.partition).zip(&guards);
    let unconfirmed = parts().filter(|(_, guard)| matches!(guard, Ok(Some(_))));
    let unconfirmed = unconfirmed.filter_map(|(partition, _)| name_of(partition));
    let missing = confirm(broker, id, producer, first.rule, unconfirmed.collect()).await;
    let judge = |(partition, guard): (PartitionId, &Result<Option<Guard>, PartitionError>)| {
        let Some(guard) = guard.clone().map_err(TransactionRefusal::Partition)? else {
            return Ok(None);
        };
        let unknown = TransactionRefusal::Partition(PartitionError::Unknown);
        let (topic, index) = name_of(partition).ok_or(unknown)?;
        match missing
            .as_ref()
            .map_err(Clone::clone)?
            .contains(topic, index)
        {
            true => Err(TransactionRefusal::NotAdded),
            false => Ok(Some(guard)),
        }
    };
    parts().map(judge).collect()
}

/// Has the coordinator add `partitions` to the transaction, or verify that an old client has. Gives
/// those that are not in it; that the others are is committed.
async fn confirm(
    broker: &Rc<Broker>,
    id: String,
    producer: Producer,
    rule: EpochRule,
    partitions: PartitionSet,
) -> Result<PartitionSet, TransactionRefusal> {
    if partitions.is_empty() {
        return Ok(partitions);
    }
    let leader = coordinators::place::<Transactions>(broker, &id).map(|(_, leader)| leader);
    if let Some(leader) = leader.filter(|&it| it != broker.config().node_id && !id.is_empty()) {
        let unavailable = |cause: &str| CoordinatorError::Unavailable(cause.into());
        let remote = (broker.peer(leader)).ok_or_else(|| unavailable("no broker leads it"))?;
        let answer = remote.confirm(id, producer, rule, &partitions);
        let answer = time::timeout(REMOTE_PATIENCE, answer).await;
        return answer.ok_or_else(|| unavailable("it did not answer in time"))?;
    }
    let action = match rule {
        EpochRule::Kept => Action::Verify {
            producer,
            partitions,
        },
        EpochRule::Bumped => Action::Add {
            producer,
            partitions,
            rule,
        },
    };
    Ok(super::submit(broker, Command::new(id, action))
        .await?
        .missing)
}
