//! Settings that brokers, groups and loggers are given while the broker runs.

use kafka_protocol::ResponseError::{
    InvalidConfig, InvalidRequest, MessageTooLarge, PolicyViolation,
};
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{AlterConfigsRequest, ListConfigResourcesRequest};

use crate::support::batches::sized;
use crate::support::configs::{
    APPEND, BROKER, DEFAULT, DELETE, FROM_ALL_BROKERS, FROM_BROKER, FROM_GROUP, FROM_ONE_BROKER,
    FROM_TOPIC, GROUP, LOGGERS, SET, TOPIC, alter_any, altered, describe, described, setting,
};
use crate::support::requests::{EARLIEST, text};
use crate::support::{Broker, Client, KIB, OK, assert_mentions, wait_until};
use crate::versions::versions;

#[track_caller]
fn change(client: &mut Client, kind: i8, name: &str, edit: (&str, i8, &str)) {
    assert_eq!(altered(client, &alter_any(kind, name, &[edit])), OK);
}

#[test]
fn the_old_form_deletes_what_it_does_not_name_in_every_version() {
    let (_broker, mut client) = Broker::with_topic(1);
    for version in versions::<AlterConfigsRequest>(&mut client) {
        for (kind, name, old, new, source) in [
            (TOPIC, "t", "flush.ms", "segment.ms", FROM_TOPIC),
            (
                BROKER,
                "1",
                "log.retention.bytes",
                "log.roll.ms",
                FROM_ONE_BROKER,
            ),
        ] {
            change(&mut client, kind, name, (old, SET, "0"));
            let value = format!("100{version}");
            let config = AlterableConfig::default()
                .with_name(text(new))
                .with_value(Some(text(&value)));
            let resource = AlterConfigsResource::default()
                .with_resource_type(kind)
                .with_resource_name(text(name))
                .with_configs(vec![config]);
            let request = AlterConfigsRequest::default().with_resources(vec![resource]);
            assert_eq!(client.call(version, &request).responses[0].error_code, OK);
            assert_eq!(setting(&mut client, kind, name, new), (value, source));
            assert_eq!(setting(&mut client, kind, name, old).1, DEFAULT);
        }
    }
}

#[test]
fn defaults_for_topics_hide_each_other_act_at_once_and_survive_a_crash() {
    let mut broker = Broker::running(&["message.max.bytes=9000"]);
    let mut client = broker.connect();
    client.create("t", 3, &[]);
    let is_refused = |broker: &Broker| {
        let code = |index| {
            broker
                .connect()
                .try_produce("t", index, sized(KIB))
                .error_code
        };
        [0, 1, 2].map(|index| code(index) == MessageTooLarge.code())
    };
    change(&mut client, BROKER, "", ("message.max.bytes", SET, "500"));
    assert_eq!(is_refused(&broker), [true; 3]);
    change(&mut client, BROKER, "1", ("message.max.bytes", SET, "8000"));
    assert_eq!(is_refused(&broker), [false; 3]);

    let mut client = broker.restart(Broker::kill);
    for (kind, name, key) in [
        (TOPIC, "t", "max.message.bytes"),
        (BROKER, "1", "message.max.bytes"),
    ] {
        let request = describe(kind, name, &[key]).with_include_synonyms(true);
        let synonyms = described(&mut client, &request).configs.remove(0).synonyms;
        let layers = synonyms
            .iter()
            .map(|it| (it.value.as_deref().unwrap(), it.source));
        let expected = [
            ("8000", FROM_ONE_BROKER),
            ("500", FROM_ALL_BROKERS),
            ("9000", FROM_BROKER),
            ("1048588", DEFAULT),
        ];
        assert_eq!(Vec::from_iter(layers), expected);
    }
    let shared = described(&mut client, &describe(BROKER, "", &[])).configs;
    assert_eq!((shared.len(), shared[0].value.as_deref()), (1, Some("500")));
    change(&mut client, BROKER, "1", ("message.max.bytes", DELETE, ""));
    assert_eq!(is_refused(&broker), [true; 3]);
    change(&mut client, TOPIC, "t", ("max.message.bytes", SET, "8000"));
    assert_eq!(is_refused(&broker), [false; 3]);
}

#[test]
fn a_shorter_default_retention_removes_what_topics_already_hold() {
    let broker = Broker::running(&[
        "log.retention.check.interval.ms=20",
        "log.retention.hours=-1",
    ]);
    let mut client = broker.connect();
    client.create("t", 1, &["internal.segment.bytes=1500"]);
    for _ in 0..3 {
        client.produce("t", 0, sized(KIB));
    }
    change(&mut client, BROKER, "", ("log.retention.ms", SET, "1"));
    wait_until("the old segments are gone", || {
        client.list_offset("t", 0, EARLIEST).offset >= 2
    });
}

