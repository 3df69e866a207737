"""Quotas on bytes: setting and finding them, and how long a producer is told to wait."""

from differential import batches
from differential.session import Session
from differential.wire import Message

PRODUCE, FETCH = "producer_byte_rate", "consumer_byte_rate"
EXACT, DEFAULT, SPECIFIED = range(3)
# No other scenario comes near these, so a default does them no harm.
RATES = (1e12, 2e12)


def run(session: Session) -> None:
    names = [session.name("a"), session.name("b"), None]
    for _ in range(25):
        _alter(session, names)
        _describe(session, names)
    for entry in session.ask("DescribeClientQuotas", 1)["Entries"]:
        removals = [{"Key": key, "Remove": True} for key in (PRODUCE, FETCH)]
        session.ask("AlterClientQuotas", 1, Entries=[{"Entity": entry["Entity"], "Ops": removals}])
    _exceed(session)


def _alter(session: Session, names: list[str | None]) -> None:
    kinds = session.mostly(session.some(["user", "client-id"]), [], ["group"])
    entity = [
        {"EntityType": kind, "EntityName": session.mostly(session.pick(*names), "")}
        for kind in kinds
    ]
    operation = {
        "Key": session.mostly(session.pick(PRODUCE, FETCH), "speed"),
        "Value": session.mostly(session.pick(*RATES), 0.0, -1.0, 1e9 + 0.5),
        "Remove": session.mostly(False, True),
    }
    entries = [{"Entity": entity, "Ops": [operation]}]
    sent = session.send(
        "AlterClientQuotas", Entries=entries, ValidateOnly=session.mostly(False, True)
    )
    session.transcript.add(sent, _in_order(sent.connection.receive(sent)))
    session.await_metadata()


def _describe(session: Session, names: list[str | None]) -> None:
    def component(kind: str) -> Message:
        usual = session.pick((EXACT, session.pick(*names[:2])), (DEFAULT, None), (SPECIFIED, None))
        match_type, match = session.mostly(usual, (EXACT, None), (SPECIFIED, "x"), (7, None))
        return {"EntityType": kind, "MatchType": match_type, "Match": match}

    usual = session.some(["user", "client-id"], least=0)
    kinds = session.mostly(usual, ["ip"], ["ip", "user"], ["user", "user"], ["group"], [""])
    components = [component(kind) for kind in kinds]
    sent = session.send(
        "DescribeClientQuotas", Components=components, Strict=session.pick(False, True)
    )
    session.transcript.add(sent, _in_order(sent.connection.receive(sent)))


def _exceed(session: Session) -> None:
    """Fifty seconds' worth, of which ten are free."""
    topic, client = session.create_topic("t", 1), session.name("greedy")
    entity = [{"EntityType": "client-id", "EntityName": client}]
    for remove in (False, True):
        operation = {"Key": PRODUCE, "Value": 1000.0, "Remove": remove}
        session.call("AlterClientQuotas", Entries=[{"Entity": entity, "Ops": [operation]}])
        session.await_metadata()
        if not remove:
            records = batches.batch([(None, bytes(50_000))], session.plan.past_ms)
            data = [{"Name": topic, "PartitionData": [{"Index": 0, "Records": records}]}]
            sent = session.send("Produce", 9, client, Acks=1, TimeoutMs=30_000, TopicData=data)
            reply = sent.connection.receive(sent)
            session.transcript.add(sent, {"ThrottleSeconds": reply["ThrottleTimeMs"] // 1000})


def _in_order(reply: Message) -> Message:
    """Entities have no field by which a transcript could tell them apart."""
    for entry in reply["Entries"] or []:
        entry["Entity"].sort(key=repr)
    (reply["Entries"] or []).sort(key=lambda entry: repr(entry["Entity"]))
    return reply
