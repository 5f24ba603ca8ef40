"""What each format wrote, which every later release must read. The fixtures never change."""

import json
import shutil
import time
from contextlib import contextmanager

import msgpack
import numpy as np
import pandas as pd
import pytest
import zmq
from numpy.testing import assert_allclose
from program import ROOT, TIMEOUT_S, finish, free_port
from recording import Recording, make_basis
from scipy.interpolate import BSpline
from scipy.special import softmax

FORMATS = ROOT / "tests/formats"
DATA = ["claims.csv", "spikes.csv"]
# The flags that wrote each fixture.
MODEL_FITS = {
    "table": "claims.csv --target n --features age,region --exposure years --family poisson "
    "--std-errors",
    "multinomial": "claims.csv --target region --features age,n --family multinomial --alpha 0.01",
    "spikes": "spikes.csv --spikes --bin 5ms --history 30ms --basis raised-cosine-log:3 "
    "--alpha 1e-3",
}
EXCHANGE_FIT = [
    *["claims.csv", "--target", "n", "--exposure", "years", "--family", "poisson"],
    *["--batch-rows", 16, "--transport", "tcp"],
]


def write_data(folder):
    for name in DATA:
        shutil.copy(FORMATS / name, folder)


@pytest.fixture(autouse=True)
def data(tmp_path):
    write_data(tmp_path)


def predict(glmfeed, name, data):
    """The stored model, its linear predictor as a function, and what the program predicts."""
    path = FORMATS / f"model-{name}-1.json"
    model = json.loads(path.read_text())
    assert model["format_version"] == 1
    glmfeed.run("predict", path, data, "-o", "means.npy")
    means = np.load("means.npy").reshape(-1, len(model["coef"]))
    return model, lambda x: x @ np.transpose(model["coef"]) + model["intercept"], means


def test_a_model_of_a_table_predicts_and_keeps_its_errors(glmfeed):
    model, linear, means = predict(glmfeed, "table", "claims.csv")
    table = pd.read_csv("claims.csv")
    x = np.c_[table.age, table.region == "north", table.region == "west"]
    assert model["features"] == ["age", "region=north", "region=west"]
    assert_allclose(means[:, 0], table.years * np.exp(linear(x)[:, 0]), rtol=1e-12)

    known = ~np.isnan(means[:, 0])
    design = np.c_[np.ones(len(x)), x][known]
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ (means[known] * design))))
    assert_allclose(model["intercept_std_errors"] + model["std_errors"][0], errors, rtol=1e-6)
    glmfeed.run("report", FORMATS / "model-table-1.json", "-o", "model.html")
    assert f"{errors[-1]:.4f}" in (glmfeed.folder / "model.html").read_text()


def test_a_model_of_format_2_keeps_its_marks_of_missing_values(glmfeed):
    path = FORMATS / "model-marks-2.json"
    model, table = json.loads(path.read_text()), pd.read_csv("claims.csv")
    glmfeed.run("predict", path, "claims.csv", "-o", "means.npy")
    x = np.c_[table.age, np.where(table.region == "west", np.nan, table.region == "north")]
    expected = table.years * np.exp(x @ model["coef"][0] + model["intercept"])
    assert_allclose(np.load("means.npy").ravel(), expected, rtol=1e-12)


def test_a_model_of_a_formula_predicts_from_its_stored_splines_and_hash(glmfeed):
    path = FORMATS / "model-formula-2.json"
    model, table = json.loads(path.read_text()), pd.read_csv("claims.csv").dropna()
    assert model["formula"] == (
        "n ~ s(age, k=4, penalty=1e-4) + hash(region, bits=3) + offset(log(years))"
    )
    table.to_csv("known.csv", index=False)
    glmfeed.run("predict", path, "known.csv", "-o", "means.npy")
    curve, coef = model["curves"][0], np.array(model["coef"][0])
    hashed, smooth = (coef[term["features"]] for term in model["terms"][0])
    functions = np.reshape(curve["functions"], (4, -1)).T
    splines = BSpline(np.pad(curve["knots"], 3, "edge"), functions, 3)(table.age) - curve["means"]
    buckets = table.region.map({"east": 3, "north": 0, "west": 1})
    linear = model["intercept"] + splines[:, 1:] @ smooth + hashed[buckets]
    assert_allclose(np.load("means.npy").ravel(), table.years * np.exp(linear), rtol=1e-12)


def test_a_model_keeps_its_absorbed_effects_and_its_covariance(glmfeed):
    path = FORMATS / "model-absorbed-2.json"
    model, table = json.loads(path.read_text()), pd.read_csv("claims.csv")
    glmfeed.run("predict", path, "claims.csv", "-o", "means.npy")
    effects = table.region.map(dict(zip(["east", "north", "west"], *model["effects"], strict=True)))
    linear = model["intercept"][0] + model["coef"][0][0] * table.age + effects
    assert_allclose(np.load("means.npy").ravel(), table.years * np.exp(linear), rtol=1e-12)
    glmfeed.run("export", path, "--table", "covariance", "-o", "covariance.csv")
    assert_allclose(pd.read_csv("covariance.csv").covariance, model["std_errors"][0][0] ** 2)


