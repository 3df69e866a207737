//! Several `corelane serve` processes that form one cluster.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU8, Ordering};

use kafka_protocol::ResponseError::{
    NotLeaderOrFollower, RequestTimedOut, TopicAlreadyExists, UnknownTopicOrPartition,
};
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;

use super::batches::batch;
use super::{Broker, Client, OK, requests, wait_until};

pub const NOT_LEADER: i16 = NotLeaderOrFollower.code();
/// The nodes that a cluster begins with.
pub const ALL: [i32; 3] = [1, 2, 3];
/// No node is taken for dead, or out of sync, while a test holds it still.
pub const PATIENT: [&str; 2] = [
    "broker.session.timeout.ms=600000",
    "replica.lag.time.max.ms=600000",
];

/// Node `n` is at index `n - 1`.
pub struct Cluster {
    nodes: Vec<Broker>,
    /// Where each node's controller listener is, or would be.
    addresses: Vec<String>,
    settings: Vec<String>,
}

impl Cluster {
    /// Nodes 1, 2 and 3 in both roles, not yet started.
    pub fn new(settings: &[&str]) -> Self {
        // An address of its own, so that no other test can take a port while its node is down.
        static COUNT: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let host = format!("127.{}.{high}.{low}", COUNT.fetch_add(1, Ordering::Relaxed));
        let sockets = [(); 6].map(|()| TcpListener::bind((host.as_str(), 0)).unwrap());
        let mut cluster = Self {
            nodes: Vec::new(),
            addresses: Vec::from(sockets.map(|it| it.local_addr().unwrap().to_string())),
            settings: settings.iter().map(|&setting| setting.into()).collect(),
        };
        for id in 1..=3 {
            cluster
                .nodes
                .push(cluster.fresh_node(id, "broker,controller"));
        }
        cluster
    }

    pub fn running(settings: &[&str]) -> Self {
        let mut cluster = Self::new(settings);
        cluster.start_all();
        cluster
    }

    /// A running cluster with the topic `t`, which has three replicas.
    pub fn with_topic(partitions: i32, settings: &[&str]) -> Self {
        let mut cluster = Self::running(&[]);
        cluster.create("t", partitions, 3, settings);
        cluster
    }

    /// A node with an empty disk that is told of the voters 1, 2 and 3.
    pub fn fresh_node(&self, id: i32, roles: &str) -> Broker {
        let mut node = Broker::new(&["controller.listener.names=CONTROLLER"]);
        let for_quorum = format!("CONTROLLER://{}", self.addresses[id as usize - 1]);
        let listeners = roles.split(',').map(|role| match role {
            "broker" => "PLAINTEXT://127.0.0.1:0",
            _ => &for_quorum,
        });
        node.set(&format!(
            "listeners={}",
            Vec::from_iter(listeners).join(",")
        ));
        node.set(&format!("node.id={id}"));
        node.set(&format!("process.roles={roles}"));
        node.set(&self.voters([1, 2, 3]));
        // Streams must find their shards whatever the counts.
        node.set(&format!("num.shards={}", 1 + id % 3));
        self.settings.iter().for_each(|setting| node.set(setting));
        node
    }

    pub fn controller_address(&self, id: i32) -> &str {
        &self.addresses[id as usize - 1]
    }

    pub fn voters(&self, ids: [usize; 3]) -> String {
        let voters = ids.map(|id| format!("{id}@{}", self.addresses[id - 1]));
        format!("controller.quorum.voters={}", voters.join(","))
    }

    pub fn node(&mut self, id: i32) -> &mut Broker {
        &mut self.nodes[id as usize - 1]
    }

    /// Starts the next node, and gives its id.
    pub fn add(&mut self, roles: &str) -> i32 {
        let id = self.nodes.len() as i32 + 1;
        self.nodes.push(self.fresh_node(id, roles));
        self.node(id).start();
        id
    }

    /// Starts the next node in both roles, and tells it of these voters.
    pub fn add_voter(&mut self, voters: [usize; 3]) {
        let mut node = self.fresh_node(self.nodes.len() as i32 + 1, "broker,controller");
        node.set(&self.voters(voters));
        node.start();
        self.nodes.push(node);
    }

