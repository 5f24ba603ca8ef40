"""New attributes of a large file look like a hidden write, unless every byte was hashed."""

import os
import signal

import numpy as np
import pytest
from program import finish, read_until

pytestmark = pytest.mark.large
JOB = ["x.npy", "--labels", "y.npy", "--solver", "sgd", "--max-passes", 4, "--cache", 0]
CHANGES = {"chmod": lambda: os.chmod("x.npy", 0o400), "link": lambda: os.link("x.npy", "other")}


def start_and_change(glmfeed, change, *flags):
    """80 MB, most of which is a hole in the file."""
    x = np.lib.format.open_memmap("x.npy", "w+", "f4", (1_000_000, 20))
    x[:1000] = np.arange(20_000).reshape(1000, 20) % 7
    x.flush()
    np.save("y.npy", np.arange(len(x), dtype="u4") % 3)
    trainer = glmfeed.start("fit", *JOB, "--family", "poisson", *flags, "-o", "model.json")
    read_until(trainer, "pass 1 ")
    trainer.send_signal(signal.SIGSTOP)
    CHANGES[change]()
    trainer.send_signal(signal.SIGCONT)
    return trainer


@pytest.mark.parametrize("change", CHANGES)
def test_the_error_names_the_cause_and_the_remedy(glmfeed, change):
    error = finish(start_and_change(glmfeed, change), 2).stderr
    assert "chmod, chown or a new hard link" in error and "--checkpoint" in error


@pytest.mark.parametrize("change", CHANGES)
def test_a_fit_with_a_checkpoint_goes_on(glmfeed, change):
    finish(start_and_change(glmfeed, change, "--checkpoint", "state"))
    assert glmfeed.model()["passes"] == 4
