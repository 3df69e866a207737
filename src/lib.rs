//! Corelane: a Kafka-compatible message broker that syncs every write before acknowledging it.
//!
//! The crate's interfaces are its command line, its settings and its network protocols. The
//! modules are private; `docs/architecture.md` describes them and the order they may use each
//! other in.

#![cfg_attr(fuzzing, allow(dead_code, unused_imports))]

mod bench;
mod broker;
mod cli;
mod client;
mod config;
mod controller;
mod coordinator;
mod delay;
mod filter;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod http;
mod import;
mod kafka;
#[cfg(test)]
mod layers;
mod metadata;
mod metrics;
mod operator;
mod partition;
mod protocol;
mod quorum;
mod record;
mod replication;
mod runtime;
mod security;
mod server;
mod storage;
mod types;
mod view;

// The fuzzer needs only the parsers, and is built in a fraction of the time without the rest.
#[cfg(not(fuzzing))]
pub use cli::run;
