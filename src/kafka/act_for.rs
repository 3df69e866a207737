//! ActFor: another broker hands the connection over to a user of its HTTP API.

use super::{Access, Call, Handler, Reply, Whole};
use crate::client::{ActForRequest, ActForResponse};
use crate::metadata::Operation;
use crate::protocol::ErrorCode;
use crate::security::{Forbidden, Principal};

impl Handler for ActForRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| ActForResponse {
            error_code: forbidden.into(),
        };
        access.cluster(Operation::ClusterAction).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let error_code = match self.host.parse() {
            Ok(host) if !call.session.is_borrowed.replace(true) => {
                call.session.principal.replace(Principal::user(&self.user));
                call.session.peer.set(host);
                call.session.rights.forget();
                ErrorCode::NONE
            }
            _ => ErrorCode::INVALID_REQUEST,
        };
        call.answer::<Self>(&ActForResponse { error_code })
    }
}
