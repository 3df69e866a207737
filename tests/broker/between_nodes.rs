//! Nodes prove themselves to each other, and nobody else can send what they send.

use std::io::Read;

use kafka_protocol::messages::ApiVersionsRequest;

use crate::acls::AUTHORIZER;
use crate::support::cluster::Cluster;
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::producer::NEW;
use crate::support::tls::Authority;
use crate::support::{Broker, Client, assert_mentions, frame, wait_until};
use crate::{delay, failover};

const REPLICATE: i16 = 10_000;
const DELIVER: i16 = 10_010;
const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required";

/// The listeners of the nodes have `protocol`, and that of the clients none. Its anonymous users may
/// do everything.
fn secure(cluster: &Cluster, node: &mut Broker, id: i32, authority: &Authority, protocol: &str) {
    let for_quorum = cluster.controller_address(id);
    let (host, _) = for_quorum.split_once(':').unwrap();
    let mut listeners = format!("listeners=PLAINTEXT://127.0.0.1:0,PEERS://{host}:0");
    if id <= 3 {
        listeners += &format!(",CONTROLLER://{for_quorum}");
    }
    let settings = [
        listeners,
        format!("listener.security.protocol.map=PEERS:{protocol},CONTROLLER:{protocol}"),
        "inter.broker.listener.name=PEERS".into(),
        AUTHORIZER.into(),
        "super.users=User:node;User:CN=node;User:ANONYMOUS".into(),
        WITH_HTTP.into(),
        "offsets.topic.num.partitions=1".into(),
        "transaction.state.log.num.partitions=1".into(),
    ];
    for setting in settings.iter().chain(&authority.settings("node", &[host])) {
        node.set(setting);
    }
    if protocol == "SSL" {
        return node.set("ssl.client.auth=required");
    }
    node.set("sasl.enabled.mechanisms=SCRAM-SHA-256");
    node.set("sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256");
    node.set("sasl.mechanism.controller.protocol=SCRAM-SHA-256");
    for listener in ["peers", "controller"] {
        node.set(&format!(
            "listener.name.{listener}.sasl.scram.users=node=\"n\" ann=\"a\""
        ));
        node.set(&login(listener, "node", "n"));
    }
}

fn login(listener: &str, user: &str, password: &str) -> String {
    let key = format!("listener.name.{listener}.scram-sha-256.sasl.jaas.config");
    format!("{key}={SCRAM} username=\"{user}\" password=\"{password}\";")
}

fn secured_node(cluster: &Cluster, id: i32, authority: &Authority, protocol: &str) -> Broker {
    let mut node = cluster.fresh_node(
        id,
        if id <= 3 {
            "broker,controller"
        } else {
            "broker"
        },
    );
    secure(cluster, &mut node, id, authority, protocol);
    node
}

pub fn secured_cluster(authority: &Authority, protocol: &str) -> Cluster {
    let mut cluster = Cluster::new(&[]);
    for id in 1..=3 {
        *cluster.node(id) = secured_node(&cluster, id, authority, protocol);
    }
    cluster.start_all();
    cluster
}

/// Starts a fourth node with one thing changed, until it or the first node has logged `cause`.
fn expect_kept_out(cluster: &mut Cluster, mut node: Broker, setting: &str, cause: &str) {
    node.set(setting);
    node.spawn();
    wait_until(cause, || {
        (node.log() + &cluster.node(1).log()).contains(cause)
    });
    assert!(!node.serves_clients());
}

/// What the first node has counted on its controller listener.
fn counted(cluster: &mut Cluster, metric: &str) -> f64 {
    let page = scrape(cluster.node(1));
    sum(&page, metric, "shard=\"control\"")
}

/// Uses every kind of connection between nodes: each node leads a partition of `t`.
fn exercise(cluster: &mut Cluster) {
    cluster.create("t", 3, 3, &["min.insync.replicas=3"]);
    cluster.create("later", 1, 3, &["delay.target=t"]);
    let large = "v".repeat(700_000);
    for index in 0..3 {
        cluster.wait_in_sync("t", index, &[1, 2, 3]);
        cluster.produce("t", index, &large);
    }
    let leader = cluster.wait_in_sync("later", 0, &[1, 2, 3]);
    for value in ["a", "b", "c", "d", "e", "f"] {
        cluster
            .node(leader)
            .connect()
            .produce("later", 0, delay::after(value, 0));
    }
    wait_until("all are delivered", || {
        (0..3)
            .map(|index| cluster.values("t", index).len())
            .sum::<usize>()
            == 9
    });

    let mut producer = failover::init(cluster, "p", NEW);
    failover::write(cluster, &mut producer, "committed");
    failover::end(cluster, &mut producer, true);
}

