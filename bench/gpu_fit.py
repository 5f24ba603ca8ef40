"""A logistic fit on the GPU from file to a gap of 1e-6, beside PyTorch's L-BFGS on the same card.

Usage: ROWS FOLDER PROGRAM... It prints lines of the record that gpu-check keeps.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch

from bench.common import timed
from bench.torch_fit import DEVICE
from bench.workloads import DENSE_LOGISTIC

GAP = 1e-6
TARGET = 5
ALPHA = DENSE_LOGISTIC.alpha


def generate(rows: int, paths: list[Path]) -> None:
    """`dense-logistic` with more rows, drawn on the card since NumPy would take minutes."""
    recipe = DENSE_LOGISTIC.recipe(np.random.default_rng(0))
    mixing, truth, shift, unit = (torch.from_numpy(part).float().to(DEVICE) for part in recipe)
    torch.manual_seed(0)
    x = np.lib.format.open_memmap(paths[0], "w+", np.float32, (rows, len(truth)))
    y = np.empty(rows, np.float32)
    for first in range(0, rows, 100_000):
        part = slice(first, first + 100_000)
        standard = torch.randn(len(y[part]), len(mixing), device=DEVICE) @ mixing
        x[part] = ((standard + shift) * unit).cpu().numpy()
        y[part] = torch.bernoulli(torch.sigmoid(standard @ truth - 0.5)).cpu().numpy()
    np.save(paths[1], y)


class Judge:
    """Scores weights in float64, without the program's help."""

    def __init__(self, paths: list[Path]) -> None:
        self.x, self.y = (torch.from_numpy(np.load(p, mmap_mode="c")).to(DEVICE) for p in paths)

    def score(self, found: list[float]) -> tuple[float, float]:
        """The objective, and its gap to the optimum by the Newton decrement."""
        weights = torch.tensor(found, dtype=torch.float64, device=DEVICE)
        ridge = torch.full_like(weights, ALPHA)
        ridge[0] = 0
        gradient, hessian = ridge * weights, torch.diag(ridge)
        value = gradient @ weights / 2
        for x, y in zip(self.x.split(100_000), self.y.split(100_000), strict=True):
            z = torch.nn.functional.pad(x.double(), (1, 0), value=1.0)
            eta = z @ weights
            mean = torch.sigmoid(eta)
            value += (torch.logaddexp(eta, 0 * eta) - y * eta).sum() / len(self.y)
            gradient += z.T @ (mean - y) / len(self.y)
            hessian += z.T @ (z * (mean * (1 - mean))[:, None]) / len(self.y)
        return value.item(), (gradient @ torch.linalg.solve(hessian, gradient)).item() / 2


def main() -> None:
    rows, folder, program = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    paths = [folder / "x.npy", folder / "y.npy"]
    generate(rows, paths)
    judge = Judge(paths)

    flags = ["--family", "binomial", "--alpha", ALPHA, "--tol", GAP, "--device", "cuda", "--quiet"]
    fit = ["fit", paths[0], "--labels", paths[1], *flags, "-o", folder / "model.json"]
    ours = min(timed([*program, *map(str, fit)])[0] for _ in range(2))
    model = json.loads((folder / "model.json").read_text())
    value, gap = judge.score(model["intercept"] + model["coef"][0])
    if not gap <= GAP * value:
        raise RuntimeError(f"glmfeed stopped at a gap of {gap / value:.1e}")
    best = value - gap
    print(f"fit of {rows} x 500: {ours:.2f} s, {model['passes']} passes, gap {gap / best:.0e}")

    peer = [sys.executable, "-m", "bench.torch_fit", *map(str, [*paths, ALPHA, best * (1 + GAP)])]
    theirs, printed = timed(peer)
    fitted = json.loads(printed)
    print(
        f"PyTorch {torch.__version__}: {theirs:.2f} s, {fitted['seconds']:.2f} s of them after "
        f"loading, {fitted['evaluations']} evaluations, "
        f"gap {judge.score(fitted['weights'])[0] / best - 1:.0e}"
    )
    verdict = "met" if theirs >= TARGET * ours else "missed"
    print(f"times faster than PyTorch: {theirs / ours:.1f}; the target of {TARGET} is {verdict}")


if __name__ == "__main__":
    main()
