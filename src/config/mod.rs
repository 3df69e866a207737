//! Typed settings: the broker's, from a properties file and overrides, and those that the
//! metadata holds for topics, groups and running brokers.
//!
//! Each setting is declared once, in a table that also yields `docs/configuration.md`. This module
//! checks values; it does not know what the broker does with them, and opens no port or directory.

mod authorization;
mod broker;
mod connections;
mod consumer;
mod credentials;
mod describe;
mod dialling;
#[cfg(test)]
mod docs;
mod error;
mod foreign;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod given;
mod group;
mod inherited;
mod jaas;
mod limits;
mod listener;
mod live;
mod logins;
mod node;
mod per_listener;
mod ported;
mod principal_rules;
mod properties;
mod secret;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod throttle;
mod tls;
mod topic;
mod topic_defaults;

pub use authorization::{Authorization, STANDARD_AUTHORIZER};
pub use broker::Config;
pub use connections::ConnectionLimits;
pub use consumer::{Assignor, MigrationPolicy};
pub use credentials::{Account, Credentials, Location, Mechanism, ScramHash, TokenSource};
pub use describe::Description;
pub use dialling::{CommandConfig, Route, Transport};
pub use error::{ConfigError, Warning};
pub use group::{GroupConfig, InvalidGroupConfig};
pub use inherited::{inherited_by_topics, is_inherited_by_topics, node_of_file};
pub use limits::*;
pub use listener::{Address, HttpListener, Listener, SecurityProtocol};
pub use live::{Dynamic, InvalidBrokerConfig, LiveConfig};
pub use logins::{Logins, Offer, Proof, TokenRules};
pub use node::{Role, Voter};
pub use per_listener::ListenerSettings;
pub use principal_rules::PrincipalRules;
pub use secret::Secret;
pub use syntax::Kind;
pub use throttle::{ReplicationRates, ThrottledReplicas};
pub use tls::{ClientAuth, Stores, TlsConfig, TlsSettings, is_changeable_tls_setting};
pub use topic::{TopicConfig, is_topic_setting};
pub use topic_defaults::{InvalidTopicConfig, Overrides, Source, TopicDefaults};