def test_a_model_of_covariates_alone_predicts(glmfeed):
    path = FORMATS / "model-covariates-2.json"
    model = json.loads(path.read_text())
    pd.DataFrame({"time": [0, 4], "speed": [0, 2]}).to_csv("speed.csv", index=False)
    glmfeed.run("predict", path, "spikes.csv", "--covariates", "speed.csv", "-o", "means.csv")
    means = pd.read_csv("means.csv")
    speed = means.pop("time").to_numpy() / 2
    linear = np.c_[speed, speed**2] @ np.transpose(model["coef"]) + model["intercept"]
    assert_allclose(means, np.exp(linear), rtol=1e-9)


def test_a_multinomial_model_predicts(glmfeed):
    model, linear, means = predict(glmfeed, "multinomial", "claims.csv")
    x = pd.read_csv("claims.csv")[["age", "n"]].to_numpy()
    assert model["outputs"] == ["east", "north", "west"]
    assert_allclose(means, softmax(linear(x), axis=1), rtol=1e-12)


def test_a_model_of_spikes_predicts(glmfeed):
    model, linear, means = predict(glmfeed, "spikes", "spikes.csv")
    spikes = pd.read_csv("spikes.csv")
    recording = Recording(spikes.time.to_numpy(), spikes.unit.to_numpy())
    x, _, _ = recording.design(0.005, make_basis("raised-cosine-log:3", 6))
    assert model["outputs"] == ["3", "11"]
    assert_allclose(means, np.exp(linear(x)), rtol=1e-12)


@contextmanager
def sockets(port, *kinds):
    """The control and data sockets of one side."""
    with zmq.Context() as context, context.socket(kinds[0]) as a, context.socket(kinds[1]) as b:
        for offset, socket in enumerate([a, b]):
            socket.linger, socket.rcvtimeo = 0, 1000 * TIMEOUT_S
            attach = socket.bind if kinds[0] == zmq.ROUTER else socket.connect
            attach(f"tcp://127.0.0.1:{port + offset}")
        yield a, b


def captured(channel):
    """The header and all frames of each "hello", "order" or "answer"."""
    messages = msgpack.unpackb((FORMATS / "exchange-1.msgpack").read_bytes())
    return [(msgpack.unpackb(frames[0]), frames) for own, frames in messages if own == channel]


def without(header, *keys):
    return {key: value for key, value in header.items() if key not in keys}


def as_known(new, old):
    """Leaves out of `new` the keys that `old` lacks, as a receiver of that time would."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: as_known(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(as_known, new, old))
    return new


def test_the_trainer_fits_from_the_captured_answers(glmfeed):
    orders = [order for order, _ in captured("order")]
    tasks = {one["id"]: without(one, "id") for order in orders for one in order.get("leases", [])}
    answers = [(tasks[header["lease"]], header, frames) for header, frames in captured("answer")]
    hello = captured("hello")[0][1]
    for name in DATA:
        (glmfeed.folder / name).unlink()

    port, jobs, deadline = free_port(), [], time.monotonic() + TIMEOUT_S
    listen = ["--listen", f"tcp://127.0.0.1:{port}"]
    trainer = glmfeed.start("fit", *EXCHANGE_FIT, *listen, "-o", "model.json", "--json")
    with sockets(port, zmq.DEALER, zmq.PUSH) as (control, push):
        order = {}
        while order.get("type") != "end":
            assert time.monotonic() < deadline
            control.send_multipart(hello)
            order = msgpack.unpackb(control.recv()) if control.poll(100) else {}
            if order.get("type") == "job":
                jobs.append(order)
            for lease in order.get("leases", []):
                fitting = [rest for task, *rest in answers if as_known(lease, task) == task]
                assert fitting, f"the capture has no answer to {lease}"
                header, frames = fitting[0]
                ids = {"run": jobs[-1]["run"], "lease": lease["id"]}
                push.send_multipart([msgpack.packb(header | ids), *frames[1:]])
    assert not order.get("refusal")
    assert json.loads(finish(trainer).stdout)["malformed"] == 0

    old_job = [order for order in orders if order["type"] == "job"][-1]
    for key in ("version", "dataset", "manifest"):
        assert as_known(jobs[-1][key], old_job[key]) == old_job[key]
    model, old_model = glmfeed.model(), json.loads((FORMATS / "model-table-1.json").read_text())
    for key in ("features", "rows", "rows_dropped"):
        assert model[key] == old_model[key]
    for key in ("coef", "intercept"):
        assert_allclose(model[key], old_model[key], atol=1e-4)


def test_the_producer_gives_the_captured_answers_to_the_captured_orders(glmfeed):
    expected = {header["lease"]: (header, frames) for header, frames in captured("answer")}
    assert {header["type"] for header, _ in expected.values()} == {"manifest", "index", "batch"}

    port = free_port()
    with sockets(port, zmq.ROUTER, zmq.PULL) as (control, pull):
        producer = glmfeed.start("produce", "--connect", f"tcp://127.0.0.1:{port}", "--threads", 1)
        peer, hello = control.recv_multipart()
        assert captured("hello")[0][0].keys() <= msgpack.unpackb(hello).keys()
        for order, frames in captured("order"):
            control.send_multipart([peer, *frames])
            for _ in order.get("leases", []):
                first, *tensors = pull.recv_multipart()
                header = msgpack.unpackb(first)
                old_header, old_frames = expected.pop(header["lease"])
                old_header = without(old_header, "seconds", "busy")
                assert as_known(header, old_header) == old_header
                assert tensors == old_frames[1:]
        finish(producer)
    assert not expected
