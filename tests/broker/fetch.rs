//! Fetch's limits and errors, topic ids, and leader epochs.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::ReplicaState;

use crate::support::batches::{self, batch, sized};
use crate::support::requests::{self, fetch};
use crate::support::{Broker, Client, KIB, OK};

fn in_epochs(offset: i64, current: i32, last_fetched: i32) -> FetchRequest {
    let mut request = fetch("t", &[(0, offset)]);
    let partition = &mut request.topics[0].partitions[0];
    (partition.current_leader_epoch, partition.last_fetched_epoch) = (current, last_fetched);
    request
}

#[test]
fn limits_hold_except_for_the_first_batch_from_memory_and_from_disk() {
    let (mut broker, mut client) = Broker::with_topic(3);
    for index in [0, 1, 2].repeat(4) {
        client.produce("t", index, sized(KIB));
    }
    let size = sized(KIB).len() as i32;
    let check = |client: &mut Client| {
        let mut counts = |first_offset, max_bytes, partition_max_bytes| -> Vec<usize> {
            let mut request =
                fetch("t", &[(0, first_offset), (1, 0), (2, 0)]).with_max_bytes(max_bytes);
            for partition in &mut request.topics[0].partitions {
                partition.partition_max_bytes = partition_max_bytes;
            }
            let answers = client.call(12, &request).responses.remove(0).partitions;
            answers
                .iter()
                .map(|answer| batches::records(answer).len())
                .collect()
        };
        assert_eq!(counts(0, i32::MAX, i32::MAX), [4, 4, 4]);
        assert_eq!(counts(0, i32::MAX, 3 * size - 1), [2, 2, 2]);
        assert_eq!(counts(0, i32::MAX, 0), [1, 0, 0]);
        assert_eq!(counts(0, 0, i32::MAX), [1, 0, 0]);
        assert_eq!(counts(4, 1, 1), [0, 1, 0]);
        assert!((1..=5).contains(&counts(0, 5 * size, i32::MAX).iter().sum::<usize>()));
    };
    check(&mut client);
    check(&mut broker.restart(Broker::stop));
}

#[test]
fn an_offset_inside_a_batch_gives_all_of_it_and_one_outside_the_log_an_error() {
    let (_broker, mut client) = Broker::with_topic(1);
    client.produce("t", 0, batch(&["a", "b", "c"]));
    assert_eq!(
        batches::offsets(&client.fetch(&fetch("t", &[(0, 2)]))),
        [0, 1, 2]
    );
    let at_end = client.fetch(&fetch("t", &[(0, 3)]).with_isolation_level(1));
    assert_eq!(
        (
            at_end.error_code,
            at_end.high_watermark,
            at_end.log_start_offset
        ),
        (OK, 3, 0)
    );
    assert_eq!(at_end.aborted_transactions, Some(Vec::new()));
    for offset in [-1, 4, i64::MAX] {
        let answer = client.fetch(&requests::long_poll("t", &[(0, offset)]));
        assert_eq!(
            (answer.error_code, answer.high_watermark),
            (OffsetOutOfRange.code(), -1)
        );
        assert_eq!(answer.aborted_transactions, None);
    }
}

#[test]
fn a_topic_id_dies_with_its_topic() {
    let (_broker, mut client) = Broker::with_topic(1);
    let old_id = client.describe("t").topic_id;
    client.delete("t");
    let new_id = client.create("t", 1, &[]);
    for (id, code) in [(old_id, UnknownTopicId.code()), (new_id, OK)] {
        let mut produce = requests::produce("", [(0, batch(&["a"]))]);
        let mut fetch = fetch("", &[(0, 0)]);
        (produce.topic_data[0].topic_id, fetch.topics[0].topic_id) = (id, id);
        assert_eq!(
            client.call(13, &produce).responses[0].partition_responses[0].error_code,
            code
        );
        let topic = &client.call(13, &fetch).responses[0];
        assert_eq!((topic.topic_id, topic.partitions[0].error_code), (id, code));
    }
    assert_eq!(client.values("t", 0), ["a"]);
}

