//! `corelane import-kafka`, on directories made by hand. The interop suite has Kafka's own.

use std::fs::{self, File};
use std::path::Path;

use kafka_protocol::records::Compression;
use rustix::fs::{FlockOperation, fcntl_lock};

use crate::acls::AUTHORIZER;
use crate::support::batches::{batch, custom};
use crate::support::files::{placed, put, read_from, run};
use crate::support::requests::{self, EARLIEST};
use crate::support::{Broker, assert_mentions, wait_until};

const LABEL: &str = "version=1\nnode.id=7\ncluster.id=AgICAgICAgICAgICAgICAg\n";
const NODE: [u8; 4] = 7i32.to_be_bytes();
const IMPORT: [&str; 2] = ["import-kafka", "--yes"];

fn record(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    [&[1, kind, 0], &fields.concat()[..], &[0]].concat()
}

fn string(text: &str) -> Vec<u8> {
    [&[text.len() as u8 + 1], text.as_bytes()].concat()
}

fn setting(kind: u8, resource: &str, name: &str, value: &str) -> Vec<u8> {
    record(
        4,
        &[&[kind], &string(resource), &string(name), &string(value)],
    )
}

/// With one partition, in leader epoch 40.
fn topic(name: &str, id: u8) -> [Vec<u8>; 2] {
    let (id, nodes) = ([id; 16], [&[2], &NODE[..]].concat());
    let partition = [
        &[0; 4],
        &id[..],
        &nodes,
        &nodes,
        &[1, 1],
        &NODE,
        &[0, 0, 0, 40],
        &[0; 4],
    ];
    [record(2, &[&string(name), &id]), record(3, &partition)]
}

fn batch_of(offset: i64, records: &[Vec<u8>]) -> Vec<u8> {
    let batch = custom(&vec![""; records.len()], Compression::None, |record| {
        record.value = Some(records[record.offset as usize].clone().into());
    });
    placed(offset, 1, batch)
}

/// The topic `t` is in a snapshot, and `later` records are in the log after it.
fn kafka(later: &[Vec<u8>]) -> Broker {
    let broker = Broker::new(&["node.id=7"]);
    let (data, metadata) = (broker.data(), broker.data().join("__cluster_metadata-0"));
    let producer_ids = record(15, &[&NODE, &[0; 8], &5000i64.to_be_bytes()]);
    let superseded = setting(2, "t", "retention.ms", "1");
    let log = [
        batch_of(0, &[superseded]),
        batch_of(1, &[&[producer_ids], later].concat()),
    ];
    put(&metadata, 0, "log", &log.concat());
    let snapshot = batch_of(0, &[&[record(0, &[&NODE])], &topic("t", 1)[..]].concat());
    fs::write(
        metadata.join(format!("{:020}-0000000001.checkpoint", 1)),
        snapshot,
    )
    .unwrap();
    let segment = [
        placed(0, 0, batch(&["deleted"])),
        placed(1, 3, batch(&["kept"])),
    ];
    put(&data.join("t-0"), 0, "log", &segment.concat());
    fs::write(data.join("log-start-offset-checkpoint"), "0\n1\nt 0 1\n").unwrap();
    fs::write(data.join("meta.properties"), LABEL).unwrap();
    broker
}

fn dry_run(data: &Path) -> String {
    run(&["import-kafka", "--dry-run"], data, 0)
}

#[test]
fn an_import_asks_first_and_can_be_run_again() {
    let mut broker = kafka(&[&topic("gone", 3)[..], &[record(9, &[&[3; 16]])]].concat());
    let data = broker.data();
    put(&data.join("gone-0"), 0, "log", &batch(&["x"]));
    let before = broker.files("");
    assert_mentions(
        &dry_run(&data),
        &["kept for ever:\n  t", "gone-0", "will not start"],
    );
    assert_eq!(broker.files(""), before);
    assert_mentions(&run(&["import-kafka"], &data, 1), &["nothing was changed"]);
    assert_mentions(&run(&IMPORT, &data, 0), &["node.id=7"]);
    // As after a crash before the last step.
    fs::write(data.join("meta.properties"), LABEL).unwrap();
    assert_mentions(&broker.refusal(), &["Kafka"]);
    assert_mentions(&run(&IMPORT, &data, 0), &["Imported"]);
    assert_mentions(&run(&IMPORT, &data, 0), &["already"]);

    broker.start();
    let mut client = broker.connect();
    let topic = client.describe("t");
    assert_eq!(topic.topic_id.into_bytes(), [1; 16]);
    assert!(topic.partitions[0].leader_epoch > 40);
    assert!(client.describe("gone").partitions.is_empty());
    assert_eq!(client.new_producer_id(), 5000);
    assert_eq!(client.list_offset("t", 0, EARLIEST).offset, 1);
    client.produce("t", 0, batch(&["new"]));
    assert_eq!(read_from(&mut client, "t", 0, 1), "1=kept 2=new");
}

