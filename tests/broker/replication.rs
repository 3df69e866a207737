//! Partitions with several replicas: commits, failover, truncation and rebuilding.

use std::fs;

use kafka_protocol::ResponseError::{NotEnoughReplicas, OffsetOutOfRange, RequestTimedOut};
use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::records::Compression;

use crate::support::batches::{self, batch, sequenced, sized};
use crate::support::cluster::{ALL, Cluster, NOT_LEADER, PATIENT, others};
use crate::support::{Broker, Client, KIB, OK, files, requests, wait_until};

/// Creates `t`, with one partition on these nodes.
#[track_caller]
fn create_on(cluster: &mut Cluster, ids: &[i32], settings: &[&str]) {
    let mut request = requests::create("t", -1, settings);
    request.topics[0].replication_factor = -1;
    request.topics[0].assignments = vec![requests::assignment(0, ids)];
    assert_eq!(cluster.connect().try_create(&request).error_code, OK);
}

/// Gives the new start of `t-0`.
fn delete_records(client: &mut Client, offset: i64) -> i64 {
    let topic = DeleteRecordsTopic::default()
        .with_name(requests::name("t"))
        .with_partitions(vec![DeleteRecordsPartition::default().with_offset(offset)]);
    let request = DeleteRecordsRequest::default().with_topics(vec![topic]);
    let answer = client.call(2, &request.with_timeout_ms(60_000));
    answer.topics[0].partitions[0].low_watermark
}

/// Stops every node, and compares the segments of one partition.
fn assert_same_segments(cluster: &mut Cluster, folder: &str) {
    let contents = ALL.map(|id| {
        let node = cluster.node(id);
        node.stop();
        let path = node.data().join(folder);
        let segments = node.segments(folder).into_iter();
        Vec::from_iter(
            segments.flat_map(|base| fs::read(files::offset_file(&path, base, "log")).unwrap()),
        )
    });
    assert!(!contents[0].is_empty());
    assert!(contents[0] == contents[1] && contents[1] == contents[2]);
}

#[test]
fn each_replica_holds_what_was_acknowledged() {
    let mut cluster = Cluster::with_topic(6, &["segment.bytes=1048576"]);
    let leaders = Vec::from_iter((0..6).map(|index| cluster.wait_in_sync("t", index, &ALL)));
    assert!(ALL.iter().all(|id| leaders.contains(id)), "{leaders:?}");
    for index in 0..6 {
        cluster.produce("t", index, "a");
    }
    let mut client = cluster.node(leaders[0]).connect();
    for _ in 0..5 {
        client.produce("t", 0, sized(700 * KIB));
    }
    let mut follower = cluster.node(others(leaders[0])[0]).connect();
    assert_eq!(
        follower.try_produce("t", 0, batch(&["x"])).error_code,
        NOT_LEADER
    );
    assert_eq!(
        follower.fetch(&requests::fetch("t", &[(0, 0)])).error_code,
        NOT_LEADER
    );
    assert_same_segments(&mut cluster, "t-0");
}

#[test]
fn nobody_sees_a_record_before_every_in_sync_replica_has_synced_it() {
    let mut cluster = Cluster::running(&PATIENT);
    cluster.create("t", 1, 3, &[]);
    let leader = cluster.wait_in_sync("t", 0, &ALL);
    cluster.produce("t", 0, "a");
    let follower = others(leader)[0];
    cluster.node(follower).pause();

    let mut client = cluster.node(leader).connect();
    let mut produce = |value, acks| {
        let request = requests::produce("t", [(0, batch(&[value]))]).with_acks(acks);
        client.call(9, &request.with_timeout_ms(50)).responses[0].partition_responses[0].error_code
    };
    assert_eq!(
        (produce("b", 1), produce("c", -1)),
        (OK, RequestTimedOut.code())
    );
    assert_eq!(client.values("t", 0), ["a"]);
    cluster.node(follower).resume();
    wait_until("it catches up", || client.values("t", 0) == ["a", "b", "c"]);
}

