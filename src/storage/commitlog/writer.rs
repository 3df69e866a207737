//! Appends rounds to a commit log, one at a time, and reuses its files.

use std::collections::VecDeque;

use super::format::{Round, RoundBuilder, round_bytes};
use super::{Place, list_files};
use crate::runtime::disk::{self, File, WriteThrough};
use crate::storage::error::Result;
use crate::storage::layout;
use crate::storage::log::Amount;

pub struct Writer {
    place: Place,
    files_max: usize,
    /// The first positions of all files, in order. Those of earlier runs come first.
    files: VecDeque<u64>,
    current: Current,
    /// Where the last round ended.
    end: u64,
    synced_end: u64,
    /// Where the last round that was offered for writing ends, even if that failed.
    tried_end: u64,
}

/// The file that is being written.
struct Current {
    start: u64,
    file: File,
    syncing: WriteThrough,
}

impl Current {
    async fn new(start: u64, file: File) -> Result<Self> {
        let syncing = WriteThrough::open(file.path()).await?;
        Ok(Self {
            start,
            file,
            syncing,
        })
    }
}

impl Writer {
    /// Begins a run at `start`, which names the last of the files, an empty one.
    pub async fn open(place: Place, start: u64, bytes_max: u64) -> Result<Self> {
        let files_max = (bytes_max / place.file_bytes).max(2) as usize;
        let mut files = VecDeque::new();
        for (position, size_bytes) in list_files(&place.folder).await? {
            assert!(
                position <= start,
                "a run begins past the files of earlier ones"
            );
            if position == start || (size_bytes <= place.file_bytes && files.len() + 1 < files_max)
            {
                files.push_back(position);
            } else {
                disk::remove(&layout::commit_log_file(&place.folder, position)).await?;
            }
        }
        let first = File::open(&place.file_path(start)).await?;
        Ok(Self {
            place,
            files_max,
            files,
            current: Current::new(start, first).await?,
            end: start,
            synced_end: start,
            tried_end: start,
        })
    }

    pub fn synced_end(&self) -> u64 {
        self.synced_end
    }

    /// Whether any round of up to a file's size can be written, given that replay would start at
    /// `replay_from`. If not, a checkpoint must move that forward first.
    pub fn has_room(&self, replay_from: u64) -> bool {
        self.files.len() < self.files_max || self.has_spare_file(replay_from)
    }

    /// A round never spans files: one that does not fit begins the next.
    pub fn begin_round(&self, entries: Amount) -> RoundBuilder {
        let (length, file_bytes) = (round_bytes(entries) as u64, self.place.file_bytes);
        assert!(length <= file_bytes, "a round fits a file");
        crate::metrics::count_round(length as usize);
        let position = match self.end % file_bytes + length <= file_bytes {
            true => self.end,
            false => self.end.next_multiple_of(file_bytes),
        };
        RoundBuilder::new(
            self.place.salt,
            position,
            self.end,
            self.synced_end,
            entries,
        )
    }

    /// After a failure for a full disk, this can be called again with the same round. If
    /// `will_sync`, it may do the work of the [`Writer::sync`] that follows.
    pub async fn write(&mut self, round: &Round, replay_from: u64, will_sync: bool) -> Result<()> {
        let start = self.place.file_start(round.position);
        if self.current.start != start {
            self.sync().await?;
            self.current = self.next_file(start, replay_from).await?;
        }
        let Current { file, syncing, .. } = &self.current;
        // The failure may have been that of the sync. Nothing rests on that one: all rounds before
        // were durable, and this one is written anew. An error that the kernel has kept for the file
        // is reported by the other descriptor's sync, which stops the process.
        let is_first_try = std::mem::replace(&mut self.tried_end, round.end) == self.end;
        let position = round.position - start;
        if will_sync && is_first_try && self.synced_end == self.end {
            syncing.write_through(position, &round.blocks).await?;
            self.synced_end = round.end;
        } else {
            file.write(position, &round.blocks).await?;
        }
        self.end = round.end;
        Ok(())
    }

    /// Makes every round so far durable.
    pub async fn sync(&mut self) -> Result<()> {
        if self.synced_end < self.end {
            self.current.file.sync().await?;
            self.synced_end = self.end;
        }
        Ok(())
    }

    fn has_spare_file(&self, replay_from: u64) -> bool {
        let first_needed = self.place.file_start(replay_from);
        self.files
            .front()
            .is_some_and(|&first| first < first_needed)
    }

    /// An old file is preferred: overwriting its blocks changes no metadata, so syncs are cheaper.
    async fn next_file(&mut self, start: u64, replay_from: u64) -> Result<Current> {
        let path = self.place.file_path(start);
        if self.has_spare_file(replay_from) {
            disk::rename(
                &layout::commit_log_file(&self.place.folder, self.files[0]),
                &path,
            )
            .await?;
            self.files.pop_front();
        }
        let next = Current::new(start, File::open_or_create(&path).await?).await?;
        disk::sync_folder(&self.place.folder).await?;
        self.files.push_back(start);
        assert!(self.files.len() <= self.files_max, "a round waits for room");
        Ok(next)
    }
}
