//! DescribeConfigs: the settings of topics, groups and this broker, and where each value comes from.

use std::collections::BTreeSet;

use super::config_resource::{self, Named};
use super::{Access, Call, Handler, Reply, Sifted, loggers};
use crate::broker::Broker;
use crate::config::{Description, LiveConfig, Source};
use crate::controller::{Refusal, Resource, TopicError};
use crate::metadata::{Operation, Scope};
use crate::protocol::{
    BROKER_RESOURCE, ConfigSynonym, DescribeConfigsRequest, DescribeConfigsResource,
    DescribeConfigsResponse, DescribeConfigsResult, DescribedConfig, ErrorCode,
};
use crate::runtime;
use crate::types::{NodeId, TopicName};

/// Those of 10,000 topics or so. An answer is a thousand times the size of its question.
const SETTINGS_MAX: usize = 400_000;

impl Handler for DescribeConfigsRequest {
    type Permit = Sifted<DescribeConfigsResult>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.resources, |it| {
            let resource = config_resource::guarded_by(it.resource_type, &it.resource_name);
            let outcome = access.require(Operation::DescribeConfigs, resource);
            outcome.map_err(|forbidden| DescribeConfigsResult {
                error_code: forbidden.into(),
                error_message: Some(forbidden.to_string()),
                resource_type: it.resource_type,
                resource_name: it.resource_name.clone(),
                ..Default::default()
            })
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let mut results = Vec::new();
        let (mut seen, mut setting_count) = (BTreeSet::new(), 0);
        for resource in &self.resources {
            if !seen.insert((resource.resource_type, &resource.resource_name)) {
                continue;
            }
            let mut result = DescribeConfigsResult {
                resource_type: resource.resource_type,
                resource_name: resource.resource_name.clone(),
                ..Default::default()
            };
            let described = match setting_count {
                ..SETTINGS_MAX => describe(&self, resource, call.broker),
                _ => Err(Refusal::new(
                    ErrorCode::POLICY_VIOLATION,
                    format!("an answer has at most {SETTINGS_MAX} settings"),
                )),
            };
            match described {
                Ok(configs) => result.configs = configs,
                Err(refusal) => (result.error_code, result.error_message) = refusal.into_fields(),
            }
            setting_count += result.configs.len();
            results.push(result);
            runtime::yield_if_needed().await;
        }
        results.extend(refusals);
        call.answer::<Self>(&DescribeConfigsResponse {
            results,
            ..Default::default()
        })
    }
}

fn describe(
    request: &DescribeConfigsRequest,
    resource: &DescribeConfigsResource,
    broker: &Broker,
) -> Result<Vec<DescribedConfig>, Refusal> {
    let (kind, node) = (resource.resource_type, broker.config().node_id);
    let mut configs = match config_resource::parse(kind, &resource.resource_name, node)? {
        Named::Loggers => loggers::describe(),
        Named::Stored(stored) => {
            let settings = settings(broker, &stored)?.into_iter();
            settings.map(|it| described(request, kind, &it)).collect()
        }
    };
    let keys = resource.configuration_keys.iter().flatten();
    let wanted = BTreeSet::from_iter(keys);
    configs.retain(|config| wanted.is_empty() || wanted.contains(&config.name));
    configs.shrink_to_fit();
    Ok(configs)
}

fn settings(broker: &Broker, resource: &Resource) -> Result<Vec<Description>, TopicError> {
    let (config, topics) = (broker.config(), broker.topics());
    let image = topics.image();
    let of_broker = |id| Description::of_running_broker(config, image.settings().of_broker(id));
    Ok(match resource {
        Resource::Topic(name) => {
            let topic = image.topic_by_name(name.parse::<TopicName>()?.as_str());
            let overrides = &image.overrides_of(topic.ok_or(TopicError::UnknownName)?);
            Description::of_topic(&broker.node.live_config().topic_defaults, overrides)
        }
        Resource::Other(Scope::Group(id)) => {
            Description::of_group(config, image.settings().of_group(id))
        }
        Resource::Other(Scope::Broker(id)) => of_broker(*id),
        Resource::Other(Scope::AllBrokers) => {
            let mut all = of_broker(NodeId::NONE);
            all.retain(|setting| setting.source() == Source::AllBrokers);
            // What this hides may differ from broker to broker.
            all.iter_mut()
                .for_each(|setting| setting.layers.truncate(1));
            all
        }
    })
}

fn described(request: &DescribeConfigsRequest, kind: i8, setting: &Description) -> DescribedConfig {
    let layers = setting.layers.iter().filter(|_| request.include_synonyms);
    let synonyms = layers.map(|layer| ConfigSynonym {
        name: layer.name.into(),
        value: (!setting.is_secret()).then(|| layer.value.clone()),
        source: layer.source as i8,
    });
    DescribedConfig {
        name: setting.name.into(),
        value: setting.value().map(String::from),
        read_only: kind == BROKER_RESOURCE && !LiveConfig::can_change(setting.name),
        config_source: setting.source() as i8,
        is_sensitive: setting.is_secret(),
        synonyms: synonyms.collect(),
        config_type: setting.kind as i8,
        documentation: (request.include_documentation).then(|| setting.meaning.into()),
    }
}
