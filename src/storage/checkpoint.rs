//! The checkpoint files: what is known to be durable, and where recovery starts.
//!
//! The node's checkpoint names the current run; replacing it retires all earlier commit logs and
//! shard checkpoints in one step. A shard's checkpoint moves its logs forward within the run.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::{Buf, BufMut, Bytes};

use super::envelope::{Decoded, Format};
use super::error::Result;
use super::layout::LogId;
use super::log::{EntryCount, IndexProgress, Mark, RescanPoint};
use crate::types::{Offset, PartitionId, PartitionIndex, Timestamp, Uuid};

const NODE: Format = Format {
    name: "checkpoint",
    tag: *b"CLCP",
    version: 2,
};
const SHARD: Format = Format {
    name: "shard checkpoint",
    tag: *b"CLSC",
    version: 2,
};

const HAS_SNAPSHOT: u8 = 1;
const HAS_ABORT_ENTRIES: u8 = 2;

/// Random, and new at every start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunId(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogCheckpoint {
    /// Names what is lost if the log's folder goes missing.
    pub partition: PartitionId,
    /// The segments are synced up to here. Damage below it is corruption.
    pub durable: Mark,
    /// Indexes, producers and epochs are saved up to here, which is never past `durable`.
    pub rescan: RescanPoint,
    /// The last rescan point that the high watermark has passed, so that a cut can go back to it.
    pub fallback: RescanPoint,
    pub high_watermark: Offset,
    /// As of the high watermark. A snapshot does not tell what was open before its own offset.
    pub stable_offset: Offset,
}

#[derive(Clone, Debug, Default)]
pub struct LogCheckpoints(pub(super) BTreeMap<LogId, LogCheckpoint>);

#[derive(Debug, Default)]
pub struct NodeCheckpoint {
    pub run: RunId,
    pub commit_file_bytes: u64,
    /// Where each shard's commit log begins in this run. Empty after a clean stop.
    pub commit_log_starts: Vec<u64>,
    pub logs: LogCheckpoints,
}

#[derive(Debug)]
pub struct ShardCheckpoint {
    pub run: RunId,
    /// Every entry before this position is in a synced segment.
    pub replay_from: u64,
    pub logs: LogCheckpoints,
}

impl LogCheckpoint {
    pub fn advance_fallback(&mut self, high_watermark: Offset) {
        if self.rescan.mark.offset <= high_watermark {
            self.fallback = self.rescan;
        }
    }
}

impl NodeCheckpoint {
    /// Whether it names a run that has not stopped cleanly, and so has commit logs to replay.
    pub fn has_open_run(&self) -> bool {
        !self.commit_log_starts.is_empty()
    }

    pub fn encode(&self) -> Bytes {
        NODE.seal(|body| {
            body.put_u64(self.run.0);
            body.put_u64(self.commit_file_bytes);
            body.put_u32(self.commit_log_starts.len() as u32);
            for &start in &self.commit_log_starts {
                body.put_u64(start);
            }
            self.logs.encode(body);
        })
    }

    pub async fn read(path: &Path) -> Result<Option<Self>> {
        let decode = |body: &mut &[u8]| {
            Ok(Self {
                run: RunId(body.try_get_u64()?),
                commit_file_bytes: body.try_get_u64()?,
                commit_log_starts: (0..body.try_get_u32()?)
                    .map(|_| body.try_get_u64())
                    .collect::<Decoded<_>>()?,
                logs: LogCheckpoints::decode(body)?,
            })
        };
        NODE.read(path, decode).await
    }
}

impl ShardCheckpoint {
    pub fn encode(&self) -> Bytes {
        SHARD.seal(|body| {
            body.put_u64(self.run.0);
            body.put_u64(self.replay_from);
            self.logs.encode(body);
        })
    }

    pub async fn read(path: &Path) -> Result<Option<Self>> {
        let decode = |body: &mut &[u8]| {
            Ok(Self {
                run: RunId(body.try_get_u64()?),
                replay_from: body.try_get_u64()?,
                logs: LogCheckpoints::decode(body)?,
            })
        };
        SHARD.read(path, decode).await
    }
}

