//! DescribeProducers: what a partition knows of its producers, by which a hanging transaction is found.

use std::collections::HashSet;

use super::{Access, Call, Each, Handler, Reply, error};
use crate::broker;
use crate::metadata::{Operation, ResourceType};
use crate::partition::PartitionError;
use crate::protocol::{
    ActiveProducer, DescribeProducersPartitionResult, DescribeProducersRequest,
    DescribeProducersResponse, DescribeProducersTopicResult, ErrorCode,
};
use crate::storage::Producer;
use crate::types::{Offset, PartitionIndex, ProducerId, Sequence, TopicName};

impl Handler for DescribeProducersRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        Ok(access.each(Operation::Read, ResourceType::Topic))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let topics = call.broker.topics();
        let route = |name: &str, index| {
            let entry = permit.topic_by_name(&topics, name, call)?;
            Ok((entry.target(index, call.broker.shard_count())?, ()))
        };
        // Each partition is described once, or a small request could have a vast answer.
        let (mut seen, mut are_first, mut parts) = (HashSet::new(), Vec::new(), Vec::new());
        for topic in &self.topics {
            let name = TopicName::clip(&topic.name);
            for &index in &topic.partition_indexes {
                let is_first = seen.insert((name, index));
                are_first.push(is_first);
                parts.extend(is_first.then(|| route(name, index)));
            }
        }
        let mut results = broker::describe_producers(call.broker, parts)
            .await
            .into_iter();

        let mut are_first = are_first.into_iter();
        let mut answer = |&partition_index: &PartitionIndex| {
            let result = are_first.next().filter(|&is_first| is_first);
            let (error_code, active_producers) = match result.and_then(|_| results.next()) {
                // Tools ask every partition, and would stop at an error.
                Some(Err(PartitionError::View(_))) => (ErrorCode::NONE, Vec::new()),
                Some(Ok(producers)) => (ErrorCode::NONE, producers.iter().map(describe).collect()),
                Some(Err(error)) => (error::code_of(&error), Vec::new()),
                None => (ErrorCode::INVALID_REQUEST, Vec::new()),
            };
            DescribeProducersPartitionResult {
                partition_index,
                error_code,
                error_message: None,
                active_producers,
            }
        };
        let topics = self
            .topics
            .into_iter()
            .map(|topic| DescribeProducersTopicResult {
                partitions: topic.partition_indexes.iter().map(&mut answer).collect(),
                name: topic.name,
            });
        call.answer::<Self>(&DescribeProducersResponse {
            topics: topics.collect(),
            ..Default::default()
        })
    }
}

fn describe((id, producer): &(ProducerId, Producer)) -> ActiveProducer {
    let last_batch = producer.batches.last();
    ActiveProducer {
        producer_id: *id,
        producer_epoch: producer.epoch.0.into(),
        last_sequence: last_batch.map_or(Sequence::NONE, |batch| batch.last_sequence),
        last_timestamp: producer.active_at,
        coordinator_epoch: producer.coordinator_epoch,
        current_txn_start_offset: producer.transaction_start.unwrap_or(Offset::NONE),
    }
}
