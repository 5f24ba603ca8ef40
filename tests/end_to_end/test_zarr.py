"""What zarr-python and xarray write is read as they read it."""

import json
import os
from pathlib import Path

import numcodecs
import numpy as np
import oracle
import pytest
import xarray
import zarr
from program import finish, free_address
from zarr import codecs
from zarr_stores import BIG, CUBE, store

pytestmark = pytest.mark.filterwarnings("ignore")


def shard(chunks, *inner, **options):
    return codecs.ShardingCodec(chunk_shape=chunks, codecs=inner or [BIG], **options)


LAYOUTS = {
    "v2 blosc F": {
        "zarr_format": 2,
        "order": "F",
        "compressors": numcodecs.Blosc("zstd", shuffle=2),
    },
    "v2 zlib, slashes": {
        "zarr_format": 2,
        "compressors": numcodecs.Zlib(),
        "chunk_key_encoding": {"name": "v2", "separator": "/"},
    },
    "v2 gzip": {"zarr_format": 2, "compressors": numcodecs.GZip()},
    "v2 lz4": {"zarr_format": 2, "compressors": numcodecs.LZ4()},
    "v2 raw": {"zarr_format": 2, "compressors": None},
    "v3 zstd": {},
    "v3 dots": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "v3 with v2 keys": {"chunk_key_encoding": {"name": "v2"}},
    "v3 chain": {
        "serializer": BIG,
        "compressors": [codecs.Crc32cCodec(), codecs.BloscCodec(), codecs.GzipCodec()],
    },
    "v3 two transposes": {
        "filters": [codecs.TransposeCodec(order=order) for order in [(1, 2, 0), (0, 2, 1)]]
    },
    "v3 shards": {"shards": (12, 4, 4), "filters": [codecs.TransposeCodec(order=(2, 0, 1))]},
    "v3 index first": {
        "compressors": None,
        "serializer": shard((3, 1, 2), index_location="start", index_codecs=[BIG]),
    },
    "v3 nested shards": {"compressors": None, "serializer": shard((3, 2, 2), shard((1, 1, 2)))},
    "v3 compressed shards": {"serializer": shard((2, 2, 2))},
    "one chunk beyond the array": {"chunks": (40, 9, 9)},
    "chunks of one column": {"chunks": (23, 1, 1)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_decoded(glmfeed, layout):
    values = CUBE.copy()
    values[6:12] = 0  # These chunks are left out.
    path = store(values, fill_value=0, **LAYOUTS[layout])
    np.testing.assert_array_equal(glmfeed.decode(path, "--batch-rows", 5), values, strict=True)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("?", True),
        ("i1", -3),
        (">i2", -300),
        ("u4", 4e9),
        ("i8", -(2**62) - 1),
        ("u8", 2**64 - 2),
        ("f2", -1.5),
        ("f2", 1e-7),
        (">f4", np.nan),
        ("f8", -np.inf),
    ],
)
def test_absent_chunks_are_the_fill_value_and_are_counted(glmfeed, version, dtype, fill):
    fill = np.array(fill).astype(dtype)[()]
    array = zarr.create_array(
        "a.zarr", shape=(9, 3), chunks=(4, 2), dtype=dtype, fill_value=fill, zarr_format=version
    )
    array[:4, :2] = [[0, 1]]
    np.testing.assert_array_equal(glmfeed.decode("a.zarr", "--batch-rows", 3), array[:])
    done = glmfeed.run("profile", "a.zarr", "--batch-rows", 3, "--passes", 2, "--json")
    assert json.loads(done.stdout)["absent_chunks"] == 5
    assert "5 chunks are absent" in done.stderr


@pytest.mark.parametrize("version", [2, 3])
def test_xarrays_packing_and_missing_values_are_undone(glmfeed, version):
    values = np.array([[273.15, np.nan], [0, 280.5], [300.25, 290]])
    names = ["packed", "masked", "plain", "narrow"]
    data = xarray.Dataset(dict.fromkeys(names, (("time", "x"), values)), {"time": [1, 2, 3]})
    data["label"] = ("time", np.array([0, 1, 0], "i4"))
    data["plain"].attrs["valid_max"] = np.inf
    encoding = {
        "packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32768},
        "masked": {"_FillValue": -9999.0},
        "narrow": {"dtype": "f4", "missing_value": 1e20, "_FillValue": None},
    }
    data.to_zarr("d.zarr", zarr_format=version, encoding=encoding)
    expected = xarray.open_zarr("d.zarr", chunks=None)
    for name in [*names, "label"]:
        np.testing.assert_allclose(glmfeed.decode(f"d.zarr/{name}"), expected[name], atol=1e-4)
    error = glmfeed.refusal("d.zarr")
    assert "d.zarr/masked" in error and "d.zarr/time" not in error


@pytest.mark.parametrize(
    ("extra", "expected"), [({}, [0, 1, 0]), ({"scale_factor": 2}, [np.nan, 2, np.nan])]
)
def test_a_fill_value_of_zero_is_data_in_unpacked_integers(glmfeed, extra, expected):
    attributes = {"_ARRAY_DIMENSIONS": ["n"], **extra}
    store(np.array([0, 1, 0]), chunks=(2,), zarr_format=2, fill_value=0, attributes=attributes)
    np.testing.assert_array_equal(glmfeed.decode("a.zarr"), expected)


