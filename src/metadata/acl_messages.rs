//! ACLs and filters in the shapes that Kafka's messages have for them, for brokers and clients.

use super::{Acl, AclFilter, NameRule, Operation, PatternType, Permission, ResourceType};
use crate::protocol::{ACL_ANY, AclCreation, DeleteAclsFilter, DescribeAclsRequest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{number} is not the number of {what}")]
pub struct UnknownNumber {
    what: &'static str,
    number: i8,
}

fn one<T>(find: fn(i8) -> Option<T>, number: i8, what: &'static str) -> Result<T, UnknownNumber> {
    find(number).ok_or(UnknownNumber { what, number })
}

fn any<T>(
    find: fn(i8) -> Option<T>,
    number: i8,
    what: &'static str,
) -> Result<Vec<T>, UnknownNumber> {
    match number {
        ACL_ANY => Ok(Vec::new()),
        _ => Ok(vec![one(find, number, what)?]),
    }
}

impl TryFrom<AclCreation> for Acl {
    type Error = UnknownNumber;

    fn try_from(acl: AclCreation) -> Result<Self, UnknownNumber> {
        let pattern_type = acl.resource_pattern_type;
        Ok(Self {
            principal: acl.principal,
            resource_type: one(
                ResourceType::of_number,
                acl.resource_type,
                "a resource type",
            )?,
            name: acl.resource_name,
            pattern_type: one(PatternType::of_number, pattern_type, "a pattern type")?,
            host: acl.host,
            operation: one(Operation::of_number, acl.operation, "an operation")?,
            permission: one(Permission::of_number, acl.permission_type, "a permission")?,
        })
    }
}

impl From<&Acl> for AclCreation {
    fn from(acl: &Acl) -> Self {
        Self {
            resource_type: acl.resource_type.number(),
            resource_name: acl.name.clone(),
            resource_pattern_type: acl.pattern_type.number(),
            principal: acl.principal.clone(),
            host: acl.host.clone(),
            operation: acl.operation.number(),
            permission_type: acl.permission.number(),
        }
    }
}

impl TryFrom<DeleteAclsFilter> for AclFilter {
    type Error = UnknownNumber;

    fn try_from(filter: DeleteAclsFilter) -> Result<Self, UnknownNumber> {
        let (resource_type, rule) = (filter.resource_type_filter, filter.pattern_type_filter);
        Ok(Self {
            principal: filter.principal_filter,
            resource_types: any(ResourceType::of_number, resource_type, "a resource type")?,
            name: filter.resource_name_filter,
            name_rule: one(NameRule::of_number, rule, "a pattern type")?,
            host: filter.host_filter,
            operations: any(Operation::of_number, filter.operation, "an operation")?,
            permissions: any(
                Permission::of_number,
                filter.permission_type,
                "a permission",
            )?,
        })
    }
}

/// Selects this ACL and no other.
impl From<&Acl> for DeleteAclsFilter {
    fn from(acl: &Acl) -> Self {
        Self {
            resource_type_filter: acl.resource_type.number(),
            resource_name_filter: Some(acl.name.clone()),
            pattern_type_filter: acl.pattern_type.number(),
            principal_filter: Some(acl.principal.clone()),
            host_filter: Some(acl.host.clone()),
            operation: acl.operation.number(),
            permission_type: acl.permission.number(),
        }
    }
}

impl From<DescribeAclsRequest> for DeleteAclsFilter {
    fn from(request: DescribeAclsRequest) -> Self {
        Self {
            resource_type_filter: request.resource_type_filter,
            resource_name_filter: request.resource_name_filter,
            pattern_type_filter: request.pattern_type_filter,
            principal_filter: request.principal_filter,
            host_filter: request.host_filter,
            operation: request.operation,
            permission_type: request.permission_type,
        }
    }
}
