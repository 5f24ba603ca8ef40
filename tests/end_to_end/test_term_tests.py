"""Tests of coefficients, terms and couplings, and the figures that they rest on."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from panel import (
    FAMILIES,
    RUNS,
    clustered,
    design_of,
    export,
    fit_table,
    influences_of,
    make_panel,
    solve,
)
from recording import Recording, make_basis
from scipy import stats

PLACES = {"x": [1], "kind": [2, 3], "shop": list(range(4, 12))}


def wald(params, covariance, places):
    return params[places] @ np.linalg.solve(covariance[np.ix_(places, places)], params[places])


@pytest.mark.parametrize(
    ("family", "flags", "is_estimated"),
    [
        ("gaussian", ["--std-errors"], True),
        ("gamma", ["--std-errors"], True),
        ("poisson", ["--std-errors"], False),
        ("binomial", ["--std-errors"], False),
        ("poisson", ["--dispersion", "estimate"], True),
        ("binomial", ["--dispersion", "estimate"], True),
        ("negative-binomial", ["--dispersion", "estimate"], True),
    ],
    ids=str,
)
def test_an_estimated_dispersion_brings_t_and_f(glmfeed, family, flags, is_estimated):
    frame = make_panel(family, 150)
    model = fit_table(glmfeed, frame, "y ~ x + kind + shop", *flags, family=family)
    result = solve(frame, PLACES, family)
    dispersion = result.pearson_chi2 / 138 if is_estimated else 1
    covariance = result.normalized_cov_params * dispersion
    errors, law = np.sqrt(np.diag(covariance)), stats.t(138) if is_estimated else stats.norm()
    assert model["dispersion"][0] == pytest.approx(dispersion, rel=1e-5)

    table = export(glmfeed, "coefficients")
    assert_allclose(table.statistic, result.params / errors, atol=1e-4)
    assert_allclose(table.p_value, 2 * law.sf(abs(result.params / errors)), rtol=1e-3)
    assert_allclose(table.upper, result.params + law.isf(0.025) * errors, atol=1e-5)
    assert_allclose(table.lower, result.params - law.isf(0.025) * errors, atol=1e-5)
    if family == "gaussian":
        assert "ratio" not in table
    else:
        assert_allclose(table.ratio, np.exp(result.params), rtol=1e-5)
    assert_allclose(export(glmfeed, "covariance").covariance, covariance.ravel(), atol=1e-6)

    terms = export(glmfeed, "terms").set_index("term")
    for name, places in PLACES.items():
        value, size = wald(result.params, covariance, places), len(places)
        tail = stats.f.sf(value / size, size, 138) if is_estimated else stats.chi2.sf(value, size)
        expected = [value / size if is_estimated else value, size, tail]
        found = terms.loc[name, ["statistic", "test_dof", "p_value"]].tolist()
        assert found == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.parametrize("rows", [6, 60, 60_000])
def test_tails_keep_their_digits_at_any_degrees_of_freedom(glmfeed, rows):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 4))
    np.save("x.npy", x)
    np.save("y.npy", x @ [0.01, 2, 8, 30] / np.sqrt(rows) + random.normal(size=rows))
    glmfeed.fit("x.npy", "--labels", "y.npy", "--std-errors")
    result = sm.OLS(np.load("y.npy"), sm.add_constant(x)).fit()
    table = export(glmfeed, "coefficients")
    assert_allclose(table.p_value, result.pvalues, rtol=1e-6)
    assert_allclose(table[["lower", "upper"]], result.conf_int(), rtol=1e-7)


@pytest.mark.parametrize("run", RUNS)
def test_a_clustered_term_has_an_f_test_over_the_clusters(glmfeed, run):
    frame = make_panel()
    model = fit_table(glmfeed, frame, "y ~ x + kind | year", "--cluster", "firm", run=run)
    result = solve(frame, ["x", "kind", "year"])
    covariance = clustered(influences_of(result), frame, ["firm"], 8)
    expected = stats.f.sf(wald(result.params, covariance, [2, 3]) / 2, 2, 15)
    assert model["terms"][0][1]["p_value"] == pytest.approx(expected, rel=1e-5)
    assert_allclose(export(glmfeed, "covariance").covariance, covariance[1:4, 1:4].ravel(), 1e-5)


@pytest.mark.parametrize("flags", [["--std-errors"], ["--cluster", "group"]], ids=str)
def test_a_large_category_leaves_errors_beyond_8192_coefficients(glmfeed, flags):
    random, level = np.random.default_rng(0), np.repeat(np.arange(8300), 2)
    x = random.normal(size=16_600) + level % 3
    y = x + level % 5 + random.normal(size=16_600)
    frame = pd.DataFrame({"x": x, "y": y, "level": level, "group": level % 50})
    model = fit_table(glmfeed, frame, "y ~ x + C(level)", *flags)
    within = frame[["x", "y"]] - frame.groupby("level")[["x", "y"]].transform("mean")
    result, squares = sm.OLS(within.y, within.x).fit(), within.x @ within.x
    if "--cluster" in flags:
        influences = (within.x * result.resid / squares).to_numpy()[:, None]
        expected = clustered(influences, frame, ["group"], 8301)[0]
    else:
        means = frame.groupby("level").x.mean().to_numpy()
        expected = result.ssr / 8299 * np.r_[1 / squares, 1 + (means[1:] - means[0]) ** 2 / squares]
    assert_allclose(model["std_errors"][0][: len(expected)], np.sqrt(expected), rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("has_offsets", [False, True])
def test_the_null_deviance_has_the_same_weights_and_offsets(glmfeed, family, has_offsets):
    frame = make_panel(family, 150)
    formula = "y ~ x + kind" + " + offset(z)" * has_offsets
    model = fit_table(glmfeed, frame, formula, "--weight", "w", family=family)
    null = solve(frame, [], family, frame.w, frame.z if has_offsets else None)
    assert model["null_deviance"] == [pytest.approx(null.deviance, rel=1e-7)]


def test_a_multinomial_null_deviance_is_that_of_the_shares(glmfeed):
    frame = make_panel()
    model = fit_table(glmfeed, frame, "kind ~ x", "--family", "multinomial", "--weight", "w")
    totals = frame.groupby("kind").w.sum()
    assert model["null_deviance"] == [pytest.approx(2 * totals.sum() * stats.entropy(totals))]


@pytest.mark.parametrize(
    ("drawn", "flags", "warns"),
    [
        ("negative-binomial", ["--std-errors"], True),
        ("poisson", ["--std-errors"], False),
        ("negative-binomial", ["--dispersion", "estimate"], False),
        ("negative-binomial", ["--robust"], False),
        ("negative-binomial", ["--cluster", "firm"], False),
    ],
    ids=str,
)
def test_overdispersion_is_named_beside_classical_errors(glmfeed, drawn, flags, warns):
    frame = make_panel(drawn)
    log = fit_table(glmfeed, frame, "y ~ x | firm", *flags, family="poisson")["log"]
    result = solve(frame, ["x", "firm"], "poisson")
    assert ("overdispersed" in log) == warns
    assert (f"vary {result.pearson_chi2 / result.df_resid:.3g} times" in log) == warns


@pytest.mark.parametrize("run", [None, "producer", "reference"])
def test_couplings_are_tested_whole_and_filters_have_bands(glmfeed, run):
    recording, basis = Recording.simulate(seconds=12), make_basis("raised-cosine-log:3", 5)
    design = ["--spikes", "--bin", "4ms", "--history", "20ms", "--basis", "raised-cosine-log:3"]
    model = glmfeed.fit(
        recording.save(), *design, "--std-errors", "--tol", 1e-13, *RUNS.get(run, [])
    )
    x, y, _ = recording.design(0.004, basis)
    p_values, filters, errors = np.empty((3, 3)), [], []
    for k in range(3):
        result = sm.GLM(y[:, k], sm.add_constant(x), sm.families.Poisson()).fit(tol=1e-12)
        assert model["null_deviance"][k] == pytest.approx(result.null_deviance)
        covariance = result.cov_params()
        for source, places in enumerate(np.arange(1, 10).reshape(3, 3)):
            p_values[k, source] = stats.chi2.sf(wald(result.params, covariance, places), 3)
            filters.extend(basis @ result.params[places])
            errors.extend(np.sqrt(np.diag(basis @ covariance[np.ix_(places, places)] @ basis.T)))

    couplings = export(glmfeed, "couplings")
    between = (couplings.source != couplings.target).to_numpy()
    q_values = stats.false_discovery_control(p_values.ravel()[between])
    assert_allclose(couplings.p_value, p_values.ravel(), rtol=1e-3)
    assert_allclose(couplings.q_value[between], q_values, rtol=1e-3)
    assert couplings.q_value[~between].isna().all()
    found = couplings[couplings.q_value < 0.01]
    assert found[["source", "target"]].to_numpy().tolist() == [[3, 11], [11, 20]]

    table = export(glmfeed, "filters")
    assert_allclose(table.weight, filters, atol=1e-5)
    assert_allclose(table.upper, filters + stats.norm.isf(0.025) * np.array(errors), atol=1e-4)
    assert_allclose(table.lower, filters - stats.norm.isf(0.025) * np.array(errors), atol=1e-4)


def test_a_curve_has_the_band_of_its_coefficients(glmfeed):
    frame = make_panel()
    fit_table(glmfeed, frame, "y ~ poly(x, 2)", "--std-errors")
    curve = export(glmfeed, "curves")
    result = sm.OLS(frame.y, design_of(frame.assign(xx=frame.x**2), ["x", "xx"])).fit()
    centred = np.c_[curve.x - frame.x.mean(), curve.x**2 - (frame.x**2).mean()]
    contrasts = result.t_test(np.c_[np.zeros(len(curve)), centred])
    assert_allclose(curve.effect, contrasts.effect, atol=1e-7)
    assert_allclose(curve[["lower", "upper"]], contrasts.conf_int(), atol=1e-6)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("covariance", "--std-errors"),
        ("effects", "--formula"),
        ("couplings", "--spikes"),
        ("curves", "s, te, bs or poly"),
        ("others", "coefficients"),
    ],
)
def test_a_table_that_the_model_lacks_is_refused(glmfeed, table, words):
    fit_table(glmfeed, make_panel(), "y ~ x")
    done = glmfeed.run("export", "model.json", "--table", table, "-o", "table.csv", code=2)
    assert words in done.stderr and not (glmfeed.folder / "table.csv").exists()


@pytest.mark.parametrize("errors", [["--cluster", "firm"], ["--bootstrap", 40]], ids=str)
def test_a_large_term_of_noise_passes_for_noise_with_few_draws(glmfeed, errors):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1200, 30))).add_prefix("y")
    frame["g"], frame["firm"] = random.integers(0, 25, 1200), np.arange(1200) % 40
    frame.to_csv("t.csv", index=False)
    data = ["--target", ",".join(frame.columns[:30]), "--features", "g", "--categorical", "g"]
    p_values = np.array(
        [own[0]["p_value"] for own in glmfeed.fit("t.csv", *data, *errors)["terms"]]
    )
    assert (p_values < 0.05).sum() <= 5 and (p_values < 0.5).sum() >= 8


@pytest.mark.parametrize("term", ["re(state)", "s(size)"])
@pytest.mark.parametrize("errors", ["--std-errors", "--robust"])
def test_a_term_takes_no_credit_for_the_random_effects_of_another(glmfeed, term, errors):
    random, firm = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    targets = random.normal(size=(200, 30))[firm] + random.normal(size=(1000, 30))
    frame = pd.DataFrame(targets).add_prefix("y")
    job = [f"~ {term} + re(firm)", "--target", ",".join(frame.columns), errors]
    frame = frame.assign(firm=firm, state=firm // 10, size=random.uniform(size=200)[firm])
    fit_table(glmfeed, frame, *job)
    p_values = export(glmfeed, "terms").set_index("term").p_value
    idle, real = p_values[term], p_values["re(firm)"]
    assert (idle < 0.05).sum() <= 5 and (idle < 0.5).sum() >= 8
    assert real.max() < 1e-10


def test_robust_errors_allow_for_the_freedom_of_small_random_levels(glmfeed):
    random, firm = np.random.default_rng(0), np.repeat(np.arange(500), 3)
    y = 2 * random.normal(size=500)[firm] + random.normal(size=1500)
    frame = pd.DataFrame({"y": y, "x": random.normal(size=1500), "firm": firm})
    robust, classical = (
        fit_table(glmfeed, frame, "y ~ x + re(firm)", errors)["std_errors"][0][0]
        for errors in ("--robust", "--std-errors")
    )
    assert robust == pytest.approx(classical, rel=0.05)  # HC0 is a sixth too small here.


def test_a_few_chance_coincidences_make_no_coupling(glmfeed):
    times = np.random.default_rng(0).uniform(0, 600, 3600)
    pd.DataFrame({"time": times, "unit": np.arange(3600) % 30}).to_csv("s.csv", index=False)
    spikes = ["--spikes", "--bin", "1ms", "--history", "50ms", "--alpha", 1e-8, "--std-errors"]
    assert (np.array(glmfeed.fit("s.csv", *spikes)["coupling_q_values"], float) > 0.05).sum() == 870
