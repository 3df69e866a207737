//! Runs the metadata log: commands go in, on any node, and committed images come out, on all.
//!
//! The log is kept by the `raft` crate. [`participant`] is all of a node's behaviour, without I/O,
//! and [`driver`] runs it. A single node is a quorum of one. This module does not know what a command
//! means, which is the controller's business, or who uses the images.

mod admission;
mod driver;
mod errands;
mod format;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod gate;
mod handle;
pub mod inspect;
mod leader;
mod links;
mod memory;
mod message;
mod participant;
mod peers;
pub mod recover;
mod refusals;
mod replica;
#[cfg(test)]
mod simulation;
mod store;
#[cfg(test)]
mod tests;
mod timing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use futures_channel::mpsc;

use self::driver::Driver;
pub use self::gate::Gate;
use self::handle::Request;
pub use self::handle::{CommandError, QuorumHandle};
pub use self::links::Network;
pub use self::participant::Identity;
use self::participant::{Fault, Participant};
use self::replica::Unreadable;
use self::store::{Store, damaged};
use crate::config::Config;
use crate::metadata::{Image, Record};
use crate::runtime;
use crate::runtime::disk::DiskError;
use crate::types::NodeId;

const FOLDER: &str = "metadata";

#[derive(Debug, thiserror::Error)]
pub enum QuorumError {
    /// A write found no room, and the stored log is as it was before.
    #[error("{0}; free some space")]
    DiskFull(DiskError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(
        "{} is damaged: {cause}. Nothing was changed. If other nodes have the metadata, remove its \
         folder; otherwise restore that from a backup",
        path.display()
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "{} has format {format}, from a newer release of Corelane; use that release",
        path.display()
    )]
    NewerFormat { path: PathBuf, format: i16 },
    #[error("{} belongs to {owner}; correct node.id, cluster.id or log.dirs", path.display())]
    Foreign { path: PathBuf, owner: String },
    #[error(
        "this node is one of a cluster of {0}, and its settings say that it is alone; restore its \
         controller.quorum.voters and listeners or, if the other nodes are gone for good, run \
         `corelane cluster recover`"
    )]
    NotAlone(usize),
    #[error("node {0} refuses this one: {1}")]
    Refused(NodeId, String),
}

pub struct Quorum {
    participant: Participant,
    store: Store,
    config: Arc<Config>,
    requests: mpsc::UnboundedReceiver<Request>,
    handle: QuorumHandle,
}

impl Quorum {
    /// Opens the log in the folder `metadata` of `data_directory`, which must exist and be locked.
    /// A node that is alone founds its quorum here, if need be, and leads it.
    pub async fn open(
        data_directory: &Path,
        config: Arc<Config>,
        identity: Identity,
    ) -> Result<Self, QuorumError> {
        let (mut store, log) = Store::open(data_directory.join(FOLDER)).await?;
        let (raft_id, hard_state) = (store.raft_id(), log.hard_state.clone());
        let rng = Rng::with_seed(runtime::random());
        let participant = Participant::new(config.clone(), identity, raft_id, log, rng)
            .map_err(|cause| explain(&Fault::Unreadable(cause), &store))?;
        if let Some(owner) = other_owner(participant.image(), raft_id, config.node_id, identity) {
            let path = data_directory.join(FOLDER);
            return Err(QuorumError::Foreign { path, owner });
        }
        let member_count = participant.image().members().len();
        if member_count > 1 && config.role.is_alone() {
            return Err(QuorumError::NotAlone(member_count));
        }
        store.confirm(&hard_state).await?;
        let (handle, requests) = QuorumHandle::new();
        let mut quorum = Self {
            participant,
            store,
            config,
            requests,
            handle,
        };
        quorum.save().await?;
        Ok(quorum)
    }

    /// What this node knows to be committed. On the only member, that is everything.
    pub fn image(&self) -> Image {
        self.participant.image().clone()
    }

    pub fn is_only_member(&self) -> bool {
        self.participant.is_leading() && self.participant.image().members().len() == 1
    }

    /// The folder that [`Self::open`] would find no metadata in, if it would.
    pub fn missing_folder(data_directory: &Path) -> Option<PathBuf> {
        let folder = data_directory.join(FOLDER);
        let is_empty = folder.read_dir().map(|mut names| names.next().is_none());
        is_empty.unwrap_or(!folder.exists()).then_some(folder)
    }

    /// On the only member, before it runs: makes records durable that were decided against
    /// [`Self::image`].
    pub async fn commit(&mut self, records: &[Record]) -> Result<(), QuorumError> {
        self.participant.propose(records);
        self.save().await
    }

    pub fn handle(&self) -> QuorumHandle {
        self.handle.clone()
    }

    /// Takes part in the quorum until [`QuorumHandle::stop`] is called or the last handle is
    /// dropped. Everything answered is durable, so there is nothing left to do after that.
    ///
    /// New images are given to `publish`, which may miss some, and commands are answered only when
    /// that returns: it must not wait for a command. The image that the quorum opened with is not
    /// published.
    pub async fn run(self, network: Network, publish: impl AsyncFnMut(Image)) {
        drop(self.handle);
        let driver = Driver::new(self.config, self.participant, network.dialer);
        (driver.run(self.store, network.listener, self.requests, publish)).await;
    }

    async fn save(&mut self) -> Result<(), QuorumError> {
        while let Some(write) = self.participant.take_write() {
            self.store.write(write).await?;
            self.participant.written();
        }
        let fault = self.participant.fault();
        fault.map_or(Ok(()), |fault| Err(explain(fault, &self.store)))
    }
}

/// Whose the stored metadata is, in words, if it is not this node's.
fn other_owner(image: &Image, raft_id: u64, node: NodeId, identity: Identity) -> Option<String> {
    let (stored, expected) = (image.cluster().id, identity.cluster_id);
    if stored.conflicts_with(expected) {
        return Some(format!("cluster {stored}, not {expected}"));
    }
    let owner = image.members().find(|it| it.raft_id == raft_id)?.node_id;
    (owner != node).then(|| format!("node {owner}, not {node}"))
}

fn explain(fault: &Fault, store: &Store) -> QuorumError {
    let path = store.log_path();
    match fault.clone() {
        Fault::Unreadable(Unreadable::Newer(format)) => QuorumError::NewerFormat { path, format },
        Fault::Unreadable(Unreadable::Damaged(cause)) => damaged(&path, cause),
        Fault::Refused(by, reason) => QuorumError::Refused(by, reason),
    }
}
