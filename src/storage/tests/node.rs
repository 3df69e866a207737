//! Starts and stops storage as the server does, with all shards on the simulation's one thread.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::try_join_all;

use crate::config::Config;
use crate::runtime::disk;
use crate::storage::error::Result;
use crate::storage::recovery::Report;
use crate::storage::{
    Directories, Log, LogCheckpoints, LogName, Recovery, Run, Store, StoreOptions,
};
use crate::types::{KIB, MIB, ShardId};

#[derive(Clone)]
pub struct Setup {
    pub directories: Vec<&'static str>,
    /// Holds the commit logs, the checkpoint and the abort file, in place of the first directory.
    pub side_disk: Option<&'static str>,
    pub shard_count: usize,
    pub options: StoreOptions,
}

pub struct Node {
    run: Run,
    stores: Vec<Rc<Store>>,
    pub report: Report,
}

impl Default for Setup {
    /// Everything goes through the commit log, and stays there.
    fn default() -> Self {
        Self {
            directories: vec!["/a"],
            side_disk: None,
            shard_count: 1,
            options: StoreOptions {
                commit_file_bytes: 64 * KIB as u64,
                round_bytes_max: 64 * KIB,
                direct_bytes_min: 64 * KIB,
                checkpoint_interval: Duration::from_secs(3600),
                ..StoreOptions::new(&Config::default(), 1, 64 * MIB, 100)
            },
        }
    }
}

impl Setup {
    pub async fn mount(&self) {
        for directory in self.directories.iter().chain(&self.side_disk) {
            disk::create_folder(directory.as_ref()).await.unwrap();
        }
    }

    pub fn config(&self) -> Config {
        Config {
            log_dirs: self.directories.iter().map(Into::into).collect(),
            commitlog_dir: self.side_disk.map(Into::into),
            checkpoint_file: self.side_disk.map(|disk| format!("{disk}/point").into()),
            abort_file: self.side_disk.map(|disk| format!("{disk}/running").into()),
            ..Config::default()
        }
    }

    pub async fn recover(&self) -> Result<Recovery> {
        let directories = Directories::open(&self.config()).await?;
        let (mut recovery, parts) = Recovery::begin(directories, self.shard_count).await?;
        for part in try_join_all(parts.into_iter().map(|part| part.recover(&self.options))).await? {
            recovery.add(part);
        }
        Ok(recovery)
    }

    pub async fn start(&self) -> Result<Node> {
        let (run, logs, report) = self
            .recover()
            .await?
            .finish(self.options.commit_file_bytes)
            .await?;
        let mut stores = Vec::new();
        for (shard, logs) in logs.into_iter().enumerate() {
            stores
                .push(Store::start(&run, ShardId(shard as u16), logs, self.options.clone()).await?);
        }
        Ok(Node {
            run,
            stores,
            report,
        })
    }
}

impl Node {
    pub fn store(&self, name: &LogName) -> &Rc<Store> {
        &self.stores[LogName::owner(&name.topic, name.index, self.stores.len()).index()]
    }

    pub fn logs(&self) -> Vec<Rc<Log>> {
        self.stores.iter().flat_map(|store| store.logs()).collect()
    }

    pub async fn stop(&self) {
        let mut all = LogCheckpoints::default();
        for logs in try_join_all(self.stores.iter().map(|store| store.close()))
            .await
            .unwrap()
        {
            all.merge(logs);
        }
        self.run.finish(all).await.unwrap();
    }
}
