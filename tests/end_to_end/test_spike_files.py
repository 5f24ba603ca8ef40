"""Every file format of spikes gives the same design, and bad input is named."""

import os

import h5py
import numpy as np
import pytest
from program import finish, free_address
from recording import Recording, make_basis, save_intervals

DESIGN = ["--spikes", "--bin", "0.1ms", "--history", "1ms", "--basis", "bspline:4"]
RECORDING = Recording.simulate(seconds=2)


def same_design(glmfeed, *args, intervals=None):
    glmfeed.run("inspect", *args, *DESIGN, "-o", "x.npy")
    wanted = RECORDING.design(1e-4, make_basis("bspline:4", 10), intervals)[0]
    np.testing.assert_allclose(np.load("x.npy"), wanted, atol=1e-12)


def save_nwb(dtype="f8", shift=0, ids=(20, 3, 11)):
    trains = [np.sort(RECORDING.times[RECORDING.units == unit]) + shift for unit in ids]
    with h5py.File("session.nwb", "w") as file:
        file["units/id"] = ids
        file.create_dataset(
            "units/spike_times", data=np.concatenate(trains).astype(dtype), compression="gzip"
        )
        file["units/spike_times_index"] = np.cumsum([len(train) for train in trains]).astype("u2")
        file["units/quality"] = ["good", "MUA", "good"]
        file["intervals/trials/start_time"] = [0.2, 1.1]
        file["intervals/trials/stop_time"] = [0.9, 1.8]
    return "session.nwb"


def save_phy(folder, shape=(-1,), params="dat_path = 'a.bin'\nsample_rate = 30_000.  # Hz\n"):
    folder.mkdir()
    np.save(
        folder / "spike_times.npy", np.rint(RECORDING.times * 30000).astype("u8").reshape(shape)
    )
    np.save(folder / "spike_clusters.npy", RECORDING.units.astype("i4"))
    if params:
        (folder / "params.py").write_text(params)
    return folder.name


def units_of(glmfeed, *args):
    return glmfeed.report("inspect", *args, *DESIGN)["outputs"]


def test_an_nwb_file_gives_its_spikes_trials_and_qualities(glmfeed):
    same_design(glmfeed, save_nwb())
    same_design(
        glmfeed,
        "session.nwb",
        "--intervals",
        "session.nwb#trials",
        intervals=[(0.2, 0.9), (1.1, 1.8)],
    )
    assert units_of(glmfeed, "session.nwb", "--quality", "good") == ["11", "20"]
    assert "tables: trials" in glmfeed.refusal("session.nwb", *DESIGN, "--intervals", "session.nwb")
    assert "need --spikes" in glmfeed.refusal("session.nwb")


def test_float32_times_are_warned_of_only_when_too_coarse(glmfeed):
    def log(data):
        return glmfeed.run("inspect", data, *DESIGN).stderr

    assert "stored as float32, whose steps of 0.49 ms" in log(save_nwb("f4", shift=7000))
    assert "float32" not in log(save_nwb("f4")) + log(save_nwb("f8", shift=7000))
    late = RECORDING.times + 7000
    assert "float32" in log(Recording(late.astype("f4"), RECORDING.units).save())
    assert "float32" not in log(Recording(late, RECORDING.units).save())


@pytest.mark.parametrize("damage", ["truncated", "text", "index", "no units", "external", "nan"])
def test_a_damaged_nwb_file_is_named(glmfeed, tmp_path, damage):
    path = tmp_path / save_nwb()
    with h5py.File(path, "r+") as file:
        if damage == "index":
            file["units/spike_times_index"][0] = 60000
        if damage == "nan":
            file["units/spike_times"][5] = np.nan
        if damage == "external":
            with h5py.File("other.h5", "w") as other:
                other["times"] = file["units/spike_times"][:]
        if damage in ("no units", "external"):
            del file["units/spike_times"]
        if damage == "external":
            file["units/spike_times"] = h5py.ExternalLink("other.h5", "times")
    if damage == "truncated":
        os.truncate(path, 3000)
    if damage == "text":
        path.write_text("time,unit\n1,2\n")
    error = glmfeed.refusal(path.name, *DESIGN)
    assert error.startswith("glmfeed: error: session.nwb: ") and error.count("\n") == 1


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_a_phy_folder_gives_its_spikes_and_leaves_out_noise(glmfeed, tmp_path, shape):
    same_design(glmfeed, save_phy(tmp_path / "sorted", shape))
    (tmp_path / "sorted/cluster_group.tsv").write_text("cluster_id\tgroup\n3\tgood\n11\tnoise\n")
    assert (
        "noise are left out, unless --quality all is given: 11"
        in glmfeed.run("inspect", "sorted", *DESIGN).stderr
    )
    assert units_of(glmfeed, "sorted") == ["3", "20"]
    assert units_of(glmfeed, "sorted", "--quality", "good") == ["3"]
    assert units_of(glmfeed, "sorted", "--quality", "all") == ["3", "11", "20"]
    assert "the labels are good, noise, unsorted" in glmfeed.refusal(
        "sorted", *DESIGN, "--quality", "mua"
    )


