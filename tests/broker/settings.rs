//! Reading and changing settings, and adding partitions.

use kafka_protocol::ResponseError::{
    self, InvalidConfig, InvalidPartitions, InvalidReplicaAssignment, InvalidRequest,
    InvalidTopicException, MessageTooLarge, PolicyViolation, UnknownTopicOrPartition,
};
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::{
    CreatePartitionsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest,
};

use crate::support::batches::{batch, sized};
use crate::support::configs::{
    APPEND, BROKER, DEFAULT, DELETE, FROM_BROKER, FROM_TOPIC, GROUP, SET, SUBTRACT, TOPIC, alter,
    altered, describe, described, setting,
};
use crate::support::requests::name;
use crate::support::{Broker, KIB, OK, assert_mentions};
use crate::versions::versions;

fn grow(topic: &str, total: i32, assigned: Option<&[&[i32]]>) -> CreatePartitionsRequest {
    let assignment = |brokers: &&[i32]| {
        let brokers = brokers.iter().map(|&id| id.into());
        CreatePartitionsAssignment::default().with_broker_ids(brokers.collect())
    };
    let topic = CreatePartitionsTopic::default()
        .with_name(name(topic))
        .with_count(total)
        .with_assignments(assigned.map(|assigned| assigned.iter().map(assignment).collect()));
    CreatePartitionsRequest::default().with_topics(vec![topic])
}

#[test]
fn every_version_is_served() {
    let (_broker, mut client) = Broker::with_topic(1);
    for version in versions::<IncrementalAlterConfigsRequest>(&mut client) {
        let value = format!("100{version}");
        let response = client.call(version, &alter("t", &[("segment.ms", SET, &value)]));
        assert_eq!(response.responses[0].error_code, OK);
        assert_eq!(setting(&mut client, TOPIC, "t", "segment.ms").0, value);
    }
    for version in versions::<DescribeConfigsRequest>(&mut client) {
        let response = client.call(version, &describe(TOPIC, "t", &[]));
        assert_eq!(response.results[0].configs.len(), 37, "v{version}");
    }
    for version in versions::<CreatePartitionsRequest>(&mut client) {
        let total = i32::from(version) + 2;
        let response = client.call(version, &grow("t", total, None));
        assert_eq!(response.results[0].error_code, OK);
        assert_eq!(client.describe("t").partitions.len() as i32, total);
    }
}

#[test]
fn a_topic_setting_comes_with_its_type_and_the_values_that_it_hides() {
    let broker = Broker::running(&["log.segment.bytes=2000000"]);
    let mut client = broker.connect();
    client.create("t", 1, &["segment.bytes=3000000"]);
    let keys = [
        "cleanup.policy",
        "compression.type",
        "min.cleanable.dirty.ratio",
        "preallocate",
        "retention.ms",
        "segment.bytes",
    ];
    let request = describe(TOPIC, "t", &keys).with_include_synonyms(true);
    let configs = described(&mut client, &request.with_include_documentation(true)).configs;
    let types = Vec::from_iter(configs.iter().map(|config| config.config_type));
    assert_eq!(types, [7, 2, 6, 1, 5, 3]);
    assert!(configs[5].documentation.is_some() && !configs[5].read_only);
    let layers = configs[5].synonyms.iter();
    let layers = layers.map(|it| (it.name.as_str(), it.value.as_deref().unwrap(), it.source));
    let expected = [
        ("segment.bytes", "3000000", FROM_TOPIC),
        ("log.segment.bytes", "2000000", FROM_BROKER),
        ("log.segment.bytes", "1073741824", DEFAULT),
    ];
    assert_eq!(Vec::from_iter(layers), expected);
}

#[test]
fn the_broker_describes_its_own_settings() {
    let broker = Broker::running(&["num.partitions=4", "log.retention.hours=1"]);
    let mut client = broker.connect();
    for (key, value, source) in [
        ("num.partitions", "4", FROM_BROKER),
        ("delete.topic.enable", "true", DEFAULT),
        ("log.retention.hours", "1", FROM_BROKER),
        ("log.retention.ms", "3600000", FROM_BROKER),
    ] {
        assert_eq!(
            setting(&mut client, BROKER, "1", key),
            (value.into(), source)
        );
    }
    let all = described(&mut client, &describe(BROKER, "1", &[])).configs;
    let is_fixed = |key| {
        all.iter()
            .find(|it| it.name.as_str() == key)
            .unwrap()
            .read_only
    };
    assert!(all.len() > 50 && is_fixed("log.retention.hours") && !is_fixed("log.retention.ms"));
    let shared = described(&mut client, &describe(BROKER, "", &[]));
    assert_eq!((shared.error_code, shared.configs.len()), (OK, 0));

    for (kind, resource, error) in [
        (BROKER, "2", InvalidRequest),
        (GROUP, "", InvalidRequest),
        (TOPIC, "none", UnknownTopicOrPartition),
        (TOPIC, "a b", InvalidTopicException),
    ] {
        let result = described(&mut client, &describe(kind, resource, &[]));
        assert_eq!(result.error_code, error.code(), "{resource}");
    }
}

