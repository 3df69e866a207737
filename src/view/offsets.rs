//! Finds a view's offsets: its ends, and its records by time.

use std::time::Instant;

use super::scan::Sink;
use super::{Result, ViewReader};
use crate::partition::{FoundOffset, OffsetQuery, PartitionError};
use crate::record::{BatchHeader, Record};
use crate::runtime::time;
use crate::types::{Offset, Timestamp};

/// The search for the last match goes back in steps that grow between these counts of offsets.
const WINDOW_OFFSETS_MIN: i64 = 64;
const WINDOW_OFFSETS_MAX: i64 = 1 << 20;

/// Which of the matches that are late enough a search is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pick {
    First,
    /// The one with the highest timestamp; of several, the first.
    Latest,
}

/// Picks one of the matches that are not before `since`.
struct Picker {
    since: Timestamp,
    pick: Pick,
    found: Option<FoundOffset>,
}

/// Like [`crate::partition::Partition::find_offset`]. A search that is not over by `deadline`
/// fails, and the next skips what this one has ruled out.
pub async fn find_offset(
    reader: &ViewReader,
    query: OffsetQuery,
    deadline: Instant,
) -> Result<Option<FoundOffset>> {
    let Some(of_source) = reader.source.find_offset(query, reader.isolation).await? else {
        // The source's latest record may be one that this reader cannot see yet.
        return match query {
            OffsetQuery::MaxTimestamp => find_latest(reader, deadline).await,
            _ => Ok(None),
        };
    };
    let offset = match query {
        // When retention has removed every match, a view ends before its source starts.
        OffsetQuery::Start => of_source.offset.min(reader.end_bound()),
        OffsetQuery::End => find_exact_end(reader, deadline).await?,
        OffsetQuery::AtOrAfter(since) => {
            let unfinished = reader.notes().borrow().unfinished_search;
            let resumed = unfinished
                .filter(|&(of, _)| of == since)
                .map(|(_, offset)| offset);
            let from = resumed.map_or(of_source.offset, |it| it.max(of_source.offset));
            return search(reader, from, since, Pick::First, deadline).await;
        }
        OffsetQuery::MaxTimestamp => return find_latest(reader, deadline).await,
        OffsetQuery::Tiered => return Ok(None),
    };
    Ok(Some(FoundOffset {
        offset,
        ..of_source
    }))
}

/// The last match plus one, or the source's start if none is known. `None` if `deadline` came first.
pub(super) async fn find_end(reader: &ViewReader, deadline: Instant) -> Result<Option<Offset>> {
    // A source that keeps growing must not keep the search from going back.
    let (source_end, mut window) = (reader.source_end(), WINDOW_OFFSETS_MIN);
    loop {
        let bound = reader.notes().borrow_mut().skip_back(source_end);
        let after_known = (reader.notes().borrow().last_match).map(|offset| offset + 1);
        let floor = (after_known.unwrap_or_default()).max(reader.source.log().start_offset());
        if bound <= floor {
            let end = bound.max(after_known.unwrap_or_default());
            return Ok(Some(reader.end_despite_retention(end)));
        } else if time::now() >= deadline {
            return Ok(None);
        }
        reader
            .scan(floor.max(bound + -window)..bound, deadline, ())
            .await?;
        window = (window * 4).min(WINDOW_OFFSETS_MAX);
    }
}

async fn find_exact_end(reader: &ViewReader, deadline: Instant) -> Result<Offset> {
    let compacted_before = reader.source.log().gaps_before();
    let is_doubtful = |offset: &mut Offset| *offset < compacted_before;
    reader.notes().borrow_mut().last_match.take_if(is_doubtful);
    (find_end(reader, deadline).await?).ok_or(PartitionError::StillSearching)
}

/// No match is later than the last unless the source has a record that late, so the source's time
/// index spares most of the scan.
async fn find_latest(reader: &ViewReader, deadline: Instant) -> Result<Option<FoundOffset>> {
    let end = find_exact_end(reader, deadline).await?;
    let Some(last) = search(reader, end + -1, Timestamp::NONE, Pick::First, deadline).await? else {
        return Ok(None);
    };
    let query = OffsetQuery::AtOrAfter(last.timestamp);
    let first = reader.source.find_offset(query, reader.isolation).await?;
    let from = first.map_or(last.offset, |it| it.offset);
    search(reader, from, last.timestamp, Pick::Latest, deadline).await
}

async fn search(
    reader: &ViewReader,
    from: Offset,
    since: Timestamp,
    pick: Pick,
    deadline: Instant,
) -> Result<Option<FoundOffset>> {
    let (offsets, found) = (from.max(Offset(0))..reader.source_end(), None);
    let picker = Picker { since, pick, found };
    let scanned = reader.scan(offsets.clone(), deadline, picker).await?;
    if scanned.is_refused || scanned.to >= offsets.end {
        return Ok(scanned.sink.found);
    } else if pick == Pick::First && since > Timestamp::NONE {
        reader.notes().borrow_mut().unfinished_search = Some((since, scanned.to));
    }
    Err(PartitionError::StillSearching)
}

impl Sink for Picker {
    fn take(&mut self, batch: BatchHeader<'_>, record: &Record<'_>) -> bool {
        let timestamp = record.timestamp;
        if timestamp >= self.since && self.found.is_none_or(|it| it.timestamp < timestamp) {
            self.found = Some(FoundOffset {
                offset: record.offset,
                timestamp,
                leader_epoch: batch.leader_epoch(),
            });
        }
        self.pick == Pick::Latest || self.found.is_none()
    }
}
