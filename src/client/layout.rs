//! Which broker leads each partition of a topic, as one Metadata answer tells it.

use std::collections::BTreeMap;

use super::ClientError;
use crate::protocol::{ErrorCode, MetadataPartition};
use crate::types::{NodeId, PartitionIndex, TopicId, TopicName};

/// A topic with all its partitions, of which there is at least one. Some may have no leader.
#[derive(Clone, Debug)]
pub struct Layout {
    pub name: TopicName,
    pub id: TopicId,
    pub partitions: BTreeMap<PartitionIndex, MetadataPartition>,
    pub(super) addresses: BTreeMap<NodeId, String>,
}

/// Some or all partitions of a topic, each of which has a leader.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub name: TopicName,
    pub id: TopicId,
    pub leaders: Vec<Leader>,
}

/// A broker, and the partitions of one topic that it leads.
#[derive(Clone, Debug, PartialEq)]
pub struct Leader {
    pub address: String,
    pub partitions: Vec<PartitionIndex>,
}

impl Layout {
    pub fn indexes(&self) -> impl Iterator<Item = PartitionIndex> {
        self.partitions.keys().copied()
    }

    pub fn partition(&self, index: PartitionIndex) -> Result<&MetadataPartition, ClientError> {
        let partition = self.partitions.get(&index);
        partition.ok_or_else(|| ClientError::NoPartition {
            topic: self.name.clone(),
            index,
            count: self.partitions.len(),
        })
    }

    /// The address of the partition's leader.
    pub fn leader(&self, index: PartitionIndex) -> Result<&str, ClientError> {
        let address = self.addresses.get(&self.partition(index)?.leader_id);
        let address = address.ok_or_else(|| ClientError::Refused {
            subject: format!("partition {}-{index}", self.name),
            code: ErrorCode::LEADER_NOT_AVAILABLE,
            message: None,
        })?;
        Ok(address)
    }

    /// Groups partitions by their leader, and keeps their order within each group.
    pub fn select(
        &self,
        indexes: impl IntoIterator<Item = PartitionIndex>,
    ) -> Result<Topic, ClientError> {
        let mut led = BTreeMap::<&str, Vec<PartitionIndex>>::new();
        for index in indexes {
            led.entry(self.leader(index)?).or_default().push(index);
        }
        let leaders = led.into_iter().map(|(address, partitions)| Leader {
            address: address.to_owned(),
            partitions,
        });
        Ok(Topic {
            name: self.name.clone(),
            id: self.id,
            leaders: leaders.collect(),
        })
    }
}

impl Topic {
    pub fn partition_count(&self) -> usize {
        let leaders = self.leaders.iter();
        leaders.map(|leader| leader.partitions.len()).sum()
    }
}
