//! AlterConfigs and IncrementalAlterConfigs: answered once the settings are durable and in effect
//! on every shard. The first deletes the settings that it does not name.

use super::config_resource::{self, Named};
use super::{Access, Call, Handler, Reply, Sifted, Whole, certificates, error, loggers};
use crate::config::{LiveConfig, Overrides, TopicConfig};
use crate::controller::{self, AlterSettings, Edit, NewSettings, Refusal, Resource};
use crate::metadata::{Operation, Scope};
use crate::protocol::{
    AlterConfigsRequest, AlterConfigsResource, AlterConfigsResponse, AlterConfigsResult,
    AlterableConfig, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
    ReplacedResource, ReplacingConfig,
};

/// Deciding holds up every other change to the metadata, so a large request goes in parts.
const RESOURCES_PER_COMMAND_MAX: usize = 1000;

#[derive(Clone, Copy)]
struct Manner {
    replaces_all: bool,
    validate_only: bool,
}

impl Handler for IncrementalAlterConfigsRequest {
    type Permit = Sifted<AlterConfigsResult>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.resources, |it| {
            require(it.resource_type, &it.resource_name, access)
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let manner = Manner {
            replaces_all: false,
            validate_only: self.validate_only,
        };
        call.answer::<Self>(&IncrementalAlterConfigsResponse {
            responses: alter(&self.resources, manner, refusals, call).await,
            ..Default::default()
        })
    }
}

impl Handler for AlterConfigsRequest {
    type Permit = Sifted<AlterConfigsResult>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.resources, |it| {
            require(it.resource_type, &it.resource_name, access)
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let set = |ReplacingConfig { name, value }| AlterableConfig {
            name,
            config_operation: AlterableConfig::SET,
            value,
        };
        let incremental = |resource: ReplacedResource| AlterConfigsResource {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name,
            configs: resource.configs.into_iter().map(set).collect(),
        };
        let resources = Vec::from_iter(self.resources.into_iter().map(incremental));
        let manner = Manner {
            replaces_all: true,
            validate_only: self.validate_only,
        };
        call.answer::<Self>(&AlterConfigsResponse {
            responses: alter(&resources, manner, refusals, call).await,
            ..Default::default()
        })
    }
}

fn require(resource_type: i8, name: &str, access: Access<'_>) -> Result<Whole, AlterConfigsResult> {
    let outcome = access.require(
        Operation::AlterConfigs,
        config_resource::guarded_by(resource_type, name),
    );
    outcome.map_err(|forbidden| AlterConfigsResult {
        error_code: forbidden.into(),
        error_message: Some(forbidden.to_string()),
        resource_type,
        resource_name: name.into(),
    })
}

/// Checks the right to the source of a view or to the target of a delay topic, and gives what the
/// controller must find there. `None` if there is nothing to confirm.
fn checked_link(resource: &Resource, call: Call<'_>) -> Result<Option<String>, Refusal> {
    let (Resource::Topic(name), true) = (resource, call.access().is_enforced()) else {
        return Ok(None);
    };
    let topics = call.broker.topics();
    let topic = topics.image().topic_by_name(name);
    for (setting, value) in topic.iter().flat_map(|topic| &topic.overrides) {
        call.access().require_link(setting, value)?;
    }
    Ok(Some(
        topic.and_then(|it| it.link()).unwrap_or_default().into(),
    ))
}

