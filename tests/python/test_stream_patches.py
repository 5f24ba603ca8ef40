"""Windows of a cube's variables, compared with xarray's own slices."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from glmfeed import GLM, InputError, RunError, RunWarning, stream
from program import finish

pytestmark = [
    pytest.mark.usefixtures("glmfeed"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type"),
]

DIMS = ("time", "lat", "lon")
WINDOWS = {"window": {"time": 4, "lat": 5}, "stride": {"time": 2, "lat": 3}}
SHUFFLES = [False, True, "batches"]


def make_cube(shape=(21, 12, 6), chunks=((5, 7, 6), (8, 4, 3)), **options):
    """The variable `cell` numbers the cells, so a window's first value tells its origin."""
    data = xr.Dataset(
        {
            "cell": (DIMS, np.arange(math.prod(shape)).reshape(shape)),
            "wind": (DIMS, np.random.default_rng(0).normal(size=shape).astype("f4")),
            "land": (DIMS[:0:-1], np.random.default_rng(1).random(shape[:0:-1]) < 0.5),
        },
        {
            "time": pd.date_range("2001-02-03", periods=shape[0], freq="6h", unit="ns"),
            "lat": np.arange(shape[1]) * 0.25,
            "area": (DIMS[1:], np.random.default_rng(2).random(shape[1:])),
            "height": 2.0,
        },
    )
    encoding = {"cell": {"chunks": chunks[0]}, "wind": {"chunks": chunks[1]}}
    data.to_zarr("cube.zarr", mode="w", encoding=encoding, **options)
    return data


def all_origins(data, window, stride):
    ranges = [
        range(0, data.sizes[name] - window[name] + 1, stride.get(name, window[name]))
        if name in window
        else [0]
        for name in DIMS
    ]
    return list(itertools.product(*ranges))


def checked_origins(batches, data, window):
    """Compares every array of every row with xarray's."""
    first_cells = {int(cell): at for at, cell in np.ndenumerate(data.cell.values)}
    origins = []
    for batch in batches:
        for row, cells in enumerate(batch["cell"]):
            origins.append(first_cells[cells.flat[0]])
            at = dict(zip(DIMS, origins[-1], strict=True))
            box = {name: slice(at[name], at[name] + size) for name, size in window.items()}
            for name, array in batch.items():
                expected = data.variables[name].isel(box, missing_dims="ignore").values
                np.testing.assert_array_equal(array[row], expected, strict=True)
    return origins


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("feed", [{}, {"producers": 2}, {"producers": 2, "transport": "tcp"}])
def test_a_batch_holds_each_variable_and_coordinate(shuffle, feed):
    data = make_cube(zarr_format=2 if feed else 3)
    with stream("cube.zarr", **WINDOWS, batch_rows=4, shuffle=shuffle, **feed) as batches:
        kept = list(batches)
        assert len(batches) == len(kept) == 7 and batches.rows == 27
    assert kept[0].keys() == data.variables.keys()
    seen, expected = checked_origins(kept, data, WINDOWS["window"]), all_origins(data, **WINDOWS)
    assert sorted(seen) == expected and (seen == expected) != bool(shuffle)


