//! `corelane cluster`, run against a cluster as an operator would.

use std::process::{Output, Stdio};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::batches::batch;
use crate::support::cluster::{Cluster, others};
use crate::support::commands::{ask, complaint, objects, run};
use crate::support::http::column;
use crate::support::{Broker, assert_mentions, corelane, wait_until};

fn status(node: &Broker) -> Value {
    objects(&ask(node, "cluster status --json")).remove(0)
}

fn settled_status(node: &Broker) -> Value {
    objects(&ask(node, "cluster status --json --wait 60")).remove(0)
}

fn refusal(node: &Broker, line: &str) -> String {
    complaint(run(node, line, b""))
}

fn wait_for_voters(node: &Broker) {
    wait_until("three nodes vote", || {
        let members = &status(node)["quorum"]["members"];
        members.is_array() && column(members, "voter") == json!([true, true, true])
    });
}

fn recover(node: &Broker, options: &str) -> Output {
    let mut command = corelane();
    command.args(["cluster", "recover"]).arg(node.data());
    command
        .args(options.split(' '))
        .stdin(Stdio::null())
        .output()
        .unwrap()
}

#[test]
fn the_topic_of_a_single_node_gains_replicas() {
    let (mut single, mut client) = Broker::with_topic(3);
    client.produce("t", 2, batch(&["a"]));
    assert_mentions(
        &ask(&single, "cluster status"),
        &["Topics with one replica", "All is in sync"],
    );
    assert_mentions(&ask(&single, "cluster upgrade"), &["already has format 1"]);
    assert_mentions(
        &refusal(&single, "cluster upgrade --to 2 --yes"),
        &["formats up to 1"],
    );
    let alter = "topic alter t --replication-factor 3";
    assert_mentions(&refusal(&single, alter), &["start another broker"]);
    single.stop();
    let mut cluster = Cluster::new(&[]);
    fs::rename(single.data(), cluster.node(1).data()).unwrap();
    cluster.start_all();
    wait_for_voters(cluster.node(1));

    let node = cluster.node(2);
    assert_eq!(
        objects(&ask(node, &format!("{alter} --dry-run --json"))).len(),
        3
    );
    assert_mentions(&refusal(node, alter), &["nothing was changed"]);
    assert_eq!(status(node)["topics_with_one_replica"], json!(["t"]));
    ask(node, &format!("{alter} --yes"));
    let status = settled_status(node);
    assert_eq!(status["topics_with_one_replica"], json!([]));
    assert_eq!(column(&status["brokers"], "leaders"), json!([1, 1, 1]));
    ask(node, "cluster status --wait 60 --brokers 3");
    assert_mentions(
        &refusal(node, "cluster status --wait 0 --brokers 4"),
        &["3 of 4 brokers"],
    );
    cluster.node(1).kill();
    assert_eq!(cluster.values("t", 2), ["a"]);
    assert_mentions(
        &refusal(cluster.node(2), "cluster status --wait 0"),
        &["after 0 s"],
    );
}

#[test]
fn a_new_broker_gets_its_share_and_is_drained_and_removed() {
    let mut cluster = Cluster::with_topic(4, &[]);
    (0..4).for_each(|index| cluster.produce("t", index, "a"));
    cluster.add("broker");
    let node = cluster.node(1);
    assert_mentions(
        &ask(node, "cluster rebalance --yes"),
        &["3 replica(s) to copy"],
    );
    assert_eq!(
        column(&settled_status(node)["brokers"], "replicas"),
        json!([3, 3, 3, 3])
    );
    assert_mentions(
        &refusal(node, "cluster remove 4 --yes"),
        &["cluster drain 4"],
    );
    assert_mentions(
        &refusal(node, "cluster drain 3 4 --yes"),
        &["than the 2 brokers"],
    );
    assert_mentions(&refusal(node, "cluster drain 9 --yes"), &["no broker 9"]);
    ask(node, "cluster drain 4 --yes");
    cluster.node(4).stop();
    ask(cluster.node(1), "cluster remove 4 --yes");
    assert_eq!(
        column(&settled_status(cluster.node(1))["brokers"], "id"),
        json!([1, 2, 3])
    );
    (0..4).for_each(|index| assert_eq!(cluster.values("t", index), ["a"]));
}

#[test]
fn a_dead_voter_is_replaced_by_a_node_with_a_new_id() {
    let mut cluster = Cluster::with_topic(1, &[]);
    cluster.produce("t", 0, "a");
    wait_for_voters(cluster.node(1));
    cluster.node(3).kill();
    cluster.wait_in_sync("t", 0, &[1, 2]);
    ask(cluster.node(1), "cluster remove 3 --force --yes");
    cluster.add_voter([1, 2, 4]);
    ask(cluster.node(1), "cluster drain 3 --yes");
    wait_for_voters(cluster.node(1));
    cluster.node(1).kill();
    cluster.wait_in_sync("t", 0, &[2, 4]);
    cluster.produce("t", 0, "b");
    assert_eq!(cluster.values("t", 0), ["a", "b"]);
}

