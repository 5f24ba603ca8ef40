"""What every test needs: the usual signals, and the fixture that it runs the program through."""

import signal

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
