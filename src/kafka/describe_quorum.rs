//! DescribeQuorum: the quorum as its leader sees it. Learners are what Kafka calls observers.

use super::{Access, Call, Handler, Reply, Whole};
use crate::controller::{Attendance, DescribeQuorum, MemberAttendance, Refusal};
use crate::metadata::Operation;
use crate::protocol::{
    DescribeQuorumRequest, DescribeQuorumResponse, ErrorCode, METADATA_TOPIC, QuorumListener,
    QuorumNode, QuorumPartition, QuorumReplica, QuorumTopic,
};
use crate::runtime;
use crate::security::Forbidden;
use crate::types::{PartitionIndex, Uuid};

/// A broker is not told what the controllers call their listener. Kafka's examples use this name.
const LISTENER_NAME: &str = "CONTROLLER";

impl Handler for DescribeQuorumRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| DescribeQuorumResponse {
            error_code: forbidden.into(),
            error_message: Some(forbidden.to_string()),
            ..Default::default()
        };
        access.cluster(Operation::Describe).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let is_about_metadata = matches!(&self.topics[..], [topic]
            if topic.topic_name == METADATA_TOPIC
                && matches!(&topic.partitions[..], [it] if it.partition_index == PartitionIndex(0)));
        if !is_about_metadata {
            return call.answer::<Self>(&refuse_partitions(self));
        }
        let mut response = DescribeQuorumResponse::default();
        match call.broker.node.quorum.submit(DescribeQuorum {}).await {
            Ok(attendance) => {
                response.nodes = attendance.members.iter().filter_map(node).collect();
                response.topics.push(QuorumTopic {
                    topic_name: METADATA_TOPIC.into(),
                    partitions: vec![describe(&attendance)],
                });
            }
            Err(error) => {
                (response.error_code, response.error_message) = Refusal::from(error).into_fields();
            }
        }
        call.answer::<Self>(&response)
    }
}

fn describe(attendance: &Attendance) -> QuorumPartition {
    let now_ms = runtime::time::wall_clock().0;
    let replica = |it: &MemberAttendance| {
        let heard_at_ms = match it.member.node_id == attendance.leader {
            true => now_ms,
            false => now_ms - it.silence_ms as i64,
        };
        let has_caught_up = it.stored_version >= attendance.committed_version;
        QuorumReplica {
            replica_id: it.member.node_id,
            replica_directory_id: Uuid(u128::from(it.member.raft_id).to_be_bytes()),
            log_end_offset: it.stored_version as i64,
            last_fetch_timestamp: if it.is_gone { -1 } else { heard_at_ms },
            last_caught_up_timestamp: if has_caught_up { heard_at_ms } else { -1 },
        }
    };
    let replicas = |is_voter| {
        let members = attendance.members.iter();
        Vec::from_iter((members.filter(|it| it.member.is_voter == is_voter)).map(replica))
    };
    QuorumPartition {
        leader_id: attendance.leader,
        leader_epoch: attendance.term as i32,
        high_watermark: attendance.committed_version as i64,
        current_voters: replicas(true),
        observers: replicas(false),
        ..Default::default()
    }
}

fn node(MemberAttendance { member, .. }: &MemberAttendance) -> Option<QuorumNode> {
    (member.is_voter && !member.host.is_empty()).then(|| QuorumNode {
        node_id: member.node_id,
        listeners: vec![QuorumListener {
            name: LISTENER_NAME.into(),
            host: member.host.clone(),
            port: member.port,
        }],
    })
}

fn refuse_partitions(request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let topics = request.topics.into_iter().map(|topic| QuorumTopic {
        topic_name: topic.topic_name,
        partitions: Vec::from_iter(topic.partitions.iter().map(|partition| QuorumPartition {
            partition_index: partition.partition_index,
            error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            ..Default::default()
        })),
    });
    DescribeQuorumResponse {
        topics: topics.collect(),
        ..Default::default()
    }
}
