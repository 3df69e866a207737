//! What serving a request may take of a shard's memory, judged before it is decoded.

use std::time::Duration;

use super::{Call, Request, Session};
use crate::broker::Standing;
use crate::protocol::ApiKey;
use crate::runtime::sync::Share;
use crate::runtime::time;
use crate::types::KIB;

/// A connection may always have one request of this size served.
const LIGHT_BYTES_MAX: usize = 4 * KIB;
/// A partition in a fetch takes 16 bytes on the wire, and some 500 on its way through the shards.
const WORKING_BYTES_PER_BYTE: usize = 32;
/// A partition, an ACL or the like, while a listing of them is made and encoded.
const LISTED_BYTES: usize = 256;
/// How long a heavy request may wait for records while others wait for its memory.
const CROWDED_WAIT: Duration = Duration::from_millis(100);

impl Request {
    /// Waits until there is memory to serve it, and gives what must be held meanwhile. Produce
    /// requests and commits have a budget of their own. `has_backlog` tells whether earlier replies
    /// are still unsent, and is asked only when memory gets short.
    pub async fn until_affordable(
        &self,
        session: &Session,
        has_backlog: impl FnOnce() -> bool,
    ) -> Option<Share> {
        let (key, memory) = (self.frame.header.api_key, &session.broker.memory);
        let mut working = None;
        if self.size_bytes > LIGHT_BYTES_MAX && !is_mostly_payload(key) {
            let bytes = self.size_bytes * WORKING_BYTES_PER_BYTE;
            working = Some(memory.take_working(bytes).await);
        }
        if !has_short_answer(key) {
            if memory.replies.used() > memory.replies.limit() / 2 && has_backlog() {
                session.standing.set(Standing::Unproven);
            }
            memory.until_room_for_reply(session.standing.get()).await;
        }
        working
    }
}

/// For once a request has been served. The next one shows whether its reply was taken.
pub(super) fn note_answer(call: Call<'_>) {
    let earned = match call.key {
        ApiKey::FETCH => Standing::Fetched,
        _ => Standing::Answered,
    };
    call.session.standing.update(|it| it.max(earned));
}

/// To be held while a small request's answer of up to `count` items is made in steps. Otherwise
/// any number of them could grow side by side.
pub(super) fn reserve_listing(count: usize, call: Call<'_>) -> Share {
    call.replies().charge(count * LISTED_BYTES)
}

/// Likewise, for the ids in `state_bytes` of groups or of transactions.
pub(super) fn reserve_listing_of_state(state_bytes: usize, call: Call<'_>) -> Share {
    call.replies().charge(state_bytes / 4)
}

/// Returns when a long poll should give its memory back.
pub(super) async fn until_crowded_out(call: Call<'_>) {
    if call.request_bytes <= LIGHT_BYTES_MAX {
        return std::future::pending().await;
    }
    loop {
        time::sleep(CROWDED_WAIT).await;
        if call.broker.memory.is_working_memory_awaited() {
            return;
        }
    }
}

/// Their bytes are passed on, and not expanded. The members of a group also wait for each other's
/// requests, so one that waited for the memory that another holds would never get it.
fn is_mostly_payload(key: ApiKey) -> bool {
    matches!(
        key,
        ApiKey::JOIN_GROUP | ApiKey::SYNC_GROUP | ApiKey::DELIVER
    )
}

/// Members and transactions must not time out because of others' replies.
fn has_short_answer(key: ApiKey) -> bool {
    is_mostly_payload(key)
        || matches!(
            key,
            ApiKey::API_VERSIONS
                | ApiKey::FIND_COORDINATOR
                | ApiKey::HEARTBEAT
                | ApiKey::CONSUMER_GROUP_HEARTBEAT
                | ApiKey::LEAVE_GROUP
                | ApiKey::LIST_OFFSETS
                | ApiKey::INIT_PRODUCER_ID
                | ApiKey::ADD_PARTITIONS_TO_TXN
                | ApiKey::ADD_OFFSETS_TO_TXN
                | ApiKey::TXN_OFFSET_COMMIT
                | ApiKey::END_TXN
                | ApiKey::WRITE_TXN_MARKERS
        )
}
