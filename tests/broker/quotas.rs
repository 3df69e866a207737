//! Quotas: managing them, and what a client meets that is over its own.

use std::net::Shutdown;

use kafka_protocol::ResponseError::{InvalidRequest, UnsupportedVersion};
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use crate::acls::find_secret;
use crate::support::batches::{self, batch, sized};
use crate::support::requests::{fetch, long_poll, produce, text};
use crate::support::{Broker, Client, KIB, OK, assert_mentions, frame, wait_until};
use crate::versions::versions;

const PRODUCE: &str = "producer_byte_rate";
const FETCH: &str = "consumer_byte_rate";

/// Each part of `entity` is `TYPE=NAME`, or `TYPE` for the default.
fn entry(entity: &str, rates: &[(&str, Option<f64>)]) -> EntryData {
    let part = |part: &str| {
        let mut words = part.split('=').map(text);
        (EntityData::default().with_entity_type(words.next().unwrap()))
            .with_entity_name(words.next())
    };
    let operation = |&(key, value): &(&str, Option<f64>)| {
        (OpData::default().with_key(text(key)))
            .with_value(value.unwrap_or_default())
            .with_remove(value.is_none())
    };
    EntryData::default()
        .with_entity(entity.split_whitespace().map(part).collect())
        .with_ops(rates.iter().map(operation).collect())
}

fn alter(entries: Vec<EntryData>) -> AlterClientQuotasRequest {
    AlterClientQuotasRequest::default().with_entries(entries)
}

#[track_caller]
fn set(client: &mut Client, entity: &str, key: &str, rate: Option<f64>) {
    let answer = client.call(1, &alter(vec![entry(entity, &[(key, rate)])]));
    assert_eq!(answer.entries[0].error_code, OK);
}

fn filter(parts: &[(&str, i8, Option<&str>)]) -> DescribeClientQuotasRequest {
    let component = |&(kind, match_type, name): &(&str, i8, Option<&str>)| {
        (ComponentData::default().with_entity_type(text(kind)))
            .with_match_type(match_type)
            .with_match(name.map(text))
    };
    DescribeClientQuotasRequest::default().with_components(parts.iter().map(component).collect())
}

/// Every rate that `request` finds.
fn rates(client: &mut Client, version: i16, request: &DescribeClientQuotasRequest) -> Vec<u64> {
    let entries = client.call(version, request).entries.unwrap();
    let values = entries.iter().flat_map(|entry| &entry.values);
    let mut rates = Vec::from_iter(values.map(|it| it.value as u64));
    rates.sort();
    rates
}

fn connect_as(broker: &Broker, client_id: &str) -> Client {
    let mut client = broker.connect();
    client.id = Some(client_id.into());
    client
}

/// The `throttle_time_ms` of a new connection that produces so much.
fn delay_ms(broker: &Broker, client_id: &str, bytes: usize) -> i32 {
    let answer = connect_as(broker, client_id).call(12, &produce("t", [(0, sized(bytes))]));
    assert_eq!(answer.responses[0].partition_responses[0].error_code, OK);
    answer.throttle_time_ms
}

#[test]
fn quotas_are_set_found_and_removed_in_every_version_and_survive_a_crash() {
    let mut broker = Broker::running(&[]);
    let mut client = broker.connect();
    for version in versions::<AlterClientQuotasRequest>(&mut client) {
        let request = alter(vec![
            entry("user=a", &[(PRODUCE, Some(1.0)), (FETCH, Some(2.0))]),
            entry("user=a client-id", &[(FETCH, Some(3.0))]),
            entry("user", &[(FETCH, Some(4.0))]),
            entry("client-id=c", &[(PRODUCE, Some(5.0))]),
        ]);
        let answers = client.call(version, &request).entries;
        assert!(answers.iter().map(|it| it.error_code).eq([OK; 4]));
    }
    let tried = alter(vec![entry("user=b", &[(FETCH, Some(6.0))])]).with_validate_only(true);
    assert_eq!(client.call(1, &tried).entries[0].error_code, OK);
    let mut client = broker.restart(Broker::kill);
    for version in versions::<DescribeClientQuotasRequest>(&mut client) {
        let mut found =
            |parts: &[_], strict| rates(&mut client, version, &filter(parts).with_strict(strict));
        assert_eq!(found(&[], false), [1, 2, 3, 4, 5]);
        assert_eq!(found(&[], true), [0; 0]);
        assert_eq!(found(&[("user", 0, Some("a"))], false), [1, 2, 3]);
        assert_eq!(found(&[("user", 0, Some("a"))], true), [1, 2]);
        assert_eq!(found(&[("user", 1, None)], false), [4]);
        assert_eq!(found(&[("client-id", 2, None)], false), [3, 5]);
        assert_eq!(found(&[("ip", 2, None)], false), [0; 0]);
    }
    set(&mut client, "user=a", PRODUCE, None);
    set(&mut client, "user", FETCH, None);
    assert_eq!(rates(&mut client, 1, &filter(&[])), [2, 3, 5]);
}

