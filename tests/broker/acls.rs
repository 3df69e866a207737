//! ACLs where Kafka has nothing to compare with: views, delay topics, our own requests, the audit
//! log and `corelane acl`. `tests/interop/test_access.py` compares the rest.

use kafka_protocol::ResponseError::{InvalidRequest, PolicyViolation, TopicAuthorizationFailed};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::{CreateAclsRequest, MetadataRequest};
use serde_json::json;
use uuid::Uuid;

use crate::commits::commit;
use crate::consumer_protocol::Member;
use crate::delay::after;
use crate::support::batches::batch;
use crate::support::cluster::Cluster;
use crate::support::commands::{ask, complaint, objects, run};
use crate::support::configs::{self, SET};
use crate::support::http::WITH_HTTP;
use crate::support::metrics::{scrape, sum};
use crate::support::requests::{self, text};
use crate::support::{Broker, Client, OK, assert_mentions, frame, wait_until};

pub const AUTHORIZER: &str =
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const ADMINISTRATOR: &str = "super.users=User:ANONYMOUS";

fn refused() -> i16 {
    TopicAuthorizationFailed.code()
}

/// Has the topic `t`. Whoever uses its first listener may do everything, and users its second.
fn secured(settings: &[&str]) -> (Broker, Client) {
    let broker = Broker::with_logins(&[&[AUTHORIZER, ADMINISTRATOR], settings].concat());
    let mut admin = broker.connect();
    admin.create("t", 1, &[]);
    (broker, admin)
}

fn log_in(broker: &Broker, user: &str) -> Client {
    let mut client = broker.stranger();
    let answer = client.log_in_by_plain(user, &format!("hush-{user}"));
    assert_eq!(answer.error_code, OK);
    client
}

fn acl(broker: &Broker, line: &str) -> String {
    ask(broker, &format!("acl {line}"))
}

fn create(client: &mut Client, topic: &str, settings: &[&str]) -> i16 {
    (client.try_create(&requests::create(topic, 1, settings))).error_code
}

fn alter(client: &mut Client, topic: &str, name: &str, value: &str) -> i16 {
    configs::altered(client, &configs::alter(topic, &[(name, SET, value)]))
}

fn read(client: &mut Client, topic: &str) -> i16 {
    client.fetch(&requests::fetch(topic, &[(0, 0)])).error_code
}

fn write(client: &mut Client, topic: &str) -> i16 {
    client.try_produce(topic, 0, after("v", 0)).error_code
}

/// Sends version 0 of a request of our own.
fn send_own(client: &mut Client, key: i16, body: &[&[u8]]) {
    let header = [&key.to_be_bytes()[..], &[0; 6], &[255, 255, 0]].concat();
    client.write(&frame(&[&header, &body.concat(), &[0]]));
}

/// Searches all of partition 0. Gives the error code, and whether the answer says `secret`.
pub fn find_secret(client: &mut Client, topic: Uuid) -> (i16, bool) {
    let partition = [&[0; 12][..], &i64::MAX.to_be_bytes(), &[0]].concat();
    send_own(
        client,
        20000,
        &[topic.as_bytes(), &[0], &[255; 16], &[2], &partition],
    );
    let answer = client.read_frame();
    let code = i16::from_be_bytes([answer[10], answer[11]]);
    (code, answer.windows(6).any(|it| it == b"secret"))
}

#[test]
fn a_view_is_read_by_its_own_name_and_shaped_only_by_readers_of_its_source() {
    let (broker, mut admin) = secured(&[]);
    admin.produce("t", 0, batch(&["secret"]));
    acl(
        &broker,
        "add --user pat --operation all --topic v --prefixed",
    );
    let (mut pat, mut pam) = (log_in(&broker, "pat"), log_in(&broker, "pam"));
    let of = |source: &str| format!("view.source={source}");
    for source in ["t", " t ", "absent"] {
        assert_eq!(
            create(&mut pat, "v", &[&of(source), "view.tags=*"]),
            refused()
        );
    }
    let twice = [&of("v0"), &of("t"), "view.tags=*"];
    assert_eq!(create(&mut pat, "v", &twice), refused());

    acl(&broker, "add --user pat --operation read --topic t");
    assert_eq!(create(&mut pat, "v", &[&of("t"), "view.tags=a"]), OK);
    assert_eq!(alter(&mut pat, "v", "view.tags", "*"), OK);
    acl(&broker, "remove --user pat --topic t --yes");
    assert_eq!(alter(&mut pat, "v", "view.tags", "b"), refused());
    assert_eq!(pat.values("v", 0), ["secret"]);
    assert_eq!(read(&mut pat, "t"), refused());

    acl(&broker, "add --user pam --operation read --topic t");
    assert_eq!([read(&mut pam, "t"), read(&mut pam, "v")], [OK, refused()]);
}

