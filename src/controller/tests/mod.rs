//! Commands against a small cluster, each with the error code that Kafka answers it with.

mod acls;
mod replicas;
mod users;

use fastrand::Rng;

use super::create::create_topics;
use super::delete::delete_topics;
use super::*;
use crate::config::{
    Config, DELAY_CHAIN_MAX, GROUPS_WITH_SETTINGS_MAX, Overrides, PARTITIONS_MAX,
    PARTITIONS_PER_REQUEST_MAX, SETTINGS_BYTES_MAX, VIEWS_PER_SOURCE_MAX,
};
use crate::metadata::{Broker, Image, Scope};
use crate::protocol::ErrorCode;
use crate::types::{Incarnation, LeaderEpoch, NodeId, PartitionIndex, ProducerId, Uuid};

struct Cluster {
    image: Image,
    config: Config,
    rng: Rng,
}

impl Cluster {
    /// Brokers 1, 2 and 3.
    fn new() -> Self {
        Self::of(3)
    }

    fn of(broker_count: i32) -> Self {
        let mut cluster = Self {
            image: Image::default(),
            config: Config::default(),
            rng: Rng::with_seed(0),
        };
        (1..=broker_count).for_each(|id| cluster.register(id));
        cluster
    }

    fn apply<Reply>(&mut self, decision: Decision<Reply>) -> Reply {
        self.image
            .replay(self.image.version() + 1, &decision.records)
            .unwrap();
        decision.reply
    }

    fn command<C: Command>(&mut self, command: C) -> C::Reply {
        let decision = command.decide(Context {
            image: &self.image,
            config: &self.config,
            attendance: &Attendance::default(),
            rng: &mut self.rng,
        });
        self.apply(decision)
    }

    fn register(&mut self, id: i32) {
        let broker = Broker {
            id: NodeId(id),
            incarnation: Incarnation(self.rng.u64(..)),
            ..Broker::default()
        };
        self.command(RegisterBroker { broker });
    }

    fn create(&mut self, topics: &[NewTopic]) -> Vec<ErrorCode> {
        let decision = create_topics(&self.image, &self.config, topics, false, &mut self.rng);
        codes(&self.apply(decision))
    }

    fn delete(&mut self, topics: &[TopicRef]) -> Vec<ErrorCode> {
        codes(&self.apply(delete_topics(&self.image, &self.config, topics)))
    }

    fn topic(&self, name: &str) -> Arc<Topic> {
        self.image.topic_by_name(name).unwrap().clone()
    }

    fn names(&self) -> Vec<&str> {
        self.image
            .topics()
            .map(|topic| topic.name.as_str())
            .collect()
    }
}

fn codes(results: &TopicResults<TopicError>) -> Vec<ErrorCode> {
    let code = |result: &Result<_, TopicError>| {
        result
            .as_ref()
            .err()
            .map_or(ErrorCode::NONE, TopicError::code)
    };
    results.iter().map(code).collect()
}

fn counted(name: &str, num_partitions: i32, replication_factor: i16) -> NewTopic {
    NewTopic {
        num_partitions,
        replication_factor,
        ..NewTopic::named(name)
    }
}

fn assigned(assignments: &[(i32, &[i32])]) -> NewTopic {
    let typed = |&(index, ids): &(i32, &[i32])| {
        (
            PartitionIndex(index),
            ids.iter().copied().map(NodeId).collect(),
        )
    };
    NewTopic {
        assignments: assignments.iter().map(typed).collect(),
        ..NewTopic::named("t")
    }
}

fn configured(name: &str, value: Option<&str>) -> NewTopic {
    NewTopic {
        configs: vec![(name.into(), value.map(String::from))],
        ..NewTopic::named("t")
    }
}

