"""The stored checkpoints and searches of formats 1 and 2 still resume and merge."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from checkpoints import KEEP, STATE, result, write_state
from program import ROOT

RANDHIE = ROOT / "data/randhie.csv"
POISSON = "--target mdvis --family poisson"
STOCHASTIC = f"{POISSON} --alpha 0.01 --solver"
# For each file checkpoint-NAME-1: its fit's flags, and how many passes it had done.
FORMAT_1 = {
    "lbfgs": (f"{POISSON} --solver lbfgs", 3),
    "lasso": (f"{POISSON} --alpha 0.05 --l1-ratio 1", 2),
    "multinomial": ("--target hlthg --family multinomial --alpha 0.01", 2),
    "penalties": ("--target mdvis,disea --family poisson --output-penalties disea=0.5,0", 2),
    "sgd": (f"{STOCHASTIC} sgd --max-passes 30", 2),
    "svrg": (f"{STOCHASTIC} svrg", 3),
    "hogwild": (f"{STOCHASTIC} hogwild --max-passes 30", 2),
}


def test_files_of_format_1_still_open(glmfeed):
    job = [RANDHIE, "--target", "mdvis", "--family", "poisson"]
    shutil.copy(ROOT / "tests/formats/checkpoint-1", STATE)
    resumed = glmfeed.fit(*job, *KEEP)
    fresh = glmfeed.fit(*job)
    assert "resuming from the coefficients" in resumed["log"]
    assert 2 < resumed["passes"] < 2 + fresh["passes"] and not STATE.exists()
    assert result(resumed)[1][:2] == pytest.approx(result(fresh)[1][:2], 1e-9)
    np.testing.assert_allclose(resumed["coef"], fresh["coef"], atol=1e-5)
    merged = glmfeed.tune(job[0], "--merge", ROOT / "tests/formats/search-1.json")
    assert merged["alpha"] == 0.001 and len(merged["trials"]) == 2


def test_a_checkpoint_of_format_1_starts_a_search_for_theta(glmfeed):
    job = [RANDHIE, "--target", "mdvis", "--family", "negative-binomial"]
    shutil.copy(ROOT / "tests/formats/checkpoint-theta-1", STATE)
    resumed, fresh = glmfeed.fit(*job, *KEEP), glmfeed.fit(*job)
    assert "resuming" in resumed["log"] and resumed["theta"] == pytest.approx(fresh["theta"], 1e-4)
    np.testing.assert_allclose(resumed["coef"], fresh["coef"], atol=1e-4)


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_gives_its_coefficients_and_passes_to_every_solver(glmfeed, name):
    flags, earlier = FORMAT_1[name]
    job, is_noisy = [RANDHIE, *flags.split()], "--max-passes" in flags
    saved = Path(shutil.copy(ROOT / f"tests/formats/checkpoint-{name}-1", STATE)).read_bytes()
    resumed, fresh = glmfeed.fit(*job, *KEEP), glmfeed.fit(*job)
    in_file = [struct.pack("=d", step["seconds"]) in saved for step in resumed["history"]]
    assert in_file == [True] * earlier + [False] * (resumed["passes"] - earlier)
    assert f"pass {earlier} " not in resumed["log"] and f"pass {earlier + 1} " in resumed["log"]
    assert resumed["objective"] == pytest.approx(fresh["objective"], 2e-3 if is_noisy else 1e-7)
    if is_noisy:
        assert resumed["passes"] == 30
    else:
        assert resumed["converged"] and result(resumed)[1][earlier] < result(fresh)[1][0]


def test_a_warm_start_that_has_used_up_its_passes_takes_one_more(glmfeed):
    shutil.copy(ROOT / "tests/formats/checkpoint-1", STATE)
    model = glmfeed.fit(RANDHIE, *POISSON.split(), *KEEP, "--max-passes", 1, code=3)
    assert model["passes"] == 3 and model["rows"] == 20190
    assert glmfeed.fit(RANDHIE, *POISSON.split(), *KEEP)["converged"]


@pytest.mark.parametrize("name", ["lbfgs", "svrg"])
def test_a_malformed_state_of_format_1_is_refused_despite_its_checksum(glmfeed, name):
    job = [RANDHIE, *FORMAT_1[name][0].split(), *KEEP]
    body = (ROOT / f"tests/formats/checkpoint-{name}-1").read_bytes()[:-16]
    # The solver's state follows the name of the back end, the seconds, and its own size.
    start = body.index(b"threads)") + len(b"threads)") + 16
    for cut in (30, start, len(body) // 2):
        write_state(body[:cut])
        assert "ends too early; remove it" in glmfeed.refusal(*job)
    for kept in (0, 100, 400, 800):
        write_state(body[: start + kept].ljust(len(body), b"\xff"))
        assert "ends too early; remove it" in glmfeed.refusal(*job)


def test_files_of_format_2_still_open(glmfeed):
    job = [RANDHIE, "--target", "mdvis", "--family", "poisson"]
    shutil.copy(ROOT / "tests/formats/checkpoint-2", STATE)
    resumed = glmfeed.fit(*job, *KEEP)
    assert "resuming" in resumed["log"] and "pass 2 " not in resumed["log"]
    np.testing.assert_allclose(resumed["coef"], glmfeed.fit(*job)["coef"], atol=1e-9)
    merged = glmfeed.tune(job[0], "--merge", ROOT / "tests/formats/search-2.json")
    assert merged["alpha"] == 0.001 and len(merged["trials"]) == 2
