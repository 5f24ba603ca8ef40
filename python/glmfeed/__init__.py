"""Generalized linear models on data too large, or too slow to prepare, for one process.

`GLM` is a scikit-learn estimator, `stream` feeds a training loop of your own, and `serve` makes a
producer of a Python function. Keyword arguments are the command line's flags, with underscores.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import Error, InputError, RunError, RunWarning

if TYPE_CHECKING:
    from ._core import version as __version__
    from ._glm import GLM, load, tune
    from ._serve import serve
    from ._stream import Stream, stream

__all__ = [
    "GLM",
    "Error",
    "InputError",
    "RunError",
    "RunWarning",
    "Stream",
    "__version__",
    "load",
    "serve",
    "stream",
    "tune",
]

# Loaded on first use, so that the command and a stream do not wait for scikit-learn.
_HOMES = {
    "GLM": "_glm",
    "load": "_glm",
    "tune": "_glm",
    "serve": "_serve",
    "Stream": "_stream",
    "stream": "_stream",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("._core", __name__).version
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
