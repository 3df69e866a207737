//! Appends batches, and waits until they may be acknowledged.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::route::{self, Owned, Results, Routed};
use super::{Broker, Inflation, TopicEntry};
use crate::partition::{Appended, Guard, PartitionError};
use crate::record::{Rules, ValidBatch};
use crate::runtime::time;
use crate::types::{MIB, PartitionIndex, Timestamp};

const GROWTH_BYTES_MAX: usize = 32 * MIB;
/// After this many in one request, a refused batch names only its first bad record.
const BLAMED_RECORDS_MAX: usize = 1000;

/// Which replicas must have a batch before it is acknowledged. A replica has it once it is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    /// The client gives the followers this long.
    All(Duration),
}

/// Validates the batches of one request. That is the costly part of an append, which the
/// connection's shard does to spare the owner.
pub struct Validator<'a> {
    broker: &'a Broker,
    now: Timestamp,
    inflation: Inflation<'a>,
    zstd_allowed: bool,
    /// Recompressed, the batches may be far larger than the request was.
    room_bytes: usize,
    blamed_records: usize,
}

impl<'a> Validator<'a> {
    /// The batches are slices of an allocation of `frame_bytes`, beside which the request holds
    /// `other_bytes`.
    pub fn new(
        broker: &'a Broker,
        frame_bytes: usize,
        other_bytes: usize,
        zstd_allowed: bool,
    ) -> Self {
        let (now, room_bytes) = (time::wall_clock(), frame_bytes + GROWTH_BYTES_MAX);
        Self {
            broker,
            now,
            inflation: Inflation::new(broker, frame_bytes, other_bytes),
            zstd_allowed,
            room_bytes,
            blamed_records: 0,
        }
    }

    pub async fn validate(
        &mut self,
        entry: &TopicEntry,
        index: PartitionIndex,
        records: Bytes,
    ) -> Routed<ValidBatch> {
        let target = entry.target(index, self.broker.shard_count())?;
        if entry.topic.name.is_internal() {
            return Err(PartitionError::InternalTopic);
        }
        let rules = Rules {
            zstd_allowed: self.zstd_allowed,
            batch_bytes_max: entry.rules.batch_bytes_max.min(self.room_bytes),
            delay: super::delays::rules(self.broker, entry),
            ..entry.rules
        };
        let mut validated = self.inflation.validate(records, rules, self.now).await?;
        match &mut validated {
            Ok(batch) => self.room_bytes -= batch.len(),
            Err(error) if self.blamed_records >= BLAMED_RECORDS_MAX => error.shorten(),
            Err(error) => self.blamed_records += error.record_errors().len(),
        }
        match validated? {
            batch if batch.header().producer_id().is_of_delay() => {
                Err(PartitionError::DelayProducerId)
            }
            batch => Ok((target, batch)),
        }
    }
}

/// A batch, with the guard that it needs if it is the first of a transaction in its partition.
pub struct GuardedBatch {
    pub(super) batch: ValidBatch,
    pub(super) guard: Option<Guard>,
}

impl From<ValidBatch> for GuardedBatch {
    fn from(batch: ValidBatch) -> Self {
        Self { batch, guard: None }
    }
}

/// The batches have their places in line when this returns, ahead of those of any later call.
pub fn produce<B: Into<GuardedBatch> + Send + 'static>(
    broker: &Rc<Broker>,
    batches: Vec<Routed<B>>,
    acks: Acks,
) -> impl Future<Output = Results<Appended>> + use<B> {
    route::scatter(broker, batches, move |owner, batches| {
        append(&owner, batches, acks)
    })
}

fn append<B: Into<GuardedBatch>>(
    owner: &Broker,
    batches: Vec<Owned<B>>,
    acks: Acks,
) -> impl Future<Output = Results<Appended>> + use<B> {
    let now = time::wall_clock();
    let batches = Vec::from_iter(
        batches
            .into_iter()
            .map(|part| part.map(|(it, batch)| (it, batch.into()))),
    );
    for (partition, GuardedBatch { batch, .. }) in batches.iter().flatten() {
        partition.log().prefetch(batch.header().producer_id());
    }
    let append = |part: Owned<GuardedBatch>| {
        let (partition, GuardedBatch { batch, guard }) = part?;
        let appended = partition.append(&owner.store, batch, guard, acks != Acks::Leader, now)?;
        Ok((partition, appended))
    };
    let appended: Vec<Owned<Appended>> = batches.into_iter().map(append).collect();
    let hold = owner.delays.hold(&appended, acks);
    async move {
        let (mut results, mut deadline) = (Vec::with_capacity(appended.len()), None);
        // They are mostly in one round, so only the first has to wait.
        for part in appended {
            results.push(match part {
                Ok((partition, appended)) => match acks {
                    Acks::All(patience) if partition.replicas().has_followers() => {
                        let deadline = *deadline.get_or_insert_with(|| time::now() + patience);
                        let left = deadline.saturating_duration_since(time::now());
                        let committed = time::timeout(left, partition.committed(appended)).await;
                        committed.unwrap_or(Err(PartitionError::TimedOut))
                    }
                    Acks::All(_) => partition.committed(appended).await,
                    Acks::Leader => {
                        (partition.replicas().synced(appended.next_offset).await).map(|()| appended)
                    }
                },
                Err(error) => Err(error),
            });
        }
        if let Some(hold) = hold {
            hold.await;
        }
        results
    }
}
