//! A shard's counters and levels at one moment, in a form that can leave its thread.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Broker, groups};
use crate::metrics::{self, Counts};
use crate::runtime::host;
use crate::runtime::sync::Budget;
use crate::storage::LogName;
use crate::types::{NodeId, PartitionIndex, TopicId};

#[derive(Clone)]
pub struct Figures {
    pub counts: Counts,
    pub cpu_time: Duration,
    pub commit_queue: usize,
    /// Of the replicas that this shard stores.
    pub topic_bytes: FxHashMap<TopicId, u64>,
    pub connections: usize,
    pub partitions: usize,
    pub offline_partitions: usize,
    pub leadership: Leadership,
    pub metadata_version: u64,
    pub groups: usize,
    pub group_members: usize,
    pub delay_waiting: usize,
    pub delay_scan_lag: usize,
    pub memory: Vec<Usage>,
    /// In offsets: of the indexes of tags, and of keys.
    pub index_lag: [u64; 2],
}

/// Counts partitions, as the metadata has them.
#[derive(Clone, Default)]
pub struct Leadership {
    pub led: usize,
    pub under_replicated: usize,
    pub under_min_isr: usize,
    /// Of the whole cluster: each is counted by the shard that would own it.
    pub leaderless: usize,
}

#[derive(Clone)]
pub struct Usage {
    pub budget: &'static str,
    pub used_bytes: usize,
    pub limit_bytes: usize,
}

impl Figures {
    pub fn of(broker: &Broker) -> Self {
        let memory = &broker.memory;
        let outside_store = [
            ("small_frames", &memory.small_frames.bytes),
            ("large_frames", &memory.large_frames.bytes),
            ("huge_frames", &memory.huge_frames.bytes),
            ("requests", &memory.requests),
            ("slow_requests", &memory.slow_requests),
            ("working", &memory.working),
            ("replies", &memory.replies),
            ("delay_fresh", &memory.delay.fresh),
            ("delay_heads", &memory.delay.heads),
            ("delay_rounds", &memory.delay.rounds),
            ("delay_repeats", &memory.delay.repeats),
        ];
        let budgets = outside_store.into_iter().chain(broker.store.budgets());
        let usage = |(name, budget): (&'static str, &Budget)| Usage {
            budget: name,
            used_bytes: budget.used(),
            limit_bytes: budget.limit(),
        };
        let (groups, group_members) = groups::census(broker);
        let mut topic_bytes = FxHashMap::default();
        for log in broker.store.logs() {
            if !(log.is_deleted() || log.is_offline()) {
                *topic_bytes.entry(log.partition().topic).or_default() += log.size_bytes();
            }
        }
        Self {
            cpu_time: host::thread_cpu_time(),
            commit_queue: broker.store.queue_length(),
            topic_bytes,
            counts: metrics::snapshot(),
            connections: broker.connections.used(),
            partitions: broker.partitions.count(),
            offline_partitions: broker.store.offline_count(),
            leadership: leadership(broker),
            metadata_version: broker.topics().image().version(),
            groups,
            group_members,
            delay_waiting: broker.delays.waiting_count() as usize,
            delay_scan_lag: broker.delays.scan_lag(broker) as usize,
            memory: budgets.map(usage).collect(),
            index_lag: broker.store.index_lag(),
        }
    }
}

fn leadership(broker: &Broker) -> Leadership {
    let (topics, mut counts) = (broker.topics(), Leadership::default());
    let entries = (topics.image().topics()).filter_map(|topic| topics.find_by_id(topic.id).ok());
    for entry in entries {
        for (index, it) in (0..).map(PartitionIndex).zip(&entry.topic.partitions) {
            if ![NodeId::NONE, broker.config().node_id].contains(&it.leader)
                || LogName::owner(&entry.topic.name, index, broker.shard_count()) != broker.shard
            {
                continue;
            }
            if it.leader == NodeId::NONE {
                counts.leaderless += 1;
                continue;
            }
            let is_behind = |id| !it.isr.contains(id) && !it.adding.contains(id);
            let needed = entry.min_insync_replicas.min(it.lasting_replicas().len());
            counts.led += 1;
            counts.under_replicated += usize::from(it.replicas.iter().any(is_behind));
            counts.under_min_isr += usize::from(it.isr.len() < needed);
        }
    }
    counts
}
