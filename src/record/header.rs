//! The 61 bytes that open a batch. Only this file knows where each field lies.

use super::BatchError;
use crate::types::{
    Compression, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp, TimestampType,
};

pub const HEADER_BYTES: usize = 61;

const BASE_OFFSET_AT: usize = 0;
const LENGTH_AT: usize = 8;
/// The length counts the bytes from here on.
const LEADER_EPOCH_AT: usize = 12;
const FORMAT_AT: usize = 16;
const CHECKSUM_AT: usize = 17;
/// The checksum covers the bytes from here on, so a broker places a batch without renewing it.
const ATTRIBUTES_AT: usize = 21;
const LAST_OFFSET_DELTA_AT: usize = 23;
const BASE_TIMESTAMP_AT: usize = 27;
const MAX_TIMESTAMP_AT: usize = 35;
const PRODUCER_ID_AT: usize = 43;
const PRODUCER_EPOCH_AT: usize = 51;
const BASE_SEQUENCE_AT: usize = 53;
const RECORD_COUNT_AT: usize = 57;

/// Every flag is in the low byte of the attributes.
const FLAGS_AT: usize = ATTRIBUTES_AT + 1;
const CODEC_BITS: u8 = 0x07;
const LOG_APPEND_TIME_BIT: u8 = 0x08;
const TRANSACTIONAL_BIT: u8 = 0x10;
const CONTROL_BIT: u8 = 0x20;
const DELETE_HORIZON_BIT: u8 = 0x40;

const FORMAT: i8 = 2;
/// The length of an empty message in format 0, the shortest of any format.
const LENGTH_MIN_OF_ANY_FORMAT: i32 = 14;

#[derive(Clone, Copy, Debug)]
pub struct BatchHeader<'a>(&'a [u8; HEADER_BYTES]);

impl<'a> BatchHeader<'a> {
    /// Reads the header at the start of `bytes`; the records need not follow. Checks the format
    /// and that the length is possible, but not the checksum.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let header = Self(bytes.first_chunk().ok_or(BatchError::Truncated {
            needed_bytes: HEADER_BYTES,
            present_bytes: bytes.len(),
        })?);
        let length = header.length();
        let shortest = (HEADER_BYTES - LEADER_EPOCH_AT) as i32;
        let longest = i32::MAX - LEADER_EPOCH_AT as i32;
        if !(shortest..=longest).contains(&length) {
            return Err(BatchError::Length(length));
        }
        check_format(i8::from_be_bytes(header.field(FORMAT_AT)))?;
        Ok(header)
    }

    /// The header of a batch that this module has already checked or built.
    pub(super) fn of_whole(batch: &'a [u8]) -> Self {
        Self(batch.first_chunk().expect("a batch has a header"))
    }

    pub fn base_offset(self) -> Offset {
        Offset(i64::from_be_bytes(self.field(BASE_OFFSET_AT)))
    }

    pub fn last_offset_delta(self) -> i32 {
        i32::from_be_bytes(self.field(LAST_OFFSET_DELTA_AT))
    }

    /// Saturates, since no checksum covers the base offset.
    pub fn offset_at(self, delta: i32) -> Offset {
        Offset(self.base_offset().0.saturating_add(delta.into()))
    }

    pub fn last_offset(self) -> Offset {
        self.offset_at(self.last_offset_delta())
    }

    pub fn next_offset(self) -> Offset {
        Offset(self.last_offset().0.saturating_add(1))
    }

    /// The size of the whole batch, header included.
    pub fn size_bytes(self) -> usize {
        LEADER_EPOCH_AT + self.length() as usize
    }

    pub fn leader_epoch(self) -> LeaderEpoch {
        LeaderEpoch(i32::from_be_bytes(self.field(LEADER_EPOCH_AT)))
    }

    pub(super) fn base_timestamp(self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.field(BASE_TIMESTAMP_AT)))
    }

    pub fn max_timestamp(self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.field(MAX_TIMESTAMP_AT)))
    }

    pub fn timestamp_type(self) -> TimestampType {
        if self.0[FLAGS_AT] & LOG_APPEND_TIME_BIT == 0 {
            TimestampType::CreateTime
        } else {
            TimestampType::LogAppendTime
        }
    }

    pub fn compression(self) -> Result<Compression, BatchError> {
        match self.0[FLAGS_AT] & CODEC_BITS {
            0 => Ok(Compression::None),
            1 => Ok(Compression::Gzip),
            2 => Ok(Compression::Snappy),
            3 => Ok(Compression::Lz4),
            4 => Ok(Compression::Zstd),
            codec => Err(BatchError::UnknownCompression(codec)),
        }
    }

    /// The time from which compaction may remove the batch's tombstones, once it has set one.
    pub fn delete_horizon(self) -> Option<Timestamp> {
        (self.0[FLAGS_AT] & DELETE_HORIZON_BIT != 0).then(|| self.base_timestamp())
    }

    pub fn is_transactional(self) -> bool {
        self.0[FLAGS_AT] & TRANSACTIONAL_BIT != 0
    }

    pub fn is_control(self) -> bool {
        self.0[FLAGS_AT] & CONTROL_BIT != 0
    }

    /// Whether an idempotent producer sent the batch. Every negative id means that none did.
    pub fn has_producer_id(self) -> bool {
        self.producer_id() > ProducerId::NONE
    }

    pub fn producer_id(self) -> ProducerId {
        ProducerId(i64::from_be_bytes(self.field(PRODUCER_ID_AT)))
    }

    pub fn producer_epoch(self) -> ProducerEpoch {
        ProducerEpoch(i16::from_be_bytes(self.field(PRODUCER_EPOCH_AT)))
    }

    pub fn base_sequence(self) -> Sequence {
        Sequence(i32::from_be_bytes(self.field(BASE_SEQUENCE_AT)))
    }

    pub fn last_sequence(self) -> Sequence {
        match self.base_sequence() {
            Sequence::NONE => Sequence::NONE,
            base => base.advanced_by(self.last_offset_delta()),
        }
    }

    pub fn record_count(self) -> i32 {
        i32::from_be_bytes(self.field(RECORD_COUNT_AT))
    }

    fn length(self) -> i32 {
        i32::from_be_bytes(self.field(LENGTH_AT))
    }

    #[inline(always)]
    fn field<const BYTES: usize>(self, at: usize) -> [u8; BYTES] {
        *self.0[at..].first_chunk().expect("a field of the header")
    }
}

