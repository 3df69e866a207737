//! The coordinator over a log in memory, on the simulated runtime.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Config;
use crate::coordinator::group::offsets::Offsets;
use crate::coordinator::group::*;
use crate::coordinator::testing::{Bench, MemoryLog};
use crate::coordinator::{Allowance, Coordinator, load, partition_of};
use crate::coordinator::{CoordinatorError, Machine, Marker};
use crate::metadata::{self, Image, Topic};
use crate::partition::{PartitionError, ServiceLog};
use crate::record::BatchBuilder;
use crate::runtime::sim::Simulation;

use crate::runtime::{self, time};

use crate::types::seed::for_each_seed;
use crate::types::{
    Compression, LeaderEpoch, Offset, PartitionId, PartitionIndex, ProducerEpoch, ProducerId,
    Sequence, Timestamp, Uuid,
};

pub const MINUTE: Duration = Duration::from_secs(60);
const PARTITIONS: i32 = 100;
/// The low byte of a batch's attributes, and two of its bits.
const FLAGS_AT: usize = 22;
pub const TRANSACTIONAL: u8 = 0x10;
pub const CONTROL: u8 = 0x20;

/// Appends a batch of producer 7 as Kafka might have, and a gap. Keys and values are hexadecimal.
pub fn plant(log: &Rc<MemoryLog>, flags: u8, records: &[(&str, Option<&str>)]) {
    let mut batch = BatchBuilder::new(Compression::None).producer(
        ProducerId(7),
        ProducerEpoch(0),
        Sequence::NONE,
    );
    for (key, value) in records {
        let value = value.map(hex);
        batch.push(Timestamp(0), Some(&hex(key)), value.as_deref(), &[]);
    }
    let mut batch = batch.finish();
    batch[FLAGS_AT] |= flags;
    log.append(batch.freeze(), None, Timestamp(0)).unwrap();
    log.end.set(log.end.get() + 3);
}

