//! InitProducerId: a new id, in epoch 0, for an idempotent producer.

use super::{Call, Handler, Reply};
use crate::protocol::{ErrorCode, InitProducerIdRequest, InitProducerIdResponse};
use crate::types::{ProducerEpoch, ProducerId};

impl Handler for InitProducerIdRequest {
    async fn serve(self, call: Call<'_>) -> Reply {
        let is_half_given =
            (self.producer_id == ProducerId::NONE) != (self.producer_epoch == ProducerEpoch::NONE);
        // There are no transactions yet; FindCoordinator tells a client so in words.
        let id = match self.transactional_id.is_some() || is_half_given {
            true => Err(ErrorCode::INVALID_REQUEST),
            false => call
                .broker
                .new_producer_id()
                .await
                .or(Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)),
        };
        call.answer::<Self>(&match id {
            Ok(producer_id) => InitProducerIdResponse {
                producer_id,
                ..Default::default()
            },
            Err(error_code) => InitProducerIdResponse {
                error_code,
                producer_epoch: ProducerEpoch::NONE,
                ..Default::default()
            },
        })
    }
}
