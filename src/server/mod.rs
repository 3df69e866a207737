//! The process: it starts the shards, hands them connections, and stops them in order.
//!
//! The main thread only sequences the start and the stop. Beside the shards there is one control
//! thread, which runs the quorum and accepts connections. This module does not know what a request
//! means.

mod connection;
mod frames;
mod listeners;
mod recover;
mod replies;
mod resources;

use std::sync::Arc;
use std::time::Instant;

use futures_channel::oneshot;
use futures_lite::future::block_on;
use futures_util::future::try_join_all;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::listeners::Listeners;
use self::resources::Resources;
use crate::broker::{Broker, Memory, Node};
use crate::config::Config;
use crate::metadata;
use crate::quorum::{CommandError, Quorum, QuorumError};
use crate::runtime::{self, Executor};
use crate::storage::{Directories, DirectoryLock, LogCheckpoints, Run, StorageError, Store};
use crate::types::ShardId;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Runtime(#[from] runtime::StartError),
    #[error(transparent)]
    Listener(#[from] listeners::ListenError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
    #[error("cannot register this broker: {0}")]
    Register(#[from] CommandError),
    #[error(transparent)]
    Mismatch(#[from] recover::Mismatch),
    #[error("cannot {0}: {1}")]
    Host(&'static str, std::io::Error),
}

/// A node that is serving.
struct Server {
    node: Arc<Node>,
    control: Executor,
    run: Run,
    quorum_ended: oneshot::Receiver<()>,
    _locks: Vec<DirectoryLock>,
}

/// Serves until SIGTERM or SIGINT, and returns after a clean stop.
pub fn serve(mut config: Config) -> Result<(), ServeError> {
    let started = Instant::now();
    for directory in &mut config.log_dirs {
        *directory = std::path::absolute(&directory)
            .map_err(|error| ServeError::Host("resolve log.dirs", error))?;
    }
    let resources = Resources::survey(&config)?;
    let control = Executor::start("control", None)?;
    let listeners = Listeners::bind(&config)?;
    let server = block_on(Server::start(
        Arc::new(config),
        &resources,
        control,
        &listeners,
    ))?;

    // Until here a signal simply kills the process, which recovery is built for.
    let mut signals = Signals::new([SIGTERM, SIGINT])
        .map_err(|error| ServeError::Host("catch signals", error))?;
    let addresses = listeners.to_string();
    let accepting = listeners.accept(&server.control, &server.node);
    tracing::info!(
        "ready in {} ms, listening on {addresses}",
        started.elapsed().as_millis()
    );

    signals.forever().next();
    tracing::info!("stopping");
    std::thread::spawn(move || {
        signals.forever().next();
        runtime::halt("a second signal arrived");
    });
    drop(accepting);
    block_on(server.stop())?;
    tracing::info!("stopped cleanly");
    Ok(())
}

impl Server {
    async fn start(
        config: Arc<Config>,
        resources: &Resources,
        control: Executor,
        listeners: &Listeners,
    ) -> Result<Self, ServeError> {
        let shards = resources.start_shards()?;
        let locks = DirectoryLock::acquire_all(&config.log_dirs)?;
        let (publisher, node_for_quorum) = oneshot::channel::<Arc<Node>>();
        let (quorum_running, quorum_ended) = oneshot::channel();
        let for_control = config.clone();
        let open = async move || -> Result<_, ServeError> {
            let directories = Directories::open(&for_control).await?;
            let quorum = Quorum::open(directories.first(), for_control).await?;
            let opened = (directories, quorum.image(), quorum.handle());
            runtime::spawn(async move {
                if let Ok(node) = node_for_quorum.await {
                    quorum.run(async |image| node.publish(image).await).await;
                }
                drop(quorum_running);
            });
            Ok(opened)
        };
        let (directories, image, quorum) = control.call(open).await?;
        let node = Arc::new(Node {
            cluster_id: directories.cluster_id(),
            fetch_sessions: 0.into(),
            config,
            quorum,
            shards,
        });

        let options = resources.store_options(&node.config);
        let (run, logs) = recover::recover(&node, &control, directories, &image, &options).await?;
        let shard_bytes = resources.shard_memory_bytes();
        let starts = node
            .shards
            .iter()
            .zip(logs)
            .zip(0..)
            .map(|((executor, logs), shard)| {
                let (node, run, image, options) =
                    (node.clone(), run.clone(), image.clone(), options.clone());
                executor.call(async move || -> Result<(), StorageError> {
                    let store = Store::start(&run, ShardId(shard), logs, options).await?;
                    Broker::start(
                        node,
                        ShardId(shard),
                        store,
                        Memory::new(shard_bytes),
                        &image,
                    );
                    Ok(())
                })
            });
        try_join_all(starts).await?;

        drop(publisher.send(node.clone()));
        let registration = metadata::Broker {
            id: node.config.node_id,
            rack: node.config.broker_rack.clone(),
            endpoints: listeners.endpoints(),
        };
        // Its answer follows the first image, which gives the shards their partitions.
        node.quorum.register_broker(registration).await?;
        Ok(Self {
            node,
            control,
            run,
            quorum_ended,
            _locks: locks,
        })
    }

    async fn stop(self) -> Result<(), ServeError> {
        let Self {
            node,
            control,
            run,
            quorum_ended,
            _locks,
        } = self;
        node.on_all_shards(async |broker| broker.drain().await)
            .await;
        node.quorum.stop();
        quorum_ended.await.unwrap_or_default();
        let mut logs = LogCheckpoints::default();
        for closed in node
            .on_all_shards(async |broker| broker.close().await)
            .await
        {
            logs.merge(closed?);
        }
        Ok(control.call(async move || run.finish(logs).await).await?)
    }
}
