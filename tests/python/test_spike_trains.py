"""Spike trains in memory, against the same spikes in a CSV file."""

import numpy as np
import pandas as pd
import pytest
from glmfeed import GLM, RunWarning, stream
from recording import Recording, make_basis, save_intervals

RECORDING = Recording.simulate()
TRAINS = {unit: RECORDING.times[RECORDING.units == unit] for unit in (3, 11, 20)}
INTERVALS = [(1.0, 12.0), (15.0, 29.0)]
DESIGN = {"bin": "2ms", "history": "20ms", "basis": "bspline:5"}


def fit_by_command(glmfeed, *flags):
    design = [f"--{name}={value}" for name, value in DESIGN.items()]
    return glmfeed.fit(
        RECORDING.save(), "--spikes", *design, *save_intervals(INTERVALS), "--alpha=1e-4", *flags
    )


def test_spike_trains_give_the_model_of_their_csv_file(glmfeed):
    mask = np.tri(3)
    np.save("mask.npy", mask)
    theirs = fit_by_command(glmfeed, "--mask", "mask.npy")
    with pytest.warns(RunWarning, match="outside the intervals"):
        ours = GLM(**DESIGN, alpha=1e-4).fit(TRAINS, intervals=INTERVALS, mask=mask)
    assert ours.coef_.tolist() == theirs["coef"] and ours.outputs_ == ["3", "11", "20"]
    x, _, _ = RECORDING.design(0.002, make_basis("bspline:5", 10))
    np.testing.assert_allclose(ours.predict(TRAINS), np.exp(x @ ours.coef_.T + ours.intercept_))


@pytest.mark.peers
def test_a_pynapple_group_brings_its_time_support_and_silent_units(glmfeed):
    import pynapple as nap

    support = nap.IntervalSet(np.array(INTERVALS))
    trains = {unit: nap.Ts(np.sort(times)) for unit, times in (TRAINS | {25: []}).items()}
    speed = nap.Tsd(np.arange(0, 31, 0.5), np.sin(np.arange(62)))
    pd.DataFrame({"time": speed.t, "speed": speed.d}).to_csv("speed.csv", index=False)
    theirs = fit_by_command(glmfeed, "--covariates", "speed.csv")
    group = nap.TsGroup(trains, time_support=support)
    with pytest.warns(RunWarning, match="1 unit has no spike in any row.*: 25$"):
        ours = GLM(**DESIGN, alpha=1e-4).fit(group, covariates=speed)
    assert len(ours.predict(group, intervals=[0, 14], covariates=speed)) == 5490
    np.testing.assert_allclose(np.delete(ours.coef_, range(15, 20), 1), theirs["coef"], atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*outside the intervals")
@pytest.mark.parametrize("producers", [0, 2])
def test_spikes_stream_as_their_design_or_their_counts(glmfeed, producers):
    def gather(**flags):
        feed = {
            "intervals": save_intervals(INTERVALS)[1],
            "batch_rows": 999,
            "producers": producers,
        }
        batches = list(stream(RECORDING.save(), spikes=True, **feed, **flags))
        return [np.concatenate([batch[name] for batch in batches]) for name in "xyt"]

    expected = RECORDING.design(0.002, make_basis("bspline:5", 10), INTERVALS)
    for ours, theirs in zip(gather(**DESIGN), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
    _, counts, times = RECORDING.design(0.002, np.ones((0, 1)), INTERVALS)
    x, y, t = gather(bin=0.002, target=11)
    assert (x == counts).all() and (y == counts[:, [1]]).all() and x.dtype == np.int32
    np.testing.assert_allclose(t, times, atol=1e-12)
