"""A fit that is stopped at any point resumes to the same bits, and only from its own checkpoint."""

import itertools
import json
import shutil
import signal
from pathlib import Path

import msgpack
import numpy as np
import oracle
import pytest
from checkpoints import KEEP, STATE, result, write_state
from program import eventually, finish, free_address, limit_file_size, read_until
from recording import Recording


def version():
    try:
        status = STATE.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns


def await_checkpoint(trainer):
    seen = version()
    eventually(lambda: version() != seen or trainer.poll() is not None)


def fit_in_pieces(glmfeed, job):
    """Stops each trainer after a few more checkpoints, by a kill or a SIGTERM in turns."""
    address = free_address()
    glmfeed.start("produce", "--connect", address, "--delay", "1ms", "--threads", 2, "--stay")
    flags = [*job, *KEEP, "--checkpoint-every", 0, "--listen", address, "--cache", 0, "--quiet"]
    for turn in itertools.count():
        trainer = glmfeed.start("fit", *flags, "-o", "resumed.json")
        for _ in range(1 + turn // 3):
            await_checkpoint(trainer)
        stop = [signal.SIGKILL, signal.SIGTERM][turn % 2]
        trainer.send_signal(stop)
        log = trainer.communicate()[1]
        assert trainer.returncode in (0, -stop) and "warning: --checkpoint" not in log, log
        if Path("resumed.json").exists():
            assert turn > 1
            return json.loads(Path("resumed.json").read_text())


def make_job(kind):
    if kind == "spikes":
        design = ["--spikes", "--bin", "2ms", "--history", "20ms", "--alpha", 1e-4]
        return [Recording.simulate(seconds=10).save(), *design, "--batch-rows", 200]
    if kind == "lasso":
        x, y = oracle.make_problem("poisson", 300, 600)
        return [*oracle.save(x / x.std(0), y), "--alpha", 0.05, "--l1-ratio", 1, "--batch-rows", 15]
    x, y = oracle.make_problem("poisson", 41_000 if kind == "sampled" else 3000, 5)
    x[7, 0] = np.nan
    data = oracle.save_libsvm(np.nan_to_num(x), y) if kind == "wide" else oracle.save(x, y)
    if kind == "wide":
        with open(data[0], "a") as file:
            print("1 9000:1", file=file)
    return [*data, "--family", "poisson", "--alpha", 1e-2, "--batch-rows", len(y) // 50]


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        pytest.param("small", ["--std-errors"], marks=pytest.mark.threads),
        ("sampled", ["--solver", "lbfgs", "--l1-ratio", 0.5]),
        ("wide", ["--tol", 1e-4]),
        ("wide", ["--alpha", 0]),
        ("lasso", []),
        ("lasso", ["--family", "poisson", "--compute", "producer"]),
        ("spikes", ["--tol", 1e-4]),
        ("small", ["--family", "negative-binomial"]),
        ("small", ["--compute", "producer"]),
        ("sampled", ["--solver", "sgd", "--max-passes", 6]),
        ("small", ["--solver", "svrg", "--tol", 1e-5]),
        ("small", "--solver sgd --compute producer --staleness 2 --minibatch 300 --max-passes 3"),
    ],
    ids=str,
)
def test_a_fit_in_pieces_has_the_bits_of_a_whole_one(glmfeed, kind, flags):
    job = [*make_job(kind), *(flags.split() if isinstance(flags, str) else flags)]
    assert result(fit_in_pieces(glmfeed, job)) == result(glmfeed.fit(*job, "--cache", 0))


def test_sigterm_keeps_the_batches_of_a_pass_and_its_producers(glmfeed):
    job, address = [*make_job("small"), "--cache", 0], free_address()
    whole = glmfeed.report("fit", *job, "-o", "whole.json")
    producer = glmfeed.start("produce", "--connect", address, "--delay", "3ms")
    job += [*KEEP, "--checkpoint-every", "1h", "--listen", address]
    trainer = glmfeed.start("fit", *job, "-o", "model.json")
    read_until(trainer, "pass 1 ")
    after_pass = eventually(version)
    trainer.terminate()
    assert "saved to state" in finish(trainer, -signal.SIGTERM).stderr
    assert version() != after_pass
    assert "--alpha differs" in glmfeed.refusal(*job, "--alpha", 1)
    read_until(producer, "waiting for it")
    assert glmfeed.report("fit", *job, "-o", "model.json")["bytes"] < whole["bytes"]
    assert glmfeed.model()["coef"] == json.loads(Path("whole.json").read_text())["coef"]
    assert not STATE.exists()
    finish(producer)


