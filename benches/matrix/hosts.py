"""Starts a contender's processes on the brokers' cores and under the memory cap, warmed up."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from compare import ShippedKafka, first_line
from harness import kafka
from harness.brokers import Broker, Corelane
from harness.nodes import IDS, Nodes
from harness.security import Access, Authority
from matrix import compilers, loads, rocketmq, topics
from matrix.plan import Contender, Plan
from matrix.rocketmq import RocketMq
from memory_cap import MemoryCap
from rows import KIB, bench

KINDS: Mapping[Contender, type[Broker]] = {
    Contender.CORELANE: Corelane,
    Contender.KAFKA: ShippedKafka,
    Contender.ROCKETMQ: RocketMq,
}
# The one departure from Kafka's release: a row's files must be gone before the next row.
PROMPT_DELETION = {"log.segment.delete.delay.ms": "0", "log.initial.task.delay.ms": "0"}
OVER_TLS = {"listener.security.protocol.map": "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT"}
REPLICATED = {"default.replication.factor": str(len(IDS)), "min.insync.replicas": "2"}
# Small requests, so that a JVM sees its hot paths often for the bytes written.
WARMUPS = (
    replace(loads.SIXTEEN, batch_bytes=8 * KIB, batches_per_request=4),
    loads.keyed(16, producers=4),
)


@dataclass(frozen=True)
class Layout:
    """Rows of equal layout can share a JVM. With no nodes, a row starts what it needs."""

    nodes: int = 1
    settings: Mapping[str, str] = field(default_factory=dict)
    # If this is more than the brokers have, the rest are shared with the load.
    cores: int | None = None
    # For a single node.
    has_tls: bool = False


def pinned(cores: Sequence[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]


@contextmanager
def serving(
    program: Contender, layout: Layout, plan: Plan, cap: MemoryCap | None
) -> Iterator[list[Broker]]:
    """Each node has a cap of its own. All are killed at the end, since their data is not kept."""
    if layout.nodes == 0:
        yield []
        return
    everywhere = [*plan.broker_cores, *plan.load_cores]
    cores = everywhere[: layout.cores] if layout.cores else plan.broker_cores
    is_jvm = program is not Contender.CORELANE
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(f"-{program}", dir=plan.data)))
        brokers = _lay_out(program, layout, plan, directory, stack)
        for broker in brokers:
            capped = stack.enter_context(cap.launcher()) if cap else []
            # A JVM may start and compile on all cores, but sizes its pools for those it will keep.
            broker.launcher = [*capped, *pinned(everywhere if is_jvm else cores)]
            if isinstance(broker, ShippedKafka | RocketMq):
                processors = f"-XX:ActiveProcessorCount={len(cores)}"
                broker.jvm_flags = (*broker.jvm_flags, *compilers.FLAGS, processors)
            stack.callback(broker.discard)
            broker.spawn()
        for broker in brokers:
            broker.await_start()
        if is_jvm:
            _warm_up(brokers, plan)
            for broker in brokers:
                _pin_threads(broker.pid, cores)
        yield brokers


def _lay_out(
    program: Contender, layout: Layout, plan: Plan, directory: Path, stack: ExitStack
) -> list[Broker]:
    own = {Contender.CORELANE: plan.overrides, Contender.KAFKA: PROMPT_DELETION}.get(program, {})
    settings = {**own, **layout.settings}
    if layout.has_tls:
        authority = Authority(directory / "certificates")
        settings |= OVER_TLS | Access(authority.certificate, authority.issue("node")).stores
        broker = KINDS[program](directory, settings)
        broker.access = Access(authority.certificate)
        return [broker]
    if layout.nodes == 1:
        return [KINDS[program](directory, settings)]
    nodes = stack.enter_context(Nodes(KINDS[program], directory, REPLICATED | settings))
    return [nodes[node] for node in IDS]


def _warm_up(brokers: Sequence[Broker], plan: Plan) -> None:
    broker = brokers[0]
    if isinstance(broker, RocketMq):
        # Its client needs a warm-up too, so each row has one for both.
        return
    topics.create(broker, "warmup", WARMUPS[0].partitions)
    # The nodes share the cores on which they compile.
    each_s = plan.warmup_s * len(brokers) / len(WARMUPS)
    for shape in WARMUPS:
        limits = (f"--duration={each_s}", f"--bytes={plan.size_bytes}")
        bench(broker, *shape.arguments("warmup"), *limits, "--read-back")
    reading = ("--partition-fetch-bytes=64KiB", f"--duration={plan.warmup_s / 10}")
    bench(broker, "consume", "--topic=warmup", *reading)
    topics.delete(brokers, "warmup")


def _pin_threads(pid: int, cores: Sequence[int]) -> None:
    # The second pass finds any thread that one not yet pinned started during the first.
    for _ in range(2):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(ProcessLookupError, FileNotFoundError):
                if not compilers.is_compiler(thread):
                    os.sched_setaffinity(int(thread.name), cores)


def version(program: Contender) -> str:
    if program is Contender.MACHINE:
        return first_line("fio", "--version")
    if program is Contender.CORELANE:
        return first_line(str(Corelane.binary()), "--version")
    is_kafka = program is Contender.KAFKA
    [jar] = kafka.jars().glob("kafka_*") if is_kafka else rocketmq.jars().glob("rocketmq-broker-*")
    return f"{jar.stem} on {first_line('java', '--version')}"
