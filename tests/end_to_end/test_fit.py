"""Fits reach the optimum, and say so only when they have."""

import numpy as np
import pytest
from oracle import draw, gap, make_problem, objective, optimum, save, save_libsvm
from program import ROOT

FAMILIES = ["gaussian", "binomial", "poisson"]
LARGE = pytest.param(110_000, 100, marks=pytest.mark.large)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "flags",
    [[], ["--alpha", 0.1, "--no-intercept"], ["--solver", "lbfgs"], ["--device", "reference"]],
    ids=str,
)
def test_a_small_fit_is_exact(glmfeed, family, flags):
    x, y = make_problem(family, 3000, 9)
    model = glmfeed.fit(*save(x, y), "--family", family, "--batch-rows", 700, *flags)
    reached = objective(
        family, x.astype(float), y, model["coef"][0], model["intercept"][0], model["alpha"]
    )
    assert model["converged"]
    assert gap(model, x, y) < 1e-8
    assert model["objective"] == pytest.approx(reached, rel=1e-9)
    assert len(model["history"]) == model["passes"] <= 12


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("order", ["shuffled", "by target", "by a feature"])
@pytest.mark.large
def test_a_large_fit_takes_few_passes_in_any_row_order(glmfeed, family, order):
    x, y = make_problem(family, 120_000, 100)
    rows = {"shuffled": slice(None), "by target": y.argsort(), "by a feature": x[:, 0].argsort()}[
        order
    ]
    model = glmfeed.fit(*save(x[rows], y[rows]), "--family", family, "--alpha", 1e-6)
    assert model["solver"] == "lbfgs"
    assert gap(model, x, y) < 1e-8
    assert model["passes"] <= 9


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("trouble", ["rare features", "heavy tails", "rare class", "near repeats"])
@pytest.mark.large
def test_a_sample_that_misleads_still_gives_the_optimum(glmfeed, family, trouble):
    random = np.random.default_rng(3)
    x = random.normal(size=(100_000, 101))
    eta = x @ random.normal(size=101) / 12
    if trouble == "rare features":
        x[:, :20] = random.random((len(x), 20)) < 3e-4
    elif trouble == "heavy tails":
        x[:, :20] = random.standard_cauchy((len(x), 20))
    elif trouble == "rare class":
        eta -= 7
    else:
        x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]
    y = draw(family, eta, random)
    model = glmfeed.fit(*save(x, y), "--family", family)
    assert gap(model, x, y) < 1e-8
    assert model["passes"] <= 25


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rows", [2000, 50_000])
def test_many_outputs_share_their_passes(glmfeed, family, rows):
    x, y = make_problem(family, rows, 12, outputs=(5,))
    model = glmfeed.fit(*save(x, y), "--family", family, "--alpha", 1e-3)
    assert max(gap(model, x, y[:, k], k) for k in range(5)) < 1e-8
    assert model["passes"] <= 8


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("alpha", "width"), [(0, 60), (1e-3, 60), (0, 9000), (1e-4, 9000)])
def test_sparse_rows_reach_the_optimum_with_or_without_a_hessian(glmfeed, family, alpha, width):
    random = np.random.default_rng(1)
    x = (
        random.lognormal(size=(3000, 60))
        * (random.random((3000, 60)) < 0.15)
        * 10 ** random.uniform(-1, 1, 60)
    )
    x[:, 5] = 2000 + random.normal(size=3000)
    y = draw(family, np.tanh((x - x.mean(0)) / x.std(0) @ random.normal(size=60) / 8), random)
    used = np.linspace(0, width - 1, 60).astype(int)
    wide = np.zeros((3000, width))
    wide[:, used] = x
    model = glmfeed.fit(*save_libsvm(wide, y), "--family", family, "--alpha", alpha)
    assert np.count_nonzero(model["coef"]) == 60
    assert gap(model | {"coef": np.array(model["coef"])[:, used]}, x, y) < 1e-8


def test_longley_has_the_certified_coefficients(glmfeed):
    model = glmfeed.fit(ROOT / "data/longley.csv", "--target", "totemp")
    certified = [15.0618722713733, -0.035819179292591, -2.02022980381683]
    certified += [-1.03322686717359, -0.0511041056535807, 1829.15146461355]
    np.testing.assert_allclose(model["coef"][0], certified, rtol=1e-10)
    assert model["intercept"][0] == pytest.approx(-3482258.63459582, rel=1e-10)
    assert model["outputs"] == ["TOTEMP"]


@pytest.mark.parametrize("labels", [(-1, 1), (1, 2), (0.25, 1.5), (False, True)])
def test_any_two_values_are_labels(glmfeed, labels):
    x, y = make_problem("binomial", 500, 3)
    model = glmfeed.fit(*save(x, np.array(labels)[y.astype(int)]), "--family", "binomial")
    assert model["labels"] == [list(labels)]
    assert gap(model, x, y) < 1e-8


