//! A small Kafka client on blocking sockets, for the commands and the load generator.
//!
//! It works with any broker that speaks Kafka's protocol. It knows connections, leaders,
//! topics and records; it does not know where records come from or how they are shown.
//!
//! [`Channel`] and [`Courier`] are how nodes talk to each other, and run on an executor.

pub mod acls;
pub mod admin;
mod agent;
mod channel;
mod cluster;
mod connection;
mod consumer;
#[cfg(test)]
mod consumer_tests;
mod courier;
mod dialer;
mod error;
#[cfg(test)]
pub mod fake;
mod finder;
pub mod groups;
mod layout;
mod link;
mod member;
pub mod overview;
mod partitioner;
mod producer;
pub mod steering;
mod stream;
#[cfg(test)]
mod tests;
pub mod users;

pub use agent::{ActForRequest, ActForResponse, Agent};
pub use channel::{Channel, Terms};
pub use cluster::{Bootstrap, Client, NewTopic};
pub use connection::{CLIENT_ID, Connection, Pending, Receiver, Sender};
pub use consumer::{Consumer, Delivery, Event, Selection, Start};
pub use courier::{Batched, Courier};
pub use dialer::Dialer;
pub use error::{ClientError, Failure};
pub use finder::{Finder, Query};
pub use layout::{Layout, Topic};
pub use member::Membership;
pub use partitioner::partition_of;
pub use producer::{Draft, Producer};
pub use stream::Stream;
