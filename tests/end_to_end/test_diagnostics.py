"""Tables of actual against expected values are the sums that pandas gives, and pages show them."""

import json
from html import unescape
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pages import Page
from panel import RUNS, design_of, export, fit_table, make_panel, predict, solve
from recording import Recording
from sklearn.metrics import roc_auc_score

SUMS = ["weight", "exposure", "actual", "expected"]
TARIFF = ["y ~ x + kind + offset(shift)", "--weight", "w"]


def parts_of(frame, means, exposure=1):
    """What each row adds to its bin."""
    return frame.assign(
        weight=frame.w,
        exposure=frame.w * exposure,
        actual=frame.w * frame.y,
        expected=frame.w * means,
        squares=(frame.w * (frame.y - means)) ** 2,
        rate=means / exposure,
    )


def assert_runs_in_order(bins, parts, by):
    """The bins hold successive rows in the order of a column."""
    running = parts.sort_values(by)[SUMS].cumsum().to_numpy()
    ends = abs(running[:, :1] - np.cumsum(np.asarray(bins["weight"]))).argmin(0)
    assert ends[-1] == len(parts) - 1
    assert_allclose(np.cumsum([bins[key] for key in SUMS], 1).T, running[ends], rtol=1e-6)


def gini_of(parts):
    shares = parts.groupby("rate")[["exposure", "actual"]].sum().cumsum()
    across, up = np.r_[[[0, 0]], shares / shares.iloc[-1]].T
    return 1 - 2 * np.trapezoid(up, across)


@pytest.mark.parametrize("run", [None, *RUNS])
def test_a_fit_tallies_by_each_input_and_by_decile(glmfeed, run):
    frame = make_panel("poisson")
    model = fit_table(glmfeed, frame, *TARIFF, family="poisson", run=run)
    result = solve(frame, ["x", "kind"], "poisson", frame.w, frame["shift"])
    parts = parts_of(frame, result.mu, np.exp(frame["shift"]))
    tables = dict(list(export(glmfeed, "diagnostics").groupby("by")))

    levels, sums = tables["kind"], parts.groupby("kind")[[*SUMS, "squares"]].sum()
    assert levels.level.tolist() == ["a", "b", "c"]
    assert_allclose(levels[SUMS], sums[SUMS], rtol=1e-6)
    assert_allclose(levels.expected_rate, sums.expected / sums.exposure, rtol=1e-6)
    assert_allclose(levels.upper, (sums.actual + 1.96 * sums.squares**0.5) / sums.exposure, 1e-6)

    assert [len(tables[by]) for by in ("x", "(decile)", "(fiftieth)")] == [20, 10, 50]
    for by, column in ("x", "x"), ("(decile)", "rate"), ("(fiftieth)", "rate"):
        assert_runs_in_order(tables[by], parts, column)
    assert_allclose(tables["(decile)"].exposure, parts.exposure.sum() / 10, rtol=0.06)
    assert model["diagnostics"][0]["gini"] == pytest.approx(gini_of(parts), abs=1e-4)


def test_a_number_with_few_values_has_a_bin_for_each(glmfeed):
    frame = make_panel()
    fit_table(glmfeed, frame, "y ~ x + year | firm", "--weight", "w")
    result = solve(frame.astype({"year": float}), ["x", "year", "firm"], weights=frame.w)
    years = export(glmfeed, "diagnostics").query("by == 'year'")
    assert_allclose(years.value, range(2000, 2005))
    assert_allclose(years[SUMS], parts_of(frame, result.mu).groupby("year")[SUMS].sum(), 1e-6)


@pytest.mark.parametrize("terms", [["x", "kind"], ["kind"]], ids=str)
def test_the_auc_is_that_of_scikit_learn_also_with_ties(glmfeed, terms):
    frame = make_panel("binomial")
    model = fit_table(glmfeed, frame, "y ~ " + "+".join(terms), "--weight", "w", family="binomial")
    means = solve(frame, terms, "binomial", frame.w).mu
    expected = roc_auc_score(frame.y, means.round(10), sample_weight=frame.w)
    assert model["diagnostics"][0]["auc"] == pytest.approx(expected, abs=1e-4)


def test_each_class_is_ranked_against_the_rest(glmfeed):
    frame = make_panel()
    model = fit_table(glmfeed, frame, "kind ~ x + y", "--family", "multinomial")
    shares = predict(glmfeed, frame)
    expected = [roc_auc_score(frame.kind == name, shares[name]) for name in "abc"]
    assert [own["auc"] for own in model["diagnostics"]] == pytest.approx(expected, abs=1e-4)


def test_arrays_are_tallied_only_on_request_and_tables_unless_spared(glmfeed):
    frame = make_panel("binomial")
    assert not fit_table(glmfeed, frame, "y ~ x", "--no-diagnostics").get("diagnostics")
    job = [*oracle.save(frame[["x"]], frame.y), "--family", "binomial"]
    assert not glmfeed.fit(*job).get("diagnostics")
    auc = glmfeed.fit(*job, "--diagnostics")["diagnostics"][0]["auc"]
    assert auc == pytest.approx(roc_auc_score(frame.y, frame.x), abs=1e-4)


