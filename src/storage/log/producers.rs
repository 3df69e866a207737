//! The last batches of each idempotent producer, as derived from a log, and their snapshot file.
//!
//! The snapshot has Kafka's format. Kafka writes one entry per producer and we write up to five,
//! oldest first, so that every batch a client may retry is still recognised after a restart.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use smallvec::SmallVec;

use crate::record::BatchHeader;
use crate::storage::envelope::Decoded;
use crate::types::{Offset, ProducerEpoch, ProducerId, Sequence, Timestamp, TimestampType};

/// As many as a client keeps in flight.
const BATCHES_KEPT: usize = 5;
const SNAPSHOT_VERSION: i16 = 1;
const SNAPSHOT_PREFIX_BYTES: usize = 6;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Producers(BTreeMap<ProducerId, Producer>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Producer {
    pub epoch: ProducerEpoch,
    /// Oldest first, all of `epoch`, and never empty.
    pub batches: SmallVec<[ProducedBatch; BATCHES_KEPT]>,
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

impl Producers {
    pub fn get(&self, id: ProducerId) -> Option<&Producer> {
        self.0.get(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, batch: BatchHeader<'_>, now: Timestamp) {
        // A transaction's marker has no sequence.
        if !batch.has_producer_id() || batch.is_control() {
            return;
        }
        let produced = ProducedBatch {
            last_sequence: batch.last_sequence(),
            last_offset: batch.last_offset(),
            last_offset_delta: batch.last_offset_delta(),
            appended_at: match batch.timestamp_type() {
                TimestampType::LogAppendTime => batch.max_timestamp(),
                TimestampType::CreateTime => now,
            },
        };
        self.insert(batch.producer_id(), batch.producer_epoch(), produced);
    }

    /// Forgets the producers that have appended nothing since `oldest`.
    pub fn expire(&mut self, oldest: Timestamp) {
        let is_recent = |batch: &ProducedBatch| batch.appended_at >= oldest;
        self.0
            .retain(|_, producer| producer.batches.iter().any(is_recent));
    }

    fn insert(&mut self, id: ProducerId, epoch: ProducerEpoch, batch: ProducedBatch) {
        let batches = SmallVec::new();
        let producer = self.0.entry(id).or_insert(Producer { epoch, batches });
        if std::mem::replace(&mut producer.epoch, epoch) != epoch {
            producer.batches.clear();
        } else if producer.batches.len() == BATCHES_KEPT {
            producer.batches.remove(0);
        }
        producer.batches.push(batch);
    }

    pub fn encode(&self) -> Bytes {
        let mut file = vec![0; SNAPSHOT_PREFIX_BYTES];
        file.put_u32(self.0.values().map(|p| p.batches.len() as u32).sum());
        for (id, producer) in &self.0 {
            for batch in &producer.batches {
                file.put_i64(id.0);
                file.put_i16(producer.epoch.0);
                file.put_i32(batch.last_sequence.0);
                file.put_i64(batch.last_offset.0);
                file.put_i32(batch.last_offset_delta);
                file.put_i64(batch.appended_at.0);
                // No coordinator's epoch, and no open transaction.
                file.put_i32(-1);
                file.put_i64(Offset::NONE.0);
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
        let mut producers = Self::default();
        for _ in 0..entries.try_get_u32()? {
            let id = ProducerId(entries.try_get_i64()?);
            let epoch = ProducerEpoch(entries.try_get_i16()?);
            let batch = ProducedBatch {
                last_sequence: Sequence(entries.try_get_i32()?),
                last_offset: Offset(entries.try_get_i64()?),
                last_offset_delta: entries.try_get_i32()?,
                appended_at: Timestamp(entries.try_get_i64()?),
            };
            let _transaction = (entries.try_get_i32()?, entries.try_get_i64()?);
            producers.insert(id, epoch, batch);
        }
        Ok(producers)
    }
}
