"""What the machine can do with no broker: the disk by fio, and loopback by a plain stream."""

import os
import socket
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.brokers import HOST
from matrix.hosts import pinned
from matrix.plan import Plan
from matrix.stage import Parts, Stage, report_of, started
from rows import MIB, Figures

SINK = """
import socket, sys
with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as stream:
    buffer = bytearray(1 << 20)
    while stream.recv_into(buffer):
        pass
"""
CONNECT_TIMEOUT_S = 30


def machine(stage: Stage) -> Parts:
    return {"limits": disk(stage.plan) | {"loopback_mib_per_second": _loopback(stage.plan)}}


def disk(plan: Plan, reads: bool = True) -> Figures:
    """Writes a new, growing file directly, with an fdatasync after each write, and reads it."""
    writing = [f"--bs={plan.fio_write_bytes}", "--iodepth=4", "--fdatasync=1"]
    writing += ["--fallocate=none", "--create_on_open=1", f"--size={plan.size_bytes}"]
    reading = ["--bs=1m", "--iodepth=16"]
    os.sync()
    with TemporaryDirectory("-fio", dir=plan.data) as directory:
        file = Path(directory) / "file"
        figures = {"fio_write_mib_per_second": _fio(plan, file, "write", writing)}
        if reads:
            figures["fio_read_mib_per_second"] = _fio(plan, file, "read", reading)
    os.sync()
    return figures


def _fio(plan: Plan, file: Path, direction: str, options: list[str]) -> float:
    command = ["fio", "--name=limit", "--output-format=json", f"--filename={file}", "--direct=1"]
    command += [f"--rw={direction}", "--ioengine=io_uring", f"--runtime={plan.limit_s:.0f}"]
    # Huge pages, which Corelane's buffers have too, make fewer pieces of each request.
    huge_pages = ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"]
    with started([*huge_pages, *pinned(plan.broker_cores), *command, *options]) as fio:
        return float(report_of(fio)["jobs"][0][direction]["bw_bytes"]) / MIB


def _loopback(plan: Plan) -> float:
    """One connection, from the load's cores to the brokers'."""
    piece, pieces = bytes(MIB), 0
    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(CONNECT_TIMEOUT_S)
        sink = [sys.executable, "-c", SINK, HOST, str(listener.getsockname()[1])]
        with started([*pinned(plan.broker_cores), *sink]), listener.accept()[0] as stream:
            began = time.monotonic()
            while (elapsed_s := time.monotonic() - began) < plan.step_s:
                stream.sendall(piece)
                pieces += 1
    return pieces / elapsed_s
