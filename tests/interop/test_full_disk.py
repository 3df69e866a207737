"""A really small file system: produce is refused, all else works, and writing resumes by itself."""

import os
import subprocess
import time

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from harness.brokers import Corelane

VALUE = b"x" * 20_000

pytestmark = pytest.mark.one_node(reason="it starts a single node on a small file system")


@pytest.fixture
def broker(request, tmp_path):
    if request.config.getoption("broker") != Corelane.name:
        pytest.skip("Kafka stops on a full disk")
    image, mounted = tmp_path / "image", tmp_path / "mounted"
    mounted.mkdir()
    image.touch()
    os.truncate(image, 96 << 20)
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-m0", "-b4096", image], check=True)
    if subprocess.run(["mount", "-o", "loop", image, mounted], check=False).returncode:
        pytest.skip("mounting a loop device needs root")
    try:
        settings = {"num.shards": "1", "log.retention.check.interval.ms": "200"}
        settings["log.cleaner.backoff.ms"] = "200"
        with Corelane(tmp_path, {**settings, "log.dirs": str(mounted / "data")}) as running:
            yield running
    finally:
        subprocess.run(["umount", "--lazy", mounted], check=True)
        image.unlink()


def create(admin, topic):
    config = {"segment.bytes": str(1 << 20)}
    admin.create_topics([NewTopic(topic, 1, config=config)])[topic].result(30)


def produce(broker, topic, count):
    """Returns how many records were acknowledged before the first refusal, and that refusal."""
    producer = Producer({"bootstrap.servers": broker.address, "retries": 0, "linger.ms": 0})
    outcomes = []
    while len(outcomes) < count and (not outcomes or outcomes[-1] is None):
        producer.produce(topic, VALUE, "k", on_delivery=lambda error, _: outcomes.append(error))
        assert producer.flush(60) == 0
    return sum(error is None for error in outcomes), outcomes[-1] and outcomes[-1].code()


def count_records(broker, topic):
    settings = {"bootstrap.servers": broker.address, "group.id": "g", "enable.auto.commit": False}
    consumer = Consumer({**settings, "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    count = 0
    while not (message := consumer.poll(60)).error():
        assert message.value() == VALUE
        count += 1
    consumer.close()
    assert message.error().code() == KafkaError._PARTITION_EOF
    return count


def await_writable(broker, topic):
    deadline = time.monotonic() + 60
    while produce(broker, topic, 1) != (1, None):
        assert time.monotonic() < deadline, broker.log_tail()
        time.sleep(0.1)


def test_our_own_records_fill_the_disk(broker):
    admin = AdminClient({"bootstrap.servers": broker.address})
    create(admin, "t")
    stored, refusal = produce(broker, "t", 10_000)
    assert refusal == KafkaError.KAFKA_STORAGE_ERROR
    assert stored * len(VALUE) > 48 << 20

    for end in (broker.kill, broker.stop):
        assert count_records(broker, "t") == stored
        end()
        broker.start()
    doomed = TopicPartition("t", 0, stored // 2)
    admin.delete_records([doomed])[doomed].result(60)
    await_writable(broker, "t")
    assert count_records(broker, "t") == stored - stored // 2 + 1

    assert produce(broker, "t", 10_000)[1] == KafkaError.KAFKA_STORAGE_ERROR
    create(admin, "next")
    admin.create_topics([NewTopic("many", 1000)])["many"].result(30)
    admin.delete_topics(["t"])["t"].result(60)
    await_writable(broker, "next")


def test_compaction_frees_a_full_disk(broker):
    admin = AdminClient({"bootstrap.servers": broker.address})
    create(admin, "t")
    assert produce(broker, "t", 10_000)[1] == KafkaError.KAFKA_STORAGE_ERROR
    alter = ["topic", "alter", "t", "--config=cleanup.policy=compact"]
    subprocess.run([broker.binary(), *alter, f"--bootstrap-server={broker.address}"], check=True)
    await_writable(broker, "t")


def test_another_program_fills_the_disk(broker):
    admin = AdminClient({"bootstrap.servers": broker.address})
    create(admin, "t")
    assert produce(broker, "t", 20) == (20, None)
    filler = broker.directory / "mounted" / "filler"
    space = os.statvfs(filler.parent)
    with filler.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize - (64 << 10))
    deadline = time.monotonic() + 60
    while "refusing records" not in broker.log_tail():
        assert time.monotonic() < deadline, broker.log_tail()
        time.sleep(0.05)

    assert produce(broker, "t", 1) == (0, KafkaError.KAFKA_STORAGE_ERROR)
    broker.kill()
    broker.start()
    assert count_records(broker, "t") == 20
    filler.unlink()
    await_writable(broker, "t")
    assert count_records(broker, "t") == 21
