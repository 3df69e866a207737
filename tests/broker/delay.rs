//! Delay topics: what arrives and when, what is refused, and what crashes and retention leave.

use bytes::Bytes;
use kafka_protocol::ResponseError::{
    InvalidConfig, InvalidRecord, InvalidRequest, PolicyViolation,
};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{DeleteRecordsRequest, WriteTxnMarkersRequest};
use kafka_protocol::records::{Compression, Record};

use crate::support::cluster::Cluster;
use crate::support::commands::ask;
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::requests::{self, EARLIEST, text};
use crate::support::{Broker, Client, OK, assert_mentions, batches, files, now_ms, wait_until};

const FOR_JOBS: &str = "delay.target=jobs";
const A_DAY_MS: i64 = 86_400_000;

fn with_headers(value: &str, headers: &[(&str, &str)], change: impl Fn(&mut Record)) -> Bytes {
    batches::custom(&[value], Compression::None, |record| {
        for &(name, value) in headers {
            (record.headers).insert(text(name), Some(value.to_owned().into()));
        }
        change(record);
    })
}

pub fn after(value: &str, ms: i64) -> Bytes {
    with_headers(value, &[("deliver-after", &ms.to_string())], |_| {})
}

/// A hundred large records, due at scattered times within `span_ms`, and the ids that open them.
fn scattered(first_id: i64, span_ms: i64) -> (Bytes, Vec<i64>) {
    let (ids, now) = (Vec::from_iter(first_id..first_id + 100), now_ms());
    let values = Vec::from_iter(ids.iter().map(|id| format!("{id:<2000}")));
    let values = Vec::from_iter(values.iter().map(String::as_str));
    let batch = batches::custom(&values, Compression::Gzip, |record| {
        let at = now + (first_id + record.offset) * 7919 % span_ms;
        (record.headers).insert(text("deliver-at"), Some(at.to_string().into()));
        record.key = Some(record.offset.to_string().into());
    });
    (batch, ids)
}

fn read(client: &mut Client, topic: &str, index: i32) -> Vec<Record> {
    let (mut offset, mut all) = (
        client.list_offset(topic, index, EARLIEST).offset,
        Vec::new(),
    );
    loop {
        let answer = client.fetch(&requests::fetch(topic, &[(index, offset)]));
        if answer.error_code != OK {
            return all;
        }
        all.extend(batches::records(&answer));
        match all.last() {
            Some(last) if last.offset >= offset => offset = last.offset + 1,
            _ => return all,
        }
    }
}

/// Also checks that none is early.
fn ids(records: Vec<Record>) -> Vec<i64> {
    let id = |record: &Record| {
        let at = record.headers[&text("deliver-at")].as_deref().unwrap();
        assert!(record.timestamp >= str::from_utf8(at).unwrap().parse().unwrap());
        batches::value(record).trim().parse().unwrap()
    };
    let mut ids = Vec::from_iter(records.iter().map(id));
    ids.sort();
    ids
}

#[test]
fn records_arrive_whole_in_the_order_of_their_times_and_in_their_keys_partition() {
    let broker = Broker::running(&["log.cleanup.policy=compact"]);
    let client = &mut broker.connect();
    client.create("jobs", 10, &[]);
    client.create("t", 1, &[FOR_JOBS]);
    client.create("chained", 1, &["delay.target=t"]);
    let keyed = |record: &mut Record| record.key = Some("abc".into());
    let day = A_DAY_MS.to_string();
    for (value, name, number) in [
        ("past", "deliver-at", "5"),
        ("far", "deliver-after", &day),
        ("soon", "deliver-after", "200"),
        ("level", "delay-level", "1"),
    ] {
        client.produce(
            "t",
            0,
            with_headers(value, &[(name, number), ("a", "b")], keyed),
        );
    }
    // Java's partitioner gives this key partition 7 of 10.
    wait_until("three have arrived", || client.end_offset("jobs", 7) == 3);
    assert_eq!(client.values("jobs", 7), ["past", "soon", "level"]);
    let mut sent = read(client, "t", 0).into_iter();
    let sent = sent.rfind(|record| !record.control).unwrap();
    let arrived = read(client, "jobs", 7).remove(2);
    assert_eq!((&arrived.key, &arrived.headers), (&sent.key, &sent.headers));
    assert!(arrived.timestamp >= sent.timestamp + 1000);

    let batch = with_headers("twice", &[("deliver-after", "100")], keyed);
    let appended_at = client.try_produce("chained", 0, batch).log_append_time_ms;
    wait_until("it has passed both", || client.end_offset("jobs", 7) == 4);
    assert!(read(client, "jobs", 7)[3].timestamp >= appended_at + 200);
}

