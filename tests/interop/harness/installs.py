"""Installs each language's clients into the cache, and builds the drivers that need building."""

import functools
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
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

    def install(folder: Path) -> None:
        _run("go", "build", "-C", GO_SOURCES, "-o", folder / "driver")

    return cache.installed("go", GO_SOURCES.iterdir(), install) / "driver"


@functools.cache
def java() -> Path:
    """Returns the folder of the Java driver's classes."""
    source = kafka.JAVA_SOURCES / "Driver.java"

    def install(folder: Path) -> None:
        _run("javac", "-proc:none", "-cp", kafka.jars() / "*", "-d", folder, source)

    return cache.installed("java", [source, kafka.JAVA_SOURCES / "pom.xml"], install)


INSTALLS: Mapping[str, Callable[[], Path]] = {
    "kafka": kafka.jars,
    "python": python,
    "node": node,
    "go": go,
    "java": java,
}


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)
