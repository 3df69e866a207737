//! LeaveGroup: removes members, at their own wish or an operator's.

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::groups;
use crate::coordinator::group::GroupError;
use crate::coordinator::group::classic::Identity;
use crate::metadata::Operation;
use crate::protocol::{
    LeaveGroupMember, LeaveGroupMemberResponse, LeaveGroupRequest, LeaveGroupResponse,
};
use crate::security::{Forbidden, Resource};

const FIRST_WITH_MANY_MEMBERS: i16 = 3;

impl Handler for LeaveGroupRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| LeaveGroupResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        access
            .require(Operation::Read, Resource::group(&self.group_id))
            .map_err(refuse)
    }

    async fn serve(mut self, _: Whole, call: Call<'_>) -> Reply {
        if call.version < FIRST_WITH_MANY_MEMBERS {
            self.members.push(LeaveGroupMember {
                member_id: self.member_id,
                ..Default::default()
            });
        }
        let identify = |member: &LeaveGroupMember| Identity {
            member_id: member.member_id.clone(),
            instance_id: member.group_instance_id.clone(),
        };
        let leaving = self.members.iter().map(identify).collect();
        let left = match groups::leave(call.broker, self.group_id, leaving).await {
            // Of a group that does not exist, each member is unknown.
            Err(error @ GroupError::UnknownMember) => Ok(vec![Err(error); self.members.len()]),
            left => left,
        };
        let mut error_code = error::code_of_outcome(&left);
        let answer = |(member, outcome): (LeaveGroupMember, _)| LeaveGroupMemberResponse {
            member_id: member.member_id,
            group_instance_id: member.group_instance_id,
            error_code: error::code_of_outcome(&outcome),
        };
        let outcomes = self.members.into_iter().zip(left.unwrap_or_default());
        let members = Vec::from_iter(outcomes.map(answer));
        if let (..FIRST_WITH_MANY_MEMBERS, [only]) = (call.version, &*members) {
            error_code = only.error_code;
        }
        call.answer::<Self>(&LeaveGroupResponse {
            error_code,
            members,
            ..Default::default()
        })
    }
}
