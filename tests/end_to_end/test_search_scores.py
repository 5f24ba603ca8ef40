"""A search compares Tweedie powers by likelihood, and never mixes in scores of format 1."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
from folds import scores_of
from scipy import optimize, special, stats
from small_tables import save_columns

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")


def tweedie_log_density(power, y, means, dispersions):
    """The Tweedie log density, from SciPy's Poisson, gamma and stable distributions."""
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
    model = glmfeed.tune(*save_columns(x=x, y=y, w=weights), *POWERS, *grid, *placement)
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
    model = glmfeed.tune(*save_columns(x=x, y=y, w=weights), *POWERS, *grid)
    for trial in model["trials"]:
        expected = held_out_log_loss(trial["power"], x, y, weights, np.arange(60) < 30)
        assert trial["fold_scores"][0] == pytest.approx(expected, abs=1e-4), trial["power"]


def as_format_1(path, **search):
    """Rewrites a search file in format 1, with scores that show where they are used."""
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
    data = save_columns(x=np.arange(40) % 5, z=np.arange(40) % 7, y=np.arange(40) % 2 / 2)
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