fn check_format(format: i8) -> Result<(), BatchError> {
    match format {
        FORMAT => Ok(()),
        0 | 1 => Err(BatchError::OldFormat(format)),
        _ => Err(BatchError::UnknownFormat(format)),
    }
}

/// The batch at the start of `bytes`, all of which must be there.
pub(super) fn whole_batch(bytes: &[u8]) -> Result<(BatchHeader<'_>, &[u8]), BatchError> {
    let header = BatchHeader::parse(bytes)?;
    let batch = bytes
        .get(..header.size_bytes())
        .ok_or(BatchError::Truncated {
            needed_bytes: header.size_bytes(),
            present_bytes: bytes.len(),
        })?;
    Ok((header, batch))
}

/// Whether `bytes` start with a whole batch or message of any format that Kafka has had. They all
/// keep their length and their format version in the same places.
pub(super) fn starts_with_any_format(bytes: &[u8]) -> Result<bool, BatchError> {
    let Some([.., a, b, c, d]) = bytes.first_chunk::<LEADER_EPOCH_AT>() else {
        return Ok(false);
    };
    let length = i32::from_be_bytes([*a, *b, *c, *d]);
    if length < LENGTH_MIN_OF_ANY_FORMAT {
        return Err(BatchError::Length(length));
    }
    match bytes.get(FORMAT_AT).map(|format| format.cast_signed()) {
        None | Some(0..=FORMAT) => Ok(bytes.len() - LEADER_EPOCH_AT >= length as usize),
        Some(format) => Err(BatchError::UnknownFormat(format)),
    }
}

/// The first batch of what a producer sent, with the errors that Kafka gives a producer.
pub(super) fn produced_batch(bytes: &[u8]) -> Result<(BatchHeader<'_>, &[u8]), BatchError> {
    if !starts_with_any_format(bytes)? {
        return Err(BatchError::NoBatch);
    }
    check_format(bytes[FORMAT_AT].cast_signed())?;
    whole_batch(bytes)
}

/// The whole batches at the start of `bytes`, each with its header. Checksums are not verified.
///
/// Ends at a batch that is cut short, as the last of a read may be, and after the first error.
pub fn batches(
    mut bytes: &[u8],
) -> impl Iterator<Item = Result<(BatchHeader<'_>, &[u8]), BatchError>> {
    std::iter::from_fn(move || {
        let rest = std::mem::take(&mut bytes);
        match whole_batch(rest) {
            Ok((header, batch)) => {
                bytes = &rest[batch.len()..];
                Some(Ok((header, batch)))
            }
            Err(BatchError::Truncated { .. }) => None,
            Err(error) => Some(Err(error)),
        }
    })
}

