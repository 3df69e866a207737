"""Compares Corelane with Kafka as shipped, Kafka with flush.messages=1 and RocketMQ.

The full form takes hours. Results gather in one file, where a run replaces only what it repeats.
`benches/run report` writes them into docs/performance.md.
"""

import argparse
import fnmatch
import os
import shlex
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

from compare import describe_machine, size
from harness.brokers import BrokerError, Corelane, parse_overrides
from matrix import page, rocketmq, tables, targets
from matrix.catalog import ROWS
from matrix.plan import SIZE_TO_MEMORY_RATIO, Contender, Plan
from matrix.runner import Job, Runner
from matrix.store import Store
from memory_cap import MemoryCap
from rows import GIB, BenchmarkError

FULL = {"turns": 3, "seconds": 300, "step": 10, "warmup": 40, "ramp": 5}
QUICK = {"turns": 1, "seconds": 8, "step": 3, "warmup": 16, "ramp": 1}


def parse_arguments() -> argparse.Namespace:
    rows = "\n".join(f"  {row.name:18}{row.description}" for row in ROWS)
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=__doc__,
        epilog=f"rows:\n{rows}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument

    def add_by_form(name: str, purpose: str) -> None:
        kind, metavar = (int, "N") if name == "turns" else (float, "SECONDS")
        defaults = f"({FULL[name]}; quick: {QUICK[name]})"
        add(f"--{name}", type=kind, metavar=metavar, help=f"{purpose} {defaults}")

    add("--quick", action="store_true", help="short runs and, without --rows, the targets' rows")
    add("--rows", nargs="+", metavar="ROW", help="names, or patterns such as 'keyed-*'")
    add("--brokers", nargs="+", type=Contender, choices=list(Contender), default=list(Contender))
    add_by_form("turns", "for each broker")
    add_by_form("seconds", "after which a throughput row ends short of its size")
    add_by_form("step", "of each measurement at a fixed rate")
    add_by_form("warmup", "of a new JVM")
    add_by_form("ramp", "of a row's load before it is measured")
    add("--retention", type=float, default=1200, metavar="SECONDS", help="(%(default)s)")
    add("--memory", type=size, default="2GiB", help="each broker's cap (%(default)s)")
    add("--size", type=size, help="what a throughput row writes (four times the cap)")
    add("--cores", type=int, default=1, help="the brokers'; the load has the rest (%(default)s)")
    add("--fio-write-size", type=size, default="4MiB", help="between syncs (%(default)s)")
    add("--top-rate", type=float, metavar="RECORDS", help="in place of Kafka's, for latency")
    add("--override", action="append", default=[], metavar="KEY=VALUE", help="for Corelane")
    add("--data", type=Path, default="/var/tmp", help="a folder on the disk (%(default)s)")
    add("--results", type=Path, default=page.RESULTS, help="(target/bench/results.json)")
    add("--add", action="store_true", help="add to earlier turns of the same sizes")
    add("--no-save", action="store_true", help="only print the results")
    add("--profile", action="store_true", help="perf record the broker; implies --no-save")
    add("--perf-arguments", default="--freq=2000", metavar="TEXT", help="(%(default)s)")
    arguments = parser.parse_args()
    for name, value in (QUICK if arguments.quick else FULL).items():
        if getattr(arguments, name) is None:
            setattr(arguments, name, value)
    return arguments


def select(arguments: argparse.Namespace) -> list[Job]:
    names, wanted = [row.name for row in ROWS], set()
    for pattern in arguments.rows or ["*"]:
        if not (matches := fnmatch.filter(names, pattern)):
            raise BenchmarkError(f"there is no row {pattern}; --help lists them")
        wanted.update(matches)
    jobs = [
        (row, contender)
        for row in ROWS
        for contender in (row.quick if arguments.quick and not arguments.rows else row.contenders)
        if row.name in wanted and contender in arguments.brokers
    ]
    if not jobs:
        raise BenchmarkError("none of these brokers runs any of these rows")
    return jobs


def make_plan(arguments: argparse.Namespace) -> Plan:
    cores = sorted(os.sched_getaffinity(0))
    if not 0 < arguments.cores < len(cores):
        raise BenchmarkError("the brokers and the load need at least a core each")
    return Plan(
        memory_bytes=arguments.memory,
        size_bytes=arguments.size or SIZE_TO_MEMORY_RATIO * arguments.memory,
        limit_s=arguments.seconds,
        step_s=arguments.step,
        warmup_s=arguments.warmup,
        ramp_s=arguments.ramp,
        retention_s=arguments.retention,
        fio_write_bytes=arguments.fio_write_size,
        broker_cores=cores[-arguments.cores :],
        load_cores=cores[: -arguments.cores],
        data=arguments.data,
        overrides=parse_overrides(arguments.override),
        profiles=arguments.results.parent if arguments.profile else None,
        perf_arguments=shlex.split(arguments.perf_arguments),
    )


def make_cap(plan: Plan, stack: ExitStack) -> MemoryCap | None:
    try:
        cap = MemoryCap(plan.memory_bytes)
        stack.enter_context(cap.write_back_in_proportion())
    except OSError as error:
        print(f"No memory cap ({error}): Kafka may write to memory alone.", file=sys.stderr)
        return None
    return cap


def compare(arguments: argparse.Namespace) -> Runner:
    Corelane.binary()
    jobs, plan = select(arguments), make_plan(arguments)
    needed_bytes = (max(row.layout.nodes for row, _ in jobs) + 1) * plan.size_bytes
    if shutil.disk_usage(plan.data).free < needed_bytes:
        raise BenchmarkError(f"these rows need {needed_bytes / GIB:.0f} GiB in {plan.data}")
    if any(contender is Contender.ROCKETMQ for _, contender in jobs):
        rocketmq.install()
    store = Store.load(arguments.results)
    store.setup |= describe_machine(plan.data)
    file = None if arguments.no_save or arguments.profile else arguments.results
    with ExitStack() as stack:
        cap = make_cap(plan, stack)
        runner = Runner(plan, cap, store, file, arguments.add, arguments.top_rate)
        os.sched_setaffinity(0, plan.load_cores)
        runner.run(jobs, arguments.turns)
    return runner


def main() -> None:
    # As with Ctrl-C, the brokers are ended and their data is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        runner = compare(parse_arguments())
    except (BenchmarkError, BrokerError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted")
    touched = targets.table(runner.store, only_rows=runner.fresh.rows.keys())
    parts = [*tables.figures(runner.fresh).values(), touched, *tables.notes(runner.fresh)]
    print("\n\n".join(filter(None, parts)))
    sys.exit(1 if runner.failures else 0)


if __name__ == "__main__":
    main()
