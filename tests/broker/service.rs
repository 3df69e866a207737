//! The broker as a service: its HTTP pages, what it tells systemd, and its exports.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use serde_json::{Value, json};

use crate::commands::{ask, objects};
use crate::support::batches::{batch, sized};
use crate::support::cluster::Cluster;
use crate::support::http::WITH_HTTP;
use crate::support::{Broker, OK, assert_mentions, corelane, requests, wait_until};

fn connect(broker: &Broker) -> TcpStream {
    TcpStream::connect(broker.http().address).unwrap()
}

fn send(broker: &Broker, request: &str) -> String {
    let (mut stream, mut response) = (connect(broker), String::new());
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

pub fn get(broker: &Broker, path: &str) -> String {
    send(broker, &format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n"))
}

/// The sum of the samples of the metric `name` whose labels include `labels`.
pub fn sum(page: &str, name: &str, labels: &str) -> f64 {
    let start = format!("corelane_{name}{{");
    let lines = page.lines().filter(|line| line.starts_with(&start));
    let values = Vec::from_iter(lines.filter(|line| line.contains(labels)).map(|line| {
        let (_, value) = line.rsplit_once(' ').unwrap();
        value.parse::<f64>().unwrap()
    }));
    assert!(!values.is_empty(), "no {name} with {labels} in:\n{page}");
    values.iter().sum()
}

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

    let page = get(&broker, "/metrics");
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
        sum(&get(&broker, "/metrics"), "checkpoints_total", "") > 0.0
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
        let page = get(cluster.node(coordinator), "/metrics");
        page.contains(&format!("group_lag{labels} 4\n"))
            && page.contains(&format!("group_lag_max{labels} 2\n"))
    });
}

#[test]
fn every_line_of_a_json_log_is_an_object_also_that_of_a_refusal() {
    let settings =
        ["listeners=SSL://127.0.0.1:0", "un\"known=1"].map(|it| format!("--override={it}"));
    let output = corelane()
        .args(["serve", "--log-format", "json"])
        .args(settings)
        .output()
        .unwrap();
    let lines = objects(str::from_utf8(&output.stderr).unwrap());
    let levels = Vec::from_iter(lines.iter().map(|it| it["level"].as_str().unwrap()));
    assert_eq!(levels, ["WARN", "ERROR"]);
    assert_mentions(
        lines[1]["message"].as_str().unwrap(),
        &["ssl.keystore.location"],
    );
}

