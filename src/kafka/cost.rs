//! What serving a request may take of a shard's memory, judged before it is decoded.

use std::time::Duration;

use super::{Call, Request};
use crate::broker::Memory;
use crate::protocol::ApiKey;
use crate::runtime::sync::Share;
use crate::runtime::time;
use crate::types::KIB;

/// A connection may always have one request of this size served.
const LIGHT_BYTES_MAX: usize = 4 * KIB;
/// A partition in a fetch takes 16 bytes on the wire, and some 500 on its way through the shards.
const WORKING_BYTES_PER_BYTE: usize = 32;
/// How long a heavy request may wait for records while others wait for its memory.
const CROWDED_WAIT: Duration = Duration::from_millis(100);

impl Request {
    /// Waits until there is memory to serve it, and gives what must be held meanwhile. Produce
    /// requests and commits have a budget of their own.
    pub async fn until_affordable(&self, memory: &Memory) -> Option<Share> {
        let key = self.frame.header.api_key;
        let mut working = None;
        if self.size_bytes > LIGHT_BYTES_MAX && !is_mostly_payload(key) {
            let bytes = self.size_bytes * WORKING_BYTES_PER_BYTE;
            working = Some(memory.take_working(bytes).await);
        }
        if !has_short_answer(key) {
            memory.until_room_for_reply().await;
        }
        working
    }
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

/// Those of groups also wait for each other, so none may wait for another's memory.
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