#[test]
fn a_killed_leader_is_replaced_and_comes_back_as_a_follower() {
    let mut cluster = Cluster::with_topic(1, &[]);
    let mut written = Vec::new();
    for round in 0..3 {
        let leader = cluster.wait_in_sync("t", 0, &ALL);
        written.extend([format!("before {round}"), format!("after {round}")]);
        cluster.produce("t", 0, &written[2 * round]);
        cluster.node(leader).kill();
        cluster.produce("t", 0, &written[2 * round + 1]);
        assert_eq!(cluster.values("t", 0), written);
        cluster.node(leader).start();
    }
    cluster.wait_in_sync("t", 0, &ALL);
    assert_same_segments(&mut cluster, "t-0");
}

#[test]
fn a_hung_leader_is_replaced_and_acknowledges_nothing_afterwards() {
    let mut cluster = Cluster::with_topic(1, &[]);
    let leader = cluster.wait_in_sync("t", 0, &ALL);
    cluster.produce("t", 0, "a");
    let mut client = cluster.node(leader).connect();
    cluster.node(leader).pause();
    let sent = client.send(9, &requests::produce("t", [(0, batch(&["late"]))]));
    cluster.produce("t", 0, "b");
    cluster.node(leader).resume();
    let answer = client.receive(sent).responses.remove(0);
    assert_eq!(answer.partition_responses[0].error_code, NOT_LEADER);
    cluster.wait_in_sync("t", 0, &ALL);
    assert_eq!(cluster.values("t", 0), ["a", "b"]);
    assert_same_segments(&mut cluster, "t-0");
}

#[test]
fn a_former_leader_gives_up_what_only_it_had() {
    let mut cluster = Cluster::with_topic(1, &[]);
    let leader = cluster.wait_in_sync("t", 0, &ALL);
    cluster.produce("t", 0, "a");
    others(leader)
        .iter()
        .for_each(|&id| cluster.node(id).kill());
    let alone = requests::produce("t", [(0, batch(&["lost", "lost too"]))]).with_acks(1);
    let answer = cluster
        .node(leader)
        .connect()
        .call(9, &alone)
        .responses
        .remove(0);
    assert_eq!(answer.partition_responses[0].error_code, OK);
    cluster.node(leader).kill();

    cluster.start_together(&others(leader));
    cluster.produce("t", 0, "b");
    cluster.node(leader).start();
    cluster.wait_in_sync("t", 0, &ALL);
    assert!(
        cluster
            .node(leader)
            .log()
            .contains("cutting t-0 from offset 3 back to 1")
    );
    assert_eq!(cluster.values("t", 0), ["a", "b"]);
    assert_same_segments(&mut cluster, "t-0");
}

#[test]
fn a_batch_that_is_retried_after_a_failover_gets_its_first_offset() {
    let mut cluster = Cluster::with_topic(1, &[]);
    let leader = cluster.wait_in_sync("t", 0, &ALL);
    cluster.produce("t", 0, "a");
    let mut client = cluster.node(leader).connect();
    let batch = sequenced(client.new_producer_id(), 0, 0);
    assert_eq!(client.produce("t", 0, batch.clone()), 1);
    cluster.node(leader).stop();
    let successor = cluster.leader("t", 0);
    assert_eq!(cluster.node(successor).connect().produce("t", 0, batch), 1);
}

#[test]
fn too_few_in_sync_replicas_refuse_writes_and_the_last_to_leave_may_still_lead() {
    let mut cluster = Cluster::running(&[]);
    cluster.add("broker");
    cluster.add("broker");
    create_on(&mut cluster, &[4, 5], &["min.insync.replicas=2"]);
    cluster.produce("t", 0, "a");

    cluster.node(5).kill();
    cluster.wait_in_sync("t", 0, &[4]);
    let refused = cluster.node(4).connect().try_produce("t", 0, batch(&["x"]));
    assert_eq!(refused.error_code, NotEnoughReplicas.code());
    cluster.node(4).kill();
    cluster.node(5).start();
    assert_eq!(cluster.leader("t", 0), 5);

    // Node 4 returns with nothing, and must not take that for the truth.
    *cluster.node(4) = cluster.fresh_node(4, "broker");
    cluster.node(4).start();
    cluster.wait_in_sync("t", 0, &[4, 5]);
    assert_eq!(cluster.values("t", 0), ["a"]);
}

#[test]
fn a_replica_that_fell_behind_is_not_elected() {
    let mut cluster = Cluster::running(&[]);
    cluster.add("broker");
    cluster.add("broker");
    create_on(&mut cluster, &[4, 5], &[]);
    cluster.node(5).stop();
    cluster.produce("t", 0, "only on 4");
    cluster.node(4).stop();
    cluster.node(5).start();
    cluster.wait_for("t", 0, |partition| partition.leader_id.0 == -1);
    cluster.node(4).start();
    cluster.wait_in_sync("t", 0, &[4, 5]);
    assert_eq!(cluster.values("t", 0), ["only on 4"]);
}

