"""The lasso, the elastic net and the softplus link on tables."""

import numpy as np
import oracle
import pytest


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize(("ratio", "solver"), [(1, "auto"), (0.5, "lbfgs")])
def test_the_optimum_has_exact_zeros(glmfeed, family, ratio, solver):
    x, y = oracle.make_problem(family, 3000, 40)
    flags = ["--family", family, "--alpha", 0.02, "--l1-ratio", ratio, "--solver", solver]
    model = glmfeed.fit(*oracle.save(x, y), *flags, "--tol", 1e-12)
    coef = np.array(model["coef"][0])
    assert oracle.violation(model, x.astype(float), y) < 1e-3
    assert 5 < np.count_nonzero(coef) < 35
    penalty = 0.02 * ratio * abs(coef).sum()
    smooth = oracle.objective(family, x, y, coef, model["intercept"][0], 0.02 * (1 - ratio))
    assert model["objective"] == pytest.approx(smooth + penalty, rel=1e-9)


@pytest.mark.parametrize("columns", [150, pytest.param(7000, marks=pytest.mark.large)])
def test_the_optimum_is_reached_with_more_columns_than_rows_and_a_repeat(glmfeed, columns):
    random = np.random.default_rng(1)
    x = random.normal(size=(100, columns)) * (random.random((100, columns)) < 0.3)
    x[:, 1] = x[:, 0]
    y = x[:, :5] @ [1, 1, -2, 1, 3] + random.normal(size=100)
    model = glmfeed.fit(*oracle.save_libsvm(x, y), "--alpha", 0.1, "--l1-ratio", 1, "--tol", 1e-12)
    assert oracle.violation(model, x, y) < 1e-3


def test_a_strong_lasso_leaves_the_intercept(glmfeed):
    x, y = oracle.make_problem("poisson", 500, 4)
    model = glmfeed.fit(*oracle.save(x, y), "--family", "poisson", "--alpha", 1e4, "--l1-ratio", 1)
    assert model["coef"] == [[0, 0, 0, 0]]
    assert model["intercept"][0] == pytest.approx(np.log(y.mean()), rel=1e-9)


@pytest.mark.large
def test_a_lasso_starts_from_a_sample(glmfeed):
    x, y = oracle.make_problem("binomial", 200_000, 80)
    flags = ["--family", "binomial", "--alpha", 1e-3, "--l1-ratio", 1, "--tol", 1e-10]
    model = glmfeed.fit(*oracle.save(x, y), *flags)
    assert oracle.violation(model, x.astype(float), y) < 1e-2
    assert model["passes"] < 12


def test_the_softplus_link_reaches_its_optimum(glmfeed):
    x, y = oracle.make_problem("poisson", 2000, 6)
    model = glmfeed.fit(*oracle.save(x, y), "--family", "poisson", "--link", "softplus")
    assert model["link"] == "softplus"
    assert oracle.violation(model, x.astype(float), y) < 1e-3
