//! DeleteTopics: answered once the topics are gone from the metadata. Their files follow.

use std::collections::BTreeSet;

use super::{Access, Call, Each, Handler, Reply, Whole, error};
use crate::controller::{DeleteTopics, TopicError, TopicRef};
use crate::metadata::{Operation, ResourceType};
use crate::protocol::{
    DeletableTopic, DeletableTopicResult, DeleteTopicsRequest, DeleteTopicsResponse, ErrorCode,
};
use crate::security::{Forbidden, Resource};
use crate::types::TopicId;

const FIRST_WITH_DELETION_DISABLED: i16 = 3;

impl Handler for DeleteTopicsRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        let permit = access.each(Operation::Delete, ResourceType::Topic);
        Ok(permit.unless_on_cluster(Operation::Delete, access))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let mut wanted: Vec<TopicRef> = self.topic_names.into_iter().map(TopicRef::Name).collect();
        let mut responses = Vec::new();
        for DeletableTopic { name, topic_id } in self.topics {
            match (name, topic_id == TopicId::ZERO) {
                (Some(name), true) => wanted.push(TopicRef::Name(name)),
                (None, false) => wanted.push(TopicRef::Id(topic_id)),
                (name, _) => responses.push(DeletableTopicResult {
                    name,
                    topic_id,
                    error_code: ErrorCode::INVALID_REQUEST,
                    error_message: Some("name a topic by either its name or its id".into()),
                }),
            }
        }
        responses.extend((call.access()).sift(&mut wanted, |it| require(it, &permit, call)));
        let topics = wanted.clone();
        let results = match topics.is_empty() {
            true => Ok(Vec::new()),
            false => {
                call.broker
                    .node
                    .quorum
                    .submit(DeleteTopics { topics })
                    .await
            }
        };
        let mut seen = BTreeSet::new();
        let outcomes = wanted.iter().zip(error::outcomes(&results));
        for (asked, outcome) in outcomes.filter(|&(asked, _)| seen.insert(asked)) {
            responses.push(match outcome {
                Ok(topic) => {
                    tracing::info!("deleted topic {}", topic.name);
                    DeletableTopicResult {
                        name: Some(topic.name.to_string()),
                        topic_id: topic.id,
                        ..Default::default()
                    }
                }
                Err(refusal)
                    if refusal.code == ErrorCode::TOPIC_DELETION_DISABLED
                        && call.version < FIRST_WITH_DELETION_DISABLED =>
                {
                    failed(asked, ErrorCode::INVALID_REQUEST, &refusal)
                }
                Err(refusal) => failed(asked, refusal.code, &refusal),
            });
        }
        call.answer::<Self>(&DeleteTopicsResponse {
            responses,
            ..Default::default()
        })
    }
}

/// Only who may describe a topic learns whether its name exists, or which name its id has.
fn require(asked: &TopicRef, permit: &Each, call: Call<'_>) -> Result<Whole, DeletableTopicResult> {
    let (access, topics) = (call.access(), call.broker.topics());
    let unknown = |error: TopicError| failed(asked, error.code(), &error);
    let name = match asked {
        TopicRef::Name(name) => name.as_str(),
        TopicRef::Id(id) => match topics.image().topic_by_id(*id) {
            Some(topic) => topic.name.as_str(),
            // The controller may know the id already, and would delete the topic unchecked.
            None => {
                let permit = access.if_allowed(Operation::Delete, Resource::CLUSTER);
                return permit.ok_or_else(|| unknown(TopicError::UnknownId(*id)));
            }
        },
    };
    let refuse = |forbidden: Forbidden| failed(asked, forbidden.into(), &forbidden);
    if !access.allows(Operation::Delete, Resource::CLUSTER) {
        access
            .require(Operation::Describe, Resource::topic(name))
            .map_err(refuse)?;
    }
    permit
        .require(name, call)
        .map_err(|forbidden| match topics.image().topic_by_name(name) {
            Some(_) => DeletableTopicResult {
                name: Some(name.into()),
                ..refuse(forbidden)
            },
            None => unknown(TopicError::UnknownName),
        })
}

fn failed(asked: &TopicRef, error_code: ErrorCode, cause: &impl ToString) -> DeletableTopicResult {
    let (name, topic_id) = match asked {
        TopicRef::Name(name) => (Some(name.clone()), TopicId::ZERO),
        TopicRef::Id(id) => (None, *id),
    };
    let error_message = Some(cause.to_string());
    DeletableTopicResult {
        name,
        topic_id,
        error_code,
        error_message,
    }
}
