"""Every client reads what compaction, retention and DeleteRecords leave of a log."""

import functools
import itertools
from dataclasses import replace

import pytest

from harness import segments
from harness.clients import CONSUMERS, FRANZ_GO, JAVA
from harness.cluster import Cluster, wait_for
from harness.contract import EARLIEST, Record
from harness.corpus import AN_HOUR_AGO_MS

each_consumer = pytest.mark.parametrize("client", CONSUMERS, ids=str)

BROKER_SETTINGS = {
    "log.cleaner.backoff.ms": "50",
    "log.retention.check.interval.ms": "50",
    # Kafka waits for the first before it cleans anything, and Corelane for the second.
    "log.initial.task.delay.ms": "0",
    "log.flush.offset.checkpoint.interval.ms": "100",
}
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
SEGMENT_BYTES = 4096
SMALL_SEGMENTS = {"internal.segment.bytes": str(SEGMENT_BYTES), "index.interval.bytes": "128"}
# Java's producer is idempotent with the first, and not with the second.
ACKS_ALL, ACKS_LEADER = -1, 1

# A topic's name, and the records that it still has.
Remains = tuple[str, list[Record]]


def record(key: str, value: str | None) -> Record:
    return Record(0, key.encode(), None if value is None else f"{value} ".encode() * 10)


def filling_a_segment(key: str) -> Record:
    """Uncompressed, it seals the segment before it, and shares its own with nothing."""
    return Record(0, key.encode(), b"x" * (SEGMENT_BYTES - 100))


def write(
    cluster: Cluster, topic: str, records: list[Record], codec: str = "none", acks: int = ACKS_ALL
) -> list[Record]:
    """Returns the records with their offsets. Each call has a new producer."""
    offsets = cluster[JAVA].produce(topic, records, codec, acks)
    return [replace(each, offset=offset) for each, offset in zip(records, offsets, strict=True)]


def contents(records) -> list[tuple[int, bytes, bytes]]:
    return [(each.offset, each.key, each.value) for each in records]


@pytest.fixture(scope="module", params=["idempotent", "plain"])
def compacted(cluster: Cluster, request: pytest.FixtureRequest) -> Remains:
    """A topic in which compaction has left nothing but the last value of each key."""
    topic = request.param
    send = functools.partial(
        write, cluster, topic, acks=ACKS_LEADER if topic == "plain" else ACKS_ALL
    )
    settings = {
        "cleanup.policy": "compact",
        "min.cleanable.dirty.ratio": "0",
        "delete.retention.ms": "100",
    }
    cluster.create(topic, settings=settings | SMALL_SEGMENTS)
    written = []
    for codec in CODECS:
        batches = [
            # Loses all, and stays as an empty batch if it is an idempotent producer's last.
            [record(f"busy-{n}", codec) for n in range(4)],
            # Loses its first, its last and every other record.
            [record(f"{codec}-{n}" if n % 2 else f"busy-{n}", codec) for n in range(9)],
            # Loses the last half, and nothing else.
            [record(f"{codec}-head-{n}" if n < 3 else f"busy-{n}", codec) for n in range(6)],
            # Both lose all, the second only once its tombstones have expired.
            [record(f"{codec}-gone-{n}", codec) for n in range(3)],
            [record(f"{codec}-gone-{n}", None) for n in range(3)],
        ]
        for batch in batches:
            # kafka-go stalls, also with Kafka, when a fetch ends in a compressed batch that has
            # lost its last records.
            written += send(batch, "none" if topic == "plain" else codec)
        written += send([filling_a_segment("large")])
    written += send([record(f"busy-{n}", "last") for n in range(9)])
    written += send([filling_a_segment("end")])

    last = {each.key: each for each in written}
    kept = [each for each in written if last[each.key] is each and each.value is not None]
    wait_for(lambda: contents(cluster[FRANZ_GO].consume(topic, 1, len(kept))), contents(kept))
    return topic, kept


@pytest.fixture(scope="module", params=["retention", "delete-records"])
def shortened(cluster: Cluster, request: pytest.FixtureRequest) -> Remains:
    """A topic whose start has moved, and the records that it still has."""
    topic = request.param
    half_an_hour_ms = 1_800_000
    cluster.create(topic, settings={"retention.ms": str(half_an_hour_ms)} | SMALL_SEGMENTS)
    first_time = AN_HOUR_AGO_MS if topic == "retention" else None
    for n in range(3):
        write(cluster, topic, [replace(filling_a_segment(f"old-{n}"), timestamp=first_time)])
    kept = []
    for codec in reversed(CODECS):
        kept += write(cluster, topic, [record(f"new-{n}", codec) for n in range(10)], codec)
    if topic == "delete-records":
        # The new start lies within a compressed batch, which the broker sends whole.
        kept = kept[4:]
        assert cluster[JAVA].delete_records(topic, 0, kept[0].offset) == kept[0].offset
    wait_for(lambda: cluster[FRANZ_GO].offset(topic, 0, EARLIEST), kept[0].offset)
    return topic, kept


@each_consumer
def test_a_compacted_topic_gives_the_last_value_of_every_key(cluster, compacted, client):
    topic, kept = compacted
    if topic == "idempotent" and not client.reads_runs_of_empty_batches:
        pytest.skip("it panics on empty batches, also on Kafka's")
    assert contents(cluster[client].consume(topic, 1, len(kept))) == contents(kept)


@each_consumer
def test_a_topic_is_read_from_its_new_start(cluster, shortened, client):
    topic, kept = shortened
    assert cluster[client].offset(topic, 0, EARLIEST) == kept[0].offset
    assert contents(cluster[client].consume(topic, 1, len(kept))) == contents(kept)


def test_kafka_reads_the_compacted_files_which_have_every_kind_of_gap(cluster, compacted):
    topic, kept = compacted
    cluster.broker.stop()
    dump = segments.dump(cluster.broker.data, [topic], compacted=True)
    cluster.broker.start()
    assert dump.complaints == []
    assert dump.entries[".log"] == len(kept)
    assert contents(cluster[FRANZ_GO].consume(topic, 1, len(kept))) == contents(kept)

    offsets = {each.offset for each in kept}
    cut_short = [each for each in dump.batches if each.count and each.last_offset not in offsets]
    assert {batch.codec for batch in cut_short} == ({"none"} if topic == "plain" else set(CODECS))
    pairs = itertools.pairwise(dump.batches)
    assert any(one.count == other.count == 0 for one, other in pairs) == (topic == "idempotent")
