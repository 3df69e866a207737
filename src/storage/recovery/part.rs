//! Recovers the logs of one former shard: loads them, replays its commit log, and syncs.
//!
//! | an entry whose log             | meaning                        | action |
//! | ------------------------------ | ------------------------------ | ------ |
//! | has no folder                  | the log was deleted            | skip   |
//! | ends after the entry's offset  | the batch is in its segment    | skip   |
//! | ends at the entry's offset     | the batch was only here        | append |
//! | ends before the entry's offset | synced batches have been lost  | report |

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::runtime::time;
use crate::storage::checkpoint::{LogCheckpoints, NodeCheckpoint, ShardCheckpoint};
use crate::storage::commitlog::{self, Entry, Place, Salt};
use crate::storage::error::{Result, StorageError};
use crate::storage::layout::{self, LogId, LogName};
use crate::storage::log::{self, ClosedLog, Folder, Log, RECOVERY_INDEX_INTERVAL_BYTES, Resources};
use crate::storage::options::StoreOptions;
use crate::types::{MIB, ShardId};

/// No client is waiting for a round yet, so the disk may be kept as busy as it likes.
const IN_FLIGHT_MAX: usize = 16;
const PIECE_BYTES: usize = 2 * MIB;

pub struct Part {
    place: Place,
    former: Arc<NodeCheckpoint>,
    folders: Vec<(LogName, PathBuf)>,
}

#[derive(Default)]
pub struct Recovered {
    pub(super) logs: Vec<ClosedLog>,
    /// Logs that have entries in this part's commit log, and no folder in this part.
    pub(super) unclaimed: BTreeSet<LogId>,
    /// What the shard had checkpointed since its run began.
    pub(super) checkpointed: LogCheckpoints,
    pub(super) report: Report,
}

/// What recovery had to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub logs: usize,
    pub rescanned_bytes: u64,
    pub replayed_bytes: u64,
    pub torn_tails: usize,
    pub rebuilt_logs: usize,
}

impl Report {
    pub(super) fn add(&mut self, other: Self) {
        self.logs += other.logs;
        self.rescanned_bytes += other.rescanned_bytes;
        self.replayed_bytes += other.replayed_bytes;
        self.torn_tails += other.torn_tails;
        self.rebuilt_logs += other.rebuilt_logs;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "loaded {} partitions", self.logs)?;
        let work = [
            ("bytes of segments checked", self.rescanned_bytes),
            ("bytes replayed from the commit logs", self.replayed_bytes),
            ("torn writes cut", self.torn_tails as u64),
            ("partitions' indexes rebuilt", self.rebuilt_logs as u64),
        ];
        let mut done = work.iter().filter(|(_, count)| *count > 0);
        done.try_for_each(|(what, count)| write!(formatter, "; {count} {what}"))
    }
}

struct Replay {
    logs: BTreeMap<LogId, Rc<Log>>,
    unclaimed: BTreeSet<LogId>,
    report: Report,
}

impl Part {
    pub(super) fn new(shard: ShardId, commit_logs: &Path, former: Arc<NodeCheckpoint>) -> Self {
        let place = Place {
            folder: layout::commit_log_folder(commit_logs, shard),
            salt: Salt {
                run: former.run,
                shard,
            },
            file_bytes: former.commit_file_bytes,
        };
        let folders = Vec::new();
        Self {
            place,
            former,
            folders,
        }
    }

    pub(super) fn add_folder(&mut self, name: LogName, path: PathBuf) {
        self.folders.push((name, path));
    }

