//! What the delay partitions of one shard share, so that their number does not decide its memory.

use crate::runtime::sync::{Budget, Turns};
use crate::types::MIB;

const BUDGET_BYTES_MAX: usize = 16 * MIB;
/// One schedule writes a run at this size, however much is free.
const FRESH_BYTES_MAX: usize = 4 * MIB;
const SCANS_MAX: usize = 4;
const MERGES_MAX: usize = 3;

pub struct Memory {
    /// Records that are in no run yet.
    pub fresh: Budget,
    /// The block that each run is at.
    pub heads: Budget,
    /// Rounds that are on their way.
    pub rounds: Budget,
    /// Rounds that are sent again. They may be held up for long, and must not hold up the others.
    pub repeats: Budget,
    /// Only counts them, with one unit for each.
    pub(super) schedules: Budget,
    pub(super) scans: Turns,
    pub(super) merges: Turns,
}

impl Memory {
    pub fn new(shard_bytes: usize) -> Self {
        let budget = || Budget::new((shard_bytes / 64).min(BUDGET_BYTES_MAX));
        Self {
            fresh: budget(),
            heads: budget(),
            rounds: budget(),
            repeats: budget(),
            schedules: Budget::unlimited(),
            scans: Turns::new(SCANS_MAX),
            merges: Turns::new(MERGES_MAX),
        }
    }

    /// Whether a schedule that holds so much must write it. Each may keep an equal part of the
    /// budget, so together they stay under twice the budget.
    pub(super) fn must_spill(&self, fresh_bytes: usize) -> bool {
        let part_bytes = self.fresh.limit() / self.schedules.used().max(1);
        fresh_bytes >= FRESH_BYTES_MAX || (self.fresh.available() == 0 && fresh_bytes > part_bytes)
    }
}
