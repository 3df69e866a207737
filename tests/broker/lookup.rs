//! `corelane find`, and the indexes of keys and tags as an operator sees them.

use std::io::Read;
use std::path::PathBuf;

use bytes::Bytes;
use kafka_protocol::records::Compression;

use crate::support::batches::custom;
use crate::support::cluster::{Cluster, others};
use crate::support::commands::{ask, complaint, objects, run, spawn};
use crate::support::files::{self, change, offset_file};
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::producer::{NEW, Producer};
use crate::support::requests::text;
use crate::support::{Broker, assert_mentions, wait_until};

/// Ten records with the keys `k0` to `k6` and timestamps that are out of order.
fn keyed(number: i64) -> Bytes {
    let compression = [Compression::None, Compression::Gzip][number as usize % 2];
    custom(&["value"; 10], compression, |record| {
        let serial = number * 10 + record.offset;
        record.key = Some(format!("k{}", serial % 7).into());
        record.timestamp = 1000 + serial * 37 % 101;
        record.headers.insert(text("tag"), Some("paid".into()));
    })
}

fn index_file(broker: &Broker, extension: &str) -> PathBuf {
    offset_file(&broker.data().join("t-0"), 0, extension)
}

pub fn wait_until_indexed(broker: &Broker) {
    wait_until("the indexes have caught up", || {
        let page = scrape(broker);
        sum(&page, "key_index_lag", "") + sum(&page, "tag_index_lag", "") == 0.0
    });
}

/// Each search gives what a filter over `consume` does.
#[track_caller]
fn check_searches(broker: &Broker) {
    let mut all = objects(&ask(broker, "consume t --exit --json"));
    all.sort_by_key(|record| (record["partition"].as_i64(), record["offset"].as_i64()));
    for (options, key, times) in [
        ("", None, 0..=i64::MAX),
        (" --key k3", Some("k3"), 0..=i64::MAX),
        (" --since time:1090", None, 1090..=i64::MAX),
        (
            " --key k1 --since time:1020 --until time:1060",
            Some("k1"),
            1020..=1060,
        ),
        (" --until time:1000", None, 0..=1000),
    ] {
        let mut expected = all.clone();
        expected.retain(|record| {
            key.is_none_or(|key| record["key"] == key)
                && times.contains(&record["timestamp"].as_i64().unwrap())
        });
        assert!(!expected.is_empty(), "{options}");
        assert_eq!(
            objects(&ask(broker, &format!("find t --json{options}"))),
            expected
        );
    }
    assert_eq!(ask(broker, "find t --key k"), "");
}

#[test]
fn the_answer_is_the_same_with_a_missing_whole_stale_or_damaged_index() {
    let mut broker = Broker::running(&[WITH_HTTP]);
    ask(&broker, "topic create t --partitions 3");
    let fill = |broker: &Broker, numbers: std::ops::Range<i64>| {
        let mut client = broker.connect();
        for number in numbers {
            client.produce("t", number as i32 % 3, keyed(number));
        }
    };
    fill(&broker, 0..20);
    check_searches(&broker);
    ask(
        &broker,
        "topic alter t --config index.keys=true --config index.tags=true",
    );
    wait_until_indexed(&broker);
    check_searches(&broker);

    broker.restart(Broker::stop);
    fill(&broker, 20..30);
    broker.restart(Broker::kill);
    check_searches(&broker);
    wait_until_indexed(&broker);
    broker.stop();
    let (keys, tags) = (
        index_file(&broker, "keyindex"),
        index_file(&broker, "tagindex"),
    );
    files::run(&["verify"], &broker.data(), 0);
    assert_mentions(
        &files::run(&["dump"], &tags, 0),
        &["run offsets=0..69 position=0 entries=1"],
    );

    change(&keys, |bytes| bytes[50] ^= 1);
    assert_mentions(&files::run(&["dump"], &keys, 3), &["damage position=0"]);
    assert_mentions(
        &files::run(&["verify"], &broker.data(), 0),
        &["keyindex", "no record is affected"],
    );
    let damaged = std::fs::read(&keys).unwrap();
    broker.start();
    check_searches(&broker);
    wait_until_indexed(&broker);
    broker.stop();
    assert_ne!(std::fs::read(&keys).unwrap(), damaged);
    files::run(&["verify"], &broker.data(), 0);

    broker.start();
    ask(&broker, "topic alter t --config index.keys=false");
    wait_until("the index is gone", || !keys.exists());
    assert!(tags.exists());
}

