"""Creates and deletes topics on any broker that speaks Kafka's protocol."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence

from harness.brokers import Broker, Corelane
from rows import BenchmarkError, bench, options_to_reach

# Kafka refuses a change of more than 10,000 records, and is slow to answer one near that.
PARTITIONS_PER_STEP = 2500
PATIENCE_S = 300


def create(
    broker: Broker, topic: str, partitions: int, settings: Mapping[str, str] | None = None
) -> int:
    """Also writes to the partitions, so that their files exist. Returns how many records."""
    options = [f"--config={key}={value}" for key, value in (settings or {}).items()]
    records = 0
    for made in range(0, partitions, PARTITIONS_PER_STEP):
        count = min(made + PARTITIONS_PER_STEP, partitions)
        if made:
            _command(broker, "alter", topic, f"--partitions={count}")
        records += _prime(broker, topic, count, options)
    return records


def delete(brokers: Sequence[Broker], topic: str) -> None:
    """Returns once the files are gone, so that the next row does not pay for that."""
    _command(brokers[0], "delete", topic, "--yes")
    deadline = time.monotonic() + PATIENCE_S
    while any(any(broker.data.glob(f"{topic}-[0-9]*")) for broker in brokers):
        if time.monotonic() > deadline:
            raise BenchmarkError(f"{topic} is still on the disk after {PATIENCE_S} s")
        time.sleep(0.1)
    os.sync()


def _prime(broker: Broker, topic: str, partitions: int, options: Sequence[str]) -> int:
    arguments = ["produce", f"--topic={topic}", f"--partitions={partitions}", *options]
    arguments += ["--record-bytes=100", "--batch-bytes=1", "--batches-per-request=100"]
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return int(bench(broker, *arguments, f"--records={partitions}")["records"])
        except BenchmarkError as error:
            # Kafka shows new partitions only some time after it has agreed to them.
            if "exists with" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _command(broker: Broker, *arguments: str) -> None:
    command = [str(Corelane.binary()), "topic", *arguments, *options_to_reach(broker)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchmarkError(f"{' '.join(command)} failed: {result.stderr}")
