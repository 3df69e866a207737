"""Runs `corelane bench`, and names some loads. This module neither starts nor pins a broker."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harness.brokers import Broker, BrokerError, Corelane

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
# Corelane writes its tails within ten seconds, which is not idling.
SETTLE_S = 15

# Figures by name; one that cannot be had on this machine is absent.
Figures = dict[str, float]


class BenchmarkError(Exception):
    """A run whose figures would mean nothing."""


@contextmanager
def exit_on_failure() -> Iterator[None]:
    try:
        yield
    except (BenchmarkError, BrokerError) as error:
        sys.exit(str(error))


@dataclass(frozen=True)
class Load:
    """1 KiB records from four idempotent producers with acks=all and five requests in flight."""

    topic: str
    partitions: int
    batch_bytes: int
    batches_per_request: int

    @property
    def arguments(self) -> list[str]:
        return [
            "produce",
            f"--topic={self.topic}",
            f"--partitions={self.partitions}",
            f"--batch-bytes={self.batch_bytes}",
            f"--batches-per-request={self.batches_per_request}",
            *("--record-bytes=1KiB", "--connections=4", "--in-flight=5", "--acks=all"),
            "--idempotent",
        ]


# The more partitions a producer spreads its records over, the fewer it has for each.
LOADS = {
    "bulk": Load("bulk", partitions=1, batch_bytes=MIB, batches_per_request=1),
    "1": Load("one", partitions=1, batch_bytes=256 * KIB, batches_per_request=1),
    "16": Load("sixteen", partitions=16, batch_bytes=32 * KIB, batches_per_request=16),
    "1000": Load("thousand", partitions=1000, batch_bytes=8 * KIB, batches_per_request=100),
}
# Small batches and requests, so that the JVM sees its hot paths often for the bytes written.
WARMUP = Load("warmup", partitions=16, batch_bytes=8 * KIB, batches_per_request=4)


def options_to_reach(broker: Broker) -> list[str]:
    options = [f"--bootstrap-server={broker.address}"]
    if broker.access.trusted:
        file = broker.access.write(broker.directory / "client.properties")
        options.append(f"--command-config={file}")
    return options


def bench(broker: Broker, *arguments: str) -> Any:
    command = [str(Corelane.binary()), "bench", *arguments, "--json"]
    try:
        return _run_for_json([*command, *options_to_reach(broker)])
    except BenchmarkError as error:
        raise BenchmarkError(f"{error}\n{broker.name}'s log ends:\n{broker.log_tail()}") from None


def _run_for_json(command: list[str]) -> Any:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchmarkError(f"{' '.join(command)} failed: {result.stderr}")
    return json.loads(result.stdout)
