"""Measures what scraping a broker of many partitions costs its clients. Start with `run scrape`.

Every partition has records and a group's offset. A steady producer runs alone and beside the
scrapes in turn. The broker has one core, and the producer and the scraper share another.
"""

import argparse
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from compare import take_a_core
from harness.brokers import HOST, Broker, Corelane, free_port
from operations import STEADY, command, row, running
from rows import KIB, SETTLE_S, BenchmarkError, Load, bench, exit_on_failure

TOPIC, GROUP = "wide", "readers"
SCRAPE_INTERVAL_S = 1
TURN_S = 5


def fill(broker: Broker, partitions: int) -> None:
    load = Load(TOPIC, partitions, batch_bytes=4 * KIB, batches_per_request=100)
    bench(broker, *load.arguments, f"--bytes={partitions * 16 * KIB}")
    reset = command(broker, "group", "reset", GROUP, f"--topic={TOPIC}", "--to=start", "--yes")
    subprocess.run(reset, check=True, stdout=subprocess.DEVNULL)
    time.sleep(SETTLE_S)


def scrape_ms_and_kib(listener: str) -> tuple[float, float]:
    began = time.monotonic()
    with closing(HTTPConnection(listener, timeout=TURN_S)) as connection:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
    if f'group="{GROUP}"' not in page:
        raise BenchmarkError("a scrape lacked the group's lag")
    return 1000 * (time.monotonic() - began), len(page) / KIB


def steady_ms(broker: Broker) -> tuple[float, float]:
    latency = bench(broker, *STEADY, f"--duration={TURN_S}")["latency_ms"]
    return latency["p99"], latency["max"]


def measure(arguments: argparse.Namespace) -> None:
    if arguments.turns < 1:
        raise BenchmarkError("--turns must be at least 1")
    pinned = ["taskset", "--cpu-list", str(take_a_core())]
    listener = f"{HOST}:{free_port()}"
    alone, beside, scrapes = [], [], []
    with (
        running(Corelane, arguments.data, pinned, {"http.listener": listener}) as broker,
        ThreadPoolExecutor(1) as background,
    ):
        fill(broker, arguments.partitions)
        steady_ms(broker)
        for _ in range(arguments.turns):
            alone.append(steady_ms(broker))
            producing = background.submit(steady_ms, broker)
            while not wait([producing], SCRAPE_INTERVAL_S).done:
                scrapes.append(scrape_ms_and_kib(listener))
            beside.append(producing.result())
    print("| | p99, ms | slowest, ms |\n| --- | ---: | ---: |")
    row("alone", columns(alone))
    row("beside a scrape a second", columns(beside))
    print("\n| | ms | KiB |\n| --- | ---: | ---: |")
    row("a scrape", columns(scrapes))


def columns(pairs: list[tuple[float, float]]) -> list[list[float]]:
    return [list(column) for column in zip(*pairs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run scrape", description=__doc__)
    parser.add_argument("--partitions", type=int, default=10_000, help="(%(default)s)")
    parser.add_argument("--turns", type=int, default=5, help="(%(default)s)")
    parser.add_argument("--data", type=Path, default="/var/tmp", help="(%(default)s)")
    with exit_on_failure():
        measure(parser.parse_args())


if __name__ == "__main__":
    main()
