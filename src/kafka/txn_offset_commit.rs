//! TxnOffsetCommit: answered once the offsets are synced. They count when their marker commits them.

use super::offset_commit::locate;
use super::{Access, Call, Each, Handler, Reply, error};
use crate::broker::{groups, transactions};
use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::{Commit, NewOffset};
use crate::coordinator::transaction::Producer;
use crate::metadata::{Operation, ResourceType};
use crate::partition::EpochRule;
use crate::protocol::{
    ErrorCode, TxnOffsetCommitPartitionResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
    TxnOffsetCommitTopic, TxnOffsetCommitTopicResponse,
};
use crate::security::{Forbidden, Resource};

const FIRST_WITH_ABORTABLE: i16 = 4;
const FIRST_THAT_ADDS_PARTITIONS: i16 = 5;
const FIRST_WITH_TOPIC_IDS: i16 = 6;
const FIRST_WITH_MEMBER_EPOCH_ERRORS: i16 = 6;

impl Handler for TxnOffsetCommitRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        let refuse = |forbidden: Forbidden| TxnOffsetCommitResponse {
            topics: Vec::from_iter(self.topics.iter().map(|it| refused(it, forbidden.into()))),
            ..Default::default()
        };
        access
            .require(
                Operation::Write,
                Resource::transactional_id(&self.transactional_id),
            )
            .map_err(refuse)?;
        access
            .require(Operation::Read, Resource::group(&self.group_id))
            .map_err(refuse)?;
        Ok(access.each(Operation::Read, ResourceType::Topic))
    }

    async fn serve(mut self, permit: Each, call: Call<'_>) -> Reply {
        let mut offsets = Vec::new();
        let resolve = |topic| resolve(topic, &mut offsets, &permit, call);
        let mut topics: Vec<_> = self.topics.drain(..).map(resolve).collect();
        if !offsets.is_empty() {
            let codes = commit(self, offsets, call).await;
            let answers = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            let passed_on = answers.filter(|answer| answer.error_code == ErrorCode::NONE);
            for (index, answer) in passed_on.enumerate() {
                let code = codes.as_ref().map_or_else(|&code| code, |all| all[index]);
                answer.error_code = as_known_in(call.version, code);
            }
        }
        call.answer::<Self>(&TxnOffsetCommitResponse {
            topics,
            ..Default::default()
        })
    }
}

fn refused(topic: &TxnOffsetCommitTopic, error_code: ErrorCode) -> TxnOffsetCommitTopicResponse {
    let partitions = topic
        .partitions
        .iter()
        .map(|it| TxnOffsetCommitPartitionResponse {
            partition_index: it.partition_index,
            error_code,
        });
    TxnOffsetCommitTopicResponse {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}

/// Gives a code for each offset, or one for all.
async fn commit(
    request: TxnOffsetCommitRequest,
    offsets: Vec<NewOffset>,
    call: Call<'_>,
) -> Result<Vec<ErrorCode>, ErrorCode> {
    // Before the transaction gains a partition for nothing.
    if request.group_id.is_empty() {
        return Err(ErrorCode::INVALID_GROUP_ID);
    }
    let producer = Producer {
        id: request.producer_id,
        epoch: request.producer_epoch,
    };
    let rule = match call.version {
        FIRST_THAT_ADDS_PARTITIONS.. => EpochRule::Bumped,
        _ => EpochRule::Kept,
    };
    let (id, group) = (request.transactional_id, request.group_id);
    let admitted = transactions::admit_offsets(call.broker, id, producer, rule, &group).await;
    let admitted = admitted.map_err(|refusal| error::code_of_transaction(&refusal, false))?;
    let commit = Commit {
        group,
        identity: Identity {
            member_id: request.member_id,
            instance_id: request.group_instance_id,
        },
        generation: request.generation_id,
        predates_epochs: false,
        retention_ms: None,
        offsets,
    };
    let outcomes = groups::commit_offsets_within(call.broker, commit, admitted).await;
    let outcomes = outcomes.map_err(|error| error::code_of_group(&error))?;
    Ok(outcomes.iter().map(error::code_of_outcome).collect())
}

fn as_known_in(version: i16, code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::TRANSACTION_ABORTABLE if version < FIRST_WITH_ABORTABLE => {
            ErrorCode::INVALID_TXN_STATE
        }
        ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::STALE_MEMBER_EPOCH
            if version < FIRST_WITH_MEMBER_EPOCH_ERRORS =>
        {
            ErrorCode::ILLEGAL_GENERATION
        }
        code => code,
    }
}

/// Refuses the partitions that do not exist or may not be read, and adds the others to `offsets`.
fn resolve(
    topic: TxnOffsetCommitTopic,
    offsets: &mut Vec<NewOffset>,
    permit: &Each,
    call: Call<'_>,
) -> TxnOffsetCommitTopicResponse {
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
        answers.push(TxnOffsetCommitPartitionResponse {
            partition_index: index,
            error_code: added.err().unwrap_or_default(),
        });
    }
    TxnOffsetCommitTopicResponse {
        name: topic.name,
        topic_id: topic.topic_id,
        partitions: answers,
    }
}
