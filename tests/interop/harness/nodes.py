"""Three nodes of one kind, each both broker and controller, and what they say of their cluster."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

from harness import installs
from harness.brokers import HOST, Broker, BrokerError, Kafka, new_cluster_id
from harness.security import OPEN, Access

IDS = (1, 2, 3)
PATIENCE_S = 90

# Is given a node and a port that it listens on, and returns the port that the others are to dial.
Route = Callable[[int, int], int]


@dataclass(frozen=True)
class Placement:
    topic: str
    index: int
    leader: int
    epoch: int
    replicas: list[int]
    in_sync: list[int]

    @property
    def is_whole(self) -> bool:
        return self.leader in self.replicas and sorted(self.in_sync) == sorted(self.replicas)


@dataclass(frozen=True)
class Quorum:
    leader: int
    term: int
    voters: list[int]


class Nodes:
    """Node `n` is in `directory/n`. Leaving the `with` block stops those that run, cleanly."""

    def __init__(
        self,
        kind: type[Broker],
        directory: Path,
        settings: Mapping[str, str] | None = None,
        route: Route = lambda _, port: port,
        access: Access = OPEN,
    ) -> None:
        self._exits = ExitStack()
        self._brokers: dict[int, Broker] = {}
        controllers = {node: self._reserve_port() for node in IDS}
        voters = (f"{node}@{HOST}:{route(node, port)}" for node, port in controllers.items())
        common = {
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PEERS",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PEERS:PLAINTEXT,"
            "PLAINTEXT:PLAINTEXT",
        }
        if issubclass(kind, Kafka):
            common["cluster.id"] = new_cluster_id()
            common["offsets.topic.replication.factor"] = str(len(IDS))
            common["transaction.state.log.replication.factor"] = str(len(IDS))
        for node in IDS:
            port, peers = self._reserve_port(), self._reserve_port()
            clients = f"PLAINTEXT://{HOST}:{port}"
            controller = f"CONTROLLER://{HOST}:{controllers[node]}"
            own = {
                "node.id": str(node),
                "listeners": f"{clients},PEERS://{HOST}:{peers},{controller}",
                "advertised.listeners": f"{clients},PEERS://{HOST}:{route(node, peers)}",
            }
            broker = kind(directory / str(node), {**common, **own, **(settings or {})}, port=port)
            broker.access = access
            self._brokers[node] = broker
            self._exits.push(broker)

    def __getitem__(self, node: int) -> Broker:
        return self._brokers[node]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self._exits.__exit__(kind, error, traceback)
            return
        with self._exits:
            self.stop()

    @property
    def started(self) -> list[int]:
        return [node for node in IDS if self[node].is_started]

    def bootstrap(self, nodes: Iterable[int] = IDS) -> str:
        return ",".join(self[node].address for node in nodes)

    def start(self) -> None:
        """Starts those that are down, together."""
        down = [self[node] for node in IDS if not self[node].is_started]
        for broker in down:
            broker.spawn()
        for broker in down:
            broker.await_start()

    def stop(self) -> None:
        """Stops all together, since the last ones would otherwise wait for a quorum in turn."""
        with ThreadPoolExecutor(len(IDS)) as threads:
            list(threads.map(lambda node: self[node].stop(), self.started))

    def check_running(self) -> None:
        for node in self.started:
            self[node].check_running()

    def create(
        self, topic: str, partitions: int, replicas: int, settings: Mapping[str, str] | None = None
    ) -> None:
        request = {"name": topic, "partitions": partitions, "replicas": replicas}
        self._ask(self.started[0], "create", request | {"settings": settings})
        self.await_layout(
            f"{topic} is in sync",
            lambda layout: sum(it.topic == topic and it.is_whole for it in layout) == partitions,
        )

    def reassign(self, moves: Mapping[str, Mapping[int, list[int]]]) -> None:
        """Starts to move partitions, given by topic and index."""
        self._insist("reassign", moves)

    def elect_preferred(self) -> None:
        self._insist("elect")

    def layout(self, node: int) -> list[Placement]:
        """Returns every partition, as this node sees it."""
        return [Placement(**fields) for fields in json.loads(self._ask(node, "layout"))]

    def await_layout(self, what: str, holds: Callable[[list[Placement]], bool]) -> None:
        """Waits until it holds in the view of every node that runs."""
        view: list[Placement] = []

        def holds_at(node: int) -> bool:
            view[:] = self.layout(node)
            return holds(view)

        try:
            self.wait_until(what, lambda: all(map(holds_at, self.started)))
        except BrokerError as error:
            error.add_note("\n".join(map(str, sorted(view, key=lambda it: it.is_whole)[:20])))
            raise

    def await_in_sync(self) -> None:
        self.await_layout("all are in sync", lambda layout: all(it.is_whole for it in layout))

    def wait_until(self, what: str, holds: Callable[[], bool]) -> None:
        """Raises if a node dies meanwhile. A request that fails is only a reason to wait on."""
        deadline, failure = time.monotonic() + PATIENCE_S, None
        while time.monotonic() < deadline:
            self.check_running()
            try:
                if holds():
                    return
            except RequestError as error:
                failure = error
            time.sleep(0.2)
        raise BrokerError(f"waited {PATIENCE_S} s until {what}") from failure

    def quorum(self) -> Quorum:
        return Quorum(**json.loads(self._insist("quorum")))

    def _insist(self, command: str, request: object = None) -> str:
        """Repeats a request that fails, as any may during an election."""
        answers = []

        def is_answered() -> bool:
            answers.append(self._ask(self.started[0], command, request))
            return True

        self.wait_until(f"{command} is answered", is_answered)
        return answers[0]

    def _ask(self, node: int, command: str, request: object = None) -> str:
        result = subprocess.run(
            [installs.cluster(), f"-bootstrap={self[node].address}", command],
            env=os.environ | self[node].access.environment,
            input=json.dumps(request),
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            raise RequestError(f"{command} at node {node}: {result.stderr}")
        return result.stdout

    def _reserve_port(self) -> int:
        """A socket that is bound and does not listen keeps others off while the node is down."""
        holder = self._exits.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        return int(holder.getsockname()[1])


class RequestError(BrokerError):
    """A node did not answer, or refused."""
