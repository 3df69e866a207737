//! Measures how far behind the groups are that this node coordinates.
//!
//! It runs only for a scrape. The ends of partitions that other brokers lead are asked of those,
//! as this node's own user, on a thread that may block.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::block_on;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};

use crate::broker::{self, Broker, GroupCopies, Node};
use crate::client::{Bootstrap, Client, ClientError};
use crate::config::Address;
use crate::metadata::Image;
use crate::operator::group::end_offsets;
use crate::runtime::{self, time};
use crate::types::{Offset, PartitionId, PartitionIndex, TopicName};

const PEER_PATIENCE: Duration = Duration::from_secs(1);

type Ends = BTreeMap<TopicName, BTreeMap<PartitionIndex, Option<Offset>>>;

#[derive(Default)]
struct Measurement {
    /// The next measurement shares those that have not changed.
    copies: GroupCopies,
    lags: Arc<[Lag]>,
}

pub struct Lag {
    pub group: String,
    pub topic: TopicName,
    pub sum: i64,
    pub most: i64,
}

#[derive(Default)]
pub struct LagMeter {
    /// Scrapes share it, so that none pile up behind a silent broker.
    running: RefCell<Option<Shared<LocalBoxFuture<'static, Arc<Measurement>>>>>,
    finished: RefCell<Arc<Measurement>>,
}

impl LagMeter {
    /// If it takes longer than `patience`, gives the last measurement that has finished. A topic is
    /// left out if one of its ends is unknown.
    pub async fn measure(&self, node: &Arc<Node>, patience: Duration) -> Arc<[Lag]> {
        self.collect();
        let start = || {
            let (node, former) = (node.clone(), self.finished.borrow().clone());
            let measured = runtime::on_own_thread("lag", move || measure(&node, &former.copies));
            (measured.map(Result::unwrap_or_default).boxed_local()).shared()
        };
        let running = self.running.borrow_mut().get_or_insert_with(start).clone();
        time::timeout(patience, running).await;
        self.collect();
        self.finished.borrow().lags.clone()
    }

    fn collect(&self) {
        let running = self.running.borrow().clone();
        if let Some(measurement) = running.and_then(FutureExt::now_or_never) {
            self.running.take();
            self.finished.replace(measurement);
        }
    }
}

/// The ends are read after the offsets, so that no lag comes out too small.
fn measure(node: &Node, former: &GroupCopies) -> Arc<Measurement> {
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
            let lags =
                Option::<Vec<i64>>::from_iter(offsets.iter().filter(|it| it.1.0 >= 0).map(lag))?;
            Some(Lag {
                group: group.id.clone(),
                topic: topic.clone(),
                sum: lags.iter().copied().fold(0, i64::saturating_add),
                most: lags.into_iter().max()?,
            })
        })
    });
    let lags = lags.collect();
    Arc::new(Measurement { copies, lags })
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

/// Fills in the ends that other brokers lead. `None` if it asked nobody.
fn ask_others(node: &Node, image: &Image, ends: &mut Ends) -> Option<()> {
    let others = (image.brokers()).filter(|it| it.is_active() && it.id != node.config.node_id);
    let mut addresses = BTreeMap::from_iter(others.filter_map(|broker| {
        let endpoint = broker.endpoint(&node.config.role.peer_listener)?;
        let (host, port) = (endpoint.host.clone(), endpoint.port);
        Some((broker.id, Address { host, port }.to_string()))
    }));
    let is_lacking = ends
        .values()
        .flat_map(BTreeMap::values)
        .any(Option::is_none);
    let bootstrap = (is_lacking && !addresses.is_empty()).then(|| Bootstrap {
        address: Vec::from_iter(addresses.values().cloned()).join(","),
        dialer: node.dialer.clone(),
    })?;
    let client = &mut Client::connect(&bootstrap, PEER_PATIENCE).ok()?;
    for (name, of_topic) in ends {
        let source = image
            .topic_by_name(name.as_str())
            .map(|it| image.source_of(it));
        let is_led_by_another = |index| {
            let partition = source.and_then(|topic| topic.partition(index));
            partition.is_some_and(|it| addresses.contains_key(&it.leader))
        };
        let lacking = Vec::from_iter(of_topic.keys().copied().filter(|&it| is_led_by_another(it)));
        if !lacking.is_empty() {
            match end_offsets(client, name.as_str(), lacking) {
                Ok(found) => of_topic.extend(found.into_iter().map(|(at, end)| (at, Some(end)))),
                Err(
                    ClientError::Connect { address, .. } | ClientError::Exchange { address, .. },
                ) => {
                    addresses.retain(|_, other| *other != address);
                }
                Err(error) => tracing::debug!("the lag in {name} is unknown: {error}"),
            }
        }
    }
    Some(())
}
