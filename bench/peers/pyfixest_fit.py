"""A panel race's peer, from the file to the errors. Usage: TABLE.csv FAMILY FORMULA"""

import json
import resource
import sys
import time
from typing import Any

import polars
import pyfixest


def fit(table: polars.DataFrame, family: str, formula: str) -> Any:
    return (pyfixest.fepois if family == "poisson" else pyfixest.feols)(
        formula,
        table.to_pandas(),
        vcov={"CRV1": "firm"},
        copy_data=False,
        store_data=False,
        demeaner=pyfixest.LsmrDemeaner(backend="within", fixef_atol=1e-6, fixef_btol=1e-6),
    )


if __name__ == "__main__":
    path, family, formula = sys.argv[1:]
    fit(polars.read_csv(path, n_rows=5000), family, formula)  # Imports and compiles what it needs.
    start = time.perf_counter()
    model = fit(polars.read_csv(path), family, formula)
    answer = {
        "seconds": time.perf_counter() - start,
        "name": f"pyfixest {pyfixest.__version__}, `within`",
        "rows": len(model.resid()),
        "coef": model.coef().tolist(),
        "errors": model.se().tolist(),
        "kib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }
    print(json.dumps(answer))
