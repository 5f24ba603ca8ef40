"""Turns keyword arguments into the values of fields, which the core then sets and checks."""

import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from . import _core
from ._errors import InputError

_KEYWORDS = _core.keywords()


def _text_of(value: Any) -> str:
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    return str(value.total_seconds() if isinstance(value, timedelta) else value)


def values_of(value: Any) -> list[str]:
    """The texts of one value, or of a collection of them."""
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [_text_of(value)]
    return [_text_of(item) for item in (value.ravel() if isinstance(value, np.ndarray) else value)]


def names_of(value: Any) -> list[str]:
    """As on the command line, "a,b" is two names. In a list, it is one."""
    return list(filter(None, value.split(","))) if isinstance(value, str) else values_of(value)


def _check_marks(marks: Any) -> None:
    if isinstance(marks, Mapping):
        raise InputError("na_values holds for all columns, so give a list instead of a dict")
    for mark in values_of(marks):
        if "," in mark:
            raise InputError(f"na_values: a mark cannot hold a comma, as {mark!r} does")


def _range_of(name: Any, ends: Any) -> str:
    if isinstance(ends, str):
        return ends
    if not isinstance(ends, Sequence | np.ndarray) or len(ends) != 2:
        raise InputError(f"bounds: {name!r} needs (low, high), with None for an open end")
    return "..".join("" if end is None else str(end) for end in ends)


def is_on(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name}={value!r}: the value must be True or False")
    return bool(value)


def _texts(name: str, value: Any, kind: str) -> list[str]:
    if kind == "switch":
        return [""] if is_on(name, value) else []
    if name == "na_values" and not isinstance(value, str):
        _check_marks(value)
    if name == "bounds" and isinstance(value, Mapping):
        value = {key: _range_of(key, own) for key, own in value.items()}
    if isinstance(value, Mapping):
        texts = [f"{key}={','.join(values_of(own))}" for key, own in value.items()]
    else:
        texts = names_of(value) if kind == "names" else values_of(value)
    if kind == "value" and len(texts) > 1:
        raise InputError(
            f"{name} takes one value; to try several, give tune grid={{{name!r}: [...]}}"
        )
    if not texts or "" in texts:
        raise InputError(f"{name}={value!r}: the value is empty")
    return texts


def fields_of(
    command: str, flags: Mapping[str, Any], data: Sequence[str] = ()
) -> dict[str, list[bytes]]:
    """A keyword whose value is None is left out."""
    known = _KEYWORDS[command]
    fields = {"data": list(data)}
    for name, value in flags.items():
        if name not in known:
            near = difflib.get_close_matches(name.removeprefix("sample_"), known, 1)
            hint = f"; try {near[0]!r}" if near else ""
            raise TypeError(f"{command} takes no argument {name!r}{hint}")
        if value is not None:
            fields[name] = _texts(name, value, known[name])
    return {name: [os.fsencode(text) for text in texts] for name, texts in fields.items()}
