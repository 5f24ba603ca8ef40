"""Proportions, null models, searches by likelihood, and warnings of rows that are left out."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from folds import blocks, scores_of
from scipy import optimize, special, stats

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")

LINKS = {
    "identity": sm.families.links.Identity(),
    "log": sm.families.links.Log(),
    "inverse": sm.families.links.InversePower(),
    "logit": sm.families.links.Logit(),
    "probit": sm.families.links.Probit(),
    "cloglog": sm.families.links.CLogLog(),
}
FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": lambda link: sm.families.Poisson(link, check_link=False),
    "gamma": sm.families.Gamma,
    "inverse-gaussian": sm.families.InverseGaussian,
    "tweedie": lambda link: sm.families.Tweedie(link, var_power=1.5),
    "negative-binomial": lambda link: sm.families.NegativeBinomial(link, alpha=0.5),
}


def save(name="t.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return [name, "--target", "y"]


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


@pytest.mark.parametrize("pair", [(0.10, 0.12), (0, 0.5), (0.5, 1)])
def test_two_proportions_are_fitted_as_they_are(glmfeed, pair):
    data = save(x=[0, 0, 0, 1, 1, 1], y=np.array(pair)[[0, 0, 1, 0, 1, 1]])
    model = glmfeed.fit(*data, "--family", "binomial", "--tol", 1e-12)
    assert model["labels"] == [[0, 1]] and model["proportions"]
    glmfeed.run("predict", "model.json", "t.csv", "-o", "m.npy")
    expected = np.repeat([(2 * pair[0] + pair[1]) / 3, (pair[0] + 2 * pair[1]) / 3], 3)
    assert np.load("m.npy") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("compute", ["trainer", "producer"])
def test_one_proportion_among_many_labels_is_noticed(glmfeed, compute):
    y = np.arange(20_000) % 3 // 2 * 1.0
    np.save("x.npy", np.arange(20_000.0)[:, None] % 7)
    for value, expected in ((1, False), (0.5, True)):
        y[12_345] = value
        np.save("y.npy", y)
        model = glmfeed.fit("x.npy", "--labels", "y.npy", "--family=binomial", "--compute", compute)
        assert model["proportions"] == expected


def test_a_stored_model_keeps_its_two_proportions_as_labels(glmfeed):
    save(x=[0, 1], y=[0.10, 0.12])
    model = {"format_version": 1, "family": "binomial", "link": "logit", "labels": [[0.10, 0.12]]}
    model |= {"features": ["x"], "outputs": ["y"], "coef": [[2]], "intercept": [-1]}
    (glmfeed.folder / "model.json").write_text(json.dumps(model))
    report = glmfeed.report("predict", "model.json", "t.csv")
    assert report["mean_deviance"] == pytest.approx([2 * np.log1p(np.exp(-1))])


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
    data = save(x=x, y=y, w=weights, o=offsets)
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
def test_hard_null_models(glmfeed, family, link, mean_at, y, offsets):
    y, offsets = np.array(y, float), np.array(offsets, float)
    save(x=0, y=y, o=offsets)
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
    data = [*save(x=[0, 1, 0, 1], y=3.1 * exposures, e=exposures), "--features", "x"]
    glmfeed.fit(*data, "--family", "gamma")
    report = glmfeed.report("predict", "model.json", "t.csv", "--exposure", "e")
    assert report["pseudo_r2"]["cohen"] == [None]


@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("binomial", "cloglog")])
def test_each_fold_has_its_own_null_model(glmfeed, family, link):
    x, y, weights, offsets = offset_rows(family, link)
    data = save(x=x, y=y, w=weights, e=np.exp(offsets))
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


def tweedie_log_density(power, y, means, dispersions):
    """From SciPy's Poisson, gamma and stable distributions."""
    if power == 0:
        return stats.norm.logpdf(y, means, np.sqrt(dispersions))
    if power == 2:
        return stats.gamma.logpdf(y, 1 / dispersions, scale=means * dispersions)
    if power == 3:
        return stats.invgauss.logpdf(y, means * dispersions, scale=1 / dispersions)
    rate = means ** (2 - power) / (dispersions * abs(2 - power))
    scale = dispersions * (power - 1) * means ** (power - 1)
    index = (power - 2) / (power - 1)
    if power > 2:  # A positive stable distribution, tilted by exp(-y / scale).
        width = scale * (rate * np.cos(np.pi * index / 2)) ** (1 / index)
        return stats.levy_stable.logpdf(y / width, index, 1) - np.log(width) - y / scale + rate
    counts = np.arange(1, 200)[:, None]
    amounts = stats.gamma.logpdf(np.where(y > 0, y, 1), -index * counts, scale=scale)
    return np.where(
        y > 0, special.logsumexp(stats.poisson.logpmf(counts, rate) + amounts, 0), -rate
    )


