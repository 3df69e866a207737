"""The clients under test, what each can do, and the process that drives one.

This module speaks the drivers' JSON lines. It does not know which broker is behind an address.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness import cache, installs, kafka
from harness.contract import ClientError, Json, Partition, Record
from harness.security import OPEN, Access

SILENCE_TIMEOUT_S = 45

# The classic protocol in its two manners, and the consumer protocol of KIP-848.
EAGER, COOPERATIVE, CONSUMER = PROTOCOLS = ("eager", "cooperative", "consumer")


@dataclass(frozen=True)
class Client:
    """A client library. Each flag that is off is a limit of the library, also against Kafka."""

    name: str
    command: Callable[[], list[str]]
    consumes: bool = True
    administers: bool = True
    assigns_with_group: bool = True
    sets_timestamps: bool = True
    writes_null_header_values: bool = True
    reads_empty_apart_from_null: bool = True
    reads_log_append_time: bool = True
    reads_runs_of_empty_batches: bool = True
    protocols: tuple[str, ...] = (EAGER, COOPERATIVE)
    has_static_members: bool = True
    keeps_member_id: bool = True
    reports_revocations_in_time: bool = True
    transacts: bool = True
    skips_aborted_records: bool = True

    def __str__(self) -> str:
        return self.name


def _java() -> list[str]:
    return kafka.java("Driver", classes=[installs.java()])


def _python(module: str) -> Callable[[], list[str]]:
    return lambda: [sys.executable, "-m", "drivers", module]


def _go(name: str) -> Callable[[], list[str]]:
    return lambda: [str(installs.go()), name]


def _node() -> list[str]:
    return ["env", f"NODE_PATH={installs.node()}", "node", str(installs.NODE_SOURCES / "driver.js")]


JAVA = Client("java", _java, protocols=PROTOCOLS)
CONFLUENT = Client("confluent-kafka", _python("confluent"), protocols=PROTOCOLS)
FRANZ_GO = Client("franz-go", _go("franz-go"), assigns_with_group=False, protocols=PROTOCOLS)

CLIENTS = (
    JAVA,
    CONFLUENT,
    Client(
        "kcat",
        _python("kcat"),
        administers=False,
        sets_timestamps=False,
        reports_revocations_in_time=False,
        transacts=False,
    ),
    FRANZ_GO,
    Client("sarama", _go("sarama")),
    Client(
        "kafka-go",
        _go("kafka-go"),
        assigns_with_group=False,
        reads_empty_apart_from_null=False,
        reads_log_append_time=False,
        reads_runs_of_empty_batches=False,
        protocols=(EAGER,),
        has_static_members=False,
        keeps_member_id=False,
        transacts=False,
        skips_aborted_records=False,
    ),
    Client("kafka-python", _python("kafka_python"), writes_null_header_values=False),
    Client("aiokafka", _python("aio_kafka"), protocols=(EAGER,)),
    Client(
        "kafkajs",
        _node,
        consumes=False,
        writes_null_header_values=False,
        protocols=(EAGER,),
        has_static_members=False,
        keeps_member_id=False,
        reports_revocations_in_time=False,
    ),
)
CONSUMERS = tuple(client for client in CLIENTS if client.consumes)


class Driver:
    """A client's driver process, pointed at one broker. It serves one request at a time.

    Threads may share it for groups, transactions and tools, whose requests wait their turn.
    """

    def __init__(self, client: Client, bootstrap: str, access: Access = OPEN) -> None:
        self.client = client
        self._bootstrap = bootstrap
        self._process = subprocess.Popen(
            client.command(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cache.SUITE,
            env=os.environ | access.environment,
        )
        self._lines: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._listeners: dict[str, Callable[[Json], None]] = {}
        self._turn = threading.Lock()
        self._answered = threading.Event()
        self._answered.set()
        self._reader = threading.Thread(target=self._read_lines, daemon=True)
        self._reader.start()

    @property
    def busy(self) -> bool:
        """Whether the process is still working on the last request."""
        return not self._answered.is_set()

    @property
    def reusable(self) -> bool:
        return not self.busy and self._lines.empty() and self._process.poll() is None

    def close(self) -> None:
        with self._process:
            self._process.kill()
            self._reader.join()

    def produce(
        self, topic: str, records: Sequence[Record], codec: str = "none", acks: int = -1
    ) -> list[int | None]:
        """Returns the offset acknowledged for each record."""
        lines = self._request("produce", topic, records=records, codec=codec, acks=acks)
        offsets = {line["index"]: line["offset"] for line in lines}
        return [offsets[index] for index in range(len(records))]

    def produce_idempotently(
        self, topic: str, records: Sequence[Record], batch_bytes: int
    ) -> Iterator[tuple[int, int]]:
        """Starts at once, and yields each record's index and offset as it is acknowledged."""
        lines = self._request(
            "produce_idempotently", topic, records=records, batch_bytes=batch_bytes
        )
        return ((line["index"], line["offset"]) for line in lines)

    def produce_as(
        self, mechanism: str, user: str, secret: str, topic: str, records: Sequence[Record]
    ) -> None:
        """Logs in with a password or a token first. Only franz-go's has this."""
        login = {"mechanism": mechanism, "user": user, "secret": secret}
        self._call("produce_as", topic, records=records, settings=login)

    def consume(
        self, topic: str, partitions: int, count: int, group: str | None = None, wait_ms: int = 250
    ) -> Iterator[Record]:
        """Starts at once, yields the first `count` records, and ends when the consumer closes."""
        lines = self._request(
            "consume", topic, partitions=partitions, count=count, group=group, wait_ms=wait_ms
        )
        return map(Record.from_json, lines)

    def offset(self, topic: str, partition: int, time: int) -> int:
        [line] = self._request("offset", topic, partition=partition, time=time)
        return int(line["offset"])

    def create(
        self, topic: str, partitions: int, replicas: int, settings: Mapping[str, str]
    ) -> None:
        [] = self._request(
            "create", topic, partitions=partitions, replicas=replicas, settings=settings
        )

    def delete(self, topic: str) -> None:
        [] = self._request("delete", topic)

    def delete_records(self, topic: str, partition: int, offset: int) -> int:
        """Returns the partition's new start. Only Java's driver has this."""
        [line] = self._request("delete_records", topic, partition=partition, offset=offset)
        return int(line["offset"])

    def join(
        self, member: str, topic: str, listener: Callable[[Json], None], **fields: object
    ) -> None:
        """Starts a member, whose events go to `listener`, on another thread and in order."""
        self._listeners[member] = listener
        self._call("join", topic, member=member, **fields)

    def leave(self, member: str) -> None:
        """Tells a member to close; its last event says when it has."""
        self._call("leave", "", member=member)

    def begin(
        self, producer: str, topic: str, records: Sequence[Record], transactional_id: str = ""
    ) -> list[int]:
        """Writes in a new transaction, which stays open. The id is by default the name."""
        lines = self._call(
            "begin",
            topic,
            producer=producer,
            transactional_id=transactional_id or producer,
            records=records,
        )
        return [line["offset"] for line in sorted(lines, key=lambda line: line["index"])]

    def end(self, producer: str, commit: bool) -> None:
        self._call("end", "", producer=producer, commit=commit)

    def transform(self, group: str, topic: str, output: str, count: int, commit: bool) -> None:
        """Copies a group's next records in one transaction, which also holds its offset."""
        self._call("transform", topic, group=group, output=output, count=count, commit=commit)

    def committed(self, group: str) -> dict[Partition, int]:
        """Returns a group's offsets, once no transaction holds any. Only franz-go's has this."""
        lines = self._call("committed", "", group=group)
        return {Partition(line["topic"], line["partition"]): line["offset"] for line in lines}

    def describe(self, group: str) -> tuple[str, str, int]:
        """Returns a group's type, its state and its size. Only franz-go's has this."""
        [line] = self._call("describe", "", group=group)
        return line["type"], line["state"], line["members"]

    def tool(self, main_class: str, *arguments: str) -> tuple[int, str]:
        """Returns the exit status and output of one of Kafka's tools. Only Java's has this."""
        [line] = self._call("tool", "", tool=main_class, arguments=arguments)
        return line["status"], line["output"]

    def _call(self, operation: str, topic: str, **fields: object) -> list[Json]:
        with self._turn:
            if self.busy:
                raise TimeoutError(f"{self.client} is stuck in an earlier request")
            return list(self._request(operation, topic, **fields))

    def _request(self, operation: str, topic: str, **fields: object) -> Iterator[Json]:
        assert self._process.stdin is not None
        request = {"operation": operation, "bootstrap": self._bootstrap, "topic": topic, **fields}
        self._answered.clear()
        self._process.stdin.write(json.dumps(request, default=Record.to_json).encode() + b"\n")
        self._process.stdin.flush()
        return self._answer(operation)

    def _answer(self, operation: str) -> Iterator[Json]:
        while True:
            try:
                line = self._lines.get(timeout=SILENCE_TIMEOUT_S)
            except queue.Empty:
                raise TimeoutError(f"{self.client} is stuck in {operation}") from None
            if "error" in line:
                raise ClientError(f"{self.client}: {line['error']}", line["code"])
            if "done" in line:
                return
            yield line

    def _read_lines(self) -> None:
        assert self._process.stdout is not None
        for text in self._process.stdout:
            if not text.endswith(b"\n"):
                break
            line = json.loads(text)
            if "member" in line:
                self._listeners[line["member"]](line)
                continue
            if "done" in line:
                self._answered.set()
            self._lines.put(line)
        self._lines.put({"done": True, "error": "the driver exited", "code": None})
