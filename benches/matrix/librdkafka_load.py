"""Load from librdkafka, which prints the fields of `corelane bench --json`.

ADDRESS produce TOPIC RECORD_BYTES WARMUP SECONDS BYTES RATE
ADDRESS consume TOPIC GROUPS RECORDS
"""

import json
import os
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

KEYS = [b"%06d" % number for number in range(100_000)]
RECORDS_PER_STEP = 1000
PATIENCE_S = 120


@dataclass(frozen=True)
class Mark:
    time_s: float
    cpu_s: float
    records: int

    @classmethod
    def now(cls, records: int) -> "Mark":
        return cls(time.time(), time.process_time(), records)


def produce(
    address: str,
    topic: str,
    record_bytes: int,
    warmup_s: float,
    limit_s: float,
    size_bytes: int,
    rate: float,
) -> None:
    """Keyed records, with the client's defaults but for idempotence, which Java's has."""

    def fail(error: KafkaError | None, _: Message) -> None:
        sys.exit(f"a record was not delivered: {error}")

    settings = {"enable.idempotence": True, "delivery.report.only.error": True}
    producer = Producer({"bootstrap.servers": address, "on_delivery": fail, **settings})
    value, send, sent = os.urandom(record_bytes), producer.produce, 0
    # At a fixed rate, a step is a millisecond: well below the client's linger of five.
    records_per_step = int(min(RECORDS_PER_STEP, max(1, rate / 1000)))

    def send_until(deadline_s: float, records_max: float) -> None:
        nonlocal sent
        began_s, before = time.time(), sent
        while (now_s := time.time()) < deadline_s and sent < records_max:
            if (early_s := began_s + (sent - before) / rate - now_s) > 0:
                time.sleep(early_s)
            first = sent % len(KEYS)
            try:
                for key in KEYS[first : first + records_per_step]:
                    send(topic, value, key)
                    sent += 1
            except BufferError:
                producer.poll(0.001)

    def flush() -> None:
        if producer.flush(PATIENCE_S):
            sys.exit(f"records were still unacknowledged after {PATIENCE_S} s")

    send_until(time.time() + warmup_s, float("inf"))
    flush()
    start = Mark.now(sent)
    send_until(start.time_s + limit_s, sent + size_bytes / record_bytes)
    flush()
    report(start, Mark.now(sent), record_bytes)


def consume(address: str, topic: str, groups: int, records: int) -> None:
    """The clock starts with the first record, after the wait that a new group has."""
    starts: list[Mark] = []
    record_bytes = 0

    def read() -> int:
        nonlocal record_bytes
        consumer = Consumer(
            {
                "bootstrap.servers": address,
                "group.id": str(uuid.uuid4()),
                "auto.offset.reset": "earliest",
                "check.crcs": True,
                # By default it rests for a second whenever its queue is full.
                "fetch.queue.backoff.ms": 5,
            }
        )
        consumer.subscribe([topic])
        count, deadline_s = 0, time.time() + PATIENCE_S
        while count < records and time.time() < deadline_s:
            if messages := consumer.consume(min(RECORDS_PER_STEP, records - count), 0.1):
                if count == 0:
                    starts.append(Mark.now(0))
                if error := next(filter(None, map(Message.error, messages)), None):
                    raise KafkaException(error)
                count, deadline_s = count + len(messages), time.time() + PATIENCE_S
                record_bytes = max(record_bytes, len(messages[-1]))
        reached = sum(each.offset for each in consumer.position(consumer.assignment()))
        if reached != count:
            sys.exit(f"{count} records were read, and their offsets add up to {reached}")
        consumer.close()
        return count

    with ThreadPoolExecutor(groups) as threads:
        readers = [threads.submit(read) for _ in range(groups)]
    report(starts[0], Mark.now(sum(reader.result() for reader in readers)), record_bytes)


def report(start: Mark, end: Mark, record_bytes: int) -> None:
    seconds = end.time_s - start.time_s
    rate = (end.records - start.records) / seconds
    fields = {
        "measured_from": start.time_s,
        "seconds": seconds,
        "records_with_warmup": end.records,
        "records_per_second": rate,
        "mib_per_second": rate * record_bytes / 2**20,
        "generator_cpu_cores": (end.cpu_s - start.cpu_s) / seconds,
    }
    print(json.dumps(fields))


def main() -> None:
    match sys.argv[1:]:
        case [address, "produce", topic, record_bytes, warmup, seconds, size, rate]:
            limits = (float(warmup), float(seconds), int(size), float(rate))
            produce(address, topic, int(record_bytes), *limits)
        case [address, "consume", topic, groups, records]:
            consume(address, topic, int(groups), int(records))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
