"""Apache Kafka's jars, as `java/pom.xml` pins them, and the command lines that run them."""

import functools
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from harness import cache

JAVA_SOURCES = cache.SUITE / "java"

# A program that runs for seconds spends more on the optimising compiler than it gains.
SHORT_LIVED_JVM = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


@functools.cache
def jars(pom_name: str = "pom.xml") -> Path:
    """Returns the folder of Kafka's jars, fetching them on first use."""
    pom = JAVA_SOURCES / pom_name

    def install(folder: Path) -> None:
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        options = ["--batch-mode", "--quiet", "--strict-checksums", "--file", str(pom)]
        subprocess.run(["mvn", *options, *goal], check=True, stdout=sys.stderr)

    return cache.installed("kafka", [pom], install)


def java(
    main_class: str, jvm_flags: Sequence[str] = SHORT_LIVED_JVM, classes: Sequence[Path] = ()
) -> list[str]:
    """Returns the command that runs `main_class` with Kafka's jars and `classes` on its path."""
    class_path = ":".join(str(entry) for entry in [*classes, jars() / "*"])
    logging = f"-Dlog4j2.configurationFile={JAVA_SOURCES / 'log4j2.properties'}"
    return ["java", *jvm_flags, logging, "-cp", class_path, main_class]
