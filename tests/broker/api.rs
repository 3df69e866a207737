//! What the HTTP API does. `api_access.rs` has whom it does it for.

use serde_json::{Value, json};

use crate::consumer_protocol::Member;
use crate::support::batches::{sized, timed};
use crate::support::cluster::Cluster;
use crate::support::http::{Http, WITH_HTTP, column};
use crate::support::{Broker, MIB, assert_mentions};

fn with_topic(partitions: i32) -> (Broker, Http) {
    let broker = Broker::running(&[WITH_HTTP, "offsets.topic.num.partitions=1"]);
    let http = broker.http();
    http.call(
        "POST topics",
        json!({"name": "t", "partitions": partitions}),
    );
    (broker, http)
}

fn values(page: &Value) -> Value {
    column(&page["records"], "value")
}

#[test]
fn a_topic_is_created_changed_and_deleted() {
    let (_broker, http) = with_topic(1);
    http.call(
        "PATCH topics/t",
        json!({"partitions": 3, "configs": {"retention.ms": 5000}}),
    );
    assert_eq!(
        column(&http.get("topics")["topics"], "partition_count"),
        json!([3])
    );
    let topic = http.get("topics/t");
    assert_eq!(
        topic["configs"]["retention.ms"],
        json!({"value": "5000", "source": "topic"})
    );
    assert_eq!(column(&topic["partitions"], "end_offset"), json!([0, 0, 0]));
    http.call("PATCH topics/t", json!({"configs": {"retention.ms": null}}));
    assert!(http.get("topics/t")["configs"]["retention.ms"].is_null());
    assert_eq!(
        column(&http.get("brokers")["brokers"], "leaders"),
        json!([3])
    );
    http.call("DELETE topics/t", "");
    assert_eq!(http.status("GET topics/t"), 404);
}

#[test]
fn a_mistake_gets_its_status_and_its_cause_and_changes_nothing() {
    let (_broker, http) = with_topic(1);
    let large = json!({"records": [{"value": "a"}, {"value": "x".repeat(MIB + 100)}]}).to_string();
    let many = json!({"records": vec![json!({}); 10_001]}).to_string();
    let square = json!({"to": "end", "topics": vec!["t"; 1000], "partitions": vec![0; 1000]});
    for (line, body, status, cause) in [
        ("POST topics/t/records", &*many, 413, "10000 records"),
        (
            "POST groups/g/reset",
            &square.to_string(),
            400,
            "200000 partitions",
        ),
        (
            "POST topics",
            r#"{"name":"t"}"#,
            409,
            "TOPIC_ALREADY_EXISTS",
        ),
        (
            "POST topics",
            r#"{"name":"a b"}"#,
            400,
            "only ASCII letters",
        ),
        (
            "POST topics",
            r#"{"name":"u","partition":2}"#,
            400,
            "unknown field `partition`",
        ),
        (
            "POST topics",
            r#"{"name":"u","configs":{"retention":1}}"#,
            400,
            "INVALID_CONFIG",
        ),
        ("POST topics", "{", 400, "in the body"),
        (
            "POST topics",
            &" ".repeat(2 * MIB + 1),
            413,
            "2097152 bytes",
        ),
        ("PUT topics", "", 405, "GET, POST"),
        ("GET topic", "", 404, "openapi.json"),
        ("GET topics/%ff", "", 400, "UTF-8"),
        ("GET topics/t/records?limit=1001", "", 400, "from 1 to 1000"),
        ("GET topics/t/records?from=soon", "", 400, "in from"),
        ("GET topics/t/records?cursor=0", "", 400, "PARTITION:OFFSET"),
        (
            "GET topics/t/records?partition=1",
            "",
            404,
            "no partition 1",
        ),
        ("GET topics/t/find?since=1", "", 400, "in since"),
        (
            "POST topics/u/records",
            r#"{"records":[{}]}"#,
            404,
            "topic u",
        ),
        (
            "POST topics/t/records",
            r#"{"records":[{},{"valeu":1}]}"#,
            400,
            "in record 1",
        ),
        (
            "POST topics/t/records",
            r#"{"records":[{},{"partition":1}]}"#,
            404,
            "no partition 1",
        ),
        ("POST topics/t/records", &large, 413, "record 1"),
        ("GET groups/g", "", 404, "no group"),
        (
            "POST groups/g/reset?dry_run=true",
            r#"{"to":"end"}"#,
            400,
            "in the body",
        ),
    ] {
        let answer = http.send(line, body);
        assert_eq!(answer.status, status, "{line}: {answer:?}");
        assert_mentions(&answer.body, &[cause]);
    }
    assert_eq!(values(&http.get("topics/t/records")), json!([]));
    assert!(
        !column(&http.get("topics")["topics"], "name")
            .to_string()
            .contains("\"u\"")
    );
}

#[test]
fn pages_follow_each_other_without_a_gap_or_a_double() {
    let (_broker, http) = with_topic(3);
    let records = Vec::from_iter((0..20).map(|it| json!({"partition": it % 3, "value": it})));
    let stored = http.call("POST topics/t/records", json!({"records": records}));
    assert_eq!(
        column(&stored["records"], "offset"),
        Value::from_iter((0..20).map(|it| it / 3))
    );
    let (mut page, mut seen) = (json!({"cursor": "", "complete": false}), Vec::<i32>::new());
    while page["complete"] == false {
        page = http.call(
            "POST topics/t/read",
            json!({"limit": 3, "cursor": page["cursor"]}),
        );
        let read = values(&page).as_array().unwrap().clone();
        assert!(read.len() <= 3);
        seen.extend(
            read.iter()
                .map(|it| it.as_str().unwrap().parse::<i32>().unwrap()),
        );
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..20));
    http.call(
        "POST topics/t/records",
        json!({"records": [{"value": "later"}]}),
    );
    let next = http.get(&format!(
        "topics/t/records?cursor={}",
        page["cursor"].as_str().unwrap()
    ));
    assert_eq!(values(&next), json!(["later"]));
}

