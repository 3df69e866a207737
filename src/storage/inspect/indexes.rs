//! Holds a segment's two indexes against its batches.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use crate::record::BatchHeader;
use crate::runtime::disk;
use crate::storage::error::Result;
use crate::storage::layout::{self, OFFSET_INDEX, TIME_INDEX};
use crate::storage::log::{decode_offset_entry, decode_time_entry};
use crate::types::{Offset, Timestamp};

/// How much of a segment's indexes must be right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// All, and the time index ends with the largest timestamp.
    Sealed,
    /// This many offset and time entries; recovery writes the rest again.
    First(u64, u64),
    /// Kafka's may end in zeros, and may name the last offset of several batches.
    Foreign,
}

pub struct IndexCheck {
    trust: Trust,
    offsets: Index<(Offset, u64)>,
    times: Index<(Timestamp, Offset)>,
    max_timestamp: Timestamp,
    indexed_timestamp: Timestamp,
}

struct Index<Entry> {
    path: PathBuf,
    exists: bool,
    /// The entries that no batch has matched yet, each with its position in the file.
    pending: VecDeque<(u64, Entry)>,
    fault: Option<(u64, &'static str)>,
}

impl IndexCheck {
    pub async fn read(folder: &Path, base: Offset, trust: Trust) -> Result<Self> {
        let (offsets, times) = match trust {
            Trust::First(offsets, times) => (Some(offsets), Some(times)),
            _ => (None, None),
        };
        let path = |kind| layout::offset_file(folder, base, kind);
        Ok(Self {
            trust,
            offsets: Index::read(path(OFFSET_INDEX), trust, offsets, |entry| {
                decode_offset_entry(base, entry)
            })
            .await?,
            times: Index::read(path(TIME_INDEX), trust, times, |entry| {
                decode_time_entry(base, entry)
            })
            .await?,
            max_timestamp: Timestamp::NONE,
            indexed_timestamp: Timestamp::NONE,
        })
    }

    pub fn add(&mut self, position: u64, batch: BatchHeader<'_>) {
        let (last, is_foreign) = (batch.last_offset(), self.trust == Trust::Foreign);
        self.max_timestamp = self.max_timestamp.max(batch.max_timestamp());
        self.offsets.expect(
            |entry| entry.1 <= position,
            |entry| {
                entry.1 == position
                    && (entry.0 == last || is_foreign && entry.0 >= batch.base_offset())
            },
        );
        let max_timestamp = self.max_timestamp;
        if self
            .times
            .expect(|entry| entry.1 <= last, |entry| entry.0 == max_timestamp)
        {
            self.indexed_timestamp = max_timestamp;
        }
    }

    /// Each bad file, with the position and the cause of its first fault.
    pub fn finish(mut self) -> impl Iterator<Item = (PathBuf, u64, &'static str)> {
        let ends_early = self.indexed_timestamp < self.max_timestamp;
        if self.trust == Trust::Sealed && self.times.exists && ends_early {
            let cause = "it lacks the segment's largest timestamp";
            self.times.fault.get_or_insert((0, cause));
        }
        self.offsets.finish().into_iter().chain(self.times.finish())
    }
}

impl<Entry> Index<Entry> {
    async fn read<const N: usize>(
        path: PathBuf,
        trust: Trust,
        count: Option<u64>,
        decode: impl Fn(&[u8; N]) -> Entry,
    ) -> Result<Self> {
        let file = disk::read_file(&path).await?;
        let (mut entries, rest) = file.as_deref().unwrap_or_default().as_chunks::<N>();
        let is_cut = count.is_none() && !rest.is_empty();
        let fault = is_cut.then_some(((entries.len() * N) as u64, "the last entry is cut short"));
        while let (Trust::Foreign, [before @ .., last]) = (trust, entries)
            && *last == [0; N]
        {
            entries = before;
        }
        let entries = entries.iter().take(count.unwrap_or(u64::MAX) as usize);
        Ok(Self {
            path,
            exists: file.is_some(),
            pending: (0..).step_by(N).zip(entries.map(decode)).collect(),
            fault,
        })
    }

    /// Takes the entries that are due, which must be right, and says whether there were any.
    fn expect(
        &mut self,
        is_due: impl Fn(&Entry) -> bool,
        is_right: impl Fn(&Entry) -> bool,
    ) -> bool {
        let count = self
            .pending
            .iter()
            .take_while(|entry| is_due(&entry.1))
            .count();
        for (position, entry) in self.pending.drain(..count) {
            if !is_right(&entry) {
                self.fault
                    .get_or_insert((position, "the entry does not match the segment"));
            }
        }
        count > 0
    }

    fn finish(self) -> Option<(PathBuf, u64, &'static str)> {
        let beyond = self
            .pending
            .front()
            .map(|entry| (entry.0, "the entry points past the segment"));
        let (position, cause) = self.fault.or(beyond)?;
        Some((self.path, position, cause))
    }
}
