//! Metadata: the brokers, and the partitions and leaders of topics.
//!
//! - v0: an empty list of topics asks for all. From v1 null asks for all, and an empty list for
//!   none.
//! - v4: the client can forbid auto-creation; older requests always allow it.
//! - v8: authorized operations can be asked for; `i32::MIN` says that they were not.
//! - v10 and v11 have room for a topic id and a null name in the request, but must not use it.
//! - v12: topics can be asked for by id. An unknown id is answered with a null name.
//! - v13: the response has an error code of its own.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{LeaderEpoch, NodeId, PartitionIndex, TopicId};

impl Request for MetadataRequest {
    const KEY: ApiKey = ApiKey::METADATA;
    const VERSIONS: RangeInclusive<i16> = 0..=13;
    const FIRST_FLEXIBLE_VERSION: i16 = 9;
    type Response = MetadataResponse;
}

message! {
    pub struct MetadataRequest {
        topics: Option<Vec<MetadataRequestTopic>> [0.., nullable 1..] = Some(Vec::new()),
        allow_auto_topic_creation: bool [4..] = true,
        include_cluster_authorized_operations: bool [8..=10],
        include_topic_authorized_operations: bool [8..],
    }

    pub struct MetadataRequestTopic {
        topic_id: TopicId [10..],
        name: Option<String> [0.., nullable 10..] = Some(String::new()),
    }

    pub struct MetadataResponse {
        throttle_time_ms: i32 [3..],
        brokers: Vec<MetadataBroker>,
        cluster_id: Option<String> [2..],
        controller_id: NodeId [1..] = NodeId::NONE,
        topics: Vec<MetadataTopic>,
        cluster_authorized_operations: i32 [8..=10] = i32::MIN,
        error_code: ErrorCode [13..],
    }

    pub struct MetadataBroker {
        node_id: NodeId,
        host: String,
        port: i32,
        rack: Option<String> [1..],
    }

    pub struct MetadataTopic {
        error_code: ErrorCode,
        name: Option<String> [0.., nullable 12..] = Some(String::new()),
        topic_id: TopicId [10..],
        is_internal: bool [1..],
        partitions: Vec<MetadataPartition>,
        topic_authorized_operations: i32 [8..] = i32::MIN,
    }

    pub struct MetadataPartition {
        error_code: ErrorCode,
        partition_index: PartitionIndex,
        leader_id: NodeId,
        leader_epoch: LeaderEpoch [7..] = LeaderEpoch::NONE,
        replica_nodes: Vec<NodeId>,
        isr_nodes: Vec<NodeId>,
        offline_replicas: Vec<NodeId> [5..],
    }
}
