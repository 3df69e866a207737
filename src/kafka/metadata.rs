//! Metadata: brokers, topics and leaders. Asking for a missing topic may create it.

use std::collections::{HashMap, HashSet};

use super::{Access, Call, Each, Handler, Reply, cost, error};
use crate::controller::{NewTopic, Refusal};
use crate::metadata::{Image, Operation, Partition, ResourceType, Topic};
use crate::protocol::{
    ErrorCode, MetadataBroker, MetadataPartition, MetadataRequest, MetadataRequestTopic,
    MetadataResponse, MetadataTopic,
};
use crate::runtime;
use crate::security::Resource;
use crate::types::{NodeId, PartitionIndex, TopicId, TopicName};

const FIRST_THAT_ALLOWS_OFFLINE_REPLICAS: i16 = 1;
const FIRST_WITH_LISTENER_NOT_FOUND: i16 = 6;
const FIRST_WITH_TOPIC_IDS: i16 = 12;

impl Handler for MetadataRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        Ok(access.each(Operation::Describe, ResourceType::Topic))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let wanted = self
            .topics
            .filter(|topics| call.version > 0 || !topics.is_empty());
        let mut topics = match wanted {
            None => {
                let topics = call.broker.topics();
                let _memory = cost::reserve_listing(topics.image().partition_count(), call);
                let mut shown = Vec::new();
                for topic in topics.image().topics() {
                    if permit.shows(topic.name.as_str(), call) {
                        shown.push(describe(topic, topics.image(), call));
                    }
                    runtime::yield_if_needed().await;
                }
                shown
            }
            Some(wanted) => look_up(wanted, self.allow_auto_topic_creation, &permit, call).await,
        };
        for topic in topics
            .iter_mut()
            .filter(|_| self.include_topic_authorized_operations)
        {
            if let Some(name) = &topic.name
                && topic.error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED
            {
                topic.topic_authorized_operations = call.access().operations(Resource::topic(name));
            }
        }
        let mut response = MetadataResponse {
            brokers: brokers(call.broker.topics().image(), &call.session.listener),
            cluster_id: Some(call.broker.node.cluster_id.to_string()),
            controller_id: controller(call.broker.topics().image(), &call.session.listener),
            topics,
            ..Default::default()
        };
        if self.include_cluster_authorized_operations {
            response.cluster_authorized_operations = call.access().cluster_operations();
        }
        call.answer::<Self>(&response)
    }
}

/// The brokers, as the clients of `listener` reach them.
pub fn brokers(image: &Image, listener: &str) -> Vec<MetadataBroker> {
    let reach = |broker: &crate::metadata::Broker| {
        broker.endpoint(listener).map(|endpoint| MetadataBroker {
            node_id: broker.id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: broker.rack.clone(),
        })
    };
    let active = image.brokers().filter(|broker| broker.is_active());
    active.filter_map(|broker| reach(broker)).collect()
}

/// Clients cannot reach the quorum's leader, and any broker takes the requests meant for it. All
/// name the same one.
pub fn controller(image: &Image, listener: &str) -> NodeId {
    let ids = image.brokers().map(|broker| broker.id);
    let reachable = ids.filter(|&id| is_reachable(image, listener, id));
    reachable.min().unwrap_or(NodeId::NONE)
}

pub fn is_reachable(image: &Image, listener: &str, id: NodeId) -> bool {
    (image.broker(id)).is_some_and(|it| it.is_active() && it.endpoint(listener).is_some())
}

/// `NONE` if the clients of `listener` cannot reach it.
pub fn leader(image: &Image, listener: &str, partition: &Partition) -> NodeId {
    match is_reachable(image, listener, partition.leader) {
        true => partition.leader,
        false => NodeId::NONE,
    }
}

pub fn offline_replicas(image: &Image, listener: &str, partition: &Partition) -> Vec<NodeId> {
    let replicas = partition.replicas.iter().copied();
    replicas
        .filter(|&id| !is_reachable(image, listener, id))
        .collect()
}

