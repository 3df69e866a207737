"""What a row is given: running brokers, topics that are removed after it, and a meter."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from counters import Counters
from harness.brokers import Broker, Corelane
from matrix import compilers, topics
from matrix.plan import Contender, Plan
from rows import GIB, KIB, BenchmarkError, Figures, options_to_reach

SAMPLE_INTERVAL_S = 0.2

# What a load generator prints, with the fields of `corelane bench --json`.
Report = Mapping[str, Any]
# The figures of one turn at a row, by the name of the part.
Parts = dict[str, Figures]


@dataclass
class Stage:
    row: str
    contender: Contender
    brokers: Sequence[Broker]
    plan: Plan
    # The records a second of which the latency row offers fractions, if that is known.
    top_rate: float | None
    _topics: list[str] = field(default_factory=list)

    @property
    def broker(self) -> Broker:
        return self.brokers[0]

    @cached_property
    def _compilers(self) -> list[Path]:
        return [thread for broker in self.brokers for thread in compilers.threads(broker.pid)]

    def create(self, topic: str, partitions: int, settings: Mapping[str, str] | None = None) -> int:
        """Returns how many records the new topic holds."""
        syncing = {"flush.messages": "1"} if self.contender is Contender.SYNCING_KAFKA else {}
        self._topics.append(topic)
        return topics.create(self.broker, topic, partitions, {**syncing, **(settings or {})})

    def clear(self) -> None:
        while self._topics:
            topics.delete(self.brokers, self._topics.pop())

    def generator(self, *arguments: str) -> list[str]:
        options = ["--json", *options_to_reach(self.broker)]
        return [str(Corelane.binary()), "bench", *arguments, *options]

    def resident_mib(self) -> float:
        return sum(resident_mib(broker.pid) for broker in self.brokers)

    def counters(self) -> Counters:
        """With the CPU time of all nodes but for their compilers, and the time of day."""
        readings = [Counters.read(broker.pid, broker.directory) for broker in self.brokers]
        cpu_s = sum(reading.process_cpu_s for reading in readings)
        cpu_s -= sum(map(compilers.cpu_s, self._compilers))
        return replace(readings[0], wall_s=time.time(), process_cpu_s=cpu_s)

    def measure(
        self,
        part: str,
        command: Sequence[str],
        parse: Callable[[str], Report] = json.loads,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> Figures:
        """Runs a load generator, and counts what the brokers used after its warm-up."""
        os.sync()
        with self._profiled(part), started(command) as process:
            samples, output = [self.counters()], None
            while output is None:
                output = output_of(process, SAMPLE_INTERVAL_S)
                samples.append(self.counters())
                meanwhile()
        report = parse(output)
        used = samples[-1].since(_reading_at(samples, report["measured_from"]))
        rate = f"{report['records_per_second']:,.0f} records/s"
        print(f"{'':11}{part}: {rate} for {report['seconds']:.1f} s", file=sys.stderr)
        return self._figures(report, used)

    def _figures(self, report: Report, used: Counters) -> Figures:
        seconds = report["seconds"]
        records = report["records_per_second"] * seconds
        figures = {
            "records": report["records_with_warmup"],
            "seconds": seconds,
            "records_per_second": report["records_per_second"],
            "mib_per_second": report["mib_per_second"],
            "gib": report["mib_per_second"] * seconds / KIB,
            "broker_cpu_us_per_record": 1e6 * used.process_cpu_s / records,
            "machine_cpu_us_per_record": 1e6 * used.machine_cpu_s / records,
            "broker_cpu_percent": 100 * used.process_cpu_s / seconds,
            "generator_cpu_percent": 100 * report["generator_cpu_cores"],
            "load_cores_percent": 100 * used.own_cores_cpu_s / used.wall_s,
            "resident_mib": self.resident_mib(),
        }
        if "batches" in report:
            figures["records_per_batch"] = report["records"] / report["batches"]
        if used.device_written_bytes is not None and used.device_read_bytes is not None:
            figures["device_written_gib"] = used.device_written_bytes / GIB
            figures["device_read_gib"] = used.device_read_bytes / GIB
        return figures | latencies(report)

    @contextmanager
    def _profiled(self, part: str) -> Iterator[None]:
        if self.plan.profiles is None:
            yield
            return
        self.plan.profiles.mkdir(parents=True, exist_ok=True)
        file = self.plan.profiles / f"{self.row}.{part}.{self.contender}.perf".replace(" ", "-")
        pids = ",".join(str(broker.pid) for broker in self.brokers)
        command = ["perf", "record", "--quiet", f"--output={file}", f"--pid={pids}"]
        command += ["--delay=-1", "--control=fd:0,1", *self.plan.perf_arguments]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as perf:
            assert perf.stdin is not None
            assert perf.stdout is not None
            try:
                # It takes seconds to attach, and answers once it records.
                perf.stdin.write(b"enable\n")
                if not perf.stdout.readline():
                    raise BenchmarkError("perf record failed")
                yield
            finally:
                perf.send_signal(signal.SIGINT)
                perf.wait()
        print(f"{'':11}perf report --input {file}", file=sys.stderr)


def latencies(report: Report) -> Figures:
    return {
        f"{prefix}{quantile}_ms": milliseconds
        for prefix, name in (("", "latency_ms"), ("end_to_end_", "end_to_end_ms"))
        for quantile, milliseconds in (report.get(name) or {}).items()
    }


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / KIB / KIB


@contextmanager
def started(command: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(process: "subprocess.Popen[str]", timeout_s: float | None = None) -> str | None:
    """`None` if it is still running after the timeout."""
    try:
        output, errors = process.communicate(timeout=timeout_s)
    except subprocess.TimeoutExpired:
        return None
    if process.returncode != 0:
        raise BenchmarkError(f"the load failed with status {process.returncode}: {errors[:3000]}")
    return output


def report_of(process: "subprocess.Popen[str]") -> Any:
    return json.loads(output_of(process) or "")


def _reading_at(samples: Sequence[Counters], time_s: float) -> Counters:
    """CPU time is interpolated. Device traffic is that of the sample before."""
    for earlier, later in pairwise(samples):
        if earlier.wall_s <= time_s < later.wall_s:
            gain = later.since(earlier)
            share = (time_s - earlier.wall_s) / gain.wall_s
            return replace(
                earlier,
                wall_s=time_s,
                own_cores_cpu_s=earlier.own_cores_cpu_s + share * gain.own_cores_cpu_s,
                process_cpu_s=earlier.process_cpu_s + share * gain.process_cpu_s,
                machine_cpu_s=earlier.machine_cpu_s + share * gain.machine_cpu_s,
            )
    return samples[0]
