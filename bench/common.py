"""Paths, running the program, and the tables that races make."""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build"
PROGRAM = BUILD / "glmfeed"
FOLDER = BUILD / "bench"
DOCS = BUILD.parent / "docs"
NEWEST_PYTHON = str(BUILD / "newest/bin/python")  # With requirements-newest.txt.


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

    It is ended once even those cannot explain why it has taken over `limit`.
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
    path = FOLDER / "model.json"
    seconds, printed = timed(command("fit", *args, "--json", "--quiet", "-o", path))
    return {**json.loads(path.read_text()), "report": json.loads(printed), "wall": seconds}


def peak_memory_mib(arguments: Sequence[str]) -> float:
    """A process's own high-water mark, which leaves its children out."""
    peak = 0.0
    with subprocess.Popen(arguments) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peak = int(line.split()[1]) / 1024
            time.sleep(0.005)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return peak


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """The performance page gets the same lines."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
