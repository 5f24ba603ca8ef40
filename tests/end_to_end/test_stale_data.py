"""A change between the samples of a large file never enters a run that began without it."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import zarr
from program import ROOT, finish, free_address, read_until

pytestmark = pytest.mark.large
ROWS = 1_000_000
CELL = (333_333, 3)  # No sample of the file has it.
DATA = ["x.npy", "--labels", "y.npy"]
SEARCH = [*DATA, "--grid", "alpha=0.1,1", "--folds", 2]


@pytest.fixture(autouse=True)
def data(glmfeed):
    """An array of 80 MB, most of which is a hole in the file."""
    x = np.lib.format.open_memmap("x.npy", "w+", "f4", (ROWS, 20))
    x[:1000] = np.arange(20_000).reshape(1000, 20) % 7
    x.flush()
    np.save("y.npy", np.arange(ROWS, dtype="u4") % 3)


def change_a_cell(path="x.npy"):
    """Changes CELL in place, and puts the file's time of modification back."""
    before = os.stat(path)
    np.load(path, "r+")[CELL] += 1
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def copy_data(folder):
    os.mkdir(folder)
    for name in ("x.npy", "y.npy"):
        shutil.copyfile(name, f"{folder}/{name}")


@pytest.mark.parametrize(
    ("verb", "job", "code"), [("tune", SEARCH, 0), ("fit", [*DATA, "--family", "poisson"], 3)]
)
def test_a_run_resumes_on_a_copy_but_not_on_other_bytes(glmfeed, verb, job, code):
    job = [*job, "--checkpoint", "state", *(["--max-passes", 1] if code else [])]
    glmfeed.fit(*job, verb=verb, code=code)
    copy_data("copy")
    on_copy = [f"copy/{word}" if str(word).endswith(".npy") else word for word in job]
    assert "resuming" in glmfeed.fit(*on_copy, "--producers", 2, verb=verb, code=code)["log"]
    change_a_cell()
    assert "other data" in glmfeed.refusal(*job, verb=verb)


def test_shards_of_other_bytes_are_not_merged(glmfeed):
    glmfeed.run("tune", *SEARCH, "--shard", "0/2", "-o", "0.json")
    change_a_cell()
    glmfeed.run("tune", *SEARCH, "--shard", "1/2", "-o", "1.json")
    error = glmfeed.refusal("--merge", "0.json", "1.json", verb="tune")
    assert "0.json: its search ran with other data" in error


def test_a_search_of_format_1_opens_with_a_warning_where_it_was_sampled(glmfeed):
    shutil.copy(ROOT / "tests/formats/search-sampled-1.json", "state")
    log = glmfeed.tune(*SEARCH, "--checkpoint", "state")["log"]
    assert "resuming" in log and "knows the data only by samples" in log


@pytest.mark.parametrize("differs", [False, True])
@pytest.mark.parametrize("flags", [[], ["--cache", 0], ["--compute", "producer"]])
def test_two_producers_with_copies_agree_or_are_found_out(glmfeed, flags, differs):
    copy_data("copy")
    if differs:
        change_a_cell("copy/x.npy")
    address = free_address()
    for root in (".", "copy"):
        glmfeed.start("produce", "--connect", address, "--root", root, "--delay", "20ms")
    job = [*DATA, *flags, "--listen", address, "--min-producers", 2]
    if differs:
        assert "producers see different data" in glmfeed.refusal(*job)
    else:
        assert glmfeed.fit(*job)["coef"] == glmfeed.fit(*DATA, *flags)["coef"]


@pytest.mark.parametrize(
    "flags", [[], ["--cache", 0], ["--compute", "producer"], ["--producers", 2, "--cache", 0]]
)
def test_a_file_that_is_written_to_between_passes_ends_the_fit(glmfeed, flags):
    job = [*DATA, "--family", "poisson", "--solver", "sgd", "--max-passes", 4, *flags]
    trainer = glmfeed.start("fit", *job, "-o", "model.json")
    read_until(trainer, "pass 1 ")
    trainer.send_signal(signal.SIGSTOP)
    change_a_cell()
    trainer.send_signal(signal.SIGCONT)
    assert "x.npy: the file changed during the run" in finish(trainer, 2).stderr
    assert not Path("model.json").exists()


@pytest.mark.parametrize("flags", [["--cache", 0], ["--compute", "producer"]])
def test_a_chunk_that_changes_before_another_producer_reads_it_is_found(glmfeed, flags):
    x = zarr.create_array("x.zarr", data=np.arange(2000.0)[:, None] % 7, chunks=(10, 1))
    np.save("y.npy", np.arange(2000) % 3)
    address = free_address()
    job = ["x.zarr", "--labels", "y.npy", "--family", "poisson", "--batch-rows", 100, *flags]
    trainer = glmfeed.start("fit", *job, "--listen", address, "-o", "model.json")
    first = glmfeed.start("produce", "--connect", address, "--delay", "30ms", "--threads", 1)
    read_until(trainer, "pass 1 ")
    first.kill()
    x[1915] = 100  # Between the chunks that are sampled.
    glmfeed.start("produce", "--connect", address)
    assert "x.zarr: batch 19 is not what it was" in finish(trainer, 2).stderr
