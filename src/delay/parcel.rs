//! Packs the records of a round into one batch for each partition of the target.

use std::collections::BTreeMap;

use bytes::Bytes;
use siphasher::sip::SipHasher13;

use super::progress::RoundNumber;
use super::run::Entry;
use crate::client::partition_of;
use crate::record::{self, BatchBuilder, HEADER_BYTES, RECORD_FRAME_BYTES_MAX};
use crate::types::{
    Compression, PartitionId, PartitionIndex, ProducerEpoch, ProducerId, Sequence, Timestamp,
};

/// A batch carries its round's number: this many low bits as its sequence, the others as its epoch.
const SEQUENCE_BITS: u32 = 31;

pub struct Parcel {
    producer: ProducerId,
    number: RoundNumber,
    partition_count: usize,
    batches: BTreeMap<PartitionIndex, BatchBuilder>,
    size_bytes: usize,
    dues: Vec<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub batch_bytes: usize,
    pub total_bytes: usize,
}

/// The id under which a delay partition delivers. It is part of the storage format.
pub fn producer_of(source: PartitionId) -> ProducerId {
    let name = [&source.topic.0[..], &source.index.0.to_be_bytes()].concat();
    ProducerId::of_delay(SipHasher13::new().hash(&name))
}

impl Limits {
    /// For a round that has been decided already.
    pub const NONE: Self = Self {
        batch_bytes: usize::MAX,
        total_bytes: usize::MAX,
    };
}

impl Parcel {
    pub fn new(source: PartitionId, number: RoundNumber, partition_count: u32) -> Self {
        Self {
            producer: producer_of(source),
            number,
            partition_count: partition_count as usize,
            batches: BTreeMap::new(),
            size_bytes: 0,
            dues: Vec::new(),
        }
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Says whether the record fits. The first always does.
    pub fn add(&mut self, entry: &Entry, limits: Limits) -> bool {
        // Records without a key stay together, as a producer's do.
        let number = self.number.0.to_be_bytes();
        let key = record::key_among(&entry.contents).unwrap_or(&number);
        let index = partition_of(key, self.partition_count);
        let bytes = RECORD_FRAME_BYTES_MAX + entry.contents.len();
        let batch_bytes = (self.batches.get(&index)).map_or(HEADER_BYTES, |it| it.size_bytes());
        let fits = batch_bytes + bytes <= limits.batch_bytes
            && self.size_bytes + bytes <= limits.total_bytes;
        if !fits && !self.dues.is_empty() {
            return false;
        }
        let begin = || {
            let epoch = ProducerEpoch((self.number.0 >> SEQUENCE_BITS) as i16);
            let sequence = Sequence(self.number.0 as i32 & i32::MAX);
            BatchBuilder::new(Compression::None).producer(self.producer, epoch, sequence)
        };
        let batch = self.batches.entry(index).or_insert_with(begin);
        batch.push_contents(entry.place.due, &entry.contents);
        self.size_bytes += bytes;
        self.dues.push(entry.place.due);
        true
    }

    /// The batches, and when each record was due.
    pub fn finish(self) -> (Vec<(PartitionIndex, Bytes)>, Vec<Timestamp>) {
        let finish = |(index, batch): (_, BatchBuilder)| (index, batch.finish().freeze());
        (self.batches.into_iter().map(finish).collect(), self.dues)
    }
}
