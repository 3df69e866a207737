//! Retention, DeleteRecords and compaction, and what a damaged partition does to the others.

use std::fs;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use kafka_protocol::ResponseError::{
    KafkaStorageError, OffsetOutOfRange, PolicyViolation, UnknownTopicOrPartition,
};
use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::records::Compression;

use crate::support::batches::{self, batch};
use crate::support::requests::{self, EARLIEST};
use crate::support::{Broker, Client, OK, assert_mentions, now_ms, wait_until};

const EAGER: [&str; 2] = [
    "log.retention.check.interval.ms=20",
    "log.cleaner.backoff.ms=20",
];
/// Every batch gets a segment of its own.
const TINY_SEGMENTS: &str = "internal.segment.bytes=120";

fn start_offset(client: &mut Client, topic: &str) -> i64 {
    client.list_offset(topic, 0, EARLIEST).offset
}

pub fn delete_records(client: &mut Client, version: i16, topic: &str, offset: i64) -> (i16, i64) {
    let partition = DeleteRecordsPartition::default().with_offset(offset);
    let topic = DeleteRecordsTopic::default()
        .with_name(requests::name(topic))
        .with_partitions(vec![partition]);
    let response = client.call(
        version,
        &DeleteRecordsRequest::default().with_topics(vec![topic]),
    );
    let answer = &response.topics[0].partitions[0];
    (answer.error_code, answer.low_watermark)
}

fn keyed(key: &'static str, value: Option<&'static str>) -> Bytes {
    batches::custom(&[""], Compression::None, |record| {
        (record.key, record.value) = (Some(key.into()), value.map(Bytes::from));
        record.timestamp = now_ms();
    })
}

/// The offsets of all records that a reader from the start gets.
fn surviving(client: &mut Client, topic: &str) -> Vec<i64> {
    let (mut found, end) = (Vec::new(), client.end_offset(topic, 0));
    while found.last().map_or(0, |last| last + 1) < end {
        let from = found.last().map_or(0, |last| last + 1);
        let offsets = batches::offsets(&client.fetch(&requests::fetch(topic, &[(0, from)])));
        assert!(!offsets.is_empty(), "a reader is stuck at {from}");
        found.extend(offsets);
    }
    found
}

#[test]
fn retention_by_time_stops_at_the_first_recent_segment_and_can_empty_a_log() {
    let mut broker = Broker::running(&EAGER);
    let mut client = broker.connect();
    for (topic, timestamps) in [("mixed", [1000, 2000, now_ms(), 3000]), ("old", [1000; 4])] {
        client.create(topic, 1, &[TINY_SEGMENTS, "retention.ms=3600000"]);
        for timestamp in timestamps {
            client.produce(topic, 0, batches::timed(&[timestamp], "x"));
        }
    }
    wait_until("old segments are gone", || {
        broker.segments("mixed-0").starts_with(&[2]) && broker.segments("old-0") == [4]
    });
    wait_until("their files are purged", || {
        broker
            .files("old-0")
            .iter()
            .all(|name| !name.ends_with("removed"))
    });
    let mut client = broker.restart(Broker::kill);
    assert_eq!(
        [
            start_offset(&mut client, "mixed"),
            start_offset(&mut client, "old")
        ],
        [2, 4]
    );
    assert_eq!(
        client
            .fetch(&requests::fetch("mixed", &[(0, 1)]))
            .error_code,
        OffsetOutOfRange.code()
    );
    assert_eq!(client.produce("old", 0, batch(&["new"])), 4);
}

#[test]
fn records_without_timestamps_age_by_their_file() {
    let mut broker = Broker::running(&EAGER);
    let mut client = broker.connect();
    client.create("t", 1, &[TINY_SEGMENTS, "retention.ms=3600000"]);
    for _ in 0..3 {
        client.produce("t", 0, batches::timed(&[-1], "x"));
    }
    broker.stop();
    let first = fs::File::open(broker.data().join("t-0/00000000000000000000.log")).unwrap();
    first.set_modified(UNIX_EPOCH).unwrap();
    broker.start();
    wait_until("only the old file is gone", || {
        broker.segments("t-0") == [1, 2]
    });
}

#[test]
fn retention_by_size_keeps_at_least_that_much() {
    let broker = Broker::running(&EAGER);
    let mut client = broker.connect();
    let limit = format!("retention.bytes={}", batch(&["x"]).len() * 5 / 2);
    client.create("t", 1, &[TINY_SEGMENTS, "retention.ms=-1", &limit]);
    for _ in 0..8 {
        client.produce("t", 0, batch(&["x"]));
    }
    wait_until("three segments are left", || {
        start_offset(&mut client, "t") == 5
    });
}

