//! Remembers where a log's readers left off, and keeps what was read ahead for them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use bytes::Bytes;
use futures_channel::oneshot;

use super::Mark;
use crate::runtime::sync::Share;
use crate::runtime::{self, Task};
use crate::types::Offset;

/// How many readers of one log are followed at once.
const CURSORS_MAX: usize = 8;
/// A log counts as read until so many sweeps have passed without a reader.
const SWEEPS_UNTIL_UNREAD: u8 = 2;

/// The start of the batch that a reader will ask for next.
pub struct Cursor {
    /// The offset that the reader will name.
    pub offset: Offset,
    pub mark: Mark,
    /// The size of that batch, if its header has been seen.
    pub batch_bytes: Option<usize>,
    /// How many reads have led here, each from where the last ended.
    pub streak: u32,
    pub ahead: Option<ReadAhead>,
    /// For a reader that outruns the disk: a wide read from the first batch that `ahead` lacks.
    pub beyond: Option<(Mark, ReadAhead)>,
}

/// Gives `None` if reading failed; the reader's own attempt will then report why.
pub type ReadAhead = Task<Option<Window>>;

/// Bytes of a segment from the start of a batch on, not yet verified.
#[derive(Default)]
pub struct Window {
    pub bytes: Bytes,
    pub charge: Charge,
}

/// How a window counts against the memory for read-ahead.
#[derive(Default)]
pub enum Charge {
    /// It was read on demand, and is not kept.
    #[default]
    None,
    /// Until it has gone into a reply, which has a budget of its own.
    Narrow { _share: Share },
    /// Until the last slice is dropped, since a reply pays for its own length and keeps all alive.
    Wide,
}

impl Window {
    pub fn on_demand(bytes: Bytes) -> Self {
        let charge = Charge::None;
        Self { bytes, charge }
    }

    /// What one fetch takes.
    pub fn narrow(bytes: Bytes, share: Share) -> Self {
        let charge = Charge::Narrow { _share: share };
        Self { bytes, charge }
    }

    /// What several fetches take.
    pub fn wide(bytes: Bytes, share: Share) -> Self {
        // A slice may end on another shard, where the share cannot go.
        let (alive, dropped) = oneshot::channel();
        runtime::spawn(async move {
            let _ = dropped.await;
            drop(share);
        });
        Self {
            bytes: Bytes::from_owner(Watched {
                bytes,
                _alive: alive,
            }),
            charge: Charge::Wide,
        }
    }
}

struct Watched {
    bytes: Bytes,
    _alive: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[derive(Default)]
pub struct Cursors {
    /// Oldest first, each with whether it has already outlived a sweep.
    cursors: RefCell<VecDeque<(Cursor, bool)>>,
    /// How many more sweeps may pass before the log counts as unread.
    sweeps_until_unread: Cell<u8>,
}

impl Cursors {
    pub fn note_reader(&self) {
        self.sweeps_until_unread.set(SWEEPS_UNTIL_UNREAD);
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
