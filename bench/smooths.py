"""Smooths of a tariff beside mgcv's bam, and tuning curves beside nemos."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars

from bench.common import (
    FOLDER,
    GAP,
    MODEL,
    Run,
    command,
    fastest_run,
    measure,
    newest_version,
    print_table,
    run_peer_process,
    timed,
    warm,
)
from bench.nemos_runs import fastest_fit
from bench.recordings import save
from bench.workloads import Floats

TARIFF = (
    "n ~ cover + brand + region + s(age, k=20) + s(power, k=20) + s(value, k=20) + s(bonus, k=20)"
    " + te(east, north, k=8) + offset(log(years))"
)
BIN_S, ALPHA = 0.02, 1e-5


def tariff(rows: int) -> Path:
    """Claim counts with curves in four numbers, a surface, and three categories."""
    path = FOLDER / f"tariff-{rows}.csv"
    if path.exists():
        warm(path)
        return path
    random = np.random.default_rng(0)
    age, power = random.integers(18, 90, rows), random.gamma(9, 8, rows).round(1)
    value, bonus = random.lognormal(9.5, 0.6, rows).round(), random.beta(2, 5, rows).round(3)
    east, north = random.random((2, rows)).round(4)
    years = random.uniform(0.1, 1, rows).round(3)
    eta = 0.9 * np.exp((18 - age) / 7) + 0.2 * np.exp(-((age / 5 - 10) ** 2)) - 1.8
    eta += 0.3 * np.tanh(power / 25 - 2.8) + 0.15 * np.log(value / 13_000) + np.sin(3 * bonus) / 2
    eta += 0.3 * np.sin(5 * east) * np.cos(4 * north)
    names = ("age", "power", "value", "bonus", "east", "north", "years")
    columns = dict(zip(names, (age, power, value, bonus, east, north, years), strict=True))
    levels = {"cover": 3, "brand": 40, "region": 100}
    for name, count in levels.items():
        columns[name] = codes = random.integers(0, count, rows)
        eta += random.normal(0, 0.15, count)[codes]
    words = [(name[0] + polars.col(name).cast(polars.String)).alias(name) for name in levels]
    FOLDER.mkdir(parents=True, exist_ok=True)
    frame = polars.LazyFrame(columns | {"n": random.poisson(years * np.exp(eta))})
    frame.with_columns(words).sink_csv(partial := path.with_suffix(".part"))
    return partial.rename(path)


def fit_tariff(rows: int, *flags: object) -> Run:
    return measure("fit", tariff(rows), "--formula", TARIFF, "--family", "poisson", *flags)


def run_bam(rows: int) -> Any:
    """bam's faster run: with OpenBLAS on one thread or on two, beside bam's own two."""
    job = ["Rscript", Path(__file__).parent / "peers/bam.R", tariff(rows)]
    runs = [run_peer_process(["env", f"OPENBLAS_NUM_THREADS={count}", *job]) for count in (1, 2)]
    if "openblas" not in runs[0]["blas"]:
        raise RuntimeError("R does not use OpenBLAS")
    return min(runs, key=lambda run: run["seconds"])


def race_tariff(rows: int = 2_000_000) -> None:
    def line(title: str, run: Run) -> list[object]:
        edf = 1 + sum(term["edf"] for term in run.model["terms"][0])
        figures = f"{run.peak_mib:,.0f}", f"{run.model['deviance'][0]:,.0f}", f"{edf:.1f}"
        return [title, run.time_and_passes, *figures]

    ours, peer = fastest_run(fit_tariff(rows) for _ in range(5)), run_bam(rows)
    deviance, taken = ours.model["deviance"][0], peer["seconds"]
    if not abs(deviance / peer["deviance"] - 1) <= 2e-4:
        raise RuntimeError(f"the deviance is {deviance}, not {peer['deviance']}")
    figures = f"{peer['kib'] / 1024:,.0f}", f"{peer['deviance']:,.0f}", f"{peer['edf']:.1f}"
    lines = [
        [f"mgcv {peer['version']}, `bam`", f"{taken:.2f} s", *figures, 1],
        [*line("glmfeed", ours), f"{taken / ours.seconds:.1f}"],
        [*line("glmfeed, `--cache 0`", fit_tariff(rows, "--cache", 0)), ""],
        [*line("The same, on ten times the rows", fit_tariff(10 * rows, "--cache", 0)), ""],
    ]
    print_table("Tariff", ["Program", "Time", "MiB", "Deviance", "edf", "Times faster"], lines)


def open_field(seconds: int = 1800, units: int = 30) -> tuple[Path, Path, Floats]:
    """The files of the spikes and of the animal's path, and the counts of each bin."""
    random, bins = np.random.default_rng(0), round(seconds / BIN_S)
    times = (np.arange(bins) + 0.5) * BIN_S
    heading = np.cumsum(random.normal(0, 8, bins)) % 360
    steps = 0.004 * np.c_[np.cos(np.radians(heading)), np.sin(np.radians(heading))]
    place = np.abs(np.cumsum(steps, 0) % 2 - 1)
    distances = np.sum((place[:, None] - random.uniform(0.1, 0.9, (units, 2))) ** 2, 2)
    facing = np.cos(np.radians(heading[:, None] - random.uniform(0, 360, units)))
    hertz = (0.3 + 12 * np.exp(-distances / 0.04)) * np.exp(random.uniform(0, 1.5, units) * facing)
    counts = random.poisson(hertz * BIN_S)
    rows, ids = (np.repeat(own, counts[counts > 0]) for own in np.nonzero(counts))
    spikes = save("open-field", np.r_[0, times[rows]], np.r_[0, ids])
    counts[0, 0] += 1
    track = {"time": times, "x": place[:, 0], "y": place[:, 1], "heading": heading}
    polars.DataFrame(track).write_csv(FOLDER / "track.csv", float_precision=4)
    return spikes, FOLDER / "track.csv", counts.astype(float)


