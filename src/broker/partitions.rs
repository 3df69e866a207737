//! The replicas that a shard holds, each kept in the role that the metadata gives it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::lock::Mutex;
use rustc_hash::FxHashMap;

use super::{Broker, Node};
use crate::config::{Address, TopicConfig};
use crate::controller::Abdicate;
use crate::metadata::{self, BrokerState, Image, Topic};
use crate::partition::{Partition, PartitionError};
use crate::replication::{Follower, Source, StreamRequest, Upstreams};
use crate::runtime::{self, time};
use crate::storage::{Log, LogName, Store};
use crate::types::{LeaderEpoch, PartitionId};

pub struct Partitions {
    held: RefCell<FxHashMap<PartitionId, Role>>,
    upstreams: Upstreams,
    /// `None` until the first image says what to do with the logs from recovery.
    image: RefCell<Option<Image>>,
    /// The broker is stopping, and takes no role whatever the metadata says.
    has_resigned: Cell<bool>,
    /// Held while roles change.
    turn: Mutex<()>,
    changing_since: Cell<Option<Instant>>,
}

#[derive(Clone)]
enum Role {
    Leader(Rc<Partition>),
    Follower(Rc<Follower>, Source),
    Idle(Rc<Log>),
}

/// A role, as far as the metadata decides it.
#[derive(PartialEq)]
enum Duty {
    Lead(LeaderEpoch),
    Follow(LeaderEpoch, Source),
    Keep,
    /// The topic is deleted, or the replica has moved to another broker.
    Drop,
}

impl Partitions {
    pub fn new(node: &Node, store: &Store) -> Self {
        let recovered = store.logs().into_iter();
        let held = recovered.map(|log| (log.partition(), Role::Idle(log)));
        Self {
            held: RefCell::new(held.collect()),
            upstreams: Upstreams::new(
                StreamRequest {
                    cluster_id: node.cluster_id,
                    follower: node.config.node_id,
                    incarnation: node.incarnation,
                    shard: 0,
                },
                node.dialer.clone(),
            ),
            image: RefCell::default(),
            has_resigned: Cell::new(false),
            turn: Mutex::default(),
            changing_since: Cell::new(None),
        }
    }

    pub fn count(&self) -> usize {
        self.held.borrow().len()
    }

    pub fn image(&self) -> Image {
        self.image.borrow().clone().unwrap_or_default()
    }

    /// A partition that this shard leads.
    pub fn get(&self, id: PartitionId) -> Result<Rc<Partition>, PartitionError> {
        match self.held.borrow().get(&id) {
            Some(Role::Leader(it)) if it.log().is_offline() => Err(PartitionError::Offline),
            Some(Role::Leader(it)) => it.replicas().check_leads().map(|()| it.clone()),
            Some(_) => Err(PartitionError::NotLeader),
            None => match self.image.borrow().as_ref().and_then(|it| it.partition(id)) {
                Some(_) => Err(PartitionError::NotLeader),
                None => Err(PartitionError::Unknown),
            },
        }
    }

    /// The log of a replica in any role. A cut replaces it.
    pub fn log(&self, id: PartitionId) -> Option<Rc<Log>> {
        self.held.borrow().get(&id).map(|role| match role {
            Role::Leader(partition) => partition.log().clone(),
            Role::Follower(follower, _) => follower.log(),
            Role::Idle(log) => log.clone(),
        })
    }

    /// Those that this shard leads, and that have other replicas.
    pub fn with_followers(&self) -> Vec<Rc<Partition>> {
        let led = |role: &Role| match role {
            Role::Leader(it) if it.replicas().has_followers() => Some(it.clone()),
            _ => None,
        };
        self.held.borrow().values().filter_map(led).collect()
    }

    /// For how long the roles have been changing; zero if they are not. A log that is being cut
    /// holds the change up.
    pub fn changing_for(&self) -> Duration {
        (self.changing_since.get()).map_or(Duration::ZERO, |since| time::now() - since)
    }

    pub async fn follow(&self, broker: &Broker, image: Image) {
        let _turn = self.turn.lock().await;
        self.changing_since.set(Some(time::now()));
        self.change_roles(broker, image).await;
        self.changing_since.set(None);
    }

    async fn change_roles(&self, broker: &Broker, image: Image) {
        let before = self.image.borrow().clone();
        let mut changes = image.changes_since(&before.clone().unwrap_or_default());
        if before
            .as_ref()
            .is_none_or(|it| !it.brokers().eq(image.brokers()))
        {
            changes.changed = image.topics().cloned().collect();
        }
        let mut concerned = match before {
            None => BTreeSet::from_iter(self.held.borrow().keys().copied()),
            Some(_) => BTreeSet::new(),
        };
        let topics = changes.deleted.iter().chain(&changes.changed);
        concerned.extend(topics.flat_map(|topic| owned_by(broker, topic)));

        // Every role that is over ends before any begins, and deletions come before creations,
        // since a new topic may take a deleted one's name.
        concerned.retain(|&id| self.end_role_unless(id, &duty(broker, &image, id)));
        self.image.replace(Some(image.clone()));
        for id in concerned {
            let role = self.held.borrow().get(&id).cloned();
            let log = role.expect("it has just been retired").release().await;
            if duty(broker, &image, id) == Duty::Drop {
                self.held.borrow_mut().remove(&id);
                broker.store.delete(&log);
            } else {
                self.held.borrow_mut().insert(id, Role::Idle(log));
            }
        }
        let defaults = &broker.node.live_config().topic_defaults;
        for topic in &changes.changed {
            let config = image.topic_config(topic, defaults);
            for id in owned_by(broker, topic) {
                self.take_up(broker, topic, id, duty(broker, &image, id), &config);
                runtime::yield_if_needed().await;
            }
        }
    }

