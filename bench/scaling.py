"""How the rate grows with producers that are limited by latency, and what a slow one costs."""

import subprocess
import tempfile
from contextlib import ExitStack

from bench.common import command, print_table, profile

DELAY = 0.02
SECONDS = 3


def batches_per_second(delays: list[float], *flags: object) -> float:
    """The rate from the first lease on, so the time to find a slow producer counts."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        address = f"ipc://{folder}/feed"
        for delay in delays:
            produce = command("produce", "--connect", address, "--delay", delay, "--quiet")
            stack.callback(stack.enter_context(subprocess.Popen(produce)).kill)
        data = ["synthetic:rows=1e9,cols=100", "--batch-bytes", "256KiB", "--seconds", SECONDS]
        feed = ["--listen", address, "--transport", "ipc", "--min-producers", len(delays), *flags]
        report = profile(*data, *feed)
    return float(report["batches"] / report["seconds"])


def race() -> None:
    rates = {count: batches_per_second([DELAY] * count) for count in (1, 2, 4, 8, 16, 32)}
    print_table(
        f"Producers that take {DELAY * 1e3:g} ms for a batch",
        ["Producers", "Batches a second", "Share of linear"],
        [[count, f"{rate:.0f}", f"{rate / count / rates[1]:.2f}"] for count, rate in rates.items()],
    )
    even = batches_per_second([DELAY] * 16, "--prefetch", 64)
    uneven = batches_per_second([10 * DELAY] + [DELAY] * 15, "--prefetch", 64)
    print_table(
        "16 producers with --prefetch 64",
        ["All alike", "One ten times slower", "Cost"],
        [[f"{even:.0f}", f"{uneven:.0f}", f"{1 - uneven / even:.0%}"]],
    )
