"""Choosing a device. The GPU is the real back end on its stand-in for CUDA."""

import ctypes
import json
import os
import shutil
from pathlib import Path

import numpy as np
import oracle
import pytest
from claims import flags_for, make_claims
from program import PROGRAM, finish, free_address, read_until

SMALL = "synthetic:rows=300,cols=3"
MODULE = PROGRAM.parent / "libglmfeed_cuda.so"


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


without_driver = pytest.mark.skipif(has_driver(), reason="an NVIDIA driver is installed")


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setenv("GLMFEED_CUDA_MODULE", str(PROGRAM.parent / "libglmfeed_stand_in.so"))
    return monkeypatch.setenv


@pytest.mark.threads
@pytest.mark.parametrize(("family", "sparse"), [("binomial", False), ("poisson", True)])
def test_auto_fits_on_the_gpu_through_producers(glmfeed, stand_in, family, sparse):
    x, y = oracle.make_problem(family, 400, 6)
    data = oracle.save_libsvm(x, y) if sparse else oracle.save(x, y)
    flags = ["--family", family, "--alpha", 1e-4, "--producers", 2, "--batch-rows", 150]
    model = glmfeed.fit(*data, *flags)
    assert "on cuda (stand-in)" in model["log"]
    assert oracle.gap(model, x, y) < 1e-8


@pytest.mark.parametrize("family", ["tweedie", "multinomial"])
@pytest.mark.large
def test_categories_weights_and_errors_are_the_same_on_every_back_end(glmfeed, stand_in, family):
    make_claims(family, 300)
    flags = [*flags_for(family), "--weight", "share", "--robust"]
    expected = glmfeed.fit(*flags, "--device", "reference")
    for device in ("cpu", "cuda"):
        model = glmfeed.fit(*flags, "--device", device)
        for key in ("coef", "std_errors", "aic"):
            np.testing.assert_allclose(np.array(model[key], float), np.array(expected[key], float))


@pytest.mark.large
def test_what_the_gpu_holds_is_not_sent_again_and_changes_no_bit(glmfeed, stand_in):
    def run(*flags):
        job = ["synthetic:rows=2400,cols=60", "--batch-rows", 200, "--prefetch", 2]
        report = glmfeed.report("fit", *job, "--family", "poisson", *flags, "-o", "model.json")
        return report, glmfeed.model()["coef"]

    # A cache of one byte leaves only the GPU's.
    streamed, expected = run("--cache", 0)
    held, coef = run("--cache", 1)
    assert coef == expected
    assert streamed["batches"] - held["batches"] == 12 * (held["passes"] - 1) > 0


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("wrong", "stand-in failed its check: its loss differs from the reference's"),
        ("old", "compute capability 7.5"),
    ],
)
def test_a_bad_gpu_makes_auto_warn_and_cuda_fail(glmfeed, stand_in, fault, reason):
    stand_in("STAND_IN_FAULT", fault)
    log = glmfeed.fit(SMALL)["log"]
    assert "warning: the CPU is used, since" in log and reason in log and " on cpu" in log
    assert reason in glmfeed.refusal(SMALL, "--device", "cuda", code=1)


def test_a_driver_without_a_card_is_no_cause_for_a_warning(glmfeed, stand_in):
    stand_in("STAND_IN_FAULT", "absent")
    assert "warning" not in glmfeed.fit(SMALL)["log"]
    assert "shows no GPU" in glmfeed.refusal(SMALL, "--device", "cuda", code=1)


def test_a_lost_device_fails_the_run(glmfeed, stand_in):
    stand_in("STAND_IN_FAULT", "lost")
    error = glmfeed.refusal(SMALL, "--batch-rows", 3, code=1)
    assert "failed" in error and "check" not in error


@without_driver
def test_cuda_without_a_driver_fails_before_waiting_for_producers(glmfeed):
    error = glmfeed.refusal(SMALL, "--device", "cuda", "--listen", free_address(), code=1)
    assert "--device cuda: no NVIDIA driver" in error


def test_a_producer_never_loads_the_module(glmfeed, stand_in):
    address = free_address()
    producer = glmfeed.start("produce", "--connect", address, "--stay")
    trainer = glmfeed.start("fit", SMALL, "--listen", address, "-o", "model.json")
    assert "cuda (stand-in)" in finish(trainer).stderr
    read_until(producer, "the run is over")
    libraries = Path(f"/proc/{producer.pid}/maps").read_text()
    assert "libzmq" in libraries and "libglmfeed_" not in libraries and "libcublas" not in libraries


def test_doctor_shows_each_check(glmfeed, stand_in):
    report = glmfeed.report("doctor")
    assert report["ok"]
    for backend in ("cpu", "cuda"):
        assert [check["ok"] for check in report["backends"][backend]["checks"]].count(True) >= 4
    stand_in("STAND_IN_FAULT", "wrong")
    assert "FAILED" in glmfeed.run("doctor", code=1).stdout
    stand_in("STAND_IN_FAULT", "absent")
    assert "not available: the NVIDIA driver shows no GPU" in glmfeed.run("doctor").stdout


@without_driver
@pytest.mark.large
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="there is no nvcc")
def test_the_real_module_loads_and_holds_code_for_each_card(glmfeed):
    done = glmfeed.run("doctor", "--json", env=os.environ | {"GLMFEED_CUDA_MODULE": str(MODULE)})
    assert json.loads(done.stdout)["backends"]["cuda"]["reason"].startswith("CUDA cannot start")
    assert all(code in MODULE.read_bytes() for code in (b"-arch sm_80", b"-arch sm_90"))
