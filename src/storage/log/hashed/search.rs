//! Asks a log's indexes where some tags or a key may be. What they do not know is a candidate.

use std::ops::Range;

use super::index::Index;
use super::run::{self, Entry};
use super::{Kind, Run, files};
use crate::runtime::{self, disk};
use crate::storage::log::Log;
use crate::types::Offset;

/// The work of one search, in buckets read. A segment counts as several.
const BUCKETS_MAX: usize = 1024;
const BUCKETS_PER_SEGMENT: usize = 32;
/// A search reads no further run once it has found this many entries.
const ENTRIES_MAX: usize = 4096;

/// Up to `end`, no record outside `ranges` has what was asked for. They are sorted and disjoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidates {
    pub ranges: Vec<Range<Offset>>,
    pub end: Offset,
}

impl Candidates {
    pub fn all(offsets: Range<Offset>) -> Self {
        Self {
            end: offsets.end,
            ranges: Vec::from_iter((!offsets.is_empty()).then_some(offsets)),
        }
    }

    /// Goes on up to `end`. Ranges that are no more than `gap` offsets apart become one.
    fn extend(&mut self, mut ranges: Vec<Range<Offset>>, end: Offset, gap: i64) {
        ranges.sort_unstable_by_key(|range| range.start);
        for range in ranges {
            let range = range.start.max(self.end)..range.end.min(end);
            match self.ranges.last_mut() {
                _ if range.is_empty() => {}
                Some(last) if range.start - last.end <= gap => last.end = last.end.max(range.end),
                _ => self.ranges.push(range),
            }
        }
        self.end = end;
    }
}

struct Search<'a> {
    log: &'a Log,
    kind: Kind,
    /// Sorted.
    hashes: Vec<u32>,
    buckets_left: usize,
    found: Candidates,
}

pub async fn candidates<'a>(
    log: &Log,
    kind: Kind,
    wanted: impl Iterator<Item = &'a [u8]>,
    offsets: Range<Offset>,
) -> Candidates {
    if offsets.is_empty() || log.hashed.indexes.borrow().is_empty() {
        return Candidates::all(offsets);
    }
    // The read that follows reports why.
    let reading = log.access.enter_reading().await;
    if reading.is_err() || offsets.start < log.start_offset() {
        return Candidates::all(offsets);
    }
    let mut hashes = Vec::from_iter(wanted.map(run::hash));
    hashes.sort_unstable();
    let mut search = Search {
        log,
        kind,
        hashes,
        buckets_left: BUCKETS_MAX,
        found: Candidates::all(offsets.start..offsets.start),
    };
    while search.found.end < offsets.end
        && search.found.ranges.len() < ENTRIES_MAX
        && search.buckets_left > 0
    {
        search.next_segment(offsets.end).await;
        runtime::yield_if_needed().await;
    }
    search.found
}

impl Search<'_> {
    /// Gets further, and at most to `limit`.
    async fn next_segment(&mut self, limit: Offset) {
        let (log, from) = (self.log, self.found.end);
        let (base, mut end, gap) = {
            let state = log.state.borrow();
            let (segment, end) = (state.segment(from), state.end_of(from));
            let gap_bytes = log.resources.backlog.options.gap_bytes;
            let gap = gap_bytes * (end - segment.base) as u64 / segment.size_bytes.max(1);
            let is_last = end == state.end_offset;
            (
                segment.base,
                if is_last { limit } else { end.min(limit) },
                gap,
            )
        };
        files::read(log, base, self.kind).await;
        let known = log
            .hashed
            .with(base, self.kind, |it| self.look(it, from..end));
        let (runs, unsaved, indexed_end) = known.unwrap_or((Vec::new(), Vec::new(), base));
        let mut ranges = Vec::from_iter(unsaved.iter().map(|entry| entry.offsets(base)));
        ranges.push(indexed_end..end);

        let run_count = self.buckets_left.div_ceil(self.hashes.len().max(1));
        let answers = self.read(base, &runs[..run_count.min(runs.len())]).await;
        let read_count = BUCKETS_PER_SEGMENT + answers.len() * self.hashes.len();
        self.buckets_left = self.buckets_left.saturating_sub(read_count);
        if let Some(unread) = runs.get(answers.len()) {
            end = unread.start;
        }
        for (&run, answer) in runs.iter().zip(answers) {
            match answer {
                Some(entries) => ranges.extend(entries.iter().map(|entry| entry.offsets(base))),
                None => {
                    ranges.push(run.start..run.end);
                    log.hashed.suspect(log, base, self.kind, run);
                }
            }
        }
        self.found.extend(ranges, end, gap as i64);
    }

    /// The runs that have some of `offsets`, the wanted entries that follow them, and where those end.
    fn look(&self, index: &Index, offsets: Range<Offset>) -> (Vec<Run>, Vec<Entry>, Offset) {
        let overlaps = |run: &&Run| run.start < offsets.end && offsets.start < run.end;
        let runs = Vec::from_iter(index.runs.iter().filter(overlaps).copied());
        let needs_unsaved = index.saved_end() < offsets.end && offsets.start < index.end;
        let unsaved = match needs_unsaved {
            true => index.unsaved.iter(),
            false => [].iter(),
        };
        let found = match self.hashes[..] {
            [only] => unsaved.filter(|it| it.hash == only).copied().collect(),
            ref all => (unsaved
                .filter(|it| all.binary_search(&it.hash).is_ok())
                .copied())
            .collect(),
        };
        (runs, found, index.end)
    }

    /// An answer for the first of `runs`, and for as many more as are worth reading.
    async fn read(&self, base: Offset, runs: &[Run]) -> Vec<Option<Vec<Entry>>> {
        if runs.is_empty() {
            return Vec::new();
        }
        let (path, hashes, all) = (
            files::path(self.log, base, self.kind),
            self.hashes.clone(),
            runs.to_vec(),
        );
        let read = disk::read_with(&path, move |read_at| {
            let (mut answers, mut entry_count) = (Vec::new(), 0);
            for run in all {
                let answer = run.find(&hashes, read_at);
                entry_count += answer.as_ref().map_or(0, Vec::len);
                answers.push(answer);
                if entry_count >= ENTRIES_MAX {
                    break;
                }
            }
            answers
        });
        read.await.unwrap_or_else(|_| vec![None; runs.len()])
    }
}
