//! DescribeTopicPartitions: topics in the order of their names, up to a number of partitions.

use std::collections::BTreeSet;

use super::{Access, Call, Each, Handler, Reply, metadata};
use crate::metadata::{Image, Operation, ResourceType, Topic};
use crate::protocol::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, DescribedPartition,
    DescribedTopic, ErrorCode, PartitionCursor,
};
use crate::security::Resource;
use crate::types::{PartitionIndex, TopicName};

impl Handler for DescribeTopicPartitionsRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        Ok(access.each(Operation::Describe, ResourceType::Topic))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let named = BTreeSet::from_iter(self.topics.iter().map(|topic| topic.name.as_str()));
        let is_invalid = |cursor: &PartitionCursor| {
            cursor.partition_index.0 < 0
                || !named.is_empty() && !named.contains(&*cursor.topic_name)
        };
        if self.cursor.as_ref().is_some_and(is_invalid) {
            let refuse = |name| failed(name, ErrorCode::INVALID_REQUEST);
            return call.answer::<Self>(&DescribeTopicPartitionsResponse {
                topics: self
                    .topics
                    .iter()
                    .map(|topic| refuse(&topic.name))
                    .collect(),
                ..Default::default()
            });
        }
        let limit = usize::try_from(self.response_partition_limit).unwrap_or(0);
        let limit = limit.clamp(1, call.broker.config().max_request_partition_size_limit);
        let (topics, start) = (call.broker.topics(), self.cursor.unwrap_or_default());
        let (image, listener) = (topics.image(), &call.session.listener);
        let is_due = |name: &&str| *name >= start.topic_name.as_str();
        let mut names = Vec::from_iter(named.iter().copied().filter(is_due));
        let check =
            |name: &&str| (permit.require(name, call)).map_err(|it| failed(name, it.into()));
        let refusals = call.access().sift(&mut names, check);
        let mut response = if named.is_empty() {
            let all = image.topics().map(|it| it.name.as_str()).filter(is_due);
            page(
                image,
                listener,
                all.filter(|it| permit.shows(it, call)),
                &start,
                limit,
            )
        } else {
            page(image, listener, names.into_iter(), &start, limit)
        };
        for topic in &mut response.topics {
            let resource = Resource::topic(topic.name.as_deref().unwrap_or_default());
            topic.topic_authorized_operations = call.access().operations(resource);
        }
        response.topics.extend(refusals);
        call.answer::<Self>(&response)
    }
}

fn page<'a>(
    image: &Image,
    listener: &str,
    names: impl Iterator<Item = &'a str>,
    start: &PartitionCursor,
    mut room: usize,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    for name in names {
        let cursor = |index: usize| PartitionCursor {
            topic_name: name.into(),
            partition_index: PartitionIndex(index as i32),
        };
        if room == 0 {
            response.next_cursor = Some(cursor(0));
            break;
        }
        let Some(topic) = image.topic_by_name(name) else {
            response.topics.push(missing(name));
            continue;
        };
        let first = match name == start.topic_name {
            true => start.partition_index.0 as usize,
            false => 0,
        };
        let described = describe(image, listener, topic, first, room);
        let end = first + described.partitions.len();
        room -= described.partitions.len();
        response.topics.push(described);
        if end < image.source_of(topic).partitions.len() {
            response.next_cursor = Some(cursor(end));
            break;
        }
    }
    response
}

fn describe(
    image: &Image,
    listener: &str,
    topic: &Topic,
    first: usize,
    count: usize,
) -> DescribedTopic {
    let partitions = image
        .source_of(topic)
        .partitions
        .iter()
        .zip(0..)
        .skip(first)
        .take(count);
    let partitions = partitions.map(|(partition, index)| DescribedPartition {
        partition_index: PartitionIndex(index),
        leader_id: metadata::leader(image, listener, partition),
        leader_epoch: partition.leader_epoch,
        replica_nodes: partition.replicas.clone(),
        isr_nodes: partition.isr.clone(),
        eligible_leader_replicas: Some(partition.eligible.clone()),
        offline_replicas: metadata::offline_replicas(image, listener, partition),
        last_known_elr: Some(Vec::new()),
        ..Default::default()
    });
    DescribedTopic {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.to_string()),
        topic_id: topic.id,
        is_internal: topic.name.is_internal(),
        partitions: partitions.collect(),
        ..Default::default()
    }
}

fn missing(name: &str) -> DescribedTopic {
    let (error_code, is_internal) = match name.parse::<TopicName>() {
        Ok(name) => (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, name.is_internal()),
        Err(_) => (ErrorCode::INVALID_TOPIC_EXCEPTION, false),
    };
    DescribedTopic {
        is_internal,
        ..failed(name, error_code)
    }
}

fn failed(name: &str, error_code: ErrorCode) -> DescribedTopic {
    DescribedTopic {
        error_code,
        name: Some(name.into()),
        ..Default::default()
    }
}