    /// Starts those that are not running, together, since each waits for the quorum.
    pub fn start_all(&mut self) {
        let ids =
            Vec::from_iter((1..=self.nodes.len() as i32).filter(|&id| !self.node(id).is_running()));
        self.start_together(&ids);
    }

    pub fn start_together(&mut self, ids: &[i32]) {
        ids.iter().for_each(|&id| self.node(id).spawn());
        for &id in ids {
            assert_eq!(self.node(id).await_start(), None, "node {id} failed");
        }
    }

    /// A connection to the first node that is running and serves clients.
    pub fn connect(&mut self) -> Client {
        let node = self.nodes.iter_mut().position(Broker::serves_clients);
        self.nodes[node.expect("a broker is running")].connect()
    }

    pub fn create(&mut self, topic: &str, partitions: i32, replicas: i16, settings: &[&str]) {
        let mut request = requests::create(topic, partitions, settings);
        request.topics[0].replication_factor = replicas;
        let mut first = None;
        // An election may leave a request in doubt, and its repetition then finds the topic.
        wait_until("the topic is created", || {
            let code = self.connect().try_create(&request).error_code;
            let was_in_doubt = *first.get_or_insert(code) == RequestTimedOut.code();
            code == OK || was_in_doubt && code == TopicAlreadyExists.code()
        });
        for index in 0..partitions {
            self.wait_for(topic, index, |partition| partition.leader_id.0 > 0);
        }
    }

    /// Waits until every running broker describes the partition in the same way, which `holds`.
    pub fn wait_for(
        &mut self,
        topic: &str,
        index: i32,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> MetadataResponsePartition {
        let request = requests::metadata(topic).with_allow_auto_topic_creation(false);
        let mut views = Vec::new();
        wait_until("the brokers agree on the partition", || {
            views.clear();
            for node in &mut self.nodes {
                if node.serves_clients() {
                    let topic = node.connect().call(12, &request).topics.remove(0);
                    views.push(topic.partitions.get(index as usize).cloned());
                }
            }
            views.dedup();
            matches!(&views[..], [Some(view)] if holds(view))
        });
        views.remove(0).unwrap()
    }

    /// Waits until exactly these replicas are in sync, and one of them leads. Gives that one.
    pub fn wait_in_sync(&mut self, topic: &str, index: i32, ids: &[i32]) -> i32 {
        let holds = |partition: &MetadataResponsePartition| {
            let isr = &partition.isr_nodes;
            isr.len() == ids.len()
                && isr.iter().all(|id| ids.contains(&id.0))
                && ids.contains(&partition.leader_id.0)
        };
        self.wait_for(topic, index, holds).leader_id.0
    }

    /// Waits for a leader that is running.
    pub fn leader(&mut self, topic: &str, index: i32) -> i32 {
        let ids = 1..=self.nodes.len() as i32;
        let running = Vec::from_iter(ids.filter(|&id| self.node(id).serves_clients()));
        let is_led = |it: &MetadataResponsePartition| running.contains(&it.leader_id.0);
        self.wait_for(topic, index, is_led).leader_id.0
    }

    /// Writes one value with `acks=all`.
    pub fn produce(&mut self, topic: &str, index: i32, value: &str) {
        wait_until("a leader takes the batch", || {
            let leader = self.leader(topic, index);
            let answer = (self.node(leader).connect()).try_produce(topic, index, batch(&[value]));
            let code = answer.error_code;
            assert!(
                [OK, UnknownTopicOrPartition.code(), NOT_LEADER].contains(&code),
                "{answer:?}"
            );
            code == OK
        });
    }

    /// All that the leader has, once it knows that to be committed. Equal neighbours count as one.
    pub fn values(&mut self, topic: &str, index: i32) -> Vec<String> {
        let mut leader = 0;
        wait_until("the leader has caught up", || {
            leader = self.leader(topic, index);
            let request = requests::list_offsets(topic, index, requests::LATEST);
            self.node(leader).connect().call(7, &request).topics[0].partitions[0].error_code == OK
        });
        let mut values = self.node(leader).connect().values(topic, index);
        // A batch whose leader was deposed before it answered may have been stored all the same.
        values.dedup();
        values
    }
}

/// The nodes 1, 2 and 3 without `id`.
pub fn others(id: i32) -> [i32; 2] {
    [id % 3 + 1, (id + 1) % 3 + 1]
}
