"""Runs a broker by hand. From `tests/interop`: `python3 -m harness start kafka DIRECTORY`."""

import argparse
import os
import select
import signal
import sys
from pathlib import Path

from harness.brokers import BROKERS, STOP_TIMEOUT_S, BrokerError, parse_overrides
from harness.installs import INSTALLS


def start(name: str, directory: Path, overrides: list[str]) -> None:
    broker = BROKERS[name](directory, parse_overrides(overrides))
    broker.start()
    (directory / "pid").write_text(f"{broker.pid}\n")
    print(broker.address)


def stop(directory: Path) -> None:
    pid = int((directory / "pid").read_text())
    process = os.pidfd_open(pid)
    # Process ids are reused; a broker is known by its working directory.
    if Path(f"/proc/{pid}/cwd").resolve() != directory.resolve():
        raise BrokerError(f"process {pid} is not the broker of {directory}")
    signal.pidfd_send_signal(process, signal.SIGTERM)
    exited, _, _ = select.select([process], [], [], STOP_TIMEOUT_S)
    if not exited:
        raise BrokerError(f"process {pid} ignored SIGTERM for {STOP_TIMEOUT_S} s")
    (directory / "pid").unlink()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m harness", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    installing = commands.add_parser("install", help="install into the cache and print the path")
    installing.add_argument("name", choices=INSTALLS)
    starting = commands.add_parser("start", help="start a broker and print its address")
    starting.add_argument("broker", choices=BROKERS)
    starting.add_argument("directory", type=Path)
    starting.add_argument("--override", action="append", default=[], metavar="KEY=VALUE")
    stopping = commands.add_parser("stop", help="stop the broker started in a directory")
    stopping.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    try:
        match arguments.command:
            case "install":
                print(INSTALLS[arguments.name]())
            case "start":
                start(arguments.broker, arguments.directory, arguments.override)
            case "stop":
                stop(arguments.directory)
    except (BrokerError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
