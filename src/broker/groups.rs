//! The operations on groups, each taken to the shard that coordinates its group.
//!
//! The first search for a coordinator, commit or join creates the offsets topic. Until then there
//! are no groups.

use std::collections::HashSet;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::join_all;

use super::coordinators::{self, Coordinator, Coordinators, Host, Hosted};
use super::route::Target;
use super::{Broker, Node};
use crate::coordinator::group::classic::{Identity, Join, Joined, Sync, Synced};
use crate::coordinator::group::{Commit, Description, Fetch, FetchedOffsets, Filter};
use crate::coordinator::group::{GroupError, Groups, Outcomes, Summary};
use crate::coordinator::{Admitted, Allowance, CoordinatorError, Turn};
use crate::runtime::{self, Task};
use crate::types::PartitionId;

type Result<T> = std::result::Result<T, GroupError>;

impl Hosted for Groups {
    fn host(coordinators: &Coordinators) -> &Host<Self> {
        &coordinators.groups
    }

    fn allowance(node: &Node) -> &Allowance {
        &node.group_memory
    }
}

/// Answered when the rebalance is over, if it takes one.
pub async fn join(broker: &Rc<Broker>, group: String, join: Join) -> Result<Joined> {
    let target = coordinators::locate_or_create::<Groups>(broker, named(&group)?).await?;
    let work = |coordinator: Rc<Coordinator<Groups>>| async move {
        let command =
            coordinator.decide_later(|it, turn, reply| it.join(turn, &group, join, reply));
        command.await
    };
    coordinators::on_coordinator(broker, target, work).await
}

/// Answered when the leader's assignment is durable.
pub async fn sync(broker: &Rc<Broker>, group: String, sync: Sync) -> Result<Synced> {
    let target = locate(broker, named(&group)?)?.ok_or(GroupError::UnknownMember)?;
    let work = |coordinator: Rc<Coordinator<Groups>>| async move {
        let command =
            coordinator.decide_later(|it, turn, reply| it.sync(turn, &group, sync, reply));
        command.await
    };
    coordinators::on_coordinator(broker, target, work).await
}

pub async fn heartbeat(
    broker: &Rc<Broker>,
    group: String,
    identity: Identity,
    generation: i32,
) -> Result<()> {
    let target = locate(broker, named(&group)?)?.ok_or(GroupError::UnknownMember)?;
    decide(broker, target, move |groups, turn| {
        groups.heartbeat(turn, &group, &identity, generation)
    })
    .await
}

pub async fn leave(broker: &Rc<Broker>, group: String, leaving: Vec<Identity>) -> Result<Outcomes> {
    let target = locate(broker, named(&group)?)?.ok_or(GroupError::UnknownMember)?;
    decide(broker, target, move |groups, turn| {
        groups.leave(turn, &group, &leaving)
    })
    .await
}

/// Returns once the commit has its place in the log, so that a later one cannot overtake it but can
/// share its sync. The task ends when it is durable.
pub async fn commit_offsets(broker: &Rc<Broker>, commit: Commit) -> Task<Result<Outcomes>> {
    let (undecided, decided) = oneshot::channel::<()>();
    let broker = broker.clone();
    let durable = runtime::spawn(async move {
        let target = coordinators::locate_or_create::<Groups>(&broker, &commit.group).await?;
        let command = |groups: &mut Groups, turn: &mut Turn<'_>| {
            drop(undecided);
            groups.commit(turn, commit)
        };
        decide(&broker, target, command).await
    });
    let _cancelled = decided.await;
    durable
}

/// The offsets count only once the transaction commits.
pub async fn commit_offsets_within(
    broker: &Rc<Broker>,
    commit: Commit,
    transaction: Admitted,
) -> Result<Outcomes> {
    let target = coordinators::locate_or_create::<Groups>(broker, &commit.group).await?;
    let command = decide(broker, target, move |groups, turn| {
        let (records, outcomes) = groups.accept_transactional(turn, commit)?;
        turn.write_within(groups, records, Some(transaction))?;
        Ok(outcomes)
    });
    command.await
}

pub async fn fetch_offsets(broker: &Rc<Broker>, fetch: Fetch) -> Result<FetchedOffsets> {
    match locate(broker, &fetch.group)? {
        Some(target) => decide(broker, target, move |it, turn| it.fetch(turn, &fetch)).await,
        None => Ok(FetchedOffsets::new()),
    }
}

