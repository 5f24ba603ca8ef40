"""GLM as a scikit-learn estimator, on data in memory and in files."""

import json
import os
import pickle
import signal
import sys
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from glmfeed import GLM, InputError, RunError, RunWarning, load, tune
from oracle import gap, make_problem, mean_of, save
from program import eventually, free_address
from scipy.special import rel_entr
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

X, Y = make_problem("poisson", 3000, 6)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        GLM(),
        GLM("poisson", alpha=0.01),
        GLM("binomial", alpha=0.01),
        GLM("multinomial", alpha=0.01),
        GLM("gamma", alpha=0.01, missing="error"),
        GLM("binomial"),
    ]
)
def test_the_estimator_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_fit_finds_the_optimum_and_scores_as_scikit_learn_does():
    weights = np.linspace(0.5, 2, len(Y))
    ours = GLM("poisson", alpha=1e-3, tol=1e-13).fit(X, Y, sample_weight=weights)
    theirs = PoissonRegressor(alpha=1e-3, solver="newton-cholesky", tol=1e-12)
    theirs.fit(X.astype(float), Y, weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-6)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert ours.score(X, Y, weights) == pytest.approx(theirs.score(X, Y, weights), abs=1e-6)


@pytest.mark.parametrize(
    "classes", [["no", "yes"], [3, 7], [False, True], ["10", "9", "x"], [-1.0, 0.0, 5.0]]
)
def test_classes_keep_their_type_and_their_probabilities(classes, glmfeed):
    noisy = X[:, 0] / X[:, 0].std() + np.random.default_rng(0).normal(size=len(X))
    y = np.array(classes)[(noisy.argsort().argsort() * len(classes)) // len(X)]
    ours = GLM("binomial" if len(classes) == 2 else "multinomial", alpha=1e-3, tol=1e-13).fit(X, y)
    theirs = LogisticRegression(C=1e3 / len(X), solver="newton-cholesky", tol=1e-12).fit(
        X.astype(float), y
    )
    assert ours.classes_.dtype == y.dtype and list(ours.classes_) == classes
    assert ours.coef_.shape == theirs.coef_.shape
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert (ours.predict(X) == theirs.predict(X)).all()
    assert ours.score(X[:99], y[:99]) == pytest.approx(theirs.score(X[:99], y[:99]))
    ours.save("model.json")
    assert (load("model.json").predict(X) == theirs.predict(X)).all()


def unaligned(x):
    return np.frombuffer(b"0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: x.astype(">f4"),
        lambda x: x.reshape(-1, 2, 3),
        lambda x: x.astype(np.longdouble),
        lambda x: x.tolist(),
        scipy.sparse.csr_array,
        scipy.sparse.csc_matrix,
        scipy.sparse.coo_array,
    ],
)
def test_every_layout_gives_the_optimum(form):
    x = np.where(np.abs(X) > np.median(np.abs(X)), X, 0)
    model = GLM("poisson", batch_rows=700).fit(form(x), Y)
    assert gap(model.model_, x, Y) < 1e-8
    expected = mean_of("poisson", x.astype(float) @ model.coef_ + model.intercept_)
    np.testing.assert_allclose(model.predict(form(x)), expected, rtol=1e-9)


def test_masked_values_are_missing():
    x = np.ma.masked_array(X, np.arange(X.size).reshape(X.shape) < 12)
    with pytest.warns(RunWarning, match="2 of 3000 rows") as caught:
        model = GLM("poisson").fit(x, Y)
    assert caught[0].filename == __file__
    assert gap(model.model_, X[2:], Y[2:]) < 1e-8
    assert np.isnan(model.predict(x)).nonzero()[0].tolist() == [0, 1]


def resident_bytes(field):
    with open("/proc/self/status") as status:
        return 1024 * int(next(line for line in status if line.startswith(field)).split()[1])


def test_a_large_array_is_not_copied():
    x = np.random.default_rng(0).standard_normal((1_000_000, 50), np.float32)
    y = x[:, 0] + x[:, 1] ** 2
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = resident_bytes("VmRSS")
    tracemalloc.start()
    try:
        assert GLM().fit(x, y).coef_[0] == pytest.approx(1, abs=0.01)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 20
    finally:
        tracemalloc.stop()
    assert resident_bytes("VmHWM") - before < x.nbytes / 4


