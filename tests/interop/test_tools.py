"""Kafka's command-line tools work, as their output shows. They share the Java driver's JVM."""

import json
import re
from datetime import UTC, datetime

import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder

from harness.brokers import Kafka
from harness.clients import CONSUMER, EAGER, FRANZ_GO, JAVA
from harness.cluster import QUICK_COORDINATORS, wait_for
from harness.contract import ClientError, ErrorCode, Record
from harness.corpus import AN_HOUR_AGO_MS
from harness.groups import Group, partitions_of
from harness.readers import CommittedReader

BROKER_SETTINGS = QUICK_COORDINATORS

MAIN_CLASSES = {
    "configs": "ConfigCommand",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "delete-records": "DeleteRecordsCommand",
    "get-offsets": "GetOffsetShell",
    "topics": "TopicCommand",
    "transactions": "TransactionsCommand",
}


@pytest.fixture
def kafka(cluster):
    """Runs a line such as `topics --list` as `kafka-topics.sh` would, and returns its output."""

    def run(line, status=0):
        tool, *arguments = line.split()
        exited, output = cluster.shared(JAVA).tool(
            f"org.apache.kafka.tools.{MAIN_CLASSES[tool]}",
            *("--bootstrap-server", cluster.bootstrap, *arguments),
        )
        assert exited == status, output
        return output

    return run


def table(output, *columns):
    """Returns these columns of the rows of a table, sorted. No cell before them may be empty."""
    lines = [line.split() for line in output.splitlines() if line.strip()]
    [start] = [index for index, line in enumerate(lines) if set(columns) <= set(line)]
    places = [lines[start].index(column) for column in columns]
    return sorted(tuple(row[place] for place in places) for row in lines[start + 1 :])


def fill(cluster, topic):
    """Makes two partitions of ten records, a second apart."""
    cluster.create(topic, 2)
    times = [AN_HOUR_AGO_MS + 1000 * n for n in range(10)]
    records = [Record(index, b"key", b"value", (), each) for index in (0, 1) for each in times]
    cluster[FRANZ_GO].produce(topic, records)


def test_topics(cluster, kafka, topic):
    about = f"topics --topic {topic}"
    create = f"{about} --create --partitions 2 --replication-factor {cluster.replicas}"
    assert f"Created topic {topic}." in kafka(f"{create} --config retention.ms=86400000")
    assert "already exists" in kafka(create, status=1)
    cluster.await_end_offsets(topic, [0] * 2)
    assert topic in kafka("topics --list").split()

    kafka(f"{about} --alter --partitions 3")
    cluster.await_end_offsets(topic, [0] * 3)
    assert "3 partition" in kafka(f"{about} --alter --partitions 2", status=1)
    summary, *partitions = re.findall(r"Topic: .*", kafka(f"{about} --describe"))
    assert f"PartitionCount: 3\tReplicationFactor: {cluster.replicas}\t" in summary
    assert "retention.ms=86400000" in summary
    pattern = r"Partition: (\d)\tLeader: (\d+)\tReplicas: (\S+)\tIsr: (\S+)"
    for expected, line in zip("012", partitions, strict=True):
        index, leader, replicas, in_sync = re.search(pattern, line).groups()
        assert index == expected
        assert leader in replicas.split(",")
        assert sorted(in_sync.split(",")) == sorted(replicas.split(","))
    assert "Topic: " not in kafka(f"{about} --describe --under-replicated-partitions")

    kafka(f"{about} --delete")
    cluster.await_end_offsets(topic, [])
    assert "does not exist" in kafka(f"{about} --describe", status=1)


def is_too_large(cluster, topic):
    try:
        cluster[FRANZ_GO].produce(topic, [Record(0, None, b"x" * 50_000)])
    except ClientError as error:
        if error.code != ErrorCode.MESSAGE_TOO_LARGE:
            raise
        return True
    return False


