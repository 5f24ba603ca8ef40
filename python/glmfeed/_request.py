"""Sorts a call's data into paths, flags and items in memory."""

import math
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _core
from ._cubes import check_is_one, is_dataset, lazy_rows_of, variables_of
from ._data import (
    Dense,
    Item,
    Table,
    features_of,
    labels_of,
    numbers_of,
    on_host,
    rows_of,
    with_levels,
)
from ._errors import InputError
from ._fields import fields_of, names_of, values_of
from ._frames import (
    categories_of,
    covariates_of,
    intervals_of,
    is_frame,
    is_spike_group,
    observations_of,
    ordered_classes,
    spikes_of,
    table_of,
)
from ._program import PROGRAM
from ._progress import Progress

_ROW_FLAGS = ("weight", "offset", "exposure", "fold_by")


def is_name(value: Any) -> bool:
    """Of a file or a column."""
    return isinstance(value, str | os.PathLike)


def _has_token(formula: str, name: str) -> bool:
    """It may err toward yes, which only converts a column that the core then leaves unread."""
    return re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", formula.lower()) is not None


def is_path(data: Any) -> bool:
    """One, or a list of them."""
    return all(map(is_name, data if isinstance(data, list | tuple) and data else [data]))


class Request:
    """The data and flags of one command."""

    def __init__(
        self, x: Any, y: Any, flags: Mapping[str, Any], columns: list[str] | None = None
    ) -> None:
        """`columns` are those of a data frame that a fitted model reads; none stands for all."""
        self.flags = {name: on_host(own) for name, own in flags.items() if own is not None}
        self.items: dict[str, Item] = {}
        self._columns = columns
        check_is_one(x)
        if is_name(y):
            is_array = is_path(x) and (not isinstance(y, str) or y.endswith(".npy") or ".zarr" in y)
            self.flags["labels" if is_array else "target"], y = y, None
        elif not is_path(self.flags.get("labels", "")):
            y = self.flags.pop("labels")
        if "bin" in self.flags:
            self.flags.setdefault("spikes", True)
        if is_spike_group(x):
            self.flags["spikes"] = True
            self.flags.setdefault("intervals", getattr(x, "time_support", None))
        self._clusters = _clusters_in(self.flags.pop("cluster", None))
        if self.flags.keys() & {"variables", "window"} and not is_path(x):
            self.paths = self._add_cube(x, y)
        else:
            self.paths = self._add_rows(x, y, "", "labels")
        if self._clusters:
            self.flags["cluster"] = [self._name_of(i, own) for i, own in enumerate(self._clusters)]
        self._add_others()
        self.progress = Progress(prints_log="listen" in self.flags)
        self.session = session_of(self.items, self.progress)

    def _keep(self, name: str, item: Item) -> str:
        self.items[f"<{name}>"] = item
        return f"<{name}>"

    def _name_of(self, way: int, clusters: str | Dense) -> str:
        """Clusters in memory become a column of a data frame, or else an array of their own."""
        if isinstance(clusters, str):
            return clusters
        name = "second cluster" if way else "cluster"
        if isinstance(table := self.items.get("<X>"), Table):
            return _add_column(table, f"<{name}>", clusters)
        values = clusters.values
        return self._keep(
            name, Dense(np.where(values < 0, np.nan, values) if clusters.levels else values)
        )

    def _as_labels(self, y: Any) -> Dense:
        if isinstance(y, Dense):
            return y
        ordered = ordered_classes(y)
        classifies = self.flags.get("family") in ("binomial", "multinomial")
        if ordered and (classifies or ordered[1].dtype == object):
            return ordered[0]
        return labels_of(y, "y")

    def _is_used(self, column: str) -> bool:
        def names(*given: Any) -> set[str]:
            texts = [text for own in given if own is not None for text in values_of(own)]
            return {name.strip().lower() for text in texts for name in (text, *text.split(","))}

        own, features = column.strip().lower(), self.flags.get("features")
        row_columns = filter(is_name, map(self.flags.get, _ROW_FLAGS))
        ways = [way for way in self._clusters if isinstance(way, str)]
        crossed = [name for way in ways for name in (way, *re.split("[:^]", way))]
        if own in names(
            self.flags.get("target"), features, *row_columns, crossed, self.flags.get("keep")
        ):
            return True
        if self._columns:
            return own in {name.lower() for name in self._columns}
        if isinstance(formula := self.flags.get("formula"), str) and not self.flags.get("spikes"):
            if _has_token(formula, own):
                return True
            if not _has_token(formula, "."):
                return False
        return not names(features) and own not in names(self.flags.get("exclude"))

    def _add_cube(self, x: Any, y: Any) -> list[str]:
        if y is not None:
            raise InputError("patches have no y; make it one of the variables")
        if is_frame(x) or is_spike_group(x):
            raise InputError("patches need a Zarr store, an array or one of xarray's objects")
        window = self.flags.get("window", ())
        windowed = window if isinstance(window, Mapping) else names_of(window)
        dimensions = [str(name).rsplit("=", 1)[0] for name in windowed]
        variables = variables_of(x, names_of(self.flags.get("variables", [])), dimensions)
        self.flags["variables"] = list(variables)
        return [self._keep(name, own) for name, own in variables.items()]

    def _add_rows(self, x: Any, y: Any, prefix: str, labels_flag: str) -> list[str]:
        """Returns the names of the features."""
        if y is not None and (is_spike_group(x) or self.flags.get("spikes")):
            raise InputError("spikes are their own targets; choose among the units with target=")
        if is_dataset(x):
            raise InputError(
                f"X is a Dataset; give one of its variables, as X[{next(iter(x), '')!r}]"
            )
        if is_frame(x):
            table = table_of(x, f"{prefix}X", self._is_used)
            if not prefix and self._columns is None:
                self._declare_categories(x)
            if y is not None:
                self._add_targets(table, y, replaces=bool(prefix))
            for flag in () if prefix else _ROW_FLAGS:
                if not is_name(value := self.flags.get(flag, "")):
                    self.flags[flag] = _add_column(table, f"<{flag}>", _row_values(value, flag))
            return [self._keep(f"{prefix}X", table)]
        if y is not None:
            self.flags[labels_flag] = (
                y if is_name(y) else self._keep(f"{prefix}y", lazy_rows_of(y) or self._as_labels(y))
            )
        for flag in () if prefix else _ROW_FLAGS:
            if not is_name(value := self.flags.get(flag, "")):
                self.flags[flag] = self._keep(flag, Dense(_row_values(value, flag).values))
        if is_path(x):
            return values_of(x)
        if is_spike_group(x) and (observations := observations_of(x)):
            self.items[f"<{prefix}X>#time_support"] = observations
        item = spikes_of(x) if is_spike_group(x) else lazy_rows_of(x) or features_of(x)
        return [self._keep(f"{prefix}X", item)]

    def _declare_categories(self, frame: Any) -> None:
        others = [own for flag in ("target", *_ROW_FLAGS) if is_name(own := self.flags.get(flag))]
        others += [own for own in self._clusters if isinstance(own, str)]
        used = filter(self._is_used, categories_of(frame))
        if names := [own for own in used if own not in others]:
            self.flags["categorical"] = [*names_of(self.flags.get("categorical", [])), *names]

    def _add_targets(self, table: Table, y: Any, replaces: bool) -> None:
        if is_frame(y):
            columns = table_of(y, "y").columns
        else:
            own, name = self._as_labels(y), getattr(y, "name", None)
            name = name if isinstance(name, str) and name else "y"
            flat = own.values.reshape(len(own.values), math.prod(own.values.shape[1:])).T
            columns = {
                name if len(flat) == 1 else f"{name}{k}": Dense(values, own.levels, own.is_ordered)
                for k, values in enumerate(flat)
            }
        if replaces:  # Those of validation rows have the names of the training rows'.
            if "target" not in self.flags:
                raise InputError(
                    "the validation rows are a data frame, but the training rows are not"
                )
            columns = dict(zip(names_of(self.flags["target"]), columns.values(), strict=False))
        self.flags["target"] = [_add_column(table, name, own) for name, own in columns.items()]

    def _add_others(self) -> None:
        if not is_path(validation := self.flags.get("validation", "")):
            if not isinstance(validation, tuple):
                validation = validation, self.flags.pop("validation_labels", None)
            x, y = validation
            self.flags["validation"] = self._add_rows(x, y, "validation ", "validation_labels")
            self._check_validation_levels()
            self.flags.setdefault("validation_intervals", getattr(x, "time_support", None))
        for flag in ("intervals", "validation_intervals"):
            if not (self.flags.get(flag) is None or is_name(self.flags[flag])):
                self.flags[flag] = self._keep(flag, intervals_of(self.flags[flag]))
        if not is_name(covariates := self.flags.get("covariates", "")):
            first, *others = covariates_of(covariates)
            self.flags["covariates"] = name = self._keep("covariates", first)
            self.items |= {f"{name}#{i}": table for i, table in enumerate(others, 1)}
        if not is_name(mask := self.flags.get("mask", "")):
            item = table_of(mask, "mask") if is_frame(mask) else Dense(numbers_of(mask, "mask"))
            self.flags["mask"] = self._keep("mask", item)

    def _check_validation_levels(self) -> None:
        own, held = self.items.get("<y>"), self.items.get("<validation y>")
        if isinstance(own, Dense) and isinstance(held, Dense) and own.is_ordered:
            self.items["<validation y>"] = with_levels(held, own.levels or [], "validation y")
            return
        levels = [getattr(item, "levels", None) for item in (own, held)]
        if "<validation y>" in self.items and levels[0] != levels[1]:
            raise InputError(f"the validation rows have the classes {levels[1]}, not {levels[0]}")

    def fields(self, command: str, *before: str, **more: Any) -> dict[str, list[bytes]]:
        return fields_of(command, self.flags | more, [*before, *self.paths])