def held_out_log_loss(power, x, y, weights, out):
    design, family = sm.add_constant(x), sm.families.Tweedie(var_power=power)
    fitted = sm.GLM(y[~out], design[~out], family, var_weights=weights[~out]).fit(tol=1e-13)
    means = fitted.predict(design)

    def loss(log_dispersion, rows):
        dispersions = np.exp(log_dispersion) / weights[rows]
        return -tweedie_log_density(power, y[rows], means[rows], dispersions).mean()

    bounds = np.log(fitted.scale) + np.array([-1, 1.5])
    return loss(optimize.minimize_scalar(loss, bounds=bounds, args=(~out,)).x, out)


def compound_poisson(power, rows):
    random = np.random.default_rng(2)
    x, weights = random.normal(size=rows), random.uniform(0.3, 3, rows)
    means, dispersions = np.exp(0.5 + 0.4 * x), 2 / weights
    counts = random.poisson(means ** (2 - power) / (dispersions * (2 - power)))
    scale = dispersions * (power - 1) * means ** (power - 1)
    return x, random.gamma(counts * (2 - power) / (power - 1), scale), weights


POWERS = ["--family", "tweedie", "--weight", "w", "--folds", 2, "--fold-by", "block"]


@pytest.mark.parametrize("placement", [[], ["--compute", "producer", "--batch-rows", 100]])
def test_powers_are_compared_by_likelihood(glmfeed, placement):
    x, y, weights = compound_poisson(1.6, 600)
    grid = ["--grid", "power=1.2,1.6,1.9,0,1,2", "--tol", 1e-12]
    model = glmfeed.tune(*save(x=x, y=y, w=weights), *POWERS, *grid, *placement)
    assert (model["power"], model["search"]["metric"]) == (1.6, "log-loss")
    for trial in model["trials"][:3]:
        expected = held_out_log_loss(trial["power"], x, y, weights, np.arange(600) < 300)
        assert trial["fold_scores"][0] == pytest.approx(expected, abs=1e-5)
    reasons = [trial["reason"] for trial in model["trials"][3:]]
    assert "exactly 0" in reasons[0] and "no density" in reasons[1] and "above 0" in reasons[2]


@pytest.mark.large
def test_powers_without_zeros_have_their_densities(glmfeed):
    random = np.random.default_rng(3)
    x, weights = random.normal(size=60), random.uniform(0.5, 2, 60)
    y = random.wald(np.exp(0.2 * x), weights)
    grid = ["--grid", "power=0,1.7,2,2.5,3,4", "--tol", 1e-13]
    model = glmfeed.tune(*save(x=x, y=y, w=weights), *POWERS, *grid)
    for trial in model["trials"]:
        expected = held_out_log_loss(trial["power"], x, y, weights, np.arange(60) < 30)
        assert trial["fold_scores"][0] == pytest.approx(expected, abs=1e-4), trial["power"]


def as_format_1(path, **search):
    """As the release that wrote format 1 would have, but with scores that give it away."""
    file = json.loads(path.read_text())
    for trial in file["trials"]:
        trial["fold_scores"] = [-trial["number"]] * 2
    file["search"] |= search
    path.write_text(json.dumps(file | {"format_version": 1}))