#[test]
fn what_would_not_be_enforced_or_makes_no_sense_is_refused_by_name() {
    let broker = Broker::running(&[]);
    let mut client = broker.connect();
    let (good, long) = ((FETCH, Some(1.0)), format!("user={}", "x".repeat(1025)));
    let with = |key, rate| entry("user=a", &[good, (key, Some(rate))]);
    for (entries, cause) in [
        (
            vec![with("request_percentage", 5.0)],
            "not enforce request_p",
        ),
        (vec![with("controller_mutation_rate", 5.0)], "not enforce"),
        (vec![entry("ip=10.0.0.1", &[good])], "connection_creation"),
        (vec![with("speed", 5.0)], "speed"),
        (vec![with(FETCH, 5.0)], "twice"),
        (vec![with(PRODUCE, 0.0)], "whole number"),
        (vec![with(PRODUCE, 1.5)], "whole number"),
        (vec![with(PRODUCE, f64::NAN)], "whole number"),
        (vec![entry("", &[good])], "name a user"),
        (vec![entry("user=", &[good])], "1 to 1024 bytes"),
        (vec![entry(&long, &[good])], "1 to 1024 bytes"),
        (vec![entry("group=g", &[good])], "group"),
        (vec![entry("user user=a", &[good])], "twice"),
        (vec![entry("user", &[good]); 2], "twice"),
    ] {
        let answer = client.call(1, &alter(entries)).entries.remove(0);
        assert_eq!(answer.error_code, InvalidRequest.code());
        assert_mentions(&answer.error_message.unwrap(), &[cause]);
    }
    assert_eq!(rates(&mut client, 1, &filter(&[])), [0; 0]);
    for (parts, error) in [
        (&[("group", 2, None)][..], UnsupportedVersion),
        (&[("user", 0, None)], InvalidRequest),
        (&[("user", 3, None)], InvalidRequest),
        (&[("user", 1, None), ("user", 2, None)], InvalidRequest),
        (&[("user", 1, None), ("ip", 2, None)], InvalidRequest),
    ] {
        assert_eq!(client.call(1, &filter(parts)).error_code, error.code());
    }
}

#[test]
fn a_quota_is_shared_over_shards_by_those_that_it_does_not_tell_apart() {
    let (broker, mut admin) = Broker::with_topic(1);
    set(&mut admin, "client-id", PRODUCE, Some(100.0));
    assert!((1..=203_000).contains(&delay_ms(&broker, "a", 20 * KIB)));
    for _each_shard in 0..3 {
        assert!(delay_ms(&broker, "a", 1) > 0);
    }
    assert_eq!(delay_ms(&broker, "b", 1), 0);

    set(&mut admin, "user=ANONYMOUS", PRODUCE, Some(100.0));
    assert_eq!(delay_ms(&broker, "a", 1), 0);
    assert!(delay_ms(&broker, "a", 20 * KIB) > 0);
    assert!(delay_ms(&broker, "b", 1) > 0);

    set(&mut admin, "user=ANONYMOUS", PRODUCE, Some(1e9));
    assert_eq!(delay_ms(&broker, "a", 20 * KIB), 0);
}

#[test]
fn a_throttled_connection_is_not_read_whatever_its_version_and_acks() {
    let (mut broker, mut admin) = Broker::with_topic(1);
    set(&mut admin, "client-id", PRODUCE, Some(100.0));
    let mut muted = Vec::new();
    for ((version, acks), end) in [(3, 1), (12, -1), (12, 0)].into_iter().zip(1..) {
        let mut client = connect_as(&broker, &end.to_string());
        let first = client.send(
            version,
            &produce("t", [(0, sized(40 * KIB))]).with_acks(acks),
        );
        client.send(version, &produce("t", [(0, batch(&["held"]))]));
        if acks != 0 {
            assert_eq!(client.receive(first).throttle_time_ms, 300_000);
        }
        wait_until("the first is stored", || admin.end_offset("t", 0) >= end);
        client.expect_silence();
        assert_eq!(admin.end_offset("t", 0), end);
        muted.push(client);
    }
    broker.stop();
}

