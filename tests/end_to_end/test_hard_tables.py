"""Verdicts and optima hold for ill-conditioned columns, and for any number of levels."""

import os

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
from cuda_stand_in import MODULE, set_variables
from hard_tables import HardTable


@pytest.mark.large
@pytest.mark.parametrize("seed", range(int(os.environ.get("GLMFEED_HARD_TABLES", 21))))
def test_the_verdict_and_the_optimum_are_those_of_an_independent_solve(glmfeed, seed):
    table = HardTable.draw(seed)
    if not table.has_optimum():
        assert glmfeed.fit(*table.save(), code=3)["stop_reason"] == "separation"
        return
    model = glmfeed.fit(*table.save())
    best, rank = table.optimum()
    assert table.objective_of(model) == pytest.approx(best, rel=2e-8)
    assert model["objective"] == pytest.approx(best, rel=1e-7)
    assert len(model["aliased"]) == (0 if table.alpha else table.basis.shape[1] - rank)


@pytest.mark.large
@pytest.mark.parametrize("seed", range(int(os.environ.get("GLMFEED_ROUNDED_TABLES", 3))))
def test_a_card_that_rounds_reaches_the_same_verdict_and_optimum(glmfeed, monkeypatch, seed):
    """Spelt out as an array, a table is wide enough for rough Hessians and early passes."""
    set_variables(monkeypatch, MODULE | {"STAND_IN_FAULT": "weak"})
    plain = {"numbers": "plain"} if seed % 2 == 0 else {}  # Others soon need exact Hessians.
    table = HardTable.draw(seed, 650, **plain)
    numbers = table.frame.filter(like="x").to_numpy()
    np.save("w.npy", table.frame.w)
    job = oracle.save(np.c_[numbers, table.basis[:, 1 + numbers.shape[1] :]], table.frame.y)
    job += ["--weight", "w.npy", "--family", table.family, "--alpha", table.alpha]
    if not table.has_optimum():
        assert glmfeed.fit(*job, "--device", "cuda", code=3)["stop_reason"] == "separation"
        return
    model = glmfeed.fit(*job, "--device", "cuda")
    best, rank = table.optimum()
    coef = np.array(model["coef"][0])
    eta = (np.load("x.npy").astype(np.longdouble) @ coef + model["intercept"][0]).astype(float)
    assert table.loss(eta) + table.alpha / 2 * coef @ coef == pytest.approx(best, rel=2e-8)
    assert len(model["aliased"]) == (0 if table.alpha else table.basis.shape[1] - rank)


def easy_table(**fixed):
    usual = {"family": "poisson", "alpha": 0, "may_separate": False, "keeps_all": False}
    return HardTable.draw(0, 520, **usual | {"weight_decades": 1} | fixed)


@pytest.mark.threads
@pytest.mark.parametrize("flags", ["--compute producer", "--device cuda", "--device reference"])
def test_every_back_end_and_placement_sums_by_level(glmfeed, monkeypatch, flags):
    set_variables(monkeypatch, MODULE)
    job = [*easy_table(layout="ring", numbers="cubic").save(), "--batch-rows", 700]
    usual, other = glmfeed.fit(*job), glmfeed.fit(*job, *flags.split())
    assert other["aliased"] == [] and other["passes"] <= usual["passes"] + 1
    assert other["objective"] == pytest.approx(usual["objective"], rel=1e-8)


@pytest.mark.parametrize("layout", ["ring", "cohorts"])
def test_a_fit_by_level_resumes_to_the_same_bits(glmfeed, layout):
    job = easy_table(layout=layout, numbers="timestamps").save()
    for passes in (1, 2, 3):
        glmfeed.fit(*job, "--checkpoint", "state", "--max-passes", passes, code=3)
    resumed, whole = glmfeed.fit(*job, "--checkpoint", "state"), glmfeed.fit(*job)
    assert [resumed[key] == whole[key] for key in ("coef", "aliased", "passes")] == [True] * 3


@pytest.mark.parametrize("flags", [[], ["--compute", "producer"]], ids=str)
def test_a_search_by_level_scores_as_separate_fits_do(glmfeed, flags):
    table = easy_table(layout="crossed", numbers="timestamps", family="gaussian", weight_decades=0)
    order = np.random.default_rng(0).permutation(len(table.frame))
    table.frame, basis = table.frame.iloc[order], table.basis[order]
    grid = ["--folds", 2, "--fold-by", "block", "--grid", "alpha=1e-5,1e-3"]
    y, half = table.frame.y.to_numpy(), len(basis) // 2
    penalty = table.to_coefficients.T @ table.to_coefficients
    for trial in glmfeed.tune(*table.save(), *grid, *flags)["trials"]:
        for fold, score in enumerate(trial["fold_scores"]):
            held = np.arange(len(y)) // half == fold
            x = basis[~held]
            best = np.linalg.solve(x.T @ x + half * trial["alpha"] * penalty, x.T @ y[~held])
            assert score == pytest.approx(np.mean((basis[held] @ best - y[held]) ** 2), rel=1e-6)


