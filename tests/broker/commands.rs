//! `corelane topic`, `produce` and `consume`, run against a broker as a user would.

use std::io::{BufRead, BufReader, Write};
use std::thread;

use serde_json::json;

use crate::support::batches::{batch, timed};
use crate::support::commands::{ask, complaint, objects, printed, run, spawn};
use crate::support::{Broker, MIB, assert_mentions, wait_until};

fn numbered(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| format!("{number:0100}\n")).collect()
}

#[test]
fn a_topic_is_created_described_altered_and_deleted() {
    let broker = Broker::running(&["log.segment.bytes=2000000"]);
    ask(
        &broker,
        "topic create t --partitions 2 --config segment.ms=5000",
    );
    broker.connect().produce("t", 1, batch(&["a", "b"]));
    assert_eq!(ask(&broker, "topic list"), "t\n");
    assert_eq!(
        objects(&ask(&broker, "topic list --json"))[0]["partition_count"],
        2
    );
    let text = ask(&broker, "topic describe t");
    assert_mentions(
        &text,
        &["segment.ms=5000 (topic)", "segment.bytes=2000000 (broker)"],
    );
    assert!(!text.contains("relaxed") && !text.contains("retention.ms"));

    ask(
        &broker,
        "topic alter t --partitions 3 --config flush.ms=100 --delete-config segment.ms",
    );
    assert_mentions(&ask(&broker, "topic describe"), &["This topic is relaxed"]);
    let topic = objects(&ask(&broker, "topic describe t --json")).remove(0);
    assert_eq!(topic["relaxed"], true);
    assert_eq!(
        topic["configs"]["flush.ms"],
        json!({"value": "100", "source": "topic"})
    );
    assert_eq!(topic["configs"].get("segment.ms"), None);
    assert_eq!(topic["partitions"][1]["end_offset"], 2);
    assert_eq!(topic["partitions"][2]["leader"], 1);

    assert_mentions(
        &complaint(run(&broker, "topic delete t", b"y\n")),
        &["--yes"],
    );
    ask(&broker, "topic delete t --yes");
    assert_eq!(ask(&broker, "topic list"), "");
}

#[test]
fn a_refused_command_changes_nothing_and_says_what_to_do() {
    let mut broker = Broker::running(&["auto.create.topics.enable=false"]);
    ask(&broker, "topic create t --partitions 2");
    let before = ask(&broker, "topic describe");
    for (line, phrase) in [
        ("topic create t", "corelane topic alter"),
        (
            "topic alter t --partitions 1 --config segment.ms=5",
            "new total",
        ),
        (
            "topic alter t --partitions 3 --config segment.m=5",
            "did you mean segment.ms",
        ),
        (
            "topic alter t --delete-config segment.m",
            "no setting named",
        ),
        ("topic delete none", "corelane topic list"),
        ("consume none", "corelane topic list"),
        ("produce none --timeout 1", "corelane topic create"),
        ("produce t --partition 2", "its last is 1"),
        ("consume t --partition 2", "its last is 1"),
    ] {
        assert_mentions(&complaint(run(&broker, line, b"a\n")), &[phrase]);
    }
    assert_eq!(ask(&broker, "topic describe"), before);
    broker.stop();
    assert_mentions(
        &complaint(run(&broker, "topic list", b"")),
        &["corelane serve"],
    );
}

#[test]
fn lines_come_back_as_their_bytes_and_in_order() {
    let broker = Broker::running(&["num.partitions=3"]);
    printed(run(&broker, "produce t", b"a\r\n\n\xff\x1b\rb\nlast"));
    let output = run(&broker, "consume t --exit", b"");
    assert_eq!(output.stdout, b"a\n\n\xff\x1b\rb\nlast\n");
    let records = objects(&ask(&broker, "consume t --exit --json --from 2"));
    let expected = json!({
        "topic": "t", "partition": 0, "offset": 2, "timestamp": records[0]["timestamp"],
        "key": null, "value_base64": "/xsNYg==", "headers": [],
    });
    assert_eq!((records.len(), &records[0]), (2, &expected));

    ask(
        &broker,
        "topic create small --config max.message.bytes=20000",
    );
    let many = numbered(0..20_000);
    printed(run(&broker, "produce small", many.as_bytes()));
    assert!(ask(&broker, "consume small --exit") == many);
}

#[test]
fn a_key_or_a_flag_chooses_the_partition() {
    let (broker, mut client) = Broker::with_topic(10);
    printed(run(
        &broker,
        "produce t --key-separator ::",
        b"a::1\nabc::2::3\na::4\n",
    ));
    printed(run(
        &broker,
        "produce t --key-separator : --partition 9",
        b"a:5\n",
    ));
    assert_eq!(client.values("t", 4), ["1", "4"]);
    assert_eq!(client.values("t", 7), ["2::3"]);
    assert_eq!(
        ask(&broker, "consume t --exit --partition 9 --key-separator ="),
        "a=5\n"
    );
}

