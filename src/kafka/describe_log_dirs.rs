//! DescribeLogDirs: this broker's data directories. A partition that it lacks is left out.

use std::collections::BTreeSet;

use super::{Access, Call, Handler, Reply, Whole, cost};
use crate::broker::{self, DirectoryUsage};
use crate::metadata::Operation;
use crate::protocol::{
    DescribeLogDirsPartition, DescribeLogDirsRequest, DescribeLogDirsResponse,
    DescribeLogDirsResult, DescribeLogDirsTopic, ErrorCode,
};
use crate::security::Forbidden;
use crate::types::PartitionIndex;

impl Handler for DescribeLogDirsRequest {
    type Permit = Whole;

    fn authorize(&mut self, access: Access<'_>) -> Result<Whole, Self::Response> {
        let refuse = |forbidden: Forbidden| DescribeLogDirsResponse {
            error_code: forbidden.into(),
            ..Default::default()
        };
        access.cluster(Operation::Describe).map_err(refuse)
    }

    async fn serve(self, _: Whole, call: Call<'_>) -> Reply {
        let named = self.topics.iter().flatten().flat_map(|topic| {
            (topic.partitions.iter()).map(|&index| (topic.topic.as_str(), index))
        });
        let named = BTreeSet::from_iter(named);
        let is_wanted =
            |topic: &str, index| self.topics.is_none() || named.contains(&(topic, index));
        let _memory = cost::reserve_listing(call.broker.topics().image().partition_count(), call);
        let directories = broker::directory_usage(call.broker).await;
        call.answer::<Self>(&DescribeLogDirsResponse {
            results: directories
                .iter()
                .map(|it| describe(it, is_wanted))
                .collect(),
            ..Default::default()
        })
    }
}

fn describe(
    directory: &DirectoryUsage,
    is_wanted: impl Fn(&str, PartitionIndex) -> bool,
) -> DescribeLogDirsResult {
    let mut result = DescribeLogDirsResult {
        log_dir: directory.path.to_string_lossy().into_owned(),
        ..Default::default()
    };
    let Some(capacity) = directory.capacity else {
        result.error_code = ErrorCode::KAFKA_STORAGE_ERROR;
        return result;
    };
    result.total_bytes = capacity.total_bytes.try_into().unwrap_or(i64::MAX);
    result.usable_bytes = capacity.free_bytes.try_into().unwrap_or(i64::MAX);
    for (name, sizes) in &directory.topics {
        let wanted = sizes
            .iter()
            .filter(|&(&index, _)| is_wanted(name.as_str(), index));
        let partitions = Vec::from_iter(wanted.map(|(&index, &bytes)| DescribeLogDirsPartition {
            partition_index: index,
            partition_size: bytes as i64,
            ..Default::default()
        }));
        if !partitions.is_empty() {
            let name = name.to_string();
            result
                .topics
                .push(DescribeLogDirsTopic { name, partitions });
        }
    }
    result
}
