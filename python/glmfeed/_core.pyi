from collections.abc import Callable
from typing import Any

from ._data import Item

version: str

def flags(command: str, /) -> dict[str, str]:
    """Each flag of a command: a "switch", or one that takes a "value" or a "list"."""

def run(
    arguments: list[bytes],
    program: bytes,
    items: dict[str, Item],
    show: Callable[[str, str], None],
    /,
) -> int: ...
def serve(
    arguments: list[bytes],
    batches: int,
    rows: list[int],
    make: Callable[[int], tuple[dict[str, Item], list[str]] | tuple[str, str]],
    show: Callable[[str, str], None],
    /,
) -> None: ...
def read_model(path: bytes, /) -> bytes: ...
def write_file(path: bytes, content: bytes, /) -> None: ...
def open_memory_file() -> int: ...
def summary(model: bytes, /) -> str: ...

class Stream:
    def __init__(
        self,
        arguments: list[bytes],
        program: bytes,
        items: dict[str, Item],
        show: Callable[[str, str], None],
        /,
    ) -> None: ...
    def next(self, end_epoch: int, /) -> dict[str, Any] | None: ...
    def place(self) -> tuple[int, int, bool]: ...
    def seek(self, epoch: int, batch: int, has_format_1_cuts: bool, /) -> None: ...
    def digest(self) -> str: ...
    def describe(self) -> dict[str, Any]: ...
    def close(self) -> None: ...
