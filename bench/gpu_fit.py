"""A logistic fit of arrays that are already on the GPU, to a gap of 1e-6, beside cuML or PyTorch.

Usage: ROWS COLUMNS. It prints lines of the record that gpu-check keeps.
"""

import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import replace

import glmfeed
import numpy as np
import torch

from bench.common import GAP
from bench.gpu_check.record import NOT_MEASURED
from bench.gpu_peers import cuml_peer, has_cuml, torch_peer
from bench.workloads import DENSE_LOGISTIC

PEER_GAP = 2 * GAP  # A peer finds its objective in float32, and so may stop a little early.
TARGET = 10
ALPHA = DENSE_LOGISTIC.alpha
BLOCK_ROWS = 100_000
TURNS = 3
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Problem:
    """`dense-logistic` with standardized columns, which suit the peers' L-BFGS best."""

    def __init__(self, rows: int, columns: int) -> None:
        recipe = replace(DENSE_LOGISTIC, columns=columns).recipe(np.random.default_rng(0))
        mixing, truth = (torch.from_numpy(part).float().to(DEVICE) for part in recipe[:2])
        torch.manual_seed(0)
        self.x = torch.empty(rows, columns, device=DEVICE)
        for block in self.x.split(BLOCK_ROWS):
            block.copy_(torch.randn(len(block), len(mixing), device=DEVICE) @ mixing)
        self.y = torch.bernoulli(torch.sigmoid(self.x @ truth - 0.5))

    def score(self, found: list[float]) -> tuple[float, float]:
        """The objective in float64, and its gap to the optimum by the Newton decrement."""
        point = torch.tensor(found, dtype=torch.float64, device=DEVICE)
        ridge = torch.full_like(point, ALPHA)
        ridge[0] = 0
        gradient, hessian = ridge * point, torch.diag(ridge)
        value = gradient @ point / 2
        for x, y in zip(self.x.split(BLOCK_ROWS), self.y.split(BLOCK_ROWS), strict=True):
            z = torch.nn.functional.pad(x.double(), (1, 0), value=1.0)
            eta = z @ point
            mean = torch.sigmoid(eta)
            value += (torch.logaddexp(eta, 0 * eta) - y * eta).sum() / len(self.y)
            gradient += z.T @ (mean - y) / len(self.y)
            hessian += z.T @ (z * (mean * (1 - mean))[:, None]) / len(self.y)
        return value.item(), (gradient @ torch.linalg.solve(hessian, gradient)).item() / 2


def time_fits(fit: Callable[[], list[float]]) -> tuple[list[float], list[float]]:
    """The seconds of each turn, and the last answer. To return it, a fit waits for the card."""
    seconds = []
    for _ in range(TURNS):
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        start = time.perf_counter()
        found = fit()
        seconds.append(time.perf_counter() - start)
    return seconds, found


def describe(seconds: list[float], gap: float) -> str:
    return f"{min(seconds):.4f} s, best of {TURNS}, the first {seconds[0]:.4f} s; gap {gap:.0e}"


def race_glmfeed(problem: Problem) -> tuple[float, float]:
    """Its best time, and the objective at the optimum."""
    model = glmfeed.GLM("binomial", alpha=ALPHA, tol=GAP, device="cuda", quiet=True)

    def fit() -> list[float]:
        fields = model.fit(problem.x, problem.y).model_
        return [*fields["intercept"], *fields["coef"][0]]

    seconds, found = time_fits(fit)
    value, gap = problem.score(found)
    if not gap <= GAP * value:
        raise RuntimeError(f"glmfeed stopped at a gap of {gap / value:.1e}")
    rows, columns = problem.x.shape
    work = f"{rows} x {columns} in {model.model_['passes']} passes"
    print(f"glmfeed's fit: {work}, {describe(seconds, gap / (value - gap))}")
    return min(seconds), value - gap


def race_peer(problem: Problem, our_seconds: float, best: float) -> None:
    def gap_of(found: list[float]) -> float:
        return problem.score(found)[0] / best - 1

    if has_cuml():
        peer = cuml_peer(problem.x, problem.y, ALPHA, lambda found: gap_of(found) <= PEER_GAP)
    else:
        peer = torch_peer(problem.x, problem.y, ALPHA, best * (1 + GAP))
    seconds, found = time_fits(peer.fit)
    gap, lead = gap_of(found), min(seconds) / our_seconds
    print(f"the peer's fit: {describe(seconds, gap)}")
    finding = f"{lead:.2f} times as fast as {peer.name}"
    if gap <= PEER_GAP:
        print_target(finding, "met" if lead >= TARGET else "missed")
    else:  # Its time only bounds the lead from below.
        print_target(f"{finding}, which stopped short", "met" if lead >= TARGET else NOT_MEASURED)


def print_target(finding: str, outcome: str) -> None:
    print(f"resident fit: {' '.join(finding.split())}; the target of {TARGET} is {outcome}")


def main() -> None:
    try:
        problem = Problem(*map(int, sys.argv[1:]))
    except torch.cuda.OutOfMemoryError:
        return print_target("the card has no room for the rows; lower --scale", NOT_MEASURED)
    seconds, best = race_glmfeed(problem)
    try:
        race_peer(problem, seconds, best)
    except Exception as error:  # That is no fault of the back end, and must not fail its check.
        traceback.print_exc()
        print_target(f"the peer failed: {error}", NOT_MEASURED)


if __name__ == "__main__":
    main()
