"""The fixture that every test runs the program through."""

import pytest
from program import Program


@pytest.fixture
def glmfeed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = Program(tmp_path)
    with program.cleanup:
        yield program
