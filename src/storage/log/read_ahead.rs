//! Remembers where a log's readers left off, and keeps what was read ahead for them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use bytes::Bytes;

use super::Mark;
use crate::runtime::Task;
use crate::runtime::sync::Share;
use crate::types::Offset;

/// How many readers of one log are followed at once.
const CURSORS_MAX: usize = 8;

/// The start of the batch that a reader will ask for next.
pub struct Cursor {
    /// The offset that the reader will name.
    pub offset: Offset,
    pub mark: Mark,
    /// The size of that batch, if its header has been seen.
    pub batch_bytes: Option<usize>,
    pub ahead: Option<ReadAhead>,
}

/// The bytes from a cursor on, or `None` if reading them failed; the reader's own attempt will
/// then report why.
pub type ReadAhead = Task<Option<(Bytes, Share)>>;

#[derive(Default)]
pub struct Cursors {
    /// Oldest first, each with whether it has already outlived a sweep.
    cursors: RefCell<VecDeque<(Cursor, bool)>>,
    /// How many more sweeps may pass before the log counts as unread.
    sweeps_until_unread: Cell<u8>,
}

impl Cursors {
    pub fn note_reader(&self) {
        self.sweeps_until_unread.set(2);
    }

    pub fn has_readers(&self) -> bool {
        self.sweeps_until_unread.get() > 0
    }

    pub fn take(&self, offset: Offset) -> Option<Cursor> {
        let mut cursors = self.cursors.borrow_mut();
        let index = cursors.iter().position(|(c, _)| c.offset == offset)?;
        cursors.remove(index).map(|(cursor, _)| cursor)
    }

    pub fn leave(&self, cursor: Cursor) {
        let mut cursors = self.cursors.borrow_mut();
        if cursors.len() == CURSORS_MAX {
            cursors.pop_front();
        }
        cursors.push_back((cursor, false));
    }

    pub fn sweep(&self) {
        let remaining = self.sweeps_until_unread.get().saturating_sub(1);
        self.sweeps_until_unread.set(remaining);
        let mut cursors = self.cursors.borrow_mut();
        cursors.retain_mut(|(_, is_old)| !std::mem::replace(is_old, true));
        cursors.shrink_to_fit();
    }

    pub fn clear(&self) {
        self.cursors.take();
    }
}
