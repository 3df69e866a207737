//! CreateTopics: answered once the topics are durable and visible on every shard.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Access, Call, Handler, Reply, Sifted, Whole, error};
use crate::config::{Description, LiveConfig};
use crate::controller::{NewTopic, Refusal};
use crate::metadata::{Operation, Topic};
use crate::protocol::{
    CreatableTopic, CreatableTopicResult, CreateTopicsRequest, CreateTopicsResponse,
    CreatedTopicConfig, ErrorCode,
};
use crate::security::Resource;

impl Handler for CreateTopicsRequest {
    type Permit = Sifted<CreatableTopicResult>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.topics, |topic| {
            require(topic, access).map_err(|refusal| failed(&topic.name, refusal))
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let names: Vec<String> = self.topics.iter().map(|topic| topic.name.clone()).collect();
        let topics = self.topics.into_iter().map(new_topic).collect();
        let results = match names.is_empty() {
            true => Ok(Vec::new()),
            false => call.broker.create_topics(topics, self.validate_only).await,
        };
        let (image, config) = (call.broker.newest_image(), call.broker.node.live_config());
        // With `validate_only`, a source may exist only in this request.
        let source_of = |view: &Topic| {
            let (name, mut created) = (view.view_source()?, results.iter().flatten().flatten());
            (image.topic_by_name(name)).or_else(|| created.find(|it| it.name.as_str() == name))
        };
        let may_see_settings = |name| {
            call.access()
                .allows(Operation::DescribeConfigs, Resource::topic(name))
        };
        let mut seen = BTreeSet::new();
        let outcomes = names.iter().zip(error::outcomes(&results));
        let outcomes = outcomes.filter(|&(name, _)| seen.insert(name));
        let topics = outcomes.map(|(name, outcome)| match outcome {
            Ok(topic) if !may_see_settings(name) => created_unseen(topic),
            Ok(topic) => created(topic, source_of(topic), &config),
            Err(refusal) => failed(name, refusal),
        });
        call.answer::<Self>(&CreateTopicsResponse {
            topics: topics.chain(refusals).collect(),
            ..Default::default()
        })
    }
}

fn require(topic: &CreatableTopic, access: Access<'_>) -> Result<Whole, Refusal> {
    let permit = access.require_creation(&topic.name)?;
    for config in &topic.configs {
        access.require_link(&config.name, config.value.as_deref().unwrap_or_default())?;
    }
    Ok(permit)
}

fn new_topic(topic: CreatableTopic) -> NewTopic {
    NewTopic {
        name: topic.name,
        num_partitions: topic.num_partitions,
        replication_factor: topic.replication_factor,
        assignments: topic
            .assignments
            .into_iter()
            .map(|it| (it.partition_index, it.broker_ids))
            .collect(),
        configs: topic
            .configs
            .into_iter()
            .map(|config| (config.name, config.value))
            .collect(),
    }
}

fn created(
    topic: &Topic,
    source: Option<&Arc<Topic>>,
    config: &LiveConfig,
) -> CreatableTopicResult {
    let partitions = source.map_or(&topic.partitions, |source| &source.partitions);
    let overrides = topic.overrides_with(source.map(Arc::as_ref));
    let settings = Description::of_topic(&config.topic_defaults, &overrides).into_iter();
    let configs = settings.map(|setting| CreatedTopicConfig {
        name: setting.name.into(),
        value: setting.value().map(String::from),
        config_source: setting.source() as i8,
        ..Default::default()
    });
    CreatableTopicResult {
        name: topic.name.to_string(),
        topic_id: topic.id,
        error_message: None,
        num_partitions: partitions.len() as i32,
        replication_factor: (partitions.first())
            .map_or(-1, |it| it.lasting_replicas().len() as i16),
        configs: Some(configs.collect()),
        ..Default::default()
    }
}

/// For a caller who may not describe the new topic's settings.
fn created_unseen(topic: &Topic) -> CreatableTopicResult {
    CreatableTopicResult {
        name: topic.name.to_string(),
        topic_id: topic.id,
        error_message: None,
        topic_config_error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ..Default::default()
    }
}

fn failed(name: &str, refusal: Refusal) -> CreatableTopicResult {
    let (error_code, error_message) = refusal.into_fields();
    CreatableTopicResult {
        name: name.into(),
        error_code,
        error_message,
        ..Default::default()
    }
}
