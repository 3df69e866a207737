"""Committed offsets: consumers resume from them, and Kafka's own decoder reads their records."""

import json
import subprocess
from contextlib import closing

import pytest
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from harness import kafka
from harness.clients import CONSUMERS, FRANZ_GO
from harness.cluster import Cluster
from harness.contract import Json, Record

OFFSETS_PARTITIONS = 50


def commit(cluster: Cluster, group: str, topic: str, partition: int, offset: int) -> None:
    with closing(KafkaConsumer(bootstrap_servers=cluster.broker.address, group_id=group)) as client:
        client.commit({TopicPartition(topic, partition): OffsetAndMetadata(offset, "note", 0)})


def kafkas_partition(group: str) -> int:
    """From Java's hash of an ASCII string."""
    unsigned = sum(ord(each) * 31**place for place, each in enumerate(reversed(group)))
    return int(abs((unsigned + 2**31) % 2**32 - 2**31) % OFFSETS_PARTITIONS)


def decoded_records(cluster: Cluster, partition: int) -> list[tuple[Json, Json | None]]:
    log = cluster.broker.data / f"__consumer_offsets-{partition}" / f"{0:020}.log"
    command = kafka.java("org.apache.kafka.tools.DumpLogSegments")
    command += ["--offsets-decoder", "--files", str(log)]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert output.stderr == ""
    records = []
    for line in output.stdout.splitlines():
        if line.startswith("| offset"):
            key, _, value = line.partition(" key: ")[2].partition(" payload: ")
            records.append((json.loads(key), json.loads(value) if "{" in value else None))
    return records


@pytest.mark.parametrize("client", [c for c in CONSUMERS if c.assigns_with_group], ids=str)
def test_a_consumer_with_a_group_id_resumes_at_the_committed_offset(cluster, topic, client):
    cluster.create(topic)
    cluster[FRANZ_GO].produce(topic, [Record(0, b"key", b"value")] * 10)
    commit(cluster, topic, topic, 0, 6)
    read = cluster[client].consume(topic, 1, 4, group=topic)
    assert [record.offset for record in read] == [6, 7, 8, 9]


def test_kafka_decodes_the_records_of_a_group_id(cluster, topic):
    group = "decoded by Kafka"
    cluster.create(topic, 2)
    commit(cluster, group, topic, 1, 42)
    cluster[FRANZ_GO].delete(topic)
    cluster.await_end_offsets(topic, [])
    cluster.broker.stop()
    records = decoded_records(cluster, kafkas_partition(group))
    cluster.broker.start()

    key = {"type": "1", "data": {"group": group, "topic": topic, "partition": 1}}
    value, tombstone = [value for found, value in records if found == key]
    assert value is not None
    assert value["version"] == "4"
    assert value["data"].items() >= {"offset": 42, "leaderEpoch": 0, "metadata": "note"}.items()
    assert len(value["data"]["topicId"]) == len("AAAAAAAAAAAAAAAAAAAAAQ")
    assert tombstone is None
