//! Finds a record by time: a binary search over the segments, then the time index, then a scan.

use std::rc::Rc;

use super::{Log, ReadLimit, lookup};
use crate::record;
use crate::runtime;
use crate::storage::error::{Result, StorageError};
use crate::types::{KIB, Offset, Timestamp};

const SCAN: ReadLimit = ReadLimit {
    bytes: 128 * KIB,
    at_least_one: true,
};

type Found = Option<(Offset, Timestamp)>;

/// Which of the wanted records a scan gives.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pick {
    First,
    /// The first of those with the largest timestamp.
    Latest,
}

pub async fn first_at_or_after(log: &Rc<Log>, target: Timestamp) -> Result<Found> {
    let reading = log.access.enter_reading().await?;
    learn_max_timestamps(log).await?;
    let segment = {
        let segments = &log.state.borrow().segments;
        let earlier = segments.partition_point(|segment| segment.max_timestamp_so_far() < target);
        segments.get(earlier).map(|segment| segment.base)
    };
    let Some(segment) = segment else {
        return Ok(None);
    };
    let from = lookup::offset_before_time(log, segment, target).await?;
    drop(reading);
    scan(log, from, |found| found >= target, Pick::First).await
}

pub async fn first_with_max_timestamp(log: &Rc<Log>) -> Result<Found> {
    let reading = log.access.enter_reading().await?;
    learn_max_timestamps(log).await?;
    drop(reading);
    let target = log.state.borrow().active().max_timestamp_so_far();
    // That timestamp may belong to a batch that readers cannot see yet.
    log.wait_durable(log.end_offset()).await?;
    if target == Timestamp::NONE {
        return Ok(None);
    }
    match first_at_or_after(log, target).await? {
        Some(found) => Ok(Some(found)),
        // Or to a record that has been deleted, and then no index knows the answer.
        None => scan(log, log.start_offset(), |_| true, Pick::Latest).await,
    }
}

/// Picks among the records from `offset` on whose timestamps are `wanted`.
async fn scan(
    log: &Rc<Log>,
    mut offset: Offset,
    wanted: impl Fn(Timestamp) -> bool,
    pick: Pick,
) -> Result<Found> {
    let unreadable = |error| StorageError::unusable(&log.folder.path, error);
    let mut best: Found = None;
    while offset < log.durable_offset() {
        offset = offset.max(log.start_offset());
        let fetched = match log.read(offset, SCAN).await {
            Err(StorageError::Trimmed) => continue,
            result => result?,
        };
        for batch in fetched
            .chunks
            .iter()
            .flat_map(|chunk| record::batches(chunk))
        {
            let (header, batch) = batch.map_err(unreadable)?;
            let improves =
                |best: Found, time| wanted(time) && best.is_none_or(|best| time > best.1);
            if !improves(best, header.max_timestamp()) {
                continue;
            }
            for record in record::Records::of(batch).map_err(unreadable)?.iter() {
                let record = record.map_err(unreadable)?;
                if record.offset >= log.start_offset() && improves(best, record.timestamp) {
                    best = Some((record.offset, record.timestamp));
                    if pick == Pick::First {
                        return Ok(best);
                    }
                }
            }
        }
        offset = fetched.next_offset;
        runtime::yield_if_needed().await;
    }
    Ok(best)
}

async fn learn_max_timestamps(log: &Log) -> Result<()> {
    if log.state.borrow().is_searchable_by_time {
        return Ok(());
    }
    let bases: Vec<Offset> = log
        .state
        .borrow()
        .segments
        .iter()
        .map(|segment| segment.base)
        .collect();
    for base in bases {
        lookup::max_timestamp(log, base).await?;
    }
    log.state.borrow_mut().make_searchable_by_time();
    Ok(())
}
