//! Who leads a partition, and who may.
//!
//! The in-sync and the eligible replicas hold everything that was acknowledged, and only they are
//! elected. The controller never takes a replica's eligibility away for being absent: only a leader
//! does, which shows that it is alive, and it moves its high watermark only once no replica is merely
//! eligible. So whichever order the replicas fail in, each that still holds everything may lead.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::edits::Edits;
use super::{Command, Context, Decision, Refusal};
use crate::config::{Config, LiveConfig, TopicConfig};
use crate::metadata::{BrokerState, Image, Partition, Topic};
use crate::protocol::{ErrorCode, message};
use crate::types::{Incarnation, NodeId, PartitionId};

/// The brokers that can lead and follow, and the rules in force.
pub struct Electorate<'a> {
    active: BTreeSet<NodeId>,
    image: &'a Image,
    config: &'a Config,
    live_config: OnceCell<LiveConfig>,
}

message! {
    /// A leader's word on which of its replicas hold everything.
    pub struct ChangeInSyncSets {
        leader: NodeId,
        changes: Vec<InSyncChange>,
    }

    pub struct InSyncChange {
        partition: PartitionId,
        /// That of the state which the leader saw.
        partition_epoch: i32,
        isr: Vec<NodeId>,
        /// The process on each joining broker that caught up. Its successor may have lost its disk.
        joining: Vec<(NodeId, Incarnation)>,
        /// The replicas that are not in `isr` stay eligible, since that is too small to go on with.
        keeps_eligible: bool,
    }

    pub struct ElectLeaders {
        partitions: Vec<PartitionId>,
        /// Any live replica may lead a partition that has no leader. Otherwise the first replica
        /// leads, if it is in sync.
        is_unclean: bool,
    }
}

impl<'a> Electorate<'a> {
    pub fn new(image: &'a Image, config: &'a Config) -> Self {
        let active = image.brokers().filter(|broker| broker.is_active());
        Self {
            active: active.map(|broker| broker.id).collect(),
            image,
            config,
            live_config: OnceCell::new(),
        }
    }

    pub fn set_state(&mut self, id: NodeId, state: BrokerState) {
        match state {
            BrokerState::Active => self.active.insert(id),
            _ => self.active.remove(&id),
        };
    }

    pub fn is_active(&self, id: NodeId) -> bool {
        self.active.contains(&id)
    }

    pub fn active(&self) -> impl Iterator<Item = NodeId> {
        self.active.iter().copied()
    }

    pub fn rack(&self, id: NodeId) -> Option<&str> {
        self.image.broker(id)?.rack.as_deref()
    }

    /// Brings a partition in line with the brokers, and ends its reassignment if that is due.
    pub fn settle(&self, topic: &Topic, partition: &mut Partition) {
        let absent = partition.isr.extract_if(.., |id| !self.is_active(*id));
        partition.eligible.extend(absent);
        self.finish_reassignment(topic, partition);
        if partition.isr.contains(&partition.leader) {
            return;
        }
        let first_of = |candidates: &[NodeId]| {
            let mut replicas = partition.replicas.iter().copied();
            replicas.find(|id| candidates.contains(id) && self.is_active(*id))
        };
        partition.leader = (first_of(&partition.isr).or_else(|| first_of(&partition.eligible)))
            .unwrap_or(NodeId::NONE);
        if partition.leader != NodeId::NONE && partition.isr.is_empty() {
            partition.eligible.retain(|&id| id != partition.leader);
            partition.isr.push(partition.leader);
        } else if partition.leader == NodeId::NONE && self.allows_unclean(topic, partition) {
            self.elect_uncleanly(partition);
        }
    }

    /// False if the first replica is not in sync.
    pub fn prefer(&self, partition: &mut Partition) -> bool {
        let preferred = partition.replicas[0];
        let may_lead = partition.isr.contains(&preferred);
        if may_lead {
            partition.leader = preferred;
        }
        may_lead
    }

    /// The others will cut their logs to fit, so one that may have nothing is the last choice.
    fn elect_uncleanly(&self, partition: &mut Partition) {
        let live = partition
            .replicas
            .iter()
            .copied()
            .filter(|&id| self.is_active(id));
        let may_be_blank =
            |id: &NodeId| partition.emptied.contains(id) || partition.adding.contains(id);
        if let Some(id) = live.min_by_key(may_be_blank) {
            (partition.leader, partition.isr, partition.eligible) = (id, vec![id], Vec::new());
            partition.emptied.retain(|&other| other != id);
        }
    }

