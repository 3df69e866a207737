//! Clients, groups and transactions on a cluster, and while its brokers fail.

use std::io::{BufRead, BufReader, Write};

use kafka_protocol::ResponseError::{
    CoordinatorLoadInProgress, CoordinatorNotAvailable, FencedLeaderEpoch, InvalidProducerEpoch,
    InvalidRequest, InvalidTxnState, LeaderNotAvailable, NotCoordinator, NotEnoughReplicas,
    RequestTimedOut, UnknownLeaderEpoch, UnknownTopicOrPartition,
};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::{
    DeleteRecordsRequest, DescribeClusterRequest, DescribeConfigsRequest, DescribeLogDirsRequest,
    DescribeTopicPartitionsRequest, FindCoordinatorRequest,
};

use crate::commits::{codes, commit, fetch_all, store, stored};
use crate::groups::{heartbeat, settle};
use crate::support::batches::batch;
use crate::support::cluster::{ALL, Cluster, NOT_LEADER, PATIENT, others};
use crate::support::commands::{ask, objects, spawn};
use crate::support::producer::{NEW, OLD, Producer, Protocol, init_request};
use crate::support::requests::{self, name, text};
use crate::support::{Client, OK, configs, wait_until};
use crate::transactions::assert_ended;

const OFFSETS: &str = "__consumer_offsets";
const STATES: &str = "__transaction_state";
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SETTINGS: [&str; 4] = [
    "offsets.topic.num.partitions=1",
    "transaction.state.log.num.partitions=1",
    "group.initial.rebalance.delay.ms=0",
    "offsets.commit.timeout.ms=600000",
];

/// Each broker leads one partition of `t`.
fn start(settings: &[&str]) -> Cluster {
    let mut cluster = Cluster::running(&[&SETTINGS, settings].concat());
    cluster.create("t", 3, 3, &[]);
    cluster
}

/// Waits until every running broker names the same running one.
fn coordinator(cluster: &mut Cluster, key_type: i8) -> i32 {
    let request = FindCoordinatorRequest::default()
        .with_key_type(key_type)
        .with_key(text("any"));
    let running = Vec::from_iter(
        ALL.into_iter()
            .filter(|&id| cluster.node(id).serves_clients()),
    );
    let mut named = Vec::new();
    wait_until("the brokers agree on the coordinator", || {
        let ask = |&id: &i32| cluster.node(id).connect().call(3, &request).node_id.0;
        named = running.iter().map(ask).collect();
        named.dedup();
        named.len() == 1 && running.contains(&named[0])
    });
    named[0]
}

fn at_coordinator(cluster: &mut Cluster, key_type: i8) -> Client {
    let id = coordinator(cluster, key_type);
    cluster.node(id).connect()
}

fn at_leader(cluster: &mut Cluster, index: i32) -> Client {
    let id = cluster.leader("t", index);
    cluster.node(id).connect()
}

pub fn init(cluster: &mut Cluster, id: &str, protocol: Protocol) -> Producer {
    Producer::init(&mut at_coordinator(cluster, TRANSACTION), id, protocol)
}

/// To every partition of `t`.
pub fn write(cluster: &mut Cluster, producer: &mut Producer, value: &str) {
    if producer.protocol == OLD {
        let codes = producer.add(&mut at_coordinator(cluster, TRANSACTION), &[0, 1, 2]);
        assert_eq!(codes, [OK; 3]);
    }
    for index in 0..3 {
        let request = producer.produce_request(&[index], value);
        wait_until("the batch is admitted", || {
            let code = producer.send(&mut at_leader(cluster, index), &request)[0];
            assert!(
                [OK, NOT_LEADER, NotEnoughReplicas.code()].contains(&code),
                "{code}"
            );
            code == OK
        });
    }
}

fn write_offset(cluster: &mut Cluster, producer: &Producer, offset: i64) {
    let mut groups = at_coordinator(cluster, GROUP);
    if producer.protocol == OLD {
        let request = producer.add_offsets_request("g");
        assert_eq!(
            at_coordinator(cluster, TRANSACTION)
                .call(3, &request)
                .error_code,
            OK
        );
    }
    let request = producer.offset_request("g", offset);
    let response = groups.call(producer.protocol.commit_offsets, &request);
    assert_eq!(response.topics[0].partitions[0].error_code, OK);
}

pub fn end(cluster: &mut Cluster, producer: &mut Producer, commits: bool) {
    let mut client = at_coordinator(cluster, TRANSACTION);
    assert_eq!(producer.try_end(&mut client, commits), OK);
    producer.settle(&mut client);
}

