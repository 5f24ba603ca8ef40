from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data import Item

version: str

def host_copy_of(values: Any) -> NDArray[Any]:
    """NumPy's copy of an array on a GPU."""

def keywords() -> dict[str, dict[str, str]]:
    """Each command's keywords with their kinds: "switch", "value", "list" or "names" (a,b)."""

def serve(
    fields: dict[str, list[bytes]],
    batches: int,
    rows: list[int],
    make: Callable[[int], tuple[dict[str, Item], list[str]] | tuple[str, str]],
    show: Callable[[str, str], None],
    /,
) -> None: ...
def read_model(path: bytes, /) -> bytes: ...
def write_file(path: bytes, content: bytes, /) -> None: ...
def html(model: bytes, /) -> bytes: ...
def table(model: bytes, name: bytes, /) -> dict[str, Any]: ...
def summary(model: bytes, /) -> str: ...

class Session:
    def __init__(
        self, program: bytes, items: dict[str, Item], show: Callable[[str, str], None], /
    ) -> None: ...
    def fit(self, fields: dict[str, list[bytes]], /) -> tuple[bytes, str, str]:
        """The model's file, the report as JSON, and why there is no optimum. Each may be empty."""

    def tune(self, fields: dict[str, list[bytes]], /) -> tuple[bytes, str, str]: ...
    def predict(
        self, model: bytes, fields: dict[str, list[bytes]], wants_means: bool, /
    ) -> tuple[str, NDArray[np.float64], list[tuple[float, float]], dict[str, Any]]:
        """The report as JSON, the means, the intervals that bins fill, and any diagnostics."""

    def export(self, model: bytes, path: bytes, table: bytes, /) -> None: ...

class Stream:
    def __init__(self, session: Session, fields: dict[str, list[bytes]], /) -> None: ...
    def next(self, end_epoch: int, /) -> dict[str, Any] | None: ...
    def epoch(self) -> int: ...
    def place(self) -> tuple[Any, ...]:
        """The members of the C++ `Stream::Place`, which `seek` takes in the same order."""

    def seek(self, *place: Any) -> None: ...
    def digest(self) -> str: ...
    def describe(self) -> dict[str, Any]: ...
    def close(self) -> None: ...
