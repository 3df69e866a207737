"""Every request type, with the least rights that it needs. `docs/acls.md` has the same table.

The requests are about what `walk.prepare` has made. Where one would change that, it is made to fail
after its checks, such as with a member or a producer that nobody knows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from differential import batches
from differential.session import BROKER, BROKER_LOGGER, GROUP, TOPIC, Session
from differential.wire import Message
from secured.rights import EVERY_ACL, Right, cluster, group, topic, transactional_id
from secured.rights import Operation as Op

TIMEOUT_MS = 30_000
STRANGER = batches.Producer(987_654, 0)
PRODUCER = {"ProducerId": STRANGER.id, "ProducerEpoch": STRANGER.epoch}


@dataclass(frozen=True)
class About:
    """With `is_mixed`, a request also names what its sender has no right to, existing or not."""

    session: Session
    is_mixed: bool = False

    def names(self, name: str) -> list[str]:
        return ["hidden", name, "absent"] if self.is_mixed else [name]

    def topics(self, name: str = "t", **fields: object) -> list[Message]:
        return [{"Name": each, **fields} for each in self.names(name)]

    def with_ids(self, name: str = "t", **fields: object) -> list[Message]:
        return [self.session.topic(each, **fields) for each in self.names(name)]

    def under(self, key: str, name: str = "t", **fields: object) -> list[Message]:
        return [{key: each, **fields} for each in self.names(name)]


@dataclass(frozen=True)
class Case:
    api: str
    needs: Sequence[Right]
    request: Callable[[About], Message]
    versions: range = range(100)
    # For a listing, which leaves this name out where other requests are refused.
    shows: str | None = None
    # A topic that the request deletes.
    present: str | None = None


def _produce(about: About, **options: object) -> Message:
    past_ms = about.session.plan.past_ms
    batch = batches.batch([(b"k", b"v")], past_ms)
    if options:
        batch = batches.batch([(b"k", b"v")], past_ms, batches.TRANSACTIONAL, STRANGER, 0)
    topics = about.with_ids(PartitionData=[{"Index": 0, "Records": batch}])
    return {"Acks": -1, "TimeoutMs": TIMEOUT_MS, "TopicData": topics, **options}


def fetch(about: About, name: str = "t", offset: int = 0) -> Message:
    partitions = [{"Partition": 0, "FetchOffset": offset, "PartitionMaxBytes": 1}]
    topics = [
        {"Topic": each, "TopicId": about.session.topic_id(each), "Partitions": partitions}
        for each in about.names(name)
    ]
    return {"Topics": topics}


def _fetch_as_replica(about: About) -> Message:
    request = {**fetch(about), "ReplicaId": 9}
    for each in request["Topics"]:
        each["Partitions"] = [{"Partition": 7}]
    return request


def _metadata(topics: list[Message] | None, may_create: bool = False) -> Message:
    return {
        "Topics": topics,
        "AllowAutoTopicCreation": may_create,
        "IncludeClusterAuthorizedOperations": True,
        "IncludeTopicAuthorizedOperations": True,
    }


def _by_id(about: About, name: str = "t") -> list[Message]:
    return [{**each, "Name": None} for each in about.with_ids(name)]


def _commits(about: About) -> list[Message]:
    return about.with_ids(Partitions=[{"PartitionIndex": 0, "CommittedOffset": 1}])


def _fetch_offsets(about: About) -> Message:
    topics = about.with_ids(PartitionIndexes=[0])
    groups = about.under("GroupId", "g", Topics=topics)
    return {"GroupId": "g", "Topics": about.topics(PartitionIndexes=[0]), "Groups": groups}


def _fetch_all_offsets(about: About) -> Message:
    return {"GroupId": "g", "Topics": None, "Groups": about.under("GroupId", "g", Topics=None)}


def _find(about: About, key_type: int, key: str) -> Message:
    return {"Key": key, "KeyType": key_type, "CoordinatorKeys": about.names(key)}


def _create(about: About) -> Message:
    # Kafka's answer to a trial has a topic id, but the topic is not made.
    topics = about.topics("new", NumPartitions=1, ReplicationFactor=1)
    return {"Topics": topics, "validateOnly": True}


def _delete(about: About) -> Message:
    # With a right to the cluster, the hidden topic would be gone too.
    names = ["doomed", "absent"] if about.is_mixed else ["doomed"]
    topics = [{"Name": name} for name in names]
    return {"Topics": topics, "TopicNames": names, "TimeoutMs": TIMEOUT_MS}


def _add_partitions(about: About) -> Message:
    topics = about.topics(Partitions=[0])
    fields = {"TransactionalId": "x", **PRODUCER, "Topics": topics}
    return {"Transactions": [fields], **{f"V3AndBelow{key}": fields[key] for key in fields}}


def _markers(about: About) -> Message:
    return {"Markers": [{**PRODUCER, "Topics": about.topics(PartitionIndexes=[7])}]}


def _epochs(about: About) -> Message:
    return {"ReplicaId": -1, "Topics": about.under("Topic", Partitions=[{"Partition": 0}])}


def _describe_settings(kind: int, name: str, key: str) -> Callable[[About], Message]:
    return lambda about: {
        "Resources": _resources(about, kind, name, ConfigurationKeys=[key]),
    }


def _alter_settings(kind: int, name: str) -> Callable[[About], Message]:
    return lambda about: {"Resources": _resources(about, kind, name), "ValidateOnly": True}


def _resources(about: About, kind: int, name: str, **fields: object) -> list[Message]:
    names = about.names(name) if kind in (TOPIC, GROUP) else [name]
    return [{"ResourceType": kind, "ResourceName": each, **fields} for each in names]


def _heartbeat(about: About) -> Message:
    member = {"GroupId": "c", "MemberId": "stranger", "MemberEpoch": 5}
    return {**member, "SubscribedTopicNames": about.names("t")}


def _always(**fields: object) -> Callable[[About], Message]:
    return lambda _: fields


MEMBER = {"GroupId": "g", "MemberId": "stranger"}
NOBODYS_ACLS = {**EVERY_ACL, "PrincipalFilter": "User:nobody"}
READ_GROUP, WRITE_ID = group(Op.READ), transactional_id(Op.WRITE)

CASES = [
    Case("ApiVersions", [], _always(ClientSoftwareName="a", ClientSoftwareVersion="1")),
    Case("DescribeCluster", [], _always(IncludeClusterAuthorizedOperations=True)),
    # Records.
    Case("Produce", [topic(Op.WRITE)], _produce),
    Case("Produce", [topic(Op.WRITE), WRITE_ID], lambda it: _produce(it, TransactionalId="x")),
    Case("Fetch", [topic(Op.READ)], fetch),
    Case("Fetch", [cluster(Op.CLUSTER_ACTION)], _fetch_as_replica, range(15)),
    Case(
        "ListOffsets",
        [topic(Op.DESCRIBE)],
        lambda it: {"ReplicaId": -1, "Topics": it.topics(Partitions=[{"Timestamp": -2}])},
    ),
    Case("OffsetForLeaderEpoch", [topic(Op.DESCRIBE)], _epochs),
    Case("OffsetForLeaderEpoch", [cluster(Op.CLUSTER_ACTION)], _epochs),
    Case(
        "DeleteRecords",
        [topic(Op.DELETE)],
        lambda it: {"Topics": it.topics(Partitions=[{"Offset": 0}]), "TimeoutMs": TIMEOUT_MS},
    ),
    Case(
        "DescribeProducers",
        [topic(Op.READ)],
        lambda it: {"Topics": it.topics(PartitionIndexes=[0])},
    ),
    # Topics.
    Case("Metadata", [topic(Op.DESCRIBE)], lambda it: _metadata(it.topics()), range(4, 100)),
    Case("Metadata", [topic(Op.DESCRIBE)], lambda _: _metadata([{"Name": "t"}]), range(4)),
    Case("Metadata", [topic(Op.DESCRIBE)], lambda it: _metadata(_by_id(it)), range(12, 100)),
    Case("Metadata", [topic(Op.DESCRIBE)], lambda _: _metadata(None), shows="t"),
    Case("DescribeTopicPartitions", [topic(Op.DESCRIBE)], lambda it: {"Topics": it.topics()}),
    Case("DescribeTopicPartitions", [topic(Op.DESCRIBE)], _always(), shows="t"),
    Case("CreateTopics", [topic(Op.CREATE, "new")], _create),
    Case("CreateTopics", [cluster(Op.CREATE)], _create),
    Case("DeleteTopics", [topic(Op.DELETE, "doomed")], _delete, present="doomed"),
    Case("DeleteTopics", [cluster(Op.DELETE)], _delete, range(6, 100), present="doomed"),
    Case(
        "DeleteTopics",
        [topic(Op.DELETE, "doomed")],
        lambda it: {"Topics": _by_id(About(it.session), "doomed"), "TimeoutMs": TIMEOUT_MS},
        range(6, 100),
        present="doomed",
    ),
    Case(
        "CreatePartitions",
        [topic(Op.ALTER)],
        lambda it: {
            "Topics": it.topics(Count=2, Assignments=None),
            "TimeoutMs": TIMEOUT_MS,
            "ValidateOnly": True,
        },
    ),
    # Settings.
    *(
        Case("DescribeConfigs", [right(Op.DESCRIBE_CONFIGS)], _describe_settings(kind, name, key))
        for right, kind, name, key in (
            (topic, TOPIC, "t", "cleanup.policy"),
            (group, GROUP, "g", "none"),
            (cluster, BROKER, "1", "none"),
            (cluster, BROKER_LOGGER, "1", "none"),
        )
    ),
    *(
        Case(api, [right(Op.ALTER_CONFIGS)], _alter_settings(kind, name))
        for api in ("AlterConfigs", "IncrementalAlterConfigs")
        for right, kind, name in ((topic, TOPIC, "t"), (group, GROUP, "g"), (cluster, BROKER, "1"))
    ),
    Case(
        "IncrementalAlterConfigs", [cluster(Op.ALTER_CONFIGS)], _alter_settings(BROKER_LOGGER, "1")
    ),
    Case("ListConfigResources", [cluster(Op.DESCRIBE_CONFIGS)], _always(ResourceTypes=[BROKER])),
    # Groups.
    Case("FindCoordinator", [group(Op.DESCRIBE)], lambda it: _find(it, 0, "g")),
    Case(
        "JoinGroup",
        [READ_GROUP],
        _always(**MEMBER, SessionTimeoutMs=1, ProtocolType="p", Protocols=[{"Name": "p"}]),
    ),
    Case("SyncGroup", [READ_GROUP], _always(**MEMBER, ProtocolType="p", ProtocolName="p")),
    Case("Heartbeat", [READ_GROUP], _always(**MEMBER)),
    Case("LeaveGroup", [READ_GROUP], _always(**MEMBER, Members=[{"MemberId": "stranger"}])),
    Case("ConsumerGroupHeartbeat", [group(Op.READ, "c"), topic(Op.DESCRIBE)], _heartbeat),
    Case(
        "ConsumerGroupDescribe",
        [group(Op.DESCRIBE, "c"), topic(Op.DESCRIBE)],
        lambda it: {"GroupIds": it.names("c"), "IncludeAuthorizedOperations": True},
    ),
    Case(
        "DescribeGroups",
        [group(Op.DESCRIBE)],
        lambda it: {"Groups": it.names("g"), "IncludeAuthorizedOperations": True},
    ),
    Case("ListGroups", [group(Op.DESCRIBE)], _always(), shows="g"),
    Case("ListGroups", [cluster(Op.DESCRIBE)], _always(), shows="g"),
    Case("DeleteGroups", [group(Op.DELETE, "c")], lambda it: {"GroupsNames": it.names("c")[-2:]}),
    Case(
        "OffsetCommit",
        [READ_GROUP, topic(Op.READ)],
        lambda it: {"GroupId": "g", "Topics": _commits(it)},
    ),
    Case("OffsetFetch", [group(Op.DESCRIBE), topic(Op.DESCRIBE)], _fetch_offsets),
    Case(
        "OffsetFetch",
        [group(Op.DESCRIBE), topic(Op.DESCRIBE)],
        _fetch_all_offsets,
        range(2, 100),
        shows="CommittedOffset",
    ),
    Case(
        "OffsetDelete",
        [group(Op.DELETE, "c"), topic(Op.READ)],
        lambda it: {"GroupId": "c", "Topics": it.topics(Partitions=[{"PartitionIndex": 0}])},
    ),
    # Transactions.
    Case(
        "FindCoordinator",
        [transactional_id(Op.DESCRIBE)],
        lambda it: _find(it, 1, "x"),
        range(1, 100),
    ),
    Case("InitProducerId", [cluster(Op.IDEMPOTENT_WRITE)], _always(TransactionalId=None)),
    Case("InitProducerId", [topic(Op.WRITE)], _always(TransactionalId=None)),
    Case("InitProducerId", [WRITE_ID], _always(TransactionalId="x", TransactionTimeoutMs=-1)),
    Case("AddPartitionsToTxn", [WRITE_ID, topic(Op.WRITE)], _add_partitions, range(4)),
    Case("AddPartitionsToTxn", [cluster(Op.CLUSTER_ACTION)], _add_partitions, range(4, 100)),
    Case(
        "AddOffsetsToTxn",
        [WRITE_ID, READ_GROUP],
        _always(TransactionalId="x", GroupId="g", **PRODUCER),
    ),
    Case(
        "TxnOffsetCommit",
        [WRITE_ID, READ_GROUP, topic(Op.READ)],
        lambda it: {"TransactionalId": "x", "GroupId": "g", **PRODUCER, "Topics": _commits(it)},
    ),
    Case("EndTxn", [WRITE_ID], _always(TransactionalId="x", **PRODUCER)),
    Case("WriteTxnMarkers", [cluster(Op.CLUSTER_ACTION)], _markers),
    Case("WriteTxnMarkers", [cluster(Op.ALTER)], _markers),
    Case(
        "DescribeTransactions",
        [transactional_id(Op.DESCRIBE), topic(Op.DESCRIBE)],
        lambda it: {"TransactionalIds": it.names("x")},
        shows="t",
    ),
    Case("ListTransactions", [transactional_id(Op.DESCRIBE)], _always(), shows="x"),
    # The cluster.
    Case("DescribeAcls", [cluster(Op.DESCRIBE)], _always(**NOBODYS_ACLS)),
    Case("CreateAcls", [cluster(Op.ALTER)], _always(Creations=[topic(Op.READ).of("nobody")])),
    Case("DeleteAcls", [cluster(Op.ALTER)], _always(Filters=[NOBODYS_ACLS])),
    Case("DescribeLogDirs", [cluster(Op.DESCRIBE)], _always(Topics=[])),
    Case(
        "ElectLeaders",
        [cluster(Op.ALTER)],
        lambda it: {"TopicPartitions": it.under("Topic", Partitions=[0])},
    ),
    Case(
        "AlterPartitionReassignments",
        [cluster(Op.ALTER)],
        lambda it: {"Topics": it.topics(Partitions=[{"PartitionIndex": 0}])},
    ),
    Case(
        "ListPartitionReassignments",
        [cluster(Op.DESCRIBE)],
        lambda it: {"Topics": it.topics(PartitionIndexes=[0])},
    ),
    Case(
        "DescribeQuorum",
        [cluster(Op.DESCRIBE)],
        _always(
            Topics=[{"TopicName": "__cluster_metadata", "Partitions": [{"PartitionIndex": 0}]}]
        ),
    ),
    Case(
        "UpdateFeatures",
        [cluster(Op.ALTER)],
        _always(FeatureUpdates=[{"Feature": "none", "MaxVersionLevel": 1}]),
    ),
    Case("UnregisterBroker", [cluster(Op.ALTER)], _always(BrokerId=7)),
    # Users and quotas.
    Case("SaslHandshake", [], _always(Mechanism="PLAIN")),
    Case("SaslAuthenticate", [], _always(AuthBytes=b"")),
    Case("DescribeUserScramCredentials", [cluster(Op.DESCRIBE)], _always(Users=[{"Name": "a"}])),
    Case(
        "AlterUserScramCredentials",
        [cluster(Op.ALTER)],
        _always(Deletions=[{"Name": "a", "Mechanism": 1}]),
    ),
    Case("DescribeClientQuotas", [cluster(Op.DESCRIBE_CONFIGS)], _always()),
    Case(
        "AlterClientQuotas",
        [cluster(Op.ALTER_CONFIGS)],
        _always(
            Entries=[{"Entity": [{"EntityType": "user", "EntityName": "a"}]}], ValidateOnly=True
        ),
    ),
]
