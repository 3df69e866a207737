"""MirrorMaker 2, with the settings in the manual, from Kafka to Corelane and the other way."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest

from harness import kafka
from harness.brokers import Corelane, Kafka
from harness.cache import SUITE
from harness.cluster import QUICK_COORDINATORS, Cluster, wait_for

pytestmark = pytest.mark.skipif(
    os.environ.get("CORELANE_MIRROR") != "1", reason="fetches more jars; set CORELANE_MIRROR=1"
)


@contextmanager
def mirroring(old, new, directory):
    pairs = re.findall(r"^(\S+) = (.*)$", (SUITE.parents[1] / "docs/moving.md").read_text(), re.M)
    settings = {key: "1" if key.endswith("replication.factor") else value for key, value in pairs}
    settings |= {"old.bootstrap.servers": old.address, "new.bootstrap.servers": new.address}
    file = directory / "mirror.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    java = ["java", *kafka.SHORT_LIVED_JVM, "-cp", kafka.jars("mirror.xml") / "*"]
    with subprocess.Popen([*java, "org.apache.kafka.connect.mirror.MirrorMaker", file]) as process:
        try:
            yield
        finally:
            process.kill()


def run(broker, line, text=""):
    """Our commands, which so are tried against Kafka too. Gives nothing for a failure."""
    command = [Corelane.binary(), *line.split(), "--bootstrap-server", broker.address]
    return subprocess.run(command, input=text, capture_output=True, text=True).stdout


def write(broker, numbers):
    run(broker, "produce t --key-separator : -H h=1", "".join(f"{n}:v{n}\n" for n in numbers))


def records(broker):
    return sorted(run(broker, "consume t --exit --json").splitlines())


@pytest.mark.parametrize("kinds", [(Kafka, Corelane), (Corelane, Kafka)], ids=["here", "back"])
def test_records_settings_and_offsets_arrive(kinds, tmp_path):
    old, new = (kind(tmp_path / kind.name, QUICK_COORDINATORS) for kind in kinds)
    with old, new, closing(Cluster(old)) as source, ExitStack() as stack:
        source.create("t", 3, {"retention.ms": "86400000"})
        write(old, range(100))
        assert len(run(old, "consume t --group g --exit").splitlines()) == 100
        stack.enter_context(mirroring(old, new, tmp_path))
        wait_for(lambda: records(new), records(old), 1)

        write(old, range(100, 200))
        assert len(run(old, "consume t --group g --exit").splitlines()) == 100
        wait_for(lambda: records(new), records(old), 1)
        wait_for(lambda: '"lag":0,' in run(new, "group list --json"), True, 1)
        configs = json.loads(run(new, "topic describe t --json"))["configs"]
        assert configs["retention.ms"]["value"] == "86400000"

        assert "deleted 200 offset" in run(old, "topic trim t --before end --yes")
        assert records(old) == []
