"""Absorbed effects give the fit that a dummy for each level gives."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from folds import blocks, scores_of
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
    predict,
    solve,
)
from scipy import sparse
from scipy.optimize import linprog
from sklearn.linear_model import Lasso
from sklearn.metrics import mean_poisson_deviance


def assert_same_fit(model, result, features):
    assert_allclose(model["coef"][0], result.params[1 : 1 + features], rtol=1e-5, atol=1e-7)
    assert model["deviance"][0] == pytest.approx(result.deviance, rel=1e-8)
    assert model["rows"] == result.nobs


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_matches_dummies_under_weights_and_offsets(glmfeed, family):
    frame = make_panel(family)
    formula = "y ~ x + kind + offset(shift) | firm + year"
    model = fit_table(glmfeed, frame, formula, "--weight", "w", "--std-errors", family=family)
    result = solve(frame, ["x", "kind", "firm", "year"], family, frame.w, frame["shift"])
    assert model["features"] == ["x", "kind=b", "kind=c"]
    assert_same_fit(model, result, 3)
    assert_allclose(model["std_errors"][0], result.bse[1:4], rtol=1e-5)
    assert model["residual_dof"] == [result.df_resid]
    assert_allclose(predict(glmfeed, frame).y, result.mu, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "absorbed", ["firm", "firm + year + shop", "region:year", "firm + region:year", "firm + region"]
)
@pytest.mark.parametrize("family", ["poisson", "gaussian", "gamma"])
def test_effects_may_be_several_crossed_or_nested(glmfeed, absorbed, family):
    frame = make_panel(family, 600)
    model = fit_table(glmfeed, frame, f"y ~ x + z | {absorbed}", "--std-errors", family=family)
    result = solve(frame, ["x", "z", *absorbed.split(" + ")], family)
    assert model["residual_dof"] == [result.df_resid]
    assert_same_fit(model, result, 2)
    assert_allclose(model["std_errors"][0], result.bse[1:3], rtol=1e-5)
    assert_allclose(predict(glmfeed, frame).y, result.mu, rtol=1e-5)


def test_theta_is_estimated_beside_effects(glmfeed):
    frame = make_panel("negative-binomial")
    model = fit_table(glmfeed, frame, "y ~ x | firm", "--family", "negative-binomial")
    counts = sm.NegativeBinomial(frame.y.to_numpy(), design_of(frame, ["x", "firm"]))
    best = counts.fit(counts.fit(disp=0, maxiter=300).params, method="newton", disp=0).params
    assert [model["coef"][0][0], model["theta"]] == pytest.approx([best[1], 1 / best[-1]], rel=1e-4)


def test_several_targets_each_get_their_effects(glmfeed):
    frame = make_panel().assign(v=make_panel(seed=1).y)
    frame.to_csv("t.csv", index=False)
    model = glmfeed.fit(
        "t.csv", "--formula", "~ x | firm + year", "--target", "y,v", "--std-errors"
    )
    means = predict(glmfeed, frame)
    for k, name in enumerate("yv"):
        result = solve(frame.assign(y=frame[name]), ["x", "firm", "year"])
        assert_allclose(model["std_errors"][k], result.bse[1:2], rtol=1e-5)
        assert_allclose(means[name], result.mu, atol=1e-4)


def test_effects_alone_are_the_means_of_their_levels(glmfeed):
    frame = make_panel()
    assert fit_table(glmfeed, frame, "y ~ 1 | firm", "--std-errors")["coef"] == [[]]
    assert_allclose(predict(glmfeed, frame).y, frame.groupby("firm").y.transform("mean"), atol=1e-8)


def test_a_feature_that_the_effects_span_is_aliased(glmfeed):
    frame = make_panel().assign(size=lambda own: np.sqrt(own.firm))
    model = fit_table(glmfeed, frame, "y ~ size + x | firm + year", "--std-errors")
    result = solve(frame, ["x", "firm", "year"])
    assert model["coef"][0] == [0, pytest.approx(result.params[1])]
    assert model["std_errors"][0] == [None, pytest.approx(result.bse[1])]
    assert "or the absorbed effects" in model["log"]


def test_a_ridge_leaves_the_effects_alone(glmfeed):
    frame = make_panel()
    model = fit_table(glmfeed, frame, "y ~ x + z | firm + year", "--alpha", 0.3)
    x = design_of(frame, ["x", "z", "firm", "year"])
    ridge = np.diag(np.isin(np.arange(x.shape[1]), [1, 2]) * 0.3 * len(x))
    assert_allclose(model["coef"][0], np.linalg.solve(x.T @ x + ridge, x.T @ frame.y)[1:3], 1e-6)


@pytest.mark.parametrize("smooth", ["s(firm, k=5)", "s(year, k=4)", "s(x, k=5)"])
def test_a_smooth_that_the_effects_span_costs_no_freedom(glmfeed, smooth):
    absorbed, whole = (
        fit_table(glmfeed, make_panel(), f"y ~ z + {smooth} {effects}", "--std-errors")
        for effects in ("| firm + year + region", "+ C(firm) + C(year)")
    )
    assert absorbed["residual_dof"] == whole["residual_dof"]
    assert_allclose(absorbed["aic"], whole["aic"], atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_smooth_is_that_beside_dummies(glmfeed, family):
    frame = make_panel(family).assign(x=lambda own: np.exp(own.x / 2))

    def findings(effects):
        formula = f"y ~ z + s(x, k=6) {effects}"
        model = fit_table(glmfeed, frame, formula, "--std-errors", family=family)
        figures = [model["std_errors"][0][0], model["terms"][0][-1]["edf"], *model["deviance"]]
        return figures, export(glmfeed, "curves")[["x", "effect", "lower", "upper"]]

    for own, whole in zip(findings("| firm + year"), findings("+ C(firm) + C(year)"), strict=True):
        assert_allclose(own, whole, rtol=1e-3, atol=1e-4)


def with_rows_to_leave_out(frame):
    """Adds 3 rows with gaps, 4 separated ones, and a chain of 5 singletons, all scattered."""
    gaps = frame[:3].assign(x=[np.nan, 1, 1], y=[1, np.nan, 1], shop=["shop 1", "shop 1", None])
    zeros = frame[:4].assign(firm=50, y=0)
    chain = frame[:5].assign(firm=[60, 61, 61, 62, 62], shop=["p", "p", "q", "q", "shop 1"], y=2)
    return pd.concat([frame, gaps, zeros, chain]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("run", [None, *RUNS])
def test_gaps_separated_rows_and_chains_of_singletons_are_counted(glmfeed, run):
    frame = make_panel("poisson")
    whole = with_rows_to_leave_out(frame)
    model = fit_table(
        glmfeed, whole, "y ~ x + z | firm + shop", "--std-errors", family="poisson", run=run
    )
    assert [model[f"rows_{key}"] for key in ("dropped", "separated", "singleton")] == [3, 4, 5]
    result = solve(frame, ["x", "z", "firm", "shop"], "poisson")
    assert_same_fit(model, result, 2)
    assert_allclose(model["std_errors"][0], result.bse[1:3], rtol=1e-5)
    assert model["null_deviance"][0] == pytest.approx(solve(frame, [], "poisson").deviance)
    assert model["log_likelihood"][0] == pytest.approx(result.llf)


def test_a_level_that_was_left_out_gets_no_prediction(glmfeed):
    frame = make_panel("poisson")
    whole = with_rows_to_leave_out(frame)
    fit_table(glmfeed, whole, "y ~ x | firm + shop", family="poisson")
    is_empty = (whole.firm >= 50) | whole.x.isna() | whole.shop.isna()
    assert predict(glmfeed, whole).y.isna().tolist() == is_empty.tolist()


def test_a_resumed_fit_has_the_same_rows_and_effects(glmfeed):
    whole = with_rows_to_leave_out(make_panel("poisson"))
    job = [whole, "y ~ x | firm + shop", "--cluster", "firm"]
    plain = fit_table(glmfeed, *job, family="poisson")
    fit_table(glmfeed, *job, "--max-passes", 3, family="poisson", run="checkpoint", code=3)
    resumed = fit_table(glmfeed, *job, family="poisson", run="checkpoint")
    assert "resum" in resumed["log"]
    for key in ("rows_separated", "rows_singleton", "coef", "std_errors", "effects"):
        assert_allclose(np.array(resumed[key], float), np.array(plain[key], float), atol=1e-7)


def test_a_search_scores_each_fold_as_a_fit_with_dummies_does(glmfeed):
    frame = make_panel("poisson")
    frame.to_csv("t.csv", index=False)
    job = ["t.csv", "--formula", "y ~ x | firm + year", "--family", "poisson", "--tol", 1e-12]
    model = glmfeed.tune(*job, "--grid", "alpha=0,1", "--folds", 3, "--fold-by", "block")
    x, expected = design_of(frame, ["x", "firm", "year"]), []
    for out in blocks(400, 3) == np.arange(3)[:, None]:
        result = sm.GLM(frame.y[~out], x[~out], sm.families.Poisson()).fit()
        expected.append(mean_poisson_deviance(frame.y[out], result.predict(x[out])))
    assert_allclose(scores_of(model)[0], expected, rtol=1e-5)


def test_a_binomial_level_is_separated_at_either_end(glmfeed):
    frame = make_panel("binomial")
    whole = pd.concat([frame[:3].assign(firm=50, y=0), frame, frame[:4].assign(firm=51, y=1)])
    model = fit_table(glmfeed, whole, "y ~ x | firm", family="binomial")
    assert model["rows_separated"] == 7
    assert_same_fit(model, solve(frame, ["x", "firm"], "binomial"), 1)


@pytest.mark.parametrize("run", [None, "producer", "uncached", "checkpoint"])
def test_rows_that_only_a_combination_separates_are_found(glmfeed, run):
    frame = make_panel("poisson").assign(twin=lambda own: own.x + own.firm / 7)
    zeros = frame[:6].assign(y=0, twin=lambda own: own.twin + np.linspace(0.5, 2, 6))
    whole = pd.concat([frame, zeros]).sample(frac=1, random_state=0)
    model = fit_table(glmfeed, whole, "y ~ x + twin | firm", family="poisson", run=run)
    assert model["rows_separated"] == 6 and model["coef"][0][1] == 0
    assert model["coef"][0][0] == pytest.approx(solve(frame, ["x", "firm"], "poisson").params[1])


def test_a_level_without_claims_costs_the_others_no_errors(glmfeed):
    frame = make_panel("poisson")
    whole = pd.concat([frame[:5].assign(kind="d", y=0), frame])
    flags = ["--drop-separated", "--std-errors"]
    model = fit_table(glmfeed, whole, "y ~ x + kind", *flags, family="poisson")
    result = solve(frame, ["x", "kind"], "poisson")
    assert (model["rows"], model["rows_separated"]) == (400, 5)
    assert_allclose(model["coef"][0][:3], result.params[1:], rtol=1e-6)
    assert_allclose(model["std_errors"][0][:3], result.bse[1:], rtol=1e-6)


def test_dropping_rows_is_not_advised_where_it_cannot_help(glmfeed):
    noise = np.linspace(-2, 2, 20)
    frame = pd.DataFrame({"y": np.r_[5 + noise, noise - 0.15], "kind": np.repeat(["a", "b"], 20)})
    log = fit_table(glmfeed, frame, "y ~ kind", "--link", "log", "--drop-separated", code=3)["log"]
    assert "no optimum" in log and "with --drop-separated" not in log


def test_rows_without_weight_neither_save_a_level_nor_count(glmfeed):
    frame = make_panel("poisson")
    pair = frame[:2].assign(firm=50, y=2, w=[1, 0])
    zeros = frame[:3].assign(firm=51, y=[0, 0, 3], w=[1, 1, 0])
    whole = pd.concat([pair, frame, zeros, frame[:2].assign(firm=52, w=0)])
    flags = ["--weight", "w", "--cluster", "firm"]
    model = fit_table(glmfeed, whole, "y ~ x | firm", *flags, family="poisson")
    influences = influences_of(solve(frame, ["x", "firm"], "poisson", frame.w))
    assert (model["rows_separated"], model["rows_singleton"]) == (2, 1)
    expected = clustered(influences, frame, ["firm"], 2)[1, 1]
    assert model["std_errors"][0][0] == pytest.approx(np.sqrt(expected), rel=1e-5)


def test_an_imputed_level_is_absorbed_like_any_other(glmfeed):
    frame = make_panel()
    frame.loc[::20, "shop"] = None
    model = fit_table(glmfeed, frame, "y ~ x | shop", "--missing", "impute")
    result = solve(frame.fillna({"shop": "none"}), ["x", "shop"])
    assert_same_fit(model, result, 1)
    assert_allclose(predict(glmfeed, frame).y, result.mu, atol=1e-7)


def test_a_lasso_beside_effects_is_that_of_the_demeaned_columns(glmfeed):
    frame = make_panel()
    model = fit_table(glmfeed, frame, "y ~ x + z + w | firm", "--alpha", 0.05, "--l1-ratio", 1)
    columns = ["x", "z", "w", "y"]
    within = frame[columns] - frame.groupby("firm")[columns].transform("mean")
    expected = Lasso(0.05, tol=1e-12).fit(within[columns[:3]], within.y).coef_
    assert_allclose(model["coef"][0], expected, atol=1e-7)


def test_exported_effects_are_centred_and_add_up_to_the_fit(glmfeed):
    frame = make_panel()
    model = fit_table(glmfeed, frame, "y ~ x | shop + year", "--weight", "w")
    table = export(glmfeed, "effects")
    total = table.effect[0] + model["coef"][0][0] * frame.x
    for term in ("shop", "year"):
        effects = frame[term].astype(str).map(table[table.term == term].set_index("level").effect)
        assert np.average(effects, weights=frame.w) == pytest.approx(0, abs=1e-12)
        total += effects
    assert_allclose(total, solve(frame, ["x", "shop", "year"], weights=frame.w).mu, atol=1e-6)
    assert export(glmfeed, "coefficients").feature.tolist() == ["x"]


def test_thousands_of_levels_match_the_within_estimator(glmfeed):
    random, firm = np.random.default_rng(0), np.repeat(np.arange(9000), 2)
    x = random.normal(size=18_000) + firm % 7
    frame = pd.DataFrame({"firm": firm, "x": x, "y": x + firm % 5 + random.normal(size=18_000)})
    model = fit_table(glmfeed, frame, "y ~ x | firm", "--std-errors")
    within = frame[["x", "y"]] - frame.groupby("firm").transform("mean")
    result = sm.OLS(within.y, within.x).fit()
    assert model["coef"][0][0] == pytest.approx(result.params.x)
    assert model["std_errors"][0][0] == pytest.approx(result.bse.x * np.sqrt(17_999 / 8999))


@pytest.mark.parametrize(
    ("formula", "flags", "words"),
    [
        ("kind ~ x | firm", ["--family", "multinomial"], "one predictor"),
        ("y ~ x | firm", ["--solver", "sgd"], "--solver auto"),
        ("y ~ x | absent", [], "absent"),
        ("y ~ x | id", [], "400 are alone in an absorbed level"),
        ("kind ~ x", ["--family", "multinomial", "--drop-separated"], "--drop-separated"),
    ],
)
def test_what_cannot_be_absorbed_is_refused(glmfeed, formula, flags, words):
    make_panel().to_csv("t.csv", index_label="id")
    assert words in glmfeed.refusal("t.csv", "--formula", formula, *flags)


@pytest.mark.parametrize("case", ["linked", "islands", "separated", "aliased"])
def test_counts_with_thousands_of_levels_meet_their_score_equations(glmfeed, case):
    random, rows = np.random.default_rng(0), 36_000
    worker = np.arange(rows) // 6
    firm = random.integers(0, 60, rows) + 60 * (worker % 5 if case == "islands" else 0)
    frame = pd.DataFrame({"worker": worker, "firm": firm, "x": random.normal(size=rows)})
    eta = 1 + 0.3 * frame.x + random.normal(0, 0.7, 6000)[worker] + random.normal(0, 0.4, 300)[firm]
    frame["y"] = random.poisson(np.exp(eta)) + (np.arange(rows) % 6 < 2)
    frame["z"] = random.normal(size=rows) if case != "aliased" else worker % 7
    if case == "separated":
        frame["z"] = 1.0 * ((frame.y == 0) & (random.random(rows) < 0.02))
    frame.to_csv("t.csv", index=False)
    flags = [
        "t.csv",
        "--formula",
        "y ~ x + z | worker + firm",
        "--family",
        "poisson",
        "--std-errors",
    ]
    model, newton = glmfeed.fit(*flags), glmfeed.fit(*flags, "--solver", "newton")
    assert model["rows_separated"] == (frame.z.sum() if case == "separated" else 0)
    assert model["aliased"] == (["z"] if case in ("separated", "aliased") else [])
    assert model["std_errors"][0][0] == pytest.approx(newton["std_errors"][0][0], rel=1e-5)
    glmfeed.fit(*flags)
    glmfeed.run("predict", "model.json", "t.csv", "-o", "means.csv")
    misses = (frame.y - pd.read_csv("means.csv").y)[(frame.z == 0) | (case != "separated")]
    assert abs((misses * frame.x).sum()) < 1e-3
    for name in "worker", "firm":
        assert misses.groupby(frame[name]).sum().abs().max() < 1e-2


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_rows_that_two_large_terms_separate_are_those_of_a_linear_program(glmfeed, family):
    random, rows = np.random.default_rng(0), 3000
    worker = np.arange(rows) // 10
    firm = (worker // 2 + random.integers(0, 2, rows) * (np.arange(rows) % 10 < 3)) % 150
    y = random.poisson(0.5, rows).clip(0, 1 if family == "binomial" else None)
    frame = pd.DataFrame({"y": y, "x": random.normal(size=rows), "worker": worker, "firm": firm})
    model = fit_table(glmfeed, frame, "y ~ x | worker + firm", "--family", family)
    signs = np.where(y == 0, -1.0, family == "binomial")
    design = sparse.csr_array(np.c_[np.eye(300)[worker], np.eye(150)[firm]])
    # As many rows as can move by 1 in their own direction, while the others stay.
    moves = sparse.hstack([-design.multiply(signs[:, None]), sparse.eye_array(rows)])
    stays = sparse.hstack([design.multiply((signs == 0)[:, None]), sparse.csr_array((rows, rows))])
    costs, bounds = np.r_[np.zeros(450), -np.ones(rows)], [(None, None)] * 450 + [(0, 1)] * rows
    found = linprog(costs, moves, np.zeros(rows), stays, np.zeros(rows), bounds)
    assert model["rows_separated"] == round(-found.fun) > 100 and model["passes"] < 20
