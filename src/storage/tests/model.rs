//! What the outside world knows: the batches that it sent, and which it was told are safe.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::record::{self, BatchBuilder, BatchHeader, Records};
use crate::storage::{LogName, Policy};
use crate::types::{
    Compression, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp, TopicId,
};

#[derive(Default)]
pub struct Model {
    pub logs: BTreeMap<TopicId, LogModel>,
    /// Counts the starts.
    pub epoch: LeaderEpoch,
    pub stopped_cleanly: bool,
    /// Makes each batch unlike every other.
    pub batches_made: u64,
}

pub struct LogModel {
    pub name: LogName,
    pub policy: Policy,
    /// All that were ever appended, but for those that a crash has rightly lost.
    pub batches: Vec<Bytes>,
    /// A producer or a reader has been told of everything below this.
    pub promised: Offset,
    /// Everything below this survives a power cut, even under relaxed flushing.
    pub synced: Offset,
    /// The start offset is known to have reached the first, and has been asked to reach the second.
    pub start: (Offset, Offset),
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// Its folder may be there, and then holds what was promised.
    Deleting,
    Deleted,
}

pub struct BatchShape {
    pub records: usize,
    pub value_bytes: usize,
    pub timestamp: Timestamp,
    pub producer: Option<ProducerId>,
    /// Gives each record one of a few keys, and makes some tombstones.
    pub key_seed: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlainRecord {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

impl Model {
    pub fn make_batch(&mut self, base: Offset, shape: &BatchShape) -> Bytes {
        self.batches_made += 1;
        let mut builder = BatchBuilder::new(Compression::None);
        if let Some(id) = shape.producer {
            builder = builder.producer(id, ProducerEpoch(0), Sequence(base.0 as i32));
        }
        let value = self
            .batches_made
            .to_le_bytes()
            .repeat(shape.value_bytes / 8 + 1);
        let mut keys = shape.key_seed.map(fastrand::Rng::with_seed);
        for index in 0..shape.records {
            let timestamp = Timestamp(shape.timestamp.0 + index as i64);
            let key = keys.as_mut().map(|rng| [rng.u8(..12)]);
            let is_tombstone = keys.as_mut().is_some_and(|rng| rng.u8(..5) == 0);
            let value = Some(&value[..shape.value_bytes]).filter(|_| !is_tombstone);
            builder.push(timestamp, key.as_ref().map(|key| &key[..]), value, &[]);
        }
        let mut batch = builder.finish();
        record::set_placement(&mut batch, base, self.epoch);
        batch.freeze()
    }

    /// Relaxed flushing may lose what was acknowledged, but fewer records than its count.
    pub fn cut_power(&mut self) {
        for log in self.logs.values_mut().filter(|_| !self.stopped_cleanly) {
            if let Some(relaxed) = log.policy.relaxed_flush {
                let by_count = Offset(log.promised.0.saturating_sub(relaxed.records - 1));
                log.synced = log.synced.max(by_count).max(log.start.0);
                log.promised = log.synced;
            }
        }
    }
}

impl LogModel {
    pub fn headers(&self) -> impl DoubleEndedIterator<Item = BatchHeader<'_>> {
        self.batches
            .iter()
            .map(|batch| BatchHeader::parse(batch).unwrap())
    }

    pub fn end(&self) -> Offset {
        self.headers()
            .next_back()
            .map_or(Offset(0), BatchHeader::next_offset)
    }

    /// Asserts that `bytes` is what a read of the offsets `from..to` may give: the batches as they
    /// were appended or, if the log is compacted, all records but those that it may drop.
    pub fn check_read(&self, from: Offset, to: Offset, bytes: &[u8], start: Offset) {
        let is_in_range = |batch: &&Bytes| {
            let header = BatchHeader::parse(batch).unwrap();
            from < to && header.next_offset() > from && header.base_offset() < to
        };
        let appended =
            Vec::from_iter(self.batches.iter().filter(is_in_range).map(|b| &b[..])).concat();
        if self.policy.compaction.is_none() {
            return assert!(bytes == appended, "{} holds other bytes", self.name);
        }
        let all = records_of(&self.batches.concat());
        let mut found = records_of(bytes).into_iter().peekable();
        for record in records_of(&appended) {
            let is_replaced = all[record.offset.0 as usize + 1..]
                .iter()
                .any(|later| later.key == record.key);
            let may_be_gone =
                is_replaced || record.value.is_none() || record.offset < start.max(from);
            assert!(
                found.next_if_eq(&record).is_some() || may_be_gone,
                "{} lost {record:?}",
                self.name
            );
        }
        assert_eq!(
            found.next(),
            None,
            "{} holds a record from nowhere",
            self.name
        );
    }

    /// Asserts that a reader of all of `bytes` ends up with the latest value of every key: no
    /// tombstone has gone before what it deleted.
    pub fn check_table(&self, bytes: &[u8], start: Offset) {
        let table = |records: Vec<PlainRecord>| {
            let visible = records.into_iter().filter(|record| record.offset >= start);
            let mut table = BTreeMap::from_iter(visible.map(|record| (record.key, record.value)));
            table.retain(|_, value| value.is_some());
            table
        };
        assert!(
            table(records_of(bytes)) == table(records_of(&self.batches.concat())),
            "{}",
            self.name
        );
    }
}

pub fn records_of(bytes: &[u8]) -> Vec<PlainRecord> {
    let mut all = Vec::new();
    for batch in record::batches(bytes) {
        for record in Records::of(batch.unwrap().1)
            .unwrap()
            .iter()
            .map(Result::unwrap)
        {
            let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
            all.push(PlainRecord {
                offset: record.offset,
                timestamp: record.timestamp,
                key,
                value,
            });
        }
    }
    all
}
