//! Keeps a shard from acknowledging what has nowhere to go.
//!
//! The commit log is reused, so it would go on taking batches while their segments cannot. An append
//! is therefore refused once a directory's free space, less a margin, would not hold all unwritten
//! tails. The margin is for indexes, checkpoints, metadata, internal topics and markers. If
//! something else fills the disk, a reserve file is given up, and the writes that fail wait and try
//! again.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::Store;
use crate::runtime::disk::{self, BLOCK_BYTES, Capacity};
use crate::runtime::sync::Event;
use crate::runtime::time;
use crate::storage::directories::Directories;
use crate::storage::error::Result;
use crate::storage::layout;
use crate::storage::log::Log;
use crate::types::MIB;

const MEASURE_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// A folder and its first files.
const FOLDER_BYTES: i64 = 8 * BLOCK_BYTES as i64;

pub struct Space {
    volumes: Vec<Volume>,
    shard_count: i64,
    /// One shard looks after the reserve files.
    keeps_reserves: bool,
    /// How many writes are waiting for space.
    stalled: Cell<usize>,
    /// A stop has begun, so a write that finds the disk full fails.
    gives_up: Cell<bool>,
    wants_measuring: Cell<bool>,
    changed: Event,
}

struct Volume {
    directory: PathBuf,
    /// What this shard may still append, and what it could when the disk was last measured.
    allowance_bytes: Cell<i64>,
    measured_bytes: Cell<i64>,
    /// How much of the margin compaction may take, over all shards.
    borrowable_bytes: Cell<i64>,
    is_scarce: Cell<bool>,
    has_reserve: Cell<bool>,
}

impl Space {
    pub fn new(directories: &Directories, shard_count: usize, keeps_reserves: bool) -> Self {
        let volume = |directory: &PathBuf| Volume {
            directory: directory.clone(),
            allowance_bytes: Cell::new(1),
            measured_bytes: Cell::new(1),
            borrowable_bytes: Cell::new(0),
            is_scarce: Cell::new(false),
            has_reserve: Cell::new(false),
        };
        Self {
            volumes: directories.all().iter().map(volume).collect(),
            shard_count: shard_count as i64,
            keeps_reserves,
            stalled: Cell::new(0),
            gives_up: Cell::new(false),
            wants_measuring: Cell::new(false),
            changed: Event::default(),
        }
    }

    /// Sets space aside for a batch, if there is any: for the commit log, for its segment, and for
    /// the block that either may have to fill up.
    pub fn admit(&self, log: &Log, batch_bytes: usize, may_use_margin: bool) -> bool {
        let volume = match &self.volumes[..] {
            // Spares each batch the parsing of a path.
            [only] => only,
            _ => self.volume(log.folder().directory()),
        };
        let cost_bytes = (2 * batch_bytes + BLOCK_BYTES) as i64;
        let fits = volume.allowance_bytes.get() >= cost_bytes || may_use_margin;
        let is_admitted = fits && self.stalled.get() == 0;
        if is_admitted {
            volume.allowance_bytes.update(|bytes| bytes - cost_bytes);
            if volume.allowance_bytes.get() < volume.measured_bytes.get() / 2
                && !self.wants_measuring.replace(true)
            {
                self.changed.notify();
            }
        }
        is_admitted
    }

    pub fn has_room(&self, directory: &Path) -> bool {
        self.volume(directory).allowance_bytes.get() > 0
    }

    /// Sets space aside for a new log's folder, if there is any.
    pub fn admit_folder(&self, directory: &Path) -> bool {
        let allowance = &self.volume(directory).allowance_bytes;
        let fits = allowance.get() >= FOLDER_BYTES && !self.is_stalled();
        allowance.update(|bytes| bytes - if fits { FOLDER_BYTES } else { 0 });
        fits
    }

    /// Compaction may borrow half of the margin, since it is what frees a disk of compacted logs.
    pub fn cleaning_room_bytes(&self, directory: &Path) -> u64 {
        let volume = self.volume(directory);
        (volume.allowance_bytes.get().max(0) + volume.borrowable_bytes.get() / self.shard_count)
            as u64
    }

    /// Runs `work` until it no longer fails for a full disk. It must be safe to repeat.
    pub async fn insist<T>(&self, mut work: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut has_stalled = false;
        let result = loop {
            let is_last_try = has_stalled && self.gives_up.get();
            match work().await {
                Err(error) if error.is_disk_full() && !is_last_try => {
                    if !std::mem::replace(&mut has_stalled, true)
                        && self.stalled.replace(self.stalled.get() + 1) == 0
                    {
                        tracing::error!("{error}; writing is paused until there is space");
                    }
                    for volume in &self.volumes {
                        halve_reserve_if_short(&volume.directory).await?;
                    }
                    time::sleep(RETRY_INTERVAL).await;
                }
                result => break result,
            }
        };
        self.stalled
            .update(|count| count - usize::from(has_stalled));
        result
    }