#[test]
fn a_bad_line_ends_the_command_after_the_lines_before_it() {
    let (broker, mut client) = Broker::with_topic(1);
    let long = format!("a\n{}\nc\n", "b".repeat(3 * MIB));
    let text = complaint(run(&broker, "produce t", long.as_bytes()));
    assert_mentions(
        &text,
        &[
            "line 2 is longer",
            "max.message.bytes",
            "acknowledged: 1 of 1",
        ],
    );
    let text = complaint(run(
        &broker,
        "produce t --key-separator :",
        b"k:d\ne\nk:f\n",
    ));
    assert_mentions(&text, &["line 2 has no \":\""]);
    assert_eq!(client.values("t", 0), ["a", "d"]);
}

#[test]
fn a_refused_write_fails_the_command() {
    let broker = Broker::running(&[]);
    ask(
        &broker,
        "topic create keyed --config cleanup.policy=compact",
    );
    let text = complaint(run(&broker, "produce keyed", b"a\n"));
    assert_mentions(&text, &["--key-separator", "acknowledged: 0 of 1"]);
}

#[test]
fn a_producer_gives_up_on_a_broker_that_stays_away() {
    let (mut broker, mut client) = Broker::with_topic(1);
    let producer = spawn(&broker, "produce t --timeout 3");
    writeln!(producer.stdin.as_ref().unwrap(), "a").unwrap();
    wait_until("the line is stored", || client.end_offset("t", 0) == 1);
    broker.stop();
    writeln!(producer.stdin.as_ref().unwrap(), "b").unwrap();
    let text = complaint(producer.wait_with_output().unwrap());
    assert_mentions(&text, &["cannot connect", "acknowledged: 1 of 2"]);
}

#[test]
fn reading_starts_at_an_offset_or_a_time() {
    let (broker, mut client) = Broker::with_topic(2);
    let ms = 1_600_000_000_000;
    client.produce("t", 0, timed(&[ms, ms + 1000, ms + 2000], "a"));
    client.produce("t", 1, timed(&[ms], "b"));
    for (from, count) in [
        ("start", 4),
        ("end", 0),
        ("1", 2),
        ("99", 0),
        ("1600000002000", 1),
        ("2020-09-13T12:26:41Z", 2),
        ("1hago", 0),
    ] {
        let text = ask(&broker, &format!("consume t --exit --from {from}"));
        assert_eq!(text.lines().count(), count, "{from}");
    }
}

#[test]
fn a_slow_line_reaches_a_follower_which_ends_when_its_pipe_closes() {
    let (broker, mut client) = Broker::with_topic(1);
    let (mut producer, mut consumer) = (spawn(&broker, "produce t"), spawn(&broker, "consume t"));
    let mut lines = BufReader::new(consumer.stdout.take().unwrap()).lines();
    for word in ["one", "two"] {
        writeln!(producer.stdin.as_ref().unwrap(), "{word}").unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), word);
    }
    ask(&broker, "topic alter t --partitions 2");
    client.produce("t", 1, batch(&["three"]));
    assert_eq!(lines.next().unwrap().unwrap(), "three");
    drop((lines, producer.stdin.take()));
    printed(producer.wait_with_output().unwrap());
    let output = consumer.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_follower_ends_when_its_topic_is_deleted() {
    let (broker, mut client) = Broker::with_topic(1);
    client.produce("t", 0, batch(&["a"]));
    let mut consumer = spawn(&broker, "consume t");
    let mut lines = BufReader::new(consumer.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "a");
    client.delete("t");
    assert_mentions(
        &complaint(consumer.wait_with_output().unwrap()),
        &["topic t was deleted"],
    );
}

#[test]
fn a_crash_of_the_broker_neither_loses_nor_repeats_a_line() {
    let (mut broker, mut client) = Broker::with_topic(1);
    broker.set(&format!("listeners=PLAINTEXT://{}", broker.address()));
    let mut producer = spawn(&broker, "produce t");
    let mut stdin = producer.stdin.take().unwrap();
    let (before, after) = (numbered(0..50_000), numbered(50_000..60_000));
    thread::scope(|scope| {
        scope.spawn(|| stdin.write_all(before.as_bytes()).unwrap());
        wait_until("some lines are stored", || client.end_offset("t", 0) > 5000);
        broker.restart(Broker::kill);
    });
    stdin.write_all(after.as_bytes()).unwrap();
    drop(stdin);
    printed(producer.wait_with_output().unwrap());
    assert!(ask(&broker, "consume t --exit") == before + &after);
}