#[test]
fn a_delay_topic_is_made_only_by_writers_of_its_target() {
    let (broker, mut admin) = secured(&[]);
    acl(&broker, "add --user pat --operation all --topic d");
    acl(&broker, "add --user pat --operation read --topic t");
    let mut pat = log_in(&broker, "pat");
    assert_eq!(create(&mut pat, "d", &["delay.target=t"]), refused());
    acl(&broker, "add --user pat --operation write --topic t");
    assert_eq!(create(&mut pat, "d", &["delay.target=t"]), OK);
    assert_eq!(alter(&mut pat, "d", "max.message.bytes", "5000"), OK);

    acl(&broker, "remove --user pat --topic t --yes");
    assert_eq!(alter(&mut pat, "d", "max.message.bytes", "9000"), refused());
    assert_eq!(
        [write(&mut pat, "t"), write(&mut pat, "d")],
        [refused(), OK]
    );
    wait_until("it is delivered", || admin.values("t", 0) == ["v"]);
}

#[test]
fn where_no_acl_means_open_a_link_without_one_is_as_closed_as_its_topic() {
    let (broker, mut admin) = secured(&["allow.everyone.if.no.acl.found=true"]);
    admin.create("v", 1, &["view.source=t", "view.tags=*"]);
    admin.create("d", 1, &["delay.target=t"]);
    admin.create("e", 1, &["delay.target=d"]);
    let (mut pat, mut pam) = (log_in(&broker, "pat"), log_in(&broker, "pam"));
    let try_all = |user: &mut Client| [read(user, "v"), write(user, "d"), write(user, "e")];
    assert_eq!(try_all(&mut pam), [OK; 3]);
    acl(&broker, "add --user pat --operation read,write --topic t");
    assert_eq!(
        [try_all(&mut pat), try_all(&mut pam)],
        [[OK; 3], [refused(); 3]]
    );
    acl(&broker, "add --user pam --operation read --topic v");
    assert_eq!([read(&mut pat, "v"), read(&mut pam, "v")], [refused(), OK]);
}

#[test]
fn a_search_needs_the_right_to_read() {
    let (broker, mut admin) = secured(&[]);
    admin.produce("t", 0, batch(&["secret"]));
    let (id, mut pat) = (admin.describe("t").topic_id, log_in(&broker, "pat"));
    let mut find = || find_secret(&mut pat, id);
    assert_eq!(find(), (refused(), false));
    acl(
        &broker,
        "add --user pat --operation describe,write --topic t",
    );
    assert_eq!(find(), (refused(), false));
    acl(&broker, "add --user pat --operation read --topic t");
    assert_eq!(find(), (OK, true));
}

#[test]
fn the_requests_between_brokers_need_cluster_action() {
    let mut cluster = Cluster::running(&[AUTHORIZER, "allow.everyone.if.no.acl.found=true"]);
    let broker = &*cluster.node(1);
    acl(
        broker,
        "add --user ANONYMOUS --operation alter,describe --cluster",
    );
    let mut client = broker.connect();
    let mut deliver = || {
        send_own(&mut client, 10010, &[&[2], &[7; 16], &[0; 6]]);
        String::from_utf8_lossy(&client.read_frame()).into_owned()
    };
    let replicate = |phrase| {
        let mut client = broker.connect();
        send_own(&mut client, 10000, &[&[7; 16], &[0; 14]]);
        client.expect_closed();
        wait_until("the log says why", || broker.log().contains(phrase));
    };
    assert_mentions(&deliver(), &["not allowed ClusterAction"]);
    replicate("it asked to replicate, and its user is not allowed ClusterAction");
    acl(
        broker,
        "add --user ANONYMOUS --operation cluster-action --cluster",
    );
    assert!(!deliver().contains("not allowed"));
    replicate("it belongs to another cluster");
}

