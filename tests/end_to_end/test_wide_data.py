"""Verdicts and optima hold where the Hessian is too large to hold."""

import os
from pathlib import Path

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr
from scipy.special import softmax
from sklearn.datasets import dump_svmlight_file
from wide_problems import WideProblem


@pytest.mark.large
@pytest.mark.parametrize("seed", range(int(os.environ.get("GLMFEED_WIDE_PROBLEMS", 8))))
def test_the_verdict_and_the_optimum_are_those_of_an_independent_solve(glmfeed, seed):
    problem = WideProblem.draw(seed)
    model = glmfeed.fit(*problem.save(), code=3 if problem.separating else 0)
    if problem.separating:
        named = model["log"].split("without end: ")[1].split(";")[0]
        assert sorted(int(name.strip('" ')) for name in named.split(",")) == problem.separating
        return
    assert problem.objective_of(model) == pytest.approx(problem.optimum(), rel=2e-8)
    assert model["aliased"] == problem.aliased
    assert not np.array(model["coef"][0])[problem.aliased].any()


@pytest.mark.large
def test_a_proof_from_products_runs_on_producers(glmfeed):
    job = WideProblem.draw(2, "repeats", "poisson").save()
    whole = glmfeed.fit(*job)
    remote = glmfeed.fit(*job, "--compute", "producer")
    assert remote["aliased"] == whole["aliased"]
    assert remote["objective"] == pytest.approx(whole["objective"], rel=1e-8)


def test_weakly_linked_dummies_keep_their_optimum_within_few_passes_of_descent(glmfeed):
    random = np.random.default_rng(0)
    worker = np.arange(30_000) // 5
    firm = 6000 + (worker // 20 + random.integers(0, 12, len(worker))) % 300
    y = random.normal(size=6300)[[worker, firm]].sum(0) + random.normal(size=len(worker))
    lines = (f"{v} {a}:1 {b}:1\n" for v, a, b in zip(y, worker, firm, strict=True))
    Path("dummies.svm").write_text("".join(lines))
    model = glmfeed.fit("dummies.svm", "--max-passes", 250)
    x = sp.csr_matrix((np.ones(2 * len(y)), np.c_[worker, firm].ravel(), np.arange(len(y) + 1) * 2))
    best = lsqr(x, y, atol=1e-13, btol=1e-13)[3] ** 2 / len(y) / 2
    assert oracle.objective(
        "gaussian", x, y, model["coef"][0], model["intercept"][0]
    ) == pytest.approx(best, rel=1e-8)
    assert model["aliased"] == [5999, 6299] and model["passes"] > 250


def test_a_weak_ridge_on_far_more_columns_than_rows_reaches_its_optimum(glmfeed):
    random = np.random.default_rng(0)
    x, y = (
        random.normal(size=(60, 6000)) * 10 ** random.uniform(-3, 3, 6000),
        random.normal(size=60),
    )
    model = glmfeed.fit(*oracle.save(x, y), "--alpha", 1)
    x, y = x - x.mean(0), y - y.mean()
    best = y @ np.linalg.solve(x @ x.T + 60 * np.eye(60), y) / 2
    assert model["objective"] == pytest.approx(best, abs=1e-14)


@pytest.mark.parametrize(
    ("family", "correlation", "most_passes"), [("binomial", 0, 60), ("poisson", 0.5, 500)]
)
def test_a_ridge_on_a_hundred_wide_rows_takes_few_passes(glmfeed, family, correlation, most_passes):
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 6000))
    x += correlation * random.normal(size=(100, 5)) @ random.normal(size=(5, 6000))
    y = oracle.draw(family, 1 + x[:, 0] / x[:, 0].std(), random)
    model = glmfeed.fit(*oracle.save(x, y), "--family", family, "--alpha", 0.003)
    left, sizes, _ = np.linalg.svd(x, full_matrices=False)  # A ridge is blind to the rotation.
    rotated = left * sizes
    best = oracle.objective(family, rotated, y, *oracle.optimum(family, rotated, y, 0.003), 0.003)
    assert model["objective"] == pytest.approx(best, rel=2e-8) and model["passes"] <= most_passes


def test_an_elastic_net_that_a_diagonal_guides_does_not_overshoot(glmfeed):
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 6000))
    job = [*oracle.save(x, oracle.draw("binomial", x[:, 0], random)), "--family", "binomial"]
    job += ["--alpha", 0.003, "--l1-ratio", 0.01]
    by_diagonal = glmfeed.fit(*job, "--solver", "lbfgs", "--max-passes", 100)
    assert by_diagonal["objective"] == pytest.approx(glmfeed.fit(*job)["objective"], rel=2e-8)