def test_files_give_the_command_lines_model_to_the_bit(glmfeed):
    data = save(X, Y)
    theirs = glmfeed.fit(*data, "--family", "poisson", "--alpha", "1e-3", "--std-errors")
    ours = GLM("poisson", alpha=1e-3, std_errors=True)
    assert ours.fit(data[0], labels=data[2], producers=2).coef_.tolist() == theirs["coef"][0]
    assert ours.report_["transport"] == "shm"
    assert ours.fit(X, Y).std_errors_.tolist() == theirs["std_errors"][0]
    ours.save("ours.json")
    glmfeed.run("predict", "ours.json", data[0], "-o", "means.npy")
    loaded = load("model.json")
    assert (loaded.predict(data[0]) == np.load("means.npy")).all()
    assert clone(loaded).fit(X, Y).coef_.tolist() == theirs["coef"][0]
    assert "classical errors" in loaded.summary()
    loaded.report("model.html")
    assert "<svg" in (glmfeed.folder / "model.html").read_text()


def test_errors_have_the_command_lines_messages(glmfeed):
    data = save(X, -Y)
    with pytest.raises(InputError) as caught:
        GLM("poisson").fit(data[0], data[2])
    assert f"glmfeed: error: {caught.value}\n" == glmfeed.refusal(*data, "--family", "poisson")
    with pytest.raises(RunError, match="0 of 1 producers"):
        GLM().fit("external:", listen=free_address(), wait=0.1)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: GLM(alpha=-1).fit(X, Y), InputError, "^alpha=-1: "),
        (lambda: GLM(alpha=[1, 2]).fit(X, Y), InputError, "alpha takes one value"),
        (lambda: GLM().fit(X, Y, batch_row=9), TypeError, "try 'batch_rows'"),
        (lambda: GLM(robust="no").fit(X, Y), InputError, "True or False"),
        (lambda: GLM().fit(X, Y[1:]), InputError, "3000 rows, but its labels, <y>, have 2999"),
        (lambda: GLM().fit(X, Y, listen="ipc://none"), InputError, "<X>, which is in memory"),
        (lambda: GLM().fit("external:"), InputError, "needs listen"),
        (
            lambda: GLM().fit(np.vstack([[0, np.inf, 0, 0, 0, 0], X[1:]]), Y),
            InputError,
            "<X>: row 0, column 1",
        ),
        (lambda: GLM("binomial").fit(X, Y), InputError, "multinomial"),
        (lambda: GLM().save("model.json"), NotFittedError, "not fitted"),
        (lambda: load(__file__), InputError, "test_estimator.py"),
    ],
)
def test_bad_calls_name_their_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("value", ["False", None])
def test_fit_intercept_is_true_or_false(value):
    with pytest.raises(InputError, match=r"fit_intercept=.* must be True or False"):
        GLM(fit_intercept=value).fit(np.eye(3), np.arange(3.0))


def test_a_failed_fit_leaves_the_last_model():
    model = GLM("poisson").fit(X, Y)
    with pytest.raises(InputError):
        model.fit(X, -Y)
    assert gap(model.model_, X, Y) < 1e-8


def test_no_optimum_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="separat"):
        assert not GLM("binomial").fit(X, X[:, 0] > np.median(X[:, 0])).converged_


def test_the_estimator_serves_in_a_pipeline_under_a_parallel_search():
    pipeline = make_pipeline(StandardScaler(), GLM("poisson"))
    search = GridSearchCV(pipeline, {"glm__alpha": [1e-4, 100]}, n_jobs=2).fit(X, Y)
    assert search.best_params_ == {"glm__alpha": 1e-4}
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


def test_offsets_and_validation_rows_may_be_arrays():
    exposure = np.linspace(1, 3, len(Y))
    model = GLM("poisson", tol=1e-13).fit(X, Y, exposure=exposure)
    rates = GLM("poisson", tol=1e-13).fit(X, Y / exposure, exposure)
    np.testing.assert_allclose(
        model.predict(X, exposure=exposure), exposure * rates.predict(X), 1e-5
    )
    with pytest.raises(InputError, match="fitted with exposure"):
        model.predict(X)
    stepped = GLM("poisson", solver="sgd", max_passes=3).fit(X, Y, validation=(X[:99], Y[:99]))
    loss = stepped.scores(X[:99], Y[:99])["mean_deviance"][0] / 2
    assert stepped.model_["history"][-1]["validation_loss"] == pytest.approx(loss, 1e-5)


