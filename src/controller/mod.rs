//! Decides on changes to the metadata.
//!
//! A decision checks a command against an image, and yields records and a reply. It changes
//! nothing, does no I/O and gets its randomness as an argument. The caller commits the records
//! before it sends the reply.

mod acls;
mod adopt;
mod brokers;
mod cluster;
mod command;
mod create;
mod delete;
mod edits;
mod election;
mod error;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod grow;
mod links;
mod placement;
mod quotas;
mod reassign;
mod refusal;
mod settings;
#[cfg(test)]
mod tests;
mod users;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use acls::{CreateAcls, DeleteAcls, admit as admit_acl};
pub use adopt::{AdoptError, FoundLog, adopt_logs};
pub use brokers::{
    Abdicate, DisownReplicas, RegisterBroker, RemoveNode, StopBroker, set_broker_states, upkeep,
};
pub use cluster::{
    AllocateProducerIds, Attendance, DescribeQuorum, MemberAttendance, ProducerIdBlock, Upgrade,
};
pub use command::{Command, Context, decide};
pub use create::{CreateTopics, NewTopic};
pub use delete::{DeleteTopics, TopicRef};
pub use election::{ChangeInSyncSets, ElectLeaders, InSyncChange};
pub use error::TopicError;
pub use grow::{CreatePartitions, NewPartitions};
pub use quotas::{AlterQuotas, QuotaChange};
pub use reassign::Reassign;
pub use refusal::Refusal;
pub use settings::{AlterSettings, Edit, NewSettings, Resource, alter_settings};
pub use users::{AlterUsers, UserChange};

use crate::metadata::{Record, Topic};

pub struct Decision<Reply> {
    /// To be applied all together or not at all.
    pub records: Vec<Record>,
    pub reply: Reply,
}

/// For each topic of a command, in its order: the topic that it made or deleted, or why not.
pub type TopicResults<E = Refusal> = Vec<Result<Arc<Topic>, E>>;

impl Decision<()> {
    fn of(records: Vec<Record>) -> Self {
        Self { records, reply: () }
    }
}

impl<T> Decision<Result<T, Refusal>> {
    fn refused(refusal: Refusal) -> Self {
        let (records, reply) = (Vec::new(), Err(refusal));
        Self { records, reply }
    }
}

impl<T> Decision<T> {
    fn map<U>(self, change: impl FnOnce(T) -> U) -> Decision<U> {
        let (records, reply) = (self.records, change(self.reply));
        Decision { records, reply }
    }
}

/// The items that occur more than once.
pub fn repeated<T: Ord + Copy>(items: impl Iterator<Item = T>) -> BTreeSet<T> {
    let mut seen = BTreeSet::new();
    items.filter(|&item| !seen.insert(item)).collect()
}
