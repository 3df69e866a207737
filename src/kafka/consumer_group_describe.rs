//! ConsumerGroupDescribe: groups of the consumer protocol. Each is answered once, so that a small
//! request cannot ask for a huge answer.

use super::{Access, Call, Handler, Reply, Sifted, error};
use crate::broker::groups;
use crate::coordinator::group::{GroupError, consumer};
use crate::metadata::Operation;
use crate::protocol::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedConsumerGroup,
};
use crate::security::{Forbidden, Resource};

impl Handler for ConsumerGroupDescribeRequest {
    type Permit = Sifted<DescribedConsumerGroup>;

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok(access.sift(&mut self.group_ids, |id| {
            let outcome = access.require(Operation::Describe, Resource::group(id));
            outcome.map_err(|forbidden| DescribedConsumerGroup {
                group_id: id.clone(),
                error_code: forbidden.into(),
                ..Default::default()
            })
        }))
    }

    async fn serve(self, refusals: Self::Permit, call: Call<'_>) -> Reply {
        let find = async |id| groups::inspect(call.broker, id, consumer::describe).await;
        let found = groups::for_each(self.group_ids, find).await;
        let answer = |(group_id, found): (String, Result<DescribedConsumerGroup, GroupError>)| {
            let mut group = found.unwrap_or_else(|error| DescribedConsumerGroup {
                error_code: error::code_of_group(&error),
                error_message: (error != GroupError::InvalidGroupId).then(|| error.to_string()),
                group_id,
                ..Default::default()
            });
            if let Err(forbidden) = require_topics(&group, call.access()) {
                group = DescribedConsumerGroup {
                    error_code: forbidden.into(),
                    error_message: Some("the group has a topic that may not be described".into()),
                    group_id: group.group_id,
                    ..Default::default()
                };
            }
            if self.include_authorized_operations && !group.error_code.is_error() {
                group.authorized_operations =
                    call.access().operations(Resource::group(&group.group_id));
            }
            group
        };
        call.answer::<Self>(&ConsumerGroupDescribeResponse {
            groups: found.into_iter().map(answer).chain(refusals).collect(),
            ..Default::default()
        })
    }
}

fn require_topics(group: &DescribedConsumerGroup, access: Access<'_>) -> Result<(), Forbidden> {
    let assignments = (group.members.iter()).flat_map(|it| [&it.assignment, &it.target_assignment]);
    let mut topics = assignments.flat_map(|it| &it.topic_partitions);
    topics.try_for_each(|it| {
        access
            .require(Operation::Describe, Resource::topic(&it.topic_name))
            .map(drop)
    })
}
