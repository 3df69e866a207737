//! Builds batches from records that are picked out of stored ones.
//!
//! The records keep their offsets, timestamps and leader epochs. The batches have no producer, and
//! each begins and ends at a record that it holds.

use bytes::Bytes;

use super::builder::put_record;
use super::header::{self, BatchHeader, HEADER_BYTES};
use super::{Levels, Record, codec};
use crate::types::{Compression, KIB, LeaderEpoch, MIB, Offset, Timestamp, TimestampType};

/// Enough to compress well, and little for a client to inflate at once.
const BATCH_BYTES: usize = 256 * KIB;
/// Bounds what a record takes beyond its key, its value and its headers.
const RECORD_OVERHEAD_BYTES_MAX: usize = 36;
/// A millisecond or two of compression, counted in the bytes that LZ4 would get through.
const QUICK_EFFORT_MAX: usize = MIB;

#[derive(Default)]
pub struct Excerpts {
    /// Each draft's header, still blank, and its records, not yet compressed.
    bytes: Vec<u8>,
    drafts: Vec<Draft>,
}

struct Draft {
    start: usize,
    shared: Shared,
    base_offset: Offset,
    last_offset_delta: i32,
    base_timestamp: Timestamp,
    max_timestamp: Timestamp,
    record_count: i32,
}

/// What the records of one batch must have in common.
#[derive(Clone, Copy, PartialEq)]
struct Shared {
    leader_epoch: LeaderEpoch,
    compression: Compression,
    append_time: Option<Timestamp>,
}

impl Excerpts {
    /// Bounds the size of the finished batches.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The most that pushing `record` adds to [`Self::size_bytes`].
    pub fn growth_bytes_max(record: &Record<'_>) -> usize {
        HEADER_BYTES + RECORD_OVERHEAD_BYTES_MAX + record.content_bytes()
    }

    /// Where the last record ends.
    pub fn next_offset(&self) -> Option<Offset> {
        let last = self.drafts.last()?;
        Some(last.base_offset + (i64::from(last.last_offset_delta) + 1))
    }

    /// `record` is one of `source`'s, and follows all that were pushed before it.
    pub fn push(&mut self, source: BatchHeader<'_>, record: &Record<'_>) {
        let is_stamped = source.timestamp_type() == TimestampType::LogAppendTime;
        let shared = Shared {
            leader_epoch: source.leader_epoch(),
            compression: source.compression().unwrap_or(Compression::None),
            append_time: is_stamped.then_some(record.timestamp),
        };
        let fits = |draft: &Draft| {
            draft.shared == shared
                && self.bytes.len() - draft.start < BATCH_BYTES
                // Some clients read a timestamp's delta, like an offset's, as 32 bits.
                && i32::try_from(record.offset - draft.base_offset).is_ok()
                && record.timestamp.0.abs_diff(draft.base_timestamp.0) <= i32::MAX as u64
        };
        if !self.drafts.last().is_some_and(fits) {
            self.drafts.push(Draft {
                start: self.bytes.len(),
                shared,
                base_offset: record.offset,
                last_offset_delta: 0,
                base_timestamp: record.timestamp,
                max_timestamp: record.timestamp,
                record_count: 0,
            });
            self.bytes.extend(header::blank());
        }
        let draft = self.drafts.last_mut().expect("there is one by now");
        draft.last_offset_delta = (record.offset - draft.base_offset) as i32;
        draft.max_timestamp = draft.max_timestamp.max(record.timestamp);
        draft.record_count += 1;
        let timestamp_delta = record.timestamp.0 - draft.base_timestamp.0;
        put_record(
            &mut self.bytes,
            &record.encoded(draft.last_offset_delta, timestamp_delta),
        );
    }

    /// Whether [`Self::finish`] would take more than a millisecond or two.
    pub fn is_slow_to_finish(&self) -> bool {
        let efforts = self.drafts.iter().zip(self.ends()).map(|(draft, end)| {
            let effort_per_byte = match draft.shared.compression {
                Compression::None => 0,
                Compression::Snappy | Compression::Lz4 => 1,
                Compression::Zstd => 4,
                Compression::Gzip => 32,
            };
            effort_per_byte * (end - draft.start)
        });
        efforts.sum::<usize>() > QUICK_EFFORT_MAX
    }

