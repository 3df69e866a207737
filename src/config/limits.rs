//! The limits on what the metadata may hold, which no setting changes.

use crate::types::MIB;

/// Kafka's limit on the partitions that one request creates.
pub const PARTITIONS_PER_REQUEST_MAX: usize = 10_000;

/// The most partitions in a cluster. Each costs memory and a folder even while it is idle.
pub const PARTITIONS_MAX: usize = 200_000;

/// Every change of a source is a change of all its views.
pub const VIEWS_PER_SOURCE_MAX: usize = 1000;

/// Checking a topic, and a right to it, can follow its targets to the end.
pub const DELAY_CHAIN_MAX: usize = 16;

/// Every node holds the settings of all topics and groups in memory. Names and values count.
pub const SETTINGS_BYTES_MAX: usize = 128 * MIB;

/// Every node holds all ACLs in memory. Their text is their names, principals and hosts.
pub const ACLS_MAX: usize = 100_000;
pub const ACLS_TEXT_BYTES_MAX: usize = 16 * MIB;
pub const ACL_TEXT_BYTES_MAX: usize = 2048;
/// Kafka's limit on the ACLs that one request creates or deletes.
pub const ACLS_PER_REQUEST_MAX: usize = 10_000;

/// A group's settings never expire, so these bound their part of the metadata.
pub const GROUPS_WITH_SETTINGS_MAX: usize = 50_000;
pub const GROUP_WITH_SETTINGS_ID_BYTES_MAX: usize = 1024;

/// Every node holds all users in memory.
pub const USERS_MAX: usize = 50_000;
pub const USER_NAME_BYTES_MAX: usize = 1024;
