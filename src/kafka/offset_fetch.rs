//! OffsetFetch: no group has an offset, since none can be committed yet.

use super::{Call, Handler, Reply};
use crate::protocol::{
    OffsetFetchGroupResponse, OffsetFetchPartitionResponse, OffsetFetchRequest,
    OffsetFetchResponse, OffsetFetchTopic, OffsetFetchTopicResponse,
};
use crate::types::Offset;

impl Handler for OffsetFetchRequest {
    async fn serve(self, call: Call<'_>) -> Reply {
        let groups = self
            .groups
            .into_iter()
            .map(|group| OffsetFetchGroupResponse {
                group_id: group.group_id,
                topics: uncommitted(group.topics),
                ..Default::default()
            });
        call.answer::<Self>(&OffsetFetchResponse {
            topics: uncommitted(self.topics),
            groups: groups.collect(),
            ..Default::default()
        })
    }
}

fn uncommitted(topics: Option<Vec<OffsetFetchTopic>>) -> Vec<OffsetFetchTopicResponse> {
    let partition = |partition_index| OffsetFetchPartitionResponse {
        partition_index,
        committed_offset: Offset::NONE,
        ..Default::default()
    };
    let topic = |topic: OffsetFetchTopic| OffsetFetchTopicResponse {
        name: topic.name,
        topic_id: topic.topic_id,
        partitions: topic.partition_indexes.into_iter().map(partition).collect(),
    };
    topics.into_iter().flatten().map(topic).collect()
}
