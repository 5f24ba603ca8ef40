"""A lasso on wide data is solved on working sets, and ends on a duality gap."""

import json
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from cuda_stand_in import MODULE, set_variables
from recording import Recording, make_basis
from scipy.special import softmax
from sklearn.linear_model import ElasticNet


def wide_problem(family, rows=150, columns=1500):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    x = (x + 0.7 * np.roll(x, 1, 1) + random.normal(size=columns)).astype("f4")
    eta = x[:, :200:20] @ random.normal(size=10)
    return x, oracle.draw(family, (eta - eta.mean()) / eta.std(), random)


def lasso(alpha, ratio=1):
    return ["--alpha", alpha, "--l1-ratio", ratio]


@pytest.mark.parametrize("ratio", [1, 0.5])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("save", [oracle.save, oracle.save_libsvm])
def test_the_optimum_is_reached_in_few_passes(glmfeed, family, ratio, save):
    x, y = wide_problem(family)
    x *= np.random.default_rng(1).random(x.shape) < 0.5
    model = glmfeed.fit(*save(x, y), "--family", family, *lasso(0.03, ratio))
    assert oracle.violation(model, x.astype(float), y) < 1e-3
    assert np.count_nonzero(model["coef"]) > 50 and model["passes"] <= 25


@pytest.mark.parametrize(
    "flags",
    [
        "--family gamma",
        "--family tweedie --no-intercept",
        "--family negative-binomial",
        "--family gaussian --link log",
        "--family poisson --link softplus",
        "--family multinomial",
    ],
)
def test_other_models_reach_what_whole_hessians_do(glmfeed, flags):
    x, y = wide_problem("poisson", columns=200 if "multinomial" in flags else 600)
    y = np.minimum(y, 2) if "multinomial" in flags else y + ("gamma" in flags)
    job = [*oracle.save(x, y), *flags.split(), *lasso(0.08)]
    model, whole = glmfeed.fit(*job), glmfeed.fit(*job, "--solver", "newton")
    assert model["objective"] == pytest.approx(whole["objective"], rel=1e-6)
    assert np.array(model["coef"]) == pytest.approx(np.array(whole["coef"]), abs=1e-3)


def test_a_multinomial_lasso_meets_its_conditions(glmfeed):
    x, eta = wide_problem("gaussian")
    y = np.digitize(eta, [-1, 0, 1])
    model = glmfeed.fit(*oracle.save(x, y), "--family", "multinomial", *lasso(0.05))
    coef = np.array(model["coef"])
    slopes = softmax(x @ coef.T + model["intercept"], 1) - np.eye(4)[y]
    gradient = slopes.T @ x / len(y)
    assert abs(gradient).max() < 0.05 * (1 + 1e-6)
    assert gradient[coef != 0] == pytest.approx(-0.05 * np.sign(coef[coef != 0]), rel=1e-4)


