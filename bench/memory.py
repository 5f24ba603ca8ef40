"""Time and memory as the rows grow tenfold, and a fit of a file far larger than a cap on memory."""

from dataclasses import replace

from bench.common import GAP, fastest_run, measure, print_table, warm
from bench.fit import Optimum
from bench.workloads import DENSE_POISSON, coefficients_of

CAP_BYTES = 1 << 30


def row(name: str, optimum: Optimum, *flags: object, cap_bytes: int | None = None) -> list[object]:
    workload = optimum.workload
    warm(workload.paths[0])
    job = ["fit", *workload.flags, "--tol", GAP, *flags]
    runs = [measure(*job, cap_bytes=cap_bytes) for _ in range(3)]
    best = fastest_run(runs)
    if not (gap := optimum.gap(coefficients_of(best.model))) <= GAP:
        raise RuntimeError(f"{name}: the fit stopped at a gap of {gap:.1e}")
    size = f"{workload.rows:,} ({workload.paths[0].stat().st_size / 1e9:.1f} GB)"
    return [name, size, best.time_and_passes, f"{max(run.peak_mib for run in runs):.0f} MiB"]


def race() -> None:
    small, large = (
        Optimum(DENSE_POISSON),
        Optimum(replace(DENSE_POISSON, name="long-poisson", rows=10 * DENSE_POISSON.rows)),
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
        row(name, optimum, "--cache", 0, *flags)
        for name, flags in feeds.items()
        for optimum in (small, large)
    ]
    rows.append(row("Defaults, within 1 GiB of address space", large, cap_bytes=CAP_BYTES))
    print_table("Growth", ["Feed", "Rows", "Time", "The trainer's peak"], rows)
