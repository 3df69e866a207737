//! DeleteGroups: answered once the deletions are synced.

use super::{Access, Call, Handler, Reply, Sifted, error};
use crate::broker::groups;
use crate::metadata::Operation;
use crate::protocol::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};
use crate::security::Resource;

impl Handler for DeleteGroupsRequest {
    type Permit = Sifted<DeletableGroupResult>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.groups_names, |id| {
            let outcome = access.require(Operation::Delete, Resource::group(id));
            outcome.map_err(|forbidden| DeletableGroupResult {
                group_id: id.clone(),
                error_code: forbidden.into(),
                error_message: None,
            })
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let delete = async |id| groups::delete(call.broker, id).await;
        let deleted = groups::for_each(self.groups_names, delete).await;
        let answer = |(group_id, outcome)| DeletableGroupResult {
            group_id,
            error_code: error::code_of_outcome(&outcome),
            error_message: None,
        };
        call.answer::<Self>(&DeleteGroupsResponse {
            results: deleted.into_iter().map(answer).chain(refusals).collect(),
            ..Default::default()
        })
    }
}