#[test]
fn a_consumer_over_its_quota_gets_empty_answers_and_keeps_its_session() {
    let (broker, mut admin) = Broker::with_topic(1);
    admin.produce("t", 0, sized(20 * KIB));
    admin.produce("t", 0, sized(20 * KIB));
    set(&mut admin, "client-id=slow", FETCH, Some(100.0));
    let opening = fetch("t", &[(0, 2)]).with_session_epoch(0);
    let mut resident = connect_as(&broker, "slow");
    let session_id = resident.call(12, &opening).session_id;

    let first = connect_as(&broker, "slow").call(12, &fetch("t", &[(0, 0)]));
    assert_eq!(batches::offsets(&first.responses[0].partitions[0]), [0]);
    assert!(first.throttle_time_ms > 0);
    let continuing = (fetch("t", &[(0, 0)]).with_session_id(session_id)).with_session_epoch(1);
    for (answer, session_id) in [
        (
            connect_as(&broker, "slow").call(4, &fetch("t", &[(0, 0)])),
            0,
        ),
        (connect_as(&broker, "slow").call(12, &opening), 0),
        (resident.call(12, &continuing), session_id),
    ] {
        assert!(answer.throttle_time_ms > 0 && answer.responses.is_empty());
        assert_eq!((answer.error_code, answer.session_id), (OK, session_id));
    }
    assert_eq!(admin.values("t", 0).len(), 2);
}

#[test]
fn a_consumer_that_hangs_up_is_not_served_the_fetches_that_it_sent_ahead() {
    let (broker, mut admin) = Broker::with_topic(1);
    admin.produce("t", 0, sized(10 * KIB));
    set(&mut admin, "user", FETCH, Some(100.0));
    let mut client = broker.connect();
    let requests = [(); 3].map(|()| client.encode(12, &fetch("t", &[(0, 0)])));
    client.write(&requests.each_ref().map(|it| frame(&[&it.0])).concat());
    client.stream.shutdown(Shutdown::Write).unwrap();
    let topic_counts = requests.map(|(_, sent)| client.receive(sent).responses.len());
    assert_eq!(topic_counts, [1, 0, 0]);
}

#[test]
fn connections_that_wait_side_by_side_do_not_multiply_a_quota() {
    let broker = Broker::running(&["num.shards=1"]);
    let mut admin = broker.connect();
    admin.create("t", 1, &[]);
    set(&mut admin, "user", FETCH, Some(100.0));
    let mut clients = [(); 5].map(|()| broker.connect());
    let sent = (clients.each_mut()).map(|it| it.send(12, &long_poll("t", &[(0, 0)])));
    clients.iter_mut().for_each(Client::expect_silence);
    admin.produce("t", 0, sized(40 * KIB));
    let answers = clients
        .iter_mut()
        .zip(sent)
        .map(|(it, sent)| it.receive(sent));
    assert_eq!(answers.flat_map(|it| it.responses).count(), 1);
}

#[test]
fn a_search_over_its_quota_gets_no_further_on_a_new_connection() {
    let (broker, mut admin) = Broker::with_topic(1);
    admin.produce("t", 0, batch(&[&"secret".repeat(2000)]));
    let id = admin.describe("t").topic_id;
    set(&mut admin, "user", FETCH, Some(100.0));
    assert_eq!(find_secret(&mut broker.connect(), id), (OK, true));
    assert_eq!(find_secret(&mut broker.connect(), id), (OK, false));
}

#[test]
fn throttled_clients_are_served_again_once_they_have_waited() {
    let broker = Broker::running(&["quota.window.num=1"]);
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    set(&mut client, "user", PRODUCE, Some(1e6));
    set(&mut client, "user", FETCH, Some(1e6));
    for offset in 0..3 {
        let answer = client.call(12, &produce("t", [(0, sized(20 * KIB))]));
        assert!(answer.throttle_time_ms >= 20);
        let answer = client.call(12, &fetch("t", &[(0, offset)]));
        assert!(answer.throttle_time_ms >= 20);
        assert_eq!(
            batches::offsets(&answer.responses[0].partitions[0]),
            [offset]
        );
    }
}

#[test]
fn the_api_turns_away_a_writer_that_is_over_its_quota_and_still_lets_it_read() {
    let broker = Broker::running(&[crate::support::http::WITH_HTTP]);
    let (mut client, http) = (broker.connect(), broker.http());
    client.create("t", 1, &[]);
    set(&mut client, "user", PRODUCE, Some(100.0));
    let body = serde_json::json!({"records": [{"value": "x".repeat(100_000)}]});
    http.call("POST topics/t/records", &body);
    assert_mentions(
        &http.send("POST topics/t/records", &body).head,
        &["429 Too Many", "Retry-After"],
    );
    assert_eq!(http.get("topics/t/records")["scanned"], 1);
}