    /// Ends every role for good, which answers whoever waits for another broker.
    pub async fn resign(&self) {
        let _turn = self.turn.lock().await;
        self.has_resigned.set(true);
        let mut ended = self.held.borrow().clone();
        ended.retain(|&id, _| self.end_role_unless(id, &Duty::Keep));
        for (id, role) in ended {
            let log = role.release().await;
            self.held.borrow_mut().insert(id, Role::Idle(log));
        }
    }

    /// Ends the replica's role unless it is the one that `duty` asks for. True if its log must now
    /// be released: because the role has ended, or because the replica is to be dropped.
    fn end_role_unless(&self, id: PartitionId, duty: &Duty) -> bool {
        let mut held = self.held.borrow_mut();
        match (held.get_mut(&id), duty) {
            (Some(Role::Leader(it)), Duty::Lead(epoch)) if it.leader_epoch() == *epoch => false,
            (Some(Role::Follower(it, from)), Duty::Follow(epoch, source))
                if (it.leader_epoch(), &*from) == (*epoch, source) =>
            {
                false
            }
            (Some(Role::Leader(partition)), _) => {
                partition.replicas().retire();
                true
            }
            (Some(Role::Follower(follower, source)), _) => {
                self.upstreams.remove(source, follower);
                true
            }
            (Some(Role::Idle(_)), duty) => *duty == Duty::Drop,
            (None, _) => false,
        }
    }

    fn take_up(
        &self,
        broker: &Broker,
        topic: &Topic,
        id: PartitionId,
        duty: Duty,
        config: &TopicConfig,
    ) {
        if duty == Duty::Drop {
            return;
        }
        let state = topic.partition(id.index).expect("the id is the topic's");
        let mut held = self.held.borrow_mut();
        let role = held.entry(id).or_insert_with(|| {
            let name = LogName {
                topic: topic.name.clone(),
                index: id.index,
            };
            Role::Idle(broker.store.create(name, topic.id))
        });
        match (&*role, duty) {
            (Role::Leader(partition), _) => partition.follow(state, config),
            (Role::Follower(follower, _), _) => follower.set_policy(config.into()),
            (Role::Idle(log), Duty::Lead(_)) => {
                broker.store.accept_holes(log);
                *role = Role::Leader(Rc::new(Partition::new(log.clone(), state, config)));
            }
            (Role::Idle(log), Duty::Follow(epoch, source)) => {
                let (store, log) = (broker.store.clone(), log.clone());
                let follower = Rc::new(Follower::new(store, log, epoch, config.into()));
                let own_id = broker.config().node_id;
                if follower.log().has_unreadable_records()
                    && state.isr.len() >= Abdicate::OTHERS_MIN
                    && state.candidates().all(|id| id != own_id)
                {
                    follower.distrust();
                }
                self.upstreams.add(&source, &follower);
                *role = Role::Follower(follower, source);
            }
            (Role::Idle(log), _) => log.set_policy(config.into()),
        }
    }
}

impl Role {
    /// For a role that has ended.
    async fn release(self) -> Rc<Log> {
        match self {
            Self::Leader(partition) => partition.log().clone(),
            Self::Follower(follower, _) => follower.release().await,
            Self::Idle(log) => log,
        }
    }
}

/// What the metadata says of an earlier process of this broker gives this one no role.
fn duty(broker: &Broker, image: &Image, id: PartitionId) -> Duty {
    let own_id = broker.config().node_id;
    let Some(state) = (image.partition(id)).filter(|it| it.replicas.contains(&own_id)) else {
        return Duty::Drop;
    };
    let is_serving = image.broker(own_id).is_some_and(|own| {
        own.incarnation == broker.node.incarnation && own.state != BrokerState::Stopped
    });
    match image.broker(state.leader) {
        _ if !is_serving || broker.partitions.has_resigned.get() => Duty::Keep,
        Some(leader) if leader.id == own_id => Duty::Lead(state.leader_epoch),
        Some(leader) => source(image, leader, id).map_or(Duty::Keep, |source| {
            Duty::Follow(state.leader_epoch, source)
        }),
        None => Duty::Keep,
    }
}

fn source(image: &Image, leader: &metadata::Broker, id: PartitionId) -> Option<Source> {
    let (topic, endpoint) = (image.topic_by_id(id.topic)?, leader.peer_endpoint()?);
    Some(Source {
        leader: leader.id,
        incarnation: leader.incarnation,
        address: Address {
            host: endpoint.host.clone(),
            port: endpoint.port,
        },
        shard: LogName::owner(&topic.name, id.index, leader.shard_count.max(1).into()).0,
    })
}

fn owned_by(broker: &Broker, topic: &Topic) -> impl Iterator<Item = PartitionId> {
    let owner = |id: &PartitionId| LogName::owner(&topic.name, id.index, broker.shard_count());
    (topic.partition_ids()).filter(move |id| owner(id) == broker.shard)
}
