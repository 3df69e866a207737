//! Questions to a cluster as a whole: which broker to ask, and waiting for it to be ready.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::thread;
use std::time::{Duration, Instant};

use super::{ClientError, Connection};
use crate::protocol::{
    CreatableTopic, CreatableTopicConfig, CreateTopicsRequest, ErrorCode, InitProducerIdRequest,
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic, MetadataRequest,
    MetadataRequestTopic, MetadataResponse, Request,
};
use crate::types::{
    NodeId, Offset, PartitionIndex, ProducerEpoch, ProducerId, Timestamp, TopicId, TopicName,
};

/// What a cluster answers while a new topic, leader or broker has not yet taken up its work.
const UNSETTLED: [ErrorCode; 8] = [
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::UNKNOWN_TOPIC_ID,
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::REPLICA_NOT_AVAILABLE,
    ErrorCode::OFFSET_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
];

const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Client {
    bootstrap_server: String,
    timeout: Duration,
    /// By address, opened when first needed.
    connections: BTreeMap<String, Connection>,
}

/// A topic of which every partition has a leader.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub name: TopicName,
    pub id: TopicId,
    pub leaders: Vec<Leader>,
}

/// A broker, and the partitions of one topic that it leads, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Leader {
    pub address: String,
    pub partitions: Vec<PartitionIndex>,
}

/// `None` leaves a count to the broker.
#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: TopicName,
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    pub configs: Vec<(String, String)>,
}

impl Topic {
    pub fn partition_count(&self) -> usize {
        let leaders = self.leaders.iter();
        leaders.map(|leader| leader.partitions.len()).sum()
    }
}

impl Client {
    /// `timeout` limits each wait for a broker, and how long [`Client::settled`] keeps trying.
    pub fn connect(bootstrap_server: &str, timeout: Duration) -> Result<Self, ClientError> {
        let connection = Connection::open(bootstrap_server, timeout)?;
        Ok(Self {
            bootstrap_server: bootstrap_server.to_owned(),
            timeout,
            connections: BTreeMap::from([(bootstrap_server.to_owned(), connection)]),
        })
    }

