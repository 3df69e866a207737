"""The rows whose load is a real client: librdkafka, Kafka's perf tools or RocketMQ's client."""

import base64
import math
import os
import re
import resource
import time
from collections.abc import Callable
from pathlib import Path

from harness import installs, kafka
from matrix import loads
from matrix.loads import Shape
from matrix.rocketmq import RocketMq
from matrix.scenarios import TOPIC, expect_records, read_back
from matrix.stage import Parts, Report, Stage, report_of, started
from rows import BenchmarkError, bench

LIBRDKAFKA_LOAD = Path(__file__).with_name("librdkafka_load.py")
TOOL_JVM = ("-Xmx1G", "-Xms1G", "-XX:+UseParallelGC")
# Kafka's tools take no limit of time, so they get what this rate would write within it.
TOOL_RECORDS_PER_SECOND = 100_000
# Records a second, which librdkafka can send to Kafka.
SAME_RATE = 100_000
# What a record takes in a batch besides its value, about.
RECORD_OVERHEAD_BYTES, KEY_BYTES = 9, 16


def librdkafka(partitions: int, record_bytes: int, stage: Stage) -> Parts:
    plan = stage.plan
    primed = stage.create(TOPIC, partitions)
    limits = (record_bytes, plan.ramp_s, plan.limit_s, plan.size_bytes, math.inf)
    produced = stage.measure("produce", _librdkafka(stage, "produce", *limits))
    consumed = read_back(stage, partitions, primed + produced["records"])
    produced["records_per_batch"] = consumed["records_per_batch"]
    # At full speed each broker gets another rate, and so batches of another size.
    stage.clear()
    primed = stage.create(TOPIC, partitions)
    limits = (record_bytes, plan.ramp_s, plan.step_s, plan.size_bytes, SAME_RATE)
    paced = stage.measure("same rate", _librdkafka(stage, "produce", *limits))
    checked = read_back(stage, partitions, primed + paced["records"])
    paced["records_per_batch"] = checked["records_per_batch"]
    return {"produce": produced, "same rate": paced, "consume": consumed}


def groups(count: int, stage: Stage) -> Parts:
    """Each group has one librdkafka member, which reads everything and commits as it goes."""
    records = stage.create(TOPIC, loads.SIXTEEN.partitions)
    filling = [*loads.SIXTEEN.arguments(TOPIC), f"--bytes={stage.plan.size_bytes}"]
    records += bench(stage.broker, *filling)["records"]
    consumed = stage.measure("consume", _librdkafka(stage, "consume", count, records))
    expect_records(count * records, consumed["records"])
    return {"consume": consumed}


def perf_tools(shape: Shape, stage: Stage) -> Parts:
    """The producer has Java's defaults, but for the size of its batches."""
    plan = stage.plan
    stored = stage.create(TOPIC, shape.partitions)
    most = int(plan.limit_s * TOOL_RECORDS_PER_SECOND)
    records = min(plan.size_bytes // shape.record_bytes, most)
    # With --record-size the tool spends most of its time drawing random letters.
    payload = stage.broker.directory / "payload"
    payload.write_bytes(base64.b64encode(os.urandom(shape.record_bytes))[: shape.record_bytes])
    common = [f"--bootstrap-server={stage.broker.address}", f"--topic={TOPIC}"]
    producer = [*kafka.java("org.apache.kafka.tools.ProducerPerformance", TOOL_JVM), *common]
    producer += [f"--num-records={records}", "--throughput=-1", f"--payload-file={payload}"]
    if shape.is_keyed:
        producer += ["--key-distribution=random", f"--record-key-range={loads.KEYS}"]
    else:
        producer += ["--command-property", f"batch.size={shape.batch_bytes}"]
    produced = stage.measure("produce", producer, _timed(_parse_producer))
    expect_records(records, produced["records"])
    stored += records
    consumer = [*kafka.java("org.apache.kafka.tools.ConsumerPerformance", TOOL_JVM), *common]
    consumer += [f"--num-records={stored}", "--timeout=60000", "--hide-header"]
    consumed = stage.measure("consume", consumer, _timed(_parse_consumer))
    expect_records(stored, consumed["records"])
    return {"produce": produced, "consume": consumed}


def rocketmq(shape: Shape, stage: Stage) -> Parts:
    """A request has one batch, so a producer keeps as many batches in flight as Kafka's would."""
    broker, plan = stage.broker, stage.plan
    assert isinstance(broker, RocketMq)
    record_bytes = shape.record_bytes + RECORD_OVERHEAD_BYTES + shape.is_keyed * KEY_BYTES
    # Both the broker's JVM and the client's have to compile meanwhile.
    warmup_s = 2 * plan.warmup_s
    arguments = (
        *(shape.partitions, shape.producers, 5 * min(shape.batches_per_request, shape.partitions)),
        *(shape.record_bytes, max(1, shape.batch_bytes // record_bytes)),
        *(shape.is_keyed * loads.KEYS, warmup_s, plan.limit_s, plan.size_bytes),
    )
    produced = stage.measure("produce", broker.load("produce", TOPIC, *map(str, arguments)))
    # Its queues are built behind the commit log, and may be some way behind.
    for _ in range(3):
        with started(broker.load("count", TOPIC)) as counting:
            read = report_of(counting)["records"]
        if read >= produced["records"]:
            break
    expect_records(produced["records"], read)
    return {"produce": produced}


def _librdkafka(stage: Stage, verb: str, *arguments: float) -> list[str]:
    python = str(installs.python() / "bin/python")
    return [python, str(LIBRDKAFKA_LOAD), stage.broker.address, verb, TOPIC, *map(str, arguments)]


def _timed(parse: Callable[[str], tuple[int, float, float]]) -> Callable[[str], Report]:
    """Completes a tool's records, records/s and MiB/s. Its CPU includes the start of its JVM."""

    def children_cpu_s() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    os.sync()
    began, cpu_before_s = time.time(), children_cpu_s()

    def complete(output: str) -> Report:
        records, rate, mib_per_second = parse(output)
        return {
            "measured_from": began,
            "seconds": records / rate,
            "records_with_warmup": records,
            "records_per_second": rate,
            "mib_per_second": mib_per_second,
            "generator_cpu_cores": min(1, (children_cpu_s() - cpu_before_s) * rate / records),
        }

    return complete


def _parse_producer(output: str) -> tuple[int, float, float]:
    total = r"(\d+) records sent, ([\d.]+) records/sec \(([\d.]+) MB/sec\).* 99th"
    if not (match := re.search(total, output)):
        raise BenchmarkError(f"the producer tool printed no total: {output[-500:]}")
    return int(match[1]), float(match[2]), float(match[3])


def _parse_consumer(output: str) -> tuple[int, float, float]:
    """Takes the rates that leave out the wait for the group."""
    fields = output.splitlines()[-1].split(", ")
    return int(fields[4]), float(fields[9]), float(fields[8])