#[test]
fn what_would_break_the_promise_is_refused() {
    let broker = Broker::running(&[]);
    let client = &mut broker.connect();
    client.create(
        "jobs",
        1,
        &["cleanup.policy=compact", "max.message.bytes=500"],
    );
    client.create("between", 1, &[FOR_JOBS]);
    client.create("t", 1, &["delay.target=between"]);
    let keyed = |value: &str, headers: &[(&str, &str)]| {
        with_headers(value, headers, |record| record.key = Some("k".into()))
    };
    let (level, too_far) = (("delay-level", "1"), (367 * A_DAY_MS).to_string());
    for (batch, cause) in [
        (keyed("", &[]), "needs one of the headers"),
        (keyed("", &[("deliver-at", "noon")]), "deliver-at must be"),
        (
            keyed("", &[("deliver-after", "-1")]),
            "deliver-after must be",
        ),
        (keyed("", &[("deliver-after", "")]), "deliver-after must be"),
        (keyed("", &[("delay-level", "0")]), "from 1 to 18"),
        (keyed("", &[("delay-level", "19")]), "from 1 to 18"),
        (keyed("", &[level, ("deliver-at", "1")]), "both the headers"),
        (
            keyed("", &[("deliver-after", &too_far)]),
            "more than a year",
        ),
        (
            keyed("", &[("deliver-at", &"9".repeat(30))]),
            "more than a year",
        ),
        (keyed(&"x".repeat(500), &[level]), "takes 500"),
        (after("", 1), "no key"),
    ] {
        let answer = client.try_produce("t", 0, batch);
        assert_eq!(answer.error_code, InvalidRecord.code(), "{cause}");
        assert_mentions(&answer.error_message.unwrap(), &["record 0", cause]);
        assert_eq!(answer.record_errors.len(), 1);
    }
    for (topic, id, is_transactional, cause) in [
        ("t", 7, true, "transaction"),
        (
            "jobs",
            0x7d << 56,
            false,
            "producer ids of delayed delivery",
        ),
    ] {
        let batch = with_headers("", &[level], |record| {
            (record.producer_id, record.producer_epoch, record.sequence) = (id, 0, 0);
            (record.transactional, record.key) = (is_transactional, Some("k".into()));
        });
        let answer = client.try_produce(topic, 0, batch);
        assert_eq!(answer.error_code, InvalidRecord.code());
        assert_mentions(&answer.error_message.unwrap(), &[cause]);
    }
    assert_eq!(client.end_offset("t", 0), 0);

    let topic = WritableTxnMarkerTopic::default()
        .with_name(requests::name("jobs"))
        .with_partition_indexes(vec![0]);
    let marker = WritableTxnMarker::default()
        .with_producer_id((0x7d_i64 << 56).into())
        .with_topics(vec![topic]);
    let answer = client.call(
        1,
        &WriteTxnMarkersRequest::default().with_markers(vec![marker]),
    );
    assert_eq!(
        answer.markers[0].topics[0].partitions[0].error_code,
        InvalidRequest.code()
    );
    assert_eq!(client.end_offset("jobs", 0), 0);

    let topic = DeleteRecordsTopic::default()
        .with_name(requests::name("t"))
        .with_partitions(vec![DeleteRecordsPartition::default()]);
    let answer = client.call(2, &DeleteRecordsRequest::default().with_topics(vec![topic]));
    assert_eq!(
        answer.topics[0].partitions[0].error_code,
        PolicyViolation.code()
    );
    for setting in [
        "cleanup.policy=compact",
        "flush.ms=100",
        "message.timestamp.type=CreateTime",
    ] {
        let answer = client.try_create(&requests::create("u", 1, &[FOR_JOBS, setting]));
        assert_eq!(answer.error_code, InvalidConfig.code());
        assert_mentions(&answer.error_message.unwrap(), &["a delay topic cannot"]);
    }
}

#[test]
fn retention_takes_delivered_records_and_leaves_a_far_off_one() {
    let mut broker = Broker::running(&["log.retention.check.interval.ms=20"]);
    let client = &mut broker.connect();
    client.create("jobs", 1, &[]);
    client.create("t", 1, &[FOR_JOBS, "retention.ms=1"]);
    client.produce("t", 0, after("far", A_DAY_MS));
    client.produce("t", 0, scattered(0, 300).0);
    wait_until("all have arrived", || client.end_offset("jobs", 0) == 100);
    wait_until("only one is left", || {
        let left = read(client, "t", 0).into_iter().filter(|it| !it.control);
        Vec::from_iter(left.map(|record| batches::value(&record))) == ["far"]
    });
    broker.stop();
    files::run(&["verify"], &broker.data(), 0);
}

