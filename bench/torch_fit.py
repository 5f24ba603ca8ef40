"""Ridge logistic regression by PyTorch's L-BFGS, as a process of its own, to a given objective.

Usage: X.npy Y.npy ALPHA TARGET. It is told the objective to stop at, which no user would know, and
gets standardized columns, a long history and a strong Wolfe line search.
"""

import json
import sys
import time
from contextlib import suppress

import numpy as np
import torch

MAX_SECONDS = 60
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def main() -> None:
    x, y = (torch.from_numpy(np.load(path, mmap_mode="c")).to(DEVICE) for path in sys.argv[1:3])
    alpha, target = map(float, sys.argv[3:5])
    start = time.perf_counter()
    scale, centre = torch.std_mean(x, dim=0)
    x.sub_(centre).div_(scale)
    weights = torch.zeros(x.shape[1] + 1, dtype=torch.float64, device=DEVICE, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weights],
        max_iter=10**6,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )
    evaluations = 0

    def objective() -> torch.Tensor:
        nonlocal evaluations
        evaluations += 1
        optimizer.zero_grad()
        eta = (x @ weights[1:].float()).double() + weights[0]
        value = (torch.nn.functional.softplus(eta) - y * eta).mean()
        value = value + alpha / 2 * (weights[1:] / scale).square().sum()
        if value.item() <= target or time.perf_counter() - start > MAX_SECONDS:
            raise StopIteration
        value.backward()
        return value

    with suppress(StopIteration):
        optimizer.step(objective)
    coef = weights.detach()[1:] / scale
    found = [(weights.detach()[0] - coef @ centre.double()).item(), *coef.tolist()]
    seconds = time.perf_counter() - start
    print(json.dumps({"weights": found, "seconds": seconds, "evaluations": evaluations}))


if __name__ == "__main__":
    main()
