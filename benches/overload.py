"""Measures memory, and one good client's delays, while other clients ask too much.

Start with `run overload`. Each row is a new broker, in a cgroup that allows it `memory.bytes` and
the overhead in docs/limits.md. The run fails if a broker dies, or if the good client is not served.
"""

import argparse
import os
import re
import resource
import socket
import statistics
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from compare import size
from differential import batches
from differential.wire import Codec, Connection, Message, specifications
from harness.brokers import HOST, Broker, Corelane
from memory_cap import MemoryCap
from operations import command, running
from rows import KIB, MIB, BenchmarkError, exit_on_failure

SHARDS = 2
OVERHEAD_BYTES = 512 * MIB + SHARDS * 256 * MIB + 10_000 * 24 * KIB


def produce(topic: str, value_bytes: int, attributes: int = 0) -> Message:
    records = batches.batch([(None, bytes(value_bytes))], time.time_ns() // 10**6, attributes)
    data = [{"Name": topic, "PartitionData": [{"Index": 0, "Records": records}]}]
    return {"Acks": -1, "TimeoutMs": 30_000, "TopicData": data}


def fetch(topic: str, offset: int, partitions: int = 1, wait_ms: int = 0) -> Message:
    each = {"FetchOffset": offset, "PartitionMaxBytes": MIB}
    wanted = [{"Partition": index, **each} for index in range(partitions)]
    return {"MaxWaitMs": wait_ms, "MinBytes": 1, "Topics": [{"Topic": topic, "Partitions": wanted}]}


def frame(api: str, version: int, request: Message) -> bytes:
    """For a version that is not flexible."""
    header = struct.pack(">hhih", specifications()[f"{api}Request"]["apiKey"], version, 0, -1)
    body = header + Codec(f"{api}Request", version).encode(request)
    return len(body).to_bytes(4) + body


class Crowd(ExitStack):
    """The clients that misbehave. Closing it ends them."""

    def __init__(self, broker: Broker) -> None:
        super().__init__()
        self.broker = broker
        self._unsent: dict[socket.socket, memoryview] = {}

    def add(self, count: int, data: bytes) -> None:
        """Each sends `data` as fast as it is taken, and reads nothing."""
        for _ in range(count):
            client = self.enter_context(socket.create_connection((HOST, self.broker.port)))
            client.setblocking(False)
            # A reset leaves no port waiting.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * KIB)
            self._unsent[client] = memoryview(data)

    def press_on(self) -> None:
        for client, data in list(self._unsent.items()):
            try:
                with suppress(BlockingIOError):
                    self._unsent[client] = data[client.send(data) :]
            except ConnectionError:
                self._unsent[client] = data[:0]
            if not self._unsent[client]:
                del self._unsent[client]

    def flood(self) -> None:
        load = ("--topic=flood", "--partitions=64", "--connections=64", "--batch-bytes=900KiB")
        line = command(self.broker, "bench", "produce", *load, "--bytes=16GiB")
        quiet = subprocess.DEVNULL
        process = self.enter_context(subprocess.Popen(line, stdout=quiet, stderr=quiet))
        self.callback(process.kill)

    def deafen(self) -> None:
        self.add(400, frame("Fetch", 4, fetch("cold", 0)) * 20)

    def idle(self) -> None:
        self.add(9000, frame("ApiVersions", 0, {}))

    def trickle(self) -> None:
        for count, length in ((300, 60 * KIB), (100, MIB), (10, 100 * MIB)):
            self.add(count, length.to_bytes(4) + bytes(length - 1))

    def inflate(self) -> None:
        self.add(50, frame("Produce", 7, produce("bombs", 129 * MIB, batches.GZIP)) * 20)

    def poll(self) -> None:
        self.add(20, frame("Fetch", 4, fetch("cold", 1, 100_000, wait_ms=10**9)))

    def amplify(self) -> None:
        names = [{"Name": f"{number:x}"} for number in range(499_999)]
        self.add(4, frame("Metadata", 4, {"Topics": names, "AllowAutoTopicCreation": False}))


Load = Callable[[Crowd], None]
ALONE: dict[str, tuple[str, list[Load]]] = {
    "flood": ("64 producers, faster than the disk", [Crowd.flood]),
    "deaf": ("400 consumers that never read", [Crowd.deafen]),
    "trickle": ("410 requests that never end", [Crowd.trickle]),
    "inflate": ("50 producers of batches that inflate past the limit", [Crowd.inflate]),
    "poll": ("20 endless polls of 100,000 partitions", [Crowd.poll]),
    "amplify": ("4 requests for 499,999 topics", [Crowd.amplify]),
}
EVERYTHING = [load for _, loads in ALONE.values() for load in loads]
ROWS = {
    "none": ("nothing", []),
    "idle": ("10,000 connections", [Crowd.idle, lambda crowd: crowd.add(1000, b"")]),
    **ALONE,
    "all": (
        "all of these, on 10,000 connections",
        [Crowd.idle, *EVERYTHING, lambda crowd: crowd.add(52, b"")],
    ),
}


def call(client: Connection, api: str, version: int, request: Message) -> Message:
    return client.receive(client.send(api, version, request))


def behave(client: Connection, requests: list[Message], until: float) -> list[float]:
    """Writes each batch in turn and reads it back, and gives the seconds that each took."""
    delays: list[float] = []
    while time.monotonic() < until:
        began = time.monotonic()
        reply = call(client, "Produce", 7, requests[len(delays) % len(requests)])
        answer = reply["Responses"][0]["PartitionResponses"][0]
        reply = call(client, "Fetch", 4, fetch("good", answer["BaseOffset"]))
        if answer["ErrorCode"] or not reply["Responses"][0]["Partitions"][0]["Records"]:
            raise BenchmarkError(f"the good client was not served: {answer}")
        delays.append(time.monotonic() - began)
        time.sleep(0.02)
    return delays


@contextmanager
def prepared(arguments: argparse.Namespace) -> Iterator[Broker]:
    settings = {"memory.bytes": str(arguments.memory), "num.shards": str(SHARDS)}
    with (
        MemoryCap(arguments.memory + OVERHEAD_BYTES).launcher() as launcher,
        running(Corelane, arguments.data, launcher, settings) as broker,
    ):
        with closing(Connection((HOST, broker.port), "setup")) as client:
            topics = [{"Name": name} for name in ("cold", "good", "bombs")]
            call(client, "Metadata", 4, {"Topics": topics})
            call(client, "Produce", 7, produce("cold", 900 * KIB))
        broker.stop()
        broker.start()
        yield broker


def measure(arguments: argparse.Namespace, name: str, loads: list[Load]) -> None:
    requests = [produce("good", value_bytes) for value_bytes in (100, 16 * KIB, 256 * KIB)]
    with (
        prepared(arguments) as broker,
        closing(Connection((HOST, broker.port), "good")) as client,
        ThreadPoolExecutor() as threads,
        Crowd(broker) as crowd,
    ):
        for load in loads:
            load(crowd)
        served = threads.submit(behave, client, requests, time.monotonic() + arguments.seconds)
        while not served.done():
            crowd.press_on()
            time.sleep(0.01)
        broker.check_running()
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{broker.pid}/status").read_text())
        delays = served.result()
    median_ms, worst_ms = 1000 * statistics.median(delays), 1000 * max(delays)
    print(f"| {name} | {int(peak[0]) // KIB:,} | {median_ms:,.1f} | {worst_ms:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run overload", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    add("--memory", type=size, default="256MiB", help="memory.bytes (%(default)s)")
    add("--seconds", type=float, default=15, help="for each row (%(default)s)")
    add("--data", type=Path, default="/var/tmp", help="(%(default)s)")
    arguments = parser.parse_args()
    _, files_max = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files_max, files_max))
    print("| beside the good client | peak resident, MiB | its median, ms | its worst, ms |")
    print("| --- | ---: | ---: | ---: |")
    with exit_on_failure():
        for row in arguments.rows:
            os.sync()
            measure(arguments, *ROWS[row])


if __name__ == "__main__":
    main()