def test_factors_and_bounds_are_dicts_that_a_loaded_model_keeps(tmp_path):
    z = np.linalg.qr(np.c_[np.ones(400), np.random.default_rng(0).normal(size=(400, 3))])[0] * 20
    frame = pd.DataFrame({"a": 50 * z[:, 1], "b": z[:, 2], "c": z[:, 3]})
    settings = {"standardize": True, "penalty_factor": {"b": 0}, "bounds": {"c": (-0.5, None)}}
    model = GLM(alpha=0.25, l1_ratio=1, tol=1e-12, **settings).fit(frame, z[:, 1:] @ [1, 1, -1])
    assert model.coef_ == pytest.approx([0.015, 1, -0.5])
    model.save(tmp_path / "model.json")
    assert settings.items() <= GLM.load(tmp_path / "model.json").get_params().items()


def test_a_search_is_the_command_lines_and_so_are_its_shards(glmfeed):
    grid = {"alpha": [1e-3, 0.1, 10], "l1_ratio": [0, 1]}
    flags = ["--grid", "alpha=1e-3,0.1,10", "--grid", "l1-ratio=0,1", "--folds", 3]
    theirs = glmfeed.tune(*save(X, Y), "--family", "poisson", *flags)
    ours = tune(X, Y, family="poisson", grid=grid, folds=3)
    assert [t["score"] for t in ours.trials_] == [t["score"] for t in theirs["trials"]]
    assert (ours.alpha_, ours.l1_ratio_, ours.alpha) == (theirs["alpha"], theirs["l1_ratio"], 0)
    for shard in (0, 1):
        GLM("poisson").tune(X, Y, grid=grid, folds=3, shard=f"{shard}/2", output=f"{shard}.json")
    merged = GLM("poisson").tune(X, Y, grid=grid, folds=3, merge=["0.json", "1.json"])
    np.testing.assert_allclose(merged.coef_, ours.coef_, atol=1e-4)
    assert tune(X, Y, family="poisson", folds=3, **grid).coef_.tolist() == ours.coef_.tolist()
    assert len(GLM("poisson").tune(X, Y, fold_by=np.arange(len(Y)) % 7).trials_) == 20


ENDLESS = "synthetic:rows=1e12,cols=20"