async fn alter(
    resources: &[AlterConfigsResource],
    manner: Manner,
    refusals: Sifted<AlterConfigsResult>,
    call: Call<'_>,
) -> Vec<AlterConfigsResult> {
    let names = resources
        .iter()
        .map(|it| (it.resource_type, &it.resource_name));
    let repeated = controller::repeated(names);
    let prepare = |it: &AlterConfigsResource| match repeated
        .contains(&(it.resource_type, &it.resource_name))
    {
        true => Err(Refusal::invalid(
            "the request names this resource more than once",
        )),
        false => prepare(it, manner, call),
    };
    let mut responses = Vec::new();
    for resources in resources.chunks(RESOURCES_PER_COMMAND_MAX) {
        let mut prepared = Vec::from_iter(resources.iter().map(prepare));
        let mut renews = false;
        for each in &mut prepared {
            if let Ok(Some(new)) = each
                && certificates::are_concerned(new)
            {
                match certificates::check(new, call.broker).await {
                    Ok(()) => renews = !manner.validate_only,
                    Err(refusal) => *each = Err(refusal),
                }
            }
        }
        let stored = prepared.iter().flatten().flatten().cloned().collect();
        let command = AlterSettings {
            resources: stored,
            validate_only: manner.validate_only,
        };
        let mut results = (call.broker.node.quorum.submit(command).await).map(Vec::into_iter);
        if renews {
            certificates::take_up(call.broker).await;
        }
        let mut finish = |new: NewSettings| {
            let results = results.as_mut().map_err(|cause| Refusal::from(*cause))?;
            let settings = results.next().expect("each resource has a result")?;
            if !manner.validate_only {
                log(&new.resource, &settings, call);
            }
            Ok(())
        };
        for (resource, prepared) in resources.iter().zip(prepared) {
            let outcome = prepared.and_then(|new| new.map_or(Ok(()), &mut finish));
            let (error_code, error_message) = error::fields(outcome);
            responses.push(AlterConfigsResult {
                error_code,
                error_message,
                resource_type: resource.resource_type,
                resource_name: resource.resource_name.clone(),
            });
        }
    }
    responses.extend(refusals);
    responses
}

/// What the controller has to decide; nothing for loggers, which are changed here.
fn prepare(
    resource: &AlterConfigsResource,
    manner: Manner,
    call: Call<'_>,
) -> Result<Option<NewSettings>, Refusal> {
    let edits: Vec<_> = Result::from_iter(resource.configs.iter().map(edit))?;
    let node = call.broker.config().node_id;
    match config_resource::parse(resource.resource_type, &resource.resource_name, node)? {
        Named::Loggers if manner.replaces_all => Err(Refusal::invalid(
            "loggers are changed with IncrementalAlterConfigs",
        )),
        Named::Loggers => loggers::alter(&edits, manner.validate_only).map(|()| None),
        Named::Stored(Resource::Topic(name)) if name.is_empty() => Err(Refusal::invalid(
            "name a topic; the defaults for all topics are among the broker's settings",
        )),
        Named::Stored(resource) => Ok(Some(NewSettings {
            checked_link: checked_link(&resource, call)?,
            resource,
            replaces_all: manner.replaces_all,
            edits,
        })),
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

fn log(resource: &Resource, settings: &Overrides, call: Call<'_>) {
    let (owner, idle) = match resource {
        Resource::Topic(name) => (format!("topic {name}"), TopicConfig::not_acted_on(settings)),
        Resource::Other(Scope::Group(id)) => (format!("group {id:?}"), Vec::new()),
        Resource::Other(Scope::Broker(id)) => {
            (format!("broker {id}"), LiveConfig::not_acted_on(settings))
        }
        Resource::Other(Scope::AllBrokers) => {
            ("every broker".into(), LiveConfig::not_acted_on(settings))
        }
    };
    let shown = LiveConfig::without_secrets(settings);
    tracing::info!("{owner} now has the settings {shown:?}");
    if !idle.is_empty() {
        let idle = idle.join(", ");
        tracing::warn!("{owner} has settings that are stored but not acted on yet: {idle}");
    }
    let defaults = &call.broker.node.live_config().topic_defaults;
    if matches!(
        resource,
        Resource::Other(Scope::Broker(_) | Scope::AllBrokers)
    ) && defaults.resolve(&Overrides::new()).is_relaxed()
    {
        tracing::warn!(
            "the broker's flush settings relax every topic that does not set flush.messages=1: \
             a power cut can lose acknowledged writes"
        );
    }
}
