"""The file of a wide hash holds only the buckets in use, and still gives the whole model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from glmfeed import GLM, InputError
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.usefixtures("glmfeed")
BUCKETS = 2**16
FORMULA = "y ~ x + hash(user, bits=16)"


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    user, x = random.integers(5, size=200), random.normal(size=200)
    y = 2 * x + user + random.normal(size=200)
    return pd.DataFrame({"user": [f"u{own}" for own in user], "x": x, "y": y})


def ridge_predictions(frame, alpha):
    x = np.c_[frame.x, pd.get_dummies(frame.user)].astype(float)
    x -= x.mean(0)
    coef = np.linalg.solve(x.T @ x + len(x) * alpha * np.eye(6), x.T @ frame.y.to_numpy())
    return frame.y.mean() + x @ coef


def test_the_file_is_small_and_the_model_whole(frame):
    GLM(formula=FORMULA, alpha=0.1, tol=1e-12).fit(frame).save("model.json")
    assert Path("model.json").stat().st_size < 30_000
    stored, model = json.loads(Path("model.json").read_text()), GLM.load("model.json")
    row = stored["coef"][0]
    assert (stored["features"], row["size"], row["fill"]) == (None, BUCKETS + 1, 0)
    assert [(own["first"], own["size"]) for own in stored["terms"][0]] == [(0, 1), (1, BUCKETS)]
    assert np.flatnonzero(model.coef_).tolist() == row["positions"] and len(row["values"]) == 6
    assert model.coef_[row["positions"]].tolist() == row["values"]
    assert model.features_ == ["x", *(f"hash(user, bits=16)={j}" for j in range(BUCKETS))]
    assert_allclose(model.predict(frame), ridge_predictions(frame, 0.1), atol=1e-5)


@pytest.mark.filterwarnings("ignore::glmfeed.RunWarning")
@pytest.mark.parametrize("errors", [{"std_errors": True}, {"bootstrap": 20, "alpha": 0.1}])
def test_errors_and_aliased_buckets_are_short_too(frame, errors):
    model = GLM(formula=FORMULA, **errors).fit(frame)
    model.save("model.json")
    assert Path("model.json").stat().st_size < 30_000
    table = model.table().iloc[1:]
    assert_array_equal(table.coefficient, model.coef_)
    assert_array_equal(table.std_error, model.std_errors_)
    aliased = [j for first, size in model.model_["aliased"] for j in range(first, first + size)]
    assert aliased == ([] if "alpha" in errors else np.flatnonzero(model.coef_ == 0).tolist())


def test_a_file_that_lists_every_bucket_opens_too(frame):
    model = GLM(formula=FORMULA, alpha=0.1).fit(frame)
    listed = model.model_ | {"features": model.features_}
    listed["terms"] = [
        [
            {"name": own["name"], "features": [*range(own["first"], own["first"] + own["size"])]}
            for own in listed["terms"][0]
        ]
    ]
    Path("model.json").write_text(json.dumps(listed))
    assert_array_equal(GLM.load("model.json").predict(frame), model.predict(frame))


@pytest.mark.parametrize(
    "damage", [{"size": 2**40}, {"size": -1}, {"values": []}, {"positions": [BUCKETS + 1] * 6}]
)
def test_a_damaged_row_is_refused(frame, damage):
    GLM(formula=FORMULA, alpha=0.1).fit(frame).save("model.json")
    stored = json.loads(Path("model.json").read_text())
    stored["coef"][0] |= damage
    Path("model.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="a sparse row does not match"):
        GLM.load("model.json")
