//! A shard's state, the operations that every front door calls, and the routing between shards.
//!
//! An operation starts on the shard of its connection, which resolves names and validates batches,
//! and continues on the shards that own its partitions, with one message to each. Nothing here
//! knows a wire format.

mod coordinators;
mod delays;
mod directories;
mod fetch;
mod figures;
mod find;
mod group_copies;
pub mod groups;
mod inflation;
mod leading;
mod memory;
mod offsets;
mod partitions;
mod peers;
mod produce;
mod producers;
mod quotas;
mod route;
mod topics;
pub mod transactions;
mod validator;
mod views;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::lock::Mutex;

use self::coordinators::Coordinators;
pub use self::coordinators::find_coordinators;
use self::delays::Delays;
pub use self::delays::accept_deliveries;
pub use self::directories::{DirectoryUsage, directory_usage};
pub use self::fetch::{FetchLimits, Read, ReadRequest, fetch};
pub use self::figures::Figures;
pub use self::find::find_records;
pub use self::group_copies::GroupCopies;
use self::leading::Leading;
pub use self::leading::feed;
pub use self::memory::{Arriving, Memory, Standing, store_memory_bytes};
pub use self::offsets::{OffsetRequest, delete_records, find_ends, find_epoch_ends, find_offsets};
use self::partitions::Partitions;
use self::peers::Peers;
pub use self::produce::{Acks, produce};
pub use self::producers::describe_producers;
pub use self::quotas::{Account, QuotaLedger};
pub use self::route::{Routed, sole_owner};
pub use self::topics::{TopicEntry, TopicKey, Topics};
pub use self::validator::Validator;
use self::views::Views;
use crate::client::Dialer;
use crate::config::{Config, LiveConfig, TopicConfig};
use crate::controller::{
    AllocateProducerIds, CreateTopics, NewTopic, ProducerIdBlock, TopicResults,
};
use crate::coordinator::Allowance;
use crate::coordinator::transaction::RemoteBroker;
use crate::metadata::Image;
use crate::quorum::{CommandError, QuorumHandle};
use crate::replication::Throttle;
use crate::runtime::sync::{Budget, Latch};
use crate::runtime::{self, Executor, time};
use crate::security::sasl::Gate;
use crate::security::tls::Keyring;
use crate::storage::{LogCheckpoints, StorageError, Store};
use crate::types::{Incarnation, NodeId, ProducerId, ShardId, Uuid};

/// Requests for a producer id take turns, so without a quorum their waits would add up.
const PRODUCER_ID_PATIENCE: Duration = Duration::from_secs(10);

thread_local! {
    static CURRENT: OnceCell<Rc<Broker>> = const { OnceCell::new() };
}

/// What all shards have in common.
pub struct Node {
    pub config: Arc<Config>,
    /// Replaced before the shards get each image. The path of a batch never reads it.
    pub live_config: RwLock<Arc<LiveConfig>>,
    pub cluster_id: Uuid,
    pub incarnation: Incarnation,
    pub quorum: QuorumHandle,
    pub shards: Vec<Executor>,
    /// What `memory.bytes` is, or defaults to.
    pub memory_bytes: usize,
    /// By the name of each listener that uses SASL.
    pub gates: BTreeMap<String, Gate>,
    /// How many fetch sessions are open, over all connections.
    pub fetch_sessions: AtomicUsize,
    /// How many partitions they have together.
    pub partitions_in_sessions: AtomicUsize,
    pub throttle: Throttle,
    pub quotas: QuotaLedger,
    pub keyring: Keyring,
    /// For the inter-broker listener of the others.
    pub dialer: Dialer,
    pub group_memory: Allowance,
    pub transaction_memory: Allowance,
    /// The right to inflate a batch to its limit.
    pub inflating: Arc<Mutex<()>>,
}

/// One shard.
pub struct Broker {
    pub node: Arc<Node>,
    pub memory: Memory,
    /// Set when the shard must take no more requests.
    pub draining: Latch,
    /// Counts the shard's connections.
    pub connections: Budget,
    shard: ShardId,
    store: Rc<Store>,
    topics: RefCell<Rc<Topics>>,
    partitions: Partitions,
    views: Views,
    leading: Leading,
    coordinators: Coordinators,
    delays: Delays,
    peers: Peers,
    producer_ids: Mutex<ProducerIdBlock>,
}

impl Node {
    /// What is in effect, of the settings that can change while the broker runs.
    pub fn live_config(&self) -> Arc<LiveConfig> {
        self.live_config
            .read()
            .expect("a panic ends the process")
            .clone()
    }

    /// The metadata, for a thread that is no shard. `None` on a node that is only a controller.
    pub async fn image(&self) -> Option<Image> {
        let image = async || Broker::current().topics().image().clone();
        Some(self.shards.first()?.call(image).await)
    }

    /// Takes up the listeners' stores, if they have changed. This blocks.
    pub fn refresh_certificates(&self) {
        self.keyring.refresh(|| self.live_config().stores.clone());
    }

    /// Runs `work` on every shard, and waits for all.
    pub async fn on_all_shards<T, F>(
        &self,
        work: impl FnOnce(Rc<Broker>) -> F + Clone + Send + 'static,
    ) -> Vec<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
    {
        let call = |shard: &Executor| {
            let work = work.clone();
            shard.call(move || work(Broker::current()))
        };
        join_all(self.shards.iter().map(call)).await
    }

