//! A broker's life in the metadata: it registers at each start, is fenced while it is silent, says
//! when it stops, and may be removed for good.

use std::sync::Arc;

use super::edits::Edits;
use super::election::Electorate;
use super::{Command, Context, Decision, Refusal, reassign};
use crate::config::Config;
use crate::metadata::{Broker, BrokerState, Image, Partition, Record};
use crate::protocol::{ErrorCode, message};
use crate::types::{Incarnation, NodeId, PartitionId};

message! {
    pub struct RegisterBroker {
        broker: Broker,
    }

    /// Before it registers, a broker says which of its replicas may lack what they once had.
    pub struct DisownReplicas {
        node: NodeId,
        incarnation: Incarnation,
        /// Damaged or missing. These never lead again before they have caught up.
        lost: Vec<PartitionId>,
        /// They may have lost unsynced records, and lead only if no other replica could.
        doubtful: Vec<PartitionId>,
    }

    /// A leader that cannot serve these partitions gives way, where others are in sync.
    pub struct Abdicate {
        node: NodeId,
        /// It has met damage in them, and is to copy them anew.
        damaged: Vec<PartitionId>,
        /// It has no room for their records.
        full: Vec<PartitionId>,
    }

    /// Hands a broker's leaderships over. It is not back until it has registered again.
    pub struct StopBroker {
        node: NodeId,
        incarnation: Incarnation,
    }

    /// Takes a node that is gone out of the quorum, and its broker out of the cluster.
    pub struct RemoveNode {
        node: NodeId,
    }
}

/// A crash alone does not disqualify a replica, since all that it acknowledged was synced. But a
/// leader may have sent more than it synced, so it never leads in an epoch from before its start.
impl Command for RegisterBroker {
    type Reply = ();

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<()> {
        let (broker, former) = (&self.broker, image.broker(self.broker.id));
        if former.is_some_and(|former| former.incarnation == broker.incarnation) {
            return Decision::of(Vec::new());
        }
        let has_its_data = former.is_some_and(|it| it.directory_id == broker.directory_id);
        let (mut electorate, mut edits) = (Electorate::new(image, config), Edits::new(image));
        electorate.set_state(broker.id, BrokerState::Active);
        edits.edit_all(|topic, partition| {
            if !has_its_data {
                note_loss(partition, broker.id);
            }
            partition.leader_epoch.0 += i32::from(partition.leader == broker.id);
            reassign::widen_internal(config, &electorate, topic, partition);
            electorate.settle(topic, partition);
        });
        let registration = Record::Broker(Arc::new(Broker {
            state: BrokerState::Active,
            ..self.broker
        }));
        Decision::of([vec![registration], edits.into_records()].concat())
    }
}

impl Command for DisownReplicas {
    type Reply = ();

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<()> {
        let Some(former) =
            (image.broker(self.node)).filter(|it| it.incarnation != self.incarnation)
        else {
            return Decision::of(Vec::new());
        };
        let mut edits = Edits::new(image);
        for &id in &self.lost {
            edits.edit(id, |_, partition| note_loss(partition, self.node));
        }
        for &id in &self.doubtful {
            edits.edit(id, |_, partition| {
                if partition.candidates().any(|other| other != self.node) {
                    disqualify(partition, self.node);
                }
            });
        }
        // Or a leader could bring it back in sync on the word of its former self.
        let changes = [(former.id, BrokerState::Stopped)];
        Decision::of(with_states(image, config, &changes, edits))
    }
}

impl Abdicate {
    /// How many others must be in sync before a leader gives way for damage. Its copy will be
    /// discarded, and a single other one might have damage of its own elsewhere.
    pub const OTHERS_MIN: usize = 2;
}

