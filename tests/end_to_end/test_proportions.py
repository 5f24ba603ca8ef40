"""A binomial target of proportions is told apart from one of two labels."""

import json

import numpy as np
import pytest
from small_tables import save_columns

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")


@pytest.mark.parametrize("pair", [(0.10, 0.12), (0, 0.5), (0.5, 1)])
def test_two_proportions_are_fitted_as_they_are(glmfeed, pair):
    data = save_columns(x=[0, 0, 0, 1, 1, 1], y=np.array(pair)[[0, 0, 1, 0, 1, 1]])
    model = glmfeed.fit(*data, "--family", "binomial", "--tol", 1e-12)
    assert model["labels"] == [[0, 1]] and model["proportions"]
    glmfeed.run("predict", "model.json", "t.csv", "-o", "m.npy")
    expected = np.repeat([(2 * pair[0] + pair[1]) / 3, (pair[0] + 2 * pair[1]) / 3], 3)
    assert np.load("m.npy") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("compute", ["trainer", "producer"])
def test_one_proportion_among_many_labels_is_noticed(glmfeed, compute):
    y = np.arange(20_000) % 3 // 2 * 1.0
    np.save("x.npy", np.arange(20_000.0)[:, None] % 7)
    for value, expected in ((1, False), (0.5, True)):
        y[12_345] = value
        np.save("y.npy", y)
        model = glmfeed.fit("x.npy", "--labels", "y.npy", "--family=binomial", "--compute", compute)
        assert model["proportions"] == expected


def test_a_stored_model_keeps_its_two_proportions_as_labels(glmfeed):
    save_columns(x=[0, 1], y=[0.10, 0.12])
    model = {"format_version": 1, "family": "binomial", "link": "logit", "labels": [[0.10, 0.12]]}
    model |= {"features": ["x"], "outputs": ["y"], "coef": [[2]], "intercept": [-1]}
    (glmfeed.folder / "model.json").write_text(json.dumps(model))
    report = glmfeed.report("predict", "model.json", "t.csv")
    assert report["mean_deviance"] == pytest.approx([2 * np.log1p(np.exp(-1))])
