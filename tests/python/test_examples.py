"""The examples, each of which must learn what its data holds."""

import numpy as np
import pytest
from oracle import save
from program import ROOT
from recording import Recording

pytestmark = pytest.mark.peers


@pytest.fixture
def run_example(start_python):
    def run(name, *arguments):
        example = start_python(ROOT / "examples" / f"{name}.py", *arguments)
        stdout, stderr = example.communicate(timeout=600)
        assert example.returncode == 0, stderr
        return float(stdout.split()[-1])

    return run


@pytest.mark.parametrize("name", ["torch_loop", "tensorflow_dataset"])
def test_a_framework_gets_down_to_the_noise(run_example, name):
    random = np.random.default_rng(0)
    x = random.standard_normal((20_000, 2, 3), np.float32)
    features, _, labels = save(x, x.sum((1, 2)) + random.normal(0, 0.5, len(x)))
    assert run_example(name, features, labels) == pytest.approx(0.25, abs=0.03)


def test_nemos_learns_the_couplings(run_example):
    assert run_example("nemos_updates", Recording.simulate().save()) > 0.02