#[test]
fn a_damaged_or_missing_replica_is_copied_again() {
    let mut cluster = Cluster::with_topic(2, &[]);
    (0..2).for_each(|index| cluster.produce("t", index, "a"));
    cluster.node(1).stop();
    let data = cluster.node(1).data();
    files::change(&files::offset_file(&data.join("t-0"), 0, "log"), Vec::clear);
    fs::remove_dir_all(data.join("t-1")).unwrap();
    cluster.node(1).start();
    for index in 0..2 {
        cluster.wait_in_sync("t", index, &ALL);
    }
    assert_same_segments(&mut cluster, "t-0");
    assert_eq!(cluster.node(1).segments("t-1"), [0]);
}

/// Gives `t` the values a, b and c, and damages the second in the stopped node `id`.
fn rot_in_the_middle(cluster: &mut Cluster, id: i32) {
    for value in ["a", "b", "c"] {
        cluster.produce("t", 0, value);
    }
    cluster.node(id).stop();
    let segment = files::offset_file(&cluster.node(id).data().join("t-0"), 0, "log");
    files::change(&segment, |bytes| {
        let end_of_second = bytes.len() / 3 * 2;
        bytes[end_of_second - 2] ^= 1;
    });
}

#[test]
fn a_leader_that_reads_damage_gives_way_and_is_copied_again() {
    let mut cluster = Cluster::running(&["leader.imbalance.check.interval.seconds=1"]);
    cluster.create("t", 1, 3, &[]);
    let preferred = cluster.wait_for("t", 0, |_| true).replica_nodes[0].0;
    rot_in_the_middle(&mut cluster, preferred);
    cluster.node(preferred).start();
    let mut client = cluster.node(preferred).connect();
    wait_until("it serves the record that was damaged", || {
        batches::offsets(&client.fetch(&requests::fetch("t", &[(0, 1)]))).contains(&1)
    });
    assert!(cluster.node(preferred).log().contains("copying t-0 anew"));
    assert_same_segments(&mut cluster, "t-0");
}

#[test]
fn a_repaired_replica_does_not_keep_its_holes() {
    let mut cluster = Cluster::with_topic(1, &[]);
    rot_in_the_middle(&mut cluster, 1);
    files::run(&["verify", "--repair", "--yes"], &cluster.node(1).data(), 0);
    cluster.node(1).start();
    cluster.wait_in_sync("t", 0, &ALL);
    assert_same_segments(&mut cluster, "t-0");
}

#[test]
fn a_new_replica_copies_a_compacted_log() {
    let mut cluster = Cluster::running(&["log.cleaner.backoff.ms=50"]);
    let settings = [
        "cleanup.policy=compact",
        "max.compaction.lag.ms=1",
        "min.cleanable.dirty.ratio=0",
    ];
    cluster.create("t", 1, 3, &settings);
    let leader = cluster.wait_in_sync("t", 0, &ALL);
    let mut client = cluster.node(leader).connect();
    let keyed = |key: &'static str| {
        batches::custom(&[key], Compression::None, |record| {
            record.key = Some(key.into())
        })
    };
    for key in ["kept", "k", "k", "other", "k", "last"] {
        client.produce("t", 0, keyed(key));
    }
    let offsets =
        |client: &mut Client| batches::offsets(&client.fetch(&requests::fetch("t", &[(0, 1)])));
    wait_until("it is compacted", || {
        offsets(&mut client).first() == Some(&3)
    });

    let [wiped, other] = others(leader);
    cluster.node(wiped).kill();
    *cluster.node(wiped) = cluster.fresh_node(wiped, "broker,controller");
    cluster.node(wiped).start();
    cluster.wait_in_sync("t", 0, &ALL);
    cluster.node(wiped).restart(Broker::kill);
    cluster.wait_in_sync("t", 0, &ALL);
    cluster.node(other).stop();
    cluster.wait_in_sync("t", 0, &[leader, wiped]);
    cluster.node(leader).stop();
    cluster.node(other).start();
    assert_eq!(cluster.leader("t", 0), wiped);
    let mut client = cluster.node(wiped).connect();
    wait_until("it serves what is left", || {
        offsets(&mut client).first() == Some(&3)
    });
    assert_eq!(client.produce("t", 0, keyed("next")), 6);
}

