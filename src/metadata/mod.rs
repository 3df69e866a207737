//! What the cluster knows about itself: nodes, topics, settings, users, ACLs, quotas and the
//! producer ids handed out.
//!
//! An [`Image`] changes only by replaying [`Record`]s. This module does not know who decides on
//! records, or how they are stored and replicated.

mod acl;
mod acl_messages;
mod acls;
mod cluster;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod image;
mod links;
mod quotas;
mod records;
mod settings;
#[cfg(test)]
mod tests;
mod users;

pub use acl::{
    Acl, AclFilter, CLUSTER_NAME, NameRule, Operation, PatternType, Permission, ResourceType,
    USER_PREFIX, WILDCARD,
};
pub use acls::Acls;
pub use cluster::{Broker, BrokerState, Cluster, Endpoint, Member, Partition};
pub use image::{Changes, Image};
pub use links::{DELAY_TARGET, VIEW_FILTER, VIEW_SOURCE, VIEW_TAGS, ViewFilterError};
pub use quotas::{Quota, QuotaEntity, QuotaName, QuotaRates, Quotas, Traffic};
pub use records::{FORMAT, FormatError, PartitionChanges, Record, Scope, Topic};
pub use settings::Settings;
pub use users::{Credential, Hidden, User, Users};
