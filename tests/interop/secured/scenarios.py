"""What the walk cannot show: how ACLs combine, how they are managed, and what follows a change."""

from contextlib import ExitStack, closing
from typing import Any

from differential.session import Session
from differential.wire import Connection, Message
from secured import walk
from secured.brokers import USERS, log_in
from secured.requests import About, fetch
from secured.rights import (
    ALLOW,
    ANY,
    DENY,
    EVERY_ACL,
    LITERAL,
    MATCH,
    PREFIXED,
    Operation,
    Right,
    Type,
    cluster,
    group,
    replace_acls,
    topic,
)

NAMES = ["r", "ra", "rab", "rb", "*"]
HOSTS = ["127.0.0.1", "127.0.0.0/8", "127.0.0.2", "127.0.1.0/24", "localhost", "fd00::/8"]
TOPIC_AUTHORIZATION_FAILED = 29


def decide(session: Session) -> None:
    """The answers list all that a user may do, so each compares many decisions."""
    with ExitStack() as stack:
        users = [stack.enter_context(closing(log_in(session, user))) for user in USERS[:2]]
        for _ in range(25):
            replace_acls(session, [_acl(session) for _ in range(session.random.randint(1, 14))])
            names = [*NAMES[:-1], "rabc", "s"]
            for user in users:
                _call(session, user, "InitProducerId", 4, TransactionalId=None)
                _call(
                    session,
                    user,
                    "DescribeGroups",
                    5,
                    Groups=names,
                    IncludeAuthorizedOperations=True,
                )
                _call(
                    session,
                    user,
                    "DescribeTopicPartitions",
                    0,
                    Topics=[{"Name": it} for it in names],
                )


def manage(session: Session) -> None:
    replace_acls(session, [])
    for _ in range(30):
        _call_sorted(session, "CreateAcls", Creations=[_doubtful_acl(session) for _ in range(6)])
        session.await_metadata()
        for _ in range(3):
            _call_sorted(session, "DescribeAcls", **_filter(session))
        _call_sorted(session, "DeleteAcls", Filters=[_filter(session), _filter(session)])


def revoke(session: Session) -> None:
    """A fetch session loses a partition with the right to it, and regains it."""
    walk.prepare(session)
    right = topic(Operation.READ).of(USERS[0])
    with closing(log_in(session, USERS[0])) as user:
        session_id = 0
        for epoch, acls in enumerate([[right], [], [], [right]]):
            replace_acls(session, acls)
            request = fetch(About(session)) if epoch == 0 else {}
            reply = _call(
                session, user, "Fetch", 13, SessionId=session_id, SessionEpoch=epoch, **request
            )
            session_id = reply["SessionId"]
            code = reply["Responses"][0]["Partitions"][0]["ErrorCode"]
            assert code == (0 if acls else TOPIC_AUTHORIZATION_FAILED)


def create_by_asking(session: Session) -> None:
    """Kafka answers before the topic is there, so only a refusal is compared."""
    name = session.name("asked")
    describe, create = (topic(it, name) for it in (Operation.DESCRIBE, Operation.CREATE))
    request = {"Topics": [{"Name": name}], "IncludeTopicAuthorizedOperations": True}

    def exists() -> bool:
        reply = session.ask("Metadata", 12, **request, AllowAutoTopicCreation=False)
        return bool(reply["Topics"][0]["ErrorCode"] == 0)

    with closing(log_in(session, USERS[0])) as user:
        for rights in ([], [describe], [create], [cluster(Operation.CREATE)]):
            replace_acls(session, [right.of(USERS[0]) for right in rights])
            reply = _call(session, user, "Metadata", 12, **request)
            assert reply["Topics"][0]["ErrorCode"] == TOPIC_AUTHORIZATION_FAILED
        replace_acls(session, [right.of(USERS[0]) for right in (describe, create)])
        assert not exists()
        user.receive(user.send("Metadata", 12, request))
        session.until("the topic exists", exists)


def subscribe_by_pattern(session: Session) -> None:
    """When the assignment comes is not compared, only what is in it."""
    walk.prepare(session)
    name = session.name("group")
    rights = [group(Operation.READ, name), topic(Operation.DESCRIBE)]
    replace_acls(session, [right.of(USERS[0]) for right in rights])
    member: Message = {"GroupId": name, "MemberId": "m", "MemberEpoch": 0, "TopicPartitions": []}
    member |= {"RebalanceTimeoutMs": 30_000, "SubscribedTopicRegex": "t|hidden"}
    assigned: list[Message] = []
    with closing(log_in(session, USERS[0])) as user:

        def is_assigned() -> bool:
            reply = user.receive(user.send("ConsumerGroupHeartbeat", 1, member))
            member["MemberEpoch"] = reply["MemberEpoch"]
            assigned.extend((reply["Assignment"] or {}).get("TopicPartitions", []))
            return bool(assigned)

        session.until("the pattern has matched", is_assigned)
    assert [each["TopicId"] for each in assigned] == [session.topic_id("t")]


def _call(session: Session, user: Connection, api: str, version: int, **fields: Any) -> Message:
    return session.receive(user.send(api, version, fields))


def _call_sorted(session: Session, api: str, **fields: Any) -> None:
    """Kafka lists ACLs in the order of a hash table."""
    sent = session.send(api, **fields)
    reply = sent.connection.receive(sent)
    for holder in [*reply.get("Resources", []), *reply.get("FilterResults", []), reply]:
        for name in holder.keys() & {"Acls", "MatchingAcls", "Resources"}:
            holder[name].sort(key=lambda it: [it[key] for key in it if key != "ErrorMessage"][:8])
    session.transcript.add(sent, reply)


def _acl(session: Session) -> Message:
    right = Right(
        session.pick(*Operation, *[Operation.ALL, Operation.WRITE] * 3),
        session.pick(Type.TOPIC, Type.TOPIC, Type.GROUP),
        session.pick(*NAMES),
        session.pick(ALLOW, ALLOW, DENY),
        session.pick(LITERAL, PREFIXED),
        session.pick("*", session.pick(*HOSTS)),
    )
    return right.of(session.pick(*USERS[:2], "*"))


def _doubtful_acl(session: Session) -> Message:
    faults: list[Message] = [
        {"ResourceName": ""},
        {"ResourceType": int(Type.CLUSTER)},
        {"ResourceType": 7},
        {"Principal": "alice"},
        {"Principal": "Group:admins"},
        {"Host": ""},
        {"Host": "10.0.0.0/33"},
        {"Host": "a/b"},
    ]
    return _acl(session) | session.pick({}, session.mostly({}, *faults), session.pick(*faults))


def _filter(session: Session) -> Message:
    narrowings: list[Message] = [
        {"ResourceTypeFilter": int(session.pick(*Type))},
        {"ResourceNameFilter": session.pick(*NAMES, "rabc", "")},
        {"ResourceNameFilter": session.pick(*NAMES, "rabc"), "PatternTypeFilter": MATCH},
        {"PatternTypeFilter": session.pick(ANY, MATCH, LITERAL, PREFIXED)},
        {"PrincipalFilter": f"User:{session.pick(*USERS[:2], '*')}"},
        {"HostFilter": session.pick("*", *HOSTS)},
        {"Operation": int(session.pick(*Operation))},
        {"PermissionType": session.pick(ALLOW, DENY)},
    ]
    return {key: it for each in (EVERY_ACL, *session.some(narrowings)) for key, it in each.items()}