def session_of(items: dict[str, Item], progress: Progress) -> _core.Session:
    return _core.Session(os.fsencode(PROGRAM), items, progress)


def _row_values(values: Any, flag: str) -> Dense:
    column = (
        labels_of(values, flag)
        if flag in ("fold_by", "cluster")
        else Dense(numbers_of(values, flag))
    )
    if column.values.size != len(column.values):
        raise InputError(
            f"{flag} must have one value in a row, but has shape {column.values.shape}"
        )
    return Dense(np.ravel(column.values), column.levels)


def _clusters_in(given: Any) -> list[str | Dense]:
    """For each way, the name of its column or file, or its values."""
    if given is None or is_name(given):
        return [] if given is None else [*names_of(given)]
    if isinstance(given, list | tuple) and len(given) <= 2:
        return [os.fspath(own) if is_name(own) else _row_values(own, "cluster") for own in given]
    if np.ndim(given) == 2:
        return [_row_values(own, "cluster") for own in np.asarray(given).T]
    return [_row_values(given, "cluster")]


def _add_column(table: Table, name: str, column: Dense) -> str:
    """Returns the name that it got, which no other column has."""
    if len(column.values) != rows_of(table):
        raise InputError(f"X has {rows_of(table)} rows, but {name} has {len(column.values)}")
    name = name.replace(",", " ")
    while name.lower() in (own.lower() for own in table.columns):
        name += "_"
    table.columns[name] = column
    return name