#[test]
fn defaults_apply_and_leaders_are_spread() {
    let mut cluster = Cluster::new();
    (
        cluster.config.num_partitions,
        cluster.config.default_replication_factor,
    ) = (6, 2);
    assert_eq!(
        cluster.create(&[configured("retention.ms", Some("5"))]),
        [ErrorCode::NONE]
    );
    let topic = cluster.topic("t");
    assert_eq!(topic.overrides["retention.ms"], "5");
    let mut leaders = Vec::from_iter(topic.partitions.iter().map(|partition| partition.leader.0));
    leaders.sort_unstable();
    assert_eq!(leaders, [1, 1, 2, 2, 3, 3]);
    for partition in &topic.partitions {
        assert!(matches!(partition.replicas[..], [a, b] if a == partition.leader && a != b));
        assert_eq!(partition.isr, partition.replicas);
    }
}

#[test]
fn an_assignment_is_kept_and_a_restart_starts_new_epochs() {
    let mut cluster = Cluster::new();
    cluster.create(&[assigned(&[(1, &[3, 1]), (0, &[2, 3])])]);
    cluster.register(3);
    let partitions = &cluster.topic("t").partitions;
    let leaders = Vec::from_iter(partitions.iter().map(|p| (p.leader, p.leader_epoch)));
    assert_eq!(
        leaders,
        [(NodeId(2), LeaderEpoch(0)), (NodeId(3), LeaderEpoch(1))]
    );
}

#[test]
fn an_internal_topic_gains_a_replica_while_the_last_is_still_being_copied() {
    let mut cluster = Cluster::of(1);
    cluster.create(&[counted("__consumer_offsets", 1, 1)]);
    cluster.register(2);
    cluster.register(3);
    let topic = cluster.topic("__consumer_offsets");
    assert_eq!(topic.partitions[0].target.len(), 3);
}

#[test]
fn each_fault_gets_kafkas_code_and_spares_the_other_topics() {
    let with_count = NewTopic {
        num_partitions: 1,
        ..assigned(&[(0, &[1])])
    };
    let cases = [
        (
            ErrorCode::TOPIC_ALREADY_EXISTS,
            vec![counted("old.one", 0, 0)],
        ),
        (
            ErrorCode::INVALID_TOPIC_EXCEPTION,
            ["", "../x", "old_one", "new_one"]
                .map(NewTopic::named)
                .into(),
        ),
        (
            ErrorCode::INVALID_REQUEST,
            vec![NewTopic::named("__cluster_metadata"), with_count],
        ),
        (
            ErrorCode::INVALID_PARTITIONS,
            vec![counted("t", 0, 1), counted("t", -2, 9)],
        ),
        (
            ErrorCode::INVALID_REPLICATION_FACTOR,
            vec![counted("t", 0, 0), counted("t", 1, -2), counted("t", 1, 4)],
        ),
        (
            ErrorCode::INVALID_CONFIG,
            vec![
                configured("x", Some("1")),
                configured("segment.ms", Some("0")),
                configured("segment.ms", None),
            ],
        ),
        (
            ErrorCode::INVALID_REPLICA_ASSIGNMENT,
            vec![
                assigned(&[(0, &[1]), (0, &[2])]),
                assigned(&[(0, &[1]), (2, &[2])]),
                assigned(&[(-1, &[1])]),
                assigned(&[(0, &[])]),
                assigned(&[(0, &[4])]),
                assigned(&[(0, &[1, 1])]),
                assigned(&[(0, &[1]), (1, &[1, 2])]),
            ],
        ),
    ];
    for (code, topics) in cases {
        for topic in topics {
            let mut cluster = Cluster::new();
            cluster.create(&[NewTopic::named("old.one")]);
            let request = [NewTopic::named("new.one"), topic];
            assert_eq!(
                cluster.create(&request),
                [ErrorCode::NONE, code],
                "{request:?}"
            );
            assert_eq!(cluster.names(), ["new.one", "old.one"]);
        }
    }
}

