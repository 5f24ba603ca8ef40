"""The peers of the `fit` race, each with its settings from the loosest to the tightest."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from bench.common import FOLDER, NEWEST_PYTHON, newest_version, run_peer_process, timed
from bench.sparse import Sparse
from bench.table import Table
from bench.workloads import Dense, Floats

PEER_MODEL = FOLDER / "peer-model.txt"


@dataclass(frozen=True)
class Peer:
    name: str
    setting: str  # With {} for the tolerance.
    command: list[object]  # The tolerance follows it, and then `last_arguments`.
    tolerances: tuple[float, ...]  # Or counts of passes, for a peer that stops by those.
    # For a peer's own program, which writes PEER_MODEL. Otherwise the command prints JSON.
    read_coefficients: Callable[[], Floats] | None = None
    last_arguments: tuple[object, ...] = ()

    def run(self, tolerance: float, limit: float | None = None) -> tuple[float, Floats]:
        """The seconds and the coefficients. A run longer than `limit` raises TimeoutExpired."""
        command = [*map(str, (*self.command, tolerance, *self.last_arguments))]
        if self.read_coefficients:
            return timed(command, limit)[0], self.read_coefficients()
        answer = run_peer_process(command, limit)
        if limit and answer["seconds"] > limit:
            raise subprocess.TimeoutExpired(command, limit)
        return answer["seconds"], np.array(answer["coefficients"])


def in_python(*arguments: object, python: str = sys.executable) -> list[object]:
    return [python, "-m", "bench.peers.fits", *arguments]


def for_dense(data: Dense) -> Iterator[Peer]:
    problem = [data.x_path, data.y_path, data.family, data.alpha]
    for dtype in ("float32", "float64"):
        yield Peer(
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
        yield Peer(
            f"scikit-learn {newest_version('scikit-learn')}",
            f"{dtype}, {solver}, `tol` {{}}",
            in_python("sklearn", *problem, dtype, solver, python=NEWEST_PYTHON),
            (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6),
        )


def for_table(data: Table) -> Iterator[Peer]:
    for reader, dtype in (("polars", "float64"), ("pyarrow", "float64"), ("polars", "float32")):
        yield Peer(
            f"{reader} {version(reader)}, then glum",
            f"{dtype}, `gradient_tol` {{}}",
            in_python("table", data.path, data.alpha, reader, dtype),
            (1, 1e-1, 1e-2, 1e-3, 1e-4),
        )


def liblinear_coefficients() -> Floats:
    """LIBLINEAR's file has the coefficients of its first label, for the indices from 1."""
    header, values = PEER_MODEL.read_text().split("\nw\n")
    sign = -1 if "label -1" in header else 1
    return np.array([0, *(sign * float(value) for value in values.split())])


def wabbit_coefficients(size: int) -> Floats:
    coefficients = np.zeros(size)
    for line in PEER_MODEL.read_text().split("\n:0\n")[1].split():
        index, value = line.split(":")
        if int(index) < size:
            coefficients[int(index)] = float(value)
    return coefficients


def wabbit_file(data: Sparse) -> Path:
    """The rows in Vowpal Wabbit's own format. The conversion is not timed."""
    path = data.path.with_suffix(".vw")
    if not path.exists():
        with path.open("w") as file:
            subprocess.run(["sed", "s/ / | /", data.path], stdout=file, check=True)
    return path


def for_sparse(data: Sparse) -> Iterator[Peer]:
    for solver, name, tolerances in (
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
        yield Peer(
            "LIBLINEAR",
            f"{name}, `-e` {{}}",
            command,
            tolerances,
            liblinear_coefficients,
            (data.path, PEER_MODEL),
        )
    for form in ("dual", "primal"):
        yield Peer(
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
    yield Peer(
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
        lambda: wabbit_coefficients(data.data[0].shape[1]),
    )
