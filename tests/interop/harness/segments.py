"""Reads a stopped broker's files with Kafka's DumpLogSegments.

The tool exits with 0 whatever it finds, and words its complaints in many ways. So its output is
matched against what it prints for sound files, and every other line counts as a complaint.
"""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import kafka

INDEX_SUFFIXES = (".index", ".timeindex")
SUFFIXES = (".log", *INDEX_SUFFIXES, ".snapshot")
# The files are named in one argument, which Linux limits to 128 KiB.
FILES_PER_RUN_MAX = 1500

BATCH = re.compile(
    r"baseOffset: (?P<base_offset>\d+) lastOffset: (?P<last_offset>\d+) count: (?P<count>\d+)"
    r" .* size: (?P<size>\d+) magic: 2 compresscodec: (?P<codec>\w+) crc: \d+ isvalid: true"
)
ENTRY = {
    ".log": re.compile(r"\| offset: \d+ \w+Time: \d+ keySize: -?\d+ valueSize: -?\d+ .*"),
    ".index": re.compile(r"offset: \d+ position: \d+"),
    ".timeindex": re.compile(r"timestamp: -?\d+ offset: \d+"),
    ".snapshot": re.compile(r"producerId: \d+ producerEpoch: \d+ .*"),
}
REMARK = re.compile(r"Log starting offset: \d+|\S+ is empty\.|\S+ passed sanity check\.")
# The tool expects each file to start at offset 0, and says so of Kafka's own later segments too.
FALSE_ALARM = re.compile(
    r"Non-consecutive offsets in .*/0*(\d+)\.log\n  -1 is followed by \1\n(?! )"
)
# What it says of Kafka's own compacted logs: offsets have gaps, and an empty batch has no record
# with its timestamp.
AFTER_COMPACTION = re.compile(
    r"Non-consecutive offsets in .*|  (?P<before>-?\d+) is followed by (?P<after>\d+)"
    r"|Found timestamp mismatch in .*|  Index timestamp: \d+, log timestamp: -1"
)


@dataclass(frozen=True)
class Batch:
    file: Path
    base_offset: int
    last_offset: int
    count: int
    size_bytes: int
    codec: str


@dataclass
class Dump:
    """What the tool printed. `entries` counts records, index entries and producers by suffix."""

    batches: list[Batch] = field(default_factory=list)
    entries: Counter[str] = field(default_factory=Counter)
    complaints: list[str] = field(default_factory=list)


def dump(data: Path, topics: Iterable[str], compacted: bool = False) -> Dump:
    """Decodes every record of these topics, and verifies and sanity-checks every index."""
    files = sorted(
        file.relative_to(data)
        for topic in topics
        for file in data.glob(f"{topic}-[0-9]*/*")
        if file.suffix in SUFFIXES
    )
    indexes = [file for file in files if file.suffix in INDEX_SUFFIXES]
    result = Dump()
    for option, chosen in [("--deep-iteration", files), ("--index-sanity-check", indexes)]:
        for start in range(0, len(chosen), FILES_PER_RUN_MAX):
            _run(data, option, chosen[start : start + FILES_PER_RUN_MAX], result)
    for log in (file for file in files if file.suffix == ".log"):
        for index in map(log.with_suffix, INDEX_SUFFIXES):
            if not (data / index).exists():
                result.complaints.append(f"{index} is missing")
    if compacted:
        result.complaints = [line for line in result.complaints if not _is_due_to_compaction(line)]
    return result


def _is_due_to_compaction(complaint: str) -> bool:
    """Offsets that go back are a fault in a compacted log too."""
    gap = AFTER_COMPACTION.fullmatch(complaint)
    return gap is not None and (gap["before"] is None or int(gap["before"]) < int(gap["after"]))


def _run(data: Path, option: str, files: Sequence[Path], result: Dump) -> None:
    command = kafka.java("org.apache.kafka.tools.DumpLogSegments")
    command += [option, "--files", ",".join(map(str, files))]
    output = subprocess.run(command, cwd=data, capture_output=True, encoding="utf-8", check=False)
    result.complaints += FALSE_ALARM.sub("", output.stderr).splitlines()
    unread = set(files)
    file = files[0]
    for line in output.stdout.splitlines():
        if line.startswith("Dumping "):
            file = Path(line.removeprefix("Dumping "))
            unread.remove(file)
        elif ENTRY[file.suffix].fullmatch(line):
            result.entries[file.suffix] += 1
        elif batch := BATCH.fullmatch(line):
            base, last, count, size = map(
                int, batch.group("base_offset", "last_offset", "count", "size")
            )
            result.batches.append(Batch(file, base, last, count, size, batch["codec"]))
        elif not REMARK.fullmatch(line):
            result.complaints.append(f"{file}: {line}")
    result.complaints += [f"{file} was not read" for file in sorted(unread)]
