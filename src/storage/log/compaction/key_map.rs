//! The latest offset of each key, in a bounded amount of memory.
//!
//! Only a key's hash is kept. It has 128 bits and a secret seed, so that nobody can choose a key
//! that deletes another's records. The map is many small tables, each growing with the keys that
//! it meets, so that it touches only the memory it needs and no growth stalls the shard.

use siphasher::sip128::SipHasher13;

use crate::runtime;
use crate::types::Offset;

type Hash = [u64; 2];

/// A table has room for at least this many if the map does, and for fewer than twice as many.
const TABLE_SLOTS: usize = 4096;

pub struct KeyMap {
    hasher: SipHasher13,
    tables: Vec<Table>,
    table_slots_max: usize,
}

struct Table {
    slots: Vec<Slot>,
    key_count: usize,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: Hash,
    /// Zero in a free slot.
    offset_plus_one: u64,
}

impl KeyMap {
    pub fn new(bytes_max: usize) -> Self {
        let slots_max = (bytes_max / size_of::<Slot>()).max(2);
        let table_count = (slots_max / TABLE_SLOTS).max(1);
        Self {
            hasher: SipHasher13::new_with_keys(runtime::random(), runtime::random()),
            tables: (0..table_count).map(|_| Table::new(2)).collect(),
            table_slots_max: slots_max / table_count,
        }
    }

    /// False if the key is new and the map is full.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let (number, hash) = self.locate(key);
        let table = &mut self.tables[number];
        let mut index = table.find(hash);
        if table.slots[index].is_free() {
            if table.is_full() {
                table.resize((table.slots.len() * 2).min(self.table_slots_max));
                index = table.find(hash);
            }
            if table.is_full() {
                return false;
            }
            table.key_count += 1;
        }
        table.slots[index] = Slot {
            hash,
            offset_plus_one: offset.0 as u64 + 1,
        };
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        let (number, hash) = self.locate(key);
        let table = &self.tables[number];
        table.slots[table.find(hash)]
            .offset_plus_one
            .checked_sub(1)
            .map(|offset| Offset(offset as i64))
    }

    fn locate(&self, key: &[u8]) -> (usize, Hash) {
        let hash: Hash = self.hasher.hash(key).as_u64().into();
        ((hash[1] % self.tables.len() as u64) as usize, hash)
    }
}

impl Table {
    fn new(slot_count: usize) -> Self {
        Self {
            slots: vec![Slot::default(); slot_count],
            key_count: 0,
        }
    }

    /// With more keys, probes would grow long.
    fn is_full(&self) -> bool {
        self.key_count >= self.slots.len() * 3 / 4
    }

    fn resize(&mut self, slot_count: usize) {
        let old = std::mem::replace(&mut self.slots, vec![Slot::default(); slot_count]);
        for slot in old.into_iter().filter(|slot| !slot.is_free()) {
            let index = self.find(slot.hash);
            self.slots[index] = slot;
        }
    }

    /// The key's slot, or the free one that it would take.
    fn find(&self, hash: Hash) -> usize {
        let mut index = (hash[0] % self.slots.len() as u64) as usize;
        while !self.slots[index].is_free() && self.slots[index].hash != hash {
            index = (index + 1) % self.slots.len();
        }
        index
    }
}

impl Slot {
    fn is_free(self) -> bool {
        self.offset_plus_one == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{KIB, MIB};

    fn size_bytes(map: &KeyMap) -> usize {
        let slots = map.tables.iter().map(|table| table.slots.len());
        slots.sum::<usize>() * size_of::<Slot>()
    }

    #[test]
    fn few_keys_take_little_memory_however_many_offsets_they_have() {
        let mut map = KeyMap::new(48 * MIB);
        assert!((0..20_000i64).all(|n| map.insert(&(n % 100).to_be_bytes(), Offset(n))));
        assert_eq!(map.get(&7i64.to_be_bytes()), Some(Offset(19_907)));
        assert!(size_bytes(&map) < 64 * KIB);
    }

    #[test]
    fn a_map_fills_its_memory_and_then_takes_only_the_keys_it_has() {
        let (bytes_max, key) = (400 * KIB, i64::to_be_bytes);
        let mut map = KeyMap::new(bytes_max);
        let count = (0..).find(|&n| !map.insert(&key(n), Offset(n))).unwrap();
        assert!(size_bytes(&map) <= bytes_max && count as usize > bytes_max / 40);
        assert!((0..count).all(|n| map.get(&key(n)) == Some(Offset(n))));
        assert_eq!(map.get(&key(count)), None);
        assert!(map.insert(&key(0), Offset(count)));
    }
}
