"""The project's targets, each held against the medians in the store."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from matrix.plan import Contender
from matrix.store import Store
from matrix.tables import markdown, marks, number

OURS, KAFKA, SYNCING = Contender.CORELANE, Contender.KAFKA, Contender.SYNCING_KAFKA
RATE, CPU = "records_per_second", "broker_cpu_us_per_record"
# A throughput row that reaches this share of the disk or of loopback has met its target.
SHARE_OF_LIMIT = 0.9
# A broker that takes less than this share of a fixed rate has not carried it.
SHARE_OF_OFFER = 0.95


class NoVerdictError(Exception):
    def __init__(self, reason: str = "not measured") -> None:
        super().__init__(reason)


class Figures:
    """Reads medians, and remembers which rows it read and how they are marked."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.rows: set[str] = set()
        self.marks: set[str] = set()
        self._conditions: dict[str, str] = {}

    def __call__(
        self, row: str, figure: str, who: Contender = OURS, part: str = "produce"
    ) -> float:
        self.rows.add(row)
        entry = self.store.entry(row, who)
        if entry.failure:
            raise NoVerdictError("a turn failed")
        if (median := entry.median(part, figure)) is None:
            raise NoVerdictError
        for name, value in entry.conditions.items():
            if name != "settings" and self._conditions.setdefault(name, value) != value:
                raise NoVerdictError("not measured alike")
        self.marks.update(marks(entry, part).split())
        return median

    def is_at_limit(self, row: str) -> bool:
        limits = self.store.entry("limits", Contender.MACHINE)
        disk = limits.median("limits", "fio_write_mib_per_second")
        loopback = limits.median("limits", "loopback_mib_per_second")
        if disk is None or loopback is None:
            return False
        return self(row, "mib_per_second") >= SHARE_OF_LIMIT * min(disk, loopback)


# What was measured, in words, and whether that meets the target.
Judge = Callable[[Figures], tuple[str, bool]]


@dataclass(frozen=True)
class Target:
    measure: str
    goal: str
    judge: Judge


def _cpu_share(row: str, most: float, part: str = "produce") -> Judge:
    def judge(read: Figures) -> tuple[str, bool]:
        ours, theirs = read(row, CPU, OURS, part), read(row, CPU, KAFKA, part)
        words = f"{ours / theirs:.0%}: {number(ours)} µs against {number(theirs)}"
        return words, ours <= most * theirs

    return judge


def _times(row: str, other: Contender, least: float, other_row: str | None = None) -> Judge:
    def judge(read: Figures) -> tuple[str, bool]:
        ours, theirs = read(row, RATE), read(other_row or row, RATE, other)
        ratio = f"{ours / theirs:.0%}" if least < 1 else f"{number(ours / theirs)} times"
        words = f"{ratio}: {number(ours)} records/s against {number(theirs)}"
        if ours < least * theirs and read.is_at_limit(row):
            return f"{words}, at the machine's limit", True
        return words, ours >= least * theirs

    return judge


def _percent_of_fio(row: str, part: str, least: float) -> Judge:
    def judge(read: Figures) -> tuple[str, bool]:
        percent = read(row, "percent_of_fio", part=part)
        words = f"{percent:.0f}%: {number(read(row, 'mib_per_second', part=part))} MiB/s"
        return words, percent >= least

    return judge


def _latency(quantile: str, share: float, floor_ms: float) -> Judge:
    def judge(read: Figures) -> tuple[str, bool]:
        def both(figure: str) -> tuple[float, float]:
            return read("latency", figure, OURS, "50%"), read("latency", figure, KAFKA, "50%")

        offered, offered_to_kafka = both("offered")
        if offered != offered_to_kafka:
            raise NoVerdictError
        ours, theirs = both(f"end_to_end_{quantile}_ms")
        words = f"{number(ours)} ms against {number(theirs)}, at {number(1.0 * offered)} records/s"
        is_carried = both(RATE)[0] >= SHARE_OF_OFFER * offered
        return words, is_carried and ours <= max(share * theirs, floor_ms)

    return judge