@pytest.mark.parametrize("grouped", [[], ["--group-lasso"]], ids=str)
def test_a_table_of_many_categories_reaches_its_optimum(glmfeed, grouped):
    random = np.random.default_rng(0)
    codes = random.integers(0, 20, (1500, 40))
    y = oracle.draw("poisson", random.normal(0, 0.5, 20)[codes[:, :3]].sum(1), random)
    frame = pd.DataFrame(codes + 10).add_prefix("k")
    frame.assign(y=y).to_csv("t.csv", index=False)
    job = ["t.csv", "--target", "y", "--categorical", ",".join(frame), "--family", "poisson"]
    model = glmfeed.fit(*job, *lasso(0.008), *grouped)
    x = pd.get_dummies(frame.astype(str), drop_first=True).to_numpy(float)
    assert oracle.violation(model, x, y, groups=np.arange(760) // 19) < 1e-3
    assert 0 < np.count_nonzero(model["coef"]) < 760


@pytest.mark.large
def test_spikes_of_many_units_reach_their_optimum(glmfeed):
    recording = Recording.simulate(ids=range(110), seconds=10)
    job = [recording.save(), "--spikes", "--bin", "2ms", "--history", "20ms", "--group-lasso"]
    model = glmfeed.fit(*job, *lasso(6e-4))
    x, y, _ = recording.design(0.002, make_basis("raised-cosine-log:5", 10))
    for unit in (0, 1, 109):
        assert oracle.violation(model, x, y[:, unit], unit, np.arange(550) // 5) < 1e-3


@pytest.mark.parametrize("columns", [600, 6000])
def test_columns_too_large_for_a_duality_gap_still_give_the_optimum(glmfeed, columns):
    x, y = wide_problem("gaussian", 100, columns)
    x = x.astype(float)
    large = x[:, :2] * 1e10
    model = glmfeed.fit(*oracle.save(np.c_[large, x[:, 2:]], y), *lasso(0.2))
    # The lasso hardly counts the large columns, so they are projected out.
    basis = np.linalg.qr(np.c_[np.ones(100), x[:, :2]])[0]
    rest, target = (own - basis @ (basis.T @ own) for own in (x[:, 2:], y))
    peer = ElasticNet(0.2, l1_ratio=1, tol=1e-12).fit(rest, target)
    assert model["coef"][0][2:] == pytest.approx(peer.coef_, abs=1e-4)


def test_a_lasso_that_nearly_interpolates_ends_soon(glmfeed):
    x, y = wide_problem("gaussian", 120, 600)
    job = [*oracle.save(x * 10 ** np.random.default_rng(0).uniform(-4, 4, 600), y), *lasso(1e-5)]
    model, whole = glmfeed.fit(*job), glmfeed.fit(*job, "--solver", "newton")
    assert model["objective"] == pytest.approx(whole["objective"], rel=1e-6)
    assert model["passes"] < 50


def test_of_two_proportional_columns_the_larger_takes_all(glmfeed):
    x, y = wide_problem("gaussian", 100, 6000)
    x = x.astype(float)
    x[:, 1], x[:, 2] = x[:, 0] * (1 + 1e-5), x[:, 20] * 1e10
    model = glmfeed.fit(*oracle.save(x, y + 3 * x[:, 0]), *lasso(0.2), "--solver", "lbfgs")
    assert model["coef"][0][0] == 0 and model["coef"][0][1] > 2


@pytest.mark.threads
@pytest.mark.parametrize("flags", ["--compute producer", "--device cuda", "--device reference"])
def test_every_back_end_and_placement_serves_working_sets(glmfeed, monkeypatch, flags):
    set_variables(monkeypatch, MODULE)
    x, y = wide_problem("binomial", 80, 600)
    job = [*oracle.save(x, y), "--family", "binomial", *lasso(0.08), "--batch-rows", 30]
    model = glmfeed.fit(*job, *flags.split())
    assert oracle.violation(model, x.astype(float), y) < 1e-3


GRID = ["--l1-ratio", 1, "--grid", "alpha=0.05..1.5:log:6", "--folds", 3, "--fold-by", "block"]


@pytest.mark.parametrize("flags", ["", "--cache 0", "--compute producer", "--trials-at-once 2"])
def test_a_path_scores_as_separate_fits_do(glmfeed, flags):
    x, y = wide_problem("gaussian", columns=2100)
    model = glmfeed.tune(*oracle.save(x, y), *GRID, "--batch-rows", 40, *flags.split())
    x = x.astype(float)
    for trial in model["trials"]:
        held = np.arange(150) // 50 == trial["number"] % 3
        peer = ElasticNet(trial["alpha"], l1_ratio=1, tol=1e-10, max_iter=10**5)
        error = peer.fit(x[~held], y[~held]).predict(x[held]) - y[held]
        assert trial["fold_scores"][trial["number"] % 3] == pytest.approx(np.mean(error**2), 1e-5)
    assert model["passes"] < 45


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_shards_of_a_path_merge_into_the_whole_search(glmfeed, family):
    job = [*oracle.save(*wide_problem(family, columns=600)), "--family", family, *GRID]
    whole = glmfeed.tune(*job)
    for shard in (0, 1):
        glmfeed.run("tune", *job, "--shard", f"{shard}/2", "-o", f"{shard}.json")
    glmfeed.run("tune", "--merge", "0.json", "1.json", "-o", "merged.json")
    merged = json.loads(Path("merged.json").read_text())
    for own, other in zip(merged["trials"], whole["trials"], strict=True):
        assert own["fold_scores"] == pytest.approx(other["fold_scores"], rel=1e-7)
