"""SGD, SVRG and Hogwild near the optimum by themselves, and stop when they are told to."""

import json
from pathlib import Path

import numpy as np
import pytest
from claims import flags_for, make_claims
from cuda_stand_in import MODULE, set_variables
from oracle import gap, make_problem, mean_of, objective, optimum, save, save_libsvm
from recording import Recording, save_intervals

LIMITS = {"sgd": 1e-3, "svrg": 1e-7, "hogwild": 3e-3}
each_solver = pytest.mark.parametrize("solver", LIMITS)


def sparse_problem(family, rows=3000, columns=40):
    """Sparse rows, with a column that is far from 0 in every row, and some that are rare."""
    random = np.random.default_rng(1)
    x = random.lognormal(0, 0.3, (rows, columns)) * (
        random.random((rows, columns)) < np.geomspace(0.5, 0.003, columns)
    )
    eta = x @ random.normal(0, 0.3, columns)
    x[:, 0] = 500 + random.normal(size=rows)
    mean = mean_of(family, eta)
    return x, (random.binomial(1, mean) if family == "binomial" else random.poisson(mean)) * 1.0


def objective_of(model, x, y, alpha=None):
    alpha = model["alpha"] if alpha is None else alpha
    coef, intercept = model["coef"][0], model["intercept"][0]
    return objective(model["family"], x.astype(float), y, coef, intercept, alpha)


@each_solver
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_columns_of_any_scale_need_no_step(glmfeed, solver, family):
    x, y = make_problem(family, 4000, 8)
    model = glmfeed.fit(*save(x, y), "--family", family, "--alpha", 1e-3, "--solver", solver)
    assert gap(model, x, y) < LIMITS[solver]
    assert model["objective"] == pytest.approx(objective_of(model, x, y), rel=1e-10)
    assert model["converged"] == (solver == "svrg")


@each_solver
@pytest.mark.threads
def test_sparse_rows_with_rare_features_are_penalized_like_dense_ones(glmfeed, solver):
    x, y = sparse_problem("binomial")
    flags = ["--family", "binomial", "--alpha", 1e-2, "--solver", solver, "--threads", 2]
    assert gap(glmfeed.fit(*save_libsvm(x, y), *flags), x, y) < LIMITS[solver]


@each_solver
@pytest.mark.parametrize(
    ("family", "flags"),
    [
        ("gamma", ["--weight", "share", "--offset", "shift"]),
        ("tweedie", ["--exposure", "share", "--link", "softplus"]),
        ("negative-binomial", ["--alpha", 0.01, "--keep-all-levels"]),
        ("inverse-gaussian", []),
        ("binomial", ["--link", "cloglog", "--weight", "share"]),
        ("multinomial", []),
        ("multinomial", ["--alpha", 0.01, "--l1-ratio", 0.5, "--weight", "share"]),
    ],
    ids=str,
)
@pytest.mark.large
def test_every_family_and_row_term_nears_the_exact_fit(glmfeed, solver, family, flags):
    make_claims(family, 3000)
    job = [*flags_for(family), *flags]
    exact = glmfeed.fit(*job)["objective"]
    assert -1e-8 < glmfeed.fit(*job, "--solver", solver)["objective"] / exact - 1 < LIMITS[solver]


@each_solver
def test_outputs_are_fitted_side_by_side(glmfeed, solver):
    x, y = make_problem("poisson", 3000, 5, (3,))
    model = glmfeed.fit(*save(x, y), "--family", "poisson", "--solver", solver)
    assert max(gap(model, x, y[:, k], k) for k in range(3)) < 3 * LIMITS[solver]


@pytest.mark.parametrize("flags", ["sgd", "svrg", "hogwild", "sgd --group-lasso"])
def test_a_lasso_leaves_exact_zeros(glmfeed, flags):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 12))
    data = save(x, x[:, :3].sum(1) + random.normal(size=3000))
    model = glmfeed.fit(*data, "--alpha", 0.2, "--l1-ratio", 1, "--solver", *flags.split())
    np.testing.assert_allclose(model["coef"][0][:3], 0.8, atol=0.06)
    assert model["coef"][0][3:] == [0] * 9


@pytest.mark.parametrize("flags", ["sgd", "hogwild", "sgd --compute producer"])
@pytest.mark.large
def test_rows_sorted_by_label_train_as_well_as_shuffled_ones(glmfeed, flags):
    x, y = make_problem("binomial", 60_000, 6)
    order = np.argsort(y)
    job = [
        "--family",
        "binomial",
        "--batch-rows",
        25,
        "--max-passes",
        1,
        "--solver",
        *flags.split(),
    ]
    shuffled = gap(glmfeed.fit(*save(x, y), *job), x, y)
    assert gap(glmfeed.fit(*save(x[order], y[order]), *job), x, y) < max(1e-4, 5 * shuffled) < 5e-3


