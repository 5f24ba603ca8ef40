"""Standardized penalties, penalty factors and bounds reach the optimum that SciPy finds."""

import folds
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.datasets import dump_svmlight_file

INF = np.inf


def optimum(x, y, family, ridges, lassos, lows, highs, weights=None):
    """SciPy's optimum. Splitting coefficients into two nonnegative parts makes a lasso smooth."""
    p, shares = x.shape[1], np.ones(len(y)) if weights is None else np.asarray(weights)
    shares = shares / shares.sum()

    def objective(parts):
        w = parts[:p] - parts[p:-1]
        eta = x @ w + parts[-1]
        mean = eta if family == "gaussian" else 1 / (1 + np.exp(-eta))
        loss = (y - eta) ** 2 / 2 if family == "gaussian" else np.logaddexp(0, eta) - y * eta
        slopes = shares * (mean - y)
        pull = x.T @ slopes + ridges * w
        value = shares @ loss + ridges @ w**2 / 2 + lassos @ (parts[:p] + parts[p:-1])
        return value, np.r_[lassos + pull, lassos - pull, slopes.sum()]

    lows, highs = np.asarray(lows, float), np.asarray(highs, float)
    bounds = np.c_[np.r_[lows, -highs].clip(0), np.r_[highs, -lows].clip(0)].tolist()
    options = {"maxiter": 20_000, "ftol": 1e-16, "gtol": 1e-11, "maxcor": 30}
    start = np.r_[np.array(bounds)[:, 0], 0]
    for _ in range(4):  # SciPy's line search may give up short of the optimum.
        best = minimize(objective, start, jac=True, bounds=[*bounds, (None, None)], options=options)
        start = best.x
    return best.fun, best.x[:p] - best.x[p:-1]


@pytest.fixture
def table(glmfeed):
    random, rows = np.random.default_rng(0), 500
    x = (random.normal(size=(rows, 4)) + random.normal(size=(rows, 1))) * [1, 10, 0.2, 3] + 2
    frame = pd.DataFrame(x, columns=list("abcd")).assign(
        g=random.choice(list("uvw"), rows), w=random.uniform(0.2, 3, rows)
    )
    eta = (x - 2) @ [0.8, -0.07, 1, 0.01] + (frame.g == "v") * 0.7
    frame["y"] = (eta + random.logistic(size=rows) > 0).astype(float)
    frame.to_csv("t.csv", index=False)
    return frame


def design_of(table):
    return np.c_[table[list("abcd")], table.g == "v", table.g == "w"].astype(float)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("has_bounds", [False, True])
def test_factors_scales_and_bounds_combine(glmfeed, table, family, l1_ratio, has_bounds):
    flags = "--standardize --penalty-factor a=0 --penalty-factor g=3 --penalty-factor g=w=0.5"
    flags += " --bounds b=0.. --bounds c=..0.1 --bounds D=0.02..0.5" * has_bounds
    model = glmfeed.fit(
        *["t.csv", "--target", "y", "--weight", "w", "--family", family, "--alpha", 0.02],
        *["--l1-ratio", l1_ratio, "--tol", 1e-12, *flags.split()],
    )
    x, strengths = design_of(table), 0.02 * np.array([0, 1, 1, 1, 3, 0.5])
    variances = np.diag(np.cov(x.T, aweights=table.w, bias=True))
    lows, highs = np.full(6, -INF), np.full(6, INF)
    if has_bounds:
        lows[[1, 3]], highs[[2, 3]] = [0, 0.02], [0.1, 0.5]
    ridges, lassos = strengths * variances * (1 - l1_ratio), strengths * variances**0.5 * l1_ratio
    best, coef = optimum(x, table.y.values, family, ridges, lassos, lows, highs, table.w)
    assert model["objective"] == pytest.approx(best, rel=1e-9)
    assert_allclose(model["coef"][0], coef, atol=2e-5)
    assert not has_bounds or model["coef"][0][1] == 0


