"""The rows: what each does, who can run it, and who does in the quick form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from matrix import clients, limits, loads, scenarios
from matrix.hosts import Layout
from matrix.loads import Shape
from matrix.plan import Contender
from matrix.stage import Parts, Stage
from rows import KIB

OURS = (Contender.CORELANE,)
BOTH = (*OURS, Contender.KAFKA)
KAFKAS = (*BOTH, Contender.SYNCING_KAFKA)
ALL = (*KAFKAS, Contender.ROCKETMQ)
KEYED_PARTITIONS = (1, 10, 100, 1000, 10_000)
# The rows that are repeated under other conditions.
VARIED = (("1kib", "records-1kib", loads.SIXTEEN), ("keyed", "keyed-1000", loads.keyed(1000)))

THREE_NODES = Layout(nodes=3)
TWO_SHARDS = Layout(settings={"num.shards": "2"}, cores=2)
TLS = Layout(has_tls=True)
EAGER_RETENTION = Layout(
    settings={"log.retention.check.interval.ms": "5000", "log.segment.delete.delay.ms": "0"}
)


@dataclass(frozen=True)
class Row:
    name: str
    description: str
    run: Callable[[Stage], Parts]
    contenders: Sequence[Contender] = BOTH
    quick: Sequence[Contender] = ()
    layout: Layout = field(default_factory=Layout)


def _throughput(shape: Shape) -> Callable[[Stage], Parts]:
    def run(stage: Stage) -> Parts:
        is_rocketmq = stage.contender is Contender.ROCKETMQ
        return (clients.rocketmq if is_rocketmq else scenarios.throughput)(shape, stage)

    return run


def _keyed(partitions: int) -> Row:
    batches = min(partitions, 20)
    return Row(
        f"keyed-{partitions}",
        f"50 producers, keyed records of 100 B, {batches} x 1 KiB a request",
        _throughput(loads.keyed(partitions)),
        ALL,
        {1000: ALL, 10_000: OURS}.get(partitions, ()),
    )


ROWS = (
    Row(
        "limits",
        "fio's synced direct writes and direct reads; one stream over loopback",
        limits.machine,
        [Contender.MACHINE],
        [Contender.MACHINE],
        Layout(nodes=0),
    ),
    Row("empty", "a first start", scenarios.empty, BOTH, OURS, Layout(nodes=0)),
    Row("bulk", "1 partition, records of 1 KiB, batches of 1 MiB", scenarios.bulk, KAFKAS, OURS),
    Row(
        "records-100b",
        "16 partitions, 16 x 32 KiB a request",
        _throughput(loads.SMALL_RECORDS),
        ALL,
    ),
    Row(
        "records-1kib",
        "16 partitions, 16 x 32 KiB a request",
        _throughput(loads.SIXTEEN),
        ALL,
        OURS,
    ),
    Row("records-100kib", "16 partitions, 8 a request", _throughput(loads.LARGE_RECORDS), ALL),
    *(
        Row(
            codec,
            "as `records-1kib`, with values that compress",
            _throughput(replace(loads.SIXTEEN, compression=codec)),
            KAFKAS,
        )
        for codec in ("lz4", "zstd")
    ),
    Row("burst", "as `records-1kib`, an eighth of the memory cap", scenarios.burst, KAFKAS),
    Row(
        "librdkafka-1kib",
        "one librdkafka producer, keyed records, 16 partitions",
        partial(clients.librdkafka, 16, KIB),
        KAFKAS,
        BOTH,
    ),
    Row(
        "librdkafka-100b",
        "one librdkafka producer, keyed records, 1,000 partitions",
        partial(clients.librdkafka, 1000, 100),
        KAFKAS,
        BOTH,
    ),
    Row(
        "latency",
        "16 partitions, 4 x 16 KiB a request and a consumer, at shares of Kafka's top rate",
        scenarios.latency,
        KAFKAS,
        BOTH,
    ),
    Row(
        "backlog",
        "16 partitions read from their start, alone and beside 20,000 records of 1 KiB a second",
        scenarios.backlog,
        BOTH,
        OURS,
    ),
    Row("groups-1", "a librdkafka group reads 16 partitions", partial(clients.groups, 1)),
    Row("groups-4", "four groups read the same at once", partial(clients.groups, 4)),
    Row(
        "tools-bulk",
        "Kafka's perf tools, 1 partition, records of 1 KiB, batches of 256 KiB",
        partial(clients.perf_tools, replace(loads.BULK, batch_bytes=256 * KIB)),
        KAFKAS,
    ),
    Row(
        "tools-keyed",
        "Kafka's perf tools, 1,000 partitions, keyed records of 100 B",
        partial(clients.perf_tools, loads.keyed(1000)),
        KAFKAS,
    ),
    Row("idle", "1,000 partitions, 15 s after the last write", scenarios.idle_partitions),
    Row(
        "connections",
        "10,000 idle connections, then `records-1kib` beside them",
        scenarios.idle_connections,
    ),
    *map(_keyed, KEYED_PARTITIONS),
    *(
        Row(
            f"two-shards-{name}",
            f"as `{base}`, on two cores",
            _throughput(shape),
            OURS,
            OURS,
            TWO_SHARDS,
        )
        for name, base, shape in VARIED
    ),
    *(
        Row(f"tls-{name}", f"as `{base}`, over TLS", _throughput(shape), layout=TLS)
        for name, base, shape in VARIED
    ),
    Row(
        "retention",
        "50,000 records of 1 KiB a second and a consumer, while retention deletes",
        scenarios.retention,
        layout=EAGER_RETENTION,
    ),
    Row(
        "replicas-1kib",
        "as `records-1kib`, to each of three nodes with three replicas",
        _throughput(loads.SIXTEEN),
        KAFKAS,
        BOTH,
        THREE_NODES,
    ),
    Row(
        "replicas-keyed",
        "as `keyed-1000`, with 17 producers to each of three nodes with three replicas",
        _throughput(loads.keyed(1000, producers=17)),
        KAFKAS,
        (*OURS, Contender.SYNCING_KAFKA),
        THREE_NODES,
    ),
)
