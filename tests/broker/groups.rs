//! Classic groups, and the requests that administer groups.

use bytes::Bytes;
use kafka_protocol::ResponseError::{
    FencedInstanceId, GroupIdNotFound, GroupSubscribedToTopic, IllegalGeneration,
    InconsistentGroupProtocol, InvalidGroupId, InvalidSessionTimeout, MemberIdRequired,
    NonEmptyGroup, NotCoordinator, RebalanceInProgress, UnknownMemberId, UnknownTopicOrPartition,
};
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    DeleteGroupsRequest, DescribeGroupsRequest, GroupId, HeartbeatRequest, JoinGroupRequest,
    JoinGroupResponse, LeaveGroupRequest, ListGroupsRequest, OffsetDeleteRequest, SyncGroupRequest,
};

use crate::commits::{codes, commit, store, stored};
use crate::support::requests::{name, text};
use crate::support::{Broker, Client, OK, wait_until};
use crate::versions::versions;

/// To the topic `t`.
const SUBSCRIPTION: &[u8] = b"\0\0\0\0\0\x01\0\x01t\xff\xff\xff\xff";
/// The last version of JoinGroup in which a new member need not ask for its id.
const UNINVITED: i16 = 3;

fn start() -> (Broker, Client) {
    let broker = Broker::running(&[
        "group.initial.rebalance.delay.ms=0",
        "group.min.session.timeout.ms=10",
        "offsets.topic.num.partitions=5",
    ]);
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    (broker, client)
}

fn id(group: &str) -> GroupId {
    GroupId(text(group))
}

pub fn join(group: &str) -> JoinGroupRequest {
    let protocol = JoinGroupRequestProtocol::default()
        .with_name(text("range"))
        .with_metadata(Bytes::from_static(SUBSCRIPTION));
    JoinGroupRequest::default()
        .with_group_id(id(group))
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol])
}

/// A leader assigns each member its own id.
fn sync(group: &str, member: &JoinGroupResponse) -> SyncGroupRequest {
    let assignments = member.members.iter().map(|member| {
        SyncGroupRequestAssignment::default()
            .with_member_id(member.member_id.clone())
            .with_assignment(member.member_id.to_string().into())
    });
    SyncGroupRequest::default()
        .with_group_id(id(group))
        .with_generation_id(member.generation_id)
        .with_member_id(member.member_id.clone())
        .with_assignments(assignments.collect())
}

pub fn heartbeat(group: &str, member: &JoinGroupResponse) -> HeartbeatRequest {
    HeartbeatRequest::default()
        .with_group_id(id(group))
        .with_generation_id(member.generation_id)
        .with_member_id(member.member_id.clone())
}

/// Gives the member's error code.
fn leave(client: &mut Client, version: i16, group: &str, member: &JoinGroupResponse) -> i16 {
    let (request, member_id) = (LeaveGroupRequest::default(), member.member_id.clone());
    let request = request.with_group_id(id(group));
    if version < 3 {
        return (client.call(version, &request.with_member_id(member_id))).error_code;
    }
    let members = vec![MemberIdentity::default().with_member_id(member_id)];
    let response = client.call(version, &request.with_members(members));
    assert_eq!(response.error_code, OK);
    response.members[0].error_code
}

/// Makes a stable group of one.
pub fn settle(client: &mut Client, group: &str) -> JoinGroupResponse {
    let member = client.call(UNINVITED, &join(group));
    assert_eq!(client.call(3, &sync(group, &member)).error_code, OK);
    member
}

fn describe(client: &mut Client, version: i16, group: &str) -> DescribedGroup {
    let request = DescribeGroupsRequest::default()
        .with_groups(vec![id(group)])
        .with_include_authorized_operations(version >= 3);
    client.call(version, &request).groups.remove(0)
}

fn await_state(client: &mut Client, group: &str, state: &str) {
    wait_until(state, || *describe(client, 6, group).group_state == *state);
}