def test_the_sample_rate_is_read_as_text_or_given(glmfeed, tmp_path):
    assert "--sample-rate" in glmfeed.refusal(save_phy(tmp_path / "a", params=None), *DESIGN)
    same_design(glmfeed, "a", "--sample-rate", 30000)
    for name, rate in (("b", "-30000."), ("c", "open('ran', 'w')")):
        folder = save_phy(tmp_path / name, params=f"\nsample_rate = {rate}\n")
        assert "params.py:2: the sample rate" in glmfeed.refusal(folder, *DESIGN)
    assert not (tmp_path / "ran").exists()


def test_csv_shards_may_differ_in_dialect_and_units_may_have_names(glmfeed, tmp_path):
    (tmp_path / "parts").mkdir()
    Recording(RECORDING.times[:40], RECORDING.units[:40]).save("parts/a.csv")
    rows = "".join(
        f"{u}.0; {t!r}\r\n"
        for t, u in zip(RECORDING.times[40:].tolist(), RECORDING.units[40:], strict=True)
    )
    (tmp_path / "parts/b.csv").write_text("\ufeffUnit;Time\r\n" + rows + "3;NA\r\n;\r\n")
    same_design(glmfeed, "parts")
    assert "lack a time or a unit are dropped: 1" in glmfeed.run("inspect", "parts", *DESIGN).stderr
    named = Recording(RECORDING.times, np.char.add("ch", RECORDING.units.astype(str)))
    assert units_of(glmfeed, named.save()) == ["ch11", "ch20", "ch3"]


def test_remote_producers_read_only_under_their_root(glmfeed, tmp_path):
    (tmp_path / "data").mkdir()
    RECORDING.save("data/spikes.csv")
    save_intervals([(0, 1)])
    address = free_address()
    glmfeed.start("produce", "--connect", address, "--root", "data", "--stay")
    job = ["spikes.csv", *DESIGN, "--listen", address]
    assert "outside the producer's root" in glmfeed.refusal(*job, "--intervals", "../intervals.csv")
    finish(glmfeed.start("fit", *job, "--alpha", 1e-4, "-o", "model.json"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--history", "0.25ms"], "no whole number of bins of 0.1ms; take 0.2ms or 0.3ms"),
        (["--history", "0"], "--history"),
        (["--bin", "0"], "--bin"),
        (["--bin", "-1ms"], "--bin"),
        (["--sample-rate", "-30000"], "--sample-rate -30000: the value must be a number above 0"),
        (["--sample-rate", "30000"], "has times in seconds"),
        (["--basis", "bspline:3"], "4 to 1000 functions"),
        (["--basis", "fourier:3"], "raised-cosine-log:K"),
        (["--family", "binomial"], "take poisson"),
        (["--target", "4"], "--target 4: spikes.csv has no such unit; it has 3, 11, 20"),
        (["--quality", "good"], "the units have no labels"),
        (["--intervals", "reversed.csv"], "reversed.csv:3: the interval is reversed"),
        (["--intervals", "short.csv"], "no interval is longer than the history"),
        (["--intervals", "empty.csv"], "no target unit has a spike"),
        (["--intervals", "absent.csv"], "absent.csv: cannot be opened"),
        (["--covariates", "reversed.csv"], 'there is no column "time"'),
        (["--covariate-basis", "bspline:4"], "needs --covariates"),
        (["--mask", "mask.csv"], 'mask.csv:2: column "source": "5" is none of the units'),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_settings_are_refused(glmfeed, tmp_path, flags, message):
    save_intervals([(0, 1), (2, 1.5)], "reversed.csv")
    save_intervals([(0, 0.001)], "short.csv")
    save_intervals([(50, 51)], "empty.csv")
    (tmp_path / "mask.csv").write_text("source,target\n5,3\n")
    assert message in glmfeed.refusal(RECORDING.save(), *DESIGN, *flags)


def test_a_bad_cell_and_a_stray_flag_are_named(glmfeed, tmp_path):
    (tmp_path / "bad.csv").write_text("time,unit\n0.5,1\n\n0.7x,1\n")
    assert 'bad.csv:4: column "time": "0.7x" is not a number' in glmfeed.refusal("bad.csv", *DESIGN)
    assert "--bin needs --spikes" in glmfeed.refusal("bad.csv", "--bin", "1ms")
    assert "needs --bin and --history" in glmfeed.refusal("bad.csv", "--spikes")


def test_covariates_that_miss_the_bins_are_named(glmfeed):
    def job(times):
        np.savetxt("c.csv", np.c_[times, np.sin(times)], "%f", ",", header="time,a", comments="")
        return [RECORDING.save(), *DESIGN, *save_intervals([(0, 2)]), "--covariates", "c.csv"]

    assert "c.csv covers 500 to 502 s, but the bins" in glmfeed.refusal(*job([500, 502]))
    assert "c.csv covers 0 to 1 s" in glmfeed.run("inspect", *job([0, 1])).stderr
    with_gap = job(np.r_[np.arange(200) / 1000, 2])
    assert "no sample for 1.801 s after 0.199 s" in glmfeed.run("inspect", *with_gap).stderr
