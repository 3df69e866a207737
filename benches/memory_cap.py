"""Caps a process's memory, page cache included, with a cgroup below this process's own."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
VM = Path("/proc/sys/vm")


class MemoryCap:
    """Raises `OSError` where no such cgroup can be made."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self._numbers = itertools.count()
        self.version, self._parent = _own_cgroup()
        if self.version == 2:
            _share_memory_controller(self._parent)
        with self.launcher():
            pass

    @contextmanager
    def write_back_in_proportion(self) -> Iterator[None]:
        """Starts write-back as on a host with only this much memory, and restores the settings.

        Version 2 does that by itself. In version 1 the thresholds are shares of the whole host's
        memory, so a capped process would be written back only once reclaim had stalled it.
        """
        ratios = {
            name: int((VM / f"{name}_ratio").read_text()) for name in ("dirty_background", "dirty")
        }
        # A ratio reads as 0 if its threshold is given in bytes, which is then left alone.
        scaled = {name: ratio for name, ratio in ratios.items() if ratio and self.version == 1}
        with ExitStack() as stack:
            for name, ratio in scaled.items():
                (VM / f"{name}_bytes").write_text(str(self.limit_bytes * ratio // 100))
                stack.callback((VM / f"{name}_ratio").write_text, str(ratio))
            yield

    @contextmanager
    def launcher(self) -> Iterator[list[str]]:
        """Makes a new cgroup, and gives the command prefix that starts a process in it."""
        group = self._parent / f"corelane-bench-{os.getpid()}-{next(self._numbers)}"
        group.mkdir()
        try:
            if self.version == 1:
                (group / "memory.limit_in_bytes").write_text(str(self.limit_bytes))
                (group / "memory.swappiness").write_text("0")
            else:
                (group / "memory.max").write_text(str(self.limit_bytes))
                if (swap := group / "memory.swap.max").exists():
                    swap.write_text("0")
            yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
        finally:
            group.rmdir()


def _own_cgroup() -> tuple[int, Path]:
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = {names: path.lstrip("/") for _, names, path in (line.split(":", 2) for line in lines)}
    if "memory" in paths:
        return 1, CGROUPS / "memory" / paths["memory"]
    if "" in paths:
        return 2, CGROUPS / paths[""]
    raise OSError("this process is in no memory cgroup")


def _share_memory_controller(group: Path) -> None:
    """In version 2, only a cgroup without processes of its own can limit its children."""
    if "memory" in (group / "cgroup.subtree_control").read_text().split():
        return
    if (group / "cgroup.procs").read_text().split() != [str(os.getpid())]:
        raise OSError(
            "other processes share this cgroup; start with `systemd-run --scope -p Delegate=yes`"
        )
    (group / "load").mkdir(exist_ok=True)
    (group / "load/cgroup.procs").write_text(str(os.getpid()))
    (group / "cgroup.subtree_control").write_text("+memory")
