//! The transaction coordinator's machine, over one partition of `__transaction_state`.
//!
//! It decides each transaction's outcome, and hands out a [`Delivery`] for the markers that are
//! then owed. It does not know how they reach their partitions.

mod command;
mod partition_set;
mod records;
mod remote;
#[cfg(test)]
mod simulation;
mod state;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use self::command::{Action, Command, Reply, TransactionRefusal};
pub use self::partition_set::PartitionSet;
use self::records::TransactionRecord;
pub use self::remote::{Progress, RemoteBroker};
pub use self::state::{Phase, Producer, State};
use self::waiting::Waiting;
use super::{CoordinatorError, Deadlines, Machine, Origin, Responder, Room, Turn};
use crate::config::Config;
use crate::controller::NewTopic;
use crate::metrics::{self, Counter};
use crate::partition::EndMarker;
use crate::protocol::DecodeError;
use crate::record::Marker;
use crate::types::{ProducerId, Timestamp};

/// How long the record that completes a transaction waits for the id's next record, whose sync it
/// can share. In a round of its own it would hold that one up.
const COMPLETION_DELAY: Duration = Duration::from_millis(20);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How many timers are served, or ids are listed or started, in one turn.
const STEP_IDS_MAX: usize = 256;
/// Bounds what a batch of one record takes besides the id and the partitions.
const FIXED_BYTES_MAX: usize = 256;

#[derive(Debug, Default)]
pub struct Transactions {
    states: BTreeMap<Rc<str>, State>,
    size_bytes: usize,
    /// What is due depends on the phase: a timeout, a completion or an expiry.
    timers: Deadlines<Rc<str>>,
    /// Not yet handed out.
    owed: Vec<Delivery>,
    /// The prepared transactions whose markers are all written.
    delivered: BTreeSet<Rc<str>>,
    waiting: Waiting,
}

/// The markers of one transaction. They must not be written before its outcome is committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub id: Rc<str>,
    pub end: EndMarker,
    pub partitions: PartitionSet,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub id: String,
    pub producer_id: ProducerId,
    pub phase: Phase,
    pub started_at: Timestamp,
}

impl Transactions {
    /// A command that finds the last transaction still ending waits for it, for a while.
    pub fn submit(&mut self, turn: &mut Turn<'_>, command: Command, responder: Responder<Reply>) {
        match self.execute(turn, &command) {
            Err(TransactionRefusal::StillEnding) => {
                self.waiting.park(command, responder, turn.clock)
            }
            reply => responder.answer(reply),
        }
    }

    /// Each is handed out once. A successor hands out again those that did not complete.
    pub fn take_deliveries(&mut self) -> Option<Vec<Delivery>> {
        (!self.owed.is_empty()).then(|| std::mem::take(&mut self.owed))
    }

    /// Every marker of the delivery for `id` is committed, or its partition is deleted.
    pub fn note_delivered(&mut self, turn: &mut Turn<'_>, id: Rc<str>) {
        self.delivered.insert(id.clone());
        self.timers.set(id.clone(), turn.clock + COMPLETION_DELAY);
        for (command, responder) in self.waiting.take(&id) {
            self.submit(turn, command, responder);
        }
    }

    pub fn describe(&self, id: &str) -> Option<State> {
        let state = self.states.get(id)?;
        Some(
            self.completion(id, state.updated_at)
                .unwrap_or_else(|| state.clone()),
        )
    }

    /// Some of the ids that sort after `last`, in order; none when there are no more.
    pub fn list_after(&self, last: &str) -> Vec<Listed> {
        let rest = (self.states).range::<str, _>((Bound::Excluded(last), Bound::Unbounded));
        let list = |(id, state): (&Rc<str>, &State)| {
            let completion = self.completion(id, state.updated_at);
            let state = completion.as_ref().unwrap_or(state);
            Listed {
                id: id.to_string(),
                producer_id: state.producer.id,
                phase: state.phase,
                started_at: state.started_at,
            }
        };
        rest.take(STEP_IDS_MAX).map(list).collect()
    }

    fn execute(&mut self, turn: &mut Turn<'_>, command: &Command) -> Reply {
        let id = command.id.as_str();
        command.validate(turn.config)?;
        if let Some(completion) = self.completion(id, turn.now) {
            self.store(turn, id, Some(completion))?;
        }
        if let Some(next) = command.next_state(self.states.get(id), turn.now)? {
            // A transaction must not grow so far that the record which ends it would not fit.
            let bytes_max = id.len() + next.partitions.stored_bytes_max() + FIXED_BYTES_MAX;
            if next.phase == Phase::Ongoing && bytes_max > turn.journal.batch_bytes_max() {
                return Err(CoordinatorError::BatchTooLarge.into());
            }
            match self.states.get(id) {
                None => turn.check_room(Room::ForNewIds)?,
                Some(old) if size_bytes_of(id, &next) > size_bytes_of(id, old) => {
                    turn.check_room(Room::ToGrow)?
                }
                Some(_) => {}
            }
            self.store(turn, id, Some(next))?;
        }
        command.reply(&self.states[id])
    }

    /// The state that is yet to be written for `id`, if its markers have been delivered.
    fn completion(&self, id: &str, now: Timestamp) -> Option<State> {
        let state = self.states.get(self.delivered.get(id)?)?;
        match state.phase {
            Phase::Prepared(marker) => Some(state.completed(marker, now)),
            _ => unreachable!("only a prepared transaction has markers to deliver"),
        }
    }

