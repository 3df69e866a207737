//! The broker's settings, and the order in which they are read and checked.

use std::path::{Path, PathBuf};

use super::given::Given;
use super::node::{self, Node};
use super::syntax::{
    Flag, INT_MAX, LONG_MAX, List, NODE_ID, Optional, OrMinusOne, PATH, Required, TEXT, UUID, Whole,
};
use super::table::settings;
use super::{ConfigError, Listener, TopicDefaults, Warning, foreign, listener, topic};
use crate::types::{MIB, NodeId, Uuid};

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct Config from SETTINGS {
        /// Names this node within its cluster.
        node_id: NodeId = "node.id" ["broker.id"], default "1", NODE_ID;

        /// The cluster that this node belongs to. If it is not set, the first start makes one up.
        cluster_id: Option<Uuid> = "cluster.id", default "", Optional(UUID);

        /// The rack that clients are told this broker is in.
        broker_rack: Option<String> = "broker.rack", default "", Optional(TEXT);

        /// The data directories. The first also holds what exists once per node.
        log_dirs: Vec<PathBuf> = "log.dirs" ["log.dir"],
            default "./corelane-data", Required(List(PATH));

        /// The number of threads that serve partitions. If it is not set, there is one for each
        /// core that the process may use.
        num_shards: Option<usize> = "num.shards", default "", Optional(Whole(1, 1024));

        /// The most memory for buffers and caches, over all shards. If it is not set, a quarter of
        /// the host's or the cgroup's memory.
        memory_bytes: Option<usize> = "memory.bytes",
            default "", Optional(Whole(32 * MIB as i64, LONG_MAX));

        /// The number of partitions of a topic that is created without one.
        num_partitions: i32 = "num.partitions", default "1", Whole(1, INT_MAX);

        /// The replication factor of a topic that is created without one.
        default_replication_factor: i16 = "default.replication.factor",
            default "1", Whole(1, i16::MAX as i64);

        /// Whether a client creates a topic by asking for its metadata.
        auto_create_topics_enable: bool = "auto.create.topics.enable", default "true", Flag;

        /// Whether topics can be deleted.
        delete_topic_enable: bool = "delete.topic.enable", default "true", Flag;

        /// The largest request. A larger one closes its connection.
        socket_request_max_bytes: usize = "socket.request.max.bytes",
            default "104857600", Whole(1, INT_MAX);

        /// Each connection's `SO_SNDBUF`. With -1 the kernel tunes it.
        socket_send_buffer_bytes: Option<usize> = "socket.send.buffer.bytes",
            default "-1", OrMinusOne(Whole(1, INT_MAX));

        /// Each connection's `SO_RCVBUF`. With -1 the kernel tunes it.
        socket_receive_buffer_bytes: Option<usize> = "socket.receive.buffer.bytes",
            default "-1", OrMinusOne(Whole(1, INT_MAX));

        /// How long a connection may be idle before it is closed; with -1, for ever.
        connections_max_idle_ms: Option<u64> = "connections.max.idle.ms",
            default "600000", OrMinusOne(Whole(0, LONG_MAX));

        /// The most record bytes in a Fetch response. Its first batch is sent whatever its size.
        fetch_max_bytes: usize = "fetch.max.bytes", default "57671680", Whole(1024, INT_MAX);

        /// The most incremental fetch sessions that the broker keeps.
        max_incremental_fetch_session_cache_slots: usize =
            "max.incremental.fetch.session.cache.slots", default "1000", Whole(0, INT_MAX);

        /// How long a partition remembers an idempotent producer after its last batch.
        producer_id_expiration_ms: i64 = "producer.id.expiration.ms",
            default "86400000", Whole(1, INT_MAX);

        /// How far the metadata log grows before a snapshot replaces it.
        metadata_log_max_record_bytes_between_snapshots: u64 =
            "metadata.log.max.record.bytes.between.snapshots",
            default "20971520", Whole(1, LONG_MAX);
    }
    with {
        /// The listeners to open: at least one, all plaintext.
        pub listeners: Vec<Listener>,
        /// Validates, resolves and describes a topic's settings.
        pub topic_defaults: TopicDefaults,
    }
}

impl Config {
    /// Reads a Java properties file, if there is one, and then `KEY=VALUE` overrides.
    pub fn load(
        file: Option<&Path>,
        overrides: &[String],
    ) -> Result<(Self, Vec<Warning>), ConfigError> {
        let mut given = Given::default();
        let mut warnings = match file {
            Some(file) => given.add_file(file)?,
            None => Vec::new(),
        };
        for text in overrides {
            given.add_override(text)?;
        }
        warnings.extend(foreign::review(&given, &Vec::from_iter(known_names()))?);

        given.check(SETTINGS.iter().chain(node::SETTINGS))?;
        let node = Node::read(|setting| given.text_of(setting));
        let host_name = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let config = Self::read(
            |setting| given.text_of(setting),
            listener::resolve(&node, &host_name, &given)?,
            TopicDefaults::read(&given)?,
        );
        node.check_is_alone(config.node_id, &host_name, &given)?;
        Ok((config, warnings))
    }
}

impl Default for Config {
    fn default() -> Self {
        let (config, _) = Self::load(None, &[]).expect("the defaults are valid");
        config
    }
}

/// Every name under which a broker setting takes effect.
fn known_names() -> impl Iterator<Item = &'static str> {
    let own = SETTINGS.iter().chain(node::SETTINGS);
    let topic_defaults = topic::SETTINGS.iter().flat_map(|setting| setting.synonyms);
    own.flat_map(|setting| setting.names())
        .chain(topic_defaults.copied())
}
