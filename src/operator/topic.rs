//! What there is to know of a topic, and changing it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::status::numbers;
use crate::client::{Client, ClientError, Layout, admin};
use crate::config::{self, Source};
use crate::protocol::{DescribedConfig, ErrorCode, ListOffsetsPartition, MetadataTopic};
use crate::types::{NodeId, Offset, PartitionIndex, TopicId, TopicName};

pub struct TopicReport {
    pub layout: Layout,
    /// A partition that is offline has neither offset.
    pub start_offsets: BTreeMap<PartitionIndex, Offset>,
    pub end_offsets: BTreeMap<PartitionIndex, Offset>,
    pub settings: Vec<DescribedConfig>,
    /// The right to describe a topic does not include them.
    pub are_settings_hidden: bool,
    pub is_relaxed: bool,
}

/// A topic in a list.
pub struct Summary {
    pub name: Option<String>,
    id: TopicId,
    pub partition_count: usize,
    /// Of the partition that has the fewest replicas.
    pub replication_factor: Option<usize>,
    /// How many partitions have no leader.
    pub leaderless: usize,
    /// How many of the others have a replica out of sync.
    pub under_replicated: usize,
    is_internal: bool,
}

impl TopicReport {
    pub fn read(
        client: &mut Client,
        name: &TopicName,
        with_defaults: bool,
    ) -> Result<Self, ClientError> {
        let mut layout = client.layout(name)?;
        // A leader that has just died is named until it is fenced.
        let (start_offsets, end_offsets) = client.settled(|client| {
            client.refresh(&mut layout)?;
            let led = layout.select(layout.indexes().filter(|&it| layout.leader(it).is_ok()))?;
            let mut offsets = |timestamp| -> Result<_, ClientError> {
                let answers = client.offset_answers(&led, timestamp)?.into_iter();
                let found = answers.filter(|answer| !answer.error_code.is_error());
                Ok(found.map(|it| (it.partition_index, it.offset)).collect())
            };
            let start_offsets = offsets(ListOffsetsPartition::EARLIEST)?;
            Ok((start_offsets, offsets(ListOffsetsPartition::LATEST)?))
        })?;
        let (mut settings, are_settings_hidden) = match admin::settings(client, name) {
            Err(error) if error.code() == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED) => {
                (Vec::new(), true)
            }
            settings => (settings?, false),
        };
        let is_relaxed = is_relaxed(&settings);
        settings.retain(|setting| with_defaults || source(setting) != "default");
        Ok(Self {
            layout,
            start_offsets,
            end_offsets,
            settings,
            are_settings_hidden,
            is_relaxed,
        })
    }

    pub fn to_json(&self) -> Value {
        let partitions = self.layout.partitions.iter().map(|(index, partition)| {
            json!({
                "partition": index.0,
                "leader": (partition.leader_id != NodeId::NONE).then_some(partition.leader_id.0),
                "replicas": numbers(&partition.replica_nodes),
                "in_sync_replicas": numbers(&partition.isr_nodes),
                "start_offset": self.start_offsets.get(index).map(|offset| offset.0),
                "end_offset": self.end_offsets.get(index).map(|offset| offset.0),
            })
        });
        let configs = self.settings.iter().map(|setting| {
            let object = json!({"value": setting.value, "source": source(setting)});
            (setting.name.clone(), object)
        });
        json!({
            "name": self.layout.name.as_str(),
            "id": self.layout.id.to_string(),
            "partitions": Value::from_iter(partitions),
            "configs": (!self.are_settings_hidden).then(|| Value::Object(configs.collect())),
            "relaxed": (!self.are_settings_hidden).then_some(self.is_relaxed),
        })
    }
}

/// Every topic, in the order of their names.
pub fn summaries(client: &mut Client) -> Result<Vec<Summary>, ClientError> {
    Ok(admin::topics(client)?
        .into_iter()
        .map(Summary::of)
        .collect())
}

impl Summary {
    fn of(topic: MetadataTopic) -> Self {
        let partitions = || topic.partitions.iter();
        let led = || partitions().filter(|it| it.leader_id != NodeId::NONE);
        let short = led().filter(|it| it.isr_nodes.len() < it.replica_nodes.len());
        Self {
            partition_count: topic.partitions.len(),
            replication_factor: partitions().map(|it| it.replica_nodes.len()).min(),
            leaderless: topic.partitions.len() - led().count(),
            under_replicated: short.count(),
            is_internal: topic.is_internal,
            id: topic.topic_id,
            name: topic.name,
        }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "name": self.name,
            "id": self.id.to_string(),
            "partition_count": self.partition_count,
            "replication_factor": self.replication_factor,
            "leaderless": self.leaderless,
            "under_replicated": self.under_replicated,
            "internal": self.is_internal,
        })
    }
}

/// Raises the number of partitions, and changes settings; one without a value goes back to its
/// default. Whatever would be refused is found out before anything changes.
pub fn alter(
    client: &mut Client,
    name: &TopicName,
    partition_count: Option<i32>,
    changes: Vec<(String, Option<String>)>,
) -> Result<(), ClientError> {
    // A broker takes the deletion of a misspelt setting for a success.
    let known = admin::settings(client, name)?;
    let is_known = |key| config::is_topic_setting(key) || known.iter().any(|it| it.name == key);
    if let Some((key, _)) = (changes.iter()).find(|(key, value)| value.is_none() && !is_known(key))
    {
        return Err(ClientError::Refused {
            subject: format!("topic {name} has no setting named {key:?}"),
            code: ErrorCode::INVALID_CONFIG,
            message: None,
        });
    }
    let add_partitions = |client: &mut Client, validate_only| match partition_count {
        Some(total) => admin::create_partitions(client, name, total, validate_only),
        None => Ok(()),
    };
    add_partitions(client, true)?;
    if !changes.is_empty() {
        admin::alter_settings(client, name, changes.into_iter())?;
    }
    add_partitions(client, false)
}

fn is_relaxed(settings: &[DescribedConfig]) -> bool {
    let [flush_messages, flush_ms] = ["flush.messages", "flush.ms"].map(|name| {
        let setting = settings.iter().find(|setting| setting.name == name);
        let number = setting.and_then(|setting| setting.value.as_ref()?.parse().ok());
        number.unwrap_or(i64::MAX)
    });
    config::TopicConfig {
        flush_messages,
        flush_ms,
        ..Default::default()
    }
    .is_relaxed()
}

/// Kafka has several sources that are the broker's, by how and when it was told.
pub fn source(setting: &DescribedConfig) -> &'static str {
    match setting.config_source {
        number if number == Source::Topic as i8 => "topic",
        number if number == Source::Default as i8 => "default",
        _ => "broker",
    }
}
