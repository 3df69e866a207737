//! CreatePartitions: answered once the partitions are durable and visible on every shard.

use std::collections::BTreeSet;

use super::{Access, Call, Handler, Reply, Sifted, error};
use crate::controller::{CreatePartitions, NewPartitions};
use crate::metadata::Operation;
use crate::protocol::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsResult,
    CreatePartitionsTopic,
};
use crate::security::Resource;

impl Handler for CreatePartitionsRequest {
    type Permit = Sifted<CreatePartitionsResult>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.topics, |topic| {
            let outcome = access.require(Operation::Alter, Resource::topic(&topic.name));
            outcome.map_err(|forbidden| CreatePartitionsResult {
                name: topic.name.clone(),
                error_code: forbidden.into(),
                error_message: Some(forbidden.to_string()),
            })
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let names = Vec::from_iter(self.topics.iter().map(|topic| topic.name.clone()));
        let topics = self.topics.into_iter().map(new_partitions).collect();
        let validate_only = self.validate_only;
        let command = CreatePartitions {
            topics,
            validate_only,
        };
        let results = match names.is_empty() {
            true => Ok(Vec::new()),
            false => call.broker.node.quorum.submit(command).await,
        };
        let mut seen = BTreeSet::new();
        let outcomes = names.iter().zip(error::outcomes(&results));
        let outcomes = outcomes.filter(|&(name, _)| seen.insert(name));
        let results = outcomes.map(|(name, outcome)| {
            if let Ok(topic) = outcome
                && !self.validate_only
            {
                tracing::info!("topic {name} now has {} partitions", topic.partitions.len());
            }
            let (error_code, error_message) = error::fields(outcome);
            CreatePartitionsResult {
                name: name.clone(),
                error_code,
                error_message,
            }
        });
        call.answer::<Self>(&CreatePartitionsResponse {
            results: results.chain(refusals).collect(),
            ..Default::default()
        })
    }
}

fn new_partitions(topic: CreatePartitionsTopic) -> NewPartitions {
    NewPartitions {
        topic: topic.name,
        total: topic.count,
        assignments: (topic.assignments)
            .map(|assigned| assigned.into_iter().map(|each| each.broker_ids).collect()),
    }
}
