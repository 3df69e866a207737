//! Compaction: of the records with one key, only the latest is kept.
//!
//! A pass maps the keys of the dirty part of the log to their latest offsets, as many as fit in
//! memory, and then rewrites the segments up to there, oldest first. So a tombstone is never removed
//! before the records that it deletes. It ends before the first undecided transaction, and the
//! records of an aborted one replace nothing.

mod key_map;
mod outcomes;
mod rewrite;
mod sift;
mod swap;

use std::ops::Range;
use std::path::PathBuf;

use self::key_map::KeyMap;
use self::outcomes::{Outcome, Outcomes};
use self::rewrite::Rewriter;
pub use self::sift::{Sieve, Sifting, sift};
pub use self::swap::finish_interrupted;
use super::policy::Compaction;
use super::state::Span;
use super::{Log, lookup, trim};
use crate::record;
use crate::runtime;
use crate::storage::error::{Result, StorageError};
use crate::types::{KIB, Offset, Timestamp};

/// Small, so that a commit round waits neither for the disk nor for the core for long.
const PIECE_BYTES: usize = 128 * KIB;

/// What a pass needs from the store that runs it.
pub trait Host {
    /// Fails if the pass should be given up; the next begins it again.
    fn check(&self, log: &Log) -> Result<()>;
    /// How large a copy the log's disk can take.
    fn room_bytes(&self, log: &Log) -> u64;
    /// Runs `work` until it no longer fails for a full disk. Any other failure ends the process.
    async fn insist<T>(&self, work: impl AsyncFnMut() -> Result<T>) -> T;
    fn purge(&self, garbage: PathBuf);
}

/// A pass that is due.
#[derive(Debug)]
pub struct Plan {
    /// The log's first segments.
    spans: Vec<Span>,
    policy: Compaction,
}

/// Seals the active segment if its first record has waited for `max.compaction.lag.ms`.
pub fn roll_if_overdue(log: &Log, now: Timestamp) {
    let (Some(policy), mut state) = (log.policy().compaction, log.state.borrow_mut()) else {
        return;
    };
    let age_ms = now
        .0
        .saturating_sub(state.active().indexes.progress.first_timestamp.0);
    if state.active().size_bytes > 0 && age_ms > policy.lag_ms_max {
        state.roll();
    }
}

pub async fn plan(log: &Log, now: Timestamp) -> Result<Option<Plan>> {
    let Some(policy) = log.policy().compaction else {
        return Ok(None);
    };
    let _reading = log.access.enter_reading().await?;
    let replica = log.folder.replica.get();
    let mut spans = log.state.borrow().spans();
    let decided = log.decided_before();
    spans.retain(|span| span.base < log.rewritable_before.get() && span.end <= decided);
    let first_dirty = spans.partition_point(|span| span.end <= replica.compacted_before);
    for index in (first_dirty..spans.len()).filter(|_| policy.lag_ms_min > 0) {
        let changed = trim::last_changed(log, spans[index].base, now).await?;
        if now.0.saturating_sub(changed.0) < policy.lag_ms_min {
            spans.truncate(index);
            break;
        }
    }
    let bytes_of = |spans: &[Span]| spans.iter().map(|span| span.size_bytes).sum::<u64>() as f64;
    let dirty_ratio = bytes_of(&spans[first_dirty..]) / bytes_of(&spans).max(1.0);
    let is_overdue = match spans
        .get(first_dirty)
        .filter(|_| policy.lag_ms_max < i64::MAX)
    {
        None => false,
        Some(span) => lookup::seek(log, span.base, replica.compacted_before)
            .await?
            .is_some_and(|first| now.0.saturating_sub(first.max_timestamp.0) > policy.lag_ms_max),
    };
    let has_expired_tombstones =
        !spans.is_empty() && replica.next_horizon <= now && log.commits.is_awaited_seen();
    let is_due = (dirty_ratio > 0.0 && dirty_ratio >= policy.dirty_ratio_min)
        || is_overdue
        || has_expired_tombstones;
    Ok(is_due.then_some(Plan { spans, policy }))
}