fn assert_everywhere(cluster: &mut Cluster, committed: &[&str], aborted: &[&str]) {
    for index in 0..3 {
        let mut client = at_leader(cluster, index);
        let request = requests::list_offsets("t", index, requests::LATEST);
        wait_until("the leader has caught up", || {
            client.call(7, &request).topics[0].partitions[0].error_code == OK
        });
        assert_ended(&mut client, index, committed, aborted);
    }
}

#[test]
fn a_group_and_its_offsets_are_at_one_broker_and_outlast_it() {
    let mut cluster = start(&[]);
    let fetch = fetch_all("g");
    assert_eq!(
        cluster.connect().call(7, &fetch).error_code,
        NotCoordinator.code()
    );
    let first = coordinator(&mut cluster, GROUP);
    assert_eq!(first, cluster.wait_in_sync(OFFSETS, 0, &ALL));
    let mut client = cluster.node(first).connect();
    let member = settle(&mut client, "members");
    store(&mut client, "g", &[(0, 5), (2, 7)]);

    let mut wrong = cluster.node(others(first)[0]).connect();
    let producer = init(&mut cluster, "p", NEW);
    let in_transaction = wrong.call(5, &producer.offset_request("g", 1));
    let refusals = [
        wrong.call(7, &fetch).error_code,
        wrong.call(4, &heartbeat("members", &member)).error_code,
        codes(&mut wrong, 9, &commit("g", &[(0, 6)]))[0],
        in_transaction.topics[0].partitions[0].error_code,
    ];
    assert_eq!(refusals, [NotCoordinator.code(); 4]);

    cluster.node(first).kill();
    let mut client = at_coordinator(&mut cluster, GROUP);
    assert_eq!(stored(&mut client, "g"), [(0, 5), (2, 7)]);
    assert_eq!(
        client.call(4, &heartbeat("members", &member)).error_code,
        OK
    );
    store(&mut client, "g", &[(0, 6)]);
    let survivor = cluster.node(others(first)[0]);
    assert!(ask(survivor, "group list").contains("members"));
}

#[test]
fn a_transaction_over_three_brokers_commits_and_aborts() {
    let mut cluster = start(&[]);
    for (protocol, id, offset) in [(OLD, "old", 1), (NEW, "new", 2)] {
        let mut producer = init(&mut cluster, id, protocol);
        for (commits, offset) in [(true, offset), (false, 9)] {
            write(&mut cluster, &mut producer, id);
            write_offset(&mut cluster, &producer, offset);
            end(&mut cluster, &mut producer, commits);
        }
        assert_eq!(
            stored(&mut at_coordinator(&mut cluster, GROUP), "g"),
            [(0, offset)]
        );
    }

    let mut stale = init(&mut cluster, "stale", OLD);
    let requests = [0, 1, 2].map(|index| stale.produce_request(&[index], "stray"));
    for expected in [InvalidTxnState, InvalidProducerEpoch] {
        for (request, index) in requests.iter().zip(0..) {
            let codes = stale.send(&mut at_leader(&mut cluster, index), request);
            assert_eq!(codes, [expected.code()]);
        }
        init(&mut cluster, "stale", OLD);
    }
    assert_everywhere(&mut cluster, &["old", "new"], &["old", "new"]);

    let wrong = others(coordinator(&mut cluster, TRANSACTION))[0];
    let mut wrong = cluster.node(wrong).connect();
    let refusals = [
        wrong.call(5, &init_request("stale", 1000)).error_code,
        stale.add(&mut wrong, &[0])[0],
        stale.try_end(&mut wrong, true),
        stale.describe(&mut wrong).error_code,
    ];
    assert_eq!(refusals, [NotCoordinator.code(); 4]);
}

#[test]
fn open_transactions_outlast_their_coordinator() {
    let mut cluster = start(&[]);
    let mut producers = [("old", OLD), ("new", NEW)].map(|(id, it)| init(&mut cluster, id, it));
    write(&mut cluster, &mut producers[0], "a");
    write(&mut cluster, &mut producers[1], "b");
    let first = cluster.wait_in_sync(STATES, 0, &ALL);
    cluster.node(first).kill();
    end(&mut cluster, &mut producers[0], true);
    end(&mut cluster, &mut producers[1], false);
    write(&mut cluster, &mut producers[0], "c");
    write(&mut cluster, &mut producers[1], "d");
    end(&mut cluster, &mut producers[0], false);
    end(&mut cluster, &mut producers[1], true);
    assert_everywhere(&mut cluster, &["a", "d"], &["b", "c"]);
}

