"""What a connection gets before, during and after its login, and what becomes of SCRAM users."""

from contextlib import closing

from differential.session import Session
from differential.wire import CLOSED, Connection, Message
from secured import walk
from secured.brokers import PASSWORD, USERS, connect, log_in
from secured.requests import CASES, About

ILLEGAL_SASL_STATE = 34
RIGHT = f"\0{USERS[0]}\0{PASSWORD}"
SCRAM = "SCRAM-SHA-256"
BEFORE_A_LOGIN = ("ApiVersions", "SaslHandshake")


def walk_as_a_stranger(session: Session) -> None:
    """Sends every request in every version, with no login and in the middle of one."""
    walk.prepare(session)
    for case in CASES:
        versions = [each for each in session.plan.versions[case.api] if each in case.versions]
        request = case.request(About(session))
        for version in versions:
            with closing(connect(session, "stranger")) as connection:
                reply = session.receive(connection.send(case.api, version, request))
                assert (reply == CLOSED) == (case.api not in BEFORE_A_LOGIN), (case.api, reply)
        if case.api != "SaslAuthenticate":
            with closing(connect(session, "stranger")) as connection:
                _shake_hands(session, connection, "PLAIN")
                # Kafka answers with an error before it closes, so these are not compared.
                reply = connection.receive(connection.send(case.api, versions[-1], request))
                if reply != CLOSED:
                    assert connection.receive(connection.send("Metadata", 1, {})) == CLOSED


def converse(session: Session) -> None:
    wrong = [
        f"\0{USERS[0]}\0wrong",
        f"\0nobody\0{PASSWORD}",
        f"{USERS[1]}{RIGHT}",
        f"{RIGHT}\0",
        "",
    ]
    for version in session.plan.versions["SaslAuthenticate"]:
        for token in [RIGHT, USERS[0] + RIGHT, *wrong]:
            with closing(connect(session, "stranger")) as connection:
                _shake_hands(session, connection, "PLAIN")
                reply = _present(session, connection, token, version)
                assert (reply["ErrorCode"] != 0) == (token in wrong)
                _probe(session, connection)
    for mechanism in ("GSSAPI", "plain", ""):
        with closing(connect(session, "stranger")) as connection:
            _shake_hands(session, connection, mechanism)
            _probe(session, connection)
    for token in ("", "n,,r=x", "p=tls-unique,,n=a,r=x", "n,a=b,n=a,r=x"):
        with closing(connect(session, "stranger")) as connection:
            _shake_hands(session, connection, SCRAM)
            _present(session, connection, token)
            _probe(session, connection)
    with closing(connect(session, "stranger")) as connection:
        _shake_hands(session, connection, "PLAIN")
        assert _shake_hands(session, connection, "PLAIN")["ErrorCode"] == ILLEGAL_SASL_STATE
        _probe(session, connection)
    # On the listener that has no login.
    session.call("SaslHandshake", Mechanism="PLAIN")
    session.call("SaslAuthenticate", AuthBytes=RIGHT.encode())


def renew(session: Session) -> None:
    other = f"\0{USERS[1]}\0{PASSWORD}"
    for token in (RIGHT, other, f"{RIGHT}wrong"):
        with closing(log_in(session, USERS[0], is_renewing=True)) as connection:
            _shake_hands(session, connection, "PLAIN")
            _present(session, connection, token)
            assert (_probe(session, connection) == CLOSED) == (token != RIGHT)
    with closing(log_in(session, USERS[0], is_renewing=True)) as connection:
        _shake_hands(session, connection, SCRAM)
        assert _probe(session, connection) == CLOSED


def manage_users(session: Session) -> None:
    names = [session.name(letter) for letter in "abcd"]

    def credential() -> Message:
        name = session.mostly(session.pick(*names), "")
        # Kafka and Corelane name different faults of one that has two.
        return {"Name": name, "Mechanism": session.mostly(session.pick(1, 2), 0, 3) if name else 1}

    for _ in range(40):
        keys = {"Salt": b"salt", "SaltedPassword": bytes(32)}
        iterations = session.mostly(session.pick(4096, 16384), -1, 4095, 16385)
        deletions = [credential() for _ in range(session.pick(0, 0, 1, 2))]
        upsertions = [credential() | keys for _ in range(session.pick(0, 1, 2, 3))]
        upsertions = [each | {"Iterations": iterations} for each in upsertions]
        session.call("AlterUserScramCredentials", Deletions=deletions, Upsertions=upsertions)
        session.await_metadata()
        asked = [{"Name": session.pick(*names, "")} for _ in range(session.pick(1, 2, 3))]
        session.call("DescribeUserScramCredentials", Users=session.mostly(asked, None, []))


def _call(
    session: Session, connection: Connection, api: str, version: int, **fields: object
) -> Message:
    return session.receive(connection.send(api, version, fields))


def _shake_hands(session: Session, connection: Connection, mechanism: str) -> Message:
    return _call(session, connection, "SaslHandshake", 1, Mechanism=mechanism)


def _present(session: Session, connection: Connection, token: str, version: int = 2) -> Message:
    return _call(session, connection, "SaslAuthenticate", version, AuthBytes=token.encode())


def _probe(session: Session, connection: Connection) -> Message:
    """Shows whether the connection is still served."""
    return _call(session, connection, "ListGroups", 4, StatesFilter=["Dead"])
