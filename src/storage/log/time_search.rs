//! Finds a record by time: a binary search over the segments, then the time index, then a scan.

use std::rc::Rc;

use super::index::decode_time_entry;
use super::{Log, ReadLimit};
use crate::record::{self, BatchHeader};
use crate::storage::error::{Result, StorageError};
use crate::storage::layout;
use crate::types::{KIB, Offset, Timestamp};

const SCAN: ReadLimit = ReadLimit {
    bytes: 128 * KIB,
    at_least_one: true,
};

pub async fn first_at_or_after(
    log: &Rc<Log>,
    target: Timestamp,
) -> Result<Option<(Offset, Timestamp)>> {
    let _user = log.enter()?;
    read_max_timestamps(log).await?;
    let segment = {
        let segments = &log.state.borrow().segments;
        let earlier = segments.partition_point(|segment| segment.max_timestamp_so_far() < target);
        segments.get(earlier).map(|segment| segment.base)
    };
    let Some(segment) = segment else {
        return Ok(None);
    };
    let entry = last_entry(log, segment, move |timestamp| timestamp < target).await?;
    let mut offset = entry.map_or(segment, |(_, offset)| offset + 1);
    while offset < log.durable_offset() {
        let fetched = log.read(offset, SCAN).await?;
        for mut chunk in fetched.chunks {
            while let Ok(header) = BatchHeader::parse(&chunk) {
                let is_candidate = header.max_timestamp() >= target;
                let batch = chunk.split_to(header.size_bytes());
                if is_candidate && let Some(found) = search_batch(log, &batch, target)? {
                    return Ok(Some(found));
                }
            }
        }
        offset = fetched.next_offset;
    }
    Ok(None)
}

pub async fn first_with_max_timestamp(log: &Rc<Log>) -> Result<Option<(Offset, Timestamp)>> {
    let _user = log.enter()?;
    read_max_timestamps(log).await?;
    let target = log.state.borrow().active().max_timestamp_so_far();
    // That timestamp may belong to a batch that readers cannot see yet.
    log.wait_durable(log.end_offset()).await?;
    match target {
        Timestamp::NONE => Ok(None),
        target => first_at_or_after(log, target).await,
    }
}

fn search_batch(log: &Log, batch: &[u8], target: Timestamp) -> Result<Option<(Offset, Timestamp)>> {
    record::first_at_or_after(batch, target)
        .map_err(|error| StorageError::unusable(&log.folder.path, error))
}

async fn last_entry(
    log: &Log,
    segment: Offset,
    is_before: impl Fn(Timestamp) -> bool + Send + 'static,
) -> Result<Option<(Timestamp, Offset)>> {
    let path = layout::offset_file(&log.folder.path, segment, layout::TIME_INDEX);
    let is_before = move |entry: &_| is_before(decode_time_entry(segment, entry).0);
    let search = log
        .state
        .borrow()
        .segment(segment)
        .indexes
        .times
        .search(&path, is_before);
    Ok(search
        .await?
        .map(|entry| decode_time_entry(segment, &entry)))
}

/// Loading leaves this until it is needed, so that a start does not read every segment's index.
async fn read_max_timestamps(log: &Log) -> Result<()> {
    let untimed: Vec<Offset> = {
        let state = log.state.borrow();
        let untimed = &state.segments[..state.untimed_segments];
        untimed.iter().map(|segment| segment.base).collect()
    };
    if untimed.is_empty() {
        return Ok(());
    }
    for segment in untimed {
        if let Some((timestamp, _)) = last_entry(log, segment, |_| true).await? {
            let mut state = log.state.borrow_mut();
            state.segment_mut(segment).indexes.progress.max_timestamp = timestamp;
        }
    }
    let mut state = log.state.borrow_mut();
    let mut so_far = Timestamp::NONE;
    for segment in &mut state.segments {
        segment.earlier_max_timestamp = so_far;
        so_far = segment.max_timestamp_so_far();
    }
    state.untimed_segments = 0;
    Ok(())
}
