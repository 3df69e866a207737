//! Reads batches from a log's segment files, verifying each.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use futures_lite::future::poll_once;

use super::read_ahead::{Charge, Cursor, ReadAhead, Window};
use super::scan::Outline;
use super::{Log, Mark, lookup};
use crate::record::{self, BatchHeader, HEADER_BYTES};
use crate::runtime::sync::Share;
use crate::runtime::{self, disk::File};
use crate::storage::error::{Result, StorageError};
use crate::storage::layout;
use crate::types::{MIB, Offset};

/// One read of a log is at most this, unless a single batch is larger.
const READ_BYTES_MAX: usize = 4 * MIB;
/// A wide read serves this many fetches. With one fetch to a read, a single partition's reader
/// would take turns with the disk, and each would idle half of the time.
const FETCHES_PER_WIDE_READ: usize = 4;
/// Searches and scans of views make a few growing reads and then jump, which would waste wide ones.
const STREAK_BEFORE_WIDE_READS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct ReadLimit {
    pub bytes: usize,
    /// The first batch is returned even if it is larger, so that its reader makes progress.
    pub at_least_one: bool,
}

impl ReadLimit {
    pub fn allows(self, taken_bytes: usize, batch_bytes: usize) -> bool {
        taken_bytes + batch_bytes <= self.bytes || (self.at_least_one && taken_bytes == 0)
    }
}

/// Whole batches.
#[derive(Debug)]
pub struct Fetched {
    pub chunks: Vec<Bytes>,
    /// Where the next read begins.
    pub next_offset: Offset,
}

impl Fetched {
    pub fn nothing_at(offset: Offset) -> Self {
        Self {
            chunks: Vec::new(),
            next_offset: offset,
        }
    }
}

/// The start of `offsets` is durable, and older than the tail.
pub async fn read_from_disk(
    log: &Rc<Log>,
    offsets: Range<Offset>,
    limit: ReadLimit,
) -> Result<Fetched> {
    let Range { start: offset, end } = offsets;
    let _reading = log.access.enter_reading().await?;
    if offset < log.start_offset() {
        return Err(StorageError::Trimmed);
    }
    let mut cursor = match log.cursors.take(offset) {
        Some(cursor) => cursor,
        None => match seek(log, offset).await? {
            Ok(cursor) => cursor,
            Err(next) => {
                return Ok(log
                    .read_from_memory(next..end, limit)
                    .expect("the files end before it"));
            }
        },
    };
    let start = cursor.mark;
    let file = log.segment_file(start.segment).await?;
    let (mut window, outruns_disk) = take_ahead(&mut cursor).await;
    let read_now = async |batch_bytes| {
        let length = read_length(log, start, batch_bytes, limit.bytes);
        let bytes = log.resources.pace.read(&file, start.position, length).await;
        bytes.map(Window::on_demand)
    };
    let batch_bytes = match cursor.batch_bytes {
        Some(batch_bytes) => batch_bytes,
        None => {
            if window.bytes.len() < HEADER_BYTES {
                window = read_now(0).await?;
            }
            check_header(log, &file, start, &window.bytes)?.size_bytes()
        }
    };
    if !limit.allows(0, batch_bytes) {
        cursor.batch_bytes = Some(batch_bytes);
        cursor.ahead = keep_ahead(&cursor, window);
        log.cursors.leave(cursor);
        return Ok(Fetched::nothing_at(offset));
    }
    if window.bytes.len() < batch_bytes {
        window = read_now(batch_bytes).await?;
    }
    let mut next = verify_batches(log, &file, start, end, &window.bytes, limit)?;
    if next.mark == start {
        // Compaction has left a gap up to there.
        return Ok(Fetched::nothing_at(end));
    }
    (next.streak, next.beyond) = (cursor.streak.saturating_add(1), cursor.beyond);
    let is_streaming = next.streak >= STREAK_BEFORE_WIDE_READS && next.offset < end;
    if is_streaming && outruns_disk && next.beyond.is_none() {
        next.beyond = read_beyond(log, &file, start, &window.bytes, batch_bytes, limit);
    }
    let bytes = (window.bytes).split_to((next.mark.position - start.position) as usize);
    next.ahead = keep_ahead(&next, window);
    let next_offset = next.mark.offset;
    leave_cursor(log, next, limit);
    let chunks = vec![bytes];
    Ok(Fetched {
        chunks,
        next_offset,
    })
}

