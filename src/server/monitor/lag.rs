//! Measures how far behind the groups are that this node coordinates.
//!
//! It runs only for a scrape. The ends of partitions that other brokers lead are asked of those,
//! as this node's own user, on a thread that may block.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::block_on;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};

use crate::broker::{self, Broker, GroupCopies, Node};
use crate::client::{Bootstrap, Client};
use crate::config::Address;
use crate::metadata::Image;
use crate::operator::group::end_offsets;
use crate::runtime::{self, time};
use crate::types::{Offset, PartitionId, PartitionIndex, TopicName};

const PEER_PATIENCE: Duration = Duration::from_secs(1);

type Ends = BTreeMap<TopicName, BTreeMap<PartitionIndex, Option<Offset>>>;
type Measurement = Arc<(GroupCopies, Arc<[Lag]>)>;

pub struct Lag {
    pub group: String,
    pub topic: TopicName,
    pub sum: i64,
    pub most: i64,
}

/// Scrapes share a measurement that is under way, so that none pile up behind a silent broker.
#[derive(Default)]
pub struct LagMeter(RefCell<Option<Shared<LocalBoxFuture<'static, Measurement>>>>);

impl LagMeter {
    /// Empty if it takes longer than `patience`. A topic is left out if one of its ends is unknown.
    pub async fn measure(&self, node: &Arc<Node>, patience: Duration) -> Arc<[Lag]> {
        let (last, node) = (self.0.take(), node.clone());
        let finished = last.clone().and_then(FutureExt::now_or_never);
        let running = last.filter(|_| finished.is_none()).unwrap_or_else(|| {
            let copies = finished.map(|it| it.0.clone()).unwrap_or_default();
            let measured = runtime::on_own_thread("lag", move || measure(&node, &copies));
            (measured.map(Result::unwrap_or_default).boxed_local()).shared()
        });
        self.0.replace(Some(running.clone()));
        (time::timeout(patience, running).await).map_or_else(Arc::default, |it| it.1.clone())
    }
}

/// The ends are read after the offsets, so that no lag comes out too small.
fn measure(node: &Node, former: &GroupCopies) -> Measurement {
    let copies = block_on(former.refreshed(node));
    let mut ends = Ends::new();
    for (topic, offsets) in copies.groups().flat_map(|group| &group.offsets) {
        let of_topic = ends.entry(topic.clone()).or_default();
        of_topic.extend(offsets.iter().map(|&(index, _)| (index, None)));
    }
    if !ends.is_empty()
        && let Some(image) = block_on(node.image())
    {
        find_own(node, &image, &mut ends);
        ask_others(node, &image, &mut ends);
    }
    let lags = copies.groups().flat_map(|group| {
        group.offsets.iter().filter_map(|(topic, offsets)| {
            let lag = |(index, offset): &(_, Offset)| Some((ends[topic][index]? - *offset).max(0));
            let lags = Option::<Vec<i64>>::from_iter(offsets.iter().map(lag))?;
            Some(Lag {
                group: group.id.clone(),
                topic: topic.clone(),
                sum: lags.iter().sum(),
                most: lags.into_iter().max()?,
            })
        })
    });
    let lags = lags.collect();
    Arc::new((copies, lags))
}

fn find_own(node: &Node, image: &Image, ends: &mut Ends) {
    /// Keeps the shard that routes them from pausing its clients.
    const PARTITIONS_AT_ONCE: usize = 500;
    let (mut ids, mut places) = (Vec::new(), Vec::new());
    for (name, of_topic) in ends {
        let Some(topic) = image.topic_by_name(name.as_str()).map(|it| it.id) else {
            continue;
        };
        ids.extend(of_topic.keys().map(|&index| PartitionId { topic, index }));
        places.extend(of_topic.values_mut());
    }
    let found = ids.chunks(PARTITIONS_AT_ONCE).flat_map(|ids| {
        let ids = ids.to_vec();
        block_on(
            node.shards[0].call(async move || broker::find_ends(&Broker::current(), &ids).await),
        )
    });
    places
        .into_iter()
        .zip(found)
        .for_each(|(place, end)| *place = end);
}

fn ask_others(node: &Node, image: &Image, ends: &mut Ends) -> Option<()> {
    let others = (image.brokers()).filter(|it| it.is_active() && it.id != node.config.node_id);
    let endpoints = others.filter_map(|it| it.endpoint(&node.config.role.peer_listener));
    let addresses = BTreeSet::from_iter(endpoints.map(|it| {
        let (host, port) = (it.host.clone(), it.port);
        Address { host, port }.to_string()
    }));
    let is_lacking = ends
        .values()
        .flat_map(BTreeMap::values)
        .any(Option::is_none);
    let bootstrap = (is_lacking && !addresses.is_empty()).then(|| Bootstrap {
        address: Vec::from_iter(addresses).join(","),
        dialer: node.dialer.clone(),
    })?;
    let client = &mut Client::connect(&bootstrap, PEER_PATIENCE).ok()?;
    for (name, of_topic) in ends {
        let lacking = Vec::from_iter(of_topic.iter().filter(|it| it.1.is_none()).map(|it| *it.0));
        if !lacking.is_empty() {
            match end_offsets(client, name.as_str(), lacking) {
                Ok(found) => of_topic.extend(found.into_iter().map(|(at, end)| (at, Some(end)))),
                Err(error) if error.is_lost_connection() => return None,
                Err(error) => tracing::debug!("the lag in {name} is unknown: {error}"),
            }
        }
    }
    Some(())
}