    /// Whether freeing space matters more than latency.
    pub fn is_scarce(&self) -> bool {
        self.volumes.iter().any(|volume| volume.is_scarce.get())
    }

    pub fn is_stalled(&self) -> bool {
        self.stalled.get() > 0
    }

    /// A stop cannot wait for space. What was acknowledged is in the commit log for the next start.
    pub fn stop_insisting(&self) {
        self.gives_up.set(true);
    }

    pub async fn measure(&self, unwritten_bytes: impl Fn() -> usize) -> Result<()> {
        self.wants_measuring.set(false);
        for volume in &self.volumes {
            // A tail that is written during the measurement must not escape both counts.
            let unwritten_before = unwritten_bytes();
            let capacity = disk::capacity(&volume.directory).await?;
            let usable_bytes = capacity.free_bytes as i64 - margin_bytes(capacity) as i64;
            let allowance =
                usable_bytes / self.shard_count - unwritten_before.max(unwritten_bytes()) as i64;
            volume.allowance_bytes.set(allowance);
            volume
                .is_scarce
                .set(allowance <= 0 || capacity.free_bytes < capacity.total_bytes / 8);
            let half_margin = margin_bytes(capacity) as i64 / 2;
            volume
                .borrowable_bytes
                .set((usable_bytes + half_margin).clamp(0, half_margin));
            let was_short = volume.measured_bytes.replace(allowance) <= 0;
            if self.keeps_reserves {
                volume.look_after(capacity, was_short).await?;
            }
        }
        Ok(())
    }

    fn volume(&self, directory: &Path) -> &Volume {
        match &self.volumes[..] {
            [only] => only,
            all => all
                .iter()
                .find(|volume| volume.directory == directory)
                .expect("a data directory"),
        }
    }
}

impl Volume {
    /// Reports when the disk begins or ceases to refuse records, and keeps or frees the reserve.
    async fn look_after(&self, capacity: Capacity, was_short: bool) -> Result<()> {
        let (directory, free_mib) = (self.directory.display(), capacity.free_bytes / MIB as u64);
        match (was_short, self.measured_bytes.get() <= 0) {
            (false, true) => {
                tracing::warn!("{directory} has only {free_mib} MiB free; refusing records")
            }
            (true, false) => {
                tracing::info!("{directory} has {free_mib} MiB free; taking records again")
            }
            _ => {}
        }
        if capacity.free_bytes < margin_bytes(capacity) {
            self.has_reserve.set(false);
            halve_reserve_if_short(&self.directory).await?;
        } else if !self.has_reserve.get() && capacity.free_bytes > 2 * margin_bytes(capacity) {
            let made = disk::allocate(
                &self.directory.join(layout::RESERVE),
                reserve_bytes(capacity),
            )
            .await;
            self.has_reserve
                .set(!made.is_err_and(|error| error.is_disk_full()));
        }
        Ok(())
    }
}

pub async fn run(store: Rc<Store>) -> Result<()> {
    let this = &store.space;
    loop {
        let due = time::timeout(
            MEASURE_INTERVAL,
            this.changed.until(|| this.wants_measuring.get()),
        );
        if store.unless_stopping(due).await.is_none() {
            return Ok(());
        }
        this.measure(|| store.resources.unwritten.used()).await?;
        store.folders.retry_postponed();
    }
}

/// Before a start: gives up a directory's whole reserve if next to nothing else is free.
pub async fn release_reserve_if_short(directory: &Path) -> Result<()> {
    let capacity = disk::capacity(directory).await?;
    if capacity.free_bytes < reserve_bytes(capacity) {
        disk::remove_if_present(&directory.join(layout::RESERVE)).await?;
    }
    Ok(())
}

/// While serving, half is kept for the next start: whatever filled the disk may take the rest too.
async fn halve_reserve_if_short(directory: &Path) -> Result<()> {
    let (capacity, path) = (
        disk::capacity(directory).await?,
        directory.join(layout::RESERVE),
    );
    let half = reserve_bytes(capacity) / 2;
    if capacity.free_bytes < half
        && disk::unshared_size(&path)
            .await
            .is_ok_and(|size| size > Some(half))
    {
        disk::truncate(&path, half).await?;
    }
    Ok(())
}

fn margin_bytes(capacity: Capacity) -> u64 {
    (capacity.total_bytes / 16).min(256 * MIB as u64)
}

fn reserve_bytes(capacity: Capacity) -> u64 {
    margin_bytes(capacity) / 2
}
