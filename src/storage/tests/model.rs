//! What the outside world knows: the batches that it sent, and which it was told are safe.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::record::{self, BatchBuilder, BatchHeader};
use crate::storage::LogName;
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
    pub batches: Vec<Bytes>,
    /// A producer or a reader has been told of everything below this.
    pub promised: Offset,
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
        for index in 0..shape.records {
            let timestamp = Timestamp(shape.timestamp.0 + index as i64);
            builder.push(timestamp, None, Some(&value[..shape.value_bytes]), &[]);
        }
        let mut batch = builder.finish();
        record::set_placement(&mut batch, base, self.epoch);
        batch.freeze()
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

    /// The bytes of the batches that hold the offsets `from..to`.
    pub fn bytes(&self, from: Offset, to: Offset) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (header, batch) in self.headers().zip(&self.batches) {
            if header.next_offset() > from && header.base_offset() < to {
                bytes.extend_from_slice(batch);
            }
        }
        bytes
    }

    /// Every record's offset and timestamp.
    pub fn timestamps(&self) -> impl Iterator<Item = (Offset, Timestamp)> {
        self.headers().flat_map(|header| {
            let back = move |n: i64| {
                (
                    header.last_offset() + -n,
                    Timestamp(header.max_timestamp().0 - n),
                )
            };
            (0..i64::from(header.record_count())).rev().map(back)
        })
    }
}