#[test]
fn a_name_given_twice_is_not_created() {
    let mut cluster = Cluster::new();
    let refused = ErrorCode::INVALID_REQUEST;
    assert_eq!(
        cluster.create(&["a", "b", "a"].map(NewTopic::named)),
        [refused, ErrorCode::NONE, refused]
    );
    assert_eq!(cluster.names(), ["b"]);
}

#[test]
fn validating_yields_no_records() {
    let Cluster {
        image,
        config,
        mut rng,
    } = Cluster::new();
    let decision = create_topics(
        &image,
        &config,
        &["a", "?"].map(NewTopic::named),
        true,
        &mut rng,
    );
    assert_eq!(
        codes(&decision.reply),
        [ErrorCode::NONE, ErrorCode::INVALID_TOPIC_EXCEPTION]
    );
    assert_eq!(decision.records, []);
}

#[test]
fn partitions_are_limited_in_a_request_and_in_all() {
    let mut cluster = Cluster::new();
    let (most, refused) = (
        PARTITIONS_PER_REQUEST_MAX as i32,
        ErrorCode::POLICY_VIOLATION,
    );
    assert_eq!(
        cluster.create(&[counted("a", most, 1), NewTopic::named("b")]),
        [refused; 2]
    );
    assert_eq!(cluster.create(&[counted("a", i32::MAX, 1)]), [refused]);
    for index in 0..PARTITIONS_MAX / PARTITIONS_PER_REQUEST_MAX {
        assert_eq!(
            cluster.create(&[counted(&index.to_string(), most, 1)]),
            [ErrorCode::NONE]
        );
    }
    assert_eq!(cluster.create(&[NewTopic::named("a")]), [refused]);
    cluster.delete(&[TopicRef::Name("0".into())]);
    assert_eq!(cluster.create(&[NewTopic::named("a")]), [ErrorCode::NONE]);
}

#[test]
fn a_topic_has_only_so_many_views() {
    let mut cluster = Cluster::new();
    cluster.create(&[NewTopic::named("source")]);
    let settings = [("view.source", "source"), ("view.tags", "a")];
    let view = |number: usize| NewTopic {
        configs: settings
            .map(|(name, it)| (name.into(), Some(it.into())))
            .into(),
        ..NewTopic::named(number.to_string())
    };
    let mut codes = cluster.create(&Vec::from_iter((0..=VIEWS_PER_SOURCE_MAX).map(view)));
    assert_eq!(codes.pop(), Some(ErrorCode::INVALID_CONFIG));
    assert_eq!(codes, [ErrorCode::NONE; VIEWS_PER_SOURCE_MAX]);
}

#[test]
fn records_pass_through_only_so_many_delay_topics() {
    let mut cluster = Cluster::new();
    cluster.create(&[NewTopic::named("0")]);
    let link = |number: usize| NewTopic {
        configs: vec![("delay.target".into(), Some(number.to_string()))],
        ..NewTopic::named((number + 1).to_string())
    };
    let mut codes = cluster.create(&Vec::from_iter((0..=DELAY_CHAIN_MAX).map(link)));
    assert_eq!(codes.pop(), Some(ErrorCode::INVALID_CONFIG));
    assert_eq!(codes, [ErrorCode::NONE; DELAY_CHAIN_MAX]);
}

