"""The loads, and what is measured while one runs. This module neither starts nor pins a broker."""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from counters import Counters
from harness.brokers import Broker, Corelane

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# Figures by name; one that cannot be had on this machine is absent.
Figures = dict[str, float]


class BenchmarkError(Exception):
    """A run whose figures would mean nothing."""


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
ROWS = (*LOADS, "idle")
SETTLE_S = 15
# Small batches and requests, so that the JVM sees its hot paths often for the bytes written.
WARMUP = Load("warmup", partitions=16, batch_bytes=8 * KIB, batches_per_request=4)


@dataclass(frozen=True)
class Plan:
    rows: Sequence[str]
    size_bytes: int
    warmup_s: float
    idle_s: float
    fio_write_bytes: int
    broker_core: int

    @property
    def disk_bytes(self) -> int:
        """The most that a turn stores: its loads and its warm-up."""
        return (sum(row in LOADS for row in self.rows) + 1) * self.size_bytes


def run(broker: Broker, plan: Plan) -> Iterator[tuple[str, Figures]]:
    """Warms a new broker up, and then yields the name and the figures of each measurement."""
    bench(broker, *WARMUP.arguments, f"--duration={plan.warmup_s}", f"--bytes={plan.size_bytes}")
    bench(broker, "consume", f"--topic={WARMUP.topic}", "--partition-fetch-bytes=64KiB")
    for row in plan.rows:
        if row == "idle":
            yield "idle, 1000 partitions", _idle(broker, plan.idle_s)
        elif row == "bulk":
            yield "produce, bulk", _bulk(broker, plan)
        else:
            yield from _produce_and_consume(broker, LOADS[row], plan.size_bytes)


def _produce_and_consume(
    broker: Broker, load: Load, size_bytes: int
) -> Iterator[tuple[str, Figures]]:
    name = f"{load.partitions} partition{'s' if load.partitions > 1 else ''}"
    primed = _prime(broker, load)
    produced = _measure(broker, *load.arguments, f"--bytes={size_bytes}")
    yield f"produce, {name}", produced
    connections = min(load.partitions, 2)
    consumed = _measure(broker, "consume", f"--topic={load.topic}", f"--connections={connections}")
    if consumed["records"] != (written := primed + produced["records"]):
        raise BenchmarkError(f"{name}: wrote {written} records and read {consumed['records']}")
    yield f"consume, {name}", consumed


def _bulk(broker: Broker, plan: Plan) -> Figures:
    _prime(broker, LOADS["bulk"])
    # The disk's speed drifts, so each run is compared with the fio run just before it.
    fio = _fio_mib_per_second(broker.directory / "fio", plan)
    figures = _measure(broker, *LOADS["bulk"].arguments, f"--bytes={plan.size_bytes}")
    share = 100 * figures["mib_per_second"] / fio
    return {**figures, "fio_mib_per_second": fio, "percent_of_fio": share}


def _idle(broker: Broker, seconds: float) -> Figures:
    _prime(broker, LOADS["1000"])
    os.sync()
    # What the last load left to do is not idling: Corelane writes its tails within ten seconds.
    time.sleep(SETTLE_S)
    before = Counters.read(broker.pid, broker.directory)
    time.sleep(seconds)
    used = Counters.read(broker.pid, broker.directory).since(before)
    return {"idle_cpu_percent": 100 * used.process_cpu_s / used.wall_s}


def _prime(broker: Broker, load: Load) -> int:
    """Creates the topic and writes to every partition; returns how many records that took."""
    size_bytes = 8 * load.partitions * load.batch_bytes
    return int(bench(broker, *load.arguments, f"--bytes={size_bytes}")["records"])


def _measure(broker: Broker, *arguments: str) -> Figures:
    os.sync()
    before = Counters.read(broker.pid, broker.directory)
    report = bench(broker, *arguments)
    used = Counters.read(broker.pid, broker.directory).since(before)
    figures = {
        "records": report["records"],
        "seconds": report["seconds"],
        "records_per_second": report["records_per_second"],
        "mib_per_second": report["mib_per_second"],
        "p50_ms": report["latency_ms"]["p50"],
        "p99_ms": report["latency_ms"]["p99"],
        "broker_cpu_us_per_record": 1e6 * used.process_cpu_s / report["records"],
        "machine_cpu_us_per_record": 1e6 * used.machine_cpu_s / report["records"],
        "broker_cpu_percent": 100 * used.process_cpu_s / used.wall_s,
        "machine_cpu_percent": 100 * used.machine_cpu_s / used.wall_s,
        "generator_cpu_percent": 100 * report["generator_cpu_cores"],
    }
    if used.device_written_bytes is not None and used.device_read_bytes is not None:
        figures["device_written_gib"] = used.device_written_bytes / GIB
        figures["device_read_gib"] = used.device_read_bytes / GIB
    return figures


def bench(broker: Broker, *arguments: str) -> Any:
    command = [str(Corelane.binary()), "bench", *arguments, "--json"]
    try:
        return _run_for_json([*command, f"--bootstrap-server={broker.address}"])
    except BenchmarkError as error:
        raise BenchmarkError(f"{error}\n{broker.name}'s log ends:\n{broker.log_tail()}") from None


def _fio_mib_per_second(file: Path, plan: Plan) -> float:
    """Writes a new, growing file directly, with an fdatasync after each write."""
    os.sync()
    report = _run_for_json(
        [
            *("fio", "--name=bulk", "--output-format=json", f"--filename={file}"),
            *("--rw=write", f"--bs={plan.fio_write_bytes}", f"--size={plan.size_bytes}"),
            *("--ioengine=psync", "--direct=1", "--fdatasync=1"),
            *("--fallocate=none", "--create_on_open=1", f"--cpus_allowed={plan.broker_core}"),
        ]
    )
    file.unlink()
    return float(report["jobs"][0]["write"]["bw_bytes"]) / MIB


def _run_for_json(command: list[str]) -> Any:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchmarkError(f"{' '.join(command)} failed: {result.stderr}")
    return json.loads(result.stdout)
