//! Random messages for tests. `message!` implements [`Sample`] for the structs it declares.

use bytes::Bytes;
use fastrand::Rng;

use super::{ApiKey, Chunks, ErrorCode};
use crate::types::{
    KIB, LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerEpoch, ProducerId, Sequence,
    Timestamp, Uuid,
};

pub trait Sample {
    /// A random value that `version` can carry whole.
    fn sample(random: &mut Rng, version: i16) -> Self;
}

macro_rules! samples {
    ($($($type:ty),+ => |$random:pat_param, $version:pat_param| $value:expr;)*) => {$($(
        impl Sample for $type {
            fn sample($random: &mut Rng, $version: i16) -> Self {
                $value
            }
        }
    )+)*};
}

samples! {
    i8, i16, i32, i64, u8, u16, u32, u64 => |random, _| random.u128(..) as Self;
    f64 => |random, _| random.f64() * 1e9;
    bool => |random, _| random.bool();
    Uuid => |random, _| Self(random.u128(..).to_be_bytes());
    ApiKey, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerEpoch, ProducerId,
    Sequence, Timestamp => |random, version| Self(Sample::sample(random, version));
    String => |random, _| {
        let letters = ['a', 'k', 'z', '-', 'é', '語'];
        (0..length(random, 200)).map(|_| letters[random.usize(..letters.len())]).collect()
    };
    Bytes => |random, _| (0..length(random, 4 * KIB)).map(|_| random.u8(..)).collect();
    Chunks => |random, version| Self(Sample::sample(random, version));
}

/// Mostly short, and at times long enough for a longer varint or a linked piece.
fn length(random: &mut Rng, long: usize) -> usize {
    let limit = if random.u8(..8) == 0 { long } else { 6 };
    random.usize(..limit)
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(random: &mut Rng, version: i16) -> Self {
        (0..random.usize(..4))
            .map(|_| T::sample(random, version))
            .collect()
    }
}

impl<T: Sample> Sample for Option<T> {
    fn sample(random: &mut Rng, version: i16) -> Self {
        (random.u8(..4) > 0).then(|| T::sample(random, version))
    }
}
