"""Rows with missing values are left out with a warning that names their columns."""

import json

import numpy as np
import pandas as pd
import pytest
from small_tables import save_columns

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")


def rows_with_gaps():
    table = pd.DataFrame(np.random.default_rng(5).uniform(1, 2, (200, 4)), columns=[*"abwy"])
    table["c"] = ["north", "south"] * 100
    table.loc[[3, 4], "b"] = table.loc[150, "c"] = table.loc[199, "y"] = None
    return [*save_columns(**table), "--weight", "w", "--batch-rows", 50]


@pytest.mark.parametrize(
    "job",
    [
        ["fit"],
        ["fit", "--producers", 2],
        ["fit", "--compute", "producer"],
        ["fit", "--solver", "sgd", "--max-passes", 1],
        ["fit", "--solver", "sgd", "--max-passes", 1, "--compute", "producer"],
        ["tune", "--alpha", 1],
        ["tune", "--alpha", 1, "--shard", "0/2"],
    ],
)
def test_dropped_rows_are_blamed_on_their_columns(glmfeed, job):
    log = glmfeed.run(*job, *rows_with_gaps(), "-o", "out.json").stderr
    (line,) = [line for line in log.splitlines() if "are dropped" in line]
    assert "4 of 200 rows" in line and set(line.split('"')[1::2]) == {"b", "c", "y"}


def test_columns_without_names_are_blamed_by_number(glmfeed):
    x = np.random.default_rng(6).normal(size=(50, 14))
    x[7, 2:] = np.nan
    np.save("x.npy", x), np.save("y.npy", x[:, 0])
    log = glmfeed.fit("x.npy", "--labels", "y.npy")["log"]
    assert 'in "x[:, 2]", "x[:, 3]"' in log and '"x[:, 11]" or others' in log


def test_predict_tells_what_it_left_out(glmfeed):
    glmfeed.fit(*rows_with_gaps())
    done = glmfeed.run("predict", "model.json", "t.csv", "-o", "m.npy", "--json")
    assert json.loads(done.stdout)["rows_empty"] == np.isnan(np.load("m.npy")).sum() == 3
    assert '3 of 200 predictions are left empty, for a missing value in "b" or "c"' in done.stderr
    assert "4 of 200 rows" in done.stderr and "unweighted" not in done.stderr
    pd.read_csv("t.csv").drop(columns="w").to_csv("new.csv", index=False)
    assert '"w", but these rows have none' in glmfeed.run("predict", "model.json", "new.csv").stderr
    unscored = glmfeed.run("predict", "model.json", "new.csv", "--no-scores", "-o", "m.csv")
    assert "unweighted" not in unscored.stderr


def test_a_model_remembers_its_marks_of_missing_values(glmfeed):
    x = np.arange(40.0)
    data = save_columns(x=np.where(x % 10 == 0, -999, x).astype(int), y=2 * x)
    save_columns("new.csv", x=[1, -999, -1], y=[2, 0, -2])
    assert glmfeed.fit(*data)["format_version"] == 1
    model = glmfeed.fit(*data, "--na-values=-999")
    assert (model["na_values"], model["format_version"]) == (["-999"], 2)
    for more, expected in (([], [2, np.nan, -2]), (["--na-values=-1"], [2, np.nan, np.nan])):
        glmfeed.run("predict", "model.json", "new.csv", "-o", "m.npy", *more)
        assert np.load("m.npy") == pytest.approx(expected, nan_ok=True)
    watched = glmfeed.fit(*data, "--na-values=-999", "--solver", "svrg", "--validation", "new.csv")
    assert watched["history"][-1]["validation_loss"] < 1
