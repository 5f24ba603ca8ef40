"""Hogwild beside scikit-learn's SGDClassifier, from data in memory to the same loss."""

import json
import statistics
from typing import Any

import numpy as np
from scipy import sparse

from bench.common import FOLDER, NEWEST_PYTHON, fit, newest_version, print_table, run_peer_process
from bench.sparse import SPARSE_LOGISTIC as WORKLOAD

GAPS = (1e-2, 3e-3, 1e-3)
TURNS = 5
MOST_PASSES = 12
PEER_FILES = FOLDER / "sgd.x.npz", FOLDER / "sgd.signs.npy"
SETTINGS: list[dict[str, Any]] = [
    {},
    {"average": WORKLOAD.rows},
    {"average": WORKLOAD.rows, "learning_rate": "constant", "eta0": 0.5},
    {"average": True, "learning_rate": "constant", "eta0": 1},
]


def run_peer(passes: int, settings: dict[str, Any]) -> tuple[float, float]:
    """Seconds and objective. SGDClassifier is told when to stop, and so never tests for it."""
    common = {"alpha": WORKLOAD.alpha, "fit_intercept": False, "tol": None, "random_state": 0}
    keywords = json.dumps({"max_iter": passes, **common, **settings})
    peer = run_peer_process([NEWEST_PYTHON, "-m", "bench.peers.sgd", *PEER_FILES, keywords])
    return peer["seconds"], WORKLOAD.objective(np.array(peer["coef"]))


def best_peer(gap: float, least_passes: int) -> tuple[int, dict[str, Any]]:
    """The fewest passes in which any of its settings reaches the gap, the cheapest first."""
    for passes in range(least_passes, MOST_PASSES + 1):
        for settings in SETTINGS:
            if run_peer(passes, settings)[1] <= WORKLOAD.best * (1 + gap):
                return passes, settings
    raise RuntimeError(f"SGDClassifier did not reach a gap of {gap:g}")


def run_hogwild(loss: float, *flags: object) -> tuple[float, float]:
    """Seconds and passes, from when the rows are in memory."""
    model = fit(*WORKLOAD.flags, "--solver", "hogwild", "--target-loss", loss, *flags)
    if not WORKLOAD.objective(np.array(model["coef"][0])) <= loss * (1 + 1e-12):
        raise RuntimeError(f"hogwild did not reach a loss of {loss}")
    target = model["target"]
    return target["seconds"] - model["stochastic"]["began_seconds"], target["pass"]


def race_with(passes: int, settings: dict[str, Any]) -> list[str]:
    turns = []
    for _ in range(TURNS):
        seconds, loss = run_peer(passes, settings)
        one, two = (run_hogwild(loss, "--threads", threads)[0] for threads in (1, 2))
        own, own_passes = run_hogwild(loss)
        turns.append((seconds, own, own_passes, seconds / own, one / two))
    peer_times, times, pass_counts, lead, speed_up = zip(*turns, strict=True)
    return [
        f"{loss / WORKLOAD.best - 1:.1e}",
        f"{statistics.median(peer_times):.2f} s, {passes} passes",
        f"{statistics.median(times):.2f} s, {statistics.median(pass_counts):.1f} passes",
        *(f"{statistics.median(r):.1f} ({min(r):.1f} to {max(r):.1f})" for r in (lead, speed_up)),
    ]


def race() -> None:
    WORKLOAD.ensure()
    x, signs = WORKLOAD.data
    sparse.save_npz(PEER_FILES[0], x, compressed=False)
    np.save(PEER_FILES[1], signs)
    rows, passes = [], 1
    for gap in GAPS:
        passes, settings = best_peer(gap, passes)
        rows.append(race_with(passes, settings))
    print_table(
        f"{WORKLOAD.name}, to the loss that scikit-learn {newest_version('scikit-learn')} reaches",
        ["Gap", "SGDClassifier", "Hogwild", "Times faster", "2 threads over 1"],
        rows,
    )
