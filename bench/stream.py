"""`glmfeed.stream` beside `glmfeed profile`, a PyTorch DataLoader and xbatcher on dask."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import glmfeed
import numpy as np

from bench.common import FOLDER, print_table, profile

SHAPE = (12_800, 128, 128)
BATCH_ROWS = 128
WORKERS = 2
SECONDS = 2
TURNS = 5

Batches = Iterator[Any]


def ensure_cube() -> tuple[Path, Path]:
    """One smooth float32 field, as npy and as Zarr with its default compression."""
    import xarray

    plain, chunked = FOLDER / "cube.npy", FOLDER / "cube.zarr"
    if not plain.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        values = np.random.default_rng(0).standard_normal(SHAPE, np.float32).cumsum(2).round(1)
        cube = xarray.DataArray(values, dims=("time", "lat", "lon"), name="field")
        cube.chunk(time=BATCH_ROWS).to_zarr(chunked, mode="w", consolidated=False)
        np.save(plain, values)
    return plain, chunked


class Slabs:
    """A whole batch for each index, which is a DataLoader's fastest use."""

    def __init__(self, path: Path) -> None:
        import zarr

        self.rows: Any = (
            np.load(path, mmap_mode="c") if path.is_file() else zarr.open_array(path / "field")
        )

    def __len__(self) -> int:
        return SHAPE[0] // BATCH_ROWS

    def __getitem__(self, index: int) -> Any:
        return np.asarray(self.rows[index * BATCH_ROWS : (index + 1) * BATCH_ROWS])


def from_glmfeed(path: Path, **flags: Any) -> Batches:
    with glmfeed.stream(path, batch_rows=BATCH_ROWS, epochs=10**6, **flags) as batches:
        yield from (batch["x"] for batch in batches)


def from_data_loader(path: Path) -> Batches:
    from torch.utils.data import DataLoader

    loader = DataLoader(
        Slabs(path),
        batch_size=None,
        num_workers=WORKERS,
        persistent_workers=True,
        prefetch_factor=4,
    )
    while True:
        yield from (batch.numpy() for batch in loader)


def from_xbatcher(path: Path) -> Batches:
    import dask
    import xarray
    import xbatcher

    if path.is_file():
        cube = xarray.DataArray(np.load(path, mmap_mode="r"), dims=("time", "lat", "lon")).chunk(
            time=BATCH_ROWS
        )
    else:
        cube = xarray.open_zarr(path, consolidated=False)["field"]
    sizes = dict(zip(cube.dims, (BATCH_ROWS, *SHAPE[1:]), strict=True))
    with dask.config.set(scheduler="threads", num_workers=WORKERS):
        while True:
            yield from (batch.to_numpy() for batch in xbatcher.BatchGenerator(cube, sizes))


def loop_rate(source: Callable[[Path], Batches], path: Path) -> float:
    """Gb/s of a loop that reads every byte, as `profile` does, after one epoch that is checked."""
    expected, batches = np.load(ensure_cube()[0], mmap_mode="r"), source(path)
    for first, batch in zip(range(0, SHAPE[0], BATCH_ROWS), batches, strict=False):
        if not np.array_equal(batch, expected[first : first + BATCH_ROWS]):
            raise RuntimeError(f"{source}: the batch at row {first} is wrong")
    received, start = 0, time.perf_counter()
    for batch in itertools.takewhile(lambda _: time.perf_counter() - start < SECONDS, batches):
        np.bitwise_xor.reduce(batch.reshape(-1).view(np.uint64))
        received += batch.nbytes
    return 8e-9 * received / (time.perf_counter() - start)


def profile_rate(path: Path) -> float:
    flags = ["--batch-rows", BATCH_ROWS, "--producers", WORKERS, "--seconds", SECONDS]
    return float(profile(path, *flags)["gbit_per_s"])


RACERS: dict[str, Callable[[Path], float]] = {
    "`stream`": partial(loop_rate, partial(from_glmfeed, producers=WORKERS)),
    "`profile`": profile_rate,
    "PyTorch `DataLoader`": partial(loop_rate, from_data_loader),
    "xbatcher on dask": partial(loop_rate, from_xbatcher),
}


def race() -> None:
    cells: dict[str, list[str]] = {name: [] for name in RACERS}
    for path in ensure_cube():
        turns = [{name: run(path) for name, run in RACERS.items()} for _ in range(TURNS)]
        for name, row in cells.items():
            ratio = statistics.median(turn["`stream`"] / turn[name] for turn in turns)
            row += [f"{statistics.median(turn[name] for turn in turns):.1f}", f"{ratio:.2f}"]
    print_table(
        "Batches for a training loop",
        ["Reader", "npy, Gb/s", "`stream` over it", "Zarr, Gb/s", "`stream` over it"],
        [[name, *row] for name, row in cells.items()],
    )
