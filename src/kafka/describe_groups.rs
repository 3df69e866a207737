//! DescribeGroups: classic groups. Each is answered once, so that a small request cannot ask for a
//! huge answer.

use super::{Access, Call, Handler, Reply, Sifted, error};
use crate::broker::groups;
use crate::coordinator::group::{Description, GroupError, MemberDescription};
use crate::metadata::Operation;
use crate::protocol::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup, DescribedGroupMember,
};
use crate::security::Resource;

const FIRST_WITH_GROUP_ID_NOT_FOUND: i16 = 6;

impl Handler for DescribeGroupsRequest {
    type Permit = Sifted<DescribedGroup>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.groups, |id| {
            let outcome = access.require(Operation::Describe, Resource::group(id));
            outcome.map_err(|forbidden| DescribedGroup {
                group_id: id.clone(),
                error_code: forbidden.into(),
                ..Default::default()
            })
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let find = async |id| groups::describe_classic(call.broker, id).await;
        let found = groups::for_each(self.groups, find).await;
        let answer = |(group_id, found): (String, Result<Description, GroupError>)| {
            let mut group = found.map_or_else(|error| refuse(&error, call.version), describe);
            if self.include_authorized_operations && !group.error_code.is_error() {
                group.authorized_operations = call.access().operations(Resource::group(&group_id));
            }
            DescribedGroup { group_id, ..group }
        };
        call.answer::<Self>(&DescribeGroupsResponse {
            groups: found.into_iter().map(answer).chain(refusals).collect(),
            ..Default::default()
        })
    }
}

fn describe(group: Description) -> DescribedGroup {
    let describe = |member: MemberDescription| DescribedGroupMember {
        member_id: member.identity.member_id,
        group_instance_id: member.identity.instance_id,
        client_id: member.client_id,
        client_host: member.client_host,
        member_metadata: member.metadata,
        member_assignment: member.assignment,
    };
    DescribedGroup {
        group_state: group.state.into(),
        protocol_type: group.protocol_type,
        protocol_data: group.protocol,
        members: group.members.into_iter().map(describe).collect(),
        ..Default::default()
    }
}

fn refuse(error: &GroupError, version: i16) -> DescribedGroup {
    let mut group = DescribedGroup::default();
    let is_unknown = *error == GroupError::UnknownGroup;
    if is_unknown {
        group.group_state = "Dead".into();
    }
    if !is_unknown || version >= FIRST_WITH_GROUP_ID_NOT_FOUND {
        group.error_code = error::code_of_group(error);
        group.error_message = Some(error.to_string());
    }
    group
}
