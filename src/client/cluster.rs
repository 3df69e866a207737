//! Questions to a cluster as a whole: which broker to ask, and waiting for it to be ready.

use std::collections::{BTreeMap, VecDeque};
use std::thread;
use std::time::{Duration, Instant};

use super::{ClientError, Connection, Dialer, Layout, Topic};
use crate::protocol::{
    CreatableTopic, CreatableTopicConfig, CreateTopicsRequest, ErrorCode, InitProducerIdRequest,
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest, ListOffsetsTopic,
    MetadataRequest, MetadataRequestTopic, MetadataResponse, Request,
};
use crate::types::{
    Isolation, NodeId, Offset, PartitionIndex, ProducerEpoch, ProducerId, Timestamp, TopicName,
};

const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// Kafka gives one answer for a topic that it is creating and for one that it will not create, so
/// only time tells them apart.
const AUTO_CREATION_TIME_MAX: Duration = Duration::from_secs(5);

/// The broker to ask first, and how to connect to it and to the others.
#[derive(Clone)]
pub struct Bootstrap {
    /// Or several with commas, as for Kafka's clients, of which the first that answers is used.
    pub address: String,
    pub dialer: Dialer,
}

#[cfg(test)]
impl Bootstrap {
    pub fn plain(address: &str) -> Self {
        let (address, dialer) = (address.into(), Dialer::default());
        Self { address, dialer }
    }
}

pub struct Client {
    dialer: Dialer,
    /// The first takes the questions that any broker can answer, for as long as it does. It is the
    /// bootstrap server at first; the others are those of a cluster, as Metadata has named them.
    informants: VecDeque<String>,
    timeout: Duration,
    /// By address, opened when first needed.
    connections: BTreeMap<String, Connection>,
}

/// `None` leaves a count to the broker.
#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: TopicName,
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    pub configs: Vec<(String, String)>,
}

impl Client {
    /// `timeout` limits each wait for a broker, and how long an attempt is repeated.
    pub fn connect(bootstrap: &Bootstrap, timeout: Duration) -> Result<Self, ClientError> {
        let open = |listed: &str| {
            // Kafka's clients pass over a listener's name in front.
            let address = listed.split_once("://").map_or(listed, |(_, rest)| rest);
            let connection = Connection::open(address.trim(), &bootstrap.dialer, timeout)?;
            Ok((address.trim().to_owned(), connection))
        };
        let mut listed = bootstrap.address.split_terminator(',');
        let mut opened = open(listed.next().unwrap_or_default());
        while let Err(ClientError::Connect { .. } | ClientError::Exchange { .. }) = opened
            && let Some(next) = listed.next()
        {
            opened = open(next);
        }
        let (address, connection) = opened?;
        Ok(Self {
            dialer: bootstrap.dialer.clone(),
            informants: [address.clone()].into(),
            timeout,
            connections: BTreeMap::from([(address, connection)]),
        })
    }

    /// Knows the same brokers, and has connections of its own.
    pub(super) fn sibling(&self) -> Self {
        Self {
            dialer: self.dialer.clone(),
            informants: self.informants.clone(),
            timeout: self.timeout,
            connections: BTreeMap::new(),
        }
    }

    /// A further connection, for the caller to keep.
    pub fn open(&self, address: &str) -> Result<Connection, ClientError> {
        Connection::open(address, &self.dialer, self.timeout)
    }

    /// Whether more than one broker has been heard of.
    pub fn knows_cluster(&self) -> bool {
        self.informants.len() > 1
    }

    /// Repeats `attempt` while it fails with an error that passes once the cluster has settled,
    /// which includes the loss of one broker among several.
    pub fn settled<T>(
        &mut self,
        attempt: impl FnMut(&mut Self) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        self.repeat(self.timeout, ClientError::is_unsettled, attempt)
    }

    /// Like [`Client::settled`], but it also outlasts a broker's restart. An attempt that failed
    /// may have taken effect, so it must be safe to repeat.
    pub fn retrying<T>(
        &mut self,
        attempt: impl FnMut(&mut Self) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        self.repeat(self.timeout, ClientError::is_retriable, attempt)
    }

