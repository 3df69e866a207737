//! A client that asks for too much gets only its share, and harms nobody else.

use kafka_protocol::ResponseError::{InvalidTimestamp, MessageTooLarge};
use kafka_protocol::records::Compression;

use crate::support::batches::{self, batch};
use crate::support::{Broker, KIB, MIB, OK, requests};

#[test]
fn idle_connections_cannot_take_the_files_that_storage_needs() {
    let mut broker = Broker::new(&["num.shards=1"]);
    broker.limit("-n 256");
    broker.start();
    let mut client = broker.connect();
    let mut idle = Vec::from_iter((0..300).map(|_| broker.connect()));
    idle.last_mut().unwrap().expect_closed();
    client.create("t", 1, &[]);
    assert_eq!(client.produce("t", 0, batch(&["x"])), 0);
    broker.stop();
}

#[test]
fn an_unfinished_huge_request_does_not_hold_up_ordinary_ones() {
    let broker = Broker::running(&["num.shards=1", "memory.bytes=33554432"]);
    let (mut slow, mut client) = (broker.connect(), broker.connect());
    client.create("t", 1, &[]);
    slow.write(&(40 * MIB as u32).to_be_bytes());
    slow.write(&vec![0; 33 * MIB]);
    assert_eq!(client.produce("t", 0, batches::sized(100 * KIB)), 0);
    slow.expect_silence();
}

#[test]
fn many_refused_records_get_a_small_answer() {
    let (_broker, mut client) = Broker::with_topic(1);
    let refused = batches::custom(&[""; 600], Compression::Gzip, |record| {
        record.timestamp = i64::MAX / 2
    });
    let response = client.call(8, &requests::produce("t", vec![(0, refused); 50]));
    let answers = &response.responses[0].partition_responses;
    assert!(
        answers
            .iter()
            .all(|answer| answer.error_code == InvalidTimestamp.code())
    );
    assert!(
        answers
            .iter()
            .map(|answer| answer.record_errors.len())
            .sum::<usize>()
            < 2000
    );
}

#[test]
fn one_request_cannot_grow_without_bound_by_being_recompressed() {
    let broker = Broker::running(&[]);
    let mut client = broker.connect();
    client.create(
        "t",
        1,
        &["compression.type=uncompressed", "max.message.bytes=9000000"],
    );
    // Large enough to be inflated on a helper thread.
    let inflating = batches::custom(&[&"0".repeat(8 * MIB)], Compression::Gzip, |_| ());
    let response = client.call(8, &requests::produce("t", vec![(0, inflating); 6]));
    let codes = Vec::from_iter(
        response.responses[0]
            .partition_responses
            .iter()
            .map(|answer| answer.error_code),
    );
    assert_eq!((codes[0], codes[5]), (OK, MessageTooLarge.code()));
}