    /// Brings every shard to `image`. Owners learn first, so that no client is told of a partition
    /// that its owner would refuse.
    pub async fn publish(&self, image: Image) {
        let live_config = Arc::new(image.live_config(&self.config));
        *self.live_config.write().expect("a panic ends the process") = live_config;
        let for_owners = image.clone();
        let own = async move |broker: Rc<Broker>| {
            broker.partitions.follow(&broker, for_owners.clone()).await;
            broker.views.follow(&for_owners);
            broker.leading.note_metadata();
            broker.coordinators.follow(&broker, &for_owners);
            broker.delays.follow(&broker, &for_owners);
        };
        self.on_all_shards(own).await;
        let route = async move |broker: Rc<Broker>| {
            broker.peers.follow(&image);
            Rc::make_mut(&mut broker.topics.borrow_mut()).follow(&broker.node.live_config(), image);
        };
        self.on_all_shards(route).await;
    }
}

impl Broker {
    /// Makes the current thread the shard `shard`. It has no role before the first image.
    pub fn start(node: Arc<Node>, shard: ShardId, store: Rc<Store>, memory: Memory) {
        let broker = Self {
            partitions: Partitions::new(&node, &store),
            peers: Peers::new(node.dialer.clone()),
            views: Views::default(),
            leading: Leading::default(),
            node,
            memory,
            draining: Latch::default(),
            connections: Budget::unlimited(),
            shard,
            store,
            topics: RefCell::default(),
            coordinators: Coordinators::default(),
            delays: Delays::default(),
            producer_ids: Mutex::default(),
        };
        let is_first = CURRENT.with(|current| current.set(Rc::new(broker)).is_ok());
        assert!(is_first, "a thread is one shard");
        runtime::spawn(leading::review_in_sync_sets(Self::current()));
    }

    pub fn current() -> Rc<Self> {
        CURRENT
            .with(|current| current.get().cloned())
            .expect("this thread is a shard")
    }

    pub fn config(&self) -> &Config {
        &self.node.config
    }

    pub fn shard(&self) -> ShardId {
        self.shard
    }

    pub fn shard_count(&self) -> usize {
        self.node.shards.len()
    }

    /// The metadata as of now. It does not change under its holder.
    pub fn topics(&self) -> Rc<Topics> {
        self.topics.borrow().clone()
    }

    /// Ahead of [`Self::topics`] while roles are changing, so it explains a refusal by an owner.
    pub fn newest_image(&self) -> Image {
        self.partitions.image()
    }

    /// Another broker, if it is active.
    fn peer(&self, id: NodeId) -> Option<Rc<RemoteBroker>> {
        self.peers.get(self.topics().image(), id)
    }

    /// When this returns, the new topics are visible on every shard.
    pub async fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Result<TopicResults, CommandError> {
        let command = CreateTopics {
            topics,
            validate_only,
        };
        let results = self.node.quorum.submit(command).await?;
        for topic in results.iter().flatten().filter(|_| !validate_only) {
            let (name, idle) = (&topic.name, TopicConfig::not_acted_on(&topic.overrides));
            match (topic.view_source(), topic.partitions.len()) {
                (Some(source), _) => tracing::info!("created topic {name} as a view of {source}"),
                (None, count) => tracing::info!("created topic {name} with {count} partitions"),
            }
            if !idle.is_empty() {
                let idle = idle.join(", ");
                tracing::warn!(
                    "topic {name} has settings that are stored but not acted on yet: {idle}"
                );
            }
        }
        Ok(results)
    }

    /// An id that no producer has had.
    pub async fn new_producer_id(&self) -> Result<ProducerId, CommandError> {
        let id = time::timeout(PRODUCER_ID_PATIENCE, self.next_producer_id()).await;
        id.unwrap_or(Err(CommandError::NoQuorum))
    }

    async fn next_producer_id(&self) -> Result<ProducerId, CommandError> {
        let mut block = self.producer_ids.lock().await;
        loop {
            if let Some(id) = block.next() {
                return Ok(id);
            }
            let first = self.node.quorum.submit(AllocateProducerIds {}).await?;
            *block = ProducerIdBlock::starting_at(first);
        }
    }

    /// False while its disk holds up partitions that another broker could lead.
    pub fn makes_progress(&self) -> bool {
        let patience = Duration::from_millis(self.config().replica_lag_time_max_ms);
        !self.leading.is_stuck() && self.partitions.changing_for() < patience
    }

    /// Refuses further appends where there are followers, and waits for those to catch up.
    pub async fn prepare_handover(&self) {
        leading::prepare_handover(self).await;
        // A cut that waits for space would hold up the handover for ever.
        if !self.partitions.changing_for().is_zero() {
            self.store.stop_insisting();
        }
    }

    /// Neither leads nor follows any more.
    pub async fn resign(&self) {
        self.partitions.resign().await;
        let image = self.topics().image().clone();
        self.coordinators.follow(&Self::current(), &image);
    }

    /// Stops taking requests, and waits until this shard's own have been answered.
    pub async fn drain(&self) {
        self.draining.set();
        self.connections.drained().await;
        self.memory.requests.drained().await;
    }

    /// Every shard must have been drained.
    pub async fn stop_coordinators(&self) {
        self.delays.stop().await;
        self.coordinators.stop().await;
    }

    /// Writes every tail and stops the store. The coordinators of every shard must have stopped,
    /// since they send markers to the others.
    pub async fn close(&self) -> Result<LogCheckpoints, StorageError> {
        self.store.close().await
    }
}