pub async fn delete_offsets(
    broker: &Rc<Broker>,
    group: String,
    partitions: Vec<PartitionId>,
) -> Result<Outcomes> {
    let target = locate(broker, named(&group)?)?.ok_or(GroupError::UnknownGroup)?;
    decide(broker, target, move |groups, turn| {
        groups.delete_offsets(turn, &group, &partitions)
    })
    .await
}

pub async fn delete(broker: &Rc<Broker>, group: String) -> Result<()> {
    let target = locate(broker, &group)?.ok_or(GroupError::UnknownGroup)?;
    decide(broker, target, move |it, turn| it.delete(turn, &group)).await
}

pub async fn describe_classic(broker: &Rc<Broker>, group: String) -> Result<Description> {
    let target = locate(broker, &group)?.ok_or(GroupError::UnknownGroup)?;
    decide(broker, target, move |it, _| it.describe_classic(&group)).await
}

/// Runs a command that may create its group.
pub async fn act<T: Send + 'static>(
    broker: &Rc<Broker>,
    group: &str,
    command: impl FnOnce(&mut Groups, &mut Turn<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let target = coordinators::locate_or_create::<Groups>(broker, group).await?;
    decide(broker, target, command).await
}

/// Asks about a group that must exist.
pub async fn inspect<T: Send + 'static>(
    broker: &Rc<Broker>,
    group: String,
    question: fn(&Groups, &Turn<'_>, &str) -> Result<T>,
) -> Result<T> {
    let target = locate(broker, named(&group)?)?.ok_or(GroupError::UnknownGroup)?;
    decide(broker, target, move |it, turn| question(it, turn, &group)).await
}

/// The groups that this broker coordinates, in the order of their ids.
pub async fn list(broker: &Broker, filter: Filter) -> Result<Vec<Summary>> {
    let of_shard = async move |shard: Rc<Broker>| {
        let mut found = Vec::new();
        for coordinator in shard.coordinators.groups.all() {
            match list_of(&coordinator, &filter).await {
                Ok(groups) => found.extend(groups),
                Err(error) if error.has_moved() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    };
    let mut groups = Vec::new();
    for found in broker.node.on_all_shards(of_shard).await {
        groups.extend(found?);
    }
    groups.sort_by(|one, other| one.id.cmp(&other.id));
    Ok(groups)
}

async fn list_of(
    coordinator: &Coordinator<Groups>,
    filter: &Filter,
) -> std::result::Result<Vec<Summary>, CoordinatorError> {
    let (mut found, mut next) = (Vec::new(), Some(Rc::from("")));
    while let Some(first) = next {
        let step = coordinator.decide(|it, _| Ok::<_, CoordinatorError>(it.list(filter, &first)));
        let groups;
        (groups, next) = step.await?;
        found.extend(groups);
        runtime::yield_if_needed().await;
    }
    Ok(found)
}

/// Runs `operation` for each of `groups` once, however often it is named, and a few at a time.
pub async fn for_each<T>(
    mut groups: Vec<String>,
    operation: impl AsyncFn(String) -> T,
) -> Vec<(String, T)> {
    const AT_ONCE: usize = 64;
    let mut seen = HashSet::new();
    groups.retain(|group| seen.insert(group.clone()));
    let mut results = Vec::with_capacity(groups.len());
    for some in groups.chunks(AT_ONCE) {
        results.extend(join_all(some.iter().map(|group| operation(group.clone()))).await);
        runtime::yield_if_needed().await;
    }
    groups.into_iter().zip(results).collect()
}

/// The number of groups that this shard has loaded, and of their members.
pub(super) fn census(broker: &Broker) -> (usize, usize) {
    let coordinators = broker.coordinators.groups.all();
    let counts = coordinators.iter().filter_map(|it| it.peek(Groups::census));
    counts.fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1))
}

/// Only offsets can be kept under the empty id.
fn named(group: &str) -> Result<&str> {
    match group {
        "" => Err(GroupError::InvalidGroupId),
        group => Ok(group),
    }
}

fn locate(broker: &Broker, group: &str) -> Result<Option<Target>> {
    Ok(coordinators::locate::<Groups>(broker, group)?)
}

async fn decide<T: Send + 'static>(
    broker: &Rc<Broker>,
    target: Target,
    command: impl FnOnce(&mut Groups, &mut Turn<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let work = async |coordinator: Rc<Coordinator<Groups>>| coordinator.decide(command).await;
    coordinators::on_coordinator(broker, target, work).await
}
