"""A broker together with the drivers that point at it: the one helper the tests go through."""

import time
from collections.abc import Callable, Mapping

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from harness.brokers import Broker
from harness.clients import CONFLUENT, SILENCE_TIMEOUT_S, Client, Driver

# The broker's `num.partitions`: not 1, so that a test can tell that it was applied.
DEFAULT_PARTITIONS = 2
# The least `segment.bytes` that Kafka accepts.
SEGMENT_BYTES_MIN = 1024 * 1024


class Cluster:
    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self._drivers: dict[Client, Driver] = {}

    def __getitem__(self, client: Client) -> Driver:
        """Returns the client's driver; a new one if a failed test left the last in mid-request."""
        self.broker.check_running()
        if client in self._drivers and not self._drivers[client].reusable:
            self._drivers.pop(client).close()
        if client not in self._drivers:
            self._drivers[client] = Driver(client, self.broker.address)
        return self._drivers[client]

    def close(self) -> None:
        for driver in self._drivers.values():
            driver.close()

    def create(
        self, topic: str, partitions: int = 1, settings: Mapping[str, str] | None = None
    ) -> None:
        """Returns once the new topic's partitions all have a working leader."""
        self[CONFLUENT].create(topic, partitions, 1, settings or {})
        self.await_end_offsets(topic, [0] * partitions)

    def await_end_offsets(self, topic: str, expected: list[int]) -> None:
        """Waits for an end offset per partition; a topic that does not exist has none."""
        wait_for(lambda: self._end_offsets(topic), expected)

    def _end_offsets(self, topic: str) -> list[int] | KafkaException:
        self.broker.check_running()
        # A new client each time has no stale metadata; asking for all topics creates none.
        admin = AdminClient({"bootstrap.servers": self.broker.address, "log_level": 0})
        try:
            topics = admin.list_topics(timeout=SILENCE_TIMEOUT_S).topics
            if topic not in topics:
                return []
            wanted = [TopicPartition(topic, index) for index in sorted(topics[topic].partitions)]
            latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
            found = admin.list_offsets(dict.fromkeys(wanted, latest))
            return [found[partition].result().offset for partition in wanted]
        except KafkaException as error:
            return error


def wait_for(observe: Callable[[], object], expected: object) -> None:
    deadline = time.monotonic() + SILENCE_TIMEOUT_S
    while (observed := observe()) != expected:
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited for {expected!r}, and last saw {observed!r}")
        time.sleep(0.02)
