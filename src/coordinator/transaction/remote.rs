//! What a transaction asks of another broker, in Kafka's requests: markers from the leader of its
//! partitions, and from its coordinator, that partitions belong to it.

use std::rc::Rc;

use super::{PartitionSet, Producer, TransactionRefusal};
use crate::client::{Batched, Courier, Dialer};
use crate::config::Address;
use crate::coordinator::CoordinatorError;
use crate::partition::{EndMarker, EpochRule};
use crate::protocol::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnResult,
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction, ErrorCode, WritableTxnMarker,
    WritableTxnMarkerResult, WritableTxnMarkerTopic, WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
};
use crate::record::Marker;

/// The two requests have separate connections, since an addition may be waiting for markers.
pub struct RemoteBroker {
    markers: Rc<Courier<WriteTxnMarkersRequest>>,
    additions: Rc<Courier<AddPartitionsToTxnRequest>>,
}

/// What came of an attempt to write markers.
#[derive(Default)]
pub struct Progress {
    /// These have their marker committed, or their producer is in a later epoch.
    pub settled: PartitionSet,
    /// Why one of the others has not.
    pub obstacle: Option<String>,
}

impl RemoteBroker {
    pub fn new(address: Address, dialer: &Dialer) -> Self {
        Self {
            markers: Courier::new(address.clone(), dialer),
            additions: Courier::new(address, dialer),
        }
    }

    /// Fails whatever is under way.
    pub fn close(&self) {
        self.markers.close();
        self.additions.close();
    }

    pub async fn write_markers(&self, end: EndMarker, partitions: &PartitionSet) -> Progress {
        let topic = |(name, partition_indexes)| WritableTxnMarkerTopic {
            name,
            partition_indexes,
        };
        let marker = WritableTxnMarker {
            producer_id: end.producer,
            producer_epoch: end.epoch,
            transaction_result: end.marker == Marker::Commit,
            topics: partitions.by_topic().map(topic).collect(),
            coordinator_epoch: end.coordinator_epoch,
            transaction_version: match end.rule {
                EpochRule::Kept => 0,
                EpochRule::Bumped => 2,
            },
        };
        let topics = match self.markers.send(marker).await {
            Ok(result) if result.producer_id == end.producer => result.topics,
            Ok(_) => return Progress::held_up_by("the answer is about another producer"),
            Err(error) => return Progress::held_up_by(error),
        };
        let mut progress = Progress::default();
        for topic in topics {
            for result in topic.partitions {
                let (name, index) = (&topic.name, result.partition_index);
                match result.error_code {
                    ErrorCode::NONE | ErrorCode::INVALID_PRODUCER_EPOCH => {
                        progress.settled.insert(name, index);
                    }
                    code => progress.obstacle = Some(format!("{name}-{index}: {code}")),
                }
            }
        }
        progress
    }

    /// Has `partitions` added to the transaction, or under the old rule verified. Gives those that
    /// are not in it.
    pub async fn confirm(
        &self,
        id: String,
        producer: Producer,
        rule: EpochRule,
        partitions: &PartitionSet,
    ) -> Result<PartitionSet, TransactionRefusal> {
        let topic = |(name, partitions)| AddPartitionsToTxnTopic { name, partitions };
        let transaction = AddPartitionsToTxnTransaction {
            transactional_id: id.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            verify_only: rule == EpochRule::Kept,
            topics: partitions.by_topic().map(topic).collect(),
        };
        let result = self
            .additions
            .send(transaction)
            .await
            .map_err(unavailable)?;
        if result.transactional_id != id {
            return Err(unavailable("the answer is about another transaction"));
        }
        let mut confirmed = PartitionSet::default();
        for topic in result.topic_results {
            for result in topic.results_by_partition {
                match result.partition_error_code {
                    ErrorCode::NONE => confirmed.insert(&topic.name, result.partition_index),
                    ErrorCode::TRANSACTION_ABORTABLE => {}
                    code => return Err(refusal_of(code)),
                }
            }
        }
        Ok(partitions.without(&confirmed))
    }
}

impl Progress {
    pub fn held_up_by(obstacle: impl ToString) -> Self {
        Self {
            settled: PartitionSet::default(),
            obstacle: Some(obstacle.to_string()),
        }
    }
}

/// What is not about the producer is worth a retry, such as a topic that the coordinator has yet to
/// see.
fn refusal_of(code: ErrorCode) -> TransactionRefusal {
    match code {
        ErrorCode::INVALID_PRODUCER_ID_MAPPING => TransactionRefusal::WrongProducerId,
        ErrorCode::PRODUCER_FENCED => TransactionRefusal::Fenced,
        ErrorCode::INVALID_TXN_STATE => TransactionRefusal::WrongPhase,
        ErrorCode::CONCURRENT_TRANSACTIONS => TransactionRefusal::StillEnding,
        ErrorCode::UNKNOWN_SERVER_ERROR => CoordinatorError::BatchTooLarge.into(),
        code => unavailable(code),
    }
}

fn unavailable(cause: impl ToString) -> TransactionRefusal {
    CoordinatorError::Unavailable(cause.to_string()).into()
}

impl Batched for WriteTxnMarkersRequest {
    type Item = WritableTxnMarker;
    type Answer = WritableTxnMarkerResult;

    /// Without the transaction's version, a repeated marker could end the next transaction.
    const OLDEST_USABLE_VERSION: i16 = 2;

    fn of(markers: Vec<Self::Item>) -> Self {
        Self { markers }
    }

    fn answers(response: WriteTxnMarkersResponse) -> Vec<Self::Answer> {
        response.markers
    }
}

impl Batched for AddPartitionsToTxnRequest {
    type Item = AddPartitionsToTxnTransaction;
    type Answer = AddPartitionsToTxnResult;

    const OLDEST_USABLE_VERSION: i16 = 4;

    fn of(transactions: Vec<Self::Item>) -> Self {
        Self {
            transactions,
            ..Default::default()
        }
    }

    fn answers(response: AddPartitionsToTxnResponse) -> Vec<Self::Answer> {
        response.results_by_transaction
    }
}
