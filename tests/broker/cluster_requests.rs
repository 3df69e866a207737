//! The requests that manage a cluster, in every version, and the metrics that watch one.

use kafka_protocol::ResponseError::{
    BrokerIdNotRegistered, ElectionNotNeeded, InvalidReplicaAssignment, InvalidRequest,
    InvalidUpdateVersion, NoReassignmentInProgress, UnknownTopicOrPartition,
};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, DescribeQuorumRequest, ElectLeadersRequest,
    ListPartitionReassignmentsRequest, UnregisterBrokerRequest, UpdateFeaturesRequest,
};

use crate::support::cluster::{Cluster, others};
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::requests::{name, text};
use crate::support::{Broker, Client, OK, wait_until};
use crate::versions::versions;

fn reassign(client: &mut Client, version: i16, topic: &str, replicas: Option<&[i32]>) -> i16 {
    let replicas = replicas.map(|ids| ids.iter().copied().map(BrokerId).collect());
    let topic = ReassignableTopic::default()
        .with_name(name(topic))
        .with_partitions(vec![
            ReassignablePartition::default().with_replicas(replicas),
        ]);
    let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
    client.call(version, &request).responses[0].partitions[0].error_code
}

#[test]
fn each_is_served_in_every_version_and_refuses_what_makes_no_sense() {
    let (_broker, mut client) = Broker::with_topic(1);
    for version in versions::<AlterPartitionReassignmentsRequest>(&mut client) {
        for (topic, replicas, code) in [
            ("t", Some(&[1][..]), OK),
            ("t", Some(&[]), InvalidReplicaAssignment.code()),
            ("t", Some(&[1, 1]), InvalidReplicaAssignment.code()),
            ("t", Some(&[9]), InvalidReplicaAssignment.code()),
            ("t", None, NoReassignmentInProgress.code()),
            ("absent", Some(&[1]), UnknownTopicOrPartition.code()),
        ] {
            assert_eq!(
                reassign(&mut client, version, topic, replicas),
                code,
                "{replicas:?}"
            );
        }
    }
    for version in versions::<ElectLeadersRequest>(&mut client) {
        let topic = TopicPartitions::default().with_topic(name("t"));
        let request = ElectLeadersRequest::default();
        let named =
            (request.clone()).with_topic_partitions(Some(vec![topic.with_partitions(vec![0, 1])]));
        let mut codes = |request: ElectLeadersRequest| {
            let results = client.call(version, &request).replica_election_results;
            Vec::from_iter(results[0].partition_result.iter().map(|it| it.error_code))
        };
        assert_eq!(
            codes(named),
            [ElectionNotNeeded.code(), UnknownTopicOrPartition.code()]
        );
        assert!(codes(request.with_topic_partitions(None)).is_empty());
    }
    for version in versions::<DescribeQuorumRequest>(&mut client) {
        let mut describe = |topic| {
            let topic = TopicData::default().with_topic_name(name(topic));
            let topics = vec![topic.with_partitions(vec![PartitionData::default()])];
            let request = DescribeQuorumRequest::default().with_topics(topics);
            client.call(version, &request).topics[0].partitions[0].clone()
        };
        let quorum = describe("__cluster_metadata");
        assert_eq!((quorum.error_code, quorum.leader_id.0), (OK, 1));
        assert_eq!(
            quorum.current_voters[0].log_end_offset,
            quorum.high_watermark
        );
        assert_eq!(describe("t").error_code, UnknownTopicOrPartition.code());
    }
    for version in versions::<UnregisterBrokerRequest>(&mut client) {
        for (id, error) in [(1, InvalidRequest), (9, BrokerIdNotRegistered)] {
            let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(id));
            assert_eq!(client.call(version, &request).error_code, error.code());
        }
    }
    for version in versions::<UpdateFeaturesRequest>(&mut client) {
        for (feature, level, code) in [
            ("corelane.format", 1, OK),
            ("corelane.format", 0, InvalidUpdateVersion.code()),
            ("corelane.format", 99, InvalidUpdateVersion.code()),
            ("group.version", 1, OK),
            ("group.version", 0, InvalidUpdateVersion.code()),
            ("metadata.version", 30, InvalidUpdateVersion.code()),
        ] {
            let update = FeatureUpdateKey::default().with_feature(text(feature));
            let updates = vec![update.with_max_version_level(level)];
            let request = UpdateFeaturesRequest::default().with_feature_updates(updates);
            assert_eq!(
                client.call(version, &request).error_code,
                code,
                "{feature} {level}"
            );
        }
    }
}

#[test]
fn a_move_is_listed_until_it_is_called_off() {
    let mut cluster = Cluster::running(&[]);
    cluster.create("t", 1, 1, &[]);
    let from = cluster.leader("t", 0);
    let [to, _] = others(from);
    cluster.node(to).stop();
    let client = &mut cluster.connect();
    let list = ListPartitionReassignmentsRequest::default();
    assert_eq!(reassign(client, 0, "t", Some(&[to])), OK);
    let listed = client.call(0, &list).topics.remove(0).partitions.remove(0);
    assert_eq!(listed.replicas, [to, from]);
    assert_eq!(listed.adding_replicas, [to]);
    assert_eq!(listed.removing_replicas, [from]);
    assert_eq!(reassign(client, 0, "t", None), OK);
    assert!(client.call(0, &list).topics.is_empty());
    assert_eq!(client.describe("t").partitions[0].replica_nodes, [from]);
}

#[test]
fn metrics_show_a_lost_broker() {
    let mut cluster = Cluster::running(&[WITH_HTTP]);
    cluster.create("t", 1, 3, &["min.insync.replicas=3"]);
    cluster.create("lone", 3, 1, &[]);
    cluster.produce("t", 0, "a");
    let leader = cluster.leader("t", 0);
    let [lost, other] = others(leader);
    cluster.node(lost).stop();
    let figure = |cluster: &mut Cluster, name| sum(&scrape(cluster.node(leader)), name, "");
    for (name, expected) in [
        ("led_partitions", 2.0),
        ("under_replicated_partitions", 1.0),
        ("under_min_isr_partitions", 1.0),
        ("leaderless_partitions", 1.0),
        ("in_sync_shrinks_total", 1.0),
    ] {
        wait_until(name, || figure(&mut cluster, name) == expected);
    }
    assert!(figure(&mut cluster, "replicated_bytes_total") > 0.0);
    assert!(figure(&mut cluster, "metadata_version") > 0.0);
    wait_until("one node leads the quorum", || {
        let pages = [leader, other].map(|id| scrape(cluster.node(id)));
        pages.concat().matches("\ncorelane_quorum_leader 1").count() == 1
    });
    cluster.node(lost).start();
    wait_until("it is back", || {
        figure(&mut cluster, "in_sync_expansions_total") == 1.0
    });
}

#[test]
fn a_controller_is_ready_only_once_it_votes() {
    let mut cluster = Cluster::running(&[]);
    let topic = TopicData::default().with_topic_name(name("__cluster_metadata"));
    let topics = vec![topic.with_partitions(vec![PartitionData::default()])];
    let request = DescribeQuorumRequest::default().with_topics(topics);
    let answer = cluster.connect().call(0, &request);
    assert_eq!(answer.topics[0].partitions[0].current_voters.len(), 3);
}
