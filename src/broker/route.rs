//! Takes the parts of a request to the shards that own their partitions, and the results back.

use std::rc::Rc;

use futures_util::future::{Either, join_all};

use super::Broker;
use crate::partition::{Partition, PartitionError};
use crate::types::{PartitionId, ShardId};

/// A partition and the shard that owns it.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub(super) shard: ShardId,
    pub(super) partition: PartitionId,
}

/// One partition's part of a request, unless it has failed already.
pub type Routed<T> = Result<(Target, T), PartitionError>;

/// The same on the owner's shard, where the partition may turn out to be gone.
pub type Owned<T> = Result<(Rc<Partition>, T), PartitionError>;

pub type Results<R> = Vec<Result<R, PartitionError>>;

/// Sends each owner one message with its parts, and gives the results in the order of `parts`.
///
/// `work` gives one result for each part that it gets. The messages are sent before this returns,
/// and an owner calls `work` in the order of arrival. So what `work` does before it returns its
/// future happens in the order in which a connection's requests were read.
pub fn scatter<T, R, F, W>(
    broker: &Rc<Broker>,
    parts: Vec<Routed<T>>,
    work: W,
) -> impl Future<Output = Results<R>> + use<T, R, F, W>
where
    T: Send + 'static,
    R: Send + 'static,
    F: Future<Output = Results<R>> + 'static,
    W: FnOnce(Rc<Broker>, Vec<Owned<T>>) -> F + Clone + Send + 'static,
{
    let (places, groups) = group_by_shard(parts);
    let calls = groups
        .into_iter()
        .map(|(shard, group)| on_owner(broker, shard, group, work.clone()));
    let answers = join_all(calls);
    async move {
        let mut answers: Vec<_> = answers.await.into_iter().map(Vec::into_iter).collect();
        let mut take = |group: usize| answers[group].next().expect("each part has a result");
        places.into_iter().map(|place| take(place?)).collect()
    }
}

/// The shard that owns all the parts, if one does.
pub fn sole_owner<T>(parts: &[Routed<T>]) -> Option<ShardId> {
    let mut owners = parts.iter().flatten().map(|(target, _)| target.shard);
    let first = owners.next()?;
    owners.all(|owner| owner == first).then_some(first)
}

type Group<T> = (ShardId, Vec<(PartitionId, T)>);

/// The parts of each shard, and for each part the number of its group.
pub fn group_by_shard<T>(parts: Vec<Routed<T>>) -> (Results<usize>, Vec<Group<T>>) {
    let mut groups: Vec<Group<T>> = Vec::new();
    let mut place = |(target, item): (Target, T)| {
        let group = groups
            .iter()
            .position(|group| group.0 == target.shard)
            .unwrap_or_else(|| {
                groups.push((target.shard, Vec::new()));
                groups.len() - 1
            });
        groups[group].1.push((target.partition, item));
        group
    };
    let places = parts.into_iter().map(|part| part.map(&mut place)).collect();
    (places, groups)
}

/// Calls `work` on `shard`: at once if that is this one, and otherwise by a message.
pub fn on_owner<T, R, F, W>(
    broker: &Rc<Broker>,
    shard: ShardId,
    parts: Vec<(PartitionId, T)>,
    work: W,
) -> impl Future<Output = R> + use<T, R, F, W>
where
    T: Send + 'static,
    R: Send + 'static,
    F: Future<Output = R> + 'static,
    W: FnOnce(Rc<Broker>, Vec<Owned<T>>) -> F + Send + 'static,
{
    let start = move |owner: Rc<Broker>| {
        let resolve = |(id, item)| Ok((owner.partitions.get(id)?, item));
        let parts = parts.into_iter().map(resolve).collect();
        work(owner, parts)
    };
    match shard == broker.shard {
        true => Either::Left(start(broker.clone())),
        false => Either::Right(broker.node.shards[shard.index()].call(|| start(Broker::current()))),
    }
}