#[test]
fn deleted_records_stay_deleted_after_a_kill() {
    let mut broker = Broker::running(&EAGER);
    let mut client = broker.connect();
    client.create("t", 1, &[TINY_SEGMENTS, "retention.ms=-1"]);
    client.create("compacted", 1, &["cleanup.policy=compact"]);
    for _ in 0..3 {
        client.produce("t", 0, batch(&["a", "b"]));
    }
    for version in 0..=2 {
        let offset = i64::from(version) + 1;
        assert_eq!(
            delete_records(&mut client, version, "t", offset),
            (OK, offset)
        );
    }
    assert_eq!(delete_records(&mut client, 2, "t", 1), (OK, 3));
    assert_eq!(
        delete_records(&mut client, 2, "t", 7),
        (OffsetOutOfRange.code(), -1)
    );
    assert_eq!(
        delete_records(&mut client, 2, "t", -2),
        (OffsetOutOfRange.code(), -1)
    );
    assert_eq!(
        delete_records(&mut client, 2, "none", 0),
        (UnknownTopicOrPartition.code(), -1)
    );
    assert_eq!(
        delete_records(&mut client, 2, "compacted", 0),
        (PolicyViolation.code(), -1)
    );

    let mut client = broker.restart(Broker::kill);
    assert_eq!(start_offset(&mut client, "t"), 3);
    assert_eq!(client.list_offset("t", 0, 0).offset, 3);
    assert_eq!(
        client.fetch(&requests::fetch("t", &[(0, 2)])).error_code,
        OffsetOutOfRange.code()
    );
    wait_until("the first segment is gone", || {
        broker.segments("t-0") == [2, 4]
    });
    assert_eq!(delete_records(&mut client, 2, "t", -1), (OK, 6));
    wait_until("all are gone", || broker.segments("t-0") == [6]);
}

#[test]
fn compaction_keeps_the_latest_of_each_key_and_tombstones_for_their_time() {
    let mut broker = Broker::running(&EAGER);
    let mut client = broker.connect();
    let cases = [
        ("kept", "delete.retention.ms=3600000", vec![2, 3, 4]),
        ("dropped", "delete.retention.ms=1", vec![2, 4]),
        (
            "lagging",
            "min.compaction.lag.ms=3600000",
            vec![0, 1, 2, 3, 4],
        ),
    ];
    for (topic, setting, _) in cases.iter().rev() {
        client.create(
            topic,
            1,
            &[
                TINY_SEGMENTS,
                "cleanup.policy=compact",
                "min.cleanable.dirty.ratio=0",
                setting,
            ],
        );
        for (key, value) in [
            ("a", Some("1")),
            ("b", Some("1")),
            ("a", Some("2")),
            ("b", None),
            ("c", Some("1")),
        ] {
            client.produce(topic, 0, keyed(key, value));
        }
    }
    for (topic, _, expected) in &cases {
        wait_until("it is compacted", || {
            surviving(&mut client, topic) == *expected
        });
    }
    let mut client = broker.restart(Broker::kill);
    for (topic, _, expected) in &cases {
        assert_eq!(
            (
                surviving(&mut client, topic),
                start_offset(&mut client, topic)
            ),
            (expected.clone(), 0)
        );
    }
}

#[test]
fn the_longest_lag_compacts_even_the_active_segment_and_a_reader_still_reaches_the_end() {
    let broker = Broker::running(&EAGER);
    let mut client = broker.connect();
    let settings = [
        "cleanup.policy=compact",
        "max.compaction.lag.ms=1",
        "min.cleanable.dirty.ratio=1",
        "delete.retention.ms=0",
    ];
    client.create("t", 1, &settings);
    for value in [Some("1"), Some("2"), None] {
        client.produce("t", 0, keyed("a", value));
    }
    wait_until("only the last record is left", || {
        surviving(&mut client, "t") == [2]
    });
}

