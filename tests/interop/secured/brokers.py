"""A broker with two listeners. On the first nobody logs in, and everyone is a super user."""

from pathlib import Path

from differential.session import Session
from differential.wire import Connection, Message
from harness.brokers import HOST, Broker, Kafka, free_port

PASSWORD = "secret"
USERS = [f"u{number}" for number in range(200)]

_LOGINS = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
SETTINGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "listener.security.protocol.map": (
        "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,USERS:SASL_PLAINTEXT"
    ),
    "listener.name.users.sasl.enabled.mechanisms": "PLAIN",
    "listener.name.users.plain.sasl.jaas.config": (
        f"org.apache.kafka.common.security.plain.PlainLoginModule required {_LOGINS};"
    ),
    # Nothing may happen because time has passed.
    "group.consumer.assignment.interval.ms": "0",
    "group.consumer.max.session.timeout.ms": "900000",
    "group.consumer.session.timeout.ms": "900000",
    "group.initial.rebalance.delay.ms": "0",
    "log.retention.hours": "168",
    "log.segment.bytes": "1073741824",
    "num.shards": "3",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.num.partitions": "2",
}

# The port for users, by the broker's first port.
_user_ports: dict[int, int] = {}


def secured(kind: type[Broker], directory: Path) -> Broker:
    broker = kind(directory, SETTINGS)
    ports = {broker.port}
    while len(ports) < 3:
        ports.add(free_port())
    port, controller_port = ports - {broker.port}
    _user_ports[broker.port] = port
    listeners = f"PLAINTEXT://{broker.address},USERS://{HOST}:{port}"
    if isinstance(broker, Kafka):
        controller = f"{HOST}:{controller_port}"
        listeners += f",CONTROLLER://{controller}"
        broker.settings["controller.quorum.voters"] = f"1@{controller}"
    broker.settings["listeners"] = listeners
    return broker


def connect(session: Session, client_id: str) -> Connection:
    """To the listener for users of the session's broker, without logging in."""
    return Connection((HOST, _user_ports[session.address[1]]), client_id)


def log_in(session: Session, user: str) -> Connection:
    def call(api: str, request: Message) -> None:
        reply = connection.receive(connection.send(api, 1, request))
        assert reply["ErrorCode"] == 0, reply

    connection = connect(session, user)
    call("SaslHandshake", {"Mechanism": "PLAIN"})
    call("SaslAuthenticate", {"AuthBytes": f"\0{user}\0{PASSWORD}".encode()})
    return connection
