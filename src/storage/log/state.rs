//! What follows from a log's batches: its segments, indexes, producers, transactions and epochs.
//!
//! An append and a rescan both go through [`LogState::add`], so that recovery rebuilds exactly
//! what appending built. This runs ahead of the disk: the last segments may have no file yet.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::aborts::{AbortIndex, Aborts};
use super::epochs::Epochs;
use super::index::{EntryCount, IndexProgress, Indexes};
use super::policy::SegmentPolicy;
use super::producers::Producers;
use crate::record::BatchHeader;
use crate::storage::layout::LogId;
use crate::types::{Offset, Timestamp};

/// A boundary between batches, named both ways. Later marks compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub segment: Offset,
    pub position: u64,
    /// No record after the boundary has a lower offset.
    pub offset: Offset,
}

impl Mark {
    pub fn start_of(segment: Offset) -> Self {
        Self {
            segment,
            position: 0,
            offset: segment,
        }
    }

    /// The header at the start of `bytes`, if it can be that of the batch at this mark, with
    /// `room_bytes` left in the segment. A batch's checksum covers neither its offset nor its
    /// length, so these need checking apart.
    pub fn expect_batch(
        self,
        bytes: &[u8],
        room_bytes: u64,
        contiguous_from: Offset,
    ) -> Result<BatchHeader<'_>, String> {
        let header = BatchHeader::parse(bytes).map_err(|error| error.to_string())?;
        if !self.may_be_followed_by(header.base_offset(), contiguous_from)
            || header.last_offset_delta() < 0
        {
            let (found, expected) = (header.base_offset(), self.offset);
            return Err(format!(
                "the batch there has offset {found}, not {expected}"
            ));
        }
        if header.size_bytes() as u64 > room_bytes {
            return Err("the batch there runs past the end of the segment".into());
        }
        Ok(header)
    }

    /// Offsets rise, and have gaps only before `contiguous_from`.
    pub fn may_be_followed_by(self, offset: Offset, contiguous_from: Offset) -> bool {
        offset == self.offset || (self.offset..=contiguous_from).contains(&offset)
    }

    /// The mark after `batch`, which begins at this one.
    pub fn after(self, batch: BatchHeader<'_>) -> Self {
        Self {
            segment: self.segment,
            position: self.position + batch.size_bytes() as u64,
            offset: batch.next_offset(),
        }
    }
}

/// With the files that were saved for it, enough to restore a [`LogState`] as of `mark`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RescanPoint {
    pub mark: Mark,
    pub has_snapshot: bool,
    pub offset_entries: EntryCount,
    pub time_entries: EntryCount,
    pub abort_entries: EntryCount,
    pub progress: IndexProgress,
}

impl RescanPoint {
    /// For a log that begins with `segment`. It needs no saved files.
    pub fn start_of(segment: Offset) -> Self {
        Self {
            mark: Mark::start_of(segment),
            ..Self::default()
        }
    }
}

pub struct Segment {
    pub base: Offset,
    pub size_bytes: u64,
    pub indexes: Indexes,
    /// The largest timestamp of all earlier segments. Unlike their own, it never decreases, which
    /// allows a binary search by time.
    pub earlier_max_timestamp: Timestamp,
    /// Its own largest timestamp is known.
    pub is_timed: bool,
    /// Whether its indexes could be rebuilt, if that has been tried.
    pub repaired: Option<bool>,
}

/// A segment's place in its log.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub base: Offset,
    /// Where the next segment begins, or the log ends.
    pub end: Offset,
    pub size_bytes: u64,
}

pub struct LogState {
    /// In order, and never empty.
    pub segments: Vec<Segment>,
    pub end_offset: Offset,
    pub producers: Producers,
    pub aborts: Aborts,
    pub epochs: Epochs,
    /// Every segment's `earlier_max_timestamp` is right.
    pub is_searchable_by_time: bool,
}

impl Segment {
    pub fn new(base: Offset, size_bytes: u64, indexes: Indexes) -> Self {
        Self {
            base,
            size_bytes,
            indexes,
            earlier_max_timestamp: Timestamp::NONE,
            is_timed: true,
            repaired: None,
        }
    }

    /// An index has 31 bits for an offset's distance from the base.
    pub fn can_index(&self, batch: BatchHeader<'_>) -> bool {
        batch.last_offset() - self.base <= i64::from(i32::MAX)
    }

    pub fn finish_time_index(&mut self) {
        self.indexes.add_max_timestamp(self.base);
    }

    /// The largest timestamp of the log up to the end of this segment.
    pub fn max_timestamp_so_far(&self) -> Timestamp {
        let own = self.indexes.progress.max_timestamp;
        own.max(self.earlier_max_timestamp)
    }
}

impl LogState {
    pub fn empty(start: Offset) -> Self {
        Self {
            segments: vec![Segment::new(start, 0, Indexes::default())],
            end_offset: start,
            producers: Producers::default(),
            aborts: Aborts::default(),
            epochs: Epochs::default(),
            is_searchable_by_time: true,
        }
    }

    pub fn active(&self) -> &Segment {
        self.segments.last().expect("a log has a segment")
    }

    pub fn active_mut(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("a log has a segment")
    }

    /// The segment that holds `offset`, which is not below the log's start.
    pub fn segment(&self, offset: Offset) -> &Segment {
        &self.segments[self.segment_number(offset)]
    }

