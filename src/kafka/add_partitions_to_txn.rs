//! AddPartitionsToTxn: all of a transaction's partitions are added, or none.

use std::collections::BTreeSet;

use futures_util::stream::{self, StreamExt};

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::transactions;
use crate::coordinator::transaction::{Action, Command, PartitionSet, Producer};
use crate::metadata::Operation;
use crate::partition::EpochRule;
use crate::protocol::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult, AddPartitionsToTxnTransaction,
    ErrorCode,
};
use crate::runtime;
use crate::security::{Forbidden, Resource};
use crate::types::{PartitionIndex, TopicName};

const FIRST_WITH_FENCED: i16 = 2;
const FIRST_FOR_BROKERS: i16 = 4;
/// How many transactions of one request share their syncs.
const OVERLAPPING_MAX: usize = 256;

impl Handler for AddPartitionsToTxnRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        if access.version() < FIRST_FOR_BROKERS {
            return authorize_client(self, access);
        }
        let refuse = |forbidden: Forbidden| AddPartitionsToTxnResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        access.cluster(Operation::ClusterAction).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let mut response = AddPartitionsToTxnResponse::default();
        if call.version >= FIRST_FOR_BROKERS {
            let results = stream::iter(self.transactions).map(|transaction| add(transaction, call));
            response.results_by_transaction = results.buffered(OVERLAPPING_MAX).collect().await;
        } else {
            let transaction = AddPartitionsToTxnTransaction {
                transactional_id: self.v3_and_below_transactional_id,
                producer_id: self.v3_and_below_producer_id,
                producer_epoch: self.v3_and_below_producer_epoch,
                verify_only: false,
                topics: self.v3_and_below_topics,
            };
            response.results_by_topic_v3_and_below = add(transaction, call).await.topic_results;
        }
        call.answer::<Self>(&response)
    }
}

/// One topic that may not be written refuses the whole request.
fn authorize_client(
    request: &AddPartitionsToTxnRequest,
    access: Access<'_>,
) -> Result<Whole, AddPartitionsToTxnResponse> {
    let topics = &request.v3_and_below_topics;
    let id = Resource::transactional_id(&request.v3_and_below_transactional_id);
    let permit = access.require(Operation::Write, id);
    let names = topics.iter().filter(|_| permit.is_ok());
    let names = names.map(|topic| TopicName::clip(&topic.name));
    let is_refused = |name: &&str| {
        access
            .require(Operation::Write, Resource::topic(name))
            .is_err()
    };
    let refused = BTreeSet::from_iter(names.filter(is_refused));
    let for_all = match permit {
        Ok(permit) if refused.is_empty() => return Ok(permit),
        permit => permit.err().map(ErrorCode::from),
    };
    let mut named = PartitionSet::default();
    for topic in topics {
        (topic.partitions.iter()).for_each(|&index| named.insert(&topic.name, index));
    }
    let existing = named.existing_in(access.topics().image());
    let code_of = |topic: &str, index| match for_all {
        Some(code) => code,
        None if refused.contains(TopicName::clip(topic)) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        None if existing.contains(topic, index) => ErrorCode::OPERATION_NOT_ATTEMPTED,
        None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    };
    Err(AddPartitionsToTxnResponse {
        results_by_topic_v3_and_below: results(&named, code_of),
        ..Default::default()
    })
}

async fn add(request: AddPartitionsToTxnTransaction, call: Call<'_>) -> AddPartitionsToTxnResult {
    let mut named = PartitionSet::default();
    for topic in &request.topics {
        for &index in &topic.partitions {
            named.insert(&topic.name, index);
            runtime::yield_if_needed().await;
        }
    }
    let topics = call.broker.topics();
    let partitions = named.existing_in(topics.image());
    let topic_results = if partitions == named {
        let action = action(&request, partitions, call.version);
        let command = Command::new(request.transactional_id.clone(), action);
        let reply = transactions::submit(call.broker, command).await;
        results(&named, |topic, index| match &reply {
            Ok(answer) if answer.missing.contains(topic, index) => ErrorCode::TRANSACTION_ABORTABLE,
            Ok(_) => ErrorCode::NONE,
            Err(refusal) => error::code_of_transaction(refusal, call.version >= FIRST_WITH_FENCED),
        })
    } else {
        results(&named, |topic, index| {
            let is_view = topics
                .find_by_name(topic)
                .is_ok_and(|it| it.view().is_some());
            match partitions.contains(topic, index) {
                true => ErrorCode::OPERATION_NOT_ATTEMPTED,
                false if is_view => ErrorCode::INVALID_TOPIC_EXCEPTION,
                false => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            }
        })
    };
    runtime::yield_if_needed().await;
    AddPartitionsToTxnResult {
        transactional_id: request.transactional_id,
        topic_results,
    }
}

fn action(
    request: &AddPartitionsToTxnTransaction,
    partitions: PartitionSet,
    version: i16,
) -> Action {
    let producer = Producer {
        id: request.producer_id,
        epoch: request.producer_epoch,
    };
    match request.verify_only {
        true => Action::Verify {
            producer,
            partitions,
        },
        false => Action::Add {
            producer,
            partitions,
            // A broker adds partitions only for new clients.
            rule: match version {
                FIRST_FOR_BROKERS.. => EpochRule::Bumped,
                _ => EpochRule::Kept,
            },
        },
    }
}

fn results(
    partitions: &PartitionSet,
    code_of: impl Fn(&str, PartitionIndex) -> ErrorCode,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let for_topic = |(name, indexes): (String, Vec<PartitionIndex>)| {
        let result = |partition_index| AddPartitionsToTxnPartitionResult {
            partition_index,
            partition_error_code: code_of(&name, partition_index),
        };
        AddPartitionsToTxnTopicResult {
            results_by_partition: indexes.into_iter().map(result).collect(),
            name,
        }
    };
    partitions.by_topic().map(for_topic).collect()
}
