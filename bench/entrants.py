"""The peers that enter each race, each with its settings from the loosest to the tightest."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from bench.common import FOLDER, NEWEST_PYTHON, newest_version, timed
from bench.sparse import Sparse
from bench.table import Table
from bench.workloads import Dense, Floats

PEER_MODEL = FOLDER / "peer-model.txt"
IMPORT_SECONDS = 3  # More than any peer takes.


@dataclass(frozen=True)
class Entrant:
    name: str
    setting: str  # With {} for the rung.
    command: list[object]  # The rung is added.
    rungs: tuple[float, ...]
    weights: Callable[[str], Floats] = lambda printed: np.array(json.loads(printed)["weights"])
    after: tuple[object, ...] = ()

    def run(self, rung: float, limit: float | None = None) -> tuple[float, str]:
        """Its seconds without imports, and what it printed. It is ended soon after `limit`."""
        command = [*map(str, (*self.command, rung, *self.after))]
        seconds, printed = timed(command, limit and limit + IMPORT_SECONDS)
        return json.loads(printed)["seconds"] if printed.startswith("{") else seconds, printed


def in_python(*arguments: object, python: str = sys.executable) -> list[object]:
    return [python, "-m", "bench.peers.fits", *arguments]


def for_dense(data: Dense) -> Iterator[Entrant]:
    problem = [data.x_path, data.y_path, data.family, data.alpha]
    for dtype in ("float32", "float64"):
        yield Entrant(
            f"glum {version('glum')}",
            f"{dtype}, `gradient_tol` {{}}",
            in_python("glum", *problem, dtype),
            (10, 1, 1e-1, 1e-2, 1e-3, 1e-4),
        )
    for dtype, solver in (
        ("float64", "newton-cholesky"),
        ("float32", "newton-cholesky"),
        ("float32", "lbfgs"),
    ):
        yield Entrant(
            f"scikit-learn {newest_version('scikit-learn')}",
            f"{dtype}, {solver}, `tol` {{}}",
            in_python("sklearn", *problem, dtype, solver, python=NEWEST_PYTHON),
            (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6),
        )


def for_table(data: Table) -> Iterator[Entrant]:
    for reader, dtype in (("polars", "float64"), ("pyarrow", "float64"), ("polars", "float32")):
        yield Entrant(
            f"{reader} {version(reader)}, then glum",
            f"{dtype}, `gradient_tol` {{}}",
            in_python("table", data.path, data.alpha, reader, dtype),
            (1, 1e-1, 1e-2, 1e-3, 1e-4),
        )


def liblinear_weights(_: str) -> Floats:
    """They are those of the label that comes first, and of the indices from 1."""
    header, weights = PEER_MODEL.read_text().split("\nw\n")
    sign = -1 if "label -1" in header else 1
    return np.array([0, *(sign * float(weight) for weight in weights.split())])


def wabbit_weights(size: int) -> Floats:
    weights = np.zeros(size)
    for line in PEER_MODEL.read_text().split("\n:0\n")[1].split():
        index, value = line.split(":")
        if int(index) < size:
            weights[int(index)] = float(value)
    return weights


def wabbit_file(data: Sparse) -> Path:
    """Its own format, which it gets for nothing."""
    path = data.path.with_suffix(".vw")
    if not path.exists():
        with path.open("w") as file:
            subprocess.run(["sed", "s/ / | /", data.path], stdout=file, check=True)
    return path


def for_sparse(data: Sparse) -> Iterator[Entrant]:
    for solver, name, rungs in (
        (7, "dual", (5, 4, 3, 2, 1, 0.3, 0.1)),
        (0, "Newton", (1e-2, 3e-3, 1e-3, 1e-4)),
    ):
        command: list[object] = [
            "liblinear-train",
            "-q",
            "-s",
            solver,
            "-c",
            1 / (data.alpha * data.rows),
            "-e",
        ]
        yield Entrant(
            "LIBLINEAR",
            f"{name}, `-e` {{}}",
            command,
            rungs,
            liblinear_weights,
            (data.path, PEER_MODEL),
        )
    for form in ("dual", "primal"):
        yield Entrant(
            f"Snap ML {version('snapml')}",
            f"{form}, {{}} passes",
            in_python("snapml", data.path, data.alpha, form),
            (6, 9, 13, 20, 40),
        )
    model = [
        "--loss_function",
        "logistic",
        "--noconstant",
        "--l2",
        data.alpha * data.rows,
        "-b",
        16,
    ]
    solving = [
        "--bfgs",
        "--termination",
        0,
        "--holdout_off",
        "-c",
        "-k",
        "--quiet",
        "--predict_only_model",
        "--readable_model",
        PEER_MODEL,
    ]
    yield Entrant(
        f"Vowpal Wabbit {version('vowpalwabbit')}",
        "L-BFGS, {} passes",
        [
            sys.executable,
            "-m",
            "vowpalwabbit",
            "-d",
            wabbit_file(data),
            *model,
            *solving,
            "--passes",
        ],
        (10, 20, 30, 50),
        lambda _: wabbit_weights(data.data[0].shape[1]),
    )
