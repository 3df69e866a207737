//! The partition for a key, as Kafka's Java producer chooses it.

use crate::types::PartitionIndex;

const SEED: u32 = 0x9747_b28c;
const MULTIPLIER: u32 = 0x5bd1_e995;

pub fn partition_of(key: &[u8], partition_count: usize) -> PartitionIndex {
    let positive = murmur2(key) & i32::MAX.cast_unsigned();
    PartitionIndex((positive as usize % partition_count) as i32)
}

/// The 32-bit MurmurHash2.
fn murmur2(bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let mut hash = SEED ^ bytes.len() as u32;
    for &word in words {
        let word = u32::from_le_bytes(word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (word ^ (word >> 24)).wrapping_mul(MULTIPLIER);
    }
    if !rest.is_empty() {
        let mut word = [0; 4];
        word[..rest.len()].copy_from_slice(rest);
        hash = (hash ^ u32::from_le_bytes(word)).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answers are those of `BuiltInPartitioner.partitionForKey` in kafka-clients 4.4.0.
    #[test]
    fn keys_go_where_kafka_sends_them() {
        let keys = ["", "a", "ab", "abc", "abcd", "customer-42", "été"];
        let found = keys.map(|key| partition_of(key.as_bytes(), 1000).0);
        assert_eq!(found, [681, 524, 434, 107, 100, 153, 73]);
    }
}
