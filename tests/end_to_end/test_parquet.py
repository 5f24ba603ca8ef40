"""Parquet files give what pyarrow reads from them, and the model that the same CSV gives."""

import os
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from claims import flags_for, make_claims, reference
from models import coefficients_of
from numpy.testing import assert_allclose, assert_array_equal
from object_servers import Server
from program import PROGRAM, finish, free_address
from recording import Recording

RESULTS = ["features", "outputs", "coef", "intercept", "rows", "rows_dropped"]


def results(model):
    return {key: model[key] for key in RESULTS}


def decoded(glmfeed, *args):
    shown = glmfeed.report("inspect", *args, "-o", "x.npy")
    return shown, np.load("x.npy")


def save_untidy_claims(family="poisson"):
    table = make_claims(family)
    table["size"] = np.resize([10, 9, 100], 600)
    table["owner"] = np.resize([True, False, False, True, False], 600)
    table["region"] = np.resize(list("abcdefg"), 600)
    table.loc[[3, 250], "age"] = np.nan
    table.loc[[7, 599], "zone"] = None
    table.loc[[3, 11], "zone"] = ["of a dropped row", "of a weightless row"]
    table.loc[11, "shift"] = 0
    table.to_csv("claims.csv", index=False)
    table.to_parquet("claims.parquet", row_group_size=130, data_page_size=200, write_batch_size=16)
    return table


@pytest.mark.threads
@pytest.mark.parametrize(
    ("verb", "family", "flags"),
    [
        ("fit", "poisson", "--exposure share --weight SHIFT --exclude region"),
        ("fit", "gamma", "--features size,zone,year --categorical size --offset shift"),
        ("fit", "multinomial", "--features owner,region --keep-all-levels --alpha 0.1"),
        ("fit", "poisson", "--features age,zone --compute producer --producers 2"),
        ("fit", "poisson", "--features age,zone --solver sgd --max-passes 2 --cache 0"),
        ("tune", "poisson", "--features age,owner --fold-by region --grid alpha=0.1,1"),
    ],
)
def test_the_model_is_that_of_the_same_csv(glmfeed, verb, family, flags):
    save_untidy_claims(family)
    flags = ["--target", "Y", "--family", family, "--batch-rows", 70, *flags.split()]
    model = glmfeed.fit("claims.parquet", *flags, verb=verb)
    assert results(model) == results(glmfeed.fit("claims.csv", *flags, verb=verb))


def test_a_model_predicts_from_either_format(glmfeed):
    table = make_claims("poisson")
    table.astype({"zone": "category"}).to_parquet("claims.pq")
    table.iloc[:, ::-1].drop(columns="y").to_parquet("new.pq")
    for fitted, new in [("claims.csv", "new.pq"), ("claims.pq", "claims.csv")]:
        model = glmfeed.fit(
            fitted, *flags_for("poisson")[1:], "--exposure", "share", "--tol", 1e-12
        )
        best = reference(table, model, exposure=table.share)
        assert_allclose(coefficients_of(model), best.params, rtol=1e-5)
        glmfeed.run("predict", "model.json", new, "-o", "mean.csv")
        assert_allclose(pd.read_csv("mean.csv").y, best.mu, rtol=1e-6)
    table.loc[41, "zone"] = "moon"
    table.to_parquet("new.pq")
    error = glmfeed.run("predict", "model.json", "new.pq", code=2).stderr
    assert 'new.pq: row 41, column "zone": the level "moon" was not seen' in error


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "none", "use_dictionary": False},
        {"compression": "zstd", "data_page_version": "2.0", "store_decimal_as_integer": True},
        {"compression": "gzip", "dictionary_pagesize_limit": 64, "store_schema": False},
    ],
)
def test_every_kind_of_number_is_read_with_its_nulls(glmfeed, options):
    random = np.random.default_rng(0)
    columns = {"bool": random.random(9000) < 0.5}
    for name in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]:
        columns[name] = random.integers(np.iinfo(name).min, np.iinfo(name).max, 9000, dtype=name)
    for name in ["float16", "float32", "float64"]:
        columns[name] = random.normal(size=9000).astype(name)
    arrays = {name: pa.array(v, mask=random.random(9000) < 0.1) for name, v in columns.items()}
    cents = [Decimal(int(v)) / 100 if v % 7 else None for v in random.integers(-1e8, 1e8, 9000)]
    arrays |= {f"decimal{p}": pa.array(cents, pa.decimal128(p, 2)) for p in (9, 18, 30)}
    arrays["nothing"] = pa.nulls(9000)
    pq.write_table(pa.table(arrays), "t.parquet", 5000, data_page_size=999, **options)
    expected = np.array([array.to_pylist() for array in arrays.values()], float).T
    for flags in [[], ["--batch-rows", 777, "--producers", 2]]:
        assert_array_equal(decoded(glmfeed, "t.parquet", *flags)[1], expected)


