"""Kafka Streams and Kafka Connect keep their promises while they and the broker are killed."""

import json
import random
import time
from collections import Counter, defaultdict
from contextlib import closing
from http.client import HTTPConnection

import pytest

from harness.applications import Application
from harness.brokers import HOST, free_port
from harness.cluster import QUICK_COORDINATORS, wait_for
from harness.contract import ClientError
from harness.feed import Feed
from harness.groups import committed_offsets, partitions_of
from harness.readers import CommittedReader
from harness.scenarios import Scenario
from harness.seeds import SEED

BROKER_SETTINGS = QUICK_COORDINATORS
ROUNDS = 2
WORDS = [f"word{n}" for n in range(20)]


def stable_offsets(cluster, group):
    """A transaction's records can be readable before its marker has reached the offsets."""
    unstable_offset_commit = 88
    try:
        return committed_offsets(cluster, group)
    except ClientError as error:
        if error.code != unstable_offset_commit:
            raise
        return {}


def streams_counts_exactly(cluster, name):
    print(f"replay the load, though not its timing, with CORELANE_SEED={SEED}")
    words, moments, sent = random.Random(SEED), random.Random(SEED), Counter()

    def sentence():
        chosen = words.choices(WORDS, k=5)
        sent.update(chosen)
        return " ".join(chosen).encode()

    lines, counts = f"{name}.lines", f"{name}.counts"
    for topic in (lines, counts):
        cluster.create(topic, 3)
    with (
        Application(cluster, "WordCount", [lines, counts]) as application,
        CommittedReader(cluster, counts) as reader,
    ):
        application.settings |= {
            "application.id": name,
            "processing.guarantee": "exactly_once_v2",
            "replication.factor": cluster.replicas,
            "state.dir": application.directory / "state",
            "num.stream.threads": 2,
            # Every count is sent on, so that one too many or too few shows at once.
            "statestore.cache.max.bytes": 0,
            # As static members, new threads need not wait for the sessions of the killed ones.
            "group.instance.id": name,
            "consumer.heartbeat.interval.ms": 300,
        }

        def catch_up():
            reader.await_count(sent.total(), application.check_running)
            # The next kill then comes at any point of a transaction, which lasts 100 ms.
            time.sleep(moments.uniform(0, 0.2))

        application.start()
        with Feed(cluster, partitions_of(lines, 3), sentence, pause_s=0.01) as feed:
            for _ in range(ROUNDS):
                catch_up()
                application.crash()
                catch_up()
                yield
        catch_up()
        wait_for(lambda: stable_offsets(cluster, name).items() >= feed.ends.items(), True, 0.2)

    seen = defaultdict(list)
    for record in reader.records:
        seen[record.key.decode()].append(int(record.value))
    assert seen == {word: list(range(1, count + 1)) for word, count in sent.items()}


def ask(port, method, path, body=None):
    """Returns the answer of Connect's REST interface, or why there is none."""
    try:
        with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
    except OSError as error:
        return {"failure": error}
    return json.loads(text) if response.status < 300 else {"failure": text}


def worker_settings(cluster, name, port):
    settings = {
        "group.id": name,
        "listeners": f"http://{HOST}:{port}",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "exactly.once.source.support": "enabled",
        "consumer.isolation.level": "read_committed",
        "offset.flush.interval.ms": 300,
        "offset.storage.partitions": 3,
        "plugin.discovery": "service_load",
        "scheduled.rebalance.max.delay.ms": 0,
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 300,
        "consumer.session.timeout.ms": 6000,
        "consumer.heartbeat.interval.ms": 300,
    }
    for store in ("config", "offset", "status"):
        settings[f"{store}.storage.topic"] = f"{name}.{store}"
        settings[f"{store}.storage.replication.factor"] = cluster.replicas
    return settings


def connect_moves_a_file(cluster, name):
    cluster.create(name)
    port = free_port()
    with Application(cluster, "org.apache.kafka.connect.cli.ConnectDistributed") as worker:
        source, sink = worker.directory / "source", worker.directory / "sink"
        for file in (source, sink):
            file.touch()

        def move(label):
            with source.open("a") as file:
                file.writelines(f"{label}, line {n}\n" for n in range(500))
            wait_for(lambda: sink.read_text().count("\n"), source.read_text().count("\n"), 0.1)
            assert sink.read_text() == source.read_text()
            # After a crash, a sink repeats what it has not committed.
            wait_for(sink_has_committed, True, 0.2)

        def sink_has_committed():
            with CommittedReader(cluster, name) as reader:
                reader.await_count(source.read_text().count("\n"))
            return (
                sum(committed_offsets(cluster, "connect-sink").values()) > reader.records[-1].offset
            )

        worker.settings |= worker_settings(cluster, name, port)
        worker.start()
        wait_for(lambda: ask(port, "GET", "/connectors"), [], 0.2)
        for connector, settings in {
            "source": {"connector.class": "FileSource", "file": str(source), "topic": name},
            "sink": {"connector.class": "FileSink", "file": str(sink), "topics": name},
        }.items():
            # A worker refuses while it expects a rebalance.
            path = f"/connectors/{connector}/config"
            wait_for(lambda p=path, s=settings: ask(port, "PUT", p, s).get("failure"), None, 0.2)
        move("at first")
        yield
        move("after the broker's crash")
        worker.crash()
        move("after the worker's crash")


SCENARIOS = [Scenario(streams_counts_exactly), Scenario(connect_moves_a_file)]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_application(outcomes, scenario):
    outcomes[str(scenario)].result()
