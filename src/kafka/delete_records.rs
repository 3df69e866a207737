//! DeleteRecords: answered once the partitions' new start offsets are durable on every in-sync
//! replica, or the timeout has passed.

use std::time::Duration;

use super::{Access, Call, Each, Handler, Reply, error};
use crate::broker;
use crate::metadata::{Operation, ResourceType};
use crate::partition::PartitionError;
use crate::protocol::{
    DeleteRecordsPartition, DeleteRecordsPartitionResult, DeleteRecordsRequest,
    DeleteRecordsResponse, DeleteRecordsTopicResult, ErrorCode,
};
use crate::types::Offset;

impl Handler for DeleteRecordsRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        Ok(access.each(Operation::Delete, ResourceType::Topic))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let topics = call.broker.topics();
        let route = |name: &str, asked: &DeleteRecordsPartition| {
            let entry = permit.topic_by_name(&topics, name, call)?;
            let target = entry.target(asked.partition_index, call.broker.shard_count())?;
            match entry.topic.name.is_internal() {
                true => Err(PartitionError::InternalTopic),
                false => Ok((
                    target,
                    Some(asked.offset).filter(|&offset| offset != Offset::NONE),
                )),
            }
        };
        let parts = self.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|asked| route(&topic.name, asked))
        });
        let patience = Duration::from_millis(self.timeout_ms.max(0) as u64);
        let mut results = broker::delete_records(call.broker, parts.collect(), patience)
            .await
            .into_iter();

        let mut answer = |asked: &DeleteRecordsPartition| {
            let result = results.next().expect("each part has a result");
            DeleteRecordsPartitionResult {
                partition_index: asked.partition_index,
                error_code: result
                    .as_ref()
                    .err()
                    .map_or(ErrorCode::NONE, error::code_of),
                low_watermark: result.unwrap_or(Offset::NONE),
            }
        };
        let topics = self
            .topics
            .into_iter()
            .map(|topic| DeleteRecordsTopicResult {
                name: topic.name,
                partitions: topic.partitions.iter().map(&mut answer).collect(),
            });
        call.answer::<Self>(&DeleteRecordsResponse {
            topics: topics.collect(),
            ..Default::default()
        })
    }
}
