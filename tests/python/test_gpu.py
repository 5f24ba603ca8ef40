"""The package beside a caller who uses a GPU too. The cards are the stand-in's."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from cuda_stand_in import MACHINE, SLOW_CPU

PREAMBLE = """
import ctypes, glmfeed, numpy as np
x = np.load("x.npy")
def load_driver():
    driver = ctypes.CDLL("libcuda.so.1")
    driver.stand_in_upload.restype = ctypes.c_void_p
    return driver
def upload(array):
    copy = driver.stand_in_upload(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes))
    return np.frombuffer((ctypes.c_char * array.nbytes).from_address(copy)).reshape(array.shape)
"""


@pytest.fixture
def run(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(600, 3)))

    def run(script, **variables):
        done = subprocess.run(
            [sys.executable, "-c", PREAMBLE + textwrap.dedent(script)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | MACHINE | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    "variables", [{}, {"GLMFEED_DEVICE_COSTS": "cpu_read_rate=1,gpu_float64_share=1e-20"}]
)
def test_a_fit_that_stays_on_the_cpu_does_not_start_cuda(run, variables):
    script = """
        model = glmfeed.GLM().fit(x[:, 1:], x[:, 0])
        model.predict(x[:, 1:])
        maps = open("/proc/self/maps").read()
        print("libnvidia-ml" in maps, "libcuda" in maps)
    """
    assert run(script, **variables) == "True False\n"


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_fit_uses_only_the_card_that_the_caller_chose(run, device):
    script = f"""
        driver = load_driver()
        driver.stand_in_choose_card(1)
        model = glmfeed.GLM().fit(x[:, 1:], x[:, 0], device="{device}")
        exact = np.linalg.lstsq(np.c_[np.ones(600), x[:, 1:]], x[:, 0])[0]
        print(np.allclose(model.coef_, exact[1:]))
        print(driver.stand_in_uses(0), driver.stand_in_pinned_uploads() > 0)
    """
    assert run(script, **SLOW_CPU) == "True\n0 True\n"


@pytest.mark.parametrize("uploader", ["caller", "thread"])
def test_an_asynchronous_upload_gets_its_batch_although_that_is_dropped(run, uploader):
    script = f"""
        from concurrent.futures import ThreadPoolExecutor
        driver, thread = load_driver(), ThreadPoolExecutor(1)
        call = (lambda *work: thread.submit(*work).result()) if "{uploader}" == "thread" else (
            lambda function, *arguments: function(*arguments))
        call(driver.stand_in_choose_card, 1)
        copies, places = [], set()
        with glmfeed.stream("x.npy", batch_rows=2, pin_memory=True) as batches:
            kept = next(batches)["x"]
            for batch in batches:
                copies.append(call(upload, batch["x"]))
                places.add(batch["x"].ctypes.data)
        first = kept.copy()
        del batch, kept  # The last of the pool, whose memory is now freed.
        call(driver.cuCtxSynchronize)
        print(np.array_equal(np.vstack([first, *copies]), x), driver.stand_in_pinned_uploads())
        print(len(places) < 80, driver.stand_in_uses(0))
    """
    assert run(script) == "True 299\nTrue 0\n"


def test_pinning_needs_only_the_driver_and_warns_without_a_card(run):
    script = """
        batch = next(glmfeed.stream("x.npy", pin_memory=True))["x"]
        driver = load_driver()
        upload(batch)
        print(np.array_equal(batch, x), driver.stand_in_pinned_uploads())
    """
    assert run(script, STAND_IN_FAULT="old", GLMFEED_CUDA_MODULE="absent") == "True 1\n"
    printed = run(script, STAND_IN_FAULT="absent")
    assert (
        printed.startswith("True 0\n") and "not pinned: the NVIDIA driver shows no GPU" in printed
    )
