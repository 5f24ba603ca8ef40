"""Fits a file with one peer, and prints the coefficients, and the seconds without its imports.

Usage: NAME ARGUMENT..., where an argument that is JSON is read as that.
"""

import importlib
import json
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

IMPORTS = {
    "glum": ["glum"],
    "sklearn": ["sklearn.linear_model"],
    "table": ["glum", "pandas", "polars", "pyarrow.csv"],
    "snapml": ["sklearn.datasets", "snapml"],
}


def load_arrays(x_path: str, y_path: str, dtype: str) -> list[Any]:
    return [np.load(path).astype(dtype, copy=False) for path in (x_path, y_path)]


def glum_coefficients(x: Any, y: Any, family: str, alpha: float, tol: float) -> Any:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family=family,
        alpha=alpha,
        l1_ratio=0,
        solver="irls-ls",
        gradient_tol=tol,
        copy_X=False,
        drop_first=True,
    ).fit(x, y)
    return np.r_[model.intercept_, model.coef_]


def glum(x_path: str, y_path: str, family: str, alpha: float, dtype: str, tol: float) -> Any:
    x, y = load_arrays(x_path, y_path, dtype)
    return glum_coefficients(x, y, family, alpha, tol)


def sklearn(
    x_path: str, y_path: str, family: str, alpha: float, dtype: str, solver: str, tol: float
) -> Any:
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    x, y = load_arrays(x_path, y_path, dtype)
    settings = {"solver": solver, "tol": tol, "max_iter": 10_000}
    if family == "binomial":
        model = LogisticRegression(C=1 / (alpha * len(y)), **settings)
    else:
        model = PoissonRegressor(alpha=alpha, **settings)
    model.fit(x, y)
    return np.r_[model.intercept_, model.coef_.ravel()]


def table(path: str, alpha: float, reader: str, dtype: str, tol: float) -> Any:
    """The columns whose names start with c are categories, and y is the target."""
    import pyarrow
    from pyarrow import csv

    with open(path) as file:
        names = file.readline().strip().split(",")
    if reader == "polars":
        import polars

        number = getattr(polars, dtype.title())
        schema = {name: polars.Categorical if name[0] == "c" else number for name in names}
        frame = polars.read_csv(path, schema=schema).to_pandas()
    else:
        words = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
        types = {name: words if name[0] == "c" else dtype for name in names}
        frame = csv.read_csv(
            path, convert_options=csv.ConvertOptions(column_types=types)
        ).to_pandas()
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    y = frame.pop("y").to_numpy()
    return glum_coefficients(frame, y, "poisson", alpha, tol)


def snapml(path: str, alpha: float, form: str, passes: int) -> Any:
    from sklearn.datasets import load_svmlight_file
    from snapml import LogisticRegression

    x, y = load_svmlight_file(path, zero_based=True, dtype=np.float32)
    model = LogisticRegression(
        regularizer=alpha * len(y),
        dual=form == "dual",
        max_iter=passes,
        tol=0,
        n_jobs=2,
        fit_intercept=False,
    )
    model.fit(x, y)
    return model.coef_.ravel()


def read(argument: str) -> Any:
    try:
        return json.loads(argument)
    except ValueError:
        return argument


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fits: dict[str, Callable[..., Any]] = {
        own.__name__: own for own in (glum, sklearn, table, snapml)
    }
    for module in IMPORTS[sys.argv[1]]:
        importlib.import_module(module)
    start = time.perf_counter()
    coefficients = fits[sys.argv[1]](*map(read, sys.argv[2:]))
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "coefficients": coefficients.tolist()}))