#[test]
fn a_batch_that_inflates_far_is_scheduled_indexed_and_sifted() {
    let settings = ["log.retention.check.interval.ms=20", WITH_HTTP];
    let mut broker = Broker::running(&settings);
    let client = &mut broker.connect();
    client.create("jobs", 1, &[]);
    client.create("t", 1, &[FOR_JOBS, "retention.ms=1", "index.keys=true"]);
    let value = "x".repeat(800_000);
    let batch = batches::custom(&[value.as_str(); 4], Compression::Zstd, |record| {
        let after_ms = record.offset.min(1) * A_DAY_MS;
        (record.headers).insert(text("deliver-after"), Some(after_ms.to_string().into()));
        record.key = Some(record.offset.to_string().into());
    });
    client.produce("t", 0, batch);
    wait_until("the first has been removed", || {
        ask(&broker, "find t --key 0").is_empty()
    });
    wait_until("the rest is indexed", || {
        sum(&scrape(&broker), "key_index_lag", "") == 0.0
    });
    assert_eq!(client.end_offset("jobs", 0), 1);
    assert_eq!(ask(&broker, "find t --key 3").len(), value.len() + 1);
    broker.stop();
    files::run(&["verify"], &broker.data(), 0);
}

#[test]
fn damage_stops_delivery_only_if_it_must_be_scanned_and_until_it_is_repaired() {
    let mut broker = Broker::running(&[WITH_HTTP]);
    let deliver = |broker: &Broker, count| {
        let client = &mut broker.connect();
        client.produce("t", 0, after("value", 0));
        wait_until("it has arrived", || client.end_offset("jobs", 0) == count);
    };
    broker.connect().create("jobs", 1, &[]);
    broker.connect().create("t", 1, &[FOR_JOBS]);
    deliver(&broker, 1);
    // Enough that no start or read comes by the first batch.
    let padding = after(&"x".repeat(20_000), A_DAY_MS);
    broker.connect().produce("t", 0, padding);
    deliver(&broker, 2);
    broker.stop();
    let folder = broker.data().join("t-0");
    files::change(&files::offset_file(&folder, 0, "log"), |bytes| {
        bytes[70] ^= 1
    });
    broker.start();
    deliver(&broker, 3);

    broker.stop();
    std::fs::remove_file(folder.join("delay-schedule")).unwrap();
    broker.start();
    broker.connect().produce("t", 0, after("held up", 0));
    wait_until("the log says why", || {
        let log = broker.log();
        log.contains("corelane verify --repair") && log.contains("t-0 delivers nothing until")
    });
    assert!(sum(&scrape(&broker), "delay_scan_lag", "") > 0.0);
    assert_eq!(broker.connect().end_offset("jobs", 0), 3);
    broker.stop();
    files::run(&["verify", "--repair", "--yes"], &broker.data(), 0);
    broker.start();
    deliver(&broker, 5);
}

#[test]
fn each_record_arrives_once_across_kills_and_a_damaged_schedule() {
    let mut broker = Broker::running(&["memory.bytes=134217728", "num.shards=2"]);
    let (mut client, mut expected) = (broker.connect(), Vec::new());
    client.create("jobs", 2, &[]);
    client.create("t", 1, &[FOR_JOBS]);
    for life in 0..3 {
        for _ in 0..if life == 0 { 90 } else { 10 } {
            let (batch, ids) = scattered(expected.len() as i64, 2000);
            client.produce("t", 0, batch);
            expected.extend(ids);
        }
        broker.kill();
        let mut runs = broker.files("t-0");
        runs.retain(|name| life == 0 && name.ends_with(".delayrun"));
        for name in runs {
            let path = broker.data().join("t-0").join(name);
            files::run(&["dump"], &path, 0);
            files::change(&path, |bytes| {
                bytes.iter_mut().step_by(999).for_each(|it| *it ^= 1)
            });
        }
        broker.start();
        client = broker.connect();
    }
    wait_until("all have arrived", || {
        client.end_offset("jobs", 0) + client.end_offset("jobs", 1) >= expected.len() as i64
    });
    let arrived = [0, 1].map(|index| read(&mut client, "jobs", index));
    assert_eq!(ids(arrived.concat()), expected);
}

#[test]
fn each_record_arrives_once_across_failovers() {
    let (mut cluster, mut expected) = (Cluster::running(&[]), Vec::new());
    cluster.create("jobs", 3, 3, &[]);
    cluster.create("t", 1, 3, &[FOR_JOBS]);
    for fail in [Broker::kill, Broker::stop] {
        let leader = cluster.wait_in_sync("t", 0, &[1, 2, 3]);
        let client = &mut cluster.node(leader).connect();
        for _ in 0..5 {
            let (batch, ids) = scattered(expected.len() as i64, 1500);
            client.produce("t", 0, batch);
            expected.extend(ids);
        }
        fail(cluster.node(leader));
        cluster.leader("t", 0);
        cluster.start_all();
    }
    let mut arrived = Vec::new();
    wait_until("all have arrived", || {
        arrived.clear();
        for index in 0..3 {
            let leader = cluster.leader("jobs", index);
            arrived.extend(read(&mut cluster.node(leader).connect(), "jobs", index));
        }
        arrived.len() >= expected.len()
    });
    assert_eq!(ids(arrived), expected);
}
