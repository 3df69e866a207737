//! Batches, as a producer sends them and as a damaged log may hold them.

use bytes::Bytes;
use fastrand::Rng;

use super::*;
use crate::types::fuzzing::{Target, choose, small_bytes};
use crate::types::{Compression, LeaderEpoch, MIB, Offset, Timestamp};

const NOW: Timestamp = Timestamp(1_700_000_000_000);
const CODECS: [Compression; 5] = [
    Compression::None,
    Compression::Gzip,
    Compression::Snappy,
    Compression::Lz4,
    Compression::Zstd,
];

pub const TARGETS: &[Target] = &[Target {
    name: "batch",
    run,
    sample: |random| [vec![random.u8(..)], sample_batch(random)].concat(),
}];

pub fn sample_batch(random: &mut Rng) -> Vec<u8> {
    let mut builder = BatchBuilder::new(CODECS[random.usize(..CODECS.len())]);
    let names: [&[u8]; 4] = [TAG_HEADER, b"deliver-at", b"deliver-after", b"delay-level"];
    for _ in 0..random.usize(1..4) {
        let (key, value) = (small_bytes(random), small_bytes(random));
        let header = Header {
            key: names[random.usize(..names.len())],
            value: Some(b"1000"),
        };
        let (key, value) = (
            random.bool().then_some(&*key),
            random.bool().then_some(&*value),
        );
        builder.push(NOW, key, value, &[header]);
    }
    builder.finish().into()
}

/// Gives it the length and the checksum that fit its bytes.
pub fn sealed_batch(bytes: &[u8]) -> Vec<u8> {
    let mut batch = bytes.to_vec();
    if batch.len() >= HEADER_BYTES {
        header::seal(&mut batch);
    }
    batch
}

fn run(input: &[u8]) {
    let delay = DelayRules {
        batch_bytes_max: MIB,
        keys_required: false,
    };
    let cases = [
        (None, None),
        (Some(Compression::None), None),
        (Some(Compression::Lz4), None),
        (None, Some(delay)),
    ];
    let (&(compression, delay), bytes) = choose(&cases, input);
    batches(bytes).take_while(Result::is_ok).count();
    let batch = sealed_batch(bytes);
    read_stored(&batch);
    let rules = Rules {
        inflated_bytes_max: MIB,
        compression,
        delay,
        ..Rules::default()
    };
    if let Ok(valid) = validate(Bytes::from(batch), usize::MAX, &rules, NOW) {
        let count = valid.header().record_count();
        let stored = valid.assign(Offset(7), LeaderEpoch(1), NOW);
        verify_checksum(&stored).expect("a valid batch is sealed");
        let records = Records::of(&stored).expect("a valid batch can be opened");
        let offsets = records.iter().map(|it| it.expect("and read").offset.0);
        assert!(offsets.eq(7..7 + i64::from(count)));
    }
}

fn read_stored(batch: &[u8]) {
    let Ok(records) = Records::within(batch, MIB) else {
        return;
    };
    for record in records.iter().map_while(Result::ok) {
        std::hint::black_box((record.tag(), record.due(), record.headers().count()));
    }
    drop(records);
    MarkerRecord::of(batch);
    drop(for_each_key(batch, |_| ()));
    drop(retain(batch, None, |record| record.offset.0 % 2 == 0));
}
