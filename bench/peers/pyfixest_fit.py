"""A panel race's peer, from the file to the errors. Usage: TABLE.csv FAMILY FORMULA"""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import polars
import pyfixest

from bench.peers import WARM_UP_ROWS


def fit(table: polars.DataFrame, family: str, formula: str) -> Any:
    return (pyfixest.fepois if family == "poisson" else pyfixest.feols)(
        formula,
        table.to_pandas(),
        vcov={"CRV1": "firm"},
        copy_data=False,
        store_data=False,
        demeaner=pyfixest.LsmrDemeaner(backend="within", fixef_atol=1e-6, fixef_btol=1e-6),
    )


def peak_kib() -> int:
    """This process's peak memory. `ru_maxrss` would start at the peak of its parent."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


if __name__ == "__main__":
    path, family, formula = sys.argv[1:]
    fit(polars.read_csv(path, n_rows=WARM_UP_ROWS), family, formula)
    start = time.perf_counter()
    model = fit(polars.read_csv(path), family, formula)
    answer = {
        "seconds": time.perf_counter() - start,
        "name": f"pyfixest {pyfixest.__version__}, `within`",
        "rows": len(model.resid()),
        "coef": model.coef().tolist(),
        "errors": model.se().tolist(),
        "kib": peak_kib(),
    }
    print(json.dumps(answer))
