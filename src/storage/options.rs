//! The thresholds of one shard's store.

use std::time::Duration;

use crate::config::Config;
use crate::runtime::disk::BLOCK_BYTES;
use crate::types::{KIB, MIB};

#[derive(Clone, Debug)]
pub struct StoreOptions {
    /// The size of one commit log file: a whole number of blocks.
    pub commit_file_bytes: u64,
    /// How much the commit log may hold before rounds wait for a checkpoint.
    pub commit_log_bytes: u64,
    /// A round takes no further partition once it holds this much.
    pub round_bytes_max: usize,
    /// The least time between the starts of small rounds under sustained load.
    pub round_interval: Duration,
    /// A partition with this much pending writes it straight to its segment.
    pub direct_bytes_min: usize,
    /// A tail with this much unwritten goes to its segment without waiting for a checkpoint.
    pub write_behind_bytes: usize,
    pub checkpoint_interval: Duration,
    /// A checkpoint saves a log's indexes and producers once it has gained this much.
    pub rescan_bytes_max: u64,
    /// Memory for batches that are not in their segments yet.
    pub unwritten_bytes_max: usize,
    /// Memory for written batches that readers may soon want, and the same again for read-ahead.
    pub cache_bytes_max: usize,
    pub open_files_max: usize,
    pub producer_expiry: Duration,
    /// Over all shards.
    pub producer_bytes_max: usize,
    pub retention_interval: Duration,
    /// `None` turns compaction off.
    pub compaction_backoff: Option<Duration>,
    /// For the keys that one pass of compaction compares.
    pub key_map_bytes: usize,
    /// Recovery may go on without a commit log that is damaged or missing.
    pub abandons_missing: bool,
    pub indexes: IndexOptions,
}

/// For the indexes of tags and keys.
#[derive(Clone, Copy, Debug)]
pub struct IndexOptions {
    /// For the entries that are not in their files yet.
    pub memory_bytes: usize,
    /// Those are saved once there are so many, they cover so much, or they are so old.
    pub run_entries: usize,
    pub run_batch_bytes: usize,
    pub unsaved_age_max: Duration,
    /// Reading this much in vain is cheaper than another read.
    pub gap_bytes: u64,
}

impl StoreOptions {
    /// For one of `shard_count` stores, which may keep `open_files_max` segments open. Two thirds
    /// of its `memory_bytes` are for unwritten tails, and a sixth each for the cache and read-ahead.
    pub fn new(
        config: &Config,
        shard_count: usize,
        memory_bytes: usize,
        open_files_max: usize,
    ) -> Self {
        let commit_file_bytes = config
            .commitlog_file_bytes
            .next_multiple_of(BLOCK_BYTES as u64);
        let within_a_file = |bytes: usize| bytes.min(commit_file_bytes as usize);
        Self {
            commit_file_bytes,
            commit_log_bytes: config.commitlog_bytes,
            round_bytes_max: within_a_file(config.commitlog_round_max_bytes),
            round_interval: Duration::from_micros(config.commitlog_round_interval_us),
            direct_bytes_min: within_a_file(config.commitlog_bypass_bytes),
            write_behind_bytes: config.log_write_behind_bytes,
            checkpoint_interval: Duration::from_millis(
                config.log_flush_offset_checkpoint_interval_ms,
            ),
            rescan_bytes_max: config.log_index_checkpoint_bytes,
            unwritten_bytes_max: memory_bytes / 3 * 2,
            cache_bytes_max: memory_bytes / 6,
            open_files_max,
            abandons_missing: config.log_dirs_abandon_missing,
            producer_expiry: Duration::from_millis(config.producer_id_expiration_ms as u64),
            producer_bytes_max: usize::MAX,
            retention_interval: Duration::from_millis(config.log_retention_check_interval_ms),
            compaction_backoff: config
                .log_cleaner_enable
                .then(|| Duration::from_millis(config.log_cleaner_backoff_ms.max(1))),
            key_map_bytes: (config.log_cleaner_dedupe_buffer_size / shard_count)
                .min(memory_bytes / 6),
            indexes: IndexOptions {
                memory_bytes: (memory_bytes / 12).min(32 * MIB),
                run_entries: 250_000,
                run_batch_bytes: 32 * MIB,
                unsaved_age_max: Duration::from_secs(120),
                gap_bytes: 64 * KIB as u64,
            },
        }
    }

    /// Keeps the commit logs of `shard_count` shards within an eighth of a small disk.
    pub fn fit_disk(&mut self, total_bytes: u64, shard_count: usize) {
        self.commit_log_bytes = self
            .commit_log_bytes
            .min(total_bytes / 8 / shard_count as u64);
        let file_bytes = (self.commit_log_bytes / 2)
            .max(64 * KIB as u64)
            .next_multiple_of(BLOCK_BYTES as u64);
        self.commit_file_bytes = self.commit_file_bytes.min(file_bytes);
        self.round_bytes_max = self.round_bytes_max.min(self.commit_file_bytes as usize);
        self.direct_bytes_min = self.direct_bytes_min.min(self.commit_file_bytes as usize);
    }
}
