//! Changes to a cluster: moving replicas, throttling that, elections, removing nodes and upgrading.

use super::overview::PartitionView;
use super::{Client, ClientError, admin};
use crate::protocol::{
    AlterConfigsResource, AlterPartitionReassignmentsRequest, ApiVersionsRequest, BROKER_RESOURCE,
    ElectLeadersRequest, ElectLeadersTopic, ErrorCode, FORMAT_FEATURE, FeatureUpdate,
    IncrementalAlterConfigsRequest, ReassignablePartition, ReassignableTopic, TOPIC_RESOURCE,
    UnregisterBrokerRequest, UpdateFeaturesRequest,
};
use crate::types::NodeId;

const RATES: [&str; 2] = [
    "leader.replication.throttled.rate",
    "follower.replication.throttled.rate",
];
const LISTS: [&str; 2] = [
    "leader.replication.throttled.replicas",
    "follower.replication.throttled.replicas",
];
/// A longer list does not fit into every version of the requests that report it, and becomes `*`.
const LIST_BYTES_MAX: usize = i16::MAX as usize;

/// Starts moving each partition to its target.
pub fn reassign(client: &mut Client, partitions: &[PartitionView]) -> Result<(), ClientError> {
    let topics = by_topic(partitions).map(|partitions| ReassignableTopic {
        name: partitions[0].topic.clone(),
        partitions: Vec::from_iter(partitions.iter().map(|it| ReassignablePartition {
            partition_index: it.index,
            replicas: Some(it.lasting_replicas().to_vec()),
        })),
    });
    let response = client.call_any(&AlterPartitionReassignmentsRequest {
        topics: topics.collect(),
        ..Default::default()
    })?;
    let message = response.error_message.as_deref();
    ClientError::check(response.error_code, message, || "moving replicas".into())?;
    for topic in &response.responses {
        for it in &topic.partitions {
            let subject = || format!("moving {}-{}", topic.name, it.partition_index);
            ClientError::check(it.error_code, it.error_message.as_deref(), subject)?;
        }
    }
    Ok(())
}

/// Gives all brokers the rate, and the partitions' topics their lists. `None` deletes both.
pub fn throttle(
    client: &mut Client,
    partitions: &[PartitionView],
    bytes_per_second: Option<u64>,
) -> Result<(), ClientError> {
    let setting = |name: &str, value| admin::setting_change(name.into(), value);
    let rate = bytes_per_second.map(|rate| rate.to_string());
    let mut resources = vec![AlterConfigsResource {
        resource_type: BROKER_RESOURCE,
        resource_name: String::new(),
        configs: Vec::from(RATES.map(|name| setting(name, rate.clone()))),
    }];
    for partitions in by_topic(partitions) {
        let (mut sources, mut added) = (Vec::new(), Vec::new());
        for it in partitions {
            let entry = |id: &NodeId| format!("{}:{id}", it.index);
            sources.extend(it.replicas.iter().map(entry));
            let lasting = it.lasting_replicas().iter();
            added.extend(lasting.filter(|id| !it.replicas.contains(id)).map(entry));
        }
        let lists = [sources, added].map(|list| match list.join(",") {
            text if text.len() > LIST_BYTES_MAX => "*".to_owned(),
            text => text,
        });
        let each = |(name, list)| setting(name, bytes_per_second.and(Some(list)));
        resources.push(AlterConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: partitions[0].topic.clone(),
            configs: LISTS.into_iter().zip(lists).map(each).collect(),
        });
    }
    let response = client.call_any(&IncrementalAlterConfigsRequest {
        resources,
        validate_only: false,
    })?;
    // A topic may be deleted while it moves.
    let results = response.responses.iter();
    for it in results.filter(|it| it.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
        ClientError::check(it.error_code, it.error_message.as_deref(), || {
            "the throttle".into()
        })?;
    }
    Ok(())
}

/// Gives the refusals, without those of partitions that needed no election.
pub fn elect(
    client: &mut Client,
    partitions: &[PartitionView],
    election_type: i8,
) -> Result<Vec<ClientError>, ClientError> {
    let topics = by_topic(partitions).map(|partitions| ElectLeadersTopic {
        topic: partitions[0].topic.clone(),
        partitions: partitions.iter().map(|it| it.index).collect(),
    });
    let response = client.call_any(&ElectLeadersRequest {
        election_type,
        topic_partitions: Some(topics.collect()),
        ..Default::default()
    })?;
    ClientError::check(response.error_code, None, || "electing leaders".into())?;
    let mut refusals = Vec::new();
    for topic in &response.replica_election_results {
        let results = topic.partition_result.iter();
        for it in results.filter(|it| it.error_code != ErrorCode::ELECTION_NOT_NEEDED) {
            let subject = || format!("electing a leader of {}-{}", topic.topic, it.partition_id);
            let outcome = ClientError::check(it.error_code, it.error_message.as_deref(), subject);
            refusals.extend(outcome.err());
        }
    }
    Ok(refusals)
}

pub fn remove_node(client: &mut Client, broker_id: NodeId) -> Result<(), ClientError> {
    let response = client.call_any(&UnregisterBrokerRequest { broker_id })?;
    let subject = || format!("removing node {broker_id}");
    ClientError::check(
        response.error_code,
        response.error_message.as_deref(),
        subject,
    )
}

/// The cluster's format, and the newest that the broker knows. Kafka has neither.
pub fn formats(client: &mut Client) -> Result<Option<(i16, i16)>, ClientError> {
    let response = client.call_any(&ApiVersionsRequest {
        client_software_name: "corelane".into(),
        client_software_version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    })?;
    ClientError::check(response.error_code, None, || "the features".into())?;
    let present = (response.finalized_features.iter()).find(|it| it.name == FORMAT_FEATURE);
    let known = (response.supported_features.iter()).find(|it| it.name == FORMAT_FEATURE);
    Ok((present.map(|it| it.max_version_level)).zip(known.map(|it| it.max_version)))
}

pub fn upgrade(client: &mut Client, format: i16, validate_only: bool) -> Result<(), ClientError> {
    let response = client.call_any(&UpdateFeaturesRequest {
        feature_updates: vec![FeatureUpdate {
            feature: FORMAT_FEATURE.into(),
            max_version_level: format,
            ..Default::default()
        }],
        validate_only,
        ..Default::default()
    })?;
    let subject = || format!("upgrading to format {format}");
    ClientError::check(
        response.error_code,
        response.error_message.as_deref(),
        subject,
    )
}

fn by_topic(partitions: &[PartitionView]) -> impl Iterator<Item = &[PartitionView]> {
    partitions.chunk_by(|a, b| a.topic == b.topic)
}
