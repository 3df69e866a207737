//! Divides a file of batches into sound batches and what lies between them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Buf;
use crc_fast::{CrcAlgorithm, Digest};

use crate::record::{BatchHeader, HEADER_BYTES};
use crate::runtime::disk::DiskError;
use crate::storage::error::Result;
use crate::types::{MIB, Offset};

const READ_BYTES: usize = MIB;
/// Every format begins with an offset and the length of the rest.
const PREFIX_BYTES: u64 = 12;
const FORMAT_AT: usize = 16;
/// In format 2. The checksum covers all that follows it.
const CHECKSUM: Range<usize> = 17..21;

/// A file, read through a buffer that is only as large as the largest piece asked for.
pub struct Source {
    path: PathBuf,
    file: File,
    pub size_bytes: u64,
    start: u64,
    buffer: Vec<u8>,
}

pub struct Scanner {
    source: Source,
    position: u64,
    /// The offsets that the remaining batches may have.
    offsets: Range<Offset>,
}

pub enum Found<'a> {
    /// Its checksum is right and its offsets are in order.
    Batch(BatchHeader<'a>, &'a [u8]),
    /// Zeros up to the end of the file.
    Zeros,
    /// Sound messages in the formats from before Kafka 0.11, and the offset after them.
    OldFormat(Offset),
    Damage(String),
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(DiskError::during("open", path))?;
        let metadata = file.metadata().map_err(DiskError::during("read", path))?;
        Ok(Self {
            path: path.to_owned(),
            file,
            size_bytes: metadata.len(),
            start: 0,
            buffer: Vec::new(),
        })
    }

    /// The `length` bytes at `position`; fewer only where the file ends.
    pub fn get(&mut self, position: u64, length: usize) -> Result<&[u8]> {
        let room_bytes = self.size_bytes.saturating_sub(position) as usize;
        let length = length.min(room_bytes);
        let end = self.start + self.buffer.len() as u64;
        if position < self.start || position + length as u64 > end {
            self.buffer
                .resize(length.max(READ_BYTES).min(room_bytes), 0);
            self.start = position;
            let read = self.file.read_exact_at(&mut self.buffer, position);
            read.map_err(DiskError::during("read", &self.path))?;
        }
        Ok(&self.buffer[(position - self.start) as usize..][..length])
    }

    pub fn for_each_piece(
        &mut self,
        bytes: Range<u64>,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        for position in bytes.clone().step_by(READ_BYTES) {
            visit(self.get(position, READ_BYTES.min((bytes.end - position) as usize))?)?;
        }
        Ok(())
    }
}

impl Found<'_> {
    /// Why this cannot be served; `None` for a batch.
    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::Batch(..) => None,
            Self::Zeros => Some("it holds zeros"),
            Self::OldFormat(_) => Some("the messages have a format from before Kafka 0.11"),
            Self::Damage(cause) => Some(cause),
        }
    }
}

impl Scanner {
    /// For a file whose batches must lie within `first..limit`.
    pub fn open(path: &Path, first: Offset, limit: Option<Offset>) -> Result<Self> {
        Ok(Self {
            source: Source::open(path)?,
            position: 0,
            offsets: first..limit.unwrap_or(Offset::MAX),
        })
    }

    pub fn size_bytes(&self) -> u64 {
        self.source.size_bytes
    }

    /// The next stretch of the file, and what it is.
    pub fn advance(&mut self) -> Result<Option<(Range<u64>, Found<'_>)>> {
        let start = self.position;
        if start == self.source.size_bytes {
            return Ok(None);
        }
        let cause = match self.batch_at(start)? {
            Ok(size_bytes) => {
                self.position += size_bytes as u64;
                let batch = self.source.get(start, size_bytes)?;
                let found = match BatchHeader::parse(batch) {
                    Ok(header) => {
                        self.offsets.start = header.next_offset();
                        Found::Batch(header, batch)
                    }
                    Err(changed_meanwhile) => Found::Damage(changed_meanwhile.to_string()),
                };
                return Ok(Some((start..self.position, found)));
            }
            Err(cause) => cause,
        };
        while let Some((end, next_offset)) = self.old_message_at(self.position)? {
            (self.position, self.offsets.start) = (end, next_offset);
        }
        let found = if self.position > start {
            Found::OldFormat(self.offsets.start)
        } else if self.skip_zeros(start)? == self.source.size_bytes {
            self.position = self.source.size_bytes;
            Found::Zeros
        } else {
            self.position = self.next_batch_after(start)?;
            Found::Damage(cause)
        };
        Ok(Some((start..self.position, found)))
    }

