//! Kafka's record batches, format 2: reading, validating and building them.
//!
//! A batch has the same bytes on the wire and in a segment. This module knows nothing of the
//! requests that carry batches or of the files that hold them.

mod builder;
mod codec;
mod due;
mod error;
mod excerpts;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod header;
mod inflater;
mod marker;
#[cfg(feature = "microbenchmarks")]
pub mod microbenchmarks;
mod reader;
mod retain;
mod scratch;
#[cfg(test)]
mod tests;
mod validate;
mod varint;

pub use builder::BatchBuilder;
pub use codec::Levels;
pub use due::{DelayRules, RECORD_FRAME_BYTES_MAX};
pub use error::{BatchError, BatchErrorKind, RecordError};
pub use excerpts::Excerpts;
#[cfg(test)]
pub use header::set_placement;
pub use header::{BatchHeader, HEADER_BYTES, batches, set_producer, verify_checksum};
pub use inflater::{INFLATED_ON_SHARD_BYTES_MAX, Inflater};
pub use marker::{Marker, MarkerRecord, note_batch};
pub use reader::{Header, Record, Records, TAG_HEADER, key_among};
pub use retain::{Keyed, Retained, emptied, for_each_key, retain};
pub use validate::{Rules, ValidBatch, validate};