#[test]
fn what_cannot_change_is_refused_with_its_name() {
    let broker = Broker::running(&[]);
    let mut client = broker.connect();
    for (edit, phrase) in [
        (("num.shards", SET, "1"), "num.shards cannot change"),
        (("log.retention.hours", SET, "1"), "set log.retention.ms"),
        (("num.io.threads", SET, "1"), "num.io.threads"),
        (("retention.ms", SET, "1"), "did you mean log.retention.ms"),
        (
            ("log.retention.ms", SET, "soon"),
            "log.retention.ms is \"soon\"",
        ),
        (("max.connections", SET, "0"), "refuse every connection"),
    ] {
        let request = alter_any(BROKER, "", &[("log.roll.ms", SET, "5"), edit]);
        let answer = client.call(1, &request).responses.remove(0);
        assert_eq!(answer.error_code, InvalidRequest.code(), "{edit:?}");
        assert_mentions(&answer.error_message.unwrap(), &[phrase]);
    }
    assert_eq!(
        described(&mut client, &describe(BROKER, "", &[])).configs,
        []
    );
    let replicas = [("min.insync.replicas", SET, "1")];
    assert_eq!(
        altered(&mut client, &alter_any(BROKER, "2", &replicas)),
        InvalidRequest.code()
    );
    assert_eq!(
        altered(&mut client, &alter_any(BROKER, "1", &replicas)),
        InvalidConfig.code()
    );
    assert_eq!(altered(&mut client, &alter_any(BROKER, "", &replicas)), OK);
    change(
        &mut client,
        BROKER,
        "",
        ("log.cleanup.policy", APPEND, "compact"),
    );
    assert_eq!(
        setting(&mut client, BROKER, "1", "log.cleanup.policy").0,
        "delete,compact"
    );
}

#[test]
fn limits_on_connections_apply_to_the_next_one() {
    let broker = Broker::running(&[]);
    let mut client = broker.connect();
    for limit in ["max.connections", "max.connections.per.ip"] {
        change(&mut client, BROKER, "1", (limit, SET, "1"));
        broker.connect().expect_closed();
        change(&mut client, BROKER, "1", (limit, DELETE, ""));
        broker.connect().new_producer_id();
    }
    change(
        &mut client,
        BROKER,
        "",
        ("max.connections.per.ip", SET, "1"),
    );
    change(
        &mut client,
        BROKER,
        "",
        ("max.connections.per.ip.overrides", SET, "127.0.0.1:9"),
    );
    broker.connect().new_producer_id();
}

#[test]
fn a_group_has_settings_within_bounds_and_is_listed_while_it_does() {
    const TIMEOUT: &str = "consumer.session.timeout.ms";
    let (mut broker, mut client) = Broker::with_topic(1);
    let listed = |client: &mut Client, version| {
        let resources = client
            .call(version, &ListConfigResourcesRequest::default())
            .config_resources;
        Vec::from_iter(
            resources
                .iter()
                .map(|it| format!("{} {}", it.resource_type, it.resource_name)),
        )
    };
    assert_eq!(
        setting(&mut client, GROUP, "g", TIMEOUT),
        ("45000".into(), DEFAULT)
    );
    change(&mut client, GROUP, "g", (TIMEOUT, SET, "50000"));
    for edit in [
        (TIMEOUT, SET, "60001"),
        (TIMEOUT, SET, "long"),
        ("timeout", SET, "1"),
    ] {
        assert_eq!(
            altered(&mut client, &alter_any(GROUP, "g", &[edit])),
            InvalidConfig.code()
        );
    }
    let long_id = alter_any(GROUP, &"g".repeat(2000), &[(TIMEOUT, SET, "50000")]);
    assert_eq!(altered(&mut client, &long_id), PolicyViolation.code());

    let mut client = broker.restart(Broker::kill);
    assert_eq!(
        setting(&mut client, GROUP, "g", TIMEOUT),
        ("50000".into(), FROM_GROUP)
    );
    assert_eq!(versions::<ListConfigResourcesRequest>(&mut client), 0..=1);
    assert!(listed(&mut client, 0).is_empty());
    assert_eq!(listed(&mut client, 1), ["32 g", "8 1", "4 1", "2 t"]);
    change(&mut client, GROUP, "g", (TIMEOUT, DELETE, ""));
    assert_eq!(listed(&mut client, 1), ["8 1", "4 1", "2 t"]);
}

#[test]
fn a_logger_changes_its_level() {
    let broker = Broker::running(&[]);
    let mut client = broker.connect();
    for edit in [("root", SET, "LOUD"), ("kafka.log", SET, "INFO")] {
        assert_eq!(
            altered(&mut client, &alter_any(LOGGERS, "1", &[edit])),
            InvalidConfig.code()
        );
    }
    change(
        &mut client,
        LOGGERS,
        "1",
        ("corelane::server", SET, "DEBUG"),
    );
    assert_eq!(
        setting(&mut client, LOGGERS, "1", "corelane::server").0,
        "DEBUG"
    );
    assert_eq!(setting(&mut client, LOGGERS, "1", "root").0, "INFO");
    drop(client);
    wait_until("the end of a connection is logged", || {
        broker.log().contains("closed the connection")
    });
}
