"""The examples, each of which must learn what its data holds."""

import os
import subprocess
import sys

import numpy as np
import pytest
from oracle import save
from program import ROOT
from recording import Recording

pytestmark = pytest.mark.peers


def run_example(name, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.split()[-1])


@pytest.mark.parametrize("name", ["torch_loop", "tensorflow_dataset"])
def test_a_framework_gets_down_to_the_noise(glmfeed, name):
    random = np.random.default_rng(0)
    x = random.standard_normal((20_000, 2, 3), np.float32)
    features, _, labels = save(x, x.sum((1, 2)) + random.normal(0, 0.5, len(x)))
    assert run_example(name, features, labels) == pytest.approx(0.25, abs=0.03)


def test_nemos_learns_the_couplings(glmfeed):
    assert run_example("nemos_updates", Recording.simulate().save()) > 0.02
