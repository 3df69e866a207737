//! What the page of metrics counts.

use std::fs;

use crate::support::batches::batch;
use crate::support::cluster::Cluster;
use crate::support::commands::ask;
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::{Broker, OK, wait_until};

#[test]
fn metrics_count_what_clients_did_and_are_all_documented() {
    let broker = Broker::running(&[WITH_HTTP, "log.flush.offset.checkpoint.interval.ms=50"]);
    let mut client = broker.connect();
    client.create("t", 4, &[]);
    let records = batch(&["a", "b", "c"]);
    client.produce("t", 0, records.clone());
    client.produce("t", 1, records.clone());
    assert_eq!(client.values("t", 1).len(), 3);
    assert_ne!(client.delete("absent"), OK);

    let page = scrape(&broker);
    let batch_bytes = records.len() as f64;
    let unknown = r#"api="DELETE_TOPICS",error="UNKNOWN_TOPIC_OR_PARTITION""#;
    for (name, labels, expected) in [
        ("build_info", env!("CARGO_PKG_VERSION"), 1.0),
        ("shard_up", "", 3.0),
        ("connections", "", 1.0),
        ("partitions", "", 4.0),
        ("offline_partitions", "", 0.0),
        ("requests_total", r#"api="PRODUCE""#, 2.0),
        ("request_errors_total", unknown, 1.0),
        ("request_errors_total", "", 1.0),
        ("appended_records_total", "", 6.0),
        ("appended_bytes_total", "", 2.0 * batch_bytes),
        ("fetched_records_total", "", 3.0),
        ("fetched_bytes_total", "", batch_bytes),
        ("commit_rounds_total", "", 2.0),
        ("request_seconds_count", r#"kind="produce""#, 2.0),
        ("topic_appended_records_total", r#"topic="t""#, 6.0),
        ("topic_fetched_bytes_total", r#"topic="t""#, batch_bytes),
        ("topic_size_bytes", r#"topic="t""#, 2.0 * batch_bytes),
    ] {
        assert_eq!(sum(&page, name, labels), expected, "{name}");
    }
    for name in [
        "received_bytes_total",
        "sent_bytes_total",
        "commit_round_bytes_total",
        "memory_limit_bytes",
        "disk_free_bytes",
    ] {
        assert!(sum(&page, name, "") > batch_bytes, "{name}");
    }
    assert!(sum(&page, "sync_seconds_bucket", "+Inf") >= 2.0);
    wait_until("a checkpoint is counted", || {
        sum(&scrape(&broker), "checkpoints_total", "") > 0.0
    });

    let docs = fs::read_to_string("docs/operating.md").unwrap();
    for line in page.lines() {
        if let Some((name, _)) =
            (line.strip_prefix("# TYPE corelane_")).and_then(|l| l.split_once(' '))
        {
            assert!(
                docs.contains(&format!("`{name}`")),
                "{name} is undocumented"
            );
        }
    }
}

#[test]
fn a_groups_coordinator_reports_its_lag_in_the_partitions_of_every_broker() {
    let mut cluster = Cluster::running(&[WITH_HTTP, "offsets.topic.num.partitions=1"]);
    cluster.create("t", 3, 1, &[]);
    for index in [0, 1, 1, 2] {
        cluster.produce("t", index, "v");
    }
    ask(
        cluster.node(1),
        "group reset a\"\nb --topic t --to start --yes",
    );
    let coordinator = cluster.leader("__consumer_offsets", 0);
    let labels = r#"{group="a\"\nb",topic="t"}"#;
    wait_until("the lag is reported", || {
        let page = scrape(cluster.node(coordinator));
        page.contains(&format!("group_lag{labels} 4\n"))
            && page.contains(&format!("group_lag_max{labels} 2\n"))
    });
}
