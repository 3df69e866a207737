//! Produce: answered once every batch is synced.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::future::Either;

use super::leader_hints::LeaderHints;
use super::throttle::Meter;
use super::{Access, Call, Each, Handler, Hangup, Reply, Response, error};
use crate::broker::{self, Acks, Broker, Routed, TopicKey, Validator, transactions};
use crate::coordinator::transaction::TransactionRefusal;
use crate::metadata::{Operation, ResourceType, Traffic};
use crate::partition::{Appended, EpochRule, PartitionError};
use crate::protocol::{
    self, ErrorCode, ProducePartitionResponse, ProduceRecordError, ProduceRequest, ProduceResponse,
    ProduceTopic, ProduceTopicResponse, Request,
};
use crate::record::{BatchHeader, RecordError, ValidBatch};
use crate::runtime;
use crate::security::{Forbidden, Resource};
use crate::types::Offset;

const FIRST_WITH_ZSTD: i16 = 7;
const FIRST_WITH_LEADER_HINTS: i16 = 10;
const FIRST_WITH_ABORTABLE: i16 = 11;
const FIRST_THAT_ADDS_PARTITIONS: i16 = 12;
const FIRST_WITH_TOPIC_IDS: i16 = 13;

const ACKS_ALL: i16 = -1;
const ACKS_NONE: i16 = 0;
const ACKS_LEADER: i16 = 1;

/// What a request costs while it is in flight, for each partition and beyond its batches.
const OVERHEAD_BYTES: usize = 256;

/// Further errors in one request get only their codes, so that the answer stays small.
const EXPLANATIONS_MAX: usize = 1000;

impl Handler for ProduceRequest {
    /// Earlier versions carry the old message formats.
    const SERVED: RangeInclusive<i16> = 3..=*Self::VERSIONS.end();
    /// librdkafka turns compression off unless it sees version 0 on offer.
    const ADVERTISED: RangeInclusive<i16> = Self::VERSIONS;

    type Permit = Result<Each, Forbidden>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        let permit = access.each(Operation::Write, ResourceType::Topic);
        // With `acks=0` a refusal is not an answer, so it takes the way of any other failure.
        Ok(match &self.transactional_id {
            Some(id) if access.is_enforced() && has_transactional_batch(&self.topic_data) => {
                (access.require(Operation::Write, Resource::transactional_id(id))).map(|_| permit)
            }
            _ => Ok(permit),
        })
    }

    async fn serve(self, permit: Self::Permit, call: Call<'_>) -> Reply {
        let meter = Meter::of(call, Traffic::Produce);
        let mut response = ProduceResponse {
            throttle_time_ms: meter.map_or(0, |meter| meter.charge(call.request_bytes)),
            responses: self.topic_data.iter().map(blank_response).collect(),
            ..Default::default()
        };
        let acks = if self.acks == ACKS_ALL {
            Acks::All(Duration::from_millis(self.timeout_ms.max(0) as u64))
        } else {
            Acks::Leader
        };
        let mut batches = validate(self.topic_data, permit, call).await;
        if batches.last().is_some_and(is_overload) {
            // With a mere error, the client's later batches would overtake these.
            let hangup = Hangup::Overload(PartitionError::TooSlowToValidate);
            call.session.hangup.set(Some(hangup));
            return Reply::Ready(Response::default());
        }
        refuse_if_invalid(&mut batches, self.transactional_id.is_some(), self.acks);
        let cost = |batch: &Routed<ValidBatch>| {
            OVERHEAD_BYTES + batch.as_ref().map_or(0, |(_, it)| it.len())
        };
        let memory = call
            .broker
            .memory
            .requests
            .charge(batches.iter().map(cost).sum());
        call.session.wrote_to.set(broker::sole_owner(&batches));
        let mut refusals = Vec::new();
        let results = match self.transactional_id {
            None => Either::Left(broker::produce(call.broker, batches, acks)),
            // The connection's next request is not read meanwhile, and so cannot overtake this one.
            Some(id) => {
                let rule = match call.version {
                    FIRST_THAT_ADDS_PARTITIONS.. => EpochRule::Bumped,
                    _ => EpochRule::Kept,
                };
                let admitted;
                (admitted, refusals) =
                    Box::pin(transactions::admit_batches(call.broker, id, rule, batches)).await;
                Either::Right(broker::produce(call.broker, admitted, acks))
            }
        };
        let Call {
            correlation_id,
            version,
            ..
        } = call;
        let (broker, listener) = (call.broker.clone(), call.session.listener.clone());
        Reply::Pending(runtime::spawn(async move {
            let results = results.await;
            drop(memory);
            if self.acks == ACKS_NONE {
                return match results.into_iter().find_map(Result::err) {
                    Some(error) => Err(Hangup::UnacknowledgedFailure(error.to_string())),
                    None => Ok(Response::default()),
                };
            }
            fill_all(&mut response, results, refusals, version);
            if version >= FIRST_WITH_LEADER_HINTS {
                add_leader_hints(&mut response, version, &broker, &listener);
            }
            let replies = &broker.memory.replies;
            Ok(Response::of::<Self>(
                &response,
                correlation_id,
                version,
                replies,
            ))
        }))
    }
}

