"""Seeded properties: however a table is saved, it reads back as the same values."""

import bz2
import gzip
import lzma
import random
from pathlib import Path

import numpy as np
import pytest
from numcodecs import Zstd
from numpy.testing import assert_array_equal

LEVELS = ["Oslo", "Zürich", 'the "old" town', "a,b;c", "two\nlines", "ends\n\nthus", "5€", "=1+1"]
PACKERS = {
    "": bytes,
    ".gz": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:], 1),
    ".zst": lambda data: Zstd().encode(data[:99]) + Zstd().encode(data[99:]),
    ".bz2": lambda data: bz2.compress(data[:99]) + bz2.compress(data[99:], 1),
    ".xz": lambda data: lzma.compress(data[:99]) + lzma.compress(data[99:], preset=0),
}


def pack(draw, name, data):
    ending = draw.choice(["", *PACKERS])
    Path(name + ending).write_bytes(PACKERS[ending](data))
    return name + ending


def save_table(draw, name, columns):
    """Writes the columns in a dialect that is drawn at random, and returns the file's name."""
    delimiter, mark = draw.choice(",;\t|"), draw.choice(".,")
    thousands = draw.choice(["", "", " ", "\u00a0", "'", "," if mark == "." else "."])
    truths = draw.choice([("False", "True"), ("FALSE", "TRUE"), ("false", "true")])
    missing = draw.choice(["", "NA", "NaN", "N/A", "null"])
    pad, quotes_all, has_index = draw.choice(["", " "]), draw.random() < 0.3, draw.random() < 0.3

    def cell(value):
        if value is None:
            return pad + (missing or '""' * quotes_all)  # In quotes, NA would be a level.
        if isinstance(value, bool):
            text = truths[value]
        elif isinstance(value, str):
            text = value
        else:
            text = f"{value:,}".translate({ord(","): thousands, ord("."): mark})
        if quotes_all or any(special in text for special in delimiter + '"\n'):
            text = '"' + text.replace('"', '""') + '"'
        return pad + text

    names = draw.sample(list(columns), len(columns))
    lines = draw.choice([[], ["Export"], ["Trial, final; v2", ""], ["Title" + delimiter * 4]])
    rows = [[draw.choice([str.upper, str])(name) for name in names]]
    for i, row in enumerate([*rows, *zip(*(columns[name] for name in names), strict=True)]):
        lines.append(delimiter.join(map(cell, [str(i or "")] * has_index + list(row))))
        if draw.random() < 0.05:
            lines.append(draw.choice(["", "  ", delimiter * 3]))
    newline = draw.choice(["\n", "\r\n", "\r"])
    encoding = draw.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
    return pack(draw, name, (newline.join(lines) + draw.choice(["", newline])).encode(encoding))


def draw_columns(draw, rows):
    def column(value):
        return [None if i > 8 and draw.random() < 0.03 else value(i) for i in range(rows)]

    return {
        "dose": column(lambda _: round(draw.uniform(-3e3, 3e6), 2)),
        "site": column(lambda i: LEVELS[i] if i < 8 else draw.choice(LEVELS)),
        "größe": column(lambda _: draw.randrange(5000)),
        "smoker": column(lambda _: draw.random() < 0.5),
    }


def expand(columns):
    sites = [[np.nan if s is None else s == one for one in sorted(LEVELS)] for s in columns["site"]]
    return np.c_[np.array([columns[key] for key in ("dose", "größe", "smoker")], float).T, sites]


def check_shards(glmfeed, draw, sizes, *flags):
    shards = [draw_columns(draw, rows) for rows in sizes]
    files = [save_table(draw, f"{i}.csv", shard) for i, shard in enumerate(shards)]
    features = ["--features", "dose,größe,smoker,site", "--keep-all-levels"]
    shown = glmfeed.report("inspect", *files, *features, *flags, "-o", "x.npy")
    assert list(shown["levels"].values()) == [sorted(LEVELS)]
    assert_array_equal(np.load("x.npy"), np.concatenate([expand(shard) for shard in shards]))