#[test]
fn a_fetch_that_waits_brings_nothing_written_after_its_right_was_removed() {
    let (broker, mut admin) = secured(&[]);
    acl(&broker, "add --user pat --operation read --topic t");
    let mut pat = log_in(&broker, "pat");
    let waiting = pat.send(12, &requests::long_poll("t", &[(0, 0)]));
    pat.expect_silence();
    acl(&broker, "remove --user pat --yes");
    admin.produce("t", 0, batch(&["secret"]));
    let answer = pat.receive(waiting).responses[0].partitions.remove(0);
    assert_eq!((answer.error_code, answer.high_watermark), (refused(), -1));
    assert_eq!(answer.records.unwrap_or_default().len(), 0);
}

#[test]
fn a_refused_produce_without_acknowledgement_closes_its_connection() {
    let (broker, mut admin) = secured(&[]);
    let mut pat = log_in(&broker, "pat");
    pat.send(
        12,
        &requests::produce("t", [(0, batch(&["v"]))]).with_acks(0),
    );
    pat.expect_closed();
    assert_eq!(admin.end_offset("t", 0), 0);
}

#[test]
fn a_pattern_follows_the_rights_of_its_member_also_after_a_restart() {
    let (mut broker, mut admin) = secured(&["group.consumer.assignment.interval.ms=0"]);
    admin.create("t2", 2, &[]);
    admin.create("t4", 4, &[]);
    acl(&broker, "add --user pat --consumer --topic t --group g");
    let mut member = Member::new("m");
    member.0.subscribed_topic_names = None;
    member.0.subscribed_topic_regex = Some(text("t.*"));
    let mut await_count = |client: &mut Client, count| {
        wait_until("it has its partitions", || {
            let assigned = member.beat(client);
            assert!(assigned < 4, "it was given the hidden topic");
            assigned == count
        });
    };
    let mut pat = log_in(&broker, "pat");
    await_count(&mut pat, 1);
    acl(&broker, "add --user pat --operation describe --topic t2");
    await_count(&mut pat, 3);
    broker.restart(Broker::kill);
    acl(&broker, "remove --user pat --topic t --yes");
    await_count(&mut log_in(&broker, "pat"), 2);
}

#[test]
fn a_stop_completes_the_audit_log() {
    let (mut broker, _admin) = secured(&[]);
    let mut pat = log_in(&broker, "pat");
    (0..5).for_each(|_| assert_eq!(write(&mut pat, "t"), refused()));
    broker.stop();
    assert_mentions(&broker.log(), &["was refused Write", "left out"]);
}

#[test]
fn refusals_and_changes_are_audited_and_listings_are_not() {
    let (broker, _admin) = secured(&[WITH_HTTP]);
    let mut pat = log_in(&broker, "pat");
    let listed = pat.call(12, &MetadataRequest::default().with_topics(None));
    assert_eq!(listed.topics.len(), 0);
    pat.call(9, &commit("g\n\u{1b}[2J", &[(0, 1)]));
    (0..300).for_each(|number| assert_eq!(write(&mut pat, &format!("t{number}")), refused()));
    acl(&broker, "add --user pam --operation read --topic t");
    acl(&broker, "remove --user pam --yes");
    wait_until("all is logged", || {
        (["left out", "deleted the ACL"].iter()).all(|it| broker.log().contains(it))
    });
    let phrases = [
        r#""User:pat" from 127.0.0.1 was refused Read on Group "g\n\u{1b}[2J", in OFFSET_COMMIT"#,
        r#"was refused Write on Topic "t0", in PRODUCE"#,
        r#""User:ANONYMOUS" from 127.0.0.1 created the ACL Allow "User:pam" from "*" Read on"#,
    ];
    assert_mentions(&broker.log(), &phrases);
    assert!(!broker.log().contains("METADATA"));
    let page = scrape(&broker);
    assert_eq!(sum(&page, "authorization_refusals_total", ""), 301.0);
}

