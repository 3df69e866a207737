//! The limits of `docs/limits.md` that no test of a feature meets.

use bytes::Bytes;
use kafka_protocol::ResponseError::{MessageTooLarge, PolicyViolation};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DeleteGroupsRequest, DescribeConfigsRequest, GroupId};
use kafka_protocol::records::Compression;

use crate::commits::{codes, commit, store};
use crate::consumer_protocol::Member;
use crate::groups::join;
use crate::support::batches::{self, batch, sequenced, sized};
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::producer::init_request;
use crate::support::requests::{fetch, produce, text};
use crate::support::{Broker, KIB, MIB, OK, assert_mentions, configs, frame, wait_until};

const FULL: i16 = PolicyViolation.code();

/// A few kilobytes, whose one record has so many zeros.
pub fn inflating_to(bytes: usize) -> Bytes {
    let zeros = Bytes::from(vec![0; bytes]);
    batches::custom(&[""], Compression::Zstd, |record| {
        record.value = Some(zeros.clone())
    })
}

#[track_caller]
fn expect_logged(broker: &Broker, phrase: &str) {
    wait_until(phrase, || broker.log().contains(phrase));
}

#[test]
fn a_batch_may_inflate_to_128_mib_and_no_further() {
    let (_broker, mut client) = Broker::with_topic(1);
    assert_eq!(client.produce("t", 0, inflating_to(17 * MIB)), 0);
    let refusal = client.try_produce("t", 0, inflating_to(128 * MIB));
    assert_eq!(refusal.error_code, MessageTooLarge.code());
    assert_mentions(&refusal.error_message.unwrap(), &["inflate", "134217728"]);
}

#[test]
fn when_too_much_waits_to_be_inflated_more_of_it_loses_its_connection() {
    let broker = Broker::running(&["num.shards=1"]);
    let [mut first, mut second, mut bystander] = [(); 3].map(|()| broker.connect());
    bystander.create("t", 2, &[]);
    let (slow, ballast) = (inflating_to(17 * MIB), Bytes::from(vec![0; 33 * MIB]));
    let endless = vec![(0, slow.clone()); 2000].into_iter();
    first.send(12, &produce("t", endless.chain([(0, ballast)])));
    while let Some(answer) = second.try_call(12, &produce("t", [(0, slow.clone())])) {
        assert_eq!(answer.responses[0].partition_responses[0].error_code, OK);
    }
    assert_eq!(bystander.produce("t", 1, inflating_to(3 * MIB)), 0);
    expect_logged(&broker, "slow to inflate");
}

#[test]
fn a_request_with_too_many_elements_is_not_decoded() {
    let broker = Broker::running(&[]);
    let mut client = broker.connect();
    let (metadata_v1, count) = ([0, 3, 0, 1, 0, 0, 0, 1, 0xff, 0xff], 500_001_usize);
    let names = vec![0; 2 * count];
    client.write(&frame(&[
        &metadata_v1,
        &(count as u32).to_be_bytes(),
        &names,
    ]));
    client.expect_closed();
    expect_logged(&broker, "over 500000 elements");
}

#[test]
fn a_fetch_gets_no_more_than_the_broker_allows_but_at_least_a_batch() {
    let broker = Broker::running(&["fetch.max.bytes=25000"]);
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    for kib in [10, 10, 40, 1] {
        client.produce("t", 0, sized(kib * KIB));
    }
    let mut read = |offset| batches::offsets(&client.fetch(&fetch("t", &[(0, offset)])));
    assert_eq!([read(0), read(2)], [vec![0, 1], vec![2]]);
}

#[test]
fn an_answer_has_only_so_many_settings() {
    let broker = Broker::running(&[]);
    let resource = |name: usize| {
        (DescribeConfigsResource::default().with_resource_type(configs::GROUP))
            .with_resource_name(text(&name.to_string()))
    };
    let request =
        DescribeConfigsRequest::default().with_resources((0..140_000).map(resource).collect());
    let results = broker.connect().call(4, &request).results;
    assert_eq!(results[0].error_code, OK);
    assert_eq!(results.last().unwrap().error_code, PolicyViolation.code());
    assert!(results.iter().map(|it| it.configs.len()).sum::<usize>() < 400_100);
}

