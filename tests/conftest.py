"""The fixture that every test runs the program through."""

import pytest
from program import Program


@pytest.fixture
def glmfeed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # A real GPU is for ./dev gpu-check.
    program = Program(tmp_path)
    with program.cleanup:
        yield program
