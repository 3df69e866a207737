//! One ACL, and the filters that select ACLs. The numbers and the names are Kafka's.

use std::fmt;
use std::net::IpAddr;

use crate::config::ACL_TEXT_BYTES_MAX;
use crate::protocol::{choice, message};

/// Any name, user or host.
pub const WILDCARD: &str = "*";
/// The only resource of the type `Cluster`.
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// The only kind of principal that a connection can have.
pub const USER_PREFIX: &str = "User:";

/// Declares enums whose variants have a number on the wire and on disk, and are shown by name.
macro_rules! numbered {
    ($($(#[$attribute:meta])* $name:ident { $($number:literal => $variant:ident,)* })*) => {$(
        choice! {
            $(#[$attribute])*
            #[derive(Copy, Eq, PartialOrd, Ord, Hash)]
            pub enum $name {
                $($number => $variant,)*
            }
        }

        impl $name {
            pub const VALUES: &[Self] = &[$(Self::$variant,)*];

            pub const fn number(self) -> i8 {
                match self {
                    $(Self::$variant => $number,)*
                }
            }

            pub fn of_number(number: i8) -> Option<Self> {
                Self::VALUES.iter().copied().find(|it| it.number() == number)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, formatter)
            }
        }
    )*};
}

numbered! {
    /// ACLs for the last two are kept and listed, but no request here is about them.
    ResourceType {
        2 => Topic,
        3 => Group,
        4 => Cluster,
        5 => TransactionalId,
        6 => DelegationToken,
        7 => User,
    }

    PatternType {
        3 => Literal,
        4 => Prefixed,
    }

    Operation {
        2 => All,
        3 => Read,
        4 => Write,
        5 => Create,
        6 => Delete,
        7 => Alter,
        8 => Describe,
        9 => ClusterAction,
        10 => DescribeConfigs,
        11 => AlterConfigs,
        12 => IdempotentWrite,
        13 => CreateTokens,
        14 => DescribeTokens,
        15 => TwoPhaseCommit,
    }

    Permission {
        2 => Deny,
        3 => Allow,
    }

    /// How a filter compares its name with that of an ACL. `Any` takes both types of pattern, and
    /// `Match` the ACLs that apply to a resource of that name.
    NameRule {
        1 => Any,
        2 => Match,
        3 => Literal,
        4 => Prefixed,
    }
}

message! {
    /// ACLs sort by their principals first.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Acl {
        /// With its type, as in `User:alice`.
        principal: String,
        resource_type: ResourceType = ResourceType::Topic,
        name: String,
        pattern_type: PatternType = PatternType::Literal,
        /// The wildcard, an address, or a subnet such as `10.0.0.0/8`. Other text matches nobody.
        host: String,
        operation: Operation = Operation::All,
        permission: Permission = Permission::Deny,
    }

    /// `None` and an empty list select everything.
    pub struct AclFilter {
        principal: Option<String>,
        resource_types: Vec<ResourceType>,
        name: Option<String>,
        name_rule: NameRule = NameRule::Any,
        host: Option<String>,
        operations: Vec<Operation>,
        permissions: Vec<Permission>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAcl {
    #[error("the name of the resource is empty")]
    NoName,
    #[error("the cluster's name in an ACL is always {CLUSTER_NAME}")]
    ClusterName,
    #[error("a principal has a type and a name, as in {USER_PREFIX}alice")]
    Principal,
    #[error("the host is empty; {WILDCARD} stands for every host")]
    NoHost,
    #[error("a host with a slash is a subnet, as in 10.0.0.0/8 or fd00::/8")]
    Subnet,
    #[error("the name, the principal and the host may have {ACL_TEXT_BYTES_MAX} bytes together")]
    TooLong,
}

impl Acl {
    pub fn check(&self) -> Result<(), InvalidAcl> {
        Err(match self.resource_type {
            ResourceType::Cluster if self.name != CLUSTER_NAME => InvalidAcl::ClusterName,
            _ if self.name.is_empty() => InvalidAcl::NoName,
            _ if !self.principal.contains(':') => InvalidAcl::Principal,
            _ if self.host.is_empty() => InvalidAcl::NoHost,
            _ if self.host.contains('/') && subnet(&self.host).is_none() => InvalidAcl::Subnet,
            _ if self.text_bytes() > ACL_TEXT_BYTES_MAX => InvalidAcl::TooLong,
            _ => return Ok(()),
        })
    }

    pub fn text_bytes(&self) -> usize {
        self.principal.len() + self.name.len() + self.host.len()
    }

    /// `address` is in its canonical form: never IPv4 within IPv6.
    pub fn covers_host(&self, address: IpAddr) -> bool {
        self.host == WILDCARD
            || match (subnet(&self.host), address) {
                (Some((IpAddr::V4(network), bits)), IpAddr::V4(address)) => {
                    (network.to_bits() ^ address.to_bits()).leading_zeros() >= bits
                }
                (Some((IpAddr::V6(network), bits)), IpAddr::V6(address)) => {
                    (network.to_bits() ^ address.to_bits()).leading_zeros() >= bits
                }
                _ => false,
            }
    }

    pub fn covers_name(&self, name: &str) -> bool {
        match self.pattern_type {
            PatternType::Literal => self.name == name || self.name == WILDCARD,
            PatternType::Prefixed => name.starts_with(&self.name),
        }
    }
}

/// An address, and how many of its first bits count.
fn subnet(host: &str) -> Option<(IpAddr, u32)> {
    let width = |address: IpAddr| if address.is_ipv4() { 32 } else { 128 };
    let Some((address, bits)) = host.split_once('/') else {
        let address = host.parse::<IpAddr>().ok()?.to_canonical();
        return Some((address, width(address)));
    };
    let (address, bits): (IpAddr, u32) = (address.parse().ok()?, bits.parse().ok()?);
    // No client has an IPv4 address within IPv6, so such a subnet would deny nobody.
    (bits <= width(address) && address == address.to_canonical()).then_some((address, bits))
}

/// On one line, with the users' text escaped.
impl fmt::Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} {:?} from {:?} {} on {} {} {:?}",
            self.permission,
            self.principal,
            self.host,
            self.operation,
            self.pattern_type,
            self.resource_type,
            self.name
        )
    }
}

impl AclFilter {
    pub fn selects(&self, acl: &Acl) -> bool {
        fn admits<T: PartialEq>(wanted: &[T], value: &T) -> bool {
            wanted.is_empty() || wanted.contains(value)
        }
        let has_name = || admits(self.name.as_slice(), &acl.name);
        let has_pattern = match self.name_rule {
            NameRule::Any => has_name(),
            NameRule::Match => self.name.as_ref().is_none_or(|name| acl.covers_name(name)),
            NameRule::Literal => acl.pattern_type == PatternType::Literal && has_name(),
            NameRule::Prefixed => acl.pattern_type == PatternType::Prefixed && has_name(),
        };
        has_pattern
            && admits(&self.resource_types, &acl.resource_type)
            && admits(self.principal.as_slice(), &acl.principal)
            && admits(self.host.as_slice(), &acl.host)
            && admits(&self.operations, &acl.operation)
            && admits(&self.permissions, &acl.permission)
    }
}
