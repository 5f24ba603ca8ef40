"""Overlapping, shuffled patches of two variables, from `stream` and from xbatcher on dask."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import glmfeed
import numpy as np

from bench.common import FOLDER, print_table

DIMENSIONS = ("time", "lat", "lon")
SHAPE = (2000, 256, 256)
CHUNKS = {"t2m": (16, 128, 128), "wind": (24, 64, 256)}
WINDOW = {"time": 8, "lat": 64, "lon": 64}
STRIDE = {"time": 4, "lat": 32, "lon": 32}
BATCH_ROWS = 32
WORKERS = 2
SECONDS = 4
TURNS = 3

Batches = Iterator[dict[str, Any]]


def ensure_cube() -> Path:
    """Two smooth float32 fields with Zarr's default compression. Coordinates number the steps."""
    import xarray

    path = FOLDER / "patches.zarr"
    if not (path / "zarr.json").exists():
        rng = np.random.default_rng(0)
        fields = {
            name: (DIMENSIONS, rng.standard_normal(SHAPE, np.float32).cumsum(2).round(1))
            for name in CHUNKS
        }
        steps = {name: np.arange(size) for name, size in zip(DIMENSIONS, SHAPE, strict=True)}
        encoding = {name: {"chunks": chunks} for name, chunks in CHUNKS.items()}
        xarray.Dataset(fields, steps).to_zarr(path, encoding=encoding, consolidated=False)
    return path


def open_cube(path: Path, **options: Any) -> Any:
    import xarray

    return xarray.open_zarr(path, consolidated=False, **options)


def from_glmfeed(data: Any, **flags: Any) -> Batches:
    flags |= {"batch_rows": BATCH_ROWS, "shuffle": True, "epochs": 10**6, "threads": WORKERS}
    with glmfeed.stream(data, window=WINDOW, stride=STRIDE, **flags) as batches:
        yield from batches


def from_xbatcher(path: Path, *, loads_cube: bool = False) -> Batches:
    """dask computes a batch's patches together, so that they share the chunks that they can."""
    import dask
    import xbatcher

    with dask.config.set(scheduler="threads", num_workers=WORKERS):
        cube = open_cube(path).load() if loads_cube else open_cube(path)
        overlap = {name: WINDOW[name] - STRIDE[name] for name in WINDOW}
        generator = xbatcher.BatchGenerator(cube, WINDOW, overlap, preload_batch=False)
        for epoch in itertools.count():
            order = np.random.default_rng(epoch).permutation(len(generator))
            for first in range(0, len(order), BATCH_ROWS):
                patches = [generator[int(i)] for i in order[first : first + BATCH_ROWS]]
                patches = patches if loads_cube else dask.compute(*patches)
                yield {
                    name: np.stack([patch.variables[name].values for patch in patches])
                    for name in cube.variables
                }


def patches_per_s(batches: Batches, path: Path) -> float:
    """The rate of a loop that reads every byte, after a first batch is checked against xarray."""
    cube, batch = open_cube(path, chunks=None), next(batches)
    for row, name in itertools.product(range(0, BATCH_ROWS, 8), CHUNKS):
        expected = cube[name].sel({own: batch[own][row] for own in DIMENSIONS})
        if not np.array_equal(batch[name][row], expected):
            raise RuntimeError(f"row {row} of {name} is wrong")
    rows, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        batch = next(batches)
        for name in CHUNKS:
            np.bitwise_xor.reduce(batch[name].reshape(-1).view(np.uint64))
        rows += len(batch["time"])
    return rows / elapsed


PEER = "xbatcher on dask"
RACERS: dict[str, Callable[[Path], Batches]] = {
    "`stream` of the path": from_glmfeed,
    "`stream` of the path, within 128 MiB": partial(from_glmfeed, patch_memory="128MiB"),
    "`stream` of an xarray `Dataset`": lambda path: from_glmfeed(open_cube(path, chunks=None)),
    PEER: from_xbatcher,
    "xbatcher, with the cube loaded beforehand": partial(from_xbatcher, loads_cube=True),
}


def race() -> None:
    path = ensure_cube()
    turns = [
        {name: patches_per_s(source(path), path) for name, source in RACERS.items()}
        for _ in range(TURNS)
    ]
    print_table(
        "Overlapping shuffled patches",
        ["Reader", "Patches a second", f"Times {PEER}"],
        [
            [
                name,
                f"{statistics.median(turn[name] for turn in turns):,.0f}",
                f"{statistics.median(turn[name] / turn[PEER] for turn in turns):.1f}",
            ]
            for name in RACERS
        ],
    )
