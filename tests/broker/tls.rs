//! Listeners with TLS: their records, their clients' certificates, and the renewal of their own.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpListener;
use std::path::Path;

use kafka_protocol::ResponseError::{InvalidRequest, TopicAuthorizationFailed};
use kafka_protocol::messages::{ApiVersionsRequest, FetchRequest, ProduceRequest};

use crate::acls::AUTHORIZER;
use crate::support::batches::{self, batch};
use crate::support::commands::{ask, complaint, run};
use crate::support::configs::{self, BROKER, DELETE, SET};
use crate::support::tls::{Authority, TlsClient};
use crate::support::{Broker, Client, KIB, OK, assert_mentions, corelane, requests, wait_until};

const LOOPBACK: &[&str] = &["127.0.0.1"];

/// A broker with the topic `t`, whose first listener is plaintext and whose second has TLS.
struct Site {
    broker: Broker,
    authority: Authority,
}

impl Site {
    fn new(settings: &[&str]) -> Self {
        let (mut broker, authority) = (Broker::new(settings), Authority::new());
        broker.set("listeners=PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0");
        for setting in authority.settings("broker", LOOPBACK) {
            broker.set(&setting);
        }
        Self { broker, authority }
    }

    fn running(settings: &[&str]) -> Self {
        let mut site = Self::new(settings);
        site.broker.start();
        site.broker.connect().create("t", 1, &[]);
        site
    }

    fn address(&self) -> String {
        self.broker.addresses().remove(1)
    }

    fn connect(&self, identity: Option<&Path>) -> TlsClient {
        self.authority.connect(&self.address(), identity)
    }

    fn await_log(&self, phrase: &str) {
        wait_until(phrase, || self.broker.log().contains(phrase));
    }
}

fn write(client: &mut TlsClient, value: &str) -> std::io::Result<i16> {
    let response = client.call(12, &requests::produce("t", [(0, batch(&[value]))]))?;
    Ok(response.responses[0].partition_responses[0].error_code)
}

#[test]
fn requests_of_every_size_arrive_whole_however_their_records_are_cut() {
    let site = Site::running(&[]);
    let mut client = site.connect(None);
    client.0.flush().unwrap();
    client.0.conn.set_buffer_limit(None);
    let sizes = [
        1,
        16 * KIB - 120,
        16 * KIB,
        7,
        64 * KIB,
        3,
        900 * KIB,
        70 * KIB,
        2,
    ];
    let values =
        sizes.map(|size| String::from_iter((0..size).map(|at| (33 + at % 89) as u8 as char)));
    for piece_bytes in [997, 17 * KIB, usize::MAX] {
        let mut records = Vec::new();
        for value in &values {
            let request = TlsClient::encode(12, &requests::produce("t", [(0, batch(&[value]))]));
            client.0.conn.writer().write_all(&request).unwrap();
            client.0.conn.refresh_traffic_keys().unwrap();
        }
        while client.0.conn.write_tls(&mut records).unwrap() > 0 {}
        for piece in records.chunks(piece_bytes) {
            client.0.sock.write_all(piece).unwrap();
        }
        for _ in &values {
            let response = client.receive::<ProduceRequest>(12).unwrap();
            assert_eq!(response.responses[0].partition_responses[0].error_code, OK);
        }
    }
    let expected = Vec::from_iter(values.iter().cycle().take(3 * values.len()).cloned());
    assert!(site.broker.connect().values("t", 0) == expected);
}

#[test]
fn replies_that_the_socket_has_no_room_for_arrive_whole() {
    let site = Site::running(&["socket.send.buffer.bytes=4096"]);
    let (mut client, value) = (site.connect(None), "0123456789".repeat(30 * KIB));
    assert_eq!(write(&mut client, &value).unwrap(), OK);
    for _ in 0..3 {
        client.send(12, &requests::fetch("t", &[(0, 0)])).unwrap();
    }
    for _ in 0..3 {
        let response = client.receive::<FetchRequest>(12).unwrap();
        let records = batches::records(&response.responses[0].partitions[0]);
        assert!(batches::value(&records[0]) == value);
    }
}

