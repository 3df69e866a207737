//! A cluster's brokers, partitions and moves, and its quorum, as one broker reports them.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::cluster::{address, only};
use super::{Client, ClientError, admin};
use crate::protocol::{
    DescribeClusterRequest, DescribeQuorumPartition, DescribeQuorumRequest, DescribeQuorumTopic,
    ListPartitionReassignmentsRequest, METADATA_TOPIC, PartitionReassignment, QuorumPartition,
};
use crate::types::{NodeId, PartitionIndex};

pub struct Overview {
    pub cluster_id: String,
    /// All that are registered.
    pub brokers: BTreeMap<NodeId, BrokerView>,
    /// Those that are stored, in the order of topics and indexes.
    pub partitions: Vec<PartitionView>,
}

pub struct BrokerView {
    pub address: String,
    pub rack: Option<String>,
    pub is_up: bool,
}

#[derive(Clone)]
pub struct PartitionView {
    pub topic: String,
    pub index: PartitionIndex,
    pub leader: Option<NodeId>,
    /// Without those that a move is adding.
    pub replicas: Vec<NodeId>,
    pub in_sync: Vec<NodeId>,
    /// Where a move will leave it, if one is under way.
    pub target: Option<Vec<NodeId>>,
}

impl Overview {
    pub fn read(client: &mut Client) -> Result<Self, ClientError> {
        let cluster = client.call_any(&DescribeClusterRequest {
            include_fenced_brokers: true,
            ..Default::default()
        })?;
        let message = cluster.error_message.as_deref();
        ClientError::check(cluster.error_code, message, || "the brokers".into())?;
        let brokers = cluster.brokers.into_iter().map(|broker| {
            let view = BrokerView {
                address: address(&broker.host, broker.port),
                rack: broker.rack,
                is_up: !broker.is_fenced,
            };
            (broker.broker_id, view)
        });
        // A move that ends between the two requests is then still seen as one.
        let (moves, mut partitions) = (moves(client)?, Vec::new());
        let topics = admin::topics(client)?;
        let views = admin::views(client, topics.iter().filter_map(|it| it.name.as_deref()))?;
        for topic in topics {
            let name = topic.name.unwrap_or_default();
            if views.contains(&name) {
                continue;
            }
            for partition in topic.partitions {
                let mut view = PartitionView {
                    topic: name.clone(),
                    index: partition.partition_index,
                    leader: Some(partition.leader_id).filter(|&id| id != NodeId::NONE),
                    replicas: partition.replica_nodes,
                    in_sync: partition.isr_nodes,
                    target: None,
                };
                if let Some(it) = moves.get(&(name.clone(), view.index)) {
                    view.replicas.retain(|id| !it.adding_replicas.contains(id));
                    let staying = it
                        .replicas
                        .iter()
                        .filter(|id| !it.removing_replicas.contains(id));
                    view.target = Some(staying.copied().collect());
                }
                partitions.push(view);
            }
        }
        partitions.sort_by(|a, b| (&a.topic, a.index).cmp(&(&b.topic, b.index)));
        Ok(Self {
            cluster_id: cluster.cluster_id,
            brokers: brokers.collect(),
            partitions,
        })
    }

    /// With all that the quorum has decided so far, so it fails without one.
    pub fn read_fresh(client: &mut Client) -> Result<Self, ClientError> {
        quorum(client)?;
        Self::read(client)
    }

    /// The brokers that advertise loopback in a cluster where others do not.
    pub fn stranded_on_loopback(&self) -> Vec<NodeId> {
        let is_local = |broker: &BrokerView| match broker.address.parse::<SocketAddr>() {
            Ok(address) => address.ip().is_loopback(),
            Err(_) => broker.address.starts_with("localhost:"),
        };
        if self.brokers.values().all(is_local) {
            return Vec::new();
        }
        let local = self.brokers.iter().filter(|(_, it)| is_local(it));
        local.map(|(&id, _)| id).collect()
    }
}

impl PartitionView {
    pub fn name(&self) -> String {
        format!("{}-{}", self.topic, self.index)
    }

    pub fn lasting_replicas(&self) -> &[NodeId] {
        self.target.as_ref().unwrap_or(&self.replicas)
    }

    pub fn is_under_replicated(&self) -> bool {
        self.replicas.iter().any(|id| !self.in_sync.contains(id))
    }
}

/// Once a Corelane broker has answered this, it has all the metadata from before the question.
pub fn quorum(client: &mut Client) -> Result<QuorumPartition, ClientError> {
    let subject = || "the quorum".to_owned();
    let response = client.call_any(&DescribeQuorumRequest {
        topics: vec![DescribeQuorumTopic {
            topic_name: METADATA_TOPIC.into(),
            partitions: vec![DescribeQuorumPartition::default()],
        }],
    })?;
    ClientError::check(
        response.error_code,
        response.error_message.as_deref(),
        subject,
    )?;
    let quorum = only(&only(&response.topics, subject)?.partitions, subject)?;
    ClientError::check(quorum.error_code, quorum.error_message.as_deref(), subject)?;
    Ok(quorum.clone())
}

/// By topic and index.
pub fn moves(
    client: &mut Client,
) -> Result<BTreeMap<(String, PartitionIndex), PartitionReassignment>, ClientError> {
    let response = client.call_any(&ListPartitionReassignmentsRequest::default())?;
    let message = response.error_message.as_deref();
    ClientError::check(response.error_code, message, || "the moves".into())?;
    let moves = response.topics.into_iter().flat_map(|topic| {
        let partitions = topic.partitions.into_iter();
        partitions.map(move |it| ((topic.name.clone(), it.partition_index), it))
    });
    Ok(moves.collect())
}

#[test]
fn loopback_strands_a_broker_only_among_others_that_are_elsewhere() {
    let stranded = |addresses: &[&str]| {
        let view = |address: &&str| BrokerView {
            address: address.to_string(),
            rack: None,
            is_up: true,
        };
        let overview = Overview {
            cluster_id: String::new(),
            brokers: (1..).map(NodeId).zip(addresses.iter().map(view)).collect(),
            partitions: Vec::new(),
        };
        overview.stranded_on_loopback()
    };
    assert_eq!(stranded(&["127.0.0.1:1", "localhost:2", "[::1]:3"]), []);
    assert_eq!(stranded(&["a.example:1", "127.0.0.1:1"]), [NodeId(2)]);
}
