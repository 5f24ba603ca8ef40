"""Makes a producer of a Python function."""

import logging
import operator
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _core
from ._data import Item, rows_of, times_or_array_of
from ._errors import InputError
from ._fields import fields_of
from ._progress import Progress

_LOG = logging.getLogger("glmfeed")


def _items_of(batch: Any) -> tuple[dict[str, Item], list[str]]:
    """Also gives the names of the features, if they came as a data frame."""
    if isinstance(batch, tuple) and len(batch) == 2:
        batch = {"x": batch[0], "y": batch[1]}
    if not (isinstance(batch, Mapping) and batch and all(isinstance(name, str) for name in batch)):
        raise InputError(
            f'the function gave {type(batch).__name__}, not a dict such as {{"x": ..., "y": ...}}'
        )
    items: dict[str, Item] = {
        name: times_or_array_of(own, f'"{name}"') for name, own in batch.items()
    }
    rows = {name: rows_of(item) for name, item in items.items()}
    if len(set(rows.values())) > 1:
        raise InputError(f"the arrays differ in their numbers of rows: {rows}")
    names = getattr(batch.get("x"), "columns", [])
    return items, list(names) if all(isinstance(name, str) for name in names) else []


def _failure(number: int, error: Exception) -> tuple[str, str]:
    """Only this producer shows the whole traceback."""
    _LOG.error("batch %d failed", number, exc_info=error)
    frames = traceback.extract_tb(error.__traceback__)[1:]
    where = f" at {frames[-1].filename}:{frames[-1].lineno}, in {frames[-1].name}" if frames else ""
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return "run", f"batch {number}: {text}{where}".encode(errors="backslashreplace").decode()


def serve(
    make_batch: Callable[[int], Any],
    batches: int,
    connect: str,
    *,
    rows: int | Sequence[int] | None = None,
    **flags: Any,
) -> None:
    """Serves one run whose data is "external:", and returns when that ends.

    Start it in any number of processes, before or after the trainer.

    Args:
        make_batch: Gives batch 0 to `batches` - 1 as a dict of arrays with a row for each example.
            A fit reads "x", which may be sparse, "y", and any "weight", "offset" and "exposure".
            It is called on this thread, in any order and any number of times, and for a fit it
            must always give the same batch. What it raises is reported by the trainer.
        connect: The trainer's `listen` address.
        rows: Those of every batch, or of each. By default they are found by calling.
        flags: Those of `glmfeed produce`: `stay`, `keys`, `insecure`, `cache`, `metrics`, `delay`
            and `quiet`.
    """
    if not callable(make_batch):
        raise TypeError(f"make_batch is {type(make_batch).__name__}, not a function")
    if not 1 <= operator.index(batches) <= 2**31:
        raise InputError(f"batches={batches}: the value must be from 1 to {2**31}")
    if unused := {"root", "threads"} & flags.keys():
        raise TypeError(f"serve takes no argument {unused.pop()!r}")
    is_one_number = hasattr(rows, "__index__") and not hasattr(rows, "__len__")
    counts: Any = [rows] * batches if is_one_number else rows
    counts = [] if counts is None else [operator.index(count) for count in counts]
    if rows is not None and (len(counts) != batches or not all(0 <= own < 2**31 for own in counts)):
        raise InputError(f"rows must be a number from 0, or a list of {batches} of them")

    def make(number: int) -> tuple[dict[str, Item], list[str]] | tuple[str, str]:
        try:
            batch = make_batch(number)
        except Exception as error:
            return _failure(number, error)
        try:
            return _items_of(batch)
        except InputError as error:
            return "input", f"batch {number}: {error}"

    fields = fields_of("serve", flags | {"connect": connect, "threads": 1})
    _core.serve(fields, batches, counts, make, Progress(prints_log=True))
