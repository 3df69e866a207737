//! Heartbeat: renews the session of a member of a classic group.

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::groups;
use crate::coordinator::group::classic::Identity;
use crate::metadata::Operation;
use crate::protocol::{HeartbeatRequest, HeartbeatResponse};
use crate::security::{Forbidden, Resource};

impl Handler for HeartbeatRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| HeartbeatResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        access
            .require(Operation::Read, Resource::group(&self.group_id))
            .map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let identity = Identity {
            member_id: self.member_id,
            instance_id: self.group_instance_id,
        };
        let beat = groups::heartbeat(call.broker, self.group_id, identity, self.generation_id);
        call.answer::<Self>(&HeartbeatResponse {
            error_code: error::code_of_outcome(&beat.await),
            ..Default::default()
        })
    }
}
