"""Runs the races that are named, or all, and prints a Markdown table for each."""

import argparse
from collections.abc import Callable

from bench import (
    fit,
    hogwild,
    keys,
    memory,
    scaling,
    solvers,
    sparsified,
    spikes,
    stream,
    transport,
    tune,
)

RACES: dict[str, Callable[[], None]] = {
    "fit": fit.race,
    "tune": tune.race,
    "spikes": spikes.race,
    "solvers": solvers.race,
    "hogwild": hogwild.race,
    "sparsified": sparsified.race,
    "stream": stream.race,
    "transport": transport.race,
    "socket": transport.race_raw_socket,
    "keys": keys.race,
    "scaling": scaling.race,
    "memory": memory.race,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=", ".join(RACES))
    names = parser.parse_args().races or list(RACES)
    if unknown := [name for name in names if name not in RACES]:
        parser.error(f"there is no race {unknown[0]}")
    for name in names:
        RACES[name]()


if __name__ == "__main__":
    main()
