"""Runs the races that are named, or all, and puts their tables on the performance page."""

import argparse
import contextlib
import io
import os
import platform
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from bench import (
    bootstrap,
    fit,
    hogwild,
    keys,
    lasso,
    levels,
    limits,
    link_costs,
    memory,
    panels,
    patches,
    pictures,
    scaling,
    smooths,
    solvers,
    sparsified,
    spikes,
    stream,
    transport,
    tune,
    variants,
)
from bench.common import DOCS

RACES: dict[str, Callable[[], None]] = {
    "fit": fit.race,
    "variants": variants.race,
    "passes": variants.race_passes,
    "levels": levels.race_peers,
    "level-variants": levels.race_variants,
    "panels": panels.race_peers,
    "long-panel": panels.race_memory,
    "bootstrap": bootstrap.race,
    "lasso": lasso.race,
    "tariff": smooths.race_tariff,
    "curves": smooths.race_curves,
    "limits": limits.race,
    "tune": tune.race,
    "spikes": spikes.race,
    "long-spikes": spikes.race_first_release,
    "solvers": solvers.race,
    "hogwild": hogwild.race,
    "sparsified": sparsified.race,
    "stream": stream.race,
    "patches": patches.race,
    "transport": transport.race,
    "socket": transport.race_raw_socket,
    "keys": keys.race,
    "link-costs": link_costs.race,
    "scaling": scaling.race,
    "memory": memory.race,
    "pictures": pictures.draw_all,
}


class Transcript(io.StringIO):
    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stdout__, flush=True)
        return super().write(text)


def processor() -> str:
    facts = dict(re.findall(r"^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = re.sub(r"\(R\)|\(TM\)| Processor| CPU", "", facts.get("model name", platform.machine()))
    flags = facts.get("flags", "").split()
    vectors = " (AVX-512)" if "avx512f" in flags else " (AVX2)" if "avx2" in flags else ""
    return f"{len(os.sched_getaffinity(0))} cores of {name}{vectors}"


def publish(name: str, printed: str) -> None:
    """A race's tables stand on the page between comments with its name, in their order."""
    found = re.findall(r"(?:^\|.*\n)+", printed, re.MULTILINE)
    tables = (f"{table}\n*On {processor()}.*\n" for table in found)
    page = DOCS / "performance.md"
    marks = re.compile(f"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    page.write_text(
        marks.sub(lambda mark: f"{mark[1]}\n{next(tables)}\n{mark[2]}", page.read_text())
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=", ".join(RACES))
    names = parser.parse_args().races or list(RACES)
    if unknown := [name for name in names if name not in RACES]:
        parser.error(f"there is no race {unknown[0]}")
    failed = []
    for name in names:
        try:
            with contextlib.redirect_stdout(Transcript()) as transcript:
                RACES[name]()
            publish(name, transcript.getvalue())
        except Exception:  # One race's failure must not cost the later ones.
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"bench: these races failed, and keep their old tables: {' '.join(failed)}")


if __name__ == "__main__":
    main()
