//! The real binary, seen from outside: through sockets, signals, its log and its directory.
//!
//! Messages and batches are encoded by the `kafka-protocol` crate or by hand, never by Corelane's
//! own code. Where Kafka has an answer, the tests expect that of Kafka 4.4, except for the
//! differences in `docs/compatibility.md`.

mod acls;
mod adoption;
mod api;
mod api_access;
mod backup;
mod between_nodes;
mod cleanup;
mod cluster_command;
mod cluster_requests;
mod commands;
mod commits;
mod connections;
mod consumer_protocol;
mod delay;
mod describing;
mod dump;
mod exports;
mod failover;
mod fetch;
mod greed;
mod group_command;
mod groups;
mod host;
mod idempotence;
mod import;
mod isolation;
mod lifecycle;
mod limits;
mod links;
mod live_settings;
mod logins;
mod long_poll;
mod lookup;
mod metrics;
mod moving;
mod offsets;
mod overload;
mod pipelines;
mod places;
mod produce;
mod quorum;
mod quotas;
mod replication;
mod service;
mod sessions;
mod settings;
mod support;
mod tls;
mod topics;
mod transactions;
mod users;
mod verify;
mod versions;
mod views;