    /// Looks up a topic that needs a leader for every partition.
    pub fn topic(&mut self, name: &TopicName) -> Result<Topic, ClientError> {
        let layout = self.layout(name)?;
        layout.select(layout.indexes())
    }

    /// Looks a topic up, without creating it.
    pub fn layout(&mut self, name: &TopicName) -> Result<Layout, ClientError> {
        self.look_up(name, false)
    }

    /// Looks a topic up, and lets the broker create it.
    pub fn layout_or_create(&mut self, name: &TopicName) -> Result<Layout, ClientError> {
        let patience = self.timeout.min(AUTO_CREATION_TIME_MAX);
        self.repeat(patience, ClientError::is_unsettled, |client| {
            client.look_up(name, true)
        })
    }

    /// Learns the present leaders. Another topic that has taken the name does not count.
    pub fn refresh(&mut self, layout: &mut Layout) -> Result<(), ClientError> {
        let deleted = ClientError::Deleted(layout.name.clone());
        *layout = match self.layout(&layout.name) {
            Ok(fresh) if fresh.id == layout.id => fresh,
            Err(error) if error.code() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                return Err(error);
            }
            _ => return Err(deleted),
        };
        Ok(())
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
        self.visible_offsets(topic, timestamp, Isolation::ReadUncommitted)
    }

    /// Like [`Client::offsets`], for a reader with this isolation.
    pub fn visible_offsets(
        &mut self,
        topic: &Topic,
        timestamp: Timestamp,
        isolation: Isolation,
    ) -> Result<BTreeMap<PartitionIndex, Offset>, ClientError> {
        let subject = |index| format!("the offset of {}-{index}", topic.name);
        let mut offsets = BTreeMap::new();
        for answer in self.list_offsets(topic, timestamp, isolation)? {
            ClientError::check(answer.error_code, None, || subject(answer.partition_index))?;
            offsets.insert(answer.partition_index, answer.offset);
        }
        let mut asked = topic.leaders.iter().flat_map(|leader| &leader.partitions);
        match asked.find(|index| !offsets.contains_key(index)) {
            Some(&missing) => Err(ClientError::Incomplete(subject(missing))),
            None => Ok(offsets),
        }
    }

    /// Like [`Client::offsets`], but each partition may fail alone.
    pub fn offset_answers(
        &mut self,
        topic: &Topic,
        timestamp: Timestamp,
    ) -> Result<Vec<ListOffsetsPartitionResponse>, ClientError> {
        self.list_offsets(topic, timestamp, Isolation::ReadUncommitted)
    }

    fn list_offsets(
        &mut self,
        topic: &Topic,
        timestamp: Timestamp,
        isolation: Isolation,
    ) -> Result<Vec<ListOffsetsPartitionResponse>, ClientError> {
        let mut answers = Vec::new();
        for leader in &topic.leaders {
            let ask = |&partition_index| ListOffsetsPartition {
                partition_index,
                timestamp,
                ..ListOffsetsPartition::default()
            };
            let request = ListOffsetsRequest {
                replica_id: NodeId::NONE,
                isolation_level: isolation as i8,
                topics: vec![ListOffsetsTopic {
                    name: topic.name.to_string(),
                    partitions: leader.partitions.iter().map(ask).collect(),
                }],
                timeout_ms: self.timeout_ms(),
            };
            let topics = self.call(&leader.address, &request)?.topics.into_iter();
            answers.extend(topics.flat_map(|topic| topic.partitions));
        }
        Ok(answers)
    }

    /// A new identity for an idempotent producer.
    pub fn producer_id(&mut self) -> Result<(ProducerId, ProducerEpoch), ClientError> {
        let request = InitProducerIdRequest {
            transactional_id: None,
            ..InitProducerIdRequest::default()
        };
        let response = self.call_any(&request)?;
        ClientError::check(response.error_code, None, || "a producer id".to_owned())?;
        Ok((response.producer_id, response.producer_epoch))
    }

    /// `None` asks for every topic.
    pub(super) fn metadata(
        &mut self,
        topics: Option<Vec<MetadataRequestTopic>>,
        allow_auto_topic_creation: bool,
    ) -> Result<MetadataResponse, ClientError> {
        let response = self.call_any(&MetadataRequest {
            topics,
            allow_auto_topic_creation,
            ..MetadataRequest::default()
        })?;
        ClientError::check(response.error_code, None, || "metadata".to_owned())?;
        if response.brokers.len() > 1 {
            for address in addresses(&response).into_values() {
                if !self.informants.contains(&address) {
                    self.informants.push_back(address);
                }
            }
        }
        Ok(response)
    }

    /// Most brokers forward to the controller, but those of Kafka with ZooKeeper do not.
    pub(super) fn call_controller<R: Request>(
        &mut self,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        let metadata = self.metadata(Some(Vec::new()), false)?;
        match addresses(&metadata).get(&metadata.controller_id) {
            // One that has just died is named until it is fenced.
            Some(address) if !self.knows_cluster() || self.connection(address).is_ok() => {
                self.call(address, request)
            }
            _ => self.call_any(request),
        }
    }

    pub(super) fn call_any<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        let result = self.call(&self.informants[0].clone(), request);
        if result.as_ref().is_err_and(ClientError::is_lost_connection) {
            self.informants.rotate_left(1);
        }
        result
    }

    pub(super) fn call<R: Request>(
        &mut self,
        address: &str,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        let result = self.connection(address)?.call(request);
        if result.is_err() {
            self.connections.remove(address);
        }
        result
    }

    /// Whoever leaves answers unread on it must [`Client::disconnect`] before any other call.
    pub(super) fn connection(&mut self, address: &str) -> Result<&mut Connection, ClientError> {
        if (self.connections.get(address)).is_none_or(Connection::wants_replacing) {
            self.connections.insert(address.into(), self.open(address)?);
        }
        Ok(self.connections.get_mut(address).expect("it is open"))
    }

    pub(super) fn disconnect(&mut self) {
        self.connections.clear();
    }

    pub(super) fn timeout_ms(&self) -> i32 {
        self.timeout.as_millis().try_into().unwrap_or(i32::MAX)
    }

    fn look_up(&mut self, name: &TopicName, may_create: bool) -> Result<Layout, ClientError> {
        let subject = || format!("topic {name}");
        let asked = MetadataRequestTopic {
            name: Some(name.to_string()),
            ..MetadataRequestTopic::default()
        };
        let metadata = self.metadata(Some(vec![asked]), may_create)?;
        let topic = only(&metadata.topics, subject)?;
        ClientError::check(topic.error_code, None, subject)?;
        if topic.partitions.is_empty() {
            return Err(ClientError::Incomplete(format!("the partitions of {name}")));
        }
        let partitions = topic.partitions.iter().cloned();
        Ok(Layout {
            name: name.clone(),
            id: topic.topic_id,
            partitions: partitions
                .map(|partition| (partition.partition_index, partition))
                .collect(),
            addresses: addresses(&metadata),
        })
    }

    fn repeat<T>(
        &mut self,
        patience: Duration,
        may_pass: fn(&ClientError) -> bool,
        mut attempt: impl FnMut(&mut Self) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let (deadline, mut failures) = (Instant::now() + patience, 0);
        loop {
            match attempt(self) {
                // A silent broker uses up all the patience, and the others must still be asked.
                Err(error) if self.knows_cluster() && error.is_lost_connection() => {
                    failures += 1;
                    if Instant::now() >= deadline && failures > self.informants.len() {
                        return Err(error);
                    }
                    thread::sleep(RETRY_PAUSE);
                }
                Err(error) if may_pass(&error) && Instant::now() < deadline => {
                    thread::sleep(RETRY_PAUSE);
                }
                result => return result,
            }
        }
    }
}

pub(super) fn addresses(metadata: &MetadataResponse) -> BTreeMap<NodeId, String> {
    let brokers = metadata.brokers.iter();
    brokers
        .map(|broker| (broker.node_id, address(&broker.host, broker.port)))
        .collect()
}

pub(super) fn address(host: &str, port: i32) -> String {
    match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}

/// The result in the answer to a request about one thing.
pub(super) fn only<T>(results: &[T], subject: impl FnOnce() -> String) -> Result<&T, ClientError> {
    let result = results.first();
    result.ok_or_else(|| ClientError::Incomplete(subject()))
}
