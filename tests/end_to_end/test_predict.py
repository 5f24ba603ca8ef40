"""Predictions, scores and exports."""

import json

import numpy as np
import oracle
import pytest
from recording import Recording, make_basis, save_intervals
from scipy.stats import poisson

DESIGN = ["--spikes", "--bin", "2ms", "--history", "20ms", "--basis", "bspline:4", "--alpha", 1e-4]
BASIS = make_basis("bspline:4", 10)


@pytest.mark.threads
def test_held_out_intervals_get_the_rates_and_scores_of_their_design(glmfeed):
    recording, held_out = Recording.simulate(), [(20, 24), (25, 30)]
    model = glmfeed.fit(recording.save(), *DESIGN, *save_intervals([(0, 20)]))
    job = ["predict", "model.json", "spikes.csv", *save_intervals(held_out), "--batch-rows", 700]
    report = glmfeed.report(*job, "-o", "rates.csv", "--producers", 2)
    x, y, centres = recording.design(0.002, BASIS, held_out)
    mean = np.exp(x @ np.transpose(model["coef"]) + model["intercept"])
    table = np.genfromtxt("rates.csv", delimiter=",")
    assert table[0, 1:].tolist() == [3, 11, 20]
    np.testing.assert_allclose(table[1:], np.c_[centres, mean], rtol=1e-12)
    fitted, null, best = (poisson.logpmf(y, rate).sum(0) for rate in (mean, y.mean(0), y))
    assert report["pseudo_r2"]["mcfadden"] == pytest.approx(1 - fitted / null, abs=1e-10)
    assert report["pseudo_r2"]["cohen"] == pytest.approx(
        1 - (best - fitted) / (best - null), abs=1e-10
    )
    assert report["mean_deviance"] == pytest.approx(2 * (best - fitted) / len(y), rel=1e-10)
    assert "McFadden" in glmfeed.run(*job, "--hertz", "-o", "rates.npy").stdout
    np.testing.assert_allclose(np.load("rates.npy"), mean * 500, rtol=1e-12)


def test_new_data_may_lack_units_and_have_others(glmfeed):
    model = glmfeed.fit(Recording.simulate().save(), *DESIGN)
    other = Recording.simulate(ids=(1, 3, 20), seconds=2, seed=1)
    done = glmfeed.run("predict", "model.json", other.save(), "-o", "rates.npy", "--json")
    assert "count as silent: 11" in done.stderr
    assert json.loads(done.stdout)["pseudo_r2"]["cohen"][1] is None
    x, _, _ = other.design(0.002, BASIS)
    eta = x[:, 4:] @ np.delete(model["coef"], range(4, 8), 1).T + model["intercept"]
    np.testing.assert_allclose(np.load("rates.npy"), np.exp(eta), rtol=1e-12)
    assert (
        "--bin" in glmfeed.run("predict", "model.json", "spikes.csv", "--bin", "1ms", code=2).stderr
    )


def test_covariates_come_back_by_name(glmfeed, tmp_path):
    recording = Recording.simulate()
    (tmp_path / "c.csv").write_text("time,a,b\n0,0,1\n10,1,0\n31,0,3\n")
    flags = ["--covariates", "c.csv", "--covariate-basis", "b=bspline:4"]
    model = glmfeed.fit(recording.save(), *DESIGN, *flags)
    (tmp_path / "c.csv").write_text("other,b,time,a\n9,1,0,0\n9,0,10,1\n9,3,31,0\n")
    report = glmfeed.report("predict", "model.json", "spikes.csv", *flags[:2])
    assert report["pseudo_r2"]["cohen"] == pytest.approx(model["pseudo_r2"]["cohen"], abs=1e-7)
    assert "--covariates" in glmfeed.run("predict", "model.json", "spikes.csv", code=2).stderr
    done = glmfeed.run("predict", "model.json", "spikes.csv", "--covariate-history", "4ms", code=2)
    assert "--covariate-history: the model settles this" in done.stderr


