//! Fetch: reads what is synced, and waits for more if asked to.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures_lite::future::or;

use super::fetch_session::{FetchSession, Key};
use super::leader_hints::LeaderHints;
use super::throttle::Meter;
use super::{Access, Call, Each, Handler, Reply, cost, error};
use crate::broker::{self, FetchLimits, Read, ReadRequest, Routed, TopicKey};
use crate::metadata::{Operation, ResourceType, Traffic};
use crate::partition::{PartitionError, ReadPosition};
use crate::protocol::{
    AbortedTransaction, Chunks, DivergingEpoch, ErrorCode, FetchPartition, FetchPartitionResponse,
    FetchRequest, FetchResponse, FetchTopicResponse, Request,
};
use crate::runtime::sync::Share;
use crate::security::Forbidden;
use crate::storage;
use crate::types::{Isolation, LeaderEpoch, NodeId, Offset, TopicId, TopicName};

const FIRST_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_WITH_TOPIC_IDS: i16 = 13;
const FIRST_WITH_LEADER_HINTS: i16 = 16;
const HINTED: [ErrorCode; 2] = [
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::FENCED_LEADER_EPOCH,
];

impl Handler for FetchRequest {
    /// Earlier versions expect the old message formats.
    const SERVED: RangeInclusive<i16> = 4..=*Self::VERSIONS.end();

    type Permit = Result<Each, Forbidden>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        let permit = access.each(Operation::Read, ResourceType::Topic);
        // A refusal is given for each partition of the session, which only `serve` knows.
        Ok(
            match self.replica_id.max(self.replica_state.replica_id) > NodeId::NONE {
                true => (access.cluster(Operation::ClusterAction))
                    .map(|_| permit.unless_on_cluster(Operation::ClusterAction, access)),
                false => Ok(permit),
            },
        )
    }

    async fn serve(self, permit: Self::Permit, call: Call<'_>) -> Reply {
        let meter = Meter::of(call, Traffic::Fetch);
        let allowed_bytes = meter.map_or(usize::MAX, Meter::burst_bytes);
        let allowed_bytes = allowed_bytes.min(call.broker.config().fetch_max_bytes);
        let limits = FetchLimits {
            bytes_min: at_least_zero(self.min_bytes),
            bytes_max: at_least_zero(self.max_bytes).min(allowed_bytes),
            wait_max: Duration::from_millis(at_least_zero(self.max_wait_ms) as u64),
            isolation: Isolation::of_level(self.isolation_level),
            standing: call.session.standing.get(),
        };
        let is_read_committed = limits.isolation == Isolation::ReadCommitted;
        let replica = self.replica_id.max(self.replica_state.replica_id);
        let is_incremental = self.session_epoch > 0;
        let mut session = match update_session(self, call) {
            Ok(session) => session,
            Err(error_code) => {
                return call.answer::<Self>(&FetchResponse {
                    error_code,
                    ..Default::default()
                });
            }
        };
        if let Some(throttle_time_ms) = meter.and_then(Meter::refusal_to_fetch) {
            return throttled(throttle_time_ms, is_incremental.then_some(session), call);
        }
        let checked_at = call.broker.topics().image().version();
        let (mut reads, memory) = read(route(&session, replica, &permit, call), limits, call).await;
        if let Some(throttle_time_ms) = meter.and_then(Meter::refusal_to_answer) {
            return throttled(throttle_time_ms, is_incremental.then_some(session), call);
        }
        if call.access().is_enforced() && call.broker.topics().image().version() != checked_at {
            withhold_revoked(&mut reads, route(&session, replica, &permit, call));
        }
        let mut response = FetchResponse {
            throttle_time_ms: meter.map_or(0, |meter| meter.charge(memory.units())),
            session_id: session.id(),
            ..Default::default()
        };
        let (mut last_topic, mut hints) = (None, None);
        for (key, read) in session.news(reads) {
            if last_topic.as_ref() != Some(&key.0) {
                response
                    .responses
                    .push(blank_topic(last_topic.insert(key.0.clone())));
            }
            let topic = response
                .responses
                .last_mut()
                .expect("the topic was just added");
            let mut answer = answer(&key, read, is_read_committed, call);
            if call.version >= FIRST_WITH_LEADER_HINTS && HINTED.contains(&answer.error_code) {
                let hints = hints.get_or_insert_with(|| LeaderHints::new(call.broker));
                answer.current_leader = hints.leader(&key.0, key.1);
            }
            topic.partitions.push(answer);
        }
        if let Some(hints) = hints {
            response.node_endpoints = hints.endpoints(&call.session.listener);
        }
        if session.id() != 0 {
            call.session.fetch_session.replace(Some(session));
        }
        call.answer::<Self>(&response)
    }
}

/// Clients do not take an empty answer for the start of a session, so only an older one goes on.
fn throttled(throttle_time_ms: i32, session: Option<FetchSession>, call: Call<'_>) -> Reply {
    let session_id = session.as_ref().map_or(0, FetchSession::id);
    if session_id != 0 {
        call.session.fetch_session.replace(session);
    }
    call.answer::<FetchRequest>(&FetchResponse {
        throttle_time_ms,
        session_id,
        ..Default::default()
    })
}

