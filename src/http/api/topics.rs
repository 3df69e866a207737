//! Topics and views.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Fault, Result};
use crate::client::{Client, NewTopic, admin};
use crate::http::{Response, Status};
use crate::operator::topic::{self, Summary, TopicReport};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Creation {
    name: String,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    #[serde(default)]
    configs: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    partitions: Option<i32>,
    #[serde(default)]
    configs: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Detail {
    #[serde(default)]
    all_configs: bool,
}

pub fn list(mut client: Client, _: &Call) -> Result<Response> {
    let topics = Value::from_iter(topic::summaries(&mut client)?.iter().map(Summary::to_json));
    Ok(Response::json(json!({"topics": topics})))
}

pub fn create(mut client: Client, call: &Call) -> Result<Response> {
    let wanted: Creation = call.parameters()?;
    let configs = settings(wanted.configs).filter_map(|(key, value)| Some((key, value?)));
    let topic = NewTopic {
        name: wanted.name.parse().map_err(Fault::bad)?,
        partitions: wanted.partitions,
        replication_factor: wanted.replication_factor,
        configs: configs.collect(),
    };
    client.create_topic(&topic)?;
    // The next call must find the topic. Its creator may lack the right to look.
    drop(client.settled(|client| client.topic(&topic.name)));
    let response = Response::json(json!({"name": topic.name.as_str()}));
    let place = format!("/api/v1/topics/{}", topic.name);
    Ok((response.with_status(Status::Created)).with_header("Location", &place))
}

pub fn describe(mut client: Client, call: &Call) -> Result<Response> {
    let Detail { all_configs } = call.parameters()?;
    let report = TopicReport::read(&mut client, &call.topic()?, all_configs)?;
    Ok(Response::json(report.to_json()))
}

pub fn alter(mut client: Client, call: &Call) -> Result<Response> {
    let (name, change) = (call.topic()?, call.parameters::<Change>()?);
    topic::alter(
        &mut client,
        &name,
        change.partitions,
        settings(change.configs).collect(),
    )?;
    Ok(Response::json(json!({"name": name.as_str()})))
}

pub fn delete(mut client: Client, call: &Call) -> Result<Response> {
    call.refuse_parameters()?;
    admin::delete_topic(&mut client, &call.topic()?)?;
    Ok(Response::json(json!({"name": call.name})))
}

/// A number or a truth value stands for its text.
fn settings(given: BTreeMap<String, Value>) -> impl Iterator<Item = (String, Option<String>)> {
    given.into_iter().map(|(key, value)| match value {
        Value::Null => (key, None),
        Value::String(text) => (key, Some(text)),
        other => (key, Some(other.to_string())),
    })
}
