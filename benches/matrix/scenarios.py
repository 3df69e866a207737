"""The rows whose load is `corelane bench`. Each fails unless all it wrote can be read back."""

import resource
import socket
import statistics
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.brokers import HOST
from matrix import limits, loads
from matrix.hosts import KINDS, pinned
from matrix.loads import Shape
from matrix.plan import Contender
from matrix.stage import Parts, Stage, latencies, report_of, resident_mib, started
from rows import GIB, KIB, MIB, SETTLE_S, BenchmarkError, Figures

TOPIC = "load"
PERCENTS_OF_TOP_RATE = (10, 25, 50, 75, 90)
# Records a second.
BESIDE_RATE = 20_000
RETENTION_RATE = 50_000
IDLE_CONNECTIONS = 10_000
# Of the open files, for the connections of a load.
SPARE_CONNECTIONS = 64
STARTS = 5
WATCH_INTERVAL_S = 5


def throughput(shape: Shape, stage: Stage) -> Parts:
    plan = stage.plan
    return _write_and_read(stage, shape, *_full_load(stage), f"--warmup={plan.ramp_s}")


def bulk(stage: Stage) -> Parts:
    """The disk's speed drifts, so Corelane is compared with a run of fio just before it."""
    is_compared = stage.contender is Contender.CORELANE
    disk = limits.disk(stage.plan, reads=False) if is_compared else {}
    parts = _write_and_read(stage, loads.BULK, f"--bytes={stage.plan.size_bytes}")
    parts["produce"] |= _share_of(disk, "fio_write_mib_per_second", parts["produce"])
    return parts


def burst(stage: Stage) -> Parts:
    return _write_and_read(stage, loads.SIXTEEN, f"--bytes={stage.plan.memory_bytes // 8}")


def latency(stage: Stage) -> Parts:
    """Every contender is offered the same rates: fractions of what Kafka took with a reader."""
    stage.create(TOPIC, loads.STEADY.partitions)
    load = [*loads.STEADY.arguments(TOPIC), "--read-back", f"--warmup={stage.plan.ramp_s}"]
    parts, top_rate = {}, stage.top_rate
    if stage.contender is Contender.KAFKA:
        parts["top"] = stage.measure("top", stage.generator(*load, *_full_load(stage)))
        top_rate = top_rate or parts["top"]["records_per_second"]
        # So that it begins with as little stored and cached as the others.
        stage.clear()
        stage.create(TOPIC, loads.STEADY.partitions)
    if top_rate is None:
        raise BenchmarkError("Kafka's top rate is not known: run its row, or give --top-rate")
    for percent in PERCENTS_OF_TOP_RATE:
        rate = max(1, round(top_rate * percent / 100))
        pace = (f"--rate={rate}", f"--duration={stage.plan.step_s}")
        figures = stage.measure(f"{percent}%", stage.generator(*load, *pace))
        parts[f"{percent}%"] = figures | {"offered": rate, "top_rate": top_rate}
    return parts


def backlog(stage: Stage) -> Parts:
    plan = stage.plan
    disk = limits.disk(plan) if stage.contender is Contender.CORELANE else {}
    stage.create("steady", loads.STEADY.partitions)
    filled = _write_and_read(stage, loads.SIXTEEN, f"--bytes={plan.size_bytes}")
    alone = filled["consume"]
    # A drain beside producers is no faster than one alone, so it lasts as long as they do.
    duration = f"--duration={alone['seconds']}"
    steady = [*loads.STEADY.arguments("steady"), f"--rate={BESIDE_RATE}", "--read-back"]
    quiet = [f"--warmup={plan.ramp_s}", f"--duration={max(plan.step_s, alone['seconds'])}"]
    before = stage.measure("producers alone", stage.generator(*steady, *quiet))
    with started(stage.generator(*steady, f"--warmup={plan.ramp_s}", duration)) as producers:
        time.sleep(plan.ramp_s)
        # If the two generators share a core, the producers' clock must not wait for the reader.
        reader = stage.generator(*_reading(loads.SIXTEEN.partitions), duration)
        drain = ["chrt", "--idle", "0", *reader]
        beside = stage.measure("drain beside", drain)
        disturbed = report_of(producers)
    beside["generator_cpu_percent"] += 100 * disturbed["generator_cpu_cores"]
    return {
        "drain alone": alone | _share_of(disk, "fio_read_mib_per_second", alone),
        "drain beside producers": beside | _share_of(disk, "fio_read_mib_per_second", beside),
        "producers alone": before | {"offered": BESIDE_RATE},
        "producers beside the drain": latencies(disturbed)
        | {"offered": BESIDE_RATE, "records_per_second": disturbed["records_per_second"]},
    }


