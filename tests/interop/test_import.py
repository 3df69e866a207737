"""A directory that Kafka wrote is taken over, read back unchanged and appended to."""

import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)

from harness import corpus
from harness.brokers import HOST, Broker, BrokerError, Corelane, Kafka, free_port
from harness.clients import CONFLUENT, CONSUMER, EAGER, FRANZ_GO, JAVA, SILENCE_TIMEOUT_S
from harness.cluster import QUICK_COORDINATORS, Cluster
from harness.contract import Partition, Record
from harness.groups import Group, committed_offsets
from harness.readers import CommittedReader

PLAIN_TOPICS = ("compacted", "forever", "trimmed")
SHA_512 = ScramMechanism.SCRAM_SHA_512

pytestmark = pytest.mark.one_node(reason="only a single node's directory can be imported")


def corelane(*arguments: str | Path, status: int = 0) -> str:
    done = subprocess.run(
        [Corelane.binary(), *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def client_settings(broker: Broker) -> dict[str, str | int | float | bool]:
    return {"bootstrap.servers": broker.address, "log_level": 0}


def write(broker: Broker, topic: str, count: int) -> None:
    """Writes `count` batches of one record, over three keys."""
    producer = Producer({**client_settings(broker), "enable.idempotence": True})
    for index in range(count):
        producer.produce(topic, f"{index:0200}".encode(), f"key {index % 3}".encode())
        assert producer.flush(SILENCE_TIMEOUT_S) == 0


def read(broker: Broker, topic: str) -> tuple[object, list[object]]:
    """Returns the first and the end offset of partition 0, and its records."""
    consumer = Consumer({**client_settings(broker), "group.id": "g", "enable.auto.commit": False})
    with closing(consumer):
        start, end = consumer.get_watermark_offsets(TopicPartition(topic, 0), SILENCE_TIMEOUT_S)
        consumer.assign([TopicPartition(topic, 0, start)])
        records: list[object] = []
        while (message := consumer.poll(SILENCE_TIMEOUT_S)) is not None:
            records.append((message.offset(), message.key(), message.value(), message.timestamp()))
            if message.offset() == end - 1:
                break
        return (start, end), records


def fill(cluster: Cluster) -> corpus.Written:
    kafka = cluster.broker
    compacted = {
        "cleanup.policy": "compact",
        "internal.segment.bytes": "1024",
        "min.cleanable.dirty.ratio": "0",
    }
    cluster.create("compacted", 1, compacted)
    cluster.create("forever", 1, {"retention.ms": "-1"})
    for topic in ("trimmed", "deleted"):
        cluster.create(topic)
    for topic in (*PLAIN_TOPICS, "deleted"):
        write(kafka, topic, 30)
    admin = AdminClient(client_settings(kafka))
    admin.delete_topics(["deleted"])["deleted"].result()
    for deletion in admin.delete_records([TopicPartition("trimmed", 0, 12)]).values():
        deletion.result()
    with closing(Consumer({**client_settings(kafka), "group.id": "g"})) as consumer:
        consumer.commit(offsets=[TopicPartition("forever", 0, 17)], asynchronous=False)
    cluster.create("corpus", corpus.PARTITIONS)
    written = corpus.write(cluster[CONFLUENT], "corpus")
    deadline = time.monotonic() + SILENCE_TIMEOUT_S
    while len(read(kafka, "compacted")[1]) > 6:
        assert time.monotonic() < deadline, "Kafka did not compact"
    return written


def add_users(kafka: Broker) -> None:
    """Leaves ann, whose password is her name."""
    admin, info = AdminClient(client_settings(kafka)), ScramCredentialInfo(SHA_512, 5000)
    changes = [UserScramCredentialUpsertion(user, info, user.encode()) for user in ("ann", "bob")]
    for change in [*changes, UserScramCredentialDeletion("bob", SHA_512)]:
        admin.alter_user_scram_credentials([change])[change.user].result()


def test_kafkas_directory_is_taken_over(request, tmp_path):
    if request.config.getoption("broker") != Corelane.name:
        pytest.skip("runs both brokers")
    settings = {
        "log.retention.hours": "1000",
        "log.cleaner.backoff.ms": "100",
        "offsets.topic.num.partitions": "3",
        "metadata.log.max.record.bytes.between.snapshots": "2048",
    }
    with Kafka(tmp_path, settings) as kafka, closing(Cluster(kafka)) as cluster:
        written = fill(cluster)
        add_users(kafka)
        before = {topic: read(kafka, topic) for topic in PLAIN_TOPICS}
        assert "Kafka has locked it" in corelane("import-kafka", "--yes", kafka.data, status=1)

    for file in kafka.data.rglob("*"):
        if file.is_file():
            corelane("dump", file)
    corelane("verify", kafka.data)
    properties = tmp_path / "server.properties"
    said = corelane("import-kafka", "--yes", "--kafka-config", properties, kafka.data)
    assert "forever partitions=1 retention.ms=-1\n" in said
    assert "trimmed partitions=1 retention.ms=3600000000\n" in said
    assert "compacted partitions=1 cleanup.policy=compact" in said
    assert "1 SCRAM users are taken over" in said

    broker = Corelane(tmp_path, {"node.id": "1", "sasl.enabled.mechanisms": "SCRAM-SHA-512"})
    for_users = f"{HOST}:{free_port(other_than=broker.port)}"
    broker.settings["listeners"] = f"PLAINTEXT://{broker.address},SASL_PLAINTEXT://{for_users}"
    with broker, closing(Cluster(broker)) as cluster:
        login = {"sasl.mechanism": "SCRAM-SHA-512", "sasl.username": "ann", "sasl.password": "ann"}
        ann = AdminClient(
            {"bootstrap.servers": for_users, "security.protocol": "SASL_PLAINTEXT", **login}
        )
        assert list(ann.describe_user_scram_credentials().result()) == ["ann"]
        corpus.check_read(cluster[CONFLUENT], written)
        assert {topic: read(broker, topic) for topic in PLAIN_TOPICS} == before
        cluster.await_end_offsets("deleted", [])
        with closing(Consumer({**client_settings(broker), "group.id": "g"})) as consumer:
            committed = consumer.committed([TopicPartition("forever", 0)], SILENCE_TIMEOUT_S)
            assert committed[0].offset == 17
        for topic in PLAIN_TOPICS:
            write(broker, topic, 2)
            cluster.await_end_offsets(topic, [32])
    corelane("verify", broker.data)
    with pytest.raises(BrokerError, match="exited"):
        kafka.start()
    assert "is not in the form of topic-partition" in kafka.log.read_text()


def test_groups_and_transactions_carry_on_after_an_import(request, tmp_path):
    """The clients keep running while Corelane takes Kafka's place, at its address."""
    if request.config.getoption("broker") != Corelane.name:
        pytest.skip("runs both brokers")
    topic, partition = "shared", Partition("shared", 0)
    with ExitStack() as stack:
        kafka = stack.enter_context(Kafka(tmp_path, QUICK_COORDINATORS))
        cluster = stack.enter_context(closing(Cluster(kafka)))
        driver = cluster.shared(JAVA)

        def begin(producer, key, transactional_id=""):
            [offset] = driver.begin(producer, topic, [Record(0, key, b"")], transactional_id)
            return offset

        for each in (topic, "input", "output"):
            cluster.create(each)
        cluster[FRANZ_GO].produce("input", [Record(0, b"%d" % n, b"") for n in range(6)])
        driver.transform("copier", "input", "output", 2, commit=True)
        driver.transform("copier", "input", "output", 3, commit=False)
        committed = [begin("steady", b"committed")]
        driver.end("steady", commit=True)
        begin("steady", b"aborted")
        driver.end("steady", commit=False)
        begin("replaced", b"open, and then aborted")
        committed.append(begin("steady", b"open, and then committed"))
        groups = {kind: Group(cluster, JAVA, kind, topic) for kind in ("classic", "consumer")}
        members = [groups["classic"].join(EAGER), groups["consumer"].join(CONSUMER)]
        for group in groups.values():
            group.await_read({partition: committed[:1]})

        kafka.stop()
        corelane("import-kafka", "--yes", kafka.data)
        cluster.broker = Corelane(tmp_path, QUICK_COORDINATORS | {"node.id": "1"}, port=kafka.port)
        stack.enter_context(cluster.broker)

        driver.end("steady", commit=True)
        committed.append(begin("successor", b"new", transactional_id="replaced"))
        driver.end("successor", commit=True)
        for kind, group in groups.items():
            group.await_read({partition: committed})
            group.await_description(kind, members=1)
            assert group.read == {partition: committed}
        assert [member.revoked for member in members] == [set(), set()]
        with CommittedReader(cluster, topic) as reader:
            reader.await_count(len(committed))
            assert [record.offset for record in reader.records] == committed

        assert committed_offsets(cluster, "copier") == {Partition("input", 0): 2}
        driver.transform("copier", "input", "output", 4, commit=True)
        with CommittedReader(cluster, "output") as reader:
            reader.await_count(6)
            assert [record.key for record in reader.records] == [b"%d" % n for n in range(6)]
    corelane("verify", kafka.data)
