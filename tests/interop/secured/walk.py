"""Sends each case in every version, as users who have no right, the least, and one too few."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from differential import batches
from differential.session import BARRIER_TOPIC, Session
from differential.wire import Connection, Message
from secured.brokers import USERS, log_in
from secured.requests import CASES, TIMEOUT_MS, About, Case
from secured.rights import DENY, EVERYTHING, Operation, Right, replace_acls

# Those for topics, groups, the cluster and transactional ids.
REFUSALS = (29, 30, 31, 53)

Rights = tuple[Right, ...]


def prepare(session: Session) -> None:
    """Makes the topics, groups and transactions that the cases are about. Can be repeated."""
    names = ["t", "hidden"]
    found = session.ask("Metadata", 12, Topics=[{"Name": "t"}], AllowAutoTopicCreation=False)
    if found["Topics"][0]["ErrorCode"]:
        for name in names:
            _create(session, name)
        _fill(session, names)
    # Symbols go by first appearance, and Kafka's listings have no fixed order.
    session.learn_topics([*names, BARRIER_TOPIC, "__consumer_offsets", "__transaction_state"])
    states = session.ask("ListTransactions", 0)["TransactionStates"]
    for state in sorted(states, key=lambda it: it["TransactionalId"]):
        session.transcript.symbol("producer", state["ProducerId"])


def run(session: Session) -> None:
    prepare(session)
    distinct = sorted({rights for case in CASES for rights, _ in _trials(case)})
    users = dict(zip(distinct, USERS[: len(distinct)], strict=True))
    replace_acls(session, (right.of(user) for rights, user in users.items() for right in rights))
    for case in CASES:
        versions = [each for each in session.plan.versions[case.api] if each in case.versions]
        assert versions, f"no version of {case.api} is served"
        for rights, suffices in _trials(case):
            with closing(log_in(session, users[rights])) as user:
                # What has no expectation of its own is only compared, in the newest version.
                for version in versions if suffices is not None else versions[-1:]:
                    reply = _send(About(session), user, case, version)
                    is_refused = _is_refused(case, version, reply)
                    assert is_refused is not suffices, (case.api, version, rights, reply)
                    mixed = About(session, is_mixed=True)
                    if case.request(mixed) != case.request(About(session)):
                        _send(mixed, user, case, version)


def _send(about: About, user: Connection, case: Case, version: int) -> Message:
    if case.present:
        _create(about.session, case.present)
    return about.session.receive(user.send(case.api, version, case.request(about)))


def _trials(case: Case) -> Iterator[tuple[Rights, bool | None]]:
    """Sets of rights, each with whether it suffices if that is known without asking Kafka."""
    needs = tuple(case.needs)
    for right in needs:
        others = tuple(each for each in needs if each != right)
        yield others, False
        yield (*others, replace(right, operation=Operation.DESCRIBE)), None
        yield (*EVERYTHING, replace(right, permission=DENY)), None
    if len(needs) > 1:
        yield (), False
    yield needs, True


def _is_refused(case: Case, version: int, reply: Message) -> bool:
    # Its first versions have no place for an error but in each directory, and list none.
    if case.api == "DescribeLogDirs" and version < 3:
        return not reply["Results"]
    is_hidden = case.shows is not None and repr(case.shows) not in repr(reply)
    return is_hidden or any(code in REFUSALS for code in _error_codes(reply))


def _error_codes(value: object) -> Iterator[object]:
    if isinstance(value, list):
        for element in value:
            yield from _error_codes(element)
    elif isinstance(value, dict):
        for name, inner in value.items():
            is_code = name in ("ErrorCode", "PartitionErrorCode")
            yield from [inner] if is_code else _error_codes(inner)


def _create(session: Session, name: str) -> None:
    topic = {"Name": name, "NumPartitions": 1, "ReplicationFactor": 1}
    [result] = session.ask("CreateTopics", 7, Topics=[topic], timeoutMs=TIMEOUT_MS)["Topics"]
    if result["ErrorCode"] == 0:
        session.learn_topics([name])


def _fill(session: Session, names: Sequence[str]) -> None:
    batch = batches.batch([(b"k", b"v")], session.plan.past_ms)
    data = [{"Name": name, "PartitionData": [{"Index": 0, "Records": batch}]} for name in names]
    replies = [session.ask("Produce", 9, Acks=-1, TimeoutMs=TIMEOUT_MS, TopicData=data)]
    offsets = [{"Name": name, "Partitions": [{"CommittedOffset": 1}]} for name in names]
    replies += [
        session.ask("OffsetCommit", 8, GroupId=it, Topics=offsets) for it in ("g", "hidden")
    ]
    member = {"MemberId": "member", "RebalanceTimeoutMs": TIMEOUT_MS, "TopicPartitions": []}
    replies.append(
        session.ask("ConsumerGroupHeartbeat", 1, GroupId="c", SubscribedTopicNames=["t"], **member)
    )
    for name in ("x", "hidden"):
        begun = session.ask("InitProducerId", 4, TransactionalId=name, TransactionTimeoutMs=900_000)
        added = session.ask(
            "AddPartitionsToTxn",
            3,
            V3AndBelowTransactionalId=name,
            V3AndBelowProducerId=begun["ProducerId"],
            V3AndBelowProducerEpoch=begun["ProducerEpoch"],
            V3AndBelowTopics=[{"Name": each, "Partitions": [0]} for each in names],
        )
        replies += [begun, added]
    assert set(_error_codes(replies)) == {0}, replies
