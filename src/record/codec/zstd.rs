//! Zstandard. Its contexts are costly to make, so each thread keeps one of each kind.

use std::cell::Cell;
use std::io::Cursor;

use zstd::zstd_safe::{self, CCtx, DCtx, DParameter, InBuffer, OutBuffer};

use super::{BatchError, CUT_SHORT, Compression, Scratch, invalid};
use crate::types::MIB;

/// 128 MiB: the most that any level asks for, and the most that consumers accept by default.
const WINDOW_LOG_MAX: u32 = 27;
/// Has room for the 8 MiB window that Go clients ask for.
const KEPT_CONTEXT_BYTES_MAX: usize = 10 * MIB;

thread_local! {
    static DECODER: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
    static ENCODER: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
}

pub fn inflate(stored: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    // An error leaves the decoder in the middle of a frame, and so it is not put back.
    let mut decoder = DECODER.take().unwrap_or_else(new_decoder);
    let mut input = InBuffer::around(stored);
    loop {
        let mut output = OutBuffer::around(out.spare(1)?);
        let wanted_bytes = decoder
            .decompress_stream(&mut output, &mut input)
            .map_err(|code| invalid(Compression::Zstd, zstd_safe::get_error_name(code)))?;
        let (bytes, had_room) = (output.pos(), output.pos() < output.capacity());
        out.advance(bytes)?;
        if input.pos() == stored.len() {
            if wanted_bytes == 0 {
                break;
            } else if had_room {
                return Err(invalid(Compression::Zstd, CUT_SHORT));
            }
        }
    }
    if decoder.sizeof() <= KEPT_CONTEXT_BYTES_MAX {
        DECODER.set(Some(decoder));
    }
    Ok(())
}

fn new_decoder() -> DCtx<'static> {
    let mut decoder = DCtx::create();
    decoder
        .set_parameter(DParameter::WindowLogMax(WINDOW_LOG_MAX))
        .expect("the window is within zstd's range");
    decoder
}

pub fn compress(level: i32, plain: &[u8], out: &mut Vec<u8>) {
    let mut encoder = ENCODER.take().unwrap_or_else(CCtx::create);
    out.reserve(zstd_safe::compress_bound(plain.len()));
    let start = out.len() as u64;
    let mut end = Cursor::new(out);
    end.set_position(start);
    encoder
        .compress(&mut end, plain, level)
        .expect("the buffer has room for the worst case");
    if encoder.sizeof() <= KEPT_CONTEXT_BYTES_MAX {
        ENCODER.set(Some(encoder));
    }
}
