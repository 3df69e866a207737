//! Logs that were copied into a data directory.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::batches::{batch, sequenced};
use crate::support::files::{DAMAGED, offset_file, placed, put, read_from, run};
use crate::support::{Broker, assert_mentions};

const ID: &str = "AQEBAQEBAQEBAQEBAQEBAQ";

fn one(offset: i64, value: &str) -> Vec<u8> {
    placed(offset, 0, batch(&[value]))
}

fn copy_in(broker: &Broker, folder: &str, segment: &[u8]) {
    let folder = broker.data().join(folder);
    put(&folder, 0, "log", segment);
    fs::write(
        folder.join("partition.metadata"),
        format!("version: 0\ntopic_id: {ID}"),
    )
    .unwrap();
}

#[test]
fn a_copied_log_becomes_a_topic_that_is_kept_for_ever() {
    let mut broker = Broker::new(&[]);
    let segment = [one(0, "x"), placed(5, 700, sequenced(4000, 0, 0))].concat();
    copy_in(&broker, "a-b.c-2", &segment);
    broker.start();
    assert_mentions(&broker.log(), &["adopted a-b.c-2", "kept for ever"]);
    let mut client = broker.connect();
    let topic = client.describe("a-b.c");
    assert_eq!(
        (topic.topic_id.into_bytes(), topic.partitions.len()),
        ([1; 16], 3)
    );
    assert!(
        topic
            .partitions
            .iter()
            .any(|it| it.partition_index == 2 && it.leader_epoch > 700)
    );
    assert!(client.new_producer_id() > 4000);
    assert_eq!(client.produce("a-b.c", 2, batch(&["new"])), 7);
    let mut client = broker.restart(Broker::kill);
    assert_eq!(read_from(&mut client, "a-b.c", 2, 0), "0=x 5=a 6=b 7=new");
    let log = broker
        .data()
        .join("metadata")
        .join(&broker.files("metadata")[0]);
    assert_mentions(&run(&["dump"], &log, 0), &[r#""retention.ms": "-1""#]);
}

#[test]
fn a_log_widens_its_topic_and_never_takes_a_used_id() {
    let (mut broker, _) = Broker::with_topic(1);
    broker.kill();
    for folder in ["first-0", "second-0", "t-4"] {
        copy_in(&broker, folder, &one(0, folder));
    }
    broker.start();
    let mut client = broker.connect();
    assert_eq!(client.describe("t").partitions.len(), 5);
    assert_eq!(client.values("t", 4), ["t-4"]);
    let label = |folder: &str| {
        fs::read_to_string(broker.data().join(folder).join("partition.metadata")).unwrap()
    };
    assert_eq!(
        ["first-0", "second-0", "t-4"].map(|it| label(it).contains(ID)),
        [true, false, false]
    );

    client.delete("first");
    broker.stop();
    copy_in(&broker, "again-0", &one(0, "back"));
    broker.start();
    assert_ne!(
        broker.connect().describe("again").topic_id.into_bytes(),
        [1; 16]
    );
    assert_eq!(broker.connect().values("again", 0), ["back"]);
}

#[test]
fn a_crash_between_the_metadata_and_the_folder_repeats_the_adoption() {
    let mut broker = Broker::new(&[]);
    copy_in(&broker, "t-0", &one(0, "x"));
    broker.start();
    broker.kill();
    fs::remove_file(broker.data().join("t-0/replica")).unwrap();
    assert_mentions(&broker.refusal(), &["t-0 has lost its replica file"]);
    fs::write(broker.data().join("t-0/adopting"), "").unwrap();
    broker.start();
    assert_eq!(broker.connect().values("t", 0), ["x"]);
}

#[test]
fn other_folders_are_left_alone() {
    let mut broker = Broker::new(&[]);
    let others = [
        "__cluster_metadata-0",
        "t-0.1f-delete",
        "t-0.1f-future",
        "t-0.1f-stray",
    ];
    for folder in others {
        copy_in(&broker, folder, &one(0, "x"));
    }
    put(&broker.data().join("backup-2024"), 0, "tar", b"");
    broker.start();
    let mut client = broker.restart(Broker::kill);
    for topic in ["t", "backup", "__cluster_metadata"] {
        assert!(client.describe(topic).partitions.is_empty());
    }
    assert_eq!(others.map(|folder| broker.files(folder).len()), [2; 4]);
    assert_eq!(broker.files("backup-2024").len(), 1);
}

#[test]
fn a_log_that_does_not_fit_stops_the_start_untouched() {
    for (folder, epoch, cause) in [
        ("logs-20240101", 0, "empty partitions"),
        ("t-0", i32::MAX, "epoch"),
    ] {
        let mut broker = Broker::new(&[]);
        copy_in(&broker, folder, &placed(0, epoch, batch(&["x"])));
        assert_mentions(&broker.refusal(), &[folder, cause]);
        assert_eq!(broker.files(folder).len(), 2);
    }
}

#[test]
fn what_kafka_left_unfinished_is_finished_or_undone() {
    let mut broker = Broker::new(&[]);
    let [swapped, cleaning] = ["t-0", "t-1"].map(|name| broker.data().join(name));
    put(&swapped, 0, "log.deleted", &one(0, "old"));
    put(&swapped, 2, "log", &[one(2, "old"), one(3, "b")].concat());
    put(
        &swapped,
        0,
        "log.swap",
        &[one(1, "a"), one(3, "b")].concat(),
    );
    put(&swapped, 4, "log", &[one(4, "c"), vec![0; 10_000]].concat());
    put(&swapped, 4, "index", &[0; 8000]);
    put(&swapped, 4, "timeindex", &[0; 12_000]);
    put(
        &cleaning,
        0,
        "log",
        &[one(0, "a"), one(1, "b"), one(2, "torn")[..65].to_vec()].concat(),
    );
    put(&cleaning, 0, "log.swap", &one(0, "a"));
    put(&cleaning, 0, "index.cleaned", b"");
    let emptied = broker.data().join("t-2");
    put(&emptied, 0, "log", b"");
    put(&emptied, 5, "log", &one(7, "a"));
    put(&emptied, 5, "log.swap", &one(7, "damaged")[..66]);
    put(&emptied, 9, "log", b"");
    broker.start();
    let mut client = broker.restart(Broker::stop);
    assert_eq!(read_from(&mut client, "t", 0, 0), "1=a 3=b 4=c");
    assert_eq!(read_from(&mut client, "t", 1, 0), "0=a 1=b");
    assert_eq!(read_from(&mut client, "t", 2, 0), "7=a");
    assert_eq!(client.end_offset("t", 2), 9);
    broker.stop();
    run(&["verify"], &broker.data(), 0);
}

#[test]
fn damage_amid_a_copied_log_is_not_taken_for_a_torn_write() {
    let mut broker = Broker::new(&[]);
    let mut segment = [one(0, "a"), one(1, "b"), one(2, "c")];
    segment[1][64] ^= 1;
    copy_in(&broker, "t-0", &segment.concat());
    broker.start();
    broker.stop();
    run(&["verify"], &broker.data(), DAMAGED);
    run(&["verify", "--repair", "--yes"], &broker.data(), 0);
    broker.start();
    assert_eq!(read_from(&mut broker.connect(), "t", 0, 0), "0=a 2=c");
}

#[test]
fn missing_metadata_is_not_replaced_by_new() {
    let mut broker = Broker::running(&[]);
    broker.stop();
    fs::remove_dir_all(broker.data().join("metadata")).unwrap();
    assert_mentions(&broker.refusal(), &["metadata is missing"]);
    assert!(!broker.data().join("metadata").exists());
}

#[test]
fn the_originals_of_linked_files_never_change() {
    let mut broker = Broker::new(&[]);
    let original = broker.root().join("original");
    let files = [
        ("log", [one(0, "a"), vec![0; 100]].concat()),
        ("index", vec![0; 80]),
    ];
    let files = files.map(|(kind, bytes)| (put(&original, 0, kind, &bytes), bytes));
    let [hard, soft] = ["t-0", "t-1"].map(|name| broker.data().join(name));
    for folder in [&hard, &soft] {
        fs::create_dir_all(folder).unwrap();
    }
    for (path, _) in &files {
        fs::hard_link(path, hard.join(path.file_name().unwrap())).unwrap();
        symlink(path, soft.join(path.file_name().unwrap())).unwrap();
    }
    broker.start();
    for index in 0..2 {
        broker.connect().produce("t", index, batch(&["b"]));
        assert_eq!(broker.restart(Broker::stop).values("t", index), ["a", "b"]);
    }
    for (path, bytes) in files {
        assert_eq!(fs::read(path).unwrap(), bytes);
    }
}

#[test]
fn the_offsets_topic_is_built_as_the_coordinator_would() {
    let mut broker = Broker::new(&["offsets.topic.num.partitions=3"]);
    copy_in(&broker, "__consumer_offsets-3", b"");
    assert_mentions(&broker.refusal(), &["offsets.topic.num.partitions"]);
    broker.set("offsets.topic.num.partitions=7");
    broker.start();
    assert_eq!(
        broker
            .connect()
            .describe("__consumer_offsets")
            .partitions
            .len(),
        7
    );
    let metadata = broker.data().join("metadata");
    let log = metadata.join(&broker.files("metadata")[0]);
    assert_mentions(
        &run(&["dump"], &log, 0),
        &[r#""cleanup.policy": "compact""#],
    );
}

#[test]
fn health_checks_are_answered_while_a_log_is_read() {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut broker = Broker::new(&[&format!("http.listener={address}")]);
    let (root, folder) = (broker.root().to_owned(), broker.data().join("t-0"));
    fs::create_dir_all(&folder).unwrap();
    // Opening a pipe waits for its other end, so these hold the scan for as long as we like.
    let pipes = [0, 1].map(|base| root.join(format!("pipe-{base}")));
    assert!(
        Command::new("mkfifo")
            .args(&pipes)
            .status()
            .unwrap()
            .success()
    );
    for (base, pipe) in (0..).zip(&pipes) {
        fs::hard_link(pipe, offset_file(&folder, base, "log")).unwrap();
    }
    let probe = std::thread::spawn(move || {
        File::options().write(true).open(&pipes[0]).unwrap();
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        for base in 0..2 {
            fs::rename(
                put(&root, base, "log", b""),
                offset_file(&folder, base, "log"),
            )
            .unwrap();
        }
        (
            answer,
            File::options()
                .read(true)
                .write(true)
                .open(&pipes[1])
                .unwrap(),
        )
    });
    broker.start();
    assert_mentions(&probe.join().unwrap().0, &["HTTP/1.1 200"]);
}
