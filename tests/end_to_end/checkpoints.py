"""The checkpoint file of a test, and what a resumed fit must reproduce."""

from pathlib import Path

import xxhash

STATE = Path("state")
KEEP = ["--checkpoint", STATE]


def result(model):
    history = [step["objective"] for step in model["history"]]
    return [model[key] for key in ("coef", "intercept", "theta", "rows", "std_errors")], history


def write_state(body):
    STATE.write_bytes(body + xxhash.xxh3_64_hexdigest(body).encode())
