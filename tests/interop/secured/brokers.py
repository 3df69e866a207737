"""A broker with three listeners.

On the first nobody logs in, and everyone is a super user. On the last, a login can be renewed.
"""

from pathlib import Path

from differential.session import Session
from differential.wire import Connection, Message
from harness.brokers import HOST, Broker, Kafka, free_ports

PASSWORD = "secret"
USERS = [f"u{number}" for number in range(200)]

_LOGINS = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
_MODULES = {
    "PLAIN": f"plain.PlainLoginModule required {_LOGINS}",
    "SCRAM-SHA-256": "scram.ScramLoginModule required",
}
SETTINGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "listener.security.protocol.map": (
        "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,USERS:SASL_PLAINTEXT,RENEWING:SASL_PLAINTEXT"
    ),
    "sasl.enabled.mechanisms": ",".join(_MODULES),
    **{
        f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": (
            f"org.apache.kafka.common.security.{module};"
        )
        for listener in ("users", "renewing")
        for mechanism, module in _MODULES.items()
    },
    "listener.name.renewing.connections.max.reauth.ms": "900000",
    "connection.failed.authentication.delay.ms": "0",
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

# The two ports for users, by the broker's first port.
_user_ports: dict[int, tuple[int, int]] = {}


def secured(kind: type[Broker], directory: Path) -> Broker:
    broker = kind(directory, SETTINGS)
    users, renewing, controller_port = free_ports(3, other_than=broker.port)
    _user_ports[broker.port] = users, renewing
    listeners = f"PLAINTEXT://{broker.address},USERS://{HOST}:{users},RENEWING://{HOST}:{renewing}"
    if isinstance(broker, Kafka):
        controller = f"{HOST}:{controller_port}"
        listeners += f",CONTROLLER://{controller}"
        broker.settings["controller.quorum.voters"] = f"1@{controller}"
    broker.settings["listeners"] = listeners
    return broker


def connect(session: Session, client_id: str, is_renewing: bool = False) -> Connection:
    """To a listener for users of the session's broker, without logging in."""
    return Connection((HOST, _user_ports[session.address[1]][is_renewing]), client_id)


def log_in(session: Session, user: str, is_renewing: bool = False) -> Connection:
    def call(api: str, request: Message) -> None:
        reply = connection.receive(connection.send(api, 1, request))
        assert reply["ErrorCode"] == 0, reply

    connection = connect(session, user, is_renewing)
    call("SaslHandshake", {"Mechanism": "PLAIN"})
    call("SaslAuthenticate", {"AuthBytes": f"\0{user}\0{PASSWORD}".encode()})
    return connection
