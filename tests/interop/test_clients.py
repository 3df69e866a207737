"""What each client can do against a running broker."""

import functools
import time
from collections.abc import Callable
from dataclasses import replace

import pytest

from harness import corpus
from harness.clients import CLIENTS, CONFLUENT, CONSUMERS, FRANZ_GO
from harness.cluster import DEFAULT_PARTITIONS, Cluster
from harness.contract import EARLIEST, LATEST, NO_OFFSET, ClientError, ErrorCode, Record
from harness.corpus import AN_HOUR_AGO_MS

each_client = pytest.mark.parametrize("client", CLIENTS, ids=str)
each_consumer = pytest.mark.parametrize("client", CONSUMERS, ids=str)
each_admin = pytest.mark.parametrize("client", [c for c in CLIENTS if c.administers], ids=str)

# Far longer than a prompt answer takes, and far shorter than the timeouts that a client would
# otherwise be waiting out.
PROMPT_S = 8
LONG_POLL_MS = 20_000


def numbered(count: int, partitions: int = 1) -> list[Record]:
    return [
        Record(n % partitions, b"%d" % n, b"value", (), AN_HOUR_AGO_MS + n, n // partitions)
        for n in range(count)
    ]


def error_code(action: Callable[[], object]) -> int | None:
    with pytest.raises(ClientError) as raised:
        action()
    print(raised.value)
    return raised.value.code


@pytest.fixture(scope="module", params=CLIENTS, ids=str)
def written(cluster: Cluster, request: pytest.FixtureRequest) -> corpus.Written:
    writer = request.param
    cluster.create(f"corpus-{writer}", corpus.PARTITIONS)
    return corpus.write(cluster[writer], f"corpus-{writer}")


@each_consumer
def test_records_in_every_codec_are_read_unchanged(cluster, written, client):
    corpus.check_read(cluster[client], written)


@each_client
@pytest.mark.parametrize("acks", [0, 1, -1], ids=["none", "leader", "all"])
def test_records_arrive_with_any_acks(cluster, topic, client, acks):
    records = numbered(20)
    cluster.create(topic)
    offsets = cluster[client].produce(topic, records, acks=acks)
    assert acks == 0 or offsets == list(range(20))
    read = cluster[FRANZ_GO].consume(topic, 1, 20)
    assert [(got.offset, got.key) for got in read] == [(sent.offset, sent.key) for sent in records]


@each_client
def test_an_oversized_record_is_refused_and_not_stored(cluster, topic, client):
    # Well below every client's own limit, so that it is the broker that refuses.
    cluster.create(topic, settings={"max.message.bytes": "10000"})
    oversized = [Record(0, b"key", b"x" * 50_000)]
    code = error_code(lambda: cluster[client].produce(topic, oversized))
    assert code == ErrorCode.MESSAGE_TOO_LARGE
    assert cluster[client].produce(topic, numbered(1)) == [0]


@each_client
def test_producing_creates_a_missing_topic(cluster, topic, client):
    assert cluster[client].produce(topic, numbered(1)) == [0]
    cluster.await_end_offsets(topic, [1] + [0] * (DEFAULT_PARTITIONS - 1))


@pytest.mark.parametrize("client", [c for c in CONSUMERS if c.assigns_with_group], ids=str)
def test_a_consumer_with_a_group_id_reads_all_and_closes_promptly(cluster, topic, client):
    records = numbered(30, partitions=3)
    cluster.create(topic, 3)
    cluster[FRANZ_GO].produce(topic, records)
    consumer = cluster[client].consume(topic, 3, len(records), group=topic)
    read = [next(consumer) for _ in records]
    closing_since = time.monotonic()
    assert list(consumer) == []
    assert time.monotonic() - closing_since < PROMPT_S
    assert corpus.by_partition(read) == corpus.by_partition(records)


@each_consumer
def test_a_produce_wakes_a_long_poll(cluster, topic, client):
    cluster.create(topic)
    producer = cluster[CONFLUENT if client is FRANZ_GO else FRANZ_GO]
    producer.produce(topic, numbered(1))
    driver = cluster[client]
    consumer = driver.consume(topic, 1, 2, wait_ms=LONG_POLL_MS)
    assert next(consumer).offset == 0
    # No client says when its next fetch is parked. Too short a pause only weakens the test.
    time.sleep(0.3)
    waiting_since = time.monotonic()
    producer.produce(topic, numbered(1))
    assert next(consumer).offset == 1
    assert time.monotonic() - waiting_since < PROMPT_S
    # Some clients would wait out one more long poll before they close.
    driver.close()


@each_consumer
def test_offsets_are_found_by_position_and_by_time(cluster, topic, client):
    cluster.create(topic, 2)
    for codec, times in [("none", [10, 20, 30]), ("zstd", [40, 70, 50]), ("none", [60, 80])]:
        records = [Record(0, None, b"x" * 5000, (), AN_HOUR_AGO_MS + each) for each in times]
        cluster[FRANZ_GO].produce(topic, records, codec)
    offset = functools.partial(cluster[client].offset, topic)

    assert [offset(0, EARLIEST), offset(0, LATEST)] == [0, 8]
    assert [offset(1, EARLIEST), offset(1, LATEST)] == [0, 0]
    assert offset(1, AN_HOUR_AGO_MS) == NO_OFFSET
    # The answer is the first record at or after the time, not the nearest in time.
    expected = {0: 0, 20: 1, 21: 2, 31: 3, 50: 4, 71: 7, 81: NO_OFFSET}
    assert {each: offset(0, AN_HOUR_AGO_MS + each) for each in expected} == expected


@pytest.mark.parametrize("client", [c for c in CONSUMERS if c.reads_log_append_time], ids=str)
def test_log_append_time_replaces_the_producers_timestamps(cluster, topic, client):
    cluster.create(topic, settings={"message.timestamp.type": "LogAppendTime"})
    records = [replace(record, value=b"compressible" * 20) for record in numbered(3)]
    before_ms = int(time.time() * 1000)
    for codec in ("none", "gzip"):
        cluster[client].produce(topic, records, codec)
    after_ms = time.time() * 1000
    read = list(cluster[client].consume(topic, 1, 6))
    assert [record.key for record in read] == [record.key for record in records] * 2
    assert all(before_ms <= record.timestamp <= after_ms for record in read), read
    assert cluster[client].offset(topic, 0, before_ms) == 0


@each_admin
def test_a_topic_is_created_deleted_and_created_anew(cluster, topic, client):
    admin = cluster[client]
    large = [Record(0, b"key", b"x" * 50_000)]
    settings = {"max.message.bytes": "10000", "retention.ms": "-1", "cleanup.policy": "delete"}

    admin.create(topic, 3, 1, settings)
    cluster.await_end_offsets(topic, [0, 0, 0])
    assert admin.produce(topic, numbered(3, partitions=3)) == [0, 0, 0]
    assert error_code(lambda: admin.produce(topic, large)) == ErrorCode.MESSAGE_TOO_LARGE
    assert error_code(lambda: admin.create(topic, 3, 1, {})) == ErrorCode.TOPIC_ALREADY_EXISTS

    admin.delete(topic)
    cluster.await_end_offsets(topic, [])
    assert error_code(lambda: admin.delete(topic)) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION

    # The new topic has the broker's defaults, and neither the old records nor the old settings.
    admin.create(topic, -1, -1, {})
    cluster.await_end_offsets(topic, [0] * DEFAULT_PARTITIONS)
    assert admin.produce(topic, large) == [0]


@each_admin
def test_a_topic_with_a_bad_setting_is_refused(cluster, topic, client):
    code = error_code(lambda: cluster[client].create(topic, 1, 1, {"retention.ms": "soon"}))
    assert code == ErrorCode.INVALID_CONFIG
    cluster.await_end_offsets(topic, [])
