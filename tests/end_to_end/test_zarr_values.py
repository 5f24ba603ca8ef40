"""Zarr's filters give the values of numcodecs, and xarray's arrays those of xarray."""

import json
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray
import zarr
from numcodecs import BitRound, Delta, FixedScaleOffset, Quantize, Shuffle
from zarr.codecs import TransposeCodec
from zarr.codecs import numcodecs as wrapped
from zarr_stores import BIG, CHUNKS, store

pytestmark = pytest.mark.filterwarnings("ignore")

SMOOTH = 100 + 10 * np.random.default_rng(0).normal(size=(23, 5, 7))

# The array's type, and its filters.
FILTERS = {
    "bitround": ("f4", [BitRound(5)]),
    "shuffle": ("f8", [Shuffle(8)]),
    "shuffle of another size": ("i2", [Shuffle(3)]),
    "delta of floats": ("f4", [Delta("f4")]),
    "delta of half floats": ("f2", [Delta("f2")]),
    "delta of narrowed floats": ("f8", [Delta("f8", "f4")]),
    "delta of widened floats": ("f4", [Delta("f4", "f8")]),
    "delta that wraps": ("u1", [Delta("u1")]),
    "delta of narrowed integers": ("i8", [Delta("i8", "i2")]),
    "quantize": ("f8", [Quantize(2, "f8")]),
    "fixedscaleoffset": ("f8", [FixedScaleOffset(60.5, 3, "f8", "u1")]),
    "fixedscaleoffset in floats": ("f4", [FixedScaleOffset(0.1, 7.3, "f4")]),
    "fixedscaleoffset of integers": ("i4", [FixedScaleOffset(100, 0.3, "i4", "i1")]),
    "chain": ("f8", [FixedScaleOffset(0, 100, "f8", "i4"), Delta("i4", "i2"), Shuffle(2)]),
}
ONLY_VERSION_2 = {
    "narrowed quantize": ("f8", [Quantize(1, "f8", "f2")]),
    "big-endian delta": (">i4", [Delta(">i4", ">i2")]),
    "big-endian floats": (">f8", [FixedScaleOffset(1, 10, ">f8", "<i2")]),
    "shuffle first": ("i4", [Shuffle(4), Delta("u1")]),
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", FILTERS | ONLY_VERSION_2)
def test_filters_of_version_2_give_zarrs_values(glmfeed, name, order):
    dtype, filters = (FILTERS | ONLY_VERSION_2)[name]
    store(SMOOTH.astype(dtype), zarr_format=2, filters=filters, order=order)
    np.testing.assert_array_equal(glmfeed.decode("a.zarr"), zarr.open_array("a.zarr")[:])


@pytest.mark.parametrize("shards", [None, (12, 4, 4)], ids=str)
@pytest.mark.parametrize("name", FILTERS)
def test_filters_of_version_3_give_zarrs_values(glmfeed, name, shards):
    dtype, filters = FILTERS[name]
    own = [getattr(wrapped, type(each).__name__)(**each.get_config()) for each in filters]
    shuffles = [each for each in own if isinstance(each, wrapped.Shuffle)]
    store(
        SMOOTH.astype(dtype),
        filters=[each for each in own if not isinstance(each, wrapped.Shuffle)],
        compressors=[*shuffles, zarr.codecs.ZstdCodec()],
        shards=shards,
    )
    expected = zarr.open_array("a.zarr")[:]
    np.testing.assert_array_equal(glmfeed.decode("a.zarr"), expected, strict=True)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_a_long_delta_keeps_every_bit_of_large_integers(glmfeed, dtype):
    values = np.random.default_rng(0).integers(2**64, size=3000, dtype="u8").view(dtype)
    filters = [Delta(dtype), Shuffle(8)]
    store(values, chunks=(2500,), zarr_format=2, filters=filters, compressors=numcodecs.Zlib())
    np.testing.assert_array_equal(glmfeed.decode("a.zarr"), values, strict=True)


def test_a_filter_is_undone_beside_a_transpose_and_big_endian_bytes(glmfeed):
    filters = [TransposeCodec(order=(1, 0, 2)), wrapped.Delta(dtype="i4", astype="i2")]
    store(SMOOTH.astype("i4"), filters=filters, serializer=BIG)
    np.testing.assert_array_equal(glmfeed.decode("a.zarr"), SMOOTH.astype("i4"))


def change(path, **keys):
    path = Path(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


WIDEN = {"id": "delta", "dtype": "u1", "astype": "u8"}
SCALE = {"id": "fixedscaleoffset", "dtype": "f4", "scale": 1, "offset": 0}


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([{"id": "delta"}], 'null as its "dtype"'),
        ([{"id": "delta", "dtype": "<c8"}], "not a real number"),
        ([{"id": "delta", "dtype": ""}], "not a real number"),
        ([{"id": "delta", "dtype": "|b1"}], 'as its "dtype"'),
        ([{"id": "delta", "dtype": "f4", "astype": 4}], '4 as its "astype"'),
        ([{"id": "delta", "dtype": "f8", "astype": "u1"}], "too many numbers"),
        ([{"id": "delta", "dtype": "u1", "astype": "f8"}], "damaged"),
        ([{"id": "quantize", "dtype": "i4"}], 'as its "dtype"'),
        ([{"id": "shuffle", "elementsize": -4}], '-4 as its "elementsize"'),
        ([{"id": "shuffle", "elementsize": 2**63}], 'as its "elementsize"'),
        ([{"id": "shuffle", "elementsize": 7}], "no whole number"),
        ([{"id": "bitround", "keepbits": "all"}], 'as its "keepbits"'),
        ([SCALE | {"scale": 0}], '0 as its "scale"'),
        ([SCALE | {"offset": float("nan")}], 'as its "offset"'),
        ([SCALE | {"dtype": "i4", "scale": 1e-300}], "fits no integer"),
        ([WIDEN] * 2, "over 8 times"),
        ([{"id": "shuffle"}] * 1000, "over 16 codecs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_filters_are_refused(glmfeed, filters, message):
    store(zarr_format=2, compressors=None)
    change("a.zarr/.zarray", filters=filters)
    assert message in glmfeed.run("profile", "a.zarr", code=2).stderr


def codec(name, **settings):
    return {"name": name, "configuration": settings}


DELTA = codec("numcodecs.delta", dtype="f4")


def shards(index):
    return codec("sharding_indexed", chunk_shape=CHUNKS, codecs=["bytes"], index_codecs=index)


@pytest.mark.parametrize(
    ("codecs", "message"),
    [
        (["bytes", DELTA], "out of order"),
        (["numcodecs.shuffle", "bytes"], "out of order"),
        ([codec("numcodecs.delta", dtype="f8"), "bytes"], "the items are float32"),
        ([DELTA, codec("transpose", order=[2, 1, 0]), "bytes"], "follows a delta"),
        ([codec("numcodecs.delta", astype="f8"), shards(["bytes"])], "outside the shards"),
        ([shards(["numcodecs.delta", "bytes"])], "not of a fixed size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misplaced_filters_are_refused(glmfeed, codecs, message):
    change(Path(store()) / "zarr.json", codecs=codecs)
    assert message in glmfeed.run("profile", "a.zarr", code=2).stderr


NAN = np.nan
UNSIGNED = {"dtype": "i1", "_Unsigned": "true"}
# The values, and their encoding.
VARIABLES = {
    "short": ([1, NAN, 0, -3], {"dtype": "i2", "_FillValue": -9999}),
    "byte": ([1, NAN, 0, 254], {"dtype": "u1", "_FillValue": 255}),
    "marked": ([1, NAN, 0, 3], {"dtype": "i4", "missing_value": -1}),
    "packed_zero": ([1.5, NAN, 2, 3], {"dtype": "u2", "scale_factor": 0.5, "_FillValue": 0}),
    "long": ([2**62, NAN, 0, -(2**60)], {"dtype": "i8", "_FillValue": -(2**63) + 2}),
    "long_unsigned": (np.array([2**63, 2**64 - 2, 0, 1], "u8"), {"_FillValue": 2**64 - 2}),
    "exact": (np.array([2**62 + 1, 0, -(2**62) - 1, 1]), {}),
    "truths": (np.array([True, False, False, True]), {}),
    "truths_as_bytes": (np.array([True, False, False, True]), {"dtype": "i1"}),
    "unsigned": ([200, NAN, 0, 127], UNSIGNED | {"_FillValue": -1}),
    "unsigned_packed": ([400, NAN, 0, 2], UNSIGNED | {"_FillValue": -1, "scale_factor": 2.0}),
    "signed": ([-100, NAN, 0, 127], {"dtype": "u1", "_Unsigned": "false", "_FillValue": 99}),
}


@pytest.mark.parametrize("version", [2, 3])
def test_what_xarray_wrote_has_xarrays_values(glmfeed, version):
    data = xarray.Dataset({name: ("n", values) for name, (values, _) in VARIABLES.items()})
    data["unsigned_exact"] = ("n", np.array([-3, 0, 1, 2**62 + 1]), {"_Unsigned": "true"})
    encoding = {name: own | {"chunks": (1,)} for name, (_, own) in VARIABLES.items()}
    data.to_zarr("d.zarr", zarr_format=version, encoding=encoding)
    for name, expected in xarray.open_zarr("d.zarr", chunks=None).items():
        found = glmfeed.decode(f"d.zarr/{name}")
        # As Python's numbers, which compare exactly.
        np.testing.assert_equal(found.tolist(), expected.values.tolist(), name)


@pytest.mark.parametrize(
    ("values", "fill", "attributes"),
    [([1, -1, 0], -1, {}), ([True, False, True], False, {"_ARRAY_DIMENSIONS": ["n"]})],
)
def test_other_fill_values_stay_data(glmfeed, values, fill, attributes):
    store(np.array(values), chunks=(2,), zarr_format=2, fill_value=fill, attributes=attributes)
    assert glmfeed.decode("a.zarr").tolist() == values
