"""With --compute producer, coefficients go out and sums come back."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from claims import flags_for, make_claims
from oracle import gap, make_problem, save, save_libsvm
from program import finish, free_address, read_until
from recording import Recording

SERVER = ["--compute", "producer"]
SGD = ["--solver", "sgd", "--max-passes", 4, "--minibatch", 400]


def fit_with_report(glmfeed, *args):
    report = glmfeed.report("fit", *args, "-o", "model.json")
    return glmfeed.model(), report


@pytest.fixture
def problem(glmfeed):
    x, y = make_problem("binomial", 8000, 10)
    return (
        x,
        y,
        [*save(x, y), "--family", "binomial", "--alpha", 1e-3, "--batch-rows", 250, *SERVER],
    )


@pytest.mark.parametrize(
    ("family", "flags"),
    [
        ("multinomial", ["--robust"]),
        ("gamma", ["--weight", "share", "--offset", "shift", "--solver", "lbfgs", "--std-errors"]),
        ("poisson", ["--alpha", 0.05, "--group-lasso"]),
        ("gamma", ["--link", "inverse", "--no-intercept"]),
    ],
    ids=str,
)
def test_producers_give_the_model_that_the_trainer_would(glmfeed, family, flags):
    table = make_claims(family)
    table.loc[:4, "share"] = 0
    table.loc[7, "age"] = np.nan
    table.to_csv("claims.csv", index=False)
    here = glmfeed.fit(*flags_for(family), *flags)
    there = glmfeed.fit(*flags_for(family), *flags, *SERVER, "--producers", 2)
    assert bool(there["std_errors"]) == ("--robust" in flags or "--std-errors" in flags)
    for key in ("coef", "std_errors", "objective", "rows", "rows_dropped", "rows_weightless"):
        np.testing.assert_allclose(np.array(there[key], float), np.array(here[key], float), 1e-7)


def test_a_recording_is_summed_on_producers(glmfeed):
    job = [Recording.simulate().save(), "--spikes", "--bin", "2ms", "--history", "12ms"]
    job += ["--alpha", 1e-4, "--batch-rows", 4000]
    np.testing.assert_allclose(glmfeed.fit(*job, *SERVER)["coef"], glmfeed.fit(*job)["coef"], 1e-7)


@pytest.mark.threads
@pytest.mark.parametrize(
    "flags", [[], SGD, [*SGD, "--staleness", 3], ["--solver", "svrg", "--staleness", 1]], ids=str
)
def test_the_producers_and_their_caches_change_no_bit(glmfeed, problem, flags):
    x, y, job = problem
    model = glmfeed.fit(*job, *flags)
    assert gap(model, x, y) < (3e-3 if "sgd" in flags else 1e-7)
    other = glmfeed.fit(*job, *flags, "--producers", 3, "--cache", 0, "--prefetch", 5, "--checksum")
    assert (other["coef"], other["objective"]) == (model["coef"], model["objective"])


def test_stale_gradients_are_those_of_older_coefficients(glmfeed):
    x, y = np.full((8, 1), 0.5), np.full(8, 2.0)
    flags = ["--step", 0.4, "--schedule", "constant", "--no-average", "--minibatch", 1]
    flags += ["--max-passes", 1, "--no-intercept", "--staleness", 2]
    asked = [0.0] * 3
    for t in range(6):
        asked.append(asked[-1] - 0.4 * 0.5 * (0.5 * asked[t] - 2))
    model = glmfeed.fit(*save(x, y), "--solver", "sgd", *SERVER, *flags)
    assert model["coef"][0][0] == pytest.approx(asked[-1], rel=1e-12)


def test_producers_cache_their_batches_and_coefficients_travel_once(glmfeed, problem):
    model, report = fit_with_report(glmfeed, *problem[2], "--producers", 2, "--tol", 1e-13)
    assert report["compute"] == "producer"
    assert report["cache_hits"] >= 32 * (model["passes"] - 2)
    assert report["sum_bytes"] < report["row_bytes"] / 8
    assert report["weight_bytes"] < 2 * model["passes"] * 600
    assert all(producer["seconds_per_batch"] > 0 for producer in report["producers"])
    assert fit_with_report(glmfeed, *problem[2], "--cache", 0)[1]["cache_hits"] == 0


@pytest.mark.threads
@pytest.mark.parametrize("solver", ["sgd", "svrg"])
def test_top_k_saves_bytes_and_still_nears_the_optimum(glmfeed, solver):
    x, y = make_problem("binomial", 4000, 30)
    job = [*save(x, y), "--family", "binomial", "--alpha", 1e-3, "--batch-rows", 1000, *SERVER]
    job += ["--solver", solver, "--producers", 2, "--max-passes", 16]
    done = glmfeed.run("fit", *job, "--top-k", 3, "-o", "model.json", "--json")
    report = json.loads(done.stdout)
    assert gap(glmfeed.model(), x, y) < 3e-3
    assert report["bytes_saved"] > 2 * report["sum_bytes"]
    assert "saved" in done.stderr
    assert done.stderr.count("ms per batch") == 2


@pytest.mark.parametrize("flags", [["--solver", "lbfgs"], [*SGD, "--top-k", 10**6]], ids=str)
@pytest.mark.parametrize("width", [5000, pytest.param(400_000, marks=pytest.mark.large)])
def test_wide_sparse_sums_hold_only_the_stored_features(glmfeed, flags, width):
    x, y = make_problem("poisson", 1200, 6)
    x[:, 0] += 1000
    x[:, 1:] *= np.random.default_rng(0).random((1200, 5)) < 0.5
    save_libsvm(x, y)
    text = Path("data.svm").read_text()
    Path("data.svm").write_text(text.replace(" 5:", f" {width}:").replace(" 4:", " 3000:"))
    job = ["data.svm", "--family", "poisson", "--alpha", 1e-2, "--batch-rows", 100, *SERVER]
    model, report = fit_with_report(glmfeed, *job, *flags, "--producers", 2, "--transport", "tcp")
    coef = np.array(model["coef"][0])
    model["coef"] = [coef[[0, 1, 2, 3, 3000, width]]]
    assert np.count_nonzero(coef) == 6
    assert gap(model, x, y) < (0.2 if "sgd" in flags else 1e-7)
    assert report["sum_bytes"] < 500 * report["batches"]


@pytest.mark.threads
@pytest.mark.parametrize("flags", [[], [*SGD, "--staleness", 2]], ids=str)
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_newcomer_takes_over_from_a_lost_producer(glmfeed, problem, flags, fate):
    job, address = [*problem[2], *flags], free_address()
    expected = glmfeed.fit(*job)["coef"]
    trainer = glmfeed.start("fit", *job, "--listen", address, "-o", "model.json")
    first = glmfeed.start("produce", "--connect", address, "--delay", "5ms")
    read_until(trainer, "pass 1 ")
    first.send_signal(fate)
    glmfeed.start("produce", "--connect", address, "--cache", 0)
    finish(trainer)
    assert glmfeed.model()["coef"] == expected


@pytest.mark.parametrize("flags", [[], SGD], ids=str)
def test_a_bad_target_is_named_by_the_producer_that_reads_it(glmfeed, flags):
    x, y = make_problem("poisson", 50_000, 2)
    y[31_234] = -1
    message = glmfeed.refusal(*save(x, y), "--family", "poisson", *SERVER, *flags)
    assert "row 31234" in message.replace(",", "")
    assert "negative" in message


def test_a_newcomer_gets_work_although_another_keeps_every_batch(glmfeed, problem):
    flags = ["--solver", "sgd", "--minibatch", 2000, "--max-passes", 20]
    address = free_address()
    trainer = glmfeed.start(
        "fit", *problem[2], *flags, "--listen", address, "-o", "m.json", "--json"
    )
    glmfeed.start("produce", "--connect", address, "--delay", "4ms")
    read_until(trainer, "pass 1 ")
    glmfeed.start("produce", "--connect", address, "--threads", 1)
    first, newcomer = json.loads(finish(trainer).stdout)["producers"]
    assert newcomer["batches"] > 200
    assert first["seconds_per_batch"] >= 0.004


@pytest.mark.large
def test_producers_sum_the_spikes_of_many_units(glmfeed):
    random = np.random.default_rng(0)
    spikes = np.c_[random.uniform(0, 10, 5000), random.integers(0, 64, 5000)]
    np.savetxt("s.csv", spikes, "%.6f,%d", header="time,unit", comments="")
    job = ["s.csv", "--spikes", "--bin", "1ms", "--history", "50ms", "--alpha", 1e-3]
    objective = glmfeed.fit(*job, "--compute", "producer")["objective"]
    assert objective == pytest.approx(glmfeed.fit(*job)["objective"], 1e-8)
