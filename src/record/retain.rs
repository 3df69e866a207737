//! Rewrites a batch with only some of its records, as compaction does.
//!
//! The batch keeps its offsets and its producer's sequences, so what is left has gaps.

use bytes::BytesMut;

use super::builder::{assemble, put_record};
use super::header::{self, BatchHeader, HEADER_BYTES, whole_batch};
use super::reader::{Encoded, Records};
use super::{BatchError, Levels};
use crate::types::{Compression, Offset, Timestamp, TimestampType};

/// What compaction decides by.
#[derive(Clone, Copy, Debug)]
pub struct Keyed<'a> {
    pub offset: Offset,
    pub key: Option<&'a [u8]>,
    pub is_tombstone: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Retained {
    Unchanged,
    Rewritten(BytesMut),
    Nothing,
}

/// Calls `visit` for each record of `batch`.
pub fn for_each_key(batch: &[u8], mut visit: impl FnMut(Keyed<'_>)) -> Result<(), BatchError> {
    let (header, _) = whole_batch(batch)?;
    walk(header, &Records::of(batch)?, |record| {
        visit(keyed(header, &record))
    })
}

/// Keeps the records for which `keep` holds. If a tombstone or a marker is among them and the batch
/// has no delete horizon yet, it gets `horizon`: the time from which those may go.
pub fn retain(
    batch: &[u8],
    horizon: Option<Timestamp>,
    mut keep: impl FnMut(Keyed<'_>) -> bool,
) -> Result<Retained, BatchError> {
    let (header, _) = whole_batch(batch)?;
    let (records, mut kept) = (Records::of(batch)?, Vec::new());
    let (mut has_tombstones, mut max_timestamp) = (false, Timestamp::NONE);
    walk(header, &records, |record| {
        let is_kept = keep(keyed(header, &record));
        kept.push(is_kept);
        if is_kept {
            has_tombstones |= record.value.is_none() || header.is_control();
            max_timestamp = max_timestamp.max(record.create_time(header.base_timestamp()));
        }
    })?;
    let count = kept.iter().filter(|&&is_kept| is_kept).count();
    let horizon = horizon.filter(|_| has_tombstones && header.delete_horizon().is_none());
    if count == 0 {
        return Ok(Retained::Nothing);
    }
    if count == kept.len() && horizon.is_none() {
        return Ok(Retained::Unchanged);
    }

    // Kafka's format stores the horizon as the base timestamp, from which records count theirs.
    let base = horizon.unwrap_or(header.base_timestamp());
    let (mut encoded, mut kept) = (Vec::new(), kept.into_iter());
    walk(header, &records, |record| {
        if kept.next() == Some(true) {
            let timestamp_delta = record
                .create_time(header.base_timestamp())
                .0
                .wrapping_sub(base.0);
            put_record(
                &mut encoded,
                &Encoded {
                    timestamp_delta,
                    ..record
                },
            );
        }
    })?;
    let mut rewritten = assemble(
        &batch[..HEADER_BYTES],
        &encoded,
        header.compression()?,
        Levels::default(),
    );
    header::put_remaining_records(&mut rewritten, count as i32, horizon);
    if header.timestamp_type() == TimestampType::CreateTime {
        header::put_max_timestamp(&mut rewritten, TimestampType::CreateTime, max_timestamp);
    }
    header::seal(&mut rewritten);
    Ok(Retained::Rewritten(rewritten))
}

/// The batch with no records, which still tells its producer's last sequence.
pub fn emptied(batch: &[u8]) -> BytesMut {
    let mut empty = BytesMut::from(&batch[..HEADER_BYTES]);
    header::put_compression(&mut empty, Compression::None);
    header::put_remaining_records(&mut empty, 0, None);
    header::seal(&mut empty);
    empty
}

fn walk<'a>(
    header: BatchHeader<'_>,
    records: &'a Records<'_>,
    mut visit: impl FnMut(Encoded<'a>),
) -> Result<(), BatchError> {
    let mut rest = records.encoded();
    for index in 0..header.record_count() {
        visit(Encoded::take(&mut rest).map_err(|cause| BatchError::Malformed { index, cause })?);
    }
    Ok(())
}

fn keyed<'a>(header: BatchHeader<'_>, record: &Encoded<'a>) -> Keyed<'a> {
    Keyed {
        offset: header.offset_at(record.offset_delta),
        key: record.key,
        is_tombstone: record.value.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{BatchBuilder, verify_checksum};

    fn sample(compression: Compression) -> BytesMut {
        let mut builder = BatchBuilder::new(compression);
        builder.push(Timestamp(30), Some(b"a"), Some(b"1"), &[]);
        builder.push(Timestamp(10), Some(b"b"), None, &[]);
        builder.push(Timestamp(20), Some(b"c"), Some(b"3"), &[]);
        builder.push(Timestamp(40), Some(b"d"), Some(b"4"), &[]);
        builder.finish()
    }

    #[test]
    fn a_damaged_base_offset_does_not_overflow() {
        let (mut batch, mut offsets) = (sample(Compression::None), Vec::new());
        header::set_placement(&mut batch, Offset::MAX, Default::default());
        for_each_key(&batch, |record| offsets.push(record.offset)).unwrap();
        assert_eq!(offsets, [Offset::MAX; 4]);
    }

    #[test]
    fn what_is_kept_has_its_old_offsets_and_timestamps_under_a_horizon() {
        use Compression::*;
        for compression in [None, Gzip, Snappy, Lz4, Zstd] {
            let keep = |record: Keyed<'_>| (1..=2).contains(&record.offset.0);
            let retained = retain(&sample(compression), Some(Timestamp(999)), keep).unwrap();
            let Retained::Rewritten(batch) = retained else {
                panic!("{retained:?}")
            };
            verify_checksum(&batch).unwrap();
            let (header, records) = (
                BatchHeader::parse(&batch).unwrap(),
                Records::of(&batch).unwrap(),
            );
            let left = records
                .iter()
                .map(|r| r.map(|r| (r.offset.0, r.timestamp.0)).unwrap());
            assert_eq!(Vec::from_iter(left), [(1, 10), (2, 20)]);
            assert_eq!(
                (header.last_offset(), header.max_timestamp()),
                (Offset(3), Timestamp(20))
            );
            assert_eq!(
                (header.delete_horizon(), header.compression()),
                (Some(Timestamp(999)), Ok(compression))
            );
            assert_eq!(
                retain(&batch, Some(Timestamp(5000)), |_| true),
                Ok(Retained::Unchanged)
            );
        }
    }

    #[test]
    fn an_emptied_batch_keeps_its_offsets() {
        let batch = sample(Compression::Gzip);
        assert_eq!(retain(&batch, None, |_| false), Ok(Retained::Nothing));
        let empty = emptied(&batch);
        verify_checksum(&empty).unwrap();
        assert_eq!(BatchHeader::parse(&empty).unwrap().next_offset(), Offset(4));
        assert_eq!(Records::of(&empty).unwrap().iter().count(), 0);
    }
}
