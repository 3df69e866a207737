//! What operators see of groups: `corelane group`, and the files in `config/`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::commands::{ask, complaint, objects, run};
use crate::consumer_protocol::{Member, commit};
use crate::support::batches::timed;
use crate::support::{Broker, assert_mentions, wait_until};

const AWKWARD: &str = "a@\"b\"\\\n\u{1b}[2Jé";

/// Of each partition of `g`.
fn column(broker: &Broker, field: &str) -> Value {
    let group = objects(&ask(broker, "group describe g --json")).remove(0);
    let partitions = group["partitions"].as_array().unwrap().iter();
    partitions.map(|it| it[field].clone()).collect()
}

#[test]
fn a_group_is_described_reset_and_deleted() {
    let (broker, mut client) = Broker::with_topic(2);
    client.produce("t", 0, timed(&[1000, 2000, 3000], "v"));
    client.call(9, &commit("g", 1));
    client.call(9, &commit(AWKWARD, 1));
    let mut member = Member::new("m\u{1b}");
    member.beat(&mut client);

    assert_eq!(ask(&broker, "group list"), "a@\"b\"\\\\n\\u{1b}[2Jé\ng\n");
    let listed = json!({"id": "g", "type": "consumer", "protocol_type": "consumer", "state": "Stable", "lag": 2});
    assert_eq!(objects(&ask(&broker, "group list --json"))[1], listed);
    let text = ask(&broker, "group describe");
    assert_mentions(
        &text,
        &[
            "(classic protocol): Empty, lag 2",
            "uniform): Stable, lag 2",
        ],
    );
    assert!(!text.contains('\u{1b}'));
    assert_eq!(column(&broker, "lag"), json!([2, null]));
    assert_eq!(column(&broker, "member_id"), json!(["m\u{1b}", "m\u{1b}"]));

    let refusal = |line, phrase| assert_mentions(&complaint(run(&broker, line, b"y\n")), &[phrase]);
    refusal("group reset g --to start --yes", "has 1 member");
    refusal("group delete g --yes", "has 1 member");
    refusal(
        "group delete-offsets g --topic t --yes",
        "GROUP_SUBSCRIBED_TO_TOPIC",
    );
    member.leave(&mut client);
    refusal("group reset g --to start", "add --yes");
    refusal("group delete g", "add --yes");
    refusal(
        "group reset g --to end --topic t --partition 2 --yes",
        "no partition 2",
    );
    refusal("group reset g --to end --topic u --yes", "UNKNOWN_TOPIC");
    let plan = json!({"topic": "t", "partition": 0, "old_offset": 1, "new_offset": 3});
    assert_eq!(
        objects(&ask(&broker, "group reset g --to end --dry-run --json")),
        [plan]
    );
    assert_eq!(column(&broker, "committed_offset"), json!([1]));

    let notes = |line| String::from_utf8(run(&broker, line, b"").stderr).unwrap();
    assert_eq!(notes("group reset g --to 3 --dry-run"), "");
    assert_mentions(
        &notes("group reset g --to 1896076800 --dry-run"),
        &["past the end of 1 of the partitions", "epoch seconds"],
    );

    for (to, offset) in [
        ("start", 0),
        ("2", 2),
        ("99", 3),
        ("time:1500", 1),
        ("time:3001", 3),
    ] {
        ask(&broker, &format!("group reset g --topic t --to {to} --yes"));
        assert_eq!(
            column(&broker, "committed_offset"),
            json!([offset, 0]),
            "{to}"
        );
    }
    for (by, offset) in [(-2, 1), (1, 2), (i64::MAX, 3), (i64::MIN, 0)] {
        ask(&broker, &format!("group reset g --by {by} --yes"));
        assert_eq!(column(&broker, "committed_offset"), json!([offset, 0]));
    }
    refusal("group reset new --topic t --by 1", "no offsets there");
    ask(
        &broker,
        "group delete-offsets g --topic t --partition 0 --yes",
    );
    assert_eq!(column(&broker, "partition"), json!([1]));
    ask(&broker, "group delete g --yes");
    refusal("group describe g", "there is no group");
}

#[test]
fn the_exports_follow_groups_and_offsets() {
    let (mut broker, mut client) = Broker::with_topic(1);
    let folder = broker.data().join("config");
    let (offsets, groups) = (
        folder.join("consumerOffset.json"),
        folder.join("subscriptionGroup.json"),
    );
    let read = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    client.call(9, &commit(AWKWARD, 5));
    let key = format!("t@{AWKWARD}");
    wait_until("the group is exported", || {
        groups.exists() && read(&groups)["subscriptionGroupTable"][AWKWARD]["groupName"] == AWKWARD
    });
    assert_eq!(read(&offsets)["offsetTable"], json!({&key: {"0": 5}}));

    let inode = groups.metadata().unwrap().ino();
    client.call(9, &commit(AWKWARD, 6));
    broker.stop();
    assert_eq!(read(&offsets)["offsetTable"], json!({&key: {"0": 6}}));
    assert_eq!(groups.metadata().unwrap().ino(), inode);
}
