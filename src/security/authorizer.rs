//! Decides what a caller may do, by the rules of Kafka's `StandardAuthorizer`.

use std::fmt;
use std::net::IpAddr;

use super::{Principal, audit};
use crate::config::{Authorization, Config};
use crate::metadata::{
    Acl, CLUSTER_NAME, Image, Operation, PatternType, Permission, ResourceType, USER_PREFIX,
    WILDCARD,
};

/// Kafka asks about a resource of this name to learn what holds where no ACL names one.
const ORDINARY_NAME: &str = "hardcode";

/// Who asks, and from where.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    principal: Principal,
    host: IpAddr,
}

/// What a caller asks about, by name. It need not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resource<'a> {
    pub resource_type: ResourceType,
    pub name: &'a str,
}

/// A set with the bit of each operation's number, as Kafka's answers have it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operations(pub i32);

/// The settings, with the ACLs of one image. It costs nothing to make.
#[derive(Clone, Copy)]
pub struct Authorizer<'a> {
    settings: &'a Authorization,
    image: &'a Image,
}

/// A refusal that has gone to the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its user is not allowed {operation} on this {resource_type}")]
pub struct Forbidden {
    pub operation: Operation,
    pub resource_type: ResourceType,
}

impl Caller {
    pub fn new(principal: Principal, host: IpAddr) -> Self {
        let host = host.to_canonical();
        Self { principal, host }
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }
}

/// With the user's text escaped.
impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let principal = self.principal.to_string();
        write!(
            formatter,
            "{} from {}",
            audit::Quoted(&principal),
            self.host
        )
    }
}

impl<'a> Resource<'a> {
    pub const CLUSTER: Self = Self::new(ResourceType::Cluster, CLUSTER_NAME);

    pub const fn new(resource_type: ResourceType, name: &'a str) -> Self {
        Self {
            resource_type,
            name,
        }
    }

    pub fn topic(name: &'a str) -> Self {
        Self::new(ResourceType::Topic, name)
    }

    pub fn group(id: &'a str) -> Self {
        Self::new(ResourceType::Group, id)
    }

    pub fn transactional_id(id: &'a str) -> Self {
        Self::new(ResourceType::TransactionalId, id)
    }
}

impl Operations {
    pub const ALL: Self = Self(-1);

    pub fn of(operations: &[Operation]) -> Self {
        Self(operations.iter().fold(0, |set, it| set | 1 << it.number()))
    }

    /// Those that mean something for a resource of this type.
    pub fn on(resource_type: ResourceType) -> Self {
        use Operation::*;
        Self::of(match resource_type {
            ResourceType::Topic => &[
                Read,
                Write,
                Create,
                Delete,
                Alter,
                Describe,
                DescribeConfigs,
                AlterConfigs,
            ],
            ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            ResourceType::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            ResourceType::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            ResourceType::DelegationToken => &[Describe],
            ResourceType::User => &[CreateTokens, DescribeTokens],
        })
    }

    pub fn contains(self, operation: Operation) -> bool {
        self.0 & 1 << operation.number() != 0
    }

    /// What an ACL is about. Only one that allows implies further operations.
    fn covered_by(acl: &Acl) -> Self {
        use Operation::*;
        match (acl.operation, acl.permission) {
            (All, _) => Self::ALL,
            (own @ (Read | Write | Delete | Alter), Permission::Allow) => {
                Self::of(&[own, Describe])
            }
            (AlterConfigs, Permission::Allow) => Self::of(&[AlterConfigs, DescribeConfigs]),
            (own, _) => Self::of(&[own]),
        }
    }
}

impl<'a> Authorizer<'a> {
    pub fn new(config: &'a Config, image: &'a Image) -> Self {
        let settings = &config.authorization;
        Self { settings, image }
    }