#[test]
fn deleted_records_stay_deleted_and_a_new_replica_starts_after_them() {
    let mut cluster = Cluster::with_topic(1, &[]);
    let leader = cluster.wait_in_sync("t", 0, &ALL);
    let [wiped, other] = others(leader);
    let mut client = cluster.node(leader).connect();
    client.produce("t", 0, batch(&["a", "b"]));
    client.produce("t", 0, batch(&["c", "d"]));
    assert_eq!(delete_records(&mut client, 3), 3);

    cluster.node(wiped).kill();
    *cluster.node(wiped) = cluster.fresh_node(wiped, "broker,controller");
    cluster.node(wiped).start();
    cluster.produce("t", 0, "e");
    cluster.wait_in_sync("t", 0, &ALL);
    wait_until(
        "the copy begins with the batch that holds the start",
        || cluster.node(wiped).segments("t-0") == [2],
    );
    cluster.node(leader).kill();
    let successor = cluster.wait_in_sync("t", 0, &[wiped, other]);
    let start = (cluster.node(successor).connect()).list_offset("t", 0, requests::EARLIEST);
    assert_eq!(start.offset, 3);
}

#[test]
fn a_leader_that_is_back_in_sync_gets_its_partition_back() {
    let mut cluster = Cluster::running(&["leader.imbalance.check.interval.seconds=1"]);
    cluster.create("t", 1, 3, &[]);
    let preferred = cluster.wait_for("t", 0, |_| true).replica_nodes[0].0;
    cluster.node(preferred).stop();
    cluster.produce("t", 0, "a");
    cluster.node(preferred).start();
    cluster.wait_for("t", 0, |partition| partition.leader_id.0 == preferred);
    assert_eq!(cluster.values("t", 0), ["a"]);
}

#[test]
fn clients_at_the_limit_of_connections_do_not_keep_a_follower_out() {
    let mut cluster = Cluster::running(&["max.connections=20"]);
    cluster.create("t", 1, 3, &[]);
    let leader = cluster.wait_in_sync("t", 0, &ALL);
    let mut client = cluster.node(leader).connect();
    let in_sync = |client: &mut Client| client.describe("t").partitions[0].isr_nodes.len();
    cluster.node(others(leader)[0]).stop();
    wait_until("the follower has left", || in_sync(&mut client) == 2);
    let mut crowd = Vec::from_iter((0..21).map(|_| cluster.node(leader).connect()));
    crowd[20].expect_closed();
    cluster.node(others(leader)[0]).start();
    wait_until("the follower is back", || in_sync(&mut client) == 3);
}

#[test]
fn a_follower_whose_retention_is_ahead_neither_goes_back_nor_holds_up_a_deletion() {
    let mut cluster = Cluster::new(&[]);
    cluster.node(3).set("log.retention.check.interval.ms=20");
    cluster.start_all();
    create_on(&mut cluster, &ALL, &["retention.ms=1"]);
    cluster.produce("t", 0, "a");
    wait_until("node 3 has removed it", || {
        cluster.node(3).log().contains("now starts at offset 1")
    });
    cluster.node(1).stop();
    cluster.produce("t", 0, "b");
    assert!(!cluster.node(3).log().contains("anew"));
    wait_until("node 3 has removed that", || {
        cluster.node(3).log().contains("now starts at offset 2")
    });
    assert_eq!(delete_records(&mut cluster.node(2).connect(), 2), 2);
}

#[test]
fn a_leader_that_is_cut_off_does_not_tell_a_reader_that_it_is_out_of_range() {
    let mut cluster = Cluster::with_topic(1, &[]);
    let leader = cluster.wait_in_sync("t", 0, &ALL);
    cluster.produce("t", 0, "a");
    let mut client = cluster.node(leader).connect();
    let mut code = || client.fetch(&requests::fetch("t", &[(0, 5)])).error_code;
    wait_until("its followers confirm it", || {
        code() == OffsetOutOfRange.code()
    });
    others(leader)
        .iter()
        .for_each(|&id| cluster.node(id).pause());
    wait_until("it is in doubt", || code() == NOT_LEADER);
}
