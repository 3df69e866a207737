//! Validates the batches of a produce request. That is the costly part of an append, which the
//! connection's shard does to spare the owner.

use bytes::Bytes;

use super::inflation::Inflation;
use super::route::Routed;
use super::{Broker, TopicEntry, delays};
use crate::partition::PartitionError;
use crate::record::{Rules, ValidBatch};
use crate::runtime::time;
use crate::types::{MIB, PartitionIndex, Timestamp};

/// How much larger than their request the batches may become by being compressed again.
const GROWTH_BYTES_MAX: usize = 32 * MIB;
/// After this many in one request, a refused batch names only its first bad record.
const BLAMED_RECORDS_MAX: usize = 1000;

/// Serves one request, whose batches share its limits.
pub struct Validator<'a> {
    broker: &'a Broker,
    now: Timestamp,
    inflation: Inflation<'a>,
    zstd_allowed: bool,
    /// Recompressed, the batches may be far larger than the request was.
    room_bytes: usize,
    blamed_records: usize,
}

impl<'a> Validator<'a> {
    /// The batches are slices of an allocation of `frame_bytes`, beside which the request holds
    /// `other_bytes`.
    pub fn new(
        broker: &'a Broker,
        frame_bytes: usize,
        other_bytes: usize,
        zstd_allowed: bool,
    ) -> Self {
        let (now, room_bytes) = (time::wall_clock(), frame_bytes + GROWTH_BYTES_MAX);
        Self {
            broker,
            now,
            inflation: Inflation::new(broker, frame_bytes, other_bytes),
            zstd_allowed,
            room_bytes,
            blamed_records: 0,
        }
    }

    pub async fn validate(
        &mut self,
        entry: &TopicEntry,
        index: PartitionIndex,
        records: Bytes,
    ) -> Routed<ValidBatch> {
        let target = entry.target(index, self.broker.shard_count())?;
        if entry.topic.name.is_internal() {
            return Err(PartitionError::InternalTopic);
        }
        let rules = Rules {
            zstd_allowed: self.zstd_allowed,
            batch_bytes_max: entry.rules.batch_bytes_max.min(self.room_bytes),
            delay: delays::rules(self.broker, entry),
            ..entry.rules
        };
        let mut validated = self.inflation.validate(records, rules, self.now).await?;
        match &mut validated {
            Ok(batch) => self.room_bytes -= batch.len(),
            Err(error) if self.blamed_records >= BLAMED_RECORDS_MAX => error.shorten(),
            Err(error) => self.blamed_records += error.record_errors().len(),
        }
        match validated? {
            batch if batch.header().producer_id().is_of_delay() => {
                Err(PartitionError::DelayProducerId)
            }
            batch => Ok((target, batch)),
        }
    }
}
