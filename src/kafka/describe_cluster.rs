//! DescribeCluster: the brokers, as the clients of this listener reach them.

use super::metadata;
use super::{Access, Call, Handler, Reply, Whole};
use crate::protocol::{
    BROKER_ENDPOINTS, CONTROLLER_ENDPOINTS, DescribeClusterBroker, DescribeClusterRequest,
    DescribeClusterResponse, ErrorCode,
};

impl Handler for DescribeClusterRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        Ok(access.anyone())
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let refuse = |error_code| DescribeClusterResponse {
            error_code,
            error_message: Some("this listener describes only the endpoints of brokers".into()),
            ..Default::default()
        };
        call.answer::<Self>(&match self.endpoint_type {
            BROKER_ENDPOINTS => describe(&self, call),
            CONTROLLER_ENDPOINTS => refuse(ErrorCode::MISMATCHED_ENDPOINT_TYPE),
            _ => refuse(ErrorCode::UNSUPPORTED_ENDPOINT_TYPE),
        })
    }
}

fn describe(request: &DescribeClusterRequest, call: Call<'_>) -> DescribeClusterResponse {
    let (topics, listener) = (call.broker.topics(), &call.session.listener);
    let wanted = (topics.image().brokers())
        .filter(|broker| broker.is_active() || request.include_fenced_brokers);
    let brokers = wanted.filter_map(|broker| {
        broker
            .endpoint(listener)
            .map(|endpoint| DescribeClusterBroker {
                broker_id: broker.id,
                host: endpoint.host.clone(),
                port: endpoint.port.into(),
                rack: broker.rack.clone(),
                is_fenced: !broker.is_active(),
            })
    });
    let mut response = DescribeClusterResponse {
        cluster_id: call.broker.node.cluster_id.to_string(),
        controller_id: metadata::controller(topics.image(), listener),
        brokers: brokers.collect(),
        ..Default::default()
    };
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = call.access().cluster_operations();
    }
    response
}
