"""The exceptions and warnings."""

import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of glmfeed's exceptions."""

    __module__ = "glmfeed"


class InputError(Error, ValueError):
    """An argument or the data is wrong. The command would exit with 2."""

    __module__ = "glmfeed"


class RunError(Error, RuntimeError):
    """The machine, the network or a producer failed. The command would exit with 1."""

    __module__ = "glmfeed"


class RunWarning(UserWarning):
    """Something that stops nothing, such as rows that were dropped."""

    __module__ = "glmfeed"


def warn(message: str, category: type[Warning] = RunWarning) -> None:
    """Warns at the line that called into this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