def test_proportions_and_a_very_rare_label_are_understood(glmfeed):
    x, y = make_problem("binomial", 80_000, 2)
    shares = (y + np.roll(y, 1)) / 2
    assert gap(glmfeed.fit(*save(x, shares), "--family", "binomial"), x, shares) < 1e-8
    y = np.isin(np.arange(len(x)), [5, 41_234, 79_000]).astype(float)
    assert gap(glmfeed.fit(*save(x, y + 3), "--family", "binomial"), x, y) < 1e-8


@pytest.mark.parametrize(
    ("family", "x", "y", "slope"),
    [
        ("poisson", [1000, 3000], [10, 1000], np.log(100) / 2000),
        ("poisson", [0, 1], [1, 1e9], np.log(1e9)),
        ("gaussian", [1e9, 1e9 + 1, 1e9 + 2], [1, 3, 5], 2),
        ("gaussian", [1e-100, 2e-100, 3e-100], [1, 3, 5], 2e100),
        ("gaussian", [1, 2, 3], [0.1, 0.1, 0.1], 0),
    ],
)
def test_extreme_scales_and_exact_fits_converge(glmfeed, family, x, y, slope):
    model = glmfeed.fit(*save(np.array(x, float), np.array(y, float)), "--family", family)
    assert model["coef"][0][0] == pytest.approx(slope, rel=1e-6)


def test_one_far_outlier_is_neither_convergence_nor_separation(glmfeed):
    random = np.random.default_rng(2)
    x = random.normal(size=(2000, 1))
    y = draw("binomial", 2 * x[:, 0], random)
    expected, _ = optimum("binomial", x[1:], y[1:])
    x[0], y[0] = 1e7, 1
    assert glmfeed.fit(*save(x, y), "--family", "binomial")["coef"][0] == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize(("rows", "columns"), [(500, 6), LARGE])
def test_repeated_and_constant_columns_are_aliased(glmfeed, rows, columns):
    x, y = make_problem("poisson", rows, columns)
    x = x.astype(float)
    x[:, 2], x[:, 4] = 0.1, 3 * x[:, 0] - x[:, 1] + 7
    model = glmfeed.fit(*save(x, y), "--family", "poisson")
    assert model["aliased"] == [2, 4]
    assert model["coef"][0][2] == model["coef"][0][4] == 0
    assert gap(model, x, y) < 1e-8


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("group", ["marked", "unmarked"])
@pytest.mark.parametrize(("rows", "columns"), [(300, 3), LARGE])
def test_a_separated_group_is_no_optimum(glmfeed, family, group, rows, columns):
    x, y = make_problem(family, rows, columns)
    members = np.arange(rows) % 50 == 0
    x[:, 1], y[members] = members == (group == "marked"), 0
    model = glmfeed.fit(*save(x, y), "--family", family, code=3)
    assert (model["converged"], model["stop_reason"]) == (False, "separation")
    assert "--alpha" in model["log"]
    assert gap(glmfeed.fit(*save(x, y), "--family", family, "--alpha", 1e-6), x, y) < 1e-8


@pytest.mark.parametrize("width", [4, 9000])
def test_complete_separation_is_no_optimum(glmfeed, width):
    x = np.zeros((200, width))
    x[:, -3:] = np.random.default_rng(0).normal(size=(200, 3))
    model = glmfeed.fit(*save_libsvm(x, (x.sum(1) > 0) * 1.0), "--family", "binomial", code=3)
    assert model["stop_reason"] == "separation"


@pytest.mark.parametrize(
    ("flags", "reason"), [(["--max-passes", 2], "max_passes"), (["--tol", 1e-60], "stalled")]
)
def test_stopping_short_is_reported(glmfeed, flags, reason):
    model = glmfeed.fit(
        *save(*make_problem("poisson", 2000, 5)), "--family", "poisson", *flags, code=3
    )
    assert (model["converged"], model["stop_reason"]) == (False, reason)
    assert flags[0] in model["log"]
    assert model["passes"] <= (2 if reason == "max_passes" else 60)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_rounding_at_the_optimum_is_no_separation(glmfeed, family):
    for seed in range(10):
        data = save(*make_problem(family, 2000, 5, seed=seed))
        model = glmfeed.fit(*data, "--family", family, "--tol", 1e-60, code=3)
        assert model["stop_reason"] == "stalled", seed


def test_rows_with_missing_values_are_dropped_and_counted(glmfeed):
    x, y = make_problem("poisson", 5000, 4)
    x[::7, 2], x[:1200], y[-1] = np.nan, np.nan, np.nan
    complete = ~np.isnan(x.sum(1) + y)
    model = glmfeed.fit(*save(x, y), "--family", "poisson", "--batch-rows", 500, "--cache", 0)
    assert (model["rows"], model["rows_dropped"]) == (complete.sum(), (~complete).sum())
    assert f"warning: {(~complete).sum()} of 5000 rows" in model["log"]
    assert gap(model, x[complete], y[complete]) < 1e-8
