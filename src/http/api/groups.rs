//! Consumer groups.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Fault, Result};
use crate::client::{Client, groups};
use crate::config::PARTITIONS_MAX;
use crate::http::Response;
use crate::operator::group::{self, GroupFault, GroupReport, Reset, Summary};
use crate::operator::position;
use crate::types::{PartitionIndex, TopicName};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Move {
    to: String,
    #[serde(default)]
    topics: Vec<String>,
    #[serde(default)]
    partitions: Vec<i32>,
    #[serde(default)]
    dry_run: bool,
}

pub fn list(mut client: Client, _: &Call) -> Result<Response> {
    let groups = Value::from_iter(group::summaries(&mut client)?.iter().map(Summary::to_json));
    Ok(Response::json(json!({"groups": groups})))
}

pub fn describe(mut client: Client, call: &Call) -> Result<Response> {
    let report = GroupReport::read(&mut client, &call.name)?;
    let report = report.ok_or_else(|| GroupFault::Missing(call.name.clone()))?;
    Ok(Response::json(report.to_json()))
}

pub fn delete(mut client: Client, call: &Call) -> Result<Response> {
    call.refuse_parameters()?;
    groups::delete(&mut client, &call.name)?;
    Ok(Response::json(json!({"id": call.name})))
}

pub fn reset(mut client: Client, call: &Call) -> Result<Response> {
    let wanted: Move = call.parameters()?;
    if wanted.topics.is_empty() && !wanted.partitions.is_empty() {
        return Err(Fault::bad(
            "partitions can be named only together with topics",
        ));
    }
    if wanted.topics.len() * wanted.partitions.len() > PARTITIONS_MAX {
        return Err(Fault::bad(format!(
            "no cluster has more than {PARTITIONS_MAX} partitions"
        )));
    }
    let to = position::parse(&wanted.to).map_err(|it| Fault::bad(format!("in to, {it}")))?;
    let topics = wanted
        .topics
        .iter()
        .map(|it| it.parse().map_err(Fault::bad));
    let topics: Vec<TopicName> = topics.collect::<Result<_>>()?;
    let indexes = Vec::from_iter(wanted.partitions.into_iter().map(PartitionIndex));
    let plan = Reset::plan(&mut client, &call.name, &topics, &indexes, to)?;
    if !wanted.dry_run {
        groups::commit(&mut client, &call.name, &plan.new)?;
    }
    let partitions = Value::from_iter(plan.objects());
    Ok(Response::json(
        json!({"dry_run": wanted.dry_run, "partitions": partitions}),
    ))
}