@pytest.mark.parametrize("seed", range(60))
def test_a_table_reads_back(glmfeed, seed):
    draw = random.Random(seed)
    sizes = [draw.randrange(10, 200) for _ in range(3)]
    check_shards(glmfeed, draw, sizes, "--batch-rows", draw.randrange(1, 99))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.large
def test_a_table_of_several_chunks_reads_back(glmfeed, seed):
    check_shards(glmfeed, random.Random(seed), [300_000], "--producers", 2, "--batch-rows", 9999)


@pytest.mark.parametrize("ending", [".gz", ".zst"])
@pytest.mark.large
def test_a_packed_file_beyond_what_stays_unpacked_gives_the_same_bits(glmfeed, ending):
    note = "x" * 1500
    text = "x,note,y\n" + "".join(f"{i % 97},{note},{i % 7}\n" for i in range(60_000))
    Path("t.csv").write_text(text)
    Path("t.csv" + ending).write_bytes(PACKERS[ending](text.encode()))
    flags = ["--target", "y", "--features", "x", "--cache", 0, "--batch-rows", 5000]
    assert glmfeed.fit("t.csv" + ending, *flags)["coef"] == glmfeed.fit("t.csv", *flags)["coef"]


@pytest.mark.parametrize("ending", [".gz", ".zst", ".bz2", ".xz"])
@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: data + b"rest of a file"])
def test_a_damaged_packed_file_is_refused(glmfeed, ending, harm):
    text = "x,y\n" + "".join(f"{i},{i % 7}\n" for i in range(90_000))
    Path("t.csv" + ending).write_bytes(harm(PACKERS[ending](text.encode())))
    assert f"t.csv{ending}: " in glmfeed.refusal("t.csv" + ending, "--target", "y")


@pytest.mark.parametrize("seed", range(10))
def test_libsvm_reads_back(glmfeed, seed):
    draw = random.Random(seed)
    x = np.array([[draw.choice([0, 0, draw.gauss()]) for _ in range(4)] for _ in range(80)])
    x[0] = 1
    lines = []
    for row in x.tolist():
        entries = [f"{j}:{row[j]!r}" for j in draw.sample(range(4), 4) if row[j]]
        words = [draw.choice(["+1", "-1", "0.5"]), *draw.choice([[], ["qid:3"]]), *entries]
        lines += [draw.choice(" \t").join(words) + draw.choice(["", " ", ' # "9:9'])]
        lines += draw.choice([[], [], [""], ["# a note"]])
    text = draw.choice(["\n", "\r\n", "\r"]).join(lines)
    name = pack(draw, "t.svm", text.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16"])))
    glmfeed.run("inspect", name, "--batch-rows", 9, "-o", "x.npy")
    assert_array_equal(np.load("x.npy"), x)


@pytest.mark.parametrize("seed", range(10))
def test_the_files_of_a_recording_read_back(glmfeed, seed):
    draw = random.Random(seed)
    times = [round(draw.uniform(0, 9), 4) for _ in range(200)]
    tables = {
        "spikes": {"time": times, "unit": [draw.choice(["é1", "b,2"]) for _ in times]},
        "intervals": {"start": [0.25, 5.5], "end": [4.75, 8.5]},
        "covariates": {"time": [-0.5, 4.5, 9.5], "speed": [1.5, 2345.5, -7.25]},
    }

    def design(seed):
        names = [save_table(random.Random(seed), f"{k}{seed}.csv", v) for k, v in tables.items()]
        flags = ["--intervals", names[1], "--covariates", names[2], "-o", "x.npy"]
        glmfeed.run("inspect", names[0], "--spikes", "--bin", "10ms", "--history", "0.1s", *flags)
        return np.load("x.npy")

    expected = design(100)
    assert expected.shape == (730, 11) and expected[:, -1].max() > 2300
    assert_array_equal(design(seed), expected)