#[test]
fn a_throttled_move_ends_only_once_the_throttle_is_lifted() {
    let mut cluster = Cluster::running(&[]);
    cluster.create("t", 1, 1, &[]);
    let all = "leader.replication.throttled.replicas=*";
    cluster.create("in-sync", 6, 3, &[all]);
    let values = ["a", "b", "c", "d"].map(|letter| letter.repeat(1000));
    values.iter().for_each(|it| cluster.produce("t", 0, it));
    let alter = "topic alter t --replication-factor 3 --yes --throttle";
    let mut slow = corelane();
    slow.args(format!("{alter} 1").split(' '))
        .stdout(Stdio::null());
    slow.args(["--bootstrap-server", &cluster.node(1).address()]);
    let mut slow = slow.spawn().unwrap();
    wait_until("it moves", || {
        status(cluster.node(1))["moving"] != json!([])
    });
    // Time enough for an unthrottled move: a follower joins within a few reviews.
    thread::sleep(std::time::Duration::from_secs(1));
    (0..6).for_each(|index| cluster.produce("in-sync", index, &values[0]));
    let status = status(cluster.node(1));
    slow.kill().unwrap();
    slow.wait().unwrap();
    assert_eq!(column(&status["moving"], "topic"), json!(["t"]));
    assert_eq!(status["under_replicated"], json!([]));

    ask(cluster.node(1), &format!("{alter} 1GiB"));
    assert!(!ask(cluster.node(1), "topic describe t").contains("throttled"));
    let leader = cluster.wait_in_sync("t", 0, &[1, 2, 3]);
    cluster.node(leader).stop();
    assert_eq!(cluster.values("t", 0), values);
}

#[test]
fn an_unclean_election_gives_up_what_only_the_lost_leader_had() {
    let mut cluster = Cluster::running(&[]);
    cluster.create("t", 1, 2, &[]);
    cluster.produce("t", 0, "kept");
    let replicas = cluster.wait_for("t", 0, |_| true).replica_nodes;
    let (first, second) = (replicas[0].0, replicas[1].0);
    wait_for_voters(cluster.node(first));
    cluster.node(second).stop();
    cluster.produce("t", 0, "lost");
    cluster.node(first).kill();
    cluster.node(second).start();
    cluster.wait_for("t", 0, |it| it.leader_id.0 == -1);
    let node = cluster.node(second);
    assert_eq!(column(&status(node)["leaderless"], "topic"), json!(["t"]));
    assert_mentions(&refusal(node, "cluster elect --yes"), &["not in sync"]);
    assert_mentions(
        &ask(node, "cluster elect --unclean --topic t --yes"),
        &["lost for good"],
    );
    cluster.produce("t", 0, "new");
    cluster.node(first).start();
    settled_status(cluster.node(second));
    ask(cluster.node(second), "cluster elect --yes");
    assert_eq!(cluster.leader("t", 0), first);
    assert_eq!(cluster.values("t", 0), ["kept", "new"]);
}

#[test]
fn a_lost_quorum_is_rebuilt_from_the_survivor_that_knows_most() {
    let mut cluster = Cluster::with_topic(1, &[]);
    wait_for_voters(cluster.node(1));
    cluster.produce("t", 0, "a");
    cluster.node(2).stop();
    cluster.produce("t", 0, "b");
    let epoch = cluster.wait_for("t", 0, |_| true).leader_epoch;
    let producer_id = cluster.node(3).connect().new_producer_id();
    assert_mentions(
        &complaint(recover(cluster.node(1), "--yes")),
        &["has locked it"],
    );
    for id in others(2) {
        cluster.node(id).kill();
    }

    let [newer, older] = [1, 2].map(|id| {
        let output = recover(cluster.node(id), "--dry-run --json").stdout;
        let found = objects(&String::from_utf8(output).unwrap()).remove(0);
        format!(
            "--survivor {id}={} --lost 3",
            found["position"].as_str().unwrap()
        )
    });
    for (id, options, cause) in [
        (1, "--lost 3 --yes", "node 2 may have newer metadata"),
        (2, &format!("{newer} --yes"), "recover on that node instead"),
        (1, &older, "nothing was changed"),
    ] {
        assert_mentions(&complaint(recover(cluster.node(id), options)), &[cause]);
    }
    assert!(
        recover(cluster.node(1), &format!("{older} --yes"))
            .status
            .success()
    );

    cluster.node(1).start();
    assert_eq!(cluster.values("t", 0), ["a", "b"]);
    assert!(cluster.wait_for("t", 0, |_| true).leader_epoch > epoch + 1000);
    assert!(cluster.connect().new_producer_id() > producer_id + 1_000_000);
    fs::remove_dir_all(cluster.node(2).data().join("metadata")).unwrap();
    *cluster.node(3) = cluster.fresh_node(3, "broker,controller");
    cluster.start_all();
    wait_for_voters(cluster.node(1));
    settled_status(cluster.node(1));
    cluster.node(1).kill();
    assert_eq!(cluster.values("t", 0), ["a", "b"]);
}