#[test]
fn verify_notices_the_index_of_other_records_and_a_repair_removes_it() {
    let mut broker = Broker::running(&[WITH_HTTP]);
    for (topic, line) in [("t", &b"a=1\n"[..]), ("u", b"b=1\n")] {
        ask(
            &broker,
            &format!("topic create {topic} --partitions 1 --config index.keys=true"),
        );
        let command = format!("produce {topic} --key-separator =");
        assert!(run(&broker, &command, line).status.success());
    }
    wait_until_indexed(&broker);
    broker.stop();
    let other = offset_file(&broker.data().join("u-0"), 0, "keyindex");
    std::fs::copy(other, index_file(&broker, "keyindex")).unwrap();
    let report = files::run(&["verify"], &broker.data(), 3);
    assert_mentions(&report, &["lacks the record at offset 0"]);
    files::run(&["verify", "--repair", "--yes"], &broker.data(), 0);
    broker.start();
    assert_eq!(ask(&broker, "find t --key a"), "1\n");
}

#[test]
fn a_search_sees_what_a_read_committed_consumer_sees() {
    let (broker, mut client) = Broker::with_topic(1);
    let mut producer = Producer::init(&mut client, "p", NEW);
    producer.write(&mut client, &[0], "aborted");
    producer.abort(&mut client);
    producer.write(&mut client, &[0], "committed");
    producer.commit(&mut client);
    producer.write(&mut client, &[0], "open");
    client.produce("t", 0, keyed(0));
    assert_eq!(ask(&broker, "find t"), "committed\n");
    assert_eq!(ask(&broker, "find t --key k6"), "");
    producer.abort(&mut client);
    producer.settle(&mut client);
    assert_eq!(ask(&broker, "find t --key k6"), "value\n");
}

#[test]
fn a_search_that_cannot_work_says_why() {
    let (broker, _client) = Broker::with_topic(1);
    let refusal = |line| complaint(run(&broker, line, b""));
    assert_mentions(&refusal("find u --key k"), &["topic u"]);
    assert_mentions(
        &refusal("find t --since now --until 2001-01-01"),
        &["later than"],
    );
}

#[test]
fn a_time_that_could_be_misread_is_refused() {
    for (time, cause) in [
        ("1896076800", "add 000 to epoch seconds"),
        ("2026-11-01 01:30", "occurs twice"),
        ("20260308023000", "does not exist"),
    ] {
        let mut command = crate::support::corelane();
        command.env("TZ", "EST5EDT,M3.2.0,M11.1.0");
        // The second time ends the command even if the first is accepted.
        let output = command
            .args(["find", "t", "--since", time, "--until=never"])
            .output()
            .unwrap();
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &[cause]);
    }
}

#[test]
fn a_search_covers_all_brokers_and_outlasts_a_leader() {
    let mut cluster = Cluster::with_topic(3, &["index.keys=true"]);
    // More than one answer holds, and the command waits with the first until that has been read.
    let value = "x".repeat(900_000);
    let large = custom(&[&value], Compression::None, |it| it.key = Some("k".into()));
    for index in 0..3 {
        let leader = cluster.leader("t", index);
        let mut client = cluster.node(leader).connect();
        for _ in 0..if index == 0 { 7 } else { 1 } {
            client.produce("t", index, large.clone());
            client.produce("t", index, keyed(0));
        }
    }
    let leader = cluster.leader("t", 0);
    let mut search = spawn(cluster.node(others(leader)[0]), "find t --key k --json");
    let (mut output, mut printed) = (search.stdout.take().unwrap(), vec![0]);
    output.read_exact(&mut printed).unwrap();
    cluster.node(leader).kill();
    output.read_to_end(&mut printed).unwrap();
    assert!(search.wait().unwrap().success());
    let found = objects(str::from_utf8(&printed).unwrap());
    let place =
        |it: &serde_json::Value| [&it["partition"], &it["offset"]].map(|n| n.as_i64().unwrap());
    let expected = (0..7)
        .map(|number| [0, 11 * number])
        .chain([[1, 0], [2, 0]]);
    assert_eq!(
        Vec::from_iter(found.iter().map(place)),
        Vec::from_iter(expected)
    );
}