impl Command for Abdicate {
    type Reply = ();

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<()> {
        let (electorate, mut edits) = (Electorate::new(image, config), Edits::new(image));
        for &id in &self.full {
            edits.edit(id, |_, partition| {
                // In turn, or two full brokers would keep it from a third.
                let mut ring = partition.isr.iter().chain(&partition.isr);
                if ring.any(|&id| id == self.node) && partition.leader == self.node {
                    partition.leader = ring.next().copied().unwrap_or(self.node);
                }
            });
        }
        for &id in &self.damaged {
            edits.edit(id, |topic, partition| {
                if partition.leader == self.node && partition.isr.len() > Self::OTHERS_MIN {
                    disqualify(partition, self.node);
                    electorate.settle(topic, partition);
                }
            });
        }
        Decision::of(edits.into_records())
    }
}

impl Command for StopBroker {
    type Reply = ();

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<()> {
        let broker = (image.broker(self.node)).filter(|it| it.incarnation == self.incarnation);
        let changes = broker.map(|broker| (broker.id, BrokerState::Stopped));
        Decision::of(set_broker_states(image, config, changes.as_slice()))
    }
}

/// Its replicas stay assigned to it, to be moved or to be rebuilt by a successor with its id.
impl Command for RemoveNode {
    type Reply = Result<(), Refusal>;

    fn decide(self, context: Context<'_>) -> Decision<Self::Reply> {
        let (image, node) = (context.image, self.node);
        let mut members = context.attendance.members.iter();
        let member = members.find(|it| it.member.node_id == node);
        if member.is_some_and(|member| !member.is_gone) {
            let cause = format!("node {node} is running; stop it first");
            return Decision::refused(Refusal::invalid(cause));
        }
        if member.is_none() && image.broker(node).is_none() {
            let cause = format!("the cluster has no node {node}");
            return Decision::refused(Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, cause));
        }
        let mut electorate = Electorate::new(image, context.config);
        electorate.set_state(node, BrokerState::Stopped);
        let mut edits = Edits::new(image);
        edits.edit_all(|topic, partition| {
            disqualify(partition, node);
            electorate.settle(topic, partition);
        });
        let mut records = edits.into_records();
        records.extend(image.broker(node).map(|_| Record::RemoveBroker(node)));
        records.extend(member.map(|_| Record::RemoveMember(node)));
        let reply = Ok(());
        Decision { records, reply }
    }
}

/// The brokers must be registered.
pub fn set_broker_states(
    image: &Image,
    config: &Config,
    changes: &[(NodeId, BrokerState)],
) -> Vec<Record> {
    match changes {
        [] => Vec::new(),
        _ => with_states(image, config, changes, Edits::new(image)),
    }
}

/// Gives preferred leaders their partitions back, and acts on settings that have changed.
pub fn upkeep(image: &Image, config: &Config) -> Vec<Record> {
    let (electorate, mut edits) = (Electorate::new(image, config), Edits::new(image));
    edits.edit_all(|topic, partition| {
        reassign::widen_internal(config, &electorate, topic, partition);
        electorate.settle(topic, partition);
        if config.auto_leader_rebalance_enable && partition.target.is_empty() {
            electorate.prefer(partition);
        }
    });
    edits.into_records()
}

fn with_states(
    image: &Image,
    config: &Config,
    changes: &[(NodeId, BrokerState)],
    mut edits: Edits<'_>,
) -> Vec<Record> {
    let (mut electorate, mut records) = (Electorate::new(image, config), Vec::new());
    for &(id, state) in changes {
        electorate.set_state(id, state);
        let broker = Broker::clone(image.broker(id).expect("the broker is registered"));
        records.push(Record::Broker(Arc::new(Broker { state, ..broker })));
    }
    edits.edit_all(|topic, partition| electorate.settle(topic, partition));
    records.extend(edits.into_records());
    records
}

fn note_loss(partition: &mut Partition, node: NodeId) {
    disqualify(partition, node);
    if partition.replicas.contains(&node) && !partition.emptied.contains(&node) {
        partition.emptied.push(node);
    }
}

fn disqualify(partition: &mut Partition, node: NodeId) {
    partition.isr.retain(|&id| id != node);
    partition.eligible.retain(|&id| id != node);
}
