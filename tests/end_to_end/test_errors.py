"""Bad input gets its cause named and the right exit code, and harms no file."""

import socket
from pathlib import Path

import numpy as np
import pytest
from oracle import make_problem, save
from program import finish, free_address, free_port, limit_file_size

SMALL = "synthetic:rows=100,cols=2"


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("4,1x2", 'claims.csv:4002: column "age": "1x2" is not a number'),
        ("-4,12", 'claims.csv:4002: column "count": -4 is negative'),
    ],
)
def test_a_fault_far_into_a_remote_file_is_named(glmfeed, cell, words):
    rows = [f"{i % 3},{i % 50}" if i % 10 else "1,NA" for i in range(5000)]
    rows[3999] = cell
    Path("claims.csv").write_text("count,age\n\n" + "\n".join(rows))
    address = free_address()
    producer = glmfeed.start("produce", "--connect", address)
    flags = ["--target", "count", "--family", "poisson", "--batch-rows", 300, "--listen", address]
    assert words in glmfeed.refusal("claims.csv", *flags)
    finish(producer)


@pytest.mark.parametrize(
    ("family", "change", "words"),
    [
        (
            "binomial",
            lambda x, y: (x, y[:-1]),
            "x.npy has 3000 rows, but its labels, y.npy, have 2999",
        ),
        ("binomial", lambda x, y: (x, np.r_[y[:-1], 2]), "y.npy: row 2999: 2 is neither 0 nor 1"),
        ("binomial", lambda x, y: (x, 0 * y), "is 0 in every row"),
        ("binomial", lambda x, y: (x, 0 * y + 5), "y.npy: row 0: 5 is neither"),
        ("poisson", lambda x, y: (x, -y - 1), "is negative"),
        (
            "gaussian",
            lambda x, y: (np.r_[x[:-1], [[1, np.inf]]], y),
            "x.npy: row 2999, column 1: the value is infinite",
        ),
        ("gaussian", lambda x, y: (x * np.nan, y), "every row has a missing value"),
        ("gaussian", lambda x, y: (x[:0], y[:0]), "there are no rows"),
        ("gaussian", lambda x, y: (x.astype(float) * 1e200, y), "overflow"),
    ],
)
def test_bad_arrays_are_refused(glmfeed, family, change, words):
    data = save(*change(*make_problem("binomial", 3000, 2)))
    assert words in glmfeed.refusal(*data, "--family", family, "--producers", 1)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["absent.csv", "--target", "y"], "absent.csv: there is no such file"),
        (["t.csv"], "--target"),
        (["t.csv", "--target", "y", "--features", "y"], "named twice"),
        (["t.csv", "--labels", "x.npy"], "--labels"),
        (["x.npy"], "--labels"),
        (["t.csv", "x.npy"], "differ in format"),
        (["model.json"], "--format"),
        ([SMALL, "--family", "cauchy"], "--family cauchy: the value must be one of gaussian"),
        ([SMALL, "--link", "logit"], "--link logit"),
        ([SMALL, "--alpha", -1], "--alpha -1"),
        ([SMALL, "--alpha", "nan"], "--alpha nan"),
        ([SMALL, "--tol", 0], "--tol 0"),
        ([SMALL, "--prefetch", 0], "--prefetch 0"),
        ([SMALL, "--cache", "lots"], "--cache lots"),
        ([SMALL, "--batch-rows", 1, "--batch-bytes", 1], "--batch-bytes"),
        ([SMALL, "--listen", "5555"], "tcp://HOST:PORT"),
        ([SMALL, "--listen", "tcp://0.0.0.0:5555"], "--insecure"),
        ([SMALL, "--min-producers", 2], "--listen"),
        ([SMALL, "--colour"], "--colour"),
    ],
    ids=str,
)
def test_bad_usage_names_the_flag(glmfeed, args, words):
    Path("t.csv").write_text("x,y\n1,2\n2,3\n")
    np.save("x.npy", np.ones(3))
    assert words in glmfeed.refusal(*args)


@pytest.mark.parametrize("offset", [0, 1])
def test_a_busy_port_is_named(glmfeed, offset):
    port = free_port()
    with socket.create_server(("127.0.0.1", port + offset)):
        message = glmfeed.refusal(SMALL, "--listen", f"tcp://127.0.0.1:{port}", code=1)
    assert f":{port + offset}: the address is already in use" in message


def test_the_output_is_checked_before_any_producer_is_awaited(glmfeed):
    done = glmfeed.run("fit", SMALL, "--listen", free_address(), "-o", "absent/model.json", code=2)
    assert "absent/model.json" in done.stderr


def test_the_output_never_replaces_the_data(glmfeed):
    Path("t.csv").write_text("x,y\n1,2\n2,3\n")
    glmfeed.run("fit", "t.csv", "--target", "y", "-o", "./t.csv", code=2)
    assert Path("t.csv").read_text() == "x,y\n1,2\n2,3\n"


def test_a_write_that_fails_keeps_the_older_model(glmfeed):
    error = glmfeed.refusal(SMALL, code=1, preexec_fn=limit_file_size)
    assert "model.json: cannot be written" in error
    assert [path.name for path in Path().iterdir()] == ["model.json"]
