//! Runs the metadata log: commands go in, and committed images come out.
//!
//! The log is kept by the `raft` crate, here as a quorum of one. With no peer to hear from, nothing
//! ticks: the node elects itself and then sleeps between commands. This module does not know what
//! a command means, which is the controller's business, or who uses the images.

mod format;
mod handle;
pub mod inspect;
mod memory;
mod replica;
mod store;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use futures_channel::mpsc;
use futures_util::StreamExt;

pub use handle::{CommandError, QuorumHandle};

use self::handle::{Command, Context};
use self::replica::Replica;
use crate::config::Config;
use crate::metadata::{Image, Record};
use crate::runtime;
use crate::runtime::disk::DiskError;

const FOLDER: &str = "metadata";
/// Bounds how long the first command of a round waits for the others to be decided.
const COMMANDS_PER_ROUND_MAX: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum QuorumError {
    /// A write found no room, and the stored log is as it was before.
    #[error("{0}; free some space")]
    DiskFull(DiskError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(
        "{} is damaged: {cause}. Nothing was changed; restore its folder from a backup",
        path.display()
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "{} has format {format}, from a newer release of Corelane; use that release",
        path.display()
    )]
    NewerFormat { path: PathBuf, format: i16 },
}

pub struct Quorum {
    replica: Replica,
    config: Arc<Config>,
    rng: Rng,
    commands: mpsc::UnboundedReceiver<Command>,
    handle: QuorumHandle,
}

impl Quorum {
    /// Opens the log in the folder `metadata` of `data_directory`, or starts a new quorum there.
    /// The directory must exist, and the caller must hold its lock.
    pub async fn open(data_directory: &Path, config: Arc<Config>) -> Result<Self, QuorumError> {
        let snapshot_interval_bytes = config.metadata_log_max_record_bytes_between_snapshots;
        let replica = Replica::open(data_directory.join(FOLDER), snapshot_interval_bytes).await?;
        let (handle, commands) = QuorumHandle::new();
        Ok(Self {
            replica,
            config,
            rng: Rng::with_seed(runtime::random()),
            commands,
            handle,
        })
    }

    /// Includes every command that was ever answered. A new quorum's has no broker.
    pub fn image(&self) -> Image {
        self.replica.committed().clone()
    }

    /// The folder that [`Self::open`] would start a new quorum in, if it would.
    pub fn missing_folder(data_directory: &Path) -> Option<PathBuf> {
        let folder = data_directory.join(FOLDER);
        let is_empty = folder.read_dir().map(|mut names| names.next().is_none());
        is_empty.unwrap_or(!folder.exists()).then_some(folder)
    }

    /// Before the quorum runs: makes records durable that were decided against [`Self::image`].
    pub async fn commit(&mut self, records: &[Record]) -> Result<(), QuorumError> {
        self.replica.propose(records);
        self.replica.commit().await
    }

    pub fn handle(&self) -> QuorumHandle {
        self.handle.clone()
    }

    /// Serves commands until [`QuorumHandle::stop`] is called or the last handle is dropped.
    /// Everything answered is durable, so there is nothing left to do after that.
    ///
    /// Commands that wait together are committed together. Each new image is given to `publish`,
    /// and its commands are answered only when that returns: it must not wait for a command. The
    /// image that the quorum opened with is not published.
    pub async fn run(self, mut publish: impl AsyncFnMut(Image)) {
        let Self {
            mut replica,
            config,
            mut rng,
            commands,
            handle,
        } = self;
        drop(handle);
        let mut rounds = commands.ready_chunks(COMMANDS_PER_ROUND_MAX);
        while let Some(commands) = rounds.next().await {
            let version_before = replica.committed().version();
            let mut answers = Vec::with_capacity(commands.len());
            for command in commands {
                let decision = command(Context {
                    image: replica.proposed(),
                    config: &config,
                    rng: &mut rng,
                });
                replica.propose(&decision.records);
                answers.push(decision.reply);
            }

            let outcome = match replica.commit().await {
                Ok(()) => Ok(()),
                Err(error @ QuorumError::DiskFull(_)) => {
                    tracing::warn!("refusing changes to the metadata: {error}");
                    Err(CommandError::DiskFull)
                }
                Err(error) => runtime::halt(error),
            };
            if replica.committed().version() > version_before {
                publish(replica.committed().clone()).await;
            }
            for answer in answers {
                answer(outcome);
            }

            match replica.snapshot_if_due().await {
                Ok(()) => {}
                Err(error @ QuorumError::DiskFull(_)) => {
                    tracing::warn!("putting off a snapshot of the metadata: {error}");
                }
                Err(error) => runtime::halt(error),
            }
        }
    }
}
