//! The operations on transactions, each taken to the shard that coordinates its transactional id.

mod admission;
mod markers;

use std::rc::Rc;

pub use self::admission::{admit_batches, admit_offsets};
pub use self::markers::write_markers;
use super::coordinators::{self, Coordinator, Coordinators, Host, Hosted};
use super::{Broker, Node};
use crate::coordinator::group::Groups;
use crate::coordinator::transaction::{
    Action, Command, Listed, PartitionSet, Reply, State, TransactionRefusal, Transactions,
};
use crate::coordinator::{Allowance, CoordinatorError, Machine};
use crate::runtime;

impl Hosted for Transactions {
    fn host(coordinators: &Coordinators) -> &Host<Self> {
        &coordinators.transactions
    }

    fn allowance(node: &Node) -> &Allowance {
        &node.transaction_memory
    }

    async fn serve(broker: Rc<Broker>, coordinator: Rc<Coordinator<Self>>) {
        markers::deliver_all(&broker, &coordinator).await;
    }
}

/// The first [`Action::Init`] creates the coordinators' topic.
pub async fn submit(broker: &Rc<Broker>, mut command: Command) -> Reply {
    command.validate(broker.config())?;
    let target = match command.action {
        Action::Init { .. } => {
            coordinators::locate_or_create::<Transactions>(broker, &command.id).await?
        }
        _ => coordinators::locate::<Transactions>(broker, &command.id)?
            .ok_or(TransactionRefusal::WrongProducerId)?,
    };
    let work = async move |coordinator: Rc<Coordinator<Transactions>>| loop {
        let attempt = command.clone();
        let reply = coordinator
            .decide_later(|transactions, turn, to| transactions.submit(turn, attempt, to))
            .await;
        if reply != Err(TransactionRefusal::NeedsProducerId) {
            return reply;
        }
        match Broker::current().new_producer_id().await {
            Ok(id) => command.spare_id = Some(id),
            Err(_) => return reply,
        }
    };
    coordinators::on_coordinator(broker, target, work).await
}

/// Where the offsets of `group` go, which is what a transaction that commits some must add.
pub async fn offsets_partition(
    broker: &Broker,
    group: &str,
) -> Result<PartitionSet, CoordinatorError> {
    coordinators::create_topic::<Groups>(broker).await?;
    let place = coordinators::place::<Groups>(broker, group);
    let (target, _) = place.ok_or(CoordinatorError::NoTopic(Groups::TOPIC))?;
    Ok(PartitionSet::from_iter([(
        Groups::TOPIC,
        target.partition.index,
    )]))
}

/// `None` for an id that is unknown, or has expired.
pub async fn describe(broker: &Rc<Broker>, id: String) -> Result<Option<State>, CoordinatorError> {
    let Some(target) = coordinators::locate::<Transactions>(broker, &id)? else {
        return Ok(None);
    };
    let work = |coordinator: Rc<Coordinator<Transactions>>| async move {
        let command = coordinator.decide(|transactions, _| Ok(transactions.describe(&id)));
        command.await
    };
    coordinators::on_coordinator(broker, target, work).await
}

/// The ids that this broker coordinates and that are `wanted`, in no particular order.
pub async fn list(
    broker: &Broker,
    wanted: impl Fn(&Listed) -> bool + Clone + Send + 'static,
) -> Result<Vec<Listed>, CoordinatorError> {
    let list_shard = |owner: Rc<Broker>| async move {
        let mut found = Vec::new();
        for coordinator in owner.coordinators.transactions.all() {
            match list_one(&coordinator, &wanted, &mut found).await {
                Err(error) if !error.has_moved() => return Err(error),
                _ => {}
            }
        }
        Ok(found)
    };
    let by_shard = broker.node.on_all_shards(list_shard).await;
    let by_shard: Result<Vec<Vec<Listed>>, CoordinatorError> = by_shard.into_iter().collect();
    Ok(by_shard?.into_iter().flatten().collect())
}

async fn list_one(
    coordinator: &Coordinator<Transactions>,
    wanted: impl Fn(&Listed) -> bool,
    found: &mut Vec<Listed>,
) -> Result<(), CoordinatorError> {
    let mut last = String::new();
    loop {
        let step = coordinator
            .decide(|transactions, _| Ok::<_, CoordinatorError>(transactions.list_after(&last)))
            .await?;
        match step.last() {
            Some(listed) => last = listed.id.clone(),
            None => return Ok(()),
        }
        for listed in step {
            found.extend(Some(listed).filter(&wanted));
            runtime::yield_if_needed().await;
        }
    }
}
