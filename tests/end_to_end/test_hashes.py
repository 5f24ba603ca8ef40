"""A hashed term needs no list of levels, and finds the same bucket in every format."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def table(glmfeed):
    random, rows = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "user": random.choice(["ann", "bo b", "ç", "x" * 30], rows),
            "ad": random.choice([7, 12, 2**60 + 1], rows),
            "slot": random.choice([1, 2], rows),
            "y": random.normal(size=rows),
        }
    )
    frame.to_csv("t.csv", index=False)
    return frame


def buckets(glmfeed, path, formula="y ~ hash(user:ad:slot, bits=10)"):
    glmfeed.run("inspect", path, "--formula", formula, "-o", "x.npy")
    return np.load("x.npy")[:, -1024:].argmax(1)


def test_each_key_has_one_bucket_in_every_format(glmfeed, table):
    found = buckets(glmfeed, "t.csv")
    assert table.assign(bucket=found).groupby(["user", "ad", "slot"]).bucket.nunique().max() == 1
    assert len(set(found)) >= 23
    table.astype({"slot": float, "user": "category"}).to_parquet("t.parquet")
    table.astype({"slot": float}).to_csv("quoted.csv", index=False, quoting=1)
    beside_terms = "y ~ user + slot + hash(user:ad:slot, bits=10)"
    for other in ["t.parquet"], ["quoted.csv"], ["t.csv", beside_terms]:
        assert buckets(glmfeed, *other).tolist() == found.tolist()


def test_ids_that_only_look_like_one_number_stay_apart(glmfeed):
    ids = ["7", "7.0", "07", "007", "1000", "1e+03", "1e3", "0e12", "0e34"]
    pd.DataFrame({"id": ids, "y": 1}).to_csv("t.csv", index=False)
    found = buckets(glmfeed, "t.csv", "y ~ hash(id, bits=10)")
    assert pd.factorize(found)[0].tolist() == [0, 0, 1, 2, 3, 3, 4, 5, 6]


@pytest.mark.parametrize("flags", ["", "--producers 2 --compute producer"])
def test_a_hashed_model_is_that_of_its_buckets(glmfeed, table, flags):
    ridge = ["--alpha", 0.01, "--tol", 1e-12, *flags.split()]
    table.assign(bucket=buckets(glmfeed, "t.csv")).to_csv("b.csv", index=False)
    plain = glmfeed.fit("b.csv", "--formula", "y ~ C(bucket)", "--keep-all-levels", *ridge)
    model = glmfeed.fit("t.csv", "--formula", "y ~ hash(user:ad:slot, bits=10)", *ridge)
    assert_allclose([own for own in model["coef"][0] if own], plain["coef"][0], atol=1e-7)
    assert not any("levels" in own for own in model["inputs"])
    (glmfeed.folder / "new.csv").write_text("user,ad,slot\nnew,1,1\nNA,7,1\n")
    glmfeed.run("predict", "model.json", "new.csv", "-o", "p.npy")
    assert_allclose(np.load("p.npy"), [model["intercept"][0], np.nan])


def test_a_missing_key_is_dropped_or_imputed(glmfeed, table):
    table.loc[:9, "user"] = None
    table.to_csv("t.csv", index=False)
    flags = ["t.csv", "--formula", "y ~ hash(user, bits=8)", "--alpha", 0.1]
    assert glmfeed.fit(*flags)["rows"] == 390
    model = glmfeed.fit(*flags, "--missing", "impute")
    assert (model["rows"], np.count_nonzero(model["coef"])) == (400, 5)


@pytest.mark.parametrize("width", [8, 10, 16])
def test_empty_buckets_take_no_degrees_of_freedom_under_a_ridge(glmfeed, width):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"y": random.normal(size=200), "x": random.normal(size=200)})
    frame["user"] = random.choice(["ann", "bo", "cy"], 200)
    frame.to_csv("t.csv", index=False)
    flags = ["t.csv", "--family", "gaussian", "--alpha", 0.1, "--std-errors"]
    hashed = glmfeed.fit(*flags, "--formula", f"y ~ x + hash(user, bits={width})")
    assert np.count_nonzero(hashed["coef"]) == 4
    assert hashed["residual_dof"] == [200 - 5]
    assert hashed["dispersion"][0] == pytest.approx(hashed["deviance"][0] / 195, rel=1e-6)
