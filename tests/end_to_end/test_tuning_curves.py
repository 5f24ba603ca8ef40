"""A formula of a recording's covariates fits what the same formula does on a table of its bins."""

import h5py
import numpy as np
import pandas as pd
import pytest
from cuda_stand_in import MODULE, set_variables
from numpy.testing import assert_allclose

CURVES = "te(x, y, k=4) + s(heading, period=360, k=6) + side"
DATA = ["spikes.csv", "--intervals", "on.csv"]
BINS = ["--spikes", "--bin", "50ms"]


@pytest.fixture
def bins(glmfeed):
    """The covariates are sampled at the centres of the bins."""
    random, rows = np.random.default_rng(0), 3000
    frame = pd.DataFrame(
        {
            "time": (np.arange(rows) + 0.5) / 20,
            "x": random.random(rows).round(3),
            "y": random.random(rows).round(3),
            "heading": random.uniform(0, 360, rows).round(1),
            "side": random.choice(["left", "right"], rows),
        }
    )
    frame.to_csv("track.csv", index=False)
    frame["n1"] = random.poisson(2 * np.exp(-6 * ((frame.x - 0.4) ** 2 + (frame.y - 0.6) ** 2)))
    frame["n2"] = random.poisson(np.exp(np.cos(np.radians(frame.heading)) - (frame.side == "left")))
    trains = [pd.DataFrame({"time": frame.time.repeat(frame[f"n{u}"]), "unit": u}) for u in (1, 2)]
    pd.concat(trains).to_csv("spikes.csv", index=False)
    (glmfeed.folder / "on.csv").write_text("start,end\n0,150\n")
    frame.to_csv("bins.csv", index=False)
    return frame


def fit_curves(glmfeed, formula, *flags, covariates="track.csv", history=0, verb="fit"):
    flags = [*BINS, "--covariates", covariates, "--history", history, "--tol", 1e-12, *flags]
    return glmfeed.fit(*DATA, *flags, "--formula", "~ " + formula, verb=verb)


@pytest.mark.parametrize(
    "flags", ["", "--producers 2 --compute producer --batch-rows 700", "--device cuda"]
)
def test_each_unit_gets_the_curves_and_penalties_of_its_own_table(
    glmfeed, bins, monkeypatch, flags
):
    expected = []
    for unit in 1, 2:
        table = ["bins.csv", "--formula", f"n{unit} ~ {CURVES}", "--family", "poisson"]
        glmfeed.fit(*table, "--tol", 1e-12)
        expected.append(glmfeed.predict("bins.csv"))
    if "cuda" in flags:
        set_variables(monkeypatch, MODULE)
    model = fit_curves(glmfeed, CURVES, *flags.split())
    rates = glmfeed.predict(*DATA, "--covariates", "track.csv")
    assert_allclose(rates.T, expected, rtol=2e-4)
    assert model["spikes"]["units"] == [] and model["features"][0] == "side=right"
    place, direction = (term["edf"] for term in model["terms"][1][1:])
    assert place < 5 and direction > 3


@pytest.mark.parametrize("terms", [CURVES, "bs(x, df=5):side + log(y + 1)"])
def test_curves_go_with_couplings(glmfeed, bins, terms):
    basis = ["--basis", "raised-cosine-linear:2"]
    model = fit_curves(glmfeed, terms, *basis, "--alpha", 1e-3, history="100ms")
    rates = glmfeed.predict(*DATA, "--covariates", "track.csv")
    glmfeed.run("inspect", *DATA, *BINS, "--history", "100ms", *basis, "-o", "h.npy")
    table = bins[2:].reset_index().join(pd.DataFrame(np.load("h.npy")).add_prefix("h"))
    table.to_csv("bins.csv", index=False)
    flags = ["--family", "poisson", "--alpha", 1e-3, "--tol", 1e-12]
    glmfeed.fit("bins.csv", "--formula", f"n2 ~ h0 + h1 + h2 + h3 + {terms}", *flags)
    assert_allclose(rates[:, 1], glmfeed.predict("bins.csv"), rtol=2e-4)
    assert model["terms"][0][0]["name"] == "history"


def design(glmfeed, covariates, *flags):
    data = [*DATA, *BINS, "--history", 0, "--covariates", covariates]
    names = glmfeed.report("inspect", *data, *flags, "-o", "x.npy")["features"]
    return names, np.load("x.npy")