#[test]
fn nodes_with_certificates_work_together_and_keep_others_out() {
    let authority = Authority::new();
    let mut cluster = secured_cluster(&authority, "SSL");
    exercise(&mut cluster);

    let stranger = Authority::new();
    for (setting, cause) in [
        (
            &authority.settings("ann", &[])[0],
            "\"User:CN=ann\" is not in super.users",
        ),
        (
            &stranger.settings("node", &[])[0],
            "on the controller listener: invalid peer certificate",
        ),
    ] {
        let node = secured_node(&cluster, 4, &authority, "SSL");
        expect_kept_out(&mut cluster, node, setting, cause);
    }
    assert!(counted(&mut cluster, "authorization_refusals_total") > 0.0);

    for _ in 0..60 {
        let mut plaintext = Client::connect(cluster.controller_address(1));
        plaintext.send(3, &ApiVersionsRequest::default());
        drop(plaintext.stream.read_to_end(&mut Vec::new()));
    }
    assert!(counted(&mut cluster, "tls_refusals_total") >= 60.0);
    assert!(cluster.node(1).log().matches("does not speak TLS").count() < 60);
}

#[test]
fn nodes_that_log_in_work_together_and_keep_others_out() {
    let authority = Authority::new();
    let mut cluster = secured_cluster(&authority, "SASL_SSL");
    // More than there are places for strangers.
    let _silent = Vec::from_iter((0..70).map(|_| Client::connect(cluster.controller_address(1))));
    cluster.node(2).restart(Broker::stop);
    exercise(&mut cluster);

    for (setting, cause) in [
        (
            login("controller", "node", "wrong"),
            "wrong name or password",
        ),
        (
            login("controller", "ann", "a"),
            "\"User:ann\" is not in super.users",
        ),
    ] {
        let node = secured_node(&cluster, 4, &authority, "SASL_SSL");
        expect_kept_out(&mut cluster, node, &setting, cause);
    }
    let mut client = authority.connect(cluster.controller_address(1), None);
    client.call(3, &ApiVersionsRequest::default()).unwrap_err();
    assert!(counted(&mut cluster, "failed_logins_total") > 0.0);
    assert!(counted(&mut cluster, "logins_total") > 0.0);

    let mut fourth = secured_node(&cluster, 4, &authority, "SASL_SSL");
    fourth.start();
}

#[test]
fn a_node_checks_the_name_of_the_host_that_it_dials() {
    let (authority, mut cluster) = (Authority::new(), Cluster::new(&[]));
    for id in 1..=3 {
        *cluster.node(id) = secured_node(&cluster, id, &authority, "SSL");
    }
    authority.settings("node", &["elsewhere"]);
    (1..=2).for_each(|id| cluster.node(id).spawn());
    let cause = "the host must be among its subject alternative names";
    wait_until(cause, || cluster.node(1).log().contains(cause));
    (1..=2).for_each(|id| cluster.node(id).kill());
    (1..=3).for_each(|id| {
        cluster
            .node(id)
            .set("ssl.endpoint.identification.algorithm=")
    });
    cluster.start_all();
}

#[test]
fn a_node_of_several_does_not_start_without_its_own_login() {
    let (authority, cluster) = (Authority::new(), Cluster::new(&[]));
    for name in [
        "sasl.mechanism.inter.broker.protocol",
        "sasl.mechanism.controller.protocol",
        "listener.name.peers.scram-sha-256.sasl.jaas.config",
        "listener.name.controller.sasl.scram.users",
    ] {
        let mut node = secured_node(&cluster, 1, &authority, "SASL_SSL");
        node.unset(name);
        assert_mentions(&node.refusal(), &[&format!("{name} must be set")]);
    }
}

#[test]
fn a_node_that_is_its_own_quorum_needs_no_login_or_trust_of_its_own() {
    let authority = Authority::new();
    let mut broker = Broker::new(&[
        "listeners=SASL_SSL://127.0.0.1:0,CONTROLLER://127.0.0.1:0",
        "controller.listener.names=CONTROLLER",
        "sasl.enabled.mechanisms=SCRAM-SHA-256",
        &authority.settings("node", &[])[0],
    ]);
    broker.export("SSL_CERT_FILE", "/dev/null");
    broker.start();
}

#[test]
fn a_single_node_refuses_the_requests_of_brokers_from_everyone() {
    let broker = Broker::running(&[]);
    for (key, cause) in [
        (REPLICATE, "this node is the only one of its cluster"),
        (DELIVER, "of request 10010, which is not served"),
    ] {
        let mut client = broker.connect();
        client.write(&frame(&[&key.to_be_bytes(), &[0; 40]]));
        client.expect_closed();
        wait_until(cause, || broker.log().contains(cause));
    }
}
