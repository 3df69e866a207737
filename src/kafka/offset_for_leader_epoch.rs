//! OffsetForLeaderEpoch: where an epoch ends, by which a reader checks its position after a restart.

use super::{Access, Call, Each, Handler, Reply, error};
use crate::broker;
use crate::metadata::{Operation, ResourceType};
use crate::protocol::{
    OffsetForLeaderEpochPartition, OffsetForLeaderEpochPartitionResponse,
    OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, OffsetForLeaderEpochTopicResponse,
};

impl Handler for OffsetForLeaderEpochRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        let permit = access.each(Operation::Describe, ResourceType::Topic);
        Ok(permit.unless_on_cluster(Operation::ClusterAction, access))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let topics = call.broker.topics();
        let route = |name: &str, asked: &OffsetForLeaderEpochPartition| {
            let target = permit.topic_by_name(&topics, name, call)?.target_in_epoch(
                asked.partition,
                asked.current_leader_epoch,
                call.broker,
            )?;
            Ok((target, (asked.current_leader_epoch, asked.leader_epoch)))
        };
        let queries = self.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|asked| route(&topic.topic, asked))
        });
        let mut results = broker::find_epoch_ends(call.broker, queries.collect())
            .await
            .into_iter();

        let mut answer = |asked: &OffsetForLeaderEpochPartition| {
            let mut answer = OffsetForLeaderEpochPartitionResponse {
                partition: asked.partition,
                ..Default::default()
            };
            match results.next().expect("each query has a result") {
                Ok(None) => {}
                Ok(Some(end)) => {
                    (answer.leader_epoch, answer.end_offset) = (end.epoch, end.end_offset)
                }
                Err(error) => answer.error_code = error::code_of(&error),
            }
            answer
        };
        let topics = self
            .topics
            .into_iter()
            .map(|topic| OffsetForLeaderEpochTopicResponse {
                topic: topic.topic,
                partitions: topic.partitions.iter().map(&mut answer).collect(),
            });
        call.answer::<Self>(&OffsetForLeaderEpochResponse {
            topics: topics.collect(),
            ..Default::default()
        })
    }
}
