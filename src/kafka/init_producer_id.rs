//! InitProducerId: a new id, in epoch 0, for an idempotent producer, and the next epoch of its
//! transactional id for a transactional one.

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::transactions;
use crate::coordinator::transaction::{Action, Command, Producer};
use crate::metadata::{Operation, ResourceType};
use crate::protocol::{ErrorCode, InitProducerIdRequest, InitProducerIdResponse};
use crate::security::Resource;
use crate::types::{ProducerEpoch, ProducerId};

const FIRST_WITH_FENCED: i16 = 4;

impl Handler for InitProducerIdRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let outcome = match &self.transactional_id {
            Some(id) => access.require(Operation::Write, Resource::transactional_id(id)),
            None => (access.if_allowed_some(Operation::Write, ResourceType::Topic))
                .map_or_else(|| access.cluster(Operation::IdempotentWrite), Ok),
        };
        outcome.map_err(|forbidden| InitProducerIdResponse {
            error_code: forbidden.into(),
            producer_epoch: ProducerEpoch::NONE,
            ..Default::default()
        })
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let result = init(self, call).await;
        let producer = result.unwrap_or(Producer::NONE);
        call.answer::<Self>(&InitProducerIdResponse {
            error_code: result.err().unwrap_or_default(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            ..Default::default()
        })
    }
}

async fn init(request: InitProducerIdRequest, call: Call<'_>) -> Result<Producer, ErrorCode> {
    let expected = match (request.producer_id, request.producer_epoch) {
        (ProducerId::NONE, ProducerEpoch::NONE) => None,
        (ProducerId::NONE, _) | (_, ProducerEpoch::NONE) => return Err(ErrorCode::INVALID_REQUEST),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    let Some(id) = request.transactional_id else {
        let id = call.broker.new_producer_id().await;
        return (id.map(Producer::first)).or(Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    };
    let action = Action::Init {
        timeout_ms: request.transaction_timeout_ms,
        expected,
    };
    let reply = transactions::submit(call.broker, Command::new(id, action)).await;
    let knows_fenced = call.version >= FIRST_WITH_FENCED;
    (reply.map(|answer| answer.producer))
        .map_err(|refusal| error::code_of_transaction(&refusal, knows_fenced))
}
