"""The figures of all runs so far, by row and contender, in one JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from matrix.plan import Contender
from matrix.stage import Parts
from report import GENERATOR_BUSY_PERCENT


@dataclass
class Entry:
    """One contender's turns at one row."""

    conditions: dict[str, str] = field(default_factory=dict)
    memory_bytes: int = 0
    turns: list[Parts] = field(default_factory=list)
    # Why a turn gave no figures.
    failure: str | None = None

    def parts(self) -> list[str]:
        return list(dict.fromkeys(part for turn in self.turns for part in turn))

    def values(self, part: str, figure: str) -> list[float]:
        return [turn[part][figure] for turn in self.turns if figure in turn.get(part, {})]

    def median(self, part: str, figure: str) -> float | None:
        values = self.values(part, figure)
        return statistics.median(values) if values else None

    def is_limited_by_generator(self, part: str) -> bool:
        """A JVM's compilers and the kernel's write-back may fill its cores too."""
        shares = self.values(part, "generator_cpu_percent") + self.values(
            part, "load_cores_percent"
        )
        return any(share >= GENERATOR_BUSY_PERCENT for share in shares)


@dataclass
class Store:
    # The machine and the versions.
    setup: dict[str, str] = field(default_factory=dict)
    rows: dict[str, dict[str, Entry]] = field(default_factory=dict)

    @classmethod
    def load(cls, file: Path) -> "Store":
        if not file.exists():
            return cls()
        document = json.loads(file.read_text())
        rows = {
            row: {contender: Entry(**entry) for contender, entry in entries.items()}
            for row, entries in document["rows"].items()
        }
        return cls(document["setup"], rows)

    def save(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(file)

    def entry(self, row: str, contender: Contender) -> Entry:
        """An empty one if there is none."""
        return self.rows.get(row, {}).get(contender, Entry())

    def put(self, row: str, contender: Contender, entry: Entry) -> None:
        self.rows.setdefault(row, {})[contender] = entry