def race_curves() -> None:
    """Both fit the same B-splines under the same ridge. nemos is handed them as an array."""
    spikes, track, counts = open_field()
    (intervals := FOLDER / "intervals.csv").write_text(f"start,end\n0,{len(counts) * BIN_S}\n")
    data = [spikes, "--spikes", "--bin", BIN_S, "--history", 0, "--covariates", track]
    data += ["--intervals", intervals, "--quiet"]
    bases = "~ bs(x, df=8) * bs(y, df=8) + bs(heading, df=9)"

    def run(formula: str, *flags: object) -> tuple[float, Any]:
        job = command("fit", *data, "--formula", formula, *flags, "-o", MODEL)
        return min(timed(job)[0] for _ in range(3)), json.loads(MODEL.read_text())

    timed(command("inspect", *data, "--formula", bases, "-o", FOLDER / "design.npy"))
    np.save(FOLDER / "counts.npy", counts)
    x = np.load(FOLDER / "design.npy")

    def objective(fitted: Any) -> float:
        coef = np.array(fitted["coef"])
        eta = x @ coef.T + fitted["intercept"]
        loss = np.exp(eta) - counts * (1 + eta - np.log(np.maximum(counts, 1)))
        return float(loss.mean(0).sum() + ALPHA / 2 * np.sum(coef**2))

    best = objective(run(bases, "--alpha", ALPHA, "--tol", 1e-13)[1])
    ours, model = run(bases, "--alpha", ALPHA, "--tol", GAP)
    if not objective(model) / best - 1 <= GAP:
        raise RuntimeError("glmfeed stopped short of the gap")
    tolerances = (1e-2, 5e-3, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5)
    taken, solver = fastest_fit(
        ["curves", FOLDER], ALPHA, tolerances, lambda peer: objective(peer) / best - 1
    )
    chosen, smooth = run("~ te(x, y, k=9) + s(heading, period=360)")
    lines: list[list[object]] = [
        [f"nemos {newest_version('nemos')}, {solver}", f"{taken:.2f} s", 1],
        ["glmfeed", f"{ours:.2f} s, {model['passes']} passes", f"{taken / ours:.1f}"],
        [
            "glmfeed, with `te` and `s`, choosing 90 penalties",
            f"{chosen:.2f} s, {smooth['passes']} passes",
            "",
        ],
    ]
    print_table("Tuning curves", ["Program", "Time", "Times faster"], lines)
