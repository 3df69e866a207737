//! SyncGroup: waits until the leader's assignment is synced.

use bytes::Bytes;

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::groups;
use crate::coordinator::group::GroupError;
use crate::coordinator::group::classic::{Identity, Sync};
use crate::metadata::Operation;
use crate::protocol::{SyncGroupAssignment, SyncGroupRequest, SyncGroupResponse};
use crate::security::{Forbidden, Resource};

const FIRST_WITH_PROTOCOL: i16 = 5;

impl Handler for SyncGroupRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| SyncGroupResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        access
            .require(Operation::Read, Resource::group(&self.group_id))
            .map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        // Copied, so that a member does not keep the buffer of this request alive.
        let copy = |it: SyncGroupAssignment| (it.member_id, Bytes::copy_from_slice(&it.assignment));
        let names_protocol = self.protocol_type.is_some() && self.protocol_name.is_some();
        let sync = Sync {
            identity: Identity {
                member_id: self.member_id,
                instance_id: self.group_instance_id,
            },
            generation: self.generation_id,
            protocol_type: self.protocol_type,
            protocol: self.protocol_name,
            assignments: self.assignments.into_iter().map(copy).collect(),
        };
        let synced = if names_protocol || call.version < FIRST_WITH_PROTOCOL {
            let syncing = groups::sync(call.broker, self.group_id, sync);
            call.unless_ending(syncing).await
        } else {
            Err(GroupError::InconsistentProtocol)
        };
        call.answer::<Self>(&match synced {
            Ok(synced) => SyncGroupResponse {
                protocol_type: Some(synced.protocol_type),
                protocol_name: Some(synced.protocol),
                assignment: synced.assignment,
                ..Default::default()
            },
            Err(error) => SyncGroupResponse {
                error_code: error::code_of_group(&error),
                ..Default::default()
            },
        })
    }
}
