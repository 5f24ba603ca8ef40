"""A pseudo-R² compares with the null model of the same rows, weights and offsets."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
from claims import LINKS
from folds import blocks, scores_of
from scipy import optimize, special, stats
from small_tables import save_columns

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")

FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": lambda link: sm.families.Poisson(link, check_link=False),
    "gamma": sm.families.Gamma,
    "inverse-gaussian": sm.families.InverseGaussian,
    "tweedie": lambda link: sm.families.Tweedie(link, var_power=1.5),
    "negative-binomial": lambda link: sm.families.NegativeBinomial(link, alpha=0.5),
}


def offset_rows(family, link, rows=300):
    """x, y, weights and offsets, with means that every link allows."""
    random = np.random.default_rng(1)
    x, weights = random.uniform(-1, 1, rows), random.integers(1, 5, rows).astype(float)
    means = random.uniform(0.25, 0.7, rows) if family == "binomial" else random.uniform(2, 6, rows)
    offsets = LINKS[link](means) - 0.1
    means = means * (1 + 0.1 * x)
    if family == "binomial":
        return x, random.binomial(weights.astype(int), means) / weights, weights, offsets
    is_counted = family in ("poisson", "negative-binomial", "tweedie")
    return x, random.poisson(means) if is_counted else random.gamma(9, means / 9), weights, offsets


def null_fit(family, y, weights, offsets):
    model = sm.GLM(y, np.ones(len(y)), family, offset=offsets, var_weights=weights)
    return model.fit(start_params=[0.1], tol=1e-13, maxiter=1000)


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", link) for link in ("logit", "probit", "cloglog", "log", "identity")]
    + [
        (family, link)
        for family in FAMILIES
        for link in ("identity", "log", "inverse")
        if family != "binomial"
    ],
)
def test_the_null_model_has_the_weights_and_offsets(glmfeed, family, link):
    x, y, weights, offsets = offset_rows(family, link)
    data = save_columns(x=x, y=y, w=weights, o=offsets)
    shape = ["--theta", 2] if family == "negative-binomial" else []
    job = ["--family", family, "--link", link, *shape, "--weight", "w", "--offset", "o"]
    model = glmfeed.fit(*data, *job)
    scores = glmfeed.report("predict", "model.json", "t.csv", "--batch-rows", 64)["pseudo_r2"]
    null = null_fit(FAMILIES[family](LINKS[link]), y, weights, offsets)
    assert scores["cohen"] == pytest.approx([1 - model["deviance"][0] / null.deviance], abs=1e-8)
    if family in ("binomial", "poisson", "negative-binomial"):
        gain = (null.deviance - model["deviance"][0]) / 2
        null_likelihood = (
            stats.binom.logpmf(np.round(y * weights), weights, null.mu).sum()
            if family == "binomial"
            else null.llf
        )
        assert scores["mcfadden"] == pytest.approx([-gain / null_likelihood], abs=1e-8)


@pytest.mark.parametrize(
    ("family", "link", "mean_at", "y", "offsets"),
    [
        ("poisson", "softplus", lambda eta: np.logaddexp(0, eta), [0, 3, 50, 1], [-9, 2, 30, 0]),
        ("binomial", "logit", special.expit, [0, 1, 1, 0, 1], [-300, 40, -5, 3, 900]),
        ("poisson", "identity", lambda eta: eta, [0, 1, 2, 1], [0, 5, 6, 7]),  # At the edge.
        ("gaussian", "log", np.exp, [-3, -1, 1, -2], [0, 1, 0, 2]),  # Toward a mean of 0.
    ],
)
def test_the_null_model_is_found_at_extreme_offsets_and_edges(
    glmfeed, family, link, mean_at, y, offsets
):
    y, offsets = np.array(y, float), np.array(offsets, float)
    save_columns(x=0, y=y, o=offsets)
    model = {"format_version": 1, "family": family, "link": link, "coef": [[0]], "intercept": [1]}
    (glmfeed.folder / "model.json").write_text(
        json.dumps(model | {"features": ["x"], "outputs": ["y"]})
    )

    def deviance(intercept):
        return FAMILIES[family](None).deviance(y, mean_at(intercept + offsets))

    bounds = (1e-14 if link == "identity" else -30, 30)
    null = optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-12}).fun
    report = glmfeed.report("predict", "model.json", "t.csv", "--offset", "o")
    assert report["pseudo_r2"]["cohen"] == pytest.approx([1 - deviance(1) / null], abs=1e-7)


def test_an_exposure_that_explains_all_leaves_no_score(glmfeed):
    exposures = np.array([0.3, 1.7, 2.9, 0.7])
    data = [*save_columns(x=[0, 1, 0, 1], y=3.1 * exposures, e=exposures), "--features", "x"]
    glmfeed.fit(*data, "--family", "gamma")
    report = glmfeed.report("predict", "model.json", "t.csv", "--exposure", "e")
    assert report["pseudo_r2"]["cohen"] == [None]


@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("binomial", "cloglog")])
def test_each_fold_has_its_own_null_model(glmfeed, family, link):
    x, y, weights, offsets = offset_rows(family, link)
    data = save_columns(x=x, y=y, w=weights, e=np.exp(offsets))
    job = ["--family", family, "--link", link, "--weight", "w", "--exposure", "e", "--alpha", 0]
    model = glmfeed.tune(
        *data, *job, "--metric", "pseudo-r2", "--folds", 3, "--fold-by", "block", "--tol", 1e-13
    )
    kind, design = FAMILIES[family](LINKS[link]), sm.add_constant(x)
    for fold, score in enumerate(scores_of(model)[0]):
        out = blocks(len(y), 3) == fold
        fitted = sm.GLM(y[~out], design[~out], kind, offsets[~out], var_weights=weights[~out])
        means = fitted.fit(tol=1e-13).predict(design[out], offset=offsets[out])
        null = null_fit(kind, y[out], weights[out], offsets[out]).deviance
        expected = 1 - kind.deviance(y[out], means, weights[out]) / null
        assert score == pytest.approx(expected, abs=1e-6)
