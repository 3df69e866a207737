//! gzip. Several members in a row are one stream, as they are to Java.

use std::io::{Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::{BatchError, Compression, Scratch, invalid};

pub fn inflate(stored: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    let mut decoder = MultiGzDecoder::new(stored);
    loop {
        match decoder.read(out.spare(1)?) {
            Ok(0) => return Ok(()),
            Ok(bytes) => out.advance(bytes)?,
            Err(cause) => return Err(invalid(Compression::Gzip, cause)),
        }
    }
}

pub fn compress(level: Option<u32>, plain: &[u8], out: &mut Vec<u8>) {
    let level = level.map_or_else(Default::default, flate2::Compression::new);
    let mut encoder = GzEncoder::new(out, level);
    encoder
        .write_all(plain)
        .and_then(|()| encoder.try_finish())
        .expect("writing to memory succeeds");
}