    /// When this returns, the part's logs are wholly in their synced segments.
    pub async fn recover(self, options: &StoreOptions) -> Result<Recovered> {
        let (replay_from, newer) = self.read_shard_checkpoint().await?;
        let resources = Resources::new(options);
        let mut replay = Replay {
            logs: BTreeMap::new(),
            unclaimed: BTreeSet::new(),
            report: Report::default(),
        };
        let load = |(name, path)| load(name, path, [&newer, &self.former.logs]);
        let mut loads = stream::iter(self.folders).map(load).buffered(IN_FLIGHT_MAX);
        while let Some((log, report)) = loads.try_next().await? {
            replay.add_log(Log::open(log, &resources), report)?;
        }
        drop(loads);
        if let Some(replay_from) = replay_from {
            let mut reader = commitlog::Reader::open(self.place, replay_from).await?;
            while reader.next_round(|entry| replay.apply(entry)).await? {
                if resources.unwritten.available() == 0 {
                    replay
                        .for_each_log(async |log| log.write(PIECE_BYTES).await)
                        .await?;
                }
            }
        }
        let checkpoint =
            async |log: &Log| log.checkpoint(PIECE_BYTES, options.rescan_bytes_max).await;
        replay.for_each_log(checkpoint).await?;
        Ok(Recovered {
            logs: replay.logs.into_values().map(Log::close).collect(),
            unclaimed: replay.unclaimed,
            checkpointed: newer,
            report: replay.report,
        })
    }

    /// Where replay starts, if there is a commit log, and what the shard has made durable since
    /// the run began.
    async fn read_shard_checkpoint(&self) -> Result<(Option<u64>, LogCheckpoints)> {
        let Some(&start) = self
            .former
            .commit_log_starts
            .get(self.place.salt.shard.index())
        else {
            return Ok((None, LogCheckpoints::default()));
        };
        let checkpoint = ShardCheckpoint::read(&self.place.folder.join(layout::CHECKPOINT)).await?;
        Ok(
            match checkpoint.filter(|checkpoint| checkpoint.run == self.former.run) {
                Some(checkpoint) => (Some(checkpoint.replay_from), checkpoint.logs),
                None => (Some(start), LogCheckpoints::default()),
            },
        )
    }
}

async fn load(
    name: LogName,
    path: PathBuf,
    newest_first: [&LogCheckpoints; 2],
) -> Result<(ClosedLog, Report)> {
    let Some(folder) = Folder::read(path.clone(), name).await? else {
        let cause = format!(
            "it is named like a partition but has no {} file; restore that, or move the folder away",
            layout::REPLICA
        );
        return Err(StorageError::unusable(&path, cause));
    };
    let checkpoint = newest_first.iter().find_map(|logs| logs.0.get(&folder.id));
    let (log, findings) = log::load(folder, checkpoint.copied().unwrap_or_default()).await?;
    if findings.cut_bytes > 0 {
        let (bytes, name) = (findings.cut_bytes, log.name());
        tracing::info!("cut {bytes} bytes of a torn write from the end of {name}");
    }
    let report = Report {
        logs: 1,
        rescanned_bytes: findings.rescanned_bytes,
        replayed_bytes: 0,
        torn_tails: usize::from(findings.cut_bytes > 0),
        rebuilt_logs: usize::from(findings.rebuilt),
    };
    Ok((log, report))
}

impl Replay {
    fn add_log(&mut self, log: Rc<Log>, report: Report) -> Result<()> {
        self.report.add(report);
        match self.logs.insert(log.id(), log.clone()) {
            None => Ok(()),
            Some(twin) => {
                let cause = format!("it is a copy of {}; move one away", twin.name());
                Err(StorageError::unusable(&log.folder().path, cause))
            }
        }
    }

    fn apply(&mut self, entry: Entry<'_>) -> Result<()> {
        let Some(log) = self.logs.get(&entry.log) else {
            self.unclaimed.insert(entry.log);
            return Ok(());
        };
        if entry.previous_end > log.end_offset() {
            return Err(log.lost_records_before(entry.previous_end));
        }
        if entry.previous_end == log.end_offset() {
            let (batch, interval) = (
                Bytes::copy_from_slice(entry.batch),
                RECOVERY_INDEX_INTERVAL_BYTES,
            );
            log.append(batch, entry.starts_segment, interval, time::wall_clock());
            drop(log.tail().take_pending());
            self.report.replayed_bytes += entry.batch.len() as u64;
        }
        Ok(())
    }

    async fn for_each_log(&self, work: impl AsyncFn(&Log) -> Result<()>) -> Result<()> {
        let logs = stream::iter(self.logs.values()).map(Ok);
        logs.try_for_each_concurrent(IN_FLIGHT_MAX, |log| work(log))
            .await
    }
}