@pytest.mark.parametrize("flags", ["sgd", "svrg", "hogwild --random-k 2 --threads 1"])
@pytest.mark.threads
def test_the_seed_decides_a_run_and_the_feed_does_not(glmfeed, flags):
    job = [*save(*make_problem("poisson", 5000, 4)), "--family", "poisson", "--batch-rows", 100]
    job += ["--max-passes", 3, "--solver", *flags.split()]
    first = glmfeed.fit(*job)["coef"]
    assert glmfeed.fit(*job, "--producers", 3, "--cache", 0, "--prefetch", 2)["coef"] == first
    assert glmfeed.fit(*job, "--seed", 1)["coef"] != first


def test_a_given_step_and_momentum_are_those_of_the_textbook(glmfeed):
    x, y = make_problem("gaussian", 50, 3)
    x = (x / x.std(0) / 5).astype(float)
    flags = ["--step", 0.1, "--momentum", 0.5, "--schedule", "constant", "--no-average"]
    flags += ["--minibatch", 50, "--max-passes", 7, "--no-intercept", "--alpha", 0.3]
    coef, velocity = np.zeros(3), np.zeros(3)
    for _ in range(7):
        velocity = 0.5 * velocity + x.T @ (x @ coef - y) / 50 + 0.3 * coef
        coef = coef - 0.1 * velocity
    model = glmfeed.fit(*save(x, y), "--solver", "sgd", *flags)
    np.testing.assert_allclose(model["coef"][0], coef, rtol=1e-12)


def test_the_papers_schedule_steps_and_averages_as_it_says(glmfeed):
    x, y = make_problem("gaussian", 50, 3)
    x = (x / x.std(0) / 5).astype(float)
    flags = ["--schedule", "paper", "--shift", 40, "--minibatch", 50, "--max-passes", 6]
    iterates = [np.zeros(3)]
    for t in range(6):
        gradient = x.T @ (x @ iterates[-1] - y) / 50 + 0.3 * iterates[-1]
        iterates.append(iterates[-1] - 2 / (0.3 * (t + 40)) * gradient)
    expected = np.average(iterates[1:], 0, (np.arange(1, 7) + 40) ** 2)
    model = glmfeed.fit(*save(x, y), "--solver", "sgd", "--no-intercept", "--alpha", 0.3, *flags)
    np.testing.assert_allclose(model["coef"][0], expected, rtol=1e-12)


@pytest.mark.threads
def test_sparsified_steps_need_their_memory(glmfeed):
    x, y = sparse_problem("binomial")
    job = [*save_libsvm(x, y), "--family", "binomial", "--alpha", 1e-2, "--solver", "hogwild"]

    def gap_with(*flags):
        return gap(glmfeed.fit(*job, "--threads", 2, "--max-passes", 8, *flags), x, y)

    assert max(gap_with("--top-k", 1), gap_with("--random-k", 2)) < 3e-3
    assert gap_with("--random-k", 1, "--no-memory") > 1e-2


@pytest.mark.parametrize("rows", [2000, pytest.param(300_000, marks=pytest.mark.large)])
@pytest.mark.parametrize("cache", ["0", "1GiB"])
def test_the_trace_has_ten_points_a_pass_and_ends_at_the_objective(glmfeed, rows, cache):
    job = [*save(*make_problem("binomial", rows, 8)), "--family", "binomial", "--solver", "sgd"]
    model = glmfeed.fit(*job, "--max-passes", 3, "--cache", cache)
    trace = model["trace"]
    assert (model["passes"], len(trace), model["stop_reason"]) == (3, 30, "max_passes")
    for key in ("pass", "iteration", "seconds"):
        assert (np.diff([point[key] for point in trace]) > 0).all()
    assert trace[-1]["objective"] == pytest.approx(model["objective"], rel=1e-12)
    first = glmfeed.fit(*job, "--max-passes", 1)["objective"]
    is_exact = rows < 10_000 or cache != "0"
    assert model["history"][0]["objective"] == pytest.approx(first, rel=1e-12 if is_exact else 1e-3)


@each_solver
@pytest.mark.parametrize("rows", [3000, pytest.param(300_000, marks=pytest.mark.large)])
def test_a_target_loss_ends_the_run_at_coefficients_that_reach_it(glmfeed, solver, rows):
    x, y = make_problem("binomial", rows, 8)
    target = 1.002 * objective("binomial", x.astype(float), y, *optimum("binomial", x, y))
    job = [*save(x, y), "--family", "binomial", "--solver", solver]
    done = glmfeed.run("fit", *job, "--target-loss", target, "-o", "model.json", "--json")
    model, reached = glmfeed.model(), json.loads(done.stdout)["target"]
    assert objective_of(model, x, y) <= target
    assert model["stop_reason"] == "target_loss"
    assert reached["pass"] == model["trace"][-1]["pass"] <= model["passes"] < 10
    assert f"at iteration {reached['iteration']:,}" in done.stderr
    missed = glmfeed.fit(*job, "--target-loss", 0.01, "--max-passes", 1)
    assert missed["target"] is None
    assert "was not reached" in missed["log"]


