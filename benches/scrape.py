"""Measures what scraping a broker of many partitions costs its clients. Start with `run scrape`.

Every partition has records and a group's offset. A steady producer runs alone and beside the
scrapes in turn. The broker has one core, and the producer and the scraper share another.
"""

import argparse
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from harness.brokers import HOST, Broker, Corelane, free_port
from operations import STEADY, command, row, running
from rows import KIB, BenchmarkError, Load, bench, exit_on_failure

TOPIC, GROUP = "wide", "readers"
SCRAPE_INTERVAL_S = 1
TURN_S = 5
# Corelane writes its tails within ten seconds.
SETTLE_S = 12


def fill(broker: Broker, partitions: int) -> None:
    load = Load(TOPIC, partitions, batch_bytes=4 * KIB, batches_per_request=100)
    bench(broker, *load.arguments, f"--bytes={partitions * 16 * KIB}")
    reset = command(broker, "group", "reset", GROUP, f"--topic={TOPIC}", "--to=start", "--yes")
    subprocess.run(reset, check=True, stdout=subprocess.DEVNULL)
    time.sleep(SETTLE_S)


@contextmanager
def scraping(url: str) -> Iterator[list[tuple[float, str]]]:
    """Gathers how many milliseconds each scrape took, and its page."""
    scrapes: list[tuple[float, str]] = []
    done = threading.Event()

    def scrape() -> None:
        while not done.wait(SCRAPE_INTERVAL_S):
            began = time.monotonic()
            with urlopen(url) as response:
                page = response.read().decode()
            scrapes.append((1000 * (time.monotonic() - began), page))

    thread = threading.Thread(target=scrape)
    thread.start()
    try:
        yield scrapes
    finally:
        done.set()
        thread.join()


def steady_ms(broker: Broker) -> tuple[float, float]:
    latency = bench(broker, *STEADY, f"--duration={TURN_S}")["latency_ms"]
    return latency["p99"], latency["max"]


def measure(arguments: argparse.Namespace) -> None:
    load_core, broker_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {load_core})
    pinned = ["taskset", "--cpu-list", str(broker_core)]
    listener = f"{HOST}:{free_port()}"
    alone, beside, scrapes = [], [], []
    with running(Corelane, arguments.data, pinned, {"http.listener": listener}) as broker:
        fill(broker, arguments.partitions)
        steady_ms(broker)
        for _ in range(arguments.turns):
            alone.append(steady_ms(broker))
            with scraping(f"http://{listener}/metrics") as taken:
                beside.append(steady_ms(broker))
            scrapes += taken
    if not scrapes or not all(f'group="{GROUP}"' in page for _, page in scrapes):
        raise BenchmarkError("a scrape lacked the group's lag")
    print("| | p99, ms | slowest, ms |\n| --- | ---: | ---: |")
    for name, turns in (("alone", alone), ("beside a scrape a second", beside)):
        row(name, [list(column) for column in zip(*turns, strict=True)])
    print("\n| | ms | KiB |\n| --- | ---: | ---: |")
    row("a scrape", [[ms for ms, _ in scrapes], [len(page) / KIB for _, page in scrapes]])


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run scrape", description=__doc__)
    parser.add_argument("--partitions", type=int, default=10_000, help="(%(default)s)")
    parser.add_argument("--turns", type=int, default=5, help="(%(default)s)")
    parser.add_argument("--data", type=Path, default="/var/tmp", help="(%(default)s)")
    with exit_on_failure():
        measure(parser.parse_args())


if __name__ == "__main__":
    main()
