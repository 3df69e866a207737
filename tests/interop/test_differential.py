"""The same seeded requests, valid and invalid, get the same replies as from Apache Kafka.

With `--broker kafka` both brokers are Kafka and nothing is tolerated, which shows that the replies
depend on the seed alone.
"""

import pytest

from differential import (
    classic,
    cluster,
    configs,
    consumer,
    migration,
    offsets,
    quotas,
    records,
    topics,
    transactions,
)
from differential.pair import started
from differential.tolerated import AVOIDED, TOLERATED
from harness import cache
from harness.brokers import BROKERS, Kafka
from harness.seeds import SEEDS

SCENARIOS = {
    "topics": topics.run,
    "cluster": cluster.run,
    "records": records.run,
    "configs": configs.run,
    "quotas": quotas.run,
    "offsets": offsets.run,
    "classic": classic.run,
    "consumer": consumer.run,
    "migration": migration.run,
    "old-transactions": transactions.run_old,
    "new-transactions": transactions.run_new,
}
# These are compared by `test_access.py`, whose brokers have logins.
WALKED = {
    "AlterClientQuotas",
    "AlterUserScramCredentials",
    "DescribeClientQuotas",
    "DescribeUserScramCredentials",
    "SaslAuthenticate",
    "SaslHandshake",
}

# Nothing may happen because time has passed.
SETTINGS = {
    "auto.create.topics.enable": "false",
    "group.consumer.assignment.interval.ms": "0",
    "group.initial.rebalance.delay.ms": "0",
    "log.cleaner.enable": "false",
    "log.retention.check.interval.ms": "86400000",
    "log.retention.hours": "168",
    "log.segment.bytes": "1073741824",
    "num.shards": "3",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.num.partitions": "2",
}

pytestmark = pytest.mark.one_node(reason="it starts a pair of single nodes to compare")


@pytest.fixture(scope="module")
def pair(request, tmp_path_factory):
    kinds = [Kafka, BROKERS[request.config.getoption("broker")]]
    brokers = [kind(tmp_path_factory.mktemp(kind.name), SETTINGS) for kind in kinds]
    with started(*brokers) as pair:
        yield pair


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_replies_are_kafkas(pair, name, seed):
    pair.compare(name, seed, SCENARIOS[name])


def test_every_version_that_both_serve_was_compared(pair):
    if len(pair.passed) < len(SCENARIOS) * len(SEEDS) or not pair.tolerated:
        pytest.skip("needs every scenario to have passed, against Corelane")
    served = {(api, version) for api, versions in pair.versions.items() for version in versions}
    missing = {(api, version) for api, version in served - pair.sent if api not in WALKED}
    assert sorted(missing) == []


def test_each_tolerated_difference_is_documented():
    page = (cache.SUITE / "../../docs/compatibility.md").read_text()
    cases = [each.case for each in TOLERATED] + AVOIDED
    assert [case for case in cases if f"\n| {case}" not in page] == []