    /// Each batch has its source's codec, unless that would not make it smaller.
    pub fn finish(mut self) -> Bytes {
        let (ends, mut compressed, mut filled) = (Vec::from_iter(self.ends()), Vec::new(), 0);
        for (draft, mut end) in self.drafts.iter().zip(ends) {
            let (records_at, compression) = (draft.start + HEADER_BYTES, draft.shared.compression);
            if compression != Compression::None {
                let plain = &self.bytes[records_at..end];
                compressed.clear();
                codec::compress(compression, Levels::default(), plain, &mut compressed);
                if compressed.len() < plain.len() {
                    end = records_at + compressed.len();
                    self.bytes[records_at..end].copy_from_slice(&compressed);
                    header::put_compression(&mut self.bytes[draft.start..], compression);
                }
            }
            draft.seal(&mut self.bytes[draft.start..end]);
            if filled < draft.start {
                self.bytes.copy_within(draft.start..end, filled);
            }
            filled += end - draft.start;
        }
        self.bytes.truncate(filled);
        self.bytes.shrink_to_fit();
        self.bytes.into()
    }

    fn ends(&self) -> impl Iterator<Item = usize> {
        let starts = self.drafts.iter().skip(1).map(|draft| draft.start);
        starts.chain([self.bytes.len()])
    }
}

impl Draft {
    fn seal(&self, batch: &mut [u8]) {
        let timestamp_type = match self.shared.append_time {
            Some(_) => TimestampType::LogAppendTime,
            None => TimestampType::CreateTime,
        };
        header::set_placement(batch, self.base_offset, self.shared.leader_epoch);
        header::put_records(batch, self.record_count, self.base_timestamp);
        header::put_last_offset_delta(batch, self.last_offset_delta);
        header::put_max_timestamp(batch, timestamp_type, self.max_timestamp);
        header::seal(batch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{BatchBuilder, Header, Records, batches, verify_checksum};
    use crate::types::seed::for_each_seed;
    use crate::types::{ProducerEpoch, ProducerId, Sequence};

    fn describe(header: BatchHeader<'_>, record: &Record<'_>) -> String {
        let (epoch, kind) = (header.leader_epoch(), header.timestamp_type());
        let content = (record.key, record.value, Vec::from_iter(record.headers()));
        let (offset, timestamp) = (record.offset, record.timestamp);
        format!("{offset} {timestamp} {epoch} {kind:?} {content:?}")
    }

    #[test]
    fn picked_records_stay_as_they_were_and_bound_their_batches() {
        use Compression::*;
        for_each_seed(100, |seed| {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (mut excerpts, mut expected) = (Excerpts::default(), Vec::new());
            let (mut offset, mut epoch, mut codec) = (Offset(0), LeaderEpoch(0), None);
            for _ in 0..rng.usize(1..10) {
                if rng.u8(..4) == 0 {
                    codec = rng.choice([None, Gzip, Snappy, Lz4, Zstd]).unwrap();
                }
                epoch.0 += i32::from(rng.u8(..5) == 0);
                offset = offset + rng.choice([5, 5, 5, 1 << 31]).unwrap();
                let mut builder = BatchBuilder::new(codec).transactional(
                    ProducerId(7),
                    ProducerEpoch(1),
                    Sequence(0),
                );
                for _ in 0..5 {
                    let (value, key) = (vec![1; rng.usize(..300)], b"h".as_slice());
                    let time = rng.choice([-1, 10, 20, 30, 1 << 40, i64::MAX]).unwrap();
                    let (value, headers) = (rng.bool().then_some(&value[..]), rng.usize(..3));
                    let headers = &[Header { key, value }; 2][..headers];
                    builder.push(Timestamp(time), Option::None, value, headers);
                }
                let mut batch = builder.finish();
                header::set_placement(&mut batch, offset, epoch);
                if rng.u8(..4) == 0 {
                    let time = Timestamp(rng.i64(..2).max(0));
                    header::put_max_timestamp(&mut batch, TimestampType::LogAppendTime, time);
                }
                let (header, records) = (BatchHeader::of_whole(&batch), Records::of(&batch));
                for record in records.unwrap().iter().flatten().filter(|_| rng.bool()) {
                    let bytes_max = excerpts.size_bytes() + Excerpts::growth_bytes_max(&record);
                    excerpts.push(header, &record);
                    assert!(excerpts.size_bytes() <= bytes_max);
                    assert_eq!(excerpts.next_offset(), Some(record.offset + 1));
                    expected.push(describe(header, &record));
                }
            }
            let (bytes_max, finished) = (excerpts.size_bytes(), excerpts.finish());
            assert!(finished.len() <= bytes_max);
            let mut found = Vec::new();
            for (header, batch) in batches(&finished).map(Result::unwrap) {
                verify_checksum(batch).unwrap();
                assert!(!header.has_producer_id() && !header.is_transactional());
                let records = Records::of(batch).unwrap();
                let records = Vec::from_iter(records.iter().map(Result::unwrap));
                let latest = records.iter().map(|it| it.timestamp).max();
                assert_eq!(header.base_offset(), records[0].offset);
                assert_eq!(header.last_offset(), records.last().unwrap().offset);
                assert_eq!(Some(header.max_timestamp()), latest);
                found.extend(records.iter().map(|it| describe(header, it)));
            }
            assert_eq!(found, expected);
        });
    }
}
