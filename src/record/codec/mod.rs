//! The four compression codecs, in the framings that Kafka's clients use. They see only bytes.

mod gzip;
mod lz4;
mod snappy;
mod zstd;

use std::fmt::Display;

use super::BatchError;
use super::scratch::Scratch;
use crate::types::Compression;

/// How hard to compress, on Kafka's scales. Our LZ4 encoder has one level, and snappy has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    /// 1 to 9; `None` for the codec's default.
    pub gzip: Option<u32>,
    pub zstd: i32,
}

impl Default for Levels {
    fn default() -> Self {
        Self {
            gzip: None,
            zstd: 3,
        }
    }
}

/// Inflates `stored`, unless it is not compressed.
pub fn inflate(
    compression: Compression,
    stored: &[u8],
    bytes_max: usize,
) -> Result<Option<Scratch>, BatchError> {
    let inflate = match compression {
        Compression::None => return Ok(None),
        Compression::Gzip => gzip::inflate,
        Compression::Snappy => snappy::inflate,
        Compression::Lz4 => lz4::inflate,
        Compression::Zstd => zstd::inflate,
    };
    let mut out = Scratch::take();
    out.limit_to(bytes_max);
    inflate(stored, &mut out)?;
    Ok(Some(out))
}

/// Appends `plain`, compressed, to `out`.
pub fn compress(compression: Compression, levels: Levels, plain: &[u8], out: &mut Vec<u8>) {
    match compression {
        Compression::None => out.extend_from_slice(plain),
        Compression::Gzip => gzip::compress(levels.gzip, plain, out),
        Compression::Snappy => snappy::compress(plain, out),
        Compression::Lz4 => lz4::compress(plain, out),
        Compression::Zstd => zstd::compress(levels.zstd, plain, out),
    }
}

const CUT_SHORT: &str = "it ends too soon";

#[cold]
fn invalid(compression: Compression, cause: impl Display) -> BatchError {
    BatchError::Inflate {
        compression,
        cause: cause.to_string(),
    }
}
