//! Each producer's last batches and open transaction, as derived from a log, and their snapshot file.
//!
//! The snapshot has Kafka's format. Kafka writes one entry per producer, and takes the last if there
//! are several. We write one for each of up to five batches, oldest first, so that every batch a
//! client may retry is still recognised after a restart.

use std::collections::HashMap;

use bytes::{Buf, BufMut, Bytes};
use smallvec::SmallVec;

use super::producer_count::ProducerCount;
use super::stability::Stability;
use crate::record::{BatchHeader, Marker, MarkerRecord};
use crate::storage::envelope::Decoded;
use crate::types::{
    LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp, TimestampType,
};

/// As many as a client keeps in flight.
const BATCHES_KEPT: usize = 5;
const SNAPSHOT_VERSION: i16 = 1;
const SNAPSHOT_PREFIX_BYTES: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct Producers {
    /// Every append looks here, and a tree would cost it a cache miss for each level.
    by_id: HashMap<ProducerId, Producer>,
    count: ProducerCount,
    pub stability: Stability,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Producer {
    pub epoch: ProducerEpoch,
    /// Oldest first, and all of `epoch`. Empty if that has had only markers.
    pub batches: SmallVec<[ProducedBatch; BATCHES_KEPT]>,
    /// The broker's time of its last batch or marker.
    pub active_at: Timestamp,
    /// That of its last marker.
    pub coordinator_epoch: LeaderEpoch,
    /// The first offset of its open transaction.
    pub transaction_start: Option<Offset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducedBatch {
    pub last_sequence: Sequence,
    pub last_offset: Offset,
    pub last_offset_delta: i32,
    /// The broker's time of the append. A client's timestamps, which may be years old, would make
    /// the producer expire while it is still retrying.
    pub appended_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer: ProducerId,
    pub first_offset: Offset,
    pub marker_offset: Offset,
    /// No transaction that ends later has a record before this.
    pub stable_offset: Offset,
}

impl Producer {
    pub fn new(epoch: ProducerEpoch) -> Self {
        Self {
            epoch,
            batches: SmallVec::new(),
            active_at: Timestamp::NONE,
            coordinator_epoch: LeaderEpoch::NONE,
            transaction_start: None,
        }
    }

    fn push(&mut self, batch: ProducedBatch) {
        if self.batches.len() == BATCHES_KEPT {
            self.batches.remove(0);
        }
        self.batches.push(batch);
    }

    /// A marker that is the last thing heard of the producer has an entry with no batch.
    fn snapshot_entries(&self) -> impl Iterator<Item = ProducedBatch> {
        let is_told = |batch: &ProducedBatch| batch.appended_at == self.active_at;
        let marker = (!self.batches.iter().any(is_told)).then_some(ProducedBatch {
            last_sequence: Sequence::NONE,
            last_offset: Offset::NONE,
            last_offset_delta: 0,
            appended_at: self.active_at,
        });
        marker.into_iter().chain(self.batches.iter().copied())
    }
}

impl Producers {
    pub fn get(&self, id: ProducerId) -> Option<&Producer> {
        self.by_id.get(&id)
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = (ProducerId, &Producer)> {
        let mut all = Vec::from_iter(self.by_id.iter().map(|(&id, producer)| (id, producer)));
        all.sort_unstable_by_key(|&(id, _)| id);
        all.into_iter()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// Takes note of a whole batch, and gives the transaction that it aborts.
    pub fn add(
        &mut self,
        header: BatchHeader<'_>,
        batch: &[u8],
        now: Timestamp,
    ) -> Option<AbortedTransaction> {
        if !header.has_producer_id() {
            return None;
        }
        let aborted = self.note(header, batch, now);
        self.count.set(self.by_id.len());
        aborted
    }

    fn note(
        &mut self,
        header: BatchHeader<'_>,
        batch: &[u8],
        now: Timestamp,
    ) -> Option<AbortedTransaction> {
        let (id, offset) = (header.producer_id(), header.base_offset());
        let appended_at = match header.timestamp_type() {
            TimestampType::LogAppendTime => header.max_timestamp(),
            TimestampType::CreateTime => now,
        };
        let producer = touch(&mut self.by_id, id, header.producer_epoch(), appended_at);
        if !header.is_control() {
            producer.push(ProducedBatch {
                last_sequence: header.last_sequence(),
                last_offset: header.last_offset(),
                last_offset_delta: header.last_offset_delta(),
                appended_at,
            });
            if header.is_transactional() && producer.transaction_start.is_none() {
                producer.transaction_start = Some(offset);
                self.stability.begin(offset);
            }
            return None;
        }
        let record = MarkerRecord::of(batch)?;
        producer.coordinator_epoch = record.coordinator_epoch;
        let first_offset = producer.transaction_start.take()?;
        self.stability.end(first_offset, offset);
        (record.marker == Marker::Abort).then(|| AbortedTransaction {
            producer: id,
            first_offset,
            marker_offset: offset,
            stable_offset: self.stability.first_open().unwrap_or(offset + 1),
        })
    }

    /// Forgets the producers that have been silent since `oldest`, unless they are in a transaction
    /// or `lasts` holds for them.
    pub fn expire(&mut self, oldest: Timestamp, lasts: impl Fn(ProducerId) -> bool) {
        self.by_id.retain(|&id, producer| {
            producer.active_at >= oldest || producer.transaction_start.is_some() || lasts(id)
        });
        self.count.set(self.by_id.len());
        if self.by_id.len() <= self.by_id.capacity() / 4 {
            self.by_id.shrink_to_fit();
        }
    }

    pub fn encode(&self) -> Bytes {
        let mut file = vec![0; SNAPSHOT_PREFIX_BYTES];
        let counts = self.by_id.values().map(|p| p.snapshot_entries().count());
        file.put_u32(counts.sum::<usize>() as u32);
        for (id, producer) in self.iter() {
            for batch in producer.snapshot_entries() {
                file.put_i64(id.0);
                file.put_i16(producer.epoch.0);
                file.put_i32(batch.last_sequence.0);
                file.put_i64(batch.last_offset.0);
                file.put_i32(batch.last_offset_delta);
                file.put_i64(batch.appended_at.0);
                file.put_i32(producer.coordinator_epoch.0);
                file.put_i64(producer.transaction_start.unwrap_or(Offset::NONE).0);
            }
        }
        let (mut prefix, entries) = file.split_at_mut(SNAPSHOT_PREFIX_BYTES);
        prefix.put_i16(SNAPSHOT_VERSION);
        prefix.put_u32(crc_fast::crc32_iscsi(entries));
        file.into()
    }

    /// `None` if the file is damaged.
    pub fn decode(mut file: &[u8]) -> Option<Self> {
        let intact = file.try_get_i16().ok()? == SNAPSHOT_VERSION
            && file.try_get_u32().ok()? == crc_fast::crc32_iscsi(file);
        Self::decode_entries(file).ok().filter(|_| intact)
    }

    fn decode_entries(mut entries: &[u8]) -> Decoded<Self> {
        let mut this = Self::default();
        for _ in 0..entries.try_get_u32()? {
            let id = ProducerId(entries.try_get_i64()?);
            let epoch = ProducerEpoch(entries.try_get_i16()?);
            let batch = ProducedBatch {
                last_sequence: Sequence(entries.try_get_i32()?),
                last_offset: Offset(entries.try_get_i64()?),
                last_offset_delta: entries.try_get_i32()?,
                appended_at: Timestamp(entries.try_get_i64()?),
            };
            let producer = touch(&mut this.by_id, id, epoch, batch.appended_at);
            producer.coordinator_epoch = LeaderEpoch(entries.try_get_i32()?);
            producer.transaction_start =
                Some(Offset(entries.try_get_i64()?)).filter(|&start| start > Offset::NONE);
            if batch.last_offset > Offset::NONE {
                producer.push(batch);
            }
        }
        this.count.set(this.by_id.len());
        let starts = this.by_id.values().filter_map(|p| p.transaction_start);
        starts.for_each(|start| this.stability.begin(start));
        Ok(this)
    }
}

/// The producer, moved to `epoch`.
fn touch(
    by_id: &mut HashMap<ProducerId, Producer>,
    id: ProducerId,
    epoch: ProducerEpoch,
    at: Timestamp,
) -> &mut Producer {
    let producer = by_id.entry(id).or_insert_with(|| Producer::new(epoch));
    if std::mem::replace(&mut producer.epoch, epoch) != epoch {
        producer.batches.clear();
    }
    producer.active_at = producer.active_at.max(at);
    producer
}
