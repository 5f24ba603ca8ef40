"""Time and memory as the rows grow tenfold, and a fit of a file far larger than a cap on memory."""

import json
import time
from dataclasses import replace

import numpy as np

from bench.common import FOLDER, command, peak_memory_mib, print_table, warm
from bench.fit import GAP, Judge
from bench.workloads import DENSE_POISSON

MODEL = FOLDER / "model.json"
CAP_BYTES = 1 << 30


def measure(name: str, judge: Judge, launcher: list[str], *flags: object) -> list[object]:
    workload = judge.workload
    warm(workload.paths[0])
    arguments = [
        *launcher,
        *command("fit", *workload.flags, "--tol", GAP, *flags, "--quiet", "-o", MODEL),
    ]
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        peak = peak_memory_mib(arguments)
        runs.append((time.perf_counter() - start, peak))
    seconds, model = min(runs)[0], json.loads(MODEL.read_text())
    if not (gap := judge.gap(np.r_[model["intercept"], model["coef"][0]])) <= GAP:
        raise RuntimeError(f"{name}: the fit stopped at a gap of {gap:.1e}")
    size = f"{workload.rows:,} ({workload.paths[0].stat().st_size / 1e9:.1f} GB)"
    return [
        name,
        size,
        f"{seconds:.2f} s, {model['passes']} passes",
        f"{max(peak for _, peak in runs):.0f} MiB",
    ]


def race() -> None:
    small, large = (
        Judge(DENSE_POISSON),
        Judge(replace(DENSE_POISSON, name="long-poisson", rows=10 * DENSE_POISSON.rows)),
    )
    feeds: dict[str, list[object]] = {
        "Threads, `--cache 0`": [],
        "32 producers over TCP, `--cache 0 --prefetch 4`": [
            "--producers",
            32,
            "--transport",
            "tcp",
            "--prefetch",
            4,
        ],
    }
    rows = [
        measure(name, judge, [], "--cache", 0, *flags)
        for name, flags in feeds.items()
        for judge in (small, large)
    ]
    rows.append(
        measure("Defaults, within 1 GiB of address space", large, ["prlimit", f"--as={CAP_BYTES}"])
    )
    print_table("Growth", ["Feed", "Rows", "Time", "The trainer's peak"], rows)
