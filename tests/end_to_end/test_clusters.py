"""Clustered and robust errors are the sandwich, with fixest's small-sample factors."""

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
from models import std_errors_of
from numpy.testing import assert_allclose
from panel import (
    RUNS,
    clustered,
    design_of,
    errors_of,
    export,
    fit_table,
    influences_of,
    make_panel,
    solve,
)
from scipy import stats


def test_one_way_errors_are_those_of_statsmodels(glmfeed):
    frame = make_panel()
    model = fit_table(glmfeed, frame, "y ~ x + kind", "--cluster", "shop")
    result = sm.OLS(frame.y, design_of(frame, ["x", "kind"])).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(frame.shop)[0]}, use_t=True
    )
    table = export(glmfeed, "coefficients")
    assert model["clusters"] == [{"name": "shop", "count": 9}]
    assert_allclose(table.std_error, result.bse, rtol=1e-7)
    assert_allclose(table.p_value, result.pvalues, rtol=1e-6)
    assert_allclose(table[["lower", "upper"]], result.conf_int(), rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "probit", "gamma"])
@pytest.mark.parametrize("ways", ["firm", "firm,shop", "region:year"])
def test_clusters_allow_for_weights_and_offsets(glmfeed, family, ways):
    frame = make_panel(family)
    flags = ["--weight", "w", "--cluster", ways]
    model = fit_table(glmfeed, frame, "y ~ x + offset(shift)", *flags, family=family)
    result = solve(frame, ["x"], family, frame.w, frame["shift"])
    expected = clustered(influences_of(result), frame, ways.split(","), 2)
    assert_allclose(std_errors_of(model), errors_of(expected), rtol=1e-5)


@pytest.mark.parametrize(
    ("absorbed", "ways", "counted"),
    [
        ("firm", "firm", 1),
        ("firm + year", "firm", 5),
        ("firm + year", "region", 5),
        ("firm + year", "shop", 20),
        ("region + year", "firm", 12),
        ("firm + shop", "firm,shop", 1),
        ("firm + year", "region,shop", 5),
        ("region:kind", "region", 1),
    ],
)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_effects_nested_in_clusters_cost_no_degrees_of_freedom(
    glmfeed, family, absorbed, ways, counted
):
    frame = make_panel(family)
    model = fit_table(glmfeed, frame, f"y ~ x | {absorbed}", "--cluster", ways, family=family)
    influences = influences_of(solve(frame, ["x", *absorbed.split(" + ")], family))[:, 1:2]
    expected = clustered(influences, frame, ways.split(","), 1 + counted)
    assert_allclose(model["std_errors"][0], errors_of(expected), rtol=1e-5)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("absorbs", [False, True])
def test_rows_without_a_cluster_are_dropped_in_every_kind_of_run(glmfeed, run, absorbs):
    frame = make_panel("poisson")
    frame.loc[::37, "shop"] = None
    formula, terms = ("y ~ x | firm", ["x", "firm"]) if absorbs else ("y ~ x", ["x"])
    model = fit_table(glmfeed, frame, formula, "--cluster", "firm,shop", family="poisson", run=run)
    rest = frame.dropna()
    expected = clustered(influences_of(solve(rest, terms, "poisson")), rest, ["firm", "shop"], 2)
    assert model["rows_dropped"] == 11
    assert model["std_errors"][0][0] == pytest.approx(np.sqrt(expected[1, 1]), rel=1e-5)


def test_clusters_of_singletons_alone_are_not_counted(glmfeed):
    frame = make_panel()
    whole = pd.concat([frame[:3].assign(firm=[70, 71, 72]), frame])
    model = fit_table(glmfeed, whole, "y ~ x | firm", "--cluster", "firm")
    expected = clustered(influences_of(solve(frame, ["x", "firm"])), frame, ["firm"], 2)
    assert model["clusters"] == [{"name": "firm", "count": 16}]
    assert model["std_errors"][0][0] == pytest.approx(errors_of(expected)[1])


@pytest.mark.parametrize("run", [None, "parquet"])
@pytest.mark.parametrize("absorbs", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ["007", "7", "07", "1e3", "1000", "a", "A", "x" * 40, "x" * 41],
        ["3.1", "3.10", "3.100", ".5", "0.5", "+49", "49", "9" * 15 + ".01", "9" * 15 + ".02"],
    ],
    ids=["words", "codes"],
)
def test_keys_that_only_look_like_one_number_stay_apart(glmfeed, names, absorbs, run):
    frame = make_panel().assign(shop=lambda own: [names[int(shop[-1])] for shop in own.shop])
    model = fit_table(glmfeed, frame, "y ~ x" + " | shop" * absorbs, "--cluster", "shop", run=run)
    result = solve(frame, ["x", "shop"][: 1 + absorbs])
    expected = errors_of(clustered(influences_of(result), frame, ["shop"], 2))
    assert_allclose(model["std_errors"][0], expected[1], rtol=1e-6)
    if not absorbs:
        assert_allclose(std_errors_of(model), expected, rtol=1e-6)