def test_strings_and_dictionaries_are_categories_and_only_null_is_missing(glmfeed):
    columns = {
        "word": ["None", "NA", "b", None, "NA"],
        "postcode": ["10", "9", "10", "9", "9"],
        "grade": pd.Categorical([5, 3, 5, 5, 3], categories=[9, 5, 3]),
        "dose": [0.5, 2, 2, 0.5, np.nan],
    }
    pd.DataFrame(columns).to_parquet("t.parquet")
    assert glmfeed.report("inspect", "t.parquet", "--categorical", "dose")["levels"] == {
        "word": ["NA", "None", "b"],
        "postcode": ["9", "10"],
        "grade": ["3", "5"],
        "dose": ["0.5", "2.0"],
    }


def test_an_index_is_no_feature_unless_it_is_named(glmfeed):
    table = make_claims("gaussian")[["age", "y"]].sample(frac=1, random_state=0)
    for index in [None, "policy"]:
        table.rename_axis(index).to_parquet("t.parquet")
        assert glmfeed.fit("t.parquet", "--target", "y")["features"] == ["age"]
    assert_array_equal(decoded(glmfeed, "t.parquet", "--features", "policy")[1][:, 0], table.index)


@pytest.mark.parametrize(
    ("values", "part"),
    [
        (pd.date_range("2024", periods=200), "has the type timestamp"),
        (pd.to_timedelta(range(200), "s"), "has the type duration"),
        ([[1, 2]] * 200, "has the type list"),
        ([{"a": 1, "b": 2}] * 200, "has the type struct"),
        ([b"\xff"] * 200, "has the type binary"),
        ([f"id{i}" for i in range(200)], "has 200 levels in 200 rows, like an id"),
    ],
)
def test_a_column_that_is_no_feature_is_refused_only_if_used(glmfeed, values, part):
    x = np.arange(200.0)
    pq.write_table(pa.table({"odd": values, "x": x, "y": 2 * x + 1}), "t.parquet")
    error = glmfeed.refusal("t.parquet", "--target", "y")
    assert f't.parquet: column "odd" {part}' in error
    assert "--exclude odd" in error
    model = glmfeed.fit("t.parquet", "--target", "y", "--exclude", "odd")
    assert coefficients_of(model) == pytest.approx([1, 2])


def test_errors_name_the_file_row_and_column(glmfeed):
    save_untidy_claims()
    flags = ["claims.parquet", "--target", "y", "--features"]
    error = glmfeed.refusal(*flags, "age", "--missing", "error")
    assert 'claims.parquet: row 3, column "age": the value is missing' in error
    error = glmfeed.refusal(*flags, "age", "--weight", "region")
    assert 'claims.parquet: row 0, column "region": "a" is not a number' in error
    assert 'there is no column "wage"; it has the columns "age"' in glmfeed.refusal(*flags, "wage")
    assert "--decimal is for CSV files" in glmfeed.refusal(*flags, "age", "--decimal", ",")


@pytest.mark.threads
def test_shards_match_by_name_for_remote_producers(glmfeed):
    table = make_claims("poisson")
    os.makedirs("root/claims")
    table[:0][["age"]].to_parquet("root/claims/0.parquet")
    table[:170].to_parquet("root/claims/1.parquet")
    later = table[170:].iloc[:, ::-1].astype({"y": float, "zone": "category"})
    later.rename(columns=str.upper).to_parquet("root/claims/2.parquet")
    address = free_address()
    producers = [glmfeed.start("produce", "--connect", address, "--root", "root") for _ in range(2)]
    model = glmfeed.fit(
        "claims", *flags_for("poisson")[1:], "--listen", address, "--min-producers", 2
    )
    for producer in producers:
        finish(producer)
    assert results(model) == results(glmfeed.fit(*flags_for("poisson")))


def test_the_keys_of_partition_folders_are_categories(glmfeed):
    table = make_claims("poisson")[["age", "zone", "y"]].replace({"z01": "z 1/2"})
    table.loc[:9, "zone"] = None
    table.to_parquet("run=1/claims", partition_cols=["zone"])
    Path("run=1/claims/_SUCCESS").touch()
    flags = ["--target", "y", "--family", "poisson", "--tol", 1e-12]
    for name in ["run=1/claims", "run=1/claims/zone=*/*.parquet"]:
        model = glmfeed.fit(name, *flags)
        assert model["features"] == ["age", "zone=z00", "zone=z02", "zone=z03"]
        assert_allclose(coefficients_of(model), reference(table.dropna(), model).params, atol=1e-6)
    assert glmfeed.report("predict", "model.json", "run=1/claims/zone=z02")["rows"] == sum(
        table.zone == "z02"
    )
    assert glmfeed.fit("run=1/claims/zone=z02", *flags)["features"] == ["age"]


