//! ListPartitionReassignments: from this broker's metadata, since Kafka's tools ask for it whenever
//! they describe a topic, and that should work without a quorum.

use std::collections::{BTreeMap, BTreeSet};

use super::{Access, Call, Handler, Reply, Whole};
use crate::metadata::{Operation, Partition, Topic};
use crate::protocol::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, PartitionReassignment,
    TopicReassignment,
};
use crate::security::Forbidden;
use crate::types::PartitionIndex;

impl Handler for ListPartitionReassignmentsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| ListPartitionReassignmentsResponse {
            error_code: forbidden.into(),
            error_message: Some(forbidden.to_string()),
            topics: Vec::from_iter(
                self.topics
                    .iter()
                    .flatten()
                    .map(|it| blank(&it.name, &it.partition_indexes)),
            ),
            ..Default::default()
        };
        access.cluster(Operation::Describe).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let mut asked = BTreeMap::<&str, BTreeSet<PartitionIndex>>::new();
        for topic in self.topics.iter().flatten() {
            (asked.entry(&topic.name).or_default()).extend(&topic.partition_indexes);
        }
        let moves_of = |topic: &Topic| {
            let indexes = asked.get(topic.name.as_str());
            let is_asked =
                |index| self.topics.is_none() || indexes.is_some_and(|it| it.contains(&index));
            let all = (0..).map(PartitionIndex).zip(&topic.partitions);
            let moving = all.filter(|(index, it)| !it.target.is_empty() && is_asked(*index));
            let partitions = Vec::from_iter(moving.map(describe));
            (!partitions.is_empty()).then(|| TopicReassignment {
                name: topic.name.to_string(),
                partitions,
            })
        };
        let image = call.broker.topics().image().clone();
        call.answer::<Self>(&ListPartitionReassignmentsResponse {
            error_message: None,
            topics: image.topics().filter_map(|it| moves_of(it)).collect(),
            ..Default::default()
        })
    }
}

/// A refusal repeats what was asked, as Kafka's does.
fn blank(name: &str, indexes: &[PartitionIndex]) -> TopicReassignment {
    let blank = |&partition_index| PartitionReassignment {
        partition_index,
        ..Default::default()
    };
    TopicReassignment {
        name: name.into(),
        partitions: indexes.iter().map(blank).collect(),
    }
}

/// The target comes first and in its order, which is how tools learn it.
fn describe((partition_index, partition): (PartitionIndex, &Partition)) -> PartitionReassignment {
    let (target, replicas) = (&partition.target, partition.replicas.iter().copied());
    let removing_replicas = Vec::from_iter(replicas.filter(|id| !target.contains(id)));
    let adding = partition.adding.iter().copied();
    PartitionReassignment {
        partition_index,
        replicas: [&target[..], &removing_replicas].concat(),
        adding_replicas: adding.filter(|id| target.contains(id)).collect(),
        removing_replicas,
    }
}
