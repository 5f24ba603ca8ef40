from collections.abc import Callable
from typing import Any

from ._data import Item

version: str

def flags(command: str, /) -> dict[str, bool]:
    """Each flag of a command, and whether it takes a value."""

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
    make: Callable[[int], dict[str, Item] | tuple[str, str]],
    show: Callable[[str, str], None],
    /,
) -> None: ...
def read_model(path: bytes, /) -> bytes: ...
def write_file(path: bytes, content: bytes, /) -> None: ...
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
    def place(self) -> tuple[int, int]: ...
    def seek(self, epoch: int, batch: int, /) -> None: ...
    def describe(self) -> dict[str, Any]: ...
    def close(self) -> None: ...