@pytest.mark.parametrize(
    ("entity", "setting"),
    [
        ("topics --entity-name {topic}", "max.message.bytes"),
        ("brokers --entity-default", "message.max.bytes"),
    ],
    ids=["topic", "cluster"],
)
def test_configs(cluster, kafka, topic, entity, setting):
    cluster.create(topic)
    about = f"configs --entity-type {entity.format(topic=topic)}"
    assert "Completed updating" in kafka(f"{about} --alter --add-config {setting}=10000")
    wait_for(lambda: is_too_large(cluster, topic), True)
    assert f"  {setting}=10000 sensitive=false" in kafka(f"{about} --describe")
    everything = kafka(f"configs --topic {topic} --describe --all")
    assert "  max.message.bytes=10000 " in everything
    assert "  cleanup.policy=delete " in everything

    assert "soon" in kafka(f"{about} --alter --add-config {setting}=soon", status=1)
    kafka(f"{about} --alter --delete-config {setting}")
    wait_for(lambda: is_too_large(cluster, topic), False)
    assert setting not in kafka(f"{about} --describe")


@pytest.mark.parametrize(
    "entity",
    [
        "clients --entity-name {topic}",
        "users --entity-name {topic} --entity-type clients --entity-default",
    ],
    ids=["client", "user-and-default-client"],
)
def test_quotas(request, cluster, kafka, topic, entity):
    about = f"configs --entity-type {entity.format(topic=topic)}"
    rates = ["producer_byte_rate=1024", "consumer_byte_rate=2048"]
    assert "Completed updating" in kafka(f"{about} --alter --add-config {','.join(rates)}")
    wait_for(lambda: all(rate in kafka(f"{about} --describe") for rate in rates), True)
    if request.config.getoption("broker") != Kafka.name:
        refusal = kafka(f"{about} --alter --add-config request_percentage=50", status=1)
        assert "does not enforce request_percentage" in refusal
    kafka(f"{about} --alter --delete-config producer_byte_rate,consumer_byte_rate")
    wait_for(lambda: "byte_rate" in kafka(f"{about} --describe"), False)


def test_get_offsets_and_delete_records(cluster, kafka, topic, tmp_path):
    fill(cluster, topic)

    def offsets(when):
        return kafka(f"get-offsets --topic {topic} --time {when}").split()

    for when, offset in {"latest": 10, "max-timestamp": 9, AN_HOUR_AGO_MS + 3500: 4}.items():
        assert offsets(when) == [f"{topic}:0:{offset}", f"{topic}:1:{offset}"]

    file = tmp_path / "offsets.json"
    wanted = [{"topic": topic, "partition": n, "offset": at} for n, at in enumerate([6, 11])]
    file.write_text(json.dumps({"version": 1, "partitions": wanted}))
    said = kafka(f"delete-records --offset-json-file {file}")
    assert f"partition: {topic}-0\tlow_watermark: 6" in said
    assert re.search(rf"partition: {topic}-1\terror: .*OffsetOutOfRange", said)
    assert offsets("earliest") == [f"{topic}:0:6", f"{topic}:1:0"]


