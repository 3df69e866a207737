//! EndTxn: answered once the outcome is synced. The markers follow.

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::transactions;
use crate::coordinator::transaction::{Action, Command, Producer};
use crate::metadata::Operation;
use crate::partition::EpochRule;
use crate::protocol::{EndTxnRequest, EndTxnResponse};
use crate::record::Marker;
use crate::security::{Forbidden, Resource};

const FIRST_WITH_FENCED: i16 = 2;
const FIRST_THAT_BUMPS: i16 = 5;

impl Handler for EndTxnRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| EndTxnResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        access
            .require(
                Operation::Write,
                Resource::transactional_id(&self.transactional_id),
            )
            .map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let action = Action::End {
            producer: Producer {
                id: self.producer_id,
                epoch: self.producer_epoch,
            },
            marker: match self.committed {
                true => Marker::Commit,
                false => Marker::Abort,
            },
            rule: match call.version {
                FIRST_THAT_BUMPS.. => EpochRule::Bumped,
                _ => EpochRule::Kept,
            },
        };
        let command = Command::new(self.transactional_id, action);
        call.answer::<Self>(&match transactions::submit(call.broker, command).await {
            Ok(answer) => EndTxnResponse {
                producer_id: answer.producer.id,
                producer_epoch: answer.producer.epoch,
                ..Default::default()
            },
            Err(refusal) => EndTxnResponse {
                error_code: error::code_of_transaction(&refusal, call.version >= FIRST_WITH_FENCED),
                ..Default::default()
            },
        })
    }
}