@pytest.mark.parametrize(
    ("job", "search", "cause"),
    [
        (
            ["--family", "tweedie", "--grid", "power=1.2,1.6"],
            {"data_digest": "a1b1013e5712515e", "metric": "deviance", "scored_shape": 1.2},
            "by deviance",
        ),
        (
            ["--offset", "x", "--metric", "pseudo-r2", "--grid", "alpha=1,2"],
            {"data_digest": "8c0c99fdf9aea873"},
            "the offsets",
        ),
        (
            ["--family", "binomial", "--grid", "alpha=1,2"],
            {"data_digest": "a1b1013e5712515e"},
            "two proportions",
        ),
    ],
)
def test_scores_of_format_1_are_never_mixed_with_others(glmfeed, job, search, cause):
    data = save(x=np.arange(40) % 5, z=np.arange(40) % 7, y=np.arange(40) % 2 / 2)
    shards = [glmfeed.folder / f"{i}.json" for i in range(2)]

    def run_shard(i):
        return glmfeed.run("tune", *data, *job, "--folds", 2, "--shard", f"{i}/2", "-o", shards[i])

    run_shard(0), run_shard(1)
    expected = scores_of(glmfeed.tune("--merge", *shards))
    as_format_1(shards[0], **search)
    assert cause in glmfeed.refusal("--merge", *shards, verb="tune")
    as_format_1(shards[1], **search)
    merged = glmfeed.tune("--merge", *shards)
    assert cause in merged["log"] and scores_of(merged).tolist() == [[0, 0], [-1, -1]]
    assert cause in run_shard(0).stderr and cause in run_shard(1).stderr
    assert scores_of(glmfeed.tune("--merge", *shards)) == pytest.approx(expected)


def rows_with_gaps():
    table = pd.DataFrame(np.random.default_rng(5).uniform(1, 2, (200, 4)), columns=[*"abwy"])
    table["c"] = ["north", "south"] * 100
    table.loc[[3, 4], "b"] = table.loc[150, "c"] = table.loc[199, "y"] = None
    return [*save(**table), "--weight", "w", "--batch-rows", 50]


@pytest.mark.parametrize(
    "job",
    [
        ["fit"],
        ["fit", "--producers", 2],
        ["fit", "--compute", "producer"],
        ["fit", "--solver", "sgd", "--max-passes", 1],
        ["fit", "--solver", "sgd", "--max-passes", 1, "--compute", "producer"],
        ["tune", "--alpha", 1],
        ["tune", "--alpha", 1, "--shard", "0/2"],
    ],
)
def test_dropped_rows_are_blamed_on_their_columns(glmfeed, job):
    log = glmfeed.run(*job, *rows_with_gaps(), "-o", "out.json").stderr
    (line,) = [line for line in log.splitlines() if "are dropped" in line]
    assert "4 of 200 rows" in line and set(line.split('"')[1::2]) == {"b", "c", "y"}


def test_columns_without_names_are_blamed_by_number(glmfeed):
    x = np.random.default_rng(6).normal(size=(50, 14))
    x[7, 2:] = np.nan
    np.save("x.npy", x), np.save("y.npy", x[:, 0])
    log = glmfeed.fit("x.npy", "--labels", "y.npy")["log"]
    assert 'in "x[:, 2]", "x[:, 3]"' in log and '"x[:, 11]" or others' in log


def test_predict_tells_what_it_left_out(glmfeed):
    glmfeed.fit(*rows_with_gaps())
    done = glmfeed.run("predict", "model.json", "t.csv", "-o", "m.npy", "--json")
    assert json.loads(done.stdout)["rows_empty"] == np.isnan(np.load("m.npy")).sum() == 3
    assert '3 of 200 predictions are left empty, for a missing value in "b" or "c"' in done.stderr
    assert "4 of 200 rows" in done.stderr and "unweighted" not in done.stderr
    pd.read_csv("t.csv").drop(columns="w").to_csv("new.csv", index=False)
    assert '"w", but these rows have none' in glmfeed.run("predict", "model.json", "new.csv").stderr
    unscored = glmfeed.run("predict", "model.json", "new.csv", "--no-scores", "-o", "m.csv")
    assert "unweighted" not in unscored.stderr


def test_a_model_remembers_its_marks_of_missing_values(glmfeed):
    x = np.arange(40.0)
    data = save(x=np.where(x % 10 == 0, -999, x).astype(int), y=2 * x)
    save("new.csv", x=[1, -999, -1], y=[2, 0, -2])
    assert glmfeed.fit(*data)["format_version"] == 1
    model = glmfeed.fit(*data, "--na-values=-999")
    assert (model["na_values"], model["format_version"]) == (["-999"], 2)
    for more, expected in (([], [2, np.nan, -2]), (["--na-values=-1"], [2, np.nan, np.nan])):
        glmfeed.run("predict", "model.json", "new.csv", "-o", "m.npy", *more)
        assert np.load("m.npy") == pytest.approx(expected, nan_ok=True)
    watched = glmfeed.fit(*data, "--na-values=-999", "--solver", "svrg", "--validation", "new.csv")
    assert watched["history"][-1]["validation_loss"] < 1
