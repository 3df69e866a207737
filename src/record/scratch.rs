//! The buffer that records are inflated into, and the limit on inflation.
//!
//! Each thread keeps one between batches, so that inflating neither allocates nor zeroes memory.

use std::cell::Cell;

use super::BatchError;
use crate::types::{INFLATED_BATCH_BYTES_MAX, KIB, MIB};

/// The most room that a codec asks for without knowing that it will fill it: LZ4's largest block.
/// A buffer that has outgrown this is not kept.
const SPARE_BYTES_MAX: usize = 4 * MIB;
const FIRST_BYTES: usize = 64 * KIB;

thread_local! {
    static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Scratch {
    /// Beyond `filled_bytes` this holds what earlier batches left.
    buffer: Vec<u8>,
    filled_bytes: usize,
    filled_bytes_max: usize,
}

impl Scratch {
    pub fn take() -> Self {
        Self {
            buffer: KEPT.take(),
            filled_bytes: 0,
            filled_bytes_max: INFLATED_BATCH_BYTES_MAX,
        }
    }

    pub fn limit_to(&mut self, bytes: usize) {
        self.filled_bytes_max = bytes;
    }

    pub fn filled(&self) -> &[u8] {
        &self.buffer[..self.filled_bytes]
    }

    /// The unfilled part, grown to at least `bytes_min`.
    pub fn spare(&mut self, bytes_min: usize) -> Result<&mut [u8], BatchError> {
        let buffer_bytes_max = self.filled_bytes_max + SPARE_BYTES_MAX;
        let needed_bytes = self.filled_bytes + bytes_min;
        if needed_bytes > buffer_bytes_max {
            return Err(BatchError::InflatesTooFar);
        }
        if needed_bytes > self.buffer.len() {
            let bytes = needed_bytes.next_power_of_two();
            let bytes = bytes.clamp(FIRST_BYTES, buffer_bytes_max);
            self.buffer.reserve_exact(bytes - self.buffer.len());
            self.buffer.resize(bytes, 0);
        }
        Ok(&mut self.buffer[self.filled_bytes..])
    }

    /// Counts `bytes` of the spare part as filled.
    pub fn advance(&mut self, bytes: usize) -> Result<(), BatchError> {
        self.filled_bytes += bytes;
        if self.filled_bytes > self.filled_bytes_max {
            return Err(BatchError::InflatesTooFar);
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.buffer.len() <= SPARE_BYTES_MAX {
            KEPT.set(std::mem::take(&mut self.buffer));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_modest_buffer_is_kept() {
        Scratch::take().spare(MIB).unwrap();
        assert_eq!(Scratch::take().buffer.len(), MIB);
        Scratch::take().spare(SPARE_BYTES_MAX + 1).unwrap();
        assert_eq!(Scratch::take().buffer.capacity(), 0);
    }
}
