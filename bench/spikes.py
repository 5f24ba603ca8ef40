"""Population models of spike trains, beside pynapple and nemos."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.common import (
    BUILD,
    FOLDER,
    GAP,
    MODEL,
    PROGRAM,
    command,
    fastest_run,
    first_release,
    measure,
    newest_version,
    print_table,
    timed,
)
from bench.nemos_runs import fastest_fit, run_nemos
from bench.recordings import Design, place_cells, save, steady

FINE = ["--spikes", "--bin", "0.1ms", "--history", "4ms", "--basis", "raised-cosine-log:9"]


def race_fit(title: str, path: Path) -> list[object]:
    """Our whole process, against nemos from the file to its coefficients."""
    alpha = 1e-4
    flags = ["--spikes", "--bin", "10ms", "--history", "200ms", "--alpha", alpha, "--tol", GAP]
    ours = min(timed(command("fit", path, *flags, "--quiet", "-o", MODEL))[0] for _ in range(5))
    model = json.loads(MODEL.read_text())
    design = Design.of(path, 0.01, 20, 5)
    best = design.best_objective(np.array(model["coef"]), np.array(model["intercept"]), alpha)

    def gap(fitted: Any) -> float:
        return design.objective(np.array(fitted["coef"]), fitted["intercept"], alpha) / best - 1

    if not gap(model) <= GAP:
        raise RuntimeError(f"glmfeed stopped at a gap of {gap(model):.1e}")
    tolerances = (5e-3, 3e-3, 2e-3, 1e-3, 3e-4, 1e-4, 1e-5)
    taken, solver = fastest_fit(["fit", path, 0.01, 20, 5], alpha, tolerances, gap)
    return [title, ours, taken, f"{model['passes']} passes, gap {gap(model):.0e}; {solver}"]


def race_pass() -> list[object]:
    path, intervals = steady("spikes-batch", 8, 10), FOLDER / "intervals.csv"
    intervals.write_text("start,end\n0,8\n")
    ours, loss = map(
        float, timed([str(BUILD / "spike_pass"), str(path), str(intervals)])[1].split()
    )
    coef = 0.1 * np.sin(np.arange(195 * 9) + 2 * np.arange(195)[:, None])
    expected = Design.of(path, 1e-4, 40, 9, end=8).objective(coef, np.full(195, -7.0), 0)
    if not abs(loss / expected - 1) < 1e-10:
        raise RuntimeError(f"the loss is {loss}, not {expected}")
    return ["One step of 195 units", ours, run_nemos("update", path, 8)["seconds"], "80,000 bins"]


def race_release(title: str, job: list[object], result: Callable[[Any], Any]) -> list[object]:
    """The better of two turns of each. Our result must be as near to a precise one as theirs."""
    precise = np.array(result(measure(*job, "--tol", 1e-13).model))
    runs = [measure(*job, program=program) for program in [first_release(), PROGRAM] * 2]
    errors = [np.abs(result(run.model) / precise - 1).max() for run in runs[:2]]
    if not (errors[0] <= 1e-4 and errors[1] <= max(errors[0], 1e-8)):
        raise RuntimeError(f"{title}: the errors of the first release and ours are {errors}")
    earlier, ours = fastest_run(runs[::2]).seconds, fastest_run(runs[1::2])
    return [
        title,
        f"{ours.seconds:.1f} s, {ours.model['passes']} passes",
        f"{ours.peak_mib:.0f}",
        f"{earlier:.1f} s",
        f"{earlier / ours.seconds:.1f}",
    ]


def fit_long(name: str, seconds: int, hertz: float) -> list[object]:
    job = ["fit", steady(name, seconds, hertz), *FINE, "--alpha", 1e-6]
    return race_release(f"`{name}`", job, lambda model: model["objective"])


def search_place_cells() -> list[object]:
    job = ["tune", place_cells(), "--spikes", "--bin", "10ms", "--history", "200ms"]
    return race_release(
        "A search of 8 alphas on 31 units",
        [*job, "--grid", "alpha=1e-5..1e-2:log:8"],
        lambda model: [trial["fold_scores"] for trial in model["trials"]],
    )


def race() -> None:
    rows: list[Any] = [race_fit("Fit of 31 simulated units", place_cells()), race_pass()]
    if path := os.environ.get("GLMFEED_RECORDING"):
        times, units = np.loadtxt(path, delimiter=",", skiprows=1).T
        ids, positions = np.unique(units, return_inverse=True)
        recorded = save("recorded", times - times.min(), positions)
        rows.insert(0, race_fit(f"Fit of {len(ids)} recorded units", recorded))
    print_table(
        f"Spikes, beside nemos {newest_version('nemos')}",
        ["Race", "glmfeed, s", "nemos, s", "Times faster", "Run"],
        [
            [name, f"{ours:.3f}", f"{peer:.1f}", f"{peer / ours:.0f}", run]
            for name, ours, peer, run in rows
        ],
    )


def race_first_release() -> None:
    print_table(
        "Beside the first release",
        ["Workload", "glmfeed", "MiB", "First release", "Times faster"],
        [
            fit_long("spikes-slow", 8000, 0.25),
            fit_long("spikes-fast", 200, 10),
            search_place_cells(),
        ],
    )
