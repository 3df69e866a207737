//! Who may use a log's files, and when they may be taken away.

use std::cell::Cell;

use crate::runtime::sync::{Budget, Event, Share};
use crate::storage::error::{Result, StorageError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Takes appends, but cannot make them durable until its folder is.
    Creating,
    Open,
    /// Its files were found damaged. They are left alone until it is deleted or cut.
    Offline,
    /// Refuses everything. Its folder may still exist, and would come back after a crash.
    Deleting,
    Deleted,
}

pub struct Access {
    pub phase: Cell<Phase>,
    /// Counts operations on the folder's files, which must end before the folder is renamed.
    users: Budget,
    /// Counts the users that rely on the list of sealed segments, which changes only without them.
    readers: Budget,
    is_being_edited: Cell<bool>,
    edit_ended: Event,
}

pub struct Editing<'a> {
    access: &'a Access,
    _user: Share,
}

impl Access {
    pub fn new(phase: Phase) -> Self {
        Self {
            phase: Cell::new(phase),
            users: Budget::unlimited(),
            readers: Budget::unlimited(),
            is_being_edited: Cell::new(false),
            edit_ended: Event::default(),
        }
    }

    /// The right to use the folder's files, for as long as the share is held.
    pub fn enter(&self) -> Result<Share> {
        match self.phase.get() {
            Phase::Deleting | Phase::Deleted => Err(StorageError::Deleted),
            Phase::Offline => Err(StorageError::Offline),
            Phase::Creating | Phase::Open => Ok(self.users.charge(1)),
        }
    }

    /// The right to read sealed segments: none is removed or replaced while it is held. A holder
    /// must not ask again.
    pub async fn enter_reading(&self) -> Result<[Share; 2]> {
        self.edit_ended.until(|| !self.is_being_edited.get()).await;
        self.join_reading()
    }

    /// The same right, for a task that a holder starts.
    pub fn join_reading(&self) -> Result<[Share; 2]> {
        Ok([self.enter()?, self.readers.charge(1)])
    }

    /// Waits for the present readers to finish, and holds up new ones. One task edits at a time.
    pub async fn enter_editing(&self) -> Result<Editing<'_>> {
        let editing = Editing {
            access: self,
            _user: self.enter()?,
        };
        assert!(!self.is_being_edited.replace(true));
        self.readers.drained().await;
        Ok(editing)
    }

    pub async fn until_unused(&self) {
        self.users.drained().await;
    }
}

impl Drop for Editing<'_> {
    fn drop(&mut self) {
        self.access.is_being_edited.set(false);
        self.access.edit_ended.notify();
    }
}
