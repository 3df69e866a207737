//! WriteTxnMarkers: answered once the markers are synced. No transaction coordinator is asked.

use futures_util::stream::{self, StreamExt};

use super::{Access, Call, Handler, Reply, Whole, error};
use crate::broker::transactions;
use crate::coordinator::CoordinatorError;
use crate::coordinator::transaction::PartitionSet;
use crate::metadata::Operation;
use crate::partition::{EndMarker, EpochRule};
use crate::protocol::{
    ErrorCode, WritableTxnMarker, WritableTxnMarkerPartitionResult, WritableTxnMarkerResult,
    WritableTxnMarkerTopicResult, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use crate::record::Marker;
use crate::runtime;
use crate::security::{Forbidden, Resource};

/// How many markers of one request share their syncs.
const OVERLAPPING_MAX: usize = 256;

impl Handler for WriteTxnMarkersRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| WriteTxnMarkersResponse {
            markers: Vec::from_iter(self.markers.iter().map(|it| refused(it, forbidden.into()))),
        };
        // An operator may abort a transaction that hangs.
        (access.if_allowed(Operation::Alter, Resource::CLUSTER)).map_or_else(
            || access.cluster(Operation::ClusterAction).map_err(refuse),
            Ok,
        )
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let results = stream::iter(self.markers).map(|marker| write(marker, call));
        let markers = results.buffered(OVERLAPPING_MAX).collect().await;
        call.answer::<Self>(&WriteTxnMarkersResponse { markers })
    }
}

async fn write(request: WritableTxnMarker, call: Call<'_>) -> WritableTxnMarkerResult {
    let end = EndMarker {
        producer: request.producer_id,
        epoch: request.producer_epoch,
        marker: match request.transaction_result {
            true => Marker::Commit,
            false => Marker::Abort,
        },
        coordinator_epoch: request.coordinator_epoch,
        rule: EpochRule::of_transaction_version(request.transaction_version.into()),
    };
    let mut partitions = PartitionSet::default();
    for topic in &request.topics {
        for &index in &topic.partition_indexes {
            partitions.insert(&topic.name, index);
            runtime::yield_if_needed().await;
        }
    }
    // A marker would erase the state by which a partition recognises a delivery that it has had.
    let codes = if end.producer.0 < 0 || end.epoch.0 < 0 || end.producer.is_of_delay() {
        vec![ErrorCode::INVALID_REQUEST; partitions.iter().count()]
    } else {
        let results = transactions::write_markers(call.broker, end, &partitions).await;
        results.iter().map(code_of).collect()
    };
    let mut codes = codes.into_iter();
    let for_topic = |(name, indexes): (String, Vec<_>)| {
        let result = |(partition_index, error_code)| WritableTxnMarkerPartitionResult {
            partition_index,
            error_code,
        };
        let partitions = indexes.into_iter().zip(&mut codes).map(result).collect();
        WritableTxnMarkerTopicResult { name, partitions }
    };
    WritableTxnMarkerResult {
        producer_id: end.producer,
        topics: partitions.by_topic().map(for_topic).collect(),
    }
}

fn refused(marker: &WritableTxnMarker, error_code: ErrorCode) -> WritableTxnMarkerResult {
    let refuse = |&partition_index| WritableTxnMarkerPartitionResult {
        partition_index,
        error_code,
    };
    let topics = marker
        .topics
        .iter()
        .map(|topic| WritableTxnMarkerTopicResult {
            name: topic.name.clone(),
            partitions: topic.partition_indexes.iter().map(refuse).collect(),
        });
    WritableTxnMarkerResult {
        producer_id: marker.producer_id,
        topics: topics.collect(),
    }
}

fn code_of(result: &Result<(), CoordinatorError>) -> ErrorCode {
    match result {
        Ok(()) => ErrorCode::NONE,
        Err(CoordinatorError::Log(error)) => error::code_of(error),
        // The sender knows only of partitions, and not of the group coordinator behind one.
        Err(_) => ErrorCode::NOT_LEADER_OR_FOLLOWER,
    }
}
