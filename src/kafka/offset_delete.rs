//! OffsetDelete: answered once the deletions are synced.

use super::{Access, Call, Handler, Reply, Sifted, error};
use crate::broker::groups;
use crate::metadata::Operation;
use crate::protocol::{
    ErrorCode, OffsetDeletePartition, OffsetDeletePartitionResponse, OffsetDeleteRequest,
    OffsetDeleteResponse, OffsetDeleteTopic, OffsetDeleteTopicResponse,
};
use crate::security::{Forbidden, Resource};
use crate::types::{PartitionId, TopicId};

impl Handler for OffsetDeleteRequest {
    type Permit = Sifted<OffsetDeleteTopicResponse>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        let refuse = |forbidden: Forbidden| OffsetDeleteResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        access
            .require(Operation::Delete, Resource::group(&self.group_id))
            .map_err(refuse)?;
        Ok(access.sift(&mut self.topics, |topic| {
            let outcome = access.require(Operation::Read, Resource::topic(&topic.name));
            outcome.map_err(|it| answer(topic.clone(), std::iter::repeat(it.into())))
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let known = call.broker.topics();
        let mut partitions = Vec::new();
        for asked in &self.topics {
            // No topic has the zero id, so the coordinator refuses these as unknown.
            let topic = (known.find_by_name(&asked.name)).map_or(TopicId::ZERO, |it| it.topic.id);
            let indexes = asked.partitions.iter().map(|it| it.partition_index);
            partitions.extend(indexes.map(|index| PartitionId { topic, index }));
        }
        let deleted = groups::delete_offsets(call.broker, self.group_id, partitions).await;
        let mut response = OffsetDeleteResponse {
            error_code: error::code_of_outcome(&deleted),
            ..Default::default()
        };
        if let Ok(outcomes) = deleted {
            let mut codes = outcomes.iter().map(error::code_of_outcome);
            let topics = self.topics.into_iter();
            response.topics = topics.map(|topic| answer(topic, &mut codes)).collect();
            response.topics.extend(refusals);
        }
        call.answer::<Self>(&response)
    }
}

fn answer(
    topic: OffsetDeleteTopic,
    codes: impl Iterator<Item = ErrorCode>,
) -> OffsetDeleteTopicResponse {
    let answer = |(asked, error_code): (OffsetDeletePartition, _)| OffsetDeletePartitionResponse {
        partition_index: asked.partition_index,
        error_code,
    };
    OffsetDeleteTopicResponse {
        name: topic.name,
        partitions: topic
            .partitions
            .into_iter()
            .zip(codes)
            .map(answer)
            .collect(),
    }
}
