//! Adds partitions to topics that exist.

use std::sync::Arc;

use fastrand::Rng;

use super::refusal::in_words;
use super::{Command, Context, Decision, TopicError, TopicResults, placement, repeated};
use crate::config::{PARTITIONS_MAX, PARTITIONS_PER_REQUEST_MAX};
use crate::metadata::{Image, Record, Topic};
use crate::protocol::message;
use crate::types::NodeId;

message! {
    pub struct CreatePartitions {
        topics: Vec<NewPartitions>,
        validate_only: bool,
    }

    /// More partitions for one topic, not yet checked.
    pub struct NewPartitions {
        topic: String,
        total: i32,
        /// Each new partition's replicas, the leader first; `None` to leave that to the controller.
        assignments: Option<Vec<Vec<NodeId>>>,
    }
}

impl Command for CreatePartitions {
    type Reply = TopicResults;

    fn decide(self, Context { image, rng, .. }: Context<'_>) -> Decision<TopicResults> {
        create_partitions(image, &self.topics, self.validate_only, rng).map(in_words)
    }
}

/// Each topic succeeds or fails alone. With `validate_only` there are no records.
fn create_partitions(
    image: &Image,
    topics: &[NewPartitions],
    validate_only: bool,
    rng: &mut Rng,
) -> Decision<TopicResults<TopicError>> {
    let repeated = repeated(topics.iter().map(|new| &new.topic));
    let (mut accepted, mut total_in_cluster) = (0, image.partition_count());
    let grow = |new: &NewPartitions| {
        if repeated.contains(&new.topic) {
            return Err(TopicError::Repeated);
        }
        let topic = image.topic_by_name(&new.topic);
        let mut topic = Topic::clone(topic.ok_or(TopicError::UnknownName)?);
        if topic.name.is_internal() {
            return Err(TopicError::FixedPartitions);
        } else if let Some(source) = topic.view_source() {
            return Err(TopicError::ViewPartitions(source.into()));
        }
        let (present, total) = (topic.partitions.len(), new.total);
        let added = usize::try_from(total).unwrap_or(0).saturating_sub(present);
        let in_cluster = total_in_cluster + added * (1 + image.views_of(&topic).count());
        if added == 0 {
            return Err(TopicError::NoIncrease { present, total });
        } else if accepted + added > PARTITIONS_PER_REQUEST_MAX {
            return Err(TopicError::RequestTooLarge(accepted + added));
        } else if in_cluster > PARTITIONS_MAX {
            return Err(TopicError::ClusterFull(in_cluster));
        }
        let replicas = topic.partitions[0].lasting_replicas().len();
        topic.partitions.extend(match &new.assignments {
            None => placement::spread(image, added, replicas as i16, rng)?,
            Some(assigned) if assigned.len() != added => {
                let assigned = assigned.len();
                return Err(TopicError::AssignmentCount { added, assigned });
            }
            Some(assigned) => placement::as_appended(image, present, replicas, assigned)?,
        });
        (accepted, total_in_cluster) = (accepted + added, in_cluster);
        Ok(Arc::new(topic))
    };
    let reply: TopicResults<TopicError> = topics.iter().map(grow).collect();
    let grown = reply.iter().flatten().filter(|_| !validate_only);
    let records = grown.cloned().map(Record::Topic).collect();
    Decision { records, reply }
}
