//! FindCoordinator: the leader of the key's partition of an internal topic, which this may create.

use super::{Access, Call, Each, Handler, Reply, metadata};
use crate::broker;
use crate::coordinator::group::Groups;
use crate::coordinator::transaction::Transactions;
use crate::metadata::{Operation, ResourceType};
use crate::protocol::{
    ErrorCode, FindCoordinatorRequest, FindCoordinatorResponse, FoundCoordinator,
};
use crate::types::NodeId;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const FIRST_WITH_MANY_KEYS: i16 = 4;

impl Handler for FindCoordinatorRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        let resource_type = match self.key_type {
            TRANSACTION => ResourceType::TransactionalId,
            _ => ResourceType::Group,
        };
        Ok(access.each(Operation::Describe, resource_type))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        if call.version >= FIRST_WITH_MANY_KEYS {
            return call.answer::<Self>(&FindCoordinatorResponse {
                coordinators: find(self.key_type, self.coordinator_keys, &permit, call).await,
                ..Default::default()
            });
        }
        let found = find(self.key_type, vec![self.key], &permit, call)
            .await
            .remove(0);
        call.answer::<Self>(&FindCoordinatorResponse {
            error_code: found.error_code,
            error_message: found.error_message,
            node_id: found.node_id,
            host: found.host,
            port: found.port,
            ..Default::default()
        })
    }
}

/// A request in which every key is refused creates no topic.
async fn find(
    key_type: i8,
    mut keys: Vec<String>,
    permit: &Each,
    call: Call<'_>,
) -> Vec<FoundCoordinator> {
    let check =
        |key: &String| (permit.require(key, call)).map_err(|it| failed(key.clone(), it.into()));
    let refusals = call.access().sift(&mut keys, check);
    let mut found = locate(key_type, keys, call).await;
    found.extend(refusals);
    found
}

async fn locate(key_type: i8, keys: Vec<String>, call: Call<'_>) -> Vec<FoundCoordinator> {
    let leaders = match key_type {
        GROUP => broker::find_coordinators::<Groups>(call.broker, &keys).await,
        TRANSACTION => broker::find_coordinators::<Transactions>(call.broker, &keys).await,
        _ => {
            let refuse = |key| FoundCoordinator {
                error_message: Some("this broker has no share groups".into()),
                ..failed(key, ErrorCode::INVALID_REQUEST)
            };
            return keys.into_iter().map(refuse).collect();
        }
    };
    let brokers = metadata::brokers(call.broker.topics().image(), &call.session.listener);
    let answer = |(key, leader)| match brokers.iter().find(|it| it.node_id == leader) {
        Some(broker) => FoundCoordinator {
            key,
            node_id: broker.node_id,
            host: broker.host.clone(),
            port: broker.port,
            error_message: None,
            ..Default::default()
        },
        None => failed(key, ErrorCode::COORDINATOR_NOT_AVAILABLE),
    };
    keys.into_iter().zip(leaders).map(answer).collect()
}

fn failed(key: String, error_code: ErrorCode) -> FoundCoordinator {
    FoundCoordinator {
        key,
        node_id: NodeId::NONE,
        port: -1,
        error_code,
        error_message: None,
        ..Default::default()
    }
}
