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
use crate::protocol::{DecodeError, Version, Wire, choice};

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
