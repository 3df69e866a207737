//! ConsumerGroupHeartbeat: joins, stays in or leaves a group whose coordinator assigns (KIP-848).
//!
//! After a member's first request, a field that is null or -1 has not changed.
//!
//! - v1: the member chooses its own id, and may subscribe by a regular expression.

use std::ops::RangeInclusive;

use crate::protocol::wire::nullable_struct;
use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{PartitionIndex, TopicId};

impl Request for ConsumerGroupHeartbeatRequest {
    const KEY: ApiKey = ApiKey::CONSUMER_GROUP_HEARTBEAT;
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const FIRST_FLEXIBLE_VERSION: i16 = 0;
    type Response = ConsumerGroupHeartbeatResponse;
}

message! {
    pub struct ConsumerGroupHeartbeatRequest {
        group_id: String,
        member_id: String,
        /// 0 joins, -1 leaves, and with -2 a static member leaves for a while.
        member_epoch: i32,
        instance_id: Option<String>,
        rack_id: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<String>>,
        subscribed_topic_regex: Option<String> [1..],
        server_assignor: Option<String>,
        /// What the member owns.
        topic_partitions: Option<Vec<PartitionsOfTopic>>,
    }

    pub struct PartitionsOfTopic {
        topic_id: TopicId,
        partitions: Vec<PartitionIndex>,
    }

    pub struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        member_id: Option<String>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<HeartbeatAssignment>,
    }

    pub struct HeartbeatAssignment {
        topic_partitions: Vec<PartitionsOfTopic>,
    }
}

nullable_struct!(HeartbeatAssignment);