impl LogCheckpoints {
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn encode(&self, body: &mut Vec<u8>) {
        body.put_u32(self.0.len() as u32);
        for (id, log) in &self.0 {
            body.put_u64(id.0);
            body.put_slice(&log.partition.topic.0);
            body.put_i32(log.partition.index.0);
            body.put_i64(log.high_watermark.0);
            body.put_i64(log.stable_offset.0);
            put_mark(body, &log.durable);
            put_point(body, &log.rescan);
            body.put_u8(u8::from(log.fallback != log.rescan));
            if log.fallback != log.rescan {
                put_point(body, &log.fallback);
            }
        }
    }

    fn decode(body: &mut &[u8]) -> Decoded<Self> {
        let mut logs = BTreeMap::new();
        for _ in 0..body.try_get_u32()? {
            let id = LogId(body.try_get_u64()?);
            let mut log = LogCheckpoint {
                partition: PartitionId {
                    topic: Uuid(body.try_get_u128()?.to_be_bytes()),
                    index: PartitionIndex(body.try_get_i32()?),
                },
                high_watermark: Offset(body.try_get_i64()?),
                stable_offset: Offset(body.try_get_i64()?),
                durable: get_mark(body)?,
                rescan: get_point(body)?,
                fallback: RescanPoint::default(),
            };
            log.fallback = match body.try_get_u8()? {
                0 => log.rescan,
                _ => get_point(body)?,
            };
            logs.insert(id, log);
        }
        Ok(Self(logs))
    }
}

fn put_point(body: &mut Vec<u8>, point: &RescanPoint) {
    put_mark(body, &point.mark);
    let aborts = Some(point.abort_entries).filter(|entries| entries.count > 0);
    let flag = |is_set: bool, flag: u8| u8::from(is_set) * flag;
    body.put_u8(flag(point.has_snapshot, HAS_SNAPSHOT) | flag(aborts.is_some(), HAS_ABORT_ENTRIES));
    for entries in [point.offset_entries, point.time_entries]
        .into_iter()
        .chain(aborts)
    {
        body.put_u64(entries.count);
        body.put_u32(entries.checksum);
    }
    body.put_u64(point.progress.unindexed_bytes);
    body.put_i64(point.progress.first_timestamp.0);
    body.put_i64(point.progress.max_timestamp.0);
    body.put_i64(point.progress.offset_of_max_timestamp.0);
    body.put_i64(point.progress.indexed_timestamp.0);
}

fn get_point(body: &mut &[u8]) -> Decoded<RescanPoint> {
    let (mark, flags) = (get_mark(body)?, body.try_get_u8()?);
    Ok(RescanPoint {
        mark,
        has_snapshot: flags & HAS_SNAPSHOT != 0,
        offset_entries: get_entries(body)?,
        time_entries: get_entries(body)?,
        abort_entries: match flags & HAS_ABORT_ENTRIES {
            0 => EntryCount::default(),
            _ => get_entries(body)?,
        },
        progress: IndexProgress {
            unindexed_bytes: body.try_get_u64()?,
            first_timestamp: Timestamp(body.try_get_i64()?),
            max_timestamp: Timestamp(body.try_get_i64()?),
            offset_of_max_timestamp: Offset(body.try_get_i64()?),
            indexed_timestamp: Timestamp(body.try_get_i64()?),
        },
    })
}

pub(super) fn put_mark(body: &mut Vec<u8>, mark: &Mark) {
    body.put_i64(mark.segment.0);
    body.put_u64(mark.position);
    body.put_i64(mark.offset.0);
}

pub(super) fn get_mark(body: &mut &[u8]) -> Decoded<Mark> {
    Ok(Mark {
        segment: Offset(body.try_get_i64()?),
        position: body.try_get_u64()?,
        offset: Offset(body.try_get_i64()?),
    })
}

fn get_entries(body: &mut &[u8]) -> Decoded<EntryCount> {
    Ok(EntryCount {
        count: body.try_get_u64()?,
        checksum: body.try_get_u32()?,
    })
}
