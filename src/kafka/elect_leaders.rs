//! ElectLeaders: preferred or unclean elections, for the partitions named or for all that need one.

use super::by_partition::id_of;
use super::{Access, Call, Handler, Reply, Whole, error};
use crate::controller::{ElectLeaders, Refusal};
use crate::metadata::{Image, Operation};
use crate::protocol::{
    ElectLeadersRequest, ElectLeadersResponse, ElectLeadersTopic, ErrorCode, PREFERRED_ELECTION,
    PartitionElection, TopicElections, UNCLEAN_ELECTION,
};
use crate::security::Forbidden;

impl Handler for ElectLeadersRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| ElectLeadersResponse {
            error_code: forbidden.into(),
            replica_election_results: Vec::from_iter(
                self.topic_partitions
                    .iter()
                    .flatten()
                    .map(|topic| refused(topic, forbidden)),
            ),
            ..Default::default()
        };
        access.cluster(Operation::Alter).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let image = call.broker.topics().image().clone();
        let is_for_all = self.topic_partitions.is_none();
        let topics = self.topic_partitions.unwrap_or_else(|| all(&image));
        let mut partitions = Vec::new();
        for ElectLeadersTopic {
            topic,
            partitions: indexes,
        } in &topics
        {
            partitions.extend(indexes.iter().map(|&index| id_of(&image, topic, index)));
        }
        let (count, is_unclean) = (partitions.len(), self.election_type == UNCLEAN_ELECTION);
        let command = ElectLeaders {
            partitions,
            is_unclean,
        };
        let outcomes = match self.election_type {
            PREFERRED_ELECTION | UNCLEAN_ELECTION => {
                (call.broker.node.quorum.submit(command).await).map_err(Refusal::from)
            }
            other => Err(Refusal::invalid(format!(
                "there is no election of type {other}"
            ))),
        };
        let error_code = (outcomes.as_ref()).map_or_else(|it| it.code, |_| ErrorCode::NONE);
        let mut outcomes =
            (outcomes.unwrap_or_else(|refusal| vec![Err(refusal); count])).into_iter();
        let mut results = Vec::new();
        for ElectLeadersTopic { topic, partitions } in topics {
            let mut partition_result = Vec::new();
            for (partition_id, outcome) in partitions.into_iter().zip(&mut outcomes) {
                if is_unclean && outcome.is_ok() {
                    tracing::warn!(
                        "{topic}-{partition_id} was given a leader that may lack records"
                    );
                }
                let (error_code, error_message) = error::fields(outcome);
                if !is_for_all || error_code != ErrorCode::ELECTION_NOT_NEEDED {
                    partition_result.push(PartitionElection {
                        partition_id,
                        error_code,
                        error_message,
                    });
                }
            }
            results.push(TopicElections {
                topic,
                partition_result,
            });
        }
        call.answer::<Self>(&ElectLeadersResponse {
            error_code,
            replica_election_results: results,
            ..Default::default()
        })
    }
}

fn refused(topic: &ElectLeadersTopic, forbidden: Forbidden) -> TopicElections {
    let refuse = |&partition_id| PartitionElection {
        partition_id,
        error_code: forbidden.into(),
        error_message: None,
    };
    TopicElections {
        topic: topic.topic.clone(),
        partition_result: topic.partitions.iter().map(refuse).collect(),
    }
}

fn all(image: &Image) -> Vec<ElectLeadersTopic> {
    Vec::from_iter(image.topics().map(|topic| ElectLeadersTopic {
        topic: topic.name.to_string(),
        partitions: topic.partition_ids().map(|id| id.index).collect(),
    }))
}