    /// Repeats `attempt` while it fails with an error that passes once the cluster has settled.
    pub fn settled<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let result = attempt(self);
            let code = result.as_ref().err().and_then(ClientError::code);
            if !code.is_some_and(|code| UNSETTLED.contains(&code)) || Instant::now() >= deadline {
                return result;
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    /// Looks a topic up, without creating it.
    pub fn topic(&mut self, name: &TopicName) -> Result<Topic, ClientError> {
        let subject = || format!("topic {name}");
        let metadata = self.metadata(vec![MetadataRequestTopic {
            name: Some(name.to_string()),
            ..MetadataRequestTopic::default()
        }])?;
        let topic = only(&metadata.topics, subject)?;
        ClientError::check(topic.error_code, None, subject)?;
        if topic.partitions.is_empty() {
            return Err(ClientError::Incomplete(format!("the partitions of {name}")));
        }
        let mut led = BTreeMap::<NodeId, Vec<PartitionIndex>>::new();
        for partition in &topic.partitions {
            let partitions = led.entry(partition.leader_id).or_default();
            partitions.push(partition.partition_index);
        }
        let leaders = led.into_iter().map(|(leader, mut partitions)| {
            partitions.sort_unstable();
            let address = address_of(&metadata, leader).ok_or_else(|| ClientError::Refused {
                subject: format!("partition {name}-{}", partitions[0]),
                code: ErrorCode::LEADER_NOT_AVAILABLE,
                message: None,
            })?;
            Ok(Leader {
                address,
                partitions,
            })
        });
        Ok(Topic {
            name: name.clone(),
            id: topic.topic_id,
            leaders: leaders.collect::<Result<_, _>>()?,
        })
    }

    /// The topic may take a moment more to reach every broker: see [`Client::settled`].
    pub fn create_topic(&mut self, topic: &NewTopic) -> Result<(), ClientError> {
        let configs = topic.configs.iter().cloned();
        let request = CreateTopicsRequest {
            topics: vec![CreatableTopic {
                name: topic.name.to_string(),
                num_partitions: topic.partitions.unwrap_or(-1),
                replication_factor: topic.replication_factor.unwrap_or(-1),
                assignments: Vec::new(),
                configs: configs
                    .map(|(name, value)| CreatableTopicConfig {
                        name,
                        value: Some(value),
                    })
                    .collect(),
            }],
            timeout_ms: self.timeout_ms(),
            validate_only: false,
        };
        let subject = || format!("creating topic {}", topic.name);
        let response = self.call_controller(&request)?;
        let result = only(&response.topics, subject)?;
        ClientError::check(result.error_code, result.error_message.as_deref(), subject)
    }

    /// Each partition's offset at a time, or at one of [`ListOffsetsPartition`]'s special ones.
    /// Success also shows that every leader is serving.
    pub fn offsets(
        &mut self,
        topic: &Topic,
        timestamp: Timestamp,
    ) -> Result<BTreeMap<PartitionIndex, Offset>, ClientError> {
        let subject = |index| format!("the offset of {}-{index}", topic.name);
        let mut offsets = BTreeMap::new();
        for leader in &topic.leaders {
            let ask = |&partition_index| ListOffsetsPartition {
                partition_index,
                timestamp,
                ..ListOffsetsPartition::default()
            };
            let request = ListOffsetsRequest {
                replica_id: NodeId::NONE,
                topics: vec![ListOffsetsTopic {
                    name: topic.name.to_string(),
                    partitions: leader.partitions.iter().map(ask).collect(),
                }],
                timeout_ms: self.timeout_ms(),
                ..ListOffsetsRequest::default()
            };
            let response = self.call(&leader.address, &request)?;
            for answer in response.topics.iter().flat_map(|topic| &topic.partitions) {
                ClientError::check(answer.error_code, None, || subject(answer.partition_index))?;
                offsets.insert(answer.partition_index, answer.offset);
            }
            let mut asked = leader.partitions.iter();
            if let Some(&missing) = asked.find(|index| !offsets.contains_key(index)) {
                return Err(ClientError::Incomplete(subject(missing)));
            }
        }
        Ok(offsets)
    }

    /// A new identity for an idempotent producer.
    pub fn producer_id(&mut self) -> Result<(ProducerId, ProducerEpoch), ClientError> {
        let request = InitProducerIdRequest {
            transactional_id: None,
            ..InitProducerIdRequest::default()
        };
        let response = self.call(&self.bootstrap_server.clone(), &request)?;
        ClientError::check(response.error_code, None, || "a producer id".to_owned())?;
        Ok((response.producer_id, response.producer_epoch))
    }

    fn metadata(
        &mut self,
        topics: Vec<MetadataRequestTopic>,
    ) -> Result<MetadataResponse, ClientError> {
        let request = MetadataRequest {
            topics: Some(topics),
            allow_auto_topic_creation: false,
            ..MetadataRequest::default()
        };
        let response = self.call(&self.bootstrap_server.clone(), &request)?;
        ClientError::check(response.error_code, None, || "metadata".to_owned())?;
        Ok(response)
    }

    /// Most brokers forward to the controller, but those of Kafka with ZooKeeper do not.
    fn call_controller<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        let metadata = self.metadata(Vec::new())?;
        let address = address_of(&metadata, metadata.controller_id);
        let address = address.unwrap_or_else(|| self.bootstrap_server.clone());
        self.call(&address, request)
    }

    fn call<R: Request>(&mut self, address: &str, request: &R) -> Result<R::Response, ClientError> {
        let connection = match self.connections.entry(address.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(Connection::open(address, self.timeout)?),
        };
        let result = connection.call(request);
        if result.is_err() {
            self.connections.remove(address);
        }
        result
    }

    fn timeout_ms(&self) -> i32 {
        self.timeout.as_millis().try_into().unwrap_or(i32::MAX)
    }
}

fn address_of(metadata: &MetadataResponse, node: NodeId) -> Option<String> {
    let mut brokers = metadata.brokers.iter();
    let broker = brokers.find(|broker| broker.node_id == node)?;
    Some(if broker.host.contains(':') {
        format!("[{}]:{}", broker.host, broker.port)
    } else {
        format!("{}:{}", broker.host, broker.port)
    })
}

/// The result in the answer to a request about one thing.
fn only<T>(results: &[T], subject: impl FnOnce() -> String) -> Result<&T, ClientError> {
    let result = results.first();
    result.ok_or_else(|| ClientError::Incomplete(subject()))
}
