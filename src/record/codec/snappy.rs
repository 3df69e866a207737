//! Snappy. The Java client frames it as xerial's library does; librdkafka sends one raw block.

use super::{BatchError, CUT_SHORT, Compression, Scratch};
use crate::types::KIB;

/// The magic, the version written and the oldest version that can read it.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 * KIB;
/// Snappy's densest element is a 3-byte copy of 64 bytes.
const EXPANSION_MAX: usize = 22;

pub fn inflate(mut stored: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    let magic = &XERIAL_HEADER[..XERIAL_MAGIC_BYTES];
    if !stored.starts_with(magic) {
        return inflate_block(stored, out);
    }
    while !stored.is_empty() {
        // Streams may be joined, so a header can stand wherever a block can.
        if stored.starts_with(magic) {
            take(&mut stored, XERIAL_HEADER.len())?;
            continue;
        }
        let (length, mut rest) = stored
            .split_first_chunk()
            .ok_or_else(|| invalid(CUT_SHORT))?;
        inflate_block(take(&mut rest, u32::from_be_bytes(*length) as usize)?, out)?;
        stored = rest;
    }
    Ok(())
}

fn inflate_block(block: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    let claimed_bytes = snap::raw::decompress_len(block).map_err(invalid)?;
    if claimed_bytes > block.len() * EXPANSION_MAX {
        return Err(invalid("a block claims more bytes than it can hold"));
    }
    let inflated = snap::raw::Decoder::new().decompress(block, out.spare(claimed_bytes)?);
    out.advance(inflated.map_err(invalid)?)
}

pub fn compress(plain: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(XERIAL_HEADER);
    let mut encoder = snap::raw::Encoder::new();
    let mut block = vec![0; snap::raw::max_compress_len(plain.len().min(XERIAL_BLOCK_BYTES))];
    for chunk in plain.chunks(XERIAL_BLOCK_BYTES) {
        let bytes = encoder
            .compress(chunk, &mut block)
            .expect("the block has room for the worst case");
        out.extend_from_slice(&(bytes as u32).to_be_bytes());
        out.extend_from_slice(&block[..bytes]);
    }
}

fn take<'a>(stored: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], BatchError> {
    stored.split_off(..bytes).ok_or_else(|| invalid(CUT_SHORT))
}

fn invalid(cause: impl std::fmt::Display) -> BatchError {
    super::invalid(Compression::Snappy, cause)
}
