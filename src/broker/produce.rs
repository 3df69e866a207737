//! Appends batches, and waits until they may be acknowledged.

use std::rc::Rc;

use bytes::Bytes;

use super::route::{self, Owned, Results, Routed};
use super::{Broker, TopicView};
use crate::partition::{Appended, PartitionError};
use crate::record::{self, Rules, ValidBatch};
use crate::runtime::time;
use crate::types::{PartitionIndex, Timestamp};

/// Which replicas must have a batch before it is acknowledged. A replica has it once it is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

/// One partition's records, as a client sent them.
pub struct Append {
    pub index: PartitionIndex,
    pub records: Bytes,
    /// The size of the allocation that `records` is a slice of.
    pub frame_bytes: usize,
    pub zstd_allowed: bool,
}

impl Append {
    /// The costly part of an append, which the connection's shard does to spare the owner.
    pub fn validate(self, broker: &Broker, view: &TopicView, now: Timestamp) -> Routed<ValidBatch> {
        let target = view.target(self.index, broker.shard_count())?;
        if view.topic.name.is_internal() {
            return Err(PartitionError::InternalTopic);
        }
        let rules = Rules {
            zstd_allowed: self.zstd_allowed,
            ..view.rules
        };
        Ok((
            target,
            record::validate(self.records, self.frame_bytes, &rules, now)?,
        ))
    }
}

/// The batches have their places in line when this returns, ahead of those of any later call.
pub fn produce(
    broker: &Rc<Broker>,
    batches: Vec<Routed<ValidBatch>>,
    acks: Acks,
) -> impl Future<Output = Results<Appended>> + use<> {
    route::scatter(broker, batches, move |owner, batches| {
        append(&owner, batches, acks)
    })
}

fn append(
    owner: &Broker,
    batches: Vec<Owned<ValidBatch>>,
    acks: Acks,
) -> impl Future<Output = Results<Appended>> + use<> {
    let now = time::wall_clock();
    let append = |part: Owned<ValidBatch>| {
        let (partition, batch) = part?;
        let appended = partition.append(&owner.store, batch, acks == Acks::All, now)?;
        Ok((partition, appended))
    };
    let appended: Vec<Owned<Appended>> = batches.into_iter().map(append).collect();
    async move {
        let mut results = Vec::with_capacity(appended.len());
        // They are mostly in one round, so only the first has to wait.
        for part in appended {
            results.push(match part {
                Ok((partition, appended)) => partition.committed(appended).await,
                Err(error) => Err(error),
            });
        }
        results
    }
}
