//! What a coordinator's state machine is, and all that it can see of the world.
//!
//! What is stored changes only by replaying a record, so a successor loads what its predecessor
//! had. Liveness, timers and parked requests are not stored, and start afresh.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use futures_channel::oneshot;

use super::{CoordinatorError, Room};
use crate::config::Config;
use crate::controller::NewTopic;
use crate::metadata::{Changes, Image};
use crate::partition::{EndMarker, Guard};
use crate::protocol::DecodeError;
use crate::record::{BatchBuilder, Marker};
use crate::types::{
    Compression, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp,
};

type Result<T> = std::result::Result<T, CoordinatorError>;

/// Bounds what a batch adds to a record's key and value.
const FRAMING_BYTES_MAX: usize = 24;

pub trait Machine: Default + 'static {
    type Record;

    const TOPIC: &'static str;

    /// How [`Self::TOPIC`] is created.
    fn topic(config: &Config, broker_count: usize) -> NewTopic;

    /// A key, and a value unless the record is a tombstone.
    fn encode(record: &Self::Record) -> (Vec<u8>, Option<Vec<u8>>);

    /// `None` for a type of record that is of no concern here.
    fn decode(
        key: &[u8],
        value: Option<&[u8]>,
    ) -> std::result::Result<Option<Self::Record>, DecodeError>;

    /// Must take any record: compaction removes what came before it.
    fn replay(&mut self, record: Self::Record, origin: Origin);

    fn replay_marker(&mut self, _producer: ProducerId, _marker: Marker) {}

    /// The whole log has been replayed, and no command has come yet. Starts some ids from `first`
    /// on, and gives the one that the next step begins with.
    fn start(&mut self, turn: &mut Turn<'_>, first: &str) -> Option<Rc<str>>;

    /// An estimate of its memory. It is asked after every turn, so it must be cheap.
    fn size_bytes(&self) -> usize;

    /// The turn's image is newer than the last one's, by `changes` to its topics.
    fn follow(&mut self, _turn: &mut Turn<'_>, _changes: &Changes) {}

    /// When [`Self::expire`] next has work. It is asked after every turn, so it must be cheap.
    fn deadline(&self) -> Option<Instant>;

    /// Does a short step of what is due. It is called again for as long as the deadline has
    /// passed, so work that the log refuses must be put off.
    fn expire(&mut self, turn: &mut Turn<'_>);
}

/// Where a record is in the log.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub offset: Offset,
    /// The producer of a record that counts only once its marker commits it.
    pub transaction: Option<ProducerId>,
}

/// A producer's permission to write to this log in its transaction.
#[derive(Clone, Copy, Debug)]
pub struct Admitted {
    pub producer: ProducerId,
    pub epoch: ProducerEpoch,
    pub guard: Option<Guard>,
}

/// The end of a log, in memory: appending never waits.
pub trait Journal {
    fn batch_bytes_max(&self) -> usize;

    fn append(&self, batch: Bytes, guard: Option<Guard>, now: Timestamp) -> Result<Offset>;

    fn append_marker(&self, end: EndMarker, now: Timestamp) -> Result<()>;
}

/// One command's or one timer's view of the world.
pub struct Turn<'a> {
    /// For records, and for what must hold across a restart.
    pub now: Timestamp,
    /// For timers, since it never jumps.
    pub clock: Instant,
    pub image: &'a Image,
    pub config: &'a Config,
    pub rng: &'a mut Rng,
    /// Higher than that of every earlier coordinator of the partition.
    pub epoch: LeaderEpoch,
    pub room: Room,
    pub(super) journal: &'a dyn Journal,
}

/// Answers a parked request, once all that has been written by then is committed. Dropping it tells
/// the client to look for its coordinator again.
#[derive(Debug)]
pub struct Responder<T>(oneshot::Sender<T>);

impl Turn<'_> {
    /// A negative delay, which a client can ask for, counts as none.
    pub fn deadline_after(&self, delay_ms: i32) -> Instant {
        self.clock + Duration::from_millis(delay_ms.try_into().unwrap_or(0))
    }

    pub fn check_room(&self, needed: Room) -> Result<()> {
        (self.room >= needed)
            .then_some(())
            .ok_or(CoordinatorError::Full)
    }

    /// Appends `records` as one batch, and replays them. After an error nothing has changed.
    pub fn write<M: Machine>(&mut self, machine: &mut M, records: Vec<M::Record>) -> Result<()> {
        self.write_within(machine, records, None)
    }

    /// Like [`Self::write`]. Records within a `transaction` count only once its marker commits them.
    pub fn write_within<M: Machine>(
        &mut self,
        machine: &mut M,
        records: Vec<M::Record>,
        transaction: Option<Admitted>,
    ) -> Result<()> {
        match self.fill_batch::<M>(&records) {
            (_, count) if count < records.len() => Err(CoordinatorError::BatchTooLarge),
            (_, 0) => Ok(()),
            (batch, _) => self.append(machine, batch, records, transaction),
        }
    }

    /// Appends the marker that ends a transaction, and replays it.
    pub fn write_marker<M: Machine>(&mut self, machine: &mut M, end: EndMarker) -> Result<()> {
        self.journal.append_marker(end, self.now)?;
        machine.replay_marker(end.producer, end.marker);
        Ok(())
    }

    /// Like [`Self::write`] in as many batches as it takes, for records of which any first part
    /// leaves a valid state: that is what an error or a crash may leave.
    pub fn write_in_parts<M: Machine>(
        &mut self,
        machine: &mut M,
        records: Vec<M::Record>,
    ) -> Result<()> {
        let mut records = records.into_iter();
        while records.len() > 0 {
            let (batch, count @ 1..) = self.fill_batch::<M>(records.as_slice()) else {
                return Err(CoordinatorError::BatchTooLarge);
            };
            self.append(machine, batch, records.by_ref().take(count), None)?;
        }
        Ok(())
    }

    /// A batch of as many of `records` as are sure to fit, and their number.
    fn fill_batch<M: Machine>(&self, records: &[M::Record]) -> (BatchBuilder, usize) {
        let mut batch = BatchBuilder::new(Compression::None);
        for (count, record) in records.iter().enumerate() {
            let (key, value) = M::encode(record);
            let record_bytes = key.len() + value.as_ref().map_or(0, Vec::len) + FRAMING_BYTES_MAX;
            if batch.size_bytes() + record_bytes > self.journal.batch_bytes_max() {
                return (batch, count);
            }
            batch.push(self.now, Some(&key), value.as_deref(), &[]);
        }
        (batch, records.len())
    }

    /// `records` are those of `batch`.
    fn append<M: Machine>(
        &self,
        machine: &mut M,
        mut batch: BatchBuilder,
        records: impl IntoIterator<Item = M::Record>,
        transaction: Option<Admitted>,
    ) -> Result<()> {
        if let Some(admitted) = transaction {
            batch = batch.transactional(admitted.producer, admitted.epoch, Sequence(0));
        }
        let guard = transaction.and_then(|admitted| admitted.guard);
        let base_offset = self
            .journal
            .append(batch.finish().freeze(), guard, self.now)?;
        for (record, delta) in records.into_iter().zip(0..) {
            let origin = Origin {
                offset: base_offset + delta,
                transaction: transaction.map(|admitted| admitted.producer),
            };
            machine.replay(record, origin);
        }
        Ok(())
    }
}

impl<T> Responder<T> {
    pub fn new() -> (Self, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    /// Whether the client is still there to hear it makes no difference.
    pub fn answer(self, reply: T) {
        drop(self.0.send(reply));
    }
}
