"""Levels stay apart and keep a declared order, and `inspect` describes columns of ids."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from models import coefficients_by_name

SIZES = ["small", "medium", "large"]


def save(name, **columns):
    table = pd.DataFrame(columns)
    (table.to_csv if name.endswith(".csv") else table.to_parquet)(name, index=False)
    return name


def ordered(values, order):
    return pd.Categorical(values, order, ordered=True)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("letters", ["FNT", "NTY", "fnty", "FNy"])
def test_initials_that_collide_are_levels(glmfeed, ending, letters):
    values = np.arange(len(letters))
    name = save(f"t.{ending}", g=list(letters) * 4, y=np.tile(values, 4))
    expected = {f"g={letter}": k for k, letter in enumerate(letters) if k}
    assert coefficients_by_name(glmfeed.fit(name, "--target", "y")) == pytest.approx(expected)
    flags = ["--target", "g", "--family", "multinomial", "--alpha", 1]
    assert glmfeed.fit(name, *flags)["outputs"] == list(letters)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_initials_may_first_collide_in_a_late_row_or_another_shard(glmfeed, ending):
    first = {"g": ["false", "true"] * 1500, "y": [0, 1] * 1500}
    late = {"g": ["F", "N"], "y": [5, 7]}
    whole = save(f"all.{ending}", **{key: first[key] + late[key] for key in first})
    if ending == "parquet":
        first["g"] = [False, True] * 1500
    for names in [whole], [save(f"a.{ending}", **first), save(f"b.{ending}", **late)]:
        found = {
            key.lower(): own
            for key, own in coefficients_by_name(glmfeed.fit(*names, "--target", "y")).items()
        }
        assert found == pytest.approx({"g=n": 2, "g=false": -5, "g=true": -4})


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_mixes_of_true_yes_and_1_stay_truths(glmfeed, ending):
    words = ["true", "Yes", "1", "T", "t", "FALSE", "no", "0", "N"]
    name = save(f"t.{ending}", g=words, y=[3] * 5 + [1] * 4)
    assert coefficients_by_name(glmfeed.fit(name, "--target", "y")) == pytest.approx({"g": 2})


def test_a_stray_word_among_truths_is_named(glmfeed):
    save("t.csv", g=["true", "false"] * 100 + ["ture"], y=range(201))
    assert '"ture" is neither true nor false' in glmfeed.refusal("t.csv", "--target", "y")


def test_n_is_not_predicted_as_the_level_f(glmfeed):
    glmfeed.fit(save("t.csv", g=list("TFTF"), y=[1, 2, 1, 2]), "--target", "y")
    glmfeed.run("predict", "model.json", save("a.csv", g=["true", "no"]), "-o", "out.npy")
    assert np.load("out.npy").ravel() == pytest.approx([1, 2])
    error = glmfeed.run("predict", "model.json", save("b.csv", g=["N"]), "-o", "out.npy", code=2)
    assert '"N" was not seen' in error.stderr


@pytest.mark.parametrize("order", [SIZES, ["yes", "no"], ["true", "false"], ["10", "9", "11"]])
@pytest.mark.parametrize(
    "flags", [[], ["--categorical", "g"], ["--producers", 2], ["--na-values", "?"]]
)
def test_an_ordered_dictionary_keeps_its_base_level(glmfeed, order, flags):
    table = pd.DataFrame({"g": ordered(order[::-1] * 3, ["unused", *order])})
    table.assign(y=table.g.cat.codes).to_parquet("t.parquet", row_group_size=2)
    model = glmfeed.fit("t.parquet", "--target", "y", *flags)
    assert model["features"] == [f"g={level}" for level in order[1:]]
    assert model["coef"][0] == pytest.approx(range(1, len(order)))


def test_an_ordered_target_keeps_its_classes(glmfeed):
    save("t.parquet", x=[0, 1] * 4, y=ordered(["well"] * 2 + ["ill"] * 6, ["well", "ill"]))
    model = glmfeed.fit("t.parquet", "--target", "y", "--family", "binomial")
    assert model["labels"] == [["well", "ill"]]
    assert model["intercept"] == pytest.approx([np.log(3)])
    save("t.parquet", x=[0, 1] * 3, y=ordered(SIZES * 2, SIZES))
    assert glmfeed.fit("t.parquet", "--target", "y", "--family", "multinomial")["outputs"] == SIZES


def test_an_ordered_target_of_ascending_digits_stays_a_number(glmfeed):
    save("t.parquet", x=[1, 2, 5], y=ordered(["2", "4", "10"], ["2", "4", "10"]))
    assert coefficients_by_name(glmfeed.fit("t.parquet", "--target", "y")) == pytest.approx(
        {"x": 2}
    )


@pytest.mark.peers
def test_a_polars_enum_keeps_its_order(glmfeed):
    import polars

    order = ["z;1", "é", "a"]
    table = polars.DataFrame({"g": polars.Series(order[::-1], dtype=polars.Enum(order))})
    table.with_columns(y=polars.Series([7, 3, 1])).write_parquet("t.parquet")
    assert coefficients_by_name(glmfeed.fit("t.parquet", "--target", "y")) == pytest.approx(
        {"g=é": 2, "g=a": 6}
    )


@pytest.mark.parametrize("as_row_groups", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "answer"),
    [
        ("ma", "zm", ["z", "m", "a"]),
        ("za", "zma", ["z", "m", "a"]),
        ("zm", "mz", "in different orders"),
        ("zm", "za", "do not tell whether"),
    ],
)
def test_the_orders_of_shards_are_joined_or_refused(glmfeed, as_row_groups, first, second, answer):
    tables = [
        pa.table(pd.DataFrame({"g": ordered(list(own), list(own)), "y": range(len(own))}))
        for own in (first, second)
    ]
    names = ["a.parquet"] if as_row_groups else ["a.parquet", "b.parquet"]
    for k, name in enumerate(names):
        with pq.ParquetWriter(name, tables[0].schema) as writer:
            for table in tables if as_row_groups else [tables[k]]:
                writer.write_table(table)
    if isinstance(answer, str):
        assert answer in glmfeed.refusal(*names, "--target", "y")
    else:
        assert glmfeed.report("inspect", *names, "--target", "y")["levels"] == {"g": answer}


def test_a_plain_shard_follows_the_order_of_another(glmfeed):
    names = [save("a.parquet", g=SIZES[::-1]), save("b.parquet", g=ordered(["small"], SIZES))]
    assert glmfeed.report("inspect", *names)["levels"] == {"g": SIZES}
    error = glmfeed.run("inspect", *names, save("c.parquet", g=["huge"]), code=2).stderr
    assert 'none of its dictionaries has the level "huge"' in error


def test_an_order_that_the_file_has_lost_is_not_guessed(glmfeed):
    table = pd.DataFrame({"g": ordered(SIZES, SIZES), "y": [0, 1, 2]})
    table.to_parquet("t.parquet", use_dictionary=False)
    assert "does not store its order" in glmfeed.refusal("t.parquet", "--target", "y")
    model = glmfeed.fit("t.parquet", "--target", "y", "--categorical", "g")
    assert coefficients_by_name(model) == pytest.approx({"g=medium": -1, "g=small": -2})
    model = glmfeed.fit(save("n.parquet", g=ordered([5, 3], [5, 3]), y=[1, 0]), "--target", "y")
    assert model["features"] == ["g=5"] and "sorted by value" in model["log"]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(("rows", "words"), [(60, "60 levels in 60 rows"), (3000, "over 1000")])
def test_inspect_describes_an_id_column(glmfeed, ending, rows, words):
    ids = [f"c{k}" for k in range(rows)]
    name = save(f"t.{ending}", who=ids, x=range(rows), g=["a", "b"] * (rows // 2), y=1.0)
    text = glmfeed.run("inspect", name, "--target", "y").stdout
    assert f'column "who" has {words}' in text and "g, 2 levels: a, b" in text
    assert "a fit would refuse it; leave it out with --exclude who" in text
    report = glmfeed.report("inspect", name, "--target", "y")
    assert report["rows"] == rows and report["features"] == ["x", "g=b"]
    assert words in report["notes"][0]
    assert words in glmfeed.refusal(name, "--target", "y")
    assert words in glmfeed.run("inspect", name, "-o", "x.npy", code=2).stderr
    assert words in glmfeed.run("inspect", save(f"ids.{ending}", who=ids)).stdout
