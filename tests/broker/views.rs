//! What a reader gets from a view.

use std::collections::HashMap;

use bytes::Bytes;
use kafka_protocol::ResponseError::OffsetOutOfRange;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::records::{Compression, Record};

use crate::cleanup::delete_records;
use crate::lookup::wait_until_indexed;
use crate::support::batches::{self, custom};
use crate::support::cluster::Cluster;
use crate::support::commands::{ask, objects};
use crate::support::configs::{SET, alter, altered};
use crate::support::http::WITH_HTTP;
use crate::support::producer::{NEW, Producer};
use crate::support::requests::{self, EARLIEST, LATEST, MAX_TIMESTAMP, text};
use crate::support::{Broker, Client, KIB, MIB, OK, wait_until};

const READ_COMMITTED: i8 = 1;

pub fn create_view(client: &mut Client, name: &str, source: &str, filter: &str) {
    let mut request = requests::create(name, -1, &[&format!("view.source={source}"), filter]);
    request.topics[0].replication_factor = -1;
    let created = client.try_create(&request);
    assert_eq!(created.error_code, OK, "{:?}", created.error_message);
}

fn tag_by_value(record: &mut Record) {
    let tag = record.value.as_ref().map(|value| value.slice(..1));
    record.headers.insert(text("tag"), tag);
}

/// Each record's tag is the first letter of its value.
fn tagged(values: &[&str]) -> Bytes {
    custom(values, Compression::None, tag_by_value)
}

/// A topic `t` of one partition, and its view `v` of the tag `a`.
fn with_view(broker_settings: &[&str], topic_settings: &[&str]) -> (Broker, Client) {
    let broker = Broker::running(broker_settings);
    let mut client = broker.connect();
    client.create("t", 1, topic_settings);
    create_view(&mut client, "v", "t", "view.tags=a");
    (broker, client)
}

/// As a client does it: it moves on only past a record, and stops where it is told the end is.
fn read(client: &mut Client, view: &str, mut offset: i64, level: i8, bytes: usize) -> Vec<Record> {
    let mut records = Vec::new();
    wait_until("the reader is at the end", || {
        loop {
            let request = requests::fetch(view, &[(0, offset)]).with_isolation_level(level);
            let answer = client.fetch(&request.with_max_bytes(bytes as i32));
            let got = batches::records(&answer);
            assert_eq!(answer.error_code, OK);
            assert!(got.len() <= 1 || answer.records.unwrap().len() <= bytes);
            let Some(last) = got.last() else {
                return answer.high_watermark == offset;
            };
            offset = last.offset + 1;
            assert!(offset <= answer.high_watermark);
            records.extend(got);
        }
    });
    records
}

fn offsets(client: &mut Client, view: &str, from: i64) -> Vec<i64> {
    let records = read(client, view, from, 0, MIB);
    records.iter().map(|record| record.offset).collect()
}

fn list(client: &mut Client, view: &str, timestamp: i64, level: i8) -> i64 {
    let request = requests::list_offsets(view, 0, timestamp).with_isolation_level(level);
    let answer = client.call(10, &request).topics[0].partitions.remove(0);
    assert_eq!(answer.error_code, OK);
    answer.offset
}

/// A record of the source.
#[derive(Clone, Debug, PartialEq)]
struct Written {
    offset: i64,
    timestamp: i64,
    value: String,
}

fn write_randomly(client: &mut Client, rng: &mut fastrand::Rng, written: &mut Vec<Written>) {
    use Compression::*;
    let tags = rng.choice(["x", "x", "x", "xxxxab", "a"]).unwrap();
    let mut value = |_| {
        format!(
            "{}{}",
            char::from(rng.choice(tags.bytes()).unwrap()),
            ".".repeat(rng.usize(..200))
        )
    };
    let values = Vec::from_iter((0..12).map(&mut value));
    let times = Vec::from_iter((0..12).map(|_| written.len() as i64 + rng.i64(0..300)));
    let codec = rng.choice([None, Gzip, Snappy, Lz4, Zstd]).unwrap();
    let batch = custom(
        &Vec::from_iter(values.iter().map(String::as_str)),
        codec,
        |record| {
            tag_by_value(record);
            record.timestamp = times[record.offset as usize];
        },
    );
    let records = (client.produce("t", 0, batch)..).zip(times).zip(values);
    written.extend(records.map(|((offset, timestamp), value)| Written {
        offset,
        timestamp,
        value,
    }));
}