#[test]
fn a_slow_sender_loses_its_connection_and_a_quiet_one_does_not() {
    let broker = Broker::running(&["socket.request.read.timeout.ms=500"]);
    let mut quiet = broker.connect();
    let starts = [
        vec![0, 0],
        vec![0, 0, 0, 99, 0],
        frame(&[&[0; 200 * KIB]])[..100 * KIB].to_vec(),
    ];
    let slow = starts.map(|start| {
        let mut client = broker.connect();
        client.write(&start);
        client
    });
    slow.into_iter().for_each(|mut it| it.expect_closed());
    quiet.create("t", 1, &[]);
    expect_logged(&broker, "socket.request.read.timeout.ms");
}

#[test]
fn groups_are_refused_at_their_limit_until_some_are_deleted() {
    let mut broker = Broker::running(&["state.max.bytes=20000", "offsets.topic.num.partitions=3"]);
    let mut client = broker.connect();
    client.create("t", 2, &[]);
    let mut try_commit = |id: &i32| codes(&mut client, 9, &commit(&id.to_string(), &[(0, 5)]))[0];
    let refused = (0..100).find(|id| try_commit(id) != OK).unwrap();
    assert_eq!(try_commit(&refused), FULL);
    assert_eq!(client.call(3, &join("classic")).error_code, FULL);
    assert_eq!(client.call(1, &Member::new("m").0).error_code, FULL);
    store(&mut client, "0", &[(0, 6), (1, 6)]);
    expect_logged(&broker, "groups and offsets have reached state.max");

    let mut client = broker.restart(Broker::kill);
    (0..refused).for_each(|id| store(&mut client, &id.to_string(), &[(0, 7)]));
    assert_eq!(client.call(3, &join("classic")).error_code, FULL);
    let doomed = ["0", "1"].map(|id| GroupId(text(id))).to_vec();
    client.call(2, &DeleteGroupsRequest::default().with_groups_names(doomed));
    store(&mut client, "new", &[(0, 5)]);
}

#[test]
fn transactional_ids_are_refused_at_their_limit() {
    let broker = Broker::running(&[
        "state.max.bytes=2000",
        "transaction.state.log.num.partitions=3",
    ]);
    let mut client = broker.connect();
    let mut init = |id: usize| {
        client
            .call(4, &init_request(&id.to_string(), 60_000))
            .error_code
    };
    assert_eq!((0..100).map(&mut init).find(|&code| code != OK), Some(FULL));
    assert_eq!(init(0), OK);
    expect_logged(&broker, "transactional ids have reached state.max");
}

#[test]
fn new_producer_ids_are_refused_at_their_limit_and_known_ones_go_on() {
    let mut broker = Broker::running(&["state.max.bytes=2000"]);
    let mut client = broker.connect();
    client.create("t", 3, &[]);
    let mut answers =
        (0..100).map(|id| client.try_produce("t", id % 3, sequenced(id.into(), 0, 0)));
    let refusal = answers.find(|it| it.error_code != OK).unwrap();
    assert_eq!(refusal.error_code, FULL);
    assert_mentions(&refusal.error_message.unwrap(), &["state.max.bytes"]);

    let mut client = broker.restart(Broker::stop);
    assert_eq!(
        client.try_produce("t", 0, sequenced(500, 0, 0)).error_code,
        FULL
    );
    client.produce("t", 0, sequenced(0, 0, 2));
    client.produce("t", 0, batch(&["not idempotent"]));
    client.delete("t");
    client.create("t", 1, &[]);
    wait_until("the producers have gone with their topic", || {
        client.try_produce("t", 0, sequenced(500, 0, 0)).error_code == OK
    });
}

#[test]
fn malformed_requests_cannot_fill_the_log() {
    let broker = Broker::running(&[WITH_HTTP]);
    for _ in 0..450 {
        let mut client = broker.connect();
        client.write(&[0xff; 4]);
        client.expect_closed();
    }
    let hangups = || sum(&scrape(&broker), "hangups_total", "");
    wait_until("all are counted", || hangups() == 450.0);
    let lines = broker.log().matches("closed the connection").count();
    // A minute may have ended meanwhile.
    assert!((199..=400).contains(&lines), "{lines}");
}
