"""Fits of spike trains reach the optimum of the design that NumPy builds."""

import numpy as np
import oracle
import pytest
import statsmodels.api as sm
from cuda_stand_in import MODULE, set_variables
from models import std_errors_of
from recording import Recording, make_basis, past, save_intervals
from scipy.stats import poisson

DESIGN = ["--spikes", "--bin", "2ms", "--history", "20ms", "--basis", "raised-cosine-log:4"]
BASIS = make_basis("raised-cosine-log:4", 10)
GROUPS = np.arange(12) // 4


def worst_violation(model, x, y, groups=GROUPS):
    return max(oracle.violation(model, x, y[:, k], k, groups) for k in range(y.shape[1]))


@pytest.mark.parametrize("name", ["raised-cosine-log:5", "raised-cosine-linear:2", "bspline:7"])
def test_inspect_writes_the_design(glmfeed, name):
    recording = Recording.simulate(seconds=3)
    # Out of order, overlapping, too short, touching, and ending on the centre of a bin.
    given = [(2, 2.5005), (0.1, 0.7), (0.5, 1.0004), (1.5, 1.508), (2.5005, 3)]
    flags = ["--spikes", "--bin", "1ms", "--history", "8ms", "--basis", name, "--batch-rows", 97]
    done = glmfeed.run("inspect", recording.save(), *flags, *save_intervals(given), "-o", "x.npy")
    x, _, _ = recording.design(
        0.001, make_basis(name, 8), [(0.1, 1.0004), (2, 2.5005), (2.5005, 3)]
    )
    np.testing.assert_allclose(np.load("x.npy"), x, atol=1e-12)
    assert (
        "1 of 4 intervals are too short for the history, and add nothing: 1.5 to 1.508"
        in done.stderr
    )
    times = recording.times
    outside = (times < 0.1) | ((times > 1.0004) & (times < 1.5)) | ((times > 1.508) & (times < 2))
    assert f"{(outside | (times > 3)).sum()} of {len(times)} spikes lie outside" in done.stderr


@pytest.mark.parametrize("link", ["log", "softplus"])
@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
@pytest.mark.parametrize(
    "penalty",
    [
        [],
        ["--alpha", 1e-4],
        ["--alpha", 2e-4, "--l1-ratio", 1],
        ["--alpha", 4e-4, "--group-lasso"],
        ["--alpha", 8e-4, "--group-lasso", "--l1-ratio", 0.5],
    ],
    ids=str,
)
def test_every_link_and_penalty_reaches_its_optimum(glmfeed, link, solver, penalty):
    recording = Recording.simulate()
    flags = [*penalty, "--link", link, "--solver", solver, "--tol", 1e-12]
    model = glmfeed.fit(recording.save(), *DESIGN, *flags)
    x, y, _ = recording.design(0.002, BASIS)
    assert model["rows"] == len(y) and model["outputs"] == model["spikes"]["units"] == [
        "3",
        "11",
        "20",
    ]
    assert worst_violation(model, x, y) < 1e-3
    if "--group-lasso" in penalty:
        used = np.reshape(model["coef"], (3, 3, 4)) != 0
        assert (used.all(2) == used.any(2)).all()
        assert used[1, 0].all() and used[2, 1].all() and not used.all()


def test_the_model_holds_each_units_pseudo_r2(glmfeed):
    recording = Recording.simulate()
    model = glmfeed.fit(recording.save(), *DESIGN, "--alpha", 1e-4)
    x, y, _ = recording.design(0.002, BASIS)
    fitted, null, best = (
        poisson.logpmf(y, mean).sum(0)
        for mean in (np.exp(x @ np.transpose(model["coef"]) + model["intercept"]), y.mean(0), y)
    )
    assert model["pseudo_r2"]["mcfadden"] == pytest.approx(1 - fitted / null, abs=1e-7)
    assert model["pseudo_r2"]["cohen"] == pytest.approx(
        1 - (best - fitted) / (best - null), abs=1e-7
    )
    np.testing.assert_allclose(model["spikes"]["basis_values"], BASIS, atol=1e-15)