@pytest.mark.parametrize(
    ("group_rows", "flags", "batches"),
    [
        (900, ["--batch-bytes", 8000], 10),
        (3000, ["--batch-bytes", 6400], 12),
        (10, ["--batch-bytes", 8000], 9),
        (900, ["--batch-rows", 2000], 5),
    ],
)
def test_batches_follow_row_groups(glmfeed, group_rows, flags, batches):
    pq.write_table(pa.table({"x": np.arange(9000.0)}), "t.parquet", group_rows)
    shown, x = decoded(glmfeed, "t.parquet", *flags)
    assert shown["batches"] == batches
    assert_array_equal(x[:, 0], np.arange(9000))


def test_a_row_group_is_decoded_by_one_producer(glmfeed):
    pq.write_table(pa.table({"x": np.arange(80000.0)}), "t.parquet", 10000)
    flags = ["--batch-rows", 1000, "--producers", 2, "--threads", 1]
    # Each of the 80 batches would otherwise start afresh about every other time.
    assert 8 <= glmfeed.report("profile", "t.parquet", *flags)["decoded_chunks"] <= 24


def test_a_server_sends_only_the_columns_in_use(glmfeed, tmp_path):
    x = np.random.default_rng(0).normal(size=(200_000, 12))
    pq.write_table(pa.table({f"c{j}": x[:, j] for j in range(12)}), "t.bin")
    server = Server(tmp_path)
    glmfeed.cleanup.callback(server.close)
    flags = ["--format", "parquet", "--features", "c7"]
    assert_array_equal(decoded(glmfeed, f"{server.url}/t.bin", *flags)[1], x[:, [7]])
    ranges = [request.headers["range"][6:].split("-") for request in server.asked_for("t.bin")]
    # The digest takes all of a file this small, once.
    assert (
        1 < sum(int(last) - int(first) for first, last in ranges) / os.path.getsize("t.bin") < 1.2
    )


@pytest.mark.parametrize("damage", ["empty", "cut", "text", "footer", "page"])
def test_a_damaged_file_is_named(glmfeed, damage):
    table = make_claims("gaussian")
    table.to_parquet("t.parquet", write_page_checksum=True)
    whole = Path("t.parquet").read_bytes()
    content = {
        "empty": b"",
        "cut": whole[:-100],
        "text": Path("claims.csv").read_bytes(),
        "footer": whole[:-8] + b"\x10\0\0\0PAR1",
        "page": whole[:500] + bytes([whole[500] ^ 1]) + whole[501:],
    }
    Path("t.parquet").write_bytes(content[damage])
    error = glmfeed.refusal("t.parquet", "--target", "y")
    assert error.startswith("glmfeed: error: t.parquet: ")
    assert "cannot be read as Parquet" in error


def test_spikes_and_their_tables_may_be_parquet(glmfeed):
    Recording.simulate().save()
    times = np.linspace(0, 30, 301)
    tables = {
        "spikes": pd.read_csv("spikes.csv"),
        "intervals": pd.DataFrame({"start": [0, 16], "end": [14.5, 29]}),
        "covariates": pd.DataFrame({"time": times, "speed": np.sin(times), "lit": times > 9}),
        "mask": pd.DataFrame({"source": [3, 11], "target": [11, 20]}),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
        table.to_parquet(f"{name}.parquet", row_group_size=100)

    def fit(kind):
        files = [word for name in list(tables)[1:] for word in (f"--{name}", f"{name}.{kind}")]
        flags = ["--spikes", "--bin", "2ms", "--history", "20ms", "--basis", "bspline:4"]
        return results(glmfeed.fit(f"spikes.{kind}", *flags, *files, "--alpha", 1e-4))

    for name in tables:
        shutil.copy(f"{name}.parquet", f"{name}.PQ")
    assert fit("parquet") == fit("PQ") == fit("csv")


def test_a_build_without_the_module_says_how_to_get_it(glmfeed):
    make_claims("gaussian").to_parquet("t.parquet")
    os.mkdir("bin")
    alone = shutil.copy(PROGRAM, "bin")
    done = subprocess.run([alone, "inspect", "t.parquet"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "t.parquet: this build cannot read or write Parquet" in done.stderr
    assert "GLMFEED_ARROW" in done.stderr


def test_libraries_are_never_taken_from_the_current_folder(glmfeed):
    for name in ("libzmq.so.5", "libz.so.1", "libdl.so.2", "librt.so.1"):
        (glmfeed.folder / name).write_text("This is no library, so loading it would fail.")
    pd.DataFrame({"x": [1, 2, 4], "y": [2, 4, 8]}).to_parquet("t.parquet")
    assert glmfeed.fit("t.parquet", "--target", "y")["coef"][0] == pytest.approx([2])
