"""Parses each source of a unity build by itself, where no neighbour can hide a missing include.

Usage: check_includes.py CLANG BUILD_FOLDER
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

# Templates that a source does not use are then not parsed, which saves a third of the time.
PARSE = ["-fdelayed-template-parsing", "-w"]
# Targets differ in these, but can share a precompiled header only if they agree.
ALIKE = ["-fPIC", "-O0", "-fvisibility=default"]
# These are parsed once. A source gets only one that it includes anyway, so none hides an omission.
PRECOMPILED = [
    "tests/support/catch.hpp",
    "api/open_feed.hpp",
    "trainer/fit/fit.hpp",
    "trainer/execute/observer.hpp",
    "trainer/solve/solver.hpp",
    "trainer/model/model.hpp",
    "trainer/query/query.hpp",
    "producer/formats/source.hpp",
    "wire/messages.hpp",
    "producer/storage/root.hpp",
    "data/manifest.hpp",
    "base/error.hpp",
]


def includes(file: Path) -> list[str]:
    return re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE)


@cache
def headers_of(file: Path) -> frozenset[Path]:
    named = {root / name for name in includes(file) for root in (Path(), Path("tests"))}
    own = {header for header in named if header.suffix == ".hpp" and header.exists()}
    return frozenset(own).union(*map(headers_of, own))


def sources_and_flags(build: Path) -> Iterator[tuple[Path, list[str]]]:
    for unit in json.loads((build / "compile_commands.json").read_text()):
        if "/Unity/" in unit["file"]:
            words = shlex.split(unit["command"])
            for source in includes(Path(unit["file"])):
                yield Path(source), [*words[1 : words.index("-o")], *PARSE, *ALIKE]


def commands(compiler: str, build: Path) -> Iterator[list[str]]:
    precompiled: dict[str, str] = {}
    for source, flags in sources_and_flags(build):
        header = next((name for name in PRECOMPILED if Path(name) in headers_of(source)), None)
        if header and header not in precompiled:
            precompiled[header] = str(build / f"{Path(header).stem}.pch")
            making = ["-fpch-instantiate-templates", header, "-o", precompiled[header]]
            subprocess.run([compiler, *flags, "-xc++-header", *making], check=True)
        using = ["-include-pch", precompiled[header]] if header else []
        yield [compiler, "-fsyntax-only", *flags, *using, str(source)]


def main(compiler: str, build: Path) -> int:
    def fails(command: list[str]) -> bool:
        return subprocess.run(command, check=False).returncode != 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(fails, commands(compiler, build)))
    print(f"{sum(failures)} of {len(failures)} sources fail by themselves")
    return 1 if any(failures) or not failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
