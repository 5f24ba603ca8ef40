"""The keys of Hive partitions, folders named KEY=VALUE, are columns of their rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models import coefficients_by_name
from numpy.testing import assert_allclose


def partition(ending, *values):
    for shift, value in enumerate(values):
        Path(folder := f"t/k={value}").mkdir(parents=True)
        frame = pd.DataFrame({"x": [0, 1, 2], "y": np.arange(3) + 10 * shift})
        write = frame.to_parquet if ending == "parquet" else frame.to_csv
        write(f"{folder}/part.{ending}", index=False)


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "parquet"])
def test_the_keys_of_partitions_are_categories(glmfeed, ending):
    partition(ending, "2023", "NA", "a%20b", "__HIVE_DEFAULT_PARTITION__")
    model = glmfeed.fit("t", "--target", "y")
    assert model["rows"] == 9
    assert coefficients_by_name(model) == pytest.approx({"x": 1, "k=NA": 10, "k=a b": 20})
    assert_allclose(glmfeed.predict("t/k=NA").ravel(), [10, 11, 12])
    assert glmfeed.fit("t/k=NA", "--target", "y")["features"] == ["x"]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_key_of_null_is_refused_until_a_flag_says_what_it_is(glmfeed, ending):
    partition(ending, "A", "B", "NULL")
    job = ["t", "--target", "y"]
    refusal = glmfeed.refusal(*job)
    assert "--na-values NULL" in refusal and "--categorical k" in refusal
    assert glmfeed.fit(*job, "--na-values", "NULL")["rows"] == 6
    assert glmfeed.fit(*job, "--exclude", "k")["rows"] == 9
    model = glmfeed.fit(*job, "--categorical", "k")
    assert (
        coefficients_by_name(model)["k=NULL"] == pytest.approx(20)
        and "k=NULL is read" in model["log"]
    )
    assert_allclose(glmfeed.predict("t/k=NULL").ravel(), [20, 21, 22])


@pytest.mark.parametrize("word", ["nan", "None", "NA"])
def test_other_spellings_of_a_missing_key_do_not_pass_unremarked(glmfeed, word):
    for key in ("1.0", word):
        Path(f"t/k={key}").mkdir(parents=True)
        Path(f"t/k={key}/a.csv").write_text("x,y\n1,2\n2,5\n3,6\n")
    log = (
        glmfeed.fit("t", "--target", "y")["log"]
        if word == "NA"
        else glmfeed.refusal("t", "--target", "y")
    )
    assert f"--na-values {word}" in log


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_partitions_of_spikes_name_units_but_never_merge_them(glmfeed, ending):
    def fit_of(key, tables, **options):
        for value, table in enumerate(tables):
            path = Path(f"{key}s/{key}={value}/part.{ending}")
            path.parent.mkdir(parents=True)
            table.to_parquet(path) if ending == "parquet" else table.to_csv(path, index=False)
        job = [f"{key}s", "--spikes", "--bin", "10ms", "--history", "50ms", "--alpha", 0.01]
        return (glmfeed.refusal if options else glmfeed.fit)(*job, "--basis", "raised-cosine-log:2")

    times = np.sort(np.random.default_rng(0).uniform(0, 10, (2, 80)))
    tables = [pd.DataFrame({"time": own}) for own in times]
    assert fit_of("unit", tables)["outputs"] == ["0", "1"]
    tables = [table.assign(unit=7) for table in tables]
    assert 'unit "7" fires over the same time in probe=' in fit_of("probe", tables, fails=True)
    later = [tables[0], tables[1].assign(time=times[1] + 10)]
    assert fit_of("hour", later)["outputs"] == ["7"]
