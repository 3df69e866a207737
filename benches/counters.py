"""The kernel's counts of CPU time and of device traffic. It knows nothing of brokers."""

import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

SECTOR_BYTES = 512


@dataclass(frozen=True)
class Counters:
    """A reading, or the difference between two."""

    wall_s: float
    process_cpu_s: float
    machine_cpu_s: float
    # Of the cores that this process, and so the load, may use; for one of them on average.
    own_cores_cpu_s: float
    # Both are None where the file system is not on a block device of its own.
    device_read_bytes: int | None
    device_written_bytes: int | None

    @classmethod
    def read(cls, pid: int, directory: Path) -> Self:
        cpu_s = (_process_cpu_s(pid), *_machine_cpu_s())
        return cls(time.monotonic(), *cpu_s, *_device_bytes(directory))

    def since(self, earlier: Self) -> "Counters":
        return Counters(
            self.wall_s - earlier.wall_s,
            self.process_cpu_s - earlier.process_cpu_s,
            self.machine_cpu_s - earlier.machine_cpu_s,
            self.own_cores_cpu_s - earlier.own_cores_cpu_s,
            _gain(earlier.device_read_bytes, self.device_read_bytes),
            _gain(earlier.device_written_bytes, self.device_written_bytes),
        )


def _gain(earlier: int | None, later: int | None) -> int | None:
    return None if earlier is None or later is None else later - earlier


def _process_cpu_s(pid: int) -> float:
    """Counts every thread, also those that have ended and io_uring's workers."""
    # What clock_getcpuclockid(3) returns, which Python lacks. Unlike /proc, it is not in ticks.
    return time.clock_gettime(~pid << 3 | 2)


def _machine_cpu_s() -> tuple[float, float]:
    """Of all cores, and the mean of this process's."""
    busy_s = {}
    for name, *fields in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name.startswith("cpu"):
            user, nice, system, _idle, _io_wait, interrupts, soft = map(int, fields[:7])
            busy_s[name] = (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK")
    return busy_s["cpu"], statistics.mean(busy_s[f"cpu{n}"] for n in os.sched_getaffinity(0))


def _device_bytes(directory: Path) -> tuple[int | None, int | None]:
    device = directory.stat().st_dev
    counts = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    if not counts.exists():
        return None, None
    fields = counts.read_text().split()
    return int(fields[2]) * SECTOR_BYTES, int(fields[6]) * SECTOR_BYTES
