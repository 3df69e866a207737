//! The control batch that ends a transaction in one partition, and those that hold our own notes.

use bytes::{Buf, BufMut, TryGetError};

use super::{BatchBuilder, BatchHeader, Records, ValidBatch};
use crate::types::{
    Compression, LeaderEpoch, ProducerEpoch, ProducerId, Sequence, Timestamp, TimestampType,
};

/// Opens both the key and the value. Later versions may only add to them.
const VERSION: i16 = 0;

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Abort = 0,
    Commit = 1,
}

/// What a marker's one record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MarkerRecord {
    pub marker: Marker,
    /// The leader epoch of the coordinator's partition.
    pub coordinator_epoch: LeaderEpoch,
}

impl Marker {
    /// From the key of a control record. `None` if it does not end a transaction.
    pub fn decode(mut key: &[u8]) -> Result<Option<Self>, TryGetError> {
        let _version = key.try_get_i16()?;
        Ok(match key.try_get_i16()? {
            0 => Some(Self::Abort),
            1 => Some(Self::Commit),
            _ => None,
        })
    }
}

impl MarkerRecord {
    /// `None` for any other batch, and for a marker that compaction has emptied.
    pub fn of(batch: &[u8]) -> Option<Self> {
        BatchHeader::parse(batch)
            .ok()
            .filter(|it| it.is_control())?;
        let records = Records::of(batch).ok()?;
        let record = records.iter().next()?.ok()?;
        let epoch =
            (record.value).and_then(|value| value.get(size_of_val(&VERSION)..)?.try_get_i32().ok());
        Some(Self {
            marker: Marker::decode(record.key?).ok()??,
            coordinator_epoch: epoch.map_or(LeaderEpoch::NONE, LeaderEpoch),
        })
    }

    pub fn into_batch(
        self,
        producer: ProducerId,
        epoch: ProducerEpoch,
        timestamp_type: TimestampType,
        now: Timestamp,
    ) -> ValidBatch {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        key.put_i16(VERSION);
        key.put_i16(self.marker as i16);
        value.put_i16(VERSION);
        value.put_i32(self.coordinator_epoch.0);
        let mut builder = BatchBuilder::new(Compression::None)
            .transactional(producer, epoch, Sequence::NONE)
            .control();
        builder.push(now, Some(&key), Some(&value), &[]);
        ValidBatch::trusted(builder.finish(), timestamp_type)
    }
}

/// A control batch that belongs to no transaction. Consumers pass over it as they do over a marker.
pub fn note_batch(key: &[u8], value: &[u8], now: Timestamp) -> ValidBatch {
    let mut builder = BatchBuilder::new(Compression::None).control();
    builder.push(now, Some(key), Some(value), &[]);
    ValidBatch::trusted(builder.finish(), TimestampType::LogAppendTime)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{HEADER_BYTES, emptied, verify_checksum};
    use crate::types::Offset;

    #[test]
    fn a_marker_has_kafkas_bytes_and_is_read_back() {
        let record = MarkerRecord {
            marker: Marker::Commit,
            coordinator_epoch: LeaderEpoch(5),
        };
        let (kind, now) = (TimestampType::CreateTime, Timestamp(9));
        let batch = record
            .into_batch(ProducerId(7), ProducerEpoch(2), kind, now)
            .assign(Offset(3), LeaderEpoch(0), now);
        verify_checksum(&batch).unwrap();
        let header = BatchHeader::parse(&batch).unwrap();
        assert!(header.is_control() && header.is_transactional());
        let encoded = [32, 0, 0, 0, 8, 0, 0, 0, 1, 12, 0, 0, 0, 0, 0, 5, 0];
        assert_eq!(batch[HEADER_BYTES..], encoded);
        assert_eq!(MarkerRecord::of(&batch), Some(record));
        assert_eq!(MarkerRecord::of(&emptied(&batch)), None);
    }
}
