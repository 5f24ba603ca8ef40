"""Float32 products in early passes change neither the optimum nor its proof."""

import numpy as np
import oracle
import pytest
from models import bits

pytestmark = pytest.mark.large


@pytest.fixture(scope="module")
def rows():
    """Enough of them, and wide enough, for a pilot and for float32 Hessians."""
    random = np.random.default_rng(0)
    x = random.normal(0.3, 1, (60_000, 150)).astype(np.float32)
    return x, (x - 0.3) @ random.normal(0, 0.07, 150)


def save(rows, family):
    x, eta = rows
    y = oracle.draw(family, eta, np.random.default_rng(1))
    return x, y, [*oracle.save(x, y), "--family", family]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-12])
def test_a_fit_reaches_its_tolerance_and_reports_an_exact_null(glmfeed, rows, family, tol):
    x, y, job = save(rows, family)
    model = glmfeed.fit(*job, "--tol", tol)
    assert oracle.gap(model, x, y) < tol
    null = oracle.objective(
        family, x[:, :0], y, np.zeros(0), oracle.optimum(family, x[:, :0], y)[1]
    )
    assert model["null_deviance"][0] == pytest.approx(2 * len(y) * null, rel=1e-11)


@pytest.mark.parametrize("placement", ["trainer", "producer"])
def test_the_last_pass_is_in_float64(glmfeed, rows, placement):
    x, _, job = save(rows, "binomial")
    model = glmfeed.fit(*job, "--compute", placement)
    np.save("x.npy", x.astype(float))
    exact = glmfeed.fit(*job, "--compute", placement)
    assert model["passes"] == exact["passes"]
    first, last = (
        abs(model["history"][i]["objective"] / exact["history"][i]["objective"] - 1)
        for i in (0, -1)
    )
    assert last < 1e-13 < first < 1e-7


@pytest.mark.parametrize("weight", [1e-60, 1e60])
def test_weights_beyond_the_range_of_float32_give_the_same_fit(glmfeed, rows, weight):
    x, y, job = save(rows, "poisson")
    np.save("w.npy", np.full(len(y), weight))
    assert oracle.gap(glmfeed.fit(*job, "--weight", "w.npy"), x, y) < 1e-8


def test_a_fit_resumes_among_its_early_passes_to_the_same_bits(glmfeed, rows):
    job = save(rows, "binomial")[2]
    for passes in (1, 2):
        glmfeed.fit(*job, "--checkpoint", "state", "--max-passes", passes, code=3)
    assert bits(glmfeed.fit(*job, "--checkpoint", "state")) == bits(glmfeed.fit(*job))
