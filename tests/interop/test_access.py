"""With logins and an authorizer, users get the same replies as from Apache Kafka."""

from contextlib import closing

import pytest

from differential.pair import started
from differential.wire import api_names
from harness.brokers import BROKERS, Kafka
from harness.clients import JAVA, Driver
from harness.seeds import SEEDS
from secured import logins, scenarios, walk
from secured.brokers import secured
from secured.requests import CASES
from secured.rights import replace_acls

# Kafka has nothing to compare it with. tests/broker/acls.rs checks its rights.
FIND_RECORDS = 20000

pytestmark = pytest.mark.one_node(reason="it starts a pair of single nodes to compare")


@pytest.fixture(scope="module")
def pair(request, tmp_path_factory):
    kinds = [Kafka, BROKERS[request.config.getoption("broker")]]
    with started(*(secured(kind, tmp_path_factory.mktemp(kind.name)) for kind in kinds)) as pair:
        yield pair


def test_every_request_needs_the_rights_that_it_needs_in_kafka(pair):
    pair.compare("walk", 0, walk.run)
    served = {(api, version) for api, versions in pair.versions.items() for version in versions}
    assert sorted(served - pair.sent) == []


def test_no_advertised_request_is_missing_from_the_walk(pair):
    if isinstance(pair.brokers[1], Kafka):
        pytest.skip("Kafka serves more")
    (_, reply), _ = pair.run("start", 0, lambda session: session.ask("ApiVersions", 0))
    advertised = {api_names().get(it["ApiKey"], it["ApiKey"]) for it in reply["ApiKeys"]}
    assert advertised - {case.api for case in CASES} == {FIND_RECORDS}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["decide", "manage"])
def test_random_acls_act_as_in_kafka(pair, name, seed):
    pair.compare(name, seed, getattr(scenarios, name))


@pytest.mark.parametrize("name", ["revoke", "create_by_asking", "subscribe_by_pattern"])
def test_rights_reach_as_far_as_in_kafka(pair, name):
    pair.compare(name, 0, getattr(scenarios, name))


@pytest.mark.parametrize("name", ["walk_as_a_stranger", "converse", "renew"])
def test_logins_go_as_in_kafka(pair, name):
    pair.compare(name, 0, getattr(logins, name))


@pytest.mark.parametrize("seed", SEEDS)
def test_scram_users_are_managed_as_in_kafka(pair, seed):
    pair.compare("users", seed, logins.manage_users)


def test_kafka_acls_manages_them(pair):
    pair.run("start", 0, lambda session: replace_acls(session, []))
    lines = [
        "--add --allow-principal User:a --producer --topic orders --transactional-id x",
        "--add --allow-principal User:b --consumer --topic o --group g"
        " --resource-pattern-type prefixed",
        "--add --deny-principal User:b --deny-host 10.0.0.1 --operation Alter --cluster",
        "--list",
        "--list --topic orders --resource-pattern-type match",
        "--remove --force --allow-principal User:a --operation Write --topic orders",
        "--list --principal User:a",
    ]

    def run(broker, line):
        tool = "org.apache.kafka.tools.AclCommand"
        status, output = java.tool(tool, "--bootstrap-server", broker.address, *line.split())
        assert status == 0, output
        return sorted(each.strip() for each in output.splitlines())

    with closing(Driver(JAVA, pair.brokers[1].address)) as java:
        for line in lines:
            expected, found = (run(broker, line) for broker in pair.brokers)
            pair.run("start", 0, lambda session: session.await_metadata())
            # After a change the tool lists what Kafka may not show yet.
            if line.startswith("--list"):
                assert found == expected
                assert any("principal=User:a" in each for each in found)
