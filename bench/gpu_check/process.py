"""Runs a command in a process group of its own, up to a deadline, with its output in a log."""

import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

# A process that is stuck in the driver outlives SIGKILL, and must not hold up later steps.
DEATH_WAIT_SECONDS = 0.5


class Failure(Exception):
    """A step found something wrong."""


class NotRun(Exception):
    """This machine lacks what a step needs."""


class TimedOut(Exception):
    """A step reached its deadline."""


@dataclass(frozen=True)
class Finished:
    status: int
    seconds: float
    output: str  # Standard output and standard error together.

    def require_success(self) -> "Finished":
        if self.status == 0:
            return self
        lines = self.output.strip().splitlines() or ["no output"]
        errors = [line for line in lines if "error" in line.lower()]
        ending = f"exit status {self.status}" if self.status > 0 else f"signal {-self.status}"
        raise Failure(f"{ending}: {(errors or lines)[-1][:300]}")

    def report(self) -> dict[str, Any]:
        """The object that `--json` printed."""
        for line in self.output.splitlines():
            with suppress(json.JSONDecodeError):
                if line.startswith("{"):
                    return dict(json.loads(line))
        self.require_success()
        raise Failure("the program printed no JSON report")


def append(log: Path, line: str) -> None:
    with log.open("a", encoding="utf-8") as file:
        print(line, file=file)


def run(
    command: Sequence[str], environment: Mapping[str, str], folder: Path, log: Path, deadline: float
) -> Finished:
    """`deadline` is by `time.monotonic`. Nothing of the command's group outlives the call."""
    append(log, f"$ {shlex.join(command)}")
    first_byte = log.stat().st_size
    start = time.monotonic()
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    # Popen.wait polls when it has a time limit, which would blur the timings by up to 50 ms.
    waiter = Thread(target=process.wait, daemon=True)
    try:
        waiter.start()
        waiter.join(max(0, deadline - start))
        status, seconds = process.returncode, time.monotonic() - start
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if status is None:
        waiter.join(DEATH_WAIT_SECONDS)
        append(log, f"\n[ended at its limit, after {seconds:.2f} s]")
        raise TimedOut
    printed = log.read_bytes()[first_byte:].decode(errors="replace")
    append(log, f"[status {status} after {seconds:.2f} s]")
    return Finished(status, seconds, printed)
