//! SCRAM users in the metadata, by Kafka's requests and by `corelane user`, and where secrets end up.

use std::io::Write;
use std::process::Stdio;

use kafka_protocol::ResponseError::{
    DuplicateResource, ResourceNotFound, UnacceptableCredential, UnsupportedSaslMechanism,
};
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeConfigsRequest, DescribeUserScramCredentialsRequest,
};

use crate::support::cluster::Cluster;
use crate::support::login::salted;
use crate::support::requests::text;
use crate::support::{Broker, Client, OK, assert_mentions, corelane};
use crate::versions::versions;

fn upsertion(name: &str, password: &str) -> ScramCredentialUpsertion {
    ScramCredentialUpsertion::default()
        .with_name(text(name))
        .with_mechanism(1)
        .with_iterations(4096)
        .with_salt("salt".into())
        .with_salted_password(salted(password, b"salt", 4096).into())
}

/// Gives the error codes in the order of the names.
fn alter(client: &mut Client, deleted: &[&str], set: &[ScramCredentialUpsertion]) -> Vec<i16> {
    let deletion = ScramCredentialDeletion::default().with_mechanism(1);
    let request = AlterUserScramCredentialsRequest::default()
        .with_deletions(Vec::from_iter(
            deleted
                .iter()
                .map(|name| deletion.clone().with_name(text(name))),
        ))
        .with_upsertions(set.to_vec());
    let results = client.call(0, &request).results;
    results.iter().map(|result| result.error_code).collect()
}

fn describe(client: &mut Client, names: &[&str]) -> Vec<(String, i16, usize)> {
    let users = names
        .iter()
        .map(|name| UserName::default().with_name(text(name)));
    let request = DescribeUserScramCredentialsRequest::default().with_users(Some(users.collect()));
    let results = client.call(0, &request).results.into_iter();
    Vec::from_iter(results.map(|it| {
        (
            it.user.to_string(),
            it.error_code,
            it.credential_infos.len(),
        )
    }))
}

fn can_log_in(broker: &Broker, name: &str, password: &str) -> bool {
    broker.stranger().log_in_by_scram(name, password).error_code == OK
}