@pytest.mark.threads
def test_producers_change_no_bit_and_other_targets_no_fit(glmfeed):
    job = [
        Recording.simulate().save(),
        *DESIGN,
        "--alpha",
        1e-4,
        "--batch-rows",
        1700,
        "--tol",
        1e-13,
    ]
    whole = glmfeed.fit(*job)
    assert glmfeed.fit(*job, "--producers", 3, "--cache", 0)["coef"] == whole["coef"]
    alone = glmfeed.fit(*job, "--target", 20)
    assert alone["outputs"] == ["20"]
    assert alone["coef"][0] == pytest.approx(whole["coef"][2], abs=1e-5)


def test_sources_and_targets_are_chosen_apart(glmfeed):
    recording = Recording.simulate()
    model = glmfeed.fit(recording.save(), *DESIGN, "--units", "0-11", "--target", "20,3")
    assert (model["spikes"]["units"], model["outputs"]) == (["3", "11"], ["3", "20"])
    x, y, _ = recording.design(0.002, BASIS)
    assert worst_violation(model, x[:, :8], y[:, [0, 2]]) < 1e-2
    assert glmfeed.fit("spikes.csv", *DESIGN, "--units", "11,20")["outputs"] == ["11", "20"]


@pytest.mark.parametrize(
    "penalty", [[], ["--alpha", 1e-4], ["--alpha", 1e-5, "--group-lasso"]], ids=str
)
@pytest.mark.parametrize("path", ["mask.csv", "sources.npy", "features.npy"])
def test_a_mask_forbids_couplings(glmfeed, tmp_path, penalty, path):
    recording = Recording.simulate()
    allowed = np.array([[0, 1, 0], [0, 1, 1], [0, 0, 0]], bool)
    (tmp_path / "mask.csv").write_text("source,target\n3,11\n11,11\n11.0,20\n")
    np.save("sources.npy", allowed)
    np.save("features.npy", np.repeat(allowed, 4, 0).astype(float))
    model = glmfeed.fit(recording.save(), *DESIGN, "--mask", path, *penalty, "--tol", 1e-12)
    assert ((np.reshape(model["coef"], (3, 3, 4)) != 0).any(2) == allowed.T).all()
    assert worst_violation(model, *recording.design(0.002, BASIS)[:2]) < 1e-3
    assert model["aliased"] == []


@pytest.mark.parametrize("rule", ["linear", "hold"])
@pytest.mark.parametrize(
    "penalty", [[], ["--alpha", 1e-4], ["--alpha", 3e-5, "--group-lasso"]], ids=str
)
def test_covariates_enter_as_they_are_or_through_a_basis(glmfeed, rule, penalty):
    recording, random = Recording.simulate(), np.random.default_rng(3)
    times = np.round(np.r_[-1, np.sort(random.uniform(-1, 31, 3000)), 31], 6)
    times = np.unique(times)
    table = np.c_[times, 1000 + random.normal(size=len(times)), random.normal(size=len(times))]
    table[900, 1] = np.nan
    np.savetxt("c.csv", table[::-1], delimiter=",", header="time,speed,light", comments="")
    flags = ["--covariates", "c.csv", "--covariate-basis", "light=bspline:4", "--resample", rule]
    flags += ["--covariate-history", "30ms", *save_intervals([(0, 30)]), "--batch-rows", 4000]
    model = glmfeed.fit(recording.save(), *DESIGN, *flags, *penalty, "--tol", 1e-12)

    x, y, _ = recording.design(0.002, BASIS, [(0, 30)], lead=15)
    centres = (np.arange(15000) + 0.5) / 500
    held = table[np.searchsorted(times, centres + 1e-10) - 1]
    speed, light = (
        held[:, j] if rule == "hold" else np.interp(centres, times, table[:, j]) for j in (1, 2)
    )
    history = [past(light, function) for function in make_basis("bspline:4", 15).T]
    x = np.c_[x, np.transpose([speed, *history])[15:]]
    kept = np.isfinite(x).all(1)
    assert model["rows_dropped"] == (~kept).sum() > 0
    assert model["features"][11:] == ["20[3]", "speed", *(f"light[{k}]" for k in range(4))]
    assert worst_violation(model, x[kept], y[kept], [*GROUPS, 3, 4, 4, 4, 4]) < 1e-3
    error = glmfeed.refusal("spikes.csv", *DESIGN, *flags, "--missing", "error")
    assert 'c.csv: column "speed" for the bin at' in error