#[test]
fn a_member_joins_syncs_beats_and_leaves_in_every_version() {
    let (_broker, mut client) = start();
    for version in versions::<JoinGroupRequest>(&mut client) {
        let request = join(&format!("v{version}"));
        let mut joined = client.call(version, &request);
        if version > UNINVITED {
            assert_eq!(joined.error_code, MemberIdRequired.code());
            assert_eq!(joined.protocol_name.is_none(), version >= 7);
            joined = client.call(version, &request.with_member_id(joined.member_id));
        }
        assert_eq!((joined.error_code, joined.generation_id), (OK, 1));
        assert_eq!(joined.protocol_name, Some(text("range")));
        assert_eq!(joined.leader, joined.member_id);
        assert_eq!(joined.members[0].metadata, SUBSCRIPTION);
    }
    let member = settle(&mut client, "g");
    for version in versions::<SyncGroupRequest>(&mut client) {
        let mut request = sync("g", &member);
        if version >= 5 {
            let unnamed = client.call(version, &request);
            assert_eq!(unnamed.error_code, InconsistentGroupProtocol.code());
            request.protocol_type = Some(text("consumer"));
            request.protocol_name = Some(text("range"));
        }
        let synced = client.call(version, &request);
        assert_eq!(synced.assignment, *member.member_id, "v{version}");
        assert_eq!(synced.protocol_name, request.protocol_name);
    }
    for version in versions::<HeartbeatRequest>(&mut client) {
        let mut beat = |request: HeartbeatRequest| client.call(version, &request).error_code;
        assert_eq!(beat(heartbeat("g", &member)), OK);
        let stale = heartbeat("g", &member).with_generation_id(0);
        assert_eq!(beat(stale), IllegalGeneration.code());
        assert_eq!(beat(heartbeat("none", &member)), UnknownMemberId.code());
        assert_eq!(beat(heartbeat("", &member)), InvalidGroupId.code());
    }
    for version in versions::<LeaveGroupRequest>(&mut client) {
        let member = settle(&mut client, "left");
        let left = ["left", "left", "none"].map(|it| leave(&mut client, version, it, &member));
        assert_eq!(left, [OK, UnknownMemberId.code(), UnknownMemberId.code()]);
    }
    for (request, error) in [
        (join(""), InvalidGroupId),
        (join("g").with_session_timeout_ms(9), InvalidSessionTimeout),
        (join("g").with_protocols(vec![]), InconsistentGroupProtocol),
        (join("none").with_member_id(text("m")), UnknownMemberId),
    ] {
        let refused = client.call(9, &request);
        assert_eq!(
            (refused.error_code, refused.generation_id),
            (error.code(), -1)
        );
        assert_eq!(refused.member_id, request.member_id);
    }
}

#[test]
fn groups_are_described_listed_and_deleted_in_every_version() {
    let (_broker, mut client) = start();
    let member = settle(&mut client, "g");
    store(&mut client, "plain", &[(0, 5)]);
    for version in versions::<DescribeGroupsRequest>(&mut client) {
        let group = describe(&mut client, version, "g");
        let names = [
            &group.group_state,
            &group.protocol_type,
            &group.protocol_data,
        ];
        assert_eq!(names.map(|it| it.as_str()), ["Stable", "consumer", "range"]);
        let operations = if version < 3 { i32::MIN } else { 3400 };
        assert_eq!(group.authorized_operations, operations);
        assert_eq!(group.members[0].client_host.as_str(), "/127.0.0.1");
        assert_eq!(group.members[0].member_assignment, *member.member_id);
        let missing = describe(&mut client, version, "none");
        let code = if version < 6 {
            OK
        } else {
            GroupIdNotFound.code()
        };
        assert_eq!((missing.error_code, &*missing.group_state), (code, "Dead"));
    }
    for version in versions::<ListGroupsRequest>(&mut client) {
        let mut list = |states: &[&str], types: &[&str]| {
            let request = ListGroupsRequest::default()
                .with_states_filter(states.iter().map(|it| text(it)).collect())
                .with_types_filter(types.iter().map(|it| text(it)).collect());
            let groups = client.call(version, &request).groups.into_iter();
            Vec::from_iter(groups.map(|it| format!("{}:{}", it.group_id.0, it.protocol_type)))
        };
        assert_eq!(list(&[], &[]), ["g:consumer", "plain:"]);
        if version >= 5 {
            assert_eq!(list(&[" EMPTY", "other"], &["Classic"]), ["plain:"]);
            assert_eq!(list(&["Stable"], &["consumer"]), [""; 0]);
        }
    }
    for version in versions::<DeleteGroupsRequest>(&mut client) {
        store(&mut client, "plain", &[(0, 5)]);
        let groups = ["g", "plain", "none", "plain"].map(id).to_vec();
        let request = DeleteGroupsRequest::default().with_groups_names(groups);
        let results = client.call(version, &request).results;
        let mut codes = Vec::from_iter(results.iter().map(|it| it.error_code));
        codes.sort();
        assert_eq!(codes, [OK, NonEmptyGroup.code(), GroupIdNotFound.code()]);
        assert_eq!(stored(&mut client, "plain"), []);
    }
}

