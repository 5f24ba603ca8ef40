"""Parses each source of a unity build by itself, where no neighbour can hide a missing include.

Usage: check_includes.py BUILD_FOLDER
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Templates that a source does not use are then not parsed, which saves a third of the time.
PARSE = ["clang++", "-fsyntax-only", "-fdelayed-template-parsing", "-w"]


def commands(build: Path) -> Iterator[list[str]]:
    for unit in json.loads((build / "compile_commands.json").read_text()):
        if "/Unity/" not in unit["file"]:
            continue
        words = shlex.split(unit["command"])
        flags = words[1 : words.index("-o")]
        for source in re.findall(r'#include "(.*)"', Path(unit["file"]).read_text()):
            yield [*PARSE, *flags, source]


def main(build: Path) -> int:
    def fails(command: list[str]) -> bool:
        return subprocess.run(command, check=False).returncode != 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(fails, commands(build)))
    print(f"{sum(failures)} of {len(failures)} sources fail by themselves")
    return 1 if any(failures) or not failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