#[test]
fn settings_come_from_the_topic_the_broker_the_cluster_and_the_file() {
    let broker = kafka(&[
        setting(2, "t", "segment.ms", "11"),
        setting(2, "t", "vendor.feature", "on"),
        setting(4, "7", "log.roll.ms", "12"),
        setting(4, "7", "log.retention.bytes", "21"),
        setting(4, "", "log.retention.bytes", "22"),
        setting(4, "", "log.cleanup.policy", "compact"),
        record(18, &[&[9; 16], b"\x02\x02t\x03\x07User:a\x02*\x03\x03"]),
        record(23, &[]),
        setting(2, "t", "segment.ms", "13"),
        record(25, &[]),
    ]);
    let file = broker.root().join("server.properties");
    fs::write(
        &file,
        "node.id=7\nlog.retention.hours=-1\nlog.cleanup.policy=delete\nssl.x=y\n",
    )
    .unwrap();
    let arguments = [
        "import-kafka",
        "--dry-run",
        "--kafka-config",
        file.to_str().unwrap(),
    ];
    let topic =
        "t partitions=1 cleanup.policy=compact retention.bytes=21 retention.ms=-1 segment.ms=11\n";
    assert_mentions(
        &run(&arguments, &broker.data(), 0),
        &[topic, "vendor.feature", "1 ACLs"],
    );
}

#[test]
fn acls_are_taken_over_and_must_be_enforced() {
    let acl = |id, host| {
        let (name, user) = (string("t"), string("User:ANONYMOUS"));
        record(
            18,
            &[&[id; 16], &[2], &name, &[3], &user, &string(host), &[3, 3]],
        )
    };
    let unfit = kafka(&[acl(1, "not/a/subnet")]);
    assert_mentions(
        &run(&IMPORT, &unfit.data(), 1),
        &["not/a/subnet", "kafka-acls"],
    );

    let mut broker = kafka(&[acl(1, "*"), acl(2, "not/a/subnet"), record(19, &[&[2; 16]])]);
    assert_mentions(
        &run(&IMPORT, &broker.data(), 0),
        &["1 ACLs are taken over", AUTHORIZER],
    );
    assert_mentions(&broker.refusal(), &["has 1 ACLs"]);
    broker.set(AUTHORIZER);
    broker.start();
    let mut client = broker.connect();
    assert_eq!(read_from(&mut client, "t", 0, 1), "1=kept");
    let refused = kafka_protocol::ResponseError::TopicAuthorizationFailed.code();
    assert_eq!(
        client.try_produce("t", 0, batch(&["new"])).error_code,
        refused
    );
}

#[test]
fn old_message_formats_are_named() {
    let broker = kafka(&[]);
    let body = [0, 0, 255, 255, 255, 255, 0, 0, 0, 1, b'x'];
    let checksum = crc32fast::hash(&body).to_be_bytes();
    let old = [&[0; 8], &15i32.to_be_bytes()[..], &checksum, &body].concat();
    let new = custom(&["a"], Compression::None, |_| {});
    put(
        &broker.data().join("t-0"),
        0,
        "log",
        &[old, placed(1, 0, new)].concat(),
    );
    assert_mentions(&dry_run(&broker.data()), &["before Kafka 0.11"]);
}

#[test]
fn what_is_not_a_whole_stopped_single_kraft_node_is_refused() {
    let refusal = |broker: &Broker| {
        let message = run(&IMPORT, &broker.data(), 1);
        assert!(!broker.data().join("metadata").exists());
        message
    };
    assert_mentions(
        &refusal(&kafka(&[record(0, &[&[0, 0, 0, 8]])])),
        &["also has node 8"],
    );
    assert_mentions(
        &refusal(&kafka(&topic("elsewhere", 4))),
        &["elsewhere-0", "log.dirs"],
    );

    let broker = kafka(&[]);
    let lock = File::create(broker.data().join(".lock")).unwrap();
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
    assert_mentions(&refusal(&broker), &["Kafka has locked it"]);
    fs::write(
        broker.data().join("meta.properties"),
        "version=0\nbroker.id=1\n",
    )
    .unwrap();
    assert_mentions(&refusal(&broker), &["ZooKeeper"]);
}

