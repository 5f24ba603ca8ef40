"""Unobserved time and invalid spikes give no rows, and several probes are one recording."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from recording import Recording, make_basis, save_intervals

DESIGN = ["--spikes", "--bin", "10ms", "--history", "50ms", "--basis", "bspline:4"]
BASIS = make_basis("bspline:4", 5)
RECORDING = Recording.simulate(seconds=20)
WHOLE = [(0, 20)]


def only(*units):
    chosen = np.isin(RECORDING.units, units)
    return Recording(RECORDING.times[chosen], RECORDING.units[chosen])


def save_nwb(recording=RECORDING, observed=None, invalid=None, table="units", path="a.nwb"):
    ids = np.unique(recording.units)
    trains = [np.sort(recording.times[recording.units == unit]) for unit in ids]
    with h5py.File(path, "a") as file:
        file[f"{table}/id"] = ids
        file[f"{table}/spike_times"] = np.concatenate(trains)
        file[f"{table}/spike_times_index"] = np.cumsum([len(train) for train in trains])
        if observed:
            file[f"{table}/obs_intervals"] = np.reshape(
                [p for own in observed for p in own], (-1, 2)
            )
            file[f"{table}/obs_intervals_index"] = np.cumsum([len(own) for own in observed])
        if invalid:
            starts, stops = np.transpose(invalid)
            file["intervals/invalid_times/start_time"] = starts
            file["intervals/invalid_times/stop_time"] = stops
    return path


def save_phy(folder, recording=RECORDING, rate=30000, dtype="i8"):
    Path(folder).mkdir(parents=True)
    np.save(f"{folder}/spike_times.npy", np.rint(recording.times * rate).astype("i8").astype(dtype))
    np.save(f"{folder}/spike_clusters.npy", recording.units)
    Path(folder, "params.py").write_text(f"sample_rate = {rate}\n")
    return folder


def check_design(glmfeed, *args, intervals=None, recording=RECORDING):
    """Compares the design that `inspect` writes with NumPy's, and returns the log."""
    log = glmfeed.run("inspect", *args, *DESIGN, "-o", "x.npy").stderr
    wanted = recording.design(0.01, BASIS, intervals)[0]
    np.testing.assert_allclose(np.load("x.npy"), wanted, atol=1e-12)
    return log


def units_of(glmfeed, *args):
    return glmfeed.report("inspect", *args, *DESIGN)["outputs"]


def test_rows_are_the_time_in_which_all_chosen_units_were_observed(glmfeed):
    data = save_nwb(observed=[[(12, 21), (0, 9)], [(1, 21)], [(0, 5), (4, 18)]], invalid=[(14, 15)])
    log = check_design(glmfeed, data, intervals=[(1, 9), (12, 14), (15, 18)])
    assert "using the 13 s of 21 s" in log and "warning" not in log
    pair = [(1, 14), (15, 18)]
    check_design(glmfeed, data, "--units", "11,20", intervals=pair, recording=only(11, 20))
    as_target = [data, "--units", 11, "--target", 20]
    check_design(glmfeed, *as_target, intervals=pair, recording=only(11))
    wanted = save_intervals([(0, 2), (8, 13), (17, 30)])
    log = check_design(glmfeed, data, *wanted, intervals=[(1, 2), (8, 9), (12, 13), (17, 18)])
    assert "using the 4 s of the intervals' 20 s" in log


def test_invalid_times_are_cut_from_the_span_of_the_spikes(glmfeed):
    data = save_nwb(invalid=[(7, 9), (5, 8), (40, np.inf)])
    first, last = min(RECORDING.times), max(RECORDING.times)
    check_design(glmfeed, data, "--producers", 2, intervals=[(first, 5), (9, last)])


def test_observations_may_be_open_ended_or_not_ragged(glmfeed):
    with h5py.File(save_nwb(), "a") as file:
        file["units/obs_intervals"] = [[(1, 5), (5, np.inf)]] * 3
    check_design(glmfeed, "a.nwb", intervals=[(1, 5), (5, max(RECORDING.times))])


