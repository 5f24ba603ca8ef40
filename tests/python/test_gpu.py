"""The package beside a caller who uses a GPU too. The cards are the stand-in's."""

import textwrap

import numpy as np
import pytest
from cuda_stand_in import MACHINE, SLOW_CPU
from program import finish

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
def run(tmp_path, start_python):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(600, 3)))

    def run(script, **variables):
        done = finish(start_python("-c", PREAMBLE + textwrap.dedent(script), **MACHINE | variables))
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


ON_CARD = """
driver = load_driver()
driver.stand_in_choose_card(1)
ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
ctypes.pythonapi.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
class OnCard:
    # An array that offers nothing but DLPack and a shape. Its upload is still under way.
    def __init__(self, array, view=lambda own: own):
        array = self.source = np.ascontiguousarray(array)
        copy = driver.stand_in_upload(
            ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes))
        memory = (ctypes.c_char * array.nbytes).from_address(copy)
        self.view = view(np.frombuffer(memory, array.dtype).reshape(array.shape))
        self.shape = self.view.shape
    def __len__(self):
        return len(self.view)
    def __dlpack_device__(self):
        return 2, 1
    def __dlpack__(self, **options):
        capsule = self.view.__dlpack__()
        tensor = ctypes.pythonapi.PyCapsule_GetPointer(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = 2, 1
        return capsule
random = np.random.default_rng(0)
def problem(rows, features):
    x = random.normal(size=(rows, features)).astype(np.float32)
    return x, (random.random(rows) < 1 / (1 + np.exp(-x[:, 0]))).astype(np.int64)
"""


@pytest.mark.large
def test_an_array_on_a_card_is_fitted_where_it_lies(run):
    script = """
        x, y = problem(200_000, 30)
        expected = glmfeed.GLM("binomial", device="cpu").fit(x, y)
        on_card = OnCard(x), OnCard(y)
        before = driver.stand_in_uploaded_bytes()
        model = glmfeed.GLM("binomial").fit(*on_card)
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
        down, up = driver.stand_in_downloaded_bytes(), driver.stand_in_uploaded_bytes() - before
        assert down < x.nbytes / 5 and up < x.nbytes / 10, (down, up)
        assert driver.stand_in_uses(0) == 0
    """
    run(ON_CARD + textwrap.dedent(script))


@pytest.mark.parametrize(
    "layout",
    [
        "OnCard(x.T, np.transpose)",
        "OnCard(np.c_[x, x], lambda own: own[:, :4])",
        "OnCard(x.astype(np.float16))",
    ],
)
def test_an_array_on_a_card_gives_what_it_gives_on_the_host(run, layout):
    script = f"""
        x, y = problem(900, 4)
        x = x.astype(np.float16).astype(np.float32)
        x[250, 2] = np.nan
        weights = (np.arange(900) != 700) * random.uniform(1, 2, 900)
        glm = lambda **more: glmfeed.GLM("binomial", missing="drop", batch_rows=200, **more)
        expected = glm().fit(x, y, weights)
        for device in (None, "cpu"):
            model = glm(device=device).fit({layout}, OnCard(y), OnCard(weights))
            np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)
        np.testing.assert_allclose(model.predict_mean({layout}), expected.predict_mean(x))
        tuned = [glm().tune(own, y, alpha=[0.01, 1], folds=2).coef_ for own in (x, {layout})]
        np.testing.assert_allclose(*tuned, atol=1e-9)
    """
    run(ON_CARD + textwrap.dedent(script))


def test_faults_of_an_array_on_a_card_are_named(run):
    script = """
        x, y = problem(40_000, 4)
        wrong, holed = y.copy(), x.copy()
        wrong[33_333], holed[22_222, 3] = -1, np.inf
        for given in [(OnCard(x), wrong), (OnCard(holed), y), (OnCard(x, lambda a: a[:, ::2]), y)]:
            try:
                glmfeed.GLM("poisson").fit(*given)
            except glmfeed.InputError as error:
                print(error)
    """
    target, value, strides = run(ON_CARD + textwrap.dedent(script)).splitlines()
    assert "row 33333" in target and "row 22222, column 3" in value and "contiguous" in strides
