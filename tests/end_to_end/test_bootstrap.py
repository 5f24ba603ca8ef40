"""A bootstrap's replicates are exact refits under weights that are hashed from the seed."""

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
from folds import blocks
from numpy.testing import assert_allclose
from panel import RUNS, design_of, export, fit_table, make_panel, solve
from recording import Recording, make_basis
from scipy import stats
from scipy.special import xlogy
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

COUNT = 11  # More than the 8 that share a hash.
BOOTSTRAP = ["--bootstrap", COUNT, "--seed", 5]
ALL_BITS = 2**64 - 1
SHARES = np.linspace(1, 0, 257)
# The exponential distribution's mean within each of 256 equally likely ranges.
LEVELS = -256 * np.diff(SHARES - xlogy(SHARES, SHARES))


def splitmix(seed, counter):
    bits = (seed + (counter + 1) * 0x9E3779B97F4A7C15) & ALL_BITS
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & ALL_BITS
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & ALL_BITS
    return bits ^ bits >> 31


def hash_of(number):
    return splitmix(int(np.float64(number).view(np.uint64)), 0)


def keys_of(column):
    """What stands for each cluster in a table's column of numbers."""
    return [splitmix(hash_of(number) >> 11, 2) % 2**53 for number in column]


def weights_of(clusters, seed=5, count=COUNT):
    """The bootstrap's row weights, by replicate and row."""
    streams = [splitmix(splitmix(seed, 0), hash_of(cluster)) for cluster in clusters]
    draws = [[splitmix(own, r // 8) >> r % 8 * 8 & 255 for own in streams] for r in range(count)]
    return LEVELS[np.array(draws)]


def assert_spread(model, estimates, output=0, is_shifted=False):
    """The estimates are by replicate and feature."""
    errors = np.std(estimates, 0, ddof=1)
    assert model["bootstrap_failures"][output] == 0
    assert_allclose(model["std_errors"][output], errors, rtol=2e-3, atol=1e-7)
    for key, share in ("bootstrap_lower", 0.025), ("bootstrap_upper", 0.975):
        ends = np.quantile(estimates, share, 0)
        ends += is_shifted * (model["coef"][output] - np.median(estimates, 0))
        assert_allclose(model[key][output][1:], ends, atol=2e-3 * errors.max())


@pytest.mark.parametrize("family", ["gaussian", "poisson", "probit", "gamma", "negative-binomial"])
def test_replicates_are_weighted_refits(glmfeed, family):
    frame = make_panel(family, 200)
    formula = "y ~ x + kind + offset(shift)"
    model = fit_table(glmfeed, frame, formula, "--weight", "w", *BOOTSTRAP, family=family)
    estimates = np.array(
        [
            solve(frame, ["x", "kind"], family, frame.w * drawn, frame["shift"]).params
            for drawn in weights_of(range(200))
        ]
    )
    whole = solve(frame, ["x", "kind"], family, frame.w, frame["shift"])
    assert_allclose(model["coef"][0], whole.params[1:], atol=1e-6)
    assert_spread(model, estimates[:, 1:])
    assert_allclose(
        export(glmfeed, "covariance").covariance, np.cov(estimates.T).ravel(), atol=1e-5
    )
    ends = export(glmfeed, "coefficients")[["lower", "upper"]]
    assert_allclose(ends, np.quantile(estimates, [0.025, 0.975], 0).T, atol=1e-4)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("absorbs", [False, True])
def test_a_row_keeps_its_weight_when_others_are_left_out(glmfeed, run, absorbs):
    frame = make_panel("poisson", 200)
    frame.loc[::41, "x"] = np.nan
    frame.loc[[7, 150], "firm"] = [70, 71]
    formula, terms = ("y ~ x | firm + year", ["x", "firm", "year"]) if absorbs else ("y ~ x", ["x"])
    model = fit_table(glmfeed, frame, formula, *BOOTSTRAP, family="poisson", run=run)
    rest = frame.dropna().drop([7, 150] if absorbs else [])
    refits = [solve(rest, terms, "poisson", drawn) for drawn in weights_of(rest.index)]
    assert_spread(model, [refit.params[1:2] for refit in refits], is_shifted=absorbs)


@pytest.mark.parametrize("ways", ["firm", "firm,year"])
@pytest.mark.parametrize("run", [None, "producer", "parquet"])
def test_a_cluster_shares_one_weight_and_two_ways_multiply(glmfeed, ways, run):
    frame = make_panel(rows=200)
    model = fit_table(glmfeed, frame, "y ~ x + z | shop", "--cluster", ways, *BOOTSTRAP, run=run)
    weights = weights_of(keys_of(frame.firm))
    if "year" in ways:
        weights *= weights_of(keys_of(frame.year), ALL_BITS - 5)
    assert_spread(model, [solve(frame, ["x", "z", "shop"], weights=w).params[1:3] for w in weights])


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
@pytest.mark.parametrize("save", [oracle.save, oracle.save_libsvm])
def test_a_ridge_keeps_its_strength_in_each_replicate(glmfeed, save, solver):
    frame = make_panel(rows=200)
    x, y = design_of(frame, ["x", "z", "kind"])[:, 1:], frame.y.to_numpy()
    model = glmfeed.fit(*save(x, y), "--alpha", 0.2, "--solver", solver, "--tol", 1e-12, *BOOTSTRAP)
    assert_spread(model, [Ridge(0.2 * 200).fit(x, y, w).coef_ for w in weights_of(range(200))])


@pytest.mark.parametrize("run", [None, "producer", "reference"])
def test_a_lasso_tells_how_often_each_feature_is_chosen(glmfeed, run):
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 6))
    y = x @ [1, 0.2, 0.1, 0, 0, 0] + random.normal(size=100)
    flags = ["--alpha", 0.15, "--l1-ratio", 1, "--tol", 1e-12, *BOOTSTRAP, *RUNS.get(run, [])]
    model = glmfeed.fit(*oracle.save(x, y), *flags)
    estimates = np.array(
        [Lasso(0.15 / w.mean(), tol=1e-13).fit(x, y, w).coef_ for w in weights_of(range(100))]
    )
    assert_spread(model, estimates)
    table, shares = export(glmfeed, "coefficients"), (estimates != 0).mean(0)
    assert len(set(shares)) > 2 and table.p_value.isna().all()
    assert_allclose(table.chosen[1:], shares)


@pytest.mark.parametrize("absorbed", ["", "| firm"])
def test_an_aliased_feature_and_a_separated_level_have_no_spread(glmfeed, absorbed):
    frame = make_panel("poisson", 200).assign(twice=lambda own: 2 * own.x)
    whole = pd.concat([frame, frame[:5].assign(kind="d", y=0)])
    flags = ["--drop-separated", *BOOTSTRAP]
    model = fit_table(glmfeed, whole, f"y ~ x + kind + twice {absorbed}", *flags, family="poisson")
    terms = ["x", "kind", "firm"] if absorbed else ["x", "kind"]
    refits = [solve(frame, terms, "poisson", w).params[1:4] for w in weights_of(range(200))]
    assert model["bootstrap_failures"] == [0] and model["std_errors"][0][3:] == [None, None]
    assert_allclose(model["std_errors"][0][:3], np.std(refits, 0, ddof=1), rtol=2e-3)


def test_a_bound_holds_in_each_replicate(glmfeed):
    frame = make_panel(rows=200)
    slopes = np.array([solve(frame, ["x"], weights=w).params[1:] for w in weights_of(range(200))])
    most = round(np.median(slopes), 3)
    model = fit_table(glmfeed, frame, "y ~ x", "--bounds", f"x=..{most}", *BOOTSTRAP)
    assert_spread(model, np.minimum(slopes, most))


def test_a_multinomial_model_is_refitted_whole(glmfeed):
    frame = make_panel(rows=200)
    flags = ["--family", "multinomial", "--alpha", 0.01, *BOOTSTRAP]
    model = fit_table(glmfeed, frame, "kind ~ x + y", *flags)
    peer = LogisticRegression(C=1 / (0.01 * 200), tol=1e-10)
    refits = [peer.fit(frame[["x", "y"]], frame.kind, w).coef_ for w in weights_of(range(200))]
    assert_allclose(model["std_errors"], np.std(refits, 0, ddof=1), rtol=2e-3)


@pytest.mark.parametrize("run", [None, "producer"])
def test_a_recording_is_weighed_in_stretches_of_time(glmfeed, run):
    recording = Recording.simulate(ids=(3, 11), seconds=10)
    design = ["--spikes", "--bin", "10ms", "--history", "40ms", "--basis", "raised-cosine-log:2"]
    model = glmfeed.fit(recording.save(), *design, "--tol", 1e-12, *BOOTSTRAP, *RUNS.get(run, []))
    x, y, _ = recording.design(0.01, make_basis("raised-cosine-log:2", 4))
    weights = weights_of(range(200))[:, blocks(len(x), 200)]
    for k in range(2):
        refits = [
            sm.GLM(y[:, k], sm.add_constant(x), sm.families.Poisson(), var_weights=w).fit()
            for w in weights
        ]
        assert_spread(model, [refit.params[1:] for refit in refits], k)


@pytest.mark.threads
@pytest.mark.parametrize("formula", ["y ~ x + kind", "y ~ x + s(z, k=5) | firm + year"])
def test_the_bits_depend_on_the_seed_and_not_on_the_producers(glmfeed, formula):
    def bits(seed, *flags):
        job = ["--bootstrap", COUNT, "--seed", seed, "--batch-rows", 70, "--threads", 2, *flags]
        model = fit_table(glmfeed, make_panel("poisson"), formula, *job, family="poisson")
        return [model[key] for key in ("std_errors", "bootstrap_lower", "bootstrap_upper")]

    assert bits(1, "--producers", 3, "--cache", 0) == bits(1) != bits(2)
    remote = ["--compute", "producer", "--producers"]
    assert bits(1, *remote, 2) == bits(1, *remote, 1)


def test_many_replicates_give_the_robust_errors_in_few_passes(glmfeed):
    frame = make_panel("poisson", 1500)
    frame.to_csv("t.csv", index=False)
    model = glmfeed.fit("t.csv", "--formula", "y ~ x", "--family", "poisson", "--bootstrap", 400)
    robust = solve(frame, ["x"], "poisson").model.fit(cov_type="HC0")
    assert model["std_errors"][0][0] == pytest.approx(robust.bse[1], rel=4 / np.sqrt(800))
    assert model["passes"] < 25


def test_a_replicate_without_an_optimum_is_counted(glmfeed):
    # Under a log link, the mean of the second level has an optimum only while it is positive.
    noise = stats.norm.ppf(np.linspace(0.02, 0.98, 20))
    frame = pd.DataFrame({"y": np.r_[5 + noise, 0.15 + noise], "kind": np.repeat(["a", "b"], 20)})
    model = fit_table(glmfeed, frame, "y ~ kind", "--link", "log", "--bootstrap", 24, "--seed", 5)
    weights = weights_of(range(40), count=24).reshape(24, 2, 20)
    means = (weights * frame.y.to_numpy().reshape(2, 20)).sum(2) / weights.sum(2)
    kept = means[means[:, 1] > 0]
    assert model["bootstrap_failures"] == [24 - len(kept)] != [0]
    assert f"{24 - len(kept)} of 24 replicates reached no optimum" in model["log"]
    assert model["std_errors"][0][0] == pytest.approx(np.diff(np.log(kept)).std(ddof=1), rel=1e-2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--bootstrap", 1], "--bootstrap 1"), ([*BOOTSTRAP, "--solver", "sgd"], "exact optimum")],
    ids=str,
)
def test_a_bootstrap_that_gives_no_errors_is_refused(glmfeed, flags, words):
    assert words in glmfeed.refusal("synthetic:rows=50,cols=2", *flags)


@pytest.mark.parametrize("errors", [["--std-errors"], ["--robust"], ["--bootstrap", 40]], ids=str)
def test_units_that_seldom_fire_together_are_not_coupled(glmfeed, errors):
    times = np.random.default_rng(0).uniform(0, 1000, 1200)
    pd.DataFrame({"time": times, "unit": np.arange(1200) % 6}).to_csv("s.csv", index=False)
    spikes = ["--spikes", "--bin", "5ms", "--history", "50ms", "--alpha", 1e-6]
    q_values = np.array(glmfeed.fit("s.csv", *spikes, *errors)["coupling_q_values"], float)
    assert (q_values > 0.05).sum() == 30


def test_errors_beside_small_absorbed_levels_are_not_too_small(glmfeed):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["x", "y"])
    frame["g"] = np.arange(2000) // 5
    model = fit_table(glmfeed, frame, "y ~ x | g", "--bootstrap", 1000)
    assert model["std_errors"][0] == pytest.approx([1600**-0.5], rel=0.1)


def test_an_interval_beside_small_absorbed_levels_holds_its_estimate(glmfeed):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=10_000), "g": np.arange(10_000) // 5})
    frame["y"] = 1 * (frame.x + random.logistic(size=10_000) > 0)
    model = fit_table(glmfeed, frame, "y ~ x | g", "--family", "binomial", "--bootstrap", 20)
    assert model["bootstrap_lower"][0][1] < model["coef"][0][0] < model["bootstrap_upper"][0][1]
