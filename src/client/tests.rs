//! The client against a fake broker, and against servers that are no broker at all.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::thread;
use std::time::Duration;

use super::fake::FakeBroker;
use super::*;
use crate::protocol::*;
use crate::types::{Offset, PartitionIndex, ProducerId};

const TIMEOUT: Duration = Duration::from_secs(30);

fn orders() -> NewTopic {
    NewTopic {
        name: "orders".parse().unwrap(),
        partitions: Some(2),
        replication_factor: None,
        configs: Vec::new(),
    }
}

/// Why opening a connection fails, if the server sends `answer` and nothing more.
fn failure_after(answer: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let (mut socket, _) = listener.accept()?;
        socket.write_all(answer)?;
        socket.shutdown(Shutdown::Write)?;
        socket.read_to_end(&mut Vec::new())
    });
    let error = Connection::open(&address, &Dialer::default(), TIMEOUT)
        .err()
        .unwrap()
        .to_string();
    error.replace(&format!("API_VERSIONS to {address}: "), "")
}

#[test]
fn a_request_goes_in_the_newest_version_that_both_know() {
    let broker = FakeBroker::start();
    let mut connection = Connection::open(&broker.address, &Dialer::default(), TIMEOUT).unwrap();
    connection.call(&MetadataRequest::default()).unwrap();
    connection.call(&InitProducerIdRequest::default()).unwrap();
    let error = connection.call(&OffsetFetchRequest::default()).unwrap_err();
    assert!(error.to_string().contains("serves no version"), "{error}");
    let state = broker.state();
    let versions = state.headers.iter().map(|header| header.api_version);
    assert_eq!(versions.collect::<Vec<_>>(), [0, 7, 5]);
}

#[test]
fn pipelined_requests_get_their_own_answers() {
    let broker = FakeBroker::start();
    let mut connection = Connection::open(&broker.address, &Dialer::default(), TIMEOUT).unwrap();
    let (sender, receiver) = connection.halves();
    let pending = [(); 3].map(|()| sender.send(&InitProducerIdRequest::default()).unwrap());
    let ids = pending.map(|pending| receiver.receive(pending).unwrap().producer_id);
    assert_eq!(ids, [1, 2, 3].map(ProducerId));
}

#[test]
fn a_topic_is_found_once_it_is_created() {
    let broker = FakeBroker::start();
    let mut client = Client::connect(&Bootstrap::plain(&broker.address), TIMEOUT).unwrap();
    let error = client.topic(&orders().name).unwrap_err();
    assert_eq!(
        error.to_string(),
        "topic orders: UNKNOWN_TOPIC_OR_PARTITION"
    );
    client.create_topic(&orders()).unwrap();
    assert_eq!(
        client.create_topic(&orders()).unwrap_err().to_string(),
        "creating topic orders: TOPIC_ALREADY_EXISTS (one is enough)"
    );
    let leader = layout::Leader {
        address: broker.address.clone(),
        partitions: vec![PartitionIndex(0), PartitionIndex(1)],
    };
    assert_eq!(client.topic(&orders().name).unwrap().leaders, [leader]);
}

#[test]
fn only_settled_waits_for_a_leader() {
    let broker = FakeBroker::start();
    let mut client = Client::connect(&Bootstrap::plain(&broker.address), TIMEOUT).unwrap();
    client.create_topic(&orders()).unwrap();
    let topic = client.topic(&orders().name).unwrap();
    broker.state().unsettled_answers = 3;
    let ends = |client: &mut Client| client.offsets(&topic, ListOffsetsPartition::LATEST);
    let error = ends(&mut client).unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    assert_eq!(client.settled(ends).unwrap()[&PartitionIndex(1)], Offset(0));
}

#[test]
fn each_bad_answer_is_named() {
    assert!(failure_after(b"HTTP/1.1 400").contains("plaintext Kafka listener"));
    assert_eq!(
        failure_after(b"\0\x10\0\0abc"),
        "the broker closed the connection"
    );
    assert_eq!(
        failure_after(b"\0\0\0\x0a\0\0\0\x09\0\0\0\0\0\0"),
        "the answer is to request 9, not 0"
    );
    assert_eq!(
        failure_after(b"\0\0\0\x06\0\0\0\0\0\0"),
        "the answer is malformed: the message ends early (in ApiVersionsResponse.api_keys)"
    );
}

#[test]
fn a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let error = Connection::open(&address, &Dialer::default(), Duration::from_millis(100))
        .err()
        .unwrap();
    assert!(
        error.to_string().ends_with("was silent for 100ms"),
        "{error}"
    );
}
