//! Clients that misbehave cost the broker little, and the other clients nothing.

use std::io::Write;
use std::net::Shutdown;

use kafka_protocol::messages::FindCoordinatorRequest;

use crate::support::batches::{batch, sized};
use crate::support::requests::{fetch, metadata, produce};
use crate::support::{Broker, Client, KIB, MIB, OK, assert_mentions, frame, wait_until};

const LEAST_MEMORY: &str = "memory.bytes=33554432";

#[test]
fn a_bad_frame_closes_only_its_connection() {
    let (broker, mut bystander) = Broker::with_topic(1);
    let (request, _) = bystander.encode(3, &produce("t", [(0, batch(&["cut"]))]));
    let metadata_header = [0, 3, 0, 1, 0, 0, 0, 1, 0xff, 0xff];
    let mut frames = vec![
        (-1_i32).to_be_bytes().to_vec(),
        i32::MAX.to_be_bytes().to_vec(),
        (100 * MIB as i32 + 1).to_be_bytes().to_vec(),
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        vec![0x16, 0x03, 0x01, 0x02, 0x00],
        frame(&[&metadata_header, &i32::MAX.to_be_bytes()]),
        frame(&[&metadata_header, &[0, 0, 0, 1, 0x7f, 0xff, b't']]),
    ];
    frames.extend(
        (0..request.len())
            .step_by(5)
            .map(|length| frame(&[&request[..length]])),
    );
    for (bytes, offset) in frames.iter().zip(0..) {
        let mut client = broker.connect();
        client.write(bytes);
        client.expect_closed();
        assert_eq!(bystander.produce("t", 0, batch(&["a"])), offset);
    }
    assert_mentions(
        &broker.log(),
        &[
            "socket.request.max.bytes",
            "looks like HTTP",
            "looks like TLS",
        ],
    );
}

#[test]
fn requests_before_a_bad_frame_are_answered() {
    let (_broker, mut client) = Broker::with_topic(1);
    let (request, sent) = client.encode(12, &produce("t", [(0, batch(&["a"]))]));
    client.write(&[frame(&[&request]), frame(&[b"?"])].concat());
    assert_eq!(
        client.receive(sent).responses[0].partition_responses[0].error_code,
        OK
    );
    client.expect_closed();
}

#[test]
fn a_trickled_frame_delays_nobody_and_counts_only_when_whole() {
    let (broker, mut bystander) = Broker::with_topic(1);
    for (value_bytes, piece_bytes) in [(1, 1), (200 * KIB, 9973)] {
        let end = bystander.end_offset("t", 0);
        let (mut slow, mut quitter) = (broker.connect(), broker.connect());
        let (request, sent) = slow.encode(12, &produce("t", [(0, sized(value_bytes))]));
        let bytes = frame(&[&request]);
        quitter.write(&bytes[..bytes.len() - 1]);
        quitter.stream.shutdown(Shutdown::Write).unwrap();
        quitter.expect_closed();
        for piece in bytes.chunks(piece_bytes) {
            assert_eq!(bystander.end_offset("t", 0), end);
            slow.write(piece);
        }
        assert_eq!(
            slow.receive(sent).responses[0].partition_responses[0].base_offset,
            end
        );
    }
}

#[test]
fn a_claimed_length_allocates_nothing() {
    let (mut broker, _client) = Broker::with_topic(1);
    let before = ["VmSize", "VmRSS"].map(|figure| broker.memory_bytes(figure));
    let mut liars: Vec<Client> = (0..90).map(|_| broker.connect()).collect();
    for liar in &mut liars {
        liar.write(&(100 * MIB as i32).to_be_bytes());
        liar.write(&[0; 100]);
    }
    for _ in 0..3 {
        broker.connect().produce("t", 0, sized(200 * KIB));
    }
    // They claim 9 GiB, and the allocator reserves addresses a GiB at a time.
    assert!(broker.memory_bytes("VmSize") < before[0] + 2048 * MIB);
    assert!(broker.memory_bytes("VmRSS") < before[1] + 48 * MIB);
    liars[0].expect_silence();
}

