"""The files after a clean stop are Kafka's, and hold the batches as the clients compressed them."""

import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import corpus, segments
from harness.clients import CLIENTS, FRANZ_GO, JAVA, Client
from harness.cluster import SEGMENT_BYTES_MIN, Cluster


@pytest.fixture(scope="module")
def written(cluster: Cluster) -> dict[Client, corpus.Written]:
    settings = {"segment.bytes": str(SEGMENT_BYTES_MIN), "index.interval.bytes": "256"}
    written = {}
    for client in CLIENTS:
        cluster.create(f"corpus-{client}", corpus.PARTITIONS, settings)
        written[client] = corpus.write(cluster[client], f"corpus-{client}")
    return written


@pytest.fixture(scope="module")
def stopped_data(cluster: Cluster, written: object) -> Path:
    """A copy of the data as a clean stop left it. The broker runs again afterwards."""
    cluster.broker.stop()
    copy = shutil.copytree(
        cluster.broker.data,
        cluster.broker.directory / "stopped",
        ignore=shutil.ignore_patterns("commitlog", "__cluster_metadata-0"),
    )
    cluster.broker.settings["num.shards"] = "2"
    cluster.broker.start()
    return copy


@pytest.fixture(scope="module")
def dump(stopped_data: Path, written: dict[Client, corpus.Written]) -> segments.Dump:
    return segments.dump(stopped_data, [each.topic for each in written.values()])


def test_kafka_reads_every_file_without_complaint(dump, written):
    assert dump.complaints == []
    assert dump.entries[".log"] == sum(len(each.records) for each in written.values())
    assert all(dump.entries[suffix] > 0 for suffix in segments.SUFFIXES), dump.entries


def test_segments_roll_and_are_named_by_their_first_offset(dump, written):
    first_offsets = {batch.file: batch.base_offset for batch in reversed(dump.batches)}
    assert len(first_offsets) > len(written) * corpus.PARTITIONS
    assert all(file.stem == f"{offset:020}" for file, offset in first_offsets.items())


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_batches_are_stored_in_the_codec_they_were_sent_in(dump, written, client):
    stored = {(batch.file.parent.name, batch.base_offset): batch.codec for batch in dump.batches}
    topic = written[client].topic
    for codec, records in written[client].by_codec.items():
        places = [(f"{topic}-{record.partition}", record.offset) for record in records]
        found = {stored[place] for place in places if place in stored}
        # Some clients send a batch as it is when compression would make it larger.
        assert found in ({codec}, {codec, "none"})


@pytest.mark.usefixtures("stopped_data")
@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_records_are_read_unchanged_after_a_restart(cluster, written, client):
    corpus.check_read(cluster[FRANZ_GO], written[client])


def flip_bit_at(position: int) -> Callable[[bytes], bytes]:
    return lambda data: data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage", "complaint"),
    [
        pytest.param(".index", flip_bit_at(3), "Mismatches in", id="wrong offset"),
        pytest.param(".index", lambda data: data + b"\0", "is corrupt", id="partial entry"),
        pytest.param(".timeindex", flip_bit_at(7), "timestamp mismatch", id="wrong time"),
        pytest.param(".log", flip_bit_at(17), "isvalid: false", id="wrong checksum"),
        pytest.param(".log", lambda data: data + bytes(8), "invalid bytes", id="padding"),
    ],
)
def test_the_check_catches_a_planted_fault(stopped_data, tmp_path, suffix, damage, complaint):
    folder = shutil.copytree(stopped_data / f"corpus-{JAVA}-2", tmp_path / "planted-0")
    file = folder / f"{0:020}{suffix}"
    file.write_bytes(damage(file.read_bytes()))
    assert complaint in "\n".join(segments.dump(tmp_path, ["planted"]).complaints)