    pub fn segment_mut(&mut self, offset: Offset) -> &mut Segment {
        let number = self.segment_number(offset);
        &mut self.segments[number]
    }

    fn segment_number(&self, offset: Offset) -> usize {
        self.segments.partition_point(|it| it.base <= offset) - 1
    }

    /// Where the segment after the one that holds `offset` begins, or the log ends.
    pub fn end_of(&self, offset: Offset) -> Offset {
        let next = self.segments.get(self.segment_number(offset) + 1);
        next.map_or(self.end_offset, |next| next.base)
    }

    /// Whether `mark` is the end of a segment that has a successor.
    pub fn ends_sealed_segment(&self, mark: Mark) -> bool {
        mark.segment < self.active().base && mark.position == self.segment(mark.segment).size_bytes
    }

    pub fn spans(&self) -> Vec<Span> {
        let ends = self.segments[1..]
            .iter()
            .map(|next| next.base)
            .chain([self.end_offset]);
        let span = |(segment, end): (&Segment, _)| Span {
            base: segment.base,
            end,
            size_bytes: segment.size_bytes,
        };
        self.segments.iter().zip(ends).map(span).collect()
    }

    /// Takes out the sealed segments that begin in `range`.
    pub fn replace_segments(
        &mut self,
        range: Range<Offset>,
        by: Option<Segment>,
        aborts: Option<AbortIndex>,
    ) {
        let numbers = self.segment_number(range.start)..self.segment_number(range.end);
        self.segments.splice(numbers, by);
        self.aborts.replace(range, aborts);
        self.is_searchable_by_time = false;
    }

    /// For when every segment is timed.
    pub fn make_searchable_by_time(&mut self) {
        let mut so_far = Timestamp::NONE;
        for segment in &mut self.segments {
            segment.earlier_max_timestamp = so_far;
            so_far = segment.max_timestamp_so_far();
        }
        self.is_searchable_by_time = true;
    }

    pub fn end(&self) -> Mark {
        Mark {
            segment: self.active().base,
            position: self.active().size_bytes,
            offset: self.end_offset,
        }
    }

    pub fn rescan_point(&self) -> RescanPoint {
        let indexes = &self.active().indexes;
        RescanPoint {
            mark: self.end(),
            has_snapshot: !self.producers.is_empty(),
            offset_entries: indexes.offsets.count_and_checksum(),
            time_entries: indexes.times.count_and_checksum(),
            abort_entries: self.aborts.count_and_checksum(self.active().base),
            progress: indexes.progress,
        }
    }

    /// Whether the files that were saved for `point` are all that the log should have.
    pub fn is_saved_by(&self, point: RescanPoint) -> bool {
        let Indexes { offsets, times, .. } = &self.active().indexes;
        let is_empty = self.end() == Mark::default();
        point == self.rescan_point()
            && (is_empty || (offsets.is_saved() && times.is_saved()))
            && self.aborts.is_saved(self.active().base)
    }

    /// Whether `batch` must start a new segment. As in Kafka, age is measured by the batches' own
    /// timestamps.
    pub fn needs_roll(
        &self,
        batch: BatchHeader<'_>,
        policy: &SegmentPolicy,
        log: LogId,
        now: Timestamp,
    ) -> bool {
        let active = self.active();
        let age_ms = time_of(batch, now).0 - active.indexes.progress.first_timestamp.0;
        let jitter_ms = match policy.jitter_ms.min(policy.segment_ms) {
            ..=0 => 0,
            most => (FxBuildHasher.hash_one((log, active.base)) % most as u64) as i64,
        };
        active.size_bytes > 0
            && (active.size_bytes + batch.size_bytes() as u64 > policy.segment_bytes
                || age_ms > policy.segment_ms - jitter_ms
                || active.indexes.is_full(policy.index_bytes)
                || !active.can_index(batch))
    }

    pub fn roll(&mut self) {
        let mut next = Segment::new(self.end_offset, 0, Indexes::default());
        let sealed = self.active_mut();
        assert!(sealed.base < next.base, "segments have distinct names");
        sealed.finish_time_index();
        next.earlier_max_timestamp = sealed.max_timestamp_so_far();
        self.segments.push(next);
    }

    pub fn add(&mut self, bytes: &[u8], index_interval_bytes: u64, now: Timestamp) {
        let batch = super::header_of(bytes);
        assert!(batch.base_offset() >= self.end_offset, "offsets rise");
        self.end_offset = batch.next_offset();
        if let Some(aborted) = self.producers.add(batch, bytes, now) {
            self.aborts.add(self.active().base, aborted);
        }
        self.epochs.add(batch.leader_epoch(), batch.base_offset());
        let active = self.active_mut();
        if active.size_bytes == 0 {
            active.indexes.progress.first_timestamp = time_of(batch, now);
        }
        let (base, position) = (active.base, active.size_bytes);
        active
            .indexes
            .add(base, position, batch, index_interval_bytes);
        active.size_bytes += batch.size_bytes() as u64;
    }
}

/// Never negative.
fn time_of(batch: BatchHeader<'_>, now: Timestamp) -> Timestamp {
    match batch.max_timestamp() {
        Timestamp(..0) => now,
        timestamp => timestamp,
    }
}
