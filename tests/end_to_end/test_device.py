"""Choosing a device. The GPU is the real back end on its stand-in for CUDA."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import oracle
import pytest
from claims import flags_for, make_claims
from cuda_stand_in import MACHINE, SLOW_CPU, set_variables
from program import PROGRAM, eventually, finish, free_address, read_until

SMALL = "synthetic:rows=300,cols=3"
MODULE = PROGRAM.parent / "libglmfeed_cuda.so"


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


without_driver = pytest.mark.skipif(has_driver(), reason="an NVIDIA driver is installed")


@pytest.fixture
def stand_in(glmfeed, monkeypatch):
    set_variables(monkeypatch, MACHINE | SLOW_CPU)
    return monkeypatch.setenv


def loaded_by(glmfeed, *args):
    """Which of the module and NVIDIA's driver a run loads, and its log."""
    log = glmfeed.run(*args, env=os.environ | {"LD_DEBUG": "files"}).stderr
    names = re.findall(r"calling init: \S*/lib(glmfeed_stand_in|cuda)\.so", log)
    return set(names), log


@pytest.mark.threads
@pytest.mark.parametrize(("family", "sparse"), [("binomial", False), ("poisson", True)])
def test_auto_fits_on_the_gpu_through_producers(glmfeed, stand_in, family, sparse):
    x, y = oracle.make_problem(family, 400, 6)
    data = oracle.save_libsvm(x, y) if sparse else oracle.save(x, y)
    flags = ["--family", family, "--alpha", 1e-4, "--producers", 2, "--batch-rows", 150]
    model = glmfeed.fit(*data, *flags)
    assert "device: cuda, since the sums should take" in model["log"]
    assert "on cuda (stand-in)" in model["log"] and "warning" not in model["log"]
    assert oracle.gap(model, x, y) < 1e-8


@pytest.mark.parametrize("family", ["tweedie", "multinomial"])
@pytest.mark.large
def test_categories_weights_and_errors_are_the_same_on_every_back_end(glmfeed, stand_in, family):
    make_claims(family, 300)
    flags = [*flags_for(family), "--weight", "share", "--robust"]
    expected = glmfeed.fit(*flags, "--device", "reference")
    assert expected["std_errors"]
    for device in ("cpu", "cuda"):
        model = glmfeed.fit(*flags, "--device", device)
        for key in ("coef", "std_errors", "aic"):
            np.testing.assert_allclose(np.array(model[key], float), np.array(expected[key], float))


@pytest.mark.large
def test_what_the_gpu_holds_is_not_sent_again_and_changes_no_bit(glmfeed, stand_in):
    def run(*flags):
        job = [
            "synthetic:rows=2400,cols=60",
            "--device",
            "cuda",
            "--batch-rows",
            200,
            "--prefetch",
            2,
        ]
        report = glmfeed.report("fit", *job, "--family", "poisson", *flags, "-o", "model.json")
        return report, glmfeed.model()["coef"]

    # A cache of one byte leaves only the GPU's.
    streamed, expected = run("--cache", 0)
    held, coef = run("--cache", 1)
    assert coef == expected
    assert streamed["batches"] - held["batches"] == 12 * (held["passes"] - 1) > 0


def test_auto_loads_nothing_of_cuda_for_small_work_and_says_why(glmfeed, stand_in):
    stand_in("GLMFEED_DEVICE_COSTS", "")
    for job, reason in [
        (["fit", SMALL], "would not repay starting"),
        (["tune", SMALL], "would not repay starting"),
        (["fit", SMALL, "--solver", "sgd"], "would not repay starting"),
    ]:
        loaded, log = loaded_by(glmfeed, *job, "-o", "model.json")
        assert not loaded and re.search(f"device: cpu, since .*{reason}", log)
    loaded, log = loaded_by(glmfeed, "predict", "model.json", SMALL)
    assert not loaded and "would not repay starting" in log


def test_auto_goes_by_the_float64_rate_of_the_card(glmfeed, stand_in):
    stand_in("GLMFEED_DEVICE_COSTS", "cpu_float64_rate=1e3,gpu_float64_share=1e-9")
    loaded, log = loaded_by(glmfeed, "fit", SMALL, "-o", "model.json")
    assert "glmfeed_stand_in" in loaded and "device: cuda, since" in log
    stand_in("STAND_IN_FAULT", "weak")
    loaded, log = loaded_by(glmfeed, "fit", SMALL, "-o", "model.json")
    assert not loaded and re.search("device: cpu, since .*0.47 TFLOP/s", log)


