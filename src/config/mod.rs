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

/// Kafka's limit on the partitions that one request creates.
pub const PARTITIONS_PER_REQUEST_MAX: usize = 10_000;

/// The most partitions in a cluster. Each costs memory and a folder even while it is idle.
pub const PARTITIONS_MAX: usize = 200_000;

/// Every change of a source is a change of all its views.
pub const VIEWS_PER_SOURCE_MAX: usize = 1000;

/// Checking a topic, and a right to it, can follow its targets to the end.
pub const DELAY_CHAIN_MAX: usize = 16;

/// Every node holds the settings of all topics and groups in memory. Names and values count.
pub const SETTINGS_BYTES_MAX: usize = 128 * crate::types::MIB;

/// Every node holds all ACLs in memory. Their text is their names, principals and hosts.
pub const ACLS_MAX: usize = 100_000;
pub const ACLS_TEXT_BYTES_MAX: usize = 16 * crate::types::MIB;
pub const ACL_TEXT_BYTES_MAX: usize = 2048;
/// Kafka's limit on the ACLs that one request creates or deletes.
pub const ACLS_PER_REQUEST_MAX: usize = 10_000;

/// A group's settings never expire, so these bound their part of the metadata.
pub const GROUPS_WITH_SETTINGS_MAX: usize = 50_000;
pub const GROUP_WITH_SETTINGS_ID_BYTES_MAX: usize = 1024;

/// Every node holds all users in memory.
pub const USERS_MAX: usize = 50_000;
pub const USER_NAME_BYTES_MAX: usize = 1024;
