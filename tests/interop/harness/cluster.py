"""A broker together with the drivers that point at it: the one helper the tests go through."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from harness.brokers import Broker
from harness.clients import SILENCE_TIMEOUT_S, Client, Driver

# The broker's `num.partitions`: not 1, so that a test can tell that it was applied.
DEFAULT_PARTITIONS = 2
# The least `segment.bytes` that Kafka accepts.
SEGMENT_BYTES_MIN = 1024 * 1024
# Broker settings that spare tests of groups and transactions the waits meant for production.
QUICK_COORDINATORS = {
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.heartbeat.interval.ms": "500",
    "group.consumer.min.heartbeat.interval.ms": "500",
    "offsets.topic.num.partitions": "5",
    "transaction.state.log.num.partitions": "5",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
}


class Cluster:
    """`broker` is the one that clients are told of. Every topic has a replica on each broker."""

    def __init__(self, broker: Broker, others: Sequence[Broker] = ()) -> None:
        self.broker = broker
        self.bootstrap = broker.address
        self.brokers = [broker, *others]
        self.replicas = len(self.brokers)
        self._drivers: dict[Client, Driver] = {}
        self._shared: dict[Client, Driver] = {}
        self._sharing = threading.Lock()

    def __getitem__(self, client: Client) -> Driver:
        """Returns the client's driver; a new one if a failed test left the last in mid-request."""
        self.broker.check_running()
        if client in self._drivers and not self._drivers[client].reusable:
            self._drivers.pop(client).close()
        if client not in self._drivers:
            self._drivers[client] = Driver(client, self.bootstrap, self.broker.access)
        return self._drivers[client]

    def shared(self, client: Client) -> Driver:
        """Returns a driver that is never replaced, since members and transactions live in it."""
        with self._sharing:
            if client not in self._shared:
                self._shared[client] = Driver(client, self.bootstrap, self.broker.access)
            return self._shared[client]

    def close(self) -> None:
        for driver in [*self._drivers.values(), *self._shared.values()]:
            driver.close()

    def crash(self) -> None:
        """Kills each broker in turn and starts it again, so that every leader is struck."""
        for broker in self.brokers:
            broker.kill()
            broker.start()

    @property
    def librdkafka_settings(self) -> dict[str, str | int | float | bool]:
        return {
            "bootstrap.servers": self.bootstrap,
            "log_level": 0,
            "reconnect.backoff.max.ms": 500,
            **self.broker.access.librdkafka,
        }

    def admin(self) -> AdminClient:
        """Returns a new client, which has no stale metadata. Hold it until it has answered."""
        self.broker.check_running()
        return AdminClient(self.librdkafka_settings)

    def create(
        self, topic: str, partitions: int = 1, settings: Mapping[str, str] | None = None
    ) -> None:
        """Returns once the new topic's partitions all have a working leader."""
        admin = self.admin()
        new = NewTopic(topic, partitions, self.replicas, config=dict(settings or {}))
        admin.create_topics([new])[topic].result()
        self.await_end_offsets(topic, [0] * partitions)

    def await_end_offsets(self, topic: str, expected: list[int]) -> None:
        """Waits for an end offset per partition; a topic that does not exist has none."""
        wait_for(lambda: self._end_offsets(topic), expected)

    def _end_offsets(self, topic: str) -> list[int] | KafkaException:
        admin = self.admin()
        try:
            # Asking for all topics creates none.
            topics = admin.list_topics(timeout=SILENCE_TIMEOUT_S).topics
            if topic not in topics:
                return []
            wanted = [TopicPartition(topic, index) for index in sorted(topics[topic].partitions)]
            latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
            found = admin.list_offsets(dict.fromkeys(wanted, latest))
            return [found[partition].result().offset for partition in wanted]
        except KafkaException as error:
            return error


def wait_for(observe: Callable[[], object], expected: object, pause_s: float = 0.02) -> None:
    deadline = time.monotonic() + SILENCE_TIMEOUT_S
    while (observed := observe()) != expected:
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited for {expected!r}, and last saw {observed!r}")
        time.sleep(pause_s)
