//! FindCoordinator: this broker, for every group.
//!
//! A single node leads every partition of the offsets topic, so the answer need not wait for that
//! topic to exist.

use super::{Call, Handler, Reply, metadata};
use crate::protocol::{
    ErrorCode, FindCoordinatorRequest, FindCoordinatorResponse, FoundCoordinator,
};
use crate::types::NodeId;

const GROUP: i8 = 0;

impl Handler for FindCoordinatorRequest {
    async fn serve(self, call: Call<'_>) -> Reply {
        let brokers = metadata::brokers(call.broker.topics().image(), &call.session.listener);
        let this = brokers
            .into_iter()
            .find(|broker| broker.node_id == call.broker.config().node_id);
        let this = this.expect("a broker registers its listeners before it serves them");
        let found = match self.key_type {
            GROUP => FoundCoordinator {
                node_id: this.node_id,
                host: this.host,
                port: this.port,
                error_message: None,
                ..Default::default()
            },
            _ => FoundCoordinator {
                node_id: NodeId::NONE,
                port: -1,
                error_code: ErrorCode::INVALID_REQUEST,
                error_message: Some("this broker has no transactions or share groups yet".into()),
                ..Default::default()
            },
        };
        let for_key = |key| FoundCoordinator {
            key,
            ..found.clone()
        };
        call.answer::<Self>(&FindCoordinatorResponse {
            coordinators: self.coordinator_keys.into_iter().map(for_key).collect(),
            error_code: found.error_code,
            error_message: found.error_message,
            node_id: found.node_id,
            host: found.host,
            port: found.port,
            ..Default::default()
        })
    }
}