/// The coordinator's log is not on the lost broker, so the outcome is decided while that one leads.
#[test]
fn markers_reach_the_successor_of_a_leader_that_died_or_hangs() {
    for (protocol, is_killed) in [(OLD, true), (NEW, false)] {
        let mut cluster = start(&["transaction.state.log.replication.factor=1"]);
        let mut producer = init(&mut cluster, "p", protocol);
        write(&mut cluster, &mut producer, "a");
        let id = coordinator(&mut cluster, TRANSACTION);
        let mut client = cluster.node(id).connect();
        match is_killed {
            true => cluster.node(others(id)[0]).kill(),
            false => cluster.node(others(id)[0]).pause(),
        }
        producer.commit(&mut client);
        producer.settle(&mut client);
        assert_everywhere(&mut cluster, &["a"], &[]);
    }
}

#[test]
fn a_successor_delivers_the_markers_that_a_stopped_coordinator_owed() {
    let mut cluster = Cluster::running(&SETTINGS);
    cluster.create("t", 3, 1, &[]);
    let mut producer = init(&mut cluster, "p", NEW);
    write(&mut cluster, &mut producer, "a");
    let first = cluster.wait_in_sync(STATES, 0, &ALL);
    cluster.node(others(first)[0]).stop();
    producer.commit(&mut cluster.node(first).connect());
    cluster.node(first).stop();
    cluster.start_all();
    wait_until("the transaction is complete", || {
        let state = producer.describe(&mut at_coordinator(&mut cluster, TRANSACTION));
        state.transaction_state.as_str() == "CompleteCommit"
    });
    assert_everywhere(&mut cluster, &["a"], &[]);
}

#[test]
fn a_wait_for_a_silent_follower_ends_with_an_error_that_clients_retry() {
    let mut cluster = start(&[PATIENT[0], PATIENT[1], "offsets.commit.timeout.ms=200"]);
    let id = coordinator(&mut cluster, GROUP);
    let index = (0..3)
        .find(|&index| cluster.leader("t", index) == id)
        .unwrap();
    cluster.produce("t", index, "a");
    let mut client = cluster.node(id).connect();
    let request = commit("g", &[(0, 5)]);
    wait_until("a commit is in time", || {
        codes(&mut client, 9, &request) == [OK]
    });

    cluster.node(others(id)[0]).pause();
    let request = commit("g", &[(0, 6)]);
    assert_eq!(
        codes(&mut client, 9, &request),
        [CoordinatorNotAvailable.code()]
    );
    assert_eq!(
        client.call(7, &fetch_all("g")).error_code,
        CoordinatorNotAvailable.code()
    );
    let partition = DeleteRecordsPartition::default()
        .with_partition_index(index)
        .with_offset(1);
    let topic = DeleteRecordsTopic::default()
        .with_name(name("t"))
        .with_partitions(vec![partition]);
    let delete = DeleteRecordsRequest::default()
        .with_topics(vec![topic])
        .with_timeout_ms(10);
    assert_eq!(
        client.call(2, &delete).topics[0].partitions[0].error_code,
        RequestTimedOut.code()
    );

    cluster.node(others(id)[0]).resume();
    wait_until("a commit is in time", || {
        codes(&mut client, 9, &request) == [OK]
    });
}

#[test]
fn an_internal_topic_that_began_on_one_broker_gains_its_replicas() {
    let mut cluster = Cluster::new(&SETTINGS);
    for id in [2, 3] {
        *cluster.node(id) = cluster.fresh_node(id, "controller");
    }
    cluster.start_all();
    cluster.create("t", 1, 1, &[]);
    store(&mut cluster.connect(), "g", &[(0, 5)]);
    cluster.wait_in_sync(OFFSETS, 0, &[1]);
    let added = [cluster.add("broker"), cluster.add("broker")];
    cluster.wait_in_sync(OFFSETS, 0, &[1, added[0], added[1]]);
    cluster.node(1).kill();
    let successor = cluster.wait_in_sync(OFFSETS, 0, &added);
    assert_eq!(
        stored(&mut cluster.node(successor).connect(), "g"),
        [(0, 5)]
    );
}