def test_predictions_skip_the_time_that_the_units_of_the_model_lack(glmfeed):
    model = glmfeed.fit(RECORDING.save(), *DESIGN, "--units", "3,11", "--alpha", 1e-3)
    data = save_nwb(observed=[[(0, 8), (10, 20)], WHOLE, [(0, 1)]])
    glmfeed.run("predict", "model.json", data, "-o", "means.csv")
    x, _, times = only(3, 11).design(0.01, BASIS, [(0, 8), (10, 20)])
    means = np.exp(x @ np.transpose(model["coef"]) + model["intercept"])
    np.testing.assert_allclose(pd.read_csv("means.csv"), np.c_[times, means], rtol=1e-6)


def test_units_that_leave_little_time_are_named(glmfeed):
    data = save_nwb(observed=[[(0, 19.9)], [(2, 4)], WHOLE])
    log = check_design(glmfeed, data, intervals=[(2, 4)])
    assert "together for only 2 s" in log and "--intervals: unit 11 for 2 s\n" in log


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"observed": [[(0, 8)], WHOLE, [(8, 20)]]}, ": unit 3 for 8 s, unit 20 for 12 s\n"),
        ({"observed": [WHOLE, [], WHOLE]}, ": unit 11 for 0 s\n"),
        ({"observed": [WHOLE, [(1, 1.03)], WHOLE]}, "never for longer than the history"),
        ({"invalid": [(-5, 50)]}, "invalid_times"),
        ({"observed": [WHOLE, [(5, 2)], WHOLE]}, "obs_intervals of unit 11: the interval is rev"),
        ({"invalid": [(1, np.nan)]}, "a.nwb#invalid_times: row 0"),
    ],
)
def test_no_common_time_is_refused_with_its_cause(glmfeed, layout, message):
    assert message in glmfeed.refusal(save_nwb(**layout), *DESIGN)


def with_times(recording, times, unit=3):
    return Recording(np.r_[recording.times, times], np.r_[recording.units, [unit] * len(times)])


@pytest.mark.parametrize("kind", ["csv", "nwb", "observed from -1", "i8", "u4", "u8"])
def test_a_time_of_minus_one_is_no_spike(glmfeed, kind):
    late = Recording(RECORDING.times + 100, RECORDING.units)
    if kind == "csv":
        data = with_times(late, [-1]).save()
    elif len(kind) > 2:
        observed = None if kind == "nwb" else [[(-1, max(late.times))]] * 3
        data = save_nwb(with_times(late, [-1]), observed)
    else:
        data = save_phy("sorted", with_times(late, [-1 / 30000]), dtype=kind)
    assert "marks an invalid one, are dropped: 1" in check_design(glmfeed, data, recording=late)


def test_among_negative_times_minus_one_is_a_spike_unless_it_repeats(glmfeed):
    aligned = Recording(RECORDING.times - 3, RECORDING.units)
    once = with_times(aligned, [-1])
    assert "invalid" not in check_design(glmfeed, once.save(), recording=once)
    check_design(glmfeed, with_times(aligned, [-1, -1]).save(), recording=aligned)


def test_units_tables_under_processing_are_read_as_probes(glmfeed):
    data = save_nwb(only(3, 11), table="processing/ecephys/left")
    assert units_of(glmfeed, data) == ["3", "11"]
    save_nwb(only(20), observed=[[(2, 19)]], table="processing/ecephys/right")
    assert units_of(glmfeed, data) == ["left:3", "left:11", "right:20"]
    check_design(glmfeed, data, intervals=[(2, 19)])
    assert units_of(glmfeed, "a.nwb#processing/ecephys/right") == ["20"]
    assert "tables: /processing/ecephys/left, /pro" in glmfeed.refusal("a.nwb#up", *DESIGN)
    save_nwb()
    assert "only /units is read, and not /processing/ecephys/left" in check_design(glmfeed, data)
    both = ["a.nwb#units", "a.nwb#processing/ecephys/right"]
    assert units_of(glmfeed, *both) == ["right:20", "units:3", "units:11", "units:20"]