/// Each topic is answered once, so that a small request cannot ask for a huge answer.
async fn look_up(
    mut wanted: Vec<MetadataRequestTopic>,
    may_create: bool,
    permit: &Each,
    call: Call<'_>,
) -> Vec<MetadataTopic> {
    let has_id = |topic: &MetadataRequestTopic| topic.topic_id != TopicId::ZERO;
    let is_invalid = |topic: &MetadataRequestTopic| match has_id(topic) {
        true => call.version < FIRST_WITH_TOPIC_IDS,
        false => topic.name.is_none(),
    };
    if wanted.iter().any(is_invalid) {
        let refuse = |topic: MetadataRequestTopic| {
            failed(
                ErrorCode::INVALID_REQUEST,
                Some(topic.name.unwrap_or_default()),
                topic.topic_id,
            )
        };
        return wanted.into_iter().map(refuse).collect();
    }
    if wanted.iter().any(has_id) {
        let (topics, mut seen) = (call.broker.topics(), HashSet::new());
        wanted.retain(|topic| has_id(topic) && seen.insert(topic.topic_id));
        let by_id = |id| match permit.topic_by_id(&topics, id, call) {
            Ok(entry) => describe(&entry.topic, topics.image(), call),
            Err(error) => failed(error::code_of(&error), None, id),
        };
        return wanted.iter().map(|topic| by_id(topic.topic_id)).collect();
    }

    let mut seen = HashSet::new();
    let mut names: Vec<String> = wanted.into_iter().filter_map(|topic| topic.name).collect();
    names.retain(|name| seen.insert(name.clone()));
    let forbidden = call.access().sift(&mut names, |name| {
        (permit.require(name, call)).map_err(|forbidden| MetadataTopic {
            error_code: forbidden.into(),
            name: Some(name.clone()),
            ..Default::default()
        })
    });
    let refusals = match may_create && call.broker.config().auto_create_topics_enable {
        true => create_missing(&names, call).await,
        false => HashMap::new(),
    };
    let topics = call.broker.topics();
    let by_name = |name: String| match topics.image().topic_by_name(&name) {
        Some(topic) => describe(topic, topics.image(), call),
        None => {
            let code = match name.parse::<TopicName>() {
                Ok(name) => refusals
                    .get(&name)
                    .copied()
                    .unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
                Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
            };
            failed(code, Some(name), TopicId::ZERO)
        }
    };
    names.into_iter().map(by_name).chain(forbidden).collect()
}

/// Gives the reason for each topic that the caller may not create, or that can never be created with
/// the broker's defaults.
async fn create_missing(names: &[String], call: Call<'_>) -> HashMap<TopicName, ErrorCode> {
    let mut missing: Vec<TopicName> = {
        let topics = call.broker.topics();
        let missing = names
            .iter()
            .filter(|name| topics.image().topic_by_name(name).is_none());
        let valid = missing.filter_map(|name| name.parse::<TopicName>().ok());
        valid.filter(|name| !name.is_internal()).collect()
    };
    let access = call.access();
    let forbidden = access.sift(&mut missing, |name| {
        (access.require_creation(name.as_str())).map_err(|it| (name.clone(), it.into()))
    });
    if missing.is_empty() {
        return HashMap::from_iter(forbidden);
    }
    let new_topics = missing
        .iter()
        .map(|name| NewTopic::named(name.as_str()))
        .collect();
    let results = call
        .broker
        .create_topics(new_topics, false)
        .await
        .unwrap_or_default();
    let refusal = |(name, result): (TopicName, Result<_, Refusal>)| match result {
        Err(error) if error.code != ErrorCode::TOPIC_ALREADY_EXISTS => Some((name, error.code)),
        _ => None,
    };
    missing
        .into_iter()
        .zip(results)
        .filter_map(refusal)
        .chain(forbidden)
        .collect()
}

fn describe(topic: &Topic, image: &Image, call: Call<'_>) -> MetadataTopic {
    let partitions =
        (image.source_of(topic).partitions.iter().zip(0..)).map(|(partition, index)| {
            describe_partition(partition, PartitionIndex(index), image, call)
        });
    MetadataTopic {
        name: Some(topic.name.to_string()),
        topic_id: topic.id,
        is_internal: topic.name.is_internal(),
        partitions: partitions.collect(),
        ..Default::default()
    }
}

fn describe_partition(
    partition: &Partition,
    partition_index: PartitionIndex,
    image: &Image,
    call: Call<'_>,
) -> MetadataPartition {
    let listener = &call.session.listener;
    let mut answer = MetadataPartition {
        partition_index,
        leader_id: leader(image, listener, partition),
        leader_epoch: partition.leader_epoch,
        replica_nodes: partition.replicas.clone(),
        isr_nodes: partition.isr.clone(),
        offline_replicas: offline_replicas(image, listener, partition),
        ..Default::default()
    };
    let offline = &answer.offline_replicas;
    if call.version < FIRST_THAT_ALLOWS_OFFLINE_REPLICAS && !offline.is_empty() {
        answer.replica_nodes.retain(|id| !offline.contains(id));
        answer.isr_nodes.retain(|id| !offline.contains(id));
        answer.error_code = ErrorCode::REPLICA_NOT_AVAILABLE;
    }
    if answer.leader_id == NodeId::NONE {
        let is_active = (image.broker(partition.leader)).is_some_and(|it| it.is_active());
        answer.error_code = match is_active && call.version >= FIRST_WITH_LISTENER_NOT_FOUND {
            true => ErrorCode::LISTENER_NOT_FOUND,
            false => ErrorCode::LEADER_NOT_AVAILABLE,
        };
    }
    answer
}

fn failed(error_code: ErrorCode, name: Option<String>, topic_id: TopicId) -> MetadataTopic {
    let parsed = name
        .as_ref()
        .and_then(|name| name.parse::<TopicName>().ok());
    MetadataTopic {
        error_code,
        is_internal: parsed.is_some_and(|name| name.is_internal()),
        name,
        topic_id,
        ..Default::default()
    }
}
