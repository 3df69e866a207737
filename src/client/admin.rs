//! Lists, inspects, changes and deletes topics: one request each.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::only;
use super::{Client, ClientError};
use crate::metadata::VIEW_SOURCE;
use crate::protocol::{
    AlterConfigsResource, AlterableConfig, CreatePartitionsRequest, CreatePartitionsTopic,
    DeletableTopic, DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
    DeleteTopicsRequest, DescribeConfigsRequest, DescribeConfigsResource, DescribedConfig,
    IncrementalAlterConfigsRequest, MetadataTopic, TOPIC_RESOURCE,
};
use crate::types::{Offset, PartitionIndex, TopicName};

/// In the order of their names.
pub fn topics(client: &mut Client) -> Result<Vec<MetadataTopic>, ClientError> {
    let mut topics = client.metadata(None, false)?.topics;
    topics.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(topics)
}

/// Every setting of a topic, in the order of their names.
pub fn settings(
    client: &mut Client,
    topic: &TopicName,
) -> Result<Vec<DescribedConfig>, ClientError> {
    let request = DescribeConfigsRequest {
        resources: vec![DescribeConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: topic.to_string(),
            configuration_keys: None,
        }],
        ..DescribeConfigsRequest::default()
    };
    let subject = || format!("the settings of topic {topic}");
    let response = client.call_any(&request)?;
    let result = only(&response.results, subject)?;
    ClientError::check(result.error_code, result.error_message.as_deref(), subject)?;
    let mut settings = result.configs.clone();
    settings.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(settings)
}

/// Those of `topics` that are views. One that has just been deleted is not.
pub fn views<'a>(
    client: &mut Client,
    topics: impl IntoIterator<Item = &'a str>,
) -> Result<BTreeSet<String>, ClientError> {
    let resources = topics.into_iter().map(|topic| DescribeConfigsResource {
        resource_type: TOPIC_RESOURCE,
        resource_name: topic.into(),
        configuration_keys: Some(vec![VIEW_SOURCE.into()]),
    });
    let response = client.call_any(&DescribeConfigsRequest {
        resources: resources.collect(),
        ..DescribeConfigsRequest::default()
    })?;
    let is_set =
        |setting: &DescribedConfig| setting.value.as_ref().is_some_and(|it| !it.is_empty());
    let views = (response.results.into_iter()).filter(|it| it.configs.iter().any(is_set));
    Ok(views.map(|it| it.resource_name).collect())
}

/// Makes all the changes or none. A setting without a value goes back to its default.
pub fn alter_settings(
    client: &mut Client,
    topic: &TopicName,
    changes: impl Iterator<Item = (String, Option<String>)>,
) -> Result<(), ClientError> {
    let configs = changes.map(|(name, value)| setting_change(name, value));
    let request = IncrementalAlterConfigsRequest {
        resources: vec![AlterConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: topic.to_string(),
            configs: configs.collect(),
        }],
        validate_only: false,
    };
    let subject = || format!("changing the settings of topic {topic}");
    let response = client.call_controller(&request)?;
    let result = only(&response.responses, subject)?;
    ClientError::check(result.error_code, result.error_message.as_deref(), subject)
}

/// Sets the setting or, without a value, deletes it.
pub(super) fn setting_change(name: String, value: Option<String>) -> AlterableConfig {
    AlterableConfig {
        name,
        config_operation: match value {
            Some(_) => AlterableConfig::SET,
            None => AlterableConfig::DELETE,
        },
        value,
    }
}

/// Adds partitions until the topic has `total`, or only asks whether that would succeed.
pub fn create_partitions(
    client: &mut Client,
    topic: &TopicName,
    total: i32,
    validate_only: bool,
) -> Result<(), ClientError> {
    let request = CreatePartitionsRequest {
        topics: vec![CreatePartitionsTopic {
            name: topic.to_string(),
            count: total,
            assignments: None,
        }],
        timeout_ms: client.timeout_ms(),
        validate_only,
    };
    let subject = || format!("adding partitions to topic {topic}");
    let response = client.call_controller(&request)?;
    let result = only(&response.results, subject)?;
    ClientError::check(result.error_code, result.error_message.as_deref(), subject)
}

pub fn delete_topic(client: &mut Client, topic: &TopicName) -> Result<(), ClientError> {
    let request = DeleteTopicsRequest {
        topics: vec![DeletableTopic {
            name: Some(topic.to_string()),
            ..DeletableTopic::default()
        }],
        topic_names: vec![topic.to_string()],
        timeout_ms: client.timeout_ms(),
    };
    let subject = || format!("deleting topic {topic}");
    let response = client.call_controller(&request)?;
    let result = only(&response.responses, subject)?;
    ClientError::check(result.error_code, result.error_message.as_deref(), subject)
}

/// Deletes the records before these offsets. It is safe to repeat.
pub fn delete_records(
    client: &mut Client,
    topic: &TopicName,
    starts: &BTreeMap<PartitionIndex, Offset>,
) -> Result<(), ClientError> {
    for leader in client
        .layout(topic)?
        .select(starts.keys().copied())?
        .leaders
    {
        let partitions = leader
            .partitions
            .iter()
            .map(|&index| DeleteRecordsPartition {
                partition_index: index,
                offset: starts[&index],
            });
        let request = DeleteRecordsRequest {
            topics: vec![DeleteRecordsTopic {
                name: topic.to_string(),
                partitions: partitions.collect(),
            }],
            timeout_ms: client.timeout_ms(),
        };
        let response = client.call(&leader.address, &request)?;
        for result in &only(&response.topics, || format!("topic {topic}"))?.partitions {
            let subject = || format!("trimming {topic}-{}", result.partition_index);
            ClientError::check(result.error_code, None, subject)?;
        }
    }
    Ok(())
}
