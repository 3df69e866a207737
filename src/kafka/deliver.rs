//! Deliver: due records from a delay partition on another broker; answered once they are committed.

use super::{Access, Call, Handler, Reply, Whole};
use crate::broker;
use crate::delay::{DeliverRequest, DeliverResponse};
use crate::metadata::Operation;
use crate::security::Forbidden;

impl Handler for DeliverRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| DeliverResponse {
            obstacles: vec![forbidden.to_string(); self.deliveries.len()],
        };
        access.cluster(Operation::ClusterAction).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let _memory = call.broker.memory.requests.charge(call.allocated_bytes);
        let results = broker::accept_deliveries(call.broker, self.deliveries).await;
        let obstacle = |result: Result<_, _>| result.err().as_ref().map(ToString::to_string);
        let obstacles = results.into_iter().map(obstacle);
        call.answer::<Self>(&DeliverResponse {
            obstacles: obstacles.map(Option::unwrap_or_default).collect(),
        })
    }
}