def test_bounds_need_no_penalty(glmfeed, table):
    flags = ["--features", "a,b,c,d,g", "--family", "binomial", "--tol", 1e-12]
    model = glmfeed.fit(
        "t.csv", "--target", "y", *flags, "--bounds", "g=..0.2", "--bounds", "a=2..2"
    )
    lows, highs = [2, *[-INF] * 5], [2, INF, INF, INF, 0.2, 0.2]
    zeros = np.zeros(6)
    best, _ = optimum(design_of(table), table.y.values, "binomial", zeros, zeros, lows, highs)
    assert model["objective"] == pytest.approx(best, rel=1e-9)
    assert (model["coef"][0][0], model["coef"][0][4]) == (2, 0.2)


@pytest.mark.parametrize(
    "flags",
    [
        "--l1-ratio 1",
        "--group-lasso --l1-ratio 0.7",
        "--family multinomial --l1-ratio 0.5",
        "--producers 2 --compute producer",
    ],
)
def test_standardizing_is_dividing_each_column_by_its_spread(glmfeed, table, flags):
    flags = ["--alpha", 0.03, "--tol", 1e-12, *flags.split()]
    x = table[list("abcd")]
    (x / x.std(ddof=0)).assign(y=table.y).to_csv("scaled.csv", index=False)
    scaled = glmfeed.fit("scaled.csv", "--target", "y", *flags)
    model = glmfeed.fit("t.csv", "--formula", "y ~ a + b + c + d", "--standardize", *flags)
    assert_allclose(model["coef"] * x.std(ddof=0).values, scaled["coef"], atol=1e-5)


def test_only_the_pass_that_standardizes_says_so(glmfeed, table):
    flags = ["--formula", "y ~ a + b", "--standardize", "--alpha", 0.1, "-o", "model.json"]
    log = glmfeed.run("fit", "t.csv", *flags).stderr
    assert log.count("features' spread") == 1 and "pass 2  objective" in log


def test_a_standardized_group_meets_its_condition_of_optimality(glmfeed, table):
    flags = ["--group-lasso", "--alpha", 0.01, "--standardize", "--penalty-factor", "a=0"]
    model = glmfeed.fit("t.csv", "--formula", "y ~ a + g", *flags, "--tol", 1e-14)
    x, coef = design_of(table)[:, [0, 4, 5]], np.array(model["coef"][0])
    gradient = x.T @ (x @ coef + model["intercept"] - table.y.values) / len(x)
    scaled = coef[1:] * x.std(0)[1:]
    pull = 0.01 * np.sqrt(2) * scaled * x.std(0)[1:] / np.linalg.norm(scaled)
    assert_allclose(gradient, np.r_[0, -pull], atol=1e-7)


@pytest.mark.parametrize(
    ("l1_ratio", "is_free", "has_bounds"),
    [(1, False, False), (1, True, False), (0, True, False), (0.5, False, True), (0, False, True)],
)
def test_wide_data_takes_factors_scales_and_bounds(glmfeed, l1_ratio, is_free, has_bounds):
    random, p = np.random.default_rng(1), 7000
    x = sparse.random(300, p, 0.02, "csr", rng=random) @ sparse.diags(random.uniform(1, 9, p))
    y = x[:, :300] @ random.normal(size=300) + random.normal(size=300)
    dump_svmlight_file(x, y, "t.svm", zero_based=True)
    flags = ["--standardize", "--alpha", 0.5, "--l1-ratio", l1_ratio]
    factors, lows = np.ones(p), np.full(p, -INF)
    for j in range(20):
        flags += ["--penalty-factor", f"{j}=0"] * is_free + ["--bounds", f"{j}=0.."] * has_bounds
        factors[j], lows[j] = not is_free, 0 if has_bounds else -INF
    model = glmfeed.fit("t.svm", *flags)
    spread = x.toarray().std(0)
    spread[spread == 0] = 1
    ridges, lassos = 0.5 * (1 - l1_ratio) * factors, 0.5 * l1_ratio * factors
    scaled = x @ sparse.diags(1 / spread)
    best, _ = optimum(scaled, y, "gaussian", ridges, lassos, lows, np.full(p, INF))
    assert model["objective"] == pytest.approx(best, rel=1e-7)


