//! What the commands and the HTTP API have in common: an operator's questions to a cluster, the JSON
//! of the answers, and the ways to write a time or a record.
//!
//! All of it goes through a [`Client`](crate::client::Client). It knows neither terminals nor HTTP.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
pub mod group;
pub mod position;
pub mod record_json;
pub mod status;
pub mod time;
pub mod topic;
