"""The CPU time that each kind of thread spends on the feed with keys, and the rates that follow.

A thread's CPU time is its own however few cores there are, so it tells what more cores would allow.
"""

import re
import statistics
import subprocess
import time
import urllib.request
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.common import BUILD, command, print_table, warm
from bench.keys import free_address, new_keys
from bench.workloads import DENSE_LOGISTIC

TURNS = 3
SECONDS = 2
SMALL, MIDDLE, LARGE = 64 << 10, 1 << 20, 8 << 20
SIZES = {"64 KiB": SMALL, "1 MiB": MIDDLE, "8 MiB": LARGE}
MANY = (10, 100, 1000)
CORES = (2, 4, 8, 16)

# Kinds of thread, by name. The rest are the caller's, or a producer's control thread.
THREAD_NAMES = {
    "ZMQbg": "I/O",
    "unpacker": "unpackers",
    "exchange": "exchange",
    "worker": "workers",
}
SINGLE_THREADS = ["Trainer, exchange", "Trainer, main"]
TRAINER = ["Trainer, I/O", "Trainer, unpackers", *SINGLE_THREADS]
PRODUCER = ["Producer, workers", "Producer, I/O", "Producer, main"]


@dataclass(frozen=True)
class Run:
    batch_bytes: float
    batches_per_s: float
    cores: dict[str, float]  # For each kind of thread, its CPU time over the wall time.

    def seconds_per_batch(self, *kinds: str) -> float:
        return sum(self.cores.get(kind, 0) for kind in kinds) / self.batches_per_s


@dataclass(frozen=True)
class Cost:
    per_batch: float
    per_byte: float


def cpu_nanoseconds(side: str, process: int) -> Counter[str]:
    spent: Counter[str] = Counter()
    for task in Path(f"/proc/{process}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            kind = THREAD_NAMES.get((task / "comm").read_text().strip().split("/")[0], "main")
            spent[f"{side}, {kind}"] += int((task / "schedstat").read_text().split()[0])
    return spent


def await_batches(metrics: str, count: float) -> tuple[float, float]:
    """The batches and bytes so far, as soon as the trainer tells of more than `count` batches."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(OSError), urllib.request.urlopen(f"http://{metrics}/metrics") as page:
            totals = dict(re.findall(r"(?m)^glmfeed_(\w+)_total (\S+)", page.read().decode()))
            if float(totals.get("batches", 0)) > count:
                return float(totals["batches"]), float(totals["received_bytes"])
        time.sleep(0.01)
    raise TimeoutError("too few batches came")


def measure(keys: str, size: int, warm_batches: int, producers: int = 1, *flags: object) -> Run:
    """Measures the feed after `warm_batches`, in which the producers open the data."""
    path, address = DENSE_LOGISTIC.x_path, free_address()
    metrics = free_address().removeprefix("tcp://")
    feed = ["--listen", address, "--transport", "tcp", "--keys", keys, "--batch-bytes", size]
    feed += ["--min-producers", producers, "--seconds", 300, "--metrics", metrics, *flags]
    produce = command("produce", "--connect", address, "--keys", keys, "--quiet")
    if producers > 1:
        produce = [str(BUILD / "many_producers"), address, keys, str(producers)]
    with ExitStack() as stack:
        pids = {}
        for side, arguments in [
            ("Trainer", command("profile", path, *feed, "--quiet")),
            ("Producer", produce),
        ]:
            process = stack.enter_context(subprocess.Popen(arguments, cwd=path.parent))
            stack.callback(process.kill)
            pids[side] = process.pid

        def reading() -> tuple[float, tuple[float, float], Counter[str]]:
            totals = await_batches(metrics, await_batches(metrics, warm_batches)[0])
            spent = (cpu_nanoseconds(side, pid) for side, pid in pids.items())
            return time.monotonic(), totals, sum(spent, Counter())

        start, first, before = reading()
        time.sleep(SECONDS)
        end, last, after = reading()
    batches = last[0] - first[0]
    cores = {kind: spent / 1e9 / (end - start) for kind, spent in (after - before).items()}
    return Run((last[1] - first[1]) / batches, batches / (end - start), cores)


def median_seconds(runs: list[Run], *kinds: str) -> float:
    return statistics.median(run.seconds_per_batch(*kinds) for run in runs)


def cost_of(runs: dict[int, list[Run]], *kinds: str) -> Cost:
    """The line through the smallest and the largest batches."""
    small, large = (median_seconds(runs[size], *kinds) for size in (SMALL, LARGE))
    small_bytes, large_bytes = (runs[size][0].batch_bytes for size in (SMALL, LARGE))
    per_byte = (large - small) / (large_bytes - small_bytes)
    return Cost(small - per_byte * small_bytes, per_byte)


def print_costs(runs: dict[int, list[Run]]) -> None:
    def row(kind: str) -> list[str]:
        cost = cost_of(runs, kind)
        predicted = cost.per_batch + cost.per_byte * runs[MIDDLE][0].batch_bytes
        figures = [cost.per_batch * 1e6, predicted * 1e6, median_seconds(runs[MIDDLE], kind) * 1e6]
        return [kind, f"{cost.per_byte * 1e9:.3f}", *(f"{own:.0f}" for own in figures)]

    print_table(
        "CPU time",
        ["Threads", "Seconds a GB", "µs a batch", "µs for 1 MiB, by those", "Measured"],
        [row(kind) for kind in TRAINER + PRODUCER],
    )


def print_rates(runs: dict[int, list[Run]]) -> None:
    def row(name: str, size: int) -> list[str]:
        gigabits = 8 * runs[size][0].batch_bytes / 1e9
        each = gigabits / median_seconds(runs[size], *TRAINER)
        cap = gigabits / max(median_seconds(runs[size], kind) for kind in SINGLE_THREADS)
        rates = [*(min(cores * each, cap) for cores in CORES), cap]
        return [name, *(f"{rate:.0f}" for rate in rates)]

    print_table(
        "The Gb/s that those costs allow a trainer",
        ["Batches", *(f"{cores} cores" for cores in CORES), "The busiest single thread"],
        [row(name, size) for name, size in SIZES.items()],
    )


def print_many(keys: str) -> None:
    def row(producers: int) -> list[str]:
        idle = measure(keys, MIDDLE, 30, producers, "--step-time", "0.2s")
        busy = measure(keys, MIDDLE, 1000 + 5 * producers, producers)
        seconds = busy.seconds_per_batch("Trainer, exchange")
        return [
            f"{producers:,}",
            f"{8 * busy.batch_bytes * busy.batches_per_s / 1e9:.1f}",
            f"{idle.cores['Trainer, exchange']:.2f}, {idle.cores['Trainer, I/O']:.2f}",
            f"{seconds * 1e6:.0f}",
            f"{8 * busy.batch_bytes / seconds / 1e9:.0f}",
        ]

    header = ["Producers", "Gb/s here", "Idle cores: exchange, I/O", "Exchange, µs a batch"]
    print_table("Batches of 1 MiB", [*header, "Gb/s that it allows"], [row(own) for own in MANY])


def race() -> None:
    DENSE_LOGISTIC.ensure()
    warm(DENSE_LOGISTIC.x_path)
    with new_keys() as keys:
        turns = [{size: measure(keys, size, 50) for size in SIZES.values()} for _ in range(TURNS)]
        runs = {size: [turn[size] for turn in turns] for size in SIZES.values()}
        print_costs(runs)
        print_rates(runs)
        print_many(keys)
