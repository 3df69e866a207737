//! How a shard's part of `memory.bytes` is divided.

use std::rc::Rc;

use crate::delay;
use crate::runtime::sync::{Budget, Share, Turns};
use crate::types::MIB;

/// For the budgets that only guard against abuse, and that a small shard must not make tight.
const GUARD_BYTES_MIN: usize = 32 * MIB;

/// The budgets of a shard's connections and delay partitions. The store has the rest.
pub struct Memory {
    /// Frames that have begun to arrive, by size, so that the larger cannot crowd out the smaller.
    pub small_frames: Arriving,
    pub large_frames: Arriving,
    pub huge_frames: Arriving,
    /// The right to inflate a batch on a helper thread.
    pub inflating: Turns,
    /// Produce requests that are not yet durable.
    pub requests: Budget,
    /// Those that are slow to inflate, which must not hold up the others.
    pub slow_requests: Budget,
    /// What other large requests take while they are served.
    pub working: Budget,
    /// Records that are being read or sent.
    pub replies: Budget,
    pub delay: Rc<delay::Memory>,
    waiting_to_work: Queue,
    waiting_to_reply: Queue,
}

pub struct Arriving {
    pub bytes: Budget,
    /// Only the first in this waits for `bytes`, so that a release does not wake thousands.
    pub line: Turns,
    /// The right to go on reading a frame when `bytes` is spent, so that one always completes.
    pub overdraft: Turns,
    /// The same, for a frame that will not have to wait for its sender.
    pub express: Turns,
}

/// Lets tasks wait for a budget in the order in which they came.
struct Queue {
    line: Turns,
    length: Budget,
}

impl Arriving {
    fn new(bytes: usize) -> Self {
        Self {
            bytes: Budget::new(bytes),
            line: Turns::new(1),
            overdraft: Turns::new(1),
            express: Turns::new(1),
        }
    }
}

impl Queue {
    fn new() -> Self {
        Self {
            line: Turns::new(1),
            length: Budget::unlimited(),
        }
    }

    async fn until(&self, budget: &Budget, condition: impl Fn() -> bool) {
        if self.length.used() > 0 || !condition() {
            let _counted = self.length.charge(1);
            let _first = self.line.take().await;
            budget.until(condition).await;
        }
    }
}

impl Memory {
    pub fn new(shard_bytes: usize) -> Self {
        Self {
            small_frames: Arriving::new(shard_bytes / 32),
            large_frames: Arriving::new(shard_bytes / 32),
            huge_frames: Arriving::new(shard_bytes / 32),
            inflating: Turns::new(1),
            requests: Budget::new(shard_bytes / 16),
            slow_requests: Budget::new(GUARD_BYTES_MIN),
            working: Budget::new(GUARD_BYTES_MIN.max(shard_bytes / 16)),
            replies: Budget::new(shard_bytes / 8),
            delay: Rc::new(delay::Memory::new(shard_bytes)),
            waiting_to_work: Queue::new(),
            waiting_to_reply: Queue::new(),
        }
    }

    /// The last taker may overdraw the budget, so any request is served in the end.
    pub async fn take_working(&self, bytes: usize) -> Share {
        let has_room = || self.working.available() > 0;
        self.waiting_to_work.until(&self.working, has_room).await;
        self.working.charge(bytes)
    }

    pub fn is_working_memory_awaited(&self) -> bool {
        self.waiting_to_work.length.used() > 0
    }

    /// Replies can exceed their budget, since each is at least one batch.
    pub fn are_replies_far_over(&self) -> bool {
        self.replies.used() > self.replies.limit() + GUARD_BYTES_MIN
    }

    pub async fn until_room_for_reply(&self) {
        let has_room = || !self.are_replies_far_over();
        self.waiting_to_reply.until(&self.replies, has_room).await;
    }
}

pub fn store_memory_bytes(shard_bytes: usize) -> usize {
    shard_bytes / 4 * 3
}
