"""Paths, running the program, and the tables that races make."""

import json
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build"
PROGRAM = BUILD / "glmfeed"
FOLDER = BUILD / "bench"
MODEL = FOLDER / "model.json"
DOCS = BUILD.parent / "docs"
NEWEST_PYTHON = str(BUILD / "newest/bin/python")  # With requirements-newest.txt.
GAP = 1e-6  # The relative objective gap at which a fit is done.


@dataclass(frozen=True)
class Run:
    seconds: float  # Of the whole process.
    peak_mib: float  # Its own resident memory, without its children's.
    model: dict[str, Any]

    @property
    def time_and_passes(self) -> str:
        return f"{self.seconds:.2f} s, {self.model['passes']} passes"


def newest_version(package: str) -> str:
    script = f"import importlib.metadata as own; print(own.version({package!r}))"
    return timed([NEWEST_PYTHON, "-c", script])[1].strip()


def first_release() -> Path:
    """The program of the first release, built from the repository's history."""
    folder = FOLDER / "first-release"
    if not (folder / "build/glmfeed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", "6408349"], cwd=BUILD.parent)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        configure = [
            "cmake",
            "-B",
            "build",
            "-G",
            "Ninja",
            "-DGLMFEED_TESTS=OFF",
            "-DGLMFEED_CUDA=OFF",
        ]
        for step in (configure, ["cmake", "--build", "build", "-j", "2", "--target", "glmfeed"]):
            subprocess.run(step, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder / "build/glmfeed"


def command(*args: object) -> list[str]:
    return [str(PROGRAM), *map(str, args)]


def timed(arguments: Sequence[str], limit: float | None = None) -> tuple[float, str]:
    """The wall time of a whole process, and what it printed."""
    start = time.perf_counter()
    done = subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True, timeout=limit)
    return time.perf_counter() - start, done.stdout


def run_peer_process(arguments: Sequence[object], limit: float | None = None) -> Any:
    """The JSON of a peer's last line, whose "seconds" leave out its imports and compilation.

    The process is ended once it has taken `limit` and an allowance for those.
    """
    starting_seconds = 10
    printed = timed([*map(str, arguments)], limit and limit + starting_seconds)[1]
    return json.loads(printed.splitlines()[-1])


def warm(path: object) -> None:
    """Brings a file into the page cache, from which the system may have dropped it."""
    with open(str(path), "rb", buffering=0) as file:
        piece = bytearray(1 << 20)
        while file.readinto(piece):
            pass


def fit(*args: object) -> dict[str, Any]:
    """The model, with the report of --json under "report" and the process's time under "wall"."""
    seconds, printed = timed(command("fit", *args, "--json", "--quiet", "-o", MODEL))
    return {**json.loads(MODEL.read_text()), "report": json.loads(printed), "wall": seconds}


def profile(*args: object) -> Any:
    """The report of `glmfeed profile`."""
    return json.loads(timed(command("profile", *args, "--json", "--quiet"))[1])


def measure(*args: object, program: Path = PROGRAM, cap_bytes: int | None = None) -> Run:
    """Runs a command that writes a model. `cap_bytes` limits its address space."""
    launcher = ["prlimit", f"--as={cap_bytes}"] if cap_bytes else []
    arguments = [*launcher, *map(str, [program, *args, "--quiet", "-o", MODEL])]
    peak, start = 0.0, time.perf_counter()
    with subprocess.Popen(arguments) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peak = int(line.split()[1]) / 1024
            time.sleep(0.005)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return Run(seconds, peak, json.loads(MODEL.read_text()))


def fastest_run(runs: Iterable[Run]) -> Run:
    return min(runs, key=lambda run: run.seconds)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table, which also goes on the performance page."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
