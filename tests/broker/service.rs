//! The broker as a service: its HTTP probes, its log, and what it tells systemd.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use crate::support::batches::sized;
use crate::support::commands::objects;
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::{Broker, assert_mentions, corelane, requests, wait_until};

fn connect(broker: &Broker) -> TcpStream {
    TcpStream::connect(broker.http().address).unwrap()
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
        assert_mentions(
            &broker.http().exchange(request),
            &[&format!("HTTP/1.1 {status} ")],
        );
    }
    assert!(
        broker
            .http()
            .exchange("HEAD /metrics HTTP/1.1\r\n\r\n")
            .ends_with("\r\n\r\n")
    );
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
        sum(&scrape(&broker), "fetched_records_total", "") > 0.0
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
