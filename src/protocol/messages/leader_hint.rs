//! How a Produce or Fetch response sends a client to a partition's current leader.

use crate::protocol::message;
use crate::types::{LeaderEpoch, NodeId};

message! {
    pub struct LeaderIdAndEpoch {
        leader_id: NodeId = NodeId::NONE,
        leader_epoch: LeaderEpoch = LeaderEpoch::NONE,
    }

    pub struct NodeEndpoint {
        node_id: NodeId,
        host: String,
        port: i32,
        rack: Option<String>,
    }
}