def test_other_threads_run_during_a_fit_and_ctrl_c_ends_it_and_its_producers(glmfeed):
    def children():
        with open(f"/proc/self/task/{os.getpid()}/children") as file:
            return set(file.read().split())

    def interrupt():  # It gets this far only if the fit has let go of the GIL.
        eventually(lambda: len(children() - before) >= 2)
        os.kill(os.getpid(), signal.SIGINT)

    before = children()
    threading.Thread(target=interrupt, daemon=True).start()
    model = GLM(cache=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(ENDLESS, producers=2)
    assert children() <= before and not hasattr(model, "coef_")


def test_a_checkpoint_knows_its_arrays(glmfeed):
    with pytest.warns(ConvergenceWarning):
        GLM("poisson", max_passes=1).fit(X, Y, checkpoint="state")
    with pytest.raises(InputError, match="data"):
        GLM("poisson").fit(X, Y[::-1], checkpoint="state")
    assert gap(GLM("poisson").fit(X, Y, checkpoint="state").model_, X, Y) < 1e-8


def test_a_notebook_shows_one_line_of_progress_and_can_interrupt():
    from jupyter_client.manager import start_new_kernel

    paths = json.dumps(sys.path)
    kernel, client = start_new_kernel()
    try:
        client.execute(
            f"import sys; sys.path = {paths}; import glmfeed; glmfeed.GLM(cache=0).fit({ENDLESS!r})"
        )
        seen = []
        while not seen or seen[-1][0] != "error":
            message = client.get_iopub_msg(timeout=120)
            if message["msg_type"] not in ("status", "execute_input"):
                seen.append((message["msg_type"], message["content"]))
                if len(seen) == 3:
                    kernel.interrupt_kernel()
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert [kind for kind, _ in seen[:3]] == ["display_data", *2 * ["update_display_data"]]
    assert "rows/s" in seen[2][1]["data"]["text/plain"]
    assert seen[-2][1]["data"] == {} and seen[-1][1]["ename"] == "KeyboardInterrupt"


@pytest.mark.parametrize("pair", [(0.10, 0.12), (0, 0.5)])
def test_a_binomial_model_of_proportions_predicts_means(tmp_path, pair):
    x, y = np.repeat([[0.0], [1.0]], 3, 0), np.array(pair)[[0, 0, 1, 0, 1, 1]]
    model = GLM("binomial", tol=1e-12).fit(x, y)
    model.save(tmp_path / "model.json")
    means = np.repeat([y[:3].mean(), y[3:].mean()], 3)
    for own in (model, load(tmp_path / "model.json")):
        assert own.predict(x) == pytest.approx(means, abs=1e-6)

    def deviance(mean):
        return (rel_entr(y, mean) + rel_entr(1 - y, 1 - mean)).sum()

    assert model.score(x, y) == pytest.approx(1 - deviance(means) / deviance(y.mean()))


@pytest.mark.parametrize(
    ("parameters", "flags"),
    [
        ({"family": "poisson"}, {"alpha": [0.1, 1], "l1_ratio": 0.5, "fit_intercept": False}),
        ({"family": "poisson", "alpha": [0.1, 1], "group_lasso": True}, {}),
        ({"family": "tweedie"}, {"power": [1.2, 1.7]}),
        ({"solver": "sgd", "max_passes": 2}, {"grid": {"minibatch": [8], "schedule": ["sqrt"]}}),
    ],
)
def test_a_clone_of_a_tuned_model_fits_what_was_chosen(parameters, flags):
    x, y = X[:300], Y[:300]
    model = GLM(**parameters).tune(x, y, folds=2, **flags)
    assert clone(model).fit(x, y).coef_.tolist() == model.coef_.tolist()


def test_a_tuned_model_keeps_its_choice_until_it_is_set_or_searched_anew():
    x, y = X[:300], Y[:300]
    model = GLM("poisson").tune(x, y, folds=2, alpha=[1, 2])
    assert model.fit(x, y).alpha_ == clone(pickle.loads(pickle.dumps(model))).alpha == 1
    assert clone(model.set_params(alpha=0)).alpha == model.fit(x, y).alpha_ == 0
    assert len(model.tune(x, y, folds=2).trials_) == 20


def test_a_clone_keeps_the_penalty_of_each_output(glmfeed):
    x, y = np.split(np.random.default_rng(0).normal(size=(100, 12)), [10], axis=1)
    y[:, 0] += 99 * x[:, 0]
    model = GLM().tune(x, y, folds=2, alpha=[1e-4, 100], per_unit=True)
    assert clone(model).output_penalties == {"0": (1e-4, 0), "1": (100, 0)}
    assert clone(model).fit(x, y).coef_.tolist() == model.coef_.tolist()
    model.save("model.json")
    assert clone(load("model.json")).fit(x, y).coef_.tolist() == model.coef_.tolist()
    assert (
        model.set_params(alpha=3).fit(x, y).coef_.tolist() == GLM(alpha=3).fit(x, y).coef_.tolist()
    )
    with pytest.raises(InputError, match='"2" is none of the outputs 0'):
        GLM(output_penalties={"2": (1, 0)}).fit(x, y)


def test_setting_a_penalty_clears_those_of_the_outputs():
    y = np.column_stack([Y, Y[::-1]])
    tuned = GLM("poisson").tune(X, y, alpha=[0.5, 5], per_unit=True, folds=2)
    assert clone(tuned).output_penalties
    plain = clone(tuned).set_params(alpha=0).fit(X, y)
    assert plain.coef_.tolist() == GLM("poisson").fit(X, y).coef_.tolist()
    own = {"1": (2.0, 0.0)}
    assert clone(tuned).set_params(alpha=0, output_penalties=own).output_penalties == own
    assert clone(tuned.set_params(output_penalties=own)).output_penalties == own


def test_warnings_trials_and_pages_spell_fields_as_keywords(glmfeed):
    with pytest.warns(RunWarning, match="alpha=-1: the value"):
        model = GLM("poisson").tune(X, Y, alpha=[1, -1], folds=2)
    assert model.trials_[1]["reason"] == "alpha=-1: the value must be a number from 0"
    model.report("model.html")
    assert "Fit with std_errors for" in (glmfeed.folder / "model.html").read_text()
