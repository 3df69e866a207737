//! Commands as values, which any node can send to the one that decides them.

use bytes::Bytes;
use fastrand::Rng;

use super::{
    Abdicate, AllocateProducerIds, AlterQuotas, AlterSettings, AlterUsers, Attendance,
    ChangeInSyncSets, CreateAcls, CreatePartitions, CreateTopics, Decision, DeleteAcls,
    DeleteTopics, DescribeQuorum, DisownReplicas, ElectLeaders, Reassign, RegisterBroker,
    RemoveNode, StopBroker, Upgrade,
};
use crate::config::Config;
use crate::metadata::Image;
use crate::protocol::{DecodeError, ErrorCode, Version, Wire, choice, message};
use crate::types::PartitionId;

/// Commands gain only tagged fields; any other change is a new command.
pub(super) const VERSION: Version = Version::flexible(1);

/// What a command is decided against.
pub struct Context<'a> {
    pub image: &'a Image,
    /// That of the node which decides.
    pub config: &'a Config,
    pub attendance: &'a Attendance,
    pub rng: &'a mut Rng,
}

pub trait Command: Into<AnyCommand> {
    type Reply: Wire;

    fn decide(self, context: Context<'_>) -> Decision<Self::Reply>;

    fn encode(self) -> Bytes {
        self.into().to_bytes(VERSION)
    }

    fn decode_reply(reply: &Bytes) -> Result<Self::Reply, DecodeError> {
        Wire::from_bytes(reply, VERSION)
    }
}

message! {
    /// Why a command, or one item of it, is refused: Kafka's code for that, and the cause in words.
    #[derive(Eq)]
    pub struct Refusal {
        code: ErrorCode,
        message: String,
    }
}

macro_rules! commands {
    ($($kind:literal => $command:ident,)*) => {
        choice! {
            pub enum AnyCommand {
                $($kind => $command($command),)*
            }
        }

        $(impl From<$command> for AnyCommand {
            fn from(command: $command) -> Self {
                Self::$command(command)
            }
        })*

        /// `None` for a command that this release does not know.
        pub fn decide(command: &Bytes, context: Context<'_>) -> Option<Decision<Bytes>> {
            Some(match AnyCommand::from_bytes(command, VERSION).ok()? {
                $(AnyCommand::$command(command) => {
                    command.decide(context).map(|reply| reply.to_bytes(VERSION))
                })*
            })
        }
    };
}

commands! {
    1 => DescribeQuorum,
    2 => RegisterBroker,
    3 => DisownReplicas,
    4 => StopBroker,
    5 => RemoveNode,
    6 => AllocateProducerIds,
    7 => CreateTopics,
    8 => DeleteTopics,
    9 => CreatePartitions,
    10 => AlterSettings,
    11 => ChangeInSyncSets,
    12 => ElectLeaders,
    13 => Reassign,
    14 => Upgrade,
    15 => Abdicate,
    16 => AlterUsers,
    18 => CreateAcls,
    19 => DeleteAcls,
    20 => AlterQuotas,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        let message = message.to_string();
        Self { code, message }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    /// A result's `error_code` and `error_message`.
    pub fn into_fields(self) -> (ErrorCode, Option<String>) {
        (self.code, Some(self.message))
    }

    pub fn unknown_partition(image: &Image, id: PartitionId) -> Self {
        if let Some(source) = image.topic_by_id(id.topic).and_then(|it| it.view_source()) {
            let cause = format!("a view has the replicas and the leaders of its source, {source}");
            return Self::new(ErrorCode::INVALID_TOPIC_EXCEPTION, cause);
        }
        let cause = "there is no such topic or partition";
        Self::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, cause)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}
