//! Retention for a delay topic: of an expired segment, what is still needed stays.
//!
//! Storage does not know what that is. Until the log has been given a [`Sieve`], all of it is.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::rewrite::Output;
use super::{Host, PIECE_BYTES, groups, pause};
use crate::record::{self, BatchError, BatchHeader, Record, Retained};
use crate::runtime;
use crate::storage::error::{Result, StorageError};
use crate::storage::log::Log;
use crate::storage::log::state::Span;
use crate::types::{Offset, ProducerId, Timestamp};

/// A segment is sifted again when about one part in this many of it can go.
const WORTHWHILE_PART: u64 = 4;
/// A copy may take this much even of a full disk's margin. It is all that a segment needs whose
/// records have been let go, and it replaces no less.
const ROOM_BYTES_MIN: u64 = PIECE_BYTES as u64;
const RECORDS_BETWEEN_YIELDS: usize = 1024;

pub trait Sieve {
    /// The time up to which records have been let go.
    fn progress(&self) -> Timestamp;
    /// For a record that must stay: the progress at which it may not have to.
    fn needed_until(&self, batch: BatchHeader<'_>, record: &Record<'_>) -> Option<Timestamp>;
}

#[derive(Default)]
pub struct Sifting {
    sieve: RefCell<Option<Rc<dyn Sieve>>>,
    /// For each segment that has been sifted, when that pays again.
    revisits: RefCell<BTreeMap<Offset, Revisit>>,
}

struct Revisit {
    progress: Timestamp,
    /// The batches that stay, empty, only because each is its producer's last.
    emptied: Vec<(ProducerId, Offset)>,
}

/// The bytes that stay, by the logarithm of how much further the progress must get.
struct Outlook([u64; 64]);

impl Sifting {
    pub fn set_sieve(&self, sieve: Rc<dyn Sieve>) {
        self.sieve.replace(Some(sieve));
    }
}

/// Sifts the segments before `expired`, and gives the offset before which they hold nothing.
/// Nothing else may remove or replace them meanwhile.
pub async fn sift(log: &Log, expired: Offset, host: &impl Host) -> Result<Offset> {
    let _user = log.access.enter()?;
    let candidates = || {
        let mut spans = log.state.borrow().spans();
        spans.retain(|span| span.base < log.rewritable_before.get() && span.end <= expired);
        spans
    };
    let (spans, sieve) = (candidates(), log.sifting.sieve.borrow().clone());
    if let (Some(sieve), Some(last)) = (sieve, spans.last()) {
        log.allow_gaps(last.end).await?;
        let segment_bytes = log.policy().segments.segment_bytes;
        let mut has_failed = false;
        for group in groups(&spans, segment_bytes.min(host.room_bytes(log))) {
            let (group, revisits) = (&spans[group], &log.sifting.revisits);
            let is_due = |revisit: &Revisit| revisit.is_due(log, sieve.progress());
            if group.len() == 1 && !revisits.borrow().get(&group[0].base).is_none_or(is_due) {
                continue;
            }
            match rewrite(log, group, &*sieve, host).await {
                Ok(next) => drop(revisits.borrow_mut().insert(group[0].base, next)),
                // Later segments may be sound, and free the room that this one needs.
                Err(error) if error.is_disk_full() || error.is_damage() => {
                    if !std::mem::replace(&mut has_failed, true) {
                        tracing::error!("cannot clean all of {}: {error}", log.name());
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }
    let spans = candidates();
    let is_there = |base: &Offset| spans.binary_search_by_key(base, |span| span.base).is_ok();
    (log.sifting.revisits.borrow_mut()).retain(|base, _| is_there(base));
    let empty = spans.iter().take_while(|span| span.size_bytes == 0);
    Ok(empty.last().map_or(Offset(0), |span| span.end))
}

async fn rewrite(
    log: &Log,
    spans: &[Span],
    sieve: &dyn Sieve,
    host: &impl Host,
) -> Result<Revisit> {
    let mut output = Output::create(log, spans[0].base).await?;
    let (mut outlook, mut emptied) = (Outlook([0; 64]), Vec::new());
    let copy = async {
        let interval_bytes = log.policy().segments.index_interval_bytes;
        let (mut differs, room_bytes) = (spans.len() > 1, host.room_bytes(log).max(ROOM_BYTES_MIN));
        for span in spans {
            let mut scan = log.scan(span.base, PIECE_BYTES).await?;
            while let Some((header, batch)) = scan.next_batch().await? {
                let mut retained = (filter(log, batch, sieve, &mut outlook).await)
                    .map_err(|cause| StorageError::unusable(&log.folder.path, cause))?;
                let (producer, last_offset) = (header.producer_id(), header.last_offset());
                if retained == Retained::Nothing && is_last_batch(log, producer, last_offset) {
                    emptied.push((producer, last_offset));
                    retained = match header.record_count() {
                        0 => Retained::Unchanged,
                        _ => Retained::Rewritten(record::emptied(batch)),
                    };
                }
                differs |= retained != Retained::Unchanged;
                match retained {
                    Retained::Unchanged => output.add(batch, interval_bytes).await?,
                    Retained::Rewritten(rest) => output.add(&rest, interval_bytes).await?,
                    Retained::Nothing => {}
                }
                if output.size_bytes() > room_bytes {
                    return Err(StorageError::Full);
                }
                pause(log, host).await?;
            }
        }
        if differs {
            output.finish().await?;
        }
        Ok(differs)
    };
    let differs = copy.await;
    output.conclude(log, spans, differs, host).await?;
    let progress = outlook.revisit(sieve.progress());
    Ok(Revisit { progress, emptied })
}

/// Without it, a new replica would rebuild the producer's sequence from an older batch that stays.
fn is_last_batch(log: &Log, producer: ProducerId, last_offset: Offset) -> bool {
    let last = (log.producer(producer)).and_then(|producer| producer.batches.last().copied());
    last.is_some_and(|last| last.last_offset == last_offset)
}

async fn filter(
    log: &Log,
    batch: &[u8],
    sieve: &dyn Sieve,
    outlook: &mut Outlook,
) -> std::result::Result<Retained, BatchError> {
    let (opened, mut kept) = (log.inflater().open(batch).await?, Vec::new());
    for record in opened.records.iter() {
        let record = record?;
        let until = sieve.needed_until(opened.records.header(), &record);
        if let Some(until) = until {
            let distance_ms = until.0.saturating_sub(sieve.progress().0).max(1);
            outlook.0[distance_ms.ilog2() as usize] += record.contents.len() as u64;
        }
        kept.push(until.is_some());
        if kept.len().is_multiple_of(RECORDS_BETWEEN_YIELDS) {
            runtime::yield_if_needed().await;
        }
    }
    opened.retain(kept).await
}

impl Revisit {
    /// One pass takes out all emptied batches, when their producers have expired or gone on.
    fn is_due(&self, log: &Log, progress: Timestamp) -> bool {
        let is_needed = |&(producer, last_offset): &_| is_last_batch(log, producer, last_offset);
        self.progress <= progress
            || !(self.emptied.is_empty() || self.emptied.iter().any(is_needed))
    }
}

impl Outlook {
    fn revisit(&self, progress: Timestamp) -> Timestamp {
        let (total_bytes, mut bytes) = (self.0.iter().sum::<u64>(), 0);
        let logarithm = self.0.iter().position(|more_bytes| {
            bytes += more_bytes;
            bytes * WORTHWHILE_PART > total_bytes
        });
        Timestamp(logarithm.map_or(i64::MAX, |it| progress.0.saturating_add(1 << it)))
    }
}
