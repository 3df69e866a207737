//! Reads a former run's commit log, and tells its end from damage.
//!
//! Only rounds that were not synced can be torn, and each round says how far that was. So where the
//! rounds stop, any later round that names a synced position past that point proves corruption.

use std::rc::Rc;

use super::format::{Entry, ROUND_HEADER_BYTES, RoundHeader};
use super::{Place, list_files};
use crate::runtime::disk::{BLOCK_BYTES, File};
use crate::storage::error::{Result, StorageError};
use crate::storage::window::Window;
use crate::types::MIB;

const READ_BYTES: usize = 4 * MIB;

pub struct Reader {
    place: Place,
    /// The first position and the size of each file.
    files: Vec<(u64, u64)>,
    /// Over the file that was read last, by its first position.
    window: Option<(u64, Window)>,
    /// The end of the last whole round.
    end: u64,
}

impl Reader {
    /// The file of a run's first position always exists; a later one only once it has been needed.
    pub async fn open(place: Place, replay_from: u64, is_first: bool) -> Result<Self> {
        let reader = Self {
            files: list_files(&place.folder).await?,
            place,
            window: None,
            end: replay_from,
        };
        let start = reader.place.file_start(replay_from);
        let size_bytes = reader.file_size(start);
        if size_bytes.unwrap_or(0) < replay_from - start || (is_first && size_bytes.is_none()) {
            return Err(reader.corrupt(replay_from, "the file is missing or cut short"));
        }
        Ok(reader)
    }

    /// Gives the next round's entries to `apply`, and says whether there may be more. Of a torn
    /// round it gives those before the tear: nobody was told of them, but they are whole.
    pub async fn next_round(&mut self, mut apply: impl FnMut(Entry<'_>)) -> Result<bool> {
        let Some((position, header)) = self.next_header().await? else {
            return self.check_nothing_follows(self.end).await.map(|()| false);
        };
        let salt = self.place.salt;
        let round = self.read(position, header.length).await?;
        let mut done_bytes = ROUND_HEADER_BYTES;
        while done_bytes < header.length {
            let entry_position = position + done_bytes as u64;
            let Some(entry) = Entry::decode(salt, entry_position, &round[done_bytes..]) else {
                return self
                    .check_nothing_follows(entry_position)
                    .await
                    .map(|()| false);
            };
            done_bytes += entry.size_bytes();
            apply(entry);
        }
        self.end = position + header.length.next_multiple_of(BLOCK_BYTES) as u64;
        Ok(true)
    }

    /// The round after the last is right behind it, or at the start of the next file.
    async fn next_header(&mut self) -> Result<Option<(u64, RoundHeader)>> {
        for position in [self.end, self.end.next_multiple_of(self.place.file_bytes)] {
            match self.header_at(position).await? {
                Some(header) if header.previous_end == self.end => {
                    return Ok(Some((position, header)));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    async fn check_nothing_follows(&mut self, stop: u64) -> Result<()> {
        for (start, size_bytes) in self.files.clone() {
            let first = start.max(stop.next_multiple_of(BLOCK_BYTES as u64));
            for position in (first..start + size_bytes).step_by(BLOCK_BYTES) {
                let header = self.header_at(position).await?;
                if header.is_some_and(|header| header.synced_before > stop) {
                    let cause = "a round that had been synced is missing or unreadable";
                    return Err(self.corrupt(stop, cause));
                }
            }
        }
        Ok(())
    }

    async fn header_at(&mut self, position: u64) -> Result<Option<RoundHeader>> {
        let salt = self.place.salt;
        let bytes = self.read(position, ROUND_HEADER_BYTES).await?;
        Ok(RoundHeader::decode(salt, position, bytes))
    }

    /// Short or empty where the file ends or is missing.
    async fn read(&mut self, position: u64, length: usize) -> Result<&[u8]> {
        let start = self.place.file_start(position);
        if self.file_size(start).is_none() {
            return Ok(&[]);
        }
        let window = match self.window.take() {
            Some((current, window)) if current == start => window,
            _ => {
                let file = File::open(&self.place.file_path(start)).await?;
                Window::new(
                    Rc::new(file),
                    READ_BYTES.min(self.place.file_bytes as usize),
                )
            }
        };
        let (_, window) = self.window.insert((start, window));
        window.get(position - start, length).await
    }

    fn file_size(&self, start: u64) -> Option<u64> {
        self.files
            .iter()
            .find(|file| file.0 == start)
            .map(|file| file.1)
    }

    fn corrupt(&self, position: u64, cause: &str) -> StorageError {
        let path = self.place.file_path(position);
        StorageError::corrupt(&path, position % self.place.file_bytes, cause)
    }
}