#[test]
fn a_follower_names_the_leader_and_judges_the_epoch() {
    let mut cluster = Cluster::with_topic(1, &[]);
    let first = cluster.wait_in_sync("t", 0, &ALL);
    cluster.node(first).stop();
    let leader = cluster.wait_in_sync("t", 0, &others(first));
    let (follower, address) = (6 - first - leader, cluster.node(leader).address());
    let mut client = cluster.node(follower).connect();
    let topic = client.describe("t");
    let epoch = topic.partitions[0].leader_epoch;

    let response = client.call(10, &requests::produce("t", [(0, batch(&["a"]))]));
    let (answer, node) = (
        &response.responses[0].partition_responses[0],
        &response.node_endpoints[0],
    );
    let hint = &answer.current_leader;
    assert_eq!(
        (answer.error_code, hint.leader_id.0, hint.leader_epoch),
        (NOT_LEADER, leader, epoch)
    );
    assert_eq!(format!("{}:{}", node.host, node.port), address);

    for (believed, code, hinted) in [
        (epoch, NOT_LEADER, leader),
        (epoch - 1, FencedLeaderEpoch.code(), leader),
        (epoch + 1, UnknownLeaderEpoch.code(), -1),
    ] {
        let mut request = requests::long_poll("", &[(0, 0)]);
        request.topics[0].topic_id = topic.topic_id;
        request.topics[0].partitions[0].current_leader_epoch = believed;
        let response = client.call(16, &request);
        let answer = &response.responses[0].partitions[0];
        assert_eq!(
            (answer.error_code, answer.current_leader.leader_id.0),
            (code, hinted)
        );
        assert_eq!(response.node_endpoints.len(), usize::from(hinted > 0));
    }

    let directories = client.call(4, &DescribeLogDirsRequest::default().with_topics(None));
    assert_eq!(directories.results[0].topics[0].name, name("t"));
    let other = DescribeConfigsResource::default()
        .with_resource_type(configs::BROKER)
        .with_resource_name(text(&leader.to_string()));
    let request = DescribeConfigsRequest::default().with_resources(vec![other]);
    assert_eq!(
        client.call(4, &request).results[0].error_code,
        InvalidRequest.code()
    );
}

#[test]
fn the_brokers_that_are_left_say_what_is_missing() {
    let mut cluster = Cluster::running(&["controller.quorum.request.timeout.ms=1000"]);
    cluster.create("t", 3, 1, &[]);
    let index = (0..3)
        .find(|&index| cluster.leader("t", index) == 1)
        .unwrap();
    cluster.node(1).kill();
    let partition = cluster.wait_for("t", index, |it| it.leader_id.0 == -1);
    assert_eq!(partition.error_code, LeaderNotAvailable.code());
    assert_eq!(partition.offline_replicas, partition.replica_nodes);
    for id in [2, 3] {
        let mut client = cluster.node(id).connect();
        let metadata = client.call(12, &requests::metadata("t"));
        assert_eq!((metadata.controller_id.0, metadata.brokers.len()), (2, 2));
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
        let described = client.call(2, &request);
        let fenced = Vec::from_iter(described.brokers.iter().map(|it| it.is_fenced));
        assert_eq!(
            (described.controller_id.0, fenced),
            (2, vec![true, false, false])
        );
        let topics = vec![TopicRequest::default().with_name(name("t"))];
        let request = DescribeTopicPartitionsRequest::default().with_topics(topics);
        let found = &client.call(0, &request).topics[0].partitions[index as usize];
        assert_eq!(
            (found.leader_id.0, &found.offline_replicas),
            (-1, &partition.replica_nodes)
        );
    }

    cluster.node(2).kill();
    let mut client = cluster.connect();
    let refusals = [
        client.call(4, &requests::init_producer_id()).error_code,
        client
            .call(3, &FindCoordinatorRequest::default())
            .error_code,
        client.call(12, &requests::metadata("new")).topics[0].error_code,
    ];
    let expected = [
        CoordinatorLoadInProgress,
        CoordinatorNotAvailable,
        UnknownTopicOrPartition,
    ];
    assert_eq!(refusals, expected.map(|error| error.code()));
}

#[test]
fn the_commands_outlast_the_broker_that_they_were_given() {
    let mut cluster = start(&[]);
    cluster.create("load", 3, 3, &[]);
    let first = cluster.leader("t", 0);
    let mut producer = spawn(cluster.node(first), "produce t --partition 0");
    let mut consumer = spawn(cluster.node(first), "consume t");
    let bench = spawn(
        cluster.node(first),
        "bench produce --topic load --records 150 --rate 50 --batch-bytes 1000 --idempotent --json",
    );
    let mut lines = BufReader::new(consumer.stdout.take().unwrap()).lines();
    let mut input = producer.stdin.take().unwrap();
    writeln!(input, "a").unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), "a");
    wait_until("the load has begun", || {
        let leader = cluster.leader("load", 0);
        cluster.node(leader).connect().end_offset("load", 0) > 0
    });

    cluster.node(first).kill();
    writeln!(input, "b").unwrap();
    drop(input);
    assert_eq!(lines.next().unwrap().unwrap(), "b");
    assert!(producer.wait().unwrap().success());
    consumer.kill().unwrap();
    consumer.wait().unwrap();
    let output = bench.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report = objects(&String::from_utf8(output.stdout).unwrap()).remove(0);
    assert_eq!(report["records"], 150);
}