#[test]
fn acls_outlive_a_crash_and_are_never_ignored_by_accident() {
    let (mut broker, _admin) = secured(&[]);
    acl(&broker, "add --user pat --operation read --topic t");
    broker.restart(Broker::kill);
    let mut pat = log_in(&broker, "pat");
    assert_eq!([read(&mut pat, "t"), write(&mut pat, "t")], [OK, refused()]);
    broker.stop();
    broker.set("authorizer.class.name=");
    assert_mentions(&broker.refusal(), &["super.users", "authorizer.class.name"]);
    broker.set("super.users=");
    assert_mentions(&broker.refusal(), &["has 1 ACLs", "acls.ignore=true"]);
    broker.set("acls.ignore=true");
    broker.start();
    assert_eq!(write(&mut log_in(&broker, "pat"), "t"), OK);
    let complaint = complaint(run(&broker, "acl list", b""));
    assert_mentions(&complaint, &["SECURITY_DISABLED", "authorizer.class.name"]);
}

#[test]
fn an_acl_reaches_every_node() {
    let mut cluster = Cluster::running(&[AUTHORIZER, "allow.everyone.if.no.acl.found=true"]);
    cluster.create("t", 1, 3, &[]);
    cluster.produce("t", 0, "replicated");
    acl(
        cluster.node(1),
        "add --user * --deny --operation describe --topic t",
    );
    for id in 1..=3 {
        let mut client = cluster.node(id).connect();
        wait_until("it is hidden", || {
            client.describe("t").error_code == refused()
        });
    }
}

#[test]
fn a_number_that_means_nothing_refuses_only_its_own_acl() {
    let (_broker, mut admin) = secured(&[]);
    let creation = |operation| {
        AclCreation::default()
            .with_resource_type(2)
            .with_resource_name(text("t"))
            .with_principal(text("User:pat"))
            .with_host(text("*"))
            .with_operation(operation)
            .with_permission_type(3)
    };
    let request = CreateAclsRequest::default().with_creations([99, 3, 1].map(creation).into());
    let codes = Vec::from_iter(
        admin
            .call(3, &request)
            .results
            .iter()
            .map(|it| it.error_code),
    );
    assert_eq!(codes, [InvalidRequest.code(), OK, InvalidRequest.code()]);

    let too_many = request.with_creations(vec![creation(3); 10_001]);
    let results = admin.call(3, &too_many).results;
    assert!(
        results
            .iter()
            .all(|it| it.error_code == PolicyViolation.code())
    );
}

#[test]
fn the_command_adds_lists_and_removes() {
    let (broker, _admin) = secured(&[]);
    let count = |line: &str| objects(&acl(&broker, &format!("{line} --json"))).len();
    assert_eq!(
        count("add --user pat --producer --topic t --transactional-id x"),
        5
    );
    assert_eq!(
        count("add --user User:pam --consumer --topic t --group g --prefixed"),
        3
    );
    let added = acl(
        &broker,
        "add --user e\u{1b} --deny --operation Alter --cluster --host 10.0.0.0/8",
    );
    assert_mentions(&added, &["PRINCIPAL", r"User:e\u{1b}  10.0.0.0/8  Deny"]);
    let listings = [
        "list",
        "list --topic t",
        "list --topic t2",
        "list --deny",
        "list --user pam",
    ];
    assert_eq!(listings.map(count), [9, 5, 2, 1, 3]);
    let expected = json!({
        "principal": "User:pam", "host": "*", "permission": "Allow", "operation": "Read",
        "resource": "Group", "pattern": "Prefixed", "name": "g",
    });
    assert_eq!(objects(&acl(&broker, "list --group g1 --json")), [expected]);

    for (line, phrase) in [
        ("remove --user pat", "add --yes"),
        ("remove --group g --yes", "no ACL matches"),
        ("add --user a --operation read --cluster", "means nothing"),
        ("add --user a --operation read --topic t*", "--prefixed"),
        ("add --user= --deny --operation read --topic t", "empty"),
        (
            "add --user a --operation read --topic t --host localhost",
            "an address",
        ),
        (
            "add --user a --operation read --topic t --host 10.0.0.0/33",
            "subnet",
        ),
        ("add --user a --producer --topic t --group g", "--consumer"),
    ] {
        assert_mentions(
            &complaint(run(&broker, &format!("acl {line}"), b"y\n")),
            &[phrase],
        );
    }
    for line in [
        "acl remove --yes",
        "acl add --topic t --operation read",
        "acl add --user a --topic t",
    ] {
        assert_eq!(run(&broker, line, b"").status.code(), Some(2), "{line}");
    }
    assert_eq!(count("remove --user pat --producer --topic t --yes"), 3);
    assert_eq!(
        count("remove --topic t --prefixed --operation read --yes"),
        1
    );
    assert_eq!(count("list"), 5);
}