/// Verifies the batch at the start of `batch`. The checksum does not cover the base offset or the
/// leader epoch.
pub fn verify_checksum(batch: &[u8]) -> Result<(), BatchError> {
    let (header, batch) = whole_batch(batch)?;
    let stored = u32::from_be_bytes(header.field(CHECKSUM_AT));
    let computed = checksum(batch);
    if stored == computed {
        Ok(())
    } else {
        Err(BatchError::Checksum { stored, computed })
    }
}

fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[ATTRIBUTES_AT..])
}

/// Gives one whole batch its place in a log. Its checksum stays valid.
pub fn set_placement(batch: &mut [u8], base_offset: Offset, epoch: LeaderEpoch) {
    put(batch, BASE_OFFSET_AT, base_offset.0.to_be_bytes());
    put(batch, LEADER_EPOCH_AT, epoch.0.to_be_bytes());
}

/// Makes one whole batch an idempotent producer's, and renews its checksum.
pub fn set_producer(batch: &mut [u8], id: ProducerId, epoch: ProducerEpoch, base: Sequence) {
    put_producer(batch, id, epoch, base);
    seal(batch);
}

/// Sets the length and the checksum of one whole batch. Every `put_` function needs this after it.
pub(super) fn seal(batch: &mut [u8]) {
    let length = i32::try_from(batch.len() - LEADER_EPOCH_AT).expect("a batch is under 2 GiB");
    put(batch, LENGTH_AT, length.to_be_bytes());
    let checksum = checksum(batch);
    put(batch, CHECKSUM_AT, checksum.to_be_bytes());
}

/// The header of an uncompressed batch that has no records, no producer and no place in a log.
pub(super) fn blank() -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    put(&mut header, FORMAT_AT, FORMAT.to_be_bytes());
    set_placement(&mut header, Offset(0), LeaderEpoch::NONE);
    put_producer(
        &mut header,
        ProducerId::NONE,
        ProducerEpoch::NONE,
        Sequence::NONE,
    );
    header
}

pub(super) fn put_producer(batch: &mut [u8], id: ProducerId, epoch: ProducerEpoch, base: Sequence) {
    put(batch, PRODUCER_ID_AT, id.0.to_be_bytes());
    put(batch, PRODUCER_EPOCH_AT, epoch.0.to_be_bytes());
    put(batch, BASE_SEQUENCE_AT, base.0.to_be_bytes());
}

pub(super) fn put_transactional(batch: &mut [u8]) {
    batch[FLAGS_AT] |= TRANSACTIONAL_BIT;
}

pub(super) fn put_control(batch: &mut [u8]) {
    batch[FLAGS_AT] |= CONTROL_BIT;
}

pub(super) fn put_records(batch: &mut [u8], count: i32, base_timestamp: Timestamp) {
    put(batch, RECORD_COUNT_AT, count.to_be_bytes());
    put(batch, LAST_OFFSET_DELTA_AT, (count - 1).to_be_bytes());
    put(batch, BASE_TIMESTAMP_AT, base_timestamp.0.to_be_bytes());
}

pub(super) fn put_last_offset_delta(batch: &mut [u8], delta: i32) {
    put(batch, LAST_OFFSET_DELTA_AT, delta.to_be_bytes());
}

pub(super) fn put_remaining_records(batch: &mut [u8], count: i32, new_horizon: Option<Timestamp>) {
    put(batch, RECORD_COUNT_AT, count.to_be_bytes());
    if let Some(horizon) = new_horizon {
        batch[FLAGS_AT] |= DELETE_HORIZON_BIT;
        put(batch, BASE_TIMESTAMP_AT, horizon.0.to_be_bytes());
    }
}

pub(super) fn put_max_timestamp(batch: &mut [u8], kind: TimestampType, max: Timestamp) {
    match kind {
        TimestampType::CreateTime => batch[FLAGS_AT] &= !LOG_APPEND_TIME_BIT,
        TimestampType::LogAppendTime => batch[FLAGS_AT] |= LOG_APPEND_TIME_BIT,
    }
    put(batch, MAX_TIMESTAMP_AT, max.0.to_be_bytes());
}

pub(super) fn put_compression(batch: &mut [u8], compression: Compression) {
    let codec = match compression {
        Compression::None => 0,
        Compression::Gzip => 1,
        Compression::Snappy => 2,
        Compression::Lz4 => 3,
        Compression::Zstd => 4,
    };
    batch[FLAGS_AT] = batch[FLAGS_AT] & !CODEC_BITS | codec;
}

fn put<const BYTES: usize>(batch: &mut [u8], at: usize, field: [u8; BYTES]) {
    batch[at..at + BYTES].copy_from_slice(&field);
}
