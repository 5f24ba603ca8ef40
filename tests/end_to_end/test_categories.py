"""Levels are merged over all the data, kept by the model, and refused where they are ids."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from claims import design, flags_for, make_claims, reference
from numpy.testing import assert_allclose
from oracle import violation
from program import finish, free_address


@pytest.mark.threads
def test_levels_merge_over_shards_and_remote_producers(glmfeed):
    Path("a.csv").write_text("size,y\n10,1\n9,2\n10,3\n1,NA\n")
    Path("b.csv").write_text("Y;Size\n4;9,0\n7;2,5\n9;100\n")
    address = free_address()
    producers = [glmfeed.start("produce", "--connect", address) for _ in range(2)]
    flags = ["--categorical", "size", "--batch-rows", 2, "--listen", address, "--min-producers", 2]
    model = glmfeed.fit("a.csv", "b.csv", "--target", "y", *flags)
    assert model["features"] == ["size=9", "size=10", "size=100"]
    assert model["intercept"] + model["coef"][0] == pytest.approx([7, -4, -5, 2])
    for producer in producers:
        finish(producer)


def test_codes_are_not_expanded_on_the_wire(glmfeed):
    table = make_claims("poisson", zones=40)
    flags = ["claims.csv", "--features", "zone,age"]
    assert glmfeed.report("profile", *flags)["bytes"] == 600 * (4 + 8)
    shown = glmfeed.report("inspect", *flags, "-o", "x.npy")
    assert shown["levels"] == {"zone": sorted(set(table.zone))}
    assert_allclose(np.load("x.npy"), design(table, shown)[:, 1:])


@pytest.mark.parametrize("zones", [4, 20])
def test_predictions_keep_rows_levels_and_exposures(glmfeed, zones):
    table = make_claims("gamma", zones=zones)
    model = glmfeed.fit(*flags_for("gamma"), "--exposure", "share", "--tol", 1e-12)
    best = reference(table, model, exposure=table.share)
    scores = glmfeed.report("predict", "model.json", "claims.csv")
    assert scores["mean_deviance"] == pytest.approx([best.deviance / 600])
    new = table[table.zone > "z01"].iloc[:50, ::-1].drop(columns="y")
    expected = best.mu[new.index]
    for row, column in enumerate(["zone", "age", "share"]):
        new.loc[new.index[row], column] = expected[row] = np.nan
    new.to_csv("new.csv", index=False)
    glmfeed.run("predict", "model.json", "new.csv", "-o", "mean.csv", "--batch-rows", 7)
    assert_allclose(pd.read_csv("mean.csv").y, expected, rtol=1e-6)
    new.replace("z03", "z99").to_csv("new.csv", index=False)
    done = glmfeed.run("predict", "model.json", "new.csv", "-o", "other.csv", code=2)
    assert 'column "zone": the level "z99" was not seen' in done.stderr
    assert not Path("other.csv").exists()


def test_words_are_binomial_labels(glmfeed):
    Path("t.csv").write_text("x,y\n0,stayed\n0,left\n0,left\n1,stayed\n1,stayed\n1,left\n")
    model = glmfeed.fit("t.csv", "--target", "y", "--family", "binomial")
    assert model["labels"] == [["left", "stayed"]]
    assert model["coef"][0] == pytest.approx([np.log(4)])
    Path("t.csv").write_text("x,y\n1,stayed\n")
    scores = glmfeed.report("predict", "model.json", "t.csv")
    assert scores["mean_deviance"] == pytest.approx([-2 * np.log(2 / 3)])


@pytest.mark.parametrize("zones", [5, 600])
def test_the_group_lasso_keeps_or_drops_a_category_whole(glmfeed, zones):
    table = make_claims("poisson", 4000, zones)
    table["noise"] = np.array(list("abcdef"))[np.arange(4000) % 6]
    table["y"] += 4 * (table.zone < "z03")
    table.to_csv("claims.csv", index=False)
    flags = ["--features", "noise", "--alpha", 0.04 / (zones / 5), "--group-lasso", "--tol", 1e-12]
    model = glmfeed.fit(*flags_for("poisson"), *flags)
    groups = np.array([name.partition("=")[0] for name in model["features"]])
    coef = np.array(model["coef"][0])
    assert coef[groups == "zone"].all() and (zones > 5 or not coef[groups == "noise"].any())
    assert violation(model, design(table, model)[:, 1:], table.y.to_numpy(), 0, groups) < 1e-3


@pytest.mark.parametrize(
    ("value", "rows", "words"),
    [
        (lambda i: f"P{i}", 5000, "has over 1000 levels"),
        (lambda i: f"P{i}", 200, "has 200 levels in 200 rows"),
        (lambda i: f"2024-{i % 12 + 1}-{i % 7 + 1}", 3000, "has 84 levels that look like dates"),
    ],
)
def test_an_id_or_a_date_is_refused_until_the_user_decides(glmfeed, value, rows, words):
    Path("t.csv").write_text("key,y\n" + "".join(f"{value(i)},{i % 5}\n" for i in range(rows)))
    message = glmfeed.refusal("t.csv", "--target", "y")
    assert f'column "key" {words}' in message and "--exclude key" in message
    assert glmfeed.fit("t.csv", "--target", "y", "--exclude", "key")["coef"] == [[]]
    assert glmfeed.fit("t.csv", "--target", "y", "--categorical", "key", "--alpha", 1)["features"]


def test_the_whole_file_decides_a_column_that_starts_empty(glmfeed):
    start = "a,b,y\n" + ",,1\n" * 3000
    Path("t.csv").write_text(start + "".join(f"{i},{'uv'[i % 2]},{i % 3}\n" for i in range(2000)))
    assert glmfeed.fit("t.csv", "--target", "y")["features"] == ["a", "b=v"]
    Path("t.csv").write_text(start + "1,u,1\n2,v,2\noops,u,3\n")
    assert 't.csv:3004: column "a": "oops" is not' in glmfeed.refusal("t.csv", "--target", "y")


def test_predict_says_what_it_cannot_do(glmfeed):
    Path("t.csv").write_text("x,y\n1,4\n2,2\n3,1.5\n")
    glmfeed.fit("t.csv", "--target", "y", "--family", "gamma", "--link", "identity")
    Path("new.csv").write_text('x\n1\n""\n99\n')
    done = glmfeed.run("predict", "model.json", "new.csv", "-o", "mean.npy")
    assert np.isnan(np.load("mean.npy")).tolist() == [False, True, False]
    assert "outside the range of the gamma family: 1" in done.stderr
    for placeholder in ("-1", "unknown"):
        Path("new.csv").write_text(f"x,y\n1,{placeholder}\n,\n2,{placeholder}\n")
        command = ["predict", "model.json", "new.csv", "-o", "mean.npy"]
        assert "--no-scores" in glmfeed.run(*command, code=2).stderr
        assert "got no prediction: 1" in glmfeed.run(*command, "--no-scores").stderr
        assert len(np.load("mean.npy")) == 2
