//! Kafka's wire messages and their codec.
//!
//! This module turns frames into structs and back. It does no I/O, does not look inside record
//! batches and does not know what a request means. Each message is declared once, with
//! [`message!`], which other modules use for their own stored formats too.
//!
//! Decoding is safe on hostile input: it never panics, reserves no more for an array than the
//! bytes that are really there, and refuses a message that needs over 64 MiB.

mod chunks;
mod codes;
mod composite;
mod declare;
mod decoder;
#[cfg(any(test, feature = "fuzzing"))]
#[macro_use]
mod each_api;
mod embedded;
mod encoder;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod messages;
#[cfg(feature = "microbenchmarks")]
mod microbenchmarks;
#[cfg(any(test, feature = "fuzzing"))]
pub mod sample;
#[cfg(test)]
mod tests;
mod wire;

pub use chunks::Chunks;
pub use codes::{ApiKey, ErrorCode};
pub(crate) use composite::choice;
pub(crate) use declare::message;
pub use decoder::{DecodeError, Decoder, Malformed};
pub use embedded::{Embedded, EmbeddedAssignment, EmbeddedSubscription, EmbeddedTopic};
pub use encoder::Encoder;
pub use frame::{
    Request, RequestFrame, RequestHeader, decode_response, encode_frame, encode_request,
    encode_response,
};
pub use messages::*;
pub use wire::{Version, Wire};
