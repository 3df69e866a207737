//! Whole runs against a fake broker.

use std::time::Duration;

use super::report::Report;
use super::*;
use crate::client::Bootstrap;
use crate::client::NewTopic;
use crate::client::fake::FakeBroker;
use crate::protocol::ErrorCode;
use crate::types::{Compression, KIB, PartitionIndex};

/// 1,000 records, nine to a batch, over three partitions.
fn load() -> ProduceLoad {
    ProduceLoad {
        topic: NewTopic {
            name: "load".parse().unwrap(),
            partitions: Some(3),
            replication_factor: None,
            configs: vec![("retention.ms".to_owned(), "-1".to_owned())],
        },
        shape: BatchShape {
            record_bytes: 90,
            batch_bytes: KIB,
            compression: Compression::None,
            is_compressible: false,
            labels: super::Labels::NONE,
            repeats_labels: false,
        },
        batches_per_request: 2,
        connections: 2,
        in_flight: 3,
        acks: -1,
        idempotent: true,
        rate: None,
        limits: Limits {
            records: Some(1_000),
            ..Limits::default()
        },
        bytes: None,
        reads_back: false,
    }
}

fn produced(change: impl FnOnce(&mut ProduceLoad)) -> (FakeBroker, Report) {
    let (broker, mut load) = (FakeBroker::start(), load());
    change(&mut load);
    let report = produce(&load, &Bootstrap::plain(&broker.address)).unwrap();
    (broker, report)
}

fn consumed(broker: &FakeBroker, records: Option<u64>) -> Result<Report, BenchError> {
    let load = ConsumeLoad {
        topic: load().topic.name,
        connections: 2,
        fetch_bytes: 100_000,
        partition_fetch_bytes: 2_500,
        limits: Limits {
            records,
            ..Limits::default()
        },
    };
    consume(&load, &Bootstrap::plain(&broker.address))
}

fn stored(broker: &FakeBroker) -> [u64; 3] {
    [0, 1, 2].map(|index| broker.state().end_offset(PartitionIndex(index)).0 as u64)
}

#[test]
fn what_is_reported_as_produced_is_stored_and_consumed() {
    for acks in [-1, 1, 0] {
        let (broker, written) = produced(|load| load.acks = acks);
        assert_eq!(broker.state().configs[0].name, "retention.ms");
        assert_eq!(stored(&broker).iter().sum::<u64>(), 1_000);
        assert!(stored(&broker).iter().all(|&records| records > 300));
        assert_eq!(
            written.to_json()["latency_ms"]["p99"].is_number(),
            acks != 0
        );
        let read = consumed(&broker, None).unwrap();
        assert_eq!((written.tally.records, read.tally.records), (1_000, 1_000));
        assert_eq!((written.tally.batches, read.tally.batches), (112, 112));
        assert_eq!(written.tally.bytes, read.tally.bytes);
        assert_eq!(consumed(&broker, Some(100)).unwrap().tally.records, 100);
    }
}

#[test]
fn the_first_limit_ends_a_run() {
    let (_, report) = produced(|load| load.bytes = Some(20_000));
    assert!((20_000..20_200).contains(&report.tally.bytes));
}

#[test]
fn the_warm_up_is_stored_but_not_counted() {
    let (broker, report) = produced(|load| load.limits.warmup = Duration::from_millis(50));
    assert_eq!(report.tally.records, 1_000);
    assert_eq!(
        report.records_with_warmup,
        stored(&broker).iter().sum::<u64>()
    );
}

#[test]
fn a_rate_is_not_exceeded() {
    let (_, report) = produced(|load| load.rate = Some(10_000));
    assert!(report.elapsed >= Duration::from_millis(95));
}

#[test]
fn latency_counts_from_when_a_request_was_due() {
    // At this rate all requests are due at the start, so the last one waited for the whole run.
    let (_, report) = produced(|load| (load.rate, load.in_flight) = (Some(u64::MAX), 1));
    assert!(report.tally.latency_us.max() >= report.elapsed.as_micros() as u64);
}

#[test]
fn reading_back_times_each_new_batch() {
    let (broker, first) = produced(|_| {});
    assert!(first.to_json()["end_to_end_ms"].is_null());
    let mut load = load();
    load.reads_back = true;
    let second = produce(&load, &Bootstrap::plain(&broker.address)).unwrap();
    assert_eq!(second.end_to_end_us.len(), second.tally.batches);
    assert!(second.to_string().contains("end to end  p50"));

    broker.state().produce_error = ErrorCode::NOT_LEADER_OR_FOLLOWER;
    produce(&load, &Bootstrap::plain(&broker.address)).unwrap_err();
    load.acks = 0;
    let refused = produce(&load, &Bootstrap::plain(&broker.address));
    assert!(matches!(refused, Err(BenchError::NothingToReadBack)));
}

#[test]
fn a_new_topic_may_settle_but_an_error_under_load_fails_the_run() {
    let broker = FakeBroker::start();
    broker.state().unsettled_answers = 2;
    produce(&load(), &Bootstrap::plain(&broker.address)).unwrap();
    broker.state().produce_error = ErrorCode::NOT_LEADER_OR_FOLLOWER;
    let error = produce(&load(), &Bootstrap::plain(&broker.address))
        .unwrap_err()
        .to_string();
    assert!(error.ends_with(": NOT_LEADER_OR_FOLLOWER"), "{error}");
}

#[test]
fn an_existing_topic_must_have_the_partitions_asked_for() {
    let (broker, _) = produced(|load| load.topic.partitions = Some(1));
    let error = produce(&load(), &Bootstrap::plain(&broker.address)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "topic load exists with 1 partitions, not 3"
    );
}

#[test]
fn consuming_finds_damage_gaps_and_doubles() {
    let error_after = |harm: fn(&mut Vec<Vec<u8>>)| {
        let (broker, _) = produced(|load| load.connections = 1);
        harm(&mut broker.state().partitions[1]);
        consumed(&broker, None).unwrap_err().to_string()
    };
    let damage = error_after(|log| log[5][100] ^= 1);
    assert!(
        damage.starts_with("load-1 has a damaged batch at offset 45"),
        "{damage}"
    );
    let gap = error_after(|log| drop(log.remove(5)));
    assert_eq!(gap, "load-1 continues at offset 54, not 45");
    let double = error_after(|log| log.insert(0, log[0].clone()));
    assert_eq!(double, "load-1 continues at offset 0, not 9");
}

#[test]
fn an_empty_or_missing_topic_is_no_result() {
    let broker = FakeBroker::start();
    let error = consumed(&broker, None).unwrap_err();
    assert_eq!(error.to_string(), "topic load: UNKNOWN_TOPIC_OR_PARTITION");
    broker.state().partitions = vec![Vec::new()];
    assert!(matches!(
        consumed(&broker, None),
        Err(BenchError::NothingMeasured)
    ));
}