#[test]
fn nobody_fetches_as_a_follower() {
    let (_broker, mut client) = Broker::with_topic(1);
    for (replica, epoch, code) in [
        (-2, -1, OK),
        (5, -1, NotLeaderOrFollower.code()),
        (5, 0, UnknownLeaderEpoch.code()),
    ] {
        let mut request = in_epochs(0, epoch, -1);
        assert_eq!(
            client
                .fetch(&request.clone().with_replica_id(replica.into()))
                .error_code,
            code
        );
        request.topics[0].topic_id = client.describe("t").topic_id;
        request.replica_state = ReplicaState::default().with_replica_id(replica.into());
        assert_eq!(
            client.call(15, &request).responses[0].partitions[0].error_code,
            code
        );
    }
}

/// Offsets 0 and 1 are in epoch 0, none is in epoch 1, offset 2 is in epoch 2, and 3 is current.
fn with_four_epochs() -> (Broker, Client) {
    let (mut broker, mut client) = Broker::with_topic(1);
    client.produce("t", 0, batch(&["a", "b"]));
    broker.restart(Broker::kill);
    broker.restart(Broker::stop).produce("t", 0, batch(&["c"]));
    let client = broker.restart(Broker::kill);
    (broker, client)
}

#[test]
fn each_start_is_a_leader_epoch_that_fences_the_ones_before() {
    let (broker, mut client) = with_four_epochs();
    let topic = client.describe("t");
    assert_eq!(topic.partitions[0].leader_epoch, 3);
    let records = batches::records(&client.fetch(&in_epochs(0, 3, -1)));
    assert!(
        records
            .iter()
            .map(|record| record.partition_leader_epoch)
            .eq([0, 0, 2])
    );
    for (epoch, code) in [
        (-2, OK),
        (2, FencedLeaderEpoch.code()),
        (4, UnknownLeaderEpoch.code()),
    ] {
        assert_eq!(
            client.fetch(&in_epochs(0, epoch, -1)).error_code,
            code,
            "epoch {epoch}"
        );
    }

    let mut stale = in_epochs(0, 2, -1);
    stale.topics[0].topic_id = topic.topic_id;
    let response = client.call(16, &stale);
    let (hint, leader) = (
        &response.responses[0].partitions[0].current_leader,
        &response.node_endpoints[0],
    );
    assert_eq!((hint.leader_id, hint.leader_epoch), (leader.node_id, 3));
    assert_eq!(format!("{}:{}", leader.host, leader.port), broker.address());
}

#[test]
fn a_reader_learns_where_an_epoch_ends_and_where_it_diverged() {
    let (_broker, mut client) = with_four_epochs();
    for (epoch, end) in [
        (-1, (-1, -1)),
        (0, (0, 2)),
        (1, (0, 2)),
        (2, (2, 3)),
        (3, (3, 3)),
        (4, (-1, -1)),
    ] {
        let answer = &client.call(4, &requests::end_of_epoch("t", epoch)).topics[0].partitions[0];
        assert_eq!(
            (answer.leader_epoch, answer.end_offset),
            end,
            "epoch {epoch}"
        );
    }
    for (offset, last_fetched, parting) in [
        (2, 0, (-1, -1)),
        (3, 0, (0, 2)),
        (2, 1, (0, 2)),
        (9, 2, (2, 3)),
    ] {
        let answer = client.fetch(&in_epochs(offset, 3, last_fetched));
        assert_eq!(
            (
                answer.diverging_epoch.epoch,
                answer.diverging_epoch.end_offset
            ),
            parting
        );
        assert_eq!(batches::records(&answer).is_empty(), parting != (-1, -1));
    }
    assert_eq!(
        client.fetch(&in_epochs(0, 3, 4)).error_code,
        OffsetOutOfRange.code()
    );
}
