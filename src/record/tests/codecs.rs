//! The framings that clients send, and payloads that must not be inflated.

use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::*;
use crate::types::{INFLATED_BATCH_BYTES_MAX, MIB};

/// Produces three records, compressed by `compress` under the name of `compression`.
fn produce_as(
    compression: Compression,
    compress: impl Fn(&[u8]) -> Vec<u8>,
) -> Result<(), BatchError> {
    let plain = build(Compression::None, &three_samples());
    let payload = compress(&plain[HEADER_BYTES..]);
    let sent = with_payload(&build(compression, &three_samples()), &payload);
    assert_eq!(read(&produce(&sent, &Rules::default())?), three_samples());
    Ok(())
}

fn compressed(compression: Compression, plain: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    codec::compress(compression, Levels::default(), plain, &mut out);
    out
}

fn lz4_frame(frame: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_not_inflated(result: Result<(), BatchError>) {
    assert!(
        matches!(result, Err(BatchError::Inflate { .. })),
        "{result:?}"
    );
}

#[test]
fn snappy_may_be_raw() {
    let raw = |plain: &[u8]| snap::raw::Encoder::new().compress_vec(plain).unwrap();
    produce_as(Compression::Snappy, raw).unwrap();
}

#[test]
fn snappy_gets_no_memory_for_a_mere_claim() {
    assert_not_inflated(produce_as(Compression::Snappy, |_| {
        vec![0xff, 0xff, 0xff, 0x3f]
    }));
}

#[test]
fn streams_may_be_joined() {
    for codec in [Compression::Gzip, Compression::Snappy, Compression::Zstd] {
        let halves = |plain: &[u8]| {
            [
                compressed(codec, &plain[..50]),
                compressed(codec, &plain[50..]),
            ]
            .concat()
        };
        produce_as(codec, halves).unwrap();
    }
}

#[test]
fn lz4_may_carry_checksums_and_its_size() {
    let full = |plain: &[u8]| {
        let frame = FrameInfo::new()
            .block_size(BlockSize::Max4MB)
            .block_checksums(true)
            .content_checksum(true)
            .content_size(Some(plain.len() as u64));
        lz4_frame(frame, plain)
    };
    produce_as(Compression::Lz4, full).unwrap();
    assert_not_inflated(produce_as(Compression::Lz4, |plain| {
        let mut frame = full(plain);
        *frame.last_mut().unwrap() ^= 1;
        frame
    }));
}

#[test]
fn lz4_blocks_may_not_be_linked() {
    let linked = |plain: &[u8]| lz4_frame(FrameInfo::new().block_mode(BlockMode::Linked), plain);
    assert_not_inflated(produce_as(Compression::Lz4, linked));
}

#[test]
fn a_zstd_window_is_bounded() {
    let with_window = |log: u8| {
        move |plain: &[u8]| {
            let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
            encoder.write_all(plain).unwrap();
            let mut frame = encoder.finish().unwrap();
            frame[5] = (log - 10) << 3;
            frame
        }
    };
    produce_as(Compression::Zstd, with_window(27)).unwrap();
    assert_not_inflated(produce_as(Compression::Zstd, with_window(28)));
}

#[test]
fn a_stream_must_reach_its_end() {
    for &codec in &CODECS[1..] {
        for missing_bytes in 1..10 {
            assert_not_inflated(produce_as(codec, |plain| {
                let whole = compressed(codec, plain);
                whole[..whole.len() - missing_bytes].to_vec()
            }));
            produce_as(codec, |plain| compressed(codec, plain)).unwrap();
        }
    }
}

#[test]
fn inflation_stops_at_the_limit() {
    let mebibytes = INFLATED_BATCH_BYTES_MAX / MIB + 1;
    for &codec in &CODECS[1..] {
        let one = compressed(codec, &vec![0; MIB]);
        let bomb = match codec {
            // Only the blocks repeat: they lie between a 7-byte descriptor and the end mark.
            Compression::Lz4 => {
                let (blocks, end) = one[7..].split_at(one.len() - 11);
                [&one[..7], &blocks.repeat(mebibytes), end].concat()
            }
            _ => one.repeat(mebibytes),
        };
        let inflated =
            codec::inflate(codec, &bomb, crate::types::INFLATED_BATCH_BYTES_MAX).map(drop);
        assert_eq!(inflated, Err(BatchError::InflatesTooFar), "{codec:?}");
    }
}
