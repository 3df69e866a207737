//! How a shard's part of `memory.bytes` is divided.

use std::rc::Rc;

use crate::delay;
use crate::runtime::sync::{Budget, Share, Turns};
use crate::types::MIB;

/// For the budgets that only guard against abuse, and that a small shard must not make tight.
const GUARD_BYTES_MIN: usize = 32 * MIB;
/// What the connections of one [`Standing`] may hold in replies, however much the others do.
const LANE_BYTES: usize = 8 * MIB;

/// What a connection has shown of its will to read replies. Each kind waits for their memory in a
/// lane of its own, so that a crowd which does not read holds up only its like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It has had no reply yet, or has left one unread.
    #[default]
    Unproven,
    Answered,
    Fetched,
}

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
    /// By [`Standing`].
    lanes: [Lane; 3],
}

struct Lane {
    replies: Budget,
    waiting: Queue,
}

/// The memory for frames of one class of size, while they are being read.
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
        let replies = Budget::new(shard_bytes / 8);
        Self {
            small_frames: Arriving::new(shard_bytes / 32),
            large_frames: Arriving::new(shard_bytes / 32),
            huge_frames: Arriving::new(shard_bytes / 32),
            inflating: Turns::new(1),
            requests: Budget::new(shard_bytes / 16),
            slow_requests: Budget::new(GUARD_BYTES_MIN),
            working: Budget::new(GUARD_BYTES_MIN.max(shard_bytes / 16)),
            delay: Rc::new(delay::Memory::new(shard_bytes)),
            waiting_to_work: Queue::new(),
            lanes: std::array::from_fn(|_| Lane {
                replies: replies.part(LANE_BYTES),
                waiting: Queue::new(),
            }),
            replies,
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

    /// The part of [`Self::replies`] to charge for a reply that has waited for room.
    pub fn replies_to(&self, standing: Standing) -> &Budget {
        &self.lanes[standing as usize].replies
    }

    /// The room must be charged for before the next `await`, or everyone is let through.
    pub async fn until_room_for_reply(&self, standing: Standing) {
        let lane = &self.lanes[standing as usize];
        let has_room = || !self.are_replies_far_over() || lane.replies.available() > 0;
        lane.waiting.until(&self.replies, has_room).await;
    }
}

/// The store's part: for tails, their cache, and reading ahead.
pub fn store_memory_bytes(shard_bytes: usize) -> usize {
    shard_bytes / 4 * 3
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_lite::future::{block_on, poll_once};

    use super::*;

    #[test]
    fn those_who_hold_the_memory_for_replies_keep_only_their_like_waiting() {
        let memory = Memory::new(0);
        let has_room = |it| block_on(poll_once(memory.until_room_for_reply(it))).is_some();
        let unread = memory.replies_to(Standing::Unproven).charge(64 * MIB);
        let mut deaf = pin!(memory.until_room_for_reply(Standing::Unproven));
        assert!(block_on(poll_once(&mut deaf)).is_none());
        assert!(has_room(Standing::Fetched));

        let _slow = memory.replies_to(Standing::Fetched).charge(LANE_BYTES);
        assert!(!has_room(Standing::Fetched) && has_room(Standing::Answered));
        drop(unread);
        assert!(block_on(poll_once(&mut deaf)).is_some() && has_room(Standing::Fetched));
        assert_eq!(memory.replies.used(), LANE_BYTES);
    }
}
