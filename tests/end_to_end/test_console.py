"""The demo, the help, the progress line and the log show what a user needs."""

import os
import pty
import re
import signal

import pytest
from program import PROGRAM, finish


def test_the_demo_prints_coefficients_and_a_rate(glmfeed, tmp_path):
    done = glmfeed.run("demo", env=os.environ | {"TMPDIR": str(tmp_path)})
    assert re.search(r"physlm +0\.271714\n", done.stdout)  # As statsmodels has it.
    if PROGRAM.with_name("libglmfeed_parquet.so").exists():
        assert re.search(r"log\(mdvis_predicted\) +1\n", done.stdout)
    assert re.search(r"from 2 producers .* [\d.]+ Gb/s", done.stdout)
    assert os.listdir() == []


@pytest.mark.parametrize(
    "command",
    [
        [],
        ["demo"],
        ["fit"],
        ["produce"],
        ["profile"],
        ["inspect"],
        ["doctor"],
        ["predict"],
        ["export"],
        ["report"],
    ],
    ids=str,
)
def test_help_has_examples(glmfeed, command):
    examples = glmfeed.run(*command, "--help").stdout.partition("Examples:")[2]
    assert " ".join(["glmfeed", *command]) in examples


def test_a_terminal_gets_one_live_line(glmfeed):
    ours, theirs = pty.openpty()
    job = ["synthetic:rows=3e5,cols=20", "--family", "poisson", "--batch-rows", 20, "--cache", 0]
    trainer = glmfeed.start(
        "fit", *job, "-o", "model.json", stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        screen = b""
        while not re.search(
            rb"\r\x1b\[Kpass \d+ +\d+%  objective [\d.]+  \S+ rows/s  \S+ Gb/s  .* left", screen
        ):
            screen += terminal.read(4096)
        trainer.send_signal(signal.SIGINT)
        finish(trainer, -signal.SIGINT)
    assert b"\npass" not in screen


def test_a_log_gets_plain_lines_and_quiet_gets_none(glmfeed):
    model = glmfeed.fit("synthetic:rows=1000,cols=3")
    assert len(re.findall(r"^pass \d+  objective", model["log"], re.MULTILINE)) == model["passes"]
    assert not set(model["log"]) & set("\r\x1b")
    done = glmfeed.run("fit", "synthetic:rows=1000,cols=3", "--quiet", "-o", "model.json")
    assert done.stdout == done.stderr == ""


def test_inspect_shows_rows_columns_types_and_batches(glmfeed):
    text = glmfeed.run("inspect", "synthetic:rows=2500,cols=3", "--batch-rows", 1000).stdout
    for words in ("2,500", "3 columns, float32", "3, the first of 1,000 rows"):
        assert words in text
