"""The stage that a profile blames agrees with how long its trainer starved."""

import re

import numpy as np
import pytest
import zarr

# Overlapping windows make one batch of 30 MB from one small chunk.
CUBE = ["cube.zarr", "--window", "dim_0=64", "--stride", "dim_0=1", "--batch-rows", 10_000]
ROWS = ["synthetic:rows=200,cols=2", "--batch-rows", 10]
EIGHT_AT_ONCE = ["--producers", 1, "--threads", 8, "--prefetch", 8]


@pytest.fixture(autouse=True)
def cube(glmfeed):
    zarr.create_array("cube.zarr", data=np.ones((2000, 32)), chunks=(2000, 32))


@pytest.mark.parametrize(
    "job",
    [
        CUBE,
        [*CUBE, "--step-time", "300ms"],
        [*ROWS, "--shuffle"],
        [*ROWS, "--producers", 1, "--delay", "20ms"],
        # Batches are longer with the producers than in the queue, and yet come in time.
        [*ROWS, *EIGHT_AT_ONCE, "--passes", 5, "--delay", "100ms", "--step-time", "20ms"],
    ],
)
def test_the_trainer_is_blamed_only_for_the_time_that_it_had_a_batch(glmfeed, job):
    report = glmfeed.report("profile", *job)
    starved, shares = report["starved_share"], report["time_share"]
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["solver"] <= 1 - starved + 1e-9
    if not 0.1 <= starved <= 0.5:
        assert (report["bottleneck"] == "solver") == (starved < 0.1)


def test_cutting_patches_is_a_stage_of_its_own(glmfeed):
    text = glmfeed.run("profile", *CUBE).stdout
    starved = int(re.search(r"starved (\d+)%", text)[1])
    assert starved <= 50 or "held back by the trainer" not in text
    assert re.search(r"link \d+%, batching \d+%, trainer \d+%", text)
    assert "batching" not in glmfeed.report("profile", *ROWS)["time_share"]
