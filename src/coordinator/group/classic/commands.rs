//! What a member of a classic group asks, and what it is told.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::coordinator::Responder;
use crate::coordinator::group::GroupError;

pub type JoinResponder = Responder<Result<Joined, GroupError>>;
pub type SyncResponder = Responder<Result<Synced, GroupError>>;

/// Who a request claims to come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    /// Empty from a client that has not been given one.
    pub member_id: String,
    /// Names a static member across its restarts.
    pub instance_id: Option<String>,
}

/// A way of assigning that a member supports, with what the leader needs to know of the member.
#[derive(Clone, Debug, PartialEq)]
pub struct Protocol {
    pub name: String,
    pub metadata: Bytes,
}

impl Protocol {
    /// An estimate of their memory.
    pub fn size_bytes(all: &[Self]) -> usize {
        (all.iter()
            .map(|it| 128 + 2 * it.name.len() + it.metadata.len()))
        .sum()
    }
}

#[derive(Clone, Debug)]
pub struct Join {
    pub identity: Identity,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: String,
    /// The favourite first, and no name twice.
    pub protocols: Vec<Protocol>,
    /// Whether the client understands [`GroupError::MemberIdRequired`].
    pub can_be_invited: bool,
    /// Whether the client understands [`Joined::skip_assignment`].
    pub can_skip_assignment: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Joined {
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: String,
    pub member_id: String,
    /// Empty for all but the leader.
    pub members: Vec<JoinedMember>,
    /// The leader has returned to a group that has its assignment.
    pub skip_assignment: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JoinedMember {
    pub identity: Identity,
    pub metadata: Bytes,
}

#[derive(Clone, Debug, Default)]
pub struct Sync {
    pub identity: Identity,
    pub generation: i32,
    pub protocol_type: Option<String>,
    pub protocol: Option<String>,
    /// By member id. Only the leader's count.
    pub assignments: BTreeMap<String, Bytes>,
}

impl Sync {
    /// Whether it names another protocol type or protocol than the group's. With `None`, the group
    /// has not chosen a protocol.
    pub fn contradicts(&self, protocol_type: &str, protocol: Option<&str>) -> bool {
        let differs = |named: &Option<String>, own| named.as_deref().is_some_and(|it| it != own);
        differs(&self.protocol_type, protocol_type)
            || protocol.is_some_and(|own| differs(&self.protocol, own))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Synced {
    pub protocol_type: String,
    pub protocol: String,
    pub assignment: Bytes,
}
