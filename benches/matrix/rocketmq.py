"""Apache RocketMQ with sync flush: its jars, one broker with its name server, and its load."""

import functools
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from compare import ShippedKafka
from harness import cache
from harness.brokers import HOST, START_TIMEOUT_S, Broker, free_port

SOURCES = Path(__file__).resolve().parent.parent / "rocketmq"
# As in RocketMQ's own start scripts.
OPENS = (
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-exports=java.base/sun.nio.ch=ALL-UNNAMED",
    "--add-exports=java.base/jdk.internal.ref=ALL-UNNAMED",
)
PATIENCE_MS = "60000"


@functools.cache
def jars() -> Path:
    pom = SOURCES / "pom.xml"

    def install(folder: Path) -> None:
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        options = ["--batch-mode", "--quiet", "--strict-checksums", "--file", str(pom)]
        subprocess.run(["mvn", *options, *goal], check=True, stdout=sys.stderr)

    return cache.installed("rocketmq", [pom], install)


@functools.cache
def _classes() -> Path:
    sources = list(SOURCES.glob("*.java"))

    def install(folder: Path) -> None:
        options = ["-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-d", str(folder)]
        subprocess.run(["javac", *options, "-cp", jars() / "*", *sources], check=True)
        services = folder / "META-INF/service"
        services.mkdir(parents=True)
        (services / "org.apache.rocketmq.store.ha.HAService").write_text("NoReplication\n")

    return cache.installed("rocketmq-classes", [*sources, SOURCES / "pom.xml"], install)


def install() -> None:
    _classes()


class RocketMq(Broker):
    """`address` is the name server's, which is idle under load and so is not measured."""

    name = "rocketmq"
    clean_exit_status = 128 + signal.SIGTERM
    # Its own script asks for a heap of 8 GiB, which no cap here would hold.
    jvm_flags: Sequence[str] = ShippedKafka.jvm_flags
    _name_server: subprocess.Popen[bytes] | None = None

    def load(self, *arguments: str) -> list[str]:
        flags = ["-Xmx2G", "-Xms2G", "-XX:+UseParallelGC"]
        return [*self._java("Load", flags, "client"), self.address, *arguments]

    def discard(self) -> None:
        super().discard()
        if self._name_server is not None:
            self._name_server.kill()
            self._name_server.wait()
            self._name_server = None

    def _prepare(self) -> list[str]:
        self._start_name_server()
        settings = {
            "flushDiskType": "SYNC_FLUSH",
            "namesrvAddr": self.address,
            "bindAddress": HOST,
            "brokerIP1": HOST,
            "brokerIP2": HOST,
            "brokerName": "broker",
            "listenPort": str(_free_broker_port()),
            "storePathRootDir": str(self.data),
            # The other brokers index no keys in these rows.
            "messageIndexEnable": "false",
            # By default it refuses what has waited 200 ms, where the others make a producer wait.
            "brokerFastFailureEnable": "false",
            "osPageCacheBusyTimeOutMills": PATIENCE_MS,
            "syncFlushTimeout": PATIENCE_MS,
            # For reading back, which is not measured.
            "maxTransferCountOnMessageInDisk": "1024",
            "maxTransferBytesOnMessageInDisk": str(4 << 20),
            "maxTransferCountOnMessageInMemory": "1024",
            "maxTransferBytesOnMessageInMemory": str(4 << 20),
            **self.settings,
        }
        main = self._java("org.apache.rocketmq.broker.BrokerStartup", self.jvm_flags, "broker")
        return [*main, "-c", self._properties("broker", settings)]

    def _start_name_server(self) -> None:
        settings = {"bindAddress": HOST, "listenPort": str(self.port)}
        flags = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        main = self._java("org.apache.rocketmq.namesrv.NamesrvStartup", flags, "namesrv")
        with self.log.open("ab") as log:
            self._name_server = subprocess.Popen(
                [*main, "-c", self._properties("namesrv", settings)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
            )
        self._await_boots(1)

    def _await_ready(self) -> None:
        self._await_boots(2)

    def _await_boots(self, count: int) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.log.read_text(errors="replace").count("boot success") < count:
            if self.is_started:
                self.check_running()
            if time.monotonic() > deadline:
                raise self._error(f"did not start within {START_TIMEOUT_S} s")
            time.sleep(0.1)

    def _properties(self, name: str, settings: dict[str, str]) -> str:
        file = self.directory / f"{name}.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return str(file)

    def _java(self, main_class: str, flags: Sequence[str], role: str) -> list[str]:
        """The jars of other roles are left out, since each would impose its own logging."""
        others = tuple(f"rocketmq-{name}-" for name in {"broker", "namesrv"} - {role})
        own = [jar for jar in sorted(jars().glob("*.jar")) if not jar.name.startswith(others)]
        homes = [f"-D{home}={self.directory}" for home in ("user.home", "rocketmq.home.dir")]
        return [
            "java",
            *flags,
            *OPENS,
            *homes,
            "-cp",
            ":".join(map(str, [_classes(), *own])),
            main_class,
        ]


def _free_broker_port() -> int:
    """A broker also listens two ports below its own."""
    while True:
        port = free_port()
        try:
            socket.create_server((HOST, port - 2)).close()
        except OSError:
            continue
        return port
