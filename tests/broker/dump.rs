//! `corelane dump`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use kafka_protocol::records::Compression;
use tempfile::TempDir;

use crate::support::batches::{batch, custom, sequenced, sized};
use crate::support::files::{DAMAGED, change, offset_file, placed, put, run};
use crate::support::requests::text;
use crate::support::{Broker, assert_mentions, corelane};

fn files_below(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries
            .flat_map(|entry| files_below(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn text_stays_text_and_nothing_reaches_the_terminal() {
    let folder = TempDir::new().unwrap();
    let records = custom(
        &["héllo 世界\n\u{1b}[2J\""],
        Compression::Gzip,
        |record| {
            record.key = Some(vec![0xff, b'k'].into());
            record.headers.insert(text("trace"), None);
        },
    );
    let file = put(folder.path(), 7, "log", &placed(7, 2, records));
    let expected = [
        "offset=7 position=0 timestamp=1000 valid=true key_size=2 value_size=19 producer_id=-1",
        r#"header_keys=["trace"] key="\xffk" payload="héllo 世界\n\x1b[2J\"""#,
        "codec=gzip leader_epoch=2",
    ];
    assert_mentions(&run(&["dump"], &file, 0), &expected);
}

#[test]
fn no_damaged_byte_hides_the_other_batches() {
    let folder = TempDir::new().unwrap();
    let batches = [(0, "a"), (1, "b"), (2, "c")].map(|(at, value)| placed(at, 0, batch(&[value])));
    // The leader epoch is under no checksum.
    for position in (0..batches[1].len()).filter(|position| !(12..16).contains(position)) {
        let mut damaged = batches.clone();
        damaged[1][position] ^= 0x10;
        let file = put(folder.path(), 0, "unreplayed", &damaged.concat());
        let output = run(&["dump"], &file, DAMAGED);
        assert_eq!(
            output.matches("valid=true").count(),
            4,
            "{position}: {output}"
        );
        assert_mentions(&output, &["damage position=69", r#"payload="c""#]);
    }
}

#[test]
fn every_file_of_a_broker_is_printed_and_its_damage_noticed() {
    let (mut broker, mut client) = Broker::with_topic(1);
    let producer = client.new_producer_id();
    client.produce("t", 0, sized(5000));
    client.produce("t", 0, sequenced(producer, 0, 0));
    let data = broker.data();
    let dump_all = || String::from_iter(files_below(&data).iter().map(|it| run(&["dump"], it, 0)));
    broker.kill();
    assert_mentions(
        &dump_all(),
        &[
            "round position=0",
            r#"payload="b""#,
            "raft_id",
            "cluster.id=",
        ],
    );
    broker.start();
    broker.stop();
    let expected = [
        "its id is gone",
        "offset=2 position=5070",
        "last_sequence=1",
        "NodeCheckpoint",
    ];
    assert_mentions(&dump_all(), &expected);

    let folder = data.join("t-0");
    let small = ["checkpoint", "t-0/replica", "metadata/state"].map(|name| data.join(name));
    let derived = [
        offset_file(&folder, 0, "index"),
        offset_file(&folder, 3, "snapshot"),
    ];
    for file in small.iter().chain(&derived) {
        change(file, |bytes| bytes.truncate(bytes.len() - 1));
        assert_mentions(&run(&["dump"], file, DAMAGED), &["damage position="]);
    }
}

#[test]
fn aborted_transactions_are_listed_and_the_unknown_is_refused() {
    let folder = TempDir::new().unwrap();
    let entry = [&[0, 0][..], &[9i64, 3, 5, 6].map(i64::to_be_bytes).concat()].concat();
    let output = run(&["dump"], &put(folder.path(), 0, "txnindex", &entry), 0);
    assert_mentions(&output, &["producer_id=9 offsets=3..5"]);
    fs::write(folder.path().join("other"), [0, 1, 2]).unwrap();
    assert_mentions(
        &run(&["dump"], &folder.path().join("other"), 1),
        &["known kind"],
    );
    assert_mentions(&run(&["dump"], folder.path(), 1), &["not a file"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = TempDir::new().unwrap();
    let file = put(folder.path(), 0, "log", &sized(500_000));
    let mut command = corelane();
    command
        .arg("dump")
        .arg(file)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
