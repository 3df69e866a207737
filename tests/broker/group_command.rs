//! `corelane group`, run against a broker as an operator would.

use serde_json::{Value, json};

use crate::commits::commit;
use crate::consumer_protocol::Member;
use crate::support::batches::timed;
use crate::support::commands::{ask, complaint, objects, run};
use crate::support::{Broker, assert_mentions, http};

/// A group id that needs escaping, on a terminal and in JSON.
pub const AWKWARD: &str = "a@\"b\"\\\n\u{1b}[2Jé";

/// Of each partition of `g`.
fn column(broker: &Broker, field: &str) -> Value {
    let group = objects(&ask(broker, "group describe g --json")).remove(0);
    http::column(&group["partitions"], field)
}

#[test]
fn a_group_is_described_reset_and_deleted() {
    let (broker, mut client) = Broker::with_topic(2);
    client.produce("t", 0, timed(&[1000, 2000, 3000], "v"));
    client.call(9, &commit("g", &[(0, 1)]));
    client.call(9, &commit(AWKWARD, &[(0, 1)]));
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
