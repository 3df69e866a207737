//! A small Kafka client on blocking sockets, for the commands and the load generator.
//!
//! It works with any broker that speaks Kafka's protocol. It knows connections, leaders and
//! topics; it does not look inside record batches, and never sends one twice.

mod cluster;
mod connection;
mod error;
#[cfg(test)]
pub mod fake;
#[cfg(test)]
mod tests;

pub use cluster::{Client, NewTopic, Topic};
pub use connection::{Connection, Pending, Receiver, Sender};
pub use error::ClientError;