@pytest.fixture
def stopped(glmfeed):
    """A job with a checkpoint after its first two passes."""
    job = [*make_job("small"), *KEEP]
    glmfeed.fit(*job, "--max-passes", 2, code=3)
    return job


def test_other_data_or_settings_are_refused_and_the_checkpoint_stays(glmfeed, stopped):
    saved = STATE.read_bytes()
    assert "--alpha differs" in glmfeed.refusal(*stopped, "--alpha", 1)
    assert "--compute differs" in glmfeed.refusal(*stopped, "--compute", "producer")
    assert "--batch-rows" in glmfeed.refusal(*stopped, "--batch-rows", 7)
    y = np.load("y.npy")
    y[1500] += 1
    np.save("y.npy", y)
    assert "other data" in glmfeed.refusal(*stopped)
    assert STATE.read_bytes() == saved
    STATE.write_text("my notes")
    assert "no checkpoint" in glmfeed.refusal(*stopped) and STATE.read_text() == "my notes"


def test_other_validation_data_is_refused(glmfeed):
    job = [*make_job("small"), *KEEP, "--solver", "sgd", "--max-passes", 1e6, "--quiet"]
    job += ["--validation", "x.npy", "--validation-labels", shutil.copy("y.npy", "v.npy")]
    trainer = glmfeed.start("fit", *job, "-o", "model.json")
    eventually(version)
    trainer.kill()
    trainer.wait()
    np.save("v.npy", np.load("v.npy") + 1)
    assert "other data in --validation" in glmfeed.refusal(*job)


def test_a_damaged_checkpoint_is_not_trusted(glmfeed, stopped):
    saved = STATE.read_bytes()
    expected = glmfeed.fit(*stopped)
    assert "resuming" in expected["log"]
    flipped = bytearray(saved)
    flipped[len(saved) // 2] ^= 1
    for damaged in (flipped, saved[:-1], saved[:9], b"", bytes(len(saved)), saved + b"\n"):
        STATE.write_bytes(damaged)
        model = glmfeed.fit(*stopped)
        assert "is damaged" in model["log"] and result(model) == result(expected)


def test_other_threads_resume_with_a_warning(glmfeed, stopped):
    model = glmfeed.fit(*stopped, "--threads", 7)
    assert model["converged"] and "last digits may differ" in model["log"]


def test_a_full_disk_loses_neither_checkpoint_nor_model(glmfeed, stopped):
    saved = STATE.read_bytes()
    error = glmfeed.refusal(*stopped, code=1, preexec_fn=limit_file_size)
    assert "state: cannot be written" in error
    assert STATE.read_bytes() == saved


def rewrite_state(**changes):
    line, contents = STATE.read_bytes()[:-16].split(b"\n", 1)
    saved = msgpack.unpackb(contents)
    write_state(line + b"\n" + msgpack.packb(saved | changes))
    return saved


def test_state_of_another_revision_is_a_warm_start(glmfeed, stopped):
    saved = rewrite_state(state_revision=999, state={"unknown": 1}, sweep=None)
    resumed, fresh = glmfeed.fit(*stopped), glmfeed.fit(*stopped)
    assert "another release" in resumed["log"] and resumed["converged"]
    assert [step["seconds"] for step in resumed["history"][:2]] == [
        step["seconds"] for step in saved["history"]
    ]
    # Its first pass finds the objective at which the earlier run stopped.
    assert result(resumed)[1][2] == pytest.approx(result(fresh)[1][1], 1e-12)
    np.testing.assert_allclose(resumed["coef"], fresh["coef"], atol=1e-5)


def test_a_warm_start_does_not_depend_on_the_centre(glmfeed, stopped):
    saved = rewrite_state()
    own, centre = np.frombuffer(saved["coefficients"][0][0]).copy(), np.frombuffer(saved["centre"])
    own[0] += own[1:].sum()
    moved = {"coefficients": [[own.tobytes()]], "centre": (centre + 1).tobytes()}
    rewrite_state(state_revision=999, **moved)
    assert result(glmfeed.fit(*stopped))[1][2] == pytest.approx(saved["history"][1]["objective"])


def test_a_malformed_state_of_format_2_is_refused_despite_its_checksum(glmfeed, stopped):
    state = rewrite_state()["state"][0]
    too_wide = msgpack.unpackb(state)
    factor = too_wide["solvers"][0]["solver"]["descents"][0]["curvature"]["factor"]
    factor["scale"] = bytes(8_000_000)
    for wrong in (state[:-9], msgpack.packb({"solvers": []}), msgpack.packb(too_wide)):
        rewrite_state(state=[wrong])
        assert "remove it to start anew" in glmfeed.refusal(*stopped)
    rewrite_state(state_revision=999, coefficients=[])
    assert "other features" in glmfeed.refusal(*stopped)