@pytest.mark.parametrize(
    "term", ["s(h, period=360)", "s(I((180 - h) / 57.29577951308232), period=2*pi)"]
)
def test_a_cyclic_covariate_is_resampled_across_its_wrap(glmfeed, bins, term):
    heading = np.arange(151) * 50.0
    pd.DataFrame({"time": np.arange(151), "h": heading % 360}).to_csv("wrapped.csv", index=False)
    pd.DataFrame({"time": bins.time, "h": bins.time * 50}).to_csv("exact.csv", index=False)
    found, expected = (
        design(glmfeed, name, "--formula", f"~ {term}")[1] for name in ("wrapped.csv", "exact.csv")
    )
    assert_allclose(found, expected, atol=1e-9)


def test_a_filter_can_include_lag_zero(glmfeed, bins):
    flags = ["--covariate-basis", "x=raised-cosine-linear:2", "--covariate-history", "100ms"]
    past = design(glmfeed, "track.csv", "--features", "x", *flags)[1]
    flags.append("--covariate-lag-zero")
    names, present = design(glmfeed, "track.csv", "--formula", "~ x", *flags)
    assert names == ["x", "x[0]", "x[1]"]
    assert_allclose(present[:, 0], bins.x[1:])
    assert_allclose(present[:-1, 1:], past)
    model = fit_curves(glmfeed, "s(y)", *flags)
    glmfeed.run("export", "model.json", "-o", "filters.csv")
    filters = pd.read_csv("filters.csv").query("target == 1")
    assert filters.lag.tolist() == [0, 0.05]
    assert_allclose(filters.weight, np.array([[1, 0.5], [0.5, 1]]) @ model["coef"][0][-2:])
    assert len(glmfeed.predict(*DATA, "--covariates", "track.csv")) == 2999


def test_a_filter_adds_what_the_formula_has_of_its_covariate(glmfeed, bins):
    flags = ["--covariate-basis", "x=raised-cosine-linear:2", "--covariate-history", "100ms"]
    flags += ["--covariate-lag-zero", "--alpha", 1e-9]
    found = []
    for terms in "x + y", "y":
        fit_curves(glmfeed, terms, *flags)
        glmfeed.run("export", "model.json", "-o", "filters.csv")
        found.append(pd.read_csv("filters.csv"))
    assert found[0].source.tolist() == ["x", "x", "y"] * 2
    assert_allclose(found[0].weight, found[1].weight, atol=1e-4)
    fit_curves(glmfeed, CURVES)
    assert "has no filters" in glmfeed.run("export", "model.json", "-o", "f.csv", code=2).stderr


@pytest.mark.parametrize("history", [0, "100ms"])
def test_a_table_of_covariates_gives_the_rates_without_recent_spikes(glmfeed, bins, history):
    basis = ["--basis", "raised-cosine-linear:2", "--history", history] if history else []
    flags = [*DATA, *BINS, "--covariates", "track.csv", *(basis or ["--history", 0])]
    glmfeed.fit(*flags, "--formula", f"~ {CURVES}", "--alpha", 1e-3)
    lags = 2 if history else 0
    past = (bins.n1 + bins.n2).rolling(2).sum().shift()[lags:]
    is_quiet = (past == 0).to_numpy() | (lags == 0)
    rates = glmfeed.predict(*DATA, "--covariates", "track.csv", "--hertz")
    assert_allclose(glmfeed.predict("track.csv", "--hertz")[lags:][is_quiet], rates[is_quiet])
    forgotten = glmfeed.run("predict", "model.json", "spikes.csv", "-o", "p.npy", code=2)
    assert "give its --covariates" in forgotten.stderr


def test_stray_spellings_among_covariates_are_named(glmfeed, bins):
    dirty = bins.astype({"x": object})
    dirty.loc[0, ["x", "side"]] = "about 1", "LEFT"
    dirty.to_csv("track.csv", index=False)
    assert (
        'spells "left" in several letter cases' in fit_curves(glmfeed, "side", "--alpha", 1)["log"]
    )
    flags = [*DATA, *BINS, "--history", 0, "--covariates", "track.csv", "--formula", "~ x"]
    assert '"about 1" is not a number' in glmfeed.refusal(*flags)


