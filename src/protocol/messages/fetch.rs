//! Fetch: reads record batches, and may wait for them.
//!
//! - v0 to v3 expect the old message formats; Kafka 4 serves v4 and later.
//! - v3: `max_bytes` limits the response, and partitions are served in the request's order. The
//!   first batch is sent even if it exceeds the limits.
//! - v4: record batches (format 2) and isolation levels.
//! - v6: the client knows `KAFKA_STORAGE_ERROR`.
//! - v7: sessions, in which a request and its response list only what has changed.
//! - v9: the client's leader epoch is checked.
//! - v10: the client can read zstd.
//! - v12: `last_fetched_epoch` is checked, and a mismatch answered with `diverging_epoch`; an error
//!   may come with the current leader.
//! - v13: topics are named by id, and may be answered with `UNKNOWN_TOPIC_ID`.
//! - v14: the client knows `OFFSET_MOVED_TO_TIERED_STORAGE`.
//! - v15: a follower names itself in `replica_state` instead of `replica_id`.
//! - v16: `NOT_LEADER_OR_FOLLOWER` and `FENCED_LEADER_EPOCH` may come with the leader's address.
//! - v17, v18: a follower sends its directory and its high watermark.

use std::ops::RangeInclusive;

use super::{LeaderIdAndEpoch, NodeEndpoint};
use crate::protocol::{ApiKey, Chunks, ErrorCode, Request, message};
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerId, TopicId, Uuid};

impl Request for FetchRequest {
    const KEY: ApiKey = ApiKey::FETCH;
    const VERSIONS: RangeInclusive<i16> = 0..=18;
    const FIRST_FLEXIBLE_VERSION: i16 = 12;
    type Response = FetchResponse;
}

message! {
    pub struct FetchRequest {
        cluster_id: Option<String> [12.., tag 0],
        /// `NONE` for a consumer.
        replica_id: NodeId [0..=14] = NodeId::NONE,
        replica_state: FetchReplicaState [15.., tag 1],
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 [3..] = i32::MAX,
        /// 0: read uncommitted; 1: read committed.
        isolation_level: i8 [4..],
        /// 0 outside a session.
        session_id: i32 [7..],
        /// 0 opens a session; -1 closes it, or fetches without one.
        session_epoch: i32 [7..] = -1,
        topics: Vec<FetchTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: String [11..],
    }

    pub struct FetchReplicaState {
        replica_id: NodeId = NodeId::NONE,
        replica_epoch: i64 = -1,
    }

    pub struct FetchTopic {
        topic: String [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<FetchPartition>,
    }

    pub struct FetchPartition {
        partition: PartitionIndex,
        current_leader_epoch: LeaderEpoch [9..] = LeaderEpoch::NONE,
        fetch_offset: Offset,
        last_fetched_epoch: LeaderEpoch [12..] = LeaderEpoch::NONE,
        log_start_offset: Offset [5..] = Offset::NONE,
        partition_max_bytes: i32,
        replica_directory_id: Uuid [17.., tag 0],
        /// `NONE` if the follower knows none; the default if it does not report one.
        high_watermark: Offset [18.., tag 1] = Offset(i64::MAX),
    }

    pub struct ForgottenTopic {
        topic: String [7..=12],
        topic_id: TopicId [13..],
        partitions: Vec<PartitionIndex>,
    }

    pub struct FetchResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [7..],
        /// 0 if there is no session.
        session_id: i32 [7..],
        responses: Vec<FetchTopicResponse>,
        node_endpoints: Vec<NodeEndpoint> [16.., tag 0],
    }

    pub struct FetchTopicResponse {
        topic: String [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<FetchPartitionResponse>,
    }

    pub struct FetchPartitionResponse {
        partition_index: PartitionIndex,
        error_code: ErrorCode,
        high_watermark: Offset,
        last_stable_offset: Offset [4..] = Offset::NONE,
        log_start_offset: Offset [5..] = Offset::NONE,
        diverging_epoch: DivergingEpoch [12.., tag 0],
        current_leader: LeaderIdAndEpoch [12.., tag 1],
        snapshot_id: FetchSnapshotId [12.., tag 2],
        aborted_transactions: Option<Vec<AbortedTransaction>> [4..] = Some(Vec::new()),
        preferred_read_replica: NodeId [11..] = NodeId::NONE,
        /// The last batch may be cut short.
        records: Chunks,
    }

    pub struct DivergingEpoch {
        epoch: LeaderEpoch = LeaderEpoch::NONE,
        end_offset: Offset = Offset::NONE,
    }

    pub struct FetchSnapshotId {
        end_offset: Offset = Offset::NONE,
        epoch: LeaderEpoch = LeaderEpoch::NONE,
    }

    pub struct AbortedTransaction {
        producer_id: ProducerId,
        first_offset: Offset,
    }
}
