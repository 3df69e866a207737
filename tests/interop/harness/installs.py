"""Installs each language's clients into the cache, and builds the drivers that need building."""

import functools
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from harness import cache, kafka

GO_SOURCES = cache.SUITE / "go"
NODE_SOURCES = cache.SUITE / "node"


@functools.cache
def python() -> Path:
    """Returns a virtual environment with the Python clients, pytest and the linters."""
    requirements = cache.SUITE / "requirements.txt"

    def install(folder: Path) -> None:
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin/pip", "install", "--quiet", "--requirement", requirements)

    return cache.installed("python", [requirements], install)


@functools.cache
def node() -> Path:
    """Returns a `node_modules` folder with kafkajs, its codecs and ESLint."""
    pins = [NODE_SOURCES / "package.json", NODE_SOURCES / "package-lock.json"]

    def install(folder: Path) -> None:
        for pin in pins:
            shutil.copy(pin, folder)
        _run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder)

    return cache.installed("node", pins, install) / "node_modules"


@functools.cache
def go() -> Path:
    """Returns the binary that drives the Go clients."""
    return _go_program("driver", GO_SOURCES.glob("*.go"), "build", ".")


@functools.cache
def load() -> Path:
    """Returns the load generator for the benchmarks of groups and transactions."""
    return _go_program("load", GO_SOURCES.glob("load/*.go"), "build", "./load")


@functools.cache
def delay() -> Path:
    """Returns the load generator for the benchmark of delayed delivery."""
    return _go_program("delay", GO_SOURCES.glob("delay/*.go"), "build", "./delay")


@functools.cache
def cluster() -> Path:
    """Returns the client of the fault tests and of the cluster benchmarks."""
    return _go_program("cluster", GO_SOURCES.glob("cluster/*.go"), "build", "./cluster")


@functools.cache
def franz_tests() -> Path:
    """Returns the test binary of franz-go's own client package."""
    return _go_program("kgo", [], "test", "-c", "-vet=off", "github.com/twmb/franz-go/pkg/kgo")


@functools.cache
def java() -> Path:
    """Returns the folder of the classes of the Java driver and of the applications."""
    sources = list(kafka.JAVA_SOURCES.glob("*.java"))

    def install(folder: Path) -> None:
        _run("javac", "-proc:none", "-cp", kafka.jars() / "*", "-d", folder, *sources)
        # Connect finds its connectors through Java's service loader.
        services = folder / "META-INF/services"
        services.mkdir(parents=True)
        for kind in ("Source", "Sink"):
            service = f"org.apache.kafka.connect.{kind.lower()}.{kind}Connector"
            (services / service).write_text(f"File{kind}\n")

    return cache.installed("java", [*sources, kafka.JAVA_SOURCES / "pom.xml"], install)


INSTALLS: Mapping[str, Callable[[], Path]] = {
    "kafka": kafka.jars,
    "python": python,
    "node": node,
    "go": go,
    "java": java,
}


def _go_program(name: str, sources: Iterable[Path], verb: str, *arguments: str) -> Path:
    def install(folder: Path) -> None:
        _run("go", verb, "-C", GO_SOURCES, "-o", folder / name, *arguments)

    shared = [GO_SOURCES / "go.mod", GO_SOURCES / "access/access.go"]
    return cache.installed(f"go-{name}", [*shared, *sources], install) / name


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)
