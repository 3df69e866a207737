//! ListTransactions: the ids that pass every filter, in order.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Access, Call, Each, Handler, Reply, cost, error};
use crate::broker::transactions;
use crate::coordinator::group::consumer::compile_pattern;
use crate::coordinator::transaction::{Listed, Phase};
use crate::metadata::{Operation, ResourceType};
use crate::protocol::{
    ErrorCode, ListTransactionsRequest, ListTransactionsResponse, ListedTransaction,
};
use crate::runtime::{self, time};

impl Handler for ListTransactionsRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        Ok(access.each(Operation::Describe, ResourceType::TransactionalId))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let response = list(self, &permit, call).await;
        call.answer::<Self>(
            &response.unwrap_or_else(|error_code| ListTransactionsResponse {
                error_code,
                ..Default::default()
            }),
        )
    }
}

async fn list(
    request: ListTransactionsRequest,
    permit: &Each,
    call: Call<'_>,
) -> Result<ListTransactionsResponse, ErrorCode> {
    let pattern = request.transactional_id_pattern.filter(|it| !it.is_empty());
    let pattern = pattern.map(|pattern| compile_pattern(&pattern)).transpose();
    let pattern = pattern.or(Err(ErrorCode::INVALID_REGULAR_EXPRESSION))?;
    let phases = BTreeSet::from_iter(request.state_filters);
    let unknown = phases
        .iter()
        .filter(|name| !Phase::NAMES.contains(&name.as_str()));
    let unknown_state_filters = unknown.cloned().collect();
    let producers = BTreeSet::from_iter(request.producer_id_filters);
    let (now, age_ms) = (time::wall_clock(), request.duration_filter);
    let wanted = Arc::new(move |listed: &Listed| {
        (phases.is_empty() || phases.contains(listed.phase.name()))
            && (producers.is_empty() || producers.contains(&listed.producer_id))
            && (age_ms < 0 || now.0.saturating_sub(listed.started_at.0) > age_ms)
            && (pattern.as_ref()).is_none_or(|pattern| pattern.is_match(listed.id.as_bytes()))
    });
    let state_bytes = call.broker.node.transaction_memory.used_bytes();
    let _memory = cost::reserve_listing_of_state(state_bytes, call);
    let found = transactions::list(call.broker, move |listed| wanted(listed)).await;
    let mut found = found.map_err(|error| error::code_of_coordinator(&error))?;
    found.sort_unstable_by(|one, other| one.id.cmp(&other.id));
    let show = |listed: Listed| ListedTransaction {
        transactional_id: listed.id,
        producer_id: listed.producer_id,
        transaction_state: listed.phase.name().into(),
    };
    let mut transaction_states = Vec::new();
    for listed in found {
        transaction_states.extend(permit.shows(&listed.id, call).then(|| show(listed)));
        runtime::yield_if_needed().await;
    }
    Ok(ListTransactionsResponse {
        unknown_state_filters,
        transaction_states,
        ..Default::default()
    })
}
