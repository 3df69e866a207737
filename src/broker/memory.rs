//! How a shard's part of `memory.bytes` is divided.

use crate::runtime::sync::Budget;

/// The budgets of a shard's connections. The store has the rest.
pub struct Memory {
    /// Large frames that have begun to arrive.
    pub arriving: Budget,
    /// The right to go on reading a frame when `arriving` is spent, so that one always completes.
    pub overdraft: Budget,
    /// Produce requests that are not yet durable.
    pub requests: Budget,
    /// Records that are being read or sent.
    pub replies: Budget,
}

impl Memory {
    pub fn new(shard_bytes: usize) -> Self {
        Self {
            arriving: Budget::new(shard_bytes / 16),
            overdraft: Budget::new(1),
            requests: Budget::new(shard_bytes / 16),
            replies: Budget::new(shard_bytes / 8),
        }
    }
}

pub fn store_memory_bytes(shard_bytes: usize) -> usize {
    shard_bytes / 4 * 3
}
