"""Three Corelane processes keep every promise to their clients, whatever is done to them."""

import os
import re
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress

import pytest

from faults import checker, replicas, workload
from faults.nemesis import Nemesis
from faults.network import Network
from harness.brokers import BrokerError, Corelane
from harness.nodes import IDS, Nodes
from harness.security import OPEN, Stronghold
from harness.seeds import SEED

SECONDS = float(os.environ.get("CORELANE_FAULT_SECONDS", "0"))
IS_SECURED = os.environ.get("CORELANE_FAULT_SECURE") == "1"

pytestmark = pytest.mark.one_node(reason="it starts a cluster of its own")


@pytest.fixture
def network():
    with closing(Network()) as network:
        yield network


@pytest.fixture
def stronghold(tmp_path):
    return Stronghold(tmp_path / "certificates") if IS_SECURED else None


@pytest.fixture
def nodes(request, tmp_path, network, stronghold):
    if request.config.getoption("broker") != Corelane.name:
        pytest.skip("it relies on Corelane's growth from one node and its verify command")
    print(f"CORELANE_SEED={SEED}; the logs and the history are in {tmp_path}")
    settings = workload.BROKER_SETTINGS | (stronghold.settings if stronghold else {})
    access = stronghold.administrator if stronghold else OPEN
    with Nodes(Corelane, tmp_path, settings, network.route, access) as nodes:

        def processes():
            found = {}
            for node in IDS:
                with suppress(BrokerError):
                    found[node] = nodes[node].pid
            return found

        network.processes = processes
        for node in IDS:
            nodes[node].settings["num.shards"] = str(1 + node % 2)
        yield nodes


def admit_workload(nodes, stronghold, directory):
    """Returns the access of a user who has the workload's rights from ACLs alone."""
    if not stronghold:
        return OPEN
    command = [Corelane.binary(), "acl", "add", "--user", stronghold.user.user]
    command += ["--bootstrap-server", nodes[IDS[0]].address]
    command += ["--command-config", stronghold.administrator.write(directory / "administrator")]
    for rights in (
        *(("read,write", "--topic", topic) for topic in workload.TOPICS),
        ("read", "--group", "*"),
        ("write", "--transactional-id", "*"),
    ):
        subprocess.run([*command, "--operation", *rights], check=True, stdout=subprocess.DEVNULL)
    return stronghold.user


def judge(nodes, clients, faults):
    history = clients.finish()
    anomalies = checker.check(history, workload.ALLOWANCES)
    print(
        f"seed {SEED}: {faults.total()} faults {dict(faults)}\n"
        f"{sum(not write.error for write in history.writes)} records acknowledged, "
        f"{sum(step.event == 'read' for step in history.steps)} read in groups, "
        f"{len(history.found)} left after cleaning; "
        f"transactions {dict(Counter(history.outcomes.values()))}; "
        f"{len(anomalies)} anomalies {dict(Counter(each.kind for each in anomalies))}"
    )
    assert not anomalies, "\n".join(map(str, anomalies[:30]))

    nodes.await_in_sync()
    layout = nodes.layout(IDS[0])
    nodes.stop()
    for placement in layout:
        topic, name = placement.topic, f"{placement.topic}-{placement.index}"
        logs = [replicas.read(nodes[node].data / name) for node in placement.replicas]
        is_compacted, expires = topic not in ("kept", "expiring"), topic == "expiring"
        assert list(replicas.differences(logs, is_compacted, expires)) == [], name
        if topic in workload.TOPICS:
            assert len({log[-1].last_offset for log in logs}) == 1, f"{name} has several ends"
    for node in IDS:
        subprocess.run([Corelane.binary(), "verify", nodes[node].data], check=True)
        log = nodes[node].log.read_text(errors="replace")
        assert re.findall(".*(?:panicked|stopping at once).*", log) == []
    return history


def test_faults_break_no_promise(nodes, network, stronghold, tmp_path):
    nemesis = Nemesis(nodes, network, SEED)
    nemesis.start_alone()
    user = admit_workload(nodes, stronghold, tmp_path)
    with workload.running(nodes, tmp_path, f"-seed={SEED}", access=user) as clients:
        deadline = time.monotonic() + SECONDS
        clients.await_progress()
        nemesis.grow()
        for count, _ in enumerate(nemesis.strikes(), start=1):
            clients.await_progress()
            if count >= len(nemesis.faults) and time.monotonic() > deadline:
                break
        history = judge(nodes, clients, nemesis.counts)
    assert {"committed", "aborted"} <= set(history.outcomes.values())


def test_a_rolling_restart_fails_no_produce_and_loses_none_with_acks_1(nodes, stronghold, tmp_path):
    for node in IDS:
        # Only a broker that stops lets its followers catch up first; a preferred election does not.
        nodes[node].settings["auto.leader.rebalance.enable"] = "false"
    nodes.start()
    user = admit_workload(nodes, stronghold, tmp_path)
    with workload.running(nodes, tmp_path, f"-seed={SEED}", "-leader-acks", access=user) as clients:
        clients.await_progress()
        for node in IDS:
            nodes[node].stop()
            clients.await_progress()
            nodes.start()
            nodes.await_in_sync()
        history = judge(nodes, clients, Counter(terminate=len(IDS)))
    assert [write for write in history.writes if write.error] == []
    assert any(write.entry.record.producer == "plain" for write in history.writes)
