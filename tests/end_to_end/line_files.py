"""Files of rows on a line, whose fitted slope tells which of them were read."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def write(name, slope=1, **options):
    """Ten rows on a line. Several such files are fitted by the mean of their slopes."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"x": np.arange(10), "y": slope * np.arange(10)})
    (table.to_csv if ".csv" in name else table.to_parquet)(name, index=False, **options)


def touch(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def fit_line(glmfeed, *args, files, slope):
    model = glmfeed.fit(*args, "--target", "y")
    assert model["rows"] == 10 * files and model["coef"][0][0] == pytest.approx(slope)
    return model
