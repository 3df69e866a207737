//! Goes through a range of a partition, and hands over the records that match.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::notes::Notes;
use super::{Helper, Result};
use crate::filter::Filter;
use crate::metrics::{self, Counter};
use crate::partition::{Partition, PartitionError};
use crate::record::{self, BatchError, BatchHeader, Record, Records};
use crate::runtime::{self, time};
use crate::storage::{Candidates, Decided, ReadLimit};
use crate::types::{Isolation, KIB, MIB, Offset};

/// An index often names a single batch, so reads start small, and grow while they follow each other.
const READ_BYTES_MIN: usize = 32 * KIB;
pub const READ_BYTES_MAX: usize = MIB;
/// A batch is filtered on the shard if its records times the filter's terms are no more than this,
/// which is a millisecond or two.
const TERMS_ON_SHARD_MAX: usize = 100_000;
/// A batch that takes more than this is read several times, so that others get their turns.
const TERMS_AT_ONCE_MAX: usize = 20_000_000;
/// How long what has been read is sifted for, even after the deadline.
const SIFTING_TIME: Duration = Duration::from_millis(10);

pub struct Scan<'a> {
    pub source: &'a Partition,
    pub isolation: Isolation,
    pub filter: Option<&'a Arc<Filter>>,
    /// The sink wants no record with another key, so those may be left out.
    pub key: Option<&'a [u8]>,
    /// Of this filter and isolation. The scan adds to them, and so must have no `key`.
    pub notes: Option<&'a RefCell<Notes>>,
    pub helper: &'a Helper,
}

pub trait Sink: Send + 'static {
    /// Only for a scan without notes may this be false.
    fn may_want(&self, _: BatchHeader<'_>) -> bool {
        true
    }

    /// Gets each match in turn. Refusing one ends the scan.
    fn take(&mut self, batch: BatchHeader<'_>, record: &Record<'_>) -> bool;
}

/// For a scan that only adds to the notes.
impl Sink for () {
    fn take(&mut self, _: BatchHeader<'_>, _: &Record<'_>) -> bool {
        true
    }
}

pub struct Scanned<S> {
    pub sink: S,
    /// The sink has taken every match before this.
    pub to: Offset,
    pub is_refused: bool,
    pub read_bytes: usize,
    filter: Option<Arc<Filter>>,
    end: Offset,
    last_taken: Option<Offset>,
}

/// Which parts of the log have to be read.
#[derive(Default)]
struct Route {
    /// Before `planned_to`, matches can only be in these.
    ranges: VecDeque<Range<Offset>>,
    planned_to: Offset,
    /// The limit of the last read, or 0 after a jump.
    read_bytes: usize,
}