/// A partition's records are valid only if they are one batch, so its first header speaks for all.
fn has_transactional_batch(topics: &[ProduceTopic]) -> bool {
    let partitions = topics.iter().flat_map(|topic| &topic.partition_data);
    let mut batches = partitions.filter_map(|partition| partition.records.as_deref());
    batches.any(|batch| BatchHeader::parse(batch).is_ok_and(BatchHeader::is_transactional))
}

async fn validate(
    topic_data: Vec<ProduceTopic>,
    permit: Result<Each, Forbidden>,
    call: Call<'_>,
) -> Vec<Routed<ValidBatch>> {
    let topics = call.broker.topics();
    let item_count: usize = topic_data
        .iter()
        .map(|it| 1 + it.partition_data.len())
        .sum();
    let mut validator = Validator::new(
        call.broker,
        call.allocated_bytes,
        item_count * OVERHEAD_BYTES,
        call.version >= FIRST_WITH_ZSTD,
    );
    let mut batches = Vec::new();
    for topic in topic_data {
        let entry = match (&permit, call.version) {
            (Err(_), _) => Err(PartitionError::ForbiddenTransaction),
            (Ok(permit), FIRST_WITH_TOPIC_IDS..) => {
                permit.topic_by_id(&topics, topic.topic_id, call)
            }
            (Ok(permit), _) => permit.topic_by_name(&topics, &topic.name, call),
        };
        batches.reserve(topic.partition_data.len());
        for partition in topic.partition_data {
            let records = partition.records.unwrap_or_default();
            batches.push(match &entry {
                Ok(entry) => validator.validate(entry, partition.index, records).await,
                Err(error) => Err(error.clone()),
            });
            if batches.last().is_some_and(is_overload) {
                return batches;
            }
            runtime::yield_if_needed().await;
        }
    }
    batches
}

/// Refuses the batches for what is wrong with their request as a whole.
fn refuse_if_invalid(batches: &mut [Routed<ValidBatch>], has_transactional_id: bool, acks: i16) {
    if !has_transactional_id
        && batches
            .iter()
            .flatten()
            .any(|(_, batch)| batch.header().is_transactional())
    {
        batches.fill_with(|| Err(PartitionError::NoTransactionalId));
    } else if !(ACKS_ALL..=ACKS_LEADER).contains(&acks) {
        let is_known =
            |batch: &&mut Routed<_>| !batch.as_ref().is_err_and(PartitionError::is_unknown);
        batches
            .iter_mut()
            .filter(is_known)
            .for_each(|batch| *batch = Err(PartitionError::InvalidAcks(acks)));
    }
}

