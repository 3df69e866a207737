"""A directory that Kafka wrote is taken over, read back unchanged and appended to."""

import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from harness import corpus
from harness.brokers import Broker, BrokerError, Corelane, Kafka
from harness.clients import CONFLUENT, SILENCE_TIMEOUT_S
from harness.cluster import Cluster

PLAIN_TOPICS = ("compacted", "forever", "trimmed")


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

    with Corelane(tmp_path, {"node.id": "1"}) as broker, closing(Cluster(broker)) as cluster:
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
