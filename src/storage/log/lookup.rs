//! Asks a segment's indexes, and holds their answers against the segment.
//!
//! An index that proves wrong is rebuilt, so damage to one costs only time. The caller holds
//! the right to read.

use super::index::{decode_offset_entry, decode_time_entry};
use super::scan::{Outline, Scan};
use super::{Log, Mark, reindex};
use crate::runtime;
use crate::storage::error::Result;
use crate::storage::layout;
use crate::types::{KIB, Offset, Timestamp};

/// Usually spans the gap between two index entries.
const SEEK_BYTES: usize = 16 * KIB;

/// What a time index says of the records before some time, once the segment has confirmed it.
enum TimeEntry {
    /// The last entry before that time.
    Found(Timestamp, Offset),
    NoneBefore,
    /// The index is unreadable or wrong.
    Unsound,
}

/// The first written batch of `segment` that ends after `offset`.
pub async fn seek(log: &Log, segment: Offset, offset: Offset) -> Result<Option<Outline>> {
    let mut scan = scan_near(log, segment, offset).await?;
    while let Some(outline) = scan.next_outline().await? {
        if outline.end.offset > offset {
            return Ok(Some(outline));
        }
        runtime::yield_if_needed().await;
    }
    Ok(None)
}

/// The end of the last written batch of `segment` that lies wholly before `offset`, or its start.
pub async fn end_before(log: &Log, segment: Offset, offset: Offset) -> Result<Mark> {
    let mut scan = scan_near(log, segment, offset + -1).await?;
    let mut mark = scan.mark();
    while let Some(outline) = scan.next_outline().await?
        && outline.end.offset <= offset
    {
        mark = outline.end;
        runtime::yield_if_needed().await;
    }
    Ok(mark)
}

/// An offset of `segment` before which no record is as late as `target`.
pub async fn offset_before_time(log: &Log, segment: Offset, target: Timestamp) -> Result<Offset> {
    let mut entry = checked_time_entry(log, segment, target).await?;
    if matches!(entry, TimeEntry::Unsound) && repair(log, segment).await {
        entry = checked_time_entry(log, segment, target).await?;
    }
    Ok(match entry {
        TimeEntry::Found(_, offset) => offset + 1,
        TimeEntry::NoneBefore | TimeEntry::Unsound => segment,
    })
}

/// Loading leaves a sealed segment's largest timestamp until it is needed, so that a start does not
/// read every index.
pub async fn max_timestamp(log: &Log, segment: Offset) -> Result<Timestamp> {
    if !log.state.borrow().segment(segment).is_timed {
        let mut largest = indexed_max_timestamp(log, segment).await?;
        if largest.is_none() && !repair(log, segment).await {
            largest = Some(largest_in(&mut log.scan(segment, SEEK_BYTES).await?).await?);
        }
        let mut state = log.state.borrow_mut();
        let segment = state.segment_mut(segment);
        segment.is_timed = true;
        let known = &mut segment.indexes.progress.max_timestamp;
        *known = largest.unwrap_or(*known);
    }
    Ok(log
        .state
        .borrow()
        .segment(segment)
        .indexes
        .progress
        .max_timestamp)
}

/// The time index's last entry, unless it is wrong or the segment ends with something later.
async fn indexed_max_timestamp(log: &Log, segment: Offset) -> Result<Option<Timestamp>> {
    let indexed = match checked_time_entry(log, segment, Timestamp(i64::MAX)).await? {
        TimeEntry::Found(timestamp, _) => timestamp,
        TimeEntry::NoneBefore => Timestamp::NONE,
        TimeEntry::Unsound => return Ok(None),
    };
    let at_end = largest_in(&mut scan_near(log, segment, Offset::MAX).await?).await?;
    Ok((indexed >= at_end).then_some(indexed))
}

async fn largest_in(scan: &mut Scan) -> Result<Timestamp> {
    let mut largest = Timestamp::NONE;
    while let Some(outline) = scan.next_outline().await? {
        largest = largest.max(outline.max_timestamp);
        runtime::yield_if_needed().await;
    }
    Ok(largest)
}

async fn checked_time_entry(log: &Log, segment: Offset, target: Timestamp) -> Result<TimeEntry> {
    let path = layout::offset_file(&log.folder.path, segment, layout::TIME_INDEX);
    let is_before = move |entry: &_| decode_time_entry(segment, entry).0 < target;
    let search = log
        .state
        .borrow()
        .segment(segment)
        .indexes
        .times
        .search(&path, is_before);
    let (timestamp, offset) = match search.await {
        Ok(Some(entry)) => decode_time_entry(segment, &entry),
        Ok(None) => return Ok(TimeEntry::NoneBefore),
        Err(_) => return Ok(TimeEntry::Unsound),
    };
    // An entry for a batch that is not written yet has never left memory.
    let is_unwritten =
        offset >= log.writer.written().offset && segment >= log.writer.written().segment;
    let matches =
        |batch: Outline| batch.end.offset == offset + 1 && batch.max_timestamp == timestamp;
    let is_true = is_unwritten || seek(log, segment, offset).await?.is_some_and(matches);
    Ok(match is_true {
        true => TimeEntry::Found(timestamp, offset),
        false => TimeEntry::Unsound,
    })
}

/// A scan from the last indexed batch that ends at or before `offset`.
async fn scan_near(log: &Log, segment: Offset, offset: Offset) -> Result<Scan> {
    let mut scan = log.scan(segment, SEEK_BYTES).await?;
    if !follow_index(log, segment, offset, &mut scan).await? && repair(log, segment).await {
        follow_index(log, segment, offset, &mut scan).await?;
    }
    Ok(scan)
}

/// False if the index is unreadable or wrong.
async fn follow_index(log: &Log, segment: Offset, offset: Offset, scan: &mut Scan) -> Result<bool> {
    let path = layout::offset_file(&log.folder.path, segment, layout::OFFSET_INDEX);
    let is_before = move |entry: &_| decode_offset_entry(segment, entry).0 <= offset;
    let search = log
        .state
        .borrow()
        .segment(segment)
        .indexes
        .offsets
        .search(&path, is_before);
    match search.await {
        Ok(Some(entry)) => {
            let (last_offset, position) = decode_offset_entry(segment, &entry);
            scan.jump(position, last_offset).await
        }
        Ok(None) => Ok(true),
        Err(_) => Ok(false),
    }
}

/// Rebuilds a sealed segment's indexes, at most once, and says whether they can now be trusted.
/// Those of the active segment are checked at each start instead.
async fn repair(log: &Log, base: Offset) -> bool {
    let _turn = log.derived.lock().await;
    let (size_bytes, tried) = {
        let state = log.state.borrow();
        (state.segment(base).size_bytes, state.segment(base).repaired)
    };
    if tried.is_some() || base >= log.writer.written().segment {
        return tried.unwrap_or(false);
    }
    let rebuilt = reindex::rebuild(&log.folder, base, size_bytes).await;
    let mut state = log.state.borrow_mut();
    let segment = state.segment_mut(base);
    segment.repaired = Some(rebuilt.is_ok());
    match rebuilt {
        Ok(indexes) => (segment.indexes, segment.is_timed) = (indexes, true),
        Err(error) => tracing::error!("{error}"),
    }
    segment.repaired == Some(true)
}