fn is_overload(batch: &Routed<ValidBatch>) -> bool {
    matches!(batch, Err(PartitionError::TooSlowToValidate))
}

fn blank_response(topic: &ProduceTopic) -> ProduceTopicResponse {
    let blank = |partition: &protocol::ProducePartition| ProducePartitionResponse {
        index: partition.index,
        base_offset: Offset::NONE,
        ..Default::default()
    };
    ProduceTopicResponse {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partition_responses: topic.partition_data.iter().map(blank).collect(),
    }
}

fn partitions_of(
    response: &mut ProduceResponse,
) -> impl Iterator<Item = &mut ProducePartitionResponse> {
    response
        .responses
        .iter_mut()
        .flat_map(|topic| &mut topic.partition_responses)
}

fn add_leader_hints(response: &mut ProduceResponse, version: i16, broker: &Broker, listener: &str) {
    let mut hints = None;
    for topic in &mut response.responses {
        let answers = topic.partition_responses.iter_mut();
        for answer in answers.filter(|it| it.error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER) {
            let key = match version {
                FIRST_WITH_TOPIC_IDS.. => TopicKey::Id(topic.topic_id),
                _ => TopicKey::Name(topic.name.as_str().into()),
            };
            let hints = hints.get_or_insert_with(|| LeaderHints::new(broker));
            answer.current_leader = hints.leader(&key, answer.index);
        }
    }
    if let Some(hints) = hints {
        response.node_endpoints = hints.endpoints(listener);
    }
}

/// A producer does not expect a coordinator's errors here, and retries `NOT_ENOUGH_REPLICAS`.
fn code_of_refusal(refusal: &TransactionRefusal, version: i16) -> ErrorCode {
    match error::code_of_transaction(refusal, false) {
        ErrorCode::TRANSACTION_ABORTABLE if version < FIRST_WITH_ABORTABLE => {
            ErrorCode::INVALID_TXN_STATE
        }
        ErrorCode::CONCURRENT_TRANSACTIONS if version < FIRST_THAT_ADDS_PARTITIONS => {
            ErrorCode::NOT_ENOUGH_REPLICAS
        }
        ErrorCode::NOT_COORDINATOR
        | ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => ErrorCode::NOT_ENOUGH_REPLICAS,
        code => code,
    }
}

/// `refusals` are the transaction coordinator's, in the order of `results`; empty if none was asked.
fn fill_all(
    response: &mut ProduceResponse,
    results: Vec<Result<Appended, PartitionError>>,
    refusals: Vec<Option<TransactionRefusal>>,
    version: i16,
) {
    let mut explanations = 0..EXPLANATIONS_MAX;
    let mut refusals = refusals.into_iter();
    for (answer, result) in partitions_of(response).zip(results) {
        let explains = result.is_err() && explanations.next().is_some();
        match refusals.next().flatten() {
            None => fill(answer, result, explains),
            Some(refusal) => {
                answer.error_code = code_of_refusal(&refusal, version);
                answer.error_message = explains.then(|| refusal.to_string());
            }
        }
    }
}

fn fill(
    answer: &mut ProducePartitionResponse,
    result: Result<Appended, PartitionError>,
    explains: bool,
) {
    match result {
        Ok(appended) => {
            answer.base_offset = appended.base_offset;
            answer.log_append_time_ms = appended.log_append_time;
            answer.log_start_offset = appended.start_offset;
        }
        Err(error) => {
            answer.error_code = error::code_of(&error);
            answer.error_message = explains.then(|| error.to_string());
            if let PartitionError::Sequence { start_offset, .. } = error {
                answer.log_start_offset = start_offset;
            }
            if let (PartitionError::Batch(error), true) = (error, explains) {
                let blame = |record: &RecordError| ProduceRecordError {
                    batch_index: record.batch_index,
                    batch_index_error_message: Some(record.cause.to_string()),
                };
                answer.record_errors = error.record_errors().iter().map(blame).collect();
            }
        }
    }
}