fn update_session(request: FetchRequest, call: Call<'_>) -> Result<FetchSession, ErrorCode> {
    let uses_topic_ids = call.version >= FIRST_WITH_TOPIC_IDS;
    let key_of = |name: String, id: TopicId| match uses_topic_ids {
        true => TopicKey::Id(id),
        false => TopicKey::Name(TopicName::clip(&name).into()),
    };
    let kept = &mut call.session.fetch_session.borrow_mut();
    let (id, epoch) = (request.session_id, request.session_epoch);
    let mut session =
        FetchSession::for_request(kept, &call.broker.node, id, epoch, uses_topic_ids)?;
    for topic in request.topics {
        let key = key_of(topic.topic, topic.topic_id);
        for partition in topic.partitions {
            session.want((key.clone(), partition.partition), read_request(&partition));
        }
    }
    for topic in request
        .forgotten_topics_data
        .into_iter()
        .filter(|_| epoch > 0)
    {
        let key = key_of(topic.topic, topic.topic_id);
        for index in topic.partitions {
            session.forget(&(key.clone(), index));
        }
    }
    session.close_unless_worth_keeping(epoch, call.broker.topics().image().partition_count());
    Ok(session)
}

fn read_request(partition: &FetchPartition) -> ReadRequest {
    ReadRequest {
        position: ReadPosition {
            offset: partition.fetch_offset,
            current_leader_epoch: partition.current_leader_epoch.max(LeaderEpoch::NONE),
            last_fetched_epoch: partition.last_fetched_epoch,
        },
        view: None,
        bytes_max: at_least_zero(partition.partition_max_bytes),
    }
}

/// Consumers have negative replica ids, and followers have streams of their own.
fn route(
    session: &FetchSession,
    replica: NodeId,
    permit: &Result<Each, Forbidden>,
    call: Call<'_>,
) -> Vec<Routed<ReadRequest>> {
    let topics = call.broker.topics();
    let route = |((topic, index), request): (&Key, ReadRequest)| {
        let believed = request.position.current_leader_epoch;
        let topic = match (permit, topic) {
            (Err(_), _) => return Err(PartitionError::Forbidden),
            (Ok(permit), TopicKey::Id(id)) => permit.topic_by_id(&topics, *id, call)?,
            (Ok(permit), TopicKey::Name(name)) => permit.topic_by_name(&topics, name, call)?,
        };
        let (target, view) = (
            topic.target_in_epoch(*index, believed, call.broker)?,
            topic.view(),
        );
        if replica > NodeId::NONE {
            return Err(PartitionError::NotFollower { replica, believed });
        }
        Ok((target, ReadRequest { view, ..request }))
    };
    session.requests().map(route).collect()
}

/// A fetch can wait for as long as its client likes, and must not then bring records that were
/// written after the right to them was taken away.
fn withhold_revoked(reads: &mut [Result<Read, PartitionError>], routed: Vec<Routed<ReadRequest>>) {
    for (read, routed) in reads.iter_mut().zip(routed) {
        if let Err(PartitionError::Forbidden) = routed {
            *read = Err(PartitionError::Forbidden);
        }
    }
}

/// Partitions that do not exist do not cut short the wait for the others, or a consumer of a
/// deleted topic would spin.
async fn read(
    requests: Vec<Routed<ReadRequest>>,
    mut limits: FetchLimits,
    call: Call<'_>,
) -> (Vec<Result<Read, PartitionError>>, Share) {
    if (requests.iter()).any(|request| request.as_ref().is_err_and(|error| !error.is_unknown())) {
        limits.wait_max = Duration::ZERO;
    }
    let known = requests
        .iter()
        .filter(|request| request.is_ok())
        .cloned()
        .collect();
    let hurry = or(call.session.ending.wait(), cost::until_crowded_out(call));
    let (reads, memory) = broker::fetch(call.broker, known, limits, hurry).await;
    let mut reads = reads.into_iter();
    let merge =
        |request: Routed<_>| request.and_then(|_| reads.next().expect("each request has a read"));
    (requests.into_iter().map(merge).collect(), memory)
}

fn blank_topic(key: &TopicKey) -> FetchTopicResponse {
    let (topic, topic_id) = match key {
        TopicKey::Name(name) => (name.to_string(), TopicId::ZERO),
        TopicKey::Id(id) => (String::new(), *id),
    };
    FetchTopicResponse {
        topic,
        topic_id,
        partitions: Vec::new(),
    }
}

fn answer(
    key: &Key,
    read: Result<Read, PartitionError>,
    is_read_committed: bool,
    call: Call<'_>,
) -> FetchPartitionResponse {
    let blank = FetchPartitionResponse {
        partition_index: key.1,
        ..Default::default()
    };
    match read {
        Ok(read) => FetchPartitionResponse {
            high_watermark: read.high_watermark,
            last_stable_offset: read.last_stable_offset,
            aborted_transactions: (is_read_committed && read.diverging.is_none())
                .then(|| read.aborted.iter().map(aborted).collect()),
            log_start_offset: read.start_offset,
            diverging_epoch: read
                .diverging
                .map_or_else(Default::default, |end| DivergingEpoch {
                    epoch: end.epoch,
                    end_offset: end.end_offset,
                }),
            records: Chunks(read.chunks),
            ..blank
        },
        Err(error) => FetchPartitionResponse {
            error_code: match &error {
                PartitionError::Unreadable | PartitionError::Offline
                    if call.version < FIRST_WITH_STORAGE_ERROR =>
                {
                    ErrorCode::NOT_LEADER_OR_FOLLOWER
                }
                error => error::code_of(error),
            },
            aborted_transactions: error.is_unknown().then(Vec::new),
            high_watermark: Offset::NONE,
            ..blank
        },
    }
}

fn aborted(transaction: &storage::AbortedTransaction) -> AbortedTransaction {
    AbortedTransaction {
        producer_id: transaction.producer,
        first_offset: transaction.first_offset,
    }
}

fn at_least_zero(number: i32) -> usize {
    number.max(0) as usize
}
