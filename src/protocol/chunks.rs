//! A run of bytes that is held in pieces, so that it can be sent without being gathered first.

use bytes::Bytes;

/// Bytes in pieces: a fetch's record batches, or an encoded frame ready for a vectored write.
///
/// Where the pieces begin and end has no meaning, also not for equality.
#[derive(Clone, Debug, Default)]
pub struct Chunks(pub Vec<Bytes>);

impl Chunks {
    pub fn total_bytes(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    /// The bytes in one piece. Copies only if there are several; a decoded value has at most one.
    pub fn into_bytes(mut self) -> Bytes {
        match self.0.len() {
            0 | 1 => self.0.pop().unwrap_or_default(),
            _ => self.0.concat().into(),
        }
    }
}

impl PartialEq for Chunks {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().flatten().eq(other.0.iter().flatten())
    }
}
