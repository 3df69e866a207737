//! What a request about settings means by a resource's type and name.

use crate::controller::{Refusal, Resource};
use crate::metadata::Scope;
use crate::protocol::{BROKER_LOGGER_RESOURCE, BROKER_RESOURCE, GROUP_RESOURCE, TOPIC_RESOURCE};
use crate::security;
use crate::types::NodeId;

pub enum Named {
    Stored(Resource),
    /// This broker's levels of logging, which last until it stops.
    Loggers,
}

/// What an ACL must name to cover these settings.
pub fn guarded_by(resource_type: i8, name: &str) -> security::Resource<'_> {
    match resource_type {
        TOPIC_RESOURCE => security::Resource::topic(name),
        GROUP_RESOURCE => security::Resource::group(name),
        _ => security::Resource::CLUSTER,
    }
}

/// Clients send what concerns one broker to that broker, here `node`.
pub fn parse(resource_type: i8, name: &str, node: NodeId) -> Result<Named, Refusal> {
    let scope = match resource_type {
        TOPIC_RESOURCE => return Ok(Named::Stored(Resource::Topic(name.into()))),
        GROUP_RESOURCE if name.is_empty() => {
            return Err(Refusal::invalid(
                "name a group; the defaults for all groups are among the broker's settings",
            ));
        }
        GROUP_RESOURCE => Scope::Group(name.into()),
        BROKER_RESOURCE if name.is_empty() => Scope::AllBrokers,
        BROKER_RESOURCE | BROKER_LOGGER_RESOURCE if name.parse() != Ok(node.0) => {
            return Err(Refusal::invalid(format!(
                "this is broker {node}, and it answers for no other"
            )));
        }
        BROKER_RESOURCE => Scope::Broker(node),
        BROKER_LOGGER_RESOURCE => return Ok(Named::Loggers),
        _ => {
            return Err(Refusal::invalid(
                "only topics, groups, brokers and their loggers have settings",
            ));
        }
    };
    Ok(Named::Stored(Resource::Other(scope)))
}
