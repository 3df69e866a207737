"""One scenario's run against one broker: its choices, its connections and its transcript.

Kafka finishes much of its work after it has answered. A scenario waits that out with requests that
are not recorded, so that what is recorded depends on the seed alone.
"""

import random
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from differential.transcript import Transcript
from differential.wire import PATIENCE_S, Connection, Message, Sent, api_names

T = TypeVar("T")

TOPIC, BROKER, BROKER_LOGGER, GROUP = 2, 4, 8, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
UNKNOWN_TOPIC_ID = uuid.UUID(int=0xD1FF << 64)
BARRIER_TOPIC = "barrier"
# COORDINATOR_LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE and NOT_COORDINATOR.
LOADING_CODES = (14, 15, 16)


@dataclass(frozen=True)
class Plan:
    """What the runs against both brokers have in common."""

    # Begins every name that the run creates.
    name: str
    seed: int
    versions: Mapping[str, range]
    # A time for records, which no broker's clock can show during the run.
    past_ms: int


class Session:
    def __init__(self, address: tuple[str, int], plan: Plan) -> None:
        self.plan = plan
        self.random = random.Random(f"{plan.name} {plan.seed}")
        self.transcript = Transcript()
        self.address = address
        self._connections: dict[str, Connection] = {}
        self._decks: dict[str, list[int]] = {}
        self._topic_ids: dict[str, uuid.UUID] = {}

    def name(self, suffix: str) -> str:
        return f"{self.plan.name}-{self.plan.seed}-{suffix}"

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def mostly(self, usual: T, *rare: T) -> T:
        return usual if self.random.random() < 0.85 else self.pick(*rare)

    def some(self, choices: Sequence[T], least: int = 1, most: int = 3) -> list[T]:
        return self.random.sample(choices, self.random.randint(least, min(most, len(choices))))

    def version(self, api: str, least: int = 0, most: int = 99) -> int:
        """Deals the versions like cards, so that few requests reach them all."""
        deck = self._decks.setdefault(f"{api} {least} {most}", [])
        if not deck:
            deck += (each for each in self.plan.versions[api] if least <= each <= most)
            self.random.shuffle(deck)
        return deck.pop()

    def send(
        self, api: str, version: int | None = None, client: str = "main", **fields: Any
    ) -> Sent:
        if client not in self._connections:
            self._connections[client] = Connection(self.address, client)
        version = self.version(api) if version is None else version
        return self._connections[client].send(api, version, fields)

    def receive(self, sent: Sent) -> Message:
        reply = sent.connection.receive(sent)
        self.transcript.add(sent, reply)
        return reply

    def call(self, api: str, version: int | None = None, **fields: Any) -> Message:
        return self.receive(self.send(api, version, **fields))

    def list_own(self, api: str, items: str, key: str, **fields: Any) -> None:
        """Records a listing of the whole broker, without what other runs have left there."""
        sent = self.send(api, **fields)
        reply = sent.connection.receive(sent)
        own = [item for item in reply[items] if item[key].startswith(self.name(""))]
        self.transcript.add(sent, {**reply, items: own})

    def ask(self, api: str, version: int, **fields: Any) -> Message:
        """Is not recorded."""
        sent = self.send(api, version, **fields)
        return sent.connection.receive(sent)

    def until(self, what: str, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not holds():
            if time.monotonic() > deadline:
                raise TimeoutError(f"gave up waiting until {what}")
            time.sleep(0.003)

    def await_metadata(self) -> None:
        """Kafka shows a change before it acts on it, but acts before it shows the next."""
        for _ in range(2):
            self._pass_barrier(str(time.time_ns()))

    def create_topic(self, suffix: str, partitions: int, settings: Mapping[str, str] = {}) -> str:
        name = self.name(suffix)
        configs = [{"Name": key, "Value": value} for key, value in settings.items()]
        topic = {"Name": name, "NumPartitions": partitions, "ReplicationFactor": 1}
        self.call("CreateTopics", Topics=[{**topic, "Configs": configs}], timeoutMs=30_000)
        self.learn_topics([name])
        return name

    def learn_topics(self, names: Sequence[str]) -> None:
        """Follows a request that may have changed them. A deleted topic keeps its last id."""
        self.await_metadata()
        for name in names:
            reply = self.ask("Metadata", 12, Topics=[{"Name": name}], AllowAutoTopicCreation=False)
            if (topic := reply["Topics"][0])["ErrorCode"] == 0:
                self._topic_ids[name] = topic["TopicId"]
                self.transcript.symbol("topic", topic["TopicId"])

    def topic_id(self, name: str) -> uuid.UUID:
        return self._topic_ids.get(name, UNKNOWN_TOPIC_ID)

    def topic(self, name: str, **fields: Any) -> Message:
        """Names a topic in either way, for the version to choose from."""
        return {"Name": name, "TopicId": self.topic_id(name), **fields}

    def advertised(self) -> dict[str, range]:
        apis, names = self.ask("ApiVersions", 0)["ApiKeys"], api_names()
        return {
            names[api["ApiKey"]]: range(api["MinVersion"], api["MaxVersion"] + 1)
            for api in apis
            if api["ApiKey"] in names
        }

    def warm_up(self) -> None:
        """Has the broker create its internal topics, and waits until their coordinators serve."""
        topic = {"Name": BARRIER_TOPIC, "NumPartitions": 1, "ReplicationFactor": 1}
        self.ask("CreateTopics", 7, Topics=[topic], timeoutMs=30_000)
        self.await_metadata()
        # Consecutive letters fall into consecutive partitions.
        for key in "abcd":
            self._await_coordinators(key)
        self.await_metadata()

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def _await_coordinators(self, key: str) -> None:
        def serve() -> bool:
            partition = {"Name": BARRIER_TOPIC, "Partitions": [{"PartitionIndex": 0}]}
            found = [self.ask("FindCoordinator", 3, Key=key, KeyType=kind) for kind in (0, 1)]
            commit = self.ask("OffsetCommit", 8, GroupId=key, Topics=[partition])
            begun = self.ask("InitProducerId", 4, TransactionalId=key, TransactionTimeoutMs=1000)
            replies = [*found, commit["Topics"][0]["Partitions"][0], begun]
            return all(reply["ErrorCode"] not in LOADING_CODES for reply in replies)

        self.until("the coordinators have loaded", serve)

    def _pass_barrier(self, value: str) -> None:
        resource = {"ResourceType": TOPIC, "ResourceName": BARRIER_TOPIC}
        edit = {"Name": "retention.bytes", "ConfigOperation": SET, "Value": value}
        self.ask("IncrementalAlterConfigs", 1, Resources=[{**resource, "Configs": [edit]}])

        def is_shown() -> bool:
            wanted = {**resource, "ConfigurationKeys": [edit["Name"]]}
            configs = self.ask("DescribeConfigs", 4, Resources=[wanted])["Results"][0]["Configs"]
            return [config["Value"] for config in configs] == [value]

        self.until("the metadata has caught up", is_shown)
