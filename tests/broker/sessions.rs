//! Incremental fetch sessions.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::fetch_request::ForgottenTopic;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use crate::support::batches::{self, batch};
use crate::support::requests::{fetch, name};
use crate::support::{Broker, Client, OK, wait_until};

/// Partitions 0 to 2, from their starts.
fn open(client: &mut Client) -> i32 {
    let response = client.call(12, &next(0, 0, &[(0, 0), (1, 0), (2, 0)]));
    assert_eq!(news(&response).len(), 3);
    response.session_id
}

fn next(id: i32, epoch: i32, changes: &[(i32, i64)]) -> FetchRequest {
    fetch("t", changes)
        .with_session_id(id)
        .with_session_epoch(epoch)
}

fn forget(indexes: &[i32]) -> Vec<ForgottenTopic> {
    vec![
        ForgottenTopic::default()
            .with_topic(name("t"))
            .with_partitions(indexes.to_vec()),
    ]
}

/// Each partition in the response, with the offsets that it brings.
fn news(response: &FetchResponse) -> Vec<(i32, Vec<i64>)> {
    assert_eq!(response.error_code, OK);
    let answers = response
        .responses
        .iter()
        .flat_map(|topic| &topic.partitions);
    answers
        .map(|answer| (answer.partition_index, batches::offsets(answer)))
        .collect()
}

#[test]
fn only_changes_travel() {
    let (_broker, mut client) = Broker::with_topic(3);
    let id = open(&mut client);
    assert_eq!(news(&client.call(12, &next(id, 1, &[]))), []);
    client.produce("t", 1, batch(&["a"]));
    assert_eq!(news(&client.call(12, &next(id, 2, &[]))), [(1, vec![0])]);
    client.produce("t", 2, batch(&["a"]));
    let request = next(id, 3, &[(1, 1)]).with_forgotten_topics_data(forget(&[2]));
    assert_eq!(news(&client.call(12, &request)), []);
}

#[test]
fn partitions_take_turns_when_only_one_batch_fits() {
    let (_broker, mut client) = Broker::with_topic(3);
    let id = open(&mut client);
    for index in 0..3 {
        client.produce("t", index, batch(&["a"]));
    }
    for (epoch, index) in (1..).zip([0, 1, 2, 0]) {
        let mut served = news(&client.call(12, &next(id, epoch, &[]).with_max_bytes(1)));
        served.retain(|(_, offsets)| !offsets.is_empty());
        assert_eq!(served, [(index, vec![0])]);
    }
}

#[test]
fn a_request_that_does_not_fit_its_session_is_refused_and_harms_nothing() {
    let (broker, mut client) = Broker::with_topic(3);
    let id = open(&mut client);
    assert_eq!(
        client.call(12, &next(id, 2, &[])).error_code,
        InvalidFetchSessionEpoch.code()
    );
    assert_eq!(
        client.call(12, &next(id ^ 1, 1, &[])).error_code,
        FetchSessionIdNotFound.code()
    );
    assert_eq!(
        client.call(13, &next(id, 1, &[])).error_code,
        FetchSessionTopicIdError.code()
    );
    assert_eq!(
        broker.connect().call(12, &next(id, 1, &[])).error_code,
        FetchSessionIdNotFound.code()
    );
    assert_eq!(client.call(12, &next(id, 1, &[])).session_id, id);
}

#[test]
fn a_session_may_open_empty_and_ends_when_closed_or_emptied() {
    let (_broker, mut client) = Broker::with_topic(3);
    assert_ne!(client.call(12, &next(0, 0, &[])).session_id, 0);
    for (epoch, forgotten) in [(-1, Vec::new()), (1, forget(&[0, 1, 2]))] {
        let id = open(&mut client);
        let last = client.call(
            12,
            &next(id, epoch, &[]).with_forgotten_topics_data(forgotten),
        );
        assert_eq!((last.error_code, last.session_id), (OK, 0));
        assert_eq!(
            client.call(12, &next(id, 2, &[])).error_code,
            FetchSessionIdNotFound.code()
        );
    }
}

#[test]
fn without_a_free_slot_a_fetch_is_served_without_a_session() {
    let broker = Broker::running(&["max.incremental.fetch.session.cache.slots=1"]);
    let (mut first, mut second) = (broker.connect(), broker.connect());
    first.create("t", 3, &[]);
    assert_ne!(open(&mut first), 0);
    assert_eq!(open(&mut second), 0);
    drop(first);
    wait_until("the slot is free", || open(&mut second) != 0);
}

#[test]
fn sessions_together_have_only_so_many_partitions() {
    let broker = Broker::running(&["num.shards=1", "memory.bytes=33554432"]);
    let wide = next(0, 0, &Vec::from_iter((0..1000).map(|index| (index, 0))));
    let mut clients = Vec::from_iter((0..17).map(|_| broker.connect()));
    let ids = Vec::from_iter(clients.iter_mut().map(|it| it.call(12, &wide).session_id));
    assert_eq!(ids.iter().position(|&id| id == 0), Some(16));
    assert_eq!(
        clients[0].call(12, &next(ids[0], 1, &[])).session_id,
        ids[0]
    );
    drop(clients.remove(0));
    wait_until("there is room", || {
        clients[15].call(12, &wide).session_id != 0
    });
}
