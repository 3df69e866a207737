"""The topics, and the process with the producers and consumers. It does not judge the history."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faults import history
from faults.checker import Allowances
from harness import installs
from harness.brokers import BrokerError
from harness.cluster import QUICK_COORDINATORS
from harness.nodes import Nodes
from harness.security import OPEN, Access

BROKER_SETTINGS = QUICK_COORDINATORS | {
    "group.consumer.session.timeout.ms": "6000",
    "group.consumer.min.session.timeout.ms": "6000",
    "group.consumer.assignment.interval.ms": "0",
    "offsets.topic.num.partitions": "3",
    "offsets.topic.segment.bytes": "1048576",
    "transaction.state.log.num.partitions": "3",
    "transaction.state.log.segment.bytes": "1048576",
    "leader.imbalance.check.interval.seconds": "5",
    "log.cleaner.backoff.ms": "1000",
    "log.retention.check.interval.ms": "1000",
    "metadata.log.max.record.bytes.between.snapshots": "20000",
    "commitlog.bytes": "8388608",
    "commitlog.file.bytes": "2097152",
    "memory.bytes": "134217728",
}
# Partitions and settings. Segments are small, so that they roll and are cleaned in a short run.
TOPICS = {
    "kept": (4, {"internal.segment.bytes": "1000000"}),
    "compacted": (
        2,
        {
            "internal.segment.bytes": "700000",
            "segment.ms": "3000",
            "cleanup.policy": "compact",
            "min.cleanable.dirty.ratio": "0.01",
            "delete.retention.ms": "60000",
        },
    ),
    "expiring": (
        1,
        {"internal.segment.bytes": "700000", "segment.ms": "3000", "retention.bytes": "100000"},
    ),
}
ALLOWANCES = Allowances(compacted={"compacted"}, expiring={"expiring"}, repeating={"plain"})


class Workload:
    def __init__(self, nodes: Nodes, process: subprocess.Popen[bytes], file: Path) -> None:
        self._nodes = nodes
        self._process = process
        self._file = file

    def await_progress(self) -> None:
        """Waits for new work by each producer and each group, on every partition."""
        partitions = [
            (name, index) for name, (count, _) in TOPICS.items() for index in range(count)
        ]
        workers = ("idempotent-0", "idempotent-1", "classic", "consumer")
        awaited: set[object] = {(worker, *each) for worker in workers for each in partitions}
        awaited |= {"transactional-0", "transactional-1"}
        with self._file.open("rb") as lines:
            lines.seek(0, 2)

            def has_progressed() -> bool:
                if self._process.poll() is not None:
                    raise BrokerError(f"the workload has exited: see {self._file.parent}")
                # A line that is being written comes in two parts, which both are passed over.
                for line in lines.readlines():
                    if line.startswith(b"{") and line.endswith(b"\n"):
                        awaited.discard(_achievement(line))
                return not awaited

            try:
                self._nodes.wait_until("every client has made progress", has_progressed)
            except BrokerError as error:
                error.add_note(f"no progress by {sorted(map(str, awaited))}")
                raise

    def finish(self) -> history.History:
        """Lets the writers end, and the groups and the final read reach the end of every log."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._nodes.wait_until("the workload has ended", lambda: self._process.poll() is not None)
        if self._process.returncode != 0:
            raise BrokerError(f"the workload has failed: see {self._file.parent}")
        with self._file.open() as lines:
            return history.parse(lines)


@contextmanager
def running(
    nodes: Nodes, directory: Path, *options: str, access: Access = OPEN
) -> Iterator[Workload]:
    """Creates the topics on the nodes that run, and writes `history` and `clients.log`."""
    for topic, (partitions, settings) in TOPICS.items():
        nodes.create(topic, partitions, len(nodes.started), settings)
    command = [str(installs.cluster()), f"-bootstrap={nodes.bootstrap()}", *options]
    command += [f"-topics={','.join(TOPICS)}", "workload"]
    file, environment = directory / "history", os.environ | access.environment
    with (
        file.open("wb") as output,
        (directory / "clients.log").open("wb") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=log, env=environment
        ) as process,
    ):
        try:
            yield Workload(nodes, process, file)
        finally:
            process.kill()


def _achievement(line: bytes) -> object:
    event = json.loads(line)
    if event.get("outcome") == "committed":
        return event["producer"]
    if event["event"] == "read" or (event["event"] == "written" and not event["error"]):
        return event.get("group", event["producer"]), event["topic"], event["partition"]
    return None
