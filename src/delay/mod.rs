//! Delayed delivery: the records of a delay topic appear in its target when they are due.
//!
//! Every replica of a delay partition derives a schedule from its committed records. The leader
//! delivers in numbered rounds. It commits an *intent* to its own log before it sends a round, a
//! successor sends the same round again, and a target partition takes each number once.
//!
//! This module knows neither shards nor the metadata: a [`Site`] lends it a log and a way to send.

mod dispatcher;
mod driver;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod manifest;
mod memory;
mod merges;
mod pace;
mod parcel;
mod progress;
mod remote;
mod run;
mod schedule;
#[cfg(test)]
mod simulation;

use std::rc::Rc;

use bytes::Bytes;

pub use self::driver::Driver;
pub use self::memory::Memory;
pub use self::parcel::producer_of;
pub use self::remote::{DeliverRequest, DeliverResponse, Delivery, RemoteTarget};
use crate::partition::Partition;
use crate::runtime::time;
use crate::storage::{Log, Store};
use crate::types::{PartitionIndex, Timestamp};

/// One replica of a delay partition, as its broker has it now.
pub trait Site: 'static {
    fn store(&self) -> &Rc<Store>;

    fn log(&self) -> Option<Rc<Log>>;

    /// `None` unless this replica leads.
    fn partition(&self) -> Option<Rc<Partition>>;

    fn target(&self) -> Option<Target>;

    /// Waits until the target has committed every batch, and notes each. After an error, or if the
    /// future is dropped, the others may arrive all the same.
    async fn send(
        &self,
        batches: Vec<(PartitionIndex, Bytes)>,
        note_served: &dyn Fn(PartitionIndex),
    ) -> Result<(), String>;

    fn wall_clock(&self) -> Timestamp {
        time::wall_clock()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub partition_count: u32,
    pub batch_bytes_max: usize,
}
