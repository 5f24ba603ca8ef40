"""Smooths and random effects get the penalties and the fit that an independent REML finds."""

import json

import numpy as np
import pandas as pd
import pytest
import reml
from cuda_stand_in import MODULE, set_variables
from models import coefficients_by_name
from numpy.testing import assert_allclose
from scipy.optimize import minimize


@pytest.fixture
def table(glmfeed):
    random, rows = np.random.default_rng(0), 900
    frame = pd.DataFrame(
        {
            "x": random.gamma(3, 2, rows).round(2),
            "z": random.uniform(-1, 1, rows).round(3),
            "hour": random.uniform(0, 24, rows).round(2),
            "g": random.choice(list("ab"), rows),
            "site": random.integers(0, 25, rows),
            "w": random.uniform(0.5, 3, rows).round(2),
        }
    )
    frame["eta"] = (
        np.sin(frame.x / 2) * np.where(frame.g == "a", 0.8, 0.4)
        + np.cos(3 * frame.z) * (0.5 + frame.x / 20)
        + 0.4 * np.sin(frame.hour * np.pi / 12)
        + random.normal(0, 0.3, 25)[frame.site]
    )
    frame["y"] = frame.eta + random.normal(0, 0.5, rows)
    frame["n"] = random.poisson(np.exp(frame.eta))
    frame["cost"] = random.gamma(4, np.exp(frame.eta) / 4)
    frame.to_csv("t.csv", index=False)
    return frame


def check(glmfeed, model, peer, precision=2e-4):
    means = glmfeed.predict("t.csv")
    assert_allclose(
        means if model["link"] == "identity" else np.log(means), peer.eta, atol=precision
    )
    assert_allclose([term["edf"] for term in model["terms"][0]], peer.edf, atol=30 * precision)


def terms_of(table, formula):
    by_level = reml.smooth(table.x.values)
    male = (table.g == "b").to_numpy()[:, None]
    plain = male.astype(float), []
    return {
        "g + re(site) + s(x) + s(hour, period=24)": [
            plain,
            reml.random_effect(table.site),
            reml.smooth(table.x.values),
            reml.smooth(table.hour.values, period=24),
        ],
        "te(x, z)": [reml.tensor(table.x.values, table.z.values, 5)],
        "g + s(x, by=g)": [plain, *((by_level[0] * own, by_level[1]) for own in (~male, male))],
    }[formula]


MIXED = "g + re(site) + s(x) + s(hour, period=24)"


@pytest.mark.parametrize("formula", [MIXED, "te(x, z)"])
@pytest.mark.parametrize(
    ("target", "family"), [("y", "gaussian"), ("n", "poisson"), ("cost", "gamma")]
)
def test_penalties_are_those_of_reml(glmfeed, table, formula, target, family):
    flags = ["--family", family, "--weight", "w", "--tol", 1e-12]
    model = glmfeed.fit("t.csv", "--formula", f"{target} ~ {formula}", *flags)
    peer = reml.Fit(table[target], terms_of(table, formula), family, weights=table.w)
    check(glmfeed, model, peer)
    found = [own for term in model["terms"][0] for own in term.get("penalties", [])]
    assert_allclose(found, peer.penalties, rtol=0.01)
    assert model["passes"] <= 8


def test_each_level_has_its_own_smooth_and_penalty(glmfeed, table):
    model = glmfeed.fit("t.csv", "--formula", "y ~ g + s(x, by=g)", "--tol", 1e-12)
    peer = reml.Fit(table.y, terms_of(table, "g + s(x, by=g)"))
    assert_allclose(glmfeed.predict("t.csv"), peer.eta, atol=2e-4)
    assert_allclose(model["terms"][0][1]["penalties"], peer.penalties, rtol=0.01)
    assert model["features"][10] == "s(x, by=g)[0]:g=b"


