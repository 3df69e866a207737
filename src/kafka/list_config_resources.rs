//! ListConfigResources: every topic and broker, and the groups that have been given settings.

use super::{Access, Call, Handler, Reply, Whole};
use crate::metadata::Operation;
use crate::protocol::{
    BROKER_LOGGER_RESOURCE, BROKER_RESOURCE, CLIENT_METRICS_RESOURCE, ConfigResource, ErrorCode,
    GROUP_RESOURCE, ListConfigResourcesRequest, ListConfigResourcesResponse, TOPIC_RESOURCE,
};
use crate::security::Forbidden;

/// In the order of the answer.
const TYPES: [i8; 5] = [
    GROUP_RESOURCE,
    CLIENT_METRICS_RESOURCE,
    BROKER_LOGGER_RESOURCE,
    BROKER_RESOURCE,
    TOPIC_RESOURCE,
];

impl Handler for ListConfigResourcesRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| ListConfigResourcesResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        access.cluster(Operation::DescribeConfigs).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let mut response = ListConfigResourcesResponse::default();
        let wanted: &[i8] = match call.version {
            0 => &[CLIENT_METRICS_RESOURCE],
            _ if self.resource_types.is_empty() => &TYPES,
            _ => &self.resource_types,
        };
        if !wanted.iter().all(|kind| TYPES.contains(kind)) {
            response.error_code = ErrorCode::UNSUPPORTED_VERSION;
            return call.answer::<Self>(&response);
        }
        let topics = call.broker.topics();
        let image = topics.image();
        for resource_type in TYPES.into_iter().filter(|kind| wanted.contains(kind)) {
            let names: Vec<String> = match resource_type {
                GROUP_RESOURCE => image.settings().groups().cloned().collect(),
                TOPIC_RESOURCE => image.topics().map(|it| it.name.to_string()).collect(),
                CLIENT_METRICS_RESOURCE => Vec::new(),
                _ => image.brokers().map(|it| it.id.to_string()).collect(),
            };
            let named = |resource_name| ConfigResource {
                resource_name,
                resource_type,
            };
            response
                .config_resources
                .extend(names.into_iter().map(named));
        }
        call.answer::<Self>(&response)
    }
}
