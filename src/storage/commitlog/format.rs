//! The bytes of a round. `docs/formats.md` has the layout.
//!
//! Files are reused without being cleared, so old rounds lie around new ones. Every checksum is
//! therefore salted with the run, the shard and the position: bytes are valid only where and when
//! they were written, and a record's payload cannot pose as a round.

use bytes::{Buf, BufMut};

use crate::record::{self, BatchHeader, HEADER_BYTES};
use crate::runtime::disk::{BLOCK_BYTES, Blocks, WriteBuffer};
use crate::storage::checkpoint::RunId;
use crate::storage::layout::LogId;
use crate::storage::log::{Amount, TailBatch};
use crate::types::{Offset, ShardId};

/// The version is in the node's checkpoint, which names the run.
const ROUND_TAG: [u8; 4] = *b"CLRD";
pub const ROUND_HEADER_BYTES: usize = 28;
const ENTRY_HEADER_BYTES: usize = 21;
const CHECKSUM_BYTES: usize = 4;
const SALT_BYTES: usize = 18;
/// A batch's first bytes, up to and with its own checksum, which covers all the rest.
const BATCH_PREFIX_BYTES: usize = 21;
const STARTS_SEGMENT: u8 = 1;

#[derive(Clone, Copy, Debug)]
pub struct Salt {
    pub run: RunId,
    pub shard: ShardId,
}

pub struct RoundHeader {
    pub previous_end: u64,
    /// How far the log was synced when this round was written. That is `previous_end`, unless the
    /// rounds between held only batches with relaxed flushing.
    pub synced_before: u64,
    /// With this header, and without the zeros that fill up the last block.
    pub length: usize,
}

pub struct Entry<'a> {
    pub log: LogId,
    /// The entry applies to a log that ends here.
    pub previous_end: Offset,
    pub starts_segment: bool,
    pub batch: &'a [u8],
}

/// The length of a round that holds `entries`.
pub fn round_bytes(entries: Amount) -> usize {
    ROUND_HEADER_BYTES + entries.count * ENTRY_HEADER_BYTES + entries.bytes
}

pub struct Round {
    pub(super) position: u64,
    pub(super) blocks: Blocks,
    /// After its last block.
    pub(super) end: u64,
}

pub struct RoundBuilder {
    salt: Salt,
    position: u64,
    length: usize,
    buffer: WriteBuffer,
}

impl RoundBuilder {
    /// Begins the round at `position`; exactly `entries` must be added.
    pub(super) fn new(
        salt: Salt,
        position: u64,
        previous_end: u64,
        synced_before: u64,
        entries: Amount,
    ) -> Self {
        let length = round_bytes(entries);
        let mut header = [0; ROUND_HEADER_BYTES];
        let mut fields = &mut header[CHECKSUM_BYTES..];
        fields.put_slice(&ROUND_TAG);
        fields.put_u64(previous_end);
        fields.put_u64(synced_before);
        fields.put_u32(length as u32);
        salt.stamp(position, &mut header);
        let mut buffer = WriteBuffer::with_capacity(length);
        buffer.put(&header);
        Self {
            salt,
            position,
            length,
            buffer,
        }
    }

    pub fn add(&mut self, log: LogId, batch: &TailBatch) {
        let (prefix, rest) = batch.bytes.split_at(BATCH_PREFIX_BYTES);
        let mut covered = [0; ENTRY_HEADER_BYTES + BATCH_PREFIX_BYTES];
        let mut fields = &mut covered[CHECKSUM_BYTES..];
        fields.put_u8(if batch.starts_segment {
            STARTS_SEGMENT
        } else {
            0
        });
        fields.put_u64(log.0);
        fields.put_i64(batch.previous_end.0);
        fields.put_slice(prefix);
        let position = self.position + self.buffer.as_slice().len() as u64;
        self.salt.stamp(position, &mut covered);
        self.buffer.put(&covered);
        self.buffer.put(rest);
    }

    pub fn finish(self) -> Round {
        assert_eq!(self.buffer.as_slice().len(), self.length);
        let end = self.position + self.length.next_multiple_of(BLOCK_BYTES) as u64;
        Round {
            position: self.position,
            blocks: self.buffer.finish(),
            end,
        }
    }
}

impl RoundHeader {
    /// The header at the start of `bytes`, if this run wrote one at `position`.
    pub fn decode(salt: Salt, position: u64, bytes: &[u8]) -> Option<Self> {
        let header = bytes.get(..ROUND_HEADER_BYTES)?;
        let mut fields = header[CHECKSUM_BYTES..].strip_prefix(&ROUND_TAG)?;
        salt.matches(position, header).then(|| Self {
            previous_end: fields.get_u64(),
            synced_before: fields.get_u64(),
            length: fields.get_u32() as usize,
        })
    }
}

impl<'a> Entry<'a> {
    /// The entry at the start of `bytes`, if this run wrote it, whole, at `position`.
    pub fn decode(salt: Salt, position: u64, bytes: &'a [u8]) -> Option<Self> {
        let headers = bytes.get(..ENTRY_HEADER_BYTES + HEADER_BYTES)?;
        if !salt.matches(
            position,
            &headers[..ENTRY_HEADER_BYTES + BATCH_PREFIX_BYTES],
        ) {
            return None;
        }
        let (mut fields, rest) =
            bytes[CHECKSUM_BYTES..].split_at(ENTRY_HEADER_BYTES - CHECKSUM_BYTES);
        let batch = rest.get(..BatchHeader::parse(rest).ok()?.size_bytes())?;
        record::verify_checksum(batch).ok()?;
        Some(Self {
            starts_segment: fields.get_u8() == STARTS_SEGMENT,
            log: LogId(fields.get_u64()),
            previous_end: Offset(fields.get_i64()),
            batch,
        })
    }

    pub fn size_bytes(&self) -> usize {
        ENTRY_HEADER_BYTES + self.batch.len()
    }
}

impl Salt {
    /// Fills in the checksum that `bytes` begin with.
    pub(in crate::storage) fn stamp(self, position: u64, bytes: &mut [u8]) {
        let checksum = self.checksum(position, &bytes[CHECKSUM_BYTES..]);
        bytes[..CHECKSUM_BYTES].copy_from_slice(&checksum);
    }

    fn matches(self, position: u64, bytes: &[u8]) -> bool {
        bytes[..CHECKSUM_BYTES] == self.checksum(position, &bytes[CHECKSUM_BYTES..])
    }

    fn checksum(self, position: u64, covered: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let mut salted = [0; SALT_BYTES + ENTRY_HEADER_BYTES + BATCH_PREFIX_BYTES];
        let mut fields = &mut salted[..];
        fields.put_u64(self.run.0);
        fields.put_u16(self.shard.0);
        fields.put_u64(position);
        fields.put_slice(covered);
        crc32fast::hash(&salted[..SALT_BYTES + covered.len()]).to_be_bytes()
    }
}
