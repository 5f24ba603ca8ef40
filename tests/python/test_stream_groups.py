"""A Zarr group streams all its arrays, where a listing or consolidated metadata names them."""

import numpy as np
import pytest
import xarray as xr
import zarr
from glmfeed import InputError, stream
from numpy.testing import assert_array_equal
from object_servers import Server

pytestmark = [
    pytest.mark.usefixtures("glmfeed"),
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
]

WIND = np.arange(24.0).reshape(6, 4)
LAND = np.array([1, 0, 0, 1])
CUBE = xr.Dataset(
    {"wind": (("time", "lat"), WIND), "rain": (("time", "lat"), -WIND), "land": ("lat", LAND)},
    {"time": np.arange(6) * 10},
)


@pytest.fixture
def url(glmfeed):
    server = Server(glmfeed.folder)
    yield server.url
    server.close()


def joined(batches):
    kept = list(batches)
    return {name: np.concatenate([batch[name] for batch in kept]) for name in kept[0]}


def check_rows(rows):
    assert rows.keys() == {"wind", "rain", "land", "time"}
    assert_array_equal(rows["wind"], WIND)
    assert_array_equal(rows["rain"], -WIND)
    assert_array_equal(rows["land"], np.tile(LAND, (6, 1)))
    assert_array_equal(rows["time"], np.arange(6) * 10)


@pytest.mark.parametrize("feed", [{}, {"producers": 2}])
def test_a_group_streams_what_its_dataset_does(feed):
    CUBE.to_zarr("cube.zarr", consolidated=False)
    check_rows(joined(stream("cube.zarr", batch_rows=4, **feed)))
    check_rows(joined(stream(CUBE, batch_rows=4)))


def test_a_group_of_one_array_is_that_array():
    CUBE[["wind"]].to_zarr("cube.zarr")
    rows = joined(stream("cube.zarr"))
    assert rows.keys() == {"x"}
    assert_array_equal(rows["x"], WIND)


def test_arrays_without_dimension_names_share_only_their_rows():
    group = zarr.create_group("set.zarr")
    group.create_array("images", data=WIND.reshape(6, 2, 2))
    group.create_array("labels", data=WIND[:, :3])
    rows = joined(stream("set.zarr"))
    assert_array_equal(rows["images"], WIND.reshape(6, 2, 2))
    assert_array_equal(rows["labels"], WIND[:, :3])
    assert joined(stream("set.zarr", target="labels")).keys() == {"x", "y"}
    group.create_array("short", data=WIND[:5])
    with pytest.raises(InputError, match=r"5 steps in .*short, but 6"):
        stream("set.zarr")


def test_the_fields_of_patches_apply_to_a_group_and_not_to_an_array():
    CUBE.assign(wind=CUBE.wind.where(CUBE.time != 20)).to_zarr("cube.zarr")
    rows = joined(stream("cube.zarr", max_missing=0, patch_memory="1MiB"))
    assert rows["time"].tolist() == [0, 10, 30, 40, 50]
    for name, value in {"max_missing": 0, "patch_memory": "1MiB"}.items():
        with pytest.raises(InputError, match=f"{name} needs window or variables"):
            stream("cube.zarr/wind", **{name: value})


def test_a_profile_takes_a_group_whose_chunks_are_several_blocks(glmfeed):
    group = zarr.create_group("set.zarr")
    for name in "ab":
        group.create_array(name, data=np.ones((600, 500)), chunks=(600, 500))
    report = glmfeed.report("profile", "set.zarr")
    assert (report["rows"], report["bytes"]) == (600, 2 * 600 * 500 * 8)


@pytest.mark.parametrize("subgroup", ["", "a/b"])
@pytest.mark.parametrize("version", [2, 3])
def test_consolidated_metadata_names_the_arrays_over_http(url, version, subgroup):
    CUBE.to_zarr("cube.zarr", group=subgroup or None, zarr_format=version, consolidated=True)
    path = f"{url}/cube.zarr/{subgroup}"
    check_rows(joined(stream(path)))
    rows = joined(stream(path, window={"time": 3}))
    assert rows.keys() == {"wind", "rain", "time"}
    assert_array_equal(rows["wind"], WIND.reshape(2, 3, 4))
    with pytest.raises(InputError, match='no variable "snow"; it has land, rain, wind'):
        stream(path, variables="snow")


@pytest.mark.parametrize("version", [2, 3])
def test_a_group_that_nothing_lists_is_refused_with_the_remedies(url, version):
    CUBE.to_zarr("cube.zarr", zarr_format=version, consolidated=False)
    path = f"{url}/cube.zarr"
    for flags in {}, {"window": {"time": 3}}:
        with pytest.raises(InputError, match=r"cannot be listed.*consolidate_metadata.*variables"):
            stream(path, **flags)
    with pytest.raises(InputError, match="has no such array"):
        stream(path, features="snow")
    check_rows(joined(stream(path, variables=["wind", "rain", "land"])))
    zarr.consolidate_metadata("cube.zarr")
    check_rows(joined(stream(path)))
