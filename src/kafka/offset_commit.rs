//! OffsetCommit: refused, since there is nowhere to keep a group's offsets yet.
//!
//! Consumers commit by default, and some retry for ever when the connection is closed on them. An
//! error that is not retried lets those that assign themselves partitions read and close.

use super::{Call, Handler, Reply};
use crate::protocol::{
    ErrorCode, OffsetCommitPartition, OffsetCommitPartitionResponse, OffsetCommitRequest,
    OffsetCommitResponse, OffsetCommitTopicResponse,
};

impl Handler for OffsetCommitRequest {
    async fn serve(self, call: Call<'_>) -> Reply {
        let refuse = |partition: &OffsetCommitPartition| OffsetCommitPartitionResponse {
            partition_index: partition.partition_index,
            error_code: ErrorCode::UNSUPPORTED_VERSION,
        };
        let topics = self
            .topics
            .into_iter()
            .map(|topic| OffsetCommitTopicResponse {
                name: topic.name,
                topic_id: topic.topic_id,
                partitions: topic.partitions.iter().map(refuse).collect(),
            });
        call.answer::<Self>(&OffsetCommitResponse {
            topics: topics.collect(),
            ..Default::default()
        })
    }
}