def _disturbance(read: Figures) -> tuple[str, bool]:
    before = read("backlog", "p99_ms", part="producers alone")
    beside = read("backlog", "p99_ms", part="producers beside the drain")
    words = f"{number(beside / before)} times: {number(beside)} ms against {number(before)}"
    return words, beside <= 2 * before


def _second_shard(row: str, base: str) -> Judge:
    def judge(read: Figures) -> tuple[str, bool]:
        two, one = read(row, CPU), read(base, CPU)
        if not read.store.entry(base, OURS).conditions["cores"].startswith("1 "):
            raise NoVerdictError
        return f"{two / one - 1:+.0%}: {number(two)} µs against {number(one)}", two < 1.2 * one

    return judge


def _empty(figure: str, unit: str, most: float) -> Judge:
    def judge(read: Figures) -> tuple[str, bool]:
        value = read("empty", figure, part="start")
        return f"{number(value)} {unit}", value <= most

    return judge


def _targets() -> Iterator[Target]:
    for load, row in (("1 KiB on 16 partitions", "1kib"), ("100 B on 1,000", "100b")):
        for pace, part in (("at full speed", "produce"), ("at the same rate", "same rate")):
            measure = f"CPU per record from librdkafka, {load}, {pace}"
            yield Target(
                measure, "a third of Kafka's", _cpu_share(f"librdkafka-{row}", 1 / 3, part)
            )
    yield Target("bulk produce", "90% of fio", _percent_of_fio("bulk", "produce", 90))
    for other, least in ((KAFKA, 2), (SYNCING, 10), (Contender.ROCKETMQ, 2)):
        judge = _times("keyed-1000", other, least)
        yield Target("keyed small batches, 1,000 partitions", f"{least} times {other.label}", judge)
    judge = _times("keyed-10000", OURS, 0.7, "keyed-1000")
    yield Target("the same on 10,000 partitions", "70% of the rate on 1,000", judge)
    half_load = "at half of Kafka's top rate"
    yield Target(f"end-to-end p99 {half_load}", "half of Kafka's, or 1 ms", _latency("p99", 0.5, 1))
    yield Target(f"p99.9 {half_load}", "a third of Kafka's, or 3 ms", _latency("p99.9", 1 / 3, 3))
    for part, least in (("drain alone", 80), ("drain beside producers", 50)):
        judge = _percent_of_fio("backlog", part, least)
        yield Target(f"backlog {part}", f"{least}% of fio's read", judge)
    yield Target("those producers' p99", "at most doubles", _disturbance)
    judge = _cpu_share("replicas-1kib", 0.5)
    yield Target("three replicas, CPU per record", "half of Kafka's", judge)
    judge = _times("replicas-keyed", SYNCING, 3)
    yield Target("three replicas, keyed small batches", "3 times syncing Kafka", judge)
    for load, row, base in (("1 KiB", "1kib", "records-1kib"), ("keyed", "keyed", "keyed-1000")):
        judge = _second_shard(f"two-shards-{row}", base)
        yield Target(f"a second shard, CPU per record, {load}", "rises by under 20%", judge)
    for load, row in (("1 KiB", "tls-1kib"), ("keyed", "tls-keyed")):
        yield Target(f"over TLS, {load}", "Kafka's rate over TLS", _times(row, KAFKA, 1))
    yield Target("empty broker, resident", "30 MiB", _empty("resident_mib", "MiB", 30))
    yield Target("empty broker, serving", "in 100 ms", _empty("start_ms", "ms", 100))


def table(store: Store, only_rows: Collection[str] | None = None) -> str:
    """With `only_rows`, just the targets that depend on any of them."""
    lines = []
    for target in _targets():
        read = Figures(store)
        try:
            words, is_met = target.judge(read)
            cells = [" ".join([words, *sorted(read.marks)]), "met" if is_met else "**missed**"]
        except NoVerdictError as reason:
            cells = ["", str(reason)]
        if only_rows is None or not read.rows.isdisjoint(only_rows):
            lines.append([target.measure, target.goal, *cells])
    return markdown(["measure", "target", "Corelane", "verdict"], lines)
