"""Feeds a training loop of the caller's own."""

import atexit
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from . import _core
from ._cubes import is_dataset
from ._data import Lazy
from ._errors import InputError, warn
from ._request import Request

Batch = dict[str, Any]
_STATE_VERSION = 2
# A state's keys for the core's place, each with its value at the start of an epoch.
_PLACE: dict[str, Any] = {
    "epoch": 0,
    "batch": 0,
    "format 1 cuts": False,
    "rank": 0,
    "world_size": 0,
    "first epoch": 0,
    "end epoch": 0,
    "steps": 0,
    "earlier ranks": [],
}
# Their producers call Python, so they must end before the libraries that they call do.
_LAZY_STREAMS: "weakref.WeakSet[Stream]" = weakref.WeakSet()


def _close_lazy_streams() -> None:
    for own in list(_LAZY_STREAMS):
        own.close()


def _as_matrix(parts: tuple[Any, Any, Any, int]) -> Any:
    from scipy.sparse import csr_array

    values, indices, offsets, width = parts
    if offsets[-1] < 2**31:  # Otherwise SciPy would copy the indices to match.
        offsets = offsets.astype(indices.dtype)
    return csr_array((values, indices, offsets), shape=(len(offsets) - 1, width))


class Stream:
    """Batches in order, which `stream` opens.

    Attributes:
        rows: In the whole data set, before any is dropped.
        features, outputs: The names of the columns of "x" and "y", where the data has any.
        levels: For each category of a table, what its codes in "k" or "y" stand for.
    """

    def __init__(self, request: Request, epochs: int | None, hashes_data: bool) -> None:
        with request.progress:
            self._core = _core.Stream(request.session, request.fields("stream"))
        if any(isinstance(item, Lazy) for item in request.items.values()):
            _LAZY_STREAMS.add(self)
            atexit.unregister(_close_lazy_streams)  # The last to be registered runs first.
            atexit.register(_close_lazy_streams)
        about = self._core.describe()
        self.rows: int = about["rows"]
        self.features: list[str] = about["features"]
        self.outputs: list[str] = about["outputs"]
        self.levels: dict[str, list[str]] = about["levels"]
        self._batches: int = about["batches"]
        self._epochs = epochs
        self._hashes_data = hashes_data
        self._is_sampled: bool = about["is sampled"]
        self._progress = request.progress
        self._end_epoch: int | None = None  # Where the current loop ends.
        self._lock = threading.RLock()
        flags = request.flags
        self._world_size = int(flags.get("world_size", 1))
        self._cuts = "batch size"
        if about["has patches"]:
            self._cuts += ", window, stride, max_missing, patch_memory or chunking"
        # What a place in an epoch depends on.
        self._order = {
            "data": about["sampled data"],
            "batch size": about["cuts"],
            "shuffle": flags["shuffle"],
            "seed": int(flags.get("seed", 0)) if flags["shuffle"] != "none" else None,
            "shuffle_window": about["window"] if flags["shuffle"] != "none" else None,
            "drop_last": bool(flags.get("drop_last")),
        }

    @property
    def epoch(self) -> int:
        """That of the next batch, from 0."""
        with self._lock:
            return self._core.epoch()

    def __len__(self) -> int:
        """The batches that this rank gets in a whole loop."""
        return self._batches * (self._epochs or 1)

    def __iter__(self) -> Iterator[Batch]:
        """Begins a loop, which goes on from where the stream stands."""
        self._end_epoch = None
        return self

    def __next__(self) -> Batch:
        with self._lock:
            if self._end_epoch is None:
                self._end_epoch = self._epochs or self.epoch + 1
            batch = self._core.next(self._end_epoch)
        if batch is None:
            raise StopIteration
        return {
            name: _as_matrix(own) if isinstance(own, tuple) else own for name, own in batch.items()
        }

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch."""
        self._seek({"epoch": epoch})

    def state_dict(self) -> dict[str, Any]:
        """The place of the next batch, as plain values that JSON can hold."""
        with self._lock:
            place = dict(zip(_PLACE, self._core.place(), strict=True))
            content = self._digest() if self._hashes_data else None
        return {"format_version": _STATE_VERSION, **place, "content": content, **self._order}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a `state_dict`, also that of another rank, of any number of ranks.

        Those ranks must all have taken as many steps as that one had.
        """
        if not isinstance(state, Mapping) or state.get("format_version") not in (1, _STATE_VERSION):
            raise InputError("this is no state of a stream, or that of a newer glmfeed")
        place = {"epoch": None, "batch": None} | dict(state)
        order = self._order
        if "rank" not in state:  # As in format 1. It can only stand for the same place here.
            order = order | {"world_size": self._world_size}
            place |= {"world_size": 0}
        if state["format_version"] == 1:
            place["format 1 cuts"] = True
        for name, own in order.items():
            if state.get(name) != own:
                what = self._cuts if name == "batch size" else name
                raise InputError(f"the state is that of a stream whose {what} differs")
        if state.get("content") is not None:
            if state["content"] != self._digest():
                raise InputError("the state is that of a stream whose data differs")
        elif self._is_sampled and self._hashes_data:
            warn("the state knows the data only by samples, so a small change would pass unnoticed")
        self._seek(place)

    def _digest(self) -> str:
        with self._lock, self._progress:
            return self._core.digest()

    def _seek(self, given: Mapping[str, Any]) -> None:
        place = [given.get(key, start) for key, start in _PLACE.items()]
        epoch, batch = place[:2]
        if not all(hasattr(own, "__index__") and 0 <= own < 2**50 for own in (epoch, batch)):
            raise InputError(f"epoch {epoch!r}, batch {batch!r}: both must be whole numbers from 0")
        with self._lock, self._progress:
            try:
                self._core.seek(int(epoch), int(batch), *place[2:])
            except TypeError:
                raise InputError("this is no state of a stream: its ranks are no numbers") from None
            self._end_epoch = None

    def close(self) -> None:
        """Ends the producers, as dropping the stream does. Batches that were kept stay valid."""
        with self._lock:
            self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def stream(
    data: Any,
    y: Any = None,
    *,
    variables: str | Sequence[str] | None = None,
    window: Mapping[str, int] | None = None,
    stride: Mapping[str, int] | None = None,
    shuffle: bool | Literal["batches"] = False,
    seed: int = 0,
    epochs: int | None = None,
    rank: int = 0,
    world_size: int = 1,
    drop_last: bool = False,
    pin_memory: bool = False,
    hash_data: bool = True,
    **flags: Any,
) -> Stream:
    """Opens data as prefetched batches, each a dict of NumPy arrays such as "x" and "y".

    Args:
        data, y: As for `GLM.fit`. "external:" takes the batches of `serve`. An array of zarr
            or xarray, or a Dataset, is read from its store as it is needed.
        variables: Of a Zarr group or a Dataset. A batch holds each under its name, and likewise
            their coordinates. By default they are all, or those with a dimension in `window`.
        window: A row is a patch of so many steps along each of these dimensions, and of the
            others whole. Without it, a row is one step along the first dimension.
        stride: The steps from one window to the next; by default the window's own.
        shuffle: True shuffles rows; "batches" only reorders whole batches, and copies nothing.
        seed: With the epoch, it settles the shuffle. The number of producers does not.
        epochs: By default each loop over the stream is one more epoch. If given, the stream is
            that many epochs in one loop.
        rank, world_size: Ranks take turns at the batches.
        drop_last: Leaves out rows that fill no batch, and batches that only some ranks would get.
        pin_memory: Copies each batch to pinned memory, for a GPU.
        hash_data: A saved state knows every byte of the data, for which the first `state_dict`
            reads it once. With False it knows only samples of large files.
        flags: Those of `glmfeed profile` for data, spikes and the feed, such as `batch_rows`,
            `producers` and `prefetch`; also `missing`, `max_missing`, `patch_memory` and
            `shuffle_window`.
    """
    if epochs is not None and not (hasattr(epochs, "__index__") and 1 <= epochs < 2**50):
        raise InputError(f"epochs={epochs!r}: the value must be a whole number from 1, or None")
    if is_dataset(data) and variables is None:
        variables = []  # All of them.
    elif isinstance(variables, Mapping):  # Such as a Dataset's data_vars.
        variables = list(variables)
    flags |= {
        "variables": variables,
        "window": window,
        "stride": stride,
        "shuffle": shuffle if isinstance(shuffle, str) else "rows" if shuffle else "none",
        "seed": seed,
        "rank": rank,
        "world_size": world_size,
        "drop_last": drop_last,
        "pin_memory": pin_memory,
    }
    return Stream(Request(data, y, flags), epochs, hash_data)