def test_nwb_files_are_joined_only_if_their_times_count_from_one_moment(glmfeed):
    for path, recording, day in (
        ("a.nwb", only(3), 1),
        ("b.nwb", only(11, 20), 1),
        ("c.nwb", only(3), 2),
    ):
        with h5py.File(save_nwb(recording, path=path), "a") as file:
            file["session_start_time"] = f"2020-01-0{day}T10:00:00+00:00"
    check_design(glmfeed, "a.nwb", "b.nwb")
    assert units_of(glmfeed, "b.nwb", "a.nwb") == ["a:3", "b:11", "b:20"]
    assert "a.nwb and c.nwb are not one recording" in glmfeed.refusal("a.nwb", "c.nwb", *DESIGN)


def save_probes(session):
    """The ids collide, and the sample rates differ."""
    second = Recording(only(20).times, only(20).units * 0 + 3)
    return [
        save_phy(f"{session}/imec0/sorted", only(3, 11)),
        save_phy(f"{session}/imec1/sorted", second, rate=60000),
    ]


def test_phy_folders_are_one_recording(glmfeed):
    probes = save_probes("day")
    Path(probes[0], "cluster_group.tsv").write_text("cluster_id\tgroup\n3\tgood\n")
    for names in (probes[::-1], ["day"], ["day/*/sorted"]):
        log = check_design(glmfeed, *names)
        assert "2 probes as one recording" in log and "not known as data" not in log
    assert units_of(glmfeed, "day") == ["imec0:3", "imec0:11", "imec1:3"]
    assert units_of(glmfeed, "day", "--units", "imec0:4-20,imec1") == ["imec0:11", "imec1:3"]
    assert "it has imec0:3, imec0:11" in glmfeed.refusal("day", *DESIGN, "--units", 3)
    assert "named twice" in glmfeed.refusal("day", probes[0], *DESIGN)
    assert "cannot be joined" in glmfeed.refusal("day", RECORDING.save(), *DESIGN)
    assert "its own params.py" in glmfeed.refusal("day", *DESIGN, "--sample-rate", 60000)
    Path(probes[1], "params.py").unlink()
    check_design(glmfeed, "day", "--sample-rate", 60000)


def test_a_model_of_probes_needs_the_same_probes(glmfeed):
    model = glmfeed.fit(*save_probes("day"), *DESIGN, "--alpha", 1e-3)
    probes = save_probes("copy")
    glmfeed.run("predict", "model.json", *probes[::-1], "-o", "means.npy")
    linear = RECORDING.design(0.01, BASIS)[0] @ np.transpose(model["coef"]) + model["intercept"]
    np.testing.assert_allclose(np.load("means.npy"), np.exp(linear), rtol=1e-6)
    error = glmfeed.run("predict", "model.json", probes[0], code=2).stderr
    assert 'the model has the unit "imec0:3", but the data has one probe' in error


def test_a_probe_that_stops_early_is_not_silent(glmfeed):
    kept = (RECORDING.units != 20) | (RECORDING.times < 10)
    cut = Recording(RECORDING.times[kept], RECORDING.units[kept])
    early = Recording(cut.times[cut.units == 20], cut.units[cut.units == 20])
    probes = [save_phy("a", only(3, 11)), save_phy("b", early)]
    both = [(min(cut.times), max(early.times))]
    assert "probe b has spikes only" in check_design(glmfeed, *probes, intervals=both)
    check_design(glmfeed, *probes, *save_intervals(WHOLE), intervals=WHOLE, recording=cut)


def test_labels_come_from_cluster_info(glmfeed):
    info = Path(save_phy("sorted"), "cluster_info.tsv")
    header = "cluster_id\tAmplitude\tKSLabel\tgroup\tsh\n"
    info.write_text(header + "3\t1.5\tmua\tgood\t0\n11\t2\tgood\tnoise\t0\n20\t3\tgood\t\t0\n")
    assert units_of(glmfeed, "sorted") == ["3", "20"]
    Path("sorted/cluster_group.tsv").write_text("cluster_id\tKSLabel\n3\tmua\n11\tgood\n")
    assert units_of(glmfeed, "sorted", "--quality", "good") == ["3"]
    Path("sorted/cluster_group.tsv").unlink()
    info.write_text("id\tKSLabel\tgroup\n3\tmua\t\n11\tgood\t\n20\tgood\t\n")
    assert units_of(glmfeed, "sorted", "--quality", "good") == ["11", "20"]