def test_the_gpu_starts_while_the_data_is_opened(glmfeed, stand_in):
    trainer = glmfeed.start("fit", SMALL, "--device", "cuda", "--listen", free_address(), "-o", "m")
    eventually(lambda: "libglmfeed_stand_in" in Path(f"/proc/{trainer.pid}/maps").read_text())
    # Under auto, the first of two files calls for it, before the second turns out to be bad.
    Path("a.csv").write_text("y,x\n" + "1,2\n3,5\n" * 50)
    Path("b.csv").write_text("y,x\n" + "1,2\n" * 300_000 + '"3,5\n')
    flags = ["a.csv", "b.csv", "--target", "y", "-o", "model.json"]
    log = glmfeed.run("fit", *flags, code=2, env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert "b.csv:300002" in log and "libglmfeed_stand_in" in log and "device: " not in log


@pytest.mark.threads
@pytest.mark.parametrize(
    ("fault", "reason", "verb"),
    [
        ("wrong", "stand-in failed its check: its loss differs from the reference's", "fit"),
        ("lost", "unspecified launch failure", "fit"),
        ("lost", "unspecified launch failure", "tune"),
        ("crowded", "the GPU has no room", "fit"),
    ],
)
def test_a_gpu_that_fails_leaves_auto_the_cpu_and_ends_cuda(glmfeed, stand_in, fault, reason, verb):
    # Rows get longer, so that each batch needs more memory than those before.
    x, y = oracle.make_problem("poisson", 300, 30)
    x[np.arange(30) > np.arange(300)[:, None] / 10] = 0
    job = [*oracle.save_libsvm(x, y), "--family", "poisson", "--batch-rows", 4, "--cache", 0]
    job += ["--alpha", "0.1"] if verb == "fit" else ["--grid", "alpha=0.1,1"]
    expected = glmfeed.fit(*job, "--device", "cpu", verb=verb)
    stand_in("STAND_IN_FAULT", fault)
    model = glmfeed.fit(*job, verb=verb)
    assert re.search(f"warning: the CPU takes over, since .*({reason})", model["log"])
    assert model["rows"] == 300
    np.testing.assert_allclose(model["coef"], expected["coef"], atol=1e-9)
    assert re.search(reason, glmfeed.refusal(*job, "--device", "cuda", code=1, verb=verb))


def test_a_checkpoint_names_the_device_that_took_over(glmfeed, stand_in):
    job = [SMALL, "--family", "poisson", "--batch-rows", 3, "--checkpoint", "saved"]
    stand_in("STAND_IN_FAULT", "lost")
    assert "takes over" in glmfeed.fit(*job, "--max-passes", 1, code=3)["log"]
    log = glmfeed.fit(*job, "--device", "cpu")["log"]
    assert "resuming" in log and "warning" not in log


@pytest.mark.parametrize(
    ("fault", "reason"), [("absent", "shows no GPU"), ("old", "compute capability 7.0")]
)
def test_no_usable_card_is_no_cause_for_a_warning(glmfeed, stand_in, fault, reason):
    stand_in("STAND_IN_FAULT", fault)
    loaded, log = loaded_by(glmfeed, "fit", SMALL, "-o", "model.json")
    assert not loaded and "warning" not in log and re.search(f"device: cpu, since .*{reason}", log)
    assert reason in glmfeed.refusal(SMALL, "--device", "cuda", "--listen", free_address(), code=1)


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
    assert "libzmq" in libraries and "libglmfeed_" not in libraries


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
    # An entry of a fat binary starts with its kind, 1 for PTX and 2 for machine code, and has its
    # architecture 28 bytes in.
    entries = re.findall(rb"(?s)([\x01\x02])\0\x01\x01.{24}(.)\0\0\0", MODULE.read_bytes())
    assert {(kind[0], card[0]) for kind, card in entries} >= {(2, 75), (2, 80), (2, 90), (1, 80)}


@pytest.mark.large
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="there is no nvcc")
def test_the_real_module_needs_none_of_the_toolkits_libraries():
    dynamic = subprocess.check_output(["readelf", "--dynamic", MODULE], text=True)
    assert "NEEDED" in dynamic and "libcu" not in dynamic
