//! Groups of the consumer protocol, through the wire and through a `kill -9`.

use kafka_protocol::ResponseError::{
    FencedMemberEpoch, GroupIdNotFound, InvalidGroupId, InvalidRegularExpression, InvalidRequest,
    NonEmptyGroup, StaleMemberEpoch, UnknownMemberId, UnsupportedAssignor, UnsupportedVersion,
};
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, DeleteGroupsRequest, GroupId,
};

use crate::commits::commit;
use crate::support::requests::{name, text};
use crate::support::{Broker, Client, OK, wait_until};
use crate::versions::versions;

/// Of the group `g`, and subscribed to `t`. It says everything in every heartbeat.
pub struct Member(pub ConsumerGroupHeartbeatRequest);

impl Member {
    pub fn new(id: &str) -> Self {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(GroupId(text("g")))
            .with_member_id(text(id))
            .with_rebalance_timeout_ms(300_000)
            .with_subscribed_topic_names(Some(vec![name("t")]))
            .with_topic_partitions(Some(Vec::new()));
        Self(request)
    }

    /// Follows its assignment at once, and gives its number of partitions.
    #[track_caller]
    pub fn beat(&mut self, client: &mut Client) -> usize {
        let response = client.call(1, &self.0);
        assert_eq!(response.error_code, OK, "{response:?}");
        let topics = response.assignment.unwrap().topic_partitions;
        let owned = topics.iter().map(|topic| {
            TopicPartitions::default()
                .with_topic_id(topic.topic_id)
                .with_partitions(topic.partitions.clone())
        });
        self.0.member_epoch = response.member_epoch;
        self.0.topic_partitions = Some(owned.collect());
        topics.iter().map(|topic| topic.partitions.len()).sum()
    }

    pub fn leave(self, client: &mut Client) {
        assert_eq!(client.call(1, &self.0.with_member_epoch(-1)).error_code, OK);
    }
}

fn describe(client: &mut Client, version: i16, group: &str) -> DescribedGroup {
    let request =
        ConsumerGroupDescribeRequest::default().with_group_ids(vec![GroupId(text(group))]);
    client.call(version, &request).groups.remove(0)
}

#[test]
fn members_share_a_topic_and_outlive_the_broker() {
    let mut broker = Broker::running(&["group.consumer.assignment.interval.ms=0"]);
    let mut client = broker.connect();
    client.create("t", 4, &[]);
    let (mut first, mut second) = (Member::new("first"), Member::new("second"));
    assert_eq!((first.beat(&mut client), second.beat(&mut client)), (4, 0));
    assert_eq!((first.beat(&mut client), second.beat(&mut client)), (2, 0));

    let client = &mut broker.restart(Broker::kill);
    assert_eq!((second.beat(client), first.beat(client)), (0, 2));
    assert_eq!(second.beat(client), 2);
    for version in versions::<ConsumerGroupDescribeRequest>(client) {
        let group = describe(client, version, "g");
        assert_eq!(
            (&*group.group_state, &*group.assignor_name),
            ("Stable", "uniform")
        );
        assert_eq!((group.group_epoch, group.assignment_epoch), (3, 3));
        let member = &group.members[0];
        assert_eq!(
            (&*member.member_id, &*member.client_host),
            ("first", "/127.0.0.1")
        );
        assert_eq!(member.assignment, member.target_assignment);
        assert_eq!(member.member_type, if version == 0 { -1 } else { 1 });
    }

    let codes = [
        (9, 3, OK),
        (9, 4, StaleMemberEpoch.code()),
        (8, 3, UnsupportedVersion.code()),
    ];
    for (version, epoch, code) in codes {
        let request = commit("g", &[(0, 1)])
            .with_member_id(text("first"))
            .with_generation_id_or_member_epoch(epoch);
        let response = client.call(version, &request);
        assert_eq!(response.topics[0].partitions[0].error_code, code);
    }

    let delete = DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text("g"))]);
    second.leave(client);
    assert_eq!(first.beat(client), 4);
    assert_eq!(
        client.call(2, &delete).results[0].error_code,
        NonEmptyGroup.code()
    );
    first.leave(client);
    assert_eq!(client.call(2, &delete).results[0].error_code, OK);
    let client = &mut broker.restart(Broker::kill);
    assert_eq!(describe(client, 1, "g").error_code, GroupIdNotFound.code());
}

#[test]
fn a_pattern_follows_new_topics_and_silence_ends_a_session() {
    let mut broker = Broker::running(&["group.consumer.assignment.interval.ms=0"]);
    let client = &mut broker.connect();
    client.create("t1", 1, &[]);
    let mut member = Member::new("m");
    member.0.subscribed_topic_regex = Some(text("t[0-9]"));
    wait_until("it has the old topic", || member.beat(client) == 1);
    client.create("t22", 4, &[]);
    client.create("t2", 2, &[]);
    wait_until("it has the new topic", || member.beat(client) == 3);

    broker.set("group.consumer.session.timeout.ms=50");
    broker.set("group.consumer.heartbeat.interval.ms=10");
    let client = &mut broker.restart(Broker::stop);
    wait_until("it has expired", || {
        &*describe(client, 1, "g").group_state == "Empty"
    });
    assert_eq!(client.call(1, &member.0).error_code, UnknownMemberId.code());
}

#[test]
fn bad_heartbeats_get_kafkas_codes() {
    let (_broker, mut client) = Broker::with_topic(1);
    let join = || Member::new("m").0;
    assert_eq!(
        client.call(1, &join().with_member_epoch(1)).error_code,
        GroupIdNotFound.code()
    );
    for version in versions::<ConsumerGroupHeartbeatRequest>(&mut client) {
        let response = client.call(version, &join().with_member_id(text("")));
        let id_length = response.member_id.map(|id| id.len());
        let expected = [(OK, Some(22)), (InvalidRequest.code(), None)];
        assert_eq!((response.error_code, id_length), expected[version as usize]);
    }
    assert_eq!(client.call(1, &join()).error_code, OK);
    for (request, error) in [
        (join().with_group_id(GroupId(text(" "))), InvalidRequest),
        (join().with_instance_id(Some(text(""))), InvalidRequest),
        (join().with_rebalance_timeout_ms(-1), InvalidRequest),
        (join().with_topic_partitions(None), InvalidRequest),
        (join().with_subscribed_topic_names(None), InvalidRequest),
        (join().with_member_epoch(-2), InvalidRequest),
        (join().with_member_epoch(-3), InvalidRequest),
        (join().with_member_epoch(99), FencedMemberEpoch),
        (
            join().with_server_assignor(Some(text("x"))),
            UnsupportedAssignor,
        ),
        (
            join().with_subscribed_topic_regex(Some(text("["))),
            InvalidRegularExpression,
        ),
    ] {
        assert_eq!(
            client.call(1, &request).error_code,
            error.code(),
            "{request:?}"
        );
    }
    assert_eq!(
        describe(&mut client, 1, "").error_code,
        InvalidGroupId.code()
    );
}
