"""The awkward records that every client writes, and what a reader should make of them."""

import random
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from harness.clients import Client, Driver
from harness.contract import Header, Record

# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
PARTITIONS = 3

# Recent enough that retention leaves the records alone.
AN_HOUR_AGO_MS = int(time.time() - 3600) * 1000


@dataclass(frozen=True)
class Written:
    """A topic that holds the corpus once in each codec, with the offsets acknowledged."""

    topic: str
    by_codec: Mapping[str, list[Record]]

    @property
    def records(self) -> list[Record]:
        return [record for records in self.by_codec.values() for record in records]


def write(driver: Driver, topic: str) -> Written:
    """Fills an empty topic of `PARTITIONS` partitions, and checks the acknowledged offsets."""
    ends = [0] * PARTITIONS
    by_codec = {}
    for codec in CODECS:
        records = _records(driver.client, codec)
        placed = []
        for record in records:
            placed.append(replace(record, offset=ends[record.partition]))
            ends[record.partition] += 1
        acknowledged = driver.produce(topic, records, codec)
        assert acknowledged == [record.offset for record in placed], f"{driver.client}, {codec}"
        by_codec[codec] = placed
    return Written(topic, by_codec)


def check_read(driver: Driver, written: Written) -> None:
    """Reads the whole topic, and checks that each partition comes back unchanged and in order."""
    read = driver.consume(written.topic, PARTITIONS, len(written.records))
    for got, sent in zip(by_partition(read), by_partition(written.records), strict=True):
        expected = sent if driver.client.reads_empty_apart_from_null else _empty_as_null(sent)
        if expected.timestamp is None:
            assert AN_HOUR_AGO_MS < (got.timestamp or 0) <= time.time() * 1000
            expected = replace(expected, timestamp=got.timestamp)
        assert got == expected


def by_partition(records: Iterable[Record]) -> list[Record]:
    """Sorts by partition, keeping the order within each."""
    return sorted(records, key=lambda record: record.partition)


def _records(client: Client, codec: str) -> list[Record]:
    rng = random.Random(f"{client} {codec}")
    every_byte = bytes(range(256))
    headers: tuple[Header, ...] = (
        ("trace", b"first"),
        ("trace", b"second"),
        ("empty", b""),
        ("bin\u00e4r", b"\x01\x80\xff"),
    )
    if client.writes_null_header_values:
        headers += (("null", None),)
    records = [
        Record(0, b"key", f"{client} in {codec}".encode()),
        Record(0, None, b"null key"),
        Record(0, b"", b"empty key"),
        Record(0, b"empty value", b""),
        Record(0, b"", b""),
        Record(0, every_byte, every_byte[::-1]),
        Record(0, b"null value", None),
        Record(0, b"headers", b"value", headers),
        # Half of it resists compression, and half invites it: some clients give up otherwise.
        Record(1, b"large", rng.randbytes(300_000) + b"compressible" * 25_000),
    ]
    # Enough for several batches, and for offset deltas of more than one byte.
    records += [Record(2, b"%d" % n, b"compressible" * rng.randrange(1, 40)) for n in range(150)]
    if not client.sets_timestamps:
        return records
    # Out of order, so that deltas within a batch are negative as well.
    return [replace(each, timestamp=AN_HOUR_AGO_MS + rng.randrange(100_000)) for each in records]


def _empty_as_null(record: Record) -> Record:
    headers = tuple((key, value or None) for key, value in record.headers)
    return replace(record, key=record.key or None, value=record.value or None, headers=headers)