def test_many_levels_take_their_own_factors(glmfeed):
    random, rows = np.random.default_rng(2), 4000
    codes = np.r_[np.arange(600), random.integers(0, 600, rows - 600)], random.integers(0, 9, rows)
    y = random.normal(size=600)[codes[0]] + codes[1] / 4 + random.normal(size=rows)
    pd.DataFrame({"a": codes[0], "b": codes[1], "y": y}).to_csv("t.csv", index=False)
    flags = ["--alpha", 0.5, "--standardize", "--penalty-factor", "b=0", "--tol", 1e-12]
    model = glmfeed.fit("t.csv", "--formula", "y ~ C(a) + C(b)", *flags)
    x = np.c_[np.eye(600)[codes[0], 1:], np.eye(9)[codes[1], 1:]]
    x -= x.mean(0)
    ridges = 0.5 * x.var(0) * (np.arange(607) < 599)
    expected = np.linalg.solve(x.T @ x / rows + np.diag(ridges), x.T @ y / rows)
    assert_allclose(model["coef"][0], expected, atol=1e-6)


def test_a_free_feature_can_separate(glmfeed, table):
    table.assign(leak=table.y * (table.a > 3)).to_csv("t.csv", index=False)
    flags = ["--family", "binomial", "--alpha", 0.1, "--penalty-factor", "leak=0"]
    model = glmfeed.fit("t.csv", "--target", "y", *flags, code=3)
    assert model["stop_reason"] == "separation" and '"leak"' in model["log"]


def test_each_fold_is_standardized_by_its_own_rows(glmfeed, table):
    table["a"] *= np.repeat([1, 9], 250)
    table.to_csv("t.csv", index=False)
    flags = ["--formula", "y ~ a + b", "--standardize", "--bounds", "b=0..", "--tol", 1e-12]
    model = glmfeed.tune("t.csv", *flags, "--grid", "alpha=2", "--folds", 2, "--fold-by", "block")
    x, y = table[["a", "b"]].values, table.y.values
    for fold, out in enumerate([np.arange(500) < 250, np.arange(500) >= 250]):
        ridges, limits = 2 * x[~out].var(0), ([-INF, 0], [INF, INF])
        _, coef = optimum(x[~out], y[~out], "gaussian", ridges, np.zeros(2), *limits)
        errors = y[out] - y[~out].mean() - (x[out] - x[~out].mean(0)) @ coef
        assert folds.scores_of(model)[0, fold] == pytest.approx(np.mean(errors**2), rel=1e-6)


def test_a_standardized_path_starts_where_the_first_feature_enters(glmfeed, table):
    model = glmfeed.tune("t.csv", "--formula", "y ~ a + b + c", "--standardize", "--l1-ratio", 1)
    top = max(
        abs(np.cov(table[name], table.y, bias=True)[0, 1]) / table[name].std(ddof=0)
        for name in "abc"
    )
    assert max(trial["alpha"] for trial in model["trials"]) == pytest.approx(top, rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--penalty-factor e=1", '"e" is no term or feature'),
        ("--penalty-factor a=-1", "a factor of 0 or more"),
        ("--bounds a=2..1", "in rising order"),
        ("--bounds a=0...5", "NAME=LOW..HIGH"),
        ("--bounds a=0.. --family multinomial", "differences between classes"),
        ("--bounds a=0.. --std-errors", "has none"),
        ("--bounds g=0.. --group-lasso", "keeps or drops a group whole"),
        ("--standardize --solver sgd", "treats all features alike"),
    ],
)
def test_impossible_factors_and_bounds_are_refused(glmfeed, table, flags, message):
    assert message in glmfeed.refusal("t.csv", "--target", "y", "--alpha", 0.1, *flags.split())