@pytest.mark.large
@pytest.mark.parametrize("is_nested", [False, True])
def test_many_categories_under_a_ridge_end_on_a_bound(glmfeed, is_nested):
    random = np.random.default_rng(0)
    codes = random.zipf(1.3, (300_000, 13)) % [600, *range(3, 15)]
    if is_nested:
        codes[:, 1:4] = codes[:, :1] // [3, 10, 50]
    y = oracle.draw("binomial", random.normal(0, 0.3, 600)[codes].sum(1), random)
    pd.DataFrame(codes).add_prefix("k").assign(y=y).to_csv("t.csv", index=False)
    job = ["t.csv", "--target", "y", "--family", "binomial", "--alpha", 1e-6, "--categorical"]
    job.append(",".join(f"k{i}" for i in range(13)))
    model, exact = glmfeed.fit(*job), glmfeed.fit(*job, "--solver", "newton")
    assert model["solver"] == "lbfgs" and model["passes"] <= (150 if is_nested else 20)
    assert model["objective"] == pytest.approx(exact["objective"], rel=1e-8)


@pytest.mark.parametrize("levels", [4, 600])
@pytest.mark.parametrize("empty", [[2], [0], [0, 3], [1, 2, 3]], ids=str)
def test_levels_without_events_are_named(glmfeed, levels, empty):
    random = np.random.default_rng(0)
    zone = np.arange(levels * 12) % levels
    y = np.where(np.isin(zone, empty), 0, 1 + random.poisson(2, len(zone)))
    other = {"x": random.normal(50, 2, len(y)), "kind": random.choice(["a", "b"], len(y))}
    pd.DataFrame({"y": y, "zone": zone} | other).to_csv("t.csv", index=False)
    job = ["t.csv", "--target", "y", "--categorical", "zone", "--family", "poisson"]
    names = ", ".join(f'"zone={level}"' for level in sorted(empty, key=lambda level: level == 0))
    assert f"without end: {names};" in glmfeed.fit(*job, code=3)["log"]


def test_a_separating_column_is_named_whatever_its_unit(glmfeed):
    random = np.random.default_rng(0)
    dose = np.where(np.arange(500) % 10 == 0, 1e7, 0)
    y = np.where(dose > 0, 1, random.integers(0, 2, 500))
    pd.DataFrame({"y": y, "x": random.normal(0, 1e-6, 500), "dose": dose}).to_csv(
        "t.csv", index=False
    )
    log = glmfeed.fit("t.csv", "--target", "y", "--family", "binomial", code=3)["log"]
    assert 'without end: "dose";' in log


@pytest.mark.parametrize("flag", ["--std-errors", "--robust"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_cube_of_a_year_has_its_coefficient_and_its_error(glmfeed, family, flag):
    random = np.random.default_rng(1)
    year = random.integers(2010, 2021, (3000, 1)).astype(float)
    y = oracle.draw(family, (year[:, 0] - 2015) ** 3 / 100, random)
    x = np.c_[year ** [1, 2, 3], 2 * year]
    model = glmfeed.fit(*oracle.save(x, y), "--family", family, flag)
    kind = sm.families.Poisson() if family == "poisson" else sm.families.Gaussian()
    peer = sm.GLM(y, (year - 2015) ** [0, 1, 2, 3], kind).fit(
        cov_type="HC0" if flag == "--robust" else "nonrobust"
    )
    assert model["aliased"] == [3]
    of_square = np.array([0, 0, 1, -3 * 2015])
    assert model["coef"][0][1:3] == pytest.approx([of_square @ peer.params, peer.params[3]], 1e-5)
    errors = [np.sqrt(of_square @ peer.cov_params() @ of_square), peer.bse[3]]
    assert model["std_errors"][0][1:3] == pytest.approx(errors, 1e-4)


def test_a_constant_beside_a_timestamp_needs_no_intercept(glmfeed):
    random = np.random.default_rng(2)
    seconds = random.integers(0, 600, 2000)
    y = seconds / 100 + random.normal(size=2000)
    model = glmfeed.fit(*oracle.save(np.c_[1.7e9 + seconds, np.ones(2000)], y), "--no-intercept")
    assert model["aliased"] == []
    assert model["coef"][0][0] == pytest.approx(np.polyfit(seconds, y, 1)[0], 1e-6)


def test_a_float32_sum_of_columns_is_aliased_despite_its_rounding(glmfeed):
    x, y = oracle.make_problem("gaussian", 2000, 2)
    assert glmfeed.fit(*oracle.save(np.c_[x, x.sum(1)], y))["aliased"] == [2]


@pytest.mark.large
@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize("size", [1e6, 1e9])
def test_a_far_outlier_against_the_trend_of_its_column_is_no_wall(glmfeed, size, solver):
    random = np.random.default_rng(0)
    x = random.normal(size=(45_000, 160)).astype(np.float32)
    y = (random.random(len(x)) < oracle.mean_of("binomial", x[:, :2] @ [0.5, -0.4])) * 1.0
    x[-7, 0], y[-7] = size, 0
    model = glmfeed.fit(*oracle.save(x, y), "--family", "binomial", "--solver", solver)
    # The outlier holds its column's coefficient at next to 0, and itself then costs nothing.
    rest = sm.Logit(np.delete(y, -7), sm.add_constant(np.delete(x[:, 1:], -7, 0).astype(float)))
    assert model["objective"] == pytest.approx(-rest.fit(disp=0).llf / len(y), rel=1e-5)
    assert model["passes"] < 80
