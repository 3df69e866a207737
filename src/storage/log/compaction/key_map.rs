//! The latest offset of each key, in a fixed amount of memory.
//!
//! Only a key's hash is kept. It has 128 bits and a secret seed, so that nobody can choose a key
//! that deletes another's records.

use siphasher::sip128::SipHasher13;

use crate::runtime;
use crate::types::Offset;

/// A hash, and an offset plus one; all zeros if it is free.
type Slot = [u64; 3];

const SLOTS_PER_STEP: usize = 4096;

pub struct KeyMap {
    hasher: SipHasher13,
    slots: Vec<Slot>,
    /// How many more keys fit while probes stay short.
    room: usize,
}

impl KeyMap {
    /// The table never grows, and its pages are touched a few at a time, so as not to stall the shard.
    pub async fn new(bytes_max: usize, keys_max: usize) -> Self {
        let count = (bytes_max / size_of::<Slot>())
            .min(keys_max.saturating_mul(2))
            .max(2);
        let mut slots = Vec::with_capacity(count);
        while slots.len() < count {
            slots.resize(count.min(slots.len() + SLOTS_PER_STEP), [0; 3]);
            runtime::yield_if_needed().await;
        }
        Self {
            hasher: SipHasher13::new_with_keys(runtime::random(), runtime::random()),
            slots,
            room: count * 3 / 4,
        }
    }

    /// False if the key is new and the map is full.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let (index, [high, low]) = self.find(key);
        if self.slots[index][2] == 0 {
            let Some(room) = self.room.checked_sub(1) else {
                return false;
            };
            self.room = room;
        }
        self.slots[index] = [high, low, offset.0 as u64 + 1];
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        self.slots[self.find(key).0][2]
            .checked_sub(1)
            .map(|offset| Offset(offset as i64))
    }

    /// The key's slot, or the free one that it would take; and its hash.
    fn find(&self, key: &[u8]) -> (usize, [u64; 2]) {
        let hash: [u64; 2] = self.hasher.hash(key).as_u64().into();
        let mut index = (hash[0] % self.slots.len() as u64) as usize;
        while self.slots[index][2] != 0 && self.slots[index][..2] != hash {
            index = (index + 1) % self.slots.len();
        }
        (index, hash)
    }
}
