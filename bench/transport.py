"""`glmfeed profile` over loopback TCP, beside a raw socket that carries the same file."""

import json
import mmap
import multiprocessing
import socket
import statistics
import time
from contextlib import suppress
from pathlib import Path

from bench.common import command, print_table, timed
from bench.workloads import DENSE_LOGISTIC

SECONDS = 2
REPEATS = 5
BATCH_BYTES = 8 << 20


def send_file(port: int, path: Path) -> None:
    """Sends the mapped file over and over, until the receiver hangs up."""
    with path.open("rb") as file, socket.create_connection(("127.0.0.1", port)) as connection:
        data = memoryview(
            mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)
        )
        with suppress(ConnectionError):
            while True:
                for first in range(0, len(data), BATCH_BYTES):
                    connection.sendall(data[first : first + BATCH_BYTES])


def raw_socket_rate(path: Path) -> float:
    """Gb/s into one reused buffer, with no framing: the most that a socket gives."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender = multiprocessing.Process(target=send_file, args=(server.getsockname()[1], path))
        sender.start()
        with server.accept()[0] as connection:
            buffer = bytearray(BATCH_BYTES)
            connection.recv_into(buffer, 0, socket.MSG_WAITALL)
            received, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < SECONDS:
                received += connection.recv_into(buffer, 0, socket.MSG_WAITALL)
        sender.join()
    return 8 * received / elapsed / 1e9


def glmfeed_rate(path: Path, producers: int) -> float:
    flags = ["--producers", producers, "--transport", "tcp", "--batch-bytes", BATCH_BYTES]
    _, printed = timed(command("profile", path, *flags, "--seconds", SECONDS, "--json", "--quiet"))
    return float(json.loads(printed)["gbit_per_s"])


def race() -> None:
    DENSE_LOGISTIC.ensure()
    path = DENSE_LOGISTIC.x_path
    # In turns, so that a change in the machine's load hits all alike.
    turns = [
        (raw_socket_rate(path), glmfeed_rate(path, 1), glmfeed_rate(path, 2))
        for _ in range(REPEATS)
    ]
    raw = statistics.median(turn[0] for turn in turns)
    names = ["raw socket", "glmfeed, 1 producer", "glmfeed, 2 producers"]
    rows = []
    for name, rates in zip(names, zip(*turns, strict=True), strict=True):
        median = statistics.median(rates)
        rows.append(
            [name, f"{median:.1f}", f"{min(rates):.1f} to {max(rates):.1f}", f"{median / raw:.2f}"]
        )
    print_table(
        "Loopback TCP, 8 MiB batches", ["Sender", "Gb/s", "Range", "Share of the raw socket"], rows
    )
