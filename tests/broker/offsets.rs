//! ListOffsets: the ends of a partition, and the offset for a time.

use kafka_protocol::ResponseError::*;

use crate::support::batches::timed;
use crate::support::requests::{EARLIEST, LATEST, MAX_TIMESTAMP, list_offsets};
use crate::support::{Broker, Client, OK};

/// The offset, its timestamp and its leader epoch.
fn find(client: &mut Client, topic: &str, timestamp: i64) -> (i64, i64, i32) {
    let answer = client.list_offset(topic, 0, timestamp);
    assert_eq!(answer.error_code, OK);
    (answer.offset, answer.timestamp, answer.leader_epoch)
}

#[test]
fn special_timestamps_in_an_empty_and_a_filled_partition() {
    const EARLIEST_LOCAL: i64 = -4;
    const LATEST_TIERED: i64 = -5;
    let (mut broker, mut client) = Broker::with_topic(1);
    let all = |client: &mut Client| {
        [
            EARLIEST,
            EARLIEST_LOCAL,
            LATEST,
            MAX_TIMESTAMP,
            LATEST_TIERED,
            0,
        ]
        .map(|timestamp| find(client, "t", timestamp))
    };
    let (start, none) = ((0, -1, 0), (-1, -1, -1));
    assert_eq!(all(&mut client), [start, start, start, none, none, none]);
    client.produce("t", 0, timed(&[10, 30, 20], "a"));
    assert_eq!(
        all(&mut broker.restart(Broker::stop)),
        [start, start, (3, -1, 1), (1, 30, 0), none, (0, 10, 0)]
    );
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it_in_any_segment() {
    let (mut broker, mut client) = Broker::with_topic(1);
    client.create(
        "timed",
        1,
        &["internal.segment.bytes=4096", "index.interval.bytes=512"],
    );
    // Rising on the whole, but not from each record to the next.
    let timestamps: Vec<i64> = (0..120)
        .map(|index| 1000 + 10 * index + index * 7 % 11 * 9)
        .collect();
    for batch in timestamps.chunks(3) {
        client.produce("timed", 0, timed(batch, &"x".repeat(100)));
    }
    let check = |client: &mut Client| {
        let at = |offset: usize| (offset as i64, timestamps[offset], 0);
        let highest = *timestamps.iter().max().unwrap();
        let first_from = |wanted| {
            timestamps
                .iter()
                .position(|&each| each >= wanted)
                .map_or((-1, -1, -1), at)
        };
        for wanted in (990..highest).step_by(13).chain([highest, highest + 1]) {
            assert_eq!(
                find(client, "timed", wanted),
                first_from(wanted),
                "at {wanted}"
            );
        }
        assert_eq!(find(client, "timed", MAX_TIMESTAMP), first_from(highest));
    };
    check(&mut client);
    check(&mut broker.restart(Broker::kill));
    check(&mut broker.restart(Broker::stop));
    assert!(broker.segments("timed-0").len() > 3);
}

#[test]
fn a_bad_query_gets_its_own_error() {
    let (_broker, mut client) = Broker::with_topic(1);
    let mut twice = list_offsets("t", 0, LATEST);
    twice.topics[0].partitions.extend_from_within(..);
    let mut ahead = list_offsets("t", 0, LATEST);
    ahead.topics[0].partitions[0].current_leader_epoch = 1;
    let cases = [
        (list_offsets("missing", 0, LATEST), UnknownTopicOrPartition),
        (list_offsets("t", 1, LATEST), UnknownTopicOrPartition),
        (list_offsets("t", 0, MAX_TIMESTAMP), UnsupportedVersion),
        (list_offsets("t", 0, -99), UnsupportedVersion),
        (twice, InvalidRequest),
        (ahead, UnknownLeaderEpoch),
    ];
    for (request, error) in cases {
        let answer = &client.call(6, &request).topics[0].partitions[0];
        assert_eq!(
            (answer.error_code, answer.offset),
            (error.code(), -1),
            "{request:?}"
        );
    }
}
