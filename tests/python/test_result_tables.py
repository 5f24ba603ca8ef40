"""The estimator gives its findings as data frames, and serves scikit-learn's cross-validation."""

import glmfeed
import numpy as np
import pandas as pd
import pytest
import sklearn
from glmfeed import GLM
from numpy.testing import assert_allclose
from panel import clustered, design_of, errors_of, influences_of, make_panel, solve
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score, cross_validate


def test_tables_and_the_covariance_are_those_of_statsmodels(tmp_path):
    frame = make_panel("poisson")
    GLM(formula="y ~ x + kind", family="poisson", std_errors=True).fit(frame).save(tmp_path / "m")
    model, result = glmfeed.load(tmp_path / "m"), solve(frame, ["x", "kind"], "poisson")
    table = model.table()
    assert table.feature.tolist() == ["(intercept)", "x", "kind=b", "kind=c"]
    assert_allclose(table[["coefficient", "std_error"]], np.c_[result.params, result.bse], 1e-4)
    assert_allclose(table.ratio, np.exp(result.params), rtol=1e-5)
    assert_allclose(model.covariance_, result.cov_params(), rtol=1e-3)
    assert model.null_deviance_ == pytest.approx(result.null_deviance)
    joint = result.wald_test(np.eye(4)[2:], scalar=True)
    assert model.table("terms").p_value[1] == pytest.approx(joint.pvalue, rel=1e-3)
    model.export(tmp_path / "terms.parquet", "terms")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "terms.parquet"), model.table("terms"))


def test_absorbed_effects_are_a_table_of_their_own():
    frame = make_panel()
    model = GLM(formula="y ~ x | shop", std_errors=True).fit(frame)
    result = solve(frame, ["x", "shop"])
    effects = model.table("effects").set_index("level").effect
    assert_allclose(effects.iloc[2:] - effects["shop 0"], result.params[2:], atol=1e-6)
    assert_allclose(model.predict(frame), result.mu, atol=1e-6)
    assert model.covariance_[1, 1] == pytest.approx(result.bse[1] ** 2)
    assert np.isnan(model.covariance_[0, 0])


@pytest.mark.parametrize(
    "fit",
    [
        lambda own: GLM(formula="y ~ x", cluster=["firm", "shop"]).fit(own),
        lambda own: GLM(cluster="firm,shop").fit(own[["x", "firm", "shop"]], own.y),
        lambda own: GLM(formula="y ~ x").fit(own, cluster=[own.firm, own.shop]),
        lambda own: GLM().fit(own[["x"]], own.y, cluster=own[["firm", "shop"]]),
        lambda own: GLM().fit(own[["x"]].to_numpy(), own.y, cluster=[own.firm, own.shop]),
        lambda own: GLM(formula="y ~ x", cluster="firm,shop").fit(own.astype({"shop": "category"})),
    ],
    ids=["names", "names without a formula", "series", "frame", "array", "category"],
)
def test_clusters_are_names_or_values_and_may_have_gaps(fit):
    frame = make_panel()
    frame.loc[::50, "shop"] = None
    rest = frame.dropna()
    expected = clustered(influences_of(solve(rest, ["x"])), rest, ["firm", "shop"], 2)
    with pytest.warns(UserWarning, match="8 of 400 rows"):
        model = fit(frame)
    assert_allclose(model.table().std_error, errors_of(expected), rtol=1e-6)


def test_diagnose_tallies_other_rows(tmp_path):
    frame, new = make_panel("poisson"), make_panel("poisson", seed=1)
    model = GLM(family="poisson").fit(frame[["x", "kind"]], frame.y)
    means = np.exp(design_of(new, ["x", "kind"]) @ solve(frame, ["x", "kind"], "poisson").params)
    table = model.diagnose(new[["x", "kind"]], new.y, new.w, report=tmp_path / "page.html")
    expected = new.assign(actual=new.w * new.y, expected=new.w * means).groupby("kind")
    columns = ["actual", "expected"]
    assert_allclose(table[table.by == "kind"][columns], expected[columns].sum(), rtol=1e-5)
    assert "Binned residuals" in (tmp_path / "page.html").read_text()
    own = model.table("diagnostics").query("by == 'kind'")
    assert_allclose(own.actual, frame.groupby("kind").y.sum())


def test_intervals_fill_a_last_axis():
    frame = make_panel()
    model = GLM(std_errors=True).fit(frame[["x", "z"]], frame.y)
    ends = solve(frame, ["x", "z"]).t_test(design_of(frame, ["x", "z"]), use_t=True)
    found = model.predict(frame[["x", "z"]], interval=True)
    assert_allclose(found, np.c_[ends.effect, ends.conf_int()], atol=1e-7)


@pytest.mark.parametrize("formula", [None, "~ x + kind", "~ x | kind"])
def test_cross_validation_averages_a_level_that_a_fold_lacks(formula):
    frame = make_panel(rows=150)
    frame.loc[:4, "kind"] = "rare"
    x, expected = frame[["x", "kind"]], []
    for train, test in KFold(3).split(frame):
        dummies = pd.get_dummies(frame.kind, dtype=float)[sorted(set(frame.kind[train]))]
        dummies.loc[dummies.sum(axis=1) == 0] = dummies.iloc[train].mean().to_numpy()
        design = np.c_[frame.x, dummies]
        expected.extend(design[test] @ np.linalg.lstsq(design[train], frame.y[train])[0])
    model = GLM(formula=formula)
    scores = list(
        map(d2_tweedie_score, np.split(frame.y.to_numpy(), 3), np.reshape(expected, (3, 50)))
    )
    assert_allclose(cross_val_score(model, x, frame.y, cv=3), scores, atol=1e-6)
    declared = x.astype({"kind": "category"})
    assert_allclose(cross_val_predict(model, declared, frame.y, cv=3), expected, atol=1e-6)
    averaging = GLM(formula=formula, unseen="average")
    assert_allclose(cross_val_predict(averaging, x, frame.y, cv=3), expected, atol=1e-6)
    with pytest.raises(glmfeed.InputError, match="unseen="):
        model.fit(x[50:], frame.y[50:]).predict(x)


@pytest.mark.parametrize("name", ["exposure", "offset"])
def test_exposures_and_offsets_are_routed_to_each_fold(name):
    frame = make_panel("poisson", 150)
    values = frame.w if name == "exposure" else np.log(frame.w)
    with sklearn.config_context(enable_metadata_routing=True):
        model = GLM(family="poisson").set_fit_request(**{name: True})
        model.set_score_request(**{name: True})
        found = cross_validate(model, frame[["x"]], frame.y, cv=3, params={name: values})
    for score, (train, test) in zip(found["test_score"], KFold(3).split(frame), strict=True):
        own, new = frame.iloc[train], frame.iloc[test]
        params = solve(own, ["x"], "poisson", offset=np.log(own.w)).params
        rates = np.exp(params[0] + params[1] * new.x)
        expected = d2_tweedie_score(new.y / new.w, rates, sample_weight=new.w, power=1)
        assert score == pytest.approx(expected, abs=1e-5)


def test_what_a_model_lacks_is_named_as_a_keyword():
    model = GLM(formula="y ~ x").fit(make_panel())
    with pytest.raises(glmfeed.InputError, match="std_errors"):
        model.table("covariance")
    with pytest.raises(glmfeed.InputError, match="coefficients, terms"):
        model.table("others")
    assert not hasattr(model, "covariance_")
