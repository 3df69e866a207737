//! UnregisterBroker: removes a node that has stopped, whatever its roles.

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::controller::RemoveNode;
use crate::metadata::Operation;
use crate::protocol::{UnregisterBrokerRequest, UnregisterBrokerResponse};
use crate::security::Forbidden;

impl Handler for UnregisterBrokerRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| UnregisterBrokerResponse {
            error_code: forbidden.into(),
            error_message: Some(forbidden.to_string()),
            ..Default::default()
        };
        access.cluster(Operation::Alter).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let node = self.broker_id;
        let outcome = call.broker.node.quorum.submit(RemoveNode { node }).await;
        let outcome = outcome.unwrap_or_else(|error| Err(error.into()));
        if outcome.is_ok() {
            tracing::info!("node {node} has been removed from the cluster");
        }
        let (error_code, error_message) = error::fields(outcome);
        call.answer::<Self>(&UnregisterBrokerResponse {
            error_code,
            error_message,
            ..Default::default()
        })
    }
}
