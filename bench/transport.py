"""`glmfeed profile` beside other ways of moving the same file between two processes."""

import os
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from bench import transport_peers as peers
from bench.common import print_table, profile
from bench.workloads import DENSE_LOGISTIC

SECONDS = 2
WARM_UP = 0.2
TURNS = 3
PAIRS = 9
PAIR_SECONDS = 1
SOCKET_PEERS = {"Raw socket": peers.raw_socket, "pyzmq with msgpack": peers.pyzmq_msgpack}
SIZES = {"64 KiB": 64 << 10, "1 MiB": 1 << 20, "8 MiB": 8 << 20, "64 MiB": 64 << 20}

Measure = Callable[[Path, int], tuple[float, float]]  # Gb/s, and CPU seconds for each GB.


def busy_seconds() -> float:
    """The CPU time of all cores, so that the kernel's share counts too."""
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


def measure_peer(
    peer: Callable[[Path, int], peers.Arrivals], path: Path, size: int, span: float = SECONDS
) -> tuple[float, float]:
    with closing(peer(path, size)) as arrivals:
        next(arrivals)
        for seconds in (WARM_UP, span):
            received, start, busy = 0, time.perf_counter(), busy_seconds()
            while (elapsed := time.perf_counter() - start) < seconds:
                received += next(arrivals)
        return 8 * received / elapsed / 1e9, (busy_seconds() - busy) / received * 1e9


def measure_glmfeed(
    transport: str, path: Path, size: int, span: float = SECONDS
) -> tuple[float, float]:
    """The CPU time includes the start of both processes."""
    # The peers load the whole file before their clock starts, and the system may have dropped it.
    profile(path)
    flags = ["--producers", 1, "--transport", transport, "--batch-bytes", size, "--seconds", span]
    busy = busy_seconds()
    report = profile(path, *flags)
    return report["gbit_per_s"], (busy_seconds() - busy) / report["bytes"] * 1e9


RACERS: dict[str, Measure] = {
    "glmfeed, TCP": partial(measure_glmfeed, "tcp"),
    "Raw socket": partial(measure_peer, peers.raw_socket),
    "pyzmq with msgpack": partial(measure_peer, peers.pyzmq_msgpack),
    "tensorcom": partial(measure_peer, peers.tensorcom),
    "dask.distributed's gather": partial(measure_peer, peers.dask_gather),
    "glmfeed, shared memory": partial(measure_glmfeed, "shm"),
    "Python shared memory": partial(measure_peer, peers.shared_memory),
}


def shares_of_peers(size: int) -> list[str]:
    """Each turn is held against each peer's just before and after, since the load drifts."""
    path = DENSE_LOGISTIC.x_path

    def rates_of_peers() -> list[float]:
        return [measure_peer(own, path, size, PAIR_SECONDS)[0] for own in SOCKET_PEERS.values()]

    before, turns = rates_of_peers(), []
    for _ in range(PAIRS):
        rate, after = measure_glmfeed("tcp", path, size, PAIR_SECONDS)[0], rates_of_peers()
        turns.append([2 * rate / sum(pair) for pair in zip(before, after, strict=True)])
        before = after
    quartiles = (statistics.quantiles(shares, n=4) for shares in zip(*turns, strict=True))
    return [f"{middle:.2f} ({low:.2f} to {high:.2f})" for low, middle, high in quartiles]


def race_raw_socket() -> None:
    DENSE_LOGISTIC.ensure()
    columns = [shares_of_peers(size) for size in SIZES.values()]
    print_table(
        f"glmfeed over TCP, over each peer: the median of {PAIRS} turns, and its quartiles",
        ["glmfeed, TCP, over", *SIZES],
        list(zip(SOCKET_PEERS, *columns, strict=True)),
    )


def race() -> None:
    DENSE_LOGISTIC.ensure()
    cells: dict[str, list[str]] = {name: [] for name in RACERS}
    for size in SIZES.values():
        # In turns, so that a change in the machine's load hits all alike.
        turns = [
            {name: run(DENSE_LOGISTIC.x_path, size) for name, run in RACERS.items()}
            for _ in range(TURNS)
        ]
        for name in RACERS:
            rate, cost = (statistics.median(turn[name][i] for turn in turns) for i in (0, 1))
            cells[name].append(f"{rate:.1f}, {cost:.2f}")
    print_table(
        "Gb/s, and CPU seconds for each GB",
        ["Transport", *SIZES],
        [[name, *row] for name, row in cells.items()],
    )
