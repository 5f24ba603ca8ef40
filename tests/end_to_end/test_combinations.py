"""Each task gives one result from every source and in every setting, or is refused by its flag."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
import zarr
from cuda_stand_in import MODULE, set_variables
from numpy.testing import assert_allclose
from program import Program
from recording import Recording

pytestmark = pytest.mark.large

# All but the last two hold the same rows.
SOURCES = {
    "npy": "x.npy --labels y.npy",
    "zarr": "x.zarr --labels y.npy",
    "csv": "t.csv --target y --features a,b,c",
    "packed": "t.csv.gz --target y --features a,b,c",
    "parquet": "t.parquet --target y --features a,b,c",
    "libsvm": "data.svm",
    "synthetic": "synthetic:rows=600,cols=3",
    "spikes": "spikes.csv --spikes --bin 10ms --history 50ms --basis bspline:4",
}
FIT = "fit {data} --family poisson --alpha 0.01 --tol 1e-12"
TASKS = {
    "weights": FIT + " --weight {weight}",
    # A minibatch of all rows leaves nothing to the shuffle.
    "sgd": FIT + " --solver sgd --minibatch 600 --max-passes 3 --step 0.1 --momentum 0",
    "errors": FIT + " --std-errors",
    "lasso": FIT + " --l1-ratio 1",
    "multinomial": FIT + " --family multinomial",
    "tune": FIT.replace("fit", "tune") + " --grid alpha=0.01,1 --folds 2",
    "predict": "predict {source}.json {data}",
    "fit": FIT,
    "inspect": "inspect {data}",
}
SETTINGS = ["--checkpoint state", "--compute producer", "--cache 0", "--device reference"]
# Each source and each task meets each setting, but the slow stand-in for CUDA only once.
CELLS = [
    (source, task, "--device cuda" if i == j else SETTINGS[(i + j) % len(SETTINGS)])
    for i, source in enumerate(SOURCES)
    for j, task in enumerate(TASKS)
]


def refused_flag(source, task, setting):
    flag = setting.partition(" ")[0]
    if setting and (task == "inspect" or (task == "predict" and flag != "--device")):
        return flag
    if task == "weights" and source in ("libsvm", "synthetic", "spikes"):
        return "--weight"
    return "--family" if (task, source) == ("multinomial", "spikes") else None


def save_sources():
    x, y = oracle.make_problem("poisson", 600, 3)
    x = (x - x.mean(0)) / x.std(0)  # SGD centres dense rows, but not sparse ones.
    x, y, weight = x.astype(float), y.clip(0, 2), np.resize([1, 0.5, 3], 600)
    oracle.save(x, y)
    oracle.save_libsvm(x, y)
    np.save("w.npy", weight)
    zarr.create_array("x.zarr", data=x, chunks=(250, 2))
    table = pd.DataFrame(x, columns=list("abc")).assign(y=y, w=weight)
    table.to_csv("t.csv", index=False)
    table.to_csv("t.csv.gz", index=False)
    table.to_parquet("t.parquet", row_group_size=250)
    Recording.simulate(seconds=6).save()


def numbers_of(model):
    scores = [trial["fold_scores"] for trial in model.get("trials") or []]
    parts = [model["coef"], model["intercept"], model.get("std_errors") or [], scores]
    return np.concatenate([np.ravel(part) for part in parts])


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """A function that gives the numbers of a run, or None if it is refused as expected."""
    glmfeed = Program(tmp_path_factory.mktemp("combinations"))

    @cache
    def run(source, task, setting=""):
        weight = "w.npy" if source in ("npy", "zarr") else "w"
        line = TASKS[task].format(data=SOURCES[source], source=source, weight=weight)
        args = [*line.split(), "--batch-rows", 300, "--threads", 2]
        if task != "inspect":
            args += ["--device", "cpu"]
        args += setting.split()
        if task == "predict":
            run(source, "fit")
        output = f"{source}.json" if (task, setting) == ("fit", "") else "out.json"
        if task in ("predict", "inspect"):
            output = "out.npy"
        flag = refused_flag(source, task, setting)
        done = glmfeed.run(*args, "-o", output, code=2 if flag else 0)
        Path("state").unlink(missing_ok=True)
        if flag:
            assert flag in done.stderr.partition("glmfeed: error:")[2]
            return None
        if output == "out.npy":
            return np.load(output)
        return numbers_of(json.loads(Path(output).read_text()))

    with pytest.MonkeyPatch.context() as patch, glmfeed.cleanup:
        patch.chdir(glmfeed.folder)
        set_variables(patch, MODULE)
        save_sources()
        yield run


def assert_same(result, expected):
    if result is not None:
        assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("source", list(SOURCES)[1:-2])
def test_the_same_rows_give_the_same_result_from_every_source(outcome, source, task):
    assert_same(outcome(source, task), outcome("npy", task))


@pytest.mark.parametrize(("source", "task", "setting"), CELLS)
def test_a_setting_changes_no_result(outcome, source, task, setting):
    assert_same(outcome(source, task, setting), outcome(source, task))
