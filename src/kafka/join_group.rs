//! JoinGroup: waits, if need be, until the group's other members have joined too.

use std::collections::HashSet;

use bytes::Bytes;

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::groups;
use crate::coordinator::group::GroupError;
use crate::coordinator::group::classic::{Identity, Join, Joined, JoinedMember, Protocol};
use crate::metadata::Operation;
use crate::protocol::{JoinGroupMember, JoinGroupProtocol, JoinGroupRequest, JoinGroupResponse};
use crate::security::{Forbidden, Resource};

const FIRST_WITH_REBALANCE_TIMEOUT: i16 = 1;
const FIRST_WITH_MEMBER_ID_REQUIRED: i16 = 4;
const FIRST_WITH_SKIP_ASSIGNMENT: i16 = 9;

impl Handler for JoinGroupRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| JoinGroupResponse {
            error_code: forbidden.into(),
            protocol_name: None,
            ..Default::default()
        };
        access
            .require(Operation::Read, Resource::group(&self.group_id))
            .map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let join = Join {
            identity: Identity {
                member_id: self.member_id.clone(),
                instance_id: self.group_instance_id,
            },
            client_id: call.client_id.into(),
            client_host: call.client_host(),
            session_timeout_ms: self.session_timeout_ms,
            rebalance_timeout_ms: match call.version {
                FIRST_WITH_REBALANCE_TIMEOUT.. => self.rebalance_timeout_ms,
                _ => self.session_timeout_ms,
            },
            protocol_type: self.protocol_type,
            protocols: distinct(self.protocols),
            can_be_invited: call.version >= FIRST_WITH_MEMBER_ID_REQUIRED,
            can_skip_assignment: call.version >= FIRST_WITH_SKIP_ASSIGNMENT,
        };
        let joining = groups::join(call.broker, self.group_id, join);
        call.answer::<Self>(&match call.unless_ending(joining).await {
            Ok(joined) => accept(joined),
            Err(error) => refuse(error, self.member_id),
        })
    }
}

/// The metadata is copied, so that a member does not keep the buffer of its request alive.
fn distinct(protocols: Vec<JoinGroupProtocol>) -> Vec<Protocol> {
    let mut seen = HashSet::new();
    let protocols = protocols.iter().filter(|it| seen.insert(&it.name));
    let copy = |protocol: &JoinGroupProtocol| Protocol {
        name: protocol.name.clone(),
        metadata: Bytes::copy_from_slice(&protocol.metadata),
    };
    protocols.map(copy).collect()
}

fn accept(joined: Joined) -> JoinGroupResponse {
    let describe = |member: JoinedMember| JoinGroupMember {
        member_id: member.identity.member_id,
        group_instance_id: member.identity.instance_id,
        metadata: member.metadata,
    };
    JoinGroupResponse {
        generation_id: joined.generation,
        protocol_type: Some(joined.protocol_type),
        protocol_name: Some(joined.protocol),
        leader: joined.leader,
        skip_assignment: joined.skip_assignment,
        member_id: joined.member_id,
        members: joined.members.into_iter().map(describe).collect(),
        ..Default::default()
    }
}

fn refuse(error: GroupError, member_id: String) -> JoinGroupResponse {
    JoinGroupResponse {
        error_code: error::code_of_group(&error),
        protocol_name: None,
        member_id: match error {
            GroupError::MemberIdRequired(given) => given,
            GroupError::GroupFull | GroupError::RemovedMember => String::new(),
            _ => member_id,
        },
        ..Default::default()
    }
}
