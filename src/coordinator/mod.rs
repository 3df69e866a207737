//! The coordinators: state machines that keep their state in the partitions of an internal topic.
//!
//! A [`Machine`] does no I/O. A [`Coordinator`] runs one over its partition's log, for as long as
//! this broker leads that partition in one epoch. This module knows neither clients nor shards.

mod allowance;
mod deadlines;
mod driver;
mod framing;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
pub mod group;
mod load;
mod machine;
#[cfg(test)]
pub mod testing;
pub mod transaction;

pub use self::allowance::{Allowance, Room};
pub use self::deadlines::Deadlines;
pub use self::driver::Coordinator;
pub use self::machine::{Admitted, Machine, Origin, Responder, Turn};
use crate::controller::NewTopic;
use crate::partition::PartitionError;
pub use crate::record::Marker;
use crate::types::{Offset, PartitionIndex};

/// Why a coordinator cannot take a command, whatever the command is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CoordinatorError {
    #[error("this broker is not the coordinator")]
    NotCoordinator,
    #[error("the coordinator is still loading its state")]
    Loading,
    #[error("the coordinator is not available: {0}")]
    Unavailable(String),
    #[error("{0} does not exist, and cannot be created")]
    NoTopic(&'static str),
    #[error("the records do not fit one batch of the coordinator's topic")]
    BatchTooLarge,
    #[error("the broker's groups, or its transactional ids, have reached state.max.bytes")]
    Full,
    #[error("the batch at offset {offset} cannot be decoded: {cause}")]
    Undecodable { offset: Offset, cause: String },
    #[error(transparent)]
    Log(#[from] PartitionError),
}

impl CoordinatorError {
    /// Whether the client must look for its coordinator elsewhere.
    pub fn has_moved(&self) -> bool {
        matches!(
            self,
            Self::NotCoordinator | Self::Log(PartitionError::NotLeader)
        )
    }
}

/// A coordinator's topic as Kafka creates it, except that no default can relax its syncing.
pub fn internal_topic(
    name: &str,
    num_partitions: i32,
    segment_bytes: impl ToString,
    replicas: usize,
) -> NewTopic {
    let settings = [
        ("cleanup.policy", "compact".into()),
        ("compression.type", "producer".into()),
        ("flush.messages", "1".into()),
        ("segment.bytes", segment_bytes.to_string()),
    ];
    NewTopic {
        num_partitions,
        replication_factor: replicas as i16,
        configs: Vec::from(settings.map(|(name, value)| (name.into(), Some(value)))),
        ..NewTopic::named(name)
    }
}

/// Where Kafka keeps a group or a transactional id: by the magnitude of Java's string hash, taken
/// as 0 if it overflows.
pub fn partition_of(key: &str, partition_count: usize) -> PartitionIndex {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = key.encode_utf16().fold(0, step);
    PartitionIndex(hash.checked_abs().unwrap_or(0) % partition_count as i32)
}
