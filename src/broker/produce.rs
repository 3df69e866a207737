//! Appends batches, and waits until they may be acknowledged.

use std::rc::Rc;
use std::time::Duration;

use super::Broker;
use super::route::{self, Owned, Results, Routed};
use crate::partition::{Appended, Guard, PartitionError};
use crate::record::ValidBatch;
use crate::runtime::time;

/// Which replicas must have a batch before it is acknowledged. A replica has it once it is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    /// The client gives the followers this long.
    All(Duration),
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