/// Finds the first batch in the files that ends after `offset`. In a compacted log that may be in
/// a later segment, or there may be none; this then gives the offset at which to go on.
async fn seek(log: &Log, offset: Offset) -> Result<std::result::Result<Cursor, Offset>> {
    let mut from = offset;
    loop {
        let segment = log.state.borrow().segment(from).base;
        if let Some(Outline { start, end, .. }) = lookup::seek(log, segment, from).await? {
            let batch_bytes = Some((end.position - start.position) as usize);
            return Ok(Ok(Cursor {
                offset,
                mark: start,
                batch_bytes,
                streak: 0,
                ahead: None,
                beyond: None,
            }));
        }
        let next = log.state.borrow().end_of(segment);
        if next > log.folder.replica.get().contiguous_from {
            let path = layout::offset_file(&log.folder.path, segment, layout::SEGMENT);
            let size_bytes = log.written_bytes(segment);
            return Err(StorageError::corrupt(
                &path,
                size_bytes,
                format!("offsets {from} to {} are missing after it", next + -1),
            ));
        }
        from = next;
        if !is_only_on_disk(log, from) {
            return Ok(Err(from));
        }
    }
}

/// The header at the start of `bytes`, which must be that of the batch at `mark`.
fn check_header<'a>(
    log: &Log,
    file: &File,
    mark: Mark,
    bytes: &'a [u8],
) -> Result<BatchHeader<'a>> {
    let corrupt = |cause| StorageError::corrupt(file.path(), mark.position, cause);
    let contiguous_from = log.folder.replica.get().contiguous_from;
    let header = mark
        .expect_batch(bytes, written_bytes_after(log, mark), contiguous_from)
        .map_err(corrupt)?;
    if header.next_offset() > log.state.borrow().end_of(mark.segment) {
        return Err(corrupt(format!(
            "the batch there has offset {}, past its segment",
            header.base_offset()
        )));
    }
    Ok(header)
}

/// Verifies the durable batches of `bytes` that `end` and `limit` allow, and gives the cursor after
/// them. Damage ends the read, and is reported once it is the first thing that a reader asks for.
fn verify_batches(
    log: &Log,
    file: &File,
    start: Mark,
    end: Offset,
    bytes: &[u8],
    limit: ReadLimit,
) -> Result<Cursor> {
    let (mut mark, mut batch_bytes) = (start, None);
    while mark.offset < end.min(log.durable_offset()) {
        let taken_bytes = (mark.position - start.position) as usize;
        let rest = &bytes[taken_bytes..];
        let corrupt = |cause: String| StorageError::corrupt(file.path(), mark.position, cause);
        let verified = check_header(log, file, mark, rest).and_then(|header| {
            batch_bytes = Some(header.size_bytes());
            let batch = rest.get(..header.size_bytes());
            let batch = batch.filter(|batch| limit.allows(taken_bytes, batch.len()));
            let batch = batch.ok_or_else(|| corrupt("the file ends within a batch".into()))?;
            record::verify_checksum(batch).map_err(|error| corrupt(error.to_string()))?;
            Ok(header)
        });
        match verified {
            Ok(header) if header.base_offset() >= end => break,
            Ok(header) => (mark, batch_bytes) = (mark.after(header), None),
            Err(error) if mark == start => return Err(error),
            Err(_) => break,
        }
    }
    Ok(Cursor {
        offset: mark.offset,
        mark,
        batch_bytes,
        streak: 0,
        ahead: None,
        beyond: None,
    })
}

/// Notes where the reader will come back, and starts that read now if memory allows.
fn leave_cursor(log: &Rc<Log>, mut cursor: Cursor, limit: ReadLimit) {
    let offset = cursor.mark.offset;
    if !is_only_on_disk(log, offset) {
        return;
    }
    if log.state.borrow().segment(offset).base == offset {
        cursor.mark = Mark::start_of(offset);
    }
    if written_bytes_after(log, cursor.mark) == 0 {
        return;
    }
    if cursor.ahead.is_none() {
        cursor.ahead = match cursor.beyond.take() {
            Some((mark, beyond)) if mark == cursor.mark => Some(beyond),
            _ => {
                let batch_bytes = cursor.batch_bytes.unwrap_or(0);
                let length = read_length(log, cursor.mark, batch_bytes, limit.bytes);
                read_ahead(log, cursor.mark, length, Window::narrow)
            }
        };
    }
    log.cursors.leave(cursor);
}

