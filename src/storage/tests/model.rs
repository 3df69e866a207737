//! What the outside world knows: the batches that it sent, and which it was told are safe.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use super::transactions::Transactions;
use crate::record::{self, BatchBuilder, BatchHeader, Header, Marker, MarkerRecord, Records};
use crate::storage::layout::LogId;
use crate::storage::log::cut::Cut;
use crate::storage::{Decided, Log, LogName, Policy};
use crate::types::{
    Compression, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp,
    TimestampType, TopicId,
};

/// Those with lower ids are only idempotent.
pub const TRANSACTIONAL_PRODUCERS: Range<i64> = 3..5;

/// Keys and tags are one byte, below this.
pub const LABELS: u8 = 23;

#[derive(Default)]
pub struct Model {
    pub logs: BTreeMap<TopicId, LogModel>,
    /// Counts the starts.
    pub epoch: LeaderEpoch,
    pub stopped_cleanly: bool,
    /// Makes each batch unlike every other.
    pub batches_made: u64,
    /// Gives all records keys and most a tag, by which a batch differs from one that it replaces.
    pub has_labels: bool,
}

pub struct LogModel {
    pub name: LogName,
    pub policy: Policy,
    /// All that were ever appended, but for those that were cut, or that a crash has rightly lost.
    pub batches: Vec<Bytes>,
    /// The log ends here or later, even if no batch does.
    pub floor: Offset,
    /// The high watermark has not been allowed past this.
    pub committed: Offset,
    /// Has been asked of the log with this id, and not answered.
    pub cut: Option<(LogId, Cut)>,
    /// A cut may have rebuilt the producers' state from what cleanup had left.
    pub may_have_forgotten: bool,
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
            let (epoch, sequence) = (ProducerEpoch(0), Sequence(base.0 as i32));
            builder = match TRANSACTIONAL_PRODUCERS.contains(&id.0) {
                true => builder.transactional(id, epoch, sequence),
                false => builder.producer(id, epoch, sequence),
            };
        }
        let value = self
            .batches_made
            .to_le_bytes()
            .repeat(shape.value_bytes / 8 + 1);
        let mut keys = shape.key_seed.map(fastrand::Rng::with_seed);
        for index in 0..shape.records {
            let timestamp = Timestamp(shape.timestamp.0 + index as i64);
            let label = (self.batches_made as u8).wrapping_add(index as u8 / 2) % LABELS;
            let key = keys.as_mut().map(|rng| [rng.u8(..12)]);
            let key = key.or(self.has_labels.then_some([label]));
            let tag = [label];
            let headers = self.has_labels.then_some(Header {
                key: record::TAG_HEADER,
                value: (label > 0).then_some(&tag[..]),
            });
            let is_tombstone = keys.as_mut().is_some_and(|rng| rng.u8(..5) == 0);
            let value = Some(&value[..shape.value_bytes]).filter(|_| !is_tombstone);
            builder.push(
                timestamp,
                key.as_ref().map(|key| &key[..]),
                value,
                headers.as_slice(),
            );
        }
        let mut batch = builder.finish();
        record::set_placement(&mut batch, base, self.epoch);
        batch.freeze()
    }

    pub fn make_marker(
        &self,
        offset: Offset,
        producer: ProducerId,
        marker: Marker,
        now: Timestamp,
    ) -> Bytes {
        let record = MarkerRecord {
            marker,
            coordinator_epoch: self.epoch,
        };
        let batch = record.into_batch(producer, ProducerEpoch(0), TimestampType::CreateTime, now);
        batch.assign(offset, self.epoch, now)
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
    pub fn new(name: LogName, policy: Policy) -> Self {
        Self {
            name,
            policy,
            batches: Vec::new(),
            floor: Offset(0),
            committed: Offset(0),
            cut: None,
            may_have_forgotten: false,
            promised: Offset(0),
            synced: Offset(0),
            start: Default::default(),
            fate: Fate::Kept,
        }
    }

    pub fn has_retention(&self) -> bool {
        self.policy.retention.ms.is_some() || self.policy.retention.bytes.is_some()
    }

    /// Follows the cut that was asked for, if `log` is what that has left.
    pub fn settle_cut(&mut self, log: &Log) {
        let Some((_, cut)) = self.cut.take().filter(|(id, _)| *id != log.id()) else {
            return;
        };
        let (end, is_empty) = (log.end_offset(), log.start_offset() == log.end_offset());
        match cut {
            Cut::Restart(offset) => assert!(is_empty && end == offset),
            Cut::BackTo(offset) => {
                let is_trimmed = self.has_retention() || self.start.1 > Offset(0);
                assert!(!is_empty || self.has_retention() || end <= self.start.1);
                self.may_have_forgotten |= is_trimmed;
                let kept = self.headers().filter(|it| it.next_offset() <= offset);
                self.batches.truncate(kept.count());
                self.floor = Offset(0);
                assert!((self.end()..=offset).contains(&end), "{end} for {offset}");
            }
        }
        if is_empty {
            self.batches.clear();
            (self.start, self.may_have_forgotten) = ((end, end), false);
        }
        (self.floor, self.promised, self.synced) = (end, end, end);
        (self.committed, self.start.1) = (self.committed.min(end), self.start.1.min(end));
    }

    pub fn headers(&self) -> impl DoubleEndedIterator<Item = BatchHeader<'_>> {
        self.batches
            .iter()
            .map(|batch| BatchHeader::parse(batch).unwrap())
    }

    pub fn transactions(&self) -> Transactions {
        Transactions::of(self.batches.iter().map(|batch| &batch[..]))
    }

    /// Asserts that a `read_committed` consumer gets just what counts from a read at `from`.
    pub fn check_decided(&self, from: Offset, decided: &Decided) {
        let (transactions, to) = (self.transactions(), decided.fetched.next_offset);
        transactions.check_consumer(&decided.fetched.chunks.concat(), &decided.aborted);
        if self.policy.compaction.is_none() && !self.may_have_forgotten {
            let mut overlapping = transactions.aborted;
            let has_batches = !decided.fetched.chunks.is_empty();
            overlapping
                .retain(|it| has_batches && it.marker_offset >= from && it.first_offset < to);
            assert_eq!(decided.aborted, overlapping);
        }
    }

    pub fn end(&self) -> Offset {
        self.headers()
            .next_back()
            .map_or(Offset(0), BatchHeader::next_offset)
            .max(self.floor)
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
        let counting = records_of(&self.transactions().counting(&self.batches.concat()));
        let mut found = records_of(bytes).into_iter().peekable();
        let open = self.transactions().first_open().unwrap_or(Offset::MAX);
        for record in records_of(&appended) {
            let is_needed = match counting.binary_search_by_key(&record.offset, |it| it.offset) {
                Ok(index) => {
                    let mut later = counting[index + 1..].iter();
                    record.value.is_some() && later.all(|later| later.key != record.key)
                }
                Err(_) => false,
            };
            let may_be_gone =
                (!is_needed && record.offset < open) || record.offset < start.max(from);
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
        let transactions = self.transactions();
        let table = |bytes: &[u8]| {
            let records = records_of(&transactions.counting(bytes));
            let visible = records.into_iter().filter(|record| record.offset >= start);
            let mut table = BTreeMap::from_iter(visible.map(|record| (record.key, record.value)));
            table.retain(|_, value| value.is_some());
            table
        };
        assert!(
            table(bytes) == table(&self.batches.concat()),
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
