"""Drives aiokafka."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from drivers import emit
from harness.contract import EARLIEST, LATEST, NO_OFFSET, ClientError, Record


def error_code(error: Exception) -> int | None:
    return error.code if isinstance(error, ClientError) else getattr(error, "errno", None)


async def produce(bootstrap: str, topic: str, records: list[Record], codec: str, acks: int) -> None:
    async with AIOKafkaProducer(
        bootstrap_servers=bootstrap, compression_type=None if codec == "none" else codec, acks=acks
    ) as producer:
        sends = [
            await producer.send(
                topic, each.value, each.key, each.partition, each.timestamp, list(each.headers)
            )
            for each in records
        ]
        for index, send in enumerate(sends):
            metadata = await send
            emit({"index": index, "offset": metadata.offset if metadata else None})


async def consume(
    bootstrap: str, topic: str, partitions: int, count: int, group: str | None, wait_ms: int
) -> None:
    async with AIOKafkaConsumer(
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=wait_ms,
    ) as consumer:
        consumer.assign([TopicPartition(topic, index) for index in range(partitions)])
        for _ in range(count):
            got = await consumer.getone()
            record = Record(
                got.partition, got.key, got.value, got.headers, got.timestamp, got.offset
            )
            emit(record.to_json())


async def offset(bootstrap: str, topic: str, partition: int, time: int) -> None:
    wanted = TopicPartition(topic, partition)
    async with AIOKafkaConsumer(bootstrap_servers=bootstrap) as consumer:
        if time == EARLIEST:
            emit({"offset": (await consumer.beginning_offsets([wanted]))[wanted]})
        elif time == LATEST:
            emit({"offset": (await consumer.end_offsets([wanted]))[wanted]})
        else:
            found = (await consumer.offsets_for_times({wanted: time}))[wanted]
            emit({"offset": found.offset if found else NO_OFFSET})


async def create(
    bootstrap: str, topic: str, partitions: int, replicas: int, settings: dict[str, str]
) -> None:
    # The constructor takes -1 only together with an assignment, and an empty one will do.
    assignment: dict[int, list[int]] | None = {} if -1 in (partitions, replicas) else None
    async with _admin(bootstrap) as admin:
        new_topic = NewTopic(topic, partitions, replicas, assignment, settings)
        [(_, code, *details)] = (await admin.create_topics([new_topic])).topic_errors
    if code:
        raise ClientError(f"CreateTopics failed: {details}", code)


async def delete(bootstrap: str, topic: str) -> None:
    async with _admin(bootstrap) as admin:
        [(_, code, *details)] = (await admin.delete_topics([topic])).topic_error_codes
    if code:
        raise ClientError(f"DeleteTopics failed: {details}", code)


@asynccontextmanager
async def _admin(bootstrap: str) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()