#[test]
fn a_view_has_what_a_plain_filter_gives_with_and_without_the_index() {
    let seed = std::env::var("CORELANE_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("CORELANE_SEED={seed}");
    let (rng, mut written) = (&mut fastrand::Rng::with_seed(seed), Vec::new());
    let settings = [
        "internal.segment.bytes=20000",
        "retention.ms=-1",
        "segment.ms=999999999999999",
    ];
    let (mut broker, mut client) = with_view(&[], &settings);
    create_view(
        &mut client,
        "sql",
        "t",
        "view.filter=TAGS NOT IN ('x', 'a')",
    );
    for round in 0..6 {
        (0..25).for_each(|_| write_randomly(&mut client, rng, &mut written));
        if round % 2 == 1 {
            client = broker.restart([Broker::kill, Broker::stop][round / 2 % 2]);
        }
        for (view, tag) in [("v", 'a'), ("sql", 'b')] {
            let matches = Vec::from_iter(written.iter().filter(|it| it.value.starts_with(tag)));
            let from = rng.i64(0..=written.len() as i64);
            let bytes = rng.choice([0, 2 * KIB, MIB]).unwrap();
            let got = read(&mut client, view, from, 0, bytes)
                .into_iter()
                .map(|it| Written {
                    offset: it.offset,
                    timestamp: it.timestamp,
                    value: batches::value(&it),
                });
            let expected = matches.iter().filter(|it| it.offset >= from);
            assert_eq!(
                Vec::from_iter(got),
                Vec::from_iter(expected.map(|&it| it.clone()))
            );

            let first_since = |time| {
                matches
                    .iter()
                    .find(|it| it.timestamp >= time)
                    .map(|it| it.offset)
            };
            let latest = matches.iter().map(|it| it.timestamp).max().unwrap_or(0);
            let (end, time) = (
                matches.last().map_or(0, |it| it.offset + 1),
                rng.i64(0..=latest),
            );
            let asked = [MAX_TIMESTAMP, LATEST, EARLIEST, time, latest + 1];
            let expected = [
                first_since(latest),
                Some(end),
                Some(0),
                first_since(time),
                None,
            ];
            assert_eq!(
                asked.map(|it| list(&mut client, view, it, 0)),
                expected.map(|it| it.unwrap_or(-1))
            );
        }
    }
}

#[test]
fn a_view_turns_the_index_on_and_a_tag_with_the_same_hash_stays_out() {
    let mut seen = HashMap::new();
    let collision = (0_u64..).find_map(|number| {
        let tag = format!("tag {:x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let hash = twox_hash::XxHash32::oneshot(0, tag.as_bytes());
        Some([seen.insert(hash, tag.clone())?, tag])
    });
    let tags = collision.unwrap();
    let mut broker = Broker::running(&[WITH_HTTP]);
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    create_view(&mut client, "v", "t", &format!("view.tags={}", tags[1]));
    for tag in &tags {
        let batch = custom(&[tag], Compression::None, |record| {
            record.headers.insert(text("tag"), record.value.clone());
        });
        client.produce("t", 0, batch);
    }
    let has_index =
        |broker: &Broker| (broker.files("t-0").iter()).any(|it| it.ends_with(".tagindex"));
    wait_until_indexed(&broker);
    client = broker.restart(Broker::stop);
    assert!(has_index(&broker));
    assert_eq!(offsets(&mut client, "v", 0), [1]);
    assert_eq!(client.delete("v"), OK);
    wait_until("the index is removed", || !has_index(&broker));
}

#[test]
fn a_committed_reader_sees_neither_aborted_nor_open_records_nor_markers() {
    let (mut broker, mut client) = Broker::with_topic(1);
    create_view(&mut client, "v", "t", "view.tags=*");
    let [mut one, mut other] = ["one", "other"].map(|id| Producer::init(&mut client, id, NEW));
    one.write(&mut client, &[0], "aborted");
    other.write(&mut client, &[0], "committed");
    one.abort(&mut client);
    other.commit(&mut client);
    one.write(&mut client, &[0], "again");
    one.commit(&mut client);
    other.write(&mut client, &[0], "last aborted");
    other.abort(&mut client);
    other.settle(&mut client);
    one.write(&mut client, &[0], "open");
    for _ in 0..2 {
        let expected = [
            &["aborted", "committed", "again", "last aborted", "open"][..],
            &["committed", "again"],
        ];
        for (level, expected) in (0..).zip(expected) {
            let records = read(&mut client, "v", 0, level, MIB);
            assert_eq!(Vec::from_iter(records.iter().map(batches::value)), expected);
            assert!(
                records
                    .iter()
                    .all(|it| it.producer_id == -1 && !it.transactional)
            );
            assert_eq!(
                list(&mut client, "v", LATEST, level),
                records.last().unwrap().offset + 1
            );
        }
        client = broker.restart(Broker::kill);
    }
    let (mut reader, end) = (
        broker.connect(),
        list(&mut client, "v", LATEST, READ_COMMITTED),
    );
    let poll = requests::long_poll("v", &[(0, end)]).with_isolation_level(READ_COMMITTED);
    let sent = reader.send(12, &poll);
    reader.expect_silence();
    wait_until("the coordinator is back", || {
        one.try_end(&mut client, true) == OK
    });
    let answer = &reader.receive(sent).responses[0].partitions[0];
    assert_eq!(batches::value(&batches::records(answer)[0]), "open");
}

#[test]
fn a_long_poll_waits_for_a_match_and_no_longer_than_it_asks() {
    let (broker, mut client) = with_view(&[], &[]);
    let mut reader = broker.connect();
    let sent = reader.send(12, &requests::long_poll("v", &[(0, 0)]));
    client.produce("t", 0, tagged(&["x", "x"]));
    reader.expect_silence();
    client.produce("t", 0, tagged(&["x", "a", "x"]));
    let answer = &reader.receive(sent).responses[0].partitions[0];
    assert_eq!(
        (batches::offsets(answer), answer.high_watermark),
        (vec![3], 4)
    );

    std::thread::scope(|scope| {
        let poll = requests::long_poll("v", &[(0, 4)]).with_max_wait_ms(50);
        let waiting = scope.spawn(move || reader.fetch(&poll));
        wait_until("the wait is over", || {
            client.produce("t", 0, tagged(&["x"]));
            waiting.is_finished()
        });
        assert_eq!(waiting.join().unwrap().high_watermark, 4);
    });
}

#[test]
fn a_reader_gets_past_a_long_stretch_with_a_costly_filter_while_others_are_served() {
    let (broker, mut client) = with_view(&["num.shards=1"], &[]);
    let others = String::from_iter((0..600).map(|number| format!("'{number}', ")));
    create_view(
        &mut client,
        "costly",
        "t",
        &format!("view.filter=tag IN ({others}'a') OR b = 1"),
    );
    let stretch = custom(&["x"; 5000], Compression::Zstd, tag_by_value);
    let inflating = custom(
        &[&"x".repeat(3 * MIB), "a"],
        Compression::Zstd,
        tag_by_value,
    );
    for _ in 0..8 {
        client.produce("t", 0, stretch.clone());
    }
    client.produce("t", 0, inflating);
    let mut reader = broker.connect();
    let sent = reader.send(12, &requests::long_poll("costly", &[(0, 0)]));
    client.produce("t", 0, stretch);
    let answer = &reader.receive(sent).responses[0].partitions[0];
    assert_eq!(batches::offsets(answer), [40_001]);
    assert_eq!(offsets(&mut client, "costly", 0), [40_001]);
    assert_eq!(client.end_offset("costly", 0), 40_002);
}

#[test]
fn matches_that_took_long_to_find_do_not_wait_for_more() {
    let (_broker, mut client) = with_view(&[], &[]);
    for _ in 0..3 {
        client.produce("t", 0, tagged(&[&"x".repeat(MIB / 2), "a"]));
    }
    let answer = client.fetch(&requests::long_poll("v", &[(0, 0)]).with_min_bytes(MIB as i32));
    assert_eq!(batches::offsets(&answer)[0], 1);
}

#[test]
fn a_partition_without_matches_does_not_starve_a_large_record_in_another() {
    let (_broker, mut client) = Broker::with_topic(8);
    create_view(&mut client, "v", "t", "view.tags=a");
    for index in 0..8 {
        let value = ["x", "a"][usize::from(index >= 6)].repeat(10 * KIB);
        client.produce("t", index, tagged(&[&value]));
    }
    let request = requests::fetch("v", &Vec::from_iter((0..8).map(|index| (index, 0))));
    let answers = client
        .call(12, &request.with_max_bytes(1))
        .responses
        .remove(0);
    let count = |answer: &PartitionData| batches::records(answer).len();
    assert_eq!(answers.partitions.iter().map(count).sum::<usize>(), 1);
}

#[test]
fn retention_passing_a_reader_neither_resets_it_nor_leaves_it_lagging() {
    let (mut broker, mut client) = with_view(&[], &[]);
    client.produce("t", 0, tagged(&["a", "x", "x", "x", "x"]));
    assert_eq!(delete_records(&mut client, 2, "t", 4), (OK, 4));
    client = broker.restart(Broker::stop);
    assert_eq!(
        [EARLIEST, LATEST].map(|it| list(&mut client, "v", it, 0)),
        [4, 4]
    );
    for from in [1, 0] {
        assert_eq!(read(&mut client, "v", from, READ_COMMITTED, MIB), []);
    }
    assert_eq!(
        [EARLIEST, LATEST].map(|it| list(&mut client, "v", it, 0)),
        [1, 1]
    );
    client.produce("t", 0, tagged(&["a", "x"]));
    assert_eq!(offsets(&mut client, "v", 1), [5]);
    assert_eq!(
        [EARLIEST, LATEST].map(|it| list(&mut client, "v", it, 0)),
        [4, 6]
    );
    let codes = [-1, 7, 8].map(|at| client.fetch(&requests::fetch("v", &[(0, at)])).error_code);
    assert_eq!(
        codes,
        [OffsetOutOfRange.code(), OK, OffsetOutOfRange.code()]
    );
}

#[test]
fn the_end_goes_back_when_compaction_takes_the_last_match() {
    let settings = [
        "cleanup.policy=compact",
        "internal.segment.bytes=100",
        "min.cleanable.dirty.ratio=0",
    ];
    let (_broker, mut client) = with_view(&["log.cleaner.backoff.ms=20"], &settings);
    let mut write = |key: &'static str, value| {
        let batch = custom(&[value], Compression::None, |record| {
            tag_by_value(record);
            record.key = Some(key.into());
        });
        client.produce("t", 0, batch);
        client.end_offset("v", 0)
    };
    assert_eq!([write("1", "a"), write("2", "a")], [1, 2]);
    write("2", "x");
    write("3", "x");
    wait_until("it is compacted", || client.end_offset("v", 0) == 1);
    assert_eq!(offsets(&mut client, "v", 0), [0]);
}

#[test]
fn a_changed_filter_applies_to_old_records() {
    let (broker, mut client) = with_view(&[], &[]);
    client.produce("t", 0, tagged(&["a", "b", "c"]));
    assert_eq!(offsets(&mut client, "v", 0), [0]);
    assert_eq!(
        altered(&mut client, &alter("v", &[("view.tags", SET, "b")])),
        OK
    );
    assert_eq!(offsets(&mut client, "v", 0), [1]);
    assert_eq!(ask(&broker, "consume v --exit"), "b\n");
    assert_eq!(ask(&broker, "find v --since 1970-01-01T00:00Z"), "b\n");
}

#[test]
fn a_view_follows_its_source_through_a_failover_and_is_never_moved() {
    let mut cluster = Cluster::with_topic(1, &[]);
    let leader = cluster.wait_in_sync("t", 0, &[1, 2, 3]);
    let mut client = cluster.node(leader).connect();
    create_view(&mut client, "v", "t", "view.tags=a");
    client.produce("t", 0, tagged(&["x", "a", "x"]));
    assert_eq!(offsets(&mut client, "v", 0), [1]);
    cluster.node(leader).kill();
    cluster.produce("t", 0, "untagged");
    let successor = cluster.leader("t", 0);
    let mut client = cluster.node(successor).connect();
    assert_eq!(
        client.describe("v").partitions,
        client.describe("t").partitions
    );
    assert_eq!(offsets(&mut client, "v", 0), [1]);
    let status = objects(&ask(cluster.node(successor), "cluster status --json")).remove(0);
    assert!(!status.to_string().contains("\"v\""), "{status}");
    assert!(!cluster.node(successor).data().join("v-0").exists());
}