def test_a_smooth_that_multiplies_a_number_keeps_its_constant(glmfeed, table):
    model = glmfeed.fit("t.csv", "--formula", "y ~ s(z, by=x)", "--tol", 1e-12)
    basis, roughness = reml.spline(table.z.values, 10)
    check(glmfeed, model, reml.Fit(table.y, [(basis * table.x.values[:, None], [roughness])]))


@pytest.mark.parametrize(
    "how",
    [
        "t.parquet",
        "shuffled.csv --batch-rows 37 --cache 0",
        "t.csv --producers 2 --compute producer --batch-rows 100",
        "t.csv --device reference",
        "t.csv --device cuda",
    ],
)
def test_smooths_are_the_same_everywhere(glmfeed, table, monkeypatch, how):
    table.to_parquet("t.parquet")
    table.sample(frac=1, random_state=1).to_csv("shuffled.csv", index=False)
    flags = ["--formula", f"cost ~ {MIXED} + te(x, z, k=4)", "--family", "gamma"]
    glmfeed.fit("t.csv", *flags)
    expected = glmfeed.predict("t.csv")
    if "cuda" in how:
        set_variables(monkeypatch, MODULE)
    glmfeed.fit(*how.split(), *flags)
    assert_allclose(glmfeed.predict("t.csv"), expected, rtol=1e-6)


def test_a_smooth_sums_to_zero_and_goes_on_straight(glmfeed, table):
    glmfeed.run("inspect", "t.csv", "--formula", "y ~ s(x, k=7)", "-o", "x.npy")
    assert_allclose(np.load("x.npy").mean(0), np.zeros(6), atol=1e-13)
    glmfeed.fit("t.csv", "--formula", "y ~ s(x)")
    pd.DataFrame({"x": table.x.max() + np.array([-1e-4, 0, 10, 30])}).to_csv("far.csv")
    slopes = np.diff(glmfeed.predict("far.csv")) / [1e-4, 10, 20]
    assert_allclose(slopes, slopes[0], rtol=1e-6)


def test_a_straight_line_takes_one_degree_of_freedom(glmfeed, table):
    noise = np.random.default_rng(1).normal(size=len(table))
    basis = np.c_[np.ones(len(table)), reml.smooth(table.z.values)[0]]
    table["y"] = 2 * table.z + noise - basis @ np.linalg.lstsq(basis, noise)[0]
    table.to_csv("t.csv", index=False)
    model = glmfeed.fit("t.csv", "--formula", "y ~ s(z)")
    assert model["terms"][0][0]["edf"] == pytest.approx(1, abs=1e-3)
    assert_allclose(glmfeed.predict("t.csv"), 2 * table.z, atol=1e-6)