/// What was read ahead, and whether this reader comes back sooner than a narrow read ends.
async fn take_ahead(cursor: &mut Cursor) -> (Window, bool) {
    let Some(mut ahead) = cursor.ahead.take() else {
        return (Window::default(), false);
    };
    match poll_once(&mut ahead).await {
        Some(window) => {
            let window = window.unwrap_or_default();
            let is_wide = matches!(window.charge, Charge::Wide);
            (window, is_wide)
        }
        None => (ahead.await.unwrap_or_default(), true),
    }
}

/// Keeps what a reader has left of a read-ahead, if that holds its next batch. A fetch often has
/// room for only a little of its last partitions.
fn keep_ahead(cursor: &Cursor, rest: Window) -> Option<ReadAhead> {
    let is_charged = !matches!(rest.charge, Charge::None);
    (is_charged && rest.bytes.len() >= cursor.batch_bytes?)
        .then(|| runtime::spawn(async { Some(rest) }))
}

/// Starts a wide read after the whole batches of `bytes`, which begin at `start`. Wide reads leave
/// half of the memory to narrow ones, and would hold up commits.
fn read_beyond(
    log: &Rc<Log>,
    file: &File,
    start: Mark,
    bytes: &[u8],
    batch_bytes: usize,
    limit: ReadLimit,
) -> Option<(Mark, ReadAhead)> {
    let wide_bytes = (limit.bytes.saturating_mul(FETCHES_PER_WIDE_READ)).min(READ_BYTES_MAX);
    let memory = &log.resources.read_ahead;
    // The batch in which a read ends is read again by the next.
    let wastes_much = batch_bytes * (FETCHES_PER_WIDE_READ - 1) > wide_bytes;
    let is_short = memory.used() + wide_bytes > memory.limit() / 2;
    if wastes_much || is_short || log.resources.pace.is_busy() {
        return None;
    }
    let (mut mark, mut rest) = (start, bytes);
    while let Ok(header) = check_header(log, file, mark, rest)
        && let Some(after) = rest.get(header.size_bytes()..)
    {
        (mark, rest) = (mark.after(header), after);
    }
    if !is_only_on_disk(log, mark.offset) || written_bytes_after(log, mark) == 0 {
        return None;
    }
    let length = read_length(log, mark, 0, wide_bytes);
    Some((mark, read_ahead(log, mark, length, Window::wide)?))
}

fn read_ahead(
    log: &Rc<Log>,
    mark: Mark,
    length: usize,
    window: fn(Bytes, Share) -> Window,
) -> Option<ReadAhead> {
    let share = log.resources.read_ahead.try_take(length)?;
    // Taken now, since its reader would otherwise wait for it behind an edit that waits for readers.
    let (log, reading) = (log.clone(), log.access.join_reading().ok()?);
    Some(runtime::spawn_background(async move {
        let _reading = reading;
        let file = log.segment_file(mark.segment).await.ok()?;
        let bytes = log.resources.pace.read(&file, mark.position, length).await;
        Some(window(bytes.ok()?, share))
    }))
}

/// How much to read at `mark`: what is wanted, and the header after it.
fn read_length(log: &Log, mark: Mark, first_batch_bytes: usize, wanted_bytes: usize) -> usize {
    let length = wanted_bytes.min(READ_BYTES_MAX).max(first_batch_bytes) + HEADER_BYTES;
    written_bytes_after(log, mark).min(length as u64) as usize
}

fn is_only_on_disk(log: &Log, offset: Offset) -> bool {
    offset < log.durable_offset() && !log.tail().holds(offset)
}

fn written_bytes_after(log: &Log, mark: Mark) -> u64 {
    log.written_bytes(mark.segment)
        .saturating_sub(mark.position)
}