def test_a_trend_goes_on_where_a_covariates_random_effect_is_unseen(glmfeed, bins):
    bins["trial"] = bins.index // 300
    bins.to_csv("track.csv", index=False)
    model = fit_curves(glmfeed, "trial + re(trial, penalty=0.01)")
    bins.assign(trial=12).to_csv("later.csv", index=False)
    rates = np.exp(np.array(model["intercept"]) + 12 * np.array(model["coef"])[:, 0])
    assert_allclose(glmfeed.predict(*DATA, "--covariates", "later.csv")[0], rates)


def test_units_of_one_spike_have_an_optimum(glmfeed, bins):
    rows = [bins.x.idxmax(), (bins.x + bins.y).idxmin(), *range(10)]
    pd.DataFrame({"time": bins.time[rows], "unit": range(12)}).to_csv("spikes.csv", index=False)
    assert fit_curves(glmfeed, "te(x, y) + s(heading, period=360)")["converged"]


def test_covariates_come_from_the_time_series_of_an_nwb_file(glmfeed, bins):
    with h5py.File("s.nwb", "w") as file:
        position = file.create_group("processing/behavior/Position/position")
        position["data"], position["timestamps"] = bins[["x", "y"]] * 100, bins.time
        position["data"].attrs["conversion"] = 0.01
        heading = file.create_group("acquisition/heading")
        heading["data"], heading["starting_time"] = bins.heading - 5, 0.025
        heading["data"].attrs["offset"], heading["starting_time"].attrs["rate"] = 5.0, 20.0
    expected = bins[["x", "y", "heading"]]
    names, found = design(glmfeed, "s.nwb#position,acquisition/heading")
    assert names == ["position.x", "position.y", "heading"]
    assert_allclose(found, expected, atol=1e-9)
    found = design(glmfeed, "s.nwb", "--formula", "~ position.x + position.y + heading")[1]
    assert_allclose(found, expected, atol=1e-9)
    data = [*DATA, *BINS, "--history", 0, "--covariates"]
    assert '"position.x", "position.y", "heading"' in glmfeed.refusal(*data, "s.nwb")
    assert "is none of its time series" in glmfeed.refusal(*data, "s.nwb#speed")


@pytest.mark.parametrize("history", [0, "6ms"])
@pytest.mark.parametrize(
    "flags",
    [
        ["--features", "x,y", "--link", "softplus"],
        ["--formula", "~ s(x, k=4) + side", "--std-errors"],
    ],
)
def test_rows_that_repeat_give_the_sums_of_all_rows(glmfeed, bins, flags, history):
    (glmfeed.folder / "on.csv").write_text("start,end\n1,12\n")
    flags = [*DATA, "--spikes", "--bin", "2ms", "--history", history, *flags, "--alpha", 1e-3]
    flags += ["--covariates", "track.csv", "--resample", "hold", "--tol", 1e-12]
    model, expected = glmfeed.fit(*flags), glmfeed.fit(*flags, "--device", "reference")
    assert model["objective"] == pytest.approx(expected["objective"], rel=1e-9)
    assert_allclose(model["coef"], expected["coef"], atol=1e-5)
    assert bool(model["std_errors"]) == ("--std-errors" in flags)
    assert_allclose(model["std_errors"] or 0, expected["std_errors"] or 0, rtol=1e-5)


def test_a_search_and_a_page_take_tuning_curves(glmfeed, bins):
    model = fit_curves(glmfeed, CURVES, "--grid", "alpha=1e-6,10", "--per-unit", verb="tune")
    assert model["output_alphas"][1] == 1e-6
    glmfeed.run("report", "model.json", "-o", "page.html")
    assert "Unit 2: te(x, y, k=4)" in (glmfeed.folder / "page.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--formula", "n ~ x", "--covariates", "track.csv"], "no left side"),
        (["--formula", "~ headin", "--covariates", "track.csv"], 'did you mean "heading"'),
        (["--formula", "~ log(x - 0.5)", "--covariates", "track.csv"], "for the bin at"),
        ([], "needs --covariates"),
    ],
)
def test_what_a_recording_cannot_have_is_refused(glmfeed, bins, flags, message):
    assert message in glmfeed.refusal(*DATA, *BINS, "--history", 0, *flags)
