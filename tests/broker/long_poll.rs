//! What ends a fetch that waits. Unless a test says so, its deadline never does.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::UnknownTopicOrPartition;
use kafka_protocol::messages::FetchRequest;

use crate::support::batches::{self, batch, sized};
use crate::support::requests::{fetch, long_poll};
use crate::support::{Broker, Client, KIB, OK, Sent, frame, wait_until};

fn park(client: &mut Client, request: &FetchRequest) -> Sent<FetchRequest> {
    let sent = client.send(12, request);
    client.expect_silence();
    sent
}

#[test]
fn an_append_on_any_shard_wakes_it() {
    let (broker, mut producer) = Broker::with_topic(3);
    let mut consumer = broker.connect();
    let mut positions = [(0, 0), (1, 0), (2, 0)];
    for index in 0..3 {
        let sent = park(&mut consumer, &long_poll("t", &positions));
        producer.produce("t", index as i32, batch(&["a"]));
        let response = consumer.receive(sent);
        assert_eq!(
            batches::offsets(&response.responses[0].partitions[index]),
            [0]
        );
        positions[index].1 = 1;
    }
}

#[test]
fn min_bytes_are_counted_over_all_shards() {
    let (broker, mut producer) = Broker::with_topic(2);
    let mut consumer = broker.connect();
    let sent = park(
        &mut consumer,
        &long_poll("t", &[(0, 0), (1, 0)]).with_min_bytes(2000),
    );
    producer.produce("t", 0, sized(KIB));
    consumer.expect_silence();
    producer.produce("t", 1, sized(KIB));
    let response = consumer.receive(sent);
    let offsets: Vec<_> = response.responses[0]
        .partitions
        .iter()
        .map(batches::offsets)
        .collect();
    assert_eq!(offsets, [[0], [0]]);
}

#[test]
fn the_deadline_gives_what_there_is() {
    let (_broker, mut client) = Broker::with_topic(1);
    client.produce("t", 0, batch(&["a"]));
    let started = Instant::now();
    let answer = client.fetch(
        &long_poll("t", &[(0, 0)])
            .with_min_bytes(2000)
            .with_max_wait_ms(100),
    );
    assert!(started.elapsed() >= Duration::from_millis(95));
    assert_eq!(batches::offsets(&answer), [0]);
}

#[test]
fn an_unknown_partition_ends_it_only_if_there_is_no_other() {
    let (broker, mut client) = Broker::with_topic(1);
    assert_eq!(
        client.fetch(&long_poll("t", &[(7, 0)])).error_code,
        UnknownTopicOrPartition.code()
    );
    let sent = park(&mut client, &long_poll("t", &[(7, 0), (0, 0)]));
    broker.connect().produce("t", 0, batch(&["a"]));
    let answers = client.receive(sent).responses.remove(0).partitions;
    assert_eq!(answers[0].error_code, UnknownTopicOrPartition.code());
    assert_eq!(batches::offsets(&answers[1]), [0]);
}

#[test]
fn deleting_the_topic_ends_it() {
    let (broker, mut client) = Broker::with_topic(1);
    let sent = park(&mut client, &long_poll("t", &[(0, 0)]));
    assert_eq!(broker.connect().delete("t"), OK);
    assert_eq!(
        client.receive(sent).responses[0].partitions[0].error_code,
        UnknownTopicOrPartition.code()
    );
}

#[test]
fn a_client_that_hangs_up_is_let_go() {
    let (mut broker, _client) = Broker::with_topic(3);
    let sockets = broker.open_sockets();
    let mut consumer = broker.connect();
    consumer.describe("t");
    park(&mut consumer, &long_poll("t", &[(0, 0), (1, 0), (2, 0)]));
    assert!(broker.open_sockets() > sockets);
    drop(consumer);
    wait_until("its socket is closed", || broker.open_sockets() == sockets);
}

#[test]
fn sigterm_answers_it() {
    let (mut broker, mut client) = Broker::with_topic(1);
    // The answer to the first of two requests in one write shows that both have arrived.
    let (first, answered) = client.encode(12, &fetch("t", &[(0, 0)]));
    let (second, parked) = client.encode(12, &long_poll("t", &[(0, 0)]));
    client.write(&[frame(&[&first]), frame(&[&second])].concat());
    client.receive(answered);
    client.expect_silence();
    broker.stop();
    assert_eq!(
        client.receive(parked).responses[0].partitions[0].error_code,
        OK
    );
    client.expect_closed();
}