/// What `corelane user` prints, as an error if it fails.
fn user(broker: &Broker, line: &str, input: &str) -> Result<String, String> {
    let mut process = (corelane().arg("user").args(line.split(' ')))
        .args(["--bootstrap-server", &broker.address()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(process.stdin.take().unwrap().write_all(input.as_bytes()));
    let output = process.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    output
        .status
        .success()
        .then(|| printed.clone())
        .ok_or(printed)
}

#[test]
fn each_user_of_a_request_is_decided_alone_and_survives_a_crash() {
    let mut broker = Broker::with_logins(&[]);
    let client = &mut broker.connect();
    assert_eq!(versions::<AlterUserScramCredentialsRequest>(client), 0..=0);
    assert_eq!(
        versions::<DescribeUserScramCredentialsRequest>(client),
        0..=0
    );
    let set = [
        upsertion("", "x"),
        upsertion("a", "one"),
        upsertion("b", "x").with_iterations(4095),
        upsertion("c", "x").with_iterations(16385),
        upsertion("d", "x").with_salt("".into()),
        upsertion("e", "x").with_salted_password("".into()),
        upsertion("f", "x").with_mechanism(3),
        upsertion("g", "x"),
        upsertion("g", "x").with_mechanism(2),
        upsertion("z", "two"),
    ];
    let bad = UnacceptableCredential.code();
    let (twice, unknown) = (DuplicateResource.code(), ResourceNotFound.code());
    let expected = [
        bad,
        OK,
        bad,
        bad,
        bad,
        bad,
        UnsupportedSaslMechanism.code(),
        twice,
        unknown,
        OK,
    ];
    assert_eq!(alter(client, &["h"], &set), expected);
    assert!(can_log_in(&broker, "z", "two"));
    assert_eq!(alter(client, &["z"], &[upsertion("a", "three")]), [OK, OK]);

    let client = &mut broker.restart(Broker::kill);
    assert_eq!(describe(client, &[]), [("a".into(), OK, 1)]);
    let expected = [("a".into(), twice, 0), ("z".into(), unknown, 0)];
    assert_eq!(describe(client, &["a", "a", "z"]), expected);
    assert!(can_log_in(&broker, "a", "three"));
    assert!(!can_log_in(&broker, "a", "one") && !can_log_in(&broker, "z", "two"));
}

#[test]
fn a_user_made_at_any_node_logs_in_at_one_that_joins_later() {
    let mut cluster = Cluster::running(&["metadata.log.max.record.bytes.between.snapshots=1"]);
    for (id, name) in [(1, "a"), (2, "b"), (3, "c")] {
        assert_eq!(
            alter(
                &mut cluster.node(id).connect(),
                &[],
                &[upsertion(name, name)]
            ),
            [OK]
        );
    }
    assert_eq!(alter(&mut cluster.node(1).connect(), &["b"], &[]), [OK]);
    let mut late = cluster.fresh_node(4, "broker");
    late.set("listeners=PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0");
    late.set("sasl.enabled.mechanisms=SCRAM-SHA-256");
    late.start();
    assert_eq!(
        ["a", "b", "c"].map(|name| can_log_in(&late, name, name)),
        [true, false, true]
    );
}

#[test]
fn the_command_creates_changes_lists_and_deletes() {
    let broker = Broker::with_logins(&[]);
    let run = |line, input| user(&broker, line, input);
    assert_eq!(
        run("create ann", " two words\r\nrest").unwrap(),
        "created user ann\n"
    );
    assert!(can_log_in(&broker, "ann", " two words"));
    assert_mentions(&run("create ann", "x").unwrap_err(), &["set-password"]);
    assert_mentions(&run("create bob", "\n").unwrap_err(), &["is empty"]);
    assert_mentions(&run("set-password bob", "x").unwrap_err(), &["no user"]);
    run("set-password ann --iterations 5000", "new").unwrap();
    assert!(can_log_in(&broker, "ann", "new") && !can_log_in(&broker, "ann", " two words"));
    assert_eq!(
        run("list --json", "")
            .unwrap()
            .parse::<serde_json::Value>()
            .unwrap(),
        serde_json::json!({"name": "ann", "iterations": {"SCRAM-SHA-256": 5000, "SCRAM-SHA-512": 5000}})
    );
    run("create \x1b[2J", "x").unwrap();
    assert_mentions(&run("list", "").unwrap(), &["\\u{1b}[2J", "  ann ", "5000"]);
    assert_mentions(&run("delete ann", "").unwrap_err(), &["--yes"]);
    run("delete ann --yes", "").unwrap();
    assert!(!can_log_in(&broker, "ann", "new"));
    assert_mentions(&run("delete ann", "").unwrap_err(), &["no user"]);
}

#[test]
fn no_secret_is_described_logged_exported_or_dumped() {
    let mut broker = Broker::with_logins(&[
        "sasl.jaas.config=PlainLoginModule required username=a password=hush;",
        "sasl.oauthbearer.client.credentials.client.secret=hush",
        "ssl.keystore.password=hush",
        "ssl.key.password=hush",
        "ssl.truststore.password=hush",
        "listener.name.sasl_plaintext.ssl.keystore.key=hush",
    ]);
    broker.stop();
    broker.export("CORELANE_LOG", "trace");
    broker.start();
    let mut shown = user(&broker, "create ann", "hush-ann").unwrap();
    let mut client = broker.stranger();
    assert_eq!(client.log_in_by_plain("pat", "hush-pat").error_code, OK);
    assert!(can_log_in(&broker, "ann", "hush-ann") && !can_log_in(&broker, "ann", "hush"));
    client.create("t", 1, &[]);

    let resource = DescribeConfigsResource::default()
        .with_resource_type(4)
        .with_resource_name(text("1"))
        .with_configuration_keys(None);
    let request = DescribeConfigsRequest::default()
        .with_resources(vec![resource])
        .with_include_synonyms(true);
    let described = client.call(4, &request).results.remove(0).configs;
    let line = described.iter().find(|it| &*it.name == "sasl.jaas.config");
    assert!(line.is_some_and(|it| it.is_sensitive && it.value.is_none()));
    shown += &format!("{described:?}");

    broker.stop();
    shown += &broker.log();
    for folder in ["config", "metadata"] {
        for name in broker.files(folder) {
            let path = broker.data().join(folder).join(name);
            shown += &String::from_utf8_lossy(&std::fs::read(&path).unwrap());
            shown += &String::from_utf8_lossy(
                &corelane().arg("dump").arg(path).output().unwrap().stdout,
            );
        }
    }
    let dumped = "salt: [hidden], iterations: 4096, stored_key: [hidden], server_key: [hidden]";
    assert_mentions(&shown, &[dumped, "logged in as \"ann\""]);
    assert!(!shown.contains("hush"), "{shown}");
}