    /// With one replica there is no better one to wait for.
    fn allows_unclean(&self, topic: &Topic, partition: &Partition) -> bool {
        partition.replicas.iter().any(|id| self.is_active(*id))
            && (partition.replicas.len() == 1
                || self.settings(topic).unclean_leader_election_enable)
    }

    fn finish_reassignment(&self, topic: &Topic, partition: &mut Partition) {
        let is_in_sync = |id: &&NodeId| partition.isr.contains(id);
        let mut awaited = (partition.adding.iter()).filter(|id| partition.target.contains(id));
        if partition.target.is_empty() || !awaited.all(|id| is_in_sync(&id)) {
            return;
        }
        let needed = (self.settings(topic).min_insync_replicas).min(partition.target.len());
        if partition.target.iter().filter(is_in_sync).count() >= needed {
            let target = std::mem::take(&mut partition.target);
            partition.adding.clear();
            partition.keep_only(target);
        }
    }

    fn settings(&self, topic: &Topic) -> TopicConfig {
        let live_config = (self.live_config).get_or_init(|| self.image.live_config(self.config));
        live_config.topic_defaults.resolve(&topic.overrides)
    }
}

/// A change that names the current epoch always starts the next one, even if none of it is granted.
/// So the leader learns what became of it from the metadata alone, and no late copy can apply.
impl Command for ChangeInSyncSets {
    type Reply = ();

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<()> {
        let (electorate, mut edits) = (Electorate::new(image, config), Edits::new(image));
        for change in &self.changes {
            edits.edit(change.partition, |topic, partition| {
                let is_current = partition.partition_epoch == change.partition_epoch;
                if is_current && partition.leader == self.leader {
                    change.apply(image, partition);
                    electorate.settle(topic, partition);
                }
            });
        }
        Decision::of(edits.into_records())
    }
}

impl InSyncChange {
    fn apply(&self, image: &Image, partition: &mut Partition) {
        let may_join = |id: NodeId| {
            let broker = image.broker(id).filter(|broker| broker.is_active());
            broker.is_some_and(|broker| self.joining.contains(&(id, broker.incarnation)))
        };
        let is_in_sync = |&id: &NodeId| {
            id == partition.leader
                || self.isr.contains(&id) && (partition.isr.contains(&id) || may_join(id))
        };
        let isr = Vec::from_iter(partition.replicas.iter().copied().filter(is_in_sync));
        let keeps_eligible = self.keeps_eligible || isr.len() < self.isr.len();
        let former = partition.isr.iter().chain(&partition.eligible).copied();
        partition.eligible = (former.filter(|id| keeps_eligible && !isr.contains(id))).collect();
        partition.emptied.retain(|id| !isr.contains(id));
        partition.isr = isr;
        partition.partition_epoch += 1;
    }
}

impl Command for ElectLeaders {
    type Reply = Vec<Result<(), Refusal>>;

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<Self::Reply> {
        let (electorate, mut edits) = (Electorate::new(image, config), Edits::new(image));
        let elect = |_: &Topic, partition: &mut Partition| {
            let (code, cause) = if self.is_unclean && partition.leader != NodeId::NONE {
                (ErrorCode::ELECTION_NOT_NEEDED, "it has a leader")
            } else if self.is_unclean {
                electorate.elect_uncleanly(partition);
                match partition.leader {
                    NodeId::NONE => (
                        ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
                        "none of its replicas is on a live broker",
                    ),
                    _ => return Ok(()),
                }
            } else if partition.leader == partition.replicas[0] {
                (ErrorCode::ELECTION_NOT_NEEDED, "its first replica leads")
            } else if electorate.prefer(partition) {
                return Ok(());
            } else {
                let cause = "its first replica is not in sync";
                (ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE, cause)
            };
            Err(Refusal::new(code, cause))
        };
        let each = |&id| edits.edit_or_refuse(id, elect);
        let reply = self.partitions.iter().map(each).collect();
        let records = edits.into_records();
        Decision { records, reply }
    }
}
