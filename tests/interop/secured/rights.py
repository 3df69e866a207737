"""ACLs as values, and how an administrator puts them in force."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from differential.session import Session
from differential.wire import Message

ANY, MATCH, LITERAL, PREFIXED = range(1, 5)
DENY, ALLOW = 2, 3


class Type(IntEnum):
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5


class Operation(IntEnum):
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12


@dataclass(frozen=True, order=True)
class Right:
    operation: Operation
    type: Type
    name: str
    permission: int = ALLOW
    pattern: int = LITERAL
    host: str = "*"

    def of(self, user: str) -> Message:
        return {
            "ResourceType": int(self.type),
            "ResourceName": self.name,
            "ResourcePatternType": self.pattern,
            "Principal": f"User:{user}",
            "Host": self.host,
            "Operation": int(self.operation),
            "PermissionType": self.permission,
        }


def topic(operation: Operation, name: str = "t") -> Right:
    return Right(operation, Type.TOPIC, name)


def group(operation: Operation, name: str = "g") -> Right:
    return Right(operation, Type.GROUP, name)


def transactional_id(operation: Operation, name: str = "x") -> Right:
    return Right(operation, Type.TRANSACTIONAL_ID, name)


def cluster(operation: Operation) -> Right:
    return Right(operation, Type.CLUSTER, "kafka-cluster")


EVERYTHING = (
    *(each(Operation.ALL, "*") for each in (topic, group, transactional_id)),
    cluster(Operation.ALL),
)

EVERY_ACL: Message = {
    "ResourceTypeFilter": ANY,
    "ResourceNameFilter": None,
    "PatternTypeFilter": ANY,
    "PrincipalFilter": None,
    "HostFilter": None,
    "Operation": ANY,
    "PermissionType": ANY,
}


def replace_acls(session: Session, acls: Iterable[Message]) -> None:
    session.ask("DeleteAcls", 3, Filters=[EVERY_ACL])
    results = session.ask("CreateAcls", 3, Creations=list(acls))["Results"]
    assert [result for result in results if result["ErrorCode"]] == []
    session.await_metadata()
