//! Counts the producers that all logs of the process know, since any client can make up ids.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What a log takes for one, with the spare room of its table.
const PRODUCER_BYTES: usize = 320;

static TOTAL: AtomicUsize = AtomicUsize::new(0);

/// One table's part of the total.
#[derive(Debug, Default)]
pub struct ProducerCount(usize);

pub fn producer_state_bytes() -> usize {
    TOTAL.load(Relaxed) * PRODUCER_BYTES
}

impl ProducerCount {
    #[inline]
    pub fn set(&mut self, count: usize) {
        if count != self.0 {
            TOTAL.fetch_add(count.wrapping_sub(self.0), Relaxed);
            self.0 = count;
        }
    }
}

/// A copy of a table has no further producers.
impl Clone for ProducerCount {
    fn clone(&self) -> Self {
        Self(0)
    }
}

impl Drop for ProducerCount {
    fn drop(&mut self) {
        self.set(0);
    }
}
