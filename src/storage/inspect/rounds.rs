//! Walks the rounds that one run left in a commit log's files.

use std::path::Path;

use super::scan::Source;
use crate::runtime::disk::BLOCK_BYTES;
use crate::storage::commitlog::{Entry, ROUND_HEADER_BYTES, RoundHeader, Salt};
use crate::storage::error::StorageError;

/// Each position counts from the start of the commit log.
pub enum Step<'a> {
    Round(u64, &'a RoundHeader),
    Entry(u64, Entry<'a>),
    /// The rest of the round is unreadable: a torn write, unless `Lost` follows.
    Unreadable(u64),
    /// A later round proves that what began here had been synced.
    Lost(u64),
}

pub struct Rounds {
    pub salt: Salt,
    /// Rounds before this position are passed over.
    pub from: u64,
    /// Up to where the rounds have been whole, once that is known.
    pub whole_to: Option<u64>,
}

impl Rounds {
    /// Goes through the file whose first position is `start`.
    pub fn walk<E: From<StorageError>>(
        &mut self,
        path: &Path,
        start: u64,
        mut visit: impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut source = Source::open(path)?;
        let mut position = self.from.max(start);
        while position < start.saturating_add(source.size_bytes) {
            let bytes = source.get(position - start, ROUND_HEADER_BYTES)?;
            let Some(header) = RoundHeader::decode(self.salt, position, bytes) else {
                position = position.saturating_add(BLOCK_BYTES as u64);
                continue;
            };
            if let Some(end) = self.whole_to.filter(|&end| header.synced_before > end) {
                visit(Step::Lost(end))?;
            }
            visit(Step::Round(position, &header))?;
            let round = source.get(position - start, header.length)?;
            let end = position + header.length.max(1).next_multiple_of(BLOCK_BYTES) as u64;
            self.whole_to = Some(end);
            let mut done_bytes = ROUND_HEADER_BYTES;
            while done_bytes < header.length {
                let place = position + done_bytes as u64;
                let rest = round.get(done_bytes..).unwrap_or_default();
                let Some(entry) = Entry::decode(self.salt, place, rest) else {
                    self.whole_to = Some(place);
                    visit(Step::Unreadable(place))?;
                    break;
                };
                done_bytes += entry.size_bytes();
                visit(Step::Entry(place, entry))?;
            }
            position = end;
        }
        Ok(())
    }
}
