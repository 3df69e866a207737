//! Divides the host's cores, memory and files among the shards.

use super::ServeError;
use crate::broker;
use crate::config::Config;
use crate::runtime::{Executor, host};
use crate::storage::StoreOptions;
use crate::types::MIB;

/// For listeners, locks, the quorum and HTTP.
const FILES_PER_NODE: usize = 64;
/// For its rings, its commit log, and the files of operations in flight.
const FILES_PER_SHARD: usize = 48;
const CONNECTIONS_MIN: usize = 8;
/// A segment that is closed can be opened again, so connections get over half to reach this many.
const CONNECTIONS_WANTED: usize = 10_240;
const DEFAULT_STATE_BYTES_MIN: usize = 128 * MIB;

pub struct Resources {
    /// The core of each shard.
    cpus: Vec<usize>,
    memory_bytes: usize,
    state_bytes_max: usize,
    open_files_max: u64,
}

impl Resources {
    pub fn survey(config: &Config) -> Result<Self, ServeError> {
        host::keep_freed_memory();
        let allowed = host::allowed_cpus()
            .map_err(|error| ServeError::Host("read the CPU affinity mask", error))?;
        let usable = host::usable_cpu_count();
        let shard_count = match config.role.is_broker {
            true => config.num_shards.unwrap_or(usable),
            false => 0,
        };
        if shard_count > usable {
            tracing::warn!(
                "num.shards is {shard_count}, but only {usable} cores can be used; shards will share them"
            );
        }
        let memory_bytes = config
            .memory_bytes
            .unwrap_or(host::memory_bytes() as usize / 4);
        tracing::info!(
            "Corelane {} starting as node {}, with {shard_count} shards and {} MiB of memory",
            env!("CARGO_PKG_VERSION"),
            config.node_id,
            memory_bytes / MIB
        );
        Ok(Self {
            cpus: allowed.into_iter().cycle().take(shard_count).collect(),
            memory_bytes,
            state_bytes_max: (config.state_max_bytes)
                .unwrap_or(DEFAULT_STATE_BYTES_MIN.max(memory_bytes / 2)),
            open_files_max: host::raise_open_files_limit(),
        })
    }

    pub fn start_shards(&self) -> Result<Vec<Executor>, ServeError> {
        let start = |(shard, &cpu)| Ok(Executor::start(&format!("shard-{shard}"), Some(cpu))?);
        self.cpus.iter().enumerate().map(start).collect()
    }

    /// A node that is only a controller has no shards.
    pub fn shard_memory_bytes(&self) -> usize {
        self.memory_bytes / self.cpus.len().max(1)
    }

    pub fn state_bytes_max(&self) -> usize {
        self.state_bytes_max
    }

    /// What the limit on open files leaves for them.
    pub fn connections_max(&self) -> usize {
        let spare = self.spare_files();
        (CONNECTIONS_WANTED.clamp(spare / 2, spare * 5 / 8)).max(CONNECTIONS_MIN)
    }

    /// What segments and connections share.
    fn spare_files(&self) -> usize {
        let fixed = FILES_PER_NODE + FILES_PER_SHARD * self.cpus.len();
        (self.open_files_max.min(1 << 24) as usize).saturating_sub(fixed)
    }

    pub fn store_options(&self, config: &Config) -> StoreOptions {
        let open_files = self.spare_files().saturating_sub(self.connections_max());
        let open_files = (open_files / self.cpus.len()).max(1);
        let memory_bytes = broker::store_memory_bytes(self.shard_memory_bytes());
        StoreOptions {
            producer_bytes_max: self.state_bytes_max,
            ..StoreOptions::new(config, self.cpus.len(), memory_bytes, open_files)
        }
    }
}
