"""Five folds by twenty alphas and the refit, beside glum's cross-validation."""

import json
import sys
from importlib.metadata import version

import numpy as np

from bench.common import MODEL, command, print_table, run_peer_process, timed
from bench.workloads import DENSE_POISSON, Floats

ALPHAS = np.geomspace(1, 1e-6, 20).tolist()
FOLDS = 5
# Scores are equal if they differ by no more than this share.
AGREEMENT = 1e-5


def run_glmfeed(*flags: object) -> tuple[float, Floats, int]:
    search = ["--grid", "alpha=" + ",".join(map(repr, ALPHAS)), "--folds", FOLDS, *flags]
    seconds, _ = timed(command("tune", *DENSE_POISSON.flags, *search, "--quiet", "-o", MODEL))
    model = json.loads(MODEL.read_text())
    return seconds, np.array([trial["fold_scores"] for trial in model["trials"]]), model["passes"]


def run_glum(tolerance: float) -> tuple[float, Floats]:
    data = DENSE_POISSON
    arguments = [data.x_path, data.y_path, data.family, json.dumps(ALPHAS), FOLDS, tolerance]
    peer = run_peer_process([sys.executable, "-m", "bench.peers.glum_cv", *arguments])
    return peer["seconds"], np.array(peer["scores"])


def race() -> None:
    DENSE_POISSON.ensure()
    blocks = ["--fold-by", "block"]
    _, exact, _ = run_glmfeed(*blocks, "--tol", 1e-12)

    def miss(scores: Floats) -> float:
        return float(np.abs(scores / exact - 1).max())

    for tolerance in (10, 1, 1e-1, 1e-2, 1e-3, 1e-4):
        peer_seconds, peer_scores = run_glum(tolerance)
        if miss(peer_scores) <= AGREEMENT:
            break
    else:
        raise RuntimeError(f"glum's scores differ by {miss(peer_scores):.1e}")
    peer = f"glum {version('glum')}, float32, `gradient_tol` {tolerance:g}"
    rows = [[peer, f"{peer_seconds:.1f}", "1", "", f"{miss(peer_scores):.0e}"]]
    for name, flags in {"glmfeed": [], "glmfeed, `--cache 0`": ["--cache", "0"]}.items():
        runs = [run_glmfeed(*blocks, "--tol", 1e-6, *flags) for _ in range(3)]
        seconds, scores, passes = min(runs, key=lambda run: run[0])
        if not miss(scores) <= AGREEMENT:
            raise RuntimeError(f"{name}: the scores differ by {miss(scores):.1e}")
        ratio = f"{peer_seconds / seconds:.1f}"
        rows.append([name, f"{seconds:.1f}", ratio, str(passes), f"{miss(scores):.0e}"])
    header = ["Program", "Seconds", "Times faster than glum", "Passes", "Largest error of a score"]
    print_table(f"{DENSE_POISSON.name}: {FOLDS} folds by {len(ALPHAS)} alphas", header, rows)
