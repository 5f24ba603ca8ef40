"""Stratified folds share out each class, and forward folds never train on the future."""

import folds
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

PLACEMENTS = ["", "--producers 2 --compute producer --batch-rows 50"]


@pytest.mark.parametrize("flags", PLACEMENTS)
def test_forward_folds_are_those_of_scikit_learn(glmfeed, flags):
    random = np.random.default_rng(0)
    x = random.normal(size=(203, 3)).cumsum(0)
    y = x @ [1, 0, -1] + random.normal(size=203).cumsum()
    search = ["--fold-by", "forward", "--folds", 4, "--grid", "alpha=0", *flags.split()]
    model = glmfeed.tune(*folds.save_table(x, y), *search)
    scoring = "neg_mean_squared_error"
    expected = -cross_val_score(Ridge(0), x, y, cv=TimeSeriesSplit(4), scoring=scoring)
    assert_allclose(folds.scores_of(model)[0], expected, rtol=1e-7)
    assert (model["search"]["folds"], model["rows"]) == (4, 203)


@pytest.mark.parametrize("flags", PLACEMENTS)
@pytest.mark.parametrize("seed", [0, 1])
def test_each_stratified_fold_has_its_share_of_a_rare_class(glmfeed, flags, seed):
    y = np.random.default_rng(seed).permutation(np.arange(500) < 5).astype(float)
    x = np.r_[np.full((3, 1), np.nan), np.ones((500, 1))]
    search = ["--fold-by", "stratified", "--grid", "alpha=1", "--seed", seed, *flags.split()]
    model = glmfeed.tune(*folds.save_table(x, np.r_[1, 1, 1, y]), "--family", "binomial", *search)
    entropy = -0.01 * np.log(0.01) - 0.99 * np.log(0.99)
    assert_allclose(folds.scores_of(model)[0], np.full(5, 2 * entropy), rtol=1e-7)


@pytest.mark.large
def test_a_rare_class_is_shared_out_among_many_rows(glmfeed):
    y = np.random.default_rng(0).permutation(np.arange(300_000) < 5).astype(np.float32)
    np.save("y.npy", y)
    np.save("x.npy", y[:, None])
    search = ["--fold-by", "stratified", "--grid", "alpha=1", "--metric", "auc"]
    model = glmfeed.tune("x.npy", "--labels", "y.npy", "--family", "binomial", *search)
    assert folds.scores_of(model)[0].tolist() == [1] * 5
