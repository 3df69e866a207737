//! Creates and deletes logs' folders in the background.
//!
//! One task does both, deletions first, so a name is always free before it is used again. A group
//! of folders shares one sync of their directory.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Store;
use crate::runtime::disk;
use crate::runtime::sync::Event;
use crate::storage::directories::Directories;
use crate::storage::error::Result;
use crate::storage::log::{self, Log, Phase};

const GROUP_MAX: usize = 32;
const IN_FLIGHT_MAX: usize = 3;

pub struct Folders {
    /// Each data directory, and how many of this shard's logs it holds.
    directories: Vec<(PathBuf, Cell<usize>)>,
    /// May name a log twice, or one that no longer needs a folder.
    to_create: RefCell<VecDeque<Rc<Log>>>,
    to_delete: RefCell<Vec<Rc<Log>>>,
    to_purge: RefCell<VecDeque<PathBuf>>,
    is_busy: Cell<bool>,
    changed: Event,
}

impl Folders {
    pub fn new<'a>(directories: &Directories, logs: impl Iterator<Item = &'a Rc<Log>>) -> Self {
        let empty = |path: &PathBuf| (path.clone(), Cell::new(0));
        let folders = Self {
            directories: directories.all().iter().map(empty).collect(),
            to_create: RefCell::default(),
            to_delete: RefCell::default(),
            to_purge: RefCell::default(),
            is_busy: Cell::new(false),
            changed: Event::default(),
        };
        for log in logs {
            folders.log_count_beside(log).update(|count| count + 1);
            log.schedule.has_folder.set(true);
        }
        folders
    }

    /// The directory for a new log.
    pub fn claim_directory(&self) -> &Path {
        let emptiest = self.directories.iter().min_by_key(|(_, count)| count.get());
        let (path, count) = emptiest.expect("a node has a data directory");
        count.update(|count| count + 1);
        path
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

    pub fn delete(&self, log: &Rc<Log>) {
        assert!(!log.is_deleted());
        log.set_phase(Phase::Deleting);
        self.log_count_beside(log).update(|count| count - 1);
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

    fn log_count_beside(&self, log: &Log) -> &Cell<usize> {
        let directory = log.folder().directory();
        let found = self.directories.iter().find(|(path, _)| path == directory);
        &found.expect("a log is in a data directory").1
    }

    fn next_group(&self) -> Vec<Rc<Log>> {
        let mut queue = self.to_create.borrow_mut();
        let is_new = |log: &Rc<Log>| {
            log.phase() == Phase::Creating && !log.schedule.has_folder.replace(true)
        };
        std::iter::from_fn(|| queue.pop_front())
            .filter(is_new)
            .take(GROUP_MAX)
            .collect()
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
            true => create(&store, this.next_group()).await?,
            false => delete(&store, deleted).await?,
        }
        this.is_busy.set(false);
        this.changed.notify();
    }
    Ok(())
}

async fn create(store: &Rc<Store>, logs: Vec<Rc<Log>>) -> Result<()> {
    let each = stream::iter(&logs).map(Ok);
    each.try_for_each_concurrent(IN_FLIGHT_MAX, |log| log.folder().create())
        .await?;
    for directory in directories_of(&logs) {
        disk::sync_folder(directory).await?;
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
        if log.schedule.has_folder.get() {
            log.folder().retire().await?;
        }
    }
    for directory in directories_of(&logs) {
        disk::sync_folder(directory).await?;
    }
    for log in logs {
        log.set_phase(Phase::Deleted);
        store.logs.borrow_mut().remove(&log.id());
        if log.schedule.has_folder.get() {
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
        if let Err(error) = log::purge(&scratch.expect("there is work")).await {
            tracing::warn!("a deleted partition's files remain: {error}");
        }
    }
}