#[test]
fn at_their_limit_settings_can_change_and_go_but_not_grow() {
    let mut cluster = Cluster::new();
    let with_settings = |name: &str| NewTopic {
        configs: vec![("retention.ms".into(), Some("1000".into()))],
        ..NewTopic::named(name)
    };
    cluster.create(&[with_settings("t")]);
    let ballast_bytes = SETTINGS_BYTES_MAX - "retention.ms1000".len();
    let ballast = Overrides::from([(String::new(), "0".repeat(ballast_bytes))]);
    let ballast = Record::Settings((Scope::Group("ballast".into()), Arc::new(ballast)));
    cluster.apply(Decision::of(vec![ballast]));

    let (ok, full) = (ErrorCode::NONE, ErrorCode::POLICY_VIOLATION);
    let new = [
        with_settings("a"),
        NewTopic::named("b"),
        with_settings("__consumer_offsets"),
    ];
    assert_eq!(cluster.create(&new), [full, ok, ok]);
    let set = |resource, name: &str, value: &str| NewSettings {
        resource,
        replaces_all: false,
        edits: vec![(name.into(), Edit::Set(value.into()))],
        checked_link: None,
    };
    let group = Resource::Other(Scope::Group("g".into()));
    let results = cluster.command(AlterSettings {
        resources: vec![
            set(Resource::Topic("t".into()), "retention.ms", "2000"),
            set(Resource::Topic("t".into()), "retention.ms", "20000"),
            set(group, "consumer.session.timeout.ms", "50000"),
        ],
        validate_only: false,
    });
    let codes = results
        .iter()
        .map(|it| it.as_ref().map_or_else(|it| it.code, |_| ok));
    assert!(codes.eq([ok, full, full]));
    cluster.delete(&["t", "__consumer_offsets"].map(|name| TopicRef::Name(name.into())));
    assert_eq!(cluster.create(&[with_settings("a")]), [ok]);
}

#[test]
fn only_so_many_groups_have_settings() {
    let mut cluster = Cluster::new();
    let (name, value) = ("consumer.session.timeout.ms", "50000");
    let values = Arc::new(Overrides::from([(name.into(), value.into())]));
    let record = |id: usize| Record::Settings((Scope::Group(id.to_string()), values.clone()));
    cluster.apply(Decision::of(
        (0..GROUPS_WITH_SETTINGS_MAX).map(record).collect(),
    ));
    let change = |id: &str| NewSettings {
        resource: Resource::Other(Scope::Group(id.into())),
        replaces_all: false,
        edits: vec![(name.into(), Edit::Set("55000".into()))],
        checked_link: None,
    };
    let results = cluster.command(AlterSettings {
        resources: vec![change("0"), change("new")],
        validate_only: false,
    });
    let refusals = results.into_iter().map(|it| it.err().map(|it| it.code));
    assert!(refusals.eq([None, Some(ErrorCode::POLICY_VIOLATION)]));
}

#[test]
fn topics_are_deleted_by_name_or_id() {
    let mut cluster = Cluster::new();
    cluster.create(&["a", "b", "c"].map(NewTopic::named));
    let [a, b, c] = ["a", "b", "c"].map(|name| cluster.topic(name).id);
    let name = |name: &str| TopicRef::Name(name.into());
    let (topics, expected): (Vec<_>, Vec<_>) = [
        (name("a"), ErrorCode::NONE),
        (TopicRef::Id(b), ErrorCode::NONE),
        (name("c"), ErrorCode::INVALID_REQUEST),
        (TopicRef::Id(c), ErrorCode::INVALID_REQUEST),
        (name("d"), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (TopicRef::Id(Uuid([1; 16])), ErrorCode::UNKNOWN_TOPIC_ID),
    ]
    .into_iter()
    .unzip();
    assert_eq!(cluster.delete(&topics), expected);
    assert_eq!(cluster.names(), ["c"]);

    cluster.create(&[NewTopic::named("a")]);
    assert_ne!(cluster.topic("a").id, a);
    cluster.config.delete_topic_enable = false;
    assert_eq!(
        cluster.delete(&[name("a")]),
        [ErrorCode::TOPIC_DELETION_DISABLED]
    );
}

#[test]
fn blocks_of_producer_ids_follow_each_other() {
    let mut cluster = Cluster::new();
    let ids =
        (0..2).flat_map(|_| ProducerIdBlock::starting_at(cluster.command(AllocateProducerIds {})));
    assert!(ids.eq((0..2000).map(ProducerId)));
}
