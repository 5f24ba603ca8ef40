"""Multinomial models reach their optimum under every penalty, and predict each class."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from claims import design, flags_for, make_claims
from models import coefficients_of, std_errors_of
from numpy.testing import assert_allclose
from oracle import save_libsvm
from scipy.special import softmax

FLAGS = [*flags_for("multinomial"), "--tol", 1e-12]


def gradient_of(model, x, labels, weight):
    """The mean loss's gradient, with a row for each class. `x` starts with a column of ones."""
    coef = np.c_[model["intercept"], model["coef"]]
    residual = softmax(x @ coef.T, 1) - (labels[:, None] == np.array(model["outputs"]))
    return (residual * weight[:, None]).T @ x / weight.sum()


@pytest.mark.parametrize("flag", ["--std-errors", "--robust"])
def test_an_unpenalized_fit_matches_statsmodels(glmfeed, flag):
    table = make_claims("multinomial")
    table.assign(year=table.year - 2000, twin=table.age).to_csv("claims.csv", index=False)
    model = glmfeed.fit(*FLAGS, flag, "--features", "twin", "--producers", 2)
    assert model["outputs"] == ["high", "low", "mid", "none"] and model["aliased"] == ["twin"]
    table = pd.read_csv("claims.csv")
    best = sm.MNLogit(table.y, design(table, model)[:, :-1]).fit(
        disp=0, cov_type="HC0" if flag == "--robust" else "nonrobust"
    )
    assert not coefficients_of(model).any()
    for k in range(3):
        assert_allclose(coefficients_of(model, k + 1)[:-1], best.params[k], rtol=1e-6)
        assert_allclose(std_errors_of(model, k + 1)[:-1], best.bse[k], rtol=1e-5)
    assert model["aic"][0] == pytest.approx(best.aic)
    scores = glmfeed.report("predict", "model.json", "claims.csv", "-o", "shares.csv")
    assert scores["pseudo_r2"]["mcfadden"] == pytest.approx([best.prsquared], rel=1e-5)
    shares = pd.read_csv("shares.csv")
    assert list(shares) == model["outputs"]
    assert_allclose(shares, best.predict(), rtol=1e-6)


@pytest.mark.parametrize("penalty", [[0], [0.5], [1], [1, "--group-lasso"]], ids=str)
@pytest.mark.parametrize("zones", [4, 30])
def test_a_penalized_fit_meets_the_conditions_for_an_optimum(glmfeed, penalty, zones):
    table = make_claims("multinomial", zones=zones)
    alpha, ratio = 0.004, penalty[0]
    flags = ["--alpha", alpha, "--l1-ratio", *penalty, "--weight", "share", "--keep-all-levels"]
    model = glmfeed.fit(*FLAGS, *flags)
    x, coef = design(table, model), np.array(model["coef"])
    gradient = gradient_of(model, x, table.y.to_numpy(), table.share.to_numpy())
    assert_allclose(gradient[:, 0], 0, atol=1e-8)
    gradient = gradient[:, 1:] - gradient[:, :1] * x[:, 1:].mean(0) + alpha * (1 - ratio) * coef
    groups = np.array([name.partition("=")[0] for name in model["features"]])
    groups = groups if model["group_lasso"] else np.arange(len(groups))
    for slopes, row in zip(gradient, coef, strict=True):
        for part in (groups == group for group in set(groups)):
            strength, norm = alpha * ratio * np.sqrt(part.sum()), np.linalg.norm(row[part])
            if norm > 0:
                assert_allclose(slopes[part], -strength * row[part] / norm, atol=2e-6)
            else:
                assert np.linalg.norm(slopes[part]) <= strength + 2e-6
    assert (ratio > 0) == (coef == 0).any() and sum(model["intercept"]) == pytest.approx(
        0, abs=1e-9
    )


@pytest.mark.parametrize("ratio", [0, 0.5])
@pytest.mark.large
def test_wide_sparse_rows_are_fitted_without_a_hessian(glmfeed, ratio):
    random = np.random.default_rng(0)
    x = (random.random((1500, 3000)) < 0.01) * 1.0
    y = 10 * (x @ random.normal(size=(3000, 3)) + random.gumbel(size=(1500, 3))).argmax(1) - 10
    flags = ["--family", "multinomial", "--alpha", 1e-3, "--l1-ratio", ratio, "--tol", 1e-10]
    model = glmfeed.fit(*save_libsvm(x, y), *flags)
    assert model["solver"] == ("newton" if ratio else "lbfgs")
    assert model["outputs"] == ["-10", "0", "10"]
    coef = np.array(model["coef"])
    gradient = gradient_of(model, np.c_[np.ones(1500), x], y.astype(str), np.ones(1500))
    pull = gradient[:, 1:] + 1e-3 * (1 - ratio) * coef + 1e-3 * ratio * np.sign(coef)
    assert (abs(pull) <= 1e-3 * ratio * (coef == 0) + 1e-6).all()


@pytest.mark.large
def test_a_class_in_one_late_row_is_found(glmfeed):
    random = np.random.default_rng(0)
    np.save("x.npy", random.normal(size=(100_000, 2)))
    np.save("y.npy", np.r_[random.integers(2, size=99_999), 7])
    model = glmfeed.fit("x.npy", "--labels", "y.npy", "--family", "multinomial", "--alpha", 1e-3)
    assert model["outputs"] == ["0", "1", "7"]
    assert softmax(model["intercept"])[2] == pytest.approx(1e-5, rel=0.01)


@pytest.mark.parametrize(
    ("labels", "family", "words"),
    [
        ("abc", "binomial", 'holds the labels "a", "b", "c"; give --family multinomial'),
        ("aba", "gaussian", "give --family binomial"),
        ("aaa", "multinomial", "is a in every row"),
        ("aaa", "binomial", "is a in every row"),
        (range(1001), "multinomial", "over 1000 values"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_target_that_does_not_suit_is_refused(glmfeed, labels, family, words):
    Path("t.csv").write_text("x,y\n" + "".join(f"{i},{y}\n" for i, y in enumerate(labels)))
    assert words in glmfeed.refusal("t.csv", "--target", "y", "--family", family)
