//! Deletes topics from the metadata. Their folders go when each broker sees the new image.

use std::sync::Arc;

use super::refusal::in_words;
use super::{Command, Context, Decision, TopicError, TopicResults, links, repeated};
use crate::config::Config;
use crate::metadata::{Image, Record, Topic};
use crate::protocol::{choice, message};
use crate::types::TopicId;

message! {
    pub struct DeleteTopics {
        topics: Vec<TopicRef>,
    }
}

choice! {
    #[derive(Eq, PartialOrd, Ord)]
    pub enum TopicRef {
        1 => Name(String),
        2 => Id(TopicId),
    }
}

impl TopicRef {
    fn find<'a>(&self, image: &'a Image) -> Result<&'a Arc<Topic>, TopicError> {
        match self {
            Self::Name(name) => image.topic_by_name(name).ok_or(TopicError::UnknownName),
            Self::Id(id) => image.topic_by_id(*id).ok_or(TopicError::UnknownId(*id)),
        }
    }
}

impl Command for DeleteTopics {
    type Reply = TopicResults;

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<TopicResults> {
        delete_topics(image, config, &self.topics).map(in_words)
    }
}

/// As in Kafka, a topic that is named twice, or by both its name and its id, is not deleted.
pub fn delete_topics(
    image: &Image,
    config: &Config,
    topics: &[TopicRef],
) -> Decision<TopicResults<TopicError>> {
    let repeated_refs = repeated(topics.iter());
    let repeated_ids = repeated(
        topics
            .iter()
            .flat_map(|topic| topic.find(image))
            .map(|topic| topic.id),
    );
    let delete = |wanted: &TopicRef| match wanted.find(image) {
        _ if !config.delete_topic_enable => Err(TopicError::DeletionDisabled),
        _ if repeated_refs.contains(wanted) => Err(TopicError::Repeated),
        Ok(topic) if repeated_ids.contains(&topic.id) => Err(TopicError::Repeated),
        found => found.cloned(),
    };
    let mut reply: TopicResults<TopicError> = topics.iter().map(delete).collect();
    let users = links::in_use(image, &reply.iter().flatten().map(|it| it.id).collect());
    for result in &mut reply {
        if let Some(user) = result.as_ref().ok().and_then(|it| users.get(&it.id)) {
            *result = Err(match user.is_view() {
                true => TopicError::IsSource(user.name.clone()),
                false => TopicError::IsTarget(user.name.clone()),
            });
        }
    }
    let records = reply
        .iter()
        .flatten()
        .map(|topic| Record::RemoveTopic(topic.id))
        .collect();
    Decision { records, reply }
}
