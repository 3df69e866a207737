//! The process: it starts the shards, hands them connections, and stops them in order.
//!
//! The main thread only sequences the start and the stop. Beside the shards there is one control
//! thread, which runs the quorum and accepts connections. This module does not know what a request
//! means.

mod admission;
mod adopt;
mod affinity;
mod certificates;
mod connection;
mod doorman;
mod export;
mod frames;
mod listeners;
mod membership;
mod monitor;
mod notices;
mod recover;
mod replies;
mod resources;

use std::sync::Arc;
use std::time::Instant;

use futures_lite::future::block_on;
use futures_util::future::try_join_all;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::export::{GroupExporter, TopicExporter};
use self::listeners::Listeners;
use self::membership::Membership;
use self::monitor::{Monitor, Systemd};
use self::resources::Resources;
use crate::broker::{Broker, Memory, Node, QuotaLedger};
use crate::client::Dialer;
use crate::config::{Config, STANDARD_AUTHORIZER};
use crate::coordinator::Allowance;
use crate::metadata::Image;
use crate::quorum::{CommandError, Network, QuorumError};
use crate::runtime::{self, Executor};
use crate::security::audit;
use crate::security::sasl::KeysError;
use crate::security::tls::{Keyring, KeyringError};
use crate::storage::{Directories, DirectoryLock, LogCheckpoints, Run, StorageError, Store};
use crate::types::ShardId;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Runtime(#[from] runtime::StartError),
    #[error(transparent)]
    Listener(#[from] listeners::ListenError),
    #[error(transparent)]
    Keys(#[from] KeysError),
    #[error(transparent)]
    Tls(#[from] KeyringError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
    #[error("cannot join the cluster: {0}")]
    Register(#[from] CommandError),
    #[error(transparent)]
    Mismatch(#[from] recover::Mismatch),
    #[error(transparent)]
    Adoption(#[from] adopt::Refusal),
    #[error(
        "the cluster has {0} ACLs, and without an authorizer everyone could do everything; set \
         authorizer.class.name={STANDARD_AUTHORIZER}, or acls.ignore=true if that is meant"
    )]
    UnenforcedAcls(usize),
    #[error("cannot {0}: {1}")]
    Host(&'static str, std::io::Error),
}

impl ServeError {
    fn no_thread(error: std::io::Error) -> Self {
        Self::Host("start a thread", error)
    }
}

/// A node that is serving.
struct Server {
    node: Arc<Node>,
    control: Executor,
    membership: Membership,
    directories: Directories,
    /// `None` on a node that is only a controller.
    run: Option<Run>,
    topic_exporter: TopicExporter,
    group_exporter: GroupExporter,
    _locks: Vec<DirectoryLock>,
}

/// Serves until SIGTERM or SIGINT, and returns after a clean stop.
pub fn serve(mut config: Config) -> Result<(), ServeError> {
    let started = Instant::now();
    // In every build: a node that has lost one thread must not go on with the others.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    (config.make_paths_absolute())
        .map_err(|error| ServeError::Host("resolve the paths in the settings", error))?;
    if config.authorization.is_enabled {
        audit::start().map_err(ServeError::no_thread)?;
    }
    let keyring = Keyring::load(&config)?;
    let resources = Resources::survey(&config)?;
    let control = Executor::start("control", None)?;
    let listeners = Listeners::bind(&config)?;
    let for_quorum = listeners::for_quorum(&config, &keyring)?;
    let http = listeners::bind_http(&config)?;
    let shards = resources.start_shards()?;
    let systemd = Systemd::find(std::env::var_os);
    let monitor = Monitor::start(&config, &keyring, http, systemd, &control, &shards)?;
    let server = block_on(Server::start(
        Arc::new(config),
        &resources,
        control,
        shards,
        &listeners,
        for_quorum,
        keyring,
    ))?;

    // Until here a signal simply kills the process, which recovery is built for.
    let mut signals = Signals::new([SIGTERM, SIGINT])
        .map_err(|error| ServeError::Host("catch signals", error))?;
    let addresses = listeners.to_string();
    let accepting = listeners.accept(&server.control, &server.node, resources.connections_max());
    monitor.serving(&server.node, &addresses);
    tracing::info!(
        "ready in {} ms, listening on {addresses}",
        started.elapsed().as_millis()
    );

    signals.forever().next();
    monitor.stopping(&server.node);
    tracing::info!("stopping");
    std::thread::spawn(move || {
        signals.forever().next();
        runtime::halt("a second signal arrived");
    });
    block_on(server.membership.hand_over(&server.node));
    drop(accepting);
    let stopped = block_on(server.stop());
    audit::flush();
    stopped?;
    tracing::info!("stopped cleanly");
    Ok(())
}

impl Server {
    async fn start(
        config: Arc<Config>,
        resources: &Resources,
        control: Executor,
        shards: Vec<Executor>,
        listeners: &Listeners,
        for_quorum: Network,
        keyring: Keyring,
    ) -> Result<Self, ServeError> {
        let locks = DirectoryLock::claim(&config)?;
        let gates = doorman::open_gates(&config)?;
        let for_control = config.clone();
        let join = control.call(|| Membership::join(for_control, for_quorum));
        let (membership, directories, mut image) = join.await?;
        let (authorization, acl_count) = (&config.authorization, image.acls().count());
        if acl_count > 0 && !authorization.is_enabled && !authorization.may_ignore_acls {
            return Err(ServeError::UnenforcedAcls(acl_count));
        }
        let node = Arc::new(Node {
            cluster_id: directories.cluster_id(),
            incarnation: membership.incarnation,
            fetch_sessions: 0.into(),
            partitions_in_sessions: 0.into(),
            memory_bytes: resources.shard_memory_bytes() * shards.len(),
            inflating: Arc::default(),
            throttle: Default::default(),
            quotas: QuotaLedger::new(&config),
            group_memory: Allowance::new("groups and offsets", resources.state_bytes_max()),
            transaction_memory: Allowance::new("transactional ids", resources.state_bytes_max()),
            live_config: Arc::new(image.live_config(&config)).into(),
            dialer: Dialer::along(&config.transport.to_brokers, &keyring),
            keyring,
            config,
            quorum: membership.quorum.clone(),
            gates,
            shards,
        });
        certificates::watch(&node).map_err(ServeError::no_thread)?;
        let mut run = None;
        if node.config.role.is_broker {
            run = Some(start_shards(&node, resources, &control, &directories, &image).await?);
        }
        let (topic_exporter, exports) = TopicExporter::start(&node.config.log_dirs[0], &image)
            .map_err(ServeError::no_thread)?;
        membership.publish_to(&node, exports);
        if node.config.role.is_broker {
            let (id, endpoints) = (directories.id(), listeners.endpoints());
            image = membership.register(&node, &control, id, endpoints).await?;
        }
        notices::log(&node.config, &image);
        let group_exporter = GroupExporter::start(node.clone()).map_err(ServeError::no_thread)?;
        Ok(Self {
            node,
            control,
            membership,
            directories,
            run,
            topic_exporter,
            group_exporter,
            _locks: locks,
        })
    }

    async fn stop(self) -> Result<(), ServeError> {
        let (node, directories, run) = (self.node, self.directories, self.run);
        node.on_all_shards(async |broker| broker.drain().await)
            .await;
        self.membership.leave().await;
        self.group_exporter.finish();
        node.on_all_shards(async |broker| broker.stop_coordinators().await)
            .await;
        self.topic_exporter.finish();
        let mut logs = LogCheckpoints::default();
        for closed in node
            .on_all_shards(async |broker| broker.close().await)
            .await
        {
            logs.merge(closed?);
        }
        let finish = async move || match run {
            Some(run) => run.finish(logs).await,
            None => directories.close().await,
        };
        Ok(self.control.call(finish).await?)
    }
}

/// Recovers the partitions, and makes each executor a shard with its part of them.
async fn start_shards(
    node: &Arc<Node>,
    resources: &Resources,
    control: &Executor,
    directories: &Directories,
    image: &Image,
) -> Result<Run, ServeError> {
    let mut options = resources.store_options(&node.config);
    // Before the first recovery, only the folder around the commit logs is sure to exist.
    let on_disk = (directories.commit_logs().ancestors()).find(|path| path.exists());
    let commit_logs = on_disk.unwrap_or(directories.first()).to_owned();
    let capacity = control.call(async move || runtime::disk::capacity(&commit_logs).await);
    let capacity = capacity.await.map_err(StorageError::from)?;
    options.fit_disk(capacity.total_bytes, node.shards.len());
    let (run, logs) = recover::recover(node, control, directories.clone(), image, &options).await?;
    let shard_bytes = resources.shard_memory_bytes();
    let start = |((executor, logs), shard): ((&Executor, _), _)| {
        let (node, run, options) = (node.clone(), run.clone(), options.clone());
        executor.call(async move || -> Result<(), StorageError> {
            let store = Store::start(&run, ShardId(shard), logs, options).await?;
            Broker::start(node, ShardId(shard), store, Memory::new(shard_bytes));
            Ok(())
        })
    };
    try_join_all(node.shards.iter().zip(logs).zip(0..).map(start)).await?;
    Ok(run)
}
