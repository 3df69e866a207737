//! Requests that read and change settings, and the numbers that Kafka gives their parts.

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::Client;
use super::requests::text;

// Kinds of resource.
pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const LOGGERS: i8 = 8;
pub const GROUP: i8 = 32;

// Operations of an edit.
pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const SUBTRACT: i8 = 3;

// Sources of a value.
pub const FROM_TOPIC: i8 = 1;
pub const FROM_ONE_BROKER: i8 = 2;
pub const FROM_ALL_BROKERS: i8 = 3;
pub const FROM_BROKER: i8 = 4;
pub const DEFAULT: i8 = 5;
pub const FROM_GROUP: i8 = 8;

pub fn describe(kind: i8, resource: &str, keys: &[&str]) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(resource))
        .with_configuration_keys(Some(keys.iter().map(|key| text(key)).collect()));
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

pub fn described(client: &mut Client, request: &DescribeConfigsRequest) -> DescribeConfigsResult {
    client.call(4, request).results.remove(0)
}

/// The value and the source of one setting.
pub fn setting(client: &mut Client, kind: i8, resource: &str, key: &str) -> (String, i8) {
    let found = (described(client, &describe(kind, resource, &[key])).configs).remove(0);
    (found.value.unwrap().to_string(), found.config_source)
}

/// Of a topic.
pub fn alter(topic: &str, edits: &[(&str, i8, &str)]) -> IncrementalAlterConfigsRequest {
    alter_any(TOPIC, topic, edits)
}

/// Each edit is a key, an operation and a value.
pub fn alter_any(
    kind: i8,
    resource: &str,
    edits: &[(&str, i8, &str)],
) -> IncrementalAlterConfigsRequest {
    let edit = |&(key, operation, value): &(&str, i8, &str)| {
        AlterableConfig::default()
            .with_name(text(key))
            .with_config_operation(operation)
            .with_value(Some(text(value)))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(resource))
        .with_configs(edits.iter().map(edit).collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

/// Gives the first resource's error code.
pub fn altered(client: &mut Client, request: &IncrementalAlterConfigsRequest) -> i16 {
    client.call(1, request).responses[0].error_code
}
