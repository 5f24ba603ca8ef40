"""pynapple's time supports limit the rows, and a summary has each unit's rate."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from glmfeed import GLM, InputError, load, stream
from recording import Recording, make_basis, save_intervals

pytestmark = [
    pytest.mark.usefixtures("glmfeed"),
    pytest.mark.filterwarnings("ignore:.*outside the intervals"),
]

RECORDING = Recording.simulate(seconds=20)
TRAINS = {unit: np.sort(RECORDING.times[RECORDING.units == unit]) for unit in (3, 11, 20)}
DESIGN = {"bin": "10ms", "history": "50ms", "basis": "bspline:4"}
BASIS = make_basis("bspline:4", 5)


def gather(name, data, **flags):
    return np.concatenate([batch[name] for batch in stream(data, **flags)])


def check_design(data, rows, recording=RECORDING, **flags):
    wanted = recording.design(0.01, BASIS, rows)[0]
    np.testing.assert_allclose(gather("x", data, **DESIGN, **flags), wanted, atol=1e-12)


def rates_in(summary):
    return [line.split()[1] for line in summary.splitlines()[1:]]


def test_a_summary_has_the_rates_also_after_loading():
    counts = RECORDING.design(0.01, BASIS)[1]
    rates = [f"{rate:.3g}" for rate in counts.mean(0) / 0.01]
    model = GLM(**DESIGN, alpha=1e-3).fit(TRAINS)
    model.save("model.json")
    assert rates_in(model.summary()) == rates_in(load("model.json").summary()) == rates
    bare = json.loads(Path("model.json").read_text())
    del bare["mean_counts"], bare["pseudo_r2"]
    Path("model.json").write_text(json.dumps(bare))
    assert rates_in(load("model.json").summary()) == ["-"] * 3


@pytest.mark.peers
@pytest.mark.parametrize("form", ["array", "frame", "file"])
def test_intervals_in_any_form_are_cut_to_the_support_of_a_group(form):
    import pynapple as nap

    trains = {unit: nap.Ts(times) for unit, times in TRAINS.items()}
    group = nap.TsGroup(trains, time_support=nap.IntervalSet([1, 12], [9, 19]))
    pairs = [(0, 4), (7, 15)]
    intervals = {
        "array": pairs,
        "frame": pd.DataFrame(pairs, columns=["start", "end"]),
        "file": save_intervals(pairs)[1],
    }[form]
    check_design(group, [(1, 4), (7, 9), (12, 15)], intervals=intervals)


@pytest.mark.peers
def test_a_unit_may_have_a_support_of_its_own():
    import pynapple as nap

    trains = {unit: nap.Ts(times) for unit, times in TRAINS.items()}
    trains[11] = trains[11].restrict(nap.IntervalSet([1, 12], [9, 19]))
    check_design(trains, [(1, 9), (12, 19)])
    trains[20] = trains[20].restrict(nap.IntervalSet(9.5, 11))
    with pytest.raises(InputError, match=r"unit 20 for 1\.5 s"):
        stream(trains, **DESIGN)


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore:.*marks an invalid")
def test_a_time_of_minus_one_stretches_no_default_support():
    import pynapple as nap

    group = nap.TsGroup({unit: nap.Ts(np.r_[-1, times]) for unit, times in TRAINS.items()})
    check_design(group, None)


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore:.*covers")
@pytest.mark.parametrize(
    ("resample", "wanted"),
    [
        ("hold", [0, 0, 2, 2, np.nan, np.nan, np.nan, 7, 7, 9, np.nan, np.nan]),
        ("linear", [0.5, 1.5, *[np.nan] * 5, 7.5, 8.5, *[np.nan] * 3]),
    ],
)
def test_a_covariate_is_missing_in_the_gaps_of_its_support(resample, wanted):
    import pynapple as nap

    times = np.array([0, 2, 7, 9])
    ramp = nap.Tsd(times, times, time_support=nap.IntervalSet([0, 6], [4, 10]))
    flags = {"bin": 1, "intervals": [0, 12], "covariates": ramp, "resample": resample}
    np.testing.assert_allclose(gather("c", TRAINS, **flags, missing="keep").ravel(), wanted)
