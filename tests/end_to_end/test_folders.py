"""Folders, globs and links give each live row once, and name what they leave out."""

import bz2
import lzma
import os
from pathlib import Path

import numpy as np
import pytest
from line_files import fit_line, touch, write


def test_links_are_followed_without_loops_or_repeats(glmfeed):
    write("t/a/0.csv", 1)
    write("other/0.csv", 3)
    write("outside.csv", 100)
    for link, target in {
        "b": "../other",
        "c": "../other",
        "0": "a",
        "up": "..",
        "a/t": "..",
    }.items():
        os.symlink(target, f"t/{link}")
    os.symlink("0.csv", "t/a/latest.csv")
    log = fit_line(glmfeed, "t", files=2, slope=2)["log"]
    assert all(name in log for name in ["t/c", "t/0", "t/up", "t/a/t", "t/a/latest.csv"])
    files = glmfeed.report("inspect", "t", "--target", "y")["files"]
    assert [file["path"] for file in files] == ["t/a/0.csv", "t/b/0.csv"]
    fit_line(glmfeed, "t/[0ab]/*.csv", files=2, slope=2)


def test_a_link_out_of_the_roots_is_refused(glmfeed):
    write("root/t/a.csv")
    write("other/b.csv")
    os.symlink("../../other", "root/t/more")
    error = glmfeed.refusal("t", "--target", "y", *glmfeed.start_rooted_producer("root"))
    assert "t/more: this lies outside the producer's root" in error


@pytest.mark.parametrize("start", ["", "s3://"])
def test_parquet_files_need_no_ending_and_other_members_are_named(glmfeed, buckets, start):
    for name, slope in {"a.parquet": 1, "000000_0": 2, "part-1.c000": 6}.items():
        write(f"b/t/{name}", slope)
    strays = ["a.parquet.bak", "_old.parquet"]
    for name in [*strays, "_temporary/0/a.parquet", "_metadata"]:
        write(f"b/t/{name}", 100)
    for name in "README", "notes.txt", "_SUCCESS", ".a.parquet.crc":
        touch(f"b/t/{name}", "PAR1,x\n")
    log = fit_line(glmfeed, f"{start}b/t", files=3, slope=3)["log"]
    assert all(f"b/t/{name}" in log for name in [*strays, "README", "notes.txt"])
    assert not any(name in log for name in ["_SUCCESS", "_temporary", "_metadata", ".crc"])
    fit_line(glmfeed, f"{start}b/t/000000_0", files=1, slope=2)


def test_members_packed_with_bzip2_or_xz_are_read(glmfeed):
    for name, slope, pack in (
        ("a.csv", 1, bytes),
        ("b.csv.bz2", 2, bz2.compress),
        ("c.csv.xz", 6, lzma.compress),
    ):
        write("plain.csv", slope)
        touch(f"t/{name}")
        Path(f"t/{name}").write_bytes(pack(Path("plain.csv").read_bytes()))
    fit_line(glmfeed, "t", files=3, slope=3)


@pytest.mark.parametrize("start", ["", "s3://"])
def test_a_glob_passes_over_markers(glmfeed, buckets, start):
    write("b/t/day1/0.csv", 2)
    write("b/t/_temporary/0.csv", 100)
    write("b/t/day1/_extra.csv", 4)
    touch("b/t/_SUCCESS")
    touch("b/t/day1/_committed_17")
    for pattern in "*", "*/*", "*/0.csv":
        fit_line(glmfeed, f"{start}b/t/{pattern}", files=1, slope=2)
    fit_line(glmfeed, f"{start}b/t/day1/_*.csv", files=1, slope=4)
    as_a_shell_expands_it = [f"{start}b/t/{name}" for name in ("_SUCCESS", "_temporary", "day1")]
    fit_line(glmfeed, *as_a_shell_expands_it, files=1, slope=2)


def test_labels_are_found_as_features_are(glmfeed):
    for folder in "x", "y", "more":
        os.makedirs(folder)
    np.save("x/all.npy", np.arange(6.0)[:, None])
    np.save("y/a.npy", [0.0, 2, 4])
    np.save("more/a.npy", [6.0, 8, 10])
    os.symlink("../more", "y/b")
    touch("y/_SUCCESS")
    assert glmfeed.fit("x", "--labels", "y/*")["coef"][0] == pytest.approx([2])
    touch("y/c.npz")
    assert "y/c.npz" in glmfeed.fit("x", "--labels", "y")["log"]
    os.makedirs("more/_delta_log")
    assert "Delta" in glmfeed.refusal("x", "--labels", "y")
