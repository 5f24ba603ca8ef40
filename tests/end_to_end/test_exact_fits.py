"""Tables that a model fits without any residual."""

import numpy as np
import pytest
from small_tables import save_columns


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize(
    "flags", [[], ["--alpha", 0.1], ["--alpha", 0.1, "--l1-ratio", 1]], ids=str
)
@pytest.mark.parametrize("value", [5, 7, 1e6 / 3])
def test_a_constant_target_needs_only_the_intercept(glmfeed, family, flags, value):
    model = glmfeed.fit(
        *save_columns(y=value, x=[1, 2, 4], a=list("uvv")), "--family", family, *flags
    )
    assert model["converged"] and model["passes"] < 5
    assert model["coef"][0] == pytest.approx([0, 0], abs=1e-9)
    expected = value if family == "gaussian" else np.log(value)
    assert model["intercept"] == pytest.approx([expected], 1e-12)


def test_counts_in_proportion_to_their_exposure_need_only_the_intercept(glmfeed):
    years = np.array([1, 3, 10, 700])
    job = save_columns(y=7 * years, x=[1, 2, 4, 3], years=years)
    model = glmfeed.fit(*job, "--family", "poisson", "--exposure", "years")
    assert model["intercept"] + model["coef"][0] == pytest.approx([np.log(7), 0], abs=1e-9)


def test_a_saturated_table_has_no_deviance_and_only_classical_errors(glmfeed):
    job = [*save_columns(y=[18, 17], a=["u", "v"]), "--family", "poisson"]
    model = glmfeed.fit(*job, "--std-errors")
    assert 0 <= model["deviance"][0] < 1e-12
    assert model["std_errors"][0] == pytest.approx([np.sqrt(1 / 18 + 1 / 17)])
    for flags in (["--robust"], ["--dispersion", "estimate"]):
        model = glmfeed.fit(*job, *flags)
        assert model["std_errors"] == [[None]] and "leaves no residuals" in model["log"]
    assert "a coefficient for each row" in glmfeed.refusal(*job, "--bootstrap", 20)
