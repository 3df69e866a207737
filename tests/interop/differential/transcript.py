"""What one broker was asked and what it answered, in a form that another's can be compared with.

A message becomes a value for each path, such as `Topics[t].Partitions[0].ErrorCode`. What a broker
invents becomes a symbol, numbered by its first appearance: it must recur in the same places.
"""

import re
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from differential import batches
from differential.wire import NO_ID, Message, Sent

Fields = dict[str, object]

# The fields that tell the elements of a list apart. Kafka's order is often that of a hash table.
IDENTITIES = (
    *("Name", "Topic", "TopicId", "PartitionIndex", "Partition", "Index", "Key", "GroupId"),
    *("MemberId", "TransactionalId", "ResourceName", "ResourceType", "ProducerId", "ApiKey"),
    *("User", "Mechanism"),
)
ORDERED = ("Synonyms", "Records", "AbortedTransactions")
PRODUCER_IDS = ("ProducerId", "V3AndBelowProducerId", "ProducerIdFilters")
TIMES = re.compile(r".*(Timestamp|TimeMs)")
# What depends on the host is compared only for being there.
OF_THE_HOST = ("Port", "LogDir", "TotalBytes", "UsableBytes", "FinalizedFeaturesEpoch")
# A classic member's id is a name followed by a UUID; a consumer's is a UUID in base64.
MEMBER_ID = re.compile(r"(.*-)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|()[\w-]{22}")


@dataclass(frozen=True)
class Exchange:
    api: str
    version: int
    request: Fields
    reply: Fields


class Transcript:
    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self._started_ms = time.time_ns() // 1_000_000
        self._symbols: dict[str, dict[object, str]] = {}

    def add(self, sent: Sent, reply: Message) -> None:
        request, answer = (dict(self._flatten("", "", each)) for each in (sent.request, reply))
        self.exchanges.append(Exchange(sent.api, sent.version, request, answer))

    def symbol(self, kind: str, invented: object) -> str:
        symbols = self._symbols.setdefault(kind, {})
        return symbols.setdefault(invented, f"<{kind}{len(symbols)}>")

    def _flatten(self, path: str, name: str, value: Any) -> Iterator[tuple[str, object]]:
        if name == "Records" and isinstance(value, bytes):
            value = batches.parse(value)
        if isinstance(value, dict):
            for field, inner in value.items():
                yield from self._flatten(f"{path}.{field}".lstrip("."), field, inner)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            mentions: Counter[str] = Counter()
            for element in value:
                label = "" if name in ORDERED else self._identity(element)
                mentions[label] += 1
                number = f"#{mentions[label]}" if mentions[label] > 1 or not label else ""
                yield from self._flatten(f"{path}[{label}{number}]", name, element)
        elif isinstance(value, list):
            yield path, sorted((self._mapped(name, item) for item in value), key=repr)
        else:
            yield path, self._mapped(name, value)

    def _identity(self, element: Message) -> str:
        present = (name for name in IDENTITIES if element.get(name) not in (None, NO_ID))
        name = next(present, None)
        if name == "ResourceName":
            return f"{element.get('ResourceType', '')}:{element[name]}"
        return str(self._mapped(name, element[name])) if name else ""

    def _mapped(self, name: str, value: Any) -> object:
        if isinstance(value, uuid.UUID) and value != NO_ID:
            return self.symbol("topic", value)
        if name in PRODUCER_IDS and value >= 0:
            return self.symbol("producer", value)
        if name in ("MemberId", "Leader") and (match := MEMBER_ID.fullmatch(value or "")):
            return self.symbol(match[1] or "member", value)
        if name == "SessionId" and value:
            return self.symbol("session", value)
        if name == "ClusterId" and value:
            return self.symbol("cluster", value)
        if TIMES.fullmatch(name) and self._started_ms <= value <= time.time() * 1000:
            return "<now>"
        if name.endswith("ErrorMessage") and value:
            return "<words>"
        if name in OF_THE_HOST and value not in (-1, 0, ""):
            return "<of the host>"
        return value
