//! Replaces a log by what a cut leaves of it, while the shard goes on.
//!
//! The checkpoint names the new log before its folder does. So a start knows, under either id, what
//! was synced and where to rescan from.

use std::rc::Rc;
use std::time::Duration;

use super::folders::FolderState;
use super::write_behind::PIECE_BYTES;
use super::{Store, checkpoints};
use crate::runtime::{self, time};
use crate::storage::error::{Result, StorageError};
use crate::storage::log::cut::{self, Cut, Successor};
use crate::storage::log::{self, Log, Phase};

/// How soon a wait notices that the disk is full.
const PATIENCE: Duration = Duration::from_millis(100);

/// It goes on to its end even if the caller does not wait for that.
pub async fn replace(store: &Rc<Store>, log: &Rc<Log>, cut: Cut) -> Result<Rc<Log>> {
    if store.stopping.is_set() {
        return Err(StorageError::Stopping);
    }
    if log.is_deleted() {
        return Err(StorageError::Deleted);
    }
    let (store, log, running) = (store.clone(), log.clone(), store.tasks.charge(1));
    assert!(!log.schedule.is_being_cut.replace(true));
    runtime::spawn(async move {
        let _running = running;
        let decided = halt_if_in_doubt(decide(&store, &log, cut).await);
        let successor = decided.inspect_err(|_| log.schedule.is_being_cut.set(false))?;
        // Half a cut cannot be served from; the next start finishes it.
        let completed = complete(&store, &log, successor).await;
        Ok(completed.unwrap_or_else(|error| runtime::halt(error)))
    })
    .await
}

/// Fails rather than wait for space.
pub async fn wait_for_folder(store: &Store, log: &Rc<Log>) -> Result<()> {
    if log.phase() == Phase::Creating {
        store.folders.hurry(log);
    }
    wait_unless_full(store, log, || log.phase() != Phase::Creating).await
}

/// After a failed write or sync, only recovery can find out what the disk holds.
pub fn halt_if_in_doubt<T>(result: Result<T>) -> Result<T> {
    match result {
        Err(error @ StorageError::Disk(_)) if !error.is_disk_full() => runtime::halt(error),
        result => result,
    }
}

/// After an error, `log` is as it was.
async fn decide(store: &Store, log: &Rc<Log>, cut: Cut) -> Result<Successor> {
    wait_for_folder(store, log).await?;
    wait_unless_full(store, log, || !log.schedule.is_being_cleaned.get()).await?;
    if let Cut::BackTo(_) = cut {
        // The new log will not have the old one's entries in the commit log.
        log.write(PIECE_BYTES).await?;
        log.sync().await?;
    }
    let _no_checkpoints = store.checkpoints.pause().await;
    let _frozen = cut::freeze(log).await?;
    let successor = Successor::plan(log, cut).await?;
    let id = successor.folder.id;
    store.checkpoints.expect(id, successor.checkpoint);
    let decided = async {
        checkpoints::write_file(store).await?;
        successor.decide().await?;
        match log.is_deleted() {
            true => Err(StorageError::Deleted),
            false => Ok(()),
        }
    };
    (decided.await).inspect_err(|_| store.checkpoints.stop_expecting(id))?;
    log.set_phase(Phase::Deleted);
    store.logs.borrow_mut().remove(&log.id());
    Ok(successor)
}

async fn complete(store: &Store, former: &Log, successor: Successor) -> Result<Rc<Log>> {
    former.release().await;
    let Successor { folder, checkpoint } = successor;
    let finish = async || {
        cut::finish(&folder, |garbage| store.folders.purge(garbage)).await?;
        log::reload(&folder, checkpoint).await
    };
    let log = Log::open(store.space.insist(finish).await?, &store.resources);
    log.schedule.folder.set(FolderState::Durable);
    store.logs.borrow_mut().insert(log.id(), log.clone());
    store.checkpoints.stop_expecting(log.id());
    // Saves what was rescanned, and leaves the checkpoint with one id for the partition.
    match checkpoints::advance(store, std::slice::from_ref(&log)).await {
        Err(error) if !error.is_disk_full() => Err(error),
        _ => Ok(log),
    }
}

async fn wait_unless_full(store: &Store, log: &Log, condition: impl Fn() -> bool) -> Result<()> {
    while !condition() {
        time::timeout(PATIENCE, log.changed().until(&condition)).await;
        if !condition() && (store.space.is_stalled() || store.folders.is_postponed(log)) {
            return Err(StorageError::Full);
        }
    }
    Ok(())
}