#[test]
fn another_nodes_settings_file_is_refused() {
    let broker = kafka(&[]);
    let (data, file) = (broker.data(), broker.root().join("server.properties"));
    let with = |text: &str, code| {
        fs::write(&file, text).unwrap();
        run(
            &[
                "import-kafka",
                "--dry-run",
                "--kafka-config",
                file.to_str().unwrap(),
            ],
            &data,
            code,
        )
    };
    let here = format!("log.dirs=elsewhere, {}\n", data.display());
    assert_mentions(&with(&format!("{here}node.id=8"), 1), &["of node 8"]);
    assert_mentions(&with("log.dirs=elsewhere", 1), &["name none of these"]);
    assert_mentions(&with("node.id=7\nlog.dirs=elsewhere", 0), &["Warning"]);
    let plan = with(&here, 0);
    assert!(!plan.contains("Warning"));
    assert_mentions(
        &plan,
        &["in effect: cleanup.policy=delete retention.bytes=-1 retention.ms=604800000"],
    );
}

#[test]
fn retention_applies_only_under_a_known_cleanup_policy() {
    let limits = [
        setting(2, "t", "retention.ms", "5"),
        setting(2, "t", "retention.bytes", "6"),
    ];
    assert_mentions(
        &dry_run(&kafka(&limits).data()),
        &[
            "in effect: cleanup.policy=delete retention.bytes=-1 retention.ms=-1",
            "cleanup.policy is unknown, so retention.ms=5",
        ],
    );
    for policy in [
        setting(2, "t", "cleanup.policy", "delete"),
        setting(4, "", "log.cleanup.policy", "delete"),
    ] {
        let broker = kafka(&[&limits[..], &[policy]].concat());
        assert_mentions(
            &dry_run(&broker.data()),
            &["in effect: cleanup.policy=delete retention.bytes=6 retention.ms=5"],
        );
    }
}

#[test]
fn a_decided_transaction_is_finished_and_an_open_one_times_out() {
    const ONGOING: u8 = 1;
    const PREPARE_COMMIT: u8 = 2;
    let mut broker = kafka(&[topic("__transaction_state", 4), topic("u", 5)].concat());
    let (mut states, mut records) = (Vec::new(), Vec::new());
    for (producer, phase) in [(0u8, ONGOING), (1, PREPARE_COMMIT)] {
        // Version 0, with partition 0 of `u`, a timeout of 1 ms, and times in 1970.
        let value: [&[u8]; 5] = [
            &[0, 0],
            &i64::from(producer).to_be_bytes(),
            &[0, 0, 0, 0, 0, 1, phase],
            &[0, 0, 0, 1, 0, 1, b'u', 0, 0, 0, 1, 0, 0, 0, 0],
            &[0; 16],
        ];
        let state = custom(&[""], Compression::None, |record| {
            record.key = Some(vec![0, 0, 0, 1, b'a' + producer].into());
            record.value = Some(value.concat().into());
        });
        let written = custom(&["x"], Compression::None, |record| {
            (record.transactional, record.producer_id) = (true, producer.into());
            (record.producer_epoch, record.sequence) = (0, 0);
        });
        states.extend(placed(producer.into(), 40, state));
        records.extend(placed(producer.into(), 40, written));
    }
    let data = broker.data();
    put(&data.join("__transaction_state-0"), 0, "log", &states);
    put(&data.join("u-0"), 0, "log", &records);
    run(&IMPORT, &data, 0);

    broker.start();
    let mut client = broker.connect();
    wait_until("both have ended", || client.end_offset("u", 0) == 4);
    let answer = client.fetch(&requests::fetch("u", &[(0, 0)]).with_isolation_level(1));
    assert_eq!(answer.last_stable_offset, 4);
    let aborted = answer.aborted_transactions.unwrap();
    assert_eq!(
        Vec::from_iter(aborted.iter().map(|it| it.producer_id.0)),
        [0]
    );
}