    /// The size of the sound batch at `position`, or why there is none. A length is believed, and
    /// its bytes held in memory, only once the checksum has confirmed it.
    fn batch_at(&mut self, position: u64) -> Result<std::result::Result<usize, String>> {
        let bytes = self.source.get(position, HEADER_BYTES)?.to_vec();
        let header = match BatchHeader::parse(&bytes) {
            Ok(header) => header,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let end = position + header.size_bytes() as u64;
        let (first, next) = (header.base_offset(), header.next_offset());
        let out_of_order = || Ok(Err(format!("the batch's offset, {first}, is out of order")));
        if end > self.source.size_bytes {
            return Ok(Err("the batch runs past the end of the file".into()));
        }
        if first < self.offsets.start || next <= first || next > self.offsets.end {
            return out_of_order();
        }
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        let covered = position + CHECKSUM.end as u64..end;
        self.source.for_each_piece(covered, |piece| {
            digest.update(piece);
            Ok(())
        })?;
        if (digest.finalize() as u32).to_be_bytes() != bytes[CHECKSUM] {
            return Ok(Err("the batch's checksum is wrong".into()));
        }
        // No checksum covers an offset, and one that was raised looks like a gap. The next batch
        // tells them apart: it then leaves room for this one, but not where this one claims to be.
        if first > self.offsets.start
            && let Ok(following) = BatchHeader::parse(self.source.get(end, HEADER_BYTES)?)
            && (self.offsets.start + (next - first)..next).contains(&following.base_offset())
        {
            return out_of_order();
        }
        Ok(Ok(header.size_bytes()))
    }

    /// The end of the sound message of format 0 or 1 at `position`, and the offset after it.
    fn old_message_at(&mut self, position: u64) -> Result<Option<(u64, Offset)>> {
        let mut fields = self.source.get(position, FORMAT_AT + 1)?;
        if !matches!(fields.get(FORMAT_AT), Some(0 | 1)) {
            return Ok(None);
        }
        let (offset, length, checksum) = (fields.get_i64(), fields.get_u32(), fields.get_u32());
        let covered = position + FORMAT_AT as u64..position + PREFIX_BYTES + u64::from(length);
        let end = covered.end;
        let in_order = self.offsets.contains(&Offset(offset));
        if covered.is_empty() || end > self.source.size_bytes || !in_order {
            return Ok(None);
        }
        let mut hasher = crc32fast::Hasher::new();
        self.source.for_each_piece(covered, |piece| {
            hasher.update(piece);
            Ok(())
        })?;
        Ok((hasher.finalize() == checksum).then_some((end, Offset(offset + 1))))
    }

    fn skip_zeros(&mut self, mut position: u64) -> Result<u64> {
        loop {
            let bytes = self.source.get(position, READ_BYTES / 16)?;
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            position += zeros as u64;
            if zeros < bytes.len() || zeros == 0 {
                return Ok(position);
            }
        }
    }

    /// Where the next sound batch begins, or else the end of the file.
    fn next_batch_after(&mut self, damaged: u64) -> Result<u64> {
        let size_bytes = self.source.size_bytes;
        // The length comes first, since a search could find a batch within a record's value.
        if let Ok(header) = BatchHeader::parse(self.source.get(damaged, HEADER_BYTES)?) {
            let end = damaged + header.size_bytes() as u64;
            if end == size_bytes || (end < size_bytes && self.batch_at(end)?.is_ok()) {
                return Ok(end);
            }
        }
        for position in damaged + 1..size_bytes {
            let header = BatchHeader::parse(self.source.get(position, HEADER_BYTES)?);
            let is_plausible = header.is_ok_and(|header| {
                let records_max = i64::from(header.last_offset_delta()) + 1;
                (0..=records_max).contains(&header.record_count().into())
                    && header.compression().is_ok()
            });
            if is_plausible && self.batch_at(position)?.is_ok() {
                return Ok(position);
            }
        }
        Ok(size_bytes)
    }
}
