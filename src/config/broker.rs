//! The broker's settings, and the order in which they are read and checked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::authorization::{self, Authorization};
use super::consumer::{self, ASSIGNOR, Assignor, MIGRATION_POLICY, MigrationPolicy};
use super::given::Given;
use super::logins::{self, Logins};
use super::node::{self, Node};
use super::ported::{self, TOPIC_NUMBER};
use super::syntax::{
    Flag, INT_MAX, LONG_MAX, List, NODE_ID, Optional, OrMinusOne, PATH, Parsed, Required, TEXT,
    UUID, Whole,
};
use super::table::{Setting, parse_accepted, settings};
use super::{
    ClientAuth, ConfigError, Description, HttpListener, Listener, Overrides, Role, TopicDefaults,
    Transport, Warning, connections, dialling, foreign, throttle, tls, topic,
};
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

        /// A directory for the commit logs alone, such as one on a disk of its own. If it is not
        /// set, `commitlog` in the first data directory. It can be changed after a clean stop.
        commitlog_dir: Option<PathBuf> = "commitlog.dir", default "", Optional(PATH);

        /// The node's checkpoint file, which no start can do without. If it is not set,
        /// `checkpoint` in the first data directory. A start moves the file when this changes.
        checkpoint_file: Option<PathBuf> = "storeCheckpoint", default "", Optional(PATH);

        /// The file that exists from a start until a clean stop; nothing else may remove it. If it
        /// is not set, `abort` in the first data directory.
        abort_file: Option<PathBuf> = "abortFile", default "", Optional(PATH);

        /// Where the [API, the console](http.md), health and metrics are served; an empty value turns
        /// that off. An empty host means every IPv4 interface, and with port 0 the kernel picks a
        /// port. With `https://` in front it uses the `ssl.` settings, as a listener named `HTTP`.
        http_listener: Option<HttpListener> = "http.listener",
            default "127.0.0.1:8092", Optional(Parsed(HttpListener::parse, "[https://]HOST:PORT"));

        /// Further names by which browsers may reach the API and the console while those need no
        /// login. Addresses, `localhost`, this host's name and those of its listeners always may.
        http_hosts: Vec<String> = "http.hosts", default "", List(TEXT);

        /// Lets the node start although a data directory, the folder of a partition, or a part of a
        /// commit log is missing or unreadable. Its records are given up. It also gives up a missing
        /// `commitlog.dir`, with the records that were only there. Set it for one start only.
        log_dirs_abandon_missing: bool = "log.dirs.abandon.missing", default "false", Flag;

        /// The number of threads that serve partitions. If it is not set, there is one for each
        /// core that the process may use.
        num_shards: Option<usize> = "num.shards", default "", Optional(Whole(1, 1024));

        /// The most memory for buffers and caches, over all shards. If it is not set, a quarter of
        /// the host's or the cgroup's memory.
        memory_bytes: Option<usize> = "memory.bytes",
            default "", Optional(Whole(32 * MIB as i64, LONG_MAX));

        /// The most memory for each of: groups and their offsets, transactional ids, and what
        /// partitions know of producers. It comes on top of `memory.bytes`. If it is not set,
        /// half of that, and at least 128 MiB.
        state_max_bytes: Option<usize> = "state.max.bytes", default "", Optional(Whole(1, LONG_MAX));

        /// The number of partitions of a topic that is created without one.
        num_partitions: i32 = "num.partitions", default "1", Whole(1, INT_MAX);

        /// From Jafka: replaces `num.partitions` for the topics named.
        topic_partition_counts: Vec<(String, i32)> = "topic.partition.count.map",
            default "", List(TOPIC_NUMBER);

        /// From Jafka: the `flush.ms` that the topics named get when they are created without one.
        topic_flush_intervals_ms: Vec<(String, i32)> = "topic.flush.intervals.ms",
            default "", List(TOPIC_NUMBER);

        /// From Jafka: the `retention.ms`, in hours, that the topics named get when they are
        /// created without one.
        topic_retention_hours: Vec<(String, i32)> = "topic.log.retention.hours",
            default "", List(TOPIC_NUMBER);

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

        /// How long a client may take over sending one request, with a second more for each MiB.
        /// A slower one loses its connection.
        socket_request_read_timeout_ms: u64 = "socket.request.read.timeout.ms",
            default "30000", Whole(1, INT_MAX);

        /// Each connection's `SO_SNDBUF`. With -1 the kernel tunes it.
        socket_send_buffer_bytes: Option<usize> = "socket.send.buffer.bytes",
            default "-1", OrMinusOne(Whole(1, INT_MAX));

        /// Each connection's `SO_RCVBUF`. With -1 the kernel tunes it.
        socket_receive_buffer_bytes: Option<usize> = "socket.receive.buffer.bytes",
            default "-1", OrMinusOne(Whole(1, INT_MAX));

        /// How long a connection may be idle before it is closed; with -1, for ever.
        connections_max_idle_ms: Option<u64> = "connections.max.idle.ms",
            default "600000", OrMinusOne(Whole(0, LONG_MAX));

        /// How long a connection has, from its start, to finish TLS's handshake and its login.
        connection_login_timeout_ms: u64 = "connection.login.timeout.ms",
            default "30000", Whole(1, INT_MAX);

        /// The most record bytes in a Fetch response. Its first batch is sent whatever its size.
        fetch_max_bytes: usize = "fetch.max.bytes", default "57671680", Whole(1024, INT_MAX);

        /// The most partitions in a DescribeTopicPartitions response.
        max_request_partition_size_limit: usize = "max.request.partition.size.limit",
            default "2000", Whole(1, INT_MAX);

        /// The most incremental fetch sessions that the broker keeps.
        max_incremental_fetch_session_cache_slots: usize =
            "max.incremental.fetch.session.cache.slots", default "1000", Whole(0, INT_MAX);

        /// A client that has been quiet may use its quota for one window less than this at once.
        quota_window_num: u64 = "quota.window.num", default "11", Whole(1, 3600);

        /// The length of such a window.
        quota_window_size_seconds: u64 = "quota.window.size.seconds", default "1", Whole(1, 3600);

        /// How long a partition remembers an idempotent producer after its last batch.
        producer_id_expiration_ms: i64 = "producer.id.expiration.ms",
            default "86400000", Whole(1, INT_MAX);

        /// The longest `transaction.timeout.ms` that a producer may ask for.
        transaction_max_timeout_ms: i32 = "transaction.max.timeout.ms",
            default "900000", Whole(1, INT_MAX);

        /// How long a transactional id is kept after its last transaction has ended.
        transactional_id_expiration_ms: i32 = "transactional.id.expiration.ms",
            default "604800000", Whole(1, INT_MAX);

        /// The number of partitions that `__transaction_state` is created with.
        transaction_state_log_num_partitions: i32 = "transaction.state.log.num.partitions",
            default "50", Whole(1, super::PARTITIONS_PER_REQUEST_MAX as i64);

        /// The `segment.bytes` that `__transaction_state` is created with.
        transaction_state_log_segment_bytes: usize = "transaction.state.log.segment.bytes",
            default "104857600", Whole(MIB as i64, INT_MAX);

        /// How long a request to a group or transaction coordinator waits for the in-sync replicas,
        /// or for the coordinator to load, before it gets an error that clients retry.
        offsets_commit_timeout_ms: u64 = "offsets.commit.timeout.ms",
            default "5000", Whole(1, INT_MAX);

        /// The number of partitions that `__consumer_offsets` is created with.
        offsets_topic_num_partitions: i32 = "offsets.topic.num.partitions",
            default "50", Whole(1, super::PARTITIONS_PER_REQUEST_MAX as i64);

        /// The `segment.bytes` that `__consumer_offsets` is created with.
        offsets_topic_segment_bytes: usize = "offsets.topic.segment.bytes",
            default "104857600", Whole(MIB as i64, INT_MAX);

        /// The longest metadata of a committed offset. As in Kafka, it counts UTF-16 code units.
        offset_metadata_max_bytes: usize = "offset.metadata.max.bytes",
            default "4096", Whole(0, INT_MAX);

        /// The shortest session timeout that a member of a classic group may ask for.
        group_min_session_timeout_ms: i32 = "group.min.session.timeout.ms",
            default "6000", Whole(0, INT_MAX);

        /// The longest session timeout that a member of a classic group may ask for.
        group_max_session_timeout_ms: i32 = "group.max.session.timeout.ms",
            default "1800000", Whole(0, INT_MAX);

        /// How long an empty classic group waits for more members before its first rebalance.
        group_initial_rebalance_delay_ms: i32 = "group.initial.rebalance.delay.ms",
            default "3000", Whole(0, INT_MAX);

        /// The most members of a classic group.
        group_max_size: usize = "group.max.size", default "2147483647", Whole(1, INT_MAX);

        /// How long a member of the consumer protocol may be silent before it is removed.
        group_consumer_session_timeout_ms: i32 =
            "group.consumer.session.timeout.ms", default "45000", Whole(1, INT_MAX);

        /// The least `consumer.session.timeout.ms` that a group may be given.
        group_consumer_min_session_timeout_ms: i32 =
            "group.consumer.min.session.timeout.ms", default "45000", Whole(1, INT_MAX);

        /// The most `consumer.session.timeout.ms` that a group may be given.
        group_consumer_max_session_timeout_ms: i32 =
            "group.consumer.max.session.timeout.ms", default "60000", Whole(1, INT_MAX);

        /// How often members of the consumer protocol are told to send heartbeats.
        group_consumer_heartbeat_interval_ms: i32 =
            "group.consumer.heartbeat.interval.ms", default "5000", Whole(1, INT_MAX);

        /// The least `consumer.heartbeat.interval.ms` that a group may be given.
        group_consumer_min_heartbeat_interval_ms: i32 =
            "group.consumer.min.heartbeat.interval.ms", default "5000", Whole(1, INT_MAX);

        /// The most `consumer.heartbeat.interval.ms` that a group may be given.
        group_consumer_max_heartbeat_interval_ms: i32 =
            "group.consumer.max.heartbeat.interval.ms", default "15000", Whole(1, INT_MAX);

        /// The least time between two assignments of a group of the consumer protocol.
        group_consumer_assignment_interval_ms: i32 =
            "group.consumer.assignment.interval.ms", default "1000", Whole(0, INT_MAX);

        /// The least `consumer.assignment.interval.ms` that a group may be given.
        group_consumer_min_assignment_interval_ms: i32 =
            "group.consumer.min.assignment.interval.ms", default "0", Whole(0, INT_MAX);

        /// The most `consumer.assignment.interval.ms` that a group may be given.
        group_consumer_max_assignment_interval_ms: i32 =
            "group.consumer.max.assignment.interval.ms", default "15000", Whole(0, INT_MAX);

        /// The most members of a group of the consumer protocol.
        group_consumer_max_size: usize = "group.consumer.max.size",
            default "2147483647", Whole(1, INT_MAX);

        /// The assignors that members of the consumer protocol may ask for. The first is the
        /// default.
        group_consumer_assignors: Vec<Assignor> = "group.consumer.assignors",
            default "uniform,range", Required(List(ASSIGNOR));

        /// Which ways a group that has members may move between the classic protocol and the
        /// consumer protocol.
        group_consumer_migration_policy: MigrationPolicy = "group.consumer.migration.policy",
            default "bidirectional", MIGRATION_POLICY;

        /// How long an offset is kept that no member of its group uses.
        offsets_retention_minutes: i64 = "offsets.retention.minutes",
            default "10080", Whole(1, INT_MAX);

        /// The time between two searches for expired offsets.
        offsets_retention_check_interval_ms: u64 = "offsets.retention.check.interval.ms",
            default "600000", Whole(1, LONG_MAX);

        /// The most disk space for each shard's commit log, which is at least two files. A
        /// checkpoint starts when half is used, so more means larger writes to the segments, and a
        /// longer recovery.
        commitlog_bytes: u64 = "commitlog.bytes",
            default "1073741824", Whole(2 * MIB as i64, LONG_MAX);

        /// The size of one commit log file, rounded up to a multiple of 4,096.
        commitlog_file_bytes: u64 = "commitlog.file.bytes",
            default "67108864", Whole(MIB as i64, INT_MAX);

        /// The most that one commit round writes.
        commitlog_round_max_bytes: usize = "commitlog.round.max.bytes",
            default "4194304", Whole(4096, INT_MAX);

        /// Under sustained load, the least time between the starts of two small commit rounds, in
        /// microseconds. More saves CPU and adds latency. A quiet shard never waits.
        commitlog_round_interval_us: u64 = "commitlog.round.interval.us",
            default "500", Whole(0, 1_000_000);

        /// A partition with this much waiting to be synced writes it straight to its segment,
        /// and not to the commit log first.
        commitlog_bypass_bytes: usize = "commitlog.bypass.bytes",
            default "262144", Whole(1, INT_MAX);

        /// Batches that are in the commit log go to their segment once a partition has this much.
        log_write_behind_bytes: usize = "log.write.behind.bytes",
            default "1048576", Whole(1, INT_MAX);

        /// The longest time between checkpoints, and so the longest that a batch stays out of its
        /// segment.
        log_flush_offset_checkpoint_interval_ms: u64 = "log.flush.offset.checkpoint.interval.ms",
            default "60000", Whole(1, INT_MAX);

        /// A checkpoint saves a partition's indexes and producer state once it has gained this
        /// much, or twice as much if over 1,000 partitions are due at once. Recovery reads up to
        /// that much of each partition again.
        log_index_checkpoint_bytes: u64 = "log.index.checkpoint.bytes",
            default "1048576", Whole(1, INT_MAX);

        /// How often each shard applies retention. The first time is this long after the start.
        log_retention_check_interval_ms: u64 = "log.retention.check.interval.ms",
            default "300000", Whole(1, LONG_MAX);

        /// Whether compacted topics are compacted.
        log_cleaner_enable: bool = "log.cleaner.enable", default "true", Flag;

        /// How long each shard waits between its searches for logs to compact.
        log_cleaner_backoff_ms: u64 = "log.cleaner.backoff.ms", default "15000", Whole(0, LONG_MAX);

        /// The most memory for compaction's maps of keys, over all shards, at 32 bytes a key. With
        /// more keys than fit, a log takes several passes.
        log_cleaner_dedupe_buffer_size: usize = "log.cleaner.dedupe.buffer.size",
            default "134217728", Whole(1, LONG_MAX);

        /// How often a node tells the controllers that it is there.
        broker_heartbeat_interval_ms: u64 = "broker.heartbeat.interval.ms",
            default "250", Whole(50, INT_MAX);

        /// How long a broker may be silent before its partitions get other leaders. One whose
        /// connections are closed, as when it is killed, has a quarter of this.
        broker_session_timeout_ms: u64 = "broker.session.timeout.ms",
            default "3000", Whole(200, INT_MAX);

        /// The voters elect a new leader once theirs has been silent for between this and twice
        /// this.
        controller_quorum_election_timeout_ms: u64 = "controller.quorum.election.timeout.ms",
            default "800", Whole(200, INT_MAX);

        /// How long a change to the metadata waits for the quorum before it fails.
        controller_quorum_request_timeout_ms: u64 = "controller.quorum.request.timeout.ms",
            default "5000", Whole(100, INT_MAX);

        /// How long a follower may be behind before it leaves the in-sync set. Writes with
        /// `acks=all` wait for it until then.
        replica_lag_time_max_ms: u64 = "replica.lag.time.max.ms",
            default "10000", Whole(250, INT_MAX);

        /// Whether a partition goes back to its first replica once that is in sync.
        auto_leader_rebalance_enable: bool = "auto.leader.rebalance.enable", default "true", Flag;

        /// How often that is checked.
        leader_imbalance_check_interval_seconds: u64 = "leader.imbalance.check.interval.seconds",
            default "30", Whole(1, INT_MAX);

        /// The replicas of `__consumer_offsets`. While there are fewer brokers it has one on each,
        /// and gains the others as brokers join.
        offsets_topic_replication_factor: usize = "offsets.topic.replication.factor",
            default "3", Whole(1, i16::MAX as i64);

        /// The same for `__transaction_state`.
        transaction_state_log_replication_factor: usize =
            "transaction.state.log.replication.factor", default "3", Whole(1, i16::MAX as i64);

        /// How far the metadata log grows before a snapshot replaces it.
        metadata_log_max_record_bytes_between_snapshots: u64 =
            "metadata.log.max.record.bytes.between.snapshots",
            default "20971520", Whole(1, LONG_MAX);
    }
    with {
        /// The listeners that serve clients. A broker has at least one.
        pub listeners: Vec<Listener>,
        pub role: Role,
        pub authorization: Authorization,
        /// By the name of each listener that uses SASL, the controller listener too.
        pub logins: BTreeMap<String, Logins>,
        pub transport: Transport,
        /// As at the start. Those in effect are in [`LiveConfig`](super::LiveConfig).
        pub topic_defaults: TopicDefaults,
        /// The settings as clients are told them, in the order of their names.
        pub described: Vec<Description>,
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
        warnings.extend(ported::translate(&mut given)?);
        warnings.extend(foreign::review(&given, &Vec::from_iter(known_names()))?);

        given.check(all_settings())?;
        let node = Node::read(|setting| given.text_of(setting));
        let host_name = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let (role, listeners) = node.role(node_id(&given), &host_name, &given)?;
        let logins = logins::read(&given, listeners.iter().chain(&role.controller_listener))?;
        warnings.extend(logins::warn_if_unused(&given, &logins));
        let topic_defaults = TopicDefaults::read(&given)?;
        let transport = Transport::read(&given, &node, &role, &listeners, &mut warnings)?;
        let described = Description::of_broker(&given, &topic_defaults, &transport);
        let config = Self::read(
            |setting| given.text_of(setting),
            listeners,
            role,
            Authorization::load(&given)?,
            logins,
            transport,
            topic_defaults,
            described,
        );
        if config.broker_session_timeout_ms < 4 * config.broker_heartbeat_interval_ms {
            let problem = "must be at least four times broker.heartbeat.interval.ms";
            return Err(given.bad_value("broker.session.timeout.ms", problem));
        }
        consumer::check_heartbeats(&config, &given)?;
        consumer::check_classic_timeouts(&config, &given)?;
        Ok((config, warnings))
    }

    pub(super) fn description(&self, name: &str) -> Option<&Description> {
        let index = self.described.binary_search_by_key(&name, |it| it.name);
        index.ok().map(|index| &self.described[index])
    }

    /// Whether clients are told of this setting.
    pub fn has(&self, name: &str) -> bool {
        self.description(name).is_some()
    }

    /// The value that the broker was started with.
    pub(super) fn text_of(&self, name: &str) -> Option<&str> {
        self.description(name)?.value()
    }

    /// Whether a listener of this node lets in only those who say who they are.
    pub fn requires_login(&self) -> bool {
        let is_own = |name: &String| {
            (self.listeners.iter().chain(&self.role.controller_listener)).any(|it| it.name == *name)
        };
        let mut own = self.transport.tls.iter().filter(|it| is_own(&it.listener));
        !self.logins.is_empty() || own.any(|it| it.given().client_auth == ClientAuth::Required)
    }

    /// The data directories, and then that of the commit logs if they have their own.
    pub fn locked_directories(&self) -> Vec<PathBuf> {
        Vec::from_iter(self.log_dirs.iter().chain(&self.commitlog_dir).cloned())
    }

    /// The files that settings put in places of their own.
    pub fn moved_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.checkpoint_file.iter().chain(&self.abort_file)
    }

    pub fn make_paths_absolute(&mut self) -> std::io::Result<()> {
        let others = [
            &mut self.commitlog_dir,
            &mut self.checkpoint_file,
            &mut self.abort_file,
        ];
        for path in self.log_dirs.iter_mut().chain(others.into_iter().flatten()) {
            *path = std::path::absolute(&path)?;
        }
        Ok(())
    }

    /// How many replicas an internal topic is to have, once there are enough brokers.
    pub fn internal_replicas(&self, topic: &str) -> usize {
        match topic {
            "__transaction_state" => self.transaction_state_log_replication_factor,
            _ => self.offsets_topic_replication_factor,
        }
    }

    /// For a topic that is created without a number of partitions.
    pub fn partition_count_of(&self, topic: &str) -> i32 {
        number_of(&self.topic_partition_counts, topic).unwrap_or(self.num_partitions)
    }

    /// What a new topic of this name has, unless its creation says otherwise.
    pub fn preset_overrides(&self, topic: &str) -> Overrides {
        let presets = [
            ("flush.ms", &self.topic_flush_intervals_ms, 1),
            ("retention.ms", &self.topic_retention_hours, 3_600_000),
        ];
        let presets = presets.into_iter().filter_map(|(name, numbers, unit_ms)| {
            let value_ms = i64::from(number_of(numbers, topic)?) * unit_ms;
            Some((name.into(), value_ms.to_string()))
        });
        presets.collect()
    }
}

