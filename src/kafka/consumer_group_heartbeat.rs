//! ConsumerGroupHeartbeat: answered once whatever it changed in the group is synced.

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::groups;
use crate::coordinator::group::GroupError;
use crate::coordinator::group::consumer::{self, Heartbeat};
use crate::metadata::Operation;
use crate::protocol::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use crate::security::{Forbidden, Resource};

const FIRST_WITH_OWN_MEMBER_ID: i16 = 1;

impl Handler for ConsumerGroupHeartbeatRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| ConsumerGroupHeartbeatResponse {
            error_code: forbidden.into(),
            error_message: Some(forbidden.to_string()),
            ..Default::default()
        };
        let permit = access
            .require(Operation::Read, Resource::group(&self.group_id))
            .map_err(refuse)?;
        for name in self.subscribed_topic_names.iter().flatten() {
            access
                .require(Operation::Describe, Resource::topic(name))
                .map_err(refuse)?;
        }
        Ok(permit)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let refuse = |error| ConsumerGroupHeartbeatResponse {
            error_code: error::code_of_group(&error),
            error_message: Some(error.to_string()),
            ..Default::default()
        };
        call.answer::<Self>(&pass_on(self, call).await.unwrap_or_else(refuse))
    }
}

async fn pass_on(
    request: ConsumerGroupHeartbeatRequest,
    call: Call<'_>,
) -> Result<ConsumerGroupHeartbeatResponse, GroupError> {
    let group = request.group_id.clone();
    let heartbeat = Heartbeat::new(
        request,
        call.version < FIRST_WITH_OWN_MEMBER_ID,
        call.client_id.into(),
        call.client_host(),
        call.broker.config(),
    )?
    .sent_by(call.access().is_enforced().then(|| call.session.caller()));
    groups::act(call.broker, &group, move |groups, turn| {
        consumer::heartbeat(groups, turn, &heartbeat)
    })
    .await
}
