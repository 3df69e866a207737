//! How far a log is committed, by what its owner knows of the other replicas.

use std::cell::Cell;

use crate::types::Offset;

pub struct Commits {
    high_watermark: Cell<Offset>,
    /// The high watermark follows the durable offset up to here.
    limit: Cell<Offset>,
    /// No replica, in sync or not, lacks a record before this.
    seen_by_all: Cell<Offset>,
    /// Compaction gains nothing from expired tombstones until every replica has this record.
    awaited: Cell<Offset>,
}

impl Commits {
    pub fn new(high_watermark: Offset) -> Self {
        Self {
            high_watermark: Cell::new(high_watermark),
            limit: Cell::new(Offset::NONE),
            seen_by_all: Cell::new(Offset::NONE),
            awaited: Cell::new(Offset::NONE),
        }
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark.get()
    }

    pub fn seen_by_all(&self) -> Offset {
        self.seen_by_all.get()
    }

    pub fn set_limits(&self, limit: Offset, seen_by_all: Offset) {
        self.limit.set(limit);
        self.seen_by_all.set(seen_by_all);
    }

    /// Says whether the high watermark has risen.
    pub fn advance(&self, durable: Offset) -> bool {
        let reached = durable.min(self.limit.get()).max(self.high_watermark());
        self.high_watermark.replace(reached) < reached
    }

    pub fn await_seen(&self, offset: Option<Offset>) {
        self.awaited.set(offset.unwrap_or(Offset::NONE));
    }

    pub fn is_awaited_seen(&self) -> bool {
        self.seen_by_all() > self.awaited.get()
    }
}
