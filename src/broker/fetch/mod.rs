//! Reads batches from many partitions within one budget, waiting for them if need be.

mod owned;

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_lite::future::or;
use futures_util::future::select_all;

use self::owned::read_owned;
use super::route::{self, Owned, Results, Routed};
use super::{Broker, Standing};
use crate::metrics;
use crate::partition::{EpochEnd, Partition, ReadPosition};
use crate::record;
use crate::runtime::sync::{Event, Share};
use crate::runtime::time;
use crate::storage::AbortedTransaction;
use crate::types::{Isolation, KIB, MIB, Offset, TopicId};

/// What a fetch may take when the shard's memory for replies is spent.
const BYTES_WHEN_SHORT: usize = 64 * KIB;
/// A read gives at least one batch, and this is the usual limit on one.
const RESERVED_BYTES_MIN: usize = MIB;
/// Keeps a reply well within what a frame can hold.
const BYTES_MAX: usize = 1024 * MIB;

#[derive(Clone, Copy, Debug)]
pub struct ReadRequest {
    pub position: ReadPosition,
    /// The view through which the partition is read.
    pub view: Option<TopicId>,
    pub bytes_max: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct FetchLimits {
    pub bytes_min: usize,
    pub bytes_max: usize,
    pub wait_max: Duration,
    pub isolation: Isolation,
    pub standing: Standing,
}

#[derive(Debug)]
pub struct Read {
    /// Whole batches.
    pub chunks: Vec<Bytes>,
    /// Those that the batches overlap, for a `read_committed` reader.
    pub aborted: Vec<AbortedTransaction>,
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub start_offset: Offset,
    /// Set instead of any batches if the reader has read what this log does not hold.
    pub diverging: Option<EpochEnd>,
    /// Set if this has all that there is before that offset, and a later read may find more.
    complete_to: Option<Offset>,
}

/// Gives the reads in the order of `requests`, and the memory that they hold. It answers once
/// there are `bytes_min`, an error or more than fits, when the wait is over, or when `hurry` ends.
/// The caller has waited for room for a reply.
pub async fn fetch(
    broker: &Rc<Broker>,
    requests: Vec<Routed<ReadRequest>>,
    limits: FetchLimits,
    hurry: impl Future<Output = ()>,
) -> (Results<Read>, Share) {
    let mut give_up = pin!(or(time::sleep(limits.wait_max), hurry));
    let isolation = limits.isolation;
    let mut may_wait = !limits.wait_max.is_zero() && !requests.is_empty();
    loop {
        let replies = &broker.memory.replies;
        let bytes_max = limits.bytes_max.min(
            (replies.available() / 2)
                .min(replies.limit() / 8)
                .clamp(BYTES_WHEN_SHORT, BYTES_MAX),
        );
        let lane = broker.memory.replies_to(limits.standing);
        let mut memory = lane.charge(bytes_max.max(RESERVED_BYTES_MIN));
        let (reads, total_bytes) = read_all(broker, &requests, bytes_max, isolation).await;
        memory.resize(total_bytes);
        let is_complete =
            |read: &Result<Read, _>| read.as_ref().is_ok_and(|it| it.complete_to.is_some());
        if !may_wait || total_bytes >= limits.bytes_min || !reads.iter().all(is_complete) {
            for (request, read) in requests.iter().zip(&reads) {
                if let (Ok((target, request)), Ok(read)) = (request, read) {
                    count_fetched(request.view.unwrap_or(target.partition.topic), read);
                }
            }
            return (reads, memory);
        }
        let seen = (requests.iter().zip(reads)).filter_map(|(request, read)| {
            Some(Ok((request.as_ref().ok()?.0, read.ok()?.complete_to?)))
        });
        let grown = wait_for_growth(broker, seen.collect(), isolation);
        drop(memory);
        // The end of the wait goes first: a view's source may grow for ever without a match.
        let wait_ends = async {
            give_up.as_mut().await;
            may_wait = false;
        };
        or(wait_ends, grown).await;
        // Any number of fetches can wake at once.
        broker.memory.until_room_for_reply(limits.standing).await;
    }
}

fn count_fetched(topic: TopicId, read: &Read) {
    let batches = read.chunks.iter().flat_map(|chunk| record::batches(chunk));
    let (mut bytes, mut records) = (0, 0);
    for (header, batch) in batches.flatten() {
        bytes += batch.len();
        records += header.record_count().max(0) as usize;
    }
    if bytes > 0 {
        metrics::count_fetch(topic, bytes, records);
    }
}

async fn read_all(
    broker: &Rc<Broker>,
    requests: &[Routed<ReadRequest>],
    bytes_max: usize,
    isolation: Isolation,
) -> (Results<Read>, usize) {
    let count = requests.len();
    let read_share = move |owner, own: Vec<Owned<ReadRequest>>| {
        let share_bytes = (bytes_max * own.len()).div_ceil(count);
        read_owned(owner, own, share_bytes, isolation)
    };
    let mut reads = route::scatter(broker, requests.to_vec(), read_share).await;
    // Each shard lets its first batch exceed the limits, but only the very first may.
    let mut total_bytes = 0;
    for (request, read) in requests.iter().zip(&mut reads) {
        let (Ok((_, request)), Ok(read)) = (request, read) else {
            continue;
        };
        let room_bytes = request.bytes_max.min(bytes_max.saturating_sub(total_bytes));
        if total_bytes > 0 && read.size_bytes() > room_bytes {
            read.chunks.clear();
            read.aborted.clear();
            read.complete_to = None;
        }
        total_bytes += read.size_bytes();
    }
    (reads, total_bytes)
}

/// Returns when any partition's visible end passes the one given for it, or its leader epoch ends.
fn wait_for_growth(
    broker: &Rc<Broker>,
    seen: Vec<Routed<Offset>>,
    isolation: Isolation,
) -> impl Future<Output = ()> + use<> {
    let (_, groups) = route::group_by_shard(seen);
    let (mut cancellers, mut watches) = (Vec::new(), Vec::new());
    for (shard, seen) in groups {
        let (canceller, cancelled) = oneshot::channel::<()>();
        cancellers.push(canceller);
        let watch = move |_, seen| {
            or(watch(seen, isolation), async {
                cancelled.await.unwrap_or_default()
            })
        };
        watches.push(Box::pin(route::on_owner(broker, shard, seen, watch)));
    }
    async move {
        // Dropping these, however this future ends, releases the other shards' watchers.
        let _cancellers = cancellers;
        select_all(watches).await;
    }
}

async fn watch(seen: Vec<Owned<Offset>>, isolation: Isolation) {
    let Ok(seen) = seen.into_iter().collect::<Result<Vec<_>, _>>() else {
        return;
    };
    let has_changed = |(partition, end): &(Rc<Partition>, Offset)| {
        partition.visible_end(isolation) > *end || partition.replicas().check_leads().is_err()
    };
    let events = seen.iter().map(|(partition, _)| partition.log().changed());
    Event::any_until(events, || seen.iter().any(has_changed)).await;
}

impl Read {
    pub fn size_bytes(&self) -> usize {
        self.chunks.iter().map(Bytes::len).sum()
    }
}
