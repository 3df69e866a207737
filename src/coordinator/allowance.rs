//! Bounds the memory that a broker's coordinators of one kind hold together.
//!
//! Ids, members and offsets vary a thousandfold in size, so a limit on their number would bound
//! nothing. Each machine estimates its bytes instead. What a log already holds is always loaded.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Shared by all shards.
#[derive(Clone)]
pub struct Allowance(Arc<Shared>);

struct Shared {
    /// What the warning calls the things that are held.
    contents: &'static str,
    limit_bytes: usize,
    used_bytes: AtomicUsize,
    has_warned: AtomicBool,
}

/// One coordinator's part, given back when this is dropped.
pub(super) struct Portion {
    allowance: Allowance,
    bytes: Cell<usize>,
}

/// What the allowance still admits. Each admits all that those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    None,
    /// What exists may grow by a quarter more, so that a flood of new ids does not stop it.
    ToGrow,
    ForNewIds,
}

impl Allowance {
    pub fn new(contents: &'static str, limit_bytes: usize) -> Self {
        Self(Arc::new(Shared {
            contents,
            limit_bytes,
            used_bytes: 0.into(),
            has_warned: false.into(),
        }))
    }

    pub fn used_bytes(&self) -> usize {
        self.0.used_bytes.load(Relaxed)
    }

    pub(super) fn portion(self) -> Portion {
        Portion {
            allowance: self,
            bytes: Cell::new(0),
        }
    }
}

impl Portion {
    pub fn room(&self) -> Room {
        let limit_bytes = self.allowance.0.limit_bytes;
        match self.allowance.used_bytes().checked_sub(limit_bytes) {
            None => Room::ForNewIds,
            Some(excess_bytes) if excess_bytes < limit_bytes / 4 => Room::ToGrow,
            Some(_) => Room::None,
        }
    }

    pub fn resize(&self, bytes: usize) {
        let shared = &*self.allowance.0;
        // A decrease wraps around, so that one atomic addition serves both directions.
        let change = bytes.wrapping_sub(self.bytes.replace(bytes));
        if change == 0 {
            return;
        }
        let used_bytes = (shared.used_bytes.fetch_add(change, Relaxed)).wrapping_add(change);
        let (contents, limit_bytes) = (shared.contents, shared.limit_bytes);
        if used_bytes < limit_bytes / 8 * 7 {
            shared.has_warned.store(false, Relaxed);
        } else if used_bytes >= limit_bytes && !shared.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "{contents} have reached state.max.bytes, {limit_bytes}, and new ones are refused \
                 until some expire or are deleted"
            );
        }
    }
}

impl Drop for Portion {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coordinators_share_the_room_and_give_it_back() {
        let allowance = Allowance::new("things", 1000);
        let (one, other) = (allowance.clone().portion(), allowance.portion());
        one.resize(600);
        for (bytes, room) in [
            (399, Room::ForNewIds),
            (650, Room::None),
            (400, Room::ToGrow),
        ] {
            other.resize(bytes);
            assert_eq!(one.room(), room);
        }
        drop(other);
        assert_eq!(one.room(), Room::ForNewIds);
    }
}