#[test]
fn a_damaged_partition_goes_offline_alone_and_loses_nothing_once_it_is_restored() {
    let (mut broker, mut client) = Broker::with_topic(2);
    for index in [0, 1] {
        client.produce("t", index, batch(&["first"]));
    }
    let mut client = broker.restart(Broker::stop);
    client.produce("t", 0, batch(&["only in the commit log"]));
    broker.kill();
    let path = broker.data().join("t-0/00000000000000000000.log");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 1]).unwrap();

    broker.start();
    let mut client = broker.connect();
    assert_mentions(
        &broker.log(),
        &[
            "partition t-0 is offline",
            "00000000000000000000.log is damaged at byte 0",
        ],
    );
    assert_eq!(
        client.fetch(&requests::fetch("t", &[(0, 0)])).error_code,
        KafkaStorageError.code()
    );
    assert_eq!(client.produce("t", 1, batch(&["second"])), 1);
    broker.stop();
    fs::write(&path, whole).unwrap();
    broker.start();
    assert_eq!(
        broker.connect().values("t", 0),
        ["first", "only in the commit log"]
    );
}

#[test]
fn relaxed_flushing_survives_a_kill() {
    let mut broker = Broker::running(&["log.flush.interval.messages=1000"]);
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    for value in ["a", "b"] {
        client.produce("t", 0, batch(&[value]));
    }
    assert_eq!(broker.restart(Broker::kill).values("t", 0), ["a", "b"]);
}

#[test]
fn new_partitions_go_to_the_emptiest_directory() {
    let mut broker = Broker::new(&[]);
    let directories = [broker.data(), broker.root().join("second")];
    broker.set(&format!(
        "log.dirs={},{}",
        directories[0].display(),
        directories[1].display()
    ));
    broker.start();
    for topic in ["a", "b", "c", "d"] {
        broker.connect().create(topic, 1, &[]);
    }
    broker.stop();
    let count = |directory| {
        fs::read_dir(directory)
            .unwrap()
            .filter(|e| e.as_ref().unwrap().path().join("replica").exists())
            .count()
    };
    assert_eq!(directories.map(count), [2, 2]);
}

#[test]
fn a_stranger_with_a_new_partitions_name_is_moved_aside() {
    let broker = Broker::running(&[]);
    fs::create_dir(broker.data().join("t-0")).unwrap();
    fs::write(broker.data().join("t-0/notes"), "mine").unwrap();
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    assert_eq!(client.produce("t", 0, batch(&["x"])), 0);
    let aside = broker
        .files("")
        .into_iter()
        .find(|name| name.ends_with("-stray"))
        .unwrap();
    assert_eq!(broker.files(&aside), ["notes"]);
}

#[test]
fn retention_spares_a_linked_backup_and_passes_segments_that_are_missing_or_damaged() {
    let mut broker = Broker::running(&[]);
    let mut client = broker.connect();
    client.create("t", 1, &[TINY_SEGMENTS, "retention.ms=1"]);
    for _ in 0..4 {
        client.produce("t", 0, batch(&["x"]));
    }
    broker.stop();
    let folder = broker.data().join("t-0");
    let segment = |base: i64| folder.join(format!("{base:020}.log"));
    let backup = broker.root().join("backup");
    // Large enough to be shrunk in steps, and so also damaged.
    fs::File::options()
        .write(true)
        .open(segment(0))
        .unwrap()
        .set_len(40 << 20)
        .unwrap();
    fs::hard_link(segment(0), &backup).unwrap();
    broker.set("log.retention.check.interval.ms=300");
    broker.start();
    drop(fs::remove_file(segment(1)));
    wait_until("all is purged", || {
        broker.segments("t-0") == [4]
            && broker
                .files("t-0")
                .iter()
                .all(|name| !name.ends_with("removed"))
    });
    assert_eq!(fs::metadata(backup).unwrap().len(), 40 << 20);
    broker.stop();
}

#[test]
fn a_restored_folder_of_a_deleted_topic_is_not_erased() {
    let (mut broker, mut client) = Broker::with_topic(1);
    client.produce("t", 0, batch(&["x"]));
    let mut client = broker.restart(Broker::stop);
    let (home, backup) = (broker.data().join("t-0"), broker.root().join("backup"));
    fs::create_dir(&backup).unwrap();
    for name in broker.files("t-0") {
        fs::copy(home.join(&name), backup.join(&name)).unwrap();
    }
    assert_eq!(client.delete("t"), OK);
    broker.stop();
    fs::rename(&backup, &home).unwrap();
    assert_mentions(&broker.refusal(), &["t-0", "remove its replica file"]);
    fs::remove_file(home.join("replica")).unwrap();
    broker.start();
    assert_eq!(broker.connect().values("t", 0), ["x"]);
}
