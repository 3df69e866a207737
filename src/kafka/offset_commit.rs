//! OffsetCommit: answered once the offsets are synced. A connection's commits overlap meanwhile.

use super::{Access, Call, Each, Handler, Reply, Response, error};
use crate::broker::{TopicEntry, groups};
use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::{Commit, GroupError, NewOffset, Outcomes};
use crate::metadata::{Operation, ResourceType};
use crate::partition::PartitionError;
use crate::protocol::{
    ErrorCode, OffsetCommitPartitionResponse, OffsetCommitRequest, OffsetCommitResponse,
    OffsetCommitTopic, OffsetCommitTopicResponse,
};
use crate::runtime;
use crate::security::{Forbidden, Resource};
use crate::types::{PartitionId, PartitionIndex};

const FIRST_WITH_GROUP_ID_NOT_FOUND: i16 = 9;
const FIRST_WITH_MEMBER_EPOCHS: i16 = 9;
const FIRST_WITH_TOPIC_IDS: i16 = 10;
const DEFAULT_RETENTION: i64 = -1;

impl Handler for OffsetCommitRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        let refuse = |forbidden: Forbidden| OffsetCommitResponse {
            topics: Vec::from_iter(self.topics.iter().map(|it| refused(it, forbidden.into()))),
            ..Default::default()
        };
        access
            .require(Operation::Read, Resource::group(&self.group_id))
            .map_err(refuse)?;
        Ok(access.each(Operation::Read, ResourceType::Topic))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let mut commit = Commit {
            group: self.group_id,
            identity: Identity {
                member_id: self.member_id,
                instance_id: self.group_instance_id,
            },
            generation: self.generation_id_or_member_epoch,
            predates_epochs: call.version < FIRST_WITH_MEMBER_EPOCHS,
            retention_ms: Some(self.retention_time_ms).filter(|&ms| ms != DEFAULT_RETENTION),
            offsets: Vec::new(),
        };
        let resolve = |topic| resolve(topic, &mut commit.offsets, &permit, call);
        let topics = self.topics.into_iter().map(resolve).collect();
        let mut response = OffsetCommitResponse {
            topics,
            ..Default::default()
        };
        if commit.offsets.is_empty() {
            return call.answer::<Self>(&response);
        }
        let cost = |offset: &NewOffset| size_of::<NewOffset>() + offset.metadata.len();
        let memory = (call.broker.memory.requests).charge(commit.offsets.iter().map(cost).sum());
        let outcomes = groups::commit_offsets(call.broker, commit).await;
        let (version, correlation_id) = (call.version, call.correlation_id);
        let replies = call.broker.memory.replies.clone();
        Reply::Pending(runtime::spawn(async move {
            fill(&mut response, &outcomes.await, version);
            drop(memory);
            Ok(Response::of::<Self>(
                &response,
                correlation_id,
                version,
                &replies,
            ))
        }))
    }
}

fn refused(topic: &OffsetCommitTopic, error_code: ErrorCode) -> OffsetCommitTopicResponse {
    let partitions = topic
        .partitions
        .iter()
        .map(|it| OffsetCommitPartitionResponse {
            partition_index: it.partition_index,
            error_code,
        });
    OffsetCommitTopicResponse {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}

/// `outcomes` are for the partitions that have not been refused yet.
fn fill(
    response: &mut OffsetCommitResponse,
    outcomes: &Result<Outcomes, GroupError>,
    version: i16,
) {
    let answers = response.topics.iter_mut().flat_map(|it| &mut it.partitions);
    let passed_on = answers.filter(|answer| answer.error_code == ErrorCode::NONE);
    for (index, answer) in passed_on.enumerate() {
        answer.error_code = match outcomes.as_ref().and_then(|all| all[index].as_ref()) {
            Ok(()) => ErrorCode::NONE,
            Err(GroupError::UnknownGroup) if version < FIRST_WITH_GROUP_ID_NOT_FOUND => {
                ErrorCode::ILLEGAL_GENERATION
            }
            Err(error) => error::code_of_group(error),
        };
    }
}

/// Refuses the partitions that do not exist or may not be read, whatever the group will say, and
/// adds the others to `offsets`.
fn resolve(
    topic: OffsetCommitTopic,
    offsets: &mut Vec<NewOffset>,
    permit: &Each,
    call: Call<'_>,
) -> OffsetCommitTopicResponse {
    let topics = call.broker.topics();
    let entry = match call.version {
        FIRST_WITH_TOPIC_IDS.. => permit.topic_by_id(&topics, topic.topic_id, call),
        _ => permit.topic_by_name(&topics, &topic.name, call),
    };
    let mut answers = Vec::with_capacity(topic.partitions.len());
    for partition in topic.partitions {
        let index = partition.partition_index;
        let added = locate(&entry, index, call).map(|id| {
            offsets.push(NewOffset {
                partition: id,
                offset: partition.committed_offset,
                leader_epoch: partition.committed_leader_epoch,
                metadata: partition.committed_metadata.unwrap_or_default(),
            });
        });
        answers.push(OffsetCommitPartitionResponse {
            partition_index: index,
            error_code: added.err().unwrap_or_default(),
        });
    }
    OffsetCommitTopicResponse {
        name: topic.name,
        topic_id: topic.topic_id,
        partitions: answers,
    }
}

/// The partition that an offset is committed for, if it exists.
pub(super) fn locate(
    entry: &Result<&TopicEntry, PartitionError>,
    index: PartitionIndex,
    call: Call<'_>,
) -> Result<PartitionId, ErrorCode> {
    let entry = entry.as_ref().map_err(error::code_of)?;
    (entry.read_target(index, call.broker.shard_count()))
        .map_err(|error| error::code_of(&error))?;
    let topic = entry.topic.id;
    Ok(PartitionId { topic, index })
}
