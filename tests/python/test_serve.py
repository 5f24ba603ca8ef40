"""Python functions as producers."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from glmfeed import GLM, InputError, serve, stream
from oracle import gap, make_problem
from program import finish, free_address, read_until

X, Y = make_problem("poisson", 2950, 4)


def even(number):
    return {"x": X[100 * number :][:100], "y": Y[100 * number :][:100]}


CUTS = [0, 40, 40, 900, 1000, 1860, 2720, len(X)]


def ragged(number):
    rows = slice(CUTS[number], CUTS[number + 1])
    return scipy.sparse.csr_array(X[rows]), Y[rows].tolist()


def fit_served(glmfeed, make, batches, *flags, code=0, **options):
    address = free_address()
    trainer = glmfeed.start(
        "fit", "external:", "--family=poisson", "--listen", address, "-o", "model.json", *flags
    )
    serve(make, batches, address, **options)
    return finish(trainer, code).stderr


@pytest.mark.parametrize("flags", [[], ["--compute=producer"], ["--cache=0", "--compress=lz4"]])
@pytest.mark.parametrize(("make", "batches"), [(even, 30), (ragged, 7)])
def test_a_fit_of_a_functions_batches_reaches_the_optimum(glmfeed, make, batches, flags):
    fit_served(glmfeed, make, batches, *flags)
    assert gap(glmfeed.model(), X, Y) < 1e-8 and glmfeed.model()["rows"] == len(X)


def test_a_function_is_called_on_the_callers_thread_and_may_reuse_its_buffers(glmfeed):
    threads, x = set(), np.empty((100, 4))

    def make(number):
        threads.add(threading.get_ident())
        x[:] = X[100 * number :][:100]
        return even(number) | {"x": x, "id": np.arange(100), "weight": np.full(100, number % 2)}

    assert "leaves out id" in fit_served(glmfeed, make, 29)
    rows = np.arange(len(X)) // 100 % 2 == 1
    rows[2900:] = False
    assert gap(glmfeed.model(), X[rows], Y[rows]) < 1e-8 and threads == {threading.get_ident()}


def test_a_functions_exception_is_retried_and_ends_the_fit_if_it_persists(glmfeed, caplog):
    failures = iter(range(2))

    def flaky(number):
        return even(number if number != 7 or next(failures, None) is None else "seven")

    def broken(number):
        if number == 7:
            raise ZeroDivisionError("always")
        return even(number)

    assert "TypeError" in fit_served(glmfeed, flaky, 30)
    log = fit_served(glmfeed, broken, 30, code=1)
    assert "error: batch 7: ZeroDivisionError" in log and "test_serve.py:" in log
    assert "Traceback" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda batch: None, "gave NoneType"),
        (lambda batch: batch | {"y": batch["y"][1:]}, "differ in their numbers of rows"),
        (lambda batch: batch | {"x": batch["x"].astype(str)}, "real numbers"),
        (lambda batch: batch | {"x": batch["x"][:, 1:]}, "shape (3), but in batch 0"),
        (lambda batch: batch | {"x": pd.DataFrame(batch["x"], columns=list("abcd"))}, "columns of"),
        (lambda batch: {"x": batch["x"]}, 'lacks "y"'),
        (lambda batch: batch | {"offset": batch["y"]}, "which batch 0 lacks"),
        (lambda batch: {name: own[1:] for name, own in batch.items()}, "rows=[...]"),
    ],
)
def test_a_wrong_batch_is_named(glmfeed, change, message):
    log = fit_served(
        glmfeed, lambda number: change(even(7)) if number == 7 else even(number), 30, code=2
    )
    assert "batch 7" in log and message in log


def test_functions_and_files_are_not_mixed_up(glmfeed):
    address = free_address()
    np.save("x.npy", X)
    trainer = glmfeed.start("inspect", "x.npy", "--listen", address)
    serve(even, 30, address)
    assert "DATA must be external:" in finish(trainer, 2).stderr
    glmfeed.start("produce", "--connect", address)
    assert "glmfeed.serve" in glmfeed.refusal("external:", "--listen", address)


def test_several_functions_feed_a_stream_and_an_estimator_in_one_process():
    def make(number):
        calls.append(number)
        return {"image": np.full((number % 3, 2, 2), number, np.uint8)}

    calls, address, rows = [], free_address(), [number % 3 for number in range(20)]
    with ThreadPoolExecutor() as pool:
        served = [pool.submit(serve, make, 20, address, rows=rows) for _ in range(2)]
        with stream("external:", listen=address, min_producers=2) as batches:
            images = np.concatenate([batch["image"] for batch in batches])
        assert [own.result() for own in served] == [None, None]
        assert (images[:, 1, 1] == np.repeat(range(20), rows)).all() and len(calls) < 2 * 20
        pool.submit(serve, even, 30, address)
        assert gap(GLM("poisson").fit("external:", listen=address).model_, X, Y) < 1e-8


@pytest.mark.parametrize("dtype", ["datetime64[ns]", "datetime64[D]", "timedelta64[15m]"])
def test_a_stream_gets_a_functions_times_as_times(dtype):
    times, address = np.array([[5, "NaT"], [7, 9], [-1, 0]], dtype), free_address()
    with ThreadPoolExecutor() as pool:
        pool.submit(serve, lambda number: {"x": X[:3] + number, "time": times}, 2, address)
        with stream("external:", listen=address) as batches:
            received = [batch["time"] for batch in batches]
    np.testing.assert_array_equal(received, np.stack([times] * 2), strict=True)


def test_ctrl_c_reaches_the_function_and_another_producer_goes_on(glmfeed, start_python):
    address = free_address()
    script = (
        "import glmfeed, sys, time\n"
        "def make(number): print('stuck', file=sys.stderr, flush=True); time.sleep(1000)\n"
        f"glmfeed.serve(make, 30, {address!r})"
    )
    trainer = glmfeed.start(
        "fit", "external:", "--family=poisson", "--listen", address, "-o", "model.json"
    )
    stuck = start_python("-c", script)
    read_until(stuck, "stuck")
    stuck.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in finish(stuck, -signal.SIGINT).stderr
    serve(even, 30, address)
    finish(trainer)
    assert gap(glmfeed.model(), X, Y) < 1e-8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batches": 0}, "batches=0"),
        ({"rows": [1]}, "list of 30"),
        ({"connect": "here"}, '^connect="here"'),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        serve(even, **{"batches": 30, "connect": "ipc://none"} | options)


def drifting():
    """Batch 17 is another each time that it is made whole."""
    calls = iter(range(10**6))
    return lambda number: even(number) | ({"y": Y[:100] + next(calls)} if number == 17 else {})


@pytest.mark.parametrize("flags", [[], ["--compute=producer"]])
def test_a_batch_that_differs_between_passes_ends_the_fit(glmfeed, flags):
    log = fit_served(glmfeed, drifting(), 30, "--cache=0", *flags, code=2)
    assert "batch 17 is not what it was in an earlier pass" in log


def test_a_checkpoint_knows_every_batch_of_a_function(glmfeed):
    def repaired(number):
        return even(number) | ({"y": Y[:100]} if number == 17 else {})

    flags = ["--checkpoint=state", "--max-passes=1"]
    fit_served(glmfeed, even, 30, *flags, code=3)
    assert "resuming" in fit_served(glmfeed, even, 30, *flags, code=3)
    address = free_address()
    job = ["external:", "--family=poisson", "--listen", address]
    with ThreadPoolExecutor() as pool:
        pool.submit(serve, repaired, 30, address)
        error = glmfeed.refusal(*job, *flags)
        glmfeed.fit(*job)  # The producer waits for a trainer that can resume.
    assert "other data" in error
