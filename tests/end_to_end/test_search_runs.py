"""A search goes on past failures, stops early, resumes, and is cut into shards."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from folds import scores_of
from program import eventually, finish, free_address, read_until


@pytest.fixture
def job(glmfeed):
    return [*oracle.save(*oracle.make_problem("binomial", 2000, 6)), "--family", "binomial"]


def statuses(model):
    return [trial["status"] for trial in model["trials"]]


def test_invalid_and_diverging_settings_fail_alone(glmfeed):
    data = oracle.save(*oracle.make_problem("gaussian", 500, 3))
    model = glmfeed.tune(*data, "--solver", "sgd", "--grid", "step=1e-6,-1,1e3")
    assert statuses(model) == ["done", "failed", "failed"]
    assert "--step -1" in model["trials"][1]["reason"] and model["trials"][1]["score"] is None
    assert "diverged" in model["trials"][2]["reason"] and "trial 2 failed" in model["log"]
    every = glmfeed.refusal(*data, "--solver", "sgd", "--grid", "step=1e3,1e4", verb="tune", code=3)
    assert "every trial failed" in every


def test_a_fold_that_separates_fails_its_trial(glmfeed):
    x = np.linspace(-1, 1, 90)[np.random.default_rng(0).permutation(90), None]
    y = np.r_[x[:30, 0] < 0, x[30:, 0] > 0]
    flags = ["--family", "binomial", "--folds", 3, "--fold-by", "block", "--grid", "alpha=0,1"]
    model = glmfeed.tune(*oracle.save(x, y), *flags)
    assert model["alpha"] == 1 and "fold 1: there is no optimum" in model["trials"][0]["reason"]


def test_a_range_gives_an_even_grid_or_seeded_random_draws(glmfeed, job):
    grid = ["--grid", "alpha=1e-4..1:log:5", "--grid", "l1_ratio=0..1:3"]
    trials = glmfeed.tune(*job, *grid)["trials"]
    assert [(trial["l1_ratio"], trial["alpha"]) for trial in trials] == [
        (ratio, alpha) for ratio in (0, 0.5, 1) for alpha in (1e-4, 1e-3, 1e-2, 0.1, 1)
    ]

    def draws(seed):
        flags = ["--grid", "alpha=1e-6..1:log", "--trials", 30, "--seed", seed]
        return [trial["alpha"] for trial in glmfeed.tune(*job, *flags)["trials"]]

    first = draws(0)
    assert first == draws(0) != draws(1)
    assert len(set(first)) == 30 and -4.2 < np.log10(first).mean() < -1.8


def test_a_target_score_ends_the_search(glmfeed, job):
    flags = [*job, "--grid", "alpha=100,1e-3,1e-4", "--trials-at-once", 1]
    target = glmfeed.tune(*flags)["trials"][1]["score"] + 1e-6
    assert statuses(glmfeed.tune(*flags, "--target-score", target)) == ["done", "done", "skipped"]


def test_pruning_stops_hopeless_trials_and_keeps_the_winner(glmfeed):
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 4))
    data = oracle.save(x, x.sum(1) + random.normal(size=2000))
    flags = [*data, "--solver", "sgd", "--grid", "step=1e-6,0.05"]
    whole, pruned = glmfeed.tune(*flags), glmfeed.tune(*flags, "--prune")
    assert statuses(pruned) == ["pruned", "done"] and pruned["trials"][0]["passes"] < 6
    assert pruned["coef"] == whole["coef"]


@pytest.mark.parametrize("named", [[], ["--checkpoint", "model.json.search"]])
def test_a_killed_search_repeats_no_finished_trial(glmfeed, job, named):
    flags = [*job, "--grid", "alpha=auto:6", "--trials-at-once", 1, "--cache", 0, *named]
    expected, address, state = glmfeed.tune(*flags), free_address(), Path("model.json.search")
    assert state.exists() == bool(named)
    state.unlink(missing_ok=True)
    glmfeed.start("produce", "--connect", address, "--delay", "50ms")
    trainer = glmfeed.start("tune", *flags, "--listen", address, "-o", "model.json")
    eventually(state.exists)
    trainer.kill()
    trainer.wait()
    finished = json.loads(state.read_text())["trials"]
    glmfeed.run("report", state, "-o", "page.html")
    if named:
        assert "another --folds" in glmfeed.refusal(*flags, "--folds", 4, verb="tune")
    resumed = glmfeed.tune(*flags)
    assert 0 < len(finished) < 6 and resumed["trials"][: len(finished)] == finished
    np.testing.assert_array_equal(scores_of(resumed), scores_of(expected))


def check_bits_of_lone_trials(glmfeed, *job):
    flags = [*job, "--grid", "alpha=0.003..0.3:log:5", "--folds", 3]
    together, alone = glmfeed.tune(*flags), glmfeed.tune(*flags, "--trials-at-once", 1)
    assert statuses(together) == ["done"] * 5
    for own, other in zip(together["trials"], alone["trials"], strict=True):
        assert own["fold_scores"] == other["fold_scores"]
        assert own["coefficients"] == other["coefficients"]


@pytest.mark.parametrize(
    "shape", [(2000, 6), pytest.param((45_000, 160), marks=pytest.mark.large), (100, 6000)], ids=str
)
def test_trials_that_share_a_pass_change_no_bit_of_each_other(glmfeed, shape):
    random = np.random.default_rng(0)
    x = random.normal(size=shape).astype("f4")
    y = (x[:, 0] + random.normal(size=len(x)) > 0).astype("f4")
    check_bits_of_lone_trials(glmfeed, *oracle.save(x, y), "--family", "binomial")


def test_trials_with_absorbed_effects_change_no_bit_of_each_other(glmfeed):
    random, rows = np.random.default_rng(0), 10_000
    table = pd.DataFrame({"x": random.normal(size=rows), "firm": random.integers(0, 600, rows)})
    table["region"], table["y"] = random.choice(list("abc"), rows), random.poisson(2, rows)
    table.to_csv("t.csv", index=False)
    job = ["t.csv", "--family", "poisson", "--formula", "y ~ region + x | firm"]
    check_bits_of_lone_trials(glmfeed, *job)


def test_merged_shards_choose_what_one_run_chooses(glmfeed, job):
    flags = [*job, "--grid", "l1-ratio=0.5,1,2", "--grid", "alpha=auto:7", "--pick", "one-se"]
    whole = glmfeed.tune(*flags)
    for shard in (1, 2, 3):
        glmfeed.run("tune", *flags, "--shard", f"{shard}/3", "-o", f"{shard}.json")
    shards = ["--merge", "3.json", "1.json", "2.json"]
    for merged in (glmfeed.tune(*shards), glmfeed.tune(*flags, *shards, "--producers", 1)):
        assert merged["coef"] == whole["coef"] and statuses(merged) == statuses(whole)
        for own, other in zip(merged["trials"], whole["trials"], strict=True):
            assert own["fold_scores"] == other["fold_scores"]

    def refusal(*args):
        return glmfeed.refusal(*args, verb="tune")

    assert "shard 2/3 is missing" in refusal(*shards[:3])
    assert "both shard 1/3" in refusal(*shards, "1.json")
    assert "another --seed" in refusal(*flags, "--seed", 1, *shards)
    unfinished = json.loads(Path("2.json").read_text())
    Path("2.json").write_text(json.dumps(unfinished | {"trials": unfinished["trials"][1:]}))
    assert "shard 2/3 has ended 6 of its 7 trials" in refusal(*shards)
    glmfeed.run("tune", *flags, "--shard", "2/3", "-o", "2.json")
    oracle.save(*oracle.make_problem("binomial", 2001, 6))
    assert "other data" in refusal(*shards)


@pytest.mark.parametrize("named", [[], ["--checkpoint", "state"]])
def test_a_shards_file_is_never_replaced_by_another_search(glmfeed, job, named):
    def refusal(*flags, verb="tune"):
        before = Path("0.json").read_text()
        log = glmfeed.run(verb, *job, *flags, *named, "-o", "0.json", code=2).stderr
        assert Path("0.json").read_text() == before and "-o 0.json: " in log
        return log

    Path("0.json").touch()
    glmfeed.run("tune", *job, "--shard", "0/2", "-o", "0.json")
    assert "--shard 0/2, not 0/1" in refusal("--shard", "0/1")
    assert "--shard 0/2, not 1/2" in refusal("--shard", "1/2")
    assert "another --grid" in refusal("--shard", "0/2", "--grid", "alpha=1,2")
    assert "trials of a search" in refusal() and "trials of a search" in refusal(verb="fit")
    oracle.save(*oracle.make_problem("binomial", 2001, 6))
    assert "other data" in refusal("--shard", "0/2")
    later = json.loads(Path("0.json").read_text()) | {"format_version": 99}
    Path("0.json").write_text(json.dumps(later))
    assert "no usable search file" in refusal("--shard", "0/2")


def test_of_two_searches_that_run_into_one_file_the_later_gives_way(glmfeed, job):
    address, shard = free_address(), ["--shard", "0/2", "-o", "0.json"]
    producer = glmfeed.start("produce", "--connect", address, "--delay", "100ms")
    slow = glmfeed.start("tune", *job, *shard, "--listen", address, "--cache", 0)
    read_until(slow, "folds")
    slow.send_signal(signal.SIGSTOP)
    glmfeed.run("tune", *job, *shard, "--seed", 1)
    first = Path("0.json").read_text()
    slow.send_signal(signal.SIGCONT)
    producer.terminate()
    glmfeed.start("produce", "--connect", address)
    assert "another --seed" in finish(slow, code=2).stderr
    assert Path("0.json").read_text() == first


def test_every_producer_gets_trials_of_a_single_batch(glmfeed, job):
    address = free_address()
    for _ in range(3):
        glmfeed.start("produce", "--connect", address, "--delay", "2ms")
    feed = ["--listen", address, "--min-producers", 3, "--compute", "producer"]
    report = glmfeed.report("tune", *job, *feed, "-o", "model.json")
    counts = [producer["batches"] for producer in report["producers"]]
    assert min(counts) > sum(counts) / 8
    assert len(report["trials"]) == 20 and report["alpha"] == glmfeed.model()["alpha"]


def test_the_terminal_and_the_report_show_the_trials(glmfeed, job):
    printed = glmfeed.run("tune", *job, "--grid", "l1-ratio=0.5,1", "-o", "model.json").stdout
    assert printed.count(" chosen\n") == 1 and "\n39 " in printed
    assert sorted(os.listdir()) == ["model.json", "x.npy", "y.npy"]
    glmfeed.run("report", "model.json", "-o", "page.html")
    page = Path("page.html").read_text()
    assert "Validation curve over alpha" in page and "Coefficient path" in page
    assert page.count("<polygon") == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--grid", "beta=1"], "must be one of alpha"),
        (["--grid", "alpha=1,x"], '"x" is not a number'),
        (["--grid", "alpha=0..1:log"], "above 0"),
        (["--grid", "alpha=1", "--grid", "alpha=2"], "twice"),
        (["--grid", "alpha=-1,-2"], "--alpha -1"),
        (["--grid", "step=1,2"], "--step needs --solver"),
        (["--folds", 1], "--folds 1"),
        (["--fold-by", "absent.npy"], "absent.npy"),
        (["--shard", "3/2"], "--shard 3/2"),
        (["--merge"], "--merge needs"),
        (["--family", "gaussian", "--metric", "auc"], "needs --family binomial"),
        (["--per-unit", "--solver", "sgd"], "takes no stochastic"),
        (["--solver", "sgd", "--target-loss", 1], "takes no --target-loss"),
        (["--checkpoint", "x.npy"], "one of the input files"),
    ],
    ids=str,
)
def test_bad_usage_is_named(glmfeed, job, flags, message):
    assert message in glmfeed.refusal(*job, *flags, verb="tune")


@pytest.mark.parametrize(
    ("family", "rare", "flags", "message"),
    [
        ("multinomial", [0], [], "is 2 in only 1 of the 5 folds"),
        ("binomial", [0, 1, 2], ["--fold-by", "block"], "no optimum; try --fold-by random"),
        ("poisson", [7], [], "is above 0 in only 1"),
        ("binomial", [0, 4999], ["--fold-by", "block", "--metric", "auc"], "both classes in each"),
    ],
)
def test_an_outcome_that_a_fold_holds_alone_is_named(glmfeed, family, rare, flags, message):
    x, y = np.random.default_rng(0).normal(size=(5000, 2)), np.zeros(5000)
    y[::2] = family == "multinomial"
    y[rare] = 1 + (family == "multinomial")
    data = [*oracle.save(x, y), "--family", family]
    assert message in glmfeed.refusal(*data, *flags, verb="tune")


@pytest.mark.parametrize("ratio", [0, 1])
def test_the_path_reaches_a_feature_on_a_small_scale(glmfeed, ratio):
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 3)) * [1e4, 1e4, 0.1]
    model = glmfeed.tune(
        *oracle.save(x, 20 * x[:, 2] + random.normal(size=1000)), "--l1-ratio", ratio
    )
    assert model["coef"][0][2] == pytest.approx(20, rel=0.1)


@pytest.mark.large
def test_a_start_at_the_optimum_of_a_wide_lasso_is_no_failure(glmfeed):
    x = np.random.default_rng(0).normal(size=(40, 150))
    model = glmfeed.tune(*oracle.save(x, x[:, 0] > 0), "--family", "binomial", "--l1-ratio", 1)
    assert set(statuses(model)) == {"done"}