@pytest.mark.parametrize(("protocol", "kind"), [(EAGER, "Classic"), (CONSUMER, "Consumer")])
def test_consumer_groups(cluster, kafka, topic, protocol, kind):
    fill(cluster, topic)
    partitions = partitions_of(topic, 2)
    about = f"consumer-groups --group {topic}"
    moment = datetime.fromtimestamp(AN_HOUR_AGO_MS / 1000 + 3.5, UTC)
    reset = f"{about} --reset-offsets --topic {topic} --execute"
    reset += f" --to-datetime {moment.isoformat(timespec='milliseconds')}"

    def lags():
        return table(kafka(f"{about} --describe"), "PARTITION", "CURRENT-OFFSET", "LAG")

    with Group(cluster, FRANZ_GO, topic, topic) as group:
        for _ in range(2):
            group.join(protocol)
        group.await_balance(partitions)
        group.await_progress(dict.fromkeys(partitions, 10))
        group.await_description(kind.lower(), members=2)
        listed = table(kafka("consumer-groups --list --type --state"), "GROUP", "TYPE", "STATE")
        assert (topic, kind, "Stable") in listed
        assert lags() == [("0", "10", "0"), ("1", "10", "0")]
        assert table(kafka(f"{about} --describe --members"), "#PARTITIONS") == [("1",), ("1",)]
        assert re.search(r"Stable +2", kafka(f"{about} --describe --state"))
        assert "only be reset if the group" in kafka(reset)
        assert "GroupNotEmptyException" in kafka(f"{about} --delete")

    assert table(kafka(reset), "PARTITION", "NEW-OFFSET") == [("0", "4"), ("1", "4")]
    assert lags() == [("0", "4", "6"), ("1", "4", "6")]
    with Group(cluster, FRANZ_GO, topic, topic) as group:
        group.join(protocol)
        group.await_read(dict.fromkeys(partitions, range(4, 10)))
        assert group.read == {partition: list(range(4, 10)) for partition in partitions}

    assert "Successful" in kafka(f"{about} --delete-offsets --topic {topic}:0")
    assert lags() == [("1", "10", "0")]
    assert "was successful" in kafka(f"{about} --delete")
    assert topic not in kafka("consumer-groups --list").split()


def test_transactions(cluster, kafka, topic):
    cluster.create(topic)
    producer = cluster.shared(FRANZ_GO)
    producer.begin(topic, topic, [Record(0, b"key", b"value")])

    def state():
        said = kafka(f"transactions describe --transactional-id {topic}")
        return table(said, "TransactionState")[0][0]

    listed = table(kafka("transactions list"), "TransactionalId", "TransactionState", "ProducerId")
    [(_, listed_state, producer_id)] = [row for row in listed if row[0] == topic]
    assert listed_state == "Ongoing"
    said = kafka(f"transactions describe --transactional-id {topic}")
    assert table(said, "ProducerId", "TopicPartitions") == [(producer_id, f"{topic}-0")]
    said = kafka(f"transactions describe-producers --topic {topic} --partition 0")
    assert table(said, "ProducerId", "CurrentTransactionStartOffset") == [(producer_id, "0")]

    producer.end(topic, commit=True)
    wait_for(state, "CompleteCommit")
    producer.begin(topic, topic, [Record(0, b"key", b"value")])
    kafka(f"transactions forceTerminateTransaction --transactionalId {topic}")
    with pytest.raises(ClientError, match=r"FENCED|EPOCH"):
        producer.end(topic, commit=True)


def leave_hanging(cluster, topic, producer_id):
    """Gives the broker a log with an open transaction of which no coordinator knows."""
    builder = DefaultRecordBatchBuilder(2, 0, True, producer_id, 0, 0, batch_size=1000)
    builder.append(0, AN_HOUR_AGO_MS, b"hanging", b"value", [])
    broker = cluster.broker
    # Corelane adopts a folder that it finds, where Kafka needs to know the topic.
    if isinstance(broker, Kafka):
        cluster.create(topic)
    broker.kill()
    folder = broker.data / f"{topic}-0"
    folder.mkdir(exist_ok=True)
    (folder / f"{0:020}.log").write_bytes(builder.build())
    broker.start()


@pytest.mark.one_node(reason="it plants a log in one node's directory")
def test_a_hanging_transaction_is_found_and_aborted(cluster, kafka, topic):
    leave_hanging(cluster, topic, producer_id=987654)
    assert cluster[FRANZ_GO].produce(topic, [Record(0, b"held up", b"value")]) == [1]

    def hanging():
        said = kafka(f"transactions find-hanging --topic {topic} --max-transaction-timeout 0")
        return table(said, "Topic", "Partition", "ProducerId", "StartOffset")

    assert hanging() == [(topic, "0", "987654", "0")]
    kafka(f"transactions abort --topic {topic} --partition 0 --start-offset 0")
    assert hanging() == []
    with CommittedReader(cluster, topic) as reader:
        reader.await_count(1)
        assert [record.key for record in reader.records] == [b"held up"]
