"""Drives confluent-kafka, which carries a current librdkafka."""

import functools
import json
import os
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_STORED,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from drivers import emit
from drivers.members import Member
from harness.contract import EARLIEST, LATEST, Record

_transactional: dict[str, Producer] = {}


def error_code(error: Exception) -> int | None:
    return int(error.args[0].code()) if isinstance(error, KafkaException) else None


def produce(bootstrap: str, topic: str, records: list[Record], codec: str, acks: int) -> None:
    settings = {**_reaching(bootstrap), "compression.type": codec, "acks": acks}
    _send(Producer(settings), topic, records)


def produce_idempotently(
    bootstrap: str, topic: str, records: list[Record], batch_bytes: int
) -> None:
    _send(_idempotent_producer(bootstrap, batch_bytes), topic, records)


def consume(
    bootstrap: str, topic: str, partitions: int, count: int, group: str | None, wait_ms: int
) -> None:
    start = OFFSET_STORED if group else OFFSET_BEGINNING
    with closing(_consumer(bootstrap, group, {"fetch.wait.max.ms": wait_ms})) as consumer:
        consumer.assign([TopicPartition(topic, index, start) for index in range(partitions)])
        while count > 0:
            if (message := consumer.poll(1)) is not None:
                emit(_record(message).to_json())
                count -= 1


def offset(bootstrap: str, topic: str, partition: int, time: int) -> None:
    with closing(_consumer(bootstrap, None, {})) as consumer:
        if time in (EARLIEST, LATEST):
            low, high = consumer.get_watermark_offsets(TopicPartition(topic, partition))
            emit({"offset": low if time == EARLIEST else high})
        else:
            [found] = consumer.offsets_for_times([TopicPartition(topic, partition, time)])
            emit({"offset": found.offset})


def create(
    bootstrap: str, topic: str, partitions: int, replicas: int, settings: dict[str, str]
) -> None:
    admin = AdminClient(_reaching(bootstrap))
    admin.create_topics([NewTopic(topic, partitions, replicas, config=settings)])[topic].result()


def delete(bootstrap: str, topic: str) -> None:
    admin = AdminClient(_reaching(bootstrap))
    admin.delete_topics([topic])[topic].result()


def take_part(member: Member) -> None:
    def report(event: str, _: Consumer, partitions: list[TopicPartition]) -> None:
        member.report(event, partitions)

    with closing(_consumer(member.bootstrap, member.group, member.librdkafka_settings)) as consumer:
        consumer.subscribe(
            [f"^{member.topic}" if member.pattern else member.topic],
            on_assign=functools.partial(report, "assigned"),
            on_revoke=functools.partial(report, "revoked"),
        )
        while not member.leaving.is_set():
            if (message := consumer.poll(0.1)) is not None:
                _report_read(member, message)


def begin(
    bootstrap: str, topic: str, producer: str, transactional_id: str, records: list[Record]
) -> None:
    if producer not in _transactional:
        _transactional[producer] = _transactional_producer(bootstrap, transactional_id)
    _transactional[producer].begin_transaction()
    _send(_transactional[producer], topic, records)


def end(bootstrap: str, topic: str, producer: str, commit: bool) -> None:
    _end(_transactional[producer], commit)


def transform(
    bootstrap: str, topic: str, group: str, output: str, count: int, commit: bool
) -> None:
    producer = _transactional_producer(bootstrap, group)
    with closing(_consumer(bootstrap, group, {"enable.auto.commit": False})) as consumer:
        consumer.subscribe([topic])
        read = [_record(message) for message in consumer.consume(count)]
        producer.begin_transaction()
        _send(producer, output, read)
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        _end(producer, commit)


def _report_read(member: Member, message: Any) -> None:
    if message.error() is None:
        member.read(message.topic(), message.partition(), message.offset())
    elif message.error().fatal():
        raise KafkaException(message.error())


def _reaching(bootstrap: str) -> dict[str, Any]:
    return {"bootstrap.servers": bootstrap, **json.loads(os.environ.get("ACCESS", "{}"))}


def _transactional_producer(bootstrap: str, transactional_id: str) -> Producer:
    producer = Producer(
        {
            **_reaching(bootstrap),
            "transactional.id": transactional_id,
            "reconnect.backoff.max.ms": 500,
        }
    )
    producer.init_transactions()
    return producer


def _end(producer: Producer, commit: bool) -> None:
    if commit:
        producer.commit_transaction()
    else:
        producer.abort_transaction()


@functools.cache
def _idempotent_producer(bootstrap: str, batch_bytes: int) -> Producer:
    return Producer(
        {
            **_reaching(bootstrap),
            "enable.idempotence": True,
            "message.timeout.ms": 0,
            "batch.size": batch_bytes,
            "reconnect.backoff.max.ms": 200,
        }
    )


def _send(producer: Producer, topic: str, records: list[Record]) -> None:
    errors: list[KafkaError] = []

    def report(index: int, error: KafkaError | None, message: Message) -> None:
        if error is None:
            emit({"index": index, "offset": message.offset()})
        else:
            errors.append(error)

    for index, record in enumerate(records):
        producer.produce(
            topic,
            key=record.key,
            value=record.value,
            partition=record.partition,
            headers=list(record.headers),
            timestamp=record.timestamp or 0,
            on_delivery=functools.partial(report, index),
        )
        producer.poll(0)
    producer.flush()
    if errors:
        raise KafkaException(errors[0])


def _consumer(bootstrap: str, group: str | None, settings: dict[str, Any]) -> Consumer:
    return Consumer(
        {
            **_reaching(bootstrap),
            # This client insists on a group id, even if it is never to be used.
            "group.id": group or "unused",
            "enable.auto.commit": group is not None,
            "auto.offset.reset": "earliest",
            "check.crcs": True,
            **settings,
        }
    )


def _record(message: Any) -> Record:
    if message.error():
        raise KafkaException(message.error())
    return Record(
        partition=message.partition(),
        key=message.key(),
        value=message.value(),
        headers=tuple(message.headers() or ()),
        timestamp=message.timestamp()[1],
        offset=message.offset(),
    )
