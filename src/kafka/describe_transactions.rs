//! DescribeTransactions: an id that is named twice is answered once.

use std::collections::BTreeSet;

use super::{Access, Call, Each, Handler, Reply, error};
use crate::broker::transactions;
use crate::coordinator::transaction::State;
use crate::metadata::{Operation, ResourceType};
use crate::protocol::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, DescribedTransaction,
    DescribedTransactionTopic, ErrorCode,
};
use crate::runtime;
use crate::security::Resource;

impl Handler for DescribeTransactionsRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        Ok(access.each(Operation::Describe, ResourceType::TransactionalId))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let (mut response, mut seen) = (DescribeTransactionsResponse::default(), BTreeSet::new());
        for id in &self.transactional_ids {
            if seen.insert(id) {
                let described = match find(id, &permit, call).await {
                    Ok(state) => describe(&state, call),
                    Err(error_code) => DescribedTransaction {
                        error_code,
                        ..Default::default()
                    },
                };
                response.transaction_states.push(DescribedTransaction {
                    transactional_id: id.clone(),
                    ..described
                });
            }
            runtime::yield_if_needed().await;
        }
        call.answer::<Self>(&response)
    }
}

async fn find(id: &str, permit: &Each, call: Call<'_>) -> Result<State, ErrorCode> {
    permit.require(id, call)?;
    if id.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    match transactions::describe(call.broker, id.to_owned()).await {
        Ok(state) => state.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND),
        Err(error) => Err(error::code_of_coordinator(&error)),
    }
}

fn describe(state: &State, call: Call<'_>) -> DescribedTransaction {
    let is_shown = |it: &DescribedTransactionTopic| {
        call.access()
            .allows(Operation::Describe, Resource::topic(&it.topic))
    };
    let topic = |(topic, partitions)| DescribedTransactionTopic { topic, partitions };
    DescribedTransaction {
        transaction_state: state.phase.name().into(),
        transaction_timeout_ms: state.timeout_ms,
        transaction_start_time_ms: state.started_at,
        producer_id: state.producer.id,
        producer_epoch: state.producer.epoch,
        topics: state
            .partitions
            .by_topic()
            .map(topic)
            .filter(is_shown)
            .collect(),
        ..Default::default()
    }
}