@pytest.mark.threads
def test_a_group_is_fitted_with_its_rows_flattened(glmfeed):
    x, y = oracle.make_problem("poisson", 900, 6)
    group = zarr.open_group("g.zarr")
    group.create_array("deep/x", data=x.reshape(-1, 2, 3), chunks=(250, 1, 2))
    group.create_array("y", data=y, chunks=(170,))
    np.save("y.npy", y)
    job = ["--family", "poisson", "--batch-rows", 64]
    expected = glmfeed.fit(*oracle.save(x, y), *job)["coef"]
    assert (
        glmfeed.fit("g.zarr/deep/x", "--labels", "g.zarr/y", *job, "--producers", 3)["coef"]
        == expected
    )
    assert glmfeed.fit("g.zarr", "--target", "y", *job)["coef"] == expected
    assert (
        glmfeed.fit("g.zarr", "--features", "deep/x", "--labels", "y.npy", *job)["coef"] == expected
    )
    assert "it has g.zarr/deep/x, g.zarr/y" in glmfeed.refusal("g.zarr", "--target", "z")


def test_a_folder_of_stores_is_one_data_set(glmfeed):
    store(CUBE[:10], "parts/a.zarr")
    store(CUBE[10:], "parts/b", zarr_format=2)
    np.testing.assert_array_equal(glmfeed.decode("parts"), CUBE)


@pytest.mark.threads
@pytest.mark.parametrize("feed", [[], ["--producers", 4]], ids=str)
def test_a_chunk_is_not_decoded_again_for_each_batch(glmfeed, feed):
    store(np.arange(4000 * 6.0).reshape(-1, 6), chunks=(500, 2))
    report = glmfeed.report("profile", "a.zarr", "--batch-rows", 20, *feed)
    assert report["batches"] == 200
    assert 24 <= report["decoded_chunks"] <= 24 + 3 * report["retries"]


def test_default_batches_follow_the_chunks(glmfeed):
    store(np.ones((1000, 8)), chunks=(120, 8))
    for size, batches in (("16KiB", 5), ("3KiB", 25)):  # 256 rows become 240, and 48 become 40.
        assert glmfeed.report("inspect", "a.zarr", "--batch-bytes", size)["batches"] == batches


@pytest.mark.parametrize(
    "layout",
    [
        "v2 blosc F",
        "v2 zlib, slashes",
        "v2 gzip",
        "v2 lz4",
        "v2 raw",
        "v3 zstd",
        "v3 chain",
        "v3 shards",
    ],
)
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_damaged_chunk_is_named(glmfeed, layout, kept):
    store(**LAYOUTS[layout])
    chunk = max(path for path in Path("a.zarr").rglob("[0-9]*") if path.is_file())
    os.truncate(chunk, int(kept * chunk.stat().st_size))
    assert f"{chunk}: the chunk is damaged" in glmfeed.run("profile", "a.zarr", code=2).stderr


def test_one_wrong_bit_fails_the_checksum(glmfeed):
    store(compressors=[codecs.Crc32cCodec()])
    chunk = Path("a.zarr/c/1/0/0")
    chunk.write_bytes(bytes([chunk.read_bytes()[0] ^ 1]) + chunk.read_bytes()[1:])
    assert (
        "c/1/0/0: the chunk is damaged: its crc32c"
        in glmfeed.run("profile", "a.zarr", code=2).stderr
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"codecs": [{"name": "bytes"}, {"name": "numcodecs.bz2"}]},
            'codec "numcodecs.bz2" is unknown',
        ),
        ({"codecs": [{"name": "zstd"}, {"name": "bytes"}]}, "out of order"),
        ({"data_type": "complex64"}, '"complex64" is not a real number'),
        ({"shape": [23, 5]}, "differ in axes"),
        ({"shape": [-1, 5, 7]}, "is no shape"),
        (
            {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2**40] * 3}}},
            "over 2 GiB",
        ),
        ({"chunk_grid": {"name": "rectilinear"}}, "rectilinear"),
        ({"storage_transformers": [{"name": "other"}]}, "other"),
        ({"fill_value": "none"}, '"none" is not a number'),
        ({"chunk_key_encoding": None}, "zarr.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(glmfeed, change, message):
    path = Path(store()) / "zarr.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert message in glmfeed.run("inspect", "a.zarr", code=2).stderr


def test_a_chunk_outside_the_root_is_not_read_or_taken_for_absent(glmfeed):
    store(path="data/a.zarr")
    Path("data/a.zarr/c/0/0/0").rename("secret")
    Path("data/a.zarr/c/0/0/0").symlink_to(Path("secret").resolve())
    address = free_address()
    glmfeed.start("produce", "--connect", address, "--root", "data")
    assert (
        "outside the producer's root"
        in finish(glmfeed.start("profile", "a.zarr", "--listen", address), 2).stderr
    )
