//! Validates one request's batches where their inflation holds up the fewest others.
//!
//! A batch is tried on the shard; if it inflates further, on a helper thread, one for each shard at
//! a time; and then up to the limit, one at a time in the whole process, which bounds the memory.

use std::time::Duration;

use bytes::Bytes;

use super::Broker;
use crate::partition::PartitionError;
use crate::record::{self, BatchError, BatchHeader, Rules, ValidBatch};
use crate::runtime::sync::Share;
use crate::runtime::{self, time};
use crate::types::{Compression, KIB, MIB, Timestamp};

const INFLATED_BY_HELPER_BYTES_MAX: usize = 16 * MIB;
/// A request that has taken this long to inflate is treated like one that inflates to the limit.
const WORK_MAX: Duration = Duration::from_secs(1);
/// A smaller request is not counted unless it has to wait.
const UNCOUNTED_BYTES_MAX: usize = 128 * KIB;

type Validated = Result<ValidBatch, BatchError>;

pub struct Inflation<'a> {
    broker: &'a Broker,
    frame_bytes: usize,
    held_bytes: usize,
    memory: Option<Share>,
    /// `memory` is from the budget for slow requests, and so holds up no ordinary producer.
    is_set_aside: bool,
    worked: Duration,
}

impl<'a> Inflation<'a> {
    pub fn new(broker: &'a Broker, frame_bytes: usize, other_bytes: usize) -> Self {
        let (held_bytes, requests) = (frame_bytes + other_bytes, &broker.memory.requests);
        Self {
            broker,
            frame_bytes,
            held_bytes,
            memory: (held_bytes > UNCOUNTED_BYTES_MAX).then(|| requests.charge(held_bytes)),
            is_set_aside: false,
            worked: Duration::ZERO,
        }
    }

    /// Fails if the request is very slow, and there is no room for it to wait in.
    pub async fn validate(
        &mut self,
        records: Bytes,
        rules: Rules,
        now: Timestamp,
    ) -> Result<Validated, PartitionError> {
        let frame_bytes = self.frame_bytes;
        let within = move |records, inflated_bytes_max| {
            let rules = Rules {
                inflated_bytes_max,
                ..rules
            };
            record::validate(records, frame_bytes, &rules, now)
        };
        let compression = BatchHeader::parse(&records).and_then(BatchHeader::compression);
        if !compression.is_ok_and(|codec| codec != Compression::None) {
            return Ok(within(records, rules.inflated_bytes_max));
        }
        if self.worked > WORK_MAX {
            self.step_aside()?;
        }
        let began = time::now();
        let validated = within(records.clone(), record::INFLATED_ON_SHARD_BYTES_MAX);
        self.worked += time::now() - began;
        match validated {
            Err(BatchError::InflatesTooFar) => {
                let attempt = move |bytes_max| within(records.clone(), bytes_max);
                Box::pin(self.on_helper(attempt, rules.inflated_bytes_max)).await
            }
            validated => Ok(validated),
        }
    }

    async fn on_helper(
        &mut self,
        attempt: impl Fn(usize) -> Validated + Clone + Send + 'static,
        inflated_bytes_max: usize,
    ) -> Result<Validated, PartitionError> {
        let memory = &self.broker.memory;
        if self.step_aside().is_err() && self.memory.is_none() {
            self.memory = Some(memory.requests.charge(self.held_bytes));
        }
        let (turn, first) = (memory.inflating.take().await, attempt.clone());
        let began = time::now();
        let validated = offload(turn, move || first(INFLATED_BY_HELPER_BYTES_MAX)).await;
        self.worked += time::now() - began;
        if !matches!(validated, Err(BatchError::InflatesTooFar)) {
            return Ok(validated);
        }
        self.step_aside()?;
        let turn = self.broker.node.inflating.clone().lock_owned().await;
        Ok(offload(turn, move || attempt(inflated_bytes_max)).await)
    }

    fn step_aside(&mut self) -> Result<(), PartitionError> {
        let budget = &self.broker.memory.slow_requests;
        if !self.is_set_aside && budget.available() > 0 {
            (self.memory, self.is_set_aside) = (Some(budget.charge(self.held_bytes)), true);
        }
        (self.is_set_aside.then_some(())).ok_or(PartitionError::TooSlowToValidate)
    }
}

/// A task of its own keeps the `turn` even if the client hangs up.
async fn offload<T: 'static>(
    turn: T,
    work: impl FnOnce() -> Validated + Send + 'static,
) -> Validated {
    let task = runtime::spawn(async move {
        let _turn = turn;
        runtime::offload(work).await
    });
    task.await
}