@pytest.mark.parametrize(
    "flags", ["sgd", "svrg", "hogwild", "sgd --compute producer --producers 2"]
)
@pytest.mark.threads
def test_patience_keeps_the_coefficients_that_validated_best(glmfeed, flags):
    x, y = make_problem("binomial", 1200, 60)
    np.save("held.npy", x[150:])
    np.save("held_y.npy", y[150:])
    job = [*save(x[:150], y[:150]), "--family", "binomial", "--solver", *flags.split()]
    held = ["--validation", "held.npy", "--validation-labels", "held_y.npy"]
    model = glmfeed.fit(*job, *held, "--patience", 2)
    history = model["history"]
    losses = [record["validation_loss"] for record in history]
    assert model["stop_reason"] == "patience"
    assert model["best_pass"] == 1 + np.argmin(losses) < model["passes"] < 60
    assert objective_of(model, x[150:], y[150:], 0) == pytest.approx(min(losses), rel=1e-9)
    best = history[model["best_pass"] - 1]
    wrong = (x.astype(float) @ model["coef"][0] + model["intercept"][0] > 0) != y
    assert best["error"] == pytest.approx(wrong[:150].mean())
    assert best["validation_error"] == pytest.approx(wrong[150:].mean())
    assert history[-1]["step_share"] <= best["step_share"] / 2
    assert model["log"].count("validation loss 0.") >= model["best_pass"]
    glmfeed.run("report", "model.json", "-o", "model.html")
    assert "validation" in Path("model.html").read_text()


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_validation_tables_are_read_with_the_training_levels(glmfeed, family):
    held = make_claims(family, 300, seed=1).query("zone != 'z00'").iloc[:, ::-1]
    held.to_csv("held.csv", index=False)
    make_claims(family)
    model = glmfeed.fit(*flags_for(family), "--solver", "sgd", "--validation", "held.csv")
    scores = glmfeed.report("predict", "model.json", "held.csv", "-o", "means.npy")
    means, last = np.load("means.npy"), model["history"][-1]
    assert 2 * last["validation_loss"] == pytest.approx(scores["mean_deviance"][0])
    if family == "poisson":
        assert last["validation_error"] == pytest.approx(
            np.hypot.reduce(means.ravel() - held.y) / len(held) ** 0.5
        )
    else:
        assert last["validation_error"] == pytest.approx(
            (np.array(model["outputs"])[means.argmax(1)] != held.y).mean()
        )


def test_sparse_validation_rows_may_have_other_features(glmfeed):
    Path("train.svm").write_text("1 0:1 2:1\n0 1:1\n" * 20)
    for text, error in (("1 0:1 900:5\n1 1:1\n", 0.5), ("1 0:1\n", 0)):
        Path("held.svm").write_text(text)
        flags = ["--family", "binomial", "--solver", "sgd", "--validation", "held.svm"]
        assert glmfeed.fit("train.svm", *flags)["history"][-1]["validation_error"] == error


@pytest.mark.parametrize("flags", ["sgd", "svrg --compute producer"])
@pytest.mark.large
def test_a_recording_is_trained_on_runs_of_bins(glmfeed, flags):
    job = [Recording.simulate().save(), "--spikes", "--bin", "2ms", "--history", "12ms"]
    job += ["--basis", "bspline:4", "--alpha", 1e-4, *save_intervals([(0, 24)])]
    held = save_intervals([(24, 30)], "held.csv")
    exact = glmfeed.fit(*job)["objective"]
    model = glmfeed.fit(*job, "--solver", *flags.split(), "--validation-intervals", held[1])
    assert model["objective"] / exact - 1 < 2e-3
    deviances = glmfeed.report("predict", "model.json", job[0], *held)["mean_deviance"]
    assert 2 * model["history"][-1]["validation_loss"] == pytest.approx(sum(deviances))


@pytest.mark.parametrize("flags", ["sgd", "svrg", "sgd --compute producer"])
@pytest.mark.large
def test_the_gpu_takes_the_same_steps(glmfeed, monkeypatch, flags):
    set_variables(monkeypatch, MODULE)
    job = [*save(*make_problem("poisson", 200, 3)), "--family", "poisson", "--max-passes", 3]
    job += ["--minibatch", 40, "--solver", *flags.split()]
    on_cpu = glmfeed.fit(*job, "--device", "cpu")["coef"]
    np.testing.assert_allclose(glmfeed.fit(*job, "--device", "cuda")["coef"], on_cpu, rtol=1e-9)


