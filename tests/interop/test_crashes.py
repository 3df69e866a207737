"""`kill -9` under idempotent producers loses nothing and doubles nothing."""

import itertools
import os
import random
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pytest

from harness import segments
from harness.brokers import Broker, Corelane
from harness.clients import CONFLUENT, FRANZ_GO, JAVA, Driver
from harness.cluster import SEGMENT_BYTES_MIN, Cluster
from harness.contract import Record
from harness.seeds import SEED

TOPIC = "crashes"
SHARD_COUNTS = (16, 1, 7, 2, 12, 4, 15, 5, 8, 3, 14, 6, 11, 9, 13, 10)
# With this much pending, a partition bypasses the commit log.
BULK_BYTES_MIN = 512 * 1024


@dataclass(frozen=True)
class Load:
    """What each producer of a kind sends in a round."""

    partitions: int
    records: int
    value_bytes_max: int
    batch_bytes: int


SMALL = Load(partitions=40, records=1500, value_bytes_max=400, batch_bytes=1024)
# Into partitions that get small batches too, so that one log is written both ways.
BULK = Load(partitions=2, records=150, value_bytes_max=64_000, batch_bytes=900_000)


@dataclass(frozen=True, order=True)
class Stored:
    partition: int
    offset: int
    key: bytes
    value_checksum: int

    @staticmethod
    def of(record: Record, offset: int) -> "Stored":
        return Stored(record.partition, offset, record.key, zlib.crc32(record.value))


class Producer:
    """One idempotent producer, which outlives every crash, and all that it was promised."""

    def __init__(self, driver: Driver, load: Load) -> None:
        self.driver = driver
        self.load = load
        self.acknowledged: list[Stored] = []

    def start_round(self, rng: random.Random) -> Iterator[None]:
        """Starts sending. Each step of the result waits for one more acknowledgement."""
        load, sent = self.load, len(self.acknowledged)
        records = [
            Record(
                partition=rng.randrange(load.partitions),
                key=f"{self.driver.client} {load.batch_bytes} {sent + index}".encode(),
                value=rng.randbytes(rng.randrange(load.value_bytes_max)),
            )
            for index in range(load.records)
        ]
        offsets = self.driver.produce_idempotently(TOPIC, records, load.batch_bytes)
        return self._collect(records, offsets)

    def _collect(self, records: list[Record], acks: Iterator[tuple[int, int]]) -> Iterator[None]:
        offsets = {}
        for index, offset in acks:
            offsets[index] = offset
            yield
        self.acknowledged += [Stored.of(each, offsets[n]) for n, each in enumerate(records)]


def round_count(broker: Broker) -> int:
    # Kafka takes many seconds to come back, and runs here only to prove the test.
    default = 12 if isinstance(broker, Corelane) else 2
    return int(os.environ.get("CORELANE_CRASH_ROUNDS", default))


def crash_once(broker: Broker, producers: list[Producer], rng: random.Random, shards: int) -> bool:
    """Returns whether any producer was still waiting for an answer when the broker died."""
    rng.shuffle(producers)
    with broker.paused():
        rounds = [producer.start_round(rng) for producer in producers]
    for _ in range(rng.randrange(1, producers[-1].load.records // 2)):
        next(rounds[-1])
    broker.kill()
    interrupted = any(producer.driver.busy for producer in producers)
    broker.settings["num.shards"] = str(shards)
    broker.start()
    for _ in itertools.chain(*rounds):
        pass
    return interrupted


@pytest.fixture(scope="module")
def producers(cluster: Cluster) -> list[Producer]:
    """The producers, once they have been through all the crashes."""
    print(f"replay the load, though not its timing, with CORELANE_SEED={SEED}")
    rng, broker = random.Random(SEED), cluster.broker
    cluster.create(TOPIC, SMALL.partitions, {"segment.bytes": str(2 * SEGMENT_BYTES_MIN)})
    with ExitStack() as drivers:
        producers = [
            Producer(drivers.enter_context(closing(Driver(client, broker.address))), load)
            for client in (JAVA, CONFLUENT, FRANZ_GO)
            for load in (SMALL, BULK)
        ]
        shard_counts = itertools.islice(itertools.cycle(SHARD_COUNTS), round_count(broker))
        interrupted = [crash_once(broker, producers, rng, shards) for shards in shard_counts]
    assert any(interrupted), "no crash came while records were in flight"
    return producers


def test_each_producers_records_were_acknowledged_in_the_order_sent(producers):
    for producer in producers:
        by_partition = sorted(producer.acknowledged, key=lambda stored: stored.partition)
        assert by_partition == sorted(producer.acknowledged)


def test_every_acknowledged_record_is_there_once_at_its_offset(cluster, producers):
    acknowledged = sorted(stored for producer in producers for stored in producer.acknowledged)
    counts = [0] * SMALL.partitions
    for stored in acknowledged:
        # Everything sent was acknowledged, so a gap is a record stored twice.
        assert stored.offset == counts[stored.partition]
        counts[stored.partition] += 1
    cluster.await_end_offsets(TOPIC, counts)

    read = cluster[JAVA].consume(TOPIC, SMALL.partitions, len(acknowledged))
    found = [Stored.of(record, record.offset) for record in read]
    assert sorted(found, key=lambda stored: stored.partition) == acknowledged


def test_kafka_reads_the_recovered_files_without_complaint(cluster, producers):
    cluster.broker.stop()
    dump = segments.dump(cluster.broker.data, [TOPIC])
    assert dump.complaints == []
    assert dump.entries[".log"] == sum(len(producer.acknowledged) for producer in producers)
    assert all(dump.entries[suffix] > 0 for suffix in segments.SUFFIXES), dump.entries
    assert len({batch.file for batch in dump.batches}) > SMALL.partitions, "no segment rolled"
    assert max(batch.size_bytes for batch in dump.batches) > BULK_BYTES_MIN, "no batch was bulk"
