//! Nodes that form a cluster, join it, leave it, or have no place in it.

use std::fs;

use kafka_protocol::ResponseError::{InvalidReplicationFactor, RequestTimedOut};

use crate::support::batches::batch;
use crate::support::cluster::Cluster;
use crate::support::{Broker, assert_mentions, requests, wait_until};

#[test]
fn a_quorum_forms_only_when_every_voter_is_there() {
    let mut cluster = Cluster::new(&["controller.quorum.request.timeout.ms=1000"]);
    for id in [1, 2] {
        cluster.node(id).spawn();
    }
    wait_until("it says what it waits for", || {
        cluster
            .node(1)
            .log()
            .contains("all of them at the first start")
    });
    cluster.node(3).start();
    let ids = [1, 2, 3].map(|id| {
        assert_eq!(cluster.node(id).await_start(), None);
        cluster
            .node(id)
            .connect()
            .call(12, &requests::metadata("t"))
            .cluster_id
    });
    assert!(ids[0].is_some() && ids[0] == ids[1] && ids[1] == ids[2]);

    let mut request = requests::create("four", 1, &[]);
    request.topics[0].replication_factor = 4;
    let refused = cluster.node(2).connect().try_create(&request);
    assert_eq!(refused.error_code, InvalidReplicationFactor.code());
}

#[test]
fn without_a_quorum_changes_fail_and_say_why() {
    let mut cluster = Cluster::running(&["controller.quorum.request.timeout.ms=1000"]);
    for id in [2, 3] {
        cluster.node(id).kill();
    }
    let refused = cluster.connect().try_create(&requests::create("t", 1, &[]));
    assert_eq!(refused.error_code, RequestTimedOut.code());
    assert_mentions(
        &refused.error_message.unwrap(),
        &["quorum", "must be running"],
    );
    cluster.node(2).start();
    cluster.create("u", 1, 2, &[]);
}

#[test]
fn a_node_with_data_grows_into_a_cluster() {
    let mut cluster = Cluster::new(&[]);
    let mut single = Broker::running(&["node.id=2"]);
    single.connect().create("t", 1, &[]);
    single.connect().produce("t", 0, batch(&["a"]));
    single.stop();
    fs::rename(single.data(), cluster.node(2).data()).unwrap();

    // Two new nodes are a majority of three, and still must not begin a cluster of their own.
    for id in [1, 3] {
        cluster.node(id).spawn();
    }
    cluster.node(2).start();
    for id in [1, 3] {
        assert_eq!(cluster.node(id).await_start(), None);
        let promotion = format!("node {id} becomes a voter");
        wait_until("it votes", || cluster.node(2).log().contains(&promotion));
    }
    assert_eq!(cluster.values("t", 0), ["a"]);
    cluster.create("u", 1, 3, &[]);
    cluster.node(2).kill();
    cluster.produce("u", 0, "b");
}

#[test]
fn a_node_that_fell_behind_or_lost_its_disk_gets_a_snapshot() {
    let mut cluster = Cluster::running(&["metadata.log.max.record.bytes.between.snapshots=1"]);
    cluster.node(1).stop();
    for topic in ["a", "b", "c"] {
        cluster.create(topic, 1, 3, &[]);
        cluster.produce(topic, 0, topic);
    }
    cluster.node(1).start();
    cluster.wait_in_sync("c", 0, &[1, 2, 3]);
    for id in [1, 2, 3] {
        cluster.node(id).kill();
        *cluster.node(id) = cluster.fresh_node(id, "broker,controller");
        cluster.node(id).start();
        cluster.wait_in_sync("c", 0, &[1, 2, 3]);
        let promotion = format!("node {id} becomes a voter");
        let others = Vec::from_iter((1..=3).filter(|&other| other != id));
        wait_until("it votes again", || {
            let mut logs = others.iter().map(|&other| cluster.node(other).log());
            logs.any(|log| {
                log.rsplit("without its metadata")
                    .next()
                    .unwrap()
                    .contains(&promotion)
            })
        });
    }
    assert_eq!(cluster.values("c", 0), ["c"]);
}

#[test]
fn two_brokers_and_a_controller_survive_the_loss_of_any_one() {
    let mut cluster = Cluster::new(&[]);
    *cluster.node(3) = cluster.fresh_node(3, "controller");
    cluster.start_all();
    cluster.create("t", 1, 2, &[]);
    for id in [1, 2, 3] {
        cluster.wait_in_sync("t", 0, &[1, 2]);
        cluster.node(id).kill();
        cluster.produce("t", 0, &id.to_string());
        cluster.node(id).start();
    }
    assert_eq!(cluster.values("t", 0), ["1", "2", "3"]);
    cluster.node(3).stop();
}

#[test]
fn all_nodes_killed_at_once_go_on_with_any_two() {
    let mut cluster = Cluster::with_topic(3, &[]);
    (0..3).for_each(|index| cluster.produce("t", index, "a"));
    for id in [1, 2, 3] {
        cluster.node(id).pause();
    }
    for id in [1, 2, 3] {
        cluster.node(id).kill();
    }
    cluster.start_together(&[2, 3]);
    for index in 0..3 {
        cluster.produce("t", index, "b");
        assert_eq!(cluster.values("t", index), ["a", "b"]);
    }
}

#[test]
fn a_node_of_another_cluster_and_a_doubled_id_are_refused_by_name() {
    let mut cluster = Cluster::running(&[]);
    let mut stranger = cluster.fresh_node(4, "broker");
    stranger.set("cluster.id=AAAAAAAAAAAAAAAAAAAAAg");
    assert_mentions(
        &stranger.refusal(),
        &["node 4 belongs to cluster AAAAAAAAAAAAAAAAAAAAAg"],
    );

    cluster.add("broker");
    let mut twin = cluster.fresh_node(4, "broker");
    assert_mentions(&twin.refusal(), &["node.id 4 is in use"]);

    cluster.node(4).stop();
    cluster.node(4).set("node.id=5");
    assert_mentions(&cluster.node(4).refusal(), &["belongs to node 4, not 5"]);
}

#[test]
fn a_member_of_a_cluster_does_not_start_as_if_it_were_alone() {
    let mut cluster = Cluster::running(&[]);
    let node = cluster.node(3);
    node.stop();
    node.set("controller.quorum.voters=");
    node.set("listeners=PLAINTEXT://127.0.0.1:0");
    assert_mentions(&node.refusal(), &["one of a cluster of", "cluster recover"]);
}