#[test]
fn a_request_passes_senders_that_hold_all_memory_for_arriving_ones() {
    let site = Site::running(&[
        "num.shards=1",
        "memory.bytes=33554432",
        "socket.request.read.timeout.ms=600000",
    ]);
    let stall = |length: usize| {
        let mut slow = site.broker.connect();
        slow.write(&(length as u32).to_be_bytes());
        slow.write(&[0; 50 * KIB]);
        slow
    };
    let _slow = Vec::from_iter([60 * KIB, 900 * KIB].repeat(30).into_iter().map(stall));
    let mut client = site.connect(None);
    for bytes in [10, 5 * KIB, 20 * KIB, 700 * KIB] {
        assert_eq!(write(&mut client, &"x".repeat(bytes)).unwrap(), OK);
    }
}

#[test]
fn each_side_notices_the_farewell_of_the_other() {
    let mut site = Site::running(&[]);
    let (mut leaving, mut staying) = (site.connect(None), site.connect(None));
    let poll = requests::long_poll("t", &[(0, 0)]).with_max_wait_ms(i32::MAX);
    leaving.send(12, &poll).unwrap();
    leaving.0.conn.send_close_notify();
    leaving.0.flush().unwrap();
    leaving.receive::<FetchRequest>(12).unwrap();
    assert_eq!(leaving.0.read(&mut [0]).unwrap(), 0);

    assert_eq!(write(&mut staying, "v").unwrap(), OK);
    site.broker.stop();
    assert_eq!(staying.0.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_handshake_that_is_none_or_never_ends_is_cut_off_and_harms_nobody() {
    let mut site = Site::running(&[]);
    let is_closed = |mut client: Client| {
        let end = client.stream.read_to_end(&mut Vec::new());
        assert!(end.is_ok() || end.is_err_and(|it| it.kind() == ErrorKind::ConnectionReset));
    };
    let mut plaintext = Client::connect(&site.address());
    plaintext.send(3, &ApiVersionsRequest::default());
    is_closed(plaintext);
    site.await_log("the other side does not speak TLS");

    // A greeting of the largest size, a byte to each record.
    let greeting = [1, 0, 0xff, 0xff].into_iter().chain([0; 20_000]);
    let records = Vec::from_iter(greeting.flat_map(|byte| [22, 3, 1, 0, 1, byte]));
    let mut endless = Client::connect(&site.address());
    drop(endless.stream.write_all(&records));
    is_closed(endless);
    site.await_log("a message of the handshake has over 20480 bytes");

    let mut damaged = site.connect(None);
    assert_eq!(write(&mut damaged, "v").unwrap(), OK);
    let record = [&[23, 3, 3, 0, 32][..], &[0; 32]].concat();
    damaged.0.sock.write_all(&record).unwrap();
    assert_mentions(
        &damaged.0.read(&mut [0]).unwrap_err().to_string(),
        &["BadRecordMac"],
    );

    for _ in 0..60 {
        let mut plaintext = Client::connect(&site.address());
        plaintext.send(3, &ApiVersionsRequest::default());
        is_closed(plaintext);
    }
    assert!(site.broker.log().matches("does not speak TLS").count() < 60);

    site.broker.set("connection.login.timeout.ms=100");
    site.broker.restart(Broker::stop);
    is_closed(Client::connect(&site.address()));
    site.await_log("took longer than connection.login.timeout.ms");
}

#[test]
fn a_certificate_names_its_user() {
    let mut site = Site::new(&[
        AUTHORIZER,
        "super.users=User:ann",
        "listener.name.ssl.ssl.client.auth=required",
        "ssl.principal.mapping.rules=RULE:^CN=(.*)@example$/$1/L",
    ]);
    site.broker.start();
    let of = |authority: &Authority, name| authority.write(name, &authority.issue(name, &[]));
    let [ann, bob, unmapped] =
        ["Ann@example", "bob@example", "ann"].map(|it| of(&site.authority, it));
    let mut admin = site.connect(Some(&ann));
    admin.call(7, &requests::create("t", 1, &[])).unwrap();
    assert_eq!(write(&mut admin, "v").unwrap(), OK);
    let refused = TopicAuthorizationFailed.code();
    assert_eq!(write(&mut site.connect(Some(&bob)), "v").unwrap(), refused);
    site.await_log("User:bob");

    let other = Authority::new();
    for identity in [None, Some(unmapped), Some(of(&other, "Ann@example"))] {
        write(&mut site.connect(identity.as_deref()), "v").unwrap_err();
    }
    site.await_log("ssl.principal.mapping.rules has none for \"CN=ann\"");

    site.broker
        .set("listener.name.ssl.ssl.client.auth=requested");
    site.broker.restart(Broker::stop);
    assert_eq!(write(&mut site.connect(None), "v").unwrap(), refused);
    assert_eq!(write(&mut site.connect(Some(&ann)), "v").unwrap(), OK);
    write(&mut site.connect(Some(&other.path("Ann@example"))), "v").unwrap_err();
}

#[test]
fn a_changed_file_is_taken_up_unless_it_is_bad() {
    let site = Site::running(&[]);
    let (authority, mut earlier) = (&site.authority, site.connect(None));
    assert_eq!(write(&mut earlier, "v").unwrap(), OK);
    let renewed = authority.issue("broker", LOOPBACK);
    authority.write("broker", &renewed);
    wait_until("it is shown", || site.connect(None).was_shown(&renewed));

    authority.write("broker", &renewed[..renewed.len() - 100]);
    site.await_log("the listener SSL keeps its former certificates");
    assert!(site.connect(None).was_shown(&renewed));
    assert_eq!(write(&mut earlier, "v").unwrap(), OK);
}

#[test]
fn kafkas_way_changes_the_stores_at_once_and_for_good() {
    const LOCATION: &str = "listener.name.ssl.ssl.keystore.location";
    const PASSWORD: &str = "listener.name.ssl.ssl.key.password";
    let mut site = Site::running(&[]);
    let alter = |site: &Site, broker, edits: &[(&str, i8, &str)]| {
        let request = configs::alter_any(BROKER, broker, edits);
        let result = site.broker.connect().call(1, &request).responses.remove(0);
        let message = result.error_message.map(|it| it.to_string());
        (result.error_code, message.unwrap_or_default())
    };
    let path = site.authority.path("next").display().to_string();
    let edits = [(LOCATION, SET, &*path), (PASSWORD, SET, "hunter2")];
    let mut shown = String::new();
    // The second time, only the file changes.
    for _ in 0..2 {
        shown = site.authority.issue("broker", LOOPBACK);
        site.authority.write("next", &shown);
        assert_eq!(alter(&site, "1", &edits).0, OK);
        assert!(site.connect(None).was_shown(&shown));
    }

    let (key, _) = shown.split_once("-----BEGIN CERT").unwrap();
    let stores = [
        (
            site.authority.issue("other", LOOPBACK),
            "ssl.allow.dn.changes",
        ),
        (site.authority.issue("broker", &[]), "ssl.allow.san.changes"),
        (
            format!("{key}{}", site.authority.issue("broker", LOOPBACK)),
            "does not belong",
        ),
        ("text".into(), "neither JKS"),
    ];
    for (content, cause) in stores {
        let bad = site.authority.write("bad", &content).display().to_string();
        let (code, message) = alter(&site, "1", &[(LOCATION, SET, &bad)]);
        assert_eq!(code, InvalidRequest.code());
        assert_mentions(&message, &[cause]);
    }
    for (broker, name, cause) in [
        ("", LOCATION, "only for one broker"),
        ("1", "ssl.keystore.location", "only as listener.name.NAME."),
        (
            "1",
            "listener.name.plaintext.ssl.keystore.location",
            "no listener",
        ),
        ("1", "listener.name.ssl.ssl.client.auth", "cannot change"),
    ] {
        assert_mentions(&alter(&site, broker, &[(name, SET, &path)]).1, &[cause]);
    }

    let mut told = site.broker.log();
    let mut client = site.broker.restart(Broker::kill);
    assert!(site.connect(None).was_shown(&shown));
    assert_eq!(configs::setting(&mut client, BROKER, "1", LOCATION).0, path);
    told += &format!("{:?}", client.call(4, &configs::describe(BROKER, "1", &[])));
    for file in site
        .broker
        .files("metadata")
        .iter()
        .filter(|it| it.ends_with(".log"))
    {
        let file = site.broker.data().join("metadata").join(file);
        told += &ask(&site.broker, &format!("dump {}", file.display()));
    }
    assert!(told.matches(PASSWORD).count() >= 3 && !told.contains("hunter2"));
    assert_eq!(alter(&site, "1", &[(LOCATION, DELETE, "")]).0, OK);
    assert!(!site.connect(None).was_shown(&shown));
}

#[test]
fn commands_connect_as_a_file_of_kafkas_clients_says() {
    let mut site = Site::new(&["ssl.client.auth=required"]);
    site.broker.set("listeners=SSL://127.0.0.1:0");
    site.broker.start();
    let (broker, authority) = (&site.broker, &site.authority);
    let own = authority.settings("ann", &[]).join("\n");
    let option = |more: &str| {
        let file = authority.write("client", &format!("security.protocol=SSL\n{own}\n{more}"));
        format!("--command-config {}", file.display())
    };
    let (secure, lines) = (
        option("acks=1"),
        format!("{}\n", "v".repeat(999)).repeat(2000),
    );
    ask(broker, &format!("{secure} topic create t"));
    let produced = run(broker, &format!("produce {secure} t"), lines.as_bytes());
    assert_mentions(
        &String::from_utf8_lossy(&produced.stderr),
        &["ignores [\"acks\"]"],
    );
    assert!(ask(broker, &format!("consume t --from start --exit {secure}")) == lines);
    ask(
        broker,
        &format!("bench produce --topic b --records 5000 {secure}"),
    );
    ask(broker, &format!("bench {secure} consume --topic b"));
    let older = option("ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256");
    assert_mentions(&ask(broker, &format!("topic list {older}")), &["b\n"]);

    let hanging_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let (first, second) = (hanging_up.local_addr().unwrap(), broker.address());
    std::thread::spawn(move || drop(hanging_up.accept()));
    let listed = option(&format!("bootstrap.servers={first}, SSL://{second}"));
    let mut command = corelane();
    let output = command
        .args(["topic", "list"])
        .args(listed.split(' '))
        .output();
    assert_mentions(&String::from_utf8_lossy(&output.unwrap().stdout), &["b\n"]);

    let stranger = Authority::new();
    for (more, cause) in [
        (&*stranger.settings("ann", &[])[1], "TLS with 127.0.0.1"),
        ("ssl.keystore.location=", "CertificateRequired"),
        ("ssl.keystore.location=/missing", "key store \"/missing\""),
        (
            "ssl.ca.location=/ca",
            "line 4: ssl.ca.location is not among",
        ),
        ("security.protocol=PLAINTEXT", "speaks TLS\nhint: give"),
        ("security.protocol=SASL_SSL", "sasl.mechanism must be"),
    ] {
        let output = run(broker, &format!("topic list {}", option(more)), b"");
        assert_mentions(&complaint(output), &[cause]);
    }
}

#[test]
fn a_listener_that_cannot_be_secured_stops_the_start() {
    for (setting, cause) in [
        (
            "listener.name.ssl.ssl.keystore.location=",
            "needs ssl.keystore.location",
        ),
        (
            "listener.name.ssl.ssl.keystore.location=/dev/null",
            "not a file",
        ),
        (
            "listener.name.ssl.ssl.truststore.location=",
            "ssl.client.auth needs",
        ),
        ("ssl.keystore.key=x", "give either"),
        ("ssl.enabled.protocols=TLSv1.1", "leave nothing"),
        (
            "ssl.cipher.suites=TLS_RSA_WITH_AES_128_CBC_SHA",
            "leave nothing",
        ),
        (
            "listener.name.ssl.ssl.clientauth=required",
            "remove the setting",
        ),
    ] {
        let mut site = Site::new(&["ssl.client.auth=required", setting]);
        assert_mentions(&site.broker.refusal(), &[cause]);
    }
}

#[test]
fn what_has_no_effect_is_named_at_the_start() {
    let mut site = Site::new(&[
        "listener.security.protocol.map=SSL:SASL_SSL",
        "sasl.enabled.mechanisms=SCRAM-SHA-256",
        "ssl.client.auth=required",
        "ssl.enabled.protocols=TLSv1.2,TLSv1.1",
        "listener.name.ssl.ssl.provider=Conscrypt",
        "listener.name.sls.ssl.client.auth=required",
    ]);
    site.broker.start();
    let phrases = [
        "ssl.client.auth does not apply to the SASL_SSL listener SSL",
        "does without TLSv1.1",
        "mean nothing to Corelane: listener.name.ssl.ssl.provider",
        "in lower case: listener.name.sls.ssl.client.auth",
    ];
    assert_mentions(&site.broker.log(), &phrases);
    assert!(!site.broker.log().contains("beyond loopback"));
    let mut client = site.connect(None);
    client.call(3, &ApiVersionsRequest::default()).unwrap();
    assert_eq!(
        client.0.conn.protocol_version(),
        Some(rustls::ProtocolVersion::TLSv1_2)
    );
}
