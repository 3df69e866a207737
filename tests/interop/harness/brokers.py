"""Starts and stops one broker, Corelane or Apache Kafka, on free loopback ports.

A broker keeps its port and its data across restarts. This module knows nothing of clients.
"""

import base64
import os
import signal
import socket
import struct
import subprocess
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import ClassVar, Self

from harness import kafka
from harness.security import OPEN, Access

HOST = "127.0.0.1"
START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 120


class BrokerError(Exception):
    """A broker did not start or stop as it should."""


class Broker(ABC):
    """A broker process with its data in `directory/data` and its output in `directory/log`.

    `settings` and `launcher` apply from the next start. A launcher is a command prefix, such as
    `taskset`, that replaces itself with the broker. `access` is what gets in at `address`.
    """

    name: ClassVar[str]
    clean_exit_status: ClassVar[int]
    start_poll_s = 0.02

    def __init__(
        self,
        directory: Path,
        settings: Mapping[str, str] | None = None,
        launcher: Sequence[str] = (),
        port: int | None = None,
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        _require_disk(directory)
        self.directory = directory.resolve()
        self.data = self.directory / "data"
        self.log = self.directory / "log"
        self.settings = dict(settings or {})
        self.launcher = launcher
        self.access = OPEN
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Makes the directory ready for a start, and returns the broker's command line."""

    @property
    def pid(self) -> int:
        return self._running().pid

    @property
    def is_started(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        """Returns once the broker answers ApiVersions."""
        self.spawn()
        self.await_start()

    def spawn(self) -> None:
        """Does not wait, since a node of a cluster answers only once it has found a quorum."""
        command = [*self.launcher, *self._prepare()]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.directory
            )

    def await_start(self) -> None:
        try:
            self._await_ready()
        except BaseException:
            self.discard()
            raise

    def stop(self) -> None:
        """Sends SIGTERM, and raises unless the broker stops cleanly."""
        process = self._running()
        process.terminate()
        try:
            status = process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise self._error(f"ignored SIGTERM for {STOP_TIMEOUT_S} s") from None
        finally:
            self.discard()
        if status != self.clean_exit_status:
            raise self._error(f"answered SIGTERM with status {status}")

    def kill(self) -> None:
        """Sends SIGKILL, and raises if the broker had already died."""
        self.check_running()
        self.discard()

    def discard(self) -> None:
        """Ends the process, in whatever state it is."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Holds the process still, so that the requests sent meanwhile all reach it at once."""
        process = self._running()
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)

    def check_running(self) -> None:
        """Raises, with the end of its log, if the broker has died."""
        self._running()

    def log_tail(self, lines: int = 60) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if error is None and self._process is not None:
                self.stop()
        finally:
            self.discard()

    def _await_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not _answers_api_versions(self.port, self.access):
            self.check_running()
            if time.monotonic() > deadline:
                raise self._error(f"did not answer within {START_TIMEOUT_S} s")
            time.sleep(self.start_poll_s)

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise BrokerError(f"{self.name} is not started")
        if (status := self._process.poll()) is not None:
            raise self._error(f"exited with status {status}")
        return self._process

    def _error(self, what: str) -> BrokerError:
        return BrokerError(f"{self.name} {what}; {self.log} ends:\n{self.log_tail()}")


class Corelane(Broker):
    """The binary that `$CORELANE_BIN` names."""

    name = "corelane"
    clean_exit_status = 0

    @staticmethod
    def binary() -> Path:
        path = os.environ.get("CORELANE_BIN", "")
        if not Path(path).is_file():
            raise BrokerError(f"CORELANE_BIN must name the corelane binary, and is {path!r}")
        return Path(path).resolve()

    def _prepare(self) -> list[str]:
        settings = {
            "listeners": f"PLAINTEXT://{self.address}",
            "http.listener": "",
            "log.dirs": str(self.data),
            **self.settings,
        }
        command = [str(self.binary()), "serve"]
        for key, value in settings.items():
            command += ["--override", f"{key}={value}"]
        return command


class Kafka(Broker):
    """A single KRaft node with the values of the `server.properties` in Kafka's release."""

    name = "kafka"
    clean_exit_status = 128 + signal.SIGTERM
    jvm_flags: Sequence[str] = kafka.SHORT_LIVED_JVM

    RELEASE_SETTINGS: ClassVar[Mapping[str, str]] = {
        "process.roles": "broker,controller",
        "node.id": "1",
        "inter.broker.listener.name": "PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        "num.network.threads": "3",
        "num.io.threads": "8",
        "socket.send.buffer.bytes": "102400",
        "socket.receive.buffer.bytes": "102400",
        "socket.request.max.bytes": "104857600",
        "num.partitions": "1",
        "num.recovery.threads.per.data.dir": "2",
        "offsets.topic.replication.factor": "1",
        "share.coordinator.state.topic.replication.factor": "1",
        "share.coordinator.state.topic.min.isr": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "log.retention.hours": "168",
        "log.segment.bytes": "1073741824",
        "log.retention.check.interval.ms": "300000",
    }

    def _prepare(self) -> list[str]:
        controller = f"{HOST}:{free_port(other_than=self.port)}"
        settings = {
            **self.RELEASE_SETTINGS,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": str(self.data),
            **self.settings,
        }
        properties = self.directory / "server.properties"
        properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        if not (self.data / "meta.properties").exists():
            self._format(properties)
        return [*kafka.java("kafka.Kafka", [*self.jvm_flags, "-Dlog.level=INFO"]), str(properties)]

    def _format(self, properties: Path) -> None:
        cluster_id = self.settings.get("cluster.id") or new_cluster_id()
        arguments = ["format", f"--cluster-id={cluster_id}", f"--config={properties}"]
        with self.log.open("ab") as log:
            command = [*kafka.java("kafka.tools.StorageTool"), *arguments]
            if subprocess.run(command, stdout=log, stderr=log, check=False).returncode != 0:
                raise self._error("could not format its directory")


BROKERS: Mapping[str, type[Broker]] = {Corelane.name: Corelane, Kafka.name: Kafka}


def parse_overrides(overrides: Sequence[str]) -> dict[str, str]:
    """Turns `KEY=VALUE` arguments into settings."""
    return {key: value for key, _, value in (each.partition("=") for each in overrides)}


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _require_disk(directory: Path) -> None:
    command = ["stat", "--file-system", "--format=%T", str(directory)]
    file_system = subprocess.check_output(command, text=True).strip()
    if file_system in ("tmpfs", "ramfs"):
        raise BrokerError(f"{directory} is on {file_system}, which ignores direct I/O and syncs")


def free_port(other_than: int | None = None) -> int:
    while True:
        with socket.create_server((HOST, 0)) as listener:
            port: int = listener.getsockname()[1]
        if port != other_than:
            return port


def free_ports(count: int, other_than: int) -> list[int]:
    ports: set[int] = set()
    while len(ports) < count:
        ports.add(free_port(other_than))
    return list(ports)


def _answers_api_versions(port: int, access: Access) -> bool:
    api_key, version, correlation_id, null_client_id = 18, 0, 1, -1
    request = struct.pack(">hhih", api_key, version, correlation_id, null_client_id)
    no_error = struct.pack(">ih", correlation_id, 0)
    try:
        with (
            socket.create_connection((HOST, port), timeout=5) as plain,
            access.secure(plain) as connection,
        ):
            connection.sendall(len(request).to_bytes(4) + request)
            with connection.makefile("rb") as replies:
                return replies.read(int.from_bytes(replies.read(4))).startswith(no_error)
    except OSError:
        return False
