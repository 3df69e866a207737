//! Creates and deletes logs' folders in the background.
//!
//! One task does both, deletions first, so a name is always free before it is used again. A group
//! of folders shares one sync of their directory.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::purge::purge;
use super::space::Space;
use super::{Placement, Store, checkpoints};
use crate::runtime::disk;
use crate::runtime::sync::Event;
use crate::storage::error::{Result, StorageError};
use crate::storage::log::{Log, Phase};

const GROUP_MAX: usize = 64;
const IN_FLIGHT_MAX: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum FolderState {
    #[default]
    Wanted,
    BeingMade,
    Durable,
}

pub struct Folders {
    pub placement: Placement,
    /// May name a log twice, or one that no longer needs a folder.
    to_create: RefCell<VecDeque<Rc<Log>>>,
    /// Logs for whose folders there was no space.
    postponed: RefCell<Vec<Rc<Log>>>,
    to_delete: RefCell<Vec<Rc<Log>>>,
    to_purge: RefCell<VecDeque<PathBuf>>,
    is_busy: Cell<bool>,
    changed: Event,
}

impl Folders {
    pub fn new<'a>(placement: Placement, logs: impl Iterator<Item = &'a Rc<Log>>) -> Self {
        for log in logs {
            placement.add(log.folder().directory());
            log.schedule.folder.set(FolderState::Durable);
        }
        Self {
            placement,
            to_create: RefCell::default(),
            postponed: RefCell::default(),
            to_delete: RefCell::default(),
            to_purge: RefCell::default(),
            is_busy: Cell::new(false),
            changed: Event::default(),
        }
    }

    pub fn create(&self, log: &Rc<Log>) {
        self.to_create.borrow_mut().push_back(log.clone());
        self.changed.notify();
    }

    /// Moves a log that a producer is waiting for to the front.
    pub fn hurry(&self, log: &Rc<Log>) {
        self.to_create.borrow_mut().push_front(log.clone());
        self.changed.notify();
    }

    pub fn is_postponed(&self, log: &Log) -> bool {
        (self.postponed.borrow().iter()).any(|it| it.id() == log.id())
    }

    pub fn retry_postponed(&self) {
        self.to_create.borrow_mut().extend(self.postponed.take());
        if self.has_work() {
            self.changed.notify();
        }
    }

    pub fn delete(&self, log: &Rc<Log>) {
        assert!(!log.is_deleted());
        log.set_phase(Phase::Deleting);
        self.placement.remove(log.folder().directory());
        self.to_delete.borrow_mut().push(log.clone());
        self.changed.notify();
    }

    pub fn purge(&self, scratch: PathBuf) {
        self.to_purge.borrow_mut().push_back(scratch);
        self.changed.notify();
    }

    /// Waits until every creation and deletion so far is durable.
    pub async fn settle(&self) {
        self.changed
            .until(|| !self.has_work() && !self.is_busy.get())
            .await;
    }

    fn has_work(&self) -> bool {
        !self.to_create.borrow().is_empty() || !self.to_delete.borrow().is_empty()
    }

    /// On a full disk only a log that has been given records gets its folder.
    fn next_group(&self, space: &Space) -> Vec<Rc<Log>> {
        let (mut queue, mut group) = (self.to_create.borrow_mut(), Vec::new());
        while group.len() < GROUP_MAX
            && let Some(log) = queue.pop_front()
        {
            if log.phase() != Phase::Creating || log.schedule.folder.get() != FolderState::Wanted {
                continue;
            }
            if log.end_offset() > log.start_offset() || space.admit_folder(log.folder().directory())
            {
                log.schedule.folder.set(FolderState::BeingMade);
                group.push(log);
            } else {
                self.postponed.borrow_mut().push(log);
            }
        }
        group
    }
}

pub async fn run(store: Rc<Store>) -> Result<()> {
    let this = &store.folders;
    while store
        .unless_stopping(this.changed.until(|| this.has_work()))
        .await
        .is_some()
    {
        this.is_busy.set(true);
        let deleted = this.to_delete.take();
        match deleted.is_empty() {
            true => create(&store, this.next_group(&store.space)).await?,
            false => delete(&store, deleted).await?,
        }
        this.is_busy.set(false);
        this.changed.notify();
    }
    Ok(())
}

async fn create(store: &Rc<Store>, logs: Vec<Rc<Log>>) -> Result<()> {
    let each = stream::iter(&logs).map(Ok);
    each.try_for_each_concurrent(IN_FLIGHT_MAX, |log| {
        store.space.insist(async || log.folder().create().await)
    })
    .await?;
    for directory in directories_of(&logs) {
        disk::sync_folder(directory).await?;
    }
    // Once the checkpoint names a log, a start notices if its folder is missing.
    logs.iter()
        .for_each(|log| log.schedule.folder.set(FolderState::Durable));
    if !logs.is_empty() {
        store
            .space
            .insist(async || checkpoints::write_file(store).await)
            .await?;
    }
    for log in logs.iter().filter(|log| !log.is_deleted()) {
        log.set_phase(Phase::Open);
        store.schedule(log);
        store.write_behind.note_usage(&store.resources.unwritten);
    }
    Ok(())
}

async fn delete(store: &Store, logs: Vec<Rc<Log>>) -> Result<()> {
    for log in &logs {
        log.release().await;
        if log.schedule.folder.get() != FolderState::Wanted {
            store
                .space
                .insist(async || log.folder().retire().await)
                .await?;
        }
    }
    for directory in directories_of(&logs) {
        disk::sync_folder(directory).await?;
    }
    for log in logs {
        log.set_phase(Phase::Deleted);
        store.logs.borrow_mut().remove(&log.id());
        if log.schedule.folder.get() != FolderState::Wanted {
            store.folders.purge(log.folder().scratch_path());
        }
    }
    Ok(())
}

fn directories_of(logs: &[Rc<Log>]) -> BTreeSet<&Path> {
    logs.iter().map(|log| log.folder().directory()).collect()
}

/// A stop does not wait for this: the next start finds what is left.
pub async fn run_purges(store: Rc<Store>) {
    let this = &store.folders;
    let has_work = || !this.to_purge.borrow().is_empty();
    while store
        .unless_stopping(this.changed.until(has_work))
        .await
        .is_some()
    {
        let scratch = this.to_purge.borrow_mut().pop_front();
        match purge(&scratch.expect("there is work"), &store.space).await {
            // A retired segment moves with its folder when that is deleted.
            Err(StorageError::Disk(error)) if error.is_not_found() => {}
            Err(error) => tracing::warn!("deleted files remain: {error}"),
            Ok(()) => {}
        }
    }
}