/// Nothing else may remove or replace the log's segments from the plan until this returns.
pub async fn compact(
    log: &Log,
    plan: Plan,
    map_bytes: usize,
    now: Timestamp,
    host: &impl Host,
) -> Result<()> {
    let _user = log.access.enter()?;
    let replica = log.folder.replica.get();
    let from = replica.compacted_before.max(log.start_offset());
    let (map, mapped_before) = map_keys(log, &plan.spans, from, map_bytes, host).await?;
    let spans = &plan.spans[..plan.spans.partition_point(|span| span.base < mapped_before)];
    let Some(last) = spans
        .last()
        .filter(|_| mapped_before > from || replica.next_horizon <= now)
    else {
        return Ok(());
    };
    log.allow_gaps(last.end).await?;
    let mut rewriter = Rewriter::new(log, map, mapped_before, now, plan.policy.tombstone_ms);
    let (before_bytes, mut after_bytes) =
        (spans.iter().map(|span| span.size_bytes).sum::<u64>(), 0);
    for group in groups(
        spans,
        log.policy()
            .segments
            .segment_bytes
            .min(host.room_bytes(log)),
    ) {
        after_bytes += rewriter.rewrite(&spans[group], host).await?;
    }
    let next_horizon = rewriter.next_horizon();
    log.commits.await_seen(rewriter.first_unseen());
    let finish = |replica: &mut super::Replica| {
        (replica.compacted_before, replica.next_horizon) = (mapped_before, next_horizon);
    };
    log.update_replica(finish).await?;
    tracing::info!(
        "compacted {} up to offset {mapped_before}, from {before_bytes} to {after_bytes} bytes",
        log.name()
    );
    Ok(())
}

/// The latest offset of each key from `from` on, and the offset before which that is complete.
async fn map_keys(
    log: &Log,
    spans: &[Span],
    from: Offset,
    map_bytes: usize,
    host: &impl Host,
) -> Result<(KeyMap, Offset)> {
    let end = spans.last().map_or(from, |span| span.end.max(from));
    let (mut map, mut outcomes) = (KeyMap::new(map_bytes), Outcomes::new(log));
    for span in spans.iter().filter(|span| span.end > from) {
        let mut scan = log.scan(span.base, PIECE_BYTES).await?;
        while let Some((header, batch)) = scan.next_batch().await? {
            pause(log, host).await?;
            if outcomes.of(header, batch).await? != Outcome::Counts {
                continue;
            }
            let mut full_at = None;
            let note = |record: record::Keyed<'_>| {
                if let Some(key) = record
                    .key
                    .filter(|_| record.offset >= from && full_at.is_none())
                    && !map.insert(key, record.offset)
                {
                    full_at = Some(record.offset);
                }
            };
            record::for_each_key(batch, note)
                .map_err(|cause| StorageError::unusable(&log.folder.path, cause))?;
            if let Some(offset) = full_at {
                return Ok((map, offset));
            }
        }
    }
    Ok((map, end))
}

/// Runs of segments that are sure to fit one segment.
fn groups(spans: &[Span], segment_bytes: u64) -> Vec<Range<usize>> {
    let (mut groups, mut group_bytes) = (Vec::<Range<usize>>::new(), 0);
    for (index, span) in spans.iter().enumerate() {
        group_bytes += span.size_bytes;
        match groups.last_mut() {
            Some(group)
                if group_bytes <= segment_bytes
                    && span.end - spans[group.start].base <= i64::from(i32::MAX) =>
            {
                group.end += 1;
            }
            _ => {
                groups.push(index..index + 1);
                group_bytes = span.size_bytes;
            }
        }
    }
    groups
}

async fn pause(log: &Log, host: &impl Host) -> Result<()> {
    runtime::yield_if_needed().await;
    log.access.enter().and_then(|_| host.check(log))
}
