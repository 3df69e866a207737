//! The rules between views and their sources, and between delay topics and their targets.

use kafka_protocol::ResponseError::{
    self, InvalidConfig, InvalidPartitions, InvalidReplicationFactor, InvalidTopicException,
    PolicyViolation,
};
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest};

use crate::cleanup::delete_records;
use crate::support::batches::batch;
use crate::support::commands::{ask, complaint, run};
use crate::support::configs::{DELETE, FROM_TOPIC, SET, TOPIC, alter, altered, setting};
use crate::support::producer::{OLD, Producer};
use crate::support::requests::{create, name};
use crate::support::{Broker, Client, OK, assert_mentions};
use crate::views::create_view;

#[track_caller]
fn assert_refused(
    client: &mut Client,
    request: &CreateTopicsRequest,
    error: ResponseError,
    words: &str,
) {
    let result = client.try_create(request);
    assert_mentions(&result.error_message.unwrap(), &[words]);
    assert_eq!(result.error_code, error.code());
}

#[test]
fn a_wrong_link_is_refused_with_its_cause() {
    let (_broker, mut client) = Broker::with_topic(2);
    create_view(&mut client, "v", "t", "view.tags=a");
    client.create("__consumer_offsets", 1, &[]);
    let cases: [(&[&str], &str); 12] = [
        (
            &["view.source=t", "view.filter= a = 1 AND"],
            "view.filter is wrong at position 11",
        ),
        (
            &["view.source=t", "view.tags=a | b"],
            "view.tags is wrong at position 3",
        ),
        (&["view.source=t"], "needs view.tags or view.filter"),
        (
            &["view.source=t", "view.tags=a", "view.filter=TRUE"],
            "not both",
        ),
        (&["view.tags=a"], "created with view.source"),
        (&["view.source=v", "view.tags=a"], "no views of views"),
        (
            &["view.source=none", "view.tags=a"],
            "none, which does not exist",
        ),
        (
            &["view.source=__consumer_offsets", "view.tags=a"],
            "internal",
        ),
        (
            &["view.source=t", "view.tags=a", "retention.ms=1"],
            "retention.ms cannot be set",
        ),
        (&["delay.target=v"], "is a view"),
        (&["delay.target=none"], "does not exist"),
        (&["delay.target=new"], "loop"),
    ];
    for (settings, words) in cases {
        assert_refused(
            &mut client,
            &create("new", -1, settings),
            InvalidConfig,
            words,
        );
    }
    let mut request = create("new", 3, &["view.source=t", "view.tags=a"]);
    assert_refused(&mut client, &request, InvalidPartitions, "-1");
    (
        request.topics[0].num_partitions,
        request.topics[0].replication_factor,
    ) = (2, 2);
    assert_refused(&mut client, &request, InvalidReplicationFactor, "-1");

    client.create("delayed", 1, &["delay.target=t"]);
    for (topic, edit, words) in [
        ("t", ("delay.target", SET, "delayed"), "loop"),
        ("delayed", ("delay.target", DELETE, ""), "fixed"),
        ("v", ("view.source", DELETE, ""), "fixed"),
        ("t", ("view.source", SET, "delayed"), "fixed"),
        ("v", ("view.tags", SET, "||"), "position 1"),
    ] {
        let answer = client.call(1, &alter(topic, &[edit])).responses.remove(0);
        assert_eq!(answer.error_code, InvalidConfig.code());
        assert_mentions(&answer.error_message.unwrap(), &[words]);
    }
}

#[test]
fn a_view_is_read_only_and_has_its_sources_partitions_and_settings() {
    let (mut broker, mut client) = Broker::with_topic(1);
    client.create("source", 1, &["retention.ms=5000"]);
    assert_eq!(client.delete("t"), OK);
    create_view(&mut client, "t", "source", "view.tags=a");
    let refused = client.try_produce("t", 0, batch(&["a"]));
    assert_eq!(refused.error_code, InvalidTopicException.code());
    assert_mentions(&refused.error_message.unwrap(), &["view of source"]);
    assert_eq!(
        delete_records(&mut client, 2, "t", 0).0,
        InvalidTopicException.code()
    );
    let producer = Producer::init(&mut client, "id", OLD);
    assert_eq!(
        producer.add(&mut client, &[0]),
        [InvalidTopicException.code()]
    );
    for line in [
        "topic alter t --partitions 2",
        "topic alter t --replication-factor 1",
        "produce t",
    ] {
        assert_mentions(&complaint(run(&broker, line, b"a\n")), &["view", "source"]);
    }

    ask(&broker, "topic alter source --partitions 3");
    assert_eq!(
        altered(&mut client, &alter("t", &[("retention.ms", SET, "5000")])),
        OK
    );
    assert_eq!(
        altered(
            &mut client,
            &alter("source", &[("retention.ms", SET, "7000")])
        ),
        OK
    );
    for _ in 0..2 {
        assert_eq!(
            client.describe("t").partitions,
            client.describe("source").partitions
        );
        assert_eq!(client.end_offset("t", 2), 0);
        assert_eq!(
            setting(&mut client, TOPIC, "t", "retention.ms"),
            ("7000".into(), FROM_TOPIC)
        );
        client = broker.restart(Broker::kill);
    }
}

#[test]
fn a_topic_in_use_goes_only_with_its_users() {
    let (_broker, mut client) = Broker::with_topic(1);
    client.create("delayed", 1, &["delay.target=t"]);
    create_view(&mut client, "v", "delayed", "view.tags=a");
    let mut delete = |topics: &[&str]| {
        let names = topics.iter().map(|topic| name(topic)).collect();
        client
            .call(5, &DeleteTopicsRequest::default().with_topic_names(names))
            .responses
    };
    let refused = delete(&["t", "delayed"]);
    for (answer, words) in refused
        .iter()
        .zip(["delay.target of delayed", "source of the view v"])
    {
        assert_eq!(answer.error_code, PolicyViolation.code());
        assert_mentions(answer.error_message.as_ref().unwrap(), &[words]);
    }
    assert!(
        delete(&["t", "delayed", "v"])
            .iter()
            .all(|it| it.error_code == OK)
    );
}