#[test]
fn records_are_chosen_by_time_key_text_and_headers() {
    let (_broker, http) = with_topic(2);
    let records = json!([
        {"partition": 0, "timestamp": 1, "key": "ann", "value": "Tea", "headers": {"tag": "paid", "n": 1}},
        {"partition": 0, "timestamp": 4, "key": "bob", "value": "rum", "headers": {"n": 5}},
        {"partition": 1, "timestamp": 2, "key": "ann", "value": "gin"},
        {"partition": 1, "timestamp": 3, "value": "tea.", "headers": {"tag": "paid"}},
    ]);
    http.call("POST topics/t/records", json!({"records": records}));
    for (query, expected) in [
        ("records?from=last:1", json!(["rum", "tea."])),
        ("records?from=time:4", json!(["rum"])),
        ("records?newest=true&limit=3", json!(["rum", "gin", "tea."])),
        ("records?contains=TEA", json!(["Tea", "tea."])),
        ("records?contains=a.", json!(["tea."])),
        ("records?tags=paid&partition=1", json!(["tea."])),
        ("records?filter=n+%3E+2", json!(["rum"])),
        ("find?key=ann", json!(["Tea", "gin"])),
        ("find?since=time:2&until=time:3", json!(["gin", "tea."])),
    ] {
        let page = http.get(&format!("topics/t/{query}"));
        assert_eq!(
            (values(&page), &page["complete"]),
            (expected, &json!(true)),
            "{query}"
        );
    }
    assert_eq!(http.get("topics/t/find?key=ann&limit=1")["complete"], false);
}

#[test]
fn of_many_writers_at_once_each_is_stored_once_or_not_at_all_and_none_leaves_a_producer_id() {
    let (_broker, http) = with_topic(1);
    let write = || {
        http.send("POST topics/t/records", r#"{"records":[{}]}"#)
            .status
    };
    let statuses = std::thread::scope(|scope| {
        [(); 60]
            .map(|()| scope.spawn(write))
            .map(|it| it.join().unwrap())
    });
    assert!(
        statuses.iter().all(|it| [200, 503].contains(it)),
        "{statuses:?}"
    );
    assert_eq!(
        http.get("topics/t/records")["scanned"],
        statuses.iter().filter(|it| **it == 200).count()
    );
    assert_mentions(
        &http.send("GET /metrics", "").body,
        &["state_bytes{kind=\"producers\"} 0\n"],
    );
}

#[test]
fn large_records_are_cut_or_end_the_page() {
    let (broker, http) = with_topic(1);
    let mut client = broker.connect();
    (0..8).for_each(|_| _ = client.produce("t", 0, sized(1_000_000)));
    let cut = http.get("topics/t/records?field_bytes=10");
    assert_eq!(
        column(&cut["records"], "value_bytes"),
        json!(vec![1_000_000; 8])
    );
    let whole = http.get("topics/t/records");
    assert!(whole["complete"] == false && whole["scanned"].as_u64() < Some(8));
}

#[test]
fn a_group_is_reset_after_a_preview_unless_it_has_members() {
    let (broker, http) = with_topic(1);
    let mut client = broker.connect();
    client.produce("t", 0, timed(&[1000, 2000, 3000], "v"));
    let path = "groups/a%2F%22b%0A";
    http.call(
        &format!("POST {path}/reset"),
        json!({"to": "start", "topics": ["t"]}),
    );
    let listed = &http.get("groups")["groups"][0];
    assert_eq!(
        (&listed["id"], &listed["lag"]),
        (&json!("a/\"b\n"), &json!(3))
    );
    for (dry_run, lag) in [(true, 3), (false, 1)] {
        let plan = http.call(
            &format!("POST {path}/reset"),
            json!({"to": "time:2500", "dry_run": dry_run}),
        );
        assert_eq!(column(&plan["partitions"], "new_offset"), json!([2]));
        assert_eq!(http.get(path)["lag"], lag);
    }
    http.call(&format!("DELETE {path}"), "");
    assert_eq!(http.status(&format!("GET {path}")), 404);

    Member::new("m").beat(&mut client);
    assert_eq!(
        http.send("POST groups/g/reset", json!({"to": "end"}))
            .status,
        409
    );
    assert_eq!(http.status("DELETE groups/g"), 409);
}

#[test]
fn any_broker_serves_the_partitions_of_all() {
    let mut cluster = Cluster::running(&[WITH_HTTP]);
    cluster.create("t", 3, 1, &[]);
    let records = Vec::from_iter((0..3).map(|it| json!({"partition": it, "value": it})));
    cluster
        .node(1)
        .http()
        .call("POST topics/t/records", json!({"records": records}));
    let http = cluster.node(2).http();
    assert_eq!(
        values(&http.get("topics/t/records")),
        json!(["0", "1", "2"])
    );
    assert_eq!(
        column(&http.get("cluster")["brokers"], "up"),
        json!([true, true, true])
    );
}
