"""Fits arrays with glum in a process of its own, and prints the weights and the time."""

import json
import sys
import time

import numpy as np
from glum import GeneralizedLinearRegressor


def main() -> None:
    x_path, y_path, family, alpha, dtype, solver, tolerance = sys.argv[1:]
    x, y = (np.load(path).astype(dtype, copy=False) for path in (x_path, y_path))
    model = GeneralizedLinearRegressor(
        family=family,
        alpha=float(alpha),
        l1_ratio=0,
        solver=solver,
        gradient_tol=float(tolerance),
        copy_X=False,
    )
    start = time.perf_counter()
    model.fit(x, y)
    seconds = time.perf_counter() - start
    print(
        json.dumps(
            {"weights": [float(model.intercept_), *model.coef_.tolist()], "seconds": seconds}
        )
    )


if __name__ == "__main__":
    main()
