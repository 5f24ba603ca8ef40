"""Rows of one predicted rate are ties, however their exposures and the threads round it."""

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_gini_of_a_tariff_is_that_of_its_cells(glmfeed, threads):
    random, rows = np.random.default_rng(0), 40_000
    zone, years = random.integers(5, size=rows), random.uniform(0.1, 1, rows).round(3)
    frame = pd.DataFrame({"zone": zone, "years": years})
    frame["n"] = random.poisson(years * np.exp(0.1 * zone - 1))
    frame.to_csv("t.csv", index=False)
    cells = frame.groupby("zone").sum()
    shares = cells.iloc[np.argsort(cells.n / cells.years)].cumsum() / cells.sum()
    expected = 1 - 2 * np.trapezoid(np.r_[0, shares.n], np.r_[0, shares.years])

    flags = ["--threads", threads, "--batch-rows", 5000]
    tariff = ["--formula", "n ~ C(zone)", "--exposure", "years", "--family", "poisson"]
    fitted = glmfeed.fit("t.csv", *tariff, *flags)
    scored = glmfeed.report("predict", "model.json", "t.csv", "--diagnostics", *flags)
    for own in fitted, scored:
        assert own["diagnostics"][0]["gini"] == pytest.approx(expected, abs=1e-11)
        assert len(own["diagnostics"][0]["residuals"]["weight"]) == 5
