"""A project of its own can find the installed C++ library, and fit with it."""

import subprocess

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from program import PROGRAM, ROOT
from scipy.special import xlogy
from sklearn.linear_model import PoissonRegressor

TABLE = ROOT / "data/randhie.csv"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_example_builds_against_a_moved_installation_and_reads_parquet(tmp_path):
    run("cmake", "--install", PROGRAM.parent, "--prefix", tmp_path / "staged")
    prefix, build = (tmp_path / "staged").rename(tmp_path / "prefix"), tmp_path / "build"
    run("cmake", "-S", ROOT / "examples/cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    table = pyarrow.csv.read_csv(TABLE)
    pyarrow.parquet.write_table(table, tmp_path / "table.parquet")
    x, y = np.column_stack(table.drop(["mdvis"]).columns), table["mdvis"].to_numpy()
    mean = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, y).predict(x)
    expected = np.mean(xlogy(y, y / mean) - y + mean)
    for path in (TABLE, tmp_path / "table.parquet"):
        done = run(build / "fit_table", path)
        assert float(done.stdout) == pytest.approx(expected, rel=1e-8) and not done.stderr
