//! A node's place in its cluster: it joins the quorum and catches up with the metadata before it looks
//! at its partitions, and a broker then registers, heartbeats and, at the end, hands over.

use std::rc::Rc;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_channel::oneshot;

use super::{ServeError, adopt};
use crate::broker::{Broker, Node};
use crate::config::Config;
use crate::controller::{Command, DescribeQuorum, RegisterBroker, StopBroker};
use crate::metadata::{self, Endpoint, Image};
use crate::quorum::{CommandError, Identity, Network, Quorum, QuorumHandle};
use crate::runtime::{self, Executor, time};
use crate::storage::{Directories, release_reserve_if_short};
use crate::types::{Incarnation, Uuid};

const PROMOTION_POLL: Duration = Duration::from_millis(20);

pub struct Membership {
    pub quorum: QuorumHandle,
    pub incarnation: Incarnation,
    /// Until this is set, new images go nowhere.
    audience: Arc<OnceLock<(Arc<Node>, Sender<Image>)>>,
    ended: oneshot::Receiver<()>,
}

impl Membership {
    /// Runs on the control thread, and waits for as long as the quorum has no leader. The image has
    /// all that was committed before the start.
    pub async fn join(
        config: Arc<Config>,
        network: Network,
    ) -> Result<(Self, Directories, Image), ServeError> {
        for directory in &config.log_dirs {
            release_reserve_if_short(directory).await?;
        }
        // New directories are labelled with the cluster's id, which only the quorum may know.
        let mut directories = None;
        if config.role.is_own_quorum() || !Directories::are_new(&config).await? {
            directories = Some(Directories::open(&config).await?);
        }
        if let Some(directories) = directories.as_ref().filter(|_| config.role.is_own_quorum()) {
            adopt::check_metadata_is_there(directories)?;
        }
        let stored_id = directories.as_ref().map(Directories::cluster_id);
        let identity = Identity {
            incarnation: Incarnation(runtime::random()),
            cluster_id: stored_id.or(config.cluster_id).unwrap_or(Uuid::ZERO),
            has_records: (directories.as_ref()).is_some_and(|it| it.checkpoint().exists()),
        };
        let mut quorum = Quorum::open(&config.log_dirs[0], config.clone(), identity).await?;
        if let Some(known) = directories.take() {
            let others = adopt::adopt_copied_logs(&config, &known, &mut quorum).await?;
            directories = Some(known.without(others));
        }
        let this = Self::run(quorum, identity.incarnation, network);
        let image = take_seat(&this.quorum, &config).await?;
        let directories = match directories {
            Some(directories) => directories,
            None => {
                let cluster_id = Some(image.cluster().id);
                let config = Config::clone(&config);
                Directories::open(&Config {
                    cluster_id,
                    ..config
                })
                .await?
            }
        };
        Ok((this, directories, image))
    }

    fn run(quorum: Quorum, incarnation: Incarnation, network: Network) -> Self {
        let (running, ended) = oneshot::channel();
        let this = Self {
            quorum: quorum.handle(),
            incarnation,
            audience: Arc::default(),
            ended,
        };
        let audience = this.audience.clone();
        let publish = async move |image: Image| {
            if let Some((node, exports)) = audience.get() {
                drop(exports.send(image.clone()));
                node.publish(image).await;
            }
        };
        runtime::spawn(async move {
            quorum.run(network, publish).await;
            drop(running);
        });
        this
    }

    /// Every later image goes to the node's shards, and to `exports`.
    pub fn publish_to(&self, node: &Arc<Node>, exports: Sender<Image>) {
        self.audience.get_or_init(|| (node.clone(), exports));
    }

    /// When this returns, the shards have their partitions.
    pub async fn register(
        &self,
        node: &Arc<Node>,
        control: &Executor,
        directory_id: Uuid,
        endpoints: Vec<Endpoint>,
    ) -> Result<Image, CommandError> {
        self.quorum.note_progress();
        if !node.config.role.is_alone() {
            let node = node.clone();
            control.submit(|| drop(runtime::spawn(watch_shards(node))));
        }
        let broker = metadata::Broker {
            id: node.config.node_id,
            incarnation: self.incarnation,
            directory_id,
            shard_count: node.shards.len() as u16,
            rack: node.config.broker_rack.clone(),
            endpoints,
            peer_listener: node.config.role.peer_listener.clone(),
            ..Default::default()
        };
        Ok(insist(&self.quorum, RegisterBroker { broker }).await?.1)
    }

    /// Gives the broker's partitions to others while it still serves, so that clients only retry.
    pub async fn hand_over(&self, node: &Arc<Node>) {
        let has_company = async |broker: Rc<Broker>| {
            broker.prepare_handover().await;
            broker.topics().image().members().len() > 1
        };
        if !node.on_all_shards(has_company).await.contains(&true) {
            return;
        }
        let command = StopBroker {
            node: node.config.node_id,
            incarnation: self.incarnation,
        };
        let outcome = match self.quorum.submit(command.clone()).await {
            Err(CommandError::Uncertain) => self.quorum.submit(command).await,
            outcome => outcome,
        };
        if let Err(error) = outcome {
            tracing::warn!("stopping without a handover: {error}");
        }
        node.on_all_shards(async |broker| broker.resign().await)
            .await;
    }

    pub async fn leave(self) {
        self.quorum.stop();
        self.ended.await.unwrap_or_default();
    }
}

/// For a command that may be repeated: asks until the quorum has a leader.
pub async fn insist<C: Command + Clone>(
    quorum: &QuorumHandle,
    command: C,
) -> Result<(C::Reply, Image), CommandError> {
    loop {
        match quorum.exchange(command.clone()).await {
            Err(error) if error.may_pass() => tracing::warn!(
                "waiting for the metadata quorum: most of controller.quorum.voters must be running, \
                 and all of them at the first start"
            ),
            result => return result,
        }
    }
}

/// Waits for the current metadata and, on a controller, until it votes: whoever sees it ready may
/// stop another voter.
async fn take_seat(quorum: &QuorumHandle, config: &Config) -> Result<Image, CommandError> {
    loop {
        let (_, image) = insist(quorum, DescribeQuorum {}).await?;
        let votes = image.member(config.node_id).is_some_and(|it| it.is_voter);
        if votes || !config.role.is_controller {
            return Ok(image);
        }
        time::sleep(PROMOTION_POLL).await;
    }
}

/// A broker heartbeats only while all its shards make progress.
async fn watch_shards(node: Arc<Node>) {
    let interval = Duration::from_millis(node.config.broker_heartbeat_interval_ms);
    loop {
        time::sleep(interval).await;
        let progress = node
            .on_all_shards(async |broker| broker.makes_progress())
            .await;
        if !progress.contains(&false) && !node.quorum.note_progress() {
            return;
        }
    }
}