def test_a_cluster_is_no_feature_unless_it_is_named(glmfeed):
    frame = make_panel()
    frame[["y", "x", "shop"]].to_csv("t.csv", index=False)
    model = glmfeed.fit("t.csv", "--target", "y", "--cluster", "shop")
    expected = clustered(influences_of(solve(frame, ["x"])), frame, ["shop"], 2)
    assert model["features"] == ["x"]
    assert_allclose(std_errors_of(model), errors_of(expected), rtol=1e-6)
    frame[["x"]].to_csv("new.csv", index=False)
    glmfeed.run("predict", "model.json", "new.csv", "-o", "means.npy")
    assert_allclose(np.load("means.npy"), solve(frame, ["x"]).mu, atol=1e-8)


def test_arrays_take_their_clusters_from_arrays(glmfeed):
    frame = make_panel()
    np.save("firm.npy", frame.firm)
    np.save("year.npy", frame.year)
    model = glmfeed.fit(*oracle.save(frame[["x"]], frame.y), "--cluster", "firm.npy,year.npy")
    expected = clustered(influences_of(solve(frame, ["x"])), frame, ["firm", "year"], 2)
    assert_allclose(std_errors_of(model), errors_of(expected), rtol=1e-6)


def test_negative_eigenvalues_of_two_ways_become_zero(glmfeed):
    frame = make_panel()
    model = fit_table(glmfeed, frame, "y ~ x + z + shop | firm", "--cluster", "year,kind")
    influences = influences_of(solve(frame, ["x", "z", "shop", "firm"]))[:, 1:11]
    values, vectors = np.linalg.eigh(clustered(influences, frame, ["year", "kind"], 26))
    assert values.min() < 0
    expected = vectors * np.maximum(values, 0) @ vectors.T
    assert_allclose(model["std_errors"][0], errors_of(expected), rtol=1e-5)


def test_a_multinomial_model_is_clustered_over_all_classes(glmfeed):
    frame = make_panel()
    flags = ["--family", "multinomial", "--cluster", "firm"]
    model = fit_table(glmfeed, frame, "kind ~ y", *flags)
    result = sm.MNLogit(frame.kind, design_of(frame, ["y"])).fit(disp=0)
    params = result.params.to_numpy().ravel("F")
    influences = result.model.score_obs(params) @ np.linalg.inv(-result.model.hessian(params))
    expected = clustered(influences, frame, ["firm"], 4)
    slopes = params[1::2]
    wald = slopes @ np.linalg.solve(expected[1::2, 1::2], slopes)
    assert model["terms"][0][0]["p_value"] == pytest.approx(stats.chi2.sf(wald, 2), rel=1e-4)
    assert_allclose(
        [*std_errors_of(model, 1), *std_errors_of(model, 2)], errors_of(expected), rtol=1e-5
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("run", [None, "producer"])
def test_robust_errors_beside_effects_are_hc1_as_in_fixest(glmfeed, family, run):
    frame = make_panel(family)
    flags = ["--robust", "--weight", "w"]
    model = fit_table(glmfeed, frame, "y ~ x + z | firm + year", *flags, family=family, run=run)
    result = solve(frame, ["x", "z", "firm", "year"], family, frame.w)
    influences = influences_of(result)[:, 1:3]
    expected = influences.T @ influences * 400 / result.df_resid
    assert_allclose(model["std_errors"][0], errors_of(expected), rtol=1e-5)


def test_a_term_with_more_features_than_clusters_has_no_test(glmfeed):
    model = fit_table(glmfeed, make_panel(), "y ~ x + shop", "--cluster", "year")
    assert [term.get("p_value") is None for term in model["terms"][0]] == [False, True]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--cluster", "firm,year,shop"], "one way or two"),
        (["--cluster", "absent"], "absent"),
        (["--cluster", "same"], "at least two clusters"),
        (["--cluster", "same", "--bootstrap", 8], "at least two clusters"),
        (["--cluster", "firm", "--alpha", 0.1, "--l1-ratio", 1], "--bootstrap"),
        (["--cluster", "firm", "--solver", "sgd"], "exact optimum"),
    ],
    ids=str,
)
def test_clusters_that_give_no_errors_are_refused(glmfeed, flags, words):
    make_panel().assign(same="one").to_csv("t.csv", index=False)
    assert words in glmfeed.refusal("t.csv", "--formula", "y ~ x", *flags)
