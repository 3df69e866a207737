//! FindRecords: our own request, for the records with a key or within a span of time.

use std::ops::Range;

use bytes::Bytes;

use super::throttle::Meter;
use super::{Access, Call, Each, Handler, Reply, error};
use crate::broker::{self, Routed};
use crate::metadata::{Operation, ResourceType, Traffic};
use crate::partition::PartitionError;
use crate::protocol::{
    Chunks, ErrorCode, FindRecordsPartition, FindRecordsPartitionResult, FindRecordsRequest,
    FindRecordsResponse,
};
use crate::types::{Offset, Timestamp};
use crate::view::{Criteria, Findings};

impl Handler for FindRecordsRequest {
    type Permit = Each;

    fn authorize(&mut self, access: Access<'_>) -> Result<Each, Self::Response> {
        Ok(access.each(Operation::Read, ResourceType::Topic))
    }

    async fn serve(self, permit: Each, call: Call<'_>) -> Reply {
        let limit = |time: Timestamp| (time >= Timestamp(0)).then_some(time);
        let criteria = Criteria {
            key: self.key,
            since: limit(self.since),
            until: limit(self.until),
        };
        let topics = call.broker.topics();
        let topic = permit.topic_by_id(&topics, self.topic_id, call);
        let route = |asked: &FindRecordsPartition| {
            let topic = topic.clone()?;
            let target = topic.read_target(asked.index, call.broker.shard_count())?;
            Ok((target, asked.start_offset..asked.end_offset))
        };
        let parts = Vec::from_iter(self.partitions.iter().map(route));
        let view = topic.ok().and_then(|topic| topic.view());
        let meter = Meter::of(call, Traffic::Fetch);
        let results = match meter.and_then(Meter::refusal_to_fetch) {
            Some(_) => parts.into_iter().map(put_off).collect(),
            None => broker::find_records(call.broker, criteria, view, parts).await,
        };
        if let Some(meter) = meter {
            meter.charge(results.iter().flatten().map(|it| it.batches.len()).sum());
        }
        let answers = self.partitions.iter().zip(results);
        let answers = answers.map(|(asked, result)| match result {
            Ok(findings) => FindRecordsPartitionResult {
                index: asked.index,
                error_code: ErrorCode::NONE,
                start_offset: findings.searched.start,
                next_offset: findings.searched.end,
                end_offset: findings.end,
                records: Chunks(vec![findings.batches]),
            },
            Err(error) => FindRecordsPartitionResult {
                index: asked.index,
                error_code: error::code_of(&error),
                ..Default::default()
            },
        });
        call.answer::<Self>(&FindRecordsResponse {
            partitions: answers.collect(),
        })
    }
}

/// Leaves all of it for another request.
fn put_off(part: Routed<Range<Offset>>) -> Result<Findings, PartitionError> {
    part.map(|(_, offsets)| Findings {
        batches: Bytes::new(),
        searched: offsets.start..offsets.start,
        end: offsets.end,
    })
}
