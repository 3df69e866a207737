//! AlterPartitionReassignments: answered once the moves have begun, not once they are over.

use super::by_partition::id_of;
use super::{Access, Call, Handler, Reply, Whole, error};
use crate::controller::{Reassign, Refusal};
use crate::metadata::Operation;
use crate::protocol::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ReassignablePartition,
    ReassignablePartitionResponse, ReassignableTopic, ReassignableTopicResponse,
};
use crate::security::Forbidden;

impl Handler for AlterPartitionReassignmentsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| AlterPartitionReassignmentsResponse {
            error_code: forbidden.into(),
            error_message: Some(forbidden.to_string()),
            responses: Vec::from_iter(
                self.topics
                    .drain(..)
                    .map(|topic| report(topic, std::iter::repeat_with(|| Err(forbidden.into())))),
            ),
            ..Default::default()
        };
        access.cluster(Operation::Alter).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let mut targets = Vec::new();
        let image = call.broker.topics().image().clone();
        for topic in &self.topics {
            targets.extend(topic.partitions.iter().map(|partition| {
                let id = id_of(&image, &topic.name, partition.partition_index);
                (id, partition.replicas.clone())
            }));
        }
        let command = Reassign {
            targets,
            may_change_replica_count: self.allow_replication_factor_change,
        };
        let mut response = AlterPartitionReassignmentsResponse {
            allow_replication_factor_change: self.allow_replication_factor_change,
            error_message: None,
            ..Default::default()
        };
        match call.broker.node.quorum.submit(command).await {
            Ok(outcomes) => {
                let mut outcomes = outcomes.into_iter();
                let topics = self.topics.into_iter();
                response.responses = topics.map(|it| report(it, &mut outcomes)).collect();
            }
            Err(error) => {
                (response.error_code, response.error_message) = Refusal::from(error).into_fields();
            }
        }
        call.answer::<Self>(&response)
    }
}

fn report(
    topic: ReassignableTopic,
    outcomes: impl Iterator<Item = Result<(), Refusal>>,
) -> ReassignableTopicResponse {
    let each = |(partition, outcome): (&ReassignablePartition, Result<(), Refusal>)| {
        let (name, partition_index) = (&topic.name, partition.partition_index);
        match (&outcome, &partition.replicas) {
            (Err(_), _) => {}
            (_, None) => tracing::info!("the move of {name}-{partition_index} is called off"),
            (_, Some(replicas)) => {
                let ids = Vec::from_iter(replicas.iter().map(|id| id.0));
                tracing::info!("{name}-{partition_index} is assigned to the brokers {ids:?}");
            }
        }
        let (error_code, error_message) = error::fields(outcome);
        ReassignablePartitionResponse {
            partition_index,
            error_code,
            error_message,
        }
    };
    ReassignableTopicResponse {
        partitions: topic.partitions.iter().zip(outcomes).map(each).collect(),
        name: topic.name,
    }
}