def test_a_ridge_on_more_words_than_rows_needs_no_scaling_of_them(glmfeed):
    random, rows, words, each = np.random.default_rng(0), 2000, 12_000, 30
    frequency = 1 / np.arange(1, words + 1) ** 0.7
    chosen = random.choice(words, rows * each, p=frequency / frequency.sum())
    x = sp.csr_matrix((random.normal(size=len(chosen)), (np.arange(rows).repeat(each), chosen)))
    y = x @ random.normal(size=x.shape[1]) + random.normal(size=rows)
    x = (x @ sp.diags(2.0 ** random.integers(-7, 8, x.shape[1]))).astype("f4").astype("f8")
    dump_svmlight_file(x, y, "words.svm")
    model = glmfeed.fit("words.svm", "--alpha", 1e-3, "--no-intercept", "--max-passes", 1600)
    best = y @ np.linalg.solve((x @ x.T).toarray() / 1e-3 + rows * np.eye(rows), y) / 2
    assert model["objective"] == pytest.approx(best, rel=1e-7)


def test_wide_dense_labels_are_separated(glmfeed):
    random = np.random.default_rng(0)
    data = oracle.save(random.normal(size=(60, 6000)), random.integers(0, 2, 60))
    assert glmfeed.fit(*data, "--family", "binomial", code=3)["stop_reason"] == "separation"


def test_rare_words_that_separate_are_named(glmfeed):
    random = np.random.default_rng(0)
    words = [np.unique(random.zipf(1.2, 20) % 9000) for _ in range(1500)]
    y = random.integers(0, 2, 1500)
    lines = [
        f"{label} " + " ".join(f"{j}:1" for j in row) for label, row in zip(y, words, strict=True)
    ]
    Path("text.svm").write_text("\n".join(lines) + "\n")
    model = glmfeed.fit("text.svm", "--family", "binomial", code=3)
    first = int(model["log"].split('without end: "')[1].split('"')[0])
    assert len({label for label, row in zip(y, words, strict=True) if first in row}) == 1
    assert model["stop_reason"] == "separation"


def test_more_columns_than_rows_are_called_aliased(glmfeed):
    random = np.random.default_rng(0)
    model = glmfeed.fit(*oracle.save(random.normal(size=(30, 6000)), random.normal(size=30)))
    count = int(model["log"].split("about ")[1].split(" features are")[0].replace(",", ""))
    assert model["objective"] < 1e-12 and count == pytest.approx(5971, rel=0.05)


@pytest.mark.large
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_a_hundred_classes_need_no_hessian(glmfeed, alpha):
    random = np.random.default_rng(0)
    x = random.normal(size=(8000, 30))
    y = (x @ random.normal(0, 0.1, (30, 100)) + random.gumbel(size=(8000, 100))).argmax(1)
    x = np.c_[x, x[:, 0] - x[:, 1]]
    model = glmfeed.fit(*oracle.save(x, y), "--family", "multinomial", "--alpha", alpha)
    coef = np.array(model["coef"])
    slopes = softmax(x @ coef.T + model["intercept"], 1) - np.eye(100)[y]
    assert abs(slopes.T @ x / len(y) + alpha * coef).max() < 1e-5
    assert model["solver"] == "lbfgs" and model["aliased"] == ([] if alpha else [30])


def spread_out(x, y, columns):
    """Saves the rows with their features at these indices, and once more side by side."""
    for name, indices in [("spread.svm", columns), ("close.svm", range(len(columns)))]:
        lines = [
            f"{label} " + " ".join(f"{j}:{value}" for j, value in zip(indices, row, strict=True))
            for label, row in zip(y, x.tolist(), strict=True)
        ]
        Path(name).write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize(
    "flags",
    [
        "--std-errors",
        "--alpha 0.01 --l1-ratio 0.5 --compute producer",
        "--alpha 0.01 --solver svrg --validation {}",
        "--alpha 0.01 --solver hogwild --threads 1 --max-passes 3",
    ],
)
def test_unused_indices_change_no_coefficient(glmfeed, flags):
    columns = [0, 31, 32, 70_000, 100_000]
    spread_out(*oracle.make_problem("poisson", 300, 5), columns)
    spread, close = (
        glmfeed.fit(name, "--family", "poisson", *flags.format(name).split())
        for name in ("spread.svm", "close.svm")
    )
    coef = np.array(spread["coef"][0])
    assert coef[columns] == pytest.approx(close["coef"][0]) and np.count_nonzero(coef) <= 5
    assert len(coef) == 100_001 and len(spread["aliased"]) == (0 if "alpha" in flags else 99_996)
    if "--std-errors" in flags:
        assert [spread["std_errors"][0][j] for j in [*columns, 1]] == [
            *close["std_errors"][0],
            None,
        ]


def test_a_search_numbers_its_coefficients_by_their_indices(glmfeed):
    columns = [0, 5, 100_000]
    spread_out(*oracle.make_problem("gaussian", 100, 3), columns)
    for trial in glmfeed.tune("spread.svm", "--grid", "alpha=0.1,1")["trials"]:
        assert sorted(position for position, _ in trial["coefficients"]) == columns
