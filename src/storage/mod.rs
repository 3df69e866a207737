//! Logs on disk: segments, the commit log, checkpoints and recovery.
//!
//! A [`Store`] is one shard's log manager, and a [`Log`] is one partition's batches. [`Recovery`]
//! turns what the last process left into logs, before any store starts. Storage is handed valid
//! batches with their offsets assigned; it knows nothing of requests, leaders or the metadata.

mod checkpoint;
mod commitlog;
mod directories;
mod envelope;
mod error;
mod files;
mod foreign;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
pub mod inspect;
mod layout;
mod lock;
mod log;
mod options;
mod pace;
mod places;
mod recovery;
mod store;
#[cfg(test)]
pub mod tests;
mod window;

pub use checkpoint::LogCheckpoints;
pub use directories::Directories;
pub use envelope::{Decoded, Format};
pub use error::StorageError;
pub use layout::{DELAY_RUN, DELAY_SCHEDULE, LogName};
pub use lock::DirectoryLock;
pub use log::compaction::Sieve;
pub use log::{
    AbortedTransaction, Candidates, ClosedLog, Decided, Epochs, Fetched, Log, Policy,
    ProducedBatch, Producer, ReadLimit, producer_state_bytes,
};
pub use options::StoreOptions;
pub use recovery::{Recovery, Run};
pub use store::{Annex, Store, release_reserve_if_short};
