"""Whatever NumPy saves is read as NumPy reads it."""

import numpy as np
import pytest
from oracle import gap, save

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("byte_order", "memory_order"), ["<C", ">C", "<F", ">F"])
def test_every_dtype_and_order_is_decoded(glmfeed, dtype, byte_order, memory_order):
    values = np.random.default_rng(0).integers(-3, 100, (11, 3, 7))
    array = values.astype(np.dtype(dtype).newbyteorder(byte_order), order=memory_order)
    np.save("x.npy", array)
    out = glmfeed.decode("x.npy", "--batch-rows", 4)
    assert out.dtype == np.dtype("f8" if dtype == "g" else dtype)
    np.testing.assert_array_equal(out, array)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_fitted(glmfeed, dtype):
    random = np.random.default_rng(1)
    x, y = random.integers(0, 3, (400, 5)).astype(dtype), random.integers(0, 2, 400).astype(dtype)
    assert gap(glmfeed.fit(*save(x, y), "--family", "binomial"), x, y.astype(float)) < 1e-8


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_header_version_is_read(glmfeed, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, np.arange(5.0), version)
    np.testing.assert_array_equal(glmfeed.decode("x.npy"), np.arange(5.0))


def test_shards_of_different_types_join(glmfeed, tmp_path):
    (tmp_path / "parts").mkdir()
    parts = [
        np.full((3, 2), 2**40),
        np.zeros((0, 2), "f4"),
        np.asfortranarray([[0.5, np.nan], [1, 2]], "f4"),
    ]
    for number, part in enumerate(parts):
        np.save(f"parts/{number}.npy", part)
    np.testing.assert_array_equal(glmfeed.decode("parts"), np.concatenate(parts))
    report = glmfeed.report("inspect", "parts/*.npy")
    assert (report["rows"], report["columns"], report["batches"]) == (5, 2, 2)


def test_sparse_rows_are_written_in_full(glmfeed, tmp_path):
    (tmp_path / "rows.txt").write_text("1 2:5\n0 1:3\n")
    np.testing.assert_array_equal(
        glmfeed.decode("rows.txt", "--format", "libsvm"), [[0, 0, 5], [0, 3, 0]]
    )


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.ones(3, complex), "complex"),
        (np.array(["a"]), "text"),
        (np.array([{}]), "Python objects"),
        (np.zeros(3, "f4,i4"), "structured"),
        (np.float64(1), "one value"),
    ],
)
def test_an_array_that_is_no_matrix_is_refused(glmfeed, array, words):
    np.save("x.npy", array)
    assert words in glmfeed.run("inspect", "x.npy", code=2).stderr
