//! Incremental fetch sessions (KIP-227), which spare a client naming every partition each time.
//!
//! A session belongs to its connection, so no shard shares one and none needs to expire. A client
//! that reconnects is told that its session is gone, and opens another.

use std::cmp;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hashlink::LinkedHashMap;

use crate::broker::{Node, Read, ReadRequest, TopicKey};
use crate::partition::PartitionError;
use crate::protocol::ErrorCode;
use crate::types::{KIB, Offset, PartitionIndex};

/// In a request: asks for a new session.
const OPENING_EPOCH: i32 = 0;
/// In a request: asks for none.
const CLOSING_EPOCH: i32 = -1;

const UNKNOWN_PARTITIONS_MAX: usize = 1000;
/// A broker's sessions may together have a partition for each so many of its `memory.bytes`.
const MEMORY_BYTES_PER_PARTITION: usize = 2 * KIB;

pub type Key = (TopicKey, PartitionIndex);

/// The partitions that a fetch reads, in the order in which they get their turn.
pub struct FetchSession {
    partitions: LinkedHashMap<Key, Wanted>,
    /// `None` for a fetch outside any session.
    slot: Option<Slot>,
    next_epoch: i32,
    uses_topic_ids: bool,
}

struct Wanted {
    request: ReadRequest,
    /// The start offset, last stable offset and high watermark that the client was told last.
    told: Option<[Offset; 3]>,
}

/// One of `max.incremental.fetch.session.cache.slots`.
struct Slot {
    id: i32,
    partition_count: usize,
    node: Arc<Node>,
}

impl FetchSession {
    /// Takes the session that a request continues out of `kept`, or begins another.
    pub fn for_request(
        kept: &mut Option<Self>,
        node: &Arc<Node>,
        id: i32,
        epoch: i32,
        uses_topic_ids: bool,
    ) -> Result<Self, ErrorCode> {
        if matches!(epoch, OPENING_EPOCH | CLOSING_EPOCH) {
            kept.take_if(|old| old.id() == id || epoch == OPENING_EPOCH);
            return Ok(Self {
                partitions: LinkedHashMap::new(),
                slot: (epoch == OPENING_EPOCH).then(|| Slot::take(node)).flatten(),
                next_epoch: 1,
                uses_topic_ids,
            });
        }
        match kept {
            Some(session) if session.id() != id => Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
            Some(session) if session.next_epoch != epoch => {
                Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH)
            }
            Some(session) if session.uses_topic_ids != uses_topic_ids => {
                Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR)
            }
            _ => {
                let mut session = kept.take().ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
                session.next_epoch = epoch.checked_add(1).unwrap_or(1);
                Ok(session)
            }
        }
    }

    /// 0 outside a session.
    pub fn id(&self) -> i32 {
        self.slot.as_ref().map_or(0, |slot| slot.id)
    }

    pub fn want(&mut self, key: Key, request: ReadRequest) {
        match self.partitions.get_mut(&key) {
            Some(wanted) => wanted.request = request,
            None => drop(self.partitions.insert(
                key,
                Wanted {
                    request,
                    told: None,
                },
            )),
        }
    }

    pub fn forget(&mut self, key: &Key) {
        self.partitions.remove(key);
    }

    /// Ends a session that has forgotten its last partition, names far more than exist, or has grown
    /// beyond what the others leave.
    pub fn close_unless_worth_keeping(&mut self, request_epoch: i32, existing_partitions: usize) {
        let count = self.partitions.len();
        let is_pointless = count == 0 && request_epoch != OPENING_EPOCH
            || count > existing_partitions + UNKNOWN_PARTITIONS_MAX;
        self.slot
            .take_if(|slot| is_pointless || !slot.resize(count));
    }

    pub fn requests(&self) -> impl Iterator<Item = (&Key, ReadRequest)> {
        self.partitions
            .iter()
            .map(|(key, wanted)| (key, wanted.request))
    }

    /// Takes the results of [`Self::requests`], and gives those that tell the client something
    /// new. Partitions that got batches go to the back, so that the others cannot starve.
    pub fn news(
        &mut self,
        reads: Vec<Result<Read, PartitionError>>,
    ) -> Vec<(Key, Result<Read, PartitionError>)> {
        let mut news = Vec::new();
        for ((key, wanted), read) in self.partitions.iter_mut().zip(reads) {
            let quiet = read
                .as_ref()
                .ok()
                .filter(|read| read.chunks.is_empty() && read.diverging.is_none());
            let is_known = quiet.is_some_and(|read| wanted.told == Some(bounds(read)));
            if !is_known {
                wanted.told = read.as_ref().ok().map(bounds);
                news.push((key.clone(), read));
            }
        }
        if self.slot.is_some() {
            for (key, _) in news
                .iter()
                .filter(|(_, read)| read.as_ref().is_ok_and(|it| !it.chunks.is_empty()))
            {
                self.partitions.to_back(key);
            }
        }
        news
    }
}

fn bounds(read: &Read) -> [Offset; 3] {
    [
        read.start_offset,
        read.last_stable_offset,
        read.high_watermark,
    ]
}

impl Slot {
    fn take(node: &Arc<Node>) -> Option<Self> {
        let slots = node.config.max_incremental_fetch_session_cache_slots;
        let take = |open| (open < slots).then_some(open + 1);
        node.fetch_sessions
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take)
            .ok()?;
        Some(Self {
            id: fastrand::i32(1..),
            partition_count: 0,
            node: node.clone(),
        })
    }

    /// False if it has grown, and that takes all sessions over their limit.
    fn resize(&mut self, partition_count: usize) -> bool {
        let before = std::mem::replace(&mut self.partition_count, partition_count);
        let total = &self.node.partitions_in_sessions;
        match partition_count.cmp(&before) {
            cmp::Ordering::Equal => {}
            cmp::Ordering::Less => _ = total.fetch_sub(before - partition_count, Ordering::Relaxed),
            cmp::Ordering::Greater => {
                let added = partition_count - before;
                let limit = self.node.memory_bytes / MEMORY_BYTES_PER_PARTITION;
                return total.fetch_add(added, Ordering::Relaxed) + added <= limit;
            }
        }
        true
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.resize(0);
        self.node.fetch_sessions.fetch_sub(1, Ordering::Relaxed);
    }
}