def retention(stage: Stage) -> Parts:
    """Records are checked as they arrive, since few are left at the end."""
    plan, shape = stage.plan, loads.STEADY
    kept_bytes = plan.size_bytes // shape.partitions
    settings = {"retention.bytes": kept_bytes, "segment.bytes": max(MIB, kept_bytes // 4)}
    stage.create(TOPIC, shape.partitions, {key: str(value) for key, value in settings.items()})
    pace = [f"--rate={RETENTION_RATE}", f"--duration={plan.retention_s}", "--read-back"]
    load = stage.generator(*shape.arguments(TOPIC), *pace, f"--warmup={plan.ramp_s}")
    stored_bytes: list[int] = []
    resident: list[float] = []
    began = time.monotonic()

    def watch() -> None:
        if time.monotonic() - began >= len(resident) * WATCH_INTERVAL_S:
            stored_bytes.append(_stored_bytes(stage.broker.data))
            resident.append(stage.resident_mib())

    figures = stage.measure("steady", load, meanwhile=watch)
    if figures["gib"] * GIB < 2 * plan.size_bytes:
        raise BenchmarkError("retention had little to delete: run for longer, or at a smaller size")
    if max(stored_bytes) > 1.5 * plan.size_bytes:
        raise BenchmarkError(f"retention let the topic grow to {max(stored_bytes) / GIB:.1f} GiB")
    return {
        "steady": figures
        | {
            "minutes": figures["seconds"] / 60,
            "stored_gib_max": max(stored_bytes) / GIB,
            "halfway_resident_mib": resident[len(resident) // 2],
        }
    }


def idle_connections(stage: Stage) -> Parts:
    """Each has had one answer. A broker may hold fewer than asked, which the figures show."""
    _, files_max = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files_max, files_max))
    resident_before = stage.resident_mib()
    with ExitStack() as stack:
        held: list[socket.socket] = []
        while len(held) < IDLE_CONNECTIONS:
            connection = stack.enter_context(socket.create_connection((HOST, stage.broker.port)))
            if not _is_answered(connection):
                for spare in held[-SPARE_CONNECTIONS:]:
                    spare.close()
                del held[-SPARE_CONNECTIONS:]
                break
            held.append(connection)
        idle = _idling(stage)
        gained_kib = KIB * (idle["resident_mib"] - resident_before)
        idle |= {"connections": len(held), "kib_per_connection": gained_kib / len(held)}
        parts = {"idle": idle} | throughput(loads.SIXTEEN, stage)
        if not all(map(_is_answered, held)):
            raise BenchmarkError("an idle connection was closed")
    return parts


def idle_partitions(stage: Stage) -> Parts:
    stage.create(TOPIC, 1000)
    time.sleep(SETTLE_S)
    return {"idle": _idling(stage)}


def empty(stage: Stage) -> Parts:
    """From the start of the process to its first answer, in a new directory."""
    figures: list[Figures] = []
    for _ in range(STARTS if stage.contender is Contender.CORELANE else 1):
        with TemporaryDirectory("-empty", dir=stage.plan.data) as directory:
            overrides = stage.plan.overrides if stage.contender is Contender.CORELANE else {}
            launcher = pinned(stage.plan.broker_cores)
            broker = KINDS[stage.contender](Path(directory), overrides, launcher)
            broker.start_poll_s = 0.001
            try:
                broker.spawn()
                began = time.monotonic()
                broker.await_start()
                start_ms = 1000 * (time.monotonic() - began)
                time.sleep(0.5)
                figures.append({"start_ms": start_ms, "resident_mib": resident_mib(broker.pid)})
            finally:
                broker.discard()
    return {"start": {name: statistics.median(_each(figures, name)) for name in figures[0]}}


def read_back(stage: Stage, partitions: int, written: float) -> Figures:
    """The generator verifies each checksum and offset."""
    figures = stage.measure("consume", stage.generator(*_reading(partitions)))
    expect_records(written, figures["records"])
    return figures


def expect_records(written: float, read: float) -> None:
    if read != written:
        raise BenchmarkError(f"{written:.0f} records were written, and {read:.0f} read")


def _write_and_read(stage: Stage, shape: Shape, *limit: str) -> Parts:
    primed = stage.create(TOPIC, shape.partitions)
    produced = stage.measure("produce", stage.generator(*shape.arguments(TOPIC), *limit))
    consumed = read_back(stage, shape.partitions, primed + produced["records"])
    return {"produce": produced, "consume": consumed}


def _full_load(stage: Stage) -> list[str]:
    return [f"--bytes={stage.plan.size_bytes}", f"--duration={stage.plan.limit_s}"]


def _reading(partitions: int) -> list[str]:
    return ["consume", f"--topic={TOPIC}", f"--connections={min(partitions, 2)}"]


def _share_of(disk: Figures, limit: str, figures: Figures) -> Figures:
    if not disk:
        return {}
    share = 100 * figures["mib_per_second"] / disk[limit]
    return {"fio_mib_per_second": disk[limit], "percent_of_fio": share}


def _idling(stage: Stage) -> Figures:
    before = stage.counters()
    time.sleep(stage.plan.step_s)
    used = stage.counters().since(before)
    cpu_percent = 100 * used.process_cpu_s / used.wall_s
    return {"idle_cpu_percent": cpu_percent, "resident_mib": stage.resident_mib()}


def _is_answered(connection: socket.socket) -> bool:
    api_versions = struct.pack(">ihhih", 10, 18, 0, 1, -1)
    connection.settimeout(60)
    try:
        connection.sendall(api_versions)
        with connection.makefile("rb") as replies:
            return bool(replies.read(int.from_bytes(replies.read(4))))
    except ConnectionError:
        return False


def _stored_bytes(data: Path) -> int:
    total = 0
    for segment in data.glob(f"{TOPIC}-*/*.log"):
        try:
            total += segment.stat().st_size
        except FileNotFoundError:
            continue
    return total


def _each(steps: Sequence[Figures], name: str) -> list[float]:
    return [figures[name] for figures in steps]
