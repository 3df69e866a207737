//! DescribeConfigs: the settings of topics, and those that this broker was started with.

use std::collections::BTreeSet;

use super::error::Refusal;
use super::{Call, Handler, Reply};
use crate::broker::Broker;
use crate::config::Description;
use crate::controller::TopicError;
use crate::protocol::{
    BROKER_RESOURCE, ConfigSynonym, DescribeConfigsRequest, DescribeConfigsResource,
    DescribeConfigsResponse, DescribeConfigsResult, DescribedConfig, TOPIC_RESOURCE,
};
use crate::runtime;
use crate::types::TopicName;

impl Handler for DescribeConfigsRequest {
    async fn serve(self, call: Call<'_>) -> Reply {
        let mut results = Vec::new();
        // An answer is a thousand times the size of its question, so a repeat gets none.
        let mut seen = BTreeSet::new();
        for resource in &self.resources {
            if !seen.insert((resource.resource_type, &resource.resource_name)) {
                continue;
            }
            let mut result = DescribeConfigsResult {
                resource_type: resource.resource_type,
                resource_name: resource.resource_name.clone(),
                ..Default::default()
            };
            match settings(call.broker, resource) {
                Ok(settings) => result.configs = described(&self, resource, &settings),
                Err(refusal) => (result.error_code, result.error_message) = refusal.into_fields(),
            }
            results.push(result);
            runtime::yield_if_needed().await;
        }
        call.answer::<Self>(&DescribeConfigsResponse {
            results,
            ..Default::default()
        })
    }
}

fn settings(
    broker: &Broker,
    resource: &DescribeConfigsResource,
) -> Result<Vec<Description>, Refusal> {
    let (config, name) = (broker.config(), &resource.resource_name);
    match resource.resource_type {
        TOPIC_RESOURCE => {
            let name: TopicName = name.parse().map_err(TopicError::Name)?;
            let topics = broker.topics();
            let topic = topics.image().topic_by_name(name.as_str());
            let overrides = &topic.ok_or(TopicError::UnknownName)?.overrides;
            Ok(Description::of_topic(&config.topic_defaults, overrides))
        }
        BROKER_RESOURCE if name.is_empty() => Ok(Vec::new()),
        BROKER_RESOURCE if name.parse() == Ok(config.node_id.0) => Ok(config.described.clone()),
        BROKER_RESOURCE => Err(Refusal::invalid(format!(
            "this is broker {}, and it describes no other",
            config.node_id
        ))),
        _ => Err(Refusal::invalid("only topics and brokers have settings")),
    }
}

fn described(
    request: &DescribeConfigsRequest,
    resource: &DescribeConfigsResource,
    settings: &[Description],
) -> Vec<DescribedConfig> {
    let keys = resource.configuration_keys.iter().flatten();
    let wanted = BTreeSet::from_iter(keys.map(String::as_str));
    let describe = |setting: &Description| {
        let layers = setting.layers.iter().filter(|_| request.include_synonyms);
        let synonyms = layers.map(|layer| ConfigSynonym {
            name: layer.name.into(),
            value: Some(layer.value.clone()),
            source: layer.source as i8,
        });
        DescribedConfig {
            name: setting.name.into(),
            value: setting.value().map(String::from),
            read_only: resource.resource_type == BROKER_RESOURCE,
            config_source: setting.source() as i8,
            is_sensitive: false,
            synonyms: synonyms.collect(),
            config_type: setting.kind as i8,
            documentation: (request.include_documentation).then(|| setting.meaning.into()),
        }
    };
    let is_wanted = |setting: &&Description| wanted.is_empty() || wanted.contains(setting.name);
    settings.iter().filter(is_wanted).map(describe).collect()
}
