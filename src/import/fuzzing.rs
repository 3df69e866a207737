//! The records of Kafka's metadata log.

use bytes::Bytes;

use super::cluster::Cluster;
use crate::types::fuzzing::{Target, joined, pieces, small_bytes};

pub const TARGETS: &[Target] = &[Target {
    name: "kafka-metadata",
    run: |input| {
        let mut cluster = Cluster::default();
        for value in pieces(input) {
            drop(cluster.replay(Bytes::copy_from_slice(value)));
        }
    },
    sample: |random| {
        let mut value = |_| {
            let frame = vec![1, random.u8(..28), 0];
            joined([&[frame, small_bytes(random)].concat()[..]])
        };
        (0..3).flat_map(&mut value).collect()
    },
}];
