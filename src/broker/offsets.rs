//! Looks up offsets: by time, at either end of a partition, and at the end of a leader epoch. Also
//! moves a partition's start.

use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::Broker;
use super::route::{self, Owned, Results, Routed};
use crate::partition::{EpochEnd, FoundOffset, OffsetQuery};
use crate::runtime::{self, time};
use crate::types::{Isolation, LeaderEpoch, Offset, PartitionId, TopicId};
use crate::view;

const IN_FLIGHT_MAX: usize = 4;
/// Well within the time that clients wait for an answer.
const VIEW_SEARCH_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct OffsetRequest {
    pub query: OffsetQuery,
    /// The leader epoch that the client believes in.
    pub believed: LeaderEpoch,
    /// The view of the partition that is asked about.
    pub view: Option<TopicId>,
}

pub async fn find_offsets(
    broker: &Rc<Broker>,
    queries: Vec<Routed<OffsetRequest>>,
    isolation: Isolation,
) -> Results<Option<FoundOffset>> {
    let deadline = time::now() + VIEW_SEARCH_TIME_MAX;
    let find = move |request: Owned<OffsetRequest>| async move {
        let (partition, request) = request?;
        partition.check_epoch(request.believed)?;
        runtime::yield_if_needed().await;
        let Some(view) = request.view else {
            return partition.find_offset(request.query, isolation).await;
        };
        let reader = Broker::current().views.reader(view, partition, isolation)?;
        view::find_offset(&reader, request.query, deadline).await
    };
    route::scatter(broker, queries, move |_, queries| {
        runtime::spawn_background(
            stream::iter(queries)
                .map(find)
                .buffered(IN_FLIGHT_MAX)
                .collect(),
        )
    })
    .await
}

/// Where consumers see these partitions end; `None` for one that this broker does not serve.
pub async fn find_ends(broker: &Rc<Broker>, partitions: &[PartitionId]) -> Vec<Option<Offset>> {
    let topics = broker.topics();
    let route = |id: &PartitionId| {
        let topic = topics.find_by_id(id.topic)?;
        let request = OffsetRequest {
            query: OffsetQuery::End,
            believed: LeaderEpoch::NONE,
            view: topic.view(),
        };
        Ok((topic.read_target(id.index, broker.shard_count())?, request))
    };
    let queries = partitions.iter().map(route).collect();
    let found = find_offsets(broker, queries, Isolation::ReadUncommitted).await;
    Vec::from_iter(found.into_iter().map(|it| Some(it.ok()??.offset)))
}

/// Each query is the leader epoch that its client believes in, and the one whose end it wants.
pub async fn find_epoch_ends(
    broker: &Rc<Broker>,
    queries: Vec<Routed<(LeaderEpoch, LeaderEpoch)>>,
) -> Results<Option<EpochEnd>> {
    let find = |query: Owned<(LeaderEpoch, LeaderEpoch)>| {
        let (partition, (believed, wanted)) = query?;
        partition.check_epoch(believed)?;
        Ok(partition.end_of_epoch(wanted))
    };
    route::scatter(broker, queries, move |_, queries| {
        std::future::ready(queries.into_iter().map(find).collect())
    })
    .await
}

/// Each part is the offset before which to delete, or `None` for all; each result is the new start.
pub async fn delete_records(
    broker: &Rc<Broker>,
    parts: Vec<Routed<Option<Offset>>>,
    patience: Duration,
) -> Results<Offset> {
    let deadline = time::now() + patience;
    route::scatter(broker, parts, move |owner, parts| {
        let delete = move |part: Owned<Option<Offset>>| {
            let owner = owner.clone();
            async move {
                let (partition, offset) = part?;
                partition
                    .delete_records(&owner.store, offset, deadline)
                    .await
            }
        };
        // A task of its own, since a write is never cancelled.
        runtime::spawn(
            stream::iter(parts)
                .map(delete)
                .buffered(IN_FLIGHT_MAX)
                .collect(),
        )
    })
    .await
}
