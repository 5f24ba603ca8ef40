"""The lasso on wide data: a cross-validated path and one fit, beside peers and on variants."""

import math
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from bench.common import (
    BUILD,
    FOLDER,
    GAP,
    fastest_run,
    measure,
    print_table,
    run_peer_process,
    warm,
)
from bench.workloads import Floats

ANSWER = FOLDER / "peer-answer"
FOLDS = 5
ALPHAS = np.geomspace(1.1917, 0.03575, 20)
ONE_ALPHA = 0.1
PEERS: dict[str, list[object]] = {
    "adelie": [BUILD / "adelie/bin/python", "-m", "bench.peers.lasso", "adelie"],
    "glmnet": ["Rscript", Path(__file__).parent / "peers/glmnet.R"],
    "skglm": [sys.executable, "-m", "bench.peers.lasso", "skglm"],
}


@dataclass(frozen=True)
class Wide:
    """Float32 columns, each correlated by 0.6 with the one before, of which 40 matter."""

    name: str = "wide"
    rows: int = 2000
    columns: int = 20_000
    seed: int = 5
    family: str = "gaussian"
    is_sorted: bool = False
    alpha_factor: float = 1

    @property
    def paths(self) -> list[Path]:
        return [FOLDER / f"{self.name}.{part}.npy" for part in "xy"]

    @cached_property
    def arrays(self) -> tuple[Any, Floats]:
        if not self.paths[1].exists():
            self.generate()
        return np.load(self.paths[0], mmap_mode="r"), np.load(self.paths[1])

    def generate(self) -> None:
        random = np.random.default_rng(self.seed)
        x = random.standard_normal((self.columns, self.rows), dtype="f4")
        for j in range(1, self.columns):
            x[j] = 0.6 * x[j - 1] + 0.8 * x[j]
        eta = random.normal(0, 0.5, 40) @ x[random.choice(self.columns, 40, replace=False)]
        y = eta + random.normal(0, 2, self.rows)
        y = (y > 0).astype(float) if self.family == "binomial" else y
        order = np.argsort(y) if self.is_sorted else slice(None)
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(self.paths[0], np.ascontiguousarray(x.T[order]))
        np.save(self.paths[1], y[order])

    def objectives_and_gaps(
        self, fits: Any, alphas: Floats, is_held: Any = None
    ) -> tuple[Floats, Floats]:
        """Each fit is a row of `[intercept, features...]`. The gaps are Frank-Wolfe bounds."""
        x, y = self.arrays
        coef, intercept = sparse.csr_matrix(fits[:, 1:]), sparse.csr_matrix(fits[:, :1]).toarray()
        weights = np.ones(len(y)) if is_held is None else 1.0 - is_held
        weights /= weights.sum()
        loss, gradient = np.zeros(len(alphas)), np.zeros(coef.shape)
        for rows in np.array_split(np.arange(len(y)), 1 + x.size // 10**7):
            part = x[rows].astype(float)
            eta, own = coef @ part.T + intercept, y[rows]
            if self.family == "binomial":
                losses, slopes = np.logaddexp(0, eta) - own * eta, expit(eta) - own
            else:
                losses, slopes = np.square(eta - own) / 2, eta - own
            loss += losses @ weights[rows]
            gradient += (slopes * weights[rows]) @ part
        penalty = alphas * np.ravel(abs(coef).sum(1))
        excess = np.maximum(0, abs(gradient).max(1) / alphas - 1)
        slack = np.ravel(coef.multiply(gradient).sum(1)) + penalty
        return loss + penalty, slack / (loss + penalty) + excess


def run_glmfeed(data: Wide, is_search: bool, turns: int, *flags: object) -> tuple[float, Any]:
    """The best time, and the model with its "cells": time and passes, checked gap, and memory."""
    assert len(data.arrays[1]) == data.rows
    warm(data.paths[0])
    job = [data.paths[0], "--labels", data.paths[1], "--family", data.family, "--l1-ratio", 1]
    grid = "alpha=" + ",".join(map(str, ALPHAS * data.alpha_factor))
    if is_search:
        job = ["tune", *job, "--grid", grid, "--folds", FOLDS]
    else:
        job = ["fit", *job, "--alpha", ONE_ALPHA * data.alpha_factor]
    run = fastest_run(measure(*job, "--tol", GAP, *flags) for _ in range(turns))
    model = run.model
    fit = np.r_[model["intercept"], model["coef"][0]][None]
    gap = data.objectives_and_gaps(fit, np.array([model["alpha"]]))[1][0]
    if not gap <= 1.01 * GAP:
        raise RuntimeError(f"glmfeed stopped at a gap of {gap:.1e} on {data.name}")
    cells = [run.time_and_passes, f"{gap:.0e}", f"{run.peak_mib:,.0f}"]
    return run.seconds, model | {"cells": cells}


def run_peer(
    data: Wide, peer: str, dtype: str, tolerance: float, alphas: Floats, limit: float | None = None
) -> tuple[float, Any]:
    """The seconds, and the fits."""
    job = [*PEERS[peer], *data.paths, ANSWER, dtype, tolerance, FOLDS, *alphas]
    seconds = run_peer_process(job, limit)["seconds"]
    rows, columns, values = np.fromfile(ANSWER).reshape(-1, 3).T
    shape = (int(rows.max()) + 1, data.columns + 1)
    fits = sparse.csr_matrix((values, (rows.astype(int), columns.astype(int))), shape)
    return seconds, fits


def fastest(
    data: Wide, peers: list[tuple[str, str]], tolerances: Any, alphas: Floats, gap_of: Any
) -> list[tuple[float, str]]:
    """Each peer's better of two runs, at the loosest tolerance that reaches the gap."""
    results = []
    for peer, dtype in peers:
        for tolerance in tolerances:
            try:
                seconds, fits = run_peer(data, peer, dtype, tolerance, alphas, limit=60)
            except subprocess.TimeoutExpired:
                break
            gap = gap_of(fits)
            print(f"{peer} {dtype} {tolerance}: {seconds:.2f} s, gap {gap:.1e}", flush=True)
            if gap <= GAP:
                seconds = min(seconds, run_peer(data, peer, dtype, tolerance, alphas)[0])
                setting = f"{peer}, {dtype}, tolerance {tolerance:g}"
                results.append((seconds, f"{seconds:.2f} s, {setting}"))
                break
    return sorted(results)


def race_path(data: Wide) -> list[object]:
    seconds, model = run_glmfeed(data, True, 3, "--fold-by", "block")
    x, y = data.arrays
    held = [np.arange(data.rows) * FOLDS // data.rows == fold for fold in range(FOLDS)]

    def by_fold(fits: Any) -> list[Any]:
        return [fits[fold * len(ALPHAS) : (fold + 1) * len(ALPHAS)] for fold in range(FOLDS)]

    def objectives(fits: Any) -> Floats:
        parts = zip(by_fold(fits), held, strict=True)
        return np.array([data.objectives_and_gaps(own, ALPHAS, rows) for own, rows in parts])

    exact = run_peer(data, "adelie", "float64", 1e-20, ALPHAS)[1]
    best = objectives(exact)
    scores = [
        np.square(own[:, 1:] @ x[rows].T + own[:, :1].toarray() - y[rows]).mean(1)
        for own, rows in zip(by_fold(exact), held, strict=True)
    ]
    miss = abs(np.array([own["fold_scores"] for own in model["trials"]]).T / scores - 1).max()
    if not (best[:, 1].max() <= GAP / 10 and miss <= 10 * GAP):
        raise RuntimeError(f"scores differ by {miss:.1e}, at a gap of {best[:, 1].max():.1e}")
    peers = fastest(
        data,
        [("adelie", "float32"), ("glmnet", "float64")],
        10.0 ** -np.arange(9, 12),
        ALPHAS,
        lambda fits: (objectives(fits)[:, 0] / best[:, 0] - 1).max(),
    )
    return row_of("5 folds by 20 alphas, and the refit", seconds, model, peers)


def race_fit(data: Wide) -> list[object]:
    seconds, model = run_glmfeed(data, False, 5)
    alphas = np.array([ONE_ALPHA])
    peers = fastest(
        data,
        [("skglm", "float32"), ("skglm", "float64")],
        10.0 ** -np.arange(2, 7),
        alphas,
        lambda fits: data.objectives_and_gaps(fits, alphas)[0][0] / model["objective"] - 1,
    )
    return row_of(f"One fit, at alpha {ONE_ALPHA}", seconds, model, peers)


def row_of(title: str, seconds: float, model: Any, peers: list[tuple[float, str]]) -> list[object]:
    best = peers[0][0] if peers else math.nan
    return [title, *model["cells"], "; ".join(name for _, name in peers), f"{best / seconds:.1f}"]


def race() -> None:
    wide = Wide()
    header = ["Race", "glmfeed", "Gap", "MiB", "Peers", "Times faster"]
    print_table("A wide lasso", header, [race_path(wide), race_fit(wide)])
    variants: dict[str, tuple[dict[str, Any], list[object]]] = {
        "Another seed, sorted by target": ({"seed": 1, "is_sorted": True}, []),
        "With `--cache 0`": ({}, ["--cache", 0]),
        "Binomial, at an eighth of the alphas": ({"family": "binomial", "alpha_factor": 1 / 8}, []),
        "Ten times the rows": ({"rows": 10 * wide.rows}, []),
        "Ten times the columns": ({"columns": 10 * wide.columns}, []),
    }
    rows = []
    for number, (title, (changes, flags)) in enumerate(variants.items()):
        data = replace(wide, name=f"wide-{number}", **changes) if changes else wide
        cells = [run_glmfeed(data, is_search, 1, *flags)[1]["cells"] for is_search in (True, False)]
        rows.append([title, cells[0][0], cells[0][2], cells[1][0], cells[1][2]])
    print_table("Other wide data", ["Workload", "The search", "MiB", "One fit", "MiB"], rows)
