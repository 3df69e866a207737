//! LZ4: one frame of independent blocks, which is all that the Java client can read.
//!
//! The frame is read here and only its blocks by `lz4_flex`, whose own frame reader would accept
//! linked blocks and a missing end mark, and zeroes up to 4 MiB for each batch.

use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{BatchError, CUT_SHORT, Compression, Scratch};

const MAGIC: u32 = 0x184d_2204;

/// The version, block independence, a reserved bit and the use of a dictionary.
const FIXED_FLAGS: u8 = 0b1110_0011;
const VERSION_1_INDEPENDENT: u8 = 0b0110_0000;
const BLOCK_CHECKSUMS_FLAG: u8 = 0b0001_0000;
const CONTENT_SIZE_FLAG: u8 = 0b0000_1000;
const CONTENT_CHECKSUM_FLAG: u8 = 0b0000_0100;

const UNCOMPRESSED_BLOCK_BIT: u32 = 1 << 31;
/// Each further byte of a match's length adds at most this much.
const EXPANSION_MAX: usize = 255;

struct Descriptor {
    flags: u8,
    block_bytes_max: usize,
    content_bytes: Option<u64>,
}

pub fn inflate(mut stored: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    let stored = &mut stored;
    let descriptor = take_descriptor(stored)?;
    loop {
        let word = u32::from_le_bytes(take(stored)?);
        let bytes = (word & !UNCOMPRESSED_BLOCK_BIT) as usize;
        if bytes == 0 {
            break;
        }
        if bytes > descriptor.block_bytes_max {
            return Err(invalid("a block is larger than its frame allows"));
        }
        let block = stored
            .split_off(..bytes)
            .ok_or_else(|| invalid(CUT_SHORT))?;
        if descriptor.flags & BLOCK_CHECKSUMS_FLAG != 0 {
            take_checksum_of(block, stored)?;
        }
        let inflated_bytes = if word & UNCOMPRESSED_BLOCK_BIT == 0 {
            let room_bytes = descriptor.block_bytes_max.min(bytes * EXPANSION_MAX);
            let room = &mut out.spare(room_bytes)?[..room_bytes];
            lz4_flex::block::decompress_into(block, room).map_err(invalid)?
        } else {
            out.spare(bytes)?[..bytes].copy_from_slice(block);
            bytes
        };
        out.advance(inflated_bytes)?;
    }
    if descriptor.flags & CONTENT_CHECKSUM_FLAG != 0 {
        take_checksum_of(out.filled(), stored)?;
    }
    // To the reference decoder, a content size of zero means that it is not known.
    match descriptor.content_bytes {
        Some(bytes @ 1..) if bytes != out.filled().len() as u64 => {
            Err(invalid("the frame gives another size for its content"))
        }
        _ if !stored.is_empty() => Err(invalid("bytes follow the frame")),
        _ => Ok(()),
    }
}

fn take_descriptor(stored: &mut &[u8]) -> Result<Descriptor, BatchError> {
    if u32::from_le_bytes(take(stored)?) != MAGIC {
        return Err(invalid("it does not start as a frame does"));
    }
    let start = *stored;
    let [flags, block_size] = take(stored)?;
    if flags & FIXED_FLAGS != VERSION_1_INDEPENDENT {
        return Err(invalid(
            "a frame must have version 1, independent blocks and no dictionary",
        ));
    }
    let block_bytes_max = match block_size {
        0x40 | 0x50 | 0x60 | 0x70 => 1 << (8 + 2 * (block_size >> 4)),
        _ => return Err(invalid("the frame has an unknown block size")),
    };
    let content_bytes = match flags & CONTENT_SIZE_FLAG {
        0 => None,
        _ => Some(u64::from_le_bytes(take(stored)?)),
    };
    let described = &start[..start.len() - stored.len()];
    if take(stored)? != [(XxHash32::oneshot(0, described) >> 8) as u8] {
        return Err(invalid("the frame descriptor's checksum does not match"));
    }
    Ok(Descriptor {
        flags,
        block_bytes_max,
        content_bytes,
    })
}

fn take_checksum_of(covered: &[u8], stored: &mut &[u8]) -> Result<(), BatchError> {
    if u32::from_le_bytes(take(stored)?) != XxHash32::oneshot(0, covered) {
        return Err(invalid("a checksum does not match"));
    }
    Ok(())
}

fn take<const BYTES: usize>(stored: &mut &[u8]) -> Result<[u8; BYTES], BatchError> {
    let (taken, rest) = stored
        .split_first_chunk()
        .ok_or_else(|| invalid(CUT_SHORT))?;
    *stored = rest;
    Ok(*taken)
}

pub fn compress(plain: &[u8], out: &mut Vec<u8>) {
    let frame = FrameInfo::new()
        .block_size(BlockSize::Max64KB)
        .block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(frame, out);
    encoder
        .write_all(plain)
        .expect("writing to memory succeeds");
    encoder.finish().expect("writing to memory succeeds");
}

fn invalid(cause: impl std::fmt::Display) -> BatchError {
    super::invalid(Compression::Lz4, cause)
}