@pytest.mark.parametrize("penalty", [[], ["--alpha", 1e-4]], ids=str)
def test_a_silent_unit_is_named_and_stays_a_source(glmfeed, penalty):
    recording = Recording.simulate()
    recording = Recording(np.r_[recording.times, 99, 0.001], np.r_[recording.units, 7, 8])
    model = glmfeed.fit(recording.save(), *DESIGN, *save_intervals([(0, 30)]), *penalty)
    assert "2 units have no spike in any row, and will be no output: 7, 8" in model["log"]
    assert model["outputs"] == ["3", "11", "20"] and len(model["spikes"]["units"]) == 5
    assert not np.any(np.array(model["coef"])[:, 4:8])
    assert len(model["aliased"]) == (0 if penalty else 8)


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_a_unit_that_silences_others_needs_a_penalty(glmfeed, solver):
    recording = Recording.simulate()
    kept = abs(recording.times - 15) > 0.1
    recording = Recording(np.r_[recording.times[kept], 15], np.r_[recording.units[kept], 7])
    log = glmfeed.fit(recording.save(), *DESIGN, "--solver", solver, "--target", 3, code=3)["log"]
    assert 'unit "3": there is no optimum' in log and "set --alpha" in log
    assert log.index("never fire at some lags after another (3 after 7)") < log.index("pass 1")


@pytest.mark.large
def test_the_gpu_fits_from_events(glmfeed, monkeypatch):
    set_variables(monkeypatch, MODULE)
    recording = Recording.simulate(seconds=10)
    model = glmfeed.fit(recording.save(), *DESIGN, "--alpha", 1e-4, "--device", "cuda")
    assert worst_violation(model, *recording.design(0.002, BASIS)[:2]) < 2e-2


def test_a_lasso_copes_with_the_history_of_a_smooth_covariate(glmfeed):
    times = np.arange(-1, 31, 0.025)
    table = np.c_[times, np.sin(times) + np.sin(2.7 * times) / 2]
    np.savetxt("c.csv", table, delimiter=",", header="time,speed", comments="")
    flags = ["--covariates", "c.csv", "--covariate-basis", "raised-cosine-log:6", "--l1-ratio", 1]
    assert glmfeed.fit(Recording.simulate().save(), *DESIGN, *flags, "--alpha", 1e-6)["passes"] < 15


@pytest.mark.large
def test_units_that_burst_together_get_whole_hessians(glmfeed):
    random = np.random.default_rng(5)
    times = random.choice(random.uniform(0, 60, 40), 6000) + random.exponential(0.03, 6000)
    recording = Recording(np.r_[times, random.uniform(0, 60, 600)], random.integers(0, 12, 6600))
    flags = ["--spikes", "--bin", "10ms", "--history", "300ms", "--basis", "raised-cosine-log:8"]
    model = glmfeed.fit(recording.save(), *flags, "--alpha", 1e-6)
    assert model["passes"] < 80
    newton = glmfeed.fit("spikes.csv", *flags, "--alpha", 1e-6, "--solver", "newton")
    assert model["objective"] == pytest.approx(newton["objective"], rel=1e-8)


@pytest.mark.parametrize(("flag", "kind"), [("--std-errors", "nonrobust"), ("--robust", "HC0")])
def test_standard_errors_come_from_events_too(glmfeed, flag, kind):
    recording = Recording.simulate()
    model = glmfeed.fit(recording.save(), *DESIGN, flag, "--tol", 1e-12)
    x, y, _ = recording.design(0.002, BASIS)
    best = sm.GLM(y[:, 1], sm.add_constant(x), sm.families.Poisson()).fit(cov_type=kind, tol=1e-12)
    np.testing.assert_allclose(std_errors_of(model, 1), best.bse, rtol=1e-5)
    assert model["aic"][1] == pytest.approx(best.aic)
