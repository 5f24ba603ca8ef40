"""Every family and link agrees with statsmodels, and hard cases end honestly."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from claims import FAMILIES, design, flags_for, make_claims, reference
from models import coefficients_of, std_errors_of
from numpy.testing import assert_allclose
from oracle import save
from scipy import optimize, stats

PAIRS = [
    (family, link)
    for family in FAMILIES
    for link in (
        ["logit", "probit", "cloglog", "log", "identity"]
        if family == "binomial"
        else ["log", "identity", "inverse"]
    )
]


@pytest.mark.parametrize(("family", "link"), PAIRS)
@pytest.mark.parametrize("kind", ["plain", "weighted and robust"])
def test_a_summary_matches_statsmodels(glmfeed, family, link, kind):
    table = make_claims(family, zones=4 if kind == "plain" else 20)  # Dense, and sparse.
    if kind == "plain":
        model = glmfeed.fit(*flags_for(family), "--link", link, "--std-errors", "--tol", 1e-12)
        best = reference(table, model)
    else:
        terms = ["--weight", "share", "--offset", "shift", "--robust", "--tol", 1e-12]
        model = glmfeed.fit(*flags_for(family), "--link", link, *terms)
        best = reference(table, model, "HC0", var_weights=table.share, offset=table["shift"])
    assert_allclose((coefficients_of(model) - best.params) / best.bse, 0, atol=1e-4)
    assert_allclose(std_errors_of(model), best.bse, rtol=1e-4)
    assert model["residual_dof"] == [best.df_resid]
    expected = [best.deviance, best.pearson_chi2, best.scale, best.llf, best.aic]
    keys = ["deviance", "pearson_chi2", "dispersion", "log_likelihood", "aic"]
    assert_allclose([model[key][0] for key in keys], expected, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "tweedie", "negative-binomial"])
def test_softplus_solves_the_score_equations(glmfeed, family):
    table = make_claims(family)
    model = glmfeed.fit(*flags_for(family), "--link", "softplus", "--tol", 1e-12)
    x = design(table, model)
    mean = np.logaddexp(0, x @ coefficients_of(model))
    variance = FAMILIES[family](sm.families.links.Log()).variance(mean)
    terms = x * ((table.y.to_numpy() - mean) * -np.expm1(-mean) / variance)[:, None]
    assert_allclose(terms.sum(0) / np.linalg.norm(terms, axis=0), 0, atol=1e-5)


def test_theta_is_estimated_by_maximum_likelihood(glmfeed):
    table = make_claims("negative-binomial", 3000)
    flags = ["--target", "y", "--exclude", "shift", "--exposure", "share", "--std-errors"]
    model = glmfeed.fit("claims.csv", *flags, "--family", "negative-binomial")
    x = design(table, model)

    def loss(log_theta):
        family = sm.families.NegativeBinomial(alpha=np.exp(-log_theta))
        mean = sm.GLM(table.y, x, family, exposure=table.share).fit(tol=1e-12).mu
        theta = np.exp(log_theta)
        return -stats.nbinom.logpmf(table.y, theta, theta / (theta + mean)).sum()

    best = optimize.minimize_scalar(loss, (0, 1))
    assert model["theta"] == pytest.approx(np.exp(best.x), rel=1e-5)
    assert model["aic"][0] == pytest.approx(2 * best.fun + 2 * (x.shape[1] + 1), rel=1e-9)
    assert model["passes"] < 22


def test_theta_stops_where_there_is_no_overdispersion(glmfeed):
    Path("t.csv").write_text("x,y\n" + "0,2\n0,3\n1,5\n1,6\n" * 20)
    model = glmfeed.fit("t.csv", "--target", "y", "--family", "negative-binomial")
    assert "--family poisson" in model["log"]
    assert np.exp(coefficients_of(model)) == pytest.approx([2.5, 2.2])


def test_too_few_passes_for_theta_are_no_convergence(glmfeed):
    make_claims("negative-binomial")
    flags = ["claims.csv", "--target", "y", "--family", "negative-binomial"]
    for passes in range(1, glmfeed.fit(*flags)["passes"]):
        assert glmfeed.fit(*flags, "--max-passes", passes, code=3)["stop_reason"] == "max_passes"


def test_a_weight_repeats_a_row_and_zero_removes_it(glmfeed):
    table = make_claims("poisson")
    table["times"] = np.arange(len(table)) % 4
    table.loc[table.times == 0, ["age", "zone", "y"]] = [1e300, "a first level", -1]
    table.to_csv("claims.csv", index=False)
    flags = [*flags_for("poisson"), "--alpha", 0.01, "--l1-ratio", 0.5, "--tol", 1e-13]
    weighted = glmfeed.fit(*flags, "--weight", "times", "--producers", 2)
    table.loc[table.index.repeat(table.times)].to_csv("claims.csv", index=False)
    assert_allclose(coefficients_of(weighted), coefficients_of(glmfeed.fit(*flags)), rtol=1e-6)
    assert [weighted[key] for key in ("rows", "rows_weightless", "rows_dropped")] == [600, 150, 0]


def test_arrays_take_weights_and_exposures(glmfeed):
    table = make_claims("poisson")
    Path("data").mkdir()
    for name, values in {"x": table[["age"]], "y": table.y, "w": table.share}.items():
        np.save(f"data/{name}.npy", values)
    np.save("data/e.npy", table.year / 1000)
    data = ["data", "--labels", "data/y.npy", "--weight", "data/w.npy"]
    model = glmfeed.fit(*data, "--exposure", "data/e.npy", "--family", "poisson", "--tol", 1e-12)
    model["features"] = ["age"]
    best = reference(table, model, var_weights=table.share, exposure=table.year / 1000)
    assert_allclose(coefficients_of(model), best.params, rtol=1e-7)
    glmfeed.run("predict", "model.json", *data, "--exposure", "data/e.npy", "-o", "mean.npy")
    assert_allclose(np.load("mean.npy"), best.mu, rtol=1e-7)
    done = glmfeed.run("predict", "model.json", "data/x.npy", "-o", "mean.npy", code=2)
    assert "--exposure" in done.stderr
    np.save("w.npy", np.where(table.index == 77, -1, 1))
    message = glmfeed.refusal("data/x.npy", "--labels", "data/y.npy", "--weight", "w.npy")
    assert "w.npy: row 77: the weight -1 is negative" in message


@pytest.mark.parametrize("link", ["identity", "inverse"])
def test_a_link_with_an_edge_finds_a_start_without_an_intercept(glmfeed, link):
    table = make_claims("gamma")
    flags = ["--features", "zone", "--keep-all-levels", "--no-intercept", "--link", link]
    model = glmfeed.fit("claims.csv", "--target", "y", "--family", "gamma", *flags)
    means = table.groupby("zone").y.mean()
    assert_allclose(model["coef"][0], means if link == "identity" else 1 / means, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize(
    ("family", "link"),
    [("gamma", "identity"), ("gamma", "inverse"), ("gaussian", "log"), ("tweedie", "log")],
)
def test_the_unit_of_the_target_does_not_matter(glmfeed, family, link, scale):
    table = make_claims(family)
    model = glmfeed.fit(*flags_for(family), "--link", link)
    table.assign(y=table.y * scale).to_csv("claims.csv", index=False)
    factor = {"identity": scale, "inverse": 1 / scale, "log": 1}[link]
    scaled = glmfeed.fit(*flags_for(family), "--link", link)
    assert_allclose(np.array(scaled["coef"]) / factor, model["coef"], rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "link", "value"),
    [
        ("binomial", "probit", 0),
        ("binomial", "probit", 1),
        ("binomial", "cloglog", 0),
        ("binomial", "cloglog", 1),
        ("poisson", "softplus", 0),
        ("tweedie", "log", 0),
        ("negative-binomial", "log", 0),
        ("multinomial", "log", "low"),
    ],
)
def test_a_level_with_one_outcome_is_separation(glmfeed, family, link, value):
    table = make_claims(family)
    table.loc[table.zone == "z02", "y"] = value
    table.to_csv("claims.csv", index=False)
    model = glmfeed.fit(*flags_for(family), "--link", link, "--std-errors", code=3)
    assert model["stop_reason"] == "separation" and "--alpha" in model["log"]
    assert model["std_errors"] is None
    assert glmfeed.fit(*flags_for(family), "--link", link, "--alpha", 1e-6)["converged"]


def test_an_optimum_beyond_the_range_of_a_link_is_never_passed_off_as_valid(glmfeed):
    x = np.arange(40)
    pd.DataFrame({"x": x, "y": (x > 15) | (x % 7 == 3)}).to_csv("t.csv", index=False)
    flags = ["--target", "y", "--family", "binomial", "--link", "log", "--std-errors"]
    model = glmfeed.fit("t.csv", *flags, code=3)
    assert "--link logit" in model["log"]
    assert model["intercept"][0] + 39 * model["coef"][0][0] <= 0


def test_aliased_columns_have_no_standard_error(glmfeed):
    table = make_claims("gamma")
    alone = glmfeed.fit(*flags_for("gamma"), "--std-errors")
    table.assign(months=12 * table.age, one=1).to_csv("claims.csv", index=False)
    model = glmfeed.fit(*flags_for("gamma"), "--features", "months,one", "--std-errors")
    assert model["aliased"] == ["months", "one"] and model["std_errors"][0][-2:] == [None, None]
    assert_allclose(std_errors_of(model)[:-2], std_errors_of(alone), rtol=1e-6)
    assert model["aic"] == pytest.approx(alone["aic"])


def test_ridge_errors_are_the_spread_of_the_estimate(glmfeed):
    table = make_claims("gaussian")
    model = glmfeed.fit(*flags_for("gaussian"), "--std-errors", "--alpha", 0.3)
    x = design(table, model)
    hat = np.linalg.solve(x.T @ x + np.diag([0] + [0.3 * len(x)] * (x.shape[1] - 1)), x.T)
    expected = np.sqrt(model["dispersion"][0] * (hat**2).sum(1))
    assert_allclose(std_errors_of(model), expected, rtol=1e-5)
    assert "bias" in model["log"]


def test_the_summary_shows_tests_and_intervals(glmfeed):
    table = make_claims("poisson")
    shown = glmfeed.run("fit", *flags_for("poisson"), "--std-errors", "-o", "model.json").stdout
    best = reference(table, glmfeed.model())
    row = next(line for line in shown.splitlines() if line.startswith("zone=z01")).split()[1:]
    expected = [best.params[2], best.bse[2], best.tvalues[2], best.pvalues[2], *best.conf_int()[2]]
    assert_allclose(np.array(row, float), expected, rtol=0.03)
    assert f"AIC {best.aic:.8g}" in shown


@pytest.mark.parametrize("family", ["gamma", "inverse-gaussian", "tweedie", "negative-binomial"])
@pytest.mark.large
def test_a_sampled_start_reaches_the_same_optimum(glmfeed, family):
    flags = ["synthetic:rows=2e5,cols=80", "--family", family]
    quick, exact = glmfeed.fit(*flags), glmfeed.fit(*flags, "--solver", "newton", "--tol", 1e-12)
    assert quick["solver"] == "lbfgs"
    assert quick["objective"] == pytest.approx(exact["objective"], rel=1e-5)
    assert_allclose(quick["coef"], exact["coef"], atol=1e-4)
    assert family != "negative-binomial" or quick["theta"] == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(
    ("cell", "flags", "words"),
    [
        ("1,1,0", ["--family", "gamma"], 't.csv:4: column "y": 0 is not above 0'),
        ("1,1,-2", ["--family", "tweedie"], 't.csv:4: column "y": -2 is negative'),
        ("1,1,0", ["--family", "tweedie", "--power", 2.5], "0 is not above 0"),
        ("1,-1,1", ["--weight", "w"], 't.csv:4: column "w": the weight -1 is negative'),
        ("1,0,1", ["--exposure", "w"], 't.csv:4: column "w": the exposure 0 is not above 0'),
        ("1,1,1", ["--weight", "y"], "named twice, by --target and --weight"),
        ("1,1,1", ["--family", "tweedie", "--power", 0.5], "--power 0.5"),
        ("1,1,1", ["--theta", 2], "--theta needs"),
        ("1,1,1", ["--family", "gamma", "--link", "logit"], "takes identity, log, softplus"),
        ("1,1,1", ["--std-errors", "--alpha", 1, "--l1-ratio", 1], "lasso"),
        ("1,1,1", ["--family", "multinomial", "--offset", "w"], "--offset"),
    ],
    ids=str,
)
def test_what_a_family_cannot_take_is_named(glmfeed, cell, flags, words):
    Path("t.csv").write_text(f"x,w,y\n1,1,2\n2,1,3\n{cell}\n4,1,5\n")
    assert words in glmfeed.refusal("t.csv", "--target", "y", *flags)


@pytest.mark.parametrize(("theta", "mean"), [(100, 1e5), (10, 1e6), (50, 1e9)])
def test_theta_is_found_for_large_counts(glmfeed, theta, mean):
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    y = random.poisson(random.gamma(theta, mean * np.exp(0.3 * x) / theta))
    model = glmfeed.fit(*save(x, y), "--family", "negative-binomial")
    assert model["theta"] == pytest.approx(theta, rel=0.1)


def test_a_mean_that_underflows_is_no_optimum(glmfeed):
    pd.DataFrame({"y": [4, 5, 6, -1, 0.5, 0.2], "kind": list("aaabbb")}).to_csv(
        "t.csv", index=False
    )
    model = glmfeed.fit("t.csv", "--formula", "y ~ kind", "--link", "log", code=3)
    assert model["stop_reason"] == "separation"
