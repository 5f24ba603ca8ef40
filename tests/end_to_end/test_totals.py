"""Rows of totals within a table are refused, and "Total" as an honest level is data."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

JOB = ["t.csv", "--target", "y", "--features", "x"]


def regions(count, rows):
    """Tables on the line y = 1 + 2x, which a row of their sums is not on."""
    x = np.random.default_rng(0).integers(1, 90, (count, rows)) / 4
    return [pd.DataFrame({"name": f"R{i}", "x": own, "y": 1 + 2 * own}) for i, own in enumerate(x)]


def total_of(table, name):
    return pd.DataFrame({"name": [name], "x": table.x.sum(), "y": table.y.sum()})


def save(*tables):
    pd.concat(tables).to_csv("t.csv", index=False)


@pytest.mark.parametrize("name", ["Total", "R Total", "SUBTOTAL", "Total 2024"])
@pytest.mark.parametrize("side", ["above", "below"])
@pytest.mark.parametrize(("count", "rows"), [(3, 20), (40, 3), (2, 3000)])
def test_subtotals_are_refused(glmfeed, name, side, count, rows):
    pairs = [(table, total_of(table, name)) for table in regions(count, rows)]
    save(*(part for pair in pairs for part in (pair if side == "above" else pair[::-1])))
    error = glmfeed.refusal(*JOB, "--skip-footer", 1)
    assert f'named "{name}" holds the sum of the rows' in error
    assert rows > 1000 or f'{side} it in column "x"' in error


def test_subtotals_are_dropped_by_their_name_or_kept(glmfeed):
    save(*(part for table in regions(4, 5) for part in (table, total_of(table, "Total"))))
    model = glmfeed.fit("t.csv", "--target", "y", "--na-values", "Total")
    assert model["rows"] == 20
    assert_allclose([model["intercept"][0], *model["coef"][0]], [1, 0, 0, 0, 2], atol=1e-9)
    assert glmfeed.fit(*JOB, "--skip-footer", 0)["rows"] == 24
    assert "holds the sum" in glmfeed.run("predict", "model.json", "t.csv", "-o", "p.npy").stderr
    assert "holds the sum" in glmfeed.refusal(
        *JOB, "--na-values", "Total"
    )  # That column is unused.


def test_a_first_row_of_totals_is_refused_even_if_rows_are_missing_below(glmfeed):
    (table,) = regions(1, 30)
    save(total_of(table, "Total"), table[:10])
    assert 'the first row is named "Total"' in glmfeed.refusal(*JOB)


@pytest.mark.large
@pytest.mark.parametrize("is_packed", [False, True])
def test_one_total_is_found_deep_in_a_large_file(glmfeed, is_packed):
    rows = b"a,1.25,3.5\nb,2.25,5.5\n" * 1_000_000
    text = b"name,x,y\n" + rows + b"Total,3500000,9000000\n" + rows
    Path("t.csv").write_bytes(gzip.compress(text, 1) if is_packed else text)
    assert 'the row named "Total" holds the sum' in glmfeed.refusal(*JOB)


@pytest.mark.parametrize("share", [0.002, 0.05, 0.3])
def test_total_as_a_level_of_damage_is_data(glmfeed, share):
    random = np.random.default_rng(1)
    is_total = random.random(20_000) < share
    is_total[:1] = is_total[-9:] = False
    table = pd.DataFrame({"damage": np.where(is_total, "Total loss", "Partial")})
    table["x"] = random.poisson(1, len(table))
    table["y"] = np.where(is_total, 20, 1) * random.exponential(size=len(table))
    save(table)
    assert glmfeed.fit("t.csv", "--target", "y")["rows"] == len(table)
