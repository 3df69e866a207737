//! Reads the records inside a batch. It checks their structure, and no topic's rules.

use super::error::Malformation;
use super::header::whole_batch;
use super::scratch::Scratch;
use super::{BatchError, BatchHeader, HEADER_BYTES, codec, varint};
use crate::types::{Offset, Timestamp, TimestampType};

pub const TAG_HEADER: &[u8] = b"tag";

/// The records of one batch, inflated if they were compressed.
pub struct Records<'a> {
    header: BatchHeader<'a>,
    stored: &'a [u8],
    inflated: Option<Scratch>,
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The key, the value and the headers as they are written, which another batch can take.
    pub contents: &'a [u8],
    headers: &'a [u8],
}

/// A record's header. Its key should be UTF-8, but no broker checks that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl<'a> Records<'a> {
    /// Opens the batch at the start of `batch`, without verifying its checksum.
    pub fn of(batch: &'a [u8]) -> Result<Self, BatchError> {
        Self::within(batch, crate::types::INFLATED_BATCH_BYTES_MAX)
    }

    /// Like [`Self::of`], with a lower limit on what they may inflate to.
    pub fn within(batch: &'a [u8], inflated_bytes_max: usize) -> Result<Self, BatchError> {
        let (header, batch) = whole_batch(batch)?;
        let stored = &batch[HEADER_BYTES..];
        // A batch that compaction has emptied may name a codec and hold nothing.
        let inflated = match stored {
            [] => None,
            _ => codec::inflate(header.compression()?, stored, inflated_bytes_max)?,
        };
        Ok(Self::new(header, batch, inflated))
    }

    pub(super) fn new(header: BatchHeader<'a>, batch: &'a [u8], inflated: Option<Scratch>) -> Self {
        Self {
            header,
            stored: &batch[HEADER_BYTES..],
            inflated,
        }
    }

    /// The size of the encoded records, once inflated.
    pub fn size_bytes(&self) -> usize {
        self.encoded().len()
    }

    pub fn header(&self) -> BatchHeader<'a> {
        self.header
    }

    /// The records in order, as a consumer sees them. Ends after the first error.
    pub fn iter(&self) -> impl Iterator<Item = Result<Record<'_>, BatchError>> {
        let header = self.header;
        let mut rest = self.encoded();
        let mut indexes = 0..header.record_count();
        std::iter::from_fn(move || {
            let index = indexes.next()?;
            Some(match Encoded::take(&mut rest) {
                Ok(encoded) => Ok(encoded.in_batch(header)),
                Err(cause) => {
                    indexes = 0..0;
                    Err(BatchError::Malformed { index, cause })
                }
            })
        })
    }

    pub(super) fn encoded(&self) -> &[u8] {
        self.inflated.as_ref().map_or(self.stored, Scratch::filled)
    }
}

impl<'a> Record<'a> {
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || take_header(&mut rest).ok())
    }

    /// The value of its last header named `tag`.
    pub fn tag(&self) -> Option<&'a [u8]> {
        let tags = self.headers().filter(|header| header.key == TAG_HEADER);
        tags.last()?.value
    }

    /// The size of its key, its value and its encoded headers, without the lengths of the first two.
    pub(super) fn content_bytes(&self) -> usize {
        let length = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        length(self.key) + length(self.value) + self.headers.len()
    }

    /// As another batch would hold it.
    pub(super) fn encoded(&self, offset_delta: i32, timestamp_delta: i64) -> Encoded<'a> {
        Encoded {
            contents: self.contents,
            timestamp_delta,
            offset_delta,
            key: self.key,
            value: self.value,
            header_count: self.headers().count() as i32,
            headers: self.headers,
        }
    }
}

/// A record as it is written: relative to its batch.
pub(super) struct Encoded<'a> {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub header_count: i32,
    pub headers: &'a [u8],
    /// All from the key on, if the record was read; empty if it is being built.
    pub contents: &'a [u8],
}

impl<'a> Encoded<'a> {
    /// Takes a record from the front of `bytes`.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Self, Malformation> {
        Self::take_body(bytes).and_then(Self::parse)
    }

    /// Takes the length that opens a record, and the body that it measures.
    #[inline(always)]
    pub fn take_body(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformation> {
        take_nullable(bytes)?.ok_or(Malformation::Negative)
    }

    /// Every produced record passes through here; inlined, the validator keeps only the fields
    /// that it looks at.
    #[inline(always)]
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformation> {
        let (_unused_attributes, mut body) = body.split_first().ok_or(Malformation::Short)?;
        let timestamp_delta = varint::take_i64(&mut body)?;
        let offset_delta = varint::take_i32(&mut body)?;
        let contents = body;
        let key = take_nullable(&mut body)?;
        let value = take_nullable(&mut body)?;
        let header_count = varint::take_i32(&mut body)?;
        if header_count < 0 {
            return Err(Malformation::Negative);
        }
        let headers = body;
        for _ in 0..header_count {
            take_header(&mut body)?;
        }
        if !body.is_empty() {
            return Err(Malformation::Long);
        }
        Ok(Self {
            timestamp_delta,
            offset_delta,
            key,
            value,
            header_count,
            headers,
            contents,
        })
    }

    /// The timestamp that the producer gave the record.
    #[inline(always)]
    pub fn create_time(&self, base: Timestamp) -> Timestamp {
        Timestamp(base.0.wrapping_add(self.timestamp_delta))
    }

    fn in_batch(self, header: BatchHeader<'_>) -> Record<'a> {
        Record {
            offset: header.offset_at(self.offset_delta),
            timestamp: match header.timestamp_type() {
                TimestampType::CreateTime => self.create_time(header.base_timestamp()),
                TimestampType::LogAppendTime => header.max_timestamp(),
            },
            key: self.key,
            value: self.value,
            headers: self.headers,
            contents: self.contents,
        }
    }
}

/// The key of a record with these [`Record::contents`].
pub fn key_among(mut contents: &[u8]) -> Option<&[u8]> {
    take_nullable(&mut contents).ok().flatten()
}

#[inline(always)]
fn take_header<'a>(bytes: &mut &'a [u8]) -> Result<Header<'a>, Malformation> {
    Ok(Header {
        key: take_nullable(bytes)?.ok_or(Malformation::Negative)?,
        value: take_nullable(bytes)?,
    })
}

/// Takes a length and that many bytes. Any negative length stands for null.
#[inline(always)]
fn take_nullable<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Malformation> {
    let Ok(length) = usize::try_from(varint::take_i32(bytes)?) else {
        return Ok(None);
    };
    let (taken, rest) = bytes.split_at_checked(length).ok_or(Malformation::Short)?;
    *bytes = rest;
    Ok(Some(taken))
}