#[test]
fn clients_that_stop_reading_hold_little_and_block_neither_others_nor_a_stop() {
    let mut broker = Broker::running(&[LEAST_MEMORY]);
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    for _ in 0..4 {
        client.produce("t", 0, sized(900 * KIB));
    }
    // After a restart, each read needs memory of its own.
    let mut client = broker.restart(Broker::stop);
    let before_bytes = broker.memory_bytes("VmRSS");
    let mut stalled: Vec<Client> = (0..6).map(|_| broker.connect()).collect();
    for client in &mut stalled {
        for round in 0..300 {
            client.send(12, &fetch("t", &[(0, round % 4)]));
        }
        client.stream.peek(&mut [0]).unwrap();
    }
    for _ in 0..3 {
        let mut other = broker.connect();
        let offset = other.produce("t", 0, sized(900 * KIB));
        assert_eq!(other.values("t", 0).len() as i64, offset + 1);
    }
    assert_eq!(client.end_offset("t", 0), 7);
    // They have asked for 1.5 GiB.
    let grown_bytes = broker.memory_bytes("VmHWM") - before_bytes;
    assert!(grown_bytes < 128 * MIB, "{grown_bytes}");
    broker.stop();
}

#[test]
fn producers_that_send_more_than_fits_in_memory_all_finish() {
    const REQUESTS: i64 = 12;
    let broker = Broker::running(&[LEAST_MEMORY]);
    broker.connect().create("t", 9, &[]);
    let produce_all = |index| {
        let mut client = broker.connect();
        let request = produce("t", [(index, sized(900 * KIB))]);
        let sent: Vec<_> = (0..REQUESTS).map(|_| client.send(12, &request)).collect();
        for (sent, offset) in sent.into_iter().zip(0..) {
            assert_eq!(
                client.receive(sent).responses[0].partition_responses[0].base_offset,
                offset
            );
        }
    };
    std::thread::scope(|scope| {
        for index in 0..9 {
            scope.spawn(move || produce_all(index));
        }
    });
    let mut client = broker.connect();
    let huge = produce("t", (0..9).map(|index| (index, sized(1000 * KIB))));
    let answers = client
        .call(12, &huge)
        .responses
        .remove(0)
        .partition_responses;
    assert!(
        answers
            .iter()
            .map(|answer| answer.base_offset)
            .eq([REQUESTS; 9])
    );
}

#[test]
fn an_idle_connection_is_closed_even_in_the_middle_of_a_frame() {
    let mut broker = Broker::running(&["connections.max.idle.ms=100"]);
    let sockets = broker.open_sockets();
    let (mut silent, mut halfway) = (broker.connect(), broker.connect());
    // On a slow machine it may have been closed already.
    drop(halfway.stream.write_all(&[0, 0, 0, 9, 0]));
    silent.expect_closed();
    halfway.expect_closed();
    wait_until("their sockets are closed", || {
        broker.open_sockets() == sockets
    });
}

#[test]
fn each_listener_advertises_its_own_address() {
    let broker = Broker::running(&[
        "listeners=INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0",
        "advertised.listeners=OUTSIDE://broker.example:19092",
        "listener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
    ]);
    let bound = broker.addresses();
    for (address, advertised) in [
        (&bound[0], bound[0].as_str()),
        (&bound[1], "broker.example:19092"),
    ] {
        let mut client = Client::connect(address);
        let node = client.call(12, &metadata("t")).brokers.remove(0);
        assert_eq!(format!("{}:{}", node.host, node.port), advertised);
        let coordinator = client.call(3, &FindCoordinatorRequest::default());
        assert_eq!((coordinator.host, coordinator.port), (node.host, node.port));
    }
}
