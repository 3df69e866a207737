//! Why an operation on a group, or on one of its members or offsets, is refused.

use crate::coordinator::CoordinatorError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GroupError {
    #[error("the group id is empty, or too long to be stored")]
    InvalidGroupId,
    #[error("there is no such group")]
    UnknownGroup,
    #[error("the group has members")]
    NotEmpty,
    #[error("the group has as many members as it may")]
    GroupFull,
    #[error("the group has no such member")]
    UnknownMember,
    #[error("the member was removed while it waited")]
    RemovedMember,
    #[error("the member must join again with the id that it is given")]
    MemberIdRequired(String),
    #[error("another member has taken over this instance id")]
    FencedInstance,
    #[error("the group is in another generation")]
    IllegalGeneration,
    #[error("the group is rebalancing")]
    Rebalancing,
    #[error("the member has no protocol in common with the group")]
    InconsistentProtocol,
    #[error("the session timeout is outside the broker's limits")]
    InvalidSessionTimeout,
    #[error("the group's record is over max.message.bytes of __consumer_offsets")]
    GroupTooLarge,
    #[error("{0}")]
    InvalidHeartbeat(&'static str),
    #[error("there is no such assignor; the broker has {0}")]
    UnsupportedAssignor(String),
    #[error("the regular expression cannot be used: {0}")]
    InvalidPattern(String),
    #[error("there is no such group of the consumer protocol")]
    NoConsumerGroup,
    #[error("the classic group cannot move to the consumer protocol: {0}")]
    NoUpgrade(&'static str),
    #[error("the member with this instance id has not left")]
    UnreleasedInstance,
    #[error("the member is in another epoch; it must give up its partitions and join again")]
    FencedEpoch,
    #[error("the member is in another epoch")]
    StaleEpoch,
    #[error("a member of the consumer protocol must commit in version 9 or later")]
    CommitVersionTooOld,
    #[error("there is no such topic or partition")]
    UnknownPartition,
    #[error("the metadata is longer than offset.metadata.max.bytes")]
    MetadataTooLarge,
    #[error("an open transaction may yet change the offset")]
    UnstableOffset,
    #[error("the group subscribes to the topic")]
    Subscribed,
    #[error(transparent)]
    Coordinator(#[from] CoordinatorError),
}

impl GroupError {
    /// For a refused write other than a commit of offsets. Clients take
    /// [`CoordinatorError::BatchTooLarge`] to be about a commit, so it is replaced.
    pub fn unstored(error: CoordinatorError) -> Self {
        match error {
            CoordinatorError::BatchTooLarge => Self::GroupTooLarge,
            error => error.into(),
        }
    }
}