    /// All that `caller` may do to `resource`. Nothing goes to the audit log.
    pub fn permitted<'b>(self, caller: &Caller, mut resource: Resource<'b>) -> Operations
    where
        'a: 'b,
    {
        if self.is_unrestricted(caller) {
            return Operations::ALL;
        }
        loop {
            match self.by_acls(caller, resource) {
                Some(operations) => return operations,
                None if !self.settings.allows_without_acl => return Operations::default(),
                // A view or a delay topic without ACLs has those of the topic that it is linked
                // to. Otherwise it would open that topic to everyone.
                None => match self.linked_to(resource) {
                    Some(linked) => resource = linked,
                    None => return Operations::ALL,
                },
            }
        }
    }

    pub fn allows(self, caller: &Caller, operation: Operation, resource: Resource<'_>) -> bool {
        self.permitted(caller, resource).contains(operation)
    }

    /// For what a caller has asked for by name. A refusal goes to the audit log, with `request`.
    pub fn require(
        self,
        caller: &Caller,
        operation: Operation,
        resource: Resource<'_>,
        request: &dyn fmt::Display,
    ) -> Result<(), Forbidden> {
        if self.allows(caller, operation, resource) {
            return Ok(());
        }
        audit::refusal(caller, operation, resource, request);
        Err(Forbidden {
            operation,
            resource_type: resource.resource_type,
        })
    }

    /// For what only the cluster's own nodes may send.
    pub fn require_node(
        self,
        caller: &Caller,
        request: &dyn fmt::Display,
    ) -> Result<(), Forbidden> {
        self.require(caller, Operation::ClusterAction, Resource::CLUSTER, request)
    }

    /// Whether there is any name at all for which `caller` is allowed `operation`. The operations
    /// that imply it do not count.
    pub fn allows_some(
        self,
        caller: &Caller,
        operation: Operation,
        resource_type: ResourceType,
    ) -> bool {
        if self.allows(
            caller,
            operation,
            Resource::new(resource_type, ORDINARY_NAME),
        ) {
            return true;
        }
        let (acls, user) = (self.image.acls(), caller.principal.name());
        let says = |acl: &Acl, permission| {
            (acl.resource_type, acl.permission) == (resource_type, permission)
                && [operation, Operation::All].contains(&acl.operation)
                && acl.covers_host(caller.host)
        };
        let is_overruled = |allowing: &Acl| {
            let (name, is_prefix) = (
                &allowing.name,
                allowing.pattern_type == PatternType::Prefixed,
            );
            let covers_all = |acl: &Acl| match acl.pattern_type {
                PatternType::Literal => acl.name == WILDCARD || !is_prefix,
                PatternType::Prefixed => is_prefix || name != WILDCARD,
            };
            (acls
                .on(resource_type, name)
                .flat_map(|it| it.for_user(user)))
            .any(|acl| says(acl, Permission::Deny) && covers_all(acl))
        };
        let own = [user, WILDCARD].map(|name| acls.of_principal(&[USER_PREFIX, name].concat()));
        (own.into_iter().flatten()).any(|acl| says(acl, Permission::Allow) && !is_overruled(acl))
    }

    fn is_unrestricted(self, caller: &Caller) -> bool {
        !self.settings.is_enabled || self.settings.super_users.contains(caller.principal.name())
    }

    /// `None` if no ACL applies to `resource`, whoever it is for.
    fn by_acls(self, caller: &Caller, resource: Resource<'_>) -> Option<Operations> {
        let (mut allowed, mut denied, mut has_acls) = (0, 0, false);
        for acls in self.image.acls().on(resource.resource_type, resource.name) {
            has_acls = true;
            let own = acls.for_user(caller.principal.name());
            for acl in own.filter(|acl| acl.covers_host(caller.host)) {
                match acl.permission {
                    Permission::Allow => allowed |= Operations::covered_by(acl).0,
                    Permission::Deny => denied |= Operations::covered_by(acl).0,
                }
            }
        }
        has_acls.then_some(Operations(allowed & !denied))
    }

    /// The source of a view, or the target of a delay topic. Such links form no loop.
    fn linked_to(self, resource: Resource<'_>) -> Option<Resource<'a>> {
        let is_topic = resource.resource_type == ResourceType::Topic;
        let topic = is_topic.then(|| self.image.topic_by_name(resource.name))??;
        topic.link().map(Resource::topic)
    }
}
