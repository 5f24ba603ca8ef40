"""Whole runs on the stand-in's cards: what they upload, and that they answer as the CPU does."""

import json
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from cuda_stand_in import MACHINE, SLOW_CPU, set_variables
from program import finish, free_address
from recording import Recording

COUNTS = ["launches", "waits", "uploaded", "registered", "card_0", "card_1"]
ON_CARD = ["--device", "cuda"]


@pytest.fixture
def counted(glmfeed, monkeypatch):
    """Calls a function, and also gives the stand-in's counts, with a row for each process."""
    set_variables(monkeypatch, MACHINE | {"STAND_IN_COUNTS": "counts.txt"})

    def counted(run, *args, **options):
        Path("counts.txt").write_text("")
        return run(*args, **options), pd.read_csv("counts.txt", sep=" ", names=COUNTS)

    return counted


def save_table(rows):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.uniform(18, 80, rows), "x": random.normal(size=rows)})
    frame = frame.assign(zone=random.integers(0, 60, rows), firm=random.integers(0, 40, rows))
    eta = np.sin(frame.age / 10) / 2 + frame.x / 5 + frame.zone % 3 / 4
    frame.assign(y=oracle.draw("poisson", eta, random)).to_csv("t.csv", index=False)
    return ["t.csv", "--family", "poisson"]


def save_array(rows, features, family="poisson"):
    x, y = oracle.make_problem(family, rows, features)
    return [*oracle.save(x.astype(np.float32), y), "--family", family]


JOBS = {
    "fit": ["fit", "--std-errors"],
    "search": ["tune", "--grid", "alpha=1e-4,1e-2", "--folds", 3],
    "stratified": ["tune", "--grid", "alpha=1e-3", "--folds", 2, "--fold-by", "stratified"],
    "bootstrap": ["fit", "--bootstrap", 12],
    "minibatches": ["fit", "--solver", "svrg", "--minibatch", 5000, "--max-passes", 4],
}


@pytest.mark.large
@pytest.mark.parametrize("job", JOBS)
def test_a_run_uploads_its_rows_once_and_answers_as_the_cpu(glmfeed, counted, job):
    verb, *flags = JOBS[job]
    rows, features = 20_000, 24
    flags = [*save_array(rows, features, "binomial"), *flags, "--batch-rows", 4000]
    expected = glmfeed.fit(*flags, "--device", "cpu", verb=verb)
    model, counts = counted(glmfeed.fit, *flags, *ON_CARD, verb=verb)
    np.testing.assert_allclose(model["coef"], expected["coef"], atol=1e-7)
    if job in ("fit", "bootstrap"):
        np.testing.assert_allclose(model["std_errors"], expected["std_errors"], rtol=1e-5)
    assert 1 <= counts.uploaded[0] / (rows * (4 * features + 8)) <= 1.25


@pytest.mark.large
@pytest.mark.parametrize(
    "formula", ["y ~ s(age) + x + C(zone)", "y ~ bs(age, 5) + x:C(zone)", "y ~ x | zone + firm"]
)
def test_terms_travel_unexpanded(glmfeed, counted, formula):
    rows = 30_000
    job = [*save_table(rows), "--formula", formula]
    expected = glmfeed.fit(*job, "--device", "cpu")
    model, counts = counted(glmfeed.fit, *job, *ON_CARD)
    np.testing.assert_allclose(model["coef"], expected["coef"], atol=1e-6)
    assert counts.uploaded[0] <= 1.25 * rows * 32 + 400_000  # The rest is for the queries.


def test_a_table_on_the_card_is_not_read_again_for_its_diagnostics(glmfeed, counted):
    job = ["fit", *save_table(3000), "--target", "y", "--batch-rows", 500, "-o", "model.json"]
    batches = [glmfeed.report(*job, "--device", device)["batches"] for device in ("cpu", "cuda")]
    assert batches[0] == batches[1]


def test_the_refit_after_a_search_still_sees_what_the_held_batches_left_out(glmfeed, counted):
    x, y = oracle.make_problem("binomial", 6000, 3)
    x[5001, 1], y[5901] = np.nan, 0.5
    np.save("w.npy", np.arange(6000) % 20 > 0)
    job = [*oracle.save(x, y), "--family", "binomial", "--weight", "w.npy", "--missing", "drop"]
    job += ["--grid", "alpha=0.1", "--folds", 2, "--batch-rows", 700]
    model = glmfeed.fit(*job, *ON_CARD, verb="tune")
    assert [model[key] for key in ("rows_dropped", "rows_weightless")] == [1, 300]
    assert model["proportions"] and "x[:, 1]" in model["log"]


@pytest.mark.threads
def test_two_cards_share_a_fit_and_the_feed_changes_no_bit(glmfeed, counted):
    job = [*save_array(900, 5), "--batch-rows", 100, *ON_CARD]
    one, counts = counted(glmfeed.fit, *job)
    assert counts.card_1[0] == 0
    two, counts = counted(glmfeed.fit, *job, "--cards", 2)
    assert "on cuda (2 cards" in two["log"] and counts.card_1[0] > counts.card_0[0] / 2
    np.testing.assert_allclose(two["coef"], one["coef"], atol=1e-12)
    assert glmfeed.fit(*job, "--cards", 2, "--cache", 0, "--producers", 2)["coef"] == two["coef"]


@pytest.mark.parametrize(
    ("flags", "code", "reason"),
    [
        ("--cards 3 --device cuda", 1, "--cards 3, but the NVIDIA driver shows 2"),
        ("--cards 2 --device cpu", 2, "--cards needs --device cuda"),
        ("--cards 2 --compute producer", 2, "each producer has one"),
    ],
)
def test_cards_that_cannot_be_had_are_refused(glmfeed, counted, flags, code, reason):
    assert reason in glmfeed.refusal(*save_array(50, 2), *flags.split(), code=code)


