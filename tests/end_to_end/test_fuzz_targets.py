"""Each fuzz target survives its seeds and their mutations, under sanitizers too."""

import os
import subprocess
import sys

import pytest
from program import PROGRAM, ROOT

TARGETS = ["csv", "libsvm", "npy", "zarr", "spikes", "model", "wire", "query", "url", "formula"]
TARGETS += ["checkpoint", "search", "flags", "aws"]


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    subprocess.run([sys.executable, ROOT / "tests/fuzz/seeds.py", folder, PROGRAM], check=True)
    assert sorted(path.name for path in folder.iterdir()) == sorted(TARGETS)
    return folder


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_input_gives_a_result_or_an_error(glmfeed, seeds, target):
    command = [PROGRAM.with_name("glmfeed_mutate"), seeds / target, "600"]
    environment = os.environ | {"GLMFEED_FUZZ": target}
    done = subprocess.run(command, env=environment, capture_output=True, timeout=300)
    assert done.returncode == 0, (done.stderr, (glmfeed.folder / "last-input").read_bytes())