@pytest.mark.filterwarnings("ignore:.*decodes each chunk")
@pytest.mark.parametrize("seed", range(40))
def test_any_geometry_gives_each_window_once_over_the_ranks(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(int(extent) for extent in rng.integers(20, 45, 3))
    data = make_cube(shape, [tuple(int(own) for own in rng.integers(3, 12, 3)) for _ in range(2)])
    names = [str(name) for name in rng.permutation(DIMS)[: rng.integers(2, 4)]]
    window = {name: int(rng.integers(1, 8)) for name in names}
    stride = {name: int(rng.integers(3, 14)) for name in names}
    shuffle, ranks = SHUFFLES[seed % 3], int(rng.integers(1, 4))
    flags = {"batch_rows": int(rng.integers(1, 12)), "shuffle": shuffle, "world_size": ranks}
    flags |= {"window": window, "stride": stride, "patch_memory": 400_000 if seed % 4 else None}
    streams = [stream("cube.zarr", rank=rank, **flags) for rank in range(ranks)]
    for _ in range(2):
        turns = itertools.chain(*itertools.zip_longest(*streams))
        seen = checked_origins(filter(None, turns), data, window)
        assert (sorted(seen) if shuffle else seen) == all_origins(data, window, stride)


def first_cells(batches):
    return [batch["cell"].reshape(len(batch["cell"]), -1)[:, 0].tolist() for batch in batches]


@pytest.mark.parametrize("memory", [None, "1MiB"])
def test_a_shuffle_follows_only_the_seed_and_the_epoch_and_mixes_far_windows(memory):
    make_cube((2000, 12, 6))
    flags = WINDOWS | {"batch_rows": 32, "shuffle": True, "patch_memory": memory}
    batches = stream("cube.zarr", **flags)
    first, second = first_cells(batches), first_cells(batches)
    assert first != second and first != first_cells(stream("cube.zarr", seed=1, **flags))
    assert first_cells(stream("cube.zarr", producers=3, epochs=2, **flags)) == first + second
    assert np.median([np.ptp(cells) for cells in first]) > 0.7 * 2000 * 72


@pytest.mark.parametrize("memory", [None, "1MiB"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_drop_last_gives_each_rank_the_same_full_batches(shuffle, memory):
    make_cube((2000, 12, 6))
    flags = WINDOWS | {"batch_rows": 50, "shuffle": shuffle, "patch_memory": memory}
    ranks = [stream("cube.zarr", rank=i, world_size=4, drop_last=True, **flags) for i in range(4)]
    cells = np.array([first_cells(batches) for batches in ranks])
    assert cells.shape == (4, 999 * 3 // 200, 50) and len(np.unique(cells)) == cells.size


@pytest.mark.parametrize("memory", ["6MiB", "512MiB"])
@pytest.mark.parametrize("shuffle", [[], ["--shuffle"]])
def test_an_epoch_decodes_each_chunk_about_once(glmfeed, shuffle, memory):
    make_cube((800, 64, 64), ((10, 32, 32), (25, 16, 64)))
    windows = ["--window=time=8,lat=16,lon=16", "--stride=time=2,lat=8,lon=8"]
    flags = ["--variables=cell,wind", *windows, "--patch-memory", memory, *shuffle]
    report = glmfeed.report("profile", "cube.zarr", *flags)
    assert report["rows"] == 397 * 7 * 7
    chunks = 80 * 4 + 32 * 4
    assert chunks <= report["decoded_chunks"] <= 1.25 * chunks


@pytest.mark.memory
@pytest.mark.parametrize("producers", [None, 2])
def test_the_trainer_keeps_to_its_memory(start_python, producers):
    make_cube()
    group = zarr.create_group("large.zarr")
    array = group.create_array(
        "field", shape=(4000, 256, 256), chunks=(8, 128, 128), dtype="f4", dimension_names=DIMS
    )
    for first in range(0, 4000, 200):
        array[first : first + 200] = 1
    code = f"""
import glmfeed, re
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
list(glmfeed.stream("cube.zarr", window=dict(time=4)))  # Loads the libraries.
before = peak()
batches = glmfeed.stream("large.zarr", window=dict(time=4, lat=64, lon=64), shuffle=True,
                         batch_rows=16, patch_memory="128MiB", producers={producers})
assert sum(len(batch["field"]) for batch in batches) == 16_000
print(peak() - before)
"""
    grown_kib = int(finish(start_python("-c", code)).stdout)
    assert grown_kib < 160 * 1024


def test_too_little_memory_says_how_much_is_enough():
    make_cube((40, 64, 64), ((40, 64, 64), (40, 64, 64)))
    with pytest.raises(InputError, match=r"patch_memory=\"\d+MiB\"") as error:
        stream("cube.zarr", **WINDOWS, patch_memory="64KiB")
    enough = str(error.value).split('"')[-2]
    assert len(list(stream("cube.zarr", **WINDOWS, patch_memory=enough, batch_rows=1000))) == 1


@pytest.mark.parametrize("version", [2, 3])
def test_values_are_decoded_as_xarray_does(version):
    values = np.random.default_rng(0).normal(280, 5, (9, 4))
    values[2, 1] = np.nan
    times = pd.date_range("1999-12-31 23:00", periods=9, freq="90min", unit="ns")
    xr.Dataset(
        {
            "packed": (DIMS[:2], values),
            "filled": (DIMS[:2], values.astype("f4")),
            "issued": ("time", times.where(np.arange(9) != 4) + pd.Timedelta(1, "ns")),
            "lead": ("time", times - times[0]),
        },
        {"time": times},
    ).to_zarr(
        "cube.zarr",
        zarr_format=version,
        encoding={
            "packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -9},
            "filled": {"_FillValue": -999.0},
            "time": {"units": "days since 1900-1-1 0:0:0", "dtype": "f8"},
        },
    )
    expected = xr.open_zarr("cube.zarr", chunks=None)
    batch = next(stream("cube.zarr", window={"time": 9}))
    for name, variable in expected.variables.items():
        np.testing.assert_array_equal(batch[name][0], variable.values, strict=True)


@pytest.mark.parametrize(
    ("units", "count", "expected"),
    [
        ("hours since 1-1-1 00:00:0.0", 17067072, "1948-01-01"),  # As in NCEP's reanalysis.
        ("seconds since 1992-10-8 15:15:42.5 -6:00", 1, "1992-10-08T21:15:43.5"),
        ("Days since 2000-01-01T00:00:00Z", 146097, "2400-01-01"),
    ],
)
def test_times_follow_the_cf_conventions(units, count, expected):
    xr.Dataset({"at": ("time", [count], {"units": units})}).to_zarr("cube.zarr")
    assert next(stream("cube.zarr", variables="at"))["at"][0] == np.datetime64(expected)


def test_what_an_array_cannot_hold_is_said():
    attributes = {"units": "days since 2000-01-01", "calendar": "noleap"}
    coordinates = {"time": ("time", [0, 59], attributes), "site": ("time", ["a", "b"])}
    xr.Dataset({"rain": ("time", [1.0, 2.0])}, coordinates).to_zarr("cube.zarr")
    with pytest.warns(RunWarning) as caught:
        batch = next(stream("cube.zarr", variables=["rain"]))
    assert {name: own.tolist() for name, own in batch.items()} == {"rain": [1, 2], "time": [0, 59]}
    text = " ".join(str(own.message) for own in caught)
    assert "noleap" in text and "site holds text" in text


@pytest.mark.parametrize("share", [0, 0.1, 0.25])
def test_windows_with_too_many_missing_values_are_left_out(share):
    data = make_cube()
    data.wind.values[3:9, 2:6, :3] = np.nan
    data.to_zarr("cube.zarr", mode="w")
    expected = [
        (time, lat, lon)
        for time, lat, lon in all_origins(data, **WINDOWS)
        if np.isnan(data.wind.values[time : time + 4, lat : lat + 5]).mean() <= share
    ]
    batches = stream("cube.zarr", **WINDOWS, max_missing=share, batch_rows=2)
    assert checked_origins(batches, data, WINDOWS["window"]) == expected and len(expected) < 27
    with pytest.raises(InputError, match=r'"wind" lacks 9 of its 120 .* time\[0\], lat\[0\]'):
        list(stream("cube.zarr", **WINDOWS, missing="error"))


@pytest.mark.filterwarnings("ignore:.*decodes each chunk")
@pytest.mark.parametrize("memory", [None, "300KiB"])
@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_ranks_share_the_windows_beside_gaps_evenly(shuffle, drop_last, memory):
    data = make_cube((1200, 12, 6))
    data.wind.values[100:500] = data.wind.values[800:, :6] = np.nan
    data.wind.values[np.random.default_rng(0).random(1200) < 0.1] = np.nan
    data.to_zarr("cube.zarr", mode="w", encoding={"wind": {"chunks": (8, 4, 3)}})
    expected = {
        int(data.cell.values[time, lat, 0])
        for time, lat, _ in all_origins(data, **WINDOWS)
        if not np.isnan(data.wind.values[time : time + 4, lat : lat + 5]).any()
    }
    flags = WINDOWS | {"batch_rows": 7, "shuffle": shuffle, "patch_memory": memory}
    flags |= {"max_missing": 0, "drop_last": drop_last, "world_size": 3}
    ranks = [stream("cube.zarr", rank=rank, **flags) for rank in range(3)]
    for _ in range(3):
        by_rank = [first_cells(batches) for batches in ranks]
        steps = [len(own) for own in by_rank]
        assert steps == [len(batches) for batches in ranks] and np.ptp(steps) <= (not drop_last)
        cells = [cell for own in by_rank for batch in own for cell in batch]
        assert len(cells) == len(expected & set(cells))
        assert len(cells) == (len(expected) // 21 * 21 if drop_last else len(expected))


def test_a_loop_without_batches_warns():
    for flags in [{}, {"drop_last": True, "shuffle": True}]:
        with pytest.warns(RunWarning, match="no batch"):
            assert not list(stream(np.full(9, np.nan), window={"dim_0": 2}, max_missing=0, **flags))


def test_objects_that_would_be_misread_are_refused():
    data = make_cube()
    packed = zarr.create_array({}, data=np.ones(3, "i2"), attributes={"scale_factor": 0.1})
    for given, message in [
        ([data.wind, data.cell], "xarray.merge"),
        (zarr.open_group("cube.zarr"), "by its path"),
        (xr.DataTree(data), "one node"),
        (packed, "scale_factor"),
    ]:
        with pytest.raises(InputError, match=message):
            stream(given)


def test_subgroups_and_complex_numbers_are_no_default_variables():
    data = make_cube(zarr_format=2)
    data.isel(time=slice(5)).to_zarr("cube.zarr", group="short", zarr_format=2)
    (data.wind * 1j).rename("wave").to_zarr("cube.zarr", mode="a")
    with pytest.warns(RunWarning, match="wave holds text or complex"):
        assert next(stream("cube.zarr", **WINDOWS)).keys() == data.variables.keys()
    assert next(stream(zarr.open_array("cube.zarr/wind"), **WINDOWS))["x"].shape == (27, 4, 5, 6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"variables": ["rain"]}, 'no variable "rain"; it has .*wind'),
        ({"window": {"level": 2}}, 'no dimension "level"; they have time, lat, lon'),
        ({"window": {"lat": 13}}, "12 steps, too few"),
        ({"window": {"lat": 0}}, "window"),
        ({"window": {"lat": 2}, "stride": {"time": 1}}, '"time" has no window'),
        ({"stride": {"time": 1}}, "stride needs window"),
        ({"window": {"lat": 2}, "max_missing": 2}, "max_missing"),
    ],
)
def test_a_mistake_is_named(flags, message):
    make_cube()
    with pytest.raises(InputError, match=message):
        stream("cube.zarr", **flags)


def test_two_variables_are_not_stacked_as_rows(glmfeed):
    make_cube()
    xr.open_zarr("cube.zarr", chunks=None).wind.rename("gust").to_zarr("cube.zarr", mode="a")
    assert "--variables" in glmfeed.refusal("cube.zarr/wind", "cube.zarr/gust", verb="profile")


class CountingStore(zarr.storage.WrapperStore):
    keys = []  # noqa: RUF012, since zarr copies a store as it opens it.

    async def get(self, key, *args, **options):
        self.keys.append(key)
        return await super().get(key, *args, **options)


@pytest.fixture
def store():
    make_cube((600, 12, 6))
    CountingStore.keys.clear()
    return CountingStore(zarr.storage.LocalStore("cube.zarr", read_only=True))


def reads_of(name):
    return [key for key in CountingStore.keys if key.startswith(f"{name}/c/")]


def test_a_dataset_is_read_lazily_and_each_chunk_once(store):
    data = xr.open_zarr(store, chunks=None)
    batches = stream(data, **WINDOWS, batch_rows=4, patch_memory="256KiB")
    first = next(batches)
    assert len(reads_of("cell")) < 120
    kept = [first, *batches]
    assert len(reads_of("cell")) <= 1.25 * 240
    assert checked_origins(kept, data.load(), WINDOWS["window"]) == all_origins(data, **WINDOWS)


def test_a_dataset_gives_its_own_values_and_not_those_of_its_store(store):
    data = xr.open_zarr(store, chunks=None).isel(time=slice(3, 90, 2), lat=slice(None, None, -1))
    data["wind"] = data.wind * 2
    seen = checked_origins(stream(data, **WINDOWS, shuffle=True), data, WINDOWS["window"])
    assert sorted(seen) == all_origins(data, **WINDOWS)


@pytest.mark.parametrize("kind", ["zarr", "xarray"])
def test_the_rows_of_a_stored_array_are_read_lazily(store, kind):
    make_cube((600, 128, 128), [(8, 64, 128)] * 2)
    array = zarr.open_group(store, mode="r")["wind"]
    if kind == "xarray":
        array = xr.open_zarr(store, chunks=None).wind
    batches = stream(array, batch_rows=8, prefetch=2)
    first = next(batches)
    assert len(reads_of("wind")) < 75
    rows = np.concatenate([batch["x"] for batch in [first, *batches]])
    np.testing.assert_array_equal(rows, np.asarray(array), strict=True)


def test_a_fit_reads_a_zarr_array():
    x = np.random.default_rng(0).normal(size=(500, 3))
    model = GLM().fit(zarr.create_array({}, data=x, chunks=(64, 2)), x @ [1, 2, 3])
    np.testing.assert_allclose(model.coef_, [1, 2, 3])


def test_an_array_without_names_has_numbered_dimensions():
    values = np.arange(40.0).reshape(10, 4)
    batch = next(stream(values, window={"dim_0": 3}, stride={"dim_0": 1}))
    assert (batch["x"] == np.lib.stride_tricks.sliding_window_view(values, (3, 4))[:, 0]).all()
    named = xr.DataArray(values, dims=("y", "x"), coords={"x": range(4)})
    assert next(stream(named, window={"y": 5})).keys() == {"values", "x"}


@pytest.mark.filterwarnings("ignore:.*given again")
def test_a_failing_store_ends_the_stream_with_its_error(store, monkeypatch):
    batches = stream(xr.open_zarr(store, chunks=None), **WINDOWS)

    async def fail(*_args, **_options):
        raise OSError("the disk is gone")

    monkeypatch.setattr(CountingStore, "get", fail)
    with pytest.raises((InputError, RunError), match="the disk is gone"):
        list(batches)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_patches_resume_and_refuse_other_windows(shuffle):
    make_cube((2000, 12, 6))
    flags = WINDOWS | {"batch_rows": 32, "shuffle": shuffle, "patch_memory": "1MiB"}
    batches = stream("cube.zarr", **flags)
    list(itertools.islice(batches, 41))
    state = json.loads(json.dumps(batches.state_dict()))
    resumed = stream("cube.zarr", **flags)
    resumed.load_state_dict(state)
    assert first_cells(resumed) == first_cells(batches)
    with pytest.raises(InputError, match="window, stride"):
        stream("cube.zarr", **flags | {"stride": {"time": 3}}).load_state_dict(state)


def test_a_sweep_measures_patches(glmfeed):
    make_cube()
    flags = ["--window=time=4", "--batch-rows=2", "--sweep-prefetch=2,4", "--seconds=0.05"]
    points = glmfeed.report("profile", "cube.zarr", "--producers=1", *flags)["points"]
    assert [(point["batch_rows"], point["prefetch"]) for point in points] == [(2, 2), (2, 4)]
