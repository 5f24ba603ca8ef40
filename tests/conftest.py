"""What every test needs: the usual signals, and fixtures that start the program or Python."""

import os
import signal
import subprocess
import sys

import pytest
from program import Program


def pytest_configure():
    # A run in the background or under nohup ignores these, and so would all that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def glmfeed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # A real GPU is for ./dev gpu-check.
    program = Program(tmp_path)
    with program.cleanup:
        yield program


@pytest.fixture
def start_python(glmfeed):
    """Starts an interpreter that imports what the tests do, and ends it with the test."""

    def start(*arguments, **variables):
        process = subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        glmfeed.cleanup.enter_context(process)
        glmfeed.cleanup.callback(process.kill)
        return process

    return start
