//! Why a topic is not created, changed or deleted, and the error code that Kafka gives for that.

use super::Refusal;
use super::links::LinkError;
use crate::config::{
    InvalidTopicConfig, PARTITIONS_MAX, PARTITIONS_PER_REQUEST_MAX, SETTINGS_BYTES_MAX,
};
use crate::protocol::ErrorCode;
use crate::types::{InvalidTopicName, NodeId, PartitionIndex, TopicId, TopicName};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicError {
    #[error("the request names this topic more than once")]
    Repeated,
    #[error(transparent)]
    Name(#[from] InvalidTopicName),
    #[error("this name is reserved for the cluster's metadata")]
    Reserved,
    // Scripts look for Kafka's wording here.
    #[error("Topic '{0}' already exists.")]
    Exists(TopicName),
    #[error("the name differs only in '.' and '_' from that of the existing topic {0}")]
    Collides(TopicName),

    #[error(transparent)]
    Config(#[from] InvalidTopicConfig),
    #[error("the setting {0} has a null value")]
    NullConfig(String),
    #[error(transparent)]
    Link(#[from] LinkError),

    #[error("the number of partitions must be at least 1, or -1 for the default, not {0}")]
    Partitions(i32),
    #[error("the replication factor must be at least 1, or -1 for the default, not {0}")]
    ReplicationFactor(i16),
    #[error("the replication factor is {replicas}, but the cluster has only {brokers} broker(s)")]
    TooFewBrokers { replicas: i16, brokers: usize },
    #[error("no broker that could lead a new partition is running")]
    NoLiveBroker,
    #[error("with a manual assignment, the partitions and the replication factor must both be -1")]
    CountsWithAssignment,
    #[error("the assignment of partition {0} {1}")]
    Assignment(PartitionIndex, AssignmentFault),
    #[error("{added} partition(s) would be added, but {assigned} are assigned")]
    AssignmentCount { added: usize, assigned: usize },
    #[error("the topic has {present} partition(s), and can only get more, not {total}")]
    NoIncrease { present: usize, total: i32 },
    #[error("an internal topic keeps its partitions, since their number decides where a key is")]
    FixedPartitions,
    #[error(
        "a view has the partitions of its source, {0}; create it with -1 for their number, and add partitions there"
    )]
    ViewPartitions(String),
    #[error(
        "a view has the replicas of its source, {0}; create it with a replication factor of -1 and no assignment"
    )]
    ViewReplicas(String),

    #[error(
        "one request may create {PARTITIONS_PER_REQUEST_MAX} partitions, and this asks for {0}"
    )]
    RequestTooLarge(usize),
    #[error("a cluster may have {PARTITIONS_MAX} partitions, and this topic would make it {0}")]
    ClusterFull(usize),
    #[error("the settings of all topics and groups may have {SETTINGS_BYTES_MAX} bytes together")]
    SettingsFull,

    #[error("there is no topic with this name")]
    UnknownName,
    #[error("there is no topic with the id {0}")]
    UnknownId(TopicId),
    #[error("topics cannot be deleted, since delete.topic.enable is false")]
    DeletionDisabled,
    #[error("it is the source of the view {0}; delete that first")]
    IsSource(TopicName),
    #[error("it is the delay.target of {0}; delete that first")]
    IsTarget(TopicName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AssignmentFault {
    #[error("is given more than once")]
    Repeated,
    #[error("is out of place: partitions are numbered from 0, without gaps")]
    OutOfPlace,
    #[error("has no replica")]
    Empty,
    #[error("names the broker {0}, which is not registered")]
    UnknownBroker(NodeId),
    #[error("names the broker {0} more than once")]
    RepeatedBroker(NodeId),
    #[error("names no broker that is running")]
    NoLiveBroker,
    #[error("has another number of replicas than the partitions before it")]
    Uneven,
}

impl From<TopicError> for Refusal {
    fn from(error: TopicError) -> Self {
        Self::new(error.code(), error)
    }
}

impl TopicError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Repeated | Self::Reserved | Self::CountsWithAssignment => {
                ErrorCode::INVALID_REQUEST
            }
            Self::Name(_) | Self::Collides(_) | Self::FixedPartitions => {
                ErrorCode::INVALID_TOPIC_EXCEPTION
            }
            Self::Exists(_) => ErrorCode::TOPIC_ALREADY_EXISTS,
            Self::Config(_) | Self::NullConfig(_) | Self::Link(_) => ErrorCode::INVALID_CONFIG,
            Self::Partitions(_) | Self::NoIncrease { .. } | Self::ViewPartitions(_) => {
                ErrorCode::INVALID_PARTITIONS
            }
            Self::ReplicationFactor(_)
            | Self::TooFewBrokers { .. }
            | Self::NoLiveBroker
            | Self::ViewReplicas(_) => ErrorCode::INVALID_REPLICATION_FACTOR,
            Self::Assignment(..) | Self::AssignmentCount { .. } => {
                ErrorCode::INVALID_REPLICA_ASSIGNMENT
            }
            Self::RequestTooLarge(_)
            | Self::ClusterFull(_)
            | Self::SettingsFull
            | Self::IsSource(_)
            | Self::IsTarget(_) => ErrorCode::POLICY_VIOLATION,
            Self::UnknownName => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Self::UnknownId(_) => ErrorCode::UNKNOWN_TOPIC_ID,
            Self::DeletionDisabled => ErrorCode::TOPIC_DELETION_DISABLED,
        }
    }
}
