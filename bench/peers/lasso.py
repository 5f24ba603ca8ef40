"""Solves a Gaussian lasso by one peer, and saves the coefficients. Each imports only what it needs.

Usage: adelie|skglm X.npy Y.npy ANSWER DTYPE TOLERANCE FOLDS ALPHA...

With folds, which are blocks of rows, it fits the path without each and then refits at the best
alpha. The answer has a row of `[intercept, features...]` for each fit, in that order, as float64
triples of row, column and value. It prints its seconds.
"""

import importlib
import json
import multiprocessing
import sys
import time
from typing import Any

import numpy as np
from scipy import sparse


def adelie(x: Any, y: Any, tolerance: float, folds: int, alphas: Any) -> dict[str, Any]:
    """Held-out rows get a weight of 0, as in its `cv_grpnet`. Two forks share the folds."""
    import adelie as ad

    def path(is_held: Any, own_alphas: Any) -> Any:
        state = ad.grpnet(
            ad.matrix.dense(x),
            ad.glm.gaussian(y, weights=(~is_held / (~is_held).sum()).astype(x.dtype)),
            lmda_path=own_alphas.astype(x.dtype),
            tol=tolerance,
            early_exit=False,
            progress_bar=False,
        )
        return sparse.hstack([state.intercepts[:, None], state.betas]).tocsr()

    held = [np.arange(len(y)) * folds // len(y) == fold for fold in range(folds)]
    forks = multiprocessing.get_context("fork")
    queue = forks.SimpleQueue()
    forks.Process(target=lambda: queue.put([path(rows, alphas) for rows in held[:2]])).start()
    fits = [path(rows, alphas) for rows in held[2:]]
    fits = queue.get() + fits
    errors = 0
    for fit, rows in zip(fits, held, strict=True):
        used = np.unique(fit[:, 1:].indices)
        predictions = fit[:, 1 + used] @ x[:, used][rows].T + fit[:, :1].toarray()
        errors += np.square(predictions - y[rows]).mean(1)
    refit = path(np.zeros(len(y), bool), alphas[: np.argmin(errors) + 1])[-1]
    return {"rows": sparse.vstack([*fits, refit])}


def skglm(x: Any, y: Any, tolerance: float, _folds: int, alphas: Any) -> dict[str, Any]:
    """A first fit compiles it, and does not count."""
    from skglm import Lasso

    start = time.perf_counter()
    Lasso(alphas[0], tol=tolerance).fit(x, y)
    compiling = time.perf_counter() - start
    model = Lasso(alphas[0], tol=tolerance).fit(x, y)
    return {"rows": sparse.csr_matrix(np.r_[model.intercept_, model.coef_]), "left_out": compiling}


if __name__ == "__main__":
    name, x_path, y_path, answer, dtype, tolerance, count, *strengths = sys.argv[1:]
    importlib.import_module(name)
    began = time.perf_counter()
    found = {"adelie": adelie, "skglm": skglm}[name](
        np.asfortranarray(np.load(x_path, mmap_mode="r"), dtype),
        np.load(y_path).astype(dtype),
        float(tolerance),
        int(count),
        np.array(strengths, float),
    )
    print(json.dumps({"seconds": time.perf_counter() - began - found.get("left_out", 0)}))
    entries = found.pop("rows").tocoo()
    np.c_[entries.row, entries.col, entries.data].astype(float).tofile(answer)
