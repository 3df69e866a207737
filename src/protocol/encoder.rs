//! Writes primitive values, and links large byte fields into the output instead of copying them.

use bytes::Bytes;

use super::wire::{Prefix, Version, Wire};
use super::{Chunks, ErrorCode};
use crate::types::KIB;

/// Below this, a copy costs less than two more entries in a vectored write.
const LINKED_BYTES_MIN: usize = 2 * KIB;

/// Holds most messages without growing.
const INITIAL_BYTES: usize = 256;

/// Encoding cannot fail. It panics on a byte field or a frame of 2 GiB or more, which the format
/// cannot express and callers' own limits must prevent.
pub struct Encoder {
    version: Version,
    buffer: Vec<u8>,
    /// Each large piece, with the position in `buffer` at which it belongs.
    links: Vec<(usize, Bytes)>,
    /// The errors among the codes that were written.
    pub(super) errors: Vec<ErrorCode>,
}

impl Encoder {
    pub fn new(version: Version) -> Self {
        Self {
            version,
            buffer: Vec::with_capacity(INITIAL_BYTES),
            links: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// Encodes what `write` writes, behind its length in four bytes.
    pub(super) fn frame(version: Version, write: impl FnOnce(&mut Self)) -> Chunks {
        const LENGTH_BYTES: usize = size_of::<i32>();
        let mut encoder = Self::new(version);
        encoder.raw(&[0; LENGTH_BYTES]);
        write(&mut encoder);
        let linked_bytes: usize = encoder.links.iter().map(|(_, piece)| piece.len()).sum();
        let length = i32::try_from(encoder.buffer.len() - LENGTH_BYTES + linked_bytes)
            .expect("a frame is shorter than 2 GiB");
        encoder.buffer[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        encoder.finish()
    }

    /// The output, in which no piece is empty.
    pub fn finish(self) -> Chunks {
        let mut buffer = Bytes::from(self.buffer);
        let mut pieces = Vec::with_capacity(2 * self.links.len() + 1);
        let mut taken = 0;
        for (position, piece) in self.links {
            if position > taken {
                pieces.push(buffer.split_to(position - taken));
                taken = position;
            }
            pieces.push(piece);
        }
        if !buffer.is_empty() {
            pieces.push(buffer);
        }
        Chunks(pieces)
    }

    #[inline]
    pub fn version(&self) -> Version {
        self.version
    }

    /// Announces the tagged fields that end a struct; versions that are not flexible have none.
    #[inline]
    pub fn tagged_field_count(&mut self, count: u32) {
        if self.version.flexible {
            self.varint(count);
        }
    }

    pub fn tagged_field(&mut self, tag: u32, value: &impl Wire) {
        let value = value.to_bytes(self.version);
        self.varint(tag);
        self.varint(u32::try_from(value.len()).expect("a field is shorter than 2 GiB"));
        self.bytes(&value);
    }

    /// Writes `value` as `version` has it, whatever the version of the rest.
    pub(super) fn in_version(&mut self, version: Version, value: &impl Wire) {
        let own = std::mem::replace(&mut self.version, version);
        value.encode(self);
        self.version = own;
    }

    #[inline]
    pub(super) fn raw(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    #[inline]
    pub(super) fn bytes(&mut self, piece: &Bytes) {
        if piece.len() < LINKED_BYTES_MIN {
            self.raw(piece);
        } else {
            self.links.push((self.buffer.len(), piece.clone()));
        }
    }

    /// Writes the length of a string, an array or a byte field; `None` stands for null.
    #[inline]
    pub(super) fn length(&mut self, prefix: Prefix, length: Option<usize>) {
        let length = length
            .map_or(Ok(-1), i32::try_from)
            .expect("a field is shorter than 2 GiB");
        match prefix {
            _ if self.version.flexible => self.varint(length.cast_unsigned().wrapping_add(1)),
            Prefix::Short => i16::try_from(length)
                .expect("a string is cut to fit")
                .encode(self),
            Prefix::Long => length.encode(self),
        }
    }

    #[inline]
    fn varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.buffer.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.buffer.push(value as u8);
    }
}
