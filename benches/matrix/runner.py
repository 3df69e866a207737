"""Takes the contenders through their rows in turns, and keeps each result as soon as it has it."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from harness.brokers import Broker, BrokerError
from matrix import hosts
from matrix.catalog import Row
from matrix.plan import Contender, Plan
from matrix.stage import Parts, Stage
from matrix.store import Entry, Store
from memory_cap import MemoryCap
from rows import GIB, BenchmarkError

FAILURES = (BenchmarkError, BrokerError, OSError, ValueError, subprocess.SubprocessError)

Job = tuple[Row, Contender]


@dataclass
class Runner:
    plan: Plan
    cap: MemoryCap | None
    # Earlier results, with this run's in place of those it repeats.
    store: Store
    # None if the results are not to be kept.
    file: Path | None
    # Whether to add to earlier turns of equal conditions.
    pools: bool
    top_rate: float | None
    # This run's alone.
    fresh: Store = field(default_factory=Store)
    failures: int = 0
    _began: float = field(default_factory=time.monotonic)

    def run(self, jobs: Sequence[Job], turns: int) -> None:
        programs = list(dict.fromkeys(contender.program for contender in Contender))
        for turn in range(turns):
            # No program always follows the same other.
            for program in programs[:: -1 if turn % 2 else 1]:
                own = [job for job in jobs if job[1].program is program]
                for _, sharing in groupby(own, key=lambda job: job[0].layout):
                    self._run_on_one_layout(list(sharing), turn)

    def _run_on_one_layout(self, jobs: Sequence[Job], turn: int) -> None:
        """Kafka keeps its warm JVM from row to row, unless one fails. The others start anew."""
        with ExitStack() as stack:
            brokers: list[Broker] | None = None
            for row, contender in jobs:
                self._say(f"turn {turn + 1}, {contender.label}: {row.name}")
                try:
                    if brokers is None:
                        host = hosts.serving(contender.program, row.layout, self.plan, self.cap)
                        brokers = stack.enter_context(host)
                    stage = Stage(row.name, contender, brokers, self.plan, self._rate(contender))
                    self._keep(row, contender, row.run(stage))
                    if contender.program is Contender.KAFKA and (row, contender) != jobs[-1]:
                        stage.clear()
                        continue
                except FAILURES as error:
                    self._keep_failure(row, contender, error)
                stack.close()
                brokers = None

    def _rate(self, contender: Contender) -> float | None:
        """Kafka's first turn sets it for all, so that their turns can be compared."""
        is_renewed = contender is Contender.KAFKA and not self.pools
        known = (self.fresh if is_renewed else self.store).entry("latency", Contender.KAFKA)
        return self.top_rate or known.median("50%", "top_rate")

    def _keep(self, row: Row, contender: Contender, parts: Parts) -> None:
        self._update(row, contender, lambda entry: replace(entry, turns=[*entry.turns, parts]))

    def _keep_failure(self, row: Row, contender: Contender, error: Exception) -> None:
        self._say(f"failed: {error}")
        self.failures += 1
        reason = str(error).partition("\n")[0].rpartition(" failed: ")[2]
        self._update(row, contender, lambda entry: replace(entry, failure=reason))

    def _update(self, row: Row, contender: Contender, change: Callable[[Entry], Entry]) -> None:
        """A row's first outcome in this run replaces those of earlier runs, unless they pool."""
        cap = self.cap
        capped = f"{cap.limit_bytes / GIB:g} GiB, cgroup v{cap.version}" if cap else "none"
        conditions = self.plan.conditions(contender, capped)
        is_pooled = self.pools or bool(self.fresh.entry(row.name, contender).conditions)
        for store in (self.store, self.fresh):
            entry = store.entry(row.name, contender)
            if not is_pooled or entry.conditions != conditions:
                entry = Entry(conditions, self.plan.memory_bytes)
            store.put(row.name, contender, change(entry))
        self.store.setup[contender.program.label] = hosts.version(contender.program)
        self._save()

    def _save(self) -> None:
        if self.file is not None:
            self.store.save(self.file)

    def _say(self, text: str) -> None:
        print(f"[{time.monotonic() - self._began:4.0f} s] {text}", file=sys.stderr)
