//! IncrementalAlterConfigs: answered once the settings are durable and in effect on every shard.

use super::error::{self, Refusal};
use super::{Call, Handler, Reply};
use crate::config::TopicConfig;
use crate::controller::{Edit, NewSettings};
use crate::metadata::Topic;
use crate::protocol::{
    AlterConfigsResource, AlterConfigsResult, AlterableConfig, BROKER_RESOURCE, ErrorCode,
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse, TOPIC_RESOURCE,
};

impl Handler for IncrementalAlterConfigsRequest {
    async fn serve(self, call: Call<'_>) -> Reply {
        let checked = Vec::from_iter(self.resources.iter().map(new_settings));
        let topics = checked.iter().flatten().cloned().collect();
        let quorum = &call.broker.node.quorum;
        let results = quorum.alter_settings(topics, self.validate_only).await;
        let mut outcomes = error::outcomes(&results);
        let responses = self.resources.into_iter().zip(checked);
        let responses = responses.map(|(resource, checked)| {
            let outcome = checked.and_then(|_| outcomes.next().expect("each topic has a result"));
            if let Ok(topic) = outcome
                && !self.validate_only
            {
                log(topic);
            }
            let (error_code, error_message) =
                (outcome.err()).map_or((ErrorCode::NONE, None), Refusal::into_fields);
            AlterConfigsResult {
                error_code,
                error_message,
                resource_type: resource.resource_type,
                resource_name: resource.resource_name,
            }
        });
        call.answer::<Self>(&IncrementalAlterConfigsResponse {
            responses: responses.collect(),
            ..Default::default()
        })
    }
}

fn new_settings(resource: &AlterConfigsResource) -> Result<NewSettings, Refusal> {
    match resource.resource_type {
        TOPIC_RESOURCE if resource.resource_name.is_empty() => Err(Refusal::invalid(
            "name a topic; the defaults for all topics are among the broker's settings",
        )),
        TOPIC_RESOURCE => Ok(NewSettings {
            topic: resource.resource_name.clone(),
            edits: Result::from_iter(resource.configs.iter().map(edit))?,
        }),
        BROKER_RESOURCE => Err(Refusal::invalid(
            "a broker reads its settings at start; change its properties file and restart it",
        )),
        _ => Err(Refusal::invalid("only a topic's settings can be changed")),
    }
}

fn edit(config: &AlterableConfig) -> Result<(String, Edit), Refusal> {
    let name = config.name.clone();
    let edit = match (config.config_operation, config.value.clone()) {
        (AlterableConfig::DELETE, _) => Edit::Delete,
        (_, None) => return Err(Refusal::invalid(format!("{name} has a null value"))),
        (AlterableConfig::SET, Some(value)) => Edit::Set(value),
        (AlterableConfig::APPEND, Some(items)) => Edit::Append(items),
        (AlterableConfig::SUBTRACT, Some(items)) => Edit::Subtract(items),
        (other, _) => return Err(Refusal::invalid(format!("there is no operation {other}"))),
    };
    Ok((name, edit))
}

fn log(topic: &Topic) {
    let name = &topic.name;
    tracing::info!("topic {name} now has the settings {:?}", topic.overrides);
    let idle = TopicConfig::not_acted_on(&topic.overrides).join(", ");
    if !idle.is_empty() {
        tracing::warn!("topic {name} has settings that are stored but not acted on yet: {idle}");
    }
}
