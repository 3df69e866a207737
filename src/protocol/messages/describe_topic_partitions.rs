//! DescribeTopicPartitions: topics with their leaders and replicas, a page at a time.

use std::ops::RangeInclusive;

use crate::protocol::wire::nullable_struct;
use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{LeaderEpoch, NodeId, PartitionIndex, TopicId};

impl Request for DescribeTopicPartitionsRequest {
    const KEY: ApiKey = ApiKey::DESCRIBE_TOPIC_PARTITIONS;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FIRST_FLEXIBLE_VERSION: i16 = 0;
    type Response = DescribeTopicPartitionsResponse;
}

message! {
    pub struct DescribeTopicPartitionsRequest {
        /// Empty for all.
        topics: Vec<DescribableTopic>,
        response_partition_limit: i32 = 2000,
        cursor: Option<PartitionCursor>,
    }

    pub struct DescribableTopic {
        name: String,
    }

    /// Where a page begins.
    pub struct PartitionCursor {
        topic_name: String,
        partition_index: PartitionIndex,
    }

    pub struct DescribeTopicPartitionsResponse {
        throttle_time_ms: i32,
        topics: Vec<DescribedTopic>,
        next_cursor: Option<PartitionCursor>,
    }

    pub struct DescribedTopic {
        error_code: ErrorCode,
        name: Option<String> = Some(String::new()),
        topic_id: TopicId,
        is_internal: bool,
        partitions: Vec<DescribedPartition>,
        topic_authorized_operations: i32 = i32::MIN,
    }

    pub struct DescribedPartition {
        error_code: ErrorCode,
        partition_index: PartitionIndex,
        leader_id: NodeId,
        leader_epoch: LeaderEpoch = LeaderEpoch::NONE,
        replica_nodes: Vec<NodeId>,
        isr_nodes: Vec<NodeId>,
        eligible_leader_replicas: Option<Vec<NodeId>>,
        last_known_elr: Option<Vec<NodeId>>,
        offline_replicas: Vec<NodeId>,
    }
}

nullable_struct!(PartitionCursor);
