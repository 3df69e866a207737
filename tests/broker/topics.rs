//! Creating, describing and deleting topics.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{DeleteTopicsRequest, MetadataRequest};
use uuid::Uuid;

use crate::support::batches::batch;
use crate::support::requests::{self, create, metadata};
use crate::support::{Broker, OK, wait_until};

#[test]
fn metadata_creates_a_topic_if_both_sides_allow_it() {
    let mut broker = Broker::running(&["num.partitions=3"]);
    let mut client = broker.connect();
    let unknown = UnknownTopicOrPartition.code();
    assert_eq!(client.describe("t").error_code, unknown);
    assert_eq!(
        client.try_produce("t", 0, batch(&["a"])).error_code,
        unknown
    );
    assert_eq!(
        client.call(12, &metadata("t")).topics[0].partitions.len(),
        3
    );
    for offset in 0..3 {
        assert_eq!(broker.connect().produce("t", 2, batch(&["a"])), offset);
    }
    let internal = &client.call(12, &metadata("__consumer_offsets")).topics[0];
    assert_eq!((internal.error_code, internal.is_internal), (unknown, true));

    broker.set("auto.create.topics.enable=false");
    let mut client = broker.restart(Broker::stop);
    assert_eq!(
        client.call(12, &metadata("other")).topics[0].error_code,
        unknown
    );
}

#[test]
fn metadata_finds_a_topic_by_its_id() {
    const ALL_OPERATIONS: i32 = 3576;
    let (_broker, mut client) = Broker::with_topic(1);
    let id = client.describe("t").topic_id;
    let mut ask = |version, id| {
        let topic = MetadataRequestTopic::default()
            .with_name(None)
            .with_topic_id(id);
        let request = MetadataRequest::default()
            .with_topics(Some(vec![topic]))
            .with_include_topic_authorized_operations(true);
        client.call(version, &request).topics.remove(0)
    };
    let (found, missing) = (ask(12, id), ask(12, Uuid::max()));
    assert_eq!(
        (found.name, found.topic_authorized_operations),
        (Some(requests::name("t")), ALL_OPERATIONS)
    );
    assert_eq!(
        (
            missing.error_code,
            missing.name,
            missing.topic_authorized_operations
        ),
        (UnknownTopicId.code(), None, i32::MIN)
    );
    assert_eq!(ask(11, id).error_code, InvalidRequest.code());
    assert_eq!(ask(12, Uuid::nil()).error_code, InvalidRequest.code());
}

#[test]
fn a_refused_or_only_validated_topic_is_not_created() {
    let (_broker, mut client) = Broker::with_topic(1);
    let (mut replicated, mut twice) = (create("new", 1, &[]), create("new", 1, &[]));
    replicated.topics[0].replication_factor = 2;
    twice.topics.extend_from_within(..);
    let cases = [
        (create("t", 1, &[]), TopicAlreadyExists),
        (create("new", 0, &[]), InvalidPartitions),
        (create("new", i32::MAX, &[]), PolicyViolation),
        (create("new", 1, &["segment.ms=soon"]), InvalidConfig),
        (replicated, InvalidReplicationFactor),
        (twice, InvalidRequest),
    ];
    for (request, error) in cases {
        assert_eq!(
            client.try_create(&request).error_code,
            error.code(),
            "{request:?}"
        );
    }
    let validated = client.try_create(&create("new", 4, &[]).with_validate_only(true));
    assert_eq!((validated.error_code, validated.num_partitions), (OK, 4));
    assert_eq!(
        client.describe("new").error_code,
        UnknownTopicOrPartition.code()
    );
}

#[test]
fn a_deleted_topic_leaves_no_folder() {
    let (broker, mut client) = Broker::with_topic(3);
    client.produce("t", 0, batch(&["a"]));
    let by_id = DeleteTopicState::default().with_topic_id(client.describe("t").topic_id);
    let request = DeleteTopicsRequest::default().with_topics(vec![by_id]);
    for code in [OK, UnknownTopicId.code()] {
        assert_eq!(client.call(6, &request).responses[0].error_code, code);
    }
    assert_eq!(client.delete("t"), UnknownTopicOrPartition.code());
    wait_until("the folders are gone", || {
        !broker
            .files("")
            .iter()
            .any(|name| name.starts_with("t-") || name.contains("scratch"))
    });
}

#[test]
fn a_recreated_topic_never_shows_the_old_records() {
    let (mut broker, mut client) = Broker::with_topic(3);
    for round in 0..6 {
        let value = round.to_string();
        for index in 0..3 {
            assert_eq!(client.produce("t", index, batch(&[&value])), 0);
        }
        if round % 3 == 1 {
            client = broker.restart(Broker::kill);
        }
        assert_eq!(client.values("t", 2), [value]);
        assert_eq!(client.delete("t"), OK);
        if round % 2 == 0 {
            client = broker.restart(Broker::kill);
        }
        assert_eq!(
            client.describe("t").error_code,
            UnknownTopicOrPartition.code()
        );
        client.create("t", 3, &[]);
    }
    assert_eq!(broker.restart(Broker::kill).end_offset("t", 0), 0);
}

#[test]
fn no_name_leaves_the_data_directory_or_harms_what_is_in_it() {
    let mut broker = Broker::running(&[]);
    let mut client = broker.connect();
    let (absolute, long) = (format!("{}/out", broker.root().display()), "x".repeat(250));
    let before = broker.files("");
    for name in [
        "", ".", "..", "../out", "a/b", "a\\b", "a\0b", "a b", "é", &absolute, &long,
    ] {
        let invalid = InvalidTopicException.code();
        assert_eq!(
            client.try_create(&create(name, 1, &[])).error_code,
            invalid,
            "{name:?}"
        );
        assert_eq!(
            client.call(12, &metadata(name)).topics[0].error_code,
            invalid
        );
        assert_eq!(
            client.try_produce(name, 0, batch(&["a"])).error_code,
            UnknownTopicOrPartition.code()
        );
        assert_eq!(client.delete(name), UnknownTopicOrPartition.code());
    }
    assert_eq!(broker.files(""), before);

    let awkward = [
        "...",
        "-",
        "metadata",
        "commitlog",
        ".lock",
        "t-0",
        "a.corelane-scratch",
        &long[1..],
    ];
    for name in awkward {
        client.create(name, 1, &[]);
        client.produce(name, 0, batch(&[name]));
    }
    let mut client = broker.restart(Broker::kill);
    for name in awkward {
        assert_eq!(client.values(name, 0), [name]);
        assert_eq!(client.delete(name), OK);
    }
    broker.restart(Broker::stop);
    assert_eq!(broker.files(".."), ["data", "log"]);
}
