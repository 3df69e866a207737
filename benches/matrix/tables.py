"""The store's figures as tables in Markdown: medians, with the lowest and the highest turn."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from matrix.catalog import ROWS
from matrix.plan import SIZE_TO_MEMORY_RATIO, Contender
from matrix.store import Entry, Store
from rows import GIB

ORDER = (Contender.CORELANE, *(each for each in Contender if each is not Contender.CORELANE))
GENERATOR_MARK, SHORT_MARK = "†", "‡"

# A figure, its heading, and whether its spread is shown.
Column = tuple[str, str, bool]


@dataclass(frozen=True)
class Table:
    title: str
    # Given the name of a part and those of its figures.
    lists: Callable[[str, Iterable[str]], bool]
    columns: Sequence[Column]
    names_parts: bool = False


RATE: Sequence[Column] = (
    ("records_per_second", "records/s", True),
    ("mib_per_second", "MiB/s", False),
)
CPU: Sequence[Column] = (
    ("broker_cpu_us_per_record", "broker CPU µs/record", True),
    ("machine_cpu_us_per_record", "machine CPU µs/record", False),
    ("broker_cpu_percent", "broker CPU %", False),
    ("generator_cpu_percent", "load CPU %", False),
)
RESIDENT: Column = ("resident_mib", "resident MiB", False)
TABLES = (
    Table(
        "Limits",
        lambda part, _: part == "limits",
        [
            ("fio_write_mib_per_second", "synced writes, MiB/s", True),
            ("fio_read_mib_per_second", "reads, MiB/s", True),
            ("loopback_mib_per_second", "loopback, MiB/s", True),
        ],
    ),
    Table(
        "Producing",
        lambda part, _: part in ("produce", "top", "same rate"),
        [
            *RATE,
            ("p99_ms", "p99 ms", False),
            ("max_ms", "slowest ms", False),
            *CPU,
            ("records_per_batch", "records a batch", False),
            ("gib", "GiB sent", False),
            ("device_written_gib", "GiB to disk", False),
        ],
    ),
    Table(
        "Consuming",
        lambda part, _: part == "consume" or part.startswith("drain"),
        [*RATE, *CPU, ("gib", "GiB read", False), ("device_read_gib", "GiB from disk", False)],
        names_parts=True,
    ),
    Table(
        "Against fio",
        lambda _, figures: "percent_of_fio" in figures,
        [
            ("mib_per_second", "MiB/s", True),
            ("fio_mib_per_second", "fio just before, MiB/s", True),
            ("percent_of_fio", "% of fio", True),
        ],
        names_parts=True,
    ),
    Table(
        "Latency",
        lambda _, figures: "offered" in figures,
        [
            ("offered", "offered/s", False),
            ("records_per_second", "taken/s", False),
            ("p99_ms", "acknowledged p99 ms", True),
            ("end_to_end_p50_ms", "end to end p50 ms", False),
            ("end_to_end_p99_ms", "p99 ms", True),
            ("end_to_end_p99.9_ms", "p99.9 ms", True),
            ("broker_cpu_percent", "broker CPU %", False),
        ],
        names_parts=True,
    ),
    Table(
        "Retention",
        lambda part, _: part == "steady",
        [
            ("minutes", "minutes", False),
            ("gib", "GiB written", False),
            ("stored_gib_max", "most GiB stored", False),
            ("records_per_second", "records/s", False),
            ("end_to_end_p50_ms", "end to end p50 ms", False),
            ("end_to_end_p99_ms", "p99 ms", True),
            ("end_to_end_p99.9_ms", "p99.9 ms", True),
            ("end_to_end_max_ms", "slowest ms", False),
            ("broker_cpu_percent", "broker CPU %", False),
            ("halfway_resident_mib", "resident MiB halfway", False),
            ("resident_mib", "at the end", False),
        ],
    ),
    Table(
        "At rest",
        lambda part, _: part in ("start", "idle"),
        [
            ("start_ms", "ms to the first answer", True),
            RESIDENT,
            ("idle_cpu_percent", "CPU %", True),
            ("connections", "connections", False),
            ("kib_per_connection", "KiB each", False),
        ],
    ),
)


def figures(store: Store) -> dict[str, str]:
    """The tables that have any line, by title."""
    tables = {table.title: _table(store, table) for table in TABLES}
    return {title: text for title, text in tables.items() if text}


def notes(store: Store) -> list[str]:
    text = "".join(figures(store).values())
    marks = {
        GENERATOR_MARK: "The load's core was full, if only with a JVM's compilers or write-back: "
        "the broker may be able to do more.",
        SHORT_MARK: f"Less than {SIZE_TO_MEMORY_RATIO} times the memory cap was written, which "
        "favours a broker that does not sync.",
    }
    failures = [
        f"A turn of {contender.label} at `{row}` failed: {entry.failure}"
        for row, contender, entry in _entries(store)
        if entry.failure
    ]
    return [f"{mark} {meaning}" for mark, meaning in marks.items() if mark in text] + failures


def descriptions(store: Store) -> str:
    lines = [[f"`{row.name}`", row.description] for row in ROWS if row.name in store.rows]
    return markdown(["row", "load"], lines)


def conditions(store: Store) -> str:
    """One line for each set of sizes and turns that was used."""
    groups: dict[tuple[tuple[str, str], ...], dict[str, list[str]]] = {}
    for row, contender, entry in _entries(store):
        if entry.turns:
            key = (("turns", str(len(entry.turns))), *entry.conditions.items())
            groups.setdefault(key, {}).setdefault(contender.label, []).append(f"`{row}`")
    lines = []
    for key, rows in groups.items():
        listed = "; ".join(f"{label}: {', '.join(names)}" for label, names in rows.items())
        lines.append([listed if len(groups) > 1 else "all", *(value for _, value in key)])
    return markdown(["rows", *(name for key in list(groups)[:1] for name, _ in key)], lines)


def markdown(head: Sequence[str], lines: Sequence[Sequence[str]], numbers_from: int = -1) -> str:
    """Empty if there are no lines. A column with nothing in it is left out."""
    rule = ["---:" if 0 <= numbers_from <= place else "---" for place in range(len(head))]
    used = [place for place in range(len(head)) if any(line[place] for line in lines)]
    rows = [head, rule, *lines] if lines else []
    return "\n".join(f"| {' | '.join(row[place] for place in used)} |" for row in rows)


def number(value: float) -> str:
    """To three significant digits, which is more than any of these figures has."""
    if isinstance(value, int):
        return f"{value:,}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{0 if abs(rounded) >= 100 else 1 if abs(rounded) >= 10 else 2}f}"


def _entries(store: Store) -> Iterator[tuple[str, Contender, Entry]]:
    for row in ROWS:
        for contender in ORDER:
            yield row.name, contender, store.entry(row.name, contender)


def _table(store: Store, table: Table) -> str:
    lines = []
    for row in ROWS:
        entries = {contender: store.entry(row.name, contender) for contender in ORDER}
        for part in dict.fromkeys(part for entry in entries.values() for part in entry.parts()):
            is_named = table.names_parts and part not in ("produce", "consume")
            name = f"`{row.name}`" + f", {part}" * (is_named or part in ("top", "same rate"))
            for contender, entry in entries.items():
                if part in entry.parts() and table.lists(part, entry.turns[-1].get(part, {})):
                    cells = [_cell(entry.values(part, it), wide) for it, _, wide in table.columns]
                    lines.append([name, contender.label + marks(entry, part), *cells])
                    name = ""
    return markdown(["row", "broker", *(heading for _, heading, _ in table.columns)], lines, 2)


def marks(entry: Entry, part: str) -> str:
    # The generator counts in whole records, and stops a little short of an exact size.
    enough_gib = 0.95 * SIZE_TO_MEMORY_RATIO * entry.memory_bytes / GIB
    is_sized = part in ("produce", "top", "drain alone")
    is_short = is_sized and any(gib < enough_gib for gib in entry.values(part, "gib"))
    return f" {GENERATOR_MARK}" * entry.is_limited_by_generator(part) + f" {SHORT_MARK}" * is_short


def _cell(values: Sequence[float], shows_spread: bool) -> str:
    if not values:
        return ""
    median = number(statistics.median(values))
    if shows_spread and len(values) > 1:
        return f"{median} ({number(min(values))}-{number(max(values))})"
    return median
