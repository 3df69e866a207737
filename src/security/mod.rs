//! Who a peer is, and what it may do.
//!
//! It knows nothing of sockets, shards or Kafka's requests, so every front door can use it.

pub mod audit;
mod authorizer;
#[cfg(test)]
mod authorizer_tests;
mod failures;
#[cfg(feature = "microbenchmarks")]
mod microbenchmarks;
mod principal;
pub mod sasl;
pub mod tls;

pub use authorizer::{Authorizer, Caller, Forbidden, Operations, Resource};
pub use failures::FailureLog;
pub use principal::Principal;
