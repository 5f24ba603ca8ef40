"""The estimator takes a formula for a data frame."""

import glmfeed
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    own = pd.DataFrame(
        {
            "net price": random.uniform(1, 9, 200),
            "zone": pd.Categorical(random.choice([10, 20], 200)),
            "unused": pd.Categorical(random.choice(["a", "b"], 200)),
            "day": pd.Timestamp("2026-01-01"),
        }
    )
    return own.assign(y=1 + np.log(own["net price"]) * np.where(own.zone == 10, 2, 5))


def test_a_frame_is_fitted_saved_and_predicted_from_its_raw_columns(frame, tmp_path):
    model = glmfeed.GLM(formula="y ~ log(`net price`) * zone").fit(frame)
    assert model.features_ == ["log(net price)", "zone=20", "log(net price):zone=20"]
    np.testing.assert_allclose(model.coef_, [2, 0, 3], atol=1e-8)
    assert model.score(frame) == pytest.approx(1)
    model.save(tmp_path / "model.json")
    loaded = glmfeed.load(tmp_path / "model.json")
    assert loaded.formula == model.formula
    np.testing.assert_allclose(loaded.predict(frame.drop(columns="y")), frame.y)


def test_a_formula_without_a_left_side_serves_scikit_learn(frame):
    model = glmfeed.GLM(formula="~ log(`net price`):zone")
    assert cross_val_score(model, frame.drop(columns="y"), frame.y) == pytest.approx(1)


def test_two_targets_are_refused_in_pythons_words(frame):
    with pytest.raises(glmfeed.InputError, match=r"^formula names the target"):
        glmfeed.GLM(formula="y ~ zone").fit(frame, frame.y)