impl Default for Config {
    fn default() -> Self {
        let (config, _) = Self::load(None, &[]).expect("the defaults are valid");
        config
    }
}

/// The role depends on the id, which is therefore read before the rest of the table.
fn node_id(given: &Given) -> NodeId {
    let setting = SETTINGS.iter().find(|setting| setting.name == "node.id");
    let text = setting.map(|setting| given.text_of(setting).unwrap_or(setting.default));
    parse_accepted(&NODE_ID, text)
}

/// As with settings, the last that is given wins.
fn number_of(numbers: &[(String, i32)], topic: &str) -> Option<i32> {
    let (_, number) = numbers.iter().rfind(|(name, _)| name == topic)?;
    Some(*number)
}

pub(super) fn all_settings() -> impl Iterator<Item = &'static Setting> {
    SETTINGS
        .iter()
        .chain(node::SETTINGS)
        .chain(authorization::SETTINGS)
        .chain(tls::SETTINGS)
        .chain(dialling::SETTINGS)
        .chain(connections::SETTINGS)
        .chain(logins::all_settings())
        .chain(throttle::SETTINGS)
}

/// Every name under which a broker setting takes effect.
fn known_names() -> impl Iterator<Item = &'static str> {
    let topic_defaults = topic::SETTINGS.iter().flat_map(|setting| setting.synonyms);
    all_settings()
        .flat_map(|setting| setting.names())
        .chain(topic_defaults.copied())
        .chain(ported::names())
}
