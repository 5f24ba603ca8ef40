"""The feed with keys over loopback TCP, beside what its cipher allows."""

import socket
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from bench import ciphers, transport_peers
from bench.common import command, print_table, profile, timed, warm
from bench.transport import measure_peer
from bench.workloads import DENSE_LOGISTIC

TURNS = 5
SECONDS = 1
BATCH_BYTES = 8 << 20


@contextmanager
def new_keys() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        timed(command("keygen", folder))
        yield folder


def free_address() -> str:
    """A trainer also needs the next port, for data."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe, suppress(OSError):
            port = probe.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return f"tcp://127.0.0.1:{port}"


def gbit_per_s(path: Path, *flags: str) -> float:
    address = free_address()
    produce = command("produce", "--connect", address, "--root", path.parent, "--quiet", *flags)
    feed = ["--listen", address, "--transport", "tcp", "--batch-bytes", BATCH_BYTES, *flags]
    with subprocess.Popen(produce) as producer:
        try:
            report = profile(path, *feed, "--seconds", SECONDS, "--wait", "10s")
        finally:
            producer.kill()
    return float(report["gbit_per_s"])


def race() -> None:
    DENSE_LOGISTIC.ensure()
    path = DENSE_LOGISTIC.x_path
    warm(path)

    def peer(arrivals: Callable[[Path, int], transport_peers.Arrivals]) -> float:
        return measure_peer(arrivals, path, BATCH_BYTES, SECONDS)[0]

    with new_keys() as keys:
        racers: dict[str, Callable[[], float]] = {
            "glmfeed with keys": partial(gbit_per_s, path, "--keys", keys),
            "Raw socket with AES-256-GCM": partial(peer, ciphers.sealed_raw_socket),
            "AES-256-GCM alone": partial(ciphers.alone, ciphers.AesGcm, SECONDS),
            "CURVE's XSalsa20-Poly1305 alone": partial(ciphers.alone, ciphers.XSalsa, SECONDS),
            "pyzmq with CURVE": partial(peer, transport_peers.pyzmq_curve),
            "glmfeed without keys": partial(gbit_per_s, path),
        }
        turns = [[run() for run in racers.values()] for _ in range(TURNS)]
    names = [*racers, "The times of AES-256-GCM alone and of glmfeed without keys, added"]
    for turn in turns:
        rates = dict(zip(racers, turn, strict=True))
        turn.append(1 / (1 / rates["AES-256-GCM alone"] + 1 / rates["glmfeed without keys"]))
    print_table(
        "Keys, with 8 MiB batches",
        ["What runs", "Gb/s", "glmfeed with keys over it"],
        [
            [
                name,
                f"{statistics.median(turn[i] for turn in turns):.1f}",
                f"{statistics.median(turn[0] / turn[i] for turn in turns):.2f}",
            ]
            for i, name in enumerate(names)
        ],
    )
