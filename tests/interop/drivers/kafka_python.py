"""Drives kafka-python."""

from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from drivers import emit
from harness.contract import EARLIEST, LATEST, NO_OFFSET, Record


def error_code(error: Exception) -> int | None:
    return getattr(error, "errno", None)


def produce(bootstrap: str, topic: str, records: list[Record], codec: str, acks: int) -> None:
    producer = KafkaProducer(
        bootstrap_servers=bootstrap,
        compression_type=None if codec == "none" else codec,
        acks=acks,
        enable_idempotence=acks == -1,
    )
    with closing(producer):
        sends = [
            producer.send(
                topic, each.value, each.key, list(each.headers), each.partition, each.timestamp
            )
            for each in records
        ]
        for index, send in enumerate(sends):
            emit({"index": index, "offset": send.get().offset})


def consume(
    bootstrap: str, topic: str, partitions: int, count: int, group: str | None, wait_ms: int
) -> None:
    consumer = KafkaConsumer(
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=wait_ms,
    )
    with closing(consumer):
        consumer.assign([TopicPartition(topic, index) for index in range(partitions)])
        for _ in range(count):
            got = next(consumer)
            headers = tuple(got.headers)
            record = Record(got.partition, got.key, got.value, headers, got.timestamp, got.offset)
            emit(record.to_json())


def offset(bootstrap: str, topic: str, partition: int, time: int) -> None:
    wanted = TopicPartition(topic, partition)
    with closing(KafkaConsumer(bootstrap_servers=bootstrap)) as consumer:
        if time == EARLIEST:
            emit({"offset": consumer.beginning_offsets([wanted])[wanted]})
        elif time == LATEST:
            emit({"offset": consumer.end_offsets([wanted])[wanted]})
        else:
            found = consumer.offsets_for_times({wanted: time})[wanted]
            emit({"offset": found.offset if found else NO_OFFSET})


def create(
    bootstrap: str, topic: str, partitions: int, replicas: int, settings: dict[str, str]
) -> None:
    options = {"num_partitions": partitions, "replication_factor": replicas, "configs": settings}
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.create_topics({topic: options})


def delete(bootstrap: str, topic: str) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.delete_topics([topic])