@pytest.mark.parametrize("flags", [[], ["--producers", 1, "--batch-rows", 70]], ids=str)
def test_predict_tallies_held_out_rows(glmfeed, flags):
    frame, new = make_panel("poisson"), make_panel("poisson", 300, seed=1)
    fit_table(glmfeed, frame, *TARIFF, family="poisson")
    new.loc[[3, 90], "y"], new.loc[5, "x"], new.loc[200, "kind"] = np.nan, np.nan, "unseen"
    new.to_csv("new.csv", index=False)
    job = ["predict", "model.json", "new.csv", "--unseen", "missing", "--diagnostics", *flags]
    report = glmfeed.report(*job)
    rest, found = new.drop([3, 5, 90, 200]), report["diagnostics"][0]
    params = solve(frame, ["x", "kind"], "poisson", frame.w, frame["shift"]).params
    means = np.exp(design_of(rest, ["x", "kind"]) @ params + rest["shift"])
    parts = parts_of(rest, means, np.exp(rest["shift"]))
    inputs = {own["name"]: own for own in found["inputs"]}
    assert report["rows_scored"] == 296
    assert found["gini"] == pytest.approx(gini_of(parts), abs=1e-4)
    assert_runs_in_order(found["deciles"], parts, "rate")
    assert_runs_in_order(inputs["x"], parts, "x")
    assert_allclose(pd.DataFrame(inputs["kind"])[SUMS], parts.groupby("kind")[SUMS].sum(), 1e-6)


def test_held_out_rows_at_an_average_level_are_tallied_too(glmfeed):
    fit_table(glmfeed, make_panel("poisson"), "y ~ x + kind | firm", family="poisson")
    new = make_panel("poisson", 200, seed=1).replace({"kind": {"c": "d"}, "firm": {3: 99}})
    means = predict(glmfeed, new, "--unseen", "average").y
    job = ["predict", "model.json", "new.csv", "--unseen", "average", "--report", "page.html"]
    found = glmfeed.report(*job)["diagnostics"][0]
    parts = parts_of(new.assign(w=1.0), means)
    kinds = next(own for own in found["inputs"] if own["name"] == "kind")
    assert_runs_in_order(found["deciles"], parts, "rate")
    assert_allclose(pd.DataFrame(kinds)[SUMS], parts.groupby("kind")[SUMS].sum(), rtol=1e-9)


def test_names_with_markup_stay_text_on_both_pages(glmfeed):
    names = {"x": "<blink>x", "kind": 'k" onclick="f', "firm": "</svg><marquee>", "y": "y&lt;<del>"}
    frame = make_panel("poisson").replace({"b": "<script>é</script>"})
    frame = frame.assign(firm="<iframe>" + frame.firm.astype(str)).rename(columns=names)
    formula = "`{y}` ~ s(`{x}`, k=4) + `{kind}` * z | `{firm}`".format(**names)
    fit_table(glmfeed, frame, formula, "--cluster", names["firm"], family="poisson")
    glmfeed.run("report", "model.json", "-o", "fit.html")
    Path("t.csv").rename("<ins>.csv")
    glmfeed.run("predict", "model.json", "<ins>.csv", "--report", "scores.html")
    for page in Page("fit.html"), Page("scores.html"):
        markup = {*page.tags, *page.attributes}
        assert not markup & {"blink", "onclick", "marquee", "del", "script", "iframe", "ins"}
        assert all(name in unescape(page.source) for name in (names["x"], names["kind"], ">é<"))
        assert "Lift" in page.plots


def test_the_terms_lead_the_page_and_the_solver_comes_last(glmfeed):
    fit_table(glmfeed, make_panel("binomial"), "y ~ kind + s(x)", "--robust", family="binomial")
    glmfeed.run("report", "model.json", "-o", "page.html")
    plots = Page("page.html").plots
    order = ["kind", "s(x)", "By predicted decile", "ROC curve", "Binned residuals", "Convergence"]
    assert sorted(order, key=plots.index) == order


def test_a_model_with_damaged_findings_is_refused(glmfeed):
    model = fit_table(glmfeed, make_panel(), "y ~ x | firm", "--bootstrap", 8)
    for key in ("covariance", "effects", "bootstrap_lower"):
        Path("cut.json").write_text(json.dumps(model | {key: [model[key][0][:-1]]}))
        assert "cut.json" in glmfeed.run("report", "cut.json", "-o", "page.html", code=2).stderr


def test_diagnostics_without_a_table_of_targets_are_refused(glmfeed):
    frame = make_panel()
    fit_table(glmfeed, frame, "y ~ x")
    frame[["x"]].to_csv("new.csv", index=False)
    job = ["predict", "model.json", "new.csv", "--report", "page.html", "-o", "means.csv"]
    assert "target" in glmfeed.run(*job, code=2).stderr and not Path("page.html").exists()
    glmfeed.run("predict", "model.json", "t.csv", "--report", "t.csv", code=2)
    assert len(pd.read_csv("t.csv")) == 400
    spikes = [Recording.simulate(seconds=1).save(), "--spikes", "--bin", "5ms", "--history", "20ms"]
    assert "--diagnostics" in glmfeed.refusal(*spikes, "--diagnostics")
