"""Kafka, and the broker that is compared with it."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import pytest

from differential import compare
from differential.session import Plan, Session
from differential.tolerated import TOLERATED
from differential.transcript import Exchange
from harness.brokers import HOST, Broker, Kafka

REPORTS_MAX = 10

Scenario = Callable[[Session], Any]


class Pair:
    def __init__(self, brokers: Sequence[Broker]) -> None:
        self.brokers = brokers
        self.tolerated = [] if isinstance(brokers[1], Kafka) else TOLERATED
        self.versions: dict[str, range] = {}
        self.passed: list[str] = []
        self.sent: set[tuple[str, int]] = set()
        (theirs, ours), _ = self.run("start", 0, Session.advertised)
        self.run("start", 0, Session.warm_up)
        self.versions = {
            api: range(max(own.start, theirs[api].start), min(own.stop, theirs[api].stop))
            for api, own in ours.items()
        }
        # Both advertise the first three, and serve none of them.
        self.versions["Produce"] = self.versions["Produce"][3:]

    def run(
        self, name: str, seed: int, scenario: Scenario
    ) -> tuple[list[Any], list[list[Exchange]]]:
        """Returns each broker's result, and each one's exchanges."""
        plan = Plan(name, seed, self.versions, past_ms=int(time.time() - 3600) * 1000)
        sessions = [Session((HOST, broker.port), plan) for broker in self.brokers]

        def run_one(session: Session) -> Any:
            with closing(session):
                try:
                    return scenario(session)
                except Exception as error:
                    if name == "start":
                        raise
                    return error

        with ThreadPoolExecutor() as threads:
            results = list(threads.map(run_one, sessions))
        return results, [session.transcript.exchanges for session in sessions]

    def compare(self, name: str, seed: int, scenario: Scenario) -> None:
        """Fails the test unless the scenario passes against both, with the same replies."""
        errors, (expected, found) = self.run(name, seed, scenario)
        self.brokers[1].check_running()
        # A scenario that is led astray by a wrong reply fails later, in a way that says less.
        reports = list(compare.reports(expected, found, self.tolerated))
        if reports:
            title = f"CORELANE_SEED={seed}: {len(reports)} of {len(expected)} replies differ"
            failures = [repr(error) for error in errors if error]
            pytest.fail("\n".join([title, *reports[:REPORTS_MAX], *failures]), pytrace=False)
        for error in filter(None, errors):
            error.add_note(f"CORELANE_SEED={seed}")
            raise error
        self.passed.append(name)
        self.sent |= {(exchange.api, exchange.version) for exchange in found}


@contextmanager
def started(kafka: Broker, other: Broker) -> Iterator[Pair]:
    with ExitStack() as stack:
        # Kafka is not under test, and takes seconds to stop cleanly.
        kafka.start()
        stack.callback(kafka.kill)
        stack.enter_context(other)
        yield Pair([kafka, other])
