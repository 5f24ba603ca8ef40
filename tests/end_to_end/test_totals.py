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


def save_as(table, name):
    table.to_parquet(name) if name.endswith("parquet") else table.to_csv(name, index=False)
    return [name, *JOB[1:]]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("label", ["Total", "All"])
def test_the_margins_of_a_pivot_table_are_refused_in_any_order(glmfeed, name, label):
    cells = pd.DataFrame({"sex": list("FM") * 6, "x": np.arange(12) // 2, "y": np.arange(12) ** 2})
    margins = cells.groupby("x", as_index=False).y.sum().assign(sex=label)
    table = pd.concat([cells, margins]).sample(frac=1, random_state=3)
    job = save_as(pd.concat([cells[:1].assign(y=0), table, *[cells[:1].assign(y=0)] * 8]), name)
    assert f'named "{label}"' in glmfeed.refusal(*job)
    assert glmfeed.fit(*job, "--skip-footer", 0)["rows"] == 27
    assert glmfeed.fit(name, "--target", "y", "--na-values", label)["rows"] == 21


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("end", ["first", "last"])
def test_a_total_without_a_name_is_refused(glmfeed, name, end):
    (table,) = regions(1, 5)
    parts = [table, total_of(table, "")]
    job = save_as(pd.concat(parts if end == "last" else parts[::-1]), name)
    assert f"the {end} row holds the sums of all others" in glmfeed.refusal(*job)


def test_a_word_in_a_note_and_a_sum_by_chance_are_data(glmfeed):
    (table,) = regions(1, 20)
    table.loc[13, ["name", "x", "y"]] = "total", 1, 3
    save(table)
    assert glmfeed.fit(*JOB)["rows"] == 20
    save(pd.DataFrame({"name": ["BP", "Eni", "Total SA", "OMV"], "x": [10, 20, 30, 5], "y": 3.5}))
    assert glmfeed.fit(*JOB)["rows"] == 4
