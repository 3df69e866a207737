//! How any thread gives the quorum a command and waits for its answer.

use bytes::Bytes;
use futures_channel::{mpsc, oneshot};

use crate::controller::Command;
use crate::metadata::Image;

/// Why a command has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    #[error("the disk that holds the metadata is full")]
    DiskFull,
    #[error("the broker is shutting down")]
    Stopped,
    #[error(
        "the metadata quorum has no leader that this node can reach, so nothing was changed; most \
         of controller.quorum.voters must be running"
    )]
    NoQuorum,
    #[error(
        "the metadata quorum's leader was lost before it answered, so the change may or may not \
         take effect; most of controller.quorum.voters must be running"
    )]
    Uncertain,
    #[error("the metadata quorum's leader runs a release that does not know this command")]
    Unknown,
}

pub type Answer = Result<(Bytes, Image), CommandError>;

pub enum Request {
    Command(Bytes, oneshot::Sender<Answer>),
    /// See [`QuorumHandle::note_progress`].
    Progress,
    IsLeading(oneshot::Sender<bool>),
}

/// When a command is answered, its effect is durable, and published on this node. A caller that
/// stops waiting does not take its command back.
///
/// The queue has no limit of its own: each caller waits for its answer, and its request stays
/// charged to its own budget until then.
#[derive(Clone)]
pub struct QuorumHandle(mpsc::UnboundedSender<Request>);

impl QuorumHandle {
    pub(super) fn new() -> (Self, mpsc::UnboundedReceiver<Request>) {
        let (sender, receiver) = mpsc::unbounded();
        (Self(sender), receiver)
    }

    pub async fn submit<C: Command>(&self, command: C) -> Result<C::Reply, CommandError> {
        Ok(self.exchange(command).await?.0)
    }

    /// Also gives an image that includes the command's effect.
    pub async fn exchange<C: Command>(
        &self,
        command: C,
    ) -> Result<(C::Reply, Image), CommandError> {
        let (sender, receiver) = oneshot::channel();
        let request = Request::Command(command.encode(), sender);
        (self.0.unbounded_send(request)).or(Err(CommandError::Stopped))?;
        let (reply, image) = receiver.await.unwrap_or(Err(CommandError::Stopped))?;
        let reply = C::decode_reply(&reply).or(Err(CommandError::Unknown))?;
        Ok((reply, image))
    }

    /// Says that all shards have just answered. A broker that stops saying so is fenced. False once
    /// the quorum has been stopped.
    pub fn note_progress(&self) -> bool {
        self.0.unbounded_send(Request::Progress).is_ok()
    }

    pub async fn is_leading(&self) -> bool {
        let (sender, receiver) = oneshot::channel();
        self.0.unbounded_send(Request::IsLeading(sender)).is_ok() && receiver.await == Ok(true)
    }

    /// Refuses further commands from every handle. The quorum stops after those already given.
    pub fn stop(&self) {
        self.0.close_channel();
    }
}

impl CommandError {
    /// Whether the same command may succeed once the quorum has a leader again.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::NoQuorum | Self::Uncertain)
    }
}