@pytest.mark.large
@pytest.mark.parametrize("cache", [[], ["--cache", 1]], ids=str)
def test_each_producer_keeps_its_batches_on_its_own_card(glmfeed, counted, cache):
    rows, features, address = 40_000, 24, free_address()
    job = [*save_array(rows, features), "--batch-rows", 4000, "--compute", "producer"]

    def run():
        # The delay makes them equally fast, whatever else the machine is doing.
        produce = ["produce", "--connect", address, "--delay", "100ms"]
        producers = [glmfeed.start(*produce, "--card", i) for i in (0, 1)]
        flags = ["--listen", address, "--min-producers", 2, *cache, *ON_CARD]
        model = glmfeed.fit(*job, *flags)
        for producer in producers:
            finish(producer)
        return model

    model, counts = counted(run)
    np.testing.assert_allclose(model["coef"], glmfeed.fit(*job)["coef"], atol=1e-7)
    assert sorted((counts.card_0 > 0) * 1 + (counts.card_1 > 0) * 2) == [1, 2]
    # An idle producer may take over a batch, but most stay where they are.
    assert model["passes"] >= 3 and counts.uploaded.sum() < 2.3 * rows * (4 * features + 8)


@pytest.mark.parametrize(("fault", "is_direct"), [("", True), ("unpinnable", False)])
def test_batches_of_this_host_go_up_straight_from_their_slots(
    glmfeed, counted, monkeypatch, fault, is_direct
):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    job = [*save_array(4000, 24), "--batch-rows", 1000, "--producers", 1, "--transport", "shm"]
    model, counts = counted(glmfeed.fit, *job, *ON_CARD)
    assert counts.registered[0] == (4000 * (4 * 24 + 8) if is_direct else 0)
    assert model["coef"] == glmfeed.fit(*job[:-4], *ON_CARD)["coef"]


def test_predictions_come_from_the_card_and_survive_its_loss(glmfeed, counted, monkeypatch):
    glmfeed.fit(*save_table(600), "--formula", "y ~ s(age) + x:C(firm) + C(zone)", "--alpha", 0.1)
    frame = pd.read_csv("t.csv", dtype=str)
    frame.loc[3, "age"] = frame.loc[5, "zone"] = frame.loc[7, "x"] = None
    frame.to_csv("t.csv", index=False)

    def predict(*flags):
        job = ["predict", "model.json", "t.csv", "--batch-rows", 8, "-o", "means.npy", *flags]
        done = glmfeed.run(*job, "--json")
        return json.loads(done.stdout) | {"log": done.stderr}, np.load("means.npy")

    scores, expected = predict("--device", "cpu")
    assert np.flatnonzero(np.isnan(expected)).tolist() == [3, 5, 7]
    (_, means), counts = counted(predict, *ON_CARD, "--no-scores")
    assert counts.launches[0] >= 2 * 600 / 8
    np.testing.assert_allclose(means, expected, rtol=1e-12)
    set_variables(monkeypatch, SLOW_CPU | {"STAND_IN_FAULT": "lost"})
    rescued, means = predict()
    assert "the CPU takes over" in rescued["log"]
    np.testing.assert_allclose(means, expected, rtol=1e-12)
    assert rescued["outputs"][0] == pytest.approx(scores["outputs"][0])


def test_minibatches_go_on_when_the_card_is_lost(glmfeed, counted, monkeypatch):
    job = [*save_array(2000, 3), "--solver", "sgd", "--minibatch", 50, "--max-passes", 2]
    expected = glmfeed.fit(*job, "--device", "cpu")
    set_variables(monkeypatch, SLOW_CPU | {"STAND_IN_FAULT": "lost"})
    model = glmfeed.fit(*job)
    assert "the CPU takes over" in model["log"]
    np.testing.assert_allclose(model["coef"], expected["coef"], rtol=1e-9)


@pytest.mark.large
@pytest.mark.parametrize("condition", [1e1, 1e5, 1e9])
def test_early_passes_in_float32_cost_no_accuracy(glmfeed, counted, monkeypatch, condition):
    random = np.random.default_rng(0)
    rows, features = 45_000, 160
    turn = np.linalg.qr(random.normal(size=(features, features)))[0]
    plain = random.normal(size=(rows, features))
    x = (plain * np.geomspace(1, condition**-0.5, features) @ turn + 3).astype(np.float32)
    y = oracle.draw("binomial", plain @ random.normal(0, 0.1, features), random)
    job = [*oracle.save(x, y), "--family", "binomial"]
    exact = glmfeed.fit(*job, *ON_CARD)
    monkeypatch.setenv("STAND_IN_FAULT", "weak")
    model = glmfeed.fit(*job, *ON_CARD)
    assert (model["coef"] != exact["coef"]) == (condition < 1e6)
    assert oracle.gap(model, x, y) < 1e-8 and model["passes"] <= exact["passes"] + 1
    assert model["objective"] == pytest.approx(exact["objective"], rel=1e-8)


@pytest.mark.large
def test_a_search_over_histories_answers_as_the_cpu(glmfeed, counted):
    job = [Recording.simulate().save(), "--spikes", "--bin", "2ms", "--alpha", 1e-4, "--folds", 2]
    job += ["--grid", "history=10ms,20ms,60ms", "--batch-rows", 4000]
    expected, model = glmfeed.tune(*job, "--device", "cpu"), glmfeed.tune(*job, *ON_CARD)
    for trials in zip(model["trials"], expected["trials"], strict=True):
        np.testing.assert_allclose(*(own["fold_scores"] for own in trials), rtol=1e-6)
    np.testing.assert_allclose(model["coef"], expected["coef"], atol=1e-4)
