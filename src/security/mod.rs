//! Who a peer is, and what it may do.
//!
//! It knows nothing of sockets, shards or Kafka's requests, so every front door can use it.

mod principal;
pub mod sasl;

pub use principal::Principal;