@each_solver
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_divergence_is_reported_with_a_step_that_works(glmfeed, solver, family):
    x, y = make_problem(family, 1000, 4)
    job = [*save(x, y), "--family", family, "--solver", solver, "--max-passes", 6]
    model = glmfeed.fit(*job, "--step", 1e4, code=3)
    assert (model["converged"], model["stop_reason"]) == (False, "diverged")
    assert model["objective"] == pytest.approx(objective_of(model, x, y))
    assert None not in [record["objective"] for record in model["history"] + model["trace"]]
    advised = model["log"].split("try --step ")[1].split(",")[0]
    assert glmfeed.fit(*job, "--step", advised)["objective"] < model["objective"] * 1.001


@pytest.mark.large
def test_outliers_that_the_sample_misses_are_no_divergence(glmfeed):
    random = np.random.default_rng(0)
    x = random.normal(size=(400_000, 4))
    y = 0.1 * random.normal(size=400_000)
    y[123_456] = 1e6
    model = glmfeed.fit(*save(x, y), "--solver", "svrg", "--compute", "producer")
    np.testing.assert_allclose(model["coef"][0], optimum("gaussian", x, y)[0], atol=0.2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--step 0.1", "--step needs --solver sgd"),
        ("--solver lbfgs --top-k 2 --compute producer", "--top-k needs --solver"),
        ("--solver sgd --top-k 2", "needs --solver hogwild or --compute producer"),
        ("--solver hogwild --top-k 2 --random-k 2", "excludes"),
        ("--solver hogwild --no-memory", "needs --top-k"),
        ("--solver hogwild --compute producer", "takes no --compute producer"),
        ("--solver hogwild --device cuda", "takes no --device"),
        ("--solver hogwild --momentum 0.9", "takes no --momentum"),
        ("--solver hogwild --group-lasso --alpha 1", "--group-lasso"),
        ("--solver sgd --staleness 1", "needs --compute producer"),
        ("--solver sgd --patience 1", "needs --validation"),
        ("--solver sgd --momentum 1", "below 1"),
        ("--solver sgd --schedule paper", "give --alpha"),
        ("--solver svrg --std-errors", "exact optimum"),
        ("--solver sgd --family negative-binomial", "give --theta"),
        ("--solver sgd --family poisson --link identity", "range of the poisson"),
        ("--solver sgd --validation x.npy", "--validation-labels"),
        ("--solver sgd --validation y.npy --validation-labels y.npy", "--validation:"),
        ("--solver sgd --validation absent.npy", "--validation: absent.npy"),
        ("--solver sgd --validation model.json", "would be replaced"),
    ],
)
def test_what_cannot_work_is_refused(glmfeed, flags, words):
    assert words in glmfeed.refusal(*save(*make_problem("poisson", 50, 2)), *flags.split())


@pytest.mark.parametrize("flags", ["sgd", "svrg", "hogwild", "sgd --compute producer"])
@pytest.mark.large
def test_a_huge_value_outside_the_sample_derails_no_step(glmfeed, flags):
    random = np.random.default_rng(0)
    x = random.normal(size=(400_000, 3))
    y = x.sum(1) + random.normal(size=400_000)
    x[[1234, 234_567, 345_678], [0, 0, 0]] = 1e5
    model = glmfeed.fit(*save(x, y), "--solver", *flags.split(), "--max-passes", 12)
    assert gap(model, x, y) < (1e-6 if model["converged"] else 0.02)


def test_momentum_does_not_push_a_lasso_from_its_optimum(glmfeed):
    job = [*save(*make_problem("gaussian", 600, 3)), "--alpha", 0.1, "--l1-ratio", 1]
    model = glmfeed.fit(*job, "--solver", "svrg", "--minibatch", 100)
    assert model["converged"]
    assert model["objective"] == pytest.approx(glmfeed.fit(*job)["objective"], rel=1e-7)


@each_solver
def test_a_fit_that_ends_far_from_the_optimum_says_so(glmfeed, solver):
    random = np.random.default_rng(0)
    year = random.uniform(1990, 2020, 1000)
    data = save(np.c_[year, year**2], (year - 2005) ** 2 / 50 + random.normal(size=1000))
    assert "the passes ran out" in glmfeed.fit(*data, "--solver", solver, "--quiet")["log"]
    easy = save(*make_problem("poisson", 3000, 4))
    assert not glmfeed.fit(*easy, "--family", "poisson", "--solver", solver, "--quiet")["log"]


def test_svrg_converges_on_an_exact_fit(glmfeed):
    x = np.random.default_rng(0).normal(size=(500, 3))
    model = glmfeed.fit(*save(x, x @ [1, 2, 3] + 4), "--solver", "svrg")
    assert model["converged"]
    np.testing.assert_allclose(model["coef"][0], [1, 2, 3], rtol=1e-6)