#[test]
fn bad_and_idle_http_clients_keep_nobody_out() {
    let broker = Broker::running(&[WITH_HTTP]);
    let mut idle = Vec::from_iter((0..100).map(|_| connect(&broker)));
    let endless = format!("{:a<16384}", "GET / HTTP/1.1\r\nLong: ");
    for (request, status) in [
        ("GET /healthz HTTP/1.0\r\n\r\n", 200),
        ("GET /readyz?verbose HTTP/1.1\r\n\r\n", 200),
        ("GET /nothing HTTP/1.1\r\nHost: localhost\r\n\r\n", 404),
        ("POST /metrics HTTP/1.1\r\n\r\n", 405),
        ("\0\0\0\x01", 400),
        (&endless, 431),
    ] {
        assert_mentions(&send(&broker, request), &[&format!("HTTP/1.1 {status} ")]);
    }
    assert!(send(&broker, "HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0, "the oldest is closed");
}

#[test]
fn a_taken_http_port_stops_the_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let mut broker = Broker::new(&[&format!("http.listener={address}")]);
    let phrases = [&address, "in use", "choose another in http.listener"];
    assert_mentions(&broker.refusal(), &phrases);
}

#[test]
fn systemd_hears_of_each_phase_on_either_kind_of_socket() {
    for is_abstract in [false, true] {
        let mut broker = Broker::new(&[]);
        let path = broker.root().join("notify").display().to_string();
        let (address, name) = match is_abstract {
            true => (SocketAddr::from_abstract_name(&path), format!("@{path}")),
            false => (SocketAddr::from_pathname(&path), path),
        };
        let socket = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
        let expect = |start: &str| loop {
            let mut buffer = [0; 256];
            let length = socket.recv(&mut buffer).unwrap();
            if buffer[..length].starts_with(start.as_bytes()) {
                break;
            }
        };
        broker.export("NOTIFY_SOCKET", &name);
        broker.export("WATCHDOG_USEC", "4000000");
        broker.start();
        expect("STATUS=Recovering");
        expect("READY=1\nSTATUS=Serving on PLAINTEXT://");
        expect("WATCHDOG=1");
        broker.stop();
        expect("STOPPING=1");
    }
}

#[test]
fn a_stop_that_waits_for_a_client_is_not_ready_and_asks_for_time() {
    let mut broker = Broker::new(&[WITH_HTTP, "socket.send.buffer.bytes=4096"]);
    let path = broker.root().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
    broker.export("NOTIFY_SOCKET", path.to_str().unwrap());
    broker.start();
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    client.produce("t", 0, sized(900_000));
    // A reply that is never read holds the stop up.
    client.send(12, &requests::fetch("t", &[(0, 0)]));
    wait_until("the reply is on its way", || {
        sum(&get(&broker, "/metrics"), "fetched_records_total", "") > 0.0
    });
    let mut probe = connect(&broker);
    std::thread::scope(|scope| {
        scope.spawn(|| broker.stop());
        for start in ["STOPPING=1", "EXTEND_TIMEOUT_USEC="] {
            let mut buffer = [0; 256];
            while !buffer.starts_with(start.as_bytes()) {
                socket.recv(&mut buffer).unwrap();
            }
        }
        let mut response = String::new();
        probe.write_all(b"GET /readyz HTTP/1.1\r\n\r\n").unwrap();
        probe.read_to_string(&mut response).unwrap();
        assert_mentions(&response, &["HTTP/1.1 503", "stopping"]);
        drop(client);
    });
}

fn exported(broker: &Broker) -> Value {
    let text = fs::read(broker.data().join("config/topics.json")).unwrap();
    serde_json::from_slice::<Value>(&text).unwrap()["topicConfigTable"].take()
}

#[test]
fn topics_json_follows_the_topics_and_outlasts_a_failure() {
    let mut broker = Broker::running(&[]);
    assert_eq!(exported(&broker), json!({}));
    let mut client = broker.connect();
    client.create("a", 3, &["segment.ms=5"]);
    wait_until("a is exported", || exported(&broker)["a"].is_object());
    let topic = &exported(&broker)["a"];
    assert_eq!(topic["topicName"], "a");
    assert_eq!(topic["writeQueueNums"], 3);
    assert_eq!(topic["attributes"], json!({"segment.ms": "5"}));

    let obstacle = broker.data().join("config/topics.json.tmp");
    fs::create_dir(&obstacle).unwrap();
    client.create("b", 1, &[]);
    wait_until("it warns", || broker.log().contains("stays out of date"));
    fs::remove_dir(obstacle).unwrap();
    wait_until("b is exported", || exported(&broker)["b"].is_object());

    assert_eq!(client.delete("a"), OK);
    broker.stop();
    assert!(exported(&broker)["a"].is_null());
}

#[test]
fn jafkas_lists_shape_new_topics_and_the_start_names_the_relaxed() {
    let lists = [
        "topic.partition.count.map=a:4, b:2",
        "topic.flush.intervals.ms=a: 3000",
    ];
    let mut broker = Broker::running(&lists);
    let mut client = broker.connect();
    client.create("a", -1, &[]);
    client.create("b", 1, &[]);
    let counts = ["a", "b"].map(|topic| client.describe(topic).partitions.len());
    assert_eq!(counts, [4, 1]);
    broker.restart(Broker::stop);
    assert_mentions(&broker.log(), &["relaxed topics: a;"]);
    assert!(!broker.log().contains("relax every topic"));

    broker.set("flushDiskType=ASYNC_FLUSH");
    broker.restart(Broker::stop);
    let phrases = ["relax every topic", "relaxed topics: a, b;"];
    assert_mentions(&broker.log(), &phrases);
}