impl Scan<'_> {
    /// Stops early if the sink refuses, or soon after `deadline`, but always gets further. Records
    /// that have been removed count as not matching.
    pub async fn run<S: Sink>(
        &self,
        offsets: Range<Offset>,
        deadline: Instant,
        sink: S,
    ) -> Result<Scanned<S>> {
        let mut scanned = Scanned {
            sink,
            to: offsets.start,
            is_refused: false,
            read_bytes: 0,
            filter: self.filter.cloned(),
            end: offsets.end,
            last_taken: None,
        };
        let (mut route, log_start) = (Route::default(), self.source.log().start_offset());
        while let Some(range) = route.next(self, &mut scanned.to, offsets.end).await {
            if !range.is_empty() {
                let limit = route.next_limit();
                match self.source.read_range(range, limit, self.isolation).await {
                    Ok(decided) => scanned = self.sift_all(scanned, decided, deadline).await?,
                    Err(PartitionError::Removed) => {}
                    // The reader meets the error again once it has had the records before it.
                    Err(_) if scanned.last_taken.is_some() => break,
                    Err(error) => return Err(error),
                }
            }
            runtime::yield_if_needed().await;
            if scanned.is_refused || time::now() >= deadline {
                break;
            }
        }
        if let Some(mut notes) = self.notes.map(RefCell::borrow_mut) {
            let after_taken = scanned
                .last_taken
                .map_or(offsets.start.max(log_start), |it| it + 1);
            match scanned.is_refused {
                true => notes.note_match(scanned.to),
                false => notes.note_stretch(after_taken..scanned.to),
            }
            scanned.last_taken.inspect(|&it| notes.note_match(it));
        }
        Ok(scanned)
    }

    async fn candidates(&self, offsets: Range<Offset>) -> Candidates {
        let log = self.source.log();
        match (self.key, self.filter.and_then(|filter| filter.tags())) {
            (Some(key), _) => log.key_candidates(key, offsets).await,
            (None, Some(tags)) => log.tag_candidates(tags, offsets).await,
            (None, None) => Candidates::all(offsets),
        }
    }

    async fn sift_all<S: Sink>(
        &self,
        mut scanned: Scanned<S>,
        decided: Decided,
        deadline: Instant,
    ) -> Result<Scanned<S>> {
        // What has been read is used up, unless its batches prove costly.
        let (counts, cut_off) = (decided.counting(), deadline.max(time::now() + SIFTING_TIME));
        for chunk in &decided.fetched.chunks {
            metrics::add(Counter::ScannedBytes, chunk.len());
            scanned.read_bytes += chunk.len();
            for batch in record::batches(chunk) {
                let (header, batch) = batch.map_err(|error| self.unreadable(error))?;
                if counts(header) && scanned.sink.may_want(header) {
                    let sifted = self.sift_fairly(scanned, header, chunk, batch).await;
                    scanned = sifted.map_err(|error| self.unreadable(error))?;
                    if scanned.to < header.next_offset() {
                        return Ok(scanned);
                    }
                }
                scanned.advance_to(header.next_offset());
                if time::now() >= cut_off {
                    return Ok(scanned);
                }
                runtime::yield_if_needed().await;
            }
        }
        scanned.advance_to(decided.fetched.next_offset);
        Ok(scanned)
    }

    /// `batch` is a part of `chunk`.
    async fn sift_fairly<S: Sink>(
        &self,
        mut scanned: Scanned<S>,
        header: BatchHeader<'_>,
        chunk: &Bytes,
        batch: &[u8],
    ) -> std::result::Result<Scanned<S>, BatchError> {
        let cost = self.filter.map_or(1, |filter| filter.cost());
        let terms = (header.record_count().max(0) as usize).saturating_mul(cost);
        if terms <= TERMS_ON_SHARD_MAX {
            match Records::within(batch, record::INFLATED_ON_SHARD_BYTES_MAX) {
                Err(BatchError::InflatesTooFar) => {}
                records => return scanned.sift(&records?).map(|()| scanned),
            }
        }
        let batch = chunk.slice_ref(batch);
        let sift = move || scanned.sift(&Records::of(&batch)?).map(|()| scanned);
        self.helper.sift(sift).await
    }

    fn unreadable(&self, error: BatchError) -> PartitionError {
        tracing::error!(
            "cannot read the records of {}: {error}",
            self.source.log().name()
        );
        PartitionError::Damaged
    }
}

impl Route {
    /// Moves `at` past what has no match, and gives what to read there; `None` at `end`. The range
    /// is empty if the index has ruled out all that it was asked about.
    async fn next(
        &mut self,
        scan: &Scan<'_>,
        at: &mut Offset,
        end: Offset,
    ) -> Option<Range<Offset>> {
        let before = *at;
        let skipped = (scan.notes).map_or(before, |notes| notes.borrow_mut().skip_forward(before));
        *at = (skipped.max(scan.source.log().start_offset()).min(end)).max(before);
        if *at >= end {
            return None;
        }
        if *at >= self.planned_to {
            let candidates = scan.candidates(*at..end).await;
            (self.ranges, self.planned_to) = (candidates.ranges.into(), candidates.end);
        }
        while self.ranges.front().is_some_and(|range| range.end <= *at) {
            self.ranges.pop_front();
        }
        let next = (self.ranges.front().cloned()).unwrap_or(self.planned_to..self.planned_to);
        *at = next.start.max(*at);
        if *at > before {
            self.read_bytes = 0;
        }
        Some(*at..next.end)
    }

    fn next_limit(&mut self) -> ReadLimit {
        self.read_bytes = (4 * self.read_bytes).clamp(READ_BYTES_MIN, READ_BYTES_MAX);
        ReadLimit {
            bytes: self.read_bytes,
            at_least_one: true,
        }
    }
}

impl<S: Sink> Scanned<S> {
    fn advance_to(&mut self, offset: Offset) {
        self.to = offset.min(self.end).max(self.to);
    }

    /// Gets to the end of the batch, unless the sink refuses or that is too much work.
    fn sift(&mut self, records: &Records<'_>) -> std::result::Result<(), BatchError> {
        let filter = self.filter.as_deref();
        let mut records_left = TERMS_AT_ONCE_MAX / filter.map_or(1, Filter::cost);
        for record in records.iter() {
            let record = record?;
            if !(self.to..self.end).contains(&record.offset) {
                continue;
            }
            if filter.is_none_or(|filter| filter.matches(record.headers())) {
                if !self.sink.take(records.header(), &record) {
                    (self.to, self.is_refused) = (record.offset, true);
                    return Ok(());
                }
                self.last_taken = Some(record.offset);
            }
            records_left -= 1;
            if records_left == 0 {
                self.advance_to(record.offset + 1);
                return Ok(());
            }
        }
        self.advance_to(records.header().next_offset());
        Ok(())
    }
}