    fn store(
        &mut self,
        turn: &mut Turn<'_>,
        id: &str,
        state: Option<State>,
    ) -> Result<(), CoordinatorError> {
        let known = self.states.get_key_value(id);
        let id = known.map_or_else(|| id.into(), |(id, _)| id.clone());
        let phase = state.as_ref().map(|state| state.phase);
        let record = TransactionRecord {
            id: id.clone(),
            state,
        };
        turn.write(self, vec![record])?;
        match phase {
            Some(Phase::Prepared(Marker::Commit)) => {
                metrics::add(Counter::TransactionsCommitted, 1)
            }
            Some(Phase::Prepared(Marker::Abort)) => metrics::add(Counter::TransactionsAborted, 1),
            _ => {}
        }
        self.delivered.remove(&id);
        self.plan(turn, id);
        Ok(())
    }

    /// Sets up what happens to `id` if no command comes.
    fn plan(&mut self, turn: &Turn<'_>, id: Rc<str>) {
        let Some(state) = self.states.get(&id) else {
            return self.timers.cancel(&id);
        };
        let (since, limit_ms) = match state.phase {
            Phase::Ongoing => (state.started_at, state.timeout_ms.max(0)),
            Phase::Empty | Phase::Complete(_) => {
                (state.updated_at, turn.config.transactional_id_expiration_ms)
            }
            Phase::Prepared(marker) => {
                self.timers.cancel(&id);
                return self.owed.push(Delivery {
                    id,
                    end: EndMarker {
                        producer: state.producer.id,
                        epoch: state.producer.epoch,
                        marker,
                        coordinator_epoch: turn.epoch,
                        rule: state.rule,
                    },
                    partitions: state.partitions.clone(),
                });
            }
        };
        // A time in the future, from a clock that was set back, counts as now.
        let passed_ms = turn.now.0.saturating_sub(since.0).clamp(0, limit_ms.into());
        let left = Duration::from_millis((i64::from(limit_ms) - passed_ms) as u64);
        self.timers.set(id, turn.clock + left);
    }

    fn serve_timer(&mut self, turn: &mut Turn<'_>, id: &str) -> Result<(), CoordinatorError> {
        let state = &self.states[id];
        match state.phase {
            Phase::Empty | Phase::Complete(_) => self.store(turn, id, None),
            Phase::Prepared(marker) => {
                self.store(turn, id, Some(state.completed(marker, turn.now)))
            }
            Phase::Ongoing => {
                let timeout_ms = state.timeout_ms;
                self.store(turn, id, Some(state.fenced(turn.now)))?;
                tracing::info!("aborting the transaction of {id:?}: it took over {timeout_ms} ms");
                metrics::add(Counter::TransactionsTimedOut, 1);
                Ok(())
            }
        }
    }
}

impl Machine for Transactions {
    type Record = TransactionRecord;

    const TOPIC: &'static str = "__transaction_state";

    fn topic(config: &Config, broker_count: usize) -> NewTopic {
        super::internal_topic(
            Self::TOPIC,
            config.transaction_state_log_num_partitions,
            config.transaction_state_log_segment_bytes,
            broker_count.min(config.internal_replicas(Self::TOPIC)),
        )
    }

    fn encode(record: &TransactionRecord) -> (Vec<u8>, Option<Vec<u8>>) {
        record.encode()
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<TransactionRecord>, DecodeError> {
        TransactionRecord::decode(key, value)
    }

    fn replay(&mut self, record: TransactionRecord, _: Origin) {
        let TransactionRecord { id, state } = record;
        let size_of = |state: Option<&State>| state.map_or(0, |it| size_bytes_of(&id, it));
        self.size_bytes += size_of(state.as_ref());
        let old = match state {
            Some(state) => self.states.insert(id.clone(), state),
            None => self.states.remove(&id),
        };
        self.size_bytes -= size_of(old.as_ref());
    }

    fn start(&mut self, turn: &mut Turn<'_>, first: &str) -> Option<Rc<str>> {
        let rest = (self.states).range::<str, _>((Bound::Included(first), Bound::Unbounded));
        let ids = Vec::from_iter(rest.take(STEP_IDS_MAX + 1).map(|(id, _)| id.clone()));
        let mut ids = ids.into_iter();
        for id in ids.by_ref().take(STEP_IDS_MAX) {
            self.plan(turn, id);
        }
        ids.next()
    }

    fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    fn deadline(&self) -> Option<Instant> {
        let deadlines = [self.timers.first(), self.waiting.deadline()];
        deadlines.into_iter().flatten().min()
    }

    fn expire(&mut self, turn: &mut Turn<'_>) {
        self.waiting.refuse_overdue(turn.clock);
        let mut refusal = None;
        for _ in 0..STEP_IDS_MAX {
            let Some(id) = self.timers.pop_due(turn.clock) else {
                break;
            };
            if let Err(error) = self.serve_timer(turn, &id) {
                self.timers.set(id, turn.clock + RETRY_DELAY);
                refusal = Some(error);
            }
        }
        if let Some(error) = refusal {
            tracing::warn!("cannot write to {}, and will retry: {error}", Self::TOPIC);
        }
    }
}

/// An estimate of an id's memory, with its timer and the nodes of the trees that hold them.
fn size_bytes_of(id: &str, state: &State) -> usize {
    384 + id.len() + 4 * state.partitions.stored_bytes_max()
}
