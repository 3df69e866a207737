//! The ways into and out of `produce` and `consume`, and `topic trim`.

use std::fs;
use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::batches::{batch, timed};
use crate::support::commands::{ask, complaint, objects, printed, run, spawn};
use crate::support::{Broker, assert_mentions, wait_until};

const QUICK_GROUPS: [&str; 2] = [
    "group.initial.rebalance.delay.ms=0",
    "offsets.topic.num.partitions=1",
];

#[test]
fn json_lines_copy_a_topic_with_every_part_of_its_records() {
    let (broker, mut client) = Broker::with_topic(2);
    client.create("copy", 2, &[]);
    printed(run(
        &broker,
        "produce t -p 1 -k ann -H a=1 -H a=2 -Z -z zstd",
        b"\xff\n\n",
    ));
    let original = ask(&broker, "consume t --exit --json");
    let [binary, tombstone] = &objects(&original)[..] else {
        panic!("{original}")
    };
    assert_eq!(
        (&binary["value_base64"], &tombstone["value"]),
        (&json!("/w=="), &json!(null))
    );
    assert_eq!(
        binary["headers"],
        json!([{"key": "a", "value": "1"}, {"key": "a", "value": "2"}])
    );
    printed(run(
        &broker,
        "produce copy --json",
        format!("\u{feff}{original}\r\n").as_bytes(),
    ));
    assert_eq!(
        ask(&broker, "consume copy --exit --json"),
        original.replace("\"t\"", "\"copy\"")
    );

    let text = complaint(run(
        &broker,
        "produce t --json",
        b"{\"value\":\"a\"}\n{\"id\":1}\n{}\n",
    ));
    assert_mentions(
        &text,
        &["line 2", "unknown field `id`", "acknowledged: 1 of 1"],
    );
}

#[test]
fn files_are_read_by_line_or_whole() {
    let (broker, mut client) = Broker::with_topic(1);
    let file = broker.root().join("lines").display().to_string();
    fs::write(&file, "a\nb").unwrap();
    assert_mentions(
        &complaint(run(&broker, &format!("produce t {file} absent"), b"")),
        &["cannot read absent"],
    );
    printed(run(&broker, &format!("produce t {file} - {file}"), b"c\n"));
    ask(&broker, &format!("produce t --whole {file}"));
    assert_eq!(client.values("t", 0), ["a", "b", "c", "a", "b", "a\nb"]);
    assert_eq!(
        ask(&broker, "consume t --from last:4 -n 2 -f %o=%s,"),
        "2=c,3=a,"
    );
    for (options, offsets) in [
        ("--from 1 --until 3", "12"),
        ("--until last:2", "0123"),
        ("--from 4 --until 99", "45"),
        ("--from 4 --until 2", ""),
        ("--until time:1", ""),
        ("--until 2999-01-01", "012345"),
    ] {
        let line = format!("consume t {options} -f %o");
        assert_eq!(ask(&broker, &line), offsets, "{options}");
    }
}

#[test]
fn a_group_goes_on_after_the_last_record_that_was_printed() {
    let broker = Broker::running(&QUICK_GROUPS);
    printed(run(&broker, "produce t", b"a\nb\nc\n"));
    assert_eq!(ask(&broker, "consume t --group g --count 2"), "a\nb\n");
    assert_eq!(ask(&broker, "consume t --group g --exit"), "c\n");
    assert_eq!(ask(&broker, "consume t --group g --exit"), "");
    assert_mentions(&ask(&broker, "group describe g"), &["Empty, lag 0"]);
}

#[test]
fn a_group_commits_neither_past_the_end_nor_into_a_closed_pipe() {
    let broker = Broker::running(&QUICK_GROUPS);
    printed(run(&broker, "produce t", b"a\nb\nc\n"));
    assert_eq!(ask(&broker, "consume t --group far --from 1500 --exit"), "");
    let group = objects(&ask(&broker, "group describe far --json")).remove(0);
    assert_eq!(group["partitions"][0]["committed_offset"], 3);

    ask(&broker, "group reset g --topic t --to start --yes");
    let mut member = spawn(&broker, "consume t --group g");
    drop(member.stdout.take());
    assert!(member.wait().unwrap().success());
    assert_mentions(&ask(&broker, "group describe g"), &["Empty, lag 3"]);
}

#[test]
fn members_share_the_partitions_and_leave_at_a_signal() {
    let broker = Broker::running(&QUICK_GROUPS);
    let mut client = broker.connect();
    client.create("t", 2, &[]);
    let mut members = [(); 2].map(|()| spawn(&broker, "consume t --group g"));
    wait_until("each has a partition", || {
        let described = String::from_utf8(run(&broker, "group describe g --json", b"").stdout);
        described.unwrap().matches(r#""partition_count":1"#).count() == 2
    });
    client.produce("t", 0, batch(&["a"]));
    client.produce("t", 1, batch(&["b"]));
    let mut lines = members.each_mut().map(|member| {
        let output = BufReader::new(member.stdout.as_mut().unwrap());
        output.lines().next().unwrap().unwrap()
    });
    lines.sort();
    assert_eq!(lines, ["a", "b"]);
    for member in members {
        kill_process(Pid::from_child(&member), Signal::INT).unwrap();
        assert_eq!(printed(member.wait_with_output().unwrap()), "");
    }
    assert_mentions(&ask(&broker, "group describe g"), &["Empty, lag 0"]);
}

#[test]
fn a_trim_deletes_only_what_was_shown_and_agreed_to() {
    let (broker, mut client) = Broker::with_topic(2);
    client.produce("t", 0, timed(&[1000, 2000, 3000], "v"));
    client.produce("t", 1, timed(&[1500], "v"));
    let kept = || {
        let mut places = Vec::from_iter(
            ask(&broker, "consume t --exit -f %p@%o\\n")
                .lines()
                .map(String::from),
        );
        places.sort();
        places.join(" ")
    };
    let plan = objects(&ask(
        &broker,
        "topic trim t --before time:2000 --dry-run --json",
    ));
    assert_eq!(
        Vec::from_iter(plan.iter().map(|it| &it["new_start_offset"])),
        [1, 1]
    );
    for (line, cause) in [
        ("--before end", "--yes"),
        ("--before 2 --yes", "t-1 ends at offset 1"),
    ] {
        assert_mentions(
            &complaint(run(&broker, &format!("topic trim t {line}"), b"")),
            &[cause],
        );
    }
    assert_eq!(kept(), "0@0 0@1 0@2 1@0");
    ask(&broker, "topic trim t --before 2 --partition 0 --yes");
    assert_eq!(kept(), "0@2 1@0");
}
