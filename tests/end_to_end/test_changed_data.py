"""A producer whose copy of the data differs is found out, and one whose copy is equal is not."""

import contextlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import stored_data
import zarr
from models import bits
from program import finish, free_address, read_until
from stored_data import named

pytestmark = pytest.mark.filterwarnings("ignore")


def two_copies(write):
    os.mkdir("first")
    with contextlib.chdir("first"):
        args = write()
    shutil.copytree("first", "second", copy_function=shutil.copyfile)
    return args


def hand_over(glmfeed, args, code):
    """The first producer describes the data and leaves, and the second has to read it."""
    address = free_address()
    trainer = glmfeed.start("fit", *named(args), "--listen", address, "-o", "model.json")
    first = glmfeed.start("produce", "--connect", address, "--root", "first", "--delay", "1h")
    read_until(trainer, " batch")
    first.terminate()
    glmfeed.start("produce", "--connect", address, "--root", "second")
    return finish(trainer, code).stderr


def change_a_digit(path):
    """Changes one digit past the middle of the file, whose size stays."""
    content = bytearray(path.read_bytes())
    at = next(i for i in range(len(content) * 4 // 7, len(content)) if content[i] in b"1234")
    content[at] += 1
    path.write_bytes(content)


@pytest.mark.parametrize("write", [stored_data.npy, stored_data.zarr_2, stored_data.phy])
def test_an_equal_copy_in_another_place_gives_the_same_fit(glmfeed, write):
    args = two_copies(write)
    expected = glmfeed.fit(*named(args, "first/"))
    hand_over(glmfeed, args, code=0)
    assert bits(glmfeed.model()) == bits(expected)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (stored_data.npy, "x.npy"),
        (stored_data.npy, "y.npy"),
        (stored_data.npy, "w.npy"),
        (stored_data.csv, "table.csv"),
        (stored_data.packed_csv, "2.csv.zst"),
        (stored_data.libsvm, "data.svm"),
        (stored_data.zarr_2, "x.zarr/3.0"),
        (stored_data.zarr_shards, "store/x/c/1/0"),
        (stored_data.phy, "speed.csv"),
    ],
)
def test_one_changed_byte_in_a_small_file_is_found(glmfeed, write, name):
    args = two_copies(write)
    change_a_digit(Path("second", name))
    log = hand_over(glmfeed, args, code=2)
    array = name.removesuffix("/3.0").removesuffix("/c/1/0")
    assert f"{array}: the content is not" in log and "producers see different data" in log


@pytest.mark.parametrize("change", ["attributes", "absent chunk"])
def test_other_zarr_metadata_or_a_lost_chunk_is_found(glmfeed, change):
    args = two_copies(stored_data.zarr_2)
    if change == "attributes":
        zarr.open_array("second/x.zarr").attrs["scale_factor"] = 2.0
    else:
        os.remove("second/x.zarr/4.0")
    assert "x.zarr: the content is not" in hand_over(glmfeed, args, code=2)


def test_a_changed_stretch_of_a_large_file_is_found(glmfeed):
    def write():
        np.lib.format.open_memmap("x.npy", "w+", "f4", (20_000, 1000))
        np.save("y.npy", np.arange(20_000.0))
        return ["@x.npy", "--labels", "@y.npy"]

    args = two_copies(write)
    np.load("second/x.npy", "r+")[7_000:10_000] = 1
    assert "x.npy: the content is not" in hand_over(glmfeed, args, code=2)