#[test]
fn an_offset_is_deleted_once_its_topic_is_not_subscribed_to() {
    let (mut broker, mut client) = start();
    let partition = |index| OffsetDeleteRequestPartition::default().with_partition_index(index);
    let topic = OffsetDeleteRequestTopic::default()
        .with_name(name("t"))
        .with_partitions(vec![partition(7), partition(0)]);
    let request = OffsetDeleteRequest::default()
        .with_group_id(id("g"))
        .with_topics(vec![topic]);
    assert_eq!(versions::<OffsetDeleteRequest>(&mut client), 0..=0);
    let delete = |client: &mut Client| {
        let response = client.call(0, &request);
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        let codes = Vec::from_iter(partitions.map(|it| it.error_code));
        (response.error_code, codes)
    };
    assert_eq!(delete(&mut client), (GroupIdNotFound.code(), vec![]));
    store(&mut client, "g", &[(0, 5)]);
    let member = settle(&mut client, "g");
    let unknown = UnknownTopicOrPartition.code();
    let refused = vec![unknown, GroupSubscribedToTopic.code()];
    assert_eq!(delete(&mut client), (OK, refused));
    leave(&mut client, 5, "g", &member);
    assert_eq!(delete(&mut client), (OK, vec![unknown, OK]));
    assert_eq!(stored(&mut broker.restart(Broker::kill), "g"), []);
}

#[test]
fn a_rebalanced_group_survives_a_kill_in_its_generation() {
    let (mut broker, mut first) = start();
    let old = settle(&mut first, "g");
    let mut second = broker.connect();
    let fixed = join("g").with_group_instance_id(Some(text("fixed")));
    let joining = second.send(9, &fixed);
    wait_until("the first member hears of the rebalance", || {
        first.call(4, &heartbeat("g", &old)).error_code == RebalanceInProgress.code()
    });
    let leader = first.call(9, &join("g").with_member_id(old.member_id.clone()));
    let follower = second.receive(joining);
    let syncing = second.send(3, &sync("g", &follower));
    second.expect_silence();
    assert_eq!(first.call(3, &sync("g", &leader)).error_code, OK);
    assert_eq!(second.receive(syncing).assignment, *follower.member_id);

    let mut client = broker.restart(Broker::kill);
    assert_eq!(client.call(4, &heartbeat("g", &leader)).error_code, OK);
    for (generation, code) in [(1, IllegalGeneration.code()), (2, OK)] {
        let request = commit("g", &[(0, 5)])
            .with_member_id(leader.member_id.clone())
            .with_generation_id_or_member_epoch(generation);
        assert_eq!(codes(&mut client, 9, &request), [code]);
    }
    let returned = client.call(9, &fixed);
    let synced = client.call(3, &sync("g", &returned));
    assert_eq!(returned.generation_id, 2);
    assert_eq!(synced.assignment, *follower.member_id);
    let zombie = heartbeat("g", &follower).with_group_instance_id(fixed.group_instance_id);
    assert_eq!(client.call(4, &zombie).error_code, FencedInstanceId.code());
}

#[test]
fn a_silent_member_is_removed() {
    let (_broker, mut client) = start();
    let joined = client.call(UNINVITED, &join("g").with_session_timeout_ms(50));
    assert_eq!(joined.generation_id, 1);
    await_state(&mut client, "g", "Empty");
}

#[test]
fn a_parked_join_outlives_neither_its_client_nor_the_broker() {
    let (mut broker, mut client) = start();
    settle(&mut client, "g");
    let sockets = broker.open_sockets();
    let mut leaving = broker.connect();
    leaving.send(UNINVITED, &join("g"));
    await_state(&mut client, "g", "PreparingRebalance");
    drop(leaving);
    wait_until("its socket is closed", || broker.open_sockets() == sockets);

    let mut waiting = broker.connect();
    let parked = waiting.send(UNINVITED, &join("g"));
    wait_until("it is parked", || {
        describe(&mut client, 6, "g").members.len() == 3
    });
    broker.stop();
    assert_eq!(waiting.receive(parked).error_code, NotCoordinator.code());
}
