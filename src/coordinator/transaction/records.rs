//! The records of `__transaction_state`, in Kafka's formats.

use std::rc::Rc;

use super::state::{LAST_EPOCH, Phase, Producer, State};
use crate::coordinator::framing::{self, KEY_VERSION};
use crate::partition::EpochRule;
use crate::protocol::{DecodeError, Malformed, Version, Wire, message};
use crate::record::Marker;
use crate::types::{PartitionIndex, ProducerEpoch, ProducerId, Timestamp};

const KEY_TYPE: i16 = 0;
const VALUE_NEWEST: i16 = 1;

message! {
    struct StoredValue {
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        timeout_ms: i32,
        phase: i8,
        topics: Option<Vec<StoredTopic>>,
        updated_at: Timestamp,
        started_at: Timestamp,
        former_id: ProducerId [1.., tag 0] = ProducerId::NONE,
        next_id: ProducerId [1.., tag 1] = ProducerId::NONE,
        transaction_version: i16 [1.., tag 2],
        /// Ours, and skipped by Kafka, which forgets it at a restart. It is written only where it
        /// does not follow from the rest.
        former_epoch: ProducerEpoch [1.., tag 10_000] = ProducerEpoch::NONE,
    }

    struct StoredTopic {
        name: String,
        indexes: Vec<PartitionIndex>,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TransactionRecord {
    pub id: Rc<str>,
    /// `None` in a tombstone.
    pub state: Option<State>,
}

impl TransactionRecord {
    pub fn encode(&self) -> (Vec<u8>, Option<Vec<u8>>) {
        let key = framing::key(KEY_TYPE, &self.id.to_string());
        let stored = self.state.as_ref().map(StoredValue::of);
        let value = stored.map(|it| framing::value(value_version(VALUE_NEWEST), &it));
        (key, value)
    }

    /// `None` for a record of another type.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, DecodeError> {
        let (KEY_TYPE, key) = framing::split(key)? else {
            return Ok(None);
        };
        let state = match value.map(framing::split).transpose()? {
            None => None,
            Some((number @ 0..=VALUE_NEWEST, body)) => {
                StoredValue::from_bytes(&body, value_version(number))?.into_state()?
            }
            Some((number, _)) => return Err(Malformed::Version(number).into()),
        };
        let id = String::from_bytes(&key, KEY_VERSION)?.into();
        Ok(Some(Self { id, state }))
    }
}

impl StoredValue {
    fn of(state: &State) -> Self {
        let topics = state.partitions.by_topic();
        let topics = topics.map(|(name, indexes)| StoredTopic { name, indexes });
        let former = state.former.unwrap_or(Producer::NONE);
        let mut value = Self {
            producer_id: state.producer.id,
            producer_epoch: state.producer.epoch,
            timeout_ms: state.timeout_ms,
            phase: state.phase.code(),
            topics: (state.phase != Phase::Empty).then(|| topics.collect()),
            updated_at: state.updated_at,
            started_at: state.started_at,
            former_id: former.id,
            next_id: state.next_id.unwrap_or(ProducerId::NONE),
            transaction_version: match state.rule {
                EpochRule::Kept => 0,
                EpochRule::Bumped => 2,
            },
            former_epoch: ProducerEpoch::NONE,
        };
        if value.former(state.phase) != state.former {
            value.former_epoch = former.epoch;
        }
        value
    }

    fn into_state(self) -> Result<Option<State>, DecodeError> {
        let phase = match self.phase {
            0 => Phase::Empty,
            // 7 is Kafka's PrepareEpochFence, whose transaction is about to be aborted.
            1 | 7 => Phase::Ongoing,
            2 => Phase::Prepared(Marker::Commit),
            3 => Phase::Prepared(Marker::Abort),
            4 => Phase::Complete(Marker::Commit),
            5 => Phase::Complete(Marker::Abort),
            // Kafka's Dead: the id has expired.
            6 => return Ok(None),
            unknown => {
                let error = DecodeError::from(Malformed::Version(unknown.into()));
                return Err(error.within("the transaction's state"));
            }
        };
        let is_prepared = matches!(phase, Phase::Prepared(_));
        // Some releases of Kafka leave the partitions in the record that completes a transaction.
        let is_open = is_prepared || phase == Phase::Ongoing;
        let topics = self.topics.iter().flatten().filter(|_| is_open);
        let partitions =
            topics.flat_map(|topic| topic.indexes.iter().map(|&index| (&*topic.name, index)));
        Ok(Some(State {
            producer: Producer {
                id: self.producer_id,
                epoch: self.producer_epoch,
            },
            former: self.former(phase),
            next_id: Some(self.next_id).filter(|&id| is_prepared && id != ProducerId::NONE),
            rule: EpochRule::of_transaction_version(self.transaction_version),
            timeout_ms: self.timeout_ms,
            phase,
            partitions: partitions.collect(),
            started_at: self.started_at,
            updated_at: self.updated_at,
        }))
    }

    fn former(&self, phase: Phase) -> Option<Producer> {
        let has_ended_epoch = matches!(phase, Phase::Prepared(_) | Phase::Complete(_))
            && EpochRule::of_transaction_version(self.transaction_version) == EpochRule::Bumped;
        let (id, epoch) = match self.producer_epoch.0 {
            _ if self.former_epoch != ProducerEpoch::NONE => (self.former_id, self.former_epoch),
            _ if !has_ended_epoch => return None,
            epoch @ 1.. => (self.producer_id, ProducerEpoch(epoch - 1)),
            _ => (self.former_id, LAST_EPOCH),
        };
        (id != ProducerId::NONE).then_some(Producer { id, epoch })
    }
}

fn value_version(number: i16) -> Version {
    Version {
        number,
        flexible: number >= 1,
    }
}