#[test]
fn a_change_takes_effect_on_every_shard_at_once_and_survives_a_crash() {
    let (mut broker, mut client) = Broker::with_topic(3);
    let limit = alter("t", &[("max.message.bytes", SET, "500")]);
    assert_eq!(
        altered(&mut client, &limit.clone().with_validate_only(true)),
        OK
    );
    client.produce("t", 0, sized(KIB));
    assert_eq!(altered(&mut client, &limit), OK);
    for index in 0..3 {
        let answer = broker.connect().try_produce("t", index, sized(KIB));
        assert_eq!(answer.error_code, MessageTooLarge.code());
    }

    let mut client = broker.restart(Broker::kill);
    let found = setting(&mut client, TOPIC, "t", "max.message.bytes");
    assert_eq!(found, ("500".into(), FROM_TOPIC));
    let edits = [
        ("max.message.bytes", DELETE, ""),
        ("internal.segment.bytes", SET, "1500"),
    ];
    assert_eq!(altered(&mut client, &alter("t", &edits)), OK);
    assert_eq!(client.produce("t", 0, sized(KIB)), 1);
    broker.stop();
    assert_eq!(broker.segments("t-0"), [0, 1]);
}

#[test]
fn items_are_appended_to_lists_and_subtracted_from_them() {
    let (_broker, mut client) = Broker::with_topic(1);
    for (operation, items, expected) in [
        (APPEND, "compact", "delete,compact"),
        (APPEND, "compact, delete", "delete,compact"),
        (SUBTRACT, "delete", "compact"),
        (DELETE, "", "delete"),
    ] {
        let request = alter("t", &[("cleanup.policy", operation, items)]);
        assert_eq!(altered(&mut client, &request), OK);
        assert_eq!(
            setting(&mut client, TOPIC, "t", "cleanup.policy").0,
            expected
        );
    }
}

#[test]
fn one_bad_edit_refuses_all_edits_of_its_topic_and_none_of_another() {
    let (_broker, mut client) = Broker::with_topic(1);
    client.create("other", 1, &[]);
    let good = ("segment.ms", SET, "5000");
    let mut refuse = |mut request: IncrementalAlterConfigsRequest, error: ResponseError| {
        request.resources.extend(alter("other", &[good]).resources);
        let responses = client.call(1, &request).responses;
        assert_eq!(responses[0].error_code, error.code(), "{request:?}");
        assert_eq!(responses.last().unwrap().error_code, OK);
        assert_eq!(setting(&mut client, TOPIC, "t", "segment.ms").1, DEFAULT);
    };
    refuse(
        alter("t", &[good, ("retention.ms", SET, "soon")]),
        InvalidConfig,
    );
    refuse(alter("t", &[good, ("retention", SET, "1")]), InvalidConfig);
    refuse(
        alter("t", &[good, ("retention.ms", APPEND, "1")]),
        InvalidConfig,
    );
    refuse(
        alter("t", &[good, ("retention.ms", 7, "1")]),
        InvalidRequest,
    );
    refuse(alter("t", &[good, good]), InvalidRequest);
    refuse(alter("none", &[good]), UnknownTopicOrPartition);
    refuse(alter("", &[good]), InvalidRequest);
    let (mut null, mut twice) = (alter("t", &[good]), alter("t", &[good]));
    null.resources[0].configs[0].value = None;
    refuse(null, InvalidRequest);
    twice.resources.push(twice.resources[0].clone());
    refuse(twice.clone(), InvalidRequest);
    twice.resources[0].configs[0].value = None;
    refuse(twice, InvalidRequest);
}

#[test]
fn new_partitions_serve_at_once_beside_the_old_and_survive_a_crash() {
    let (mut broker, mut client) = Broker::with_topic(1);
    client.produce("t", 0, batch(&["old"]));
    let response = client.call(3, &grow("t", 3, Some(&[&[1], &[1]])));
    assert_eq!(response.results[0].error_code, OK);
    assert_eq!(broker.connect().produce("t", 2, batch(&["new"])), 0);
    let mut client = broker.restart(Broker::kill);
    assert_eq!(client.values("t", 0), ["old"]);
    assert_eq!(client.values("t", 2), ["new"]);
}

#[test]
fn partitions_that_cannot_be_added_are_refused() {
    let (_broker, mut client) = Broker::with_topic(2);
    let mut twice = grow("t", 3, None);
    twice.topics.push(twice.topics[0].clone());
    for (request, code) in [
        (grow("t", 3, None).with_validate_only(true), OK),
        (grow("t", 2, None), InvalidPartitions.code()),
        (grow("t", -1, None), InvalidPartitions.code()),
        (grow("t", i32::MAX, None), PolicyViolation.code()),
        (grow("none", 3, None), UnknownTopicOrPartition.code()),
        (grow("t", 4, Some(&[&[1]])), InvalidReplicaAssignment.code()),
        (grow("t", 3, Some(&[&[7]])), InvalidReplicaAssignment.code()),
        (grow("t", 3, Some(&[&[]])), InvalidReplicaAssignment.code()),
        (twice, InvalidRequest.code()),
    ] {
        let results = client.call(3, &request).results;
        assert_eq!(
            (results.len(), results[0].error_code),
            (1, code),
            "{request:?}"
        );
        assert_eq!(client.describe("t").partitions.len(), 2);
    }
}

#[test]
fn jafkas_lists_shape_new_topics_and_the_start_names_the_relaxed() {
    let lists = [
        "topic.partition.count.map=a:4, b:2",
        "topic.flush.intervals.ms=a: 3000",
    ];
    let mut broker = Broker::running(&lists);
    let mut client = broker.connect();
    client.create("a", -1, &[]);
    client.create("b", 1, &[]);
    let counts = ["a", "b"].map(|topic| client.describe(topic).partitions.len());
    assert_eq!(counts, [4, 1]);
    broker.restart(Broker::stop);
    assert_mentions(&broker.log(), &["relaxed topics: a;"]);
    assert!(!broker.log().contains("relax every topic"));

    broker.set("flushDiskType=ASYNC_FLUSH");
    broker.restart(Broker::stop);
    let phrases = ["relax every topic", "relaxed topics: a, b;"];
    assert_mentions(&broker.log(), &phrases);
}
