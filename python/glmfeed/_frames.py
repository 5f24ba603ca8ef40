"""Describes data frames and pynapple's objects as tables."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ._cubes import is_dataset
from ._data import Dense, Table, is_instance, is_sparse, numbers_of
from ._errors import InputError

_TIMES = ("time", "times", "timestamp", "timestamps", "t")


def is_frame(data: Any) -> bool:
    return bool(nw.dependencies.is_into_dataframe(data))


def is_plain_matrix(frame: Any) -> bool:
    """Whether a data frame holds only numbers, in columns that have no names."""
    schema = nw.from_native(frame, eager_only=True).schema
    return all(not isinstance(name, str) and kind.is_numeric() for name, kind in schema.items())


def refuse_lookalikes(data: Any) -> None:
    if is_instance(data, "pynapple", "Ts"):
        raise InputError("X is one spike train; give a TsGroup, or a dict such as {0: train}")
    if hasattr(data, "collect"):
        raise InputError("X is a lazy frame; collect it, or give the paths of its files")


def is_spike_group(data: Any) -> bool:
    """A pynapple group, or any mapping of units to their spike times."""
    is_mapping = isinstance(data, Mapping) and not is_sparse(data) and not is_dataset(data)
    return is_mapping or is_instance(data, "pynapple", "TsGroup")


def categories_of(data: Any) -> list[str]:
    """The columns of a data frame whose type says that they are categories."""
    schema = nw.from_native(data, eager_only=True).schema
    return [str(name) for name, kind in schema.items() if kind in (nw.Categorical, nw.Enum)]


def declared_levels(data: Any) -> dict[str, tuple[str, ...]]:
    """For each column whose type is a category, all its levels, whether a row has them or not."""
    frame = nw.from_native(data, eager_only=True)
    return {
        str(name).strip(): tuple(map(str, frame.get_column(name).cat.get_categories()))
        for name, kind in frame.schema.items()
        if kind in (nw.Categorical, nw.Enum)
    }


def _absent(rows: int) -> Dense:
    return Dense(np.broadcast_to(np.nan, rows))


def _pandas_column(series: Any, name: str) -> Dense | None:
    types = sys.modules["pandas"].api.types
    kind = types.infer_dtype(series) if series.dtype == object else str(series.dtype)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return Dense(numbers_of(series.to_numpy(), name))
    is_number = types.is_any_real_numeric_dtype(series.dtype) or types.is_bool_dtype(series.dtype)
    if kind != "category" and (
        is_number
        or kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    ):
        return Dense(series.to_numpy(np.float64, na_value=np.nan))
    if kind != "category" and not (
        kind == "string" or (series.dtype != object and types.is_string_dtype(series.dtype))
    ):
        return None
    codes, levels = series.factorize(sort=True)
    is_ordered = kind == "category" and bool(series.cat.ordered)
    return Dense(codes.astype(np.int32), [str(level) for level in levels], is_ordered)


def _declared_order(series: nw.Series[Any], name: str) -> list[Any] | None:
    """The values that occur, in the order of an ordered dictionary. Nothing for another column."""
    if series.dtype == nw.Enum:
        order = series.cat.get_categories().to_list()
    elif series.implementation.is_pyarrow() and getattr(series.to_native().type, "ordered", False):
        lists = [chunk.dictionary.to_pylist() for chunk in series.to_native().chunks]
        order = max(lists, key=len, default=[])
        for own in lists:
            if own != order and own != list(filter(set(own).__contains__, order)):
                raise InputError(
                    f"{name} is ordered, but its chunks declare different orders; "
                    "give all of them one dictionary"
                )
    else:
        return None
    occurring = set(series.drop_nulls().unique().to_list())
    return [value for value in order if value in occurring]


def _column(series: nw.Series[Any], name: str) -> Dense | None:
    """Nothing for a type that is neither numbers nor labels."""
    if series.implementation.is_pandas():
        return _pandas_column(series.to_native(), name)
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        is_plain = series.null_count() == 0 and not series.dtype.is_decimal()
        return Dense(numbers_of((series if is_plain else series.cast(nw.Float64)).to_numpy(), name))
    if series.null_count() == len(series):
        return _absent(len(series))
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return None
    words = series.cast(nw.String)
    order = _declared_order(series, name)
    if order is None:
        levels = words.drop_nulls().unique().sort().to_list()
    else:
        levels = nw.new_series("", order, backend=series.implementation).cast(nw.String).to_list()
    codes = words.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int32)
    return Dense(codes.fill_null(-1).to_numpy().astype(np.int32), levels, order is not None)


def _as_series(data: Any) -> nw.Series[Any] | None:
    if is_frame(data):
        frame = nw.from_native(data, eager_only=True)
        return frame.get_column(frame.columns[0]) if len(frame.columns) == 1 else None
    if is_instance(data, "pandas", "Categorical"):
        data = sys.modules["pandas"].Series(data)
    if is_instance(data, "pyarrow", "DictionaryArray"):
        data = sys.modules["pyarrow"].chunked_array([data])
    series = nw.from_native(data, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def ordered_classes(y: Any) -> tuple[Dense, NDArray[Any]] | None:
    """The codes and classes of a target that declares their order, unless its numbers ascend."""
    series = _as_series(y)
    order = None if series is None else _declared_order(series, "y")
    if series is None or not order:
        return None
    are_numbers = all(isinstance(value, int | float) for value in order)
    codes = None if are_numbers and order == sorted(order) else _column(series, "y")
    if codes is None:
        return None
    classes = np.array(order, None if are_numbers else object)
    return Dense(codes.values, [str(own) for own in classes], is_ordered=True), classes


def table_of(data: Any, name: str, is_used: Callable[[str], bool] = lambda _: True) -> Table:
    """Columns that are not used are left unread."""
    try:
        frame = nw.from_native(data, eager_only=True)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    columns = {}
    for key in frame.columns:
        if str(key).startswith("__index_level_"):  # A pandas index that went through Arrow.
            continue
        series, where = frame.get_column(key), f'{name}: column "{key}"'
        column = _column(series, where) if is_used(str(key)) else _absent(len(frame))
        if column is None:
            raise InputError(
                f"{where} holds {series.dtype}, which is neither numbers nor labels; "
                f"convert it, or leave it out with exclude={key!r}"
            )
        columns[str(key)] = column
    if not columns:
        raise InputError(f"{name} has no columns")
    return Table(columns)


def spikes_of(group: Any) -> Table:
    units = list(group.keys())
    trains = [numbers_of(getattr(group[unit], "t", group[unit]), f"unit {unit}") for unit in units]
    if not trains or any(train.ndim != 1 for train in trains):
        raise InputError("a group of spikes must map each unit to a vector of times")
    codes = np.repeat(np.arange(len(units), dtype=np.int32), [len(train) for train in trains])
    return Table(
        {"time": Dense(np.concatenate(trains)), "unit": Dense(codes, [str(unit) for unit in units])}
    )


def _stated_support(series: Any) -> NDArray[np.float64] | None:
    """When a pynapple object was observed: at other times, a unit is not silent and a covariate has
    no value. Nothing for the default, from the first time to the last, which states no limit."""
    if not hasattr(series, "time_support") or not len(series.time_support):
        return None
    pairs = np.asarray(series.time_support.values, np.float64)
    is_default = len(series) and np.array_equal(pairs, [[series.t[0], series.t[-1]]])
    return None if is_default else pairs


def observations_of(group: Any) -> Table | None:
    """Rows of `start`, `end` and `unit`. Those without a unit hold for all."""
    units = list(group.keys())
    shared = group.time_support.values if hasattr(group, "time_support") else np.empty((0, 2))
    supports = {-1: shared}
    for code, unit in enumerate(units):
        own = _stated_support(group[unit])
        if own is not None and not np.array_equal(own, shared):
            supports[code] = own
    pairs = np.concatenate(list(supports.values()))
    if not len(pairs):
        return None
    codes = np.repeat(np.array(list(supports), np.int32), [len(own) for own in supports.values()])
    unit = Dense(codes, [str(unit) for unit in units])
    return Table({"start": Dense(pairs[:, 0]), "end": Dense(pairs[:, 1]), "unit": unit})


def intervals_of(data: Any) -> Table:
    if is_frame(data):
        return table_of(data, "intervals")
    values = data.values if is_instance(data, "pynapple", "IntervalSet") else data
    pairs = np.atleast_2d(numbers_of(values, "intervals"))
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError("intervals must be pairs of a start and an end")
    return Table({"start": Dense(pairs[:, 0]), "end": Dense(pairs[:, 1])})


def covariates_of(data: Any) -> list[Table]:
    """Each has its own times. A Tsd goes by its key in a dict, or by its position in a list.

    Columns of one name get those before it, as in `head.x`.
    """
    if isinstance(data, list | tuple):
        data = {f"covariate{i}": own for i, own in enumerate(data)}
    if not isinstance(data, dict) or not data:
        return [_timed_table(data, "covariate")]
    tables = {str(key): _timed_table(own, str(key)) for key, own in data.items()}
    names = [name for table in tables.values() for name in table.columns]

    def told_apart(key: str, name: str) -> str:
        return f"{key}.{name}" if names.count(name) > 1 and name.lower() not in _TIMES else name

    return [
        Table({told_apart(key, name): column for name, column in table.columns.items()})
        for key, table in tables.items()
    ]


def rates_of(group: Any, means: Any, intervals: list[tuple[float, float]], model: Any) -> Any:
    """For a TsGroup, a TsdFrame at the centres of the bins. Otherwise the means as they are."""
    if not is_instance(group, "pynapple", "TsGroup"):
        return means
    pynapple, width = sys.modules["pynapple"], model["spikes"]["bin"]
    times = [
        start + width * (np.arange(round((end - start) / width)) + 0.5) for start, end in intervals
    ]
    return pynapple.TsdFrame(
        t=np.concatenate(times),
        d=means,
        time_support=pynapple.IntervalSet(*np.transpose(intervals)),
        columns=[int(name) if name.lstrip("-").isdigit() else name for name in model["outputs"]],
    )


def _timed_table(data: Any, name_of_series: str) -> Table:
    if is_frame(data):
        return table_of(data, "covariates")
    if not (is_instance(data, "pynapple", "Tsd") or is_instance(data, "pynapple", "TsdFrame")):
        raise InputError(
            "covariates must be a path, a Tsd, a TsdFrame or a data frame with times, "
            "or a list or dict of those in memory"
        )
    values = numbers_of(data.values, "covariates").reshape(len(data), -1)
    names = getattr(data, "columns", [name_of_series])
    if "time" in (str(name).lower() for name in names):
        raise InputError('covariates: rename the column "time", since that stands for their times')
    times = numbers_of(data.t, "covariates")
    if (support := _stated_support(data)) is not None:
        # A row of missing values follows each interval, so that no resampling reaches across a gap.
        ends = np.nextafter(support[:, 1] + 1e-9, np.inf)  # The core counts whole nanoseconds.
        gaps = np.full((len(ends), values.shape[1]), np.nan, np.float32)
        times, values = np.concatenate([times, ends]), np.concatenate([values, gaps])
    columns = {str(name): Dense(column) for name, column in zip(names, values.T, strict=True)}
    return Table({"time": Dense(times), **columns})