pub fn hex(digits: &str) -> Vec<u8> {
    let digits = digits.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// The topic `t`, in one of its incarnations.
fn topic(incarnation: u8) -> Arc<Topic> {
    Arc::new(Topic {
        id: Uuid([incarnation; 16]),
        name: "t".parse().unwrap(),
        overrides: BTreeMap::new(),
        partitions: vec![metadata::Partition::default(); PARTITIONS as usize],
    })
}

pub fn image(incarnation: u8) -> Image {
    let mut image = Image::default();
    let records = [metadata::Record::Topic(topic(incarnation))];
    image.replay(1, &records).unwrap();
    image
}

type Tested = Rc<Coordinator<Groups, Rc<MemoryLog>>>;

impl Coordinator<Groups, Rc<MemoryLog>> {
    async fn commit(&self, commit: Commit) -> Result<Outcomes, GroupError> {
        self.decide(|groups, turn| groups.commit(turn, commit))
            .await
    }

    async fn fetch(&self, group: &str) -> Result<FetchedOffsets, GroupError> {
        self.decide(|groups, turn| groups.fetch(turn, &all_of(group)))
            .await
    }
}

/// Keeps offsets for ten minutes, and checks each minute.
fn start(log: &Rc<MemoryLog>, incarnation: u8) -> Tested {
    let config = Arc::new(Config {
        offsets_retention_minutes: 10,
        offsets_retention_check_interval_ms: 60_000,
        ..Config::default()
    });
    let coordinator = Coordinator::new(
        PartitionIndex(0),
        log.clone(),
        config,
        image(incarnation),
        Allowance::new("groups", usize::MAX),
    );
    let coordinator = Rc::new(coordinator);
    let for_task = coordinator.clone();
    runtime::spawn(async move { for_task.run().await });
    coordinator
}

pub fn commit(group: &str, incarnation: u8, indexes: Range<i32>, offset: i64) -> Commit {
    let new = |index| NewOffset {
        partition: PartitionId {
            topic: Uuid([incarnation; 16]),
            index: PartitionIndex(index),
        },
        offset: Offset(offset),
        leader_epoch: LeaderEpoch::NONE,
        metadata: String::new(),
    };
    Commit {
        predates_epochs: false,
        group: group.into(),
        identity: Default::default(),
        generation: -1,
        retention_ms: None,
        offsets: indexes.map(new).collect(),
    }
}

pub fn all_of(group: &str) -> Fetch {
    Fetch {
        group: group.into(),
        ..Fetch::default()
    }
}

async fn offsets(coordinator: &Tested, group: &str) -> Vec<(i32, i64)> {
    let fetched = coordinator.fetch(group).await.unwrap();
    let pair = |(id, found): (PartitionId, Result<CommittedOffset, _>)| {
        (id.index.0, found.unwrap().offset.0)
    };
    fetched.into_iter().map(pair).collect()
}

fn simulate(test: impl AsyncFnOnce(Rc<MemoryLog>) + 'static) {
    Simulation::new(0).run(async move { test(Rc::default()).await });
}

#[test]
fn a_group_is_in_the_partition_that_kafka_chooses() {
    // The last two have surrogates, and the hash that has no magnitude.
    for (group, index) in [
        ("", 0),
        ("g", 3),
        ("hello", 22),
        ("my-group", 12),
        ("😀", 49),
        ("polygenelubricants", 0),
    ] {
        assert_eq!(partition_of(group, 50), PartitionIndex(index), "{group}");
    }
}

#[test]
fn every_version_of_kafkas_records_is_loaded_and_other_types_are_skipped() {
    simulate(async |log| {
        let key = |kind, index| format!("000{kind} 0001 67 0001 74 0000000{index}");
        let (offset, at) = ("000000000000002a", "0000018bcfe56800");
        let id = "01".repeat(16);
        let values = [
            (0, format!("0000 {offset} 0001 6d {at}")),
            (1, format!("0001 {offset} 0001 6d {at} 7fffffffffffffff")),
            (1, format!("0002 {offset} 0001 6d {at}")),
            (1, format!("0003 {offset} 00000005 0001 6d {at}")),
            (
                1,
                format!("0004 {offset} 00000005 02 6d {at} 01 00 10 {id}"),
            ),
            (1, format!("0004 {offset} 00000005 02 6d {at} 01 09 01 ff")),
            (1, format!("0002 {offset} 0001 6d {at}")),
        ];
        for (index, (kind, value)) in values.iter().enumerate() {
            plant(&log, 0, &[(&key(*kind, index), Some(value))]);
        }
        plant(&log, 0, &[]);
        plant(&log, 0, &[("000a 0001 67", Some("ff")), ("7fff", None)]);
        plant(&log, 0, &[(&key(1, 6), None), (&key(1, 7), None)]);

        let fetched = start(&log, 1).fetch("g").await.unwrap();
        let epochs = fetched.values().flatten().map(|found| found.leader_epoch.0);
        assert_eq!(Vec::from_iter(epochs), [-1, -1, -1, 5, 5, 5]);
        for found in fetched.values().flatten() {
            assert_eq!((found.offset, &*found.metadata), (Offset(42), "m"));
            assert_eq!(found.committed_at, Timestamp(1_700_000_000_000));
        }
        let of_successor = offsets(&start(&log, 2), "g").await;
        assert_eq!(of_successor, [0, 1, 2, 3, 5].map(|index| (index, 42)));
    });
}

#[test]
fn a_transactions_offsets_count_once_committed_unless_a_later_record_replaced_them() {
    simulate(async |log| {
        let put = |flags, index: i32, offset: Option<i64>| {
            let key = format!("0001 0001 67 0001 74 {index:08x}");
            let value = offset.map(|offset| format!("0002 {offset:016x} 0000 0000018bcfe56800"));
            plant(&log, flags, &[(&key, value.as_deref())]);
        };
        let end = |key| {
            plant(
                &log,
                TRANSACTIONAL | CONTROL,
                &[(key, Some("0000 00000000"))],
            )
        };
        put(0, 0, Some(1));
        (0..3).for_each(|index| put(TRANSACTIONAL, index, Some(2)));
        put(0, 1, Some(3));
        put(0, 2, None);
        end("0000 0001");
        put(TRANSACTIONAL, 0, Some(4));
        end("0000 0000");
        end("0000 0001");
        put(TRANSACTIONAL, 0, Some(5));
        assert_eq!(offsets(&start(&log, 1), "g").await, [(0, 2), (1, 3)]);
    });
}

#[test]
fn an_undecodable_record_makes_the_groups_unavailable_rather_than_old() {
    simulate(async |log| {
        let key = "0001 0001 67 0001 74 00000000";
        plant(&log, 0, &[(key, Some("0003 00"))]);
        let error = start(&log, 1).fetch("g").await.unwrap_err();
        assert!(
            matches!(
                error,
                GroupError::Coordinator(CoordinatorError::Undecodable { .. })
            ),
            "{error}"
        );
    });
    assert!(Marker::decode(&[0, 0, 0]).is_err());
}

#[test]
fn no_reply_tells_what_is_not_committed() {
    simulate(async |log| {
        let coordinator = start(&log, 1);
        log.stalled_at.set(Some(Offset(0)));
        for offset in [5, 6] {
            let committing = coordinator.commit(commit("g", 1, 0..1, offset));
            let timed_out = CoordinatorError::Log(PartitionError::TimedOut);
            assert_eq!(committing.await, Err(timed_out.into()));
        }
        assert_eq!(log.end.get(), Offset(2), "commits overlap");
        let mut fetching = Box::pin(offsets(&coordinator, "g"));
        assert_eq!(time::timeout(MINUTE / 60, &mut fetching).await, None);
        log.stalled_at.set(None);
        log.resumed.notify();
        assert_eq!(fetching.await, [(0, 6)]);
    });
}

#[test]
fn a_successor_loads_nothing_before_it_is_committed() {
    simulate(async |log| {
        let first = start(&log, 1);
        first.commit(commit("g", 1, 0..1, 5)).await.unwrap();
        log.stalled_at.set(Some(Offset(0)));
        let successor = start(&log, 1);
        let error = successor.fetch("g").await.unwrap_err();
        assert_eq!(error, CoordinatorError::Loading.into());
        log.stalled_at.set(None);
        log.resumed.notify();
        assert_eq!(offsets(&successor, "g").await, [(0, 5)]);
    });
}

#[test]
fn timers_go_on_after_a_time_with_too_few_replicas() {
    simulate(async |log| {
        let coordinator = start(&log, 1);
        coordinator.commit(commit("g", 1, 0..1, 5)).await.unwrap();
        let (in_sync, needed) = (1, 2);
        log.refusal
            .replace(Some(PartitionError::NotEnoughReplicas { in_sync, needed }));
        log.stalled_at.set(Some(Offset(0)));
        time::sleep(30 * MINUTE).await;
        log.refusal.replace(None);
        log.stalled_at.set(None);
        log.resumed.notify();
        time::sleep(30 * MINUTE).await;
        let loaded: Groups = load::load(&log).await.unwrap();
        assert_eq!(loaded.offsets, Offsets::default());
    });
}

#[test]
fn a_commit_that_does_not_fit_one_batch_changes_nothing() {
    simulate(async |log| {
        let coordinator = start(&log, 1);
        let refused = coordinator.commit(commit("g", 1, 0..PARTITIONS, 5)).await;
        assert_eq!(refused, Err(CoordinatorError::BatchTooLarge.into()));
        assert_eq!(offsets(&coordinator, "g").await, []);
        assert_eq!(log.end.get(), Offset(0));
    });
}

#[test]
fn expiry_leaves_nothing_in_memory_or_to_load() {
    simulate(async |log| {
        let coordinator = start(&log, 1);
        // More than one step of a sweep, and than one batch of its tombstones.
        for group in 0..60 {
            let commit = commit(&group.to_string(), 1, 0..40, 5);
            coordinator.commit(commit).await.unwrap();
        }
        time::sleep(9 * MINUTE).await;
        assert_eq!(offsets(&coordinator, "7").await.len(), 40);
        coordinator.commit(commit("7", 1, 3..4, 6)).await.unwrap();
        time::sleep(3 * MINUTE).await;
        assert_eq!(offsets(&coordinator, "7").await, [(3, 6)]);
        time::sleep(9 * MINUTE).await;
        let loaded: Groups = load::load(&log).await.unwrap();
        assert_eq!(loaded.offsets, Offsets::default());
    });
}

#[test]
fn a_sweep_goes_in_steps() {
    let mut bench = Bench::<Groups>::new(0, Config::default(), image(1));
    for number in 0..1200 {
        let commit = Commit {
            retention_ms: Some(0),
            ..commit(&number.to_string(), 1, 0..1, 5)
        };
        (bench.run(|groups, turn| groups.commit(turn, commit))).unwrap();
    }
    bench.clock += 10 * MINUTE;
    for left in [700, 200, 0] {
        bench.run(Groups::expire);
        assert_eq!(bench.machine.census(), (left, 0));
    }
}

#[test]
fn offsets_follow_a_model_through_reloads_and_deletions() {
    for_each_seed(20, |seed| {
        Simulation::new(seed).run(async move {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (log, mut incarnation) = (Rc::default(), 1);
            let mut coordinator = start(&log, incarnation);
            let mut model: [BTreeMap<i32, i64>; 3] = Default::default();
            for offset in 0..100 {
                let group = rng.usize(..model.len());
                match rng.u8(..10) {
                    0 => {
                        coordinator.stop();
                        coordinator = start(&log, incarnation);
                    }
                    1 => {
                        coordinator.follow(image(incarnation + 1));
                        let late = commit("0", incarnation, 0..1, offset);
                        let refused = vec![Err(GroupError::UnknownPartition)];
                        assert_eq!(coordinator.commit(late).await, Ok(refused));
                        (incarnation, model) = (incarnation + 1, Default::default());
                    }
                    _ => {
                        let indexes = rng.i32(0..5)..rng.i32(5..10);
                        model[group].extend(indexes.clone().map(|index| (index, offset)));
                        let commit = Commit {
                            // Such a record has no topic id.
                            retention_ms: rng.bool().then_some(i64::MAX),
                            ..commit(&group.to_string(), incarnation, indexes, offset)
                        };
                        coordinator.commit(commit).await.unwrap();
                    }
                }
                let found = offsets(&coordinator, &group.to_string()).await;
                assert_eq!(found, Vec::from_iter(model[group].clone()));
            }
        });
    });
}

#[test]
fn a_successor_has_what_was_kept_and_goes_on_expiring_it() {
    let mut bench = Bench::<Groups>::new(0, Config::default(), image(1));
    for offset in 5..8 {
        let commit = commit("g", 1, 0..1, offset);
        bench
            .run(|groups, turn| groups.commit(turn, commit))
            .unwrap();
    }
    bench.crash(Offset(2));
    bench.compact();
    bench.follow(image(1));
    let fetched = bench.run(|groups, turn| groups.fetch(turn, &all_of("g")));
    assert_eq!(
        fetched.unwrap().values().flatten().next().unwrap().offset,
        Offset(6)
    );
    bench.advance(8 * 24 * 60 * MINUTE);
    assert_eq!(bench.loaded().offsets, Offsets::default());
}
