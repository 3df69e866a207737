//! AddOffsetsToTxn: an old client's step before TxnOffsetCommit.

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::transactions;
use crate::coordinator::transaction::{self, Action, Command, Producer};
use crate::metadata::Operation;
use crate::partition::EpochRule;
use crate::protocol::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, ErrorCode};
use crate::security::{Forbidden, Resource};

const FIRST_WITH_FENCED: i16 = 2;

impl Handler for AddOffsetsToTxnRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| AddOffsetsToTxnResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        (access.require(
            Operation::Write,
            Resource::transactional_id(&self.transactional_id),
        ))
        .and_then(|_| access.require(Operation::Read, Resource::group(&self.group_id)))
        .map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let error_code = match add(self, call).await {
            Ok(_) => ErrorCode::NONE,
            Err(refusal) => error::code_of_transaction(&refusal, call.version >= FIRST_WITH_FENCED),
        };
        call.answer::<Self>(&AddOffsetsToTxnResponse {
            error_code,
            ..Default::default()
        })
    }
}

async fn add(request: AddOffsetsToTxnRequest, call: Call<'_>) -> transaction::Reply {
    let action = Action::Add {
        producer: Producer {
            id: request.producer_id,
            epoch: request.producer_epoch,
        },
        partitions: transactions::offsets_partition(call.broker, &request.group_id).await?,
        rule: EpochRule::Kept,
    };
    transactions::submit(call.broker, Command::new(request.transactional_id, action)).await
}
