//! ListOffsets: a partition's first offset, its end, or the offset for a time.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::{Access, Call, Handler, Reply, Sifted, error};
use crate::broker::{self, OffsetRequest};
use crate::metadata::Operation;
use crate::partition::{OffsetQuery, PartitionError};
use crate::protocol::{
    ErrorCode, ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest,
    ListOffsetsResponse, ListOffsetsTopic, ListOffsetsTopicResponse, Request,
};
use crate::security::Resource;
use crate::types::{Isolation, NodeId, Timestamp, TopicName};

const FIRST_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

impl Handler for ListOffsetsRequest {
    /// Version 0 lists segments' offsets, for clients that cannot read record batches anyway.
    const SERVED: RangeInclusive<i16> = 1..=*Self::VERSIONS.end();

    type Permit = Sifted<ListOffsetsTopicResponse>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.topics, |topic| {
            let outcome = access.require(Operation::Describe, Resource::topic(&topic.name));
            outcome.map_err(|forbidden| refused(topic, forbidden.into()))
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let all = || {
            self.topics.iter().flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(move |asked| (TopicName::clip(&topic.name), asked))
            })
        };
        let mut mentions = HashMap::new();
        for (name, partition) in all() {
            *mentions
                .entry((name, partition.partition_index))
                .or_insert(0) += 1;
        }
        let query_of = |name, partition: &ListOffsetsPartition| match mentions
            [&(name, partition.partition_index)]
        {
            1 => query(partition.timestamp, call.version).ok_or(ErrorCode::UNSUPPORTED_VERSION),
            _ => Err(ErrorCode::INVALID_REQUEST),
        };
        let topics = call.broker.topics();
        let route = |name: &str, partition: &ListOffsetsPartition, query| {
            let (topic, believed) = (topics.find_by_name(name)?, partition.current_leader_epoch);
            let target = topic.target_in_epoch(partition.partition_index, believed, call.broker)?;
            let view = topic.view();
            Ok((
                target,
                OffsetRequest {
                    query,
                    believed,
                    view,
                },
            ))
        };
        let queries =
            all().filter_map(|(name, asked)| Some(route(name, asked, query_of(name, asked).ok()?)));
        // As in Kafka, the level is only a consumer's to choose.
        let isolation = match self.replica_id {
            NodeId::NONE => Isolation::of_level(self.isolation_level),
            _ => Isolation::ReadUncommitted,
        };
        let mut results = broker::find_offsets(call.broker, queries.collect(), isolation)
            .await
            .into_iter();

        let mut answer = |name, partition: &ListOffsetsPartition| {
            let mut answer = ListOffsetsPartitionResponse {
                partition_index: partition.partition_index,
                ..Default::default()
            };
            match query_of(name, partition)
                .map(|_| results.next().expect("each query has a result"))
            {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(found))) => {
                    answer.offset = found.offset;
                    answer.timestamp = found.timestamp;
                    answer.leader_epoch = found.leader_epoch;
                }
                Ok(Err(PartitionError::CatchingUp | PartitionError::StillSearching))
                    if call.version < FIRST_WITH_OFFSET_NOT_AVAILABLE =>
                {
                    answer.error_code = ErrorCode::LEADER_NOT_AVAILABLE;
                }
                Ok(Err(error)) => answer.error_code = error::code_of(&error),
                Err(code) => answer.error_code = code,
            }
            answer
        };
        let topics = self.topics.iter().map(|topic| ListOffsetsTopicResponse {
            name: topic.name.clone(),
            partitions: topic
                .partitions
                .iter()
                .map(|asked| answer(TopicName::clip(&topic.name), asked))
                .collect(),
        });
        call.answer::<Self>(&ListOffsetsResponse {
            topics: topics.chain(refusals).collect(),
            ..Default::default()
        })
    }
}

fn refused(topic: &ListOffsetsTopic, error_code: ErrorCode) -> ListOffsetsTopicResponse {
    let refuse = |asked: &ListOffsetsPartition| ListOffsetsPartitionResponse {
        partition_index: asked.partition_index,
        error_code,
        ..Default::default()
    };
    ListOffsetsTopicResponse {
        name: topic.name.clone(),
        partitions: topic.partitions.iter().map(refuse).collect(),
    }
}

/// `None` for a special timestamp that `version` does not have.
fn query(timestamp: Timestamp, version: i16) -> Option<OffsetQuery> {
    Some(match (timestamp, version) {
        (Timestamp(0..), _) => OffsetQuery::AtOrAfter(timestamp),
        (ListOffsetsPartition::LATEST, _) => OffsetQuery::End,
        (ListOffsetsPartition::EARLIEST, _) | (ListOffsetsPartition::EARLIEST_LOCAL, 8..) => {
            OffsetQuery::Start
        }
        (ListOffsetsPartition::MAX_TIMESTAMP, 7..) => OffsetQuery::MaxTimestamp,
        (ListOffsetsPartition::LATEST_TIERED, 9..)
        | (ListOffsetsPartition::EARLIEST_PENDING_UPLOAD, 11..) => OffsetQuery::Tiered,
        _ => return None,
    })
}
