//! Keeps producers from outrunning the scan. A record is not delivered before it is scanned, so a
//! flood of far-off records would otherwise make the next one late.

use std::cell::Cell;

use crate::runtime::sync::Event;
use crate::storage::Log;
use crate::types::{MIB, Offset};

/// How far acknowledgements may run ahead of the scan, in uncompressed records.
const LEAD_BYTES_MAX: usize = 4 * MIB;

#[derive(Default)]
pub struct Pace {
    scanned: Cell<Offset>,
    /// [`LEAD_BYTES_MAX`] in records like those that were scanned last.
    lead_offsets: Cell<i64>,
    /// Whether producers are held back at all.
    is_binding: Cell<bool>,
    changed: Event,
}

impl Pace {
    /// How many committed offsets the scan has yet to cover.
    pub fn lag(&self, log: &Log) -> u64 {
        (log.high_watermark() - self.scanned.get().max(log.start_offset())).max(0) as u64
    }

    /// Waits until the scan is near `end`, which is committed, or until waiting would help nobody.
    pub async fn until_near(&self, end: Offset) {
        let is_near = || end - self.scanned.get() <= self.lead_offsets.get();
        (self.changed.until(|| is_near() || !self.is_binding.get())).await;
    }

    /// The scan has come to `scanned`, and its last step found `bytes` in `offset_count` offsets.
    pub(super) fn note_scan(&self, scanned: Offset, offset_count: usize, bytes: usize) {
        self.scanned.set(scanned);
        if let Some(lead) = LEAD_BYTES_MAX
            .saturating_mul(offset_count)
            .checked_div(bytes)
        {
            self.lead_offsets.set(lead as i64);
        }
        self.changed.notify();
    }

    pub(super) fn set_binding(&self, is_binding: bool) {
        if self.is_binding.replace(is_binding) != is_binding {
            self.changed.notify();
        }
    }
}
