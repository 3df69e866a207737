//! Drops a log's oldest records: by retention, in whole segments, and up to any offset on request.

use std::path::PathBuf;

use super::{Folder, Log, hashed, lookup};
use crate::runtime::disk;
use crate::storage::error::Result;
use crate::storage::layout;
use crate::types::{Offset, Timestamp};

/// Hides the records before `offset`, which is not past the durable offset. This is durable when it
/// returns; the next retention pass removes their segments.
pub async fn advance_start(log: &Log, offset: Offset, piece_bytes: usize) -> Result<()> {
    if offset <= log.start_offset() {
        return Ok(());
    }
    // With relaxed flushing, a power cut could otherwise leave the log ending before its start.
    if log.writer.synced().offset < offset {
        log.write(piece_bytes).await?;
        log.sync().await?;
    }
    log.update_replica(|replica| replica.start_offset = replica.start_offset.max(offset))
        .await
}

/// The offset before which the log's segments are no longer wanted. If that is its end, the active
/// segment is sealed here, so that it can go too.
pub async fn expired_before(log: &Log, now: Timestamp) -> Result<Offset> {
    let _reading = log.access.enter_reading().await?;
    let (retention, start) = (log.policy().retention, log.start_offset());
    let spans = log.state.borrow().spans();
    let total_bytes: u64 = spans.iter().map(|span| span.size_bytes).sum();
    let mut excess_bytes = retention
        .bytes
        .and_then(|limit| total_bytes.checked_sub(limit));
    let (mut expired, decided) = (spans[0].base, log.decided_before());
    for span in spans
        .iter()
        .take_while(|span| span.base < span.end && span.end <= decided)
    {
        excess_bytes = excess_bytes.and_then(|excess| excess.checked_sub(span.size_bytes));
        let is_old = async || -> Result<bool> {
            let Some(ms) = retention.ms else {
                return Ok(false);
            };
            Ok(now
                .0
                .saturating_sub(last_changed(log, span.base, now).await?.0)
                > ms)
        };
        let is_sifted_out = log.policy().is_sifted && span.size_bytes == 0;
        if span.end > start && !is_sifted_out && excess_bytes.is_none() && !is_old().await? {
            break;
        }
        expired = span.end;
    }
    let mut state = log.state.borrow_mut();
    let last = spans.last().expect("a log has a segment");
    if expired == last.end && last.size_bytes > 0 && state.end_offset != last.end {
        // It has grown meanwhile, and is no longer what was judged.
        return Ok(last.base);
    }
    if expired == state.end_offset && state.active().size_bytes > 0 {
        state.roll();
    }
    Ok(expired)
}

/// A segment's largest timestamp or, if its records have none or are unreadable, when its file
/// was last written.
pub async fn last_changed(log: &Log, segment: Offset, now: Timestamp) -> Result<Timestamp> {
    let largest = match lookup::max_timestamp(log, segment).await {
        // One bad segment must not keep all later ones for ever.
        Err(error) if error.is_damage() => Timestamp::NONE,
        result => result?,
    };
    let is_in_file = log.state.borrow().end_of(segment) <= log.writer.written().offset;
    match largest {
        Timestamp(0..) => Ok(largest),
        _ if !is_in_file => Ok(now),
        _ => match disk::modified(&layout::offset_file(
            &log.folder.path,
            segment,
            layout::SEGMENT,
        ))
        .await
        {
            Err(error) if error.is_not_found() => Ok(Timestamp(0)),
            modified => Ok(modified?),
        },
    }
}

/// Removes the first segment if it ends by `offset` and no recovery can need it. Gives the file
/// that is left to purge.
///
/// One goes at a time, each durably, so that a crash leaves no gap. This writes nothing, and so
/// works on a full disk.
pub async fn remove_first_segment(log: &Log, offset: Offset) -> Result<Option<PathBuf>> {
    let first = log.state.borrow().segments[0].base;
    let end = log.state.borrow().end_of(first);
    if first >= log.settled_before() || end > offset {
        return Ok(None);
    }
    let _editing = log.enter_editing().await?;
    let garbage = retire_segment(&log.folder, first).await?;
    disk::sync_folder(&log.folder.path).await?;
    log.resources.files.close(log.id(), first);
    log.state
        .borrow_mut()
        .replace_segments(first..end, None, None);
    remove_indexes(&log.folder, first).await?;
    hashed::files::remove_of_segment(log, first).await?;
    Ok(Some(garbage))
}

/// Gives a segment's file a name that says it is garbage, unless someone has removed it already.
pub(super) async fn retire_segment(folder: &Folder, base: Offset) -> Result<PathBuf> {
    let garbage = layout::garbage_file(&folder.path, base);
    match disk::rename(
        &layout::offset_file(&folder.path, base, layout::SEGMENT),
        &garbage,
    )
    .await
    {
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(garbage),
    }
}

pub(super) async fn remove_indexes(folder: &Folder, base: Offset) -> Result<()> {
    for extension in layout::INDEXES {
        disk::remove_if_present(&layout::offset_file(&folder.path, base, extension)).await?;
    }
    Ok(())
}