def test_a_table_keeps_its_rows_and_needs_no_target(glmfeed, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,=y\n0,0,1\n1,0,3\n0,1,0\n1,1,2.5\n")
    model = glmfeed.fit("t.csv", "--target", "=y")
    (a, b), base = model["coef"][0], model["intercept"][0]
    assert glmfeed.report("predict", "model.json", "t.csv")["pseudo_r2"]["cohen"] == pytest.approx(
        [1 - 0.0625 / 5.6875]
    )
    (tmp_path / "new.csv").write_text("id,B,a\nx,2,1\ny,,1\nz,0,0\n")
    assert glmfeed.report("predict", "model.json", "new.csv", "-o", "m.csv")["rows_scored"] == 0
    header, first, missing, last = (tmp_path / "m.csv").read_text().splitlines()
    assert (header, missing) == ('"\'=y"', '""')
    assert [float(first), float(last)] == pytest.approx([base + a + 2 * b, base])


@pytest.mark.parametrize("sparse", [False, True])
def test_arrays_and_sparse_rows_are_predicted_and_scored(glmfeed, sparse):
    x, y = oracle.make_problem("binomial", 300, 5)
    data = oracle.save_libsvm(x, 2 * y - 1) if sparse else oracle.save(x, y)
    model = glmfeed.fit(*data, "--family", "binomial")
    report = glmfeed.report("predict", "model.json", *data, "-o", "p.npy")
    eta = x.astype(float) @ model["coef"][0] + model["intercept"][0]
    np.testing.assert_allclose(np.load("p.npy"), oracle.mean_of("binomial", eta), rtol=1e-10)
    assert report["mean_deviance"][0] == pytest.approx(2 * model["objective"], rel=1e-7)
    table = glmfeed.run("predict", "model.json", *data).stdout.splitlines()
    assert [line.split()[-1] for line in table[:2]] == [
        "accuracy",
        f"{np.mean((eta > 0) == y):.4f}",
    ]
    np.save("x.npy", x[:, :4])
    error = glmfeed.run("predict", "model.json", "x.npy", "-o", "p.npy", code=2).stderr
    assert "has 4 features, but the model has 5" in error


@pytest.mark.parametrize(
    "change",
    [
        {"coef": [[1], [2]]},
        {"coef": "x"},
        {"family": "other"},
        {"format_version": 3},
        {"link": "logit"},
        {"spikes": {"bin": 1}},
        {"masked": [[9]]},
    ],
    ids=str,
)
def test_a_damaged_model_is_refused(glmfeed, tmp_path, change):
    model = glmfeed.fit("synthetic:rows=50,cols=2")
    (tmp_path / "model.json").write_text(json.dumps(model | change))
    done = glmfeed.run("predict", "model.json", "synthetic:rows=50,cols=2", code=2)
    assert "model.json: this is no usable model file" in done.stderr


def test_filters_are_the_coefficients_times_the_basis(glmfeed):
    model = glmfeed.fit(Recording.simulate().save(), *DESIGN)
    glmfeed.run("export", "model.json", "-o", "filters.csv")
    table = np.genfromtxt("filters.csv", delimiter=",", names=True).reshape(3, 3, 10)
    np.testing.assert_allclose(
        table["weight"], np.reshape(model["coef"], (3, 3, 4)) @ BASIS.T, atol=1e-12
    )
    assert table[1, 0, 2].tolist()[:3] == (3, 11, 0.006)


def test_the_export_for_nemos_is_an_npz_of_features_by_units(glmfeed):
    model = glmfeed.fit(Recording.simulate().save(), *DESIGN, "--target", "3,20")
    glmfeed.run("export", "model.json", "-o", "model.npz")
    with np.load("model.npz") as saved:
        assert saved["item::strkey:coef_"].T.tolist() == model["coef"]
        assert saved["item::strkey:model_class"] == "nemos.glm.glm.PopulationGLM"
        assert saved["item::strkey:regularizer_strength"] == 1e-4
