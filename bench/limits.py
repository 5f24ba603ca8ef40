"""Single passes over cached rows, against the machine's memory and OpenBLAS."""

import json
import statistics
import time

import numpy as np
from scipy.linalg.blas import ssyrk

from bench.common import BUILD, print_table, timed, warm
from bench.workloads import DENSE_LOGISTIC, DENSE_POISSON, Dense

TURNS = 3
WEIGHT = 1e-3  # Of every column in dense_pass.cpp.


def time_passes(workload: Dense) -> dict[str, float]:
    """Seconds, once NumPy has confirmed the gradient and the Hessian's last row."""
    warm(workload.x_path)
    found = json.loads(
        timed([str(BUILD / "dense_pass"), str(workload.x_path), str(workload.y_path)])[1]
    )
    gradient = hessian = 0.0
    for x, y in workload.blocks():
        sizes = x.sum(1)
        mean = 1 / (1 + np.exp(-WEIGHT * sizes))
        gradient += (mean - y) @ sizes
        hessian += (mean * (1 - mean) * x[:, -1]) @ sizes
    for name, expected in (
        ("gradient", gradient),
        ("early", gradient),
        ("rough_hessian", hessian),
        ("hessian", hessian),
    ):
        if not abs(found[name][1] / expected - 1) < 1e-5:
            raise RuntimeError(f"the {name} sums to {found[name][1]}, not {expected}")
        found[name] = found[name][0]
    return dict(found)


def time_ssyrk(workload: Dense) -> float:
    """Of the bare rows in one call, in the faster layout. It has no weights and no loss."""
    x, times = np.load(workload.x_path), []
    for rows, is_transposed in [(x.T, False), (np.asfortranarray(x), True)] * 2:
        start = time.perf_counter()
        ssyrk(1.0, rows, lower=True, trans=is_transposed)
        times.append(time.perf_counter() - start)
    return min(times)


def row(name: str, work: float, unit: str, ours: list[float], limits: list[float]) -> list[str]:
    share = statistics.median(limit / own for own, limit in zip(ours, limits, strict=True))
    rates = (f"{work / statistics.median(times) / 1e9:.1f} {unit}" for times in (ours, limits))
    return [name, *rates, f"{share:.0%}"]


def race() -> None:
    rows = []
    for workload in (DENSE_POISSON, DENSE_LOGISTIC):
        workload.ensure()
        is_wide = workload is DENSE_LOGISTIC
        turns = [
            time_passes(workload) | ({"ssyrk": time_ssyrk(workload)} if is_wide else {})
            for _ in range(TURNS)
        ]
        times = {name: [turn[name] for turn in turns] for name in turns[0]}
        size = 4 * workload.rows * workload.columns
        rows += [
            row(
                f"{title}, {workload.columns} columns, against reading",
                size,
                "GB/s",
                times[name],
                times["read"],
            )
            for name, title in (("gradient", "Gradient"), ("early", "Early gradient"))
        ]
    flops = DENSE_LOGISTIC.rows * DENSE_LOGISTIC.columns * (DENSE_LOGISTIC.columns + 1)
    rows.append(
        row(
            "Hessian, 500 columns, against `ssyrk`",
            flops,
            "GFLOP/s",
            times["rough_hessian"],
            times["ssyrk"],
        )
    )
    print_table("One pass", ["Pass", "glmfeed", "Limit", "Share"], rows)
