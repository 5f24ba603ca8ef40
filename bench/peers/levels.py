"""Fits a CSV file with many levels by one peer, saves the answer, and prints its seconds.

Usage: liblinear|pyfixest PATH ANSWER.npz SETTING TOLERANCE
"""

import json
import sys
import time
from typing import Any

import numpy as np
import polars

from bench.peers import WARM_UP_ROWS


def liblinear(path: str, setting: str, tolerance: float) -> dict[str, Any]:
    """The objective has alpha = 1 / rows."""
    from liblinear.liblinearutil import train
    from scipy import sparse

    words = {f"c{j}": polars.Categorical(polars.Categories(f"c{j}")) for j in range(12)}
    frame = polars.read_csv(path, schema_overrides=words)
    codes = frame.drop("y").select(polars.all().to_physical()).to_numpy(order="c").astype(np.int32)
    starts = np.r_[0, np.cumsum(codes.max(0) + 1)].astype(np.int32)
    columns = (codes + starts[:-1]).ravel()
    x = sparse.csr_matrix((np.ones(codes.size), columns, np.arange(0, codes.size + 1, 12)))
    model = train(frame["y"].to_numpy(), x, f"-q -c 1 -e {tolerance} {setting}")
    coefficients, intercept = model.get_decfun(model.get_labels().index(1))
    levels = [words[name].categories.to_series().to_numpy().astype(str) for name in words]
    names = np.concatenate([np.char.add(f"c{j}=", own) for j, own in enumerate(levels)])
    return {"features": names, "coef": [coefficients], "intercept": [intercept]}


def warm_up_liblinear() -> None:
    """Numba compiles LIBLINEAR's conversion of a sparse matrix at its first use."""
    from liblinear.liblinearutil import train
    from scipy import sparse

    train(np.array([0, 1]), sparse.csr_matrix(np.eye(2)), "-q -s 0")


def pyfixest(path: str, setting: str, tolerance: float, rows: int | None = None) -> dict[str, Any]:
    import pyfixest

    model = pyfixest.feols(
        "y ~ x1 + x2 | worker + firm + year",
        polars.read_csv(path, n_rows=rows).to_pandas(),
        vcov="iid",
        fixef_rm="none",
        copy_data=False,
        store_data=False,
        demeaner=pyfixest.LsmrDemeaner(backend=setting, fixef_atol=tolerance, fixef_btol=tolerance),
    )
    return {"objective": np.mean(model.resid() ** 2) / 2}


if __name__ == "__main__":
    name, path, answer, setting, tolerance = sys.argv[1:]
    peer: Any = {"liblinear": liblinear, "pyfixest": pyfixest}[name]
    if name == "pyfixest":
        pyfixest(path, setting, float(tolerance), rows=WARM_UP_ROWS)
    else:
        warm_up_liblinear()
    start = time.perf_counter()
    found = peer(path, setting, float(tolerance))
    print(json.dumps({"seconds": time.perf_counter() - start}))
    np.savez(answer, **found)