@pytest.mark.parametrize(("word", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_a_monotone_smooth_is_the_best_of_those_that_rise(glmfeed, table, word, sign):
    table["y"] = sign * (table.y + table.x / 6)
    table.to_csv("t.csv", index=False)
    formula = f'y ~ s(x, monotone="{word}", penalty=1e-7)'
    model = glmfeed.fit("t.csv", "--formula", formula, "--tol", 1e-12)
    assert 0 < np.count_nonzero(model["coef"]) < 9
    pd.DataFrame({"x": np.linspace(-5, 40, 500)}).to_csv("grid.csv")
    assert (sign * np.diff(glmfeed.predict("grid.csv"))).min() > -1e-12

    glmfeed.run("inspect", "t.csv", "--formula", formula, "-o", "x.npy")
    x, (basis, roughness) = np.load("x.npy"), reml.spline(table.x.values, 10)
    at_knots = np.linalg.lstsq(basis, x)[0]
    hessian = x.T @ x / len(x) + 1e-7 * at_knots.T @ roughness @ at_knots
    pull = x.T @ table.y / len(x)
    best = minimize(
        lambda w: (w @ hessian @ w / 2 - pull @ w, hessian @ w - pull),
        np.zeros(9),
        jac=True,
        bounds=[(0, None) if sign > 0 else (None, 0)] * 9,
        tol=1e-15,
    )
    assert model["objective"] == pytest.approx(best.fun + table.y.var(ddof=0) / 2, rel=1e-9)


@pytest.mark.parametrize("flags", ["", "--producers 2 --compute producer", "--device reference"])
def test_many_levels_give_what_the_whole_matrix_does(glmfeed, table, flags):
    random = np.random.default_rng(2)
    table["person"] = np.r_[np.arange(520), random.integers(0, 520, len(table) - 520)]
    table["y"] += random.normal(0, 0.6, 520)[table.person]
    table.to_csv("t.csv", index=False)
    formula = "y ~ g + re(person) + re(site) + s(x)"
    model = glmfeed.fit("t.csv", "--formula", formula, "--tol", 1e-12, *flags.split())
    fitted = glmfeed.predict("t.csv")
    # A bound that is never met keeps the fit from going by level.
    whole = glmfeed.fit("t.csv", "--formula", formula, "--tol", 1e-12, "--bounds", "g=-99..")
    assert_allclose(fitted, glmfeed.predict("t.csv"), atol=1e-4)
    for ours, theirs in zip(model["terms"][0], whole["terms"][0], strict=True):
        assert ours["edf"] == pytest.approx(theirs["edf"], rel=1e-3)


@pytest.mark.large
def test_a_random_effect_takes_100000_levels(glmfeed):
    random, levels, each = np.random.default_rng(3), 100_000, 3
    y = random.normal(0, 0.7, (levels, 1)) + random.normal(size=(levels, each))
    pd.DataFrame({"id": np.repeat(np.arange(levels), each), "y": y.ravel()}).to_parquet("t.parquet")
    model = glmfeed.fit("t.parquet", "--formula", "y ~ re(id)", "--tol", 1e-12)
    # With equal groups, REML is the analysis of variance.
    kept = 1 - y.var(1, ddof=1).mean() / (each * y.mean(1).var(ddof=1))
    assert_allclose(model["coef"][0], kept * (y.mean(1) - y.mean()), atol=1e-4)
    assert model["terms"][0][0]["edf"] == pytest.approx(kept * (levels - 1), rel=1e-4)


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_an_unseen_level_of_a_random_effect_gets_zero(glmfeed, table, name):
    model = glmfeed.fit("t.csv", "--formula", "y ~ re(site)")
    new = pd.DataFrame({"site": [3, 999]})
    new.to_csv("new.csv", index=False)
    new.to_parquet("new.parquet")
    assert len(model["features"]) == 25
    assert_allclose(glmfeed.predict(name), np.add([model["coef"][0][3], 0], model["intercept"]))


@pytest.mark.parametrize("tail", ["", ":z"])
def test_crossed_random_effects_have_only_the_pairs_that_occur(glmfeed, table, tail):
    table["room"] = 1000 * table.site + (table.hour // 8).astype(int)
    table["pair"] = table.site.astype(str) + "_" + table.room.astype(str)
    table.to_csv("t.csv", index=False)
    named = glmfeed.fit("t.csv", "--formula", f"y ~ re(pair){tail}", "--tol", 1e-12)
    expected = glmfeed.predict("t.csv")
    model = glmfeed.fit("t.csv", "--formula", f"y ~ re(site):re(room){tail}", "--tol", 1e-12)
    assert len(model["features"]) == len(named["features"]) == 75
    assert f"re(site)=3:re(room)=3001{tail}" in model["features"]
    assert_allclose(glmfeed.predict("t.csv"), expected, atol=1e-6)
    new = pd.DataFrame({"site": [3, 99, 3], "room": [4001, 3001, 7], "z": 1})
    new.to_csv("new.csv", index=False)
    assert_allclose(glmfeed.predict("new.csv"), model["intercept"][0])


def test_crossed_random_effects_may_have_more_pairs_than_memory_holds(glmfeed):
    random = np.random.default_rng(0)
    pupil = random.integers(0, 30_000, 90_000)
    y = random.normal(size=30_000)[pupil] + random.normal(size=90_000)
    pd.DataFrame({"y": y, "school": pupil % 9001, "pupil": pupil}).to_csv("t.csv", index=False)
    model = glmfeed.fit("t.csv", "--formula", "y ~ re(school):re(pupil)")
    assert len(model["features"]) == len(set(pupil))
    assert model["terms"][0][0]["penalties"][0] * 90_000 == pytest.approx(1, rel=0.05)


def test_an_imputed_column_may_be_a_number_and_a_random_effect(glmfeed, table):
    table["site"] = table.site.where(table.index % 30 > 0)
    table.to_csv("t.csv", index=False)
    model = glmfeed.fit("t.csv", "--formula", "y ~ re(site) + site", "--missing", "impute")
    coef = coefficients_by_name(model)
    pd.DataFrame({"site": [30, 3, None], "other": 1}).to_csv("new.csv", index=False)
    line = model["intercept"][0] + coef["site"] * np.array([30, 3, table.site.mean()])
    effects = [0, coef["re(site)=3.0"], coef["re(site)=(missing)"] + coef["site=(missing)"]]
    assert_allclose(glmfeed.predict("new.csv"), line + effects)


@pytest.mark.parametrize("seed", range(6))
def test_a_tweedie_target_with_few_claims_is_not_overfitted(glmfeed, seed):
    random, rows = np.random.default_rng(seed), 200
    frame = pd.DataFrame({"a": random.random(rows), "b": random.random(rows)})
    frame["k"] = random.integers(0, 40, rows)
    rate = 0.13 * np.exp(frame.a - 0.5)
    frame["y"] = random.gamma(random.poisson(rate), 100)
    frame.to_csv("t.csv", index=False)
    model = glmfeed.fit("t.csv", "--formula", "y ~ s(a) + s(b) + re(k)", "--family", "tweedie")
    assert sum(term["edf"] for term in model["terms"][0]) < (frame.y > 0).sum()
    assert np.std(np.log(glmfeed.predict("t.csv") / rate)) < 1.5


@pytest.mark.parametrize("term", ["s(t)", "bs(t, df=5)", "te(t, z)"])
@pytest.mark.parametrize("how", [[], ["--compute", "producer", "--producers", 2]])
def test_a_forward_fold_has_the_knots_of_its_own_past(glmfeed, table, term, how):
    table["t"] = np.arange(900) / 100
    table["y"] += np.sin(3 * table.t)
    table.to_csv("t.csv", index=False)
    flags = ["--formula", f"y ~ g + {term}", "--tol", 1e-12]
    folds = ["--grid", "alpha=0,1e9", "--fold-by", "forward", "--folds", 2, *how]
    scores = glmfeed.tune("t.csv", *flags, *folds)["trials"][0]["fold_scores"]
    for score, end in zip(scores, [300, 600], strict=True):
        table[:end].to_csv("past.csv", index=False)
        glmfeed.fit("past.csv", *flags)
        errors = (glmfeed.predict("t.csv") - table.y)[end : end + 300]
        assert score == pytest.approx(np.mean(errors**2), rel=2e-3)


def test_alpha_leaves_smooths_alone(glmfeed, table):
    flags = ["--alpha", 100, "--l1-ratio", 1, "--tol", 1e-12]
    model = glmfeed.fit("t.csv", "--formula", "y ~ g + w + s(x)", *flags)
    peer = reml.Fit(table.y, [reml.smooth(table.x.values)])
    assert model["coef"][0][:2] == [0, 0]
    assert_allclose(glmfeed.predict("t.csv"), peer.eta, atol=2e-4)


def test_each_fold_of_a_search_chooses_its_own_penalties(glmfeed, table):
    formula = "y ~ g + s(hour, period=24)"
    flags = ["--grid", "alpha=0,1e9", "--fold-by", "block", "--folds", 3, "--tol", 1e-12]
    scores = glmfeed.tune("t.csv", "--formula", formula, *flags)["trials"][0]["fold_scores"]
    table[300:].to_csv("rest.csv", index=False)
    glmfeed.fit("rest.csv", "--formula", formula, "--tol", 1e-12)
    assert scores[0] == pytest.approx(
        np.mean((glmfeed.predict("t.csv") - table.y)[:300] ** 2), rel=1e-5
    )


def test_errors_are_bayesian_and_count_the_edf(glmfeed, table):
    model = glmfeed.fit("t.csv", "--formula", f"y ~ {MIXED}", "--std-errors", "--tol", 1e-12)
    peer = reml.Fit(table.y, terms_of(table, MIXED))
    dispersion = np.sum((table.y - peer.eta) ** 2) / (len(table) - 1 - sum(peer.edf))
    assert model["dispersion"][0] == pytest.approx(dispersion, rel=1e-4)
    errors = np.sqrt(dispersion * np.diag(peer.inverse)[1:27])
    assert_allclose(model["std_errors"][0][:26], errors, rtol=1e-3)


@pytest.mark.parametrize(
    "flags",
    [
        "I(n>1) binomial",
        "I(n>1) binomial --link probit",
        "n negative-binomial",
        "n tweedie",
        "cost inverse-gaussian",
        "cost gaussian --link log",
    ],
)
def test_every_family_finds_the_curve(glmfeed, table, flags):
    target, *flags = flags.split()
    model = glmfeed.fit("t.csv", "--formula", f"{target} ~ s(x) + s(z)", "--family", *flags)
    assert all(3 < term["edf"] < 8.5 for term in model["terms"][0])
    assert np.corrcoef(glmfeed.predict("t.csv"), np.exp(table.eta))[0, 1] > 0.6


@pytest.mark.parametrize(("waves", "k", "warns"), [(1, 10, False), (3, 6, True), (20, 5, True)])
def test_too_few_knots_are_warned_of(glmfeed, waves, k, warns):
    x, noise = np.random.default_rng(4).random((2, 3000))
    pd.DataFrame({"x": x, "y": np.cos(2 * np.pi * waves * x) + 4 * noise}).to_csv("t.csv")
    log = glmfeed.fit("t.csv", "--formula", f"y ~ s(x, k={k})")["log"]
    assert (f"s(x, k={k}) may have too few knots" in log) == warns


def test_a_smooth_has_no_more_knots_than_values(glmfeed, table):
    table["x"] = table.site % 4
    table["y"] += table.x % 2 * 5
    table.to_csv("t.csv", index=False)
    model = glmfeed.fit("t.csv", "--formula", "y ~ s(x)")
    assert len(model["features"]) == 3 and "too few" not in model["log"]
    assert_allclose(glmfeed.predict("t.csv"), table.groupby("x").y.transform("mean"), atol=0.01)


def test_a_fit_resumes_to_the_same_bits(glmfeed, table):
    flags = ["t.csv", "--formula", f"n ~ {MIXED}", "--family", "poisson"]
    whole = glmfeed.fit(*flags)
    glmfeed.fit(*flags, "--checkpoint", "c", "--max-passes", 2, code=3)
    resumed = glmfeed.fit(*flags, "--checkpoint", "c")
    assert (resumed["coef"], resumed["terms"]) == (whole["coef"], whole["terms"])


def test_the_summary_and_the_page_show_terms(glmfeed, table):
    formula = "y ~ g + s(hour, by=g) + te(x, z)"
    printed = glmfeed.run("fit", "t.csv", "--formula", formula, "-o", "model.json").stdout
    assert f"{glmfeed.model()['terms'][0][2]['edf']:.2f}" in printed and "[0]" not in printed
    glmfeed.run("report", "model.json", "-o", "page.html")
    page = (glmfeed.folder / "page.html").read_text()
    assert all(part in page for part in ("s(hour, by=g)", "te(x, z)", ">a<", "Orange raises"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["g ~ s(x)", "--family", "multinomial"], "a family with one predictor"),
        (["y ~ s(x)", "--solver", "sgd"], "use --solver auto"),
        (["y ~ s(x)", "--penalty-factor", "s(x)=2"], "has a penalty of its own"),
        (["y ~ s(I(site > 3))"], "needs 3 distinct values"),
        (["y ~ x + s(x, monotone='increasing')"], "from being monotone"),
        (["y ~ s(x, bs='cr')"], "there is no bs="),
        (["y ~ s(x, m=2)"], 'no argument "m"; it takes by, monotone, penalty, period, k'),
        (["y ~ x + (1 | site)"], "written re(g)"),
        (["y ~ s(g)"], "this needs numbers"),
        (["y ~ s(x, k=200, by=C(site))"], "the limit is 3000 coefficients"),
    ],
)
def test_what_a_smooth_cannot_do_is_refused(glmfeed, table, flags, message):
    assert message in glmfeed.refusal("t.csv", "--formula", *flags)


@pytest.mark.parametrize("flags", [["--robust"], ["--std-errors", "--alpha", 1e-9]])
def test_every_error_counts_the_variance_of_a_random_effect(glmfeed, table, flags):
    fit = ["t.csv", "--formula", "y ~ I(site > 12) + re(site) + s(x)"]
    expected = glmfeed.fit(*fit, "--std-errors")["std_errors"][0][0]
    assert glmfeed.fit(*fit, *flags)["std_errors"][0][0] == pytest.approx(expected, rel=0.01)


@pytest.mark.large
@pytest.mark.parametrize("origin", [0, 10])
def test_knots_of_many_values_lie_at_their_quantiles(glmfeed, origin):
    x = np.random.default_rng(0).normal(origin, 1, 700_000)
    x[::5] = origin + 1
    pd.DataFrame({"x": x, "y": np.sin(x)}).to_parquet("t.parquet")
    knots = glmfeed.fit("t.parquet", "--formula", "y ~ s(x)")["curves"][0]["knots"]
    assert_allclose(knots, np.quantile(np.unique(x), np.linspace(0, 1, 10)), atol=0.015)


@pytest.mark.parametrize("path", ["t.csv", "t.parquet", "parts"])
def test_a_trend_goes_on_where_its_random_effect_is_unseen(glmfeed, table, path):
    table.to_parquet("t.parquet")
    table.to_parquet("parts", partition_cols=["site"])
    model = glmfeed.fit(path, "--formula", "y ~ re(site) + site")
    coef = coefficients_by_name(model)
    pd.DataFrame({"site": [30, 3, 3.5]}).to_csv("new.csv", index=False)
    line = model["intercept"][0] + coef["site"] * np.array([30, 3, 3.5])
    assert_allclose(glmfeed.predict("new.csv"), line + np.array([0, coef["re(site)=3"], 0]))
    table.assign(copy=table.site).to_csv("t.csv", index=False)
    apart = glmfeed.fit("t.csv", "--formula", "y ~ re(site) + copy")
    assert_allclose(model["coef"], apart["coef"], atol=1e-5)


@pytest.mark.parametrize(("term", "warns"), [("hour", False), ("z", True)])
def test_values_that_hardly_enter_their_period_are_warned_of(glmfeed, table, term, warns):
    log = glmfeed.fit("t.csv", "--formula", f"y ~ s({term}, period=2*24)")["log"]
    assert ("in the unit of the period" in log) == warns


def test_separation_by_a_smooth_is_not_blamed_on_alpha(glmfeed, table):
    flags = ["--formula", "I(z > 0) ~ x + s(z)", "--family", "binomial", "--alpha", 1]
    log = glmfeed.fit("t.csv", *flags, code=3)["log"]
    assert "use bs" in log and "set --alpha" not in log and '"x"' not in log


def test_a_damaged_smooth_is_refused(glmfeed, table):
    model = glmfeed.fit("t.csv", "--formula", "y ~ s(x)")
    model["curves"][0]["functions"].pop()
    (glmfeed.folder / "model.json").write_text(json.dumps(model))
    assert "is damaged" in glmfeed.run("predict", "model.json", "t.csv", code=2).stderr
