"""The estimator takes a formula for a data frame."""

import glmfeed
import numpy as np
import pandas as pd
import pytest
from glmfeed import GLM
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


def test_covariates_may_each_have_their_own_times():
    random = np.random.default_rng(0)
    spikes = {3: np.sort(random.uniform(0, 100, 900))}
    slow, fast = np.arange(0, 101.0), np.arange(0, 101, 0.25)
    a, b = random.random(len(slow)), random.random(len(fast))
    apart = [pd.DataFrame({"time": slow, "a": a}), pd.DataFrame({"time": fast, "b": b})]
    joined = pd.DataFrame({"time": fast, "a": np.interp(fast, slow, a), "b": b})
    model = GLM(formula="~ bs(a) + b", bin=0.1, history=0)
    expected = model.fit(spikes, covariates=joined).predict(spikes, covariates=joined)
    assert model.fit(spikes, covariates=apart).predict(spikes, covariates=apart) == pytest.approx(
        expected
    )


def test_covariates_keep_their_declared_categories_and_are_told_apart():
    random = np.random.default_rng(0)
    spikes, times = {3: np.sort(random.uniform(0, 100, 900))}, np.arange(101.0)
    arm = pd.Categorical(random.choice([2, 10], 101))
    size = pd.Categorical(random.choice(["lo", "mid", "hi"], 101), ["lo", "mid", "hi"], True)
    head = pd.DataFrame({"time": times, "x": random.random(101), "arm": arm, "size": size})
    series = {"head": head, "tail": pd.DataFrame({"time": times, "x": random.random(101)})}
    model = GLM(formula="~ arm + size + head.x + tail.x", bin=0.1, history=0)
    model.fit(spikes, covariates=series)
    assert list(model.features_) == ["arm=10", "size=mid", "size=hi", "head.x", "tail.x"]
    grid = pd.DataFrame({"arm": [10], "size": "lo", "head.x": 0, "tail.x": 0})
    expected = 10 * np.exp(model.intercept_[0] + model.coef_[0, 0])
    assert model.predict(grid, hertz=True)[0, 0] == pytest.approx(expected)


@pytest.mark.peers
def test_rates_of_a_ts_group_carry_their_times():
    nap = pytest.importorskip("pynapple")
    random, times = np.random.default_rng(0), np.arange(0, 100.1, 0.5)
    support = nap.IntervalSet([0, 60], [40, 100])
    group = nap.TsGroup({7: nap.Ts(np.sort(random.uniform(0, 100, 900)))}, time_support=support)
    series = {name: nap.Tsd(times, random.random(len(times))) for name in "ab"}
    model = GLM(formula="~ a + b", bin=0.1, history=0).fit(group, covariates=series)
    rates = model.predict(group, covariates=series)
    assert rates.t == pytest.approx(group.count(0.1).t) and list(rates.columns) == [7]
    x = np.column_stack([np.interp(rates.t, times, own.d) for own in series.values()])
    assert rates.d == pytest.approx(np.exp(x @ model.coef_.T + model.intercept_))
    unnamed = GLM(bin=0.1, history=0).fit(group, covariates=list(series.values()))
    assert unnamed.coef_ == pytest.approx(model.coef_)
