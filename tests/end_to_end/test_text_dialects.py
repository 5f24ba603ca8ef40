"""Quotes, footers, headers, missing marks and compression of text lose no row."""

import bz2
import csv
import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import coefficients_by_name
from numpy.testing import assert_allclose, assert_array_equal

NAN = np.nan
FORMS = {
    "t.csv": str.encode,
    "t.csv.gz": lambda text: gzip.compress(text.encode()),
    "t.csv.bz2": lambda text: bz2.compress(text.encode()),
    "t.csv.xz": lambda text: lzma.compress(text.encode()),
    "wide.csv": lambda text: text.encode("utf-16"),
    "mac.csv": lambda text: text.replace("\n", "\r").encode(),
}


def save(text, name="t.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(FORMS.get(name, str.encode)(text))
    return name


def read(glmfeed, *args):
    """The features of every row, and the levels of each category."""
    shown = glmfeed.report("inspect", *args, "-o", "x.npy")
    return np.load("x.npy"), shown.get("levels") or {}


def noted(notes, rows=1000, mark=",", usual="plain"):
    """y = 2 x, beside a column of notes."""
    cells = [["x", "note", "y"], *([str(i), notes.get(i, usual), str(2 * i)] for i in range(rows))]
    return "".join(mark.join(row) + "\n" for row in cells)


@pytest.mark.parametrize(
    ("cell", "level"),
    [
        (r'"TV 42\""', 'TV 42"'),
        (r'"a \"b\", c"', 'a "b", c'),
        (r'"42\", wide"', '42", wide'),
        (r'"a\\b \"c\""', r'a\b "c"'),
        ('"say \\"hi\\" and\nleave"', 'say "hi" and\nleave'),
        (r'"C:\data\"', "C:\\data\\"),
        (r'"a\""b"', r"a\"b"),
        ('"Hello" she said', '"Hello" she said'),
    ],
)
@pytest.mark.parametrize("usual", ["plain", '"plain"'])
def test_a_quote_in_a_cell_is_read_however_it_is_escaped(glmfeed, cell, level, usual):
    x, levels = read(glmfeed, save(noted({100: cell, 900: cell}, usual=usual)), "--target", "y")
    assert_array_equal(x[:, 0], range(1000))
    assert levels == {"note": sorted([level, "plain"])}


@pytest.mark.parametrize(
    "notes",
    [
        {100: '"so it begins', 900: '"so it begins'},
        {100: '"so it begins', 900: 'and ends"'},
        {100: '"', 101: '"'},
        {100: '"a', 900: '"b"'},
        {900: '"never closed'},
    ],
)
@pytest.mark.parametrize("mark", ",\t")
def test_stray_quotes_are_refused_until_they_are_called_ordinary(glmfeed, notes, mark):
    job = [save(noted(notes, mark=mark)), "--target", "y", "--exclude", "note"]
    refusal = glmfeed.refusal(*job)
    assert f"t.csv:{min(notes) + 2}: a quote" in refusal and "--quotes none" in refusal
    model = glmfeed.fit(*job, "--quotes", "none")
    assert model["rows"] == 1000 and coefficients_by_name(model) == pytest.approx({"x": 2})


def test_lines_that_look_like_rows_can_be_called_one_cell(glmfeed):
    name = save(noted({1: '"a', 3: 'b"'}, rows=6))
    x, _ = read(glmfeed, name, "--features", "x", "--quotes", "doubled")
    assert_array_equal(x.ravel(), [0, 1, 4, 5])


def test_an_address_of_two_lines_is_one_cell(glmfeed):
    name = save("x,address\n" + '1,"Main St\nSpringfield, IL"\n' * 9)
    assert read(glmfeed, name)[1] == {"address": ["Main St\nSpringfield, IL"]}


@pytest.mark.large
def test_quotes_swallow_no_rows_across_chunks(glmfeed):
    job = ["t.csv", "--target", "y", "--exclude", "note"]
    for cell in [r'"TV 42\""', '"open']:
        save(noted({5000: cell, 85_000: cell}, 90_000, usual="n" * 200))
        if cell == '"open':
            assert "t.csv:5002: a quote" in glmfeed.refusal(*job)
        else:
            assert glmfeed.fit(*job)["rows"] == 90_000


@pytest.mark.parametrize("name", FORMS)
def test_a_row_of_totals_is_no_row_in_any_form_of_text(glmfeed, name):
    text = "c,x,y\n" + "".join(f"{'ab'[i % 2]},{i},{2 * i + 10}\n" for i in range(30))
    job = [save(text + "Total,435,1170\n\n", name), "--target", "y"]
    assert "--skip-footer 1" in glmfeed.refusal(*job)
    model = glmfeed.fit(*job, "--skip-footer", 1)
    assert model["rows"] == 30
    assert coefficients_by_name(model) == pytest.approx({"x": 2, "c=b": 0}, abs=1e-6)
    assert glmfeed.fit(*job, "--skip-footer", 0)["rows"] == 31


def test_a_row_of_totals_is_found_in_every_shard(glmfeed):
    for shard in range(9):
        save(
            '"c" "x" "y"\n"1" "a" 1 2\n"2" "b" 2 3\n' + '"3" "Total" 3 5\n' * (shard == 7),
            f"t/{shard}.csv",
        )
    assert "7.csv: the last row" in glmfeed.refusal("t", "--target", "y", "--exclude", "c")


@pytest.mark.parametrize(
    ("row", "target"),
    [
        (lambda i: f"{'ab'[i % 2]},{i},{100 + 2 * i}", "3"),
        (lambda i: f"{'ab'[i % 2]},{i},{100 + 2 * i}", "100"),
        (lambda i: f"{'ab'[i % 2]},{i},{100 + 2 * i}", "178"),
        (lambda i: f"id{i},{i / 2},{'yes' if i > 5 else 'no'}", "yes"),
        (lambda i: f"id{i},{i + 7},{100 + 2 * i}", "100"),
        (lambda i: f"{['red', 'blue'][i % 2]},{'yes' if i % 3 else 'no'}", "yes"),
    ],
)
def test_a_row_of_data_is_never_the_header(glmfeed, row, target):
    name = save("".join(row(i) + "\n" for i in range(40)))
    assert "seems to have no header" in glmfeed.refusal(name, "--target", target)


@pytest.mark.parametrize("header", ["land,2019,2020", "label,0,1", "Survey,,\nland,2019,2020"])
def test_columns_may_be_named_by_numbers(glmfeed, header):
    name = save(header + "\n" + "".join(f"{'ab'[i % 2]},{i * 99},{i * i}\n" for i in range(60)))
    assert glmfeed.fit(name, "--target", header.split(",")[-1])["rows"] == 60


@pytest.mark.parametrize("name", FORMS)
def test_an_empty_line_in_one_column_is_a_missing_value(glmfeed, name):
    glmfeed.fit(save("x,y\n1,2\n2,4\n3,6\n", "fit.csv"), "--target", "y")
    new = save('x\n\n1\n\n3\n""\n\n', name)
    assert_allclose(glmfeed.predict(new).ravel(), [NAN, 2, NAN, 6, NAN])


def test_a_quoted_na_is_a_level_and_a_bare_one_is_missing(glmfeed):
    name = save('"c","y"\n' + '"EU",0\n"NA",1\nNA,7\n"SA",2\n"",9\n' * 9)
    assert coefficients_by_name(glmfeed.fit(name, "--target", "y")) == pytest.approx(
        {"c=NA": 1, "c=SA": 2}
    )
    assert_allclose(glmfeed.predict(name).ravel()[:5], [0, 1, NAN, 2, NAN], atol=1e-9)
    assert glmfeed.fit(name, "--target", "y", "--na-values", "NA")["features"] == ["c=SA"]


def test_a_quoted_na_among_numbers_is_missing(glmfeed):
    frame = pd.DataFrame({"x": [1, "NA", 3], "zip": [10, 20, "NA"], "c": ["EU", "NA", "EU"]})
    frame.to_csv("t.csv", index=False, quoting=csv.QUOTE_ALL)
    x, levels = read(glmfeed, "t.csv", "--categorical", "zip")
    assert levels == {"zip": ["10", "20"], "c": ["EU", "NA"]}
    assert_array_equal(x, [[1, 0, 0], [NAN, 1, 1], [3, NAN, 0]])


def test_a_model_without_the_level_takes_a_quoted_na_as_missing(glmfeed):
    glmfeed.fit(save("c,y\nEU,1\nSA,2\nNA,7\n"), "--target", "y")
    assert_allclose(glmfeed.predict(save('"c"\n"SA"\n"NA"\n"EU"\n')).ravel(), [2, NAN, 1])


def test_a_level_that_was_saved_with_its_escapes_is_found(glmfeed):
    glmfeed.fit(save('c,y\na,1\n"b \\"c\\" d",2\n'), "--target", "y")
    saved = Path("model.json").read_text()
    Path("model.json").write_text(saved.replace('b \\"c\\" d', json.dumps(r"b \"c\" d")[1:-1]))
    assert Path("model.json").read_text() != saved
    assert_allclose(glmfeed.predict("t.csv").ravel(), [1, 2])


@pytest.mark.parametrize("mark", ["***", "..", ".a"])
def test_a_mark_among_numbers_is_refused_until_it_is_named(glmfeed, mark):
    name = save("x,y\n" + "".join(f"{mark if i % 5 < 3 else i},{2 * i}\n" for i in range(50)))
    assert "--na-values" in glmfeed.refusal(name, "--target", "y")
    model = glmfeed.fit(name, "--target", "y", "--na-values", mark)
    assert model["rows"] == 20 and coefficients_by_name(model) == pytest.approx({"x": 2})


@pytest.mark.parametrize("name", ["t.csv", "comma.csv", "t.parquet"])
def test_named_marks_match_words_by_spelling_and_numbers_by_value(glmfeed, name):
    frame = pd.DataFrame(
        {"x": np.float32([1.5, -9999, -99.9, 4]), "n": [-9999, 2, 3, 4], "c": ["a", "b", "a", "?"]}
    )
    frame.to_csv("t.csv", index=False)
    frame.to_csv("comma.csv", index=False, sep=";", decimal=",")
    frame.to_parquet("t.parquet")
    x, levels = read(glmfeed, name, "--na-values", "-9999,?,-99.9")
    assert levels == {"c": ["a", "b"]}
    assert_array_equal(x, [[1.5, NAN, 0], [NAN, 2, 1], [NAN, 3, 0], [4, 4, NAN]])


def test_named_marks_apply_to_libsvm(glmfeed):
    x, _ = read(glmfeed, save("1 0:-9999.0 1:2\n0 0:3 1:?\n", "t.svm"), "--na-values", "?,-9999")
    assert_array_equal(x, [[NAN, 2], [3, NAN]])


@pytest.mark.parametrize(
    "text",
    [
        '"x" "c" "y"\n"1" 1.5 "a b" 1\n"2" NA "c" 2\n"3" 3 "c" 4\n',
        '"x" "c" "y"\n1.5 "a b" 1\nNA "c" 2\n3 "c" 4\n',
        'x c y\n1 1.5 "a b" 1\n2 NA c 2\n3 3 c 4\n',
        'A title\n   x      c  y\n 1.5  "a b"  1 \n\n  NA\t  c  2\r\n   3      c  4',
        'x c y\n1.5 "a b" 1\n c 2\n3 c 4\n',
    ],
)
@pytest.mark.parametrize("flags", [[], ["--delimiter", "space"]])
def test_spaces_part_the_cells_of_a_table(glmfeed, text, flags):
    x, levels = read(glmfeed, save(text), "--target", "y", *flags)
    assert levels == {"c": ["a b", "c"]}
    assert_array_equal(x, [[1.5, 0], [NAN, 1], [3, 1]])


def test_a_row_of_units_is_left_out_by_its_flag(glmfeed):
    job = [save("x,c,y\nm/s,,kg\n1,a,2\n2,a,4\n3,b,7\n"), "--target", "y"]
    assert "--units-row" in glmfeed.refusal(*job)
    assert coefficients_by_name(glmfeed.fit(*job, "--units-row")) == pytest.approx(
        {"x": 2, "c=b": 1}
    )
    save("x,c,y\n1,a,2\n2,a,4\n")
    assert "t.csv:2: --units-row" in glmfeed.refusal(*job, "--units-row")


def test_characters_beyond_one_unit_of_utf16_survive_any_cut(glmfeed):
    name = save("cc\n" + "\U0001f600é\nab\n" * 9000, "wide.csv")
    assert read(glmfeed, name)[1] == {"cc": ["ab", "\U0001f600é"]}


@pytest.mark.parametrize(
    ("footer", "lines"),
    [("a,Total,9,99", 1), ("Total (n=30),,9,99", 1), ("Total,,9,99\nMean,,1,2\nSource: us,,,", 3)],
)
def test_a_row_of_totals_is_found_in_any_column_and_above_notes(glmfeed, footer, lines):
    save("id,r,x,y\n" + "".join(f"n{i},e,{i},{2 * i}\n" for i in range(30)) + footer + "\n")
    job = ["t.csv", "--target", "y", "--features", "x"]
    assert f"--skip-footer {lines} leaves it out" in glmfeed.refusal(*job)
    assert_allclose(glmfeed.fit(*job, "--skip-footer", lines)["coef"], [[2]])


@pytest.mark.parametrize("row", ["{0} 1.5 2020-01-0{1} 12:00", "{1} 2 3 4", "New{0} York 1 2"])
def test_a_further_cell_between_spaces_is_no_row_name(glmfeed, row):
    save("y x z\n" + "".join(row.format(i, 1 + i % 3) + "\n" for i in range(30)))
    assert "t.csv" in glmfeed.refusal("t.csv", "--target", "y")


def test_a_mark_with_a_decimal_comma_must_be_spelled_with_a_point(glmfeed):
    save("x;y\n" + "".join(f"{i},5;{2 * i + 1}\n" for i in range(30)) + "-99,9;4\n")
    job = ["t.csv", "--target", "y"]
    assert "give -99.9 for one mark" in glmfeed.refusal(*job, "--na-values=-99,9")
    assert_allclose(glmfeed.fit(*job, "--na-values=-99.9")["coef"], [[2]])


def test_a_model_applies_its_marks_to_an_array(glmfeed):
    save("x,y\n1,2\n2,4\n3,6\n-9999,1\n")
    glmfeed.fit("t.csv", "--target", "y", "--na-values=-9999")
    np.save("x.npy", np.array([[5], [-9999]], "f4"))
    assert_allclose(glmfeed.predict("x.npy").ravel(), [10, np.nan])
    np.save("x.npy", np.array([[5], [-9999]]))
    assert (
        "give floats" in glmfeed.run("predict", "model.json", "x.npy", "-o", "p.npy", code=2).stderr
    )


def test_a_first_row_with_fractions_out_of_range_is_no_header(glmfeed):
    rows = "".join(f"{'ab'[i % 2]},{i % 5},{i % 3}\n" for i in range(30))
    save("y,700.5,-80\n" + rows)
    assert "seems to have no header" in glmfeed.refusal("t.csv", "--target", "y")
    save("y,400.5,401,401.5\n" + rows.replace("\n", ",1\n"))
    assert len(read(glmfeed, "t.csv", "--target", "y")[0]) == 30


def test_a_quoted_mark_among_truths_is_missing_as_among_numbers(glmfeed):
    rows = (f'"{"NA" if i == 70 else i % 3 == 0}","{i}"\n' for i in range(99))
    model = glmfeed.fit(save('"b","y"\n' + "".join(rows)), "--target", "y")
    assert model["rows"] == 98 and "as a level" not in model["log"]
