//! Tests of whole batches, and the samples that they share.

mod codecs;
mod oracle;
mod rules;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;

use super::*;
use crate::types::{Compression, LeaderEpoch, Offset, Timestamp};

const NOW: Timestamp = Timestamp(1_800_000_000_000);
const CODECS: [Compression; 5] = [
    Compression::None,
    Compression::Gzip,
    Compression::Snappy,
    Compression::Lz4,
    Compression::Zstd,
];

#[derive(Clone, Debug, PartialEq, Eq)]
struct Sample {
    timestamp: Timestamp,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

fn sample(timestamp: i64, key: Option<&str>) -> Sample {
    Sample {
        timestamp: Timestamp(timestamp),
        key: key.map(Vec::from),
        value: Some(b"value".repeat(20)),
        headers: Vec::new(),
    }
}

fn three_samples() -> Vec<Sample> {
    Vec::from([-5, 7, 0].map(|shift| sample(NOW.0 + shift, Some("key"))))
}

fn random_samples(rng: &mut Rng, field_bytes_max: usize) -> Vec<Sample> {
    let field = |rng: &mut Rng| {
        let bytes = rng.usize(..=field_bytes_max) >> rng.u32(..12);
        (rng.u8(..5) > 0).then(|| (0..bytes).map(|_| rng.u8(..8)).collect::<Vec<_>>())
    };
    (0..rng.usize(1..12))
        .map(|_| Sample {
            timestamp: Timestamp(NOW.0 - (rng.i64(0..1 << 30) >> rng.u32(..30))),
            key: field(rng),
            value: field(rng),
            headers: (0..rng.u8(..3))
                .map(|index| (format!("header {index}").into(), field(rng)))
                .collect(),
        })
        .collect()
}

fn build(compression: Compression, samples: &[Sample]) -> BytesMut {
    let mut builder = BatchBuilder::new(compression);
    for sample in samples {
        let headers = Vec::from_iter(sample.headers.iter().map(|(key, value)| Header {
            key,
            value: value.as_deref(),
        }));
        let (key, value) = (sample.key.as_deref(), sample.value.as_deref());
        builder.push(sample.timestamp, key, value, &headers);
    }
    builder.finish()
}

/// Reads a stored batch, checking all that the broker promises of one.
fn read(batch: &[u8]) -> Vec<Sample> {
    verify_checksum(batch).unwrap();
    let header = BatchHeader::parse(batch).unwrap();
    assert_eq!(header.size_bytes(), batch.len());
    let mut samples = Vec::new();
    for record in Records::of(batch).unwrap().iter() {
        let record = record.unwrap();
        assert_eq!(record.offset, header.base_offset() + samples.len() as i64);
        samples.push(Sample {
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: record
                .headers()
                .map(|header| (header.key.into(), header.value.map(Vec::from)))
                .collect(),
        });
    }
    assert_eq!(
        header.next_offset() - header.base_offset(),
        samples.len() as i64
    );
    let timestamps = samples.iter().map(|sample| sample.timestamp);
    assert_eq!(
        header.max_timestamp(),
        timestamps.fold(Timestamp::NONE, Ord::max)
    );
    samples
}

/// Validates `sent` and stores it at offset 100.
fn produce(sent: &[u8], rules: &Rules) -> Result<Bytes, BatchError> {
    let valid = validate(Bytes::copy_from_slice(sent), sent.len(), rules, NOW)?;
    Ok(valid.assign(Offset(100), LeaderEpoch(7), NOW))
}

/// `batch` with `bytes` written at `at`, under a valid checksum.
fn patched(batch: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    let mut batch = batch.to_vec();
    batch[at..at + bytes.len()].copy_from_slice(bytes);
    header::seal(&mut batch);
    batch
}

/// `batch` with other bytes after its header, under a valid checksum.
fn with_payload(batch: &[u8], payload: &[u8]) -> Vec<u8> {
    let mut batch = [&batch[..HEADER_BYTES], payload].concat();
    header::seal(&mut batch);
    batch
}
