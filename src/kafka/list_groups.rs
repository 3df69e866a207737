//! ListGroups: this broker's groups, of every kind.

use super::{Access, Call, Each, Handler, Reply, cost, error};
use crate::broker::groups;
use crate::coordinator::group::{Filter, Summary};
use crate::metadata::{Operation, ResourceType};
use crate::protocol::{ListGroupsRequest, ListGroupsResponse, ListedGroup};
use crate::runtime;

impl Handler for ListGroupsRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        let permit = access.each(Operation::Describe, ResourceType::Group);
        Ok(permit.unless_on_cluster(Operation::Describe, access))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let (states, kinds) = (self.states_filter.iter(), self.types_filter.iter());
        let filter = Filter {
            states: states.map(|state| state.trim().to_lowercase()).collect(),
            kinds: kinds.map(|kind| kind.to_lowercase()).collect(),
        };
        let state_bytes = call.broker.node.group_memory.used_bytes();
        let _memory = cost::reserve_listing_of_state(state_bytes, call);
        let listed = groups::list(call.broker, filter).await;
        let describe = |group: Summary| ListedGroup {
            group_id: group.id,
            protocol_type: group.protocol_type,
            group_state: group.state.into(),
            group_type: group.kind.into(),
        };
        let mut response = ListGroupsResponse {
            error_code: error::code_of_outcome(&listed),
            ..Default::default()
        };
        for group in listed.into_iter().flatten() {
            response
                .groups
                .extend(permit.shows(&group.id, call).then(|| describe(group)));
            runtime::yield_if_needed().await;
        }
        call.answer::<Self>(&response)
    }
}
